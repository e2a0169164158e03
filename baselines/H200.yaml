version: 1
subtype: H200
cards:
  card-942db1:
    uuid: GPU-0be7a7a6-3dbc-98d9-b9f2-502403aba895
    name: NVIDIA H200
    pci_id: "0x2335/0x18BF10DE"
    driver: "580.178.04"
    memory_mib: 143771
    memory_mhz: 3201
    power_limit_w: 700
    host_cpu: "Intel(R) Xeon(R) Processor"
benchmarks:
  copy/n=67108864:
    time: {value: 130.5, unit: us, noise: 0.26%, runs: 5, clocks: unlocked, method: events-cold, cards: {card-942db1: 130.5}}
  fp32/n=1048576:
    time: {value: 283.07, unit: us, noise: 0.039%, runs: 5, clocks: unlocked, method: events-cold, cards: {card-942db1: 283.07}}
  mandelbrot/side=2048:
    time: {value: 356.22, unit: us, noise: 0.19%, runs: 5, clocks: unlocked, method: events-cold, cards: {card-942db1: 356.22}}
  reduce/n=67108864:
    time: {value: 82.192, unit: us, noise: 0.17%, runs: 5, clocks: unlocked, method: events-cold, cards: {card-942db1: 82.192}}
  triad/n=67108864:
    time: {value: 282.7, unit: us, noise: 0.08%, runs: 5, clocks: unlocked, method: events-cold, cards: {card-942db1: 282.7}}
