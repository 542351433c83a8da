import subprocess
import sys

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from targets import verdict

from fastreg import fit, fit_groups

N = 10_000_000
HOLDERS = {"pandas": pa.Table.to_pandas, "polars": pl.from_arrow, "pyarrow": lambda table: table}


@pytest.fixture(scope="module")
def table():
    x, noise = np.random.default_rng(0).normal(size=(2, N))
    return pa.table({"x": x, "y": 2 * x + 1 + noise})


@pytest.mark.parametrize("library", HOLDERS)
def test_frame(race, table, library):
    frame = HOLDERS[library](table)
    x, y = np.asarray(frame["x"]), np.asarray(frame["y"])
    contenders = {"fastreg": lambda: fit("x", "y", data=frame), "arrays": lambda: fit(x, y)}
    race(contenders, at_most={"arrays": 1.2})


@pytest.mark.parametrize("library", HOLDERS)
def test_string_keys(race, table, library):
    names = pa.array([f"customer-{k:06}" for k in range(100_000)])
    table = table.append_column("key", names.take(np.random.default_rng(1).integers(0, 100_000, N)))
    frame, in_polars, database = HOLDERS[library](table), pl.from_arrow(table), duckdb.connect()
    database.from_arrow(table).create("points")
    query = "select key, regr_slope(y, x), regr_intercept(y, x) from points group by key"
    slope = (pl.cov("x", "y") / pl.var("x")).alias("slope")
    contenders = {
        "fastreg": lambda: fit_groups("x", "y", "key", data=frame).slope,
        "DuckDB": lambda: database.sql(query).to_arrow_table(),
        "Polars": lambda: in_polars.group_by("key").agg(slope, pl.mean("x"), pl.mean("y")),
    }
    race(contenders, {"DuckDB": 1, "Polars": 1})


PEAK = """
import sys, fastreg, pyarrow.dataset as ds
fastreg.fit("x", "y", data=ds.dataset(sys.argv[1:]))
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
def test_parquet_dataset(race, report, table, tmp_path):
    """Twenty names for one file of 10 M rows, so that it is all in the page cache."""
    files = [tmp_path / f"{k}.parquet" for k in range(20)]
    pq.write_table(table, files[0])
    for name in files[1:]:
        name.hardlink_to(files[0])
    dataset = ds.dataset(files)
    contenders = {
        "fastreg": lambda: fit("x", "y", data=dataset),
        "reading its batches": lambda: sum(map(len, dataset.to_batches(columns=["x", "y"]))),
    }
    race(contenders, at_most={"reading its batches": 1.3})
    for count in (2, 20):
        peak = int(subprocess.check_output([sys.executable, "-c", PEAK, *files[:count]])) / 1000
        report(f"{count * N:,} rows: peak {peak:.0f} MB; target < 500: {verdict(peak < 500)}")
