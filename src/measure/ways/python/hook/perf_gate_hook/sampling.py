"""Measures one case: its time, the GPU's work for it, and its peak of memory."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from . import arrays, gpu, heap, host, job, outputs, seeds, tuning

# Sampling stops once the standard error is this share of the median. Beside the GPU's own time, `time` has a wide threshold.
PRECISION = 0.002
PRECISION_BESIDE_GPU = 0.02
# A stall in every fourth call shows in this many samples. A slow case gets as many as fit into a second.
USUAL_SAMPLES, FEWEST_SAMPLES = 12, 3
# Between processes, figures differ by more than any further samples could tell.
MOST_SECONDS, MOST_SECONDS_BESIDE_GPU = 0.1, 0.02
WARM_UP_SECONDS = 0.003
# On another CPU, a call that is shorter than this is slow twice, until the caches hold it.
SHORT_CALL, CALLS_AFTER_MOVE = 0.02, 2
# A faster CPU has nothing to gain for a call that takes at most this many times as long as its work on the GPU.
GPU_BOUND = 1.05
# Reading the clock is lost in a sample of this length.
SHORTEST_SAMPLE = 1e-4
# The step of the GPU's clock, which is 3% of a small kernel.
GPU_TICK = 32e-9


def nothing() -> None:
    pass


class Subject:
    """A callable, with what its timer does around each call of it."""

    def __init__(self, call: Callable[[], object], before: Callable[[], object] = nothing, after: Callable[[], object] = nothing) -> None:
        self.call, self.before, self.after = call, before, after

    def once(self) -> object:
        self.before()
        result = self.call()
        self.after()
        return result


def median(samples: list[float]) -> float:
    return sorted(samples)[len(samples) // 2]


def _between_ticks(samples: list[float]) -> list[float]:
    """Gives the samples within two ticks of the median their mean, so that the median no longer moves in whole ticks."""
    middle = median(samples)
    near = [it for it in samples if abs(it - middle) < 2.5 * GPU_TICK]
    mean, lowest, highest = sum(near) / len(near), min(near), max(near)
    return [mean if lowest <= it <= highest else it for it in samples]


def measure(subject: Subject) -> dict[str, Any]:
    """Gives the fields of a case's reply."""
    fields: dict[str, Any] = {}
    heap.keep_freed_memory()
    with seeds.keeping_state() as draws:
        try:
            fields = _first_calls(subject, draws)
            if job.current["calls_once"]:
                return fields
            with seeds.varied(job.current["run"]), _without_collector(), _backward_on_this_thread():
                sampler = _Sampler(subject)
                with job.timing():
                    fields.update(sampler.trace() if job.current["explains"] else sampler.figures())
        except gpu.Fault as fault:
            fields["failure"] = str(fault)
    return fields


def _first_calls(subject: Subject, draws: list[int]) -> dict[str, Any]:
    """Makes the calls that are not timed, and gives the fields that they show."""
    fields: dict[str, Any] = {}
    subject.before()
    tuning.used.clear()
    reuses_graph = outputs.reuses_graph(subject.call)
    if job.current["compares_outputs"]:
        first = outputs.of_call(subject.call, clears_memory=True)
        fields["output"] = {"draws": draws, "has_extra_calls": outputs.has_extra_calls, "first": first, "tuned": sorted(tuning.tuned_here)}
    else:
        subject.call()
    # Before the call, a variable that it assigns may still hold the result of an earlier case.
    fields["elements"] = arrays.most_elements(subject.call)
    fields["tuning"] = " ".join(sorted(tuning.used)) or None
    subject.after()
    if job.current["compares_outputs"] and not job.current["calls_once"]:
        subject.before()
        # This one shows a call that relies on zeros which it does not write.
        second = outputs.of_call(subject.call, clears_memory=False)
        # It is made in any case, since a Timer's statement holds on to its values in it, which would count as memory later.
        fields["output"]["second"] = None if reuses_graph else second
        subject.after()
    return fields


@contextlib.contextmanager
def _without_collector() -> Iterator[None]:
    """As timeit does. A collection would charge one call for the garbage of the whole program."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def _backward_on_this_thread() -> Iterator[None]:
    """PyTorch hands a backward pass to another thread, and the wait for that can double a short one by chance."""
    autograd: Any = sys.modules.get("torch.autograd")
    # With several GPUs, their threads may have to work at once.
    is_possible = hasattr(autograd, "set_multithreading_enabled") and len(gpu.Gpus().contexts) == 1
    with autograd.set_multithreading_enabled(False) if is_possible else contextlib.nullcontext():
        yield


class _Sampler:
    def __init__(self, subject: Subject) -> None:
        self.subject, self.gpus = subject, gpu.Gpus()
        distributed = sys.modules.get("torch.distributed")
        # Ranks that made different numbers of calls would wait for each other for ever.
        self.is_in_step = bool(distributed and distributed.is_available() and distributed.is_initialized())
        host.begin_case()
        self.peak = _peak_memory(subject, self.gpus)
        warm_up, start = [self.sample()], time.perf_counter()
        while not self.is_in_step and time.perf_counter() - start + warm_up[0] < WARM_UP_SECONDS:
            warm_up.append(self.sample())
        self.estimate = max(median(warm_up), 1e-8)
        self.least = USUAL_SAMPLES if self.is_in_step else max(FEWEST_SAMPLES, min(USUAL_SAMPLES, int(1 / self.estimate)))

    def sample(self, calls: int = 1) -> float:
        """The seconds until a call's work is done, from a cold L2 cache and an idle GPU."""
        call, repeats, has_gpu = self.subject.call, range(calls), bool(self.gpus.contexts)
        self.subject.before()
        if has_gpu:
            self.gpus.wait()
            self.gpus.flush_l2()
        start = time.perf_counter()
        for _ in repeats:
            call()
        if has_gpu:
            self.gpus.wait()
        seconds = time.perf_counter() - start
        self.subject.after()
        # What holds a cycle could otherwise fill the device's memory.
        gc.collect(0)
        return seconds / calls

    def seek_fast_cpu(self) -> None:
        if not self.is_in_step:
            host.wait_for_fast_cpu(self.fill_caches)

    def fill_caches(self) -> None:
        for _ in range(CALLS_AFTER_MOVE if self.estimate < SHORT_CALL else 0):
            self.sample()

    def until_precise(self, more: Callable[[], list[float]], precision: float, seconds: float, tick: float = 0) -> list[float]:
        """`more` adds some samples, and gives all so far. `tick` is the step of their clock."""
        deadline = time.perf_counter() + seconds
        while True:
            samples = more()
            middle = median(samples)
            # For normal noise, the median's standard error is 1.86 median deviations over the root of the count.
            error = 1.86 * max(tick / 2, median([abs(it - middle) for it in samples])) / len(samples) ** 0.5
            if self.is_in_step or error <= precision * middle or time.perf_counter() > deadline:
                return samples

    def figures(self) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if self.gpus.contexts:

            def more_of_gpu() -> list[float]:
                for _ in range(self.least):
                    self.sample()
                samples, fields["syncs"] = self.gpus.recorded()
                return samples

            with self.gpus.recording():
                on_gpu = _between_ticks(self.until_precise(more_of_gpu, PRECISION, MOST_SECONDS_BESIDE_GPU, GPU_TICK))
            fields = {**fields, "gpu_time": on_gpu, "peak_memory": self.peak} if median(on_gpu) > 0 else {}
        is_alone = not fields and not self.is_in_step and self.subject.before is nothing
        calls = max(1, int(SHORTEST_SAMPLE / self.estimate)) if is_alone else 1
        times: list[float] = []
        gpu_bound = GPU_BOUND * median(fields.get("gpu_time", [0.0]))

        def more() -> list[float]:
            for _ in range(max(self.least, len(times) // 2)):
                if (times[-1] if times else self.estimate) > gpu_bound:
                    self.seek_fast_cpu()
                times.append(self.sample(calls))
            return times

        limits = (PRECISION_BESIDE_GPU, MOST_SECONDS_BESIDE_GPU) if fields else (PRECISION, MOST_SECONDS)
        return {**fields, "time": self.until_precise(more, *limits)}

    def trace(self) -> dict[str, Any]:
        """Marks some calls in the tracer's trace, and sees which functions and Triton configs they use."""
        name, call = f"perf-gate {os.getpid()} {time.time_ns()}", self.subject.call

        def in_range() -> None:
            gpu.tracer().perf_gate_range_push(name.encode())
            call()
            gpu.tracer().perf_gate_range_pop()

        def sample_of(wrapper: Callable[[], None]) -> float:
            self.seek_fast_cpu()
            self.subject.call = wrapper
            seconds = self.sample()
            self.subject.call = call
            return seconds

        with tuning.noting_configs() as configs:
            times = [sample_of(in_range) for _ in range(self.least)]
        profile = _Profile(call)
        for _ in range(self.least):
            sample_of(profile.run)
        # A busy host only ever adds time.
        functions = {function: min(each) for function, each in profile.seconds.items()}
        return {"time": times, "traced": {"range": name, "functions": functions, "configs": configs}}


class _Profile:
    """The time of each of the project's functions in a call, with that of the third-party code which it calls."""

    def __init__(self, call: Callable[[], object]) -> None:
        self.call = call
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def run(self) -> None:
        stack, spent, since = [""], defaultdict[str, float](float), time.perf_counter()

        def on_event(frame: FrameType, event: str, _: object) -> None:
            nonlocal since
            code = frame.f_code
            if event in ("call", "return") and job.is_of_project(code.co_filename):
                spent[stack[-1]] += time.perf_counter() - since
                if event == "call":
                    stack.append(f"{os.path.relpath(code.co_filename, job.current['root'])}:{code.co_name}")
                elif len(stack) > 1:
                    stack.pop()
                since = time.perf_counter()

        sys.setprofile(on_event)
        try:
            self.call()
        finally:
            sys.setprofile(None)
        for function in filter(None, spent):
            self.seconds[function].append(spent[function])


def _peak_memory(subject: Subject, gpus: gpu.Gpus) -> int | None:
    """The most that PyTorch's and CuPy's pools hand out during a call, above what they had before."""
    subject.before()
    with contextlib.ExitStack() as stack:
        pools = [pool for name, pool in [("torch", _torch_pool), ("cupy", _cupy_pool)] if name in sys.modules]
        peaks = [stack.enter_context(pool(sys.modules)) for pool in pools if gpus.contexts]
        subject.call()
    subject.after()
    found = [size for peak in peaks for size in peak]
    return sum(found) if found else None


@contextlib.contextmanager
def _torch_pool(modules: dict[str, Any]) -> Iterator[list[int]]:
    cuda = modules["torch"].cuda
    devices = range(cuda.device_count() if cuda.is_initialized() else 0)

    def read(device: int, figure: str) -> int:
        # What is asked for does not depend on which blocks the pool happens to have free.
        stats = cuda.memory_stats_as_nested_dict(device)
        return int(stats.get("requested_bytes", stats["allocated_bytes"])["all"][figure])

    peaks: list[int] = []
    held = [read(device, "current") for device in devices]
    for device in devices:
        cuda.reset_peak_memory_stats(device)
    yield peaks
    peaks.extend(max(0, read(device, "peak") - held[device]) for device in devices)


@contextlib.contextmanager
def _cupy_pool(modules: dict[str, Any]) -> Iterator[list[int]]:
    peaks, held = [0], [0]

    def change(size: int) -> None:
        held[0] += size
        peaks[0] = max(peaks[0], held[0])

    methods = {
        "name": "perf-gate",
        "malloc_postprocess": lambda _, **it: change(it["mem_size"]),
        "free_postprocess": lambda _, **it: change(-it["mem_size"]),
    }
    with type("Hook", (modules["cupy"].cuda.MemoryHook,), methods)():
        yield peaks
