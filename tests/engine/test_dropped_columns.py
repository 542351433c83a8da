"""Collinear columns and absent levels. A fit must be what it would be without those columns."""

import pickle

import numpy as np
import pytest
from dummies import assert_same_fit
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx, importorskip

import fastreg
from fastreg import FitError, Status, fit_multiple

N = 90
RNG = np.random.default_rng(8)
A, B, Z, NOISE = RNG.standard_normal((4, N))
Y, W, DAY = A - B + Z + NOISE * (1 + A**2), RNG.integers(1, 5, N), np.arange(N) % 3
COLLINEAR = np.c_[A + 1e9, np.ones(N), B, A - 2 * B, np.zeros(N), Z]
KEPT = [0, 2, 5]
# The first day has every industry, the second lacks the reference, and the third lacks another.
INDUSTRY = np.array([[*"abcd"], [*"bcdb"], [*"abda"]])[DAY, np.arange(N) // 3 % 4]
TABLE = {"x": A, "ind": INDUSTRY, "y": Y, "day": DAY}
ERRORS = [
    {},
    {"weights": W},
    {"sigma": W},
    {"counts": W},
    {"cov": "HC1"},
    {"cov": "HC3"},
    {"cov": "HAC"},
    {"cov": "AR1"},
    {"cluster": np.arange(N) % 11},
]


def of_rows(keywords, rows):
    return {name: value[rows] if np.ndim(value) else value for name, value in keywords.items()}


@pytest.mark.parametrize("keywords", ERRORS, ids=lambda own: "-".join(own))
def test_one_model(keywords):
    model = fit_multiple(COLLINEAR, Y, collinear="drop", **keywords)
    model, wanted = (
        pickle.loads(pickle.dumps(model)),
        fit_multiple(COLLINEAR[:, KEPT], Y, **keywords),
    )
    assert np.flatnonzero(~model.dropped).tolist() == KEPT and not wanted.dropped.any()
    assert_same_fit(model, wanted, columns=KEPT)
    for name in ("coef", "coef_stderr", "t_statistics", "p_values", "vif"):
        assert np.isnan(getattr(model, name)).tolist() == model.dropped.tolist()
    assert model.vif[KEPT] == approx(wanted.vif)
    assert model.covariance[np.ix_(KEPT, KEPT)] == approx(wanted.covariance)
    assert (model.intercept, model.intercept_stderr) == approx(
        (wanted.intercept, wanted.intercept_stderr)
    )
    assert model.anova() == approx(wanted.anova())
    band = model.confidence_band(COLLINEAR).low
    assert band == approx(wanted.confidence_band(COLLINEAR[:, KEPT]).low)
    assert model.test("x2 = x5").p_value == approx(wanted.test("x1 = x2").p_value)
    assert np.isnan(model.test("x2 = x3, x5 = 0").p_value)
    assert "Dropped as collinear or absent: x1, x3 and x4" in model.summary()


def test_the_default_is_an_error_that_names_the_option():
    with pytest.raises(FitError, match='collinear="drop"'):
        fit_multiple(COLLINEAR, Y)
    with pytest.raises(ValueError, match="collinear must be one of"):
        fit_multiple(COLLINEAR, Y, collinear=True)


def test_without_an_intercept_and_with_more_columns_than_rows():
    model = fit_multiple(np.c_[A, 2 * A, np.ones(N)], Y, intercept=False, collinear="drop")
    assert_same_fit(model, fit_multiple(np.c_[A, np.ones(N)], Y, intercept=False), columns=[0, 2])
    wide = fit_multiple(np.c_[A, B, Z, Y][:3], Y[:3], collinear="drop")
    assert wide.dropped.tolist() == [False, False, True, True] and wide.df_residual == 0
    assert wide.coef[:2] == approx(fit_multiple(np.c_[A, B][:3], Y[:3]).coef)


def test_a_total_of_shares_and_a_column_that_the_effects_explain():
    shares = np.c_[A, B, 1 - A - B].sum(axis=1)
    columns = {"a": A, "total": shares, "size": DAY / 7, "b": B}
    model = fit_multiple(columns, Y, absorb=DAY, collinear="drop", cov="HC2")
    assert_same_fit(model, fit_multiple(np.c_[A, B], Y, absorb=DAY, cov="HC2"), columns=[0, 3])
    assert fit_multiple(columns, Y, collinear="drop").dropped.tolist() == [
        False,
        True,
        False,
        False,
    ]


def test_streams():
    names = [f"x{j}" for j in range(6)]
    table = dict(zip(names, COLLINEAR.T, strict=True)) | {"y": Y, "day": DAY}
    for keywords in ({}, {"absorb": "day"}, {"by": "day"}):
        parts = ({k: v[start : start + 20] for k, v in table.items()} for start in range(0, N, 20))
        model = fit_multiple(names, "y", data=parts, collinear="drop", **keywords)
        wanted = fit_multiple(["x0", "x2", "x5"], "y", data=table, **keywords)
        assert model.coef_stderr[..., KEPT] == approx(wanted.coef_stderr, rel=1e-10)


@given(st.integers(0, 2**32), st.sampled_from(["by", "axis", "window"]))
def test_each_of_many_fits_drops_its_own_columns(seed, mode):
    rng = np.random.default_rng(seed)
    x, y = (rng.random((48, 4)) < 0.2) * 1.0, rng.standard_normal(48)
    if mode == "by":
        fits = fit_multiple(x, y, by=np.arange(48) // 6, collinear="drop")
    elif mode == "axis":
        columns = {j: own.reshape(8, 6) for j, own in enumerate(x.T)}
        fits = fit_multiple(columns, y.reshape(8, 6), axis=1, collinear="drop")
    else:
        fits = fit_multiple(x, y, window=6, collinear="drop")[5::6]
    for own, rows in zip(fits, np.arange(48).reshape(8, 6), strict=True):
        design = np.c_[np.ones(6), x[rows]]
        ranks = [np.linalg.matrix_rank(design[:, : j + 1]) for j in range(5)]
        kept = np.diff(ranks) > 0
        assert own.dropped.tolist() == (~kept).tolist() and own.df_residual == 6 - ranks[-1]
        wanted = np.linalg.lstsq(design[:, np.r_[True, kept]], y[rows])[0]
        assert [own.intercept, *own.coef[kept]] == approx(wanted, abs=1e-12)


def test_shared_predictors():
    ys = RNG.standard_normal((N, 20))
    fits = fit_multiple(COLLINEAR, ys, axis=0, collinear="drop", only=["coef", "residual_std"])
    wanted = fit_multiple(COLLINEAR[:, KEPT], ys, axis=0)
    assert fits.coef[:, KEPT] == approx(wanted.coef) and np.isnan(fits.coef[:, 3]).all()
    assert fits.residual_std == approx(wanted.residual_std)


def test_the_published_answer_for_an_absent_level():
    data = {"x": [1, 2, 3, 5, 1, 4, 1, 2, 3, 5], "ind": [*"aabbccaabb"]}
    fits = fit_multiple(data, [1, 3, 2, 7, 0, 5, 2, 3, 1, 6], by=[1] * 6 + [2] * 4)
    assert fits.coef[1, 0] == approx(2.2, rel=1e-14) and np.isnan(fits.coef[1, 2])
    assert fits.status.tolist() == [Status.OK] * 2


@pytest.mark.parametrize("keywords", ERRORS, ids=lambda own: "-".join(own))
def test_groups_that_lack_a_level(keywords):
    fits = fit_multiple(["x", "ind"], "y", data=TABLE, by="day", **keywords)
    whole, no_reference, no_c = (
        fit_multiple(
            ["x", "ind"], "y", data=of_rows(TABLE, k == DAY), **of_rows(keywords, k == DAY)
        )
        for k in range(3)
    )
    assert_same_fit(fits[0], whole)
    assert_same_fit(fits[2], no_c, columns=[0, 1, 3])
    assert fits.dropped.sum(axis=1).tolist() == [0, 3, 1] and fits.dropped[2, 2]
    assert "absent in 1 fit: ind[c]\n" in fits.summary()
    assert "reference level is absent in 1 fit: ind[b], ind[c] and ind[d]\n" in fits.summary()
    own = fits[1]
    assert np.isnan([own.intercept, own.intercept_stderr, *own.coef[1:], *own.p_values[1:]]).all()
    assert (own.coef[0], own.coef_stderr[0], own.p_value, own.df_residual) == approx(
        (
            no_reference.coef[0],
            no_reference.coef_stderr[0],
            no_reference.p_value,
            no_reference.df_residual,
        )
    )
    assert fits.predict(data=TABLE)[DAY == 1] == approx(
        no_reference.predict(data=of_rows(TABLE, DAY == 1))
    )


@pytest.mark.parametrize("text", [None, "y ~ x + C(ind)", "y ~ x + C(ind, Treatment('a'))"])
def test_a_level_that_its_fit_lacks_predicts_nan(text):
    if text:
        importorskip("formulaic")
        fits = fastreg.fit_formula(text, TABLE, by="day")
    else:
        fits = fit_multiple(["x", "ind"], "y", data=TABLE, by="day")
    new = {"x": np.zeros(12), "ind": [*"abcd"] * 3, "day": np.arange(12) // 4}
    fits = pickle.loads(pickle.dumps(fits))
    assert np.flatnonzero(np.isnan(fits.predict(data=new))).tolist() == [4, 10]
    assert np.flatnonzero(np.isnan(fits.confidence_band(data=new).low)).tolist() == [4, 10]


@pytest.mark.parametrize("collinear", ["raise", "drop"])
@pytest.mark.parametrize("terms", ["x * ind", "x + x:ind", "x + ind:x", "ind + x:ind"])
def test_an_interaction_in_groups_that_lack_a_level(terms, collinear):
    """A coefficient is NaN unless it means what it does in the rows of that group alone."""
    importorskip("formulaic")
    data, text = TABLE | {"z": Z}, f"y ~ z + {terms}"
    fits = fastreg.fit_formula(text, data, by="day", collinear=collinear)
    assert not fits.status.any()
    for day, own in enumerate(fits):
        alone = fastreg.fit_formula(text, rows := of_rows(data, day == DAY))
        assert (own.sse, own.df_residual) == approx((alone.sse, alone.df_residual))
        assert own.predict(rows) == approx(alone.predict(rows))
        names = np.array(own.names)[~own.dropped]
        assert own.coef[~own.dropped] == approx([alone[name].estimate for name in names])
    assert not fits.dropped[0].any() and not fits.dropped[:, 0].any()
    new = {"x": np.ones(12), "z": np.ones(12), "ind": [*"abcd"] * 3, "day": np.arange(12) // 4}
    assert np.flatnonzero(np.isnan(fits.predict(data=new))).tolist() == [4, 10]


def test_windows_and_series_that_lack_a_level():
    order = np.argsort(DAY, kind="stable")
    columns = {"x": A[order], "ind": INDUSTRY[order]}
    wanted = fit_multiple(["x", "ind"], "y", data=TABLE, by="day")
    windows = fit_multiple(columns, Y[order], window=30, only="coef")[29::30]
    ys = np.where(DAY[order, None] == np.arange(3), Y[order, None], np.nan)
    series = fit_multiple(columns, ys, axis=0, nan_policy="omit")
    for fits in (windows, series):
        assert fits.coef == approx(wanted.coef, nan_ok=True)


def test_other_dependence_still_fails_a_fit():
    data = TABLE | {"z": np.where(DAY == 2, 3 * A, B), "day": np.r_[9, 9, DAY[2:]]}
    fits = fit_multiple(["x", "z", "ind"], "y", data=data, by="day", cov="HC1")
    statuses = [Status.OK, Status.OK, Status.DEPENDENT_COLUMNS, Status.TOO_FEW_ROWS]
    assert fits.status.tolist() == statuses
    assert np.isnan(fits.coef[2:]).all() and not fits.dropped[2:].any()
