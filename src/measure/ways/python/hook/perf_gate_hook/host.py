"""Keeps the timing thread on a CPU that runs at full speed.

On a shared host, a CPU whose sibling thread is busy runs Python about 1.6 times slower, and which CPUs
those are changes several times a second. That would decide the `time` of any case that waits for the host.
"""

from __future__ import annotations

import contextlib
import math
import os
import time

# A CPU is slow if the probe takes this many times as long as it ever has.
SLOW = 1.2
# How many other CPUs are tried at once.
TRIES = 6

_shortest = math.inf
_turn = 0


def _probe() -> float:
    """The seconds that a little work of the interpreter takes, once it is in the caches."""
    global _shortest
    times = []
    for _ in range(3):
        start = time.perf_counter()
        {number: str(number) for number in range(150)}
        times.append(time.perf_counter() - start)
    _shortest = min(_shortest, *times)
    return min(times)


def seek_fast_cpu() -> bool:
    """Moves this thread if it is on a slow CPU, and says whether it has. It stays as free to move as it was."""
    global _turn
    is_first, allowed = _shortest == math.inf, sorted(os.sched_getaffinity(0))
    if len(allowed) == 1 or _probe() <= SLOW * _shortest and not is_first:
        return False
    speeds: dict[int, float] = {}
    with contextlib.suppress(OSError):
        try:
            for _ in range(min(TRIES, len(allowed))):
                _turn += 1
                cpu = allowed[_turn % len(allowed)]
                os.sched_setaffinity(0, [cpu])
                speeds[cpu] = _probe()
                if speeds[cpu] <= SLOW * _shortest and not is_first:
                    break
            os.sched_setaffinity(0, [min(speeds, key=speeds.__getitem__)])
        finally:
            os.sched_setaffinity(0, allowed)
    return True
