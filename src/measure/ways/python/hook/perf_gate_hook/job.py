"""What perf-gate asks of this process, and what the process replies."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Iterator
from functools import cache
from typing import Any

VARIABLE = "PERF_GATE_JOB"

current: dict[str, Any] = {}
is_timed = False
_LIBRARY = os.path.dirname(os.path.realpath(os.__file__)) + os.sep
_files: dict[int, str] = {}


def load() -> None:
    with open(os.environ[VARIABLE], encoding="utf-8") as file:
        current.update(json.load(file))
    is_of_project.cache_clear()


@contextlib.contextmanager
def timing() -> Iterator[None]:
    """A callable that still tunes or compiles after its warm-up does so for its users too, and is spared none of that."""
    global is_timed
    is_timed = True
    try:
        yield
    finally:
        is_timed = False


def reply(kind: str, contents: object) -> None:
    """Appends one reply. It reaches the file at once, since a worker process may end with no exit handler."""
    name = _files.setdefault(os.getpid(), f"{time.time_ns()}-{os.getpid()}.jsonl")
    with open(os.path.join(current["replies"], name), "a", encoding="utf-8", errors="replace") as file:
        file.write(json.dumps({kind: contents}, ensure_ascii=False) + "\n")


def is_of_python(path: str) -> bool:
    """Whether a file is part of the standard library."""
    return os.path.realpath(path).startswith(_LIBRARY) and f"-packages{os.sep}" not in path


@cache
def is_of_project(path: str) -> bool:
    """Whether a file lies in one of the checkouts, and not among the packages of a venv there."""
    real = os.path.realpath(path) + os.sep
    is_installed = f"-packages{os.sep}" in real or is_of_python(real)
    is_in_checkout = any(real.startswith(root + os.sep) for root in current.get("roots", ()))
    return is_in_checkout and not is_installed and not path.startswith("<")
