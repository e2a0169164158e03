"""A history's files, in pandas and DuckDB."""

import duckdb
import pandas as pd
import pytest
from conftest import HOSTILE


def test_pandas_reads_the_folder_and_the_export_alike(project):
    stored = pd.read_parquet(project / ".perf-gate/history")
    exported = pd.read_csv(project / "rows.csv")
    assert len(stored) == 2 * 20 * 4
    assert list(stored.columns) == list(exported.columns)
    assert list(stored.value) == pytest.approx(list(exported.value), rel=1e-9)
    assert HOSTILE in set(stored.benchmark)
    assert "'" + HOSTILE in set(exported.benchmark)
    assert pd.to_datetime(stored.time).is_monotonic_increasing


def test_duckdb_queries_the_files(project):
    files = project / ".perf-gate/history/*.parquet"
    query = f"select subtype, benchmark, count(*), max(version) from '{files}' where verdict = 'regressed' group by all"
    assert duckdb.sql(query).fetchall() == [("H100", "gemm/n=9", 10, 1)]
