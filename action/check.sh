#!/usr/bin/env bash
# Turns the Action's inputs into flags, and becomes perf-gate: a cancel signals this process alone.
set -euo pipefail

flags=()
add() { if [[ -n $2 ]]; then flags+=("--$1=$2"); fi; }

switch() {
    case ${2,,} in
        true) return 0 ;;
        false | "") return 1 ;;
        *) echo "::error title=perf-gate::the input '$1' is neither true nor false" >&2 && exit 2 ;;
    esac
}

# stop.sh finds perf-gate by this process's id and start time.
read -r -a stat </proc/$$/stat
echo "$$ ${stat[21]}" >"$INPUT_WORK/process"

# A container's /tmp goes with it, and so would the journal of a clock lock. The tool cache is the host's.
if [[ -n ${INPUT_CONTAINER:-} && -w ${RUNNER_TOOL_CACHE:-} && ! -d /tmp/perf-gate-locks ]]; then
    export PERF_GATE_LOCK_DIR=${PERF_GATE_LOCK_DIR:-$RUNNER_TOOL_CACHE/perf-gate-locks}
fi
if [[ ${INPUT_LFS_POINTERS:-} == true ]]; then export GIT_LFS_SKIP_SMUDGE=1; fi

add config "${INPUT_CONFIG:-}"
add stage "${INPUT_STAGE:-}"
add shard "${INPUT_SHARD:-}"
add clocks "${INPUT_CLOCKS:-}"
while read -r glob; do add filter "$glob"; done <<<"${INPUT_FILTER:-}"
tags=${INPUT_TAGS:-}
while read -r tag; do add tag "$tag"; done <<<"${tags//,/$'\n'}"
if switch verbose "${INPUT_VERBOSE:-}"; then flags+=(--verbose); fi
add thresholds-from "${INPUT_THRESHOLDS_FROM:-}"

if switch build-only "${INPUT_BUILD_ONLY:-}"; then exec "$INPUT_BINARY" build "${flags[@]}"; fi

add against "${INPUT_AGAINST:-}"
add against-dir "${INPUT_AGAINST_DIR:-}"
add budget "${INPUT_BUDGET:-}"
if switch strict "${INPUT_STRICT:-}"; then flags+=(--strict); fi
if switch report-only "${INPUT_REPORT_ONLY:-}"; then flags+=(--report-only); fi
add json "$INPUT_WORK/report.json"
exec "$INPUT_BINARY" check --github "${flags[@]}"
