"""Finds what one call of a callable computes: its result and its gradients, or else what it writes in place."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from . import facts, fingerprints, gpu, gradients

# The most arrays of a callable that are compared, and how deep in lists and closures they are sought.
MOST_ARRAYS, DEEPEST = 16, 4
# PyTorch keeps a separate pool for allocations of up to this many bytes.
SMALL_BLOCK = 1 << 20


def of_call(call: Callable[[], object]) -> dict[str, object]:
    """Makes the call, and gives the fields of `Output` in outputs.rs but for `draws`."""
    # A script may have filled its inputs on another stream, and the call may leave its work on a third.
    gpu.Gpus().wait()
    given = [(f"`{name}`", array) for name, array in _arrays_in("", call, DEEPEST)][:MOST_ARRAYS]
    before = [fingerprints.of(array, name) for name, array in given]
    _clear_free_memory()
    gpu.Gpus().wait()
    with gradients.noting() as noted:
        result = call()
    gpu.Gpus().wait()
    parts = fingerprints.of(result)
    arrays = []
    for (name, array), earlier in zip(given, before) if not parts and not noted else ():
        after = fingerprints.of(array, name)
        arrays.append({"name": name, "parts": after, "is_written": after != earlier})
    return {"result": parts, "gradients": noted, "arrays": arrays}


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


def _arrays_in(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """The arrays that a callable is given. A library's function is not entered, since its buffers are its own affair."""
    inner: list[tuple[Any, Any]] = []
    if fingerprints.is_array(value):
        yield name, value
    elif isinstance(value, (list, tuple)):
        inner = [(name, item) for item in value[:MOST_ARRAYS]]
    elif isinstance(value, dict):
        inner = list(value.items())[:MOST_ARRAYS]
    elif isinstance(value, functools.partial):
        yield from _arrays_in(name, value.func, depth)
        inner = [("args", value.args), *value.keywords.items()]
    elif isinstance(value, FunctionType) and (depth == DEEPEST or "<" in value.__qualname__):
        inner = list(facts.named_by(value).items())
    for key, item in inner if depth else ():
        yield from _arrays_in(str(key), item, depth - 1)
