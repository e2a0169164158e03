self-hosted-runner:
  labels: [gpu]
paths:
  .github/workflows/perf-gate.yml:
    ignore:
      # GitHub has this key, and actionlint 1.7 does not know it.
      - 'unexpected key "cache-mode"'
