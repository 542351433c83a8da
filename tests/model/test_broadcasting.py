import pickle

import numpy as np
import pytest
from awkward import assert_same
from pytest import approx

from fastreg import Accumulator, fit, fit_groups, fit_polynomial, fit_rolling

xr = pytest.importorskip("xarray")
TIME = np.arange("2000-01", "2002-01", dtype="M8[M]").astype("M8[ns]")
VALUES = np.random.default_rng(0).normal(size=(3, 24, 4))
VALUES[1, :5, 2] = VALUES[0, :, 0] = np.nan
CUBE = xr.DataArray(
    VALUES,
    {
        "lat": ("lat", [10, 20, 30], {"units": "degrees_north"}),
        "time": TIME,
        "area": (("lat", "lon"), np.arange(12).reshape(3, 4)),
        "height": 2.0,
    },
    ("lat", "time", "lon"),
    name="sst",
)
OPTIONS = {"per": "year", "nan_policy": "omit"}


@pytest.mark.parametrize("chunks", [None, {"lat": 2, "lon": 3}, {"time": 5}])
def test_a_trend_for_each_pixel(chunks):
    if chunks:
        pytest.importorskip("dask.array")
    cube = CUBE.chunk(chunks) if chunks else CUBE
    fits = fit(cube.time, cube, axis="time", **OPTIONS)
    trends = pickle.loads(pickle.dumps(fits)).to_xarray()
    xr.testing.assert_identical(
        trends.drop_attrs(deep=False).coords, CUBE.isel(time=0, drop=True).coords
    )
    pixel, wanted = trends.sel(lat=20, lon=2), fit(TIME[5:], VALUES[1, 5:, 2], per="year")
    assert (pixel.n, trends.n[0, 0], trends.n[2, 2], trends.attrs["per"]) == (19, 0, 24, "year")
    assert [pixel.slope, pixel.slope_stderr] == approx([wanted.slope, wanted.slope_stderr])
    assert "sst on time" in fits.summary()
    xr.testing.assert_identical(fits[1:, 2].to_xarray(), trends.isel(lat=np.s_[1:], lon=2))


def test_dimensions_are_matched_by_name():
    x = (CUBE**2).transpose("lon", "lat", "time").rename("x")
    weights = xr.DataArray(np.arange(1, 25), dims="time")
    wanted = fit(VALUES**2, VALUES, axis=1, weights=weights.values, nan_policy="omit")
    assert_same(fit(x, CUBE, axis="time", weights=weights, nan_policy="omit"), wanted)
    dataset = xr.Dataset({"x": x, "y": CUBE, "w": weights})
    assert_same(fit("x", "y", data=dataset, axis="time", weights="w", nan_policy="omit"), wanted)


def test_residuals_match_dimensions_by_name():
    fits = fit(CUBE.time, CUBE, axis="time", **OPTIONS)
    wanted = fits.residuals(TIME, VALUES)
    assert fits.residuals(CUBE.time, CUBE.transpose("lon", "time", "lat")).values == approx(
        wanted, nan_ok=True
    )


def test_rolling_and_groups():
    windows = fit_rolling(CUBE.time, CUBE, 6, axis="time", **OPTIONS).to_xarray()
    assert windows.slope.dims == CUBE.dims and windows.time.equals(CUBE.time)
    groups = fit_groups([1, 2, 1, 2], [1, 2, 1, 3], {"shop": [*"aabb"]}).to_xarray()
    assert groups.slope.sel(shop="b") == 2
    assert fit(CUBE.time, CUBE[2, :, 2], axis="time").to_xarray().n == 24


def test_errors():
    with pytest.raises(ValueError, match="axis is 'day', but the dimensions are 'lat', 'time'"):
        fit(CUBE.time, CUBE, axis="day")
    with pytest.raises(ValueError, match="must have the same coordinates"):
        fit(CUBE.time[::-1], CUBE, axis="time")
    with pytest.raises(TypeError, match="only xarray input has named dimensions"):
        fit(TIME, VALUES, axis="time")
    with pytest.raises(ValueError, match="not all the input's dimensions have names"):
        fit(CUBE.time, VALUES, axis="time")
    with pytest.raises(ValueError, match="name one to fit along with axis="):
        fit(CUBE.time, CUBE)


def test_coordinates_are_checked_everywhere():
    t, v = CUBE.time, CUBE[2, ::-1, 2]
    for call in (
        lambda: fit_polynomial(t, v, 1),
        lambda: fit_groups(v, v, t),
        lambda: Accumulator().update(t, v),
        lambda: fit(t, CUBE, axis="time", **OPTIONS).residuals(t, CUBE[::-1]),
        lambda: fit(t, CUBE, axis="time", **OPTIONS).residuals(t, CUBE[:, ::-1]),
    ):
        with pytest.raises(ValueError, match="coordinates"):
            call()


def test_stacked_dimensions():
    stacked = CUBE.drop_vars("area").stack(pixel=["lat", "lon"])
    fits = fit(stacked.time, stacked, axis="time", **OPTIONS)
    assert fits.to_xarray().unstack().n.sel(lat=20, lon=2) == 19
