"""Takes the gradients of PyTorch's backward passes as they end, before an optimizer can use or clear them."""

from __future__ import annotations

import contextlib
import sys
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import fingerprints, gpu

MOST_GRADIENTS = 16
# Under mixed precision, a float32 gradient has the rounding of bfloat16.
LEAST_TOLERANCE = fingerprints.TOLERANCES["bfloat16"]


class _Gradient(NamedTuple):
    leaf: weakref.ref[Any]
    name: str
    parts: fingerprints.Parts


@contextlib.contextmanager
def noting() -> Iterator[list[dict[str, Any]]]:
    """Gives a list that has, afterwards, the gradient of each lasting tensor that a backward pass has reached."""
    autograd: Any = sys.modules.get("torch.autograd")
    true: Any = getattr(autograd, "backward", None)
    leaves: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
    latest: list[_Gradient] = []

    def backward(tensors: Any, *positional: Any, **keywords: Any) -> None:
        for leaf in _leaves_of(tensors if isinstance(tensors, (list, tuple)) else [tensors]):
            # Earlier calls, whose number varies, have added to it.
            if id(leaf) not in leaves:
                leaves[id(leaf)], leaf.grad = leaf, None
        true(tensors, *positional, **keywords)
        if not gpu.is_capturing():
            latest[:] = _gradients_of(list(leaves.values()))

    found: list[dict[str, Any]] = []
    if true:
        autograd.backward = backward
    try:
        yield found
    finally:
        if true:
            autograd.backward = true
    found += [{"name": it.name, "parts": it.parts} for it in latest if it.leaf() is not None]


def _gradients_of(leaves: list[Any]) -> Iterator[_Gradient]:
    """A fused operation may reach its inputs in another order. So they go by their contents, and equal ones are summed."""
    alike: dict[tuple[tuple[int, ...], str], list[Any]] = {}
    for leaf in (it for it in leaves if it.grad is not None):
        alike.setdefault((tuple(leaf.shape), _first_elements(leaf)), []).append(leaf)
    for shape, start in sorted(alike)[:MOST_GRADIENTS]:
        first, *others = alike[shape, start]
        name = f"the gradient of an input of shape {shape}"
        total = sum((it.grad.to(first.device) for it in others), first.grad)
        yield _Gradient(weakref.ref(first), name, fingerprints.of(total, name, LEAST_TOLERANCE))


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
