"""Models of many predictors or levels, whose sums and factors are partly in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from oracle import exact_model, model_digits
from scipy.linalg import hadamard

from fastreg import FitError, fit_multiple


def known_model(width, rows, noise, offset):
    """Return x, y, the exact coefficients and their errors. Every value is exact in float64.

    The predictors mix some columns of a Hadamard matrix, and the residuals are another.
    """
    rng, basis = np.random.default_rng(width), hadamard(rows).astype(float)
    mixing = 4 * np.eye(width) + np.eye(width, k=1) - np.eye(width, k=7)
    coef = rng.integers(1, 9, width) * rng.choice([-0.125, 0.125], width)
    x = basis[:, 1 : width + 1] @ mixing
    y = x @ coef + noise * basis[:, -1]
    errors = noise * np.linalg.norm(np.linalg.inv(mixing), axis=1) / np.sqrt(rows - width - 1)
    order = rng.permutation(rows)
    return x[order] + offset, y[order] + offset, coef, errors


@pytest.mark.parametrize(("noise", "offset"), [(1, 0), (2.0**-20, 0), (2.0**-10, 2.0**30)])
@pytest.mark.parametrize("width", [70, 300])
def test_a_wide_model_keeps_its_digits(path, width, noise, offset):
    x, y, coef, errors = known_model(width, 2048, noise, offset)
    found = fit_multiple(x, y)
    assert_allclose(found.coef, coef, 1e-13)
    assert_allclose(found.coef_stderr, errors, 1e-11)
    assert_allclose(found.sse, len(y) * noise**2, 1e-12)


@pytest.mark.parametrize("width", [70, 300])
def test_a_wide_model_that_is_nearly_or_wholly_collinear(width):
    x, y, coef, _ = known_model(width, 1024, 1, 0)
    # The last predictor is replaced by one that differs from the first by a sliver of it.
    x[:, -1] = x[:, 0] + 2.0**-20 * x[:, -1]
    coef[-1] *= 2**20
    coef[0] -= coef[-1]
    assert_allclose(fit_multiple(x, y).coef, coef, 1e-12)
    x[:, -1] = x[:, 0] + x[:, 1]
    with pytest.raises(FitError, match=f"x{width - 1}|column {width - 1}"):
        fit_multiple(x, y)


def test_workers_change_no_bit_of_a_wide_model():
    values = np.random.default_rng(0).normal(size=(6000, 261))
    one, many = (fit_multiple(values[:, 1:], values.sum(axis=1) ** 3, workers=k) for k in (1, 8))
    assert_equal([one.coef, one.coef_stderr], [many.coef, many.coef_stderr])


@pytest.mark.parametrize("is_weighted", [False, True])
def test_many_levels_against_exact_arithmetic(is_weighted):
    rng, n = np.random.default_rng(0), 1 << 14
    codes, x = rng.integers(0, 22, n), rng.integers(0, 1000, n) + 10**9
    y, w = x + codes**2 + rng.integers(0, 4, n), rng.integers(1, 5, n) if is_weighted else None
    levels = np.array([f"level {k:02}" for k in range(22)])[codes]
    true = exact_model([x, *(codes == k for k in range(1, 22))], y, w)
    assert min(model_digits(fit_multiple({"x": x, "g": levels}, y, weights=w), true)) >= 12
