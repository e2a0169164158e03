"""The benchmarks of the installed package."""

from pathlib import Path

import pytest
from pytest_benchmark.fixture import BenchmarkFixture
from wordcount import most_common

CORPUS = Path(__file__).parent.parent / "data" / "corpus.txt"


@pytest.mark.parametrize("count", [10, 20], ids=["top 10", "top 20"])
def test_most_common(benchmark: BenchmarkFixture, count: int) -> None:
    top = benchmark(most_common, CORPUS.read_text(), count)
    assert len(top) == count
