version: 1
subtype: H100_80GB_HBM3
cards:
  card-33c398:
    uuid: GPU-65f0c43d-8585-34c9-6953-171b2eead9d8
    name: NVIDIA H100 80GB HBM3
    pci_id: "0x2330/0x16C010DE"
    driver: "580.178.04"
    memory_mib: 81559
    memory_mhz: 2619
    power_limit_w: 700
    host_cpu: "Intel(R) Xeon(R) Processor"
benchmarks:
  copy/n=67108864:
    time: {value: 181.34, unit: us, noise: 0.092%, runs: 5, clocks: unlocked, method: events-cold, cards: {card-33c398: 181.34}}
  fp32/n=1048576:
    time: {value: 283.25, unit: us, noise: 0.027%, runs: 5, clocks: unlocked, method: events-cold, cards: {card-33c398: 283.25}}
  mandelbrot/side=2048:
    time: {value: 355.7, unit: us, noise: 0.18%, runs: 5, clocks: unlocked, method: events-cold, cards: {card-33c398: 355.7}}
  reduce/n=67108864:
    time: {value: 103.34, unit: us, noise: 0.19%, runs: 5, clocks: unlocked, method: events-cold, cards: {card-33c398: 103.34}}
  triad/n=67108864:
    time: {value: 315.04, unit: us, noise: 0.033%, runs: 5, clocks: unlocked, method: events-cold, cards: {card-33c398: 315.04}}
