"""Windows that are centred on their row, or that end before it.

kernels/test_windows.py also draws these windows for its comparisons with single fits.
"""

import pickle

import awkward
import numpy as np
import pytest
from many import assert_entry_keeps_contract, assert_keeps_contract, part
from moving import bits, rows_of, uneven_times
from oracle import exact_model, exact_powers
from pytest import approx, importorskip

from fastreg import Status, fit, fit_curve, fit_formula, fit_multiple, fit_polynomial, fit_rolling

RNG = np.random.default_rng(30)
N = 300
X, Z, NOISE = RNG.normal(size=(3, N))
Y = 9 + X - Z / 2 + NOISE / 2
TICKS, KEYS = RNG.integers(0, 3, N).cumsum(), RNG.integers(0, 3, N)
DAYS = np.datetime64("2024-01-01", "ns") + TICKS * np.timedelta64(1, "D")
TABLE = {"x": X, "z": Z, "y": Y, "day": DAYS, "key": KEYS}
LEFT, CENTRED = {"closed": "left"}, {"center": True}

each_shift = pytest.mark.parametrize("shift", [LEFT, CENTRED], ids=["left", "centred"])
MODELS = {
    "line": lambda x, y, **rows: fit(x, y, **rows),
    "multiple": lambda x, y, **rows: fit_multiple(np.c_[x, Z], y, **rows),
    "polynomial": lambda x, y, **rows: fit_polynomial(x, y, 2, **rows),
    "curve": lambda x, y, **rows: fit_curve(x, y, "exponential", **rows).line,
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@each_shift
@pytest.mark.parametrize("name", awkward.CASES)
def test_contract(name, shift):
    (x, y), on, by = awkward.case(name, 700), uneven_times(700), np.arange(700) % 5 // 3
    for rows, weights in [
        ({"window": 41, "on": on}, awkward.weights("heavy tail", 700)),
        ({"window": 130, "by": by}, None),
    ]:
        options = {"min_periods": 2, "weights": weights, **rows, **shift}
        lines, parabolas = fit(x, y, **options), fit_polynomial(x, y, 2, **options)
        for row in (15, 451, 699):
            at = rows_of(row, n=700, **rows, **shift)
            assert_entry_keeps_contract(lines[row], x[at], y[at], part(weights, at))
            if len(np.unique(x[at])) > 3:
                true = exact_model(exact_powers(x[at], 2), y[at], part(weights, at))
                assert_keeps_contract(parabolas[row], true)


@each_shift
@pytest.mark.parametrize("is_keyed", [False, True])
@pytest.mark.parametrize("window", [7, 8, "9D", "10D", "228h"])
@pytest.mark.parametrize("min_periods", [None, 4])
def test_agrees_with_pandas(window, is_keyed, min_periods, shift):
    frame = importorskip("pandas").DataFrame(TABLE).set_index("day")
    frame.loc[frame.z > 1.5, ["x", "y"]] = np.nan
    options = {"window": window, "min_periods": min_periods, **shift}
    fits = fit("x", "y", data=frame, by="key" if is_keyed else None, nan_policy="omit", **options)
    for rows in [key == KEYS for key in range(3)] if is_keyed else [slice(None)]:
        own = frame[rows]
        means = own.assign(xx=own.x**2, xy=own.x * own.y).rolling(**options).mean()
        counts = own.x.notna().astype(float).rolling(**options | {"min_periods": 0}).sum()
        assert fits.n[rows].tolist() == counts.tolist()
        slopes = (means.xy - means.x * means.y) / (means.xx - means.x**2).where(counts > 1)
        assert fits.slope[rows] == approx(slopes.to_numpy(), rel=1e-6, nan_ok=True)


@each_model
@pytest.mark.parametrize("by", [None, KEYS], ids=["one series", "by key"])
@pytest.mark.parametrize(
    "rows",
    [
        {"window": 20},
        {"window": "expanding"},
        {"halflife": 9},
        {"window": "40D", "on": DAYS},
        {"window": "expanding", "on": DAYS},
        {"halflife": "9D", "on": DAYS},
    ],
    ids=lambda rows: f"{next(iter(rows.items()))}, {len(rows) > 1}",
)
def test_the_current_row_changes_no_bit_of_a_window_that_ends_before_it(path, model, rows, by):
    options = {**rows, **LEFT, "by": by, "nan_policy": "propagate"}
    usual, row = model(X, Y, **options), 200
    is_changed = TICKS[row] <= TICKS if "on" in rows else np.arange(N) >= row
    stop = np.searchsorted(TICKS, TICKS[row], "right") if "on" in rows else row + 1
    assert not usual.status[row]
    for value in (1e-3, 1e30, np.nan):
        changed = model(np.where(is_changed, value, X), np.where(is_changed, value, Y), **options)
        assert bits(changed[:stop]) == bits(usual[:stop])
        assert bits(changed) != bits(usual)


@each_model
@pytest.mark.parametrize("rows", [{"window": 20}, {"window": 21, "on": TICKS, "by": KEYS}])
def test_a_centred_window_depends_on_its_own_rows_alone(path, model, rows):
    options = {**rows, **CENTRED, "min_periods": 0, "nan_policy": "propagate"}
    for row in (3, 150, 161, N - 1):
        is_outside = ~np.isin(np.arange(N), rows_of(row, n=N, **rows, **CENTRED))
        for value in (1e30, np.nan):
            changed = model(np.where(is_outside, 3, X), np.where(is_outside, value, Y), **options)
            assert bits(changed[row : row + 1]) == bits(model(X, Y, **options)[row : row + 1])


def test_decay_that_ends_before_the_row_is_the_fit_at_the_row_before():
    usual, left = (fit_multiple(np.c_[X, Z], Y, halflife=9, **shift) for shift in ({}, LEFT))
    assert left.coef[1:] == approx(usual.coef[:-1], rel=1e-12, nan_ok=True)
    assert left.coef_stderr[9:] == approx(usual.coef_stderr[8:-1], rel=1e-10)
    assert left.n.tolist() == list(range(N))
    timed = fit(X, Y, halflife="9D", on=DAYS, **LEFT)
    for row in (50, 51, 52, N - 1):
        at = rows_of(row, "expanding", TICKS, **LEFT)
        weights = 2 ** ((TICKS[at] - TICKS[row]) / 9)
        assert timed.slope[row] == approx(np.polyfit(X[at], Y[at], 1, w=weights**0.5)[0], rel=1e-12)
        assert timed.n_effective[row] == approx(weights.sum() ** 2 / (weights @ weights))


def test_forecasts_of_noise_have_no_skill():
    x, y = np.random.default_rng(0).normal(size=(2, 20_000))
    fitted, forecast = (fit(x, y, window=30, **shift).predict(x)[30:] for shift in ({}, LEFT))
    assert np.corrcoef(fitted, y[30:])[0, 1] > 0.2
    assert abs(np.corrcoef(forecast, y[30:])[0, 1]) < 0.02


def test_closed_right_is_the_default():
    assert bits(fit(X, Y, window=9, closed="right")) == bits(fit(X, Y, window=9))


@each_shift
@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("rows", [{"window": 12}, {"window": "30D", "on": "day"}])
def test_tables_and_their_new_values(library, rows, shift):
    module = importorskip(library)
    table = module.table(TABLE) if library == "pyarrow" else module.DataFrame(TABLE)
    options = {"by": "key", **rows, **shift}
    models = [fit_multiple(["x", "z"], "y", data=table, **options)]
    if library == "pandas" and importorskip("formulaic"):
        models.append(fit_formula("y ~ x + z", table, **options))
    lines = fit_rolling("x", "y", data=table, **options)
    for row in (100, 101, 250):
        at = rows_of(row, *((30, TICKS) if "on" in rows else (12, None)), KEYS, n=N, **shift)
        alone = fit_multiple(np.c_[X, Z][at], Y[at])
        for model in (*models, pickle.loads(pickle.dumps(models[0]))):
            wanted = Y[row] - alone.predict([X[row], Z[row]])
            assert np.asarray(model.residuals(data=table))[row] == approx(wanted)
        band = fit(X[at], Y[at]).prediction_band(X[row])
        assert np.asarray(lines.prediction_band(data=table).low)[row] == approx(band.low)
        assert lines.to_dict()["slope"][row] == approx(fit(X[at], Y[at]).slope)


@each_shift
@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_cube(is_lazy, shift):
    values = Y[None, :, None] + RNG.normal(size=(2, N, 3))
    cube = importorskip("xarray").DataArray(values, {"time": DAYS}, ("lat", "time", "lon"))
    if is_lazy:
        importorskip("dask.array")
    lines = fit(cube.time, cube.chunk(lon=2, time=70) if is_lazy else cube, window="30D", **shift)
    slopes, at = lines.to_xarray().slope, rows_of(200, 30, TICKS, n=N, **shift)
    assert slopes.dims == cube.dims and slopes.time.equals(cube.time)
    assert slopes.values[1, 200, 2] == approx(fit(DAYS[at], values[1, at, 2]).slope)


@each_shift
def test_with_sigma_categories_only_and_rows_that_have_no_key(shift):
    sigma, levels = 1 + Z**2, np.array(["a", "b"])[(NOISE > 0) * 1]
    by = np.ma.masked_array(KEYS % 2, np.arange(N) % 50 == 7)
    options = {"window": 25, "by": by, "nan_policy": "omit", **shift}
    at = rows_of(150, 25, by=by.filled(-1), n=N, **shift)
    for known in (sigma, 0.5):
        lines, own = fit(X, Y, sigma=known, **options), known if known is not sigma else sigma[at]
        alone = fit(X[at], Y[at], sigma=own)
        assert lines.slope_stderr[150] == approx(alone.slope_stderr)
        assert lines.chi_squared[150] == approx(alone.chi_squared)
    models = fit_multiple({"x": X, "g": levels}, Y, **options)
    assert models.coef[150] == approx(fit_multiple({"x": X[at], "g": levels[at]}, Y[at]).coef)
    for fits in (lines, models):
        assert (fits.status[by.mask] == Status.MISSING_VALUES).all() and not fits.n[by.mask].any()
    slopes = fit(X, Y, only="slope", **options).slope
    assert slopes == approx(fit(X, Y, **options).slope, rel=0, abs=0, nan_ok=True)


@each_shift
@pytest.mark.parametrize("rows", [0, 1, 2])
def test_hardly_any_rows(rows, shift):
    for options in ({}, {"on": TICKS[:rows]}, {"by": KEYS[:rows]}):
        for model in (fit, fit_multiple):
            fits = model(X[:rows], Y[:rows], window=5, min_periods=3, **options, **shift)
            assert fits.status.tolist() == [Status.TOO_FEW_ROWS] * rows


@each_shift
def test_a_missing_value_is_reported_at_its_own_row(shift):
    for row in (0, 9, N - 1):
        with pytest.raises(ValueError, match=f"missing value.* row {row}"):
            fit(X, np.where(np.arange(N) == row, np.nan, Y), window=5, by=KEYS, **shift)
