version: 1
subtype: H100_80GB_HBM3
cards:
  card-97b2bd:
    uuid: GPU-df1c5866-d3bf-1c97-7a3c-29d44cd8df2d
    name: NVIDIA H100 80GB HBM3
    pci_id: "0x2330/0x16C110DE"
    driver: "580.178.04"
    memory_mib: 81559
    memory_mhz: 2619
    power_limit_w: 700
    host_cpu: "Intel(R) Xeon(R) Processor"
benchmarks:
  copy/n=67108864:
    time: {value: 182.16, unit: us, noise: 0.12%, runs: 5, clocks: unlocked, method: batches-cold, cards: {card-97b2bd: 182.16}}
  fp32/n=1048576:
    time: {value: 275.95, unit: us, noise: 0.033%, runs: 5, clocks: unlocked, method: batches-cold, cards: {card-97b2bd: 275.95}}
  mandelbrot/side=2048:
    time: {value: 353.06, unit: us, noise: 0.2%, runs: 5, clocks: unlocked, method: batches-cold, cards: {card-97b2bd: 353.06}}
  reduce/n=67108864:
    time: {value: 105.28, unit: us, noise: 0.086%, runs: 5, clocks: unlocked, method: batches-cold, cards: {card-97b2bd: 105.28}}
  tensor/n=16384:
    time: {value: 448.64, unit: us, noise: 0.12%, runs: 5, clocks: unlocked, method: batches-cold, cards: {card-97b2bd: 448.64}}
  triad/n=67108864:
    time: {value: 316.35, unit: us, noise: 0.024%, runs: 5, clocks: unlocked, method: batches-cold, cards: {card-97b2bd: 316.35}}
