"""The GPU, through the driver that the program has loaded and through perf-gate's tracer. It needs no framework."""

from __future__ import annotations

import contextlib
import ctypes
import os
import struct
import sys
from collections.abc import Iterator
from functools import cache
from typing import Any

from . import job

L2_CACHE_SIZE = 38
# These are `enum span_kind` and `struct span` in tracer/timer.c.
WORK, MEMSET, WAIT, CONTEXT_WAIT, LOST, POLL = range(6)
SPAN = struct.Struct("QQQQ")
# A flush has this many bytes more than twice the L2 cache, which tells it from the program's own memsets.
ODD_BYTES = 4 * 1021


class Fault(Exception):
    """The GPU's work cannot be measured. The text is for the user."""


_drivers: list[ctypes.CDLL] = []


def has_started() -> bool:
    """Whether this process has started CUDA. Asking does not start it."""
    if not _drivers:
        try:
            _drivers.append(ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD))
        except OSError:
            return False
    return bool(_drivers[0].cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)


def is_capturing() -> bool:
    """Whether PyTorch is capturing a graph, which any wait for the GPU would spoil."""
    cuda: Any = sys.modules.get("torch.cuda")
    return bool(cuda and cuda.is_initialized() and cuda.is_current_stream_capturing())


def _call(name: str, *arguments: object) -> None:
    if code := getattr(_drivers[0], name)(*arguments):
        raise Fault(f"{name} gave CUDA's error {code}")


def _number(name: str, *arguments: object) -> int:
    result = ctypes.c_int()
    _call(name, ctypes.byref(result), *arguments)
    return result.value


def _current_context() -> int | None:
    context = ctypes.c_void_p()
    _call("cuCtxGetCurrent", ctypes.byref(context))
    return context.value


@cache
def _primary_context(device: int) -> int | None:
    context = ctypes.c_void_p()
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    return context.value


@cache
def _flush_buffer(context: int) -> tuple[ctypes.c_uint64, ctypes.c_size_t]:
    """This lies outside any framework's pool, and so in no peak of memory. The context must be current."""
    size = 2 * _number("cuDeviceGetAttribute", L2_CACHE_SIZE, _number("cuCtxGetDevice")) + ODD_BYTES
    address = ctypes.c_uint64()
    _call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(size))
    return address, ctypes.c_size_t(size)


@cache
def tracer() -> ctypes.CDLL:
    library = ctypes.CDLL(job.current["tracer"])
    library.perf_gate_timer_collect.restype = ctypes.c_size_t
    return library


class Gpus:
    """The contexts that the program uses. There are none unless it has started CUDA."""

    def __init__(self) -> None:
        self.current = _current_context() if has_started() else None
        contexts = [self.current]
        for device in range(_number("cuDeviceGetCount") if has_started() else 0):
            flags, is_active = ctypes.c_uint(), ctypes.c_int()
            _call("cuDevicePrimaryCtxGetState", device, ctypes.byref(flags), ctypes.byref(is_active))
            contexts.append(_primary_context(device) if is_active.value else None)
        self.contexts = [context for context in dict.fromkeys(contexts) if context]
        self.flushes = self.waits = 0

    def _each(self) -> Iterator[int]:
        for context in self.contexts:
            if context == self.current:
                yield context
            else:
                _call("cuCtxPushCurrent_v2", ctypes.c_void_p(context))
                yield context
                _call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))

    def wait(self) -> None:
        for _ in self._each():
            self.waits += 1
            _call("cuCtxSynchronize")

    def flush_l2(self) -> None:
        for context in self._each():
            address, size = _flush_buffer(context)
            _call("cuMemsetD8_v2", address, 0, size)
        self.flushes += 1
        self.wait()

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """CUPTI is ours only in here, so a profiler of the program's own works anywhere else."""
        self.wait()
        if code := tracer().perf_gate_timer_start():
            raise Fault(
                "libcupti was not found; install the CUDA toolkit's CUPTI or the wheel nvidia-cuda-cupti, or set CUDA_HOME"
                if code < 0
                else f"CUPTI gave the error {code}; is another profiler in the process?"
            )
        self.flushes = self.waits = 0
        try:
            yield
        finally:
            tracer().perf_gate_timer_stop()

    def recorded(self) -> tuple[list[float], int]:
        """The seconds for which the GPUs were busy after each flush so far, and the program's waits after each."""
        address = ctypes.c_void_p()
        count = tracer().perf_gate_timer_collect(ctypes.byref(address))
        spans = sorted(SPAN.iter_unpack(ctypes.string_at(address, count * SPAN.size) if count else b""))
        flush_sizes = {_flush_buffer(context)[1].value for context in self.contexts}
        samples: list[float] = []
        flushes = busy_until = 0
        for start, end, size, kind in spans:
            if kind == MEMSET and size in flush_sizes:
                samples += [0.0] * (flushes % len(self.contexts) == 0)
                flushes += 1
            elif kind in (WORK, MEMSET) and samples:
                # Work that overlaps, on two streams or by a dependent launch, counts once.
                samples[-1] += max(0, end - max(start, busy_until)) * 1e-9
                busy_until = max(busy_until, end)
        polls = {correlation for _, _, correlation, kind in spans if kind == POLL}
        kinds = [kind for _, _, correlation, kind in spans if kind != WAIT or correlation not in polls]
        if LOST in kinds or len(samples) != self.flushes:
            raise Fault("CUPTI lost some of its records; does the timed function use a profiler?")
        waits = kinds.count(WAIT) + max(0, kinds.count(CONTEXT_WAIT) - self.waits)
        return samples, waits // len(samples)
