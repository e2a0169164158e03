"""A host-bound PyTorch encoder under several harnesses. The file `plant` chooses a slowdown.

model.py loop | graph | triton    time a step, and print the samples
model.py steps                    make a fixed number of steps, each in an NVTX range, and print nothing
pytest model.py                   time a step with pytest-benchmark
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

PLANT = Path("plant").read_text().strip()
Step = Callable[[], object]


def encoder() -> Step:
    torch.manual_seed(0)
    layers = [torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True).cuda().eval() for _ in range(4)]
    tokens, table = torch.randn(8, 128, 256, device="cuda"), torch.randn(8192, 8192, device="cuda")
    host_batch = torch.randn(2 << 20)

    def step() -> torch.Tensor:
        hidden = tokens
        for layer in layers * (2 if PLANT == "deeper" else 1):
            hidden = layer(hidden)
            if PLANT == "item_each_layer":
                for value in hidden[0, 0, :10]:
                    value.item()
        if PLANT == "item":
            hidden[0, 0, 0].item()
        if PLANT == "transpose":
            table.t().contiguous()
        if PLANT == "upload":
            host_batch.cuda()
        if PLANT == "empty_cache":
            torch.empty(64 << 20, device="cuda")
            torch.cuda.empty_cache()
        if PLANT == "python":
            sum(range(60_000))
        if PLANT == "3_percent":
            torch.nn.functional.gelu(table[:255])
        return hidden

    without_gradients: Step = torch.inference_mode()(step)
    return without_gradients


def samples_of(step: Step) -> list[float]:
    """Runs for a fixed time, so a slower side makes fewer steps."""
    samples: list[float] = []
    while sum(samples[1:]) < 0.05 or len(samples) < 20:
        start = time.perf_counter()
        step()
        torch.cuda.synchronize()
        samples.append(time.perf_counter() - start)
    return samples


def graph() -> list[float]:
    step, captured = encoder(), torch.cuda.CUDAGraph()
    step()
    with torch.cuda.graph(captured):
        step()
    return samples_of(captured.replay)


def under_triton() -> list[float]:
    from scale_kernel import scale
    from triton.testing import do_bench

    values = torch.ones(1 << 22, device="cuda")
    block = 8 if PLANT == "small_blocks" else 1024
    median = do_bench(lambda: scale[(len(values) // block,)](values, block), warmup=5, rep=20, return_mode="median")
    return [median / 1e3]


def steps() -> None:
    step = encoder()
    for _ in range(100):
        with torch.cuda.nvtx.range("step"):
            step()
            torch.cuda.synchronize()


def test_step(benchmark: Any) -> None:
    step = encoder()
    step()
    benchmark(lambda: (step(), torch.cuda.synchronize()))


if __name__ == "__main__":
    if sys.argv[1] == "steps":
        steps()
    else:
        harnesses = {"loop": lambda: samples_of(encoder()), "graph": graph, "triton": under_triton}
        print(json.dumps({"unit": "s", "samples": harnesses[sys.argv[1]]()}))
