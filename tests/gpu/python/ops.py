"""A small package with a Triton kernel. python.sh edits the constants to plant slowdowns."""

import torch
import triton
import triton.language as tl

STEPS = 400
BLOCK = 1024
SHARE = 1
READS_BACK = False
POLLS = False
SPARE_COPIES = 0


@triton.jit  # type: ignore[untyped-decorator]
def iterate(source: tl.tensor, target: tl.tensor, steps: int, BLOCK: tl.constexpr) -> None:
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(source + places)
    for _ in range(steps):
        values = values * 0.999 + 0.001
    tl.store(target + places, values)


def relax(source: torch.Tensor) -> torch.Tensor:
    spare = [torch.empty_like(source) for _ in range(SPARE_COPIES)]
    target = torch.empty_like(source)
    iterate[(len(source) // BLOCK // SHARE,)](source, target, STEPS, BLOCK)
    if READS_BACK:
        target[0].item()
    if POLLS:
        torch.cuda.current_stream().query()
    del spare
    return target
