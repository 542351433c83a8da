"""Streams give the same answers as arrays."""

import gc

import numpy as np
import pytest
from awkward import EPOCH_NS, assert_same
from pytest import approx

from fastreg import FitError, Status, fit, fit_groups, fit_multiple, fit_rolling

pa, ds, pq, pl, duckdb = map(
    pytest.importorskip, ["pyarrow", "pyarrow.dataset", "pyarrow.parquet", "polars", "duckdb"]
)
N = 1_200_000
RNG = np.random.default_rng(0)
T, (NOISE, W) = EPOCH_NS + np.arange(N) * 10**9 + 1, RNG.uniform(1, 2, (2, N))
V = np.arange(N) / 1e5 + NOISE
V[700_001] = np.nan
KEY = np.arange(N) // 100_000 + RNG.integers(0, 3, N)
SOURCES = {
    "duckdb": lambda path: duckdb.connect().read_parquet(str(path)),
    "dataset": ds.dataset,
    "reader": lambda path: pq.read_table(path).to_reader(20_000),
    "polars": pl.scan_parquet,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    names = pa.array([f"shop {k:02}" for k in range(14)]).take(KEY)
    columns = {
        "t": T,
        'v "quoted"': pa.array(V, from_pandas=True),
        "w": W,
        "key": KEY,
        "name": names,
    }
    table = pa.table(columns)
    pq.write_table(table, folder / "rows.parquet", row_group_size=250_000)
    pq.write_table(table[:0], folder / "none.parquet")
    return folder


@pytest.fixture(params=SOURCES)
def stream(request, folder):
    return lambda name="rows": SOURCES[request.param](folder / f"{name}.parquet")


OPTIONS = {"nan_policy": "omit"}
Y = 'v "quoted"'


def test_fit(stream):
    line = fit("t", Y, data=stream(), weights="w", **OPTIONS)
    assert_same(line, fit(T, V, weights=W, **OPTIONS), 1e-13)
    assert line.summary().startswith(Y) and not line.extrapolates(T[-1])


@pytest.mark.parametrize("by", ["key", "name", ["name", "key"]])
def test_groups(stream, by):
    fits = fit_groups("t", Y, by, data=stream(), nan_policy="propagate")
    assert_same(fits, fit_groups(T, V, KEY, nan_policy="propagate"), 1e-10)
    assert (fits.status == Status.MISSING_VALUES).sum() == 1 and len(fits.to_frame()) == 14


def test_multiple(stream):
    model = fit_multiple(["t", "w"], Y, data=stream(), **OPTIONS)
    wanted = fit_multiple({"t": T, "w": W}, V, **OPTIONS)
    assert [*model.coef, model.sse] == approx([*wanted.coef, wanted.sse], rel=1e-12, abs=0)


def test_errors(stream):
    with pytest.raises(ValueError, match="has a missing value .* at row 700001"):  # noqa: RUF043
        fit("t", Y, data=stream())
    with pytest.raises(ValueError, match="y is 'v', but the columns of data are 't', "):
        fit("t", "v", data=stream())
    with pytest.raises(TypeError, match="x must be a column name"):
        fit(T, "w", data=stream())
    with pytest.raises(TypeError, match=r"a stream|in memory"):
        fit_rolling("t", "w", 5, data=stream())


def test_no_rows(stream):
    with pytest.raises(FitError, match="at least 2"):
        fit("t", "w", data=stream("none"))
    assert len(fit_groups("t", "w", "name", data=stream("none"))) == 0


def test_only_the_needed_columns_are_read():
    relation = duckdb.sql("select i, 2 * i as y, error('read') as z from range(9) rows(i)")
    assert fit("i", "y", data=relation).slope == 2
    lazy = pl.LazyFrame({"i": [1, 2], "z": ["a", "b"]}).with_columns(pl.col("z").cast(int))
    assert fit("i", "i", data=lazy).slope == 1


def test_progress(stream, capsys):
    pytest.importorskip("tqdm")
    fit("t", "w", data=stream(), progress=True)
    assert "1.20M" in capsys.readouterr().err


def test_ctrl_c_stops_a_stream(python):
    done = python(
        "import signal, threading, duckdb, fastreg\n"
        "endless = duckdb.sql('select i from range(10000000000000) rows(i)')\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # background jobs ignore it
        "threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()\n"
        "try: fastreg.fit('i', 'i', data=endless)\n"
        "except KeyboardInterrupt: print('stopped')"
    )
    assert done.stdout == "stopped\n"


def test_duckdb_types():
    rows = duckdb.sql(
        "select to_hours(36 * i) t, i, 100000000000000000000 + i % 2 g from range(8) r(i)"
    )
    assert fit("t", "i", data=rows).slope == approx(1 / 1.5)
    assert fit_groups("i", "i", "g", data=rows).keys.tolist() == [10**20, 10**20 + 1]


@pytest.mark.parametrize(
    "function", [fit, fit_multiple, lambda *xy, data: fit_groups(*xy, "key", data=data)]
)
def test_batches_are_freed_without_the_garbage_collector(function):
    held, schema = [], pa.schema({"x": pa.float64(), "key": pa.int64()})

    def batches():
        for _ in range(8):
            x = pa.compute.cumulative_sum(pa.repeat(1.0, 1 << 20))
            held.append(pa.total_allocated_bytes())
            yield pa.record_batch([x, pa.repeat(1, 1 << 20)], schema)

    gc.disable()
    try:
        function("x", "x", data=pa.RecordBatchReader.from_batches(schema, batches()))
    finally:
        gc.enable()
    assert held[-1] <= held[2]
