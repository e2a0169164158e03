"""One process run of the eight kernels under another timer. Neither is given a clock option.

    peers.py nvbench DIR    needs cuda-bench and CuPy
    peers.py do_bench DIR   needs Triton, PyTorch and CuPy

DIR holds kernels.cu and perf-gate.toml. DIR/peer.json gets each kernel's median and the time that measuring it took, in seconds.
"""

import json
import sys
import time
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cupy
import numpy

ELEMENTS = 1 << 26

Launch = Callable[..., None]
Figures = dict[str, tuple[float, float]]


def launches(folder: Path) -> dict[str, Launch]:
    """Each kernel with its arguments; a call may name a `stream`."""
    module = cupy.RawModule(code=(folder / "kernels.cu").read_text())
    module.get_global("spacer")  # As in perf-gate, the module's memory is allocated before the buffers.
    buffers = [cupy.empty(ELEMENTS, cupy.float32) for _ in range(3)]

    def bound(entry: str, grid: int, n: int) -> Launch:
        return partial(module.get_function(entry), (grid,), (256,), (*buffers, numpy.int64(n)))

    bound("fill", 4096, ELEMENTS)()
    cupy.cuda.Device().synchronize()
    kernels = [entry["kernel"] for entry in tomllib.loads((folder / "perf-gate.toml").read_text())["benchmark"]]
    return {kernel["entry"]: bound(kernel["entry"], kernel["grid"], kernel["axes"]["n"][0]) for kernel in kernels}


def nvbench(folder: Path) -> Figures:
    """Cold GPU time, in nvbench's fastest mode."""
    from cuda import bench

    def register(name: str, launch: Launch) -> None:
        def run(state: Any) -> None:
            stream = cupy.cuda.ExternalStream(state.get_stream().addressof())
            state.exec(lambda _: launch(stream=stream))

        bench.register(run).set_name(name)

    for name, launch in launches(folder).items():
        register(name, launch)
    out = folder / "nvbench.json"
    bench.run_all_benchmarks(["nvbench", "--stopping-criterion", "entropy", "--no-batch", "--json", str(out)])

    def figure(benchmark: Any, tag: str) -> float:
        return next(float(s["data"][0]["value"]) for s in benchmark["states"][0]["summaries"] if s["tag"] == tag)

    return {
        each["name"]: (figure(each, "nv/cold/time/gpu/median"), figure(each, "nv/cold/walltime"))
        for each in json.loads(out.read_text())["benchmarks"]
    }


def do_bench(folder: Path) -> Figures:
    """Triton's timer, as it comes."""
    from triton import testing

    def timed(launch: Launch) -> tuple[float, float]:
        start = time.perf_counter()
        return testing.do_bench(launch, return_mode="median") / 1e3, time.perf_counter() - start

    kernels = launches(folder)
    timed(kernels["tiny"])  # Its first call starts PyTorch, which is start-up.
    return {name: timed(launch) for name, launch in kernels.items()}


if __name__ == "__main__":
    peer, path = {"nvbench": nvbench, "do_bench": do_bench}[sys.argv[1]], Path(sys.argv[2])
    (path / "peer.json").write_text(json.dumps(peer(path)))
