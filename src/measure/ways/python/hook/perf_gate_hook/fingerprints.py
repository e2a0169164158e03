"""Sums up a value in a few numbers, which `outputs.rs` compares between the sides."""

from __future__ import annotations

import contextlib
import ctypes
import math
import sys
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from . import job

# A fingerprint has this many elements of an array, and the norms of this many slices, which cover the rest.
ELEMENTS, SLICES = 256, 64
MOST_PARTS = 32
# A shorter list of numbers is taken for a record, such as a loss and a count, whose items each have their own scale and type.
SHORTEST_VECTOR = 8
# These allow for another order of summation, and for TF32 in place of FP32. The first name that fits counts.
TOLERANCES = {"float8": 0.25, "bfloat16": 5e-2, "float16": 1e-2, "float32": 5e-3, "complex64": 5e-3, "float": 1e-6, "complex": 1e-6}

Parts = list[dict[str, Any]]


def of(value: object, place: str = "", least_tolerance: float = 0.0) -> Parts:
    """`place` is what a message calls the value, unless it is the callable's result."""
    parts: Parts = []
    _add(value, place, parts)
    return [{**it, "tolerance": max(it["tolerance"], least_tolerance)} for it in parts[:MOST_PARTS]]


def is_array(value: Any) -> bool:
    """Whether it has a type and a plain shape. A nested tensor has none, nor has a lazy parameter yet."""
    with contextlib.suppress(Exception):
        return hasattr(type(value), "dtype") and all(isinstance(it, int) for it in value.shape)
    return False


def _add(value: Any, place: str, parts: Parts) -> None:
    """What cannot be read as numbers, such as a sparse tensor or an array of objects, has at most its shape compared."""
    try:
        _read(value, place, parts)
    except Exception:  # noqa: BLE001
        shape = str(tuple(value.shape)) if is_array(value) else "unknown"
        parts.append({"place": place, "shape": shape, "values": [], "tolerance": 0.0})


def _read(value: Any, place: str, parts: Parts) -> None:
    def part(shape: object, numbers: list[Any], kind: str, place: str = place) -> None:
        tolerance = next((limit for name, limit in TOLERANCES.items() if name in kind), 0.0)
        values = list(map(_finite, numbers))
        # A text or a whole number may say only that the call has worked.
        may_be_status = isinstance(value, (int, str, bytes))
        parts.append({"place": place, "shape": str(shape), "values": values, "tolerance": tolerance, "may_be_status": may_be_status})

    def summarise(shape: tuple[int, ...], elements: list[Any], norms: list[Any], kind: str) -> None:
        """An array has the same parts as what `item` or `tolist` makes of it, since an edit may add or drop those."""
        if math.prod(shape) == 1:
            part("a number", elements[:1], kind)
        else:
            part(shape, elements, kind)
        if norms:
            part(shape, norms, f"{kind} float", f"the norms of {place or 'its slices'}")

    if len(parts) >= MOST_PARTS or place.count("[") > 4:
        return
    if isinstance(value, (bool, int, float)):
        part("a number", [value], _kind_of([value]))
    elif isinstance(value, (str, bytes)):
        text = value.replace(job.current["root"], "").encode(errors="replace") if isinstance(value, str) else value
        part("a text", [zlib.crc32(text)], "")
    elif isinstance(value, (list, tuple)) and len(value) >= SHORTEST_VECTOR and all(isinstance(it, (int, float)) for it in value):
        summarise((len(value),), *_summary_of_list(value), _kind_of(value))
    elif isinstance(value, (list, tuple, Mapping)):
        part(len(value), [], "")
        items = sorted(value.items(), key=lambda it: repr(it[0])) if isinstance(value, Mapping) else enumerate(value)
        for key, item in items:
            _add(item, f"{place}[{key!r}]", parts)
    # A mapping of tensors may have a shape and a type too, so this comes after it.
    elif is_array(value):
        summarise(tuple(value.shape), *_summary(value), str(value.dtype))
    elif hasattr(value, "__dataclass_fields__"):
        _add({name: getattr(value, name, None) for name in value.__dataclass_fields__}, place, parts)


def _kind_of(numbers: Sequence[float]) -> str:
    """What `item` or `tolist` takes from a float32 array is no more precise than that."""
    floats = [it for it in numbers if isinstance(it, float)]
    if not floats:
        return "int"
    return "float32" if all(ctypes.c_float(it).value == it or math.isnan(it) for it in floats) else "float"


def _sampled(size: int) -> list[slice]:
    # An odd step does not keep to one column. The last elements may lie past the last slice.
    return [slice(None, None, (size // ELEMENTS) | 1), slice(-SLICES, None)]


def _summary_of_list(numbers: Sequence[float]) -> tuple[list[Any], list[Any]]:
    elements = [it for some in _sampled(len(numbers)) for it in numbers[some]]
    width = len(numbers) // SLICES
    if width < 2:
        return elements, []
    slices = (numbers[start : start + width] for start in range(0, SLICES * width, width))
    return elements, [math.hypot(*(it if isinstance(it, float) else _finite(it) or 0 for it in each)) for each in slices]


def _summary(array: Any) -> tuple[list[Any], list[Any]]:
    is_tensor = hasattr(array, "detach")
    flat = (array.detach() if is_tensor else array).reshape(-1)
    size = flat.shape[0]
    elements = [it for some in _sampled(size) for it in flat[some].tolist()]
    width = size // SLICES
    if width < 2:
        return elements, []
    slices = flat[: SLICES * width].reshape(SLICES, width)
    if is_tensor and slices.is_floating_point() and slices.element_size() in (2, 4):
        # This makes no copy of a tensor that may fill the card.
        torch = sys.modules["torch"]
        return elements, torch.linalg.vector_norm(slices, dim=1, dtype=torch.float32).tolist()
    widened = (it.float() if is_tensor and it.element_size() == 1 else it for it in slices)
    return elements, [float((abs(it * 1.0) ** 2).sum()) ** 0.5 for it in widened]


def _finite(number: Any) -> float | None:
    """JSON has no infinity, and None stands for NaN."""
    real = abs(number) if isinstance(number, complex) else number
    if isinstance(real, int) and abs(real) >= 2**53:
        return float(real % (2**53 - 111))
    return None if math.isnan(real) else max(-1e150, min(1e150, float(real)))
