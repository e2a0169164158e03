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
    host_cpu: AMD EPYC
    commit: e8e7fecc21f730a858484131550b5982926cea2c
benchmarks:
  decode/batch=1:
    latency: {value: 100.2, unit: ms, noise: 0.16%, runs: 5, mean_ratio: 1.58, clocks: unlocked, cards: {card-e4f81e: 100.2}}
    throughput: {value: 6155, unit: tokens/s, noise: 0%, runs: 5, clocks: unlocked, cards: {card-e4f81e: 6155}}
  decode/batch=8:
    latency: {value: 100.2, unit: ms, noise: 0.16%, runs: 5, mean_ratio: 1.58, clocks: unlocked, cards: {card-e4f81e: 100.2}}
    throughput: {value: 6155, unit: tokens/s, noise: 0%, runs: 5, clocks: unlocked, cards: {card-e4f81e: 6155}}
  serve//models/tiny/num_prompts=20:
    median_ttft: {value: 31.5, unit: ms, noise: 0%, runs: 5, clocks: unlocked, workload: "requests=20, input_tokens=2000, output_tokens=4000", cards: {card-e4f81e: 31.5}}
    output_throughput: {value: 900.5, unit: tokens/s, noise: 0%, runs: 5, clocks: unlocked, workload: "requests=20, input_tokens=2000, output_tokens=4000", cards: {card-e4f81e: 900.5}}
