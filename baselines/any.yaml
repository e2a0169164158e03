version: 1
subtype: null
benchmarks:
  footprint/check:
    file_size: {value: 7959342, unit: B, noise: 0%, runs: 5, accepted: "serde_yaml reads the baselines, and allocation is not tuned"}
    peak_heap: {value: 20446616, unit: B, noise: 0.00007%, runs: 5, accepted: "serde_yaml reads the baselines, and allocation is not tuned"}
  footprint/rebaseline:
    file_size: {value: 398916, unit: B, noise: 0%, runs: 5, accepted: "serde_yaml reads the baselines, and allocation is not tuned"}
    peak_heap: {value: 29383664, unit: B, noise: 0%, runs: 5, accepted: "serde_yaml reads the baselines, and allocation is not tuned"}
