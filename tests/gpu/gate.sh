#!/usr/bin/env bash
# The gate, end to end, on a real GPU. Run it in the folder that `cargo xtask gpu-bundle` makes.
# It needs this GPU's baselines, and nvcc for the last step.
source tests/gpu/common.sh

"$program" device | grep 'found by  *its PCI ID'
for _ in {1..10}; do expect 0 check; done

# The same kernel as PTX and as a cubin meets the baseline of its source.
for kind in ptx cubin; do
    nvcc "--$kind" -arch=native kernels/mandelbrot.cu -o "kernels/mandelbrot.$kind"
    sed "s/mandelbrot.cu/mandelbrot.$kind/; s/^entry = .*/entry = '_Z10mandelbrotPji'/" perf-gate.toml >$kind.toml
    expect 0 check --config $kind.toml --filter mandelbrot
done

sed -i 's/MAX_STEPS = 1000/MAX_STEPS = 1200/' kernels/mandelbrot.cu
expect 1 check --filter mandelbrot

echo 'not CUDA' >>kernels/mandelbrot.cu
expect 3 check --filter mandelbrot
