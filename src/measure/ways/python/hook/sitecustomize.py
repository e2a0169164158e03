"""Python imports this as it starts, since perf-gate has put its folder first on PYTHONPATH."""

import sys

# A command may also start a Python that is too old for the hook, and that one must still work.
if sys.version_info >= (3, 9):  # noqa: UP036
    import perf_gate_hook

    perf_gate_hook.start()
