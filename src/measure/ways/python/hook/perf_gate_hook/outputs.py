"""Finds what a call of a callable computes: its result and its gradients, or else what it writes in place."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from typing import Any

from . import arrays, fingerprints, gpu, gradients

# PyTorch keeps a separate pool for allocations of up to this many bytes.
SMALL_BLOCK = 1 << 20

# Whether a timer has run to its end in this process, so that a callable with state is further on than in other runs.
has_extra_calls = False


class Steps(list[object]):
    """The value of each step of a statement. A step that gives no number may have written its result to an array."""


def of_call(call: Callable[[], object], clears_memory: bool) -> dict[str, object]:
    """Makes the call, and gives the fields of `Computed` in outputs.rs."""
    # A script may have filled its inputs on another stream, and the call may leave its work on a third.
    gpu.Gpus().wait()
    given = [(f"`{name}`", array) for name, array in arrays.of_call(call)]
    before = [fingerprints.of(array, name) for name, array in given]
    of_objects = [(array, fingerprints.of(array)) for array in arrays.in_attributes(call)]
    if clears_memory:
        _clear_free_memory()
    gpu.Gpus().wait()
    with gradients.noting() as noted:
        result = call()
    gpu.Gpus().wait()
    parts = fingerprints.of(result)
    by_step = [fingerprints.of(step) for step in result] if isinstance(result, Steps) and result else [parts]
    has_numbers = all(map(_has_numbers, by_step)) or any(_has_numbers(gradient["parts"]) for gradient in noted)
    in_place: list[dict[str, Any]] = []
    for (name, array), earlier in zip(given, before):
        after = fingerprints.of(array, name)
        in_place.append({"name": name, "parts": after, "is_written": after != earlier})
    writes = sum(it["is_written"] for it in in_place) + sum(fingerprints.of(array) != earlier for array, earlier in of_objects)
    return {"result": parts, "gradients": noted, "arrays": [] if has_numbers else in_place, "writes": writes}


def reuses_graph(call: Callable[[], object]) -> bool:
    """Whether it is given a tensor with an autograd graph. A backward pass may overwrite what that has saved."""
    return any(getattr(array, "grad_fn", None) is not None for _, array in arrays.of_call(call))


def _has_numbers(parts: fingerprints.Parts) -> bool:
    return any(part["values"] and not part["may_be_status"] for part in parts)


def _clear_free_memory() -> None:
    """`torch.empty` can hand out a block that still holds the right answer, as a reference kernel has left it."""
    torch: Any = sys.modules.get("torch")
    if not (torch and torch.cuda.is_initialized()):
        return
    own = (torch.cuda.current_device(), torch.cuda.current_stream().cuda_stream)
    sizes: list[int] = []
    # Some allocators cannot list their blocks.
    with contextlib.suppress(RuntimeError):
        for segment in torch.cuda.memory_snapshot():
            if (segment["device"], segment["stream"]) != own or any(segment.get("segment_pool_id", ())):
                continue
            for size in (block["size"] for block in segment["blocks"] if block["state"] == "inactive"):
                is_split = segment["segment_type"] == "small" and size > SMALL_BLOCK
                sizes += [SMALL_BLOCK, size - SMALL_BLOCK] if is_split else [size]
        # The pool gives each request the block that fits best, which is one of these while all are held.
        _held = [torch.zeros(size, dtype=torch.uint8, device="cuda") for size in sorted(sizes, reverse=True)]
