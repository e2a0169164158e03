version: 1
subtype: H200
cards:
  card-e4f81e:
    uuid: GPU-ab000000-fa4e-fa4e-fa4e-000000000000
    name: NVIDIA H200
    pci_id: "0x2335/0x18BF10DE"
    driver: "580.178.04-fake"
    memory_mib: 143771
    memory_mhz: 3201
    power_limit_w: 700
    host_cpu: "Intel(R) Xeon(R) Processor @ 2.00GHz"
  card-ffa315:
    uuid: GPU-ab000001-fa4e-fa4e-fa4e-000000000000
    name: NVIDIA H200
    pci_id: "0x2335/0x18BF10DE"
    driver: "580.178.04-fake"
    memory_mib: 143771
    memory_mhz: 3201
    power_limit_w: 700
    host_cpu: "Intel(R) Xeon(R) Processor @ 2.00GHz"
  card-4718e9:
    uuid: GPU-ab000002-fa4e-fa4e-fa4e-000000000000
    name: NVIDIA H200
    pci_id: "0x2335/0x18BF10DE"
    driver: "580.178.04-fake"
    memory_mib: 143771
    memory_mhz: 3201
    power_limit_w: 700
    host_cpu: "Intel(R) Xeon(R) Processor @ 2.00GHz"
benchmarks:
  decode:
    latency: {value: 100.2, unit: ms, noise: 0.16%, runs: 5, clocks: unlocked, cards: {card-e4f81e: 100.2, card-ffa315: 101.2, card-4718e9: 99.2}}
    throughput: {value: 6155, unit: tokens/s, noise: 0%, runs: 5, clocks: unlocked, cards: {card-e4f81e: 6155, card-ffa315: 6155, card-4718e9: 6155}}
  lz4:
    ratio: {value: 2.5, unit: ratio, better: higher, noise: 0%, runs: 5, clocks: unlocked, cards: {card-e4f81e: 2.5, card-ffa315: 2.5, card-4718e9: 2.5}}
  table/n=1024:
    time: {value: 1.5, unit: ms, noise: 0%, runs: 5, clocks: unlocked, cards: {card-e4f81e: 1.5, card-ffa315: 1.5, card-4718e9: 1.5}}
  triad/gpus=1/n=4096:
    time: {value: 12.2880001072, unit: ns, noise: 0%, runs: 5, clocks: unlocked, method: batches-hot, cards: {card-e4f81e: 12.2880001072, card-ffa315: 12.2880001072, card-4718e9: 12.2880001072}}
