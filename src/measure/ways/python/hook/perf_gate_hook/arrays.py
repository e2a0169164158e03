"""Finds the arrays that a callable is given. The largest stands for its workload, and it may write its output to any."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator
from types import FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

from . import facts, fingerprints

# The most arrays of a callable that count, and how deep in lists and closures they are sought.
MOST_ARRAYS, DEEPEST = 16, 4
# An operation in place is expected to show in this many rows of an array.
FIRST_ROWS = 64


def of_call(call: object) -> list[tuple[str, Any]]:
    """Each array, with the name by which the callable has it."""
    found = ((name, it) for name, it in _within("", call, DEEPEST) if fingerprints.is_array(it))
    return list(itertools.islice(found, MOST_ARRAYS))


def in_attributes(call: object) -> list[Any]:
    """The start of each array of the objects that it is given or bound to, as in `batch.x`. A whole one may be a dataset."""
    owners = (it.__self__ if type(it) is MethodType else it for _, it in _within("", call, DEEPEST))
    found: list[Any] = []
    for owner in (it for it in owners if not isinstance(it, ModuleType)):
        with contextlib.suppress(Exception):
            found += [it[:FIRST_ROWS] if it.shape else it for it in vars(owner).values() if fingerprints.is_array(it)]
    return found[:MOST_ARRAYS]


def most_elements(call: object) -> int | None:
    """The size of the largest. That does not depend on names, on a layout, or on which small arrays come with it."""
    return max((int(math.prod(array.shape)) for _, array in of_call(call)), default=None)


def _within(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """The values in its lists and closures. A library's function is not entered, since its buffers are its own affair."""
    inner: list[tuple[Any, Any]] = []
    if fingerprints.is_array(value):
        yield name, value
    elif isinstance(value, (list, tuple)):
        inner = [(name, item) for item in value[:MOST_ARRAYS]]
    elif isinstance(value, dict):
        inner = list(value.items())[:MOST_ARRAYS]
    elif isinstance(value, functools.partial):
        yield from _within(name, value.func, depth)
        inner = [("args", value.args), *value.keywords.items()]
    elif isinstance(value, FunctionType) and (depth == DEEPEST or "<" in value.__qualname__):
        inner = list(facts.named_by(value).items())
    elif isinstance(value, GeneratorType) and (frame := value.gi_frame):
        # A Timer's statement runs in one.
        inner = [(key, frame.f_globals.get(key)) for key in frame.f_code.co_names] + list(frame.f_locals.items())
    else:
        yield name, value
    for key, item in inner if depth else ():
        yield from _within(str(key), item, depth - 1)
