#!/usr/bin/env bash
# A paired check at a 1% threshold, on a real GPU and with no baseline: it must pass twenty times
# unchanged, and catch a kernel that does 2% more work. Run it in `gpu-bundle/`.
source tests/gpu/common.sh
rm -r baselines
git init --quiet && git add . && git -c user.name=test -c user.email=test@localhost commit --quiet --message base

for _ in {1..20}; do expect 0 check --against HEAD --threshold 1% --filter mandelbrot --filter reduce --strict; done

sed -i 's/MAX_STEPS = 1000/MAX_STEPS = 1020/' kernels/mandelbrot.cu
expect 1 check --against HEAD --threshold 1% --filter mandelbrot --filter reduce
echo "$output"
