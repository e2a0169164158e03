"""A Triton kernel."""

import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def scale(values: tl.tensor, block: tl.constexpr) -> None:
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(values + offsets, 0.5 * tl.load(values + offsets) + 1)
