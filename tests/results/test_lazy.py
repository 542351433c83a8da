"""Dask-backed cubes: nothing is read until it is needed, and then once, in little memory."""

import pickle
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from pytest import approx, importorskip

import fastreg
from fastreg import fit, fit_curve, fit_multiple, fit_polynomial

xr, da, dask = importorskip("xarray"), importorskip("dask.array"), importorskip("dask")
TIME = np.arange("2000-01", "2002-01", dtype="M8[M]").astype("M8[ns]")
YEARS = (TIME - TIME[0]) / np.timedelta64(31_557_600, "s")
VALUES = 280 + np.random.default_rng(0).normal(size=(24, 4, 6)) + YEARS[:, None, None]
COORDS = {"time": TIME, "lat": [10, 20, 30, 40]}


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def counted(chunks, values=VALUES, order=("time", "lat", "lon")):
    reads = Counter()

    def read(block, block_id=None):
        reads[block_id] += 1
        return block

    lazy = da.from_array(values, chunks).map_blocks(read, meta=np.empty((0, 0, 0), values.dtype))
    cube = xr.DataArray(lazy, COORDS, ("time", "lat", "lon"), "tas", {"units": "K"})
    return cube.transpose(*order), reads


def least_squares(columns, values=VALUES):
    design, flat = (
        np.column_stack([np.ones(len(values)), *columns]),
        values.reshape(len(values), -1),
    )
    coefficients = np.linalg.lstsq(design, flat)[0]
    return coefficients.reshape(-1, 4, 6), (design @ coefficients).reshape(values.shape)


def in_order(array):
    return array.transpose(..., "lat", "lon").values


@pytest.mark.parametrize("chunks", [(24, 2, 3), (5, 4, 6), (7, 3, 4)])
@pytest.mark.parametrize("order", [("time", "lat", "lon"), ("lon", "time", "lat")])
def test_trends_and_residuals_read_the_source_once(chunks, order, monkeypatch):
    monkeypatch.setattr("fastreg._data.dask_tiles._SMALLEST_BLOCK", 1000)
    cube, reads = counted(chunks, order=order)
    fits = fit(cube.time, cube, axis="time", per="year")
    out = fits.to_xarray().assign(
        left=fits.residuals(cube.time, cube),
        trend=fits.predict(cube.time),
        high=fits.prediction_band(cube.time).high,
    )
    assert isinstance(fits, fastreg.LineFit) and "lazy" in repr(fits) and fits.has_intercept
    assert not reads and all(own.chunks for own in out.values()) and out.left.dims == order
    out, ((_, slopes), fitted_values) = out.compute(), least_squares([YEARS])
    assert set(reads.values()) == {1} and out.lat.values.tolist() == COORDS["lat"]
    assert in_order(out.slope) == approx(slopes) and in_order(out.trend) == approx(fitted_values)
    assert in_order(out.left) == approx(VALUES - fitted_values) and (out.high > out.trend).all()
    assert (out.slope.units, out.intercept.units, out.left.units) == ("K/year", "K", "K")
    assert out.identical(out.assign(fits.compute().to_xarray()))


def test_fields_are_gathered_once_and_then_spare_the_source():
    cube, reads = counted((24, 2, 3))
    years = YEARS.copy()
    fits = fit(years, cube, axis="time")
    years[:] = 0
    (_, slopes), fitted_values = least_squares([YEARS])
    assert type(fits.slope) is np.ndarray and fits.slope == approx(slopes)
    assert fits[1, 2].slope == approx(slopes[1, 2]) and "24 fits" in fits.summary()
    saved = pickle.loads(pickle.dumps(fits))
    assert type(saved) is type(fits.compute()) is fastreg.LineFit and saved.slope == approx(slopes)
    assert type(fits.predict(0)) is np.ndarray and "units" not in fits.to_xarray().slope.attrs
    assert fits.predict(YEARS).compute() == approx(fitted_values) and set(reads.values()) == {1}
    left = saved.residuals(YEARS, cube)
    assert set(reads.values()) == {1} and left.chunks == cube.chunks
    assert left.values == approx(VALUES - fitted_values)


def test_every_model():
    cube, reads = counted((24, 3, 4))
    t, wave = xr.DataArray(YEARS, {"time": TIME}), np.sin(cube.shift(lon=1, fill_value=0))
    data = xr.Dataset({"t": t, "wave": np.cos(9 * t), "tas": cube})
    found = {
        "polynomial": fit_polynomial(t, cube, 2, axis="time", cov="HAC").residuals(t, cube),
        "multiple": fit_multiple(["t", "wave"], "tas", data=data, axis="time").residuals(data=data),
        "curve": fit_curve(t, cube, "exponential", axis="time").residuals(t, cube),
        "one": fit([0, 1], [1, 3]).predict(cube),
        "own": fit_multiple({"wave": wave + t}, cube, axis="time").to_xarray().coef,
        "weighted": fit(t, cube, axis="time", weights=lambda x: 1 + x).to_xarray().slope,
    }
    assert not reads
    assert found["polynomial"].values == approx(VALUES - least_squares([YEARS, YEARS**2])[1])
    waves = least_squares([YEARS, np.cos(9 * YEARS)])[1]
    assert found["multiple"].values == approx(VALUES - waves)
    logs = least_squares([YEARS], np.log(VALUES))[1]
    assert found["curve"].values == approx(VALUES - np.exp(logs))
    assert found["one"].values == approx(1 + 2 * VALUES)
    own = np.polyfit(np.sin(VALUES[:, 3, 4]) + YEARS, VALUES[:, 3, 5], 1)[0]
    assert found["own"].values[3, 5] == approx([own])
    weighted = np.polyfit(YEARS, VALUES[:, 3, 5], 1, w=np.sqrt(1 + YEARS))[0]
    assert found["weighted"].values[3, 5] == approx(weighted)


@pytest.mark.parametrize("order", [("time", "lat", "lon"), ("lat", "lon", "time")])
def test_groups_and_windows(order):
    cube, reads = counted((9, 3, 4), order=order)
    fits = fit(cube.time, cube, by=cube.time.dt.year, per="year")
    slopes, left = (
        fits.to_xarray().slope,
        fits.for_key(cube.time.dt.year).residuals(cube.time, cube),
    )
    later = fits.for_key(2001).predict(cube.time[12:])
    moving = fit(cube.time, cube, window=12, per="year")
    drift, last = moving.to_xarray().slope, moving.residuals(cube.time, cube)
    assert not reads and fits.keys.tolist() == [2000, 2001] and len(fits) == 2
    (_, truth), fitted_values = least_squares([YEARS[12:]], VALUES[12:])
    assert in_order(slopes.sel(year=2001)) == approx(truth) == in_order(drift)[-1]
    assert in_order(left)[12:] == approx(VALUES[12:] - fitted_values) and in_order(later) == approx(
        fitted_values
    )
    assert in_order(last)[-1] == approx((VALUES[12:] - fitted_values)[-1])
    assert fits.slope[1] == approx(truth)


def test_wrong_arguments_are_refused_at_once_and_bad_rows_when_they_are_read():
    values = VALUES.copy()
    values[3, 3, 5] = np.nan
    cube, reads = counted((24, 2, 3), values)
    fits = fit(cube.time, cube, axis="time")
    with pytest.raises(TypeError, match="holds numbers, but the fit was made on dates"):
        fits.predict(xr.DataArray(YEARS, dims="time"))
    with pytest.raises(ValueError, match="same 'lat' coordinates"):
        fits.residuals(cube.time, cube[:, ::-1])
    with pytest.raises(ValueError, match="level must lie"):
        fits.confidence_band(cube.time, 95)
    assert not reads
    with pytest.raises(ValueError, match=r"in block \(0, 1, 1\): y has a missing value"):
        fits.to_xarray().compute()
    assert fit(cube.time, cube, axis="time", nan_policy="omit").to_xarray().n.min() == 23


def test_memory_does_not_grow_with_the_cube(tmp_path):
    importorskip("netCDF4")
    noise = da.random.default_rng(0).normal(size=(24, 700, 500), chunks=(24, 5, 500))
    cube = xr.DataArray(noise + YEARS[:, None, None], {"time": TIME}, ("time", "lat", "lon"))

    def detrend(cube):
        tracemalloc.start()
        fits = fit(cube.time, cube, axis="time", per="year")
        out = fits.to_xarray()[["slope"]].assign(left=fits.residuals(cube.time, cube))
        out.to_netcdf(tmp_path / "out.nc")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    detrend(cube[:, :5])  # so that no import is counted
    small, large = detrend(cube[:, :100]), detrend(cube)
    series = cube[:, -1, -1].values
    with xr.open_dataset(tmp_path / "out.nc") as out:
        left = out.left[:, -1, -1].values
        assert left == approx(series - np.polyval(np.polyfit(YEARS, series, 1), YEARS))
    assert 10 * (large - small) < cube[:, 100:].nbytes
