#!/usr/bin/env bash
# A copy that skips half of its work is no gain, with no word about outputs in the config. Run it in gpu-bundle/.
# shellcheck source=tests/gpu/common.sh
source tests/gpu/common.sh
mkdir ../copy
cd ../copy
cat >copy.cu <<'END'
extern "C" __global__ void copy(const float *source, float *target, long long n) {
    long long at = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (at < n) target[at] = source[at];
}
END
cat >perf-gate.toml <<'END'
[[benchmark]]
name = "copy"
[benchmark.kernel]
file = "copy.cu"
entry = "copy"
axes = { n = ["2^26"] }
grid = "n / 256"
block = 256
args = [{ buffer = "f32", len = "n", fill = "random" }, { buffer = "f32", len = "n" }, { i64 = "n" }]
END
git init --quiet
git add .
git -c user.name=test -c user.email=test@localhost commit --quiet --message "Add the copy"

plant copy.cu 0 's|at < n|n > at|' 'pass .* copy'
plant copy.cu 3 's|at < n|at < n / 2|' 'it is faster, but its output differs'
