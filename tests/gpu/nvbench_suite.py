"""Twelve states under nvbench, which is given no clock option. The file `work` scales those of one state."""

import sys
from pathlib import Path

import cupy
from cuda import bench

SOURCE = """
extern "C" __global__ void chain(float* out, int steps) {
    float x = threadIdx.x;
    for (int step = 0; step < steps; ++step) x = fmaf(x, 1.0001f, 0.5f);
    out[blockIdx.x * blockDim.x + threadIdx.x] = x;
}"""


def chain(state: bench.State) -> None:
    elements, steps = state.get_int64("Elements"), 4000 * {"short": 1, "long": 2}[state.get_string("Chain")]
    steps = int(steps * state.get_float64("Scale"))
    if (elements, steps) == (1 << 21, 8000):
        steps = int(steps * float(Path("work").read_text()))
    kernel, out = cupy.RawKernel(SOURCE, "chain"), cupy.empty(elements, cupy.float32)
    stream = cupy.cuda.ExternalStream(state.get_stream().addressof())

    def launch(_: bench.Launch) -> None:
        kernel((elements // 256,), (256,), (out, cupy.int32(steps)), stream=stream)

    # nvbench's blocking kernel could spin for 30 s.
    state.set_disable_blocking_kernel(True)
    state.exec(launch, batched=False, sync=True)


if __name__ == "__main__":
    benchmark = bench.register(chain)
    benchmark.add_int64_power_of_two_axis("Elements", [20, 21, 22])
    benchmark.add_string_axis("Chain", ["short", "long"])
    benchmark.add_float64_axis("Scale", [0.7, 1.0])
    bench.run_all_benchmarks(sys.argv)
