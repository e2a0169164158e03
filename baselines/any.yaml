version: 1
subtype: null
benchmarks:
  footprint/check:
    file_size: {value: 5536087, unit: B, noise: 0%, runs: 5}
    peak_heap: {value: 32603720, unit: B, noise: 0%, runs: 5}
  footprint/rebaseline:
    file_size: {value: 398916, unit: B, noise: 0%, runs: 5}
    peak_heap: {value: 50227752, unit: B, noise: 0%, runs: 5}
