import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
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
    race(contenders, {"DuckDB": 2, "Polars": 1})


def test_groups_from_a_stream(race, table):
    keys = np.random.default_rng(1).integers(0, 2_000_000, 4 * N)
    whole = pa.concat_tables([table] * 4).combine_chunks().append_column("key", pa.array(keys))
    contenders = {
        "fastreg": lambda: fit_groups("x", "y", "key", data=whole.to_reader(1 << 17)).slope,
        "in memory": lambda: fit_groups("x", "y", "key", data=whole).slope,
    }
    race(contenders, at_most={"in memory": 3})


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


FILES = {  # the query that writes it, its options, and x as DuckDB's regr_slope takes it
    "two.csv": ("x, y", "", "x"),
    "five.csv": ("*", "", "x"),
    "whole.csv": ("t, x::int x, y::int y", "", "x"),
    "commas.csv": (
        "replace(printf('%.9f', x), '.', ',') x, replace(printf('%.9f', y), '.', ',') y",
        "(delimiter ';')",
        "x",
    ),
    "times.csv": ("t x, y, k, shop", "", "epoch(x)"),
    "day-first.csv": ("strftime(t, '%d/%m/%Y %H:%M:%S') x, y", "", "epoch(x)"),
    "offsets.csv": ("strftime(t, '%Y-%m-%dT%H:%M:%S+01:00') x, y", "", "epoch(x)"),
    "keys.csv": ("x, y, 'shop_' || k shop", "", "x"),
    "two.csv.gz": ("x, y", "", "x"),
    "five.parquet": ("*", "", "x"),
}


def write(path, chosen, options="", rows=5_000_000):
    made = (
        "select timestamp '2024-01-01' + to_seconds(7 * i) t, 100 * random() x, random() y, "
        f"i % 1000 k, 'shop ' || k shop from range({rows}) rows(i)"
    )
    duckdb.sql(f"copy (select {chosen} from ({made})) to '{path}' {options}")


@pytest.mark.parametrize("name", FILES)
def test_file(race, tmp_path, name):
    (chosen, options, x), path = FILES[name], tmp_path / name
    write(path, chosen, options)
    source = (
        f"read_csv('{path}', delim=';', decimal_separator=',')" if "commas" in name else f"'{path}'"
    )
    contenders = {
        "fastreg": lambda: fit("x", "y", data=path).slope,
        "DuckDB": lambda: duckdb.sql(f"select regr_slope(y, {x}) from {source}").fetchall(),
    }
    race(contenders, at_most={"DuckDB": 1.5})


@pytest.mark.parametrize("layout", ["aligned", "dollars", "cp1252"])
def test_a_file_that_is_not_plain(race, tmp_path, layout):
    chosen, options = {
        "aligned": ("printf('%14.8f %14.8f', x, y) \"  x  y\"", {"sep": r"\s+"}),
        "dollars": ("x, printf('$%.2f', 100 * y) y", {}),
        "cp1252": ("x, y, 'Zoë' shop", {"encoding": "cp1252", "engine": "pyarrow"}),
    }[layout]
    write(path := tmp_path / "rows.csv", chosen)
    path.write_bytes(path.read_text("utf-8").encode("cp1252"))

    def with_pandas():
        frame = pd.read_csv(path, usecols=["x", "y"], **options)
        y = frame["y"].str.removeprefix("$").astype(float) if layout == "dollars" else frame["y"]
        return np.polyfit(frame["x"], y, 1)

    race({"fastreg": lambda: fit("x", "y", data=path).slope, "pandas": with_pandas})


def test_groups_from_a_file(race, tmp_path):
    write(path := tmp_path / "five.csv", "*")
    query = f"select shop, regr_slope(y, x) from '{path}' group by shop"
    contenders = {
        "fastreg": lambda: fit_groups("x", "y", "shop", data=path).slope,
        "DuckDB": lambda: duckdb.sql(query).fetchall(),
    }
    race(contenders, at_most={"DuckDB": 1.5})


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.parametrize("name", ["two.csv", "two.csv.gz", "two.parquet"])
def test_a_files_memory_is_flat(report, tmp_path, name):
    code = PEAK.replace("ds.dataset(sys.argv[1:])", "sys.argv[1]")
    for rows in (10_000_000, 50_000_000):
        write(tmp_path / name, "x, y", rows=rows)
        peak = int(subprocess.check_output([sys.executable, "-c", code, tmp_path / name])) / 1000
        report(f"{rows:,} rows: peak {peak:.0f} MB")
    (tmp_path / name).unlink()
