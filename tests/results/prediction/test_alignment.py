"""New values are matched to a fit by name, index and dimension, or refused."""

import numpy as np
import pytest
from pytest import approx

import fastreg
from fastreg import Accumulator, Status, fit, fit_groups, fit_multiple, fit_rolling

pd = pytest.importorskip("pandas")
T = np.arange(6.0)
FRAME = pd.DataFrame({"a": T, "b": 5 * T})


@pytest.fixture(params=["pandas", "polars", "pyarrow", "dict"])
def table(request):
    if request.param == "dict":
        return dict
    library = pytest.importorskip(request.param)
    return getattr(library, "DataFrame", None) or library.table


@pytest.fixture
def xr():
    return pytest.importorskip("xarray")


@pytest.fixture
def cube(xr):
    """Square, so that only names can tell its dimensions apart."""
    slopes = np.arange(1.0, 37).reshape(6, 6)
    return xr.DataArray(T[:, None, None] * slopes, {"t": T, "y": T + 10, "x": T + 20}, name="v")


def test_columns_are_matched_by_name(table):
    whole, turned = table({"a": T, "b": 5 * T}), table({"b": 5 * T, "a": T})
    for fits in (fit(T, whole, axis=0), fit_rolling(T, whole, 2, min_periods=0)[1:]):
        rows = np.s_[-len(fits) :] if fits.shape[1:] else np.s_[:]
        later = table({"b": 5 * T[rows], "a": T[rows]})
        later = later.set_axis(range(6)[rows]) if isinstance(later, pd.DataFrame) else later
        assert (fits.residuals(T[rows], later) == 0).all()
    fits = fit(T, whole, axis=0)
    assert fits.residuals(T, table({"b": 5 * T + 1})).tolist() == [[1]] * 6
    with pytest.raises(ValueError, match="'c' does not pick out one fit"):
        fits.residuals(T, table({"c": T, "a": T}))
    with pytest.raises(ValueError, match="different pandas indexes, columns"):
        fit(whole, turned, axis=0)
    assert fits.to_frame("pandas")["column"].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "function",
    [
        fit,
        fit_multiple,
        fastreg.fit_semi_averages,
        lambda *xy, data: fastreg.fit_polynomial(*xy, 1, data=data),
        lambda *xy, data: fastreg.fit_curve(*xy, fastreg.Transforms(), data=data),
        lambda *xy, data: Accumulator().update(*xy, data=data).result(),
    ],
)
def test_one_fit_takes_its_own_column(table, function):
    data = table({"b": 5 * T, "a": T})
    fitted = function("a", "b", data=data)
    assert fitted.predict(data) == approx(5 * T)
    assert fitted.residuals(data, data) == approx(0 * T, abs=1e-14)
    assert np.ravel(fitted.predict(table({"a": T}))) == approx(5 * T)
    with pytest.raises(ValueError, match="has no column 'a'; it has 'b'"):
        fitted.predict(table({"b": T}))
    with pytest.raises(ValueError, match="like the fit's other variable"):
        fitted.residuals(FRAME.b, FRAME.a)
    assert fitted.predict(FRAME.a.rename("later")) == approx(5 * T)


def test_rows_are_matched_by_index():
    frame = pd.DataFrame({"x": T, "y": T**2, "k": [*"aabbab"]}, index=[*"uvwxyz"])
    turned = frame[::-1]
    for fits in (
        fit_rolling("x", "y", 3, data=frame),
        fit_groups("x", "y", "k", data=frame).for_key(frame.k),
    ):
        wanted = frame.y - (fits.intercept + fits.slope * frame.x)
        assert fits.residuals(turned.x, turned.y) == approx(wanted[::-1].values, nan_ok=True)
        assert fits[2:].predict(frame.x[3:]) == approx((frame.y - wanted)[3:].values)
        with pytest.raises(ValueError, match="different labels"):
            fits.predict(frame.x.reset_index(drop=True))
        with pytest.raises(ValueError, match="different pandas indexes"):
            fits.prediction_band(frame.x, weights=turned.y + 1)
    with pytest.raises(ValueError, match="different pandas indexes"):
        fit_multiple(["x"], "y", data=frame).residuals(frame, turned.y)
    with pytest.raises(ValueError, match="different pandas indexes"):
        fit_multiple({"p": T, "q": T**2}, T).predict({"p": frame.x, "q": turned.x})


def test_one_value_for_each_fit_by_its_label():
    at = pd.Series({"b": 1.0, "a": 2.0})
    groups = fit_groups(np.r_[T, T], np.r_[T, 5 * T], ["a"] * 6 + ["b"] * 6)
    for fits in (fit(T, FRAME, axis=0), groups):
        assert fits.predict(at).tolist() == [5, 2]
        with pytest.raises(ValueError, match="different labels"):
            fits.predict(at.rename({"a": "c"}))
    assert groups.predict(pd.Series([1.0, 2])).tolist() == [1, 10]
    numbered = fit_groups(np.r_[T, T], np.r_[T, 5 * T], np.repeat([0, 1], 6))
    assert numbered[[1, 0]].predict(pd.Series([1.0, 2], index=[0, 1])).tolist() == [5, 2]


@pytest.mark.parametrize(
    ("axis", "every", "each"), [(0, np.s_[:, None], np.s_[None]), (1, np.s_[None], np.s_[:, None])]
)
def test_a_length_never_decides(axis, every, each):
    y, at = np.moveaxis(T[:, None] * [1, 2, 3], 0, axis), np.array([10, 11, 12])
    fits = fit(T, y, axis=axis)
    for call in (
        fits.predict,
        fits.calibrate,
        fits.confidence_band,
        lambda v: fits.residuals(v, 0),
    ):
        with pytest.raises(ValueError, match=r"\[None, :\].*\[:, None\]|\[:, None\].*\[None, :\]"):
            call(at)
    assert fits.predict(at[each]).ravel().tolist() == [10, 22, 36]
    for values in (at[every], at[:2]):
        assert (
            np.moveaxis(fits.predict(values), axis, 0).tolist()
            == np.outer(values, [1, 2, 3]).tolist()
        )
    with pytest.raises(ValueError, match="1-D values lie along the fitted axis"):
        fit_rolling(T, y, 2, axis=axis).predict(at)


def test_one_x_for_all_beside_one_y_for_each():
    fits = fit(T, T[:, None, None] * np.array([[1, 2], [3, 4]]), axis=0)
    assert fits.residuals([1, 2], np.zeros((2, 2))).tolist() == [
        [[-1, -2], [-3, -4]],
        [[-2, -4], [-6, -8]],
    ]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_cube_and_its_transpose(xr, cube, chunked):
    if chunked:
        pytest.importorskip("dask.array")
    other = cube.transpose("x", "t", "y")
    fits = fit(cube.t, cube.chunk(y=4) if chunked else cube, axis="t")
    xr.testing.assert_equal(other - fits.predict(other.t), 0 * other)
    xr.testing.assert_equal(fits.residuals(other.t, other.chunk() if chunked else other), 0 * cube)
    xr.testing.assert_equal(fits.predict(cube.t[2]), cube[2])
    xr.testing.assert_allclose(fits.calibrate(other[:, 3]).x, 3 + 0 * cube[3])
    xr.testing.assert_equal(fits.prediction_band(cube.t, weights=other + 1).low, cube)
    for wrong in (other.isel(x=np.s_[::-1]), other.isel(x=[0]), other.rename(x="lon")):
        with pytest.raises(ValueError, match=r"coordinates|dimension"):
            fits.residuals(cube.t, wrong)
    with pytest.raises(ValueError, match="make it a DataArray too"):
        fits.residuals(np.ones((6, 6, 6)), other)


def test_windows_move_along_the_dimension_of_x(xr, cube):
    windows = fit_rolling(cube.t, cube.T, 2)
    xr.testing.assert_equal(
        windows.to_xarray().slope.isel(t=3, drop=True), cube.T.isel(t=1, drop=True)
    )
    xr.testing.assert_equal(windows.residuals(cube.t, cube).isel(t=[4]), 0 * cube.T.isel(t=[4]))
    with pytest.raises(ValueError, match="axis is the dimension 'x', but x has only"):
        fit_rolling(cube.t, cube.T, 2, axis=0)


def test_a_data_array_in_gives_one_out(xr, cube):
    t, v = cube.t, cube[:, 0, 1].drop_vars(["x", "y"])
    for fitted in (
        fit(t, v),
        fit_multiple(t, v),
        fastreg.fit_polynomial(T, 2 * T, 1),
        fastreg.fit_curve(t, v, fastreg.Transforms()),
        fit_groups(t, v, t > 2).for_key(t > 2),
        fit_rolling(T, 2 * T, None)[[1, 1, 2, 3, 4, 5]],
    ):
        xr.testing.assert_allclose(fitted.predict(t), v)
        xr.testing.assert_allclose(fitted.confidence_band(t).high.isel(t=[3]), v.isel(t=[3]))
        xr.testing.assert_allclose(fitted.residuals(t, v), 0 * v)
    xr.testing.assert_equal(fit(t, v).extrapolates(t + 1), t > 4)
    xr.testing.assert_equal(fit(t, v).residuals(t, cube.T.rename(None)), cube.T - 2 * t)
    xr.testing.assert_equal(cube - fit(T, cube.values, axis=0).predict(t), 0 * cube)
    with pytest.raises(ValueError, match="order counts"):
        fit(T, cube.values, axis=0).residuals(t, cube.T)


def test_dimensions_of_other_names_are_not_paired(xr):
    x, y = xr.DataArray(T, dims="p"), xr.DataArray(T, dims="q")
    for call in (
        fit_multiple,
        fastreg.fit_semi_averages,
        Accumulator().update,
        fit(T, T).residuals,
    ):
        with pytest.raises(ValueError, match="dimension"):
            call(x, y)


def test_a_series_beside_a_cube(cube):
    with pytest.raises(ValueError, match="different pandas indexes, columns or coordinates"):
        fit(pd.Series(T, index=T[::-1]), cube, axis="t")
    assert fit(pd.Series(T), cube, axis="t").slope[0, 1] == 2


def test_predictors_along_a_dimension(xr):
    x = xr.DataArray([T, T**2], {"term": ["p", "q"], "t": T})
    y = 2 * x.sel(term="p", drop=True) + 3 * x.sel(term="q", drop=True)
    for model in (
        fit_multiple(x, y),
        fit_multiple(x.to_dataset("term"), y),
        Accumulator().update(x, y).result(),
    ):
        assert (model.names, model.coef.tolist()) == (["p", "q"], [2, 3])
        for new in (x, x.T, x[::-1], x[::-1].to_dataset("term")):
            xr.testing.assert_allclose(model.predict(new), y)


def test_a_time_coordinate_with_a_zone(xr):
    days = pd.date_range("2024-03-08", periods=6, tz="America/New_York")
    cube = xr.DataArray(FRAME.values, {"t": days, "s": ["a", "b"]})
    hours = (days - days[0]) / pd.Timedelta(hours=1)
    fits = fit(cube.t, cube, axis="t", per="hour")
    assert fits.slope == approx(np.polyfit(hours, FRAME.values, 1)[0])
    assert fits.predict(cube.t).indexes["t"].equals(days)
    windows = fit_rolling(cube.t, cube, 2)
    assert windows.residuals(cube.t, cube)[1:].values == approx(np.zeros((5, 2)), abs=1e-12)


def test_keys_are_matched_by_name(table):
    columns = {"p": np.array([0, 0, 0, 1, 1, 1]), "q": np.array([1, 1, 1, 0, 0, 0])}
    fits = fit_groups(T, T * (1 + columns["p"]), table(columns))
    turned = table({"q": columns["q"], "other": T, "p": columns["p"]})
    for key in (turned, [pd.Series(columns[name], name=name) for name in "qp"]):
        assert fits.for_key(key).slope.tolist() == [1, 1, 1, 2, 2, 2]
    assert fits.for_key({"q": 0, "p": 1}).slope == fits.for_key(fits.keys[1]).slope == 2
    with pytest.raises(ValueError, match="has no column 'q'"):
        fits.for_key(table({"p": columns["p"], "r": columns["q"]}))


@pytest.mark.parametrize("keys", [["a", "b", None], [1.0, 2.0, np.nan], [2**60, 2**60 + 1, None]])
def test_a_row_with_no_key_gets_no_fit(keys):
    by = [keys[k] for k in (0, 0, 2, 1, 1, 2)]
    fits = fit_groups(T, T**2, by, nan_policy="omit")
    rows = fits.for_key(by)
    assert rows.residuals(T, T**2) == approx([0, 0, np.nan, 0, 0, np.nan], nan_ok=True)
    assert (rows.status[2], rows.n[2], fits.for_key(keys[2]).status) == (
        Status.MISSING_VALUES,
        0,
        Status.MISSING_VALUES,
    )


def test_chunks_take_the_first_names_that_come():
    total = Accumulator().update(np.c_[T, T**2], 2 * T + 3 * T**2)
    for names in ("pq", "qp"):
        total.update({name: {"p": T, "q": T**2}[name] for name in names}, 2 * T + 3 * T**2)
    assert total.result().coef == approx([2, 3])


def test_numbered_rows_are_labels_too():
    frame = pd.DataFrame([3 * T, T, 2 * T])
    assert (fit(T, frame.sort_values(5), axis=1).residuals(T, frame) == 0).all()


def test_one_column_beside_many_fits():
    groups = fit_groups("a", "b", T > 2, data=FRAME)
    assert groups.predict(pd.DataFrame({"a": [10, 20]})).tolist() == [[50, 50], [100, 100]]
    assert groups.for_key(T > 2).predict(FRAME[["a"]]).tolist() == FRAME.b.tolist()
    with pytest.raises(ValueError, match="'b', which has a fit of its own"):
        fit(T, FRAME, axis=0).residuals(T, FRAME.b)
    with pytest.raises(ValueError, match="has no column 'a'"):
        fit(FRAME.a, FRAME[["b"]], axis=0).predict(FRAME[["b"]])
    assert fit(T, pd.concat([FRAME.b] * 2, axis=1), axis=0).slope.tolist() == [5, 5]


def test_a_list_of_cubes(cube):
    for other in (cube.T, cube.isel(x=np.s_[::-1])):
        with pytest.raises(ValueError, match="different dimensions or coordinates"):
            fit(T, [cube, other], axis=1)
