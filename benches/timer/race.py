"""Times eight kernels with perf-gate, nvbench and do_bench on one card, and holds perf-gate to its targets.

    race.py PERF_GATE

Clocks are only observed. It exits 1 if a target is missed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median, stdev

HERE = Path(__file__).parent
OUR_RUNS, NVBENCH_RUNS, DO_BENCH_RUNS = 30, 5, 1
# Between processes, the other two move by more than any timer can help.
STEADY = ("copy", "fma_chain", "reduce", "transpose", "gather", "histogram")


@dataclass
class Run:
    """One process. Times are in seconds."""

    medians: dict[str, float]
    measuring: float
    process: float
    floor: float = 0.0


def seconds_of(command: list[str]) -> float:
    """Runs a command that must succeed."""
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=120)
    return time.perf_counter() - start


def ours(program: str, scratch: Path) -> Run:
    """A check with no baselines, which runs each kernel once."""
    out, config = scratch / "report.json", str(HERE / "perf-gate.toml")
    process = seconds_of([program, "check", "--config", config, "--report-only", "--json", str(out)])
    results = json.loads(out.read_text())["results"]
    return Run(
        medians={each["benchmark"].split("/")[0]: each["value"] for each in results},
        measuring=sum(each["measuring_seconds"] for each in results),
        process=process,
        floor=sum(each["value"] * each["figures"][0]["samples"] for each in results),
    )


def peer(name: str, scratch: Path) -> Run:
    """One of those in peers.py."""
    out = scratch / "peer.json"
    process = seconds_of([sys.executable, str(HERE / "peers.py"), name, str(out)])
    figures = json.loads(out.read_text())
    return Run({kernel: pair[0] for kernel, pair in figures.items()}, sum(pair[1] for pair in figures.values()), process)


def middle(runs: list[Run], of: Callable[[Run], float]) -> float:
    """The median over processes."""
    return median(map(of, runs))


def missed_targets(runs: dict[str, list[Run]]) -> list[str]:
    """Prints the figures."""
    missed = []
    print(f"{'':10} {'measuring':>10} {'process':>10}")
    for name, own in runs.items():
        print(f"{name:10} {middle(own, lambda r: r.measuring):8.3f} s {middle(own, lambda r: r.process):8.2f} s")
    lead = middle(runs["nvbench"], lambda r: r.measuring) / middle(runs["perf-gate"], lambda r: r.measuring)
    print(f"{lead:.1f} times as fast as nvbench; the floor is {middle(runs['perf-gate'], lambda r: r.floor):.3f} s\n")
    if lead < 10:
        missed.append("a tenth of nvbench's time")

    print(f"{'us':10}", *(f"{name:>10}" for name in runs), f"{'SD':>8}")
    for kernel in sorted(runs["nvbench"][0].medians):
        figures = {name: [run.medians[kernel] * 1e6 for run in own] for name, own in runs.items()}
        own_figures, theirs = figures["perf-gate"], median(figures["nvbench"])
        spread = stdev(own_figures) / mean(own_figures)
        print(f"{kernel:10}", *(f"{median(each):10.2f}" for each in figures.values()), f"{spread:8.2%}")
        if abs(median(own_figures) - theirs) > max(0.01 * theirs, 1.0):
            missed.append(f"{kernel} within 1% or 1 us of nvbench")
        if kernel in STEADY and spread > 0.002:
            missed.append(f"{kernel} steady within 0.2%")
    return missed


def main(program: str) -> int:
    """The timers take turns, so that a warming card favours none."""
    runs: dict[str, list[Run]] = {"perf-gate": [], "nvbench": [], "do_bench": []}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ.update(PERF_GATE_CLOCKS="observe", PERF_GATE_CACHE_DIR=folder)
        for turn in range(OUR_RUNS):
            runs["perf-gate"].append(ours(program, scratch))
            for name, count in (("nvbench", NVBENCH_RUNS), ("do_bench", DO_BENCH_RUNS)):
                if turn % (OUR_RUNS // count) == 0:
                    runs[name].append(peer(name, scratch))
    missed = missed_targets(runs)
    for target in missed:
        print("MISSED:", target)
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
