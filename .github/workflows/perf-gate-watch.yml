# Each night, finds the commit or the package behind each slowdown of the default branch, and keeps an issue for it.
name: perf-gate watch

on:
  schedule: [{ cron: "17 1 * * *" }]
  workflow_dispatch:
  issue_comment:
    types: [created]

permissions: {}

env:
  PERF_GATE_CONFIG: perf-gate.toml

jobs:
  # Runs the benchmarks, and so has no write permission.
  watch:
    if: >-
      github.event_name == 'schedule' ||
      (github.event_name == 'workflow_dispatch' && github.ref_name == github.event.repository.default_branch)
    runs-on: ["self-hosted", "gpu"]
    timeout-minutes: 300
    concurrency: perf-gate-watch
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          fetch-depth: 0
          submodules: recursive
          lfs: false
      - uses: ./setup
      - run: |
          perf-gate history pull --config "$PERF_GATE_CONFIG" --history "$RUNNER_TEMP/history"
          touch "$RUNNER_TEMP/pulled"
      - run: exec perf-gate watch --config "$PERF_GATE_CONFIG" --history "$RUNNER_TEMP/history" --budget 4h
      - if: always()
        run: |
          mkdir "$RUNNER_TEMP/tonight"
          find "$RUNNER_TEMP/history" -name '*.parquet' -newer "$RUNNER_TEMP/pulled" -exec cp -t "$RUNNER_TEMP/tonight" {} +
      - if: always()
        uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: perf-gate-tonight
          path: ${{ runner.temp }}/tonight
          overwrite: true

  # Adds what the night has found to the branch perf-gate-history.
  record:
    needs: watch
    if: always() && needs.watch.result != 'skipped'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
      - uses: ./setup
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          pattern: perf-gate-tonight
          merge-multiple: true
          path: ${{ runner.temp }}/history
      - run: perf-gate history push --history "$RUNNER_TEMP/history"

  # Opens, updates and closes the issues. It writes to the history only to record an acceptance.
  issues:
    needs: record
    if: >-
      always() && (github.event_name != 'issue_comment' ||
      (startsWith(github.event.issue.body, '<!-- perf-gate culprit') && contains(github.event.comment.body, ' accept')))
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    concurrency: perf-gate-issues
    permissions:
      contents: write
      issues: write
      pull-requests: read
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
      - uses: ./setup
      - run: |
          status=0
          perf-gate history pull
          perf-gate history issues || status=$?
          perf-gate history push
          exit "$status"
        env:
          GITHUB_TOKEN: ${{ github.token }}

  # Publishes the history's page. In the repository's settings, Pages must have GitHub Actions as its source.
  page:
    needs: issues
    if: always() && needs.issues.result != 'skipped' && vars.PERF_GATE_PAGES == 'true'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    concurrency: perf-gate-page
    environment: github-pages
    permissions:
      contents: read
      id-token: write
      pages: write
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          fetch-depth: 0
      - uses: ./setup
      - run: |
          mkdir "$RUNNER_TEMP/site"
          perf-gate history pull
          perf-gate history --html "$RUNNER_TEMP/site/index.html"
      - uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          path: ${{ runner.temp }}/site
      - uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0
