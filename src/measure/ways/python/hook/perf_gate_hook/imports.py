"""Patches modules as they are imported, and notes which imports a forked interpreter could make ahead."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import host, job

Patch = Callable[[Any], None]

IMPORTS_PER_PROBE = 8

_patches: dict[str, list[Patch]] = {}
# Each import in the order of its start, with the variables that the program had set or removed before it.
_started: list[tuple[ModuleSpec, dict[str, str | None]]] = []
# For each import in progress, whether it is the project's.
_in_progress: list[bool] = []
# The third-party packages that import the project's code in turn.
_entangled: set[str] = set()
_variables = dict(os.environ)
# The modules of the project that have been imported.
of_project: list[str] = []


def when_imported(name: str, patch: Patch) -> None:
    """Patches a module before any other code can take a name from it."""
    if name in sys.modules:
        patch(sys.modules[name])
    else:
        _patches.setdefault(name, []).append(patch)


def watch(around_library: Callable[[], AbstractContextManager[None]]) -> None:
    # A finder would miss the modules that pytest's own finder takes, which include its plugins and the tests.
    machinery: Any = vars(importlib)["_bootstrap"]
    load = machinery._load_unlocked
    packages: list[str] = []

    def load_and_patch(spec: ModuleSpec) -> ModuleType:
        global _variables
        is_own = bool(job.current and spec.origin and spec.has_location and job.is_of_project(spec.origin))
        if is_own:
            of_project.append(spec.name)
            _entangled.update(name for name, own in zip(packages, _in_progress) if not own)
        is_outermost = not is_own and all(_in_progress)
        _started.append((spec, edits_since(_variables) if is_outermost else {}))
        # Imports keep a CPU busy for seconds, which shows its full speed. A fork inherits that.
        if len(_started) % IMPORTS_PER_PROBE == 0:
            host.probe()
        _in_progress.append(is_own)
        packages.append(spec.name.partition(".")[0])
        try:
            with around_library() if is_outermost else nullcontext():
                module: ModuleType = load(spec)
        finally:
            _in_progress.pop()
            packages.pop()
            if is_outermost:
                _variables = dict(os.environ)
        for patch in _patches.pop(spec.name, []):
            patch(module)
        return module

    machinery._load_unlocked = load_and_patch


def edits_since(before: dict[str, str]) -> dict[str, str | None]:
    """The variables that have been set since, and with None those that have been removed."""
    now = dict(os.environ)
    names = sorted(name for name in {*before, *now} if not name.startswith("PERF_GATE"))
    return {name: now.get(name) for name in names if before.get(name) != now.get(name)}


def third_party() -> list[dict[str, object]]:
    """The imports so far that hold nothing of the project, each after the variables that the program set for it."""
    excluded = _entangled | set(_installed_from_folders()) | {"perf_gate_hook"}
    found: list[dict[str, object]] = []
    edits: dict[str, str | None] = {}
    for spec, edited in _started:
        edits.update(edited)
        # pytest rewrites its plugins as it loads them, and objects to one that is loaded already.
        is_plain = type(spec.loader).__module__ == "_frozen_importlib_external"
        if not (is_plain and spec.origin and spec.name in sys.modules) or job.is_of_project(spec.origin):
            continue
        if spec.name.partition(".")[0] not in excluded:
            found.append({"module": spec.name, "is_of_python": job.is_of_python(spec.origin), "variables": edits})
            edits = {}
    return found


def _installed_from_folders() -> Iterator[str]:
    """The top-level names of the distributions that were installed from a local path, as the project is."""
    for site in (folder for folder in sys.path if folder.endswith("-packages") and os.path.isdir(folder)):
        for metadata in (os.path.join(site, name) for name in os.listdir(site) if name.endswith(".dist-info")):
            # Conda's packages name the folder in which they were built.
            is_condas = _text(os.path.join(metadata, "INSTALLER")).strip() == "conda"
            if not is_condas and '"dir_info"' in _text(os.path.join(metadata, "direct_url.json")):
                for line in _text(os.path.join(metadata, "RECORD")).splitlines():
                    yield line.partition("/")[0].partition(".")[0]


def _text(path: str) -> str:
    try:
        with open(path, encoding="utf-8") as file:
            return file.read()
    except OSError:
        return ""
