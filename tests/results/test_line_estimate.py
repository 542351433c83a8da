"""The lines that are not least squares, with each mode, container and method of their result."""

import pickle
import warnings

import numpy as np
import pytest
from awkward import EPOCH_NS, layouts
from hypothesis import given
from many import messy
from numpy.testing import assert_allclose, assert_equal
from pytest import approx, importorskip

import fastreg
from fastreg import FitError, LineEstimate, Status

METHODS = {
    "theil_sen": fastreg.fit_theil_sen,
    "passing_bablok": fastreg.fit_passing_bablok,
    "huber": fastreg.fit_huber,
    "deming": fastreg.fit_deming,
    "york": lambda x, y, **keywords: fastreg.fit_york(x, y, 0.5, 0.8, 0.2, **keywords),
}
RNG, N = np.random.default_rng(29), 60
HOURS = np.cumsum(RNG.integers(1, 48, N))
TIMES = np.datetime64("2024-01-01", "ns") + HOURS.astype("m8[h]")
X = HOURS / 24
YS = X[:, None] * [1, 2, 3] + RNG.standard_t(3, (N, 3))
Y = YS[:, 0].copy()
GAPS = np.where(RNG.random(YS.shape) < 0.1, np.nan, YS)
KEY, NAMES, SIGMA = RNG.choice([*"pqr"], N), ["u", "v", "z"], RNG.uniform(0.5, 1, N)
TABLE = {"t": TIMES, "x": X, "s": SIGMA, "key": KEY, **dict(zip(NAMES, GAPS.T, strict=True))}
OMIT = {"nan_policy": "omit"}


@pytest.fixture(params=METHODS)
def method(request):
    return METHODS[request.param]


def numbers(line):
    """Return every number of a result, along a new last axis."""
    names = "n", "status", "slope", "intercept", "p_value", "slope_stderr", "intercept_stderr"
    names += "tau", "scale", "chi_squared", "chi_squared_p_value"
    fields, intervals = [getattr(line, name) for name in names], line.conf_int(0.9)
    known = [own for own in fields if own is not None]
    return np.stack([*known, *intervals.slope, *intervals.intercept], axis=-1)


def assert_is_fit(entry, method, series, key=None):
    rows = ~np.isnan(GAPS[:, series]) & ((key == KEY) | (key is None))
    assert_equal(numbers(entry), numbers(method(X[rows], GAPS[rows, series])))


def test_along_an_axis_and_by_group(method):
    down, across = method(X, GAPS, axis=0, **OMIT), method(X, GAPS.T.copy(), axis=-1, **OMIT)
    groups, both = method(X, GAPS[:, 1], by=KEY, **OMIT), method(X, GAPS, by=KEY, **OMIT)
    assert (down.shape, groups.keys.tolist(), both.shape) == ((3,), [*"pqr"], (3, 3))
    for k, key in enumerate("pqr"):
        assert_is_fit(down[k], method, k)
        assert_is_fit(across[k], method, k)
        assert_is_fit(groups.for_key(key), method, 1, key)
        assert_is_fit(both[k, 2 - k], method, 2 - k, key)


def test_shapes_with_one_fit_or_none(method):
    assert_equal(numbers(method(X, Y[:, None], axis=0))[0], numbers(method(X, Y)))
    assert_equal(numbers(method(X, Y, by=[7] * N))[0], numbers(method(X, Y)))
    assert numbers(method(X, np.empty((N, 0)), axis=0)).shape[0] == 0
    assert numbers(method([], [], by=[])).shape[0] == 0
    assert method([], np.empty((0, 2)), axis=0).status.tolist() == [Status.TOO_FEW_ROWS] * 2


@pytest.mark.parametrize("name", METHODS)
@given(messy((24, 3)))
def test_each_of_many_messy_fits_is_the_single_fit(name, case):
    x, y, _, options = case
    method, policy = METHODS[name], options["nan_policy"]
    lines = method(x, y, axis=0, nan_policy=policy)
    for k, entry in enumerate(lines):
        with warnings.catch_warnings(action="ignore"):
            try:
                alone = method(x[:, k], y[:, k], nan_policy=policy)
            except FitError:
                assert entry.status and np.isnan([entry.slope, entry.intercept]).all()
            else:
                assert_equal(numbers(entry), numbers(alone))


def test_fits_without_a_line(method):
    with pytest.raises(FitError, match="constant"):
        method([2, 2, 2], [1, 2, 3])
    with pytest.raises(FitError, match="at least 2"):
        method([2, np.nan], [1, 2], **OMIT)
    with pytest.raises(ValueError, match="y has a missing value"):
        method(X, GAPS[:, 0])
    x = [[2, 2, 2], [1, 2, np.nan], [1, np.inf, 3], [1, 2, 4]]
    lines = method(x, [[1, 2, 4]] * 4, axis=1, nan_policy="propagate")
    wanted = Status.CONSTANT_X, Status.MISSING_VALUES, Status.INFINITE_VALUES, Status.OK
    assert lines.status.tolist() == [*wanted] and np.isnan(numbers(lines)[:3, 2:]).all()
    assert_equal(lines.predict(5), [np.nan] * 3 + [5])
    assert "CONSTANT_X" in repr(lines[0]) and "No line" in lines[0].summary()


def test_two_rows(method):
    line = method([1, 3], [2, 8])
    assert (line.slope, line.intercept, line.status) == (3, -1, Status.OK)


def test_masks_and_layouts(method):
    masked = np.ma.array(np.nan_to_num(GAPS[:, 0], nan=np.inf), mask=np.isnan(GAPS[:, 0]))
    assert_is_fit(method(X, masked), method, 0)
    assert_is_fit(method(X, Y, by=np.ma.array(KEY, mask=np.isnan(GAPS[:, 0])))[0], method, 0, "p")
    for y in layouts(GAPS[:, 0]).values():
        assert_is_fit(method(X.tolist(), y, **OMIT), method, 0)


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_threads_change_no_bit_of_a_long_series(method, gaps):
    """Threads gather the parts of a long series, and only the last of these has 64-bit values."""
    rng, n = np.random.default_rng(0), 50_000
    x = rng.integers(0, 10**6, n) + np.where(np.arange(n) > 49_000, 2**53, 0)
    y = np.where(rng.random(n) < gaps, np.nan, x + 1e5 * rng.standard_t(3, n))
    wanted = numbers(method(x[~np.isnan(y)], y[~np.isnan(y)], workers=1))
    assert_equal(numbers(method(x, y, workers=4, **OMIT)), wanted)
    assert_equal(numbers(method(x, np.c_[y, y], axis=0, workers=2, **OMIT))[1], wanted)


def test_threads_change_no_bit_of_many_fits(method):
    rng = np.random.default_rng(0)
    x, keys = rng.normal(size=30_000), rng.integers(0, 200, 30_000)
    y = x + rng.normal(size=len(x))
    assert_equal(*(numbers(method(x, y, by=keys, workers=k)) for k in (1, 5)))


def test_64_bit_integers_keep_every_digit(method):
    ticks = np.round(Y * 100).astype(int)
    line, wanted = method(EPOCH_NS + HOURS, ticks - EPOCH_NS), method(HOURS, ticks)
    assert line.conf_int(0.9).slope == approx(wanted.conf_int(0.9).slope, rel=1e-13)
    left = line.residuals(EPOCH_NS + HOURS, ticks - EPOCH_NS)
    assert left == approx(wanted.residuals(HOURS, ticks), abs=1e-11)


@pytest.mark.parametrize(("per", "hours"), [(None, 24), ("hour", 1), ("week", 168)])
def test_dates_are_counted_in_the_unit(method, per, hours):
    count = (TIMES - np.datetime64(0, "ns")) / np.timedelta64(hours, "h")
    line, wanted = method(TIMES, Y, per=per), method(count, Y)
    assert line.per == (per or "day") and f" per {line.per}" in repr(line)
    assert_allclose(numbers(line), numbers(wanted), 1e-8)
    assert line.predict(TIMES[:3].astype("M8[h]")) == approx(wanted.predict(count[:3]), 1e-8)
    with pytest.raises(TypeError, match="dates"):
        line.predict(3.0)


def test_y_may_hold_dates(method):
    line = method(Y, TIMES)
    wanted = method(Y, (TIMES - np.datetime64(0, "ns")) / np.timedelta64(1, "D"))
    assert_allclose(numbers(line), numbers(wanted), 1e-8)
    assert abs(line.predict(Y[0]) - TIMES[0]) < np.timedelta64(9, "D")


def test_yorks_errors_are_numbers_in_the_unit_of_their_variable():
    with pytest.raises(TypeError, match="sigma_x must be numbers, not durations"):
        fastreg.fit_york(TIMES, Y, np.timedelta64(12, "h"), 1)
    units = importorskip("astropy.units")
    x, y = X * units.m, Y * units.s
    assert fastreg.fit_york(x, y, 2 * units.m, 1).slope == fastreg.fit_york(X, Y, 2, 1).slope
    with pytest.raises(ValueError, match="sigma_x is in 'cm'"):
        fastreg.fit_york(x, y, 2 * units.cm, 1)
    with pytest.raises(ValueError, match="numbers in the unit per"):
        fastreg.fit_york(TIMES, Y, 2 * units.day, 1)
    with pytest.raises(ValueError, match="correlation must be plain numbers"):
        fastreg.fit_york(x, y, 1, 1, 0.5 * units.percent)


def test_yorks_errors_follow_their_rows():
    errors = SIGMA, np.where(np.arange(N) % 9, SIGMA[::-1], np.nan), SIGMA - 0.7
    rows = (KEY == "q") & ~np.isnan(errors[1])
    wanted = numbers(fastreg.fit_york(X[rows], Y[rows], *(own[rows] for own in errors)))
    assert_equal(numbers(fastreg.fit_york(X, YS, *errors, by=KEY, **OMIT)[1, 0]), wanted)
    table = dict(zip("abcxyk", (*errors, X, Y, KEY), strict=True))
    named = fastreg.fit_york(*"xyabc", by="k", data=table, **OMIT)
    assert_equal(numbers(named[1]), wanted)
    assert named.residuals(data=table)[rows] == approx(named[1].residuals(X[rows], Y[rows]))


def in_file(suffix):
    def make(folder):
        importorskip("duckdb"), importorskip("pyarrow")
        getattr(importorskip("polars").DataFrame(TABLE), f"write_{suffix}")(folder / f"t.{suffix}")
        return folder / f"t.{suffix}"

    return make


SOURCES = {
    "dict": lambda _: TABLE,
    "pandas": lambda _: importorskip("pandas").DataFrame(TABLE),
    "polars": lambda _: importorskip("polars").DataFrame(TABLE).fill_nan(None),
    "arrow": lambda _: importorskip("pyarrow").concat_tables(
        importorskip("pyarrow").table(TABLE)[rows] for rows in (np.s_[:25], np.s_[25:])
    ),
    "csv": in_file("csv"),
    "parquet": in_file("parquet"),
}


@pytest.mark.parametrize("source", SOURCES)
def test_tables_and_files(method, source, tmp_path):
    data = SOURCES[source](tmp_path)
    assert_is_fit(method("x", "v", data=data, **OMIT), method, 1)
    assert_is_fit(method("x", NAMES, data=data, axis=0, **OMIT).for_key("z"), method, 2)
    groups = pickle.loads(pickle.dumps(method("x", "v", data=data, by="key", **OMIT)))
    assert_is_fit(groups.for_key("q"), method, 1, "q")
    fitted_values = np.asarray(groups.predict(data=TABLE))
    assert fitted_values[KEY == "q"] == approx(
        groups[1].intercept + groups[1].slope * X[KEY == "q"]
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: iter([TABLE]),
        lambda: importorskip("polars").LazyFrame(TABLE),
        lambda: importorskip("dask.dataframe").from_pandas(SOURCES["pandas"](None), npartitions=2),
    ],
)
def test_streams_are_refused_by_name(make):
    with pytest.raises(TypeError, match="fit_huber needs all its rows in memory"):
        fastreg.fit_huber("x", "s", data=make())


@pytest.mark.parametrize("keyword", ["window", "halflife", "weights", "cov", "intercept", "only"])
def test_the_keywords_of_least_squares_are_refused_by_name(method, keyword):
    with pytest.raises(ValueError, match=f"{keyword}= is not supported with fit_"):
        method(X, Y, **{keyword: 5})
    with pytest.raises(TypeError, match="unexpected keyword argument 'axes'"):
        method(X, Y, axes=0)


def test_rows_that_are_labelled_otherwise_are_refused():
    frame = SOURCES["pandas"](None)
    with pytest.raises(ValueError, match="different pandas indexes"):
        fastreg.fit_york(frame.x, frame.x, 1, frame.s[::-1])


@pytest.fixture(params=[None, {"pixel": 2}, {"time": 25, "pixel": 1}], ids=str)
def cube(request):
    coords = {"time": TIMES, "pixel": [10, 20, 30], "key": ("time", KEY), "x": ("time", X)}
    cube = importorskip("xarray").DataArray(
        GAPS.T, coords, ("pixel", "time"), "heat", {"units": "K"}
    )
    if request.param:
        importorskip("dask.array")
    return cube.chunk(request.param) if request.param else cube


def test_cubes(method, cube):
    lines = method(cube.x, cube, axis="time", **OMIT)
    maps = lines.to_xarray()
    assert bool(maps.slope.chunks) == bool(cube.chunks) and maps.intercept.units == "K"
    assert maps.p_value.sel(pixel=20) == lines.p_value[1] and maps.n.dims == ("pixel",)
    assert_is_fit(lines[1], method, 1)
    assert_is_fit(lines.compute()[2], method, 2)
    assert_is_fit(method(cube.x, cube, by=cube.key, **OMIT)[2, 1], method, 1, "r")
    left = lines.residuals(cube.x, cube).sel(pixel=30)
    assert left.values == approx(lines[2].residuals(X, GAPS[:, 2]), nan_ok=True)
    yearly = method(cube.time, cube, axis="time", per="year", **OMIT).to_xarray()
    assert yearly.slope.units.startswith("K") and "year" in yearly.slope.units


def test_a_lazy_cube_that_is_chunked_two_ways_equals_the_eager_one(method):
    importorskip("dask.array")
    values = GAPS[:, :, None] * [1, 2, 5]
    cube = importorskip("xarray").DataArray(values, {"time": TIMES}, ("time", "lat", "lon"))
    eager, lazy = (
        method(cube.time, own, axis="time", **OMIT) for own in (cube, cube.chunk(lat=2, lon=1))
    )
    assert lazy.to_xarray().compute().identical(eager.to_xarray())
    assert_equal(numbers(pickle.loads(pickle.dumps(lazy))), numbers(eager))


def test_a_lazy_cube_is_not_read_until_a_number_is(method):
    da, reads = importorskip("dask.array"), []
    blocks = da.from_array(YS, (N, 1)).map_blocks(lambda b: reads.append(1) or b, meta=YS[:0, :0])
    lines = method(X, importorskip("xarray").DataArray(blocks, dims=("t", "p")), axis="t")
    slopes = lines.to_xarray().slope
    assert not reads
    assert float(slopes[1]) == method(X, YS[:, 1]).slope
    assert len(reads) == 1


def test_yorks_errors_may_be_lazy_too(cube):
    sigma = abs(cube) / 50 + 0.1
    lines = fastreg.fit_york(cube.x, cube, 0.5, sigma.T, axis="time", **OMIT)
    wanted = fastreg.fit_york(X, GAPS[:, 1], 0.5, abs(GAPS[:, 1]) / 50 + 0.1, **OMIT)
    assert_equal(numbers(lines[1]), numbers(wanted))


def test_dask_arrays(method):
    da = importorskip("dask.array")
    x, y = da.from_array(X, 25), da.from_array(GAPS, (20, 2))
    assert_is_fit(method(x, y[:, 0], **OMIT), method, 0)
    assert_is_fit(method(x, y, axis=0, **OMIT)[2], method, 2)
    assert_is_fit(method(x, y[:, 1], by=KEY, **OMIT)[0], method, 1, "p")
    assert_is_fit(method(x, y, by=KEY, **OMIT)[0, 2], method, 2, "p")


def test_a_part_is_saved_without_the_other_fits_rows():
    lines = fastreg.fit_theil_sen(X, YS, axis=0)
    saved = pickle.dumps(lines[1])
    assert YS[5, 1].tobytes() in saved and YS[5, 0].tobytes() not in saved
    assert_equal(numbers(pickle.loads(saved)), numbers(lines[1]))


def test_each_row_takes_the_fit_of_its_key(method):
    groups = method(X, Y, by=KEY)
    rows = groups.for_key(["r", None, "p", "r"])
    assert_equal(numbers(rows)[[0, 2, 3]], numbers(groups)[[2, 0, 2]])
    assert np.isnan(numbers(rows)[1, 2:]).all() and rows.status[1] == Status.MISSING_VALUES


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_to_frame(method, library):
    importorskip(library)
    groups = method("x", "v", by="key", data=TABLE, **OMIT)
    table = groups.to_frame(library)
    for name in ("n", "slope", "intercept", "p_value"):
        assert_equal(np.array(table[name]), getattr(groups, name))
    assert np.array(table["key"]).tolist() == [*"pqr"] and len(groups[0].to_frame(library)) == 1
    if groups.tau is not None:
        assert_equal(np.array(table["slope_high"]), groups.conf_int().slope.high)


def test_summaries(method):
    table = {"<b>x": X, "y": Y, "key": KEY}
    line, groups = method("<b>x", "y", data=table), method("<b>x", "y", data=table, by="key")
    for report in (line.summary(), groups.summary()):
        assert line.method[:4].title() in report and "<b>x" not in report._repr_html_()
    assert f"{line.conf_int(0.8).slope.low:.5g}"[:-1] in line.summary(0.8)
    assert isinstance(line, LineEstimate) and "shape=(3,)" in repr(groups)


def test_a_summary_has_the_level_of_the_fit():
    line = fastreg.fit_passing_bablok(X, Y, level=0.9)
    assert line.summary() == line.summary(0.9) and "90% low" in line.summary()
    groups = fastreg.fit_theil_sen(X, Y, by=KEY, level=0.9)
    assert "intervals are 90%" in groups.summary()
    with pytest.raises(ValueError, match="for many, call conf_int"):
        groups.summary(0.95)


def test_plots(method):
    pyplot = importorskip("matplotlib.pyplot")
    line = method(X, Y)
    (drawn,) = line.plot(X, Y, ax=pyplot.subplots()[1]).lines
    assert drawn.get_ydata() == approx(line.predict(drawn.get_xdata()))
    assert "R²" not in drawn.axes.get_legend().get_texts()[0].get_text()
    groups = method("t", "v", by="key", data=TABLE, **OMIT)
    assert len(groups.plot(data=TABLE, ax=pyplot.subplots()[1]).lines) == 3
    pyplot.figure(), line.plot(X, Y, residuals=True).figure.canvas.draw()
    pyplot.close("all")


def test_fields_that_a_method_lacks_are_none():
    line = fastreg.fit_theil_sen(X, Y)
    assert line.slope_stderr is line.scale is line.chi_squared is line.chi_squared_p_value is None
    with pytest.raises(AttributeError):
        line.slope = 1
    with pytest.raises(TypeError, match="least-squares"):
        fastreg.compare([line, fastreg.fit(X, Y)])


@pytest.mark.parametrize("name", ["theil_sen", "huber"])
def test_ctrl_c_stops_a_long_fit(python, name):
    done = python(
        "import signal, threading, numpy as np, fastreg\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "x, y = np.random.default_rng(0).random((2, 1_000_000))\n"
        "threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()\n"
        "try:\n"
        f"    while True: fastreg.fit_{name}(x, y, workers=2)\n"
        f"except KeyboardInterrupt: print(fastreg.fit_{name}(x, 2 * x).slope)"
    )
    assert done.stdout == "2.0\n"
