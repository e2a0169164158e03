#!/usr/bin/env bash
# Stops a perf-gate that has outlived its step, so that it restores the clocks.
#
# In a `container:` job, a cancel ends only the `docker exec` that started the step. The container is
# then removed with perf-gate and its watchdog in it, but a step with `always()` runs before that.
set -euo pipefail

[[ -f $WORK/process ]] || exit 0
read -r pid started <"$WORK/process"

# The start time tells perf-gate from a later process with its id. A zombie has ended.
is_running() {
    local stat fields
    stat=$(cat "/proc/$pid/stat" 2>/dev/null) || return 1
    read -r -a fields <<<"${stat##*) }"
    [[ ${fields[0]} != Z && ${fields[19]} == "$started" ]]
}

stop_by() {
    kill "-$1" "$pid" 2>/dev/null || true
    for _ in {1..200}; do
        is_running || return 0
        sleep 0.1
    done
    return 1
}

is_running || exit 0
stop_by TERM || stop_by KILL || true
"$BINARY" unlock
