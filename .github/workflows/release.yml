name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup override set 1.95
      - run: .ci/package dist
        env:
          PERF_GATE_HOME: ${{ github.repository }}
      - run: .ci/wheel-test dist "${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: ${{ matrix.runner }}
          path: dist/*

  release:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          merge-multiple: true
      - name: Publish, with what action/install.sh checks
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum perf-gate-*.tar.gz perf_gate-*.whl >SHA256SUMS
          echo "$GITHUB_SHA" >COMMIT
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes perf-gate-*.tar.gz perf_gate-*.whl SHA256SUMS COMMIT
