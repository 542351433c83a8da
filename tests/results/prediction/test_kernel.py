"""The one kernel that evaluates every fit, against exact arithmetic, in any layout and length."""

from fractions import Fraction

import numpy as np
import pytest
from awkward import layouts
from numpy.testing import assert_allclose, assert_equal
from oracle import exact_model, exact_powers
from sandwich import exact_errors, fractions
from scipy import stats

from fastreg import fit, fit_multiple, fit_polynomial

RNG = np.random.default_rng(28)
X = RNG.normal(size=(60, 3))
Y = X @ [1, -2, 3] + RNG.normal(size=60)
LONG = RNG.normal(size=(300_001, 3))


def model_of(kind, **keywords):
    """Return a fit, and the function that takes its predictors from a matrix."""
    if kind == "multiple":
        return fit_multiple(X, Y, **keywords), lambda x: x
    found = fit(X[:, 0], Y, **keywords) if kind == "line" else None
    return found or fit_polynomial(X[:, 0], Y, 3, **keywords), lambda x: x[:, 0]


def design_of(kind, x):
    columns = [*map(fractions, x.T)]
    if kind != "multiple":
        columns = [columns[0] ** k for k in range(1, 2 if kind == "line" else 4)]
    return np.array([[Fraction(1)] * len(x), *columns]).T


KINDS = ["line", "multiple", "cubic"]


@pytest.mark.parametrize("kind", KINDS)
def test_fitted_values_are_exact_at_every_length(path, kind):
    found, given = model_of(kind)
    columns = {"line": X.T[:1], "multiple": X.T, "cubic": exact_powers(X[:, 0], 3)}[kind]
    true = (design_of(kind, LONG[:1100]) @ exact_model(columns, Y).estimates).astype(float)
    for n in [*range(35), 511, 512, 513, 1023, 1025, 1100]:
        assert_allclose(found.predict(given(LONG[:n])), true[:n], 0, 2e-14)
        assert_allclose(found.residuals(given(LONG[:n]), true[:n] + 1), np.ones(n), 0, 2e-14)


@pytest.mark.parametrize("cov", ["classical", "HC1"])
@pytest.mark.parametrize("kind", KINDS[:2])
def test_bands_are_exact(path, kind, cov):
    found, given = model_of(kind, cov=cov)
    true = exact_errors(X.T[: 1 if kind == "line" else 3], Y, cov=cov)
    design = design_of(kind, LONG[:37])
    variances = ((design @ true.covariance) * design).sum(axis=1).astype(float)
    t = stats.t.ppf(0.975, found.df_residual)
    for band, noise in [(found.confidence_band, 0), (found.prediction_band, found.residual_std)]:
        low, high = band(given(LONG[:37]))
        assert_allclose((high - low) / 2, t * np.sqrt(variances + noise**2), 1e-12)
        assert_allclose((high + low) / 2, (design @ true.estimates).astype(float), 0, 1e-13)


@pytest.mark.parametrize("kind", KINDS)
def test_threads_and_neighbours_change_no_bit(path, kind):
    def outputs(workers, rows):
        found, given = model_of(kind, workers=workers, cov="HC1")
        points = given(LONG[rows])
        bands = found.prediction_band(points)
        return np.array([found.predict(points), found.residuals(points, LONG[rows, 1]), *bands])

    whole = outputs(1, np.s_[:])
    assert_equal(outputs(7, np.s_[:]), whole)
    assert_equal(outputs(1, np.s_[1003:1050]), whole[:, 1003:1050])


@pytest.mark.parametrize("kind", KINDS)
def test_the_layout_changes_no_bit(path, kind):
    (found, given), points = model_of(kind), LONG[:2000]
    wanted = found.predict(np.ascontiguousarray(given(points)))
    assert_equal(found.predict(given(np.asfortranarray(points))), wanted)
    for name in layouts(points[:, 0]):
        columns = [layouts(column.copy())[name] for column in points.T]
        own = dict(zip(found.names, columns, strict=True)) if kind == "multiple" else columns[0]
        assert_equal(found.predict(own), wanted, name)


@pytest.mark.parametrize("kind", KINDS)
def test_one_odd_point_leaves_the_others_alone(path, kind):
    (found, given), points = model_of(kind), LONG[:100].copy()
    wanted = found.predict(given(points))
    points[[3, 50, 99], 0] = np.nan, 1e100, -1e-300
    got = found.predict(given(points))
    assert np.isnan(got[3]) and abs(got[50]) > 1e90
    assert_equal(np.delete(got, [3, 50, 99]), np.delete(wanted, [3, 50, 99]))


@pytest.mark.parametrize("series", [1, 7, 8, 1500])
@pytest.mark.parametrize("order", "CF")
def test_each_series_has_its_own_model(path, series, order):
    cube = np.asarray(Y[:, None] * LONG[:series, 0] + X[:, :1] ** 2, order=order)
    fits, design = fit_multiple(X, cube, axis=0), np.c_[np.ones(60), X]
    wanted = design @ np.linalg.lstsq(design, cube)[0]
    assert_allclose(fits.predict(X), wanted, 0, 1e-12)
    assert_allclose(fits.residuals(X, cube), cube - wanted, 0, 1e-12)
