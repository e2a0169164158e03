"""Keeps the timing thread on a CPU that runs at full speed.

On a shared host, a CPU whose sibling thread is busy runs Python about 1.6 times slower, and which CPUs
those are changes several times a second. That would decide the `time` of any case that waits for the host.
"""

from __future__ import annotations

import contextlib
import math
import os
import time
from collections.abc import Callable

# A CPU is slow if the probe takes this many times as long as it ever has.
SLOW = 1.2
# How many other CPUs are tried at once.
TRIES = 6
# A process waits this many seconds for a fast CPU, and each case adds some more. So a host that is busy all over costs little.
PATIENCE, PATIENCE_PER_CASE = 0.5, 0.02

_shortest = math.inf
_turn = 0
_waited = 0.0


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
    global _waited
    _waited = max(0.0, _waited - PATIENCE_PER_CASE)


def wait_for_fast_cpu(warm_up: Callable[[], None]) -> None:
    """Moves this thread until it has warmed up on a fast CPU. No call's time counts in that, so it cannot hide a stall."""
    global _waited
    while _waited < PATIENCE and len(os.sched_getaffinity(0)) > 1 and probe() > SLOW * _shortest:
        start = time.perf_counter()
        _move()
        warm_up()
        _waited += time.perf_counter() - start


def _move() -> None:
    """Takes the fastest of the next few CPUs. The thread stays as free to move as it was."""
    global _turn
    allowed = sorted(os.sched_getaffinity(0))
    speeds: dict[int, float] = {}
    with contextlib.suppress(OSError):
        try:
            for _ in range(min(TRIES, len(allowed))):
                _turn += 1
                cpu = allowed[_turn % len(allowed)]
                os.sched_setaffinity(0, [cpu])
                speeds[cpu] = probe()
                if speeds[cpu] <= SLOW * _shortest:
                    break
            os.sched_setaffinity(0, [min(speeds, key=speeds.__getitem__)])
        finally:
            os.sched_setaffinity(0, allowed)
