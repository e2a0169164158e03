version: 1
subtype: null
benchmarks:
  footprint/check:
    file_size: {value: 7762563, unit: B, noise: 0%, runs: 5}
    peak_heap: {value: 14764128, unit: B, noise: 0%, runs: 5}
  footprint/rebaseline:
    file_size: {value: 398916, unit: B, noise: 0%, runs: 5}
    peak_heap: {value: 13241752, unit: B, noise: 0%, runs: 5}
