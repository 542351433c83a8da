"""`min_periods` for fits along an axis and by group."""

import pickle

import numpy as np
import pytest
from pytest import approx, importorskip

import fastreg
from fastreg import FitError, Status, fit, fit_multiple

RNG = np.random.default_rng(5)
N = 30
X, Z = RNG.uniform(1, 5, (2, N))
COUNTS = np.array([0, 1, 7, 9, 10, 11, N])
SERIES = np.where(np.arange(N)[:, None] < COUNTS, 9 + X[:, None] + RNG.normal(size=(N, 7)), np.nan)
IS_SHORT = COUNTS < 10

MODELS = {
    "line": fit,
    "robust line": lambda x, y, **rows: fit(x, y, cov="HC1", **rows),
    "known errors": lambda x, y, **rows: fit(x, y, sigma=0.5, **rows),
    "multiple": lambda x, y, **rows: fit_multiple({"x": x, "root": x**0.5}, y, **rows),
    "robust polynomial": lambda x, y, **rows: fastreg.fit_polynomial(x, y, 2, cov="HAC", **rows),
    "curve": lambda x, y, **rows: fastreg.fit_curve(x, y, "power", **rows),
    "Theil-Sen": fastreg.fit_theil_sen,
    "Deming": fastreg.fit_deming,
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def fields_of(fits):
    if isinstance(fits, fastreg.LineEstimate):
        return {"slope": fits.slope, "p_value": fits.p_value, "low": fits.conf_int().slope.low}
    at = {"x": 2.0, "root": 1.0} if "root" in getattr(fits, "names", ()) else 2.0
    return getattr(fits, "line", fits).to_dict() | {"prediction": fits.predict(at)}


def assert_only_the_short_fail(fits, usual):
    for own in (fits, pickle.loads(pickle.dumps(fits))):
        assert own.n.tolist() == COUNTS.tolist()
        assert (own.status == np.where(IS_SHORT, Status.TOO_FEW_ROWS, Status.OK)).all()
        wanted = fields_of(usual)
        for name, values in fields_of(own).items():
            if np.asarray(values).dtype.kind == "f":
                assert values[~IS_SHORT] == approx(wanted[name][~IS_SHORT], nan_ok=True), name
                assert name.startswith(("df", "n_")) or np.isnan(values[IS_SHORT]).all(), name


@each_model
@pytest.mark.parametrize("mode", ["axis", "by"])
def test_a_fit_of_fewer_usable_rows_fails(model, mode):
    x, y, rows = X, SERIES, {"axis": 0, "nan_policy": "omit"}
    if mode == "by":
        x, y, rows = X.repeat(7), SERIES.ravel(), {"by": np.tile(range(7), N), "nan_policy": "omit"}
    assert_only_the_short_fail(model(x, y, min_periods=10, **rows), model(x, y, **rows))


@pytest.mark.parametrize("model", [fit, fit_multiple])
def test_streams_and_dask(model):
    table = {"x": X.repeat(7), "y": SERIES.ravel(), "k": np.tile(range(7), N)}
    halves = [{name: own[part] for name, own in table.items()} for part in (np.s_[:40], np.s_[40:])]
    x, rows = "x" if model is fit else ["x"], {"by": "k", "nan_policy": "omit"}
    usual = model(x, "y", data=table, **rows)
    assert_only_the_short_fail(model(x, "y", data=iter(halves), min_periods=10, **rows), usual)
    for chunks in [(N, 3), (8, 3)]:
        y = importorskip("dask.array").from_array(SERIES, chunks)
        fits = model(X if model is fit else {"x": X}, y, axis=0, nan_policy="omit", min_periods=10)
        assert (fits.status == np.where(IS_SHORT, Status.TOO_FEW_ROWS, Status.OK)).all()


def test_with_only_weights_and_missing_values_that_propagate():
    slopes = fit(X, SERIES, axis=0, nan_policy="omit", min_periods=10, only="slope").slope
    assert (np.isnan(slopes) == IS_SHORT).all()
    weighted = fit(
        X, np.nan_to_num(SERIES), axis=0, weights=1.0 * np.isfinite(SERIES), min_periods=10
    )
    assert weighted.slope == approx(slopes, nan_ok=True)
    spoiled = fit(X, SERIES, axis=0, nan_policy="propagate", min_periods=10)
    assert spoiled.status.tolist() == [Status.MISSING_VALUES] * 6 + [Status.OK]


@each_model
def test_an_axis_that_leaves_one_fit_raises(model):
    assert model(X, SERIES[:, -1], axis=0, min_periods=N).n == N
    with pytest.raises(FitError, match="min_periods is 31, but only 30 rows are usable"):
        model(X, SERIES[:, -1], axis=0, min_periods=N + 1)
    spoiled = model(X, SERIES[:, 2], axis=0, min_periods=N, nan_policy="propagate")
    assert spoiled.status == Status.MISSING_VALUES
