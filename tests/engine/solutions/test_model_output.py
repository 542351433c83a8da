"""Many models are stored in few numbers, and lose no accuracy by it."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from oracle import exact_model, model_digits
from sandwich import exact_errors, fractions

from fastreg import fit_multiple, fit_polynomial

ROWS = 40


def many_models(mode, x, y, **keywords):
    """Return many fits, the last of which is of the last ROWS rows."""
    if mode == "axis":
        return fit_multiple(x[-ROWS:], np.c_[y[:ROWS], y[-ROWS:]], axis=0, **keywords)
    if mode == "window":
        return fit_multiple(x, y, window=ROWS, **keywords)
    keys = np.arange(len(y)) // ROWS
    order = np.random.default_rng(0).permutation(len(y)) if mode == "shuffled" else slice(None)
    return fit_multiple(x[order], y[order], by=keys[order], **keywords)


@pytest.mark.parametrize("width", [2, 3, 5, 10])
@pytest.mark.parametrize("mode", ["sorted", "shuffled", "window"])
def test_the_bytes_of_a_model(mode, width):
    rng = np.random.default_rng(width)
    x = rng.normal(3, 1, (2000 * (1 if mode == "window" else ROWS), width))
    fits = many_models(mode, x, x.sum(axis=1) + rng.normal(size=len(x)))
    # Only the first windows, which are too short, write to the zeros that hold the statuses.
    numbers = (fits[ROWS:] if mode == "window" else fits)._solution.numbers
    stored = sum(own[0].nbytes for own in numbers.values() if own.any())
    assert stored <= 4 * width**2 + 20 * width + 56


@pytest.mark.parametrize("degree", [2, 4])
def test_the_bytes_of_a_polynomial(degree):
    x, y = np.random.default_rng(degree).normal(3, 1, (2, 100 * ROWS))
    numbers = fit_polynomial(x, y, degree, by=np.arange(len(x)) // ROWS)._solution.numbers
    assert sum(own[0].nbytes for own in numbers.values()) == 8 * degree**2 + 72 * degree + 64


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("noise", [1, 1e-7])
@pytest.mark.parametrize("offset", [0, 30, 1e4, 1e9])
@pytest.mark.parametrize("mode", ["sorted", "shuffled", "window", "axis"])
def test_what_is_left_out_costs_no_digit(path, mode, offset, noise, intercept):
    """Low halves and the intercept's row of the covariance are stored only where they matter."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(10 * ROWS, 3)) + offset * np.array([1, 0, -2]) * intercept
    y = (x - x[0]) @ [1, -2, 3] + offset + noise * rng.normal(size=len(x))
    fits = many_models(mode, x, y, intercept=intercept)
    x, y = x[-ROWS:], y[-ROWS:]
    true = exact_errors(x.T, y, intercept=intercept, cov="classical")
    design = np.array([*[[Fraction(1)] * ROWS] * intercept, *map(fractions, x.T)]).T
    residuals = (fractions(y) - design @ true.estimates).astype(float)
    errors = np.sqrt(((design @ true.covariance) * design).sum(axis=1).astype(float))
    for last in (fits[-1], pickle.loads(pickle.dumps(fits))[-1]):
        assert min(model_digits(last, exact_model(x.T, y, intercept=intercept))) >= 11
        assert abs(last.residuals(x, y) - residuals).max() < 1e-9 * residuals.std()
        leverages = last.influence(x, y).leverage
        assert leverages * last.residual_std**2 == pytest.approx(errors**2, rel=1e-10, abs=0)
