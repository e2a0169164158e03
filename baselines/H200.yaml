version: 1
subtype: H200
cards:
  card-0dd8d6:
    uuid: GPU-ce5b4ba9-18d8-4be8-24cc-6421761a201f
    name: NVIDIA H200
    pci_id: "0x2335/0x18BF10DE"
    driver: "580.178.04"
    memory_mib: 143771
    memory_mhz: 3201
    power_limit_w: 700
    host_cpu: "Intel(R) Xeon(R) Processor"
benchmarks:
  copy/n=67108864:
    time: {value: 130.5, unit: us, noise: 0.063%, runs: 5, clocks: unlocked, method: batches-cold, cards: {card-0dd8d6: 130.5}}
  fp32/n=1048576:
    time: {value: 278.14, unit: us, noise: 0.16%, runs: 5, clocks: unlocked, method: batches-cold, cards: {card-0dd8d6: 278.14}}
  mandelbrot/side=2048:
    time: {value: 355.58, unit: us, noise: 0.061%, runs: 5, clocks: unlocked, method: batches-cold, cards: {card-0dd8d6: 355.58}}
  reduce/n=67108864:
    time: {value: 81.216, unit: us, noise: 0.2%, runs: 5, clocks: unlocked, method: batches-cold, cards: {card-0dd8d6: 81.216}}
  tensor/n=16384:
    time: {value: 452.98, unit: us, noise: 0.39%, runs: 5, clocks: unlocked, method: batches-cold, cards: {card-0dd8d6: 452.98}}
  triad/n=67108864:
    time: {value: 285.98, unit: us, noise: 0.048%, runs: 5, clocks: unlocked, method: batches-cold, cards: {card-0dd8d6: 285.98}}
