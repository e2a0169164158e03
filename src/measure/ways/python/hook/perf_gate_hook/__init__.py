"""Takes the place of a Python program's timers. perf-gate unpacks this into a temporary folder.

Each process reads its job from the file that PERF_GATE_JOB names, and appends its replies to a file of
its own. `protocol.rs`, beside this folder in perf-gate's source, describes both.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder

from . import bytecode, forks, imports, job, own_timers, seeds, timers, tracked, tuning

FOLDER = os.path.dirname(os.path.dirname(__file__))


def start() -> None:
    """Runs before the program. It does not return if a forked interpreter runs the program instead."""
    for name, patch in [*timers.KNOWN, *tuning.PATCHES, *seeds.PATCHES]:
        imports.when_imported(name, patch)
    # A Python that another has started may be part of a timed call.
    if forks.FIRST_PYTHON not in os.environ:
        bytecode.reuse()
    imports.watch(seeds.undoing_draws_of_import)
    if job.VARIABLE in os.environ:
        job.load()
        forks.hand_over()
        begin()


def begin() -> None:
    """Gets a process ready for its job, whether it is new or forked."""
    seeds.seed_on_import()
    own_timers.replace(job.current["timers"])
    tracked.protect()
    _run_other_sitecustomize()


def _run_other_sitecustomize() -> None:
    """Runs the module that this hook hides, as Python would have."""
    spec = PathFinder.find_spec("sitecustomize", [folder for folder in sys.path if folder != FOLDER])
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)
