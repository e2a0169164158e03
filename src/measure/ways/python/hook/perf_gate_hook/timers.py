"""The timers whose place perf-gate takes. Each gives the script a value of the shape that it expects."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import sys
import textwrap
from collections.abc import Callable
from typing import Any

from . import cases, facts, imports, job, outputs, seeds
from .cases import Case
from .sampling import Subject, median, nothing

# Is given the true timer, and the arguments of a call of it by their names. It gives the call's result.
StandIn = Callable[[Callable[[], Any], dict[str, Any]], Any]


def _replace(owner: Any, name: str, stand_in: StandIn) -> None:
    true = getattr(owner, name, None)
    if true is None or hasattr(true, "is_of_perf_gate"):
        return

    # Inductor passes a timer only the keywords that its signature shows.
    @functools.wraps(true)
    def timer(*positional: Any, **keywords: Any) -> Any:
        bound = inspect.signature(true).bind(*positional, **keywords)
        bound.apply_defaults()
        return stand_in(lambda: true(*positional, **keywords), dict(bound.arguments))

    vars(timer)["is_of_perf_gate"] = True
    setattr(owner, name, timer)


def _first(arguments: dict[str, Any]) -> Any:
    return next(iter(arguments.values()))


def _milliseconds(samples: cases.Samples) -> list[float]:
    return [1e3 * it for it in samples.on_gpu]


def _do_bench(true: Callable[[], Any], arguments: dict[str, Any]) -> Any:
    if not (case := Case.here("do_bench", _first(arguments))):
        return true()
    tensors = list(arguments.get("grad_to_none") or ())

    def clear_gradients() -> None:
        for tensor in tensors:
            tensor.grad = None

    times = _milliseconds(case.measure(Subject(_first(arguments), clear_gradients if tensors else nothing)))
    if (quantiles := arguments.get("quantiles")) is not None:
        picked = [sorted(times)[round(float(share) * (len(times) - 1))] for share in quantiles]
        return picked[0] if len(picked) == 1 else picked
    summaries = {"min": min(times), "max": max(times), "median": median(times), "all": times}
    return summaries.get(arguments.get("return_mode", "mean"), sum(times) / len(times))


def _triton(testing: Any) -> None:
    for name in ("do_bench", "do_bench_cudagraph", "do_bench_proton", "do_bench_cudagraph_proton"):
        _replace(testing, name, _do_bench)
    _replace(getattr(testing, "Mark", None), "_run", _run_mark)


def _run_mark(true: Callable[[], Any], arguments: dict[str, Any]) -> Any:
    """Runs one table of `perf_report`, whose cells name the cases that are timed within them."""
    mark, table = list(arguments.values())[:2]
    function = mark.fn
    name = table.plot_name or function.__name__

    def cell(**keywords: Any) -> Any:
        fixed = list(facts.plain_values({key: keywords[key] for key in [*table.x_names, table.line_arg]}))
        if not cases.may_be_wanted(name, fixed, is_all=False):
            return 1e3 * cases.UNMEASURED
        seeds.seed(repr(sorted(value for _, value in fixed)))
        with cases.within_harness(name, fixed):
            return function(**keywords)

    mark.fn = cell if job.current.get("replies") else function
    try:
        return true()
    finally:
        mark.fn = function


def _flashinfer(module: Any) -> None:
    def bench(true: Callable[[], Any], arguments: dict[str, Any]) -> Any:
        if not (case := Case.here("bench_gpu_time", _first(arguments))):
            return true()
        call = functools.partial(_first(arguments), *arguments.get("input_args") or (), **arguments.get("input_kwargs") or {})
        return _milliseconds(case.measure(Subject(call)))

    for form in ("", "_with_cupti", "_with_cudagraph", "_with_cuda_event"):
        _replace(module, f"bench_gpu_time{form}", bench)


def _cupy(module: Any) -> None:
    def benchmark(true: Callable[[], Any], arguments: dict[str, Any]) -> Any:
        function = _first(arguments)
        if not (case := Case.here("cupyx", function, arguments.get("name"))):
            return true()
        samples = case.measure(Subject(functools.partial(function, *arguments["args"], **arguments["kwargs"] or {})))
        modules: dict[str, Any] = sys.modules
        devices = arguments.get("devices") or (modules["cupy"].cuda.get_device_id(),)
        times = modules["numpy"].array([[median(samples.time)] * len(samples.on_gpu)] + [samples.on_gpu] * len(devices))
        name = arguments.get("name") or getattr(function, "__name__", "")
        return modules["cupyx.profiler._time"]._PerfCaseResult(name, times, devices=devices)

    _replace(module, "benchmark", benchmark)


def _statement(given: dict[str, Any]) -> Callable[[], object]:
    """A Timer's `stmt` as a callable. As in timeit, it shares its variables with `setup`, which runs once.

    A call whose output is compared returns the last value of each expression and assignment in it. Later calls run it as written.
    """
    setup, statement = (textwrap.dedent(given.get(key) or "pass").strip() for key in ("setup", "stmt"))
    values: dict[int, object] = {}

    def keep(place: int, value: object) -> object:
        values[place] = value
        return value

    def take() -> outputs.Steps:
        return outputs.Steps(values.pop(place) for place in list(values))

    first, later = ast.parse(statement), ast.parse(statement)
    for place, node in enumerate(list(ast.walk(first))):
        if isinstance(node, (ast.Expr, ast.Assign)):
            node.value = ast.Call(ast.Name("_perf_gate_keep"), [ast.Constant(place), node.value], [])
    # A function may declare a name as global only before it uses it.
    later.body = [it for it in later.body if not isinstance(it, ast.Global)]
    loop = textwrap.indent(f"{ast.unparse(later)}\nyield", " ")
    compared = textwrap.indent(f"{ast.unparse(first)}\nyield _perf_gate_take()", " ")
    calls = [1, 2] if job.current["compares_outputs"] else [1]
    steps = f"{ast.unparse(ast.parse(setup))}\nyield\nfor _perf_gate_call in {calls}:\n{compared}\nwhile True:\n{loop}"
    scope = {"torch": sys.modules["torch"], **(given.get("globals") or {}), "_perf_gate_keep": keep, "_perf_gate_take": take}
    exec(f"def steps():\n{textwrap.indent(steps, ' ')}", scope)  # noqa: S102
    generator = scope["steps"]()
    next(generator)
    return functools.partial(next, generator)


def _torch(module: Any) -> None:
    def remember(true: Callable[[], Any], arguments: dict[str, Any]) -> None:
        true()
        vars(_first(arguments))["_perf_gate_arguments"] = arguments

    def run(true: Callable[[], Any], arguments: dict[str, Any]) -> Any:
        timer = _first(arguments)
        given = timer._perf_gate_arguments
        labels = {key: given[key] for key in ("sub_label", "description", "env") if given.get(key)}
        case = Case.here("Timer", given["stmt"], given.get("label"), list(facts.plain_values(labels)))
        if not case or str(given.get("language")).lower().endswith(("cpp", "c++")):
            with cases.busy():
                return true()
        threads = given.get("num_threads", 1)
        case.known += facts.plain_values({"num_threads": threads, "stmt": " ".join(given["stmt"].split())})
        case.is_wanted = cases.may_be_wanted(case.fields["function"], case.known)
        torch = sys.modules["torch"]
        with contextlib.ExitStack() as stack:
            if hasattr(torch, "set_num_threads"):
                stack.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(threads)
            seconds = median(case.measure(Subject(_statement(given) if case.is_wanted else nothing)).time)
        # Some scripts repeat a measurement for as long as its samples differ.
        number, blocks = (arguments["number"], 1) if "number" in arguments else (1, 10)
        return module.Measurement(number_per_run=number, raw_times=[seconds * number] * blocks, task_spec=timer._task_spec)

    _replace(module.Timer, "__init__", remember)
    for name in ("timeit", "blocked_autorange", "adaptive_autorange"):
        _replace(module.Timer, name, run)


def _pytest(module: Any) -> None:
    def run(true: Callable[[], Any], arguments: dict[str, Any]) -> Any:
        if not job.current.get("takes_pytest"):
            with cases.busy():
                return true()
        fixture, target = list(arguments.values())[:2]
        args = [arguments["args"], arguments["kwargs"] or {}]
        setup, teardown = arguments.get("setup"), arguments.get("teardown")

        def before() -> None:
            args[:] = (setup and setup()) or args

        subject = Subject(
            lambda: target(*args[0], **args[1]),
            before if setup else nothing,
            (lambda: teardown(*args[0], **args[1])) if teardown else nothing,
        )
        samples = Case("pytest-benchmark", fixture.fullname, [], []).measure(subject)
        statistics = fixture._make_stats(1)
        for seconds in samples.time:
            statistics.update(seconds)
        with cases.busy(), seeds.keeping_state():
            return subject.once()

    _replace(module.BenchmarkFixture, "_raw", run)
    _replace(module.BenchmarkFixture, "_raw_pedantic", run)


def _asv(module: Any) -> None:
    def run(true: Callable[[], Any], arguments: dict[str, Any]) -> Any:
        suite, values = arguments.values()
        if type(suite) is not module.TimeBenchmark or not job.current.get("replies"):
            return true()
        named = zip(reversed(suite.param_names), reversed(values))
        case = Case("asv", suite.name, [(name, facts.text_of(value) or type(value).__name__) for name, value in named], [])
        # asv runs each of its rounds in another process, and perf-gate has its own.
        case.fields["repeats"] = True
        subject = Subject(functools.partial(suite.func, *values), suite.redo_setup if suite._setups else nothing)
        return {"samples": case.measure(subject).time, "number": 1}

    _replace(module.TimeBenchmark, "run", run)


KNOWN: list[tuple[str, imports.Patch]] = [
    ("triton.testing", _triton),
    ("torch.utils.benchmark", _torch),
    ("flashinfer.testing.utils", _flashinfer),
    ("flashinfer.testing", _flashinfer),
    ("cupyx.profiler", _cupy),
    ("pytest_benchmark.fixture", _pytest),
    ("asv_runner.benchmarks.time", _asv),
]
