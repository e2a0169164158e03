"""Keeps compiled code for the length of a check, where Python may write no bytecode.

Many images forbid that, and pytest would then rewrite its plugins in every process run. Code is looked
up by its source's path and contents, so each source is still read, and stays on the record.
"""

from __future__ import annotations

import atexit
import contextlib
import importlib
import marshal
import os
import sys
import time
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
    """Stands before the two compilers that an import turns to when it finds no bytecode."""
    _patch_python(vars(importlib)["_bootstrap_external"].SourceLoader)
    imports.when_imported("_pytest.assertion.rewrite", _patch_pytest)


def offer_at_exit() -> None:
    atexit.unregister(_offer)
    atexit.register(_offer)


def _offer() -> None:
    if _new:
        with open(os.path.join(job.current["replies"], f"{time.time_ns()}.marshal"), "wb") as file:
            marshal.dump(_new, file)


def _applies() -> bool:
    return sys.dont_write_bytecode and not job.is_timed


def _patch_python(loader: Any) -> None:
    true = loader.source_to_code

    def source_to_code(self: object, data: object, *positional: object, **keywords: object) -> Any:
        if not (_applies() and isinstance(data, bytes)):
            return true(self, data, *positional, **keywords)
        key = _key(data, positional, keywords)
        return _find(key) or _keep(key, true(self, data, *positional, **keywords))

    loader.source_to_code = source_to_code


def _patch_pytest(module: Any) -> None:
    # The name is private, and a pytest without it must still run.
    true: Any = getattr(module, "_rewrite_test", None)

    def rewrite(path: Any, config: Any) -> Any:
        if not _applies():
            return true(path, config)
        key = _key(path.read_bytes(), path, module.__file__, config.getini("enable_assertion_pass_hook"))
        # The first item is only the stamp of a file of bytecode.
        return None, _find(key) or _keep(key, true(path, config)[1])

    module._rewrite_test = rewrite


def _key(source: bytes, *options: object) -> bytes:
    """The hash also covers Python's version of bytecode."""
    return source_hash(ascii((options, sys.flags.optimize)).encode() + source)


def _find(key: bytes) -> CodeType | None:
    if key not in _earlier:
        _read_new_files()
    return marshal.loads(_earlier[key]) if key in _earlier else None


def _keep(key: bytes, code: CodeType) -> CodeType:
    _new[key] = marshal.dumps(code)
    return code


def _read_new_files() -> None:
    # A process that was killed may have left half a file.
    with contextlib.suppress(OSError, EOFError):
        for name in set(os.listdir(FOLDER)) - _files_read:
            _files_read.add(name)
            with open(os.path.join(FOLDER, name), "rb") as file:
                _earlier.update(marshal.loads(file.read()))
