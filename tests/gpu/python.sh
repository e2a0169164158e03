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

# plant CODE EDIT WORDS: checks an edit to ops.py, and expects these words in the report.
plant() {
    git checkout --quiet ops.py
    sed -i "$2" ops.py
    expect "$1" check --against HEAD --threshold 2% -- python3 bench.py
    echo "$output" | grep -v '^perf-gate: '
    grep --quiet --extended-regexp "$3" <<<"$output" || { echo "FAILED: no $3" && exit 1; }
}

expect 0 check --against HEAD -- python3 profiled.py
plant 0 's/^SHARE = 1/SHARE = 1  # harmless/' 'pass .* gpu_time'
plant 1 's/^STEPS = 400/STEPS = 413/' 'is in .iterate.'
plant 1 's/^READS_BACK = False/READS_BACK = True/' 'regressed .* syncs'
plant 1 's/^SPARE_COPIES = 0/SPARE_COPIES = 1/' 'regressed .* peak_memory'
plant 1 's/^BLOCK = 1024/BLOCK = 64/' 'config BLOCK=1024 to BLOCK=64'
plant 3 's/^SHARE = 1/SHARE = 2/' 'it is faster, but its output differs'
