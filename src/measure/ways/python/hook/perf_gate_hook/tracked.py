"""Keeps a copy of each tracked file that the program is about to change, which perf-gate then puts back."""

from __future__ import annotations

import os
import sys
from functools import cache
from typing import Any

from . import job

WRITES = os.O_WRONLY | os.O_RDWR
# The audit events that change a file or a whole folder, each with the places of its paths among the arguments.
CHANGES = {"open": [0], "os.rename": [0, 1], "os.remove": [0], "os.truncate": [0], "shutil.rmtree": [0]}


def protect() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in CHANGES and (event != "open" or arguments[2] & WRITES):
        for path in (arguments[place] for place in CHANGES[event]):
            if not isinstance(path, int):
                for inner in _tracked_at(os.path.realpath(os.fsdecode(path))):
                    _keep(inner)


@cache
def _tracked() -> frozenset[str]:
    with open(job.current["tracked"], "rb") as file:
        return frozenset(map(os.fsdecode, file.read().split(b"\0")))


def _tracked_at(path: str) -> list[str]:
    """The tracked file at a path, or all those within it, from the top of the checkout."""
    inner = os.path.relpath(path, job.current["root"])
    if inner.startswith(".."):
        return []
    if os.path.isdir(path):
        return [it for it in _tracked() if it.startswith(inner + os.sep)]
    return [inner] if inner in _tracked() else []


def _keep(inner: str) -> None:
    path, copy = (os.path.join(job.current[top], inner) for top in ("root", "originals"))
    if not os.path.isfile(path) or os.path.exists(copy):
        return
    import shutil

    # Only a whole copy may ever be put back.
    os.makedirs(os.path.dirname(copy), exist_ok=True)
    os.replace(shutil.copy2(path, f"{job.current['originals']}.{os.getpid()}"), copy)
