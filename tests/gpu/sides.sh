#!/usr/bin/env bash
# Paired checks of a Triton kernel on a real GPU, and what recording adds to their process runs.
# It needs PyTorch and Triton. Run it in `gpu-bundle/`.
scripts=$PWD/tests/gpu
source tests/gpu/common.sh
rm -r baselines
cp "$scripts"/triton_kernel.py .
cat >perf-gate.toml <<'END'
[[benchmark]]
name = "triton"
command = "python3 triton_kernel.py"
END
echo old | tee README.md >test_other.py
git init --quiet && git add . && git -c user.name=test -c user.email=test@localhost commit --quiet --message base

# Edits that the kernel does not use cost one pair.
echo new | tee README.md >test_other.py
expect 0 check --against HEAD --json report.json
echo "$output"
grep --quiet '"same": true' report.json

sed --in-place 's/range(200)/range(240)/' triton_kernel.py
expect 1 check --against HEAD
echo "$output"

# Importing PyTorch and Triton opens nearly all the files of that run, and varies far less than starting CUDA.
export times=$work/times
cat >triton_kernel.py <<'END'
import time
start = time.time()
import os, torch, triton
kind = "recorded" if "recorder" in os.environ.get("LD_PRELOAD", "") else "plain"
print(kind, start, time.time(), file=open(os.environ["times"], "a"))
print('{"unit": "ms", "value": 1}')
END
git -c user.name=test -c user.email=test@localhost commit --quiet --all --message imports
# Only a paired check records, so the two commands take turns.
for _ in 1 2 3; do
    expect 0 check --against HEAD >/dev/null
    expect 0 rebaseline --dry-run --runs 6 >/dev/null
done
python3 - "$times" <<'END'
import statistics, sys
rows = [(kind, float(start), float(end)) for kind, start, end in map(str.split, open(sys.argv[1]))]
for kind in "plain", "recorded":
    runs = [end - start for own, start, end in rows if own == kind]
    gaps = [later[1] - row[2] for row, later in zip(rows, rows[1:]) if row[0] == later[0] == kind]
    print(f"{kind}: {len(runs)} runs, median {statistics.median(runs):.3f} s, SD {statistics.stdev(runs):.3f} s,",
          f"and {statistics.median(gaps):.3f} s between two")
END
