version: 1
subtype: null
benchmarks:
  footprint/check:
    file_size: {value: 5050804, unit: B, noise: 0%, runs: 5}
    peak_heap: {value: 31323768, unit: B, noise: 0%, runs: 5}
  footprint/rebaseline:
    file_size: {value: 398916, unit: B, noise: 0%, runs: 5}
    peak_heap: {value: 47004016, unit: B, noise: 0%, runs: 5}
