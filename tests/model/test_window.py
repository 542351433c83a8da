"""Windows through the containers that users hold, and what they refuse."""

import datetime as dt
import pickle

import numpy as np
import pytest
from oracle import assert_contract, exact_line, exact_model
from pytest import approx, importorskip

from fastreg import Accumulator, fit, fit_curve, fit_multiple, fit_polynomial, fit_rolling

RNG = np.random.default_rng(0)
N = 90
X, Z, NOISE = RNG.normal(size=(3, N)).round(3)
Y = 2 * X - Z + NOISE
DAYS = np.datetime64("2024-01-01", "ns") + RNG.integers(0, 3, N).cumsum() * np.timedelta64(1, "D")
TICKER = RNG.choice(["AAA", "BB", "C"], N)
TABLE = {"day": DAYS, "ticker": TICKER, "mkt": X, "size": Z, "ret": Y}


def last_rows(end=N - 1, days=40):
    """Of its own ticker."""
    recent = DAYS[end] - DAYS < np.timedelta64(days, "D")
    return recent & (TICKER[end] == TICKER) & (np.arange(N) <= end)


def assert_betas(lines, models):
    for end in (60, 61, N - 1):
        rows = last_rows(end)
        assert_contract(lines[end], exact_line(X[rows], Y[rows]), 12, 10)
        true = exact_model([X[rows], Z[rows]], Y[rows]).estimates[1:]
        assert models.coef[end] == approx(np.array(true, float), rel=1e-12)


def as_files(folder, suffix):
    frame = importorskip("pandas").DataFrame(TABLE)
    importorskip("duckdb"), importorskip("pyarrow")
    for k, part in enumerate([frame[:50], frame[50:]]):
        write = part.to_csv if suffix == "csv" else part.to_parquet
        write(folder / f"{k}.{suffix}", index=False)
    return folder / f"*.{suffix}"


def as_dataset(_):
    return importorskip("xarray").Dataset({name: ("row", v) for name, v in TABLE.items()})


TABLES = {
    "dictionary": lambda _: TABLE,
    "pandas": lambda _: importorskip("pandas").DataFrame(TABLE, RNG.permutation(N)),
    "pandas levels": lambda _: importorskip("pandas").DataFrame(TABLE).set_index(["day", "ticker"]),
    "Polars": lambda _: importorskip("polars").DataFrame(TABLE | {"day": DAYS.astype("M8[D]")}),
    "PyArrow": lambda _: importorskip("pyarrow").table(TABLE),
    "xarray": as_dataset,
    "CSV": lambda folder: as_files(folder, "csv"),
    "Parquet": lambda folder: as_files(folder, "parquet"),
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_long_table(kind, tmp_path):
    rows = {"data": TABLES[kind](tmp_path), "by": "ticker", "on": "day", "window": "40D"}
    assert_betas(fit("mkt", "ret", **rows), fit_multiple(["mkt", "size"], "ret", **rows))
    live = Accumulator(halflife="9D").update("mkt", "ret", on="day", data=rows["data"]).result()
    weights = 2 ** ((DAYS - DAYS[-1]) / np.timedelta64(9, "D"))
    assert live.slope == approx(float(exact_line(X, Y, weights).slope), rel=1e-12)


def test_on_may_name_an_index_and_by_may_mix_names_and_arrays(tmp_path):
    frame = importorskip("pandas").DataFrame(TABLE).set_index(["ticker", "day"])
    rows, x = {"on": "day", "window": "40D"}, frame[["mkt", "size"]]
    lines = fit("mkt", "ret", data=as_files(tmp_path, "csv"), by=["ticker", np.zeros(N)], **rows)
    assert_betas(lines, fit_multiple(x, frame.ret, by=TICKER, **rows))
    live = Accumulator(halflife="9D").update(frame.mkt, frame.ret, on="day").result()
    assert live.slope == approx(fit(X, Y, halflife="9D", on=DAYS).slope[-1])


def test_slips_in_a_files_keys(tmp_path):
    importorskip("duckdb"), importorskip("pyarrow")
    (path := tmp_path / "a.csv").write_text("k,x,y\nNorth,1,1\nnorth,2,3\n,3,4\n")
    with pytest.raises(ValueError, match="which may be one"):
        fit("x", "y", by="k", window=2, data=path)
    path.write_text("k,x,y\nNorth,1,1\n,2,3\nNorth,3,4\n")
    with pytest.raises(ValueError, match="missing key at row 1"):
        fit("x", "y", by="k", window=2, data=path)
    assert fit("x", "y", by="k", window=2, data=path, nan_policy="omit").slope[2] == 1.5


def test_results_line_up_with_a_frame_in_any_order_of_keys():
    frame = importorskip("pandas").DataFrame(TABLE).set_index("day")
    for table in (frame, frame.sort_values("ticker", ascending=False, kind="stable")):
        table = table.copy()
        fits = fit("mkt", "ret", data=table, by="ticker", window=10)
        table["beta"], table["left"] = fits.slope, fits.residuals(table.mkt, table.ret)
        for _, own in table.groupby("ticker"):
            windows = own.mkt.rolling(10)
            beta = windows.cov(own.ret) / windows.var()
            assert own.beta.to_numpy() == approx(beta.to_numpy(), nan_ok=True)
            left = own.ret - own.ret.rolling(10).mean() - beta * (own.mkt - windows.mean())
            assert own.left.to_numpy() == approx(left.to_numpy(), nan_ok=True)
        models = fit_multiple(["mkt", "size"], "ret", data=table, by="ticker", halflife="9D")
        assert models.to_frame().index.equals(table.index) and "n_effective" in models.to_frame()
        assert fits.to_frame().index.equals(table.index)


def test_fields_read_before_and_after_the_fits_are_put_in_order():
    names = "slope", "intercept", "slope_stderr", "n", "status", "sse", "p_value", "n_effective"
    gappy = np.where(np.arange(N) == 70, np.nan, Y)[:, None]
    for y, rows in [
        (np.c_[Y, Z], {"window": 9, "by": TICKER}),
        (np.c_[Y, Z], {"halflife": 4, "by": TICKER}),
        (gappy, {"halflife": 4, "nan_policy": "omit"}),
    ]:
        early, late = (fit(X, y, **rows) for _ in range(2))
        for other in (late[:], late, pickle.loads(pickle.dumps(late)), late.x_on_y().x_on_y()):
            for name in names:
                assert getattr(other, name) == approx(getattr(early, name), 1e-12, nan_ok=True)
        assert not early.slope.flags.writeable and early.shape == late.shape == y.shape


def test_agrees_with_pandas_over_time():
    pd = importorskip("pandas")
    times = pd.DatetimeIndex(DAYS).tz_localize("UTC").tz_convert("America/New_York")
    x, y = pd.Series(X, times), pd.Series(Y, times)
    wanted = (y.rolling("30D").cov(x) / x.rolling("30D").var()).to_numpy()
    spans = [
        *("30D", "30 days", " 720h", "43200min", dt.timedelta(30), np.timedelta64(30, "D")),
        *(pd.Timedelta("30D"), pd.offsets.Day(30)),
    ]
    for span in spans:
        assert fit(x, y, window=span).slope == approx(wanted, nan_ok=True)
    dated = pd.Series(Y, DAYS.astype("M8[D]").tolist())
    assert fit(X, dated, window="30D").slope == approx(wanted, nan_ok=True)
    assert fit_rolling(X, Y, "30D", on=times).slope == approx(wanted, nan_ok=True)


def test_x_is_the_time_before_any_index_is():
    pd = importorskip("pandas")
    y, counts = pd.Series(Y, DAYS[::-1]), fit(X, Y, window="1.5W", on=DAYS).n
    for fits in (
        fit(DAYS, y, window="1.5W"),
        fit_polynomial(DAYS, y, 2, window="1.5W"),
        fit_curve(DAYS, np.exp(y), "exponential", window="1.5W"),
        fit_multiple({"day": DAYS}, y, window="1.5W"),
    ):
        assert fits.n.tolist() == counts.tolist()


def cube():
    values = Y[:, None, None] + np.arange(6).reshape(2, 3) * X[:, None, None]
    values[RNG.random(values.shape) < 0.1] = np.nan
    coords = {"time": DAYS, "lat": [10, 20], "lon": [1, 2, 3]}
    return importorskip("xarray").DataArray(values, coords).transpose("lat", "time", "lon")


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_cube(is_lazy):
    xarray, whole = importorskip("xarray"), cube()
    x = xarray.Dataset({"mkt": ("time", X), "size": ("time", Z)}, {"time": DAYS})
    y, by = whole, xarray.DataArray(TICKER, dims="time")
    if is_lazy:
        importorskip("dask.array")
        y, x = whole.chunk(time=40, lon=2), x.chunk(time=25)
    own = whole.values[1, :, 2]
    rows = last_rows() & ~np.isnan(own)
    for on in (None, "time", whole.time):
        options = {"window": "40D", "on": on, "by": by, "nan_policy": "omit"}
        lines, models = fit(x.mkt, y, **options), fit_multiple(x, y, **options)
        assert_contract(lines[1, -1, 2], exact_line(X[rows], own[rows]), 12, 10)
        true = exact_model([X[rows], Z[rows]], own[rows]).estimates[1:]
        coef = models.to_xarray().coef.sel(lat=20, lon=3).isel(time=-1)
        assert coef.values == approx(np.array(true, float), rel=1e-12)
    left = lines.residuals(x.mkt, whole)
    assert left.dims == whole.dims and left.time.equals(whole.time)
    faded = fit(whole.time, y, halflife="9D", nan_policy="omit")
    weights = np.where(np.isnan(own), 0, 2 ** ((DAYS - DAYS[-1]) / np.timedelta64(9, "D")))
    true = exact_line(DAYS.astype("M8[D]"), np.nan_to_num(own), weights)
    assert faded.slope[1, -1, 2] == approx(float(true.slope), rel=1e-11)
    assert faded.n_effective[1, -1, 2] == approx(weights.sum() ** 2 / (weights @ weights))


def test_dask_arrays_stay_in_blocks(monkeypatch):
    da, blocks = importorskip("dask.array"), importorskip("fastreg._sources.dask.blocks")
    shapes, run = [], blocks.run_pipeline
    monkeypatch.setattr(
        blocks, "run_pipeline", lambda rows: shapes.append(rows.problem.grid.shape) or run(rows)
    )
    y = da.from_array(np.tile(Y[:, None], 7), (N, 3))
    rows = {"window": "40D", "on": da.from_array(DAYS, 30), "by": TICKER}
    assert_betas(fit(X, y, **rows)[:, 6], fit_multiple(np.c_[X, Z], y, **rows)[:, 6])
    assert set(shapes) == {(N, 3), (N, 1)}


def test_dask_series_are_loaded_and_an_accumulator_takes_partitions():
    frame = importorskip("pandas").DataFrame(TABLE)
    d = importorskip("dask.dataframe").from_pandas(frame, npartitions=11)
    rows = {"window": "40D", "on": d.day, "by": d.ticker}
    assert_betas(fit(d.mkt, d.ret, **rows), fit_multiple(d[["mkt", "size"]], d.ret, **rows))
    true = exact_line(X, Y, 2 ** ((DAYS - DAYS[-1]) / np.timedelta64(9, "D"))).slope
    for total in (
        Accumulator(halflife="9D").update(d.mkt, d.ret, on=d.day),
        Accumulator(halflife="9D").update("mkt", "ret", on="day", data=d),
        Accumulator(halflife="9D").update(
            "mkt", "ret", on="day", data=iter([frame[:9], frame[9:]])
        ),
    ):
        assert total.result().slope == approx(float(true), rel=1e-12)


def changed(values, row, value):
    values = values.copy()
    values[row] = value
    return values


STEPS = np.arange(float(N))
REFUSED = [
    ({"window": 5, "on": changed(STEPS, 7, 2)}, "on goes backwards at row 7: 2.0 comes after 6.0"),
    (
        {"window": 5, "on": changed(STEPS, 7, 3), "by": STEPS % 3},
        "backwards at row 7: 3.0 comes after 4.0 at row 4, which has the same key",
    ),
    ({"window": "expanding", "on": DAYS[::-1]}, "goes backwards"),
    ({"window": 5, "on": changed(STEPS, 7, np.nan)}, "on has a missing time at row 7"),
    (
        {"halflife": "1D", "on": changed(DAYS, 0, "NaT"), "nan_policy": "omit"},
        "missing time at row 0",
    ),
    ({"window": 5, "on": np.ma.masked_equal(STEPS, 9)}, "missing time at row 9"),
    ({"window": 5, "on": changed(STEPS, 9, np.nan), "by": STEPS}, "missing time at row 9"),
    ({"window": 5, "on": changed(STEPS, -1, np.inf)}, "an infinite time at row 89"),
    ({"window": "30D"}, "window is the span '30D', but there are no times to measure it on"),
    ({"halflife": dt.timedelta(hours=36)}, "halflife is the span '36h', but there are no times"),
    ({"window": "30D", "on": STEPS}, "on holds numbers"),
    ({"window": 30, "on": DAYS}, 'must be a span such as "30D", not 30'),
    ({"window": 3, "on": TICKER}, "on must hold real numbers"),
    ({"window": 3, "on": STEPS > 4}, "not categories or booleans"),
    ({"window": 3, "on": STEPS[1:]}, "on has 89 rows, but y has 90"),
    ({"window": 3, "on": np.c_[STEPS, STEPS]}, "on has shape .* must be 1-D"),
    ({"window": 3, "on": "day"}, "on is the name 'day', so data="),
    *(({"window": span, "on": DAYS}, "no fixed length") for span in ["3M", "1 month", "2MS", "1Y"]),
    ({"halflife": np.timedelta64(3, "M"), "on": DAYS}, "no fixed length"),
    ({"window": "5m", "on": DAYS}, "minutes or months"),
    ({"window": "5B", "on": DAYS}, "one of the units"),
    ({"window": "250"}, "one of the units"),
    ({"window": True}, "must be an integer"),
    *(({"halflife": span}, "positive and finite") for span in [0, -1, np.nan, np.inf, "0D", "-1h"]),
    ({"halflife": np.timedelta64("NaT", "s")}, "positive and finite"),
    ({"window": 5, "halflife": 5}, "window or halflife, not both"),
    ({"on": STEPS}, "on needs window= or halflife="),
    ({"min_periods": 3}, "min_periods is for many fits"),
    ({"min_periods": -1, "by": TICKER}, "min_periods must be 0 or more"),
    ({"center": True}, "center=True needs window="),
    ({"closed": "left"}, "closed needs window= or halflife="),
    ({"center": True, "halflife": 5}, "center=True is not supported with halflife="),
    ({"center": True, "window": "expanding"}, 'not supported with window="expanding"'),
    ({"center": True, "window": 5, "closed": "left"}, "center=True is not supported with closed="),
    ({"center": "yes", "window": 5}, "center must be True or False"),
    ({"closed": "both", "window": 5}, "closed must be .*right.*left"),
    ({"center": True, "window": 10**30, "on": np.arange(N)}, "reaches past the latest time"),
    ({"center": True, "window": 5, "on": changed(STEPS, 7, 2)}, "on goes backwards at row 7"),
    ({"closed": "left", "window": 5, "weights": changed(STEPS, 8, -1)}, "negative value at row 8"),
    ({"halflife": 3, "weights": changed(STEPS, 5, -1)}, "weights has a negative value at row 5"),
    ({"window": 3, "by": TICKER, "weights": changed(STEPS, 5, np.nan)}, "missing value .* row 5"),
]


@pytest.mark.parametrize(("rows", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_refusals(rows, message):
    for call in (fit, fit_multiple):
        with pytest.raises((ValueError, TypeError), match=message):
            call(X, Y, **rows)


def test_refusals_of_containers():
    pd = importorskip("pandas")
    for rows in ({"window": 5}, {"halflife": 5}):
        with pytest.raises(TypeError, match="needs all its rows in memory, not in a stream"):
            fit_multiple(["mkt"], "ret", data=iter([TABLE]), **rows)
    with pytest.raises(ValueError, match="different pandas indexes"):
        fit(X, pd.Series(Y), window=3, on=pd.Series(STEPS, STEPS[::-1]))
    with pytest.raises(ValueError, match="on and by have different pandas indexes"):
        fit(X, Y, window=3, on=pd.Series(STEPS), by=pd.Series(TICKER)[::-1])
    with pytest.raises(ValueError, match="several levels of times"):
        fit(X, pd.Series(Y, [DAYS, DAYS]), window="3D")
    with pytest.raises(ValueError, match="x has times of its own for each series"):
        fit(np.c_[DAYS, DAYS], np.c_[Y, Y], window="3D")
    for offset in (pd.DateOffset(months=1), pd.offsets.MonthEnd(), pd.offsets.QuarterEnd(2)):
        with pytest.raises(ValueError, match="no fixed length"):
            fit(DAYS, Y, window=offset)
