"""One call of a timer: whether it is a case, whether that is wanted, and its reply."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import bytecode, facts, forks, job, sampling

Facts = list[tuple[str, str]]
# Every time that a script is told is this much longer, so that it has too many digits to pass for a setting in an id.
UNROUND = 1 + 1e-9
# The seconds that it is told of a case which this process run leaves out.
UNMEASURED = 1e-3 * UNROUND


class Samples(NamedTuple):
    """What a script is told of a case, in seconds. Where the GPU had no work, both are the host's."""

    time: list[float]
    on_gpu: list[float]


class _State(threading.local):
    # Whether a timer is at work, so that any other call of one is no case.
    is_busy = False
    # The name that a harness has for what it is running, and the values that are always part of the id.
    harness: tuple[str, Facts] | None = None


state = _State()


@contextlib.contextmanager
def busy() -> Iterator[None]:
    was_busy, state.is_busy = state.is_busy, True
    try:
        yield
    finally:
        state.is_busy = was_busy


@contextlib.contextmanager
def within_harness(name: str, fixed: Facts) -> Iterator[None]:
    outer, state.harness = state.harness, (name, fixed)
    try:
        yield
    finally:
        state.harness = outer


def may_be_wanted(function: str, known: Facts, is_all: bool = True) -> bool:
    """Whether this process run wants a case with these values, or else with some more if those are not all."""
    wanted, values = job.current["wanted"], dict(reversed(known))
    return wanted is None or any(
        name == function and all(values.get(key, None if is_all else value) == value for key, value in telling)
        for name, telling in wanted
    )


class Case:
    def __init__(self, timer: str, function: str, fixed: Facts, others: Facts) -> None:
        self.known = fixed + others
        self.fields: dict[str, Any] = {"timer": timer, "function": function, "facts": self.known, "fixed": len(fixed)}
        self.is_wanted = may_be_wanted(function, self.known)

    @classmethod
    def here(cls, timer: str, call: object, name: str | None = None, fixed: Facts | None = None) -> Case | None:
        """The case that a timer is being called for, unless the true timer is to do its work."""
        frames = list(facts.callers(sys._getframe(1)))
        if state.is_busy or not job.current.get("replies") or facts.is_tuning(frames):
            return None
        function, others = facts.of_call(frames, call)
        of_harness, fixed_by_harness = state.harness or (function, [])
        return cls(timer, name or of_harness, fixed_by_harness + (fixed or []), others)

    def with_values(self, more: Facts) -> Case:
        fixed = self.fields["fixed"]
        return Case(self.fields["timer"], self.fields["function"], self.known[:fixed], self.known[fixed:] + more)

    def fail(self, cause: str) -> None:
        if self.is_wanted:
            job.reply("call", {**self.fields, "failure": cause})

    def measure(self, subject: sampling.Subject) -> Samples:
        """A case that is not wanted is never called."""
        fields: dict[str, Any] = {}
        if self.is_wanted:
            forks.wait_for_imports()
            with busy():
                fields = sampling.measure(subject)
            job.reply("call", {**self.fields, **fields})
            forks.offer_imports()
            bytecode.offer_at_exit()
        time, on_gpu = ([UNROUND * it for it in fields.get(key, [])] for key in ("time", "gpu_time"))
        return Samples(time or [UNMEASURED], on_gpu or time or [UNMEASURED])
