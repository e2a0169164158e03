"""Times eight kernels with perf-gate, nvbench and do_bench on one card, and holds perf-gate to its targets.

    race.py PERF_GATE

Clocks are only observed. It exits 1 if a target is missed.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median, stdev

HERE = Path(__file__).parent
# Under any timer, `reduce` and `transpose` move by 1% when their buffers move by one page of 2 MiB, and no two
# programs put them in the same place. So the timers are compared over a range of places.
PLACEMENTS, PAGE = 10, 2 << 20
# Processes of perf-gate at one placement, for each of those.
REPEATS = 3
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


def placed(scratch: Path, pages: int) -> Path:
    """A folder with the kernels, whose buffers will lie behind so many pages."""
    folder = scratch / str(pages)
    folder.mkdir()
    shutil.copy(HERE / "perf-gate.toml", folder)
    (folder / "kernels.cu").write_text(f"__device__ char spacer[{pages * PAGE}];\n" + (HERE / "kernels.cu").read_text())
    return folder


def ours(program: str, folder: Path) -> Run:
    """A check with no baselines, which runs each kernel once."""
    out, config = folder / "report.json", str(folder / "perf-gate.toml")
    process = seconds_of([program, "check", "--config", config, "--report-only", "--json", str(out)])
    results = json.loads(out.read_text())["results"]
    return Run(
        medians={each["benchmark"].split("/")[0]: each["value"] for each in results},
        measuring=sum(each["measuring_seconds"] for each in results),
        process=process,
        floor=sum(each["value"] * each["figures"][0]["samples"] for each in results),
    )


def peer(name: str, folder: Path) -> Run:
    """One of those in peers.py."""
    process = seconds_of([sys.executable, str(HERE / "peers.py"), name, str(folder)])
    figures = json.loads((folder / "peer.json").read_text())
    return Run({kernel: pair[0] for kernel, pair in figures.items()}, sum(pair[1] for pair in figures.values()), process)


def middle(runs: list[Run], of: Callable[[Run], float]) -> float:
    """The median over processes."""
    return median(map(of, runs))


def missed_targets(runs: dict[str, list[Run]], repeats: list[Run]) -> list[str]:
    """Prints the figures. `runs` are at every placement, and `repeats` are perf-gate's at one."""
    missed = []
    print(f"{'':10} {'measuring':>10} {'process':>10}")
    for name, own in (runs | {"perf-gate": repeats}).items():
        print(f"{name:10} {middle(own, lambda r: r.measuring):8.3f} s {middle(own, lambda r: r.process):8.2f} s")
    lead = middle(runs["nvbench"], lambda r: r.measuring) / middle(repeats, lambda r: r.measuring)
    print(f"{lead:.1f} times as fast as nvbench; the floor is {middle(repeats, lambda r: r.floor):.3f} s\n")
    if lead < 15:
        missed.append("15 times as fast as nvbench")

    print(f"{'us':10}", *(f"{name:>24}" for name in runs), f"{'SD':>8}")
    for kernel in sorted(repeats[0].medians):
        figures = {name: [run.medians[kernel] * 1e6 for run in own] for name, own in runs.items()}
        repeated = [run.medians[kernel] for run in repeats]
        spread, theirs = stdev(repeated) / mean(repeated), mean(figures["nvbench"])
        cells = (f"{mean(each):.2f} ({min(each):.2f}-{max(each):.2f})" for each in figures.values())
        print(f"{kernel:10}", *(f"{cell:>24}" for cell in cells), f"{spread:8.2%}")
        if abs(mean(figures["perf-gate"]) - theirs) > max(0.01 * theirs, 1.0):
            missed.append(f"{kernel} within 1% or 1 us of nvbench")
        if kernel in STEADY and spread > 0.002:
            missed.append(f"{kernel} steady within 0.2%")
    return missed


def main(program: str) -> int:
    """The timers take turns, so that a warming card favours none."""
    runs: dict[str, list[Run]] = {"perf-gate": [], "nvbench": [], "do_bench": []}
    repeats: list[Run] = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(PERF_GATE_CLOCKS="observe", PERF_GATE_CACHE_DIR=scratch)
        folders = [placed(Path(scratch), pages + 1) for pages in range(PLACEMENTS)]
        for folder in folders:
            runs["perf-gate"].append(ours(program, folder))
            runs["nvbench"].append(peer("nvbench", folder))
            repeats.extend(ours(program, folders[0]) for _ in range(REPEATS))
        runs["do_bench"].extend(peer("do_bench", folder) for folder in folders[:2])
    missed = missed_targets(runs, repeats)
    for target in missed:
        print("MISSED:", target)
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
