"""Checks shared by the tests of axis, group and rolling fits."""

from fractions import Fraction
from unittest.mock import patch

import numpy as np
from hypothesis import strategies as st
from oracle import assert_contract, digits, exact_line, model_digits
from pytest import approx

from fastreg import FitError, Status, fit, fit_multiple, fit_polynomial
from fastreg._engine.kernels import models


def assert_entry_keeps_contract(entry, x, y, weights=None, intercept=True):
    if true := exact_line(x, y, weights, intercept):
        assert_contract(entry, true, 12, 10)
    else:
        assert entry.status in (Status.TOO_FEW_ROWS, Status.CONSTANT_X)


def assert_entry_is_fit(entry, x, y, **options):
    try:
        alone = fit(x, y, **options)
    except FitError as error:
        wanted = Status.TOO_FEW_ROWS if "at least 2" in str(error) else Status.CONSTANT_X
        assert entry.status == wanted and np.isnan([entry.slope, entry.intercept]).all()
        return
    assert (entry.status, entry.n) == (alone.status, alone.n)
    if alone.status is Status.DIGITS_LOST:
        assert entry.slope == approx(alone.slope, rel=1e-12, abs=0) and np.isnan(entry.sse)
        return
    if alone.status:
        assert np.isnan([entry.slope, entry.intercept, entry.r, entry.sse]).all()
        return
    steepest, spread = alone.syy**0.5 / alone.sxx**0.5, alone.syy**0.5
    assert entry.slope == approx(alone.slope, rel=0, abs=1e-12 * steepest)
    assert entry.r == approx(alone.r, abs=1e-12, nan_ok=True)
    assert entry.sse == approx(alone.sse, rel=1e-10, abs=1e-27 * alone.syy)
    assert entry.x_mean == approx(alone.x_mean, rel=1e-14, abs=1e-11 * alone.sxx**0.5)
    assert entry.y_mean == approx(alone.y_mean, rel=1e-14, abs=1e-11 * spread)
    slack = 1e-11 * (steepest * abs(alone.x_mean) + abs(alone.y_mean) + spread)
    assert entry.intercept == approx(alone.intercept, abs=slack)


@st.composite
def messy(draw, shape):
    """x, y and options, with a drawn mix of ties, gaps, outliers, masks, weights and dtypes."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))

    def column():
        values = rng.integers(0, draw(st.sampled_from([2, 4, 1000])), shape)
        kind = draw(st.sampled_from(["f8", "f8", ">f8", "f4", "i2", "i8", "wide"]))
        if kind == "wide":
            values = values + np.where(rng.random(shape) < 0.9, 2**60, 0)
        elif "f" in kind:
            values = values * 0.1
            for odd in draw(st.sets(st.sampled_from([np.nan, np.inf, 1e9, 1e-37, 3e38]))):
                values[rng.random(shape) < draw(st.sampled_from([0.003, 0.3]))] = odd
        values = values.astype("i8" if kind == "wide" else kind, order=draw(st.sampled_from("CF")))
        return np.ma.array(values, mask=rng.random(shape) < 0.2) if rng.random() < 0.15 else values

    options = {
        "intercept": draw(st.sampled_from([True, True, False])),
        "nan_policy": draw(st.sampled_from(["omit", "propagate"])),
    }
    weights = rng.integers(0, 4, shape) * 0.3 if draw(st.booleans()) else None
    return column(), column(), weights, options


def part(values, index):
    return None if values is None else values[index]


def in_parts(count):
    """Short groups are then gathered as long ones are."""
    return patch.object(models, "chunk_count", lambda problem: count)


def fit_model(xs, y, degree=0, **options):
    if degree:
        return fit_polynomial(xs[0], y, degree, **options)
    return fit_multiple({f"x{j}": x for j, x in enumerate(xs)}, y, **options)


def assert_estimates_keep_contract(entry, true):
    assert entry.status == Status.OK
    estimates = [entry.intercept, *entry.coef][not entry.has_intercept :]
    for got, wanted, error in zip(estimates, true.estimates, true.errors, strict=True):
        slack = Fraction(error) / 10**12
        assert digits(got, wanted) >= 12 or abs(Fraction(got) - Fraction(wanted)) <= slack


def assert_keeps_contract(entry, true):
    assert_estimates_keep_contract(entry, true)
    if 1 - entry.r_squared > 1e-15 or entry.sse >= 1e-17 * entry.syy > 0:
        assert model_digits(entry, true)[1] >= 10 and digits(entry.sse, true.sse) >= 10


def assert_entry_is_a_single_fit(entry, xs, y, w, **options):
    try:
        alone = fit_model(xs, y, weights=w, **options)
    except FitError as error:
        causes = {Status.TOO_FEW_ROWS, Status.MISSING_VALUES, Status.INFINITE_VALUES}
        if "usable rows" not in str(error):
            causes = {Status.DEPENDENT_COLUMNS, Status.CONSTANT_X}
        assert entry.status in causes
        assert np.isnan([*entry.coef, *entry.coef_stderr, entry.r_squared]).all()
        return
    assert (entry.status, entry.n) == (alone.status, alone.n)
    if alone.status is Status.DIGITS_LOST:
        assert entry.coef == approx(alone.coef, rel=1e-9, abs=0, nan_ok=True)
        return
    slack = np.nan_to_num(1e-11 * alone.coef_stderr) + 1e-11 * abs(alone.coef).max()
    if alone.status or alone.sse < 1e-17 * alone.syy:
        assert np.isnan(entry.coef).all() == bool(alone.status)
        return
    assert (abs(entry.coef - alone.coef) <= slack).all()
    for name in ("coef_stderr", "intercept_stderr", "sse", "syy"):
        assert getattr(entry, name) == approx(getattr(alone, name), rel=1e-9, abs=0, nan_ok=True)
    assert entry.r_squared == approx(alone.r_squared, abs=1e-11, nan_ok=True)
    assert entry.y_mean == approx(alone.y_mean, rel=1e-12, abs=1e-11 * alone.syy**0.5)
