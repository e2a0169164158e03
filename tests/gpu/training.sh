#!/usr/bin/env bash
# Gates a training loop by its log and its memory, and plants a stall and a doubled peak. Run it in gpu-bundle/.
sources=$PWD/tests/gpu/training
# shellcheck source=tests/gpu/common.sh
source tests/gpu/common.sh
mkdir ../training
cd ../training
cp "$sources"/train.py .
cat >perf-gate.toml <<'TOML'
explain = false

[[benchmark]]
name = "train"
command = "python3 train.py"
memory = true
env = { CUDA_MODULE_LOADING = "LAZY" }

[[benchmark.metric]]
name = "throughput"
regex = 'tps: ([\d,]+)'
unit = "tokens/s"
skip = 2
TOML
git init --quiet
git add .
git -c user.name=test -c user.email=test@localhost commit --quiet --message "Add the loop"

plant train.py 0 's/^SPARE_GIB = 0/SPARE_GIB = 0  # harmless/' 'pass .* peak_gpu_memory'
plant train.py 1 's/^STALL_SECONDS = 0.0/STALL_SECONDS = 0.1/' 'regressed .* throughput'
plant train.py 1 's/^SPARE_GIB = 0/SPARE_GIB = 4/' 'regressed .* peak_gpu_memory'
