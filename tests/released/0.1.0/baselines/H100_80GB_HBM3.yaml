version: 1
subtype: H100_80GB_HBM3
cards:
  card-e4f81e:
    uuid: GPU-ab000000-fa4e-fa4e-fa4e-000000000000
    name: NVIDIA H100 80GB HBM3
    pci_id: "0x2330/0x16C010DE"
    driver: "580.178.04-fake"
    memory_mib: 81559
    memory_mhz: 2619
    power_limit_w: 700
    host_cpu: "Intel(R) Xeon(R) Processor @ 2.00GHz"
benchmarks:
  decode:
    latency: {value: 100.2, unit: ms, noise: 0.16%, runs: 5, clocks: 1590 MHz, cards: {card-e4f81e: 100.2}}
    throughput: {value: 6155, unit: tokens/s, noise: 0%, runs: 5, clocks: 1590 MHz, cards: {card-e4f81e: 6155}}
  lz4:
    ratio: {value: 2.5, unit: ratio, better: higher, noise: 0%, runs: 5, clocks: 1590 MHz, cards: {card-e4f81e: 2.5}}
  table/n=1024:
    time: {value: 1.5, unit: ms, noise: 0%, runs: 5, clocks: 1590 MHz, cards: {card-e4f81e: 1.5}, accepted: intended}
  triad/gpus=1/n=4096:
    time: {value: 16.3839995366, unit: ns, noise: 0%, runs: 5, clocks: 1590 MHz, method: batches-hot, cards: {card-e4f81e: 16.3839995366}}
