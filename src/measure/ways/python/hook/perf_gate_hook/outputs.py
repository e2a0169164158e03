"""Finds what one call of a callable computes: its result and its gradients, or else what it writes in place."""

from __future__ import annotations

import contextlib
import functools
import sys
import weakref
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from . import facts, fingerprints, gpu

# The most arrays that are taken beside a result, and how deep in lists and closures they are sought.
MOST_ARRAYS, DEEPEST = 16, 4
# PyTorch keeps a separate pool for allocations of up to this many bytes.
SMALL_BLOCK = 1 << 20


def of_call(call: Callable[[], object]) -> dict[str, object]:
    """Makes the call, and gives the fields of `Output` in outputs.rs but for `draws`."""
    _clear_free_memory()
    # A script may have filled its inputs on another stream, and the call may leave its work on a third.
    gpu.Gpus().wait()
    with _noting_leaves() as leaves:
        result = call()
    gpu.Gpus().wait()
    parts = fingerprints.of(result)
    # A fused operation may reach the same inputs in another order.
    ordered = sorted(leaves.values(), key=lambda it: (tuple(it.shape), _first_elements(it)))
    others = [(f"the gradient of an input of shape {tuple(it.shape)}", it.grad) for it in ordered]
    if not parts and not others:
        others = [(f"`{name}`", array) for name, array in _arrays_in("", call, DEEPEST)]
    del others[MOST_ARRAYS:]
    arrays = [part for name, it in others for part in fingerprints.of(it, name)]
    return {"result": parts, "names": [name for name, _ in others], "arrays": arrays}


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


@contextlib.contextmanager
def _noting_leaves() -> Iterator[weakref.WeakValueDictionary[int, Any]]:
    """Gives the lasting tensors that a backward pass reaches meanwhile, whose gradients then start from nothing."""
    autograd: Any = sys.modules.get("torch.autograd")
    true: Any = getattr(autograd, "backward", None)
    leaves: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def backward(tensors: Any, *positional: Any, **keywords: Any) -> Any:
        for leaf in _leaves_of(tensors if isinstance(tensors, (list, tuple)) else [tensors]):
            if id(leaf) not in leaves:
                leaves[id(leaf)], leaf.grad = leaf, None
        return true(tensors, *positional, **keywords)

    if true:
        autograd.backward = backward
    try:
        yield leaves
    finally:
        if true:
            autograd.backward = true


def _leaves_of(tensors: Any) -> Iterator[Any]:
    nodes: list[Any] = [getattr(it, "grad_fn", None) for it in tensors]
    seen = {None}
    while nodes:
        if (node := nodes.pop()) not in seen:
            seen.add(node)
            nodes += [it for it, _ in node.next_functions]
            if type(node).__name__ == "AccumulateGrad":
                yield node.variable


def _first_elements(tensor: Any) -> str:
    with contextlib.suppress(Exception):
        return " ".join(f"{it:+.2e}" for it in tensor.detach().reshape(-1)[:4].tolist())
    return ""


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
        inner = [("", value.func), ("args", value.args), *value.keywords.items()]
    elif isinstance(value, FunctionType) and (depth == DEEPEST or "<" in value.__qualname__):
        inner = list(facts.named_by(value).items())
    for key, item in inner if depth else ():
        yield from _arrays_in(str(key), item, depth - 1)
