"""The project's own timers, which the config names.

Only such a timer knows the shape of its result, and how its callable is to be called: with which arguments,
on which stream, and whether under `no_grad` or `autocast`. So it runs, and its callable is measured from
within it. It runs to its end once on each side. Later process runs leave it early, and get that result.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

from . import cases, facts, fingerprints, imports, job, seeds
from .cases import Case, Facts
from .sampling import Subject

# A timer whose calls differ in more ways than this counts them, as `step(index)` does, and the rest add nothing.
MOST_CASES = 32


class _Done(BaseException):
    """Leaves a timer once it has shown all its cases."""


class _Spy:
    """Stands for the callable. Its first call with each kind of arguments is a case."""

    def __init__(self, function: Any, case: Case, expected: int | None) -> None:
        vars(self).update(_function=function, _case=case, _expected=expected, _seen=[], _postponed=[])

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

    def _call(self, function: Any, /, *positional: Any, **keywords: Any) -> Any:
        kind = _described({**{f"arg{place}": it for place, it in enumerate(positional)}, **keywords})
        if kind not in self._seen and len(self._seen) < MOST_CASES:
            self._seen.append(kind)
            measure = functools.partial(self._case.with_values(kind).measure, Subject(functools.partial(function, *positional, **keywords)))
            if facts.is_profiling() or _is_capturing():
                self._postponed.append(measure)
            else:
                measure()
            if len(self._seen) == self._expected:
                raise _Done
        return function(*positional, **keywords)


def _described(arguments: dict[str, Any]) -> Facts:
    """Arguments by what decides their work, so that fresh data of the same shape is no new case."""

    def size(value: Any) -> object:
        return tuple(value.shape) if fingerprints.is_array(value) else len(value) if isinstance(value, list) else value

    return list(facts.plain_values({name: size(value) for name, value in arguments.items()}))


def _is_capturing() -> bool:
    cuda: Any = sys.modules.get("torch.cuda")
    return bool(cuda and cuda.is_initialized() and cuda.is_current_stream_capturing())


def _replace(timer: str, owner: Any, name: str) -> None:
    true = getattr(owner, name)

    @functools.wraps(true)
    def stand_in(*positional: Any, **keywords: Any) -> Any:
        bound = inspect.signature(true).bind(*positional, **keywords)
        parameter = next(key for key in bound.arguments if key not in ("self", "cls"))
        if not (case := Case.here(timer, bound.arguments[parameter])):
            return true(*positional, **keywords)
        key = repr([timer, case.fields["function"], case.known])
        result, count = ast.literal_eval(job.current["returned"].get(key, "None, None"))
        bound.arguments[parameter] = spy = _Spy(bound.arguments[parameter], case, count)
        with cases.busy(), seeds.keeping_state(), contextlib.suppress(_Done):
            result = true(*bound.args, **bound.kwargs)
        for measure in spy._postponed:
            measure()
        if not spy._seen:
            case.fail(f"the timer `{timer}` never called its first argument")
        with contextlib.suppress(ValueError, SyntaxError):
            if count is None and type(ast.literal_eval(repr(result))) is type(result):
                job.reply("returned", [key, repr((result, len(spy._seen)))])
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
