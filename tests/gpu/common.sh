# shellcheck shell=bash
# Sourced by each GPU test: moves to a copy of the bundle's project. Clocks are only observed.
set -euo pipefail
export PERF_GATE_CLOCKS=observe

# expect CODE ARGUMENT...: runs perf-gate, and shows its $output only if it exits otherwise.
expect() {
    local code=0 start=$SECONDS
    output=$("$program" "${@:2}" 2>&1) || code=$?
    [[ $code == "$1" ]] || { printf '%s\nFAILED: perf-gate %s exited %s, not %s\n' "$output" "${*:2}" "$code" "$1" && exit 1; }
    echo "ok: perf-gate ${*:2} exits $code, in $((SECONDS - start)) s"
}

# plant FILE CODE EDIT WORDS FLAG...: checks an edit to a committed file, and expects these words in the report.
plant() {
    git checkout --quiet "$1"
    sed -i "$3" "$1"
    expect "$2" check --against HEAD "${@:5}"
    echo "$output" | grep -v '^perf-gate: '
    grep --quiet --extended-regexp "$4" <<<"$output" || { echo "FAILED: no $4" && exit 1; }
}

program=$PWD/perf-gate
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PERF_GATE_CACHE_DIR=$work/cache
mkdir "$work/project"
cp -r perf-gate.toml baselines kernels benches "$work/project"
cd "$work/project"
