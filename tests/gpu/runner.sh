#!/usr/bin/env bash
# Watching a real GPU: another process on it makes a check unfit, and the watching moves no figure.
# Run it in `gpu-bundle/`. It needs nvcc and Python.
load=$PWD/tests/gpu/load.cu
source tests/gpu/common.sh
nvcc -arch=native "$load" -o "$work/load"
rm -r baselines
expect 0 rebaseline --tag gpu --runs 3

echo "Another process that is there first:"
timeout 6 "$work/load" &
sleep 2
"$program" device | grep 'another process'
expect 4 check --tag gpu --gpu-wait 1s
grep 'another process' <<<"$output"
wait $! || true

echo "Another process that arrives during a run:"
cat >late.toml <<TOML
[[benchmark]]
name = "late"
command = ["sh", "-c", "touch started; sleep 3"]
format = "wall"
TOML
mkdir late && printf 'benchmarks:\n  late:\n    time: {value: 1, unit: s}\n' >late/any.yaml
{ until [[ -e started ]]; do sleep 0.05; done && timeout 9 "$work/load"; } &
expect 4 check --config late.toml --baselines late --gpu-wait 1s
grep 'another process' <<<"$output"
wait $! || true

echo "Looked at every 100 ms, every 1 ms, and only at the end, in turns:"
for turn in {1..12}; do
    for period in 100ms 1ms 1h; do
        "$program" check --tag gpu --baselines none --report-only --watch-period $period --json "$period-$turn.json" >/dev/null 2>&1
    done
done
python3 - <<'PYTHON'
import glob, json, statistics, sys

def figures(period):
    found = {}
    for report in glob.glob(f"{period}-*.json"):
        for result in json.load(open(report))["results"]:
            found.setdefault(result["benchmark"], []).append(result["value"])
    return found

unwatched, moved = figures("1h"), False
for period in ("100ms", "1ms"):
    for name, watched in sorted(figures(period).items()):
        middle = statistics.mean(unwatched[name])
        change = statistics.mean(watched) - middle
        error = ((statistics.variance(watched) + statistics.variance(unwatched[name])) / len(watched)) ** 0.5
        print(f"{period:6} {name:24} {change / middle:+.3%} ± {2 * error / middle:.3%}")
        moved |= period == "100ms" and abs(change) > max(4 * error, 0.001 * middle)
sys.exit(moved)
PYTHON
