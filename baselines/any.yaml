version: 1
subtype: null
benchmarks:
  footprint/check:
    file_size: {value: 7762563, unit: B, noise: 0%, runs: 5}
    peak_heap: {value: 12607592, unit: B, noise: 0%, runs: 5}
  footprint/rebaseline:
    file_size: {value: 398916, unit: B, noise: 0%, runs: 5}
    peak_heap: {value: 11011024, unit: B, noise: 0%, runs: 5}
