"""The project's own timers, which the config names.

Only such a timer knows the shape of its result, and how its callable is to be called: with which arguments,
on which stream, and whether under `no_grad` or `autocast`. So it runs, and its callable is measured from
within it, after which it is left. Once on each side it first runs undisturbed to its end, for its result.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import itertools
import sys
import traceback
from collections.abc import Iterable
from types import FrameType
from typing import Any

from . import cases, facts, fingerprints, gpu, imports, job, outputs, seeds
from .cases import Case, Facts
from .sampling import Subject

# A timer whose calls differ in more ways than this counts them, as `step(index)` does, and the rest add nothing.
MOST_CASES = 32


class _Done(BaseException):
    """Leaves a timer once it has shown all its cases."""


class _Calls:
    """The calls that a timer makes of its callable. The first with each kind of arguments is a case."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.subjects: dict[tuple[tuple[str, str], ...], Subject] = {}
        self.met: set[object] = set()
        self.measured: set[object] = set()
        # How many cases there are, once the timer has run to its end. Until then none is measured.
        self.count: int | None = None

    def make(self, function: Any, /, *positional: Any, **keywords: Any) -> Any:
        kind = tuple(_described({**{f"arg{place}": it for place, it in enumerate(positional)}, **keywords}))
        if kind in self.subjects or len(self.subjects) < MOST_CASES:
            self.subjects[kind] = Subject(functools.partial(function, *positional, **keywords))
            if self.count is not None and kind not in self.met:
                self.met.add(kind)
                if not _is_watched():
                    self.measure(kind)
                if len(self.met) == self.count:
                    raise _Done
        return function(*positional, **keywords)

    def measure(self, kind: tuple[tuple[str, str], ...]) -> None:
        if kind not in self.measured:
            self.measured.add(kind)
            self.case.with_values(list(kind)).measure(self.subjects[kind])


class _Spy:
    """Stands for the callable."""

    def __init__(self, function: Any, calls: _Calls) -> None:
        vars(self).update(_function=function, _call=calls.make)

    def __call__(self, *positional: Any, **keywords: Any) -> Any:
        return self._call(self._function, *positional, **keywords)

    def __getattr__(self, name: str) -> Any:
        """A timer that is given a model may write `model.eval()` or `model.forward(x)`."""
        found = getattr(self._function, name)
        if name == "forward":
            return functools.partial(self._call, found)
        if not inspect.ismethod(found):
            return found
        return lambda *values, **named: self if (result := found(*values, **named)) is self._function else result

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._function, name, value)


def _described(arguments: dict[str, Any]) -> Facts:
    """Arguments by what decides their work, so that fresh data of the same shape is no new case."""

    def size(value: Any) -> object:
        return tuple(value.shape) if fingerprints.is_array(value) else len(value) if isinstance(value, list) else value

    return list(facts.plain_values({name: size(value) for name, value in arguments.items()}))


def _is_watched() -> bool:
    """Whether the timer is capturing a graph or has a profiler, so that its callable must be measured after it."""
    frames = itertools.takewhile(lambda it: it.f_code.co_name != "stand_in", (it for it, _ in traceback.walk_stack(sys._getframe())))
    kinds = (type(value) for frame in frames for value in frame.f_locals.values())
    has_profiler = any(it.__name__ == "profile" and it.__module__.startswith("torch.") for it in kinds)
    return has_profiler or facts.is_profiling() or gpu.is_capturing()


def _replace(timer: str, owner: Any, name: str) -> None:
    true = getattr(owner, name)

    @functools.wraps(true)
    def stand_in(*positional: Any, **keywords: Any) -> Any:
        bound = inspect.signature(true).bind(*positional, **keywords)
        parameter = next(key for key in bound.arguments if key not in ("self", "cls"))
        if not (case := Case.here(timer, bound.arguments[parameter])):
            return true(*positional, **keywords)
        key = repr([timer, case.fields["function"], case.known])
        calls = _Calls(case)
        bound.arguments[parameter] = _Spy(bound.arguments[parameter], calls)
        if known := job.current["returned"].get(key):
            result, calls.count = ast.literal_eval(known)
        else:
            with cases.busy(), seeds.keeping_state():
                result = true(*bound.args, **bound.kwargs)
            calls.count, outputs.has_extra_calls = len(calls.subjects), True
            with contextlib.suppress(ValueError, SyntaxError):
                if type(ast.literal_eval(repr(result))) is type(result):
                    job.reply("returned", [key, repr((result, calls.count))])
        if not calls.count:
            case.fail(f"the timer `{timer}` never called its first argument")
            return result
        with cases.busy(), seeds.keeping_state(), contextlib.suppress(_Done):
            true(*bound.args, **bound.kwargs)
        for kind in calls.subjects:
            calls.measure(kind)
        return result

    is_static = isinstance(inspect.getattr_static(owner, name), staticmethod)
    setattr(owner, name, staticmethod(stand_in) if is_static else stand_in)


def _try(timer: str, module: Any) -> bool:
    *path, name = timer.partition(":")[2].split(".")
    owner = functools.reduce(lambda found, part: getattr(found, part, None), path, module)
    if callable(getattr(owner, name, None)):
        _replace(timer, owner, name)
        return True
    return False


def replace(timers: Iterable[str]) -> None:
    """Takes the place of the timers that the config names as `module:function`."""
    in_script = []
    for timer in timers:
        if timer.startswith("__main__:"):
            in_script.append(timer)
        else:
            imports.when_imported(timer.partition(":")[0], functools.partial(_patch, timer))

    def on_line(frame: FrameType, *_: object) -> Any:
        """Follows the top level of the script until it has defined them all."""
        if frame.f_globals.get("__name__") != "__main__" or frame.f_code.co_name != "<module>":
            return None
        in_script[:] = [timer for timer in in_script if not _try(timer, sys.modules["__main__"])]
        if not in_script:
            sys.settrace(None)
        return on_line

    if in_script:
        sys.settrace(on_line)


def _patch(timer: str, module: Any) -> None:
    _try(timer, module)
