"""Every model along an axis and by group, through the containers that users hold."""

import pickle

import numpy as np
import pytest
from oracle import exact_model, exact_powers, model_digits
from pytest import approx

from fastreg import Status, fit, fit_curve, fit_multiple, fit_polynomial

pd = pytest.importorskip("pandas")

RNG, N = np.random.default_rng(3), 90
TIMES = np.datetime64("2024-01-01", "us") + np.cumsum(RNG.integers(1, 99, N)).astype("m8[h]")
A, B, W = RNG.uniform(1, 2, (3, N))
YS = np.exp(0.5 * A - B + 0.1 * RNG.normal(size=(3, N))).T
YS[RNG.random(YS.shape) < 0.1] = np.nan
KEY, NAMES = RNG.choice([*"pqr"], N), ["u", "v", "z"]
TABLE = {"t": TIMES, "a": A, "b": B, "w": W, "key": KEY, **dict(zip(NAMES, YS.T, strict=True))}
FRAME = pd.DataFrame(TABLE)
DAYS = TIMES.view(np.int64).tolist(), 86_400_000_000

# Each has its call, its predictors' names, and its exact columns on some rows.
MODELS = {
    "line": (fit, "a", lambda rows: [A[rows]]),
    "multiple": (
        fit_multiple,
        ["t", "b"],
        lambda rows: [(np.array(DAYS[0])[rows].tolist(), DAYS[1]), B[rows]],
    ),
    "polynomial": (
        lambda x, y, **options: fit_polynomial(x, y, 3, **options),
        "a",
        lambda rows: exact_powers(A[rows], 3),
    ),
    "curve": (
        lambda x, y, **options: fit_curve(x, y, "power", **options),
        "a",
        lambda rows: [np.log(A[rows])],
    ),
}
models = pytest.mark.parametrize("model", MODELS)
OMIT = {"nan_policy": "omit"}


def assert_exact(model, entry, series, key=None):
    rows = ~np.isnan(YS[:, series]) & ((key == KEY) | (key is None))
    y = np.log(YS[rows, series]) if model == "curve" else YS[rows, series]
    true = exact_model(MODELS[model][2](rows), y, W[rows])
    entry = getattr(entry, "line", entry)
    assert entry.n == rows.sum() and entry.sse == approx(float(true.sse), rel=1e-10, abs=0)
    if model in ("line", "curve"):
        assert (entry.intercept, entry.slope) == approx([*map(float, true.estimates)], rel=1e-11)
    else:
        assert min(model_digits(entry, true)) >= 10


def in_file(suffix):
    def make(folder):
        pytest.importorskip("duckdb"), pytest.importorskip("pyarrow")
        for k, part in enumerate([FRAME[:40], FRAME[40:]]):
            path = folder / f"{k}.{suffix}"
            part.to_csv(path, index=False) if suffix == "csv" else part.to_parquet(path)
        return str(folder / f"*.{suffix}")

    return make


def in_units(folder):
    """Each part stores its times in another unit."""
    parts = zip(np.array_split(np.arange(N), 3), ["h", "ns", "s"], strict=True)
    return (
        {
            name: column[rows]
            for name, column in (TABLE | {"t": TIMES.astype(f"M8[{unit}]")}).items()
        }
        for rows, unit in parts
    )


SOURCES = {
    "pandas": lambda _: FRAME,
    "polars": lambda _: pytest.importorskip("polars").DataFrame(TABLE),
    "lazy": lambda _: pytest.importorskip("polars").LazyFrame(TABLE),
    "arrow": lambda _: pytest.importorskip("pyarrow").table(TABLE),
    "frames": lambda _: (FRAME[k : k + 7] for k in range(0, N, 7)),
    "units": in_units,
    "dask": lambda _: pytest.importorskip("dask.dataframe").from_pandas(FRAME, npartitions=11),
    "csv": in_file("csv"),
    "parquet": in_file("parquet"),
}


@models
@pytest.mark.parametrize("source", SOURCES)
def test_tables_and_streams(model, source, tmp_path):
    def fitted(y, **rows):
        call, x, _ = MODELS[model]
        result = call(x, y, data=SOURCES[source](tmp_path), weights="w", **rows, **OMIT)
        return pickle.loads(pickle.dumps(result))

    assert_exact(model, fitted("v"), 1)
    series, groups, both = fitted(NAMES, axis=0), fitted("v", by="key"), fitted(NAMES, by="key")
    assert (series.shape, groups.keys.tolist(), both.shape) == ((3,), [*"pqr"], (3, 3))
    assert_exact(model, series[2], 2)
    assert_exact(model, groups.for_key("q"), 1, "q")
    assert_exact(model, both.for_key("r")[0], 0, "r")
    table = both.to_frame("pandas")
    assert table[["key", "column"]].to_numpy().tolist() == [[k, n] for k in "pqr" for n in NAMES]
    assert table["n"].tolist() == both.n.ravel().tolist()


def test_a_polynomial_in_times_of_different_units():
    wanted = exact_model([([v**k for v in DAYS[0]], DAYS[1] ** k) for k in (1, 2, 3)], B)
    model = fit_polynomial("t", "b", 3, data=in_units(None))
    assert min(model_digits(model, wanted)) >= 13
    assert model.extrapolates(TIMES[[0, -1]] + np.timedelta64(1, "ns")).tolist() == [False, True]


def test_a_streamed_curve_keeps_the_range_of_x():
    curve = fit_curve("a", "b", "reciprocal", data=SOURCES["frames"](None))
    assert curve.extrapolates([A.min(), A.max(), 0.99, 2.01]).tolist() == [False, False, True, True]


def test_a_fault_in_a_later_part_has_its_own_row():
    frame = FRAME.assign(u=A, v=np.where(np.arange(N) == 50, np.nan, B))
    with pytest.raises(ValueError, match=r"missing value .* at index \(50, 1\)"):
        fit_multiple(["a", "b"], ["u", "v"], axis=0, data=iter([frame[:45], frame[45:]]))


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_frame_has_a_row_for_each_fit(library):
    pytest.importorskip(library)
    data = FRAME.rename(columns={"a": "n", "key": "status"})
    fits = fit_multiple(["n", "b"], "u", by="status", data=data, **OMIT)
    table = fits.to_frame(library)
    names = table.column_names if library == "pyarrow" else list(table.columns)
    assert names[:8] == [
        *("status_key", "n", "intercept", "intercept_stderr"),
        *("coef_n", "stderr_n", "coef_b", "stderr_b"),
    ]
    assert np.array(table["stderr_b"]).tolist() == fits.coef_stderr[:, 1].tolist()
    assert np.array(table["status"]).tolist() == ["OK"] * 3


def test_new_frames_are_matched_by_name():
    fits = fit_multiple(["a", "b"], NAMES, axis=0, data=FRAME, **OMIT)
    left = fits.residuals(FRAME[["b", "a"]], FRAME[["z", "u"]])
    alone = fit_multiple(["a", "b"], "z", data=FRAME, **OMIT)
    assert left[:, 0] == approx(alone.residuals(FRAME, FRAME.z), nan_ok=True)
    groups = fit_multiple(["a", "b"], NAMES, by="key", data=FRAME, **OMIT)
    left = groups.for_key(FRAME.key).residuals(FRAME, FRAME[["z", "u"]])
    rows = FRAME[KEY == "q"]
    alone = fit_multiple(["a", "b"], "z", data=rows, **OMIT)
    assert left[KEY == "q", 0] == approx(alone.residuals(rows, rows.z), nan_ok=True)


def test_rows_that_are_labelled_otherwise_are_refused():
    turned = FRAME[::-1]
    for call in (
        lambda: fit_multiple(turned[["a", "b"]], FRAME[NAMES], axis=0, **OMIT),
        lambda: fit_multiple(FRAME[["a", "b"]], FRAME[NAMES], by=turned.key, **OMIT),
        lambda: fit_polynomial(A, FRAME[NAMES], 2, by=turned.key, **OMIT),
    ):
        with pytest.raises(ValueError, match="different pandas indexes"):
            call()


def test_masked_keys_and_values():
    by = np.ma.array((KEY == "p").astype(int), mask=KEY == "r")
    y = np.ma.array(np.where((KEY == "r")[:, None], np.inf, YS), mask=np.isnan(YS))
    fits = fit_polynomial(A, y, 3, by=by, weights=W)
    assert_exact("polynomial", fits[0, 2], 2, "q")


@pytest.fixture(params=[None, {"pixel": 2}, {"time": 25, "pixel": 1}], ids=str)
def cube(request):
    xr = pytest.importorskip("xarray")
    times = TIMES.astype("M8[ns]")  # older xarray warns of any other unit
    variables = {name: ("time", TABLE[name]) for name in "abw"} | {"t": ("time", times)}
    coords = {"time": times, "pixel": [10, 20, 30], "key": ("time", KEY)}
    data = xr.Dataset(variables | {"y": (("pixel", "time"), YS.T)}, coords)
    if request.param:
        pytest.importorskip("dask.array")
        data["y"] = data.y.chunk(request.param)
    return data


@models
def test_cubes(cube, model):
    call, x, _ = MODELS[model]
    series = call(x, "y", data=cube, axis="time", weights="w", **OMIT)
    assert_exact(model, series[1], 1)
    assert series.to_xarray().n.sel(pixel=20) == series.n[1]
    both = call(cube[x], cube.y, by=cube.key, weights=cube.w, **OMIT)
    assert_exact(model, both[2, 1], 1, "r")
    assert both.to_xarray().n.sel(key="r", pixel=20) == both.n[2, 1]
    for fits in (series, both.for_key(cube.key)):
        left = fits.residuals(cube[x], cube.y.T)
        assert set(left.dims) == {"pixel", "time"} and (left.time == cube.time).all()
    rows = KEY == "r"
    wanted = both[2, 1].residuals(cube[x].isel(time=rows), YS[rows, 1])
    assert left.sel(pixel=20).values[rows] == approx(np.asarray(wanted), nan_ok=True)


def test_predictors_along_a_dimension_of_their_own(cube):
    factors = cube[["a", "b"]].to_dataarray("factor")
    fits = fit_multiple(factors, cube.y, axis="time", **OMIT)
    rows = ~np.isnan(YS[:, 2])
    assert min(model_digits(fits[2], exact_model([A[rows], B[rows]], YS[rows, 2]))) >= 11
    assert fits.to_xarray().coef.sel(pixel=30, term="b") == fits.coef[2, 1]
    fitted_values = fits.predict(factors[::-1].T)
    assert fitted_values.sel(pixel=30).values == approx(fits[2].predict(np.c_[A, B]))
    own = factors * cube.pixel
    assert fit_multiple(own, cube.y, axis="time", **OMIT).coef[2] == approx(fits.coef[2] / 30)
    with pytest.raises(ValueError, match="same coordinates"):
        fit_multiple(factors, cube.y, by=cube.key[::-1], **OMIT)
    with pytest.raises(ValueError, match="but by has only"):
        fit_multiple(factors, cube.y, axis="time", by=cube.pixel, **OMIT)


@models
def test_dask_arrays(model):
    da = pytest.importorskip("dask.array")
    call, names, _ = MODELS[model]
    x = {n: da.from_array(TABLE[n], 20) for n in names} if model == "multiple" else A
    y = da.from_array(np.tile(YS, 7), (30, 9))
    series = call(x, y, axis=0, weights=W, **OMIT)
    assert_exact(model, series[20], 2)
    assert_exact(model, call(x, y.T, axis=1, by=KEY, weights=W, **OMIT)[0, 19], 1, "p")
    assert_exact(model, call(x, y[:, 0], by=KEY, weights=W, **OMIT)[1], 0, "q")


def test_a_dask_matrix_and_blocks_that_share_a_design():
    da = pytest.importorskip("dask.array")
    x, y = np.c_[A, B], RNG.normal(size=(N, 32))
    wanted = np.linalg.lstsq(np.c_[x, np.ones(N)], y)[0][:2].T
    fits = fit_multiple(da.from_array(x, (40, 1)), da.from_array(y, (N, 16)), axis=0)
    assert fits.coef == approx(wanted) and len(pickle.dumps(fits)) < 8000
    y[0, 31] = np.nan
    fits = fit_multiple(x, da.from_array(y, (N, 16)), axis=0, nan_policy="propagate")
    assert fits.coef[:31] == approx(wanted[:31]) and fits.status[31] == Status.MISSING_VALUES


T, BY = np.arange(6.0), pd.Series([*"aaabbb"])
PAIR, MIXED = pd.DataFrame({"y": T**2, "z": -T}), [0, 3, 1, 4, 2, 5]


def test_dask_by_group_keeps_labels():
    da = pytest.importorskip("dask.array")
    with pytest.raises(ValueError, match="different pandas indexes"):
        fit(pd.Series(T), da.from_array(PAIR.to_numpy(), 3), by=BY.iloc[MIXED])
    fits = fit(da.from_array(T, 3), PAIR, by=BY)
    assert fits.for_key("a").residuals(T, PAIR[["z", "y"]])[1] == approx([0, -2 / 3])
    with pytest.raises(ValueError, match="has 1 rows"):
        fit_multiple([[1, 2]], da.from_array(PAIR.to_numpy(), 3), axis=0)


def test_one_predictor_takes_new_values_as_it_was_given():
    at, fitted_values = np.array([10.0, 20]), [[59 / 3, 194 / 3], [119 / 3, 434 / 3]]
    assert fit_multiple(T, PAIR.y, by=BY).predict(at[:, None]) == approx(np.array(fitted_values))
    matrix = fit_multiple(T[:, None], PAIR.y, by=BY)
    assert matrix.predict(at[:, None]) == approx(np.diag(fitted_values))
    assert matrix.predict(at[:, None, None]) == approx(np.array(fitted_values))
    assert matrix.for_key(BY).residuals(T[:, None], PAIR.y) == approx(np.tile([1, -2, 1], 2) / 3)


def test_each_row_of_groups_and_series_is_found_by_its_labels():
    across = pd.DataFrame(np.outer([1, 2, 3], T), index=[2, 1, 0])
    rows = fit(T, across, axis=1, by=BY).for_key(BY)
    assert abs(rows.residuals(T, across[::-1])).max() == 0
    assert dict(rows.to_frame()["slope"].groupby(level=0).max()) == {2: 1, 1: 2, 0: 3}
    cube = fit(T, PAIR.to_numpy()[..., None], by=BY).for_key(BY.iloc[MIXED])
    assert cube.predict(pd.Series(T))[:, 0, 0] == approx(T**2 - np.tile([1, -2, 1], 2) / 3)


def test_a_series_faces_the_groups_or_the_columns_by_its_index():
    fits = fit(T, PAIR, by=BY)
    for_each_group, for_each_column = pd.Series({"b": 9, "a": 0}), pd.Series({"z": 9, "y": 0})
    assert fits.predict(for_each_group) == approx(np.array([[170 / 3, -9], [-1 / 3, 0]]))
    assert fits.predict(for_each_column) == approx(np.array([[-9, -1 / 3], [-9, -46 / 3]]))
    with pytest.raises(ValueError, match="does not pick out one fit"):
        fits.predict(pd.Series({"q": 0, "r": 1}))
    with pytest.raises(ValueError, match="could be the groups' keys or the series' names"):
        fit(T, PAIR.set_axis([*"ab"], axis=1), by=BY).predict(for_each_group)


def test_indexing_groups_and_series_keeps_their_labels():
    fits = fit_polynomial(T, PAIR, 1, by=BY)
    assert fits[0, [1, 0]].residuals(T, PAIR)[1] == approx([-2 / 3, 0])
    assert fits[[1, 0], 1].keys.tolist() == [*"ba"] and fits[:, 0][1:].keys.tolist() == ["b"]
    assert fits[:, 0].for_key(BY).coef[:, 0] == approx([2, 2, 2, 8, 8, 8])
    assert fits[np.array(1)].coef[:, 0] == approx([8, -1])


def test_the_parts_of_a_stream_must_hold_the_same_series():
    xr = pytest.importorskip("xarray")
    part = xr.Dataset({"x": ("t", T[:3]), "y": (("t", "s"), np.outer(T[:3], [1, 2, 3]))})
    part = part.assign_coords(s=[*"pqr"])
    fits = fit("x", "y", data=iter([part, part.transpose()]), axis="t")
    assert fits.to_xarray().slope.sel(s="r") == 3 and fits.n.tolist() == [6] * 3
    with pytest.raises(ValueError, match="other names or another order"):
        fit("x", "y", data=iter([part, part.isel(s=[2, 1, 0])]), axis=0)
    with pytest.raises(ValueError, match="x has only"):
        fit("x", "y", data=iter([part.transpose("s", "t")]), axis=0)
    with pytest.raises(ValueError, match="follow each other along axis 0"):
        fit("x", "y", data=iter([part.transpose("s", "t")]), axis=1)
    with pytest.raises(ValueError, match="must have a key for each row"):
        fit(part.x, part.y, by=part.y > 0)


def test_a_key_named_like_a_field_in_xarray():
    pytest.importorskip("xarray")
    curves = fit_curve(T, 2**T, "exponential", by=BY.rename("a"))
    assert curves.to_xarray().a.sel(a_key="b") == approx(1)
