"""Uses PyTorch's profiler between two calls of a timer."""

import ops
import torch
import triton

for n in (1 << 23, 1 << 24):
    source = torch.rand(n, device="cuda")
    triton.testing.do_bench(lambda: ops.relax(source))  # noqa: B023
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        ops.relax(source)
        torch.cuda.synchronize()
    assert "iterate" in profile.key_averages().table()
