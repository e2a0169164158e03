version: 1
subtype: H100_80GB_HBM3
cards:
  card-b13586:
    uuid: GPU-5613937a-8cc7-5f3d-8a90-48a7e83be7e7
    name: NVIDIA H100 80GB HBM3
    pci_id: "0x2330/0x16C010DE"
    driver: "580.178.04"
    memory_mib: 81559
    memory_mhz: 2619
    power_limit_w: 700
    host_cpu: "Intel(R) Xeon(R) Processor"
benchmarks:
  copy/n=67108864:
    time: {value: 180.93, unit: us, noise: 0.089%, runs: 5, clocks: unlocked, method: batches-cold, cards: {card-b13586: 180.93}}
  fp32/n=1048576:
    time: {value: 277.92, unit: us, noise: 0.028%, runs: 5, clocks: unlocked, method: batches-cold, cards: {card-b13586: 277.92}}
  mandelbrot/side=2048:
    time: {value: 355.44, unit: us, noise: 0.1%, runs: 5, clocks: unlocked, method: batches-cold, cards: {card-b13586: 355.44}}
  reduce/n=67108864:
    time: {value: 104.19, unit: us, noise: 0.14%, runs: 5, clocks: unlocked, method: batches-cold, cards: {card-b13586: 104.19}}
  tensor/n=16384:
    time: {value: 450.02, unit: us, noise: 0.031%, runs: 5, clocks: unlocked, method: batches-cold, cards: {card-b13586: 450.02}}
  triad/n=67108864:
    time: {value: 314.22, unit: us, noise: 0.013%, runs: 5, clocks: unlocked, method: batches-cold, cards: {card-b13586: 314.22}}
