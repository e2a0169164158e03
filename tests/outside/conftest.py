"""What perf-gate writes, opened by other programs. PERF_GATE names the binary."""

import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

HOSTILE = '=1</script><img src=x onerror="document.title=1">&amp;'
PROGRAM = Path(os.environ.get("PERF_GATE", "target/debug/perf-gate")).resolve()


def results(factor, seed):
    rng = random.Random(seed)
    figures = [("gemm/n=9", "us", 900 * factor), ("gemm/n=10", "ms", 2), (HOSTILE, "us", 50), ("copy", "GB/s", 2900)]
    return json.dumps(
        [
            {"benchmark": name, "unit": unit, "samples": [rng.gauss(value, value / 500) for _ in range(20)]}
            for name, unit, value in figures
        ]
    )


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """Twenty recorded runs on each of two subtypes, a step of 8% in `gemm/n=9`, and each command's page."""
    folder = tmp_path_factory.mktemp("project")

    def run(line, exits=0):
        env = {"PERF_GATE_CLOCKS": "observe"}
        done = subprocess.run([PROGRAM, *line.split()], cwd=folder, env=env, capture_output=True, check=False)
        assert done.returncode == exits, done.stderr

    for subtype, speed in [("H100", 1), ("H200", 0.8)]:
        for n in range(20):
            slower = subtype == "H100" and n >= 10
            (folder / f"{subtype}-{n}").write_text(results(speed * (1.08 if slower else 1), n))
            flags = f"--subtype {subtype} --results {subtype}-{n}"
            if n == 0:
                run(f"rebaseline {flags}")
            run(f"check {flags} --record --json {subtype}.json --html {subtype}.html", int(slower))
    run("merge H100.json H200.json --html merge.html", 1)
    run("compare H100-0 H100-19 --html compare.html")
    run("history --html history.html")
    run("history export rows.csv")
    return folder


@pytest.fixture(scope="session")
def browser():
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def visit(browser, project):
    """Opens a page offline. It must ask for nothing, and raise no error."""
    trouble = []

    def open_page(name, **options):
        page = browser.new_context(offline=True, **options).new_page()
        url = (project / f"{name}.html").as_uri()
        page.on("request", lambda request: request.url == url or trouble.append(request.url))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.goto(url)
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert trouble == []
