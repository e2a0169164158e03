"""What tells one call of a timer from another: its caller, and the plain values there."""

from __future__ import annotations

import contextlib
import dis
import enum
import os
import sys
from collections.abc import Iterator
from functools import cache
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from . import fingerprints, job

LONGEST_TEXT = 80
MOST_FIELDS = 32
# A number with more digits than this is a measurement or a time of day, and no setting.
MOST_DIGITS, LARGEST = 6, 10**14


def callers(frame: FrameType | None) -> Iterator[FrameType]:
    """The frames from this one outwards, without the hook's own."""
    while frame:
        if not frame.f_globals.get("__name__", "").startswith("perf_gate_hook"):
            yield frame
        frame = frame.f_back


def is_tuning(frames: list[FrameType]) -> bool:
    """Whether a timer is called to choose among configs, or within a profile of the program's own."""
    for frame in frames:
        code, module = frame.f_code, frame.f_globals.get("__name__", "")
        if not job.is_of_project(code.co_filename) and ("autotun" in module or module.startswith("torch._inductor")):
            return True
        if code.co_varnames[:1] == ("self",) and "tuner" in type(frame.f_locals.get("self")).__name__.lower():
            return True
    return is_profiling()


def is_profiling() -> bool:
    profiler = sys.modules.get("torch.autograd.profiler")
    return bool(getattr(profiler, "_is_profiler_enabled", False))


def text_of(value: Any) -> str | None:
    """A value as it stands in an id, if it is a plain one."""
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == () and hasattr(value, "item"):
        value = value.item()
    if isinstance(value, enum.Enum):
        text = value.name
    elif isinstance(value, int) or value is None:
        text = str(value) if abs(value or 0) < LARGEST else ""
    elif isinstance(value, float):
        text = repr(value) if float(f"{value:.{MOST_DIGITS}g}") == value else ""
    elif isinstance(value, str):
        text = value.replace(job.current["root"] + os.sep, "")
    elif isinstance(value, tuple) and len(value) <= 8:
        items = [text_of(item) or "" for item in value]
        text = "x".join(items) if all(items) else ""
    elif type(value).__name__ == "dtype" or type(value).__name__.endswith("DType"):
        text = str(value).rpartition(".")[2]
    elif isinstance(value, type) or type(value).__name__ in ("function", "builtin_function_or_method", "method"):
        text = value.__name__.replace("<lambda>", "")
    else:
        return None
    return text if 0 < len(text) <= LONGEST_TEXT and text.isprintable() else None


def _fields(value: Any) -> dict[Any, Any]:
    """The fields of a dataclass, a namespace or a small dict."""
    if hasattr(type(value), "__dataclass_fields__"):
        fields = {name: getattr(value, name, None) for name in value.__dataclass_fields__}
    elif type(value).__name__ in ("Namespace", "SimpleNamespace"):
        fields = vars(value)
    else:
        fields = value if isinstance(value, dict) else {}
    return fields if len(fields) <= MOST_FIELDS else {}


def plain_values(variables: dict[Any, Any], depth: int = 2) -> Iterator[tuple[str, str]]:
    for name, value in variables.items():
        if not isinstance(name, str) or name.startswith(("__", ".", "@")):
            continue
        if text := text_of(value):
            yield name, text
        elif depth:
            yield from plain_values(_fields(value), depth - 1)


@cache
def _set_on_the_way(code: CodeType, offset: int) -> tuple[str, ...]:
    """The variables that are set before an instruction, and not only in a loop that has ended there.

    That leaves out what an earlier call of the timer returned, and the last value of an earlier sweep.
    """
    names: list[str] = []
    end_of_loop = 0
    for instruction in dis.get_instructions(code):
        if instruction.offset >= offset:
            break
        operation, argument = instruction.opname, instruction.argval
        if operation == "FOR_ITER" and argument <= offset:
            end_of_loop = max(end_of_loop, argument)
        is_store = operation.startswith(("STORE_FAST", "STORE_NAME", "STORE_DEREF", "STORE_GLOBAL"))
        if is_store and instruction.offset >= end_of_loop:
            stored = argument if isinstance(argument, tuple) else (argument,)
            names += stored[:1] if "LOAD" in operation else stored
    return (*code.co_freevars, *names)


def _parameters(code: CodeType) -> tuple[str, ...]:
    packs = bool(code.co_flags & 4) + bool(code.co_flags & 8)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + packs]


def named_by(function: FunctionType) -> dict[str, Any]:
    """What a function takes from outside its body: its closure, its defaults, its globals, and those of modules."""
    code, scope = function.__code__, function.__globals__
    found = {name: scope[name] for name in code.co_names if name in scope}
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):
            found[name] = cell.cell_contents
    for owner, module in list(found.items()):
        if isinstance(module, ModuleType):
            found.update({f"{owner}.{name}": vars(module)[name] for name in code.co_names if name in vars(module)})
    defaults = zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()))
    return {**found, **dict(defaults), **(function.__kwdefaults__ or {})}


def _name_of_callable(call: Any) -> str | None:
    """A function's name, or else the names of what a lambda calls."""
    call = getattr(call, "func", call)
    name = getattr(call, "__name__", type(call).__name__)
    if name != "<lambda>":
        return text_of(name)
    used = [call.__globals__.get(name, name) for name in call.__code__.co_names]
    names = [name for name, value in zip(call.__code__.co_names, used) if callable(value) or value is name]
    return text_of(".".join(names))


def _literals_of(call: Any) -> tuple[object, ...]:
    is_lambda = isinstance(call, FunctionType) and call.__name__ == "<lambda>"
    return tuple(it for it in call.__code__.co_consts if it is not None and text_of(it)) if is_lambda else ()


def of_call(frames: list[FrameType], call: object) -> tuple[str, list[tuple[str, str]]]:
    """The calling function's name, and its values, those that are likeliest to be its settings first."""
    own = frames[:1] + [frame for frame in frames[1:] if job.is_of_project(frame.f_code.co_filename)]
    arguments: list[tuple[str, str]] = []
    variables: list[tuple[str, str]] = []
    shapes: list[tuple[str, str]] = []
    for frame in own:
        values, code = frame.f_locals, frame.f_code
        given, assigned = (
            {name: values[name] for name in names if name in values}
            for names in (_parameters(code), _set_on_the_way(code, frame.f_lasti))
        )
        arguments += plain_values(given)
        variables += plain_values(assigned)
        for name, value in {**given, **assigned}.items():
            if fingerprints.is_array(value):
                shapes += plain_values({name: tuple(value.shape)})
    others = plain_values({"callable": _name_of_callable(call) or "", "literals": _literals_of(call)})
    # An object may also count its calls, so its fields are the last resort.
    fields = plain_values({"self": getattr(own[0].f_locals.get("self"), "__dict__", {})})
    rank = plain_values({"rank": os.environ.get("RANK", "")})
    named = (frame.f_code.co_name for frame in own if not frame.f_code.co_name.startswith("<"))
    return next(named, "main"), [*rank, *arguments, *variables, *others, *shapes, *fields]
