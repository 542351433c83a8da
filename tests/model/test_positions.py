"""`x=None` gives what the rows' positions would give, through every kind of fit and container."""

import pickle
import tracemalloc

import numpy as np
import pytest
from oracle import assert_contract, exact_line
from pytest import approx, importorskip

import fastreg
from fastreg import fit, fit_curve, fit_groups, fit_multiple, fit_polynomial, fit_rolling

RNG = np.random.default_rng(7)
N = 60
Y = 20 + np.arange(N) / 7 + RNG.normal(size=N)
CUBE = Y[None, :, None] + RNG.normal(size=(2, N, 3))
ROWS, KEYS, W = np.arange(N), RNG.integers(0, 3, N), RNG.uniform(1, 2, N)
WITHIN = np.array([np.sum(KEYS[:row] == KEYS[row]) for row in ROWS])
DAYS = np.datetime64("2024-01-01") + RNG.integers(1, 4, N).cumsum().astype("m8[D]")
GAPS = np.where(ROWS % 11 == 4, np.nan, Y)


def falling(x):
    return 1 / (1 + x)


MODELS = {
    "line": fit,
    "polynomial": lambda x, y, **rows: fit_polynomial(x, y, 2, **rows),
    "curve": lambda x, y, **rows: fit_curve(x, y, "exponential", **rows),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
CALLS = {
    "one": (Y, {}),
    "a list": (Y.tolist(), {}),
    "weights": (Y, {"weights": W}),
    "weights of x": (Y, {"weights": falling}),
    "sigma": (Y, {"sigma": W}),
    "gaps": (GAPS, {"nan_policy": "omit"}),
    "masked": (np.ma.masked_invalid(GAPS), {}),
    "AR1": (Y, {"cov": "AR1"}),
    "HC3": (GAPS, {"cov": "HC3", "nan_policy": "omit"}),
    "clusters": (Y, {"cluster": ROWS // 5}),
    "no intercept": (Y, {"intercept": False}),
    "axis": (CUBE, {"axis": 1}),
    "axis with errors": (CUBE.transpose(0, 2, 1), {"axis": -1, "cov": "HAC"}),
    "groups": (GAPS, {"by": KEYS, "nan_policy": "omit"}),
    "groups of series": (CUBE, {"by": KEYS, "axis": 1}),
    "windows": (Y, {"window": 9}),
    "long windows": (Y, {"window": "expanding", "weights": W}),
    "windows of series": (CUBE, {"window": 9, "axis": 1, "center": True}),
    "windows by key": (Y, {"window": 7, "by": KEYS, "closed": "left"}),
    "spans": (Y, {"window": "20D", "on": DAYS}),
    "decay": (GAPS, {"halflife": 5, "nan_policy": "omit"}),
}


def with_and_without_x(model, y, options):
    """The fit with x=None, the fit on the positions, and those. A curve always has an intercept."""
    if model is MODELS["curve"] and "intercept" in options:
        options = {}
    x = WITHIN if "by" in options else ROWS
    return model(None, y, **options), model(x, y, **options), x


def assert_same(got, wanted):
    got, wanted = (getattr(own, "line", own).to_dict() for own in (got, wanted))
    assert got.keys() == wanted.keys()
    for name, value in wanted.items():
        if np.asarray(value).dtype.kind == "f":
            np.testing.assert_allclose(got[name], value, rtol=1e-9, err_msg=name)
        else:
            np.testing.assert_array_equal(got[name], value, err_msg=name)


@each_model
@pytest.mark.parametrize(("y", "options"), CALLS.values(), ids=CALLS)
def test_it_is_the_fit_on_the_positions(model, y, options):
    got, wanted, _ = with_and_without_x(model, y, options)
    assert_same(got, wanted)
    assert_same(pickle.loads(pickle.dumps(got)), wanted)
    assert got.predict(2.5) == approx(wanted.predict(2.5), nan_ok=True)


@each_model
@pytest.mark.parametrize(("y", "options"), CALLS.values(), ids=CALLS)
def test_methods_default_to_each_rows_position(model, y, options):
    got, wanted, x = with_and_without_x(model, y, options)
    if "by" in options and "window" not in options:
        with pytest.raises(TypeError, match="pass x, or give all the 60 fitted rows"):
            got.predict()
        got, wanted = got.for_key(KEYS), wanted.for_key(KEYS)
    x = x[:, None] if options.get("axis") == 1 else x
    if "axis" in options and not {"by", "window"} & options.keys():
        x = np.broadcast_to(x, y.shape)
    for own in (got, pickle.loads(pickle.dumps(got))):
        assert own.predict() == approx(wanted.predict(x), nan_ok=True)
        assert own.derivative() == approx(wanted.derivative(x), nan_ok=True)
        assert own.residuals(y=y) == approx(wanted.residuals(x, y), nan_ok=True)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "i8", ">f8"])
@pytest.mark.parametrize("rows", [2, 3, 1000, 300_001])
def test_contract(path, dtype, rows):
    y = (np.arange(rows) * (3000 / rows) + 1e4 + RNG.normal(size=rows) * 99).astype(dtype)
    assert_contract(fit(None, y), exact_line(np.arange(rows), y))
    assert_contract(fit(None, y[::-1], workers=1), exact_line(np.arange(rows), y[::-1]))


@pytest.mark.parametrize(
    ("call", "bytes_a_row"),
    [
        (lambda y: fit(None, y), 0),
        (lambda y: fit_polynomial(None, y, 2), 0),
        (lambda y: fit(None, y.reshape(-1, 1000), axis=0), 0),
        (lambda y: fit(None, y, window=20, only="slope"), 16),
        (lambda y: fit(None, y, halflife=20, only="slope"), 32),
    ],
)
def test_x_is_never_built(call, bytes_a_row):
    y = RNG.normal(size=1_000_000)
    call(y)
    tracemalloc.start()
    try:
        call(y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < (bytes_a_row + 4) * len(y)


@pytest.mark.parametrize("name", ["theil_sen", "passing_bablok", "huber", "deming"])
def test_the_other_lines(name):
    model = getattr(fastreg, f"fit_{name}")
    assert model(None, Y).predict() == approx(model(ROWS, Y).predict(ROWS))
    assert model(None, Y, by=KEYS).slope == approx(model(WITHIN, Y, by=KEYS).slope)
    assert model(None, CUBE, axis=1).slope == approx(model(ROWS, CUBE, axis=1).slope)


def test_the_other_names_for_fit():
    assert_same(fit_groups(None, Y, KEYS), fit(WITHIN, Y, by=KEYS))
    assert_same(fit_rolling(None, Y, 5), fit(ROWS, Y, window=5))


@each_model
def test_selected_windows_keep_their_own_positions(model):
    for y, options in [(Y, {}), (Y, {"by": KEYS}), (CUBE[0], {})]:
        fits = model(None, y, window=7, **options)
        for index in (40, -1, np.s_[30::3], np.s_[::-1], [50, 33], ROWS % 4 == 0):
            assert fits[index].predict() == approx(fits.predict()[index], nan_ok=True)
    assert fits[:, 1][20:].derivative() == approx(fits.derivative()[20:, 1])


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("rows", [{}, {"by": "k"}, {"window": 7}, {"by": "k", "window": 7}])
def test_tables(library, rows):
    module = importorskip(library)
    columns = {"y": Y, "k": KEYS, "position": WITHIN if "by" in rows else ROWS}
    table = module.table(columns) if library == "pyarrow" else module.DataFrame(columns)
    got, wanted = fit(None, "y", data=table, **rows), fit("position", "y", data=table, **rows)
    for name in ("predict", "residuals", "derivative"):
        values, expected = (getattr(own, name)(data=table) for own in (got, wanted))
        assert type(values) is type(expected)
        assert np.asarray(values) == approx(np.asarray(expected), nan_ok=True)
    assert np.asarray(got.confidence_band(data=table).low) == approx(
        np.asarray(wanted.confidence_band(data=table).low), nan_ok=True
    )


def test_a_table_of_other_rows_has_no_default_positions():
    frame = importorskip("pandas").DataFrame({"y": Y, "k": KEYS}, DAYS)
    with pytest.raises(ValueError, match="60 fitted rows, but data has 10; pass x"):
        fit(None, "y", data=frame).predict(data=frame[-10:])
    with pytest.raises(TypeError, match="pass x, or give all the 60 fitted rows"):
        fit(None, "y", data=frame, by="k").predict(data=frame[-10:])
    windows = fit(None, "y", data=frame, window=7, by="k")
    assert windows.predict(data=frame[-10:]).equals(windows.predict(data=frame)[-10:])


def test_a_dictionary_of_other_rows_and_dask_partitions_have_no_default_positions():
    with pytest.raises(ValueError, match="60 fitted rows, but data has 3; pass x"):
        fit(None, "y", data={"y": Y}).predict(data={"y": Y[:3]})
    frame = importorskip("pandas").DataFrame({"y": Y, "k": KEYS})
    partitions = importorskip("dask.dataframe").from_pandas(frame, npartitions=2)
    for by in (None, "k"):
        with pytest.raises(TypeError, match="a partition does not know its rows' positions"):
            fit(None, "y", data=frame, by=by).predict(data=partitions)


@each_model
@pytest.mark.parametrize("by", [None, KEYS], ids=["one series", "by key"])
def test_windows_that_labels_select_keep_their_own_positions(model, by):
    frame = importorskip("pandas").DataFrame({"a": Y, "b": 2 * Y + W}, DAYS)
    for y in (frame.a, frame):
        fits = model(None, y, window=5, by=by)
        for rows in (np.s_[::-1], np.s_[40:]):
            wanted = fits.residuals(y=y)[rows]
            assert fits.residuals(y=y[rows]) == approx(wanted, nan_ok=True)
    fits, noise = model(None, frame.a, window=5, by=by, weights=W), frame.b
    wanted = fits.prediction_band(weights=noise).low[::-1]
    assert fits.prediction_band(weights=noise[::-1]).low == approx(wanted, nan_ok=True)


@pytest.mark.parametrize("rows", [{}, {"window": 5}, {"window": 5, "only": "slope"}], ids=str)
def test_containers_that_are_not_plain_series(rows):
    pd, pl, pa = map(importorskip, ["pandas", "polars", "pyarrow"])
    wanted = fit(ROWS, Y, **rows).slope
    for y in (pd.array(Y), pd.Index(Y), pd.Series(Y, dtype="Float64"), pa.array(Y), tuple(Y)):
        assert fit(None, y, **rows).slope == approx(wanted, nan_ok=True)
    for frame in (pd.DataFrame({"a": Y, "b": Y}), pl.DataFrame({"a": Y, "b": Y})):
        slopes = fit(None, frame, **rows or {"axis": 0}).slope
        assert slopes[..., 1] == approx(wanted, nan_ok=True)


def test_groups_are_plotted_and_selected_as_if_the_positions_were_a_column():
    table, pyplot = {"y": Y, "k": KEYS, "position": WITHIN}, importorskip("matplotlib.pyplot")
    got, wanted = (fit(x, "y", by="k", data=table) for x in (None, "position"))
    assert got.for_key(1).predict(data=table) == approx(wanted.for_key(1).predict(data=table))
    for pair in [(got, wanted), (got.for_key(1), wanted.for_key(1))]:
        drawn = [own.plot(data=table, ax=pyplot.subplots()[1]).collections for own in pair]
        for ours, theirs in zip(*drawn, strict=True):
            assert np.asarray(ours.get_offsets()) == approx(np.asarray(theirs.get_offsets()))
    pyplot.close("all")


def test_a_time_index_is_not_x_but_may_measure_the_window():
    series = importorskip("pandas").Series(Y, DAYS)
    assert fit(None, series).slope == approx(fit(ROWS, Y).slope)
    assert_same(fit(None, series, window="20D")[30], fit(ROWS, Y, window="20D", on=DAYS)[30])
    assert fit(None, series).residuals(y=series) == approx(fit(ROWS, Y).residuals(ROWS, Y))


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("rows", [{}, {"window": 9}, {"window": 9, "only": "derivative"}])
@each_model
def test_a_cube(is_lazy, rows, model):
    cube = importorskip("xarray").DataArray(CUBE, {"lon": [1, 2, 3]}, ("lat", "time", "lon"))
    if is_lazy:
        importorskip("dask.array")
    fits = model(None, cube.chunk(time=25, lon=2) if is_lazy else cube, axis="time", **rows)
    wanted, x = model(ROWS, CUBE, axis=1, **rows), np.broadcast_to(ROWS[:, None], CUBE.shape)
    slopes = fits.derivative().transpose(*cube.dims)
    assert slopes.values == approx(wanted.derivative(x), nan_ok=True)
    if "only" not in rows:
        left = fits.residuals(y=cube)
        assert left.dims == cube.dims and left.lon.equals(cube.lon)
        assert left.values == approx(wanted.residuals(x, CUBE), nan_ok=True)


def test_files_and_dask_are_loaded_and_a_stream_is_refused(tmp_path):
    frame = importorskip("pandas").DataFrame({"y": Y})
    importorskip("duckdb"), importorskip("pyarrow")
    frame.to_csv(path := tmp_path / "y.csv", index=False)
    partitions = importorskip("dask.dataframe").from_pandas(frame, npartitions=4)
    assert fit(None, "y", data=path).slope == approx(fit(ROWS, Y).slope)
    assert fit(None, partitions.y).slope == approx(fit(ROWS, Y).slope)
    for data in (iter([frame]), partitions):
        with pytest.raises(TypeError, match="a fit with x=None needs all its rows in memory"):
            fit(None, "y", data=data)


@each_model
def test_plots_and_diagnostics_take_the_positions(model):
    got, wanted = model(None, Y), model(ROWS, Y)
    assert got.influence(y=Y).leverage == approx(wanted.influence(ROWS, Y).leverage)
    assert got.durbin_watson(y=Y) == approx(wanted.durbin_watson(ROWS, Y))
    pyplot = importorskip("matplotlib.pyplot")
    for name, given in [("plot", {"y": Y}), ("plot_residuals", {"y": Y})]:
        drawn = [
            getattr(own, name)(x, ax=pyplot.subplots()[1], **given).collections
            for own, x in [(got, None), (wanted, ROWS)]
        ]
        points = [max((own.get_offsets().data for own in marks), key=len) for marks in drawn]
        assert len(points[0]) == N and points[0] == approx(points[1])
    pyplot.close("all")


def test_what_has_no_positions():
    with pytest.raises(TypeError, match="x"):
        fit(ROWS, Y).predict()
    with pytest.raises(TypeError, match="x"):
        fit(None, Y).x_on_y().predict()
    with pytest.raises(ValueError, match="X must have shape"):
        fit_multiple(None, Y)
    with pytest.raises(ValueError, match=r"y has a missing value .*row 4"):
        fit(None, GAPS)
    with pytest.raises(ValueError, match="x is 0 at row 0, outside the domain"):
        fit_curve(None, Y, "power")
