"""The benchmarks of the installed package."""

from pathlib import Path

from pytest_benchmark.fixture import BenchmarkFixture
from wordcount import most_common

CORPUS = Path(__file__).parent.parent / "data" / "corpus.txt"


def test_most_common(benchmark: BenchmarkFixture) -> None:
    top = benchmark(most_common, CORPUS.read_text(), 10)
    assert len(top) == 10
