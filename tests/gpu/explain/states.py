"""Three states under nvbench, which is given no clock option. The file `plant` chooses a slowdown of one."""

import sys
from pathlib import Path

import cupy
from cuda import bench

PLANT = Path("plant").read_text().strip()
SOURCE = """
extern "C" __global__ void chain(float* out, int steps) {
    float x = threadIdx.x;
    for (int step = 0; step < steps; ++step) x = fmaf(x, 1.0001f, 0.5f);
    out[blockIdx.x * blockDim.x + threadIdx.x] = x;
}"""


def chain(state: bench.State) -> None:
    elements = state.get_int64("Elements")
    plant = PLANT if elements == 1 << 20 else "none"
    kernel, out = cupy.RawKernel(SOURCE, "chain"), cupy.empty(elements, cupy.float32)
    stream = cupy.cuda.ExternalStream(state.get_stream().addressof())

    def launch(_: bench.Launch) -> None:
        for _repeat in range(2 if plant == "twice" else 1):
            kernel((elements // 256,), (256,), (out, cupy.int32(6000 if plant == "more_work" else 4000)), stream=stream)

    # By default, nvbench's blocking kernel could spin for 30 s.
    state.set_blocking_kernel_timeout(1.0)
    state.set_batch_target_time(0.05)
    state.exec(launch)


if __name__ == "__main__":
    bench.register(chain).add_int64_power_of_two_axis("Elements", [19, 20, 21])
    bench.run_all_benchmarks(sys.argv)
