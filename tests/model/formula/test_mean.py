"""The formula "y ~ 1", which fits the mean."""

import pickle

import numpy as np
import pytest
from oracle import digits
from pytest import approx, importorskip
from sandwich import assert_errors, exact_errors

import fastreg

importorskip("formulaic")
pd = importorskip("pandas")

N = 40
RNG = np.random.default_rng(3)
Y, W = RNG.standard_normal(N).cumsum() + 1e9, RNG.integers(1, 5, N)
FRAME = pd.DataFrame({"y": Y, "w": W, "k": np.arange(N) % 5}, np.arange(N) * 2)


@pytest.mark.parametrize(
    "keywords",
    [
        *[{"cov": cov} for cov in ("classical", "HC1", "HC3", "AR1")],
        {"cov": "HAC", "lags": 3},
        {"cov": "HAC", "lags": 1, "on": np.arange(N) // 4},
        {"cluster": np.arange(N) % 7},
    ],
    ids=["classical", "HC1", "HC3", "AR1", "HAC", "over times", "cluster"],
)
def test_every_kind_of_error(keywords):
    mean = pickle.loads(pickle.dumps(fastreg.fit_formula("y ~ 1", FRAME, weights="w", **keywords)))
    true = exact_errors([], Y, W, **keywords)
    assert digits(mean.intercept, true.estimates[0]) >= 15
    assert_errors(mean, true)
    assert mean.full_covariance == approx(np.array([[mean.intercept_stderr**2]]))
    assert mean.test("intercept = 1e9").stderr == mean.intercept_stderr


def test_it_has_no_coefficients():
    mean = fastreg.fit_formula("y ~ 1", FRAME)
    assert mean.names == [] and (mean.df_residual, mean.r_squared, mean.adj_r_squared) == (
        N - 1,
        0,
        0,
    )
    assert {own.shape for own in (mean.coef, mean.p_values, mean.vif, mean.dropped)} == {(0,)}
    assert np.isnan(mean.p_value) and mean.anova().df_explained == 0
    assert mean.to_frame()["term"].tolist() == ["intercept"] and mean.to_dict()["coef"] == []
    assert "F =" not in mean.summary() and "Dropped" not in mean.summary()
    assert "intercept" in fastreg.compare([mean, fastreg.fit_formula("y ~ w", FRAME)])
    assert mean.predict(data=FRAME).to_dict() == dict.fromkeys(FRAME.index, mean.intercept)
    assert mean.influence(data=FRAME).leverage.to_numpy() == approx(np.full(N, 1 / N))
    assert mean.confidence_band(FRAME).low[0] == approx(mean.conf_int().intercept.low)


def test_groups_and_windows():
    means, groups = fastreg.fit_formula("y ~ 1", FRAME, by="k"), FRAME.y.groupby(FRAME.k)
    assert means.intercept_stderr == approx(groups.sem().to_numpy(), rel=1e-6)
    assert means.residuals(data=FRAME).to_numpy() == approx(
        FRAME.y - groups.transform("mean"), abs=1e-6
    )
    assert means.to_frame()["intercept"].tolist() == means.intercept.tolist()
    assert "5 fits of y on 1" in means.summary() and means.coef.shape == (5, 0)
    assert importorskip("xarray") and means.to_xarray().sizes["term"] == 0
    windows = fastreg.fit_formula("y ~ 1", FRAME, window=4).intercept
    assert windows == approx(FRAME.y.rolling(4).mean().to_numpy(), rel=1e-15, nan_ok=True)
