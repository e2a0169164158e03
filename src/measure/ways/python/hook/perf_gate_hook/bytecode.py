"""Compiles each source once in a check, where Python keeps no bytecode.

Many images forbid writing it, and pytest would then rewrite its plugins in every process run. Code is
looked up by its source's path and contents, so it is never stale, and the source stays on the record.
"""

from __future__ import annotations

import contextlib
import marshal
import os
import sys
import time
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from importlib.util import source_hash
from types import CodeType
from typing import Any

from . import imports, job

# perf-gate copies here what earlier process runs have offered.
FOLDER = os.path.join(os.path.dirname(__file__), "compiled")

_files_read: set[str] = set()
_earlier: dict[bytes, bytes] = {}
_new: dict[bytes, bytes] = {}


def reuse() -> None:
    """Takes the place of the two compilers that an import turns to when it finds no bytecode."""
    _patch_python(SourceFileLoader)
    imports.when_imported("_pytest.assertion.rewrite", _patch_pytest)


def offer() -> None:
    """Gives perf-gate what this process had to compile."""
    with open(os.path.join(job.current["replies"], f"{time.time_ns()}.pyc"), "wb") as file:
        marshal.dump(_new, file)


def _patch_python(loader: Any) -> None:
    true = loader.source_to_code

    def source_to_code(self: object, source: object, *positional: object, **keywords: object) -> Any:
        if not isinstance(source, bytes):
            return true(self, source, *positional, **keywords)
        return _once(source, (positional, keywords), lambda: true(self, source, *positional, **keywords))

    loader.source_to_code = source_to_code


def _patch_pytest(module: Any) -> None:
    true = module._rewrite_test

    def rewrite(path: Any, config: object) -> tuple[os.stat_result, CodeType]:
        return path.stat(), _once(path.read_bytes(), (path, module.PYC_TAIL), lambda: true(path, config)[1])

    module._rewrite_test = rewrite


def _once(source: bytes, options: object, compile_it: Callable[[], CodeType]) -> CodeType:
    # The hash also covers Python's version of bytecode.
    key = source_hash(ascii((options, sys.flags.optimize)).encode() + source)
    if key not in _earlier:
        _read_new_files()
    if key in _earlier:
        code: CodeType = marshal.loads(_earlier[key])
    else:
        code = compile_it()
        _new[key] = marshal.dumps(code)
    return code


def _read_new_files() -> None:
    # A process that was killed may have left half a file.
    with contextlib.suppress(OSError, EOFError):
        for name in set(os.listdir(FOLDER)) - _files_read:
            _files_read.add(name)
            with open(os.path.join(FOLDER, name), "rb") as file:
                _earlier.update(marshal.loads(file.read()))
