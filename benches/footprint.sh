#!/bin/sh
# What perf-gate costs at 5,000 metrics, in figures that are the same on every machine:
# its peak heap, and the size of the files that it writes. Prints perf-gate's own result format.
set -eu

program=${PERF_GATE:?run this through perf-gate, which sets PERF_GATE to its own path}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cc -O2 -shared -fPIC -o "$work/peak_heap.so" "$(dirname "$0")/peak_heap.c"
cd "$work"

for run in 1 2 3; do
    awk -v run=$run 'BEGIN {
        for (i = 1; i <= 5000; i++)
            printf "{\"benchmark\": \"gemm/n=%d\", \"unit\": \"ns\", \"samples\": [%d, %d]}\n",
                i, 1000 * i + run, 1001 * i
    }' >run$run.json
done

emit() {
    printf '{"benchmark": "%s", "metric": "%s", "unit": "B", "value": %d}\n' "$1" "$2" "$3"
}

measure() {
    LD_PRELOAD=./peak_heap.so "$program" "$@" --subtype any_gpu --results run?.json >/dev/null 2>log ||
        { cat log >&2 && exit 1; }
    emit "$1" peak_heap "$(sed -n 's/^peak heap: //p' log | tail -n 1)"
}

measure rebaseline
emit rebaseline file_size "$(wc -c <baselines/any_gpu.yaml)"
measure check --json report.json
emit check file_size "$(wc -c <report.json)"
