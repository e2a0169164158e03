#!/usr/bin/env bash
# Gates a Python script as it is, with no config, and plants a slowdown of each kind. Run it in gpu-bundle/.
sources=$PWD/tests/gpu/python
# shellcheck source=tests/gpu/common.sh
source tests/gpu/common.sh
mkdir ../python
cd ../python
cp "$sources"/*.py .
git init --quiet
git add .
git -c user.name=test -c user.email=test@localhost commit --quiet --message "Add the benchmark"

flags=(--threshold 2% -- python3 bench.py)
expect 0 check --against HEAD -- python3 profiled.py
plant ops.py 0 's/^SHARE = 1/SHARE = 1  # harmless/' 'pass .* gpu_time' "${flags[@]}"
plant ops.py 0 's/^POLLS = False/POLLS = True/' 'pass .* syncs' "${flags[@]}"
plant ops.py 1 's/^STEPS = 400/STEPS = 413/' 'is in .iterate.' "${flags[@]}"
plant ops.py 1 's/^READS_BACK = False/READS_BACK = True/' 'regressed .* syncs' "${flags[@]}"
plant ops.py 1 's/^SPARE_COPIES = 0/SPARE_COPIES = 1/' 'regressed .* peak_memory' "${flags[@]}"
plant ops.py 1 's/^BLOCK = 1024/BLOCK = 64/' 'config BLOCK=1024 to BLOCK=64' "${flags[@]}"
plant ops.py 3 's/^SHARE = 1/SHARE = 2/' 'it is faster, but its output differs' "${flags[@]}"
