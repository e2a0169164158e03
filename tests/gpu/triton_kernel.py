"""Times an autotuned Triton kernel, and prints a record for perf-gate."""

import json

import torch
import triton
import triton.language as tl

SIZE = 1 << 24


@triton.autotune([triton.Config({"block": block}) for block in (1024, 2048)], key=["size"], cache_results=True)  # type: ignore[untyped-decorator]
@triton.jit  # type: ignore[untyped-decorator]
def smooth(source: tl.tensor, target: tl.tensor, size: int, block: tl.constexpr) -> None:
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    values = tl.load(source + offsets, mask=offsets < size)
    for _ in range(200):
        values = values * values * 0.5 + 0.25
    tl.store(target + offsets, values, mask=offsets < size)


def main() -> None:
    source = torch.rand(SIZE, device="cuda")
    target = torch.empty_like(source)
    launch = smooth[lambda config: (triton.cdiv(SIZE, config["block"]),)]
    milliseconds = triton.testing.do_bench(lambda: launch(source, target, SIZE), return_mode="median")
    print(json.dumps({"unit": "ms", "value": milliseconds}))


if __name__ == "__main__":
    main()
