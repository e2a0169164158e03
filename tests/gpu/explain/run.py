"""Plants slowdowns in real CUDA programs, and checks that perf-gate explains each. Clocks are only observed.

    run.py PERF_GATE plants [PROGRAM...]       the first cause must be the planted one in 90% of them
    run.py PERF_GATE unchanged [PROGRAM...]    no cause may be named
    run.py PERF_GATE gpu-work                  `format = "gpu"` must repeat, and catch two small changes

It needs nvcc, PyTorch, Triton, pytest-benchmark, CuPy and cuda-bench, and exits 1 if a target is missed.
KEEP_REPORTS names a folder for the JSON reports.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
BUILD = "build = 'nvcc -O3 -arch=native -DPLANT=$(cat plant) -DGRAPH={} solver.cu -o solver'\ncommand = './solver'"
PROGRAMS = {
    "solver": BUILD.format(0),
    "solver-graph": BUILD.format(1),
    "loop": "command = 'python3 model.py loop'",
    "graph": "command = 'python3 model.py graph'",
    "triton": "command = 'python3 model.py triton'",
    "pytest": "command = 'python3 -m pytest -q model.py'\nformat = 'python'",
    "nvbench": "command = 'python3 states.py --stopping-criterion entropy --timeout 1 --json {output} {cases}'",
}
# Each program's plants, with the kind of the right cause and a part of its name.
PLANTS = [
    ("solver", "spill", "kernel", "relax"),
    ("solver", "more_work", "kernel", "smooth"),
    ("solver", "small_blocks", "kernel", "smooth"),
    ("solver", "twice", "launches", "relax"),
    ("solver", "extra_kernel", "new_kernel", "check_bounds"),
    ("solver", "other_kernel", "new_kernel", "smooth_precisely"),
    ("solver", "upload", "copy", "host to device"),
    ("solver", "allocate", "allocation", ""),
    ("solver", "wait_often", "sync", ""),
    ("solver", "host_work", "host", ""),
    ("solver-graph", "spill", "kernel", "relax"),
    ("loop", "item_each_layer", "sync", ""),
    ("loop", "empty_cache", "allocation", ""),
    ("graph", "transpose", "new_kernel", "copy"),
    ("triton", "small_blocks", "kernel", "scale"),
    ("pytest", "python", "host", "step"),
    ("pytest", "transpose", "new_kernel", "copy"),
    ("pytest", "item_each_layer", "sync", ""),
    ("nvbench", "more_work", "kernel", "chain"),
    ("nvbench", "twice", "launches", "chain"),
]
UNCHANGED = ["solver"] * 4 + ["solver-graph"] * 2 + ["nvbench", "loop", "triton", "graph"]


def project(folder: Path, keys: str, plant: str) -> Path:
    """A checkout with one benchmark, which is built."""
    shutil.copytree(HERE, folder, dirs_exist_ok=True)
    (folder / "plant").write_text(plant)
    (folder / "perf-gate.toml").write_text(f"[[benchmark]]\nname = 'bench'\ntimeout = '1m'\n{keys}\n")
    return folder


def perf_gate(folder: Path, *args: str) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"PERF_GATE_CLOCKS": "observe", "CUDA_MODULE_LOADING": "LAZY"}
    program = str(Path(sys.argv[1]).resolve())
    return subprocess.run([program, *args], cwd=folder, env=environment, capture_output=True, text=True, check=False)


def explain(work: Path, program: str, plant: str) -> tuple[Any, str]:
    """The explanation of a pair, and its lines in the terminal."""
    # PyTorch takes seconds to start. One pair cannot blame a change, but these are large enough to block it.
    keys = PROGRAMS[program] + ("" if program.startswith(("solver", "pytest")) else "\nmax_runs = 1")
    base = work / f"{program}-base"
    if not base.exists():
        perf_gate(project(base, keys, "none"), "build")
    head = project(work / "head", keys, plant)
    ran = perf_gate(head, "check", "--against-dir", str(base), "--explain", "always", "--json", f"{work}/report.json")
    report = json.loads((work / "report.json").read_text())
    # Only a Python callable may be explained by one pair of traces.
    traced_runs = (2, 4) if program == "pytest" else (4,)
    assert report["explanations"] and report["cost"]["entries"]["bench"]["traced_runs"] in traced_runs, ran.stdout
    if keep := os.environ.get("KEEP_REPORTS"):
        shutil.copy(work / "report.json", f"{keep}/{program}.{plant}.json")
    return report["explanations"][0], ran.stdout.split("Why:")[1].split("\n\n")[0]


def plants(work: Path, programs: list[str]) -> bool:
    results = []
    for program, plant, kind, name in PLANTS:
        if not programs or program in programs:
            start = time.monotonic()
            explanation, text = explain(work, program, plant)
            first = explanation["causes"][:1]
            results.append(any(cause["kind"] == kind and name in cause["name"] for cause in first))
            print("ok" if results[-1] else "WRONG", program, plant, f"in {time.monotonic() - start:.0f} s:", text, flush=True)
    print(f"{sum(results)} of {len(results)} first causes are the planted ones")
    return sum(results) >= 0.9 * len(results)


def unchanged(work: Path, programs: list[str]) -> bool:
    named = [explain(work, program, "none")[0]["causes"] for program in programs or UNCHANGED]
    print(f"{sum(map(bool, named))} of {len(named)} unchanged pairs name a cause", *filter(None, named))
    return not any(named)


def gpu_work(work: Path) -> bool:
    keys = "command = 'python3 model.py steps'\nformat = 'gpu'\nranges = ['step']\nthreshold = '2%'"
    folder = project(work, keys, "none")
    print(perf_gate(folder, "rebaseline").stdout)
    is_right = True
    for plant, metric in [("none", None), ("3_percent", "gpu_time"), ("item", "syncs")]:
        project(work, keys, plant)
        ran = perf_gate(folder, "check", "--json", "report.json")
        results = {it["metric"]: it for it in json.loads((folder / "report.json").read_text())["results"]}
        print(plant, ran.stdout, flush=True)
        if metric:
            is_right &= ran.returncode == 1 and results[metric]["verdict"] == "regressed"
        else:
            is_right &= ran.returncode == 0 and abs(results["gpu_time"]["change"]) <= 0.005
        times = [figure["median"] for figure in results["gpu_time"]["figures"]]
        print(f"the GPU times of its {len(times)} process runs span {max(times) / min(times) - 1:.2%}")
        is_right &= max(times) / min(times) <= 1.005
    return is_right


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[2] == "gpu-work":
            sys.exit(not gpu_work(Path(scratch)))
        sys.exit(not {"plants": plants, "unchanged": unchanged}[sys.argv[2]](Path(scratch), sys.argv[3:]))
