"""Times ops.py with three timers, and uses PyTorch's profiler in between."""

import cupy
import ops
import torch
import triton
from cupyx.profiler import benchmark
from torch.utils.benchmark import Timer


def bench(n: int) -> None:
    source = torch.rand(n, device="cuda")
    print(n, triton.testing.do_bench(lambda: ops.relax(source)))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        ops.relax(source)
        torch.cuda.synchronize()
    assert "iterate" in profile.key_averages().table()
    Timer("ops.relax(source)", globals={"ops": ops, "source": source}, label="timer", sub_label=str(n)).timeit(100)


for n in (1 << 23, 1 << 24):
    bench(n)
print(benchmark(cupy.sqrt, (cupy.ones(1 << 22),), name="root"))
