"""cftime's calendars, periods, times of day, and the long units of `per`."""

import datetime as dt
import json
import pickle

import numpy as np
import pytest
from pytest import approx, importorskip

from fastreg import Accumulator, fit, fit_formula, fit_multiple, fit_polynomial

STEPS, Y = np.array([0, 1, 2, 5, 9, 20]), np.array([3.0, 1, 4, 1, 5, 9])
SLOPE = np.polyfit(STEPS, Y, 1)[0]
YEAR = {"360_day": 360, "noleap": 365, "365_day": 365, "all_leap": 366, "julian": 365.25}
YEAR |= {"standard": 365.25, "proleptic_gregorian": 365.25}


def dates_of(calendar, start=1):
    first = importorskip("cftime").datetime(start, 2, 28, calendar=calendar)
    return [first + dt.timedelta(400 * int(step)) for step in STEPS]


@pytest.mark.parametrize(("per", "years"), [("month", 1 / 12), ("decade", 10), ("century", 100)])
def test_long_units(per, years):
    line = fit(STEPS.astype("M8[D]"), Y, per=per)
    assert line.slope == approx(SLOPE * 365.25 * years, rel=1e-14)
    assert "centurys" not in line.summary()


@pytest.mark.parametrize("start", [1, 1570, 2300])
@pytest.mark.parametrize("calendar", YEAR)
def test_a_year_is_the_calendars_own(calendar, start):
    dates, rate = dates_of(calendar, start), SLOPE / 400 * YEAR[calendar]
    line = pickle.loads(pickle.dumps(fit(dates, Y, per="year")))
    assert line.slope == approx(rate, rel=1e-13)
    assert line.predict(dates[3]) == approx(np.polyval(np.polyfit(STEPS, Y, 1), 5), rel=1e-13)
    assert fit_multiple({"t": dates}, Y, per="month").coef == approx([rate / 12], rel=1e-13)
    bend = np.polyfit(STEPS, Y, 2)[0] * (YEAR[calendar] / 40) ** 2
    assert fit_polynomial(dates, Y, 2, per="decade").coef[1] == approx(bend, rel=1e-11)
    total = Accumulator(per="year").update(dates[:3], Y[:3])
    total = Accumulator.from_dict(json.loads(json.dumps(total.to_dict()))).update(dates[3:], Y[3:])
    assert total.result().slope == approx(rate, rel=1e-13)


def test_answers_are_in_the_calendar_and_others_are_refused():
    dates = dates_of("360_day")
    line = fit(dates, STEPS)
    assert line.calibrate(5).x == dates[3] and "360_day calendar" in line.summary()
    assert fit(STEPS, dates).predict([9, np.nan]).tolist() == [dates[4], None]
    assert fit([*dates, None], [*Y, 1], nan_policy="omit").n == 6
    assert fit(STEPS, Y, by=[dates[1]] * 3 + [dates[0]] * 3).keys.tolist() == dates[:2]
    for other in (dates_of("noleap"), STEPS.astype("M8[D]")):
        with pytest.raises(TypeError, match="made on dates of the 360_day calendar"):
            line.predict(other)
        with pytest.raises(TypeError, match="360_day calendar in earlier rows"):
            Accumulator().update(dates, Y).update(other, Y)
    with pytest.raises(TypeError, match="mixes the calendars '360_day' and 'noleap'"):
        fit(dates[:3] + dates_of("noleap")[3:], Y)
    with pytest.raises(ValueError, match=r"row 1: 0011-\S+ 00:00:00 comes after 0023-"):
        fit(dates[::-1], Y, window="9D")
    real = fit(dates_of("standard", 2000), STEPS)
    assert real.predict(np.datetime64("2000-02-28") + np.timedelta64(800, "D")) == approx(2)


def test_a_formula_counts_in_the_calendar():
    importorskip("formulaic")
    model = fit_formula("y ~ t", {"t": dates_of("360_day"), "y": Y}, per="year")
    assert model.coef == approx([SLOPE * 360 / 400])


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_model_run_in_a_cube(is_lazy):
    xr, dates = importorskip("xarray"), dates_of("noleap", 1850)
    cube = xr.DataArray(np.c_[Y, 2 * Y], {"time": dates, "lat": [0, 1]}, attrs={"units": "m s-1"})
    cube = cube.chunk(lat=1) if is_lazy and importorskip("dask") else cube
    fits = fit(cube.time, cube, axis="time", per="decade")
    slope, left = fits.to_xarray().slope, fits.residuals(cube.time, cube)
    assert (
        slope.values == approx(SLOPE * 3650 / 400 * np.r_[1, 2]) and slope.units == "m s-1/decade"
    )
    assert left.sel(time="1850").values[0, 0] == approx(Y[0] - np.polyfit(STEPS, Y, 1)[1])
    moving = fit(xr.DataArray(STEPS, {"time": dates}), cube, window="1700D")
    assert moving.to_xarray().n.values[:, 0].tolist() == [1, 2, 3, 3, 2, 1]
    assert moving.residuals(STEPS, cube).time.equals(cube.time)
    terms = fit_polynomial(cube.time, cube, 2, axis="time", per="year").to_xarray()
    assert terms.coef_units.values.tolist() == ["m s-1/year", "m s-1/year^2"]


@pytest.mark.parametrize("freq", ["Y", "Q-MAR", "M", "W", "D", "h", "15min"])
def test_a_period_stands_for_its_start(freq):
    pd = importorskip("pandas")
    periods = pd.period_range("2019-12-30", periods=21, freq=freq)[STEPS]
    days = ((periods.to_timestamp() - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
    slope = np.polyfit(days - days[0], Y, 1)[0]
    for held in (periods, pd.Series(periods), list(periods), periods.astype("category")):
        assert fit(held, Y).slope == approx(slope, rel=1e-8)
    frame = pd.DataFrame({"y": Y}, periods.rename("when"))
    line = fit("when", "y", data=frame)
    assert line.predict(data=frame).iloc[2] == approx(line.predict(periods[2]))
    assert line.predict(periods[2]) == approx(Y.mean() + slope * (days[2] - days.mean()))
    assert fit(pd.Series([*periods, pd.NaT]), [*Y, 0], nan_policy="omit").slope == approx(slope)


def test_periods_before_timestamps_and_as_an_index():
    pd = importorskip("pandas")
    days = pd.period_range("1200-01-01", periods=21, freq="D")[STEPS]
    assert fit(days, Y).slope == approx(SLOPE)
    assert fit(STEPS, pd.Series(Y, days), window="4D").n.tolist() == [1, 2, 3, 2, 1, 1]


TIMES = [dt.time(8 + k // 4, 15 * (k % 4), 0, 250) for k in STEPS.tolist()]


@pytest.mark.parametrize(
    "hold",
    [
        list,
        lambda times: importorskip("pandas").Series(times),
        lambda times: importorskip("polars").Series(times),
        lambda times: importorskip("pyarrow").array(times),
        lambda times: importorskip("pyarrow").array(times).cast("time32[s]", safe=False),
    ],
)
def test_times_of_day(hold):
    line = fit(hold([*TIMES, None]), [*Y, 0], per="hour", nan_policy="omit")
    assert line.slope == approx(4 * SLOPE, rel=1e-13) and line.n == 6
    assert line.predict(dt.time(8, 30)) == approx(np.polyval(np.polyfit(STEPS, Y, 1), 2))
    keys = fit(STEPS, Y, by=hold([dt.time(9), dt.time(7)] * 3)).keys
    assert keys.tolist() == [dt.time(7), dt.time(9)]


def test_a_time_of_day_with_a_zone_is_refused():
    with pytest.raises(TypeError, match="times of day with a time zone"):
        fit([time.replace(tzinfo=dt.UTC) for time in TIMES], Y)
