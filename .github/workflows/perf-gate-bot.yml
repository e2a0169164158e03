# Answers commands in pull requests, and starts perf-gate.yml for new commits.
# It has a write token, so it never checks a pull request out and restores no cache.
name: perf-gate bot

on:
  issue_comment:
    types: [created]
  # Remove this trigger to measure only on request. A fork always needs a request.
  pull_request:
    types: [opened, reopened, synchronize, ready_for_review, edited]
  push:
    branches: [main]
  merge_group:

permissions: {}

env:
  PERF_GATE_CONFIG: perf-gate.toml
  # A variable of the repository can set another prefix, such as /bot.
  PERF_GATE_PREFIX: ${{ vars.PERF_GATE_PREFIX || '/perf-gate' }}

jobs:
  bot:
    # The pull requests of forks and of Dependabot get a token that cannot write.
    if: >-
      (github.event_name != 'pull_request' ||
      (github.event.pull_request.head.repo.full_name == github.repository && github.actor != 'dependabot[bot]')) &&
      (github.event.action != 'edited' || github.event.changes.base) && (github.event_name != 'issue_comment' ||
      (github.event.issue.pull_request && contains(github.event.comment.body, vars.PERF_GATE_PREFIX || '/perf-gate')))
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      actions: write
      contents: write
      pull-requests: write
      statuses: write
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          ref: ${{ github.event.repository.default_branch }}
          persist-credentials: false
      - uses: ./setup
      - run: perf-gate bot --patch "$RUNNER_TEMP/baselines.patch"
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: baselines.patch
          path: ${{ runner.temp }}/baselines.patch
          if-no-files-found: ignore
