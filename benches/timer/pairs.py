"""Holds paired checks of the eight kernels to their targets, on one card.

    pairs.py PERF_GATE

Clocks are only observed. It exits 1 if a target is missed.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median, stdev
from typing import Any

HERE = Path(__file__).parent
SOURCE = (HERE / "kernels.cu").read_text()
CONFIG = (HERE / "perf-gate.toml").read_text()
SHORT = ("tiny", "triad")


@dataclass
class Check:
    """What one check gave. Its results are by kernel."""

    code: int
    seconds: float
    results: dict[str, Any]
    output: str


class Bench:
    """Makes checkouts in a scratch folder, and keeps the targets that were missed."""

    def __init__(self, program: str, scratch: Path) -> None:
        self.program = Path(program).resolve()
        self.scratch = scratch
        self.missed: list[str] = []

    def checkout(self, source: str = SOURCE, threshold: str = "1%", config: str = CONFIG) -> Path:
        """The eight kernels. The two short ones always have a threshold of 5%."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        for name in SHORT:
            config = config.replace(f'name = "{name}"', f'name = "{name}"\nthreshold = "5%"')
        (folder / "perf-gate.toml").write_text(f'threshold = "{threshold}"\n{config}')
        (folder / "kernels.cu").write_text(source)
        return folder

    def check(self, head: Path, base: Path, *flags: str) -> Check:
        """Times the whole command."""
        report = self.scratch / "report.json"
        command = [str(self.program), "check", "--against-dir", str(base), "--json", str(report), *flags]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=head, capture_output=True, text=True, timeout=120, check=False)
        seconds = time.perf_counter() - start
        results = {each["benchmark"].split("/")[0]: each for each in json.loads(report.read_text())["results"]}
        return Check(done.returncode, seconds, results, done.stdout + done.stderr)

    def expect(self, holds: bool, target: str) -> None:
        """Prints a target, with its figure."""
        print("ok:    " if holds else "MISSED:", target, flush=True)
        if not holds:
            self.missed.append(target)


def edited(old: str, new: str) -> str:
    """The kernels' source with one edit."""
    assert SOURCE.count(old) == 1, old
    return SOURCE.replace(old, new)


def with_more_work(percent: int) -> str:
    """`fma_chain` takes 4,096 steps."""
    return edited("i < (int)n;", f"i < (int)n + {round(40.96 * percent)};")


def real_sources(bench: Bench) -> None:
    """Each source compiles and is timed, and the options reach the compiler."""
    head, base = (shutil.copytree(HERE / "sources", bench.scratch / side) for side in ("head", "base"))
    check = bench.check(head, base, "--threshold", "20%")
    print(check.output)
    times = {name: each["value"] for name, each in check.results.items() if each["verdict"] == "pass"}
    bench.expect(len(times) == 5 and times["fast-math"] < times["exact-math"], "each source compiles and is timed")


def speed(bench: Bench) -> None:
    """The first check of a source compiles it, and the five after it are timed."""
    base = bench.checkout()
    for title, source, code, limit in (("unchanged", SOURCE, 0, 1.5), ("2% slower", with_more_work(2), 1, 3.0)):
        head = bench.checkout(source)
        first, *checks = (bench.check(head, base) for _ in range(6))
        seconds = median(check.seconds for check in checks)
        print(checks[-1].output)
        holds = seconds <= limit and all(check.code == code for check in checks)
        bench.expect(holds, f"{title} in {seconds:.2f} s of {limit} s ({first.seconds:.2f} s with compiling)")


def sensitivity(bench: Bench) -> None:
    """1% more work at a threshold of 0.5%."""
    head, base = bench.checkout(with_more_work(1), "0.5%"), bench.checkout(threshold="0.5%")
    results = [bench.check(head, base, "--explain", "never").results["fma_chain"] for _ in range(10)]
    caught = sum(each["verdict"] == "regressed" for each in results)
    change, pairs = (median(each[key] for each in results) for key in ("change", "runs"))
    bench.expect(caught >= 9, f"1% more work is caught in {caught} of 10 checks, as {change:+.2%} in {pairs:g} pairs")


def false_alarms(bench: Bench) -> None:
    """In every other check, the head has an unused array of 1 to 20 MiB."""
    base, checks = bench.checkout(), []
    for mebibytes in range(1, 21):
        for source in (SOURCE, f"__device__ char unused[{mebibytes} << 20];\n{SOURCE}"):
            checks.append(bench.check(bench.checkout(source), base, "--explain", "never"))
    print(f"{'':10} {'mean':>7} {'SD':>7} {'largest':>8} {'pairs':>6}")
    for kernel in sorted(checks[0].results):
        changes = [check.results[kernel]["change"] for check in checks]
        pairs = mean(check.results[kernel]["runs"] for check in checks)
        print(f"{kernel:10} {mean(changes):+7.2%} {stdev(changes):7.2%} {max(changes, key=abs):+8.2%} {pairs:6.1f}")
    others = [(name, each["verdict"]) for check in checks for name, each in check.results.items() if each["verdict"] != "pass"]
    holds = all(check.code == 0 for check in checks) and all(verdict == "unclear" for _, verdict in others)
    bench.expect(holds, f"40 unchanged checks report no change; all verdicts but `pass`: {others}")


def wrong_output(bench: Bench) -> None:
    """`copy` skips half of its work. The others agree, though some of them add in any order."""
    config = re.sub(r"(len = \d+) }", r"\1, output = true }", CONFIG)
    source = edited("EACH(i, n / 4) ((float4*)c)", "EACH(i, n / 8) ((float4*)c)")
    check = bench.check(bench.checkout(source, config=config), bench.checkout(config=config))
    print(check.output)
    failed = [name for name, each in check.results.items() if each["verdict"] == "failed"]
    bench.expect(failed == ["copy"] and "element 33554432 " in check.output, "half a copy fails, and no other kernel")


def main(program: str) -> int:
    """Runs every part, whatever the earlier ones gave."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(PERF_GATE_CLOCKS="observe", PERF_GATE_CACHE_DIR=scratch)
        bench = Bench(program, Path(scratch))
        for part in (real_sources, speed, wrong_output, sensitivity, false_alarms):
            part(bench)
    return int(bool(bench.missed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
