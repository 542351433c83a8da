"""A saved Dataset says what its numbers are."""

import numpy as np
import pytest
from pytest import approx, importorskip

from fastreg import fit, fit_curve, fit_multiple, fit_polynomial

xr = importorskip("xarray")
TIME = np.arange("2000", "2012", dtype="M8[Y]").astype("M8[ns]")
VALUES = 280 + np.random.default_rng(0).normal(size=(12, 3))
CUBE = xr.DataArray(VALUES, {"time": TIME, "lat": [0, 1, 2]}, name="tas", attrs={"units": "K"})
MODELS = {
    "line": fit,
    "polynomial": lambda *a, **k: fit_polynomial(*a, 2, **k),
    "curve": lambda *a, **k: fit_curve(*a, "exponential", **k),
}
ERRORS = [
    ({}, "classical"),
    ({"cov": "HC3"}, "HC3"),
    ({"cov": "HAC"}, "Newey"),
    ({"cluster": np.arange(12) % 4}, "clustered"),
    ({"sigma": 2}, "known errors"),
]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("keywords", "kind"), [*ERRORS, ({"halflife": 5}, "classical")])
def test_every_variable_is_described(model, keywords, kind):
    dataset = MODELS[model](CUBE.time, CUBE, axis="time", **keywords).to_xarray()
    names = [variable.long_name for variable in dataset.values()]
    assert len(set(names)) == len(names) and kind in dataset.standard_errors
    assert dataset.epoch == "1970-01-01"


@pytest.mark.parametrize(("keywords", "kind"), ERRORS)
def test_lazy_fits_are_described_without_being_computed(keywords, kind):
    importorskip("dask")
    fits = fit(CUBE.time, CUBE.chunk(lat=1), axis="time", **keywords)
    lazy, eager = fits.to_xarray(), fit(CUBE.time, CUBE, axis="time", **keywords).to_xarray()
    assert "lazy" in repr(fits) and kind in lazy.p_value.standard_errors
    assert lazy.attrs == eager.attrs and lazy.slope_stderr.attrs == eager.slope_stderr.attrs


@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
def test_the_line_can_be_rebuilt_from_a_saved_file(tmp_path):
    importorskip("netCDF4")
    fit(CUBE.time, CUBE, axis="time", cov="HC1").to_xarray().to_netcdf(tmp_path / "trend.nc")
    with xr.open_dataset(tmp_path / "trend.nc") as saved:
        days = (TIME - np.datetime64(saved.intercept.epoch)) / np.timedelta64(1, "D")
        assert [saved.slope, saved.intercept] == approx(np.polyfit(days, VALUES, 1))
        assert saved.slope.long_name == "slope of tas on time" and saved.slope.units == "K/day"
        assert "HC1" in saved.slope_stderr.standard_errors and "epoch" not in saved.slope.attrs


def test_the_epoch_of_another_calendar_and_of_numbers():
    cftime = importorskip("cftime")
    dates = [cftime.Datetime360Day(1850 + k, 7, 1) for k in range(12)]
    assert fit(dates, VALUES, axis=0).to_xarray().intercept.epoch_calendar == "360_day"
    assert "epoch" not in fit(np.arange(12), VALUES, axis=0).to_xarray().attrs


def test_a_field_says_what_its_model_changes_about_it():
    x, y = np.arange(12), VALUES[:, 0]
    assert "fixed effects" in fit_multiple(x, y, absorb=x % 2).to_xarray().r_squared.long_name
    assert "straightened" in MODELS["curve"](x, y).to_xarray().r_squared.long_name
    assert MODELS["polynomial"](TIME, y).to_xarray().p_values.epoch == "1970-01-01"
