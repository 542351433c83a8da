"""Dates and durations."""

import datetime as dt

import numpy as np
import pytest
from awkward import EPOCH_NS, assert_same, layouts
from pytest import approx

from fastreg import fit

DAYS = np.array(["2024-01-01", "2024-01-02", "2024-01-04", "2024-01-08"], "M8[D]")
Y = np.array([0.0, 1, 3, 7])


@pytest.mark.parametrize("unit", ["D", "h", "15m", "s", "ms", "us", "ns"])
@pytest.mark.parametrize(
    ("per", "days"), [("second", 1 / 86400), ("hour", 1 / 24), ("week", 7), ("year", 365.25)]
)
def test_the_slope_is_per_the_unit_asked_for(unit, per, days):
    line = fit(DAYS.astype(f"M8[{unit}]"), Y, per=per)
    assert (line.slope, line.intercept, line.per) == (days, -19723, per)
    assert f"per {per}" in repr(line)
    assert line.intercept + line.slope * line.x_mean == approx(line.y_mean)


def test_every_field_counts_time_in_days():
    y = [1, 0, 4, 6]
    assert_same(fit(DAYS.astype("M8[ns]"), y), fit(DAYS.astype(float), y), rtol=1e-14)
    assert fit([1, 2], [1, 3]).per is None


def test_layouts():
    for dates in layouts(DAYS.astype("M8[s]")).values():
        assert fit(dates, Y).slope == 1
        assert fit(dates, Y).predict(dates) == approx(Y)


@pytest.mark.parametrize("unit", ["M", "3M", "Y"])
def test_months_and_years_have_their_calendar_lengths(unit):
    ticks = np.arange(-30_000, 30_000, 7).astype(f"M8[{unit}]")
    line = fit(ticks, ticks.astype("M8[D]").astype(float))
    assert (line.slope, line.intercept, line.sse) == (1, 0, 0)


@pytest.mark.parametrize("row", [0, 1])
@pytest.mark.parametrize("unit", ["D", "ns"])
def test_nat_is_missing(path, unit, row):
    dates = (DAYS[0] + np.arange(4).astype("m8[D]")).astype(f"M8[{unit}]")
    dates[row] = "NaT"
    line = fit(dates, range(4), nan_policy="omit")
    assert (line.slope, line.n) == (1, 3)
    assert np.isnan(line.predict(dates)[row])
    with pytest.raises(ValueError, match=f"x has a missing .* row {row}"):
        fit(dates, range(4))


def test_predict_takes_times_of_any_unit():
    for fitted in ("D", "ns"):
        line = fit(DAYS.astype(f"M8[{fitted}]"), Y)
        assert line.predict(np.datetime64("2024-01-11")) == approx(10, abs=1e-13)
        assert line.predict(np.datetime64("2024-01-11T12", "ns")) == approx(10.5, abs=1e-13)
        assert line.predict(np.datetime64("2024-02")) == approx(31, abs=1e-13)
        assert line.predict(dt.date(3024, 1, 1)) == approx(365_242)
    with pytest.raises(TypeError, match="x holds numbers, but the fit was made on dates"):
        line.predict(3.0)
    with pytest.raises(TypeError, match="x holds dates, but the fit was made on numbers"):
        fit(Y, Y).predict(DAYS)


@pytest.mark.parametrize("dtype", ["i8", "M8[ns]"])
def test_predict_keeps_nanoseconds(dtype):
    x = (EPOCH_NS + np.array([0, 1, 3, 7])).astype(dtype)
    assert fit(x, Y).predict(x) == approx(Y, abs=1e-14)
    assert fit(Y, x).residuals(Y, x) == approx(0, abs=1e-14)


def test_durations():
    assert fit(DAYS - DAYS[0], Y, per="week").slope == 7
    assert fit([dt.timedelta(hours=h) for h in Y], Y).slope == 24
    with pytest.raises(TypeError, match="x holds durations with no unit"):
        fit(np.arange(4).astype("m8"), Y)


def test_y_may_be_a_time():
    line = fit(Y, DAYS.astype("M8[s]"), per="hour")
    assert line.slope == 24
    assert line.predict(2.5) == np.datetime64("2024-01-03T12")
    assert np.isnat(line.predict([np.nan, 1e30])).all()
    assert line.residuals(0, DAYS[1]) == approx(24)


def test_python_dates_and_time_zones():
    assert fit(DAYS.tolist(), Y).slope == 1
    zones = [dt.timezone(dt.timedelta(hours=h)) for h in (0, 5, -3, 1)]
    noon = [dt.datetime.combine(day, dt.time(12), dt.UTC) for day in DAYS.tolist()]
    assert fit([t.astimezone(z) for t, z in zip(noon, zones, strict=True)], Y).sse == 0
    with pytest.raises(TypeError, match="x mixes times with and without a time zone"):
        fit([noon[0], dt.datetime(2024, 1, 1)], [1, 2])
    with pytest.raises(TypeError, match="x mixes dates and numbers"):
        fit([noon[0], 3], [1, 2])


def test_pandas_times():
    pd = pytest.importorskip("pandas")
    utc = pd.Series(DAYS.astype("M8[ns]")).dt.tz_localize("UTC")
    local = utc.dt.tz_convert(dt.timezone(dt.timedelta(hours=9)))
    for x in (local, pd.DatetimeIndex(local), local.tolist()):
        assert fit(x, Y).intercept == -19723
    assert fit(local, Y).predict(local[2]) == approx(3)
    assert fit([*local, pd.NaT], [*Y, 0], nan_policy="omit").n == 4
    with pytest.raises(TypeError, match="x has no time zone, but the fit's x has a time zone"):
        fit(local, Y).predict(local.dt.tz_localize(None))
    with pytest.raises(TypeError, match="x has a time zone"):
        fit(DAYS.tolist(), Y).predict(local[0])


def test_mixed_units_in_a_list():
    early, late = np.datetime64("2020-01-01", "ns"), np.datetime64("2300-01-01")
    assert fit([early, np.datetime64("2020-01-03")], [0, 2]).slope == 1
    for dates in ([early, late], [early, late.item()]):
        with pytest.raises(ValueError, match="x mixes units"):
            fit(dates, [0, 1])
