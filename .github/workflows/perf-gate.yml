# Measures one commit and reports on it. perf-gate-bot.yml starts it, always from the default branch.
name: perf-gate
run-name: ${{ inputs.title }}

on:
  workflow_dispatch:
    inputs:
      title:
        description: Set by the bot, which finds its runs by it
        required: true
      order:
        description: Set by the bot; what to measure, as JSON
        required: true

# A rerun has a group of its own. It may be of an old commit, and must not cancel the run on the head.
concurrency:
  group: perf-gate-${{ github.run_attempt == '1' && (fromJSON(inputs.order).pr || fromJSON(inputs.order).sha) || github.run_id }}
  cancel-in-progress: true

permissions: {}

env:
  PERF_GATE_CONFIG: perf-gate.toml

jobs:
  # Runs the pull request's code. Give it no secret, no write permission and no runner that outlives it.
  measure:
    name: ${{ matrix.stage }} ${{ matrix.shard }}
    if: fromJSON(inputs.order).jobs[0]
    strategy:
      fail-fast: ${{ fromJSON(inputs.order).fail_fast }}
      matrix:
        include: ${{ fromJSON(inputs.order).jobs }}
    runs-on: ${{ matrix.runs_on }}
    # This run is on the default branch, whose cache every other workflow trusts.
    cache-mode: read
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          ref: ${{ fromJSON(inputs.order).sha }}
          persist-credentials: false
          submodules: recursive
          lfs: false
      - id: gate
        uses: ./
        with:
          config: ${{ env.PERF_GATE_CONFIG }}
          stage: ${{ matrix.stage }}
          shard: ${{ matrix.shard }}
          tags: ${{ fromJSON(inputs.order).tags }}
          against: ${{ matrix.paired && fromJSON(inputs.order).against || 'none' }}
          thresholds-from: ${{ fromJSON(inputs.order).thresholds_from || 'none' }}
          build-only: ${{ fromJSON(inputs.order).build_only }}
          verbose: ${{ fromJSON(inputs.order).verbose }}
          report-only: true
      - if: always() && steps.gate.outputs.report
        uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: ${{ matrix.artifact }}
          path: ${{ steps.gate.outputs.report }}
          overwrite: true
      - name: Fail on a regression
        if: steps.gate.outputs.outcome == 'regression'
        run: exit 1

  # Has a write token, so it runs only the default branch's code, on another machine, and restores no cache.
  report:
    needs: measure
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      actions: read
      contents: read
      pull-requests: write
      statuses: write
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - uses: ./setup
      - run: perf-gate publish
        env:
          PERF_GATE_JOBS_RESULT: ${{ needs.measure.result }}
          GITHUB_TOKEN: ${{ github.token }}

  # Adds the reports of a merged commit to the branch perf-gate-history, whatever their verdict.
  record:
    needs: measure
    if: always() && fromJSON(inputs.order).record
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          ref: ${{ fromJSON(inputs.order).sha }}
      - uses: ./setup
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          pattern: perf-gate-*
          path: ${{ runner.temp }}/reports
      - run: |
          status=0
          mkdir -p "$RUNNER_TEMP/reports"
          find "$RUNNER_TEMP/reports" -type f -exec perf-gate history add --commit HEAD {} + || status=$?
          perf-gate history push
          exit "$status"
