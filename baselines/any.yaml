version: 1
subtype: null
benchmarks:
  footprint/check:
    file_size: {value: 7762503, unit: B, noise: 0%, runs: 5}
    peak_heap: {value: 32603792, unit: B, noise: 0%, runs: 5}
  footprint/rebaseline:
    file_size: {value: 398916, unit: B, noise: 0%, runs: 5}
    peak_heap: {value: 51111184, unit: B, noise: 0%, runs: 5}
