"""Models along an axis and by group, against exact arithmetic."""

import os
import pickle
import tracemalloc
from fractions import Fraction
from functools import cache

import awkward
import nist
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from many import (
    assert_entry_is_a_single_fit,
    assert_entry_keeps_contract,
    assert_estimates_keep_contract,
    assert_keeps_contract,
    fit_model,
    in_parts,
    messy,
    part,
)
from oracle import exact_model, exact_powers, integers, model_digits
from pytest import approx

from fastreg import Status, fit, fit_curve, fit_multiple, fit_polynomial

SERIES = 9  # enough to share a design


def as_sorted_group(xs, y, w, **options):
    def thrice(values):
        return None if values is None else np.r_[values[:3], values, values[::-1]]

    by = np.repeat([0, 1, 2], [3, len(y), len(y)])
    return fit_model([*map(thrice, xs)], thrice(y), weights=thrice(w), by=by, **options)[1]


def as_scattered_group(xs, y, w, others=3, **options):
    def interleaved(values):
        return None if values is None else np.c_[values, np.sort(values)].ravel()

    by, xs = (
        np.stack(np.broadcast_arrays(7, np.resize(others, len(y))), 1).ravel(),
        [*map(interleaved, xs)],
    )
    return fit_model(xs, interleaved(y), weights=interleaved(w), by=by, **options).for_key(7)


def as_gathered_group(xs, y, w, **options):
    """Among groups so small that each one's rows are fetched."""
    return as_scattered_group(xs, y, w, 8 + np.arange(len(y)), **options)


def as_long_group(xs, y, w, **options):
    with in_parts(5):
        return as_scattered_group(xs, y, w, **options)


def as_streamed_group(xs, y, w, degree=0, **options):
    table = {f"x{j}": x for j, x in enumerate(xs)} | {"y": y, "key": np.zeros(len(y), int)}
    table |= {} if w is None else {"w": w}
    cuts = np.split(np.arange(len(y)), [1, 3, len(y) // 2])
    options |= {"by": "key", "weights": None if w is None else "w"}
    options["data"] = ({name: column[rows] for name, column in table.items()} for rows in cuts)
    if degree:
        return fit_polynomial("x0", "y", degree, **options)[0]
    return fit_multiple([*table][: len(xs)], "y", **options)[0]


def among_others(y):
    return np.stack([np.roll(y, k - 5) for k in range(SERIES)], axis=1)


def as_sharing_series(xs, y, w, **options):
    return fit_model(xs, among_others(y), weights=w, axis=0, **options)[5]


def as_series_with_gaps(xs, y, w, **options):
    rows = np.insert(np.arange(len(y)), [0, 2, 2, len(y)], [1, 4, 0, 2])
    ys = np.ma.array(among_others(y)[rows].T, order="C")
    ys[5, [0, 3, 4, -1]] = np.ma.masked
    return fit_model([x[rows] for x in xs], ys, weights=part(w, rows), axis=1, **options)[5]


def as_series_of_its_own(xs, y, w, **options):
    xs = [np.c_[x[::-1], x] for x in xs]
    return fit_model(xs, np.c_[y, y], weights=w, axis=0, **options)[1]


def after_others(values):
    return None if values is None else np.r_[values[:7], values[::-1], values]


def as_window_of_rows(xs, y, w, **options):
    """It straddles two laps."""
    *xs, ys, w = (after_others(values) for values in (*xs, y, w))
    return fit_model(xs, ys, weights=w, window=len(y), min_periods=0, **options)[-1]


def as_window_of_time(xs, y, w, **options):
    on = np.r_[np.zeros(7 + len(y)), 10 + np.arange(len(y)) * 9 // len(y)]
    *xs, y, w = (after_others(values) for values in (*xs, y, w))
    return fit_model(xs, y, weights=w, window=14.5, on=on, **options)[-1]


ways = pytest.mark.parametrize(
    "way",
    [
        as_sorted_group,
        as_scattered_group,
        as_gathered_group,
        as_long_group,
        as_streamed_group,
        as_sharing_series,
        as_series_with_gaps,
        as_series_of_its_own,
        as_window_of_rows,
        as_window_of_time,
    ],
    ids=lambda way: way.__name__,
)


def assert_residuals_keep_contract(entry, given_x, columns, y, true):
    pairs = map(integers, [*columns, y])
    values = [[Fraction(v, scale) for v in tops] for tops, scale in pairs]
    intercept, *slopes = true.estimates if entry.has_intercept else [0, *true.estimates]
    slack = 1e-6 * entry.residual_std + 1e-29 * float(abs(y).max())
    for got, (*row, value) in zip(
        entry.residuals(given_x, y), zip(*values, strict=True), strict=True
    ):
        wanted = value - intercept - sum(b * x for b, x in zip(slopes, row, strict=True))
        assert abs(got - wanted) <= max(slack, 2 * np.spacing(abs(float(wanted))))


@cache
def conditioned(n, power, noise):
    """The centred, scaled predictors have a condition number of about 10^power."""
    rng = np.random.default_rng([n, int(power * 100)])
    turn = np.linalg.qr(rng.normal(size=(4, 4)))[0]
    x = (rng.normal(size=(n, 4)) * np.logspace(0, -power, 4)) @ turn * [1, 1e5, 1e-5, 1] + 3
    y = x @ [1, 2e-5, 0, 3] - 12 + noise * rng.normal(size=n)
    return x, y, exact_model(x.T, y)


@ways
@pytest.mark.parametrize("power", [0, 1, 1.5, 2, 4, 6])
def test_no_dip_in_digits_across_condition_numbers_and_noise(path, way, power):
    for n, noise in [(40, 10), (40, 0.01), (40, 1e-4), (40, 3e-8), (1100, 0.3), (1100, 1e-3)]:
        x, y, true = conditioned(n, power, noise)
        entry = way(x.T, y, None)
        assert_keeps_contract(entry, true)
        if n < 100:
            assert_residuals_keep_contract(entry, x, x.T, y, true)


@cache
def awkward_problem(name, weighting, intercept):
    (x, y), z = awkward.case(name, 30), np.cos(np.arange(30))
    w = weighting and awkward.weights(weighting, 30)
    return [x, z], y, w, exact_model([x, z], y, w, intercept)


@ways
@pytest.mark.parametrize(
    ("weighting", "intercept"), [(None, True), ("some zero", True), ("tiny", False)]
)
def test_awkward_columns(path, way, weighting, intercept):
    for name in awkward.CASES:
        xs, y, w, true = awkward_problem(name, weighting, intercept)
        entry = way(xs, y, w, intercept=intercept)
        assert entry.status == Status.OK, name
        assert_keeps_contract(entry, true)


@ways
def test_repeated_values_whose_rounding_errors_do_not_average_out(path, way):
    rng = np.random.default_rng(0)
    xs = 0.1 * rng.integers(0, 2, (3, 1500)) + [[0.3], [0], [7]]
    for noise in (0.1, 0.01, 1e-3, 1e-4):
        y = 0.7 * xs[0] - 1.1 * xs[2] + noise * rng.integers(0, 2, 1500)
        assert_keeps_contract(way(xs, y, None), exact_model(xs, y))


@cache
def wave(offset, degree, intercept, weighted):
    t, noise, w = np.random.default_rng(degree).uniform(-1, 1, (3, 50))
    x = offset + (t if offset < 1e18 else (t * 1e3).astype(np.int64))
    y, w = 2 + np.sin(3 * t + 1) + 1e-5 * noise, w + 1.5 if weighted else None
    return x, y, w, exact_model(exact_powers(x, degree), y, w, intercept)


@ways
@pytest.mark.parametrize("offset", [0, 2000, 10**9, awkward.EPOCH_NS])
def test_polynomials(path, way, offset):
    for degree, intercept, weighted in [(1, 1, 0), (3, 1, 1), (3, 0, 0), (12, 1, 0)]:
        x, y, w, true = wave(offset, degree, intercept, weighted)
        entry = way([x], y, w, degree=degree, intercept=bool(intercept))
        assert_keeps_contract(entry, true)
        assert_residuals_keep_contract(entry, x, exact_powers(x, degree), y, true)


@ways
@pytest.mark.parametrize(("outlier", "degree"), [(1e6, 10), (1e12, 6), (-1e20, 5), (1e36, 4)])
def test_a_polynomial_with_a_far_outlier(way, outlier, degree):
    x, y = np.random.default_rng(0).normal(size=(2, 60))
    x[10], x[-1] = outlier, -4  # a stream meets the lowest x after the outlier
    assert_keeps_contract(way([x], y, None, degree=degree), exact_model(exact_powers(x, degree), y))


@ways
def test_rows_at_the_ends_of_the_range_of_floats(way):
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    tiny, w = np.r_[np.zeros(3), x[3:] * 1e-310], np.where(np.arange(40) < 3, 1e-200, 1e200)
    assert_keeps_contract(way([tiny], y, None, degree=2), exact_model(exact_powers(tiny, 2), y))
    entry = way([x], y, w)
    assert entry.n == 40
    assert_keeps_contract(entry, exact_model([x], y, w))


NIST = {"Norris": 1, "NoInt1": 1, "Pontius": 2, "Filip": 10, "Longley": 0}
NIST |= {f"Wampler{k}": 5 for k in range(1, 6)}


@ways
@pytest.mark.parametrize("name", NIST)
def test_nist(data_dir, path, way, name):
    data = nist.read(data_dir, name)
    xs = [data.x] if NIST[name] else data.x.T
    entry = way(xs, data.y, None, degree=NIST[name], intercept="NoInt" not in name)
    assert_estimates_keep_contract(entry, data)
    assert model_digits(entry, data)[1] >= 10
    assert entry.r_squared == approx(float(data.r_squared), rel=1e-12, abs=0)


@ways
def test_an_exact_fit_has_no_residual(path, way):
    x = np.arange(20.0)
    entry = way([x, x % 3, x % 7], 4 + 2 * x - 5 * (x % 7), None)
    assert (entry.intercept, *entry.coef, entry.sse, entry.r_squared) == (4, 2, 0, -5, 0, 1)


@given(st.data(), st.sampled_from([0, 1, 5, 40, 300]), st.sampled_from([0, 0, 2]), st.booleans())
def test_each_series_is_a_single_fit(path, data, n, degree, is_shared):
    x, y, w, options = data.draw(messy((n, 11)))
    z = np.random.default_rng(n).normal(size=n)
    x, w = (x[:, 0], part(w, np.s_[:, 0])) if is_shared else (x, w)
    fits = fit_model([x, z], y, degree, weights=w, axis=0, **options)
    for k, entry in enumerate(fits):
        own = np.s_[:] if is_shared else np.s_[:, k]
        assert_entry_is_a_single_fit(
            entry, [x[own], z], y[:, k], part(w, own), degree=degree, **options
        )


@given(st.data(), st.sampled_from([1, 30, 900]), st.sampled_from([0, 0, 2]), st.booleans())
def test_each_group_is_a_single_fit(path, data, n, degree, is_sorted):
    x, y, w, options = data.draw(messy((n,)))
    z, by = np.random.default_rng(n).normal(size=(2, n))
    by = np.sort(by.round()) if is_sorted else by.round()
    fits = fit_model([x, z], y, degree, weights=w, by=by, **options)
    assert fits.keys.tolist() == sorted(set(by))
    for key, entry in zip(fits.keys, fits, strict=True):
        rows = by == key
        assert_entry_is_a_single_fit(
            entry, [x[rows], z[rows]], y[rows], part(w, rows), degree=degree, **options
        )


@pytest.mark.parametrize("name", awkward.CASES)
def test_lines_by_group_and_series_take_the_general_path(path, name):
    x, y = awkward.case(name, 60)
    by, w = np.arange(60) % 2, awkward.weights("uniform", 60)
    lines = fit(x, np.c_[y[::-1], y], by=by, weights=w)
    assert lines.shape == (2, 2)
    assert_entry_keeps_contract(lines[1, 1], x[1::2], y[1::2], w[1::2])


RNG = np.random.default_rng(5)
X, Y = RNG.normal(size=(24, 2)), RNG.normal(size=(24, 20))


def bits(fits):
    return np.c_[fits.coef, fits.coef_stderr, fits.intercept, fits.sse].tobytes()


@pytest.mark.parametrize(
    "order", [np.arange(240), RNG.permutation(240)], ids=["sorted", "shuffled"]
)
def test_a_degenerate_group_disturbs_no_other(path, order):
    by, x, y = np.arange(240) // 40, np.tile(X, (10, 1)), Y[:, :10].ravel()
    clean = fit_multiple(x[order], y[order], by=by[order])
    x[:40, 1], x[40:80, 0], x[80, 0], y[120] = 3 * x[:40, 0], 0.1, np.nan, np.inf
    w = np.where((by == 4) & (np.arange(240) % 40 > 1), 0, 1)
    fits = fit_multiple(x[order], y[order], by=by[order], weights=w[order], nan_policy="propagate")
    assert [Status(status).name for status in fits.status] == [
        *("DEPENDENT_COLUMNS", "DEPENDENT_COLUMNS", "MISSING_VALUES", "INFINITE_VALUES"),
        *("TOO_FEW_ROWS", "OK"),
    ]
    assert fits.n.tolist() == [40, 40, 39, 39, 2, 40]
    assert np.isnan([*fits.coef[:5].T, *fits.p_values[:5].T, fits.predict([1, 1])[:5]]).all()
    assert bits(fits[5:]) == bits(clean[5:])


@pytest.mark.parametrize("degree", [0, 3])
def test_a_degenerate_series_disturbs_no_other(path, degree):
    y = Y.copy()
    y[:, 7], y[:, 8] = X[:, 0] + 1e-7 * y[:, 7], y[:, 8] * 1e200
    clean = fit_model(X.T, y, degree, axis=0)
    y[:, 0], y[2:, 1], y[3, 2], y[::2, 3] = np.nan, np.nan, np.inf, np.nan
    fits = fit_model(X.T, y, degree, axis=0, nan_policy="omit")
    assert fits.status[:4].tolist() == [Status.TOO_FEW_ROWS] * 2 + [Status.INFINITE_VALUES, 0]
    assert bits(fits[4:]) == bits(clean[4:])


def test_degenerate_polynomials_and_curves():
    x, by = np.array([1, 1, 1, 1, 1, 2, 1, 2, 1, 2, 3, 4.0]), np.arange(12) // 4
    statuses = fit_polynomial(x, x, 2, by=by).status.tolist()
    assert statuses == [Status.CONSTANT_X, Status.DEPENDENT_COLUMNS, Status.OK]
    y = np.where(np.arange(12) == 5, -1, 3 * x**2)
    with pytest.raises(ValueError, match="y is -1 at row 5, outside the domain"):
        fit_curve(x, y, "power", by=by)
    curves = fit_curve(x, y, "power", by=by, nan_policy="omit")
    assert curves.status.tolist() == [Status.CONSTANT_X, Status.INFINITE_VALUES, Status.OK]
    assert (curves.a[2], curves.b[2]) == approx((3, 2))


@pytest.mark.parametrize("degree", [0, 2])
def test_workers_change_no_bit(degree):
    rng = np.random.default_rng(0)
    x, y, by = (
        rng.normal(size=(2, 300)),
        rng.normal(size=(300, 1500)),
        rng.integers(0, 900, 450_000),
    )
    y[rng.random(y.shape) < 0.01], y[:, ::7] = np.nan, x[:1].T + 1e-6 * y[:, ::7]
    calls = [
        lambda **options: fit_model(x, y, degree, axis=0, **options),
        lambda **options: fit_model(np.tile(x, 1500), y.ravel(), degree, by=by, **options),
    ]
    for call in calls:
        assert len({bits(call(workers=workers, nan_policy="omit")) for workers in (1, 2, 5)}) == 1


@pytest.mark.parametrize("is_gappy", [False, True])
def test_inference_agrees_with_statsmodels(is_gappy):
    sm = pytest.importorskip("statsmodels.api")
    y, w = np.where(is_gappy & (Y > 1), np.nan, Y + X[:, :1]), RNG.uniform(0.5, 2, 24)
    fits = fit_multiple(X, y, axis=0, weights=w, nan_policy="omit")
    new, design = X[:3] + 1, sm.add_constant(X)
    intervals, anova = fits.conf_int(0.9), fits.anova()
    means, points = fits.confidence_band(new, 0.9), fits.prediction_band(new, 0.9, weights=2)
    for k in range(20):
        peer = sm.WLS(y[:, k], design, w, missing="drop").fit()
        table = peer.get_prediction(np.c_[np.ones(3), new], weights=2).summary_frame(0.1)
        for got, wanted in [
            (fits.t_statistics[k], peer.tvalues[1:]),
            (fits.p_values[k], peer.pvalues[1:]),
            (fits.full_covariance[k], peer.cov_params()),
            (np.array(intervals.coef)[:, k].T, peer.conf_int(0.1)[1:]),
            (np.array(intervals.intercept)[:, k], peer.conf_int(0.1)[0]),
            ([fits.adj_r_squared[k], fits.p_value[k]], [peer.rsquared_adj, peer.f_pvalue]),
            ([anova.ss_explained[k], anova.df_residual[k]], [peer.ess, peer.df_resid]),
            (np.array([*means, *points])[..., k].T, table.to_numpy()[:, 2:]),
            (fits.residuals(X, y)[~np.isnan(y[:, k]), k], peer.resid),
        ]:
            assert np.asarray(got) == approx(np.asarray(wanted), rel=1e-9, abs=1e-12)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_a_cube_along_any_axis_and_by_group(order, axis):
    cube, by = (
        np.asarray(np.moveaxis(Y.reshape(24, 2, 10), 0, axis), order=order),
        np.arange(24) % 3,
    )

    def solved(rows):
        coef = np.linalg.lstsq(np.c_[X, np.ones(24)][rows], Y[rows])[0][:2]
        return coef.T.reshape(2, 10, 2)

    fits = fit_multiple(X, cube, axis=axis)
    assert fits.coef == approx(solved(np.s_[:])) and fits.shape == (2, 10)
    assert fits.predict(X) + fits.residuals(X, cube) == approx(cube)
    groups = fit_multiple(X, cube, axis=axis, by=by)
    assert groups.coef == approx(np.array([solved(by == key) for key in range(3)]))
    assert (groups.keys.tolist(), groups[1:, 0].keys.tolist()) == ([0, 1, 2], [1, 2])
    left = np.moveaxis(groups.for_key(by).residuals(X, cube), axis, 0)
    assert np.tensordot(X[by == 1].T, left[by == 1], 1) == approx(np.zeros((2, 2, 10)), abs=1e-12)
    one = groups.for_key(1).residuals(X[by == 1], cube.compress(by == 1, axis))
    assert np.moveaxis(one, axis, 0) == approx(left[by == 1])


def test_indexing_keys_and_new_values_of_groups():
    by = np.array([*"abc"] * 8)
    fits = fit_multiple(X, Y[:, 0], by=by)
    each = [fit_multiple(X[by == key], Y[by == key, 0]) for key in "abc"]
    assert (len(fits), fits[::-1].keys.tolist(), fits[0].shape) == (3, [*"cba"], ())
    assert fits.for_key("b").summary() == each[1].summary()
    assert fits.predict([1, 2]) == approx([model.predict([1, 2]) for model in each])
    assert fits.predict(X[:, None]) == approx(np.array([model.predict(X) for model in each]).T)
    fitted_values = fits.for_key(["c", None, "a"]).predict(X[:3])
    assert fitted_values == approx(
        [each[2].predict(X[0]), np.nan, each[0].predict(X[2])], nan_ok=True
    )
    assert "3 fits of y on x0, x1: 3 OK" in fits.summary() and "shape=(3,)" in repr(fits)
    for refused in (lambda: fits.extrapolates(X), lambda: fits[0].extrapolates(X)):
        with pytest.raises(ValueError, match="does not know the range"):
            refused()
    with pytest.raises(ValueError, match="read-only"):
        fits.coef[0] = 0


def test_many_curves_in_the_original_units():
    x, a, b = np.arange(1.0, 9), np.array([2, 3, 5]), np.array([0.5, -1, 0.25])
    y = a * np.exp(b * x[:, None]) * (1 + 0.01 * Y[:8, :3])
    curves = pickle.loads(pickle.dumps(fit_curve(x, y, "exponential", axis=0)))
    slopes, intercepts = np.polyfit(x, np.log(y), 1)
    assert (*curves.a, *curves.b) == approx((*np.exp(intercepts), *slopes))
    assert curves.residuals(x, y) == approx(y - np.exp(intercepts + slopes * x[:, None]))
    alone = fit_curve(x, y[:, 2], "exponential")
    assert np.array(curves.prediction_band(x))[..., 2] == approx(np.array(alone.prediction_band(x)))
    assert curves.conf_int().a.low[2] == approx(alone.conf_int().a.low)
    assert curves[2].summary() == alone.summary() and "3 fits of y on x" in curves.summary()


def test_no_fits_and_no_rows():
    assert fit_multiple(X, Y[:, :0], axis=0).coef.shape == (0, 2)
    assert fit_multiple(X[:0], Y[:0, 0], by=[]).coef_stderr.shape == (0, 2)
    assert (fit_polynomial(X[:0, 0], Y[:0], 2, axis=0).status == Status.TOO_FEW_ROWS).all()


def test_faults_are_named():
    y = Y.copy()
    y[3, 11] = np.nan
    with pytest.raises(ValueError, match=r"y has a missing value .* at index \(3, 11\)"):
        fit_multiple(X, y, axis=0)
    with pytest.raises(ValueError, match="weights has a negative value at index"):
        fit_multiple(X, y, axis=0, weights=X[:, 0], nan_policy="omit")
    with pytest.raises(ValueError, match="has 24 rows, but y has 20 along axis 1"):
        fit_multiple(X, Y, axis=1)
    with pytest.raises(ValueError, match="by has 23 rows, but y has 24 along axis 0"):
        fit_multiple(X, Y, by=np.arange(23))
    with pytest.raises(ValueError, match="pass axis="):
        fit_multiple(X, Y)


@pytest.mark.skipif(not hasattr(os, "sysconf"), reason="the memory's size is unknown")
def test_a_result_too_large_for_memory_is_refused_with_its_size():
    y = np.broadcast_to(Y[:, :1], (24, 10**12))
    for call in (lambda: fit_multiple(X, y, axis=0), lambda: fit(X[:, 0], y, axis=0)):
        with pytest.raises(MemoryError, match=r"would take [\d,.]+ GB \(1,000,000,000,000 fits"):
            call()


@pytest.mark.parametrize("mode", ["sorted", "shuffled", "axis", "polynomial"])
def test_scratch_does_not_grow_with_the_rows(mode):
    def peak(n):
        x, by = np.random.default_rng(0).normal(size=(n, 9)), np.arange(n) * 50 // n
        by = by[::-1] if mode == "shuffled" else by
        tracemalloc.start()
        if mode == "axis":
            fit_multiple(x[:, :2], x, axis=0, workers=1)
        else:
            fit_model(x.T[:2], x[:, 2], 2 * (mode != "sorted"), by=by, workers=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(1_200_000) - peak(600_000) < 600_000 * (8 if mode == "shuffled" else 0.1)
