"""Keeps the luck of Triton's autotuner out of a verdict.

Each side tunes a kernel once in a check. The second side takes the first one's winner if the kernel
and its arguments are the same, or if its own timings cannot tell that config from its own winner.
A baseline keeps a mark of each winner that it was measured with, and counts as an earlier side.
"""

from __future__ import annotations

import contextlib
import functools
import re
import sys
import zlib
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from . import facts, imports, job

# The marks of the winners that have been launched since the current case began.
used: set[str] = set()
# The kernels that this process has really tuned, which runs them many times on the script's own arrays.
tuned_here: set[str] = set()


def _source_of(tuner: Any) -> Any:
    """The Python function within `jit`, `heuristics` and any other wrappers."""
    function = tuner.fn
    while hasattr(function, "fn"):
        function = function.fn
    return function


def _meaning(value: Any, package: str, seen: set[int]) -> object:
    """What a kernel does, with its wrappers and all that it names. Triton's own key has line numbers, and no heuristics."""
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, [_meaning(it, package, seen) for it in value.co_consts]]
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, FunctionType):
        is_own = str(value.__module__).partition(".")[0] == package or job.is_of_project(value.__code__.co_filename)
        if id(value) in seen or not is_own:
            return value.__qualname__
        seen.add(id(value))
        return [_meaning(it, package, seen) for it in (value.__code__, *facts.named_by(value).values())]
    if "fn" in (fields := getattr(value, "__dict__", {})):
        heuristics = value.values.values() if isinstance(fields.get("values"), dict) else ()
        inner = (value.fn, fields.get("constexprs"), fields.get("do_not_specialize"), *heuristics)
        return [_meaning(it, package, seen) for it in inner]
    return _meaning(value.__wrapped__, package, seen) if "__wrapped__" in fields else repr(value)


def _checksum(*values: object) -> str:
    return f"{zlib.crc32(repr(values).encode()):08x}"


def _identity(tuner: Any, arguments: list[Any]) -> str:
    """A checksum of all that the timings of a kernel's configs depend on, or nothing if that cannot be known."""
    package = _source_of(tuner).__module__.partition(".")[0]

    def described(argument: Any) -> object:
        if isinstance(argument, FunctionType):
            # The grid is such a function.
            return _meaning(argument.__code__, package, set())
        return (argument.shape, argument.stride(), argument.dtype) if hasattr(argument, "stride") else facts.text_of(argument)

    known: list[object] = [job.current["subtype"], getattr(sys.modules["triton"], "__version__", "")]
    known += [getattr(tuner, name, None) for name in ("restore_value", "reset_to_zero")]
    known += [_meaning(tuner.fn, package, set()), *map(str, tuner.configs), *map(described, arguments)]
    # A pruner may depend on anything, and an object that shows only its address may hold anything.
    has_pruner = any(getattr(tuner, name, None) for name in ("early_config_prune", "perf_model"))
    return "" if has_pruner or " at 0x" in repr(known) else _checksum(known)


def _of_baselines(kernel: str, configs: list[Any]) -> list[dict[str, Any]]:
    """The latest winner in the baselines, which may also hold earlier ones after a rebaseline of only some cases.

    A mark has three parts: a checksum of the kernel with its winner, the kernel's identity, and how often its winner has changed.
    """
    winners = {_checksum(kernel, str(it)): str(it) for it in configs}
    found = [
        # In a pair, a side that took a winner without tuning could be held to another config than the side that tunes.
        {"side": "baseline", "identity": "" if job.current["is_paired"] else identity, "winner": winners[choice], "changes": int(changes)}
        for choice, identity, changes in re.findall(r"(\w+)/(\w*)/([0-9]+)", job.current["tuning"])
        if choice in winners
    ]
    return [it for it in found if it["changes"] == max(other["changes"] for other in found)]


class _Winners(dict[Any, Any]):
    """Stands for an autotuner's `cache`, which has the winning config for each key."""

    def __init__(self, tuner: Any) -> None:
        self.tuner = tuner
        # What is known of each key that is being tuned.
        self.pending: dict[Any, tuple[dict[str, Any], list[dict[str, Any]]]] = {}
        self.marks: dict[Any, str] = {}

    def __contains__(self, key: Any) -> bool:
        if dict.__contains__(self, key) or job.is_timed or not job.current.get("replies"):
            return dict.__contains__(self, key)
        source, caller = _source_of(self.tuner), sys._getframe(1).f_locals
        arguments = [*caller.get("args", ()), *caller.get("kwargs", {}).values()]
        own: dict[str, Any] = {
            "kernel": f"{source.__module__}.{getattr(source, '__name__', '')} {key}",
            "side": job.current["side"],
            "identity": _identity(self.tuner, arguments),
        }
        earlier = [it for it in job.current["tuned"] if it["kernel"] == own["kernel"]]
        earlier += _of_baselines(own["kernel"], self.tuner.configs)
        self.pending[key] = (own, earlier)
        for tuned in sorted(earlier, key=lambda it: it["side"] != own["side"]):
            is_known = tuned["side"] == own["side"] or tuned["identity"] == own["identity"] != ""
            for config in self.tuner.configs if is_known else ():
                if str(config) == tuned["winner"]:
                    self._settle(key, config)
                    # The script may print these.
                    self.tuner.configs_timings, self.tuner.bench_time = {config: [1.0] * 3}, 0.0
                    return True
        tuned_here.add(own["kernel"].partition(" ")[0])
        self.tuner.configs_timings = None
        return False

    def __getitem__(self, key: Any) -> Any:
        if self.pending and key in self.pending and (timings := self.tuner.configs_timings):
            winner, others = dict.__getitem__(self, key), [it["winner"] for it in self.pending[key][1]]
            spans = {str(config): it if isinstance(it, (list, tuple)) else [it] for config, it in timings.items()}
            # A timing is a median with two more quantiles, and two configs tie if those overlap.
            ties = {str(it): it for it in timings if min(spans[str(it)]) <= max(spans[str(winner)])}
            self._settle(key, next((ties[it] for it in others if it in ties), winner))
        if key in self.marks:
            used.add(self.marks[key])
        return dict.__getitem__(self, key)

    def _settle(self, key: Any, config: Any) -> None:
        self[key] = config
        own, earlier = self.pending.pop(key)
        tuned = {**own, "winner": str(config)}
        changes = min((it["changes"] + (it["winner"] != str(config)) for it in earlier if "changes" in it), default=0)
        self.marks[key] = f"{_checksum(own['kernel'], str(config))}/{own['identity']}/{changes}"
        if not any((it["kernel"], it["side"]) == (tuned["kernel"], tuned["side"]) for it in job.current["tuned"]):
            job.reply("tuned", tuned)


def _autotuner(module: Any) -> None:
    if not (autotuner := getattr(module, "Autotuner", None)):
        return
    initialise = autotuner.__init__

    @functools.wraps(initialise)
    def with_winners(tuner: Any, *positional: Any, **keywords: Any) -> None:
        initialise(tuner, *positional, **keywords)
        if getattr(tuner, "cache", None) == {} and hasattr(tuner, "configs") and hasattr(tuner, "fn"):
            tuner.cache = _Winners(tuner)

    autotuner.__init__ = with_winners


PATCHES: list[tuple[str, imports.Patch]] = [("triton.runtime.autotuner", _autotuner)]


@contextlib.contextmanager
def noting_configs() -> Iterator[dict[str, dict[str, str]]]:
    """Gives the compile-time arguments and the options with which each Triton kernel is launched meanwhile."""
    configs: dict[str, dict[str, str]] = {}
    kernel: Any = getattr(sys.modules.get("triton.runtime.jit"), "JITFunction", None)
    launch: Any = getattr(kernel, "run", None)

    def run(function: Any, *positional: Any, **keywords: Any) -> Any:
        given = {**dict(zip(function.arg_names, positional)), **keywords}
        constants = [function.arg_names[index] for index in getattr(function, "constexprs", ())]
        names = [*constants, "num_warps", "num_stages", "num_ctas", "maxnreg"]
        configs[function.__name__] = dict(facts.plain_values({it: given[it] for it in names if it in given}))
        return launch(function, *positional, **keywords)

    if launch:
        kernel.run = run
    try:
        yield configs
    finally:
        if launch:
            kernel.run = launch
