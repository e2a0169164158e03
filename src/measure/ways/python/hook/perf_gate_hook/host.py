"""Keeps the timing thread on a CPU that runs at full speed.

On a shared host, a CPU whose sibling thread is busy runs Python 1.6 to 2 times slower, and which CPUs
those are changes many times a second. That would decide the `time` of any case that waits for the host.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import time
from collections.abc import Callable

# A CPU is slow if the probe takes this many times as long as it ever has. Few probes take between 1.2 and 1.5 times.
SLOW = 1.35
# The seconds for which a case may wait for a fast CPU. One figure from a slow one costs several more pairs.
MOST_PATIENCE, LEAST_PATIENCE = 0.32, 0.02

_shortest = math.inf
_turns = itertools.count()
_patience = _left = MOST_PATIENCE


def probe() -> float:
    """The seconds that a little work of the interpreter takes, once it is in the caches."""
    global _shortest
    times = []
    for _ in range(3):
        start = time.perf_counter()
        {number: str(number) for number in range(150)}
        times.append(time.perf_counter() - start)
    _shortest = min(_shortest, *times)
    return min(times)


def begin_case() -> None:
    global _left
    _left = _patience


def wait_for_fast_cpu(warm_up: Callable[[], None]) -> None:
    """Moves this thread until it has warmed up on a fast CPU. Only the probe judges a CPU, so a call's own stall moves nothing."""
    global _left, _patience
    if _left <= 0 or len(os.sched_getaffinity(0)) == 1 or _is_fast(probe()):
        return
    deadline, has_found = time.perf_counter() + _left, False
    while _left > 0 and not has_found:
        _move(deadline)
        warm_up()
        has_found, _left = _is_fast(probe()), deadline - time.perf_counter()
    # A host that is busy all over would otherwise cost every case its full patience.
    _patience = MOST_PATIENCE if has_found else max(LEAST_PATIENCE, _patience / 2)


def _is_fast(seconds: float) -> bool:
    return seconds <= SLOW * _shortest


def _move(deadline: float) -> None:
    """Tries the CPUs in turn until one is fast, or else takes the fastest. The thread stays as free to move as it was."""
    allowed = sorted(os.sched_getaffinity(0))
    probes: dict[int, float] = {}
    with contextlib.suppress(OSError):
        try:
            while True:
                cpu = allowed[next(_turns) % len(allowed)]
                os.sched_setaffinity(0, [cpu])
                probes[cpu] = probe()
                if _is_fast(probes[cpu]) or time.perf_counter() > deadline:
                    break
            os.sched_setaffinity(0, [min(probes, key=probes.__getitem__)])
        finally:
            os.sched_setaffinity(0, allowed)
