"""Gives both sides the same random inputs, and tells whether they have drawn the same."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import sys
import threading
import zlib
from collections import deque
from collections.abc import Iterator
from typing import Any

from . import imports

SEEDERS = {"random": "seed", "numpy.random": "seed", "torch": "manual_seed", "cupy.random": "seed"}
# The modules that have a generator, each with the functions that get and set its state.
STATES = {
    "random": ("getstate", "setstate"),
    "numpy.random": ("get_state", "set_state"),
    "torch": ("get_rng_state", "set_rng_state"),
    "torch.cuda": ("get_rng_state", "set_rng_state"),
}
# The generators that belong to no framework.
PLAIN = {"random", "numpy.random"}

# The checksum of each generator's state when it was last seeded.
_as_seeded: dict[str, int] = {}
# The latest generators that `default_rng` has made outside a case's calls.
_made: deque[Any] = deque(maxlen=8)
# Those that libraries have made as they were imported. Only one side may have them, so they are no part of a case's inputs.
_of_libraries: set[Any] = set()
_cases = itertools.count()
# How often each ancestor of this process had forked, and last how often it has itself.
_forks = [0]


def seed_on_import() -> None:
    _forks[:] = [0]
    for name in ("random", "numpy.random", "torch"):
        imports.when_imported(name, lambda module: _seed(module, 0))


def _seed_new_generators(module: Any) -> None:
    """Without a seed, `default_rng` would take one from the system. It now draws one from NumPy's seeded generator."""
    true = module.default_rng

    @functools.wraps(true)
    def default_rng(seed: object = None) -> object:
        generator = true(module.randint(2**31) if seed is None else seed)
        _made.append(generator.bit_generator)
        return generator

    module.default_rng = default_rng


def _seed_forks(module: Any) -> None:
    """`random` would seed a forked worker, such as asv's, from the system. Each now has its own seed, the same on both sides."""
    checksum = 0

    def in_parent() -> None:
        nonlocal checksum
        _forks[-1] += 1
        checksum = _checksum(module.getstate())

    def in_child() -> None:
        _forks.append(0)
        value = zlib.crc32(repr(_forks).encode(), checksum)
        if checksum == _as_seeded.get("random"):
            _seed(module, value)
        else:
            # What the parent has drawn may be the worker's input, so the generator still counts as drawn from.
            module.seed(value)

    os.register_at_fork(before=in_parent, after_in_child=in_child)


PATCHES: list[tuple[str, imports.Patch]] = [("numpy.random", _seed_new_generators), ("random", _seed_forks)]


@contextlib.contextmanager
def undoing_draws_of_import() -> Iterator[None]:
    """Libraries such as SciPy draw as they are imported. A forked run does not repeat that, and the other side may not."""
    states, made = {name: _state_of(name) for name in PLAIN}, list(_made)
    yield
    _of_libraries.update(set(_made) - set(made))
    _made.clear()
    _made.extend(made)
    # Another thread's draws must not be repeated.
    for name in PLAIN & sys.modules.keys() if threading.active_count() == 1 else ():
        if states[name] is not None:
            getattr(sys.modules[name], STATES[name][1])(states[name])
        elif name in _as_seeded:
            _seed(sys.modules[name], 0)


def seed(text: str) -> None:
    """Makes what follows independent of the cases that ran before."""
    for name in SEEDERS.keys() & sys.modules.keys():
        _seed(sys.modules[name], zlib.crc32(text.encode()))


@contextlib.contextmanager
def varied(run: int) -> Iterator[None]:
    """Gives a case's samples other draws than any other case's or run's, so that a slow branch which they choose is met."""
    value = zlib.crc32(f"{run} {next(_cases)}".encode())
    # The case's first call may have imported another generator.
    with keeping_state():
        for name in PLAIN & sys.modules.keys():
            sys.modules[name].seed(value)
        if generator := getattr(sys.modules.get("torch"), "default_generator", None):
            generator.manual_seed(value)
        yield


def _seed(module: Any, value: int) -> None:
    getattr(module, SEEDERS[module.__name__], lambda _: None)(value)
    if (state := _state_of(module.__name__)) is not None:
        _as_seeded[module.__name__] = _checksum(state)


def _state_of(name: str) -> Any:
    module: Any = sys.modules.get(name)
    # Asking for the state of a GPU's generator would start CUDA.
    if name in STATES and hasattr(module, STATES[name][0]) and (name != "torch.cuda" or module.is_initialized()):
        return getattr(module, STATES[name][0])()
    return None


def _checksum(state: Any) -> int:
    checksum = 0
    for piece in state if isinstance(state, tuple) else [state]:
        checksum = zlib.crc32(repr(piece.tolist() if hasattr(piece, "tolist") else piece).encode(), checksum)
    return checksum


@contextlib.contextmanager
def keeping_state() -> Iterator[list[int]]:
    """Undoes the draws of a case's calls, whose number varies. Gives a checksum of each generator that was drawn from before."""
    states = {name: state for name in STATES if (state := _state_of(name)) is not None}
    made = [(it, it.state) for it in _made]
    of_libraries = [(it, it.state) for it in _of_libraries]
    drawn = [checksum for name, state in states.items() if (checksum := _checksum(state)) != _as_seeded.get(name)]
    try:
        yield drawn + [_checksum(state) for _, state in made]
    finally:
        _made.clear()
        _made.extend(generator for generator, _ in made)
        for generator, state in of_libraries + made:
            generator.state = state
        for name, state in states.items():
            getattr(sys.modules[name], STATES[name][1])(state)
