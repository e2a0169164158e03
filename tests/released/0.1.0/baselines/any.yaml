version: 1
subtype: null
benchmarks:
  lz4:
    ratio: {value: 2.5, unit: ratio, better: higher, noise: 0%, runs: 5}
