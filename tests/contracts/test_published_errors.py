"""Errors, tests and diagnostics against published answers, and against statsmodels."""

from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from sandwich import errors_of

from fastreg import fit, fit_curve, fit_formula, fit_multiple, fit_polynomial

sm = pytest.importorskip("statsmodels.api")
pd = pytest.importorskip("pandas")


def close(wanted):
    return approx(np.asarray(wanted), rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("keywords", "error"),
    [
        ({}, 0.028583),
        ({"cov": "HC1"}, 0.028395),
        ({"cluster": "firm"}, 0.050596),
        ({"cluster": "year"}, 0.033389),
    ],
)
def test_petersen(keywords, error):
    path = Path(sm.__file__).parent / "stats" / "tests" / "test_data.txt"
    data = dict(zip(["firm", "year", "x", "y"], np.loadtxt(path).T, strict=True))
    line = fit("x", "y", data=data, **keywords)
    assert (round(line.slope, 6), round(line.slope_stderr, 6)) == (1.034833, error)


def test_grunfeld():
    data = sm.datasets.grunfeld.load_pandas().data.query("firm != 'American Steel'")
    data, firms = data.astype({"year": "category"}), {"absorb": "firm", "cluster": "firm"}
    for names, wanted in [
        (["capital"], (0.3707496, 0.0651094)),
        (["capital", "year"], (0.4138018, 0.0632813)),
    ]:
        model = fit_multiple(names, "invest", data=data, **firms)
        assert (round(model.coef[0], 7), round(model.coef_stderr[0], 7)) == wanted
        assert (model.n_clusters, model.df_inference) == (10, 9)
    assert model.names[1] == "year[1936]"


def test_the_nile():
    line = fit("year", "volume", data=sm.datasets.nile.load_pandas().data, cov="HAC")
    assert (round(line.slope, 6), round(line.slope_stderr, 6)) == (-2.714305, 0.702682)
    assert line.lags == 4 and line.p_value == approx(2.01305e-4, abs=5e-10)


def test_seasons_of_the_bikes(data_dir):
    bikes = pd.read_csv(data_dir / "bike_day.csv").astype({"season": "category"})
    model = fit_multiple(["temp", "season"], "cnt", data=bikes)
    assert model.names == ["temp", "season[2]", "season[3]", "season[4]"]
    assert round(model.coef[0], 1) == 6241.3


def test_a_formula_of_the_bikes(data_dir):
    pytest.importorskip("formulaic")
    bikes, text = pd.read_csv(data_dir / "bike_day.csv"), "cnt ~ temp * C(season) + np.log(hum)"
    with pytest.raises(ValueError, match=r"'np.log\(hum\)'.* infinite value at row 68"):
        fit_formula(text, bikes)
    bikes = bikes[bikes.hum > 0]
    model = fit_formula(text, bikes, cov="HC3")
    theirs = sm.OLS.from_formula(text, bikes).fit(cov_type="HC3")
    assert model.coef == close(theirs.params[model.names])
    assert model.coef_stderr == close(theirs.bse[model.names])
    assert model.predict(bikes[::50]) == close(theirs.predict(bikes[::50]))


N = 300
RNG = np.random.default_rng(3)
X, W = RNG.standard_normal((N, 3)) + 2, RNG.uniform(0.5, 3, N)
FIRM, YEAR = RNG.integers(0, 30, (2, N))
Y = X @ [0.2, 0, -0.1] + RNG.standard_normal(N) * X[:, 0] + FIRM / 9
KINDS = {
    "classical": ({}, {}),
    **{cov: ({"cov": cov}, {"cov_type": cov}) for cov in ("HC0", "HC1", "HC2", "HC3")},
    "HAC": (
        {"cov": "HAC", "lags": 6},
        {"cov_type": "HAC", "cov_kwds": {"maxlags": 6, "use_correction": True}},
    ),
    "cluster": ({"cluster": FIRM}, {"cov_type": "cluster", "cov_kwds": {"groups": FIRM}}),
}
MODELS = {
    "line": (fit, X[:, 0], X[:, :1]),
    "multiple": (fit_multiple, X, X),
    "polynomial": (lambda *xy, **k: fit_polynomial(*xy, 2, **k), X[:, 0], X[:, :1] ** [1, 2]),
}
each_model = pytest.mark.parametrize("model", MODELS)
each_weighting = pytest.mark.parametrize("weights", [None, W], ids=["plain", "weighted"])


@each_model
@each_weighting
@pytest.mark.parametrize("kind", KINDS)
def test_all_that_follows_the_errors(model, kind, weights):
    (call, x, columns), (keywords, their_keywords) = MODELS[model], KINDS[kind]
    ours, design = call(x, Y, weights=weights, **keywords), sm.add_constant(columns)
    theirs = sm.WLS(Y, design, 1.0 if weights is None else weights).fit(
        use_t=True, **their_keywords
    )
    assert errors_of(ours) == close(theirs.bse)
    assert ours.intercept_t_statistic == close(theirs.tvalues[0])
    assert ours.intercept_p_value == close(theirs.pvalues[0])
    assert ours.conf_int(0.9).intercept == close(theirs.conf_int(0.1)[0])
    assert (ours.anova().f_statistic, ours.p_value) == close([theirs.fvalue, theirs.f_pvalue])
    reach = theirs.get_prediction(design[:5]).se_mean
    reach *= (theirs.conf_int()[0, 1] - theirs.params[0]) / theirs.bse[0]
    assert ours.confidence_band(x[:5]).high == close(theirs.fittedvalues[:5] + reach)
    if model == "line":
        one, both = ours.test(slope=1), ours.test(slope=1, intercept=0.5)
    else:
        one, both = ours.test({ours.names[0]: 1}), ours.test({ours.names[0]: 1, "intercept": 0.5})
        assert ours.full_covariance == close(theirs.cov_params())
        assert ours.p_values == close(theirs.pvalues[1:])
    wanted = theirs.t_test("x1 = 1"), theirs.f_test("x1 = 1, const = 0.5")
    assert (one.t_statistic, one.p_value) == close([wanted[0].tvalue.item(), wanted[0].pvalue])
    assert (both.f_statistic, both.p_value) == close([wanted[1].fvalue, wanted[1].pvalue])


@each_model
@pytest.mark.parametrize("kind", ["classical", "HC3", "cluster"])
def test_many_fits_answer_as_each_does(model, kind):
    (call, x, columns), (keywords, their_keywords) = MODELS[model], KINDS[kind]
    fits = call(x, np.c_[np.full(N, np.nan), Y], axis=0, nan_policy="omit", **keywords)
    theirs = sm.OLS(Y, sm.add_constant(columns)).fit(use_t=True, **their_keywords)
    wanted = {"slope": 1} if model == "line" else {fits.names[0]: 1}
    wanted |= {"intercept": 0.5}
    tested = fits.test(**wanted) if model == "line" else fits.test(wanted)
    pairs = [
        (tested.p_value, theirs.f_test("x1 = 1, const = 0.5").pvalue),
        (fits.anova().f_statistic, theirs.fvalue),
        (fits.p_value, theirs.f_pvalue),  # which has the clusters' freedom only after `fvalue`
        (fits.intercept_p_value, theirs.pvalues[0]),
        (fits.aic, theirs.aic),
        (fits.confidence_band(x[:5]).low[3], fits[1].confidence_band(x[3]).low),
        (fits.durbin_watson(x, np.c_[Y, Y]), sm.stats.durbin_watson(theirs.resid)),
        (
            fits.influence(x, np.c_[Y, Y]).cooks_distance[9],
            theirs.get_influence().cooks_distance[0][9],
        ),
    ]
    for found, true in pairs:
        assert found[1] == close(true) and not found[0] > 0


@each_model
@each_weighting
def test_diagnostics(model, weights):
    call, x, columns = MODELS[model]
    ours, design = call(x, Y, weights=weights), sm.add_constant(columns)
    roots = np.ones(N) if weights is None else np.sqrt(weights)
    theirs = sm.OLS(Y * roots, design * roots[:, None]).fit()
    found, wanted = ours.influence(x, Y, weights=weights), theirs.get_influence()
    assert found.leverage == close(wanted.hat_matrix_diag)
    assert found.standardized_residuals == close(wanted.resid_studentized_internal)
    assert found.studentized_residuals[:9] == close(wanted.resid_studentized_external[:9])
    assert found.cooks_distance == close(wanted.cooks_distance[0])
    assert ours.durbin_watson(x, Y, weights=weights) == close(sm.stats.durbin_watson(theirs.resid))
    roots /= np.sqrt(np.mean(roots**2))
    theirs = sm.OLS(Y * roots, design * roots[:, None]).fit()
    assert (ours.log_likelihood, ours.aic, ours.bic) == close([theirs.llf, theirs.aic, theirs.bic])


@each_model
def test_variance_inflation(model):
    call, x, columns = MODELS[model]
    wanted = np.diag(np.linalg.inv(np.atleast_2d(np.corrcoef(columns.T))))
    assert np.ravel(call(x, Y).vif) == close(wanted)
    assert np.ravel(call(x, np.c_[Y, Y], axis=0).vif[1]) == close(wanted)


def test_the_likelihood_with_known_errors():
    stats = pytest.importorskip("scipy.stats")
    line = fit(X[:, 0], Y, sigma=2)
    residuals = line.residuals(X[:, 0], Y)
    assert line.log_likelihood == close(stats.norm.logpdf(residuals, scale=2).sum())
    found = line.influence(X[:, 0], Y, sigma=2)
    assert found.studentized_residuals == close(residuals / 2 / np.sqrt(1 - found.leverage))


def test_a_curve_is_diagnosed_as_its_line():
    x, y = X[:, 0], np.exp(Y / 5)
    theirs = sm.OLS(np.log(y), sm.add_constant(x)).fit()
    curve = fit_curve(x, y, "exponential")
    assert curve.influence(x, y).cooks_distance == close(theirs.get_influence().cooks_distance[0])
    assert curve.durbin_watson(x, y) == close(sm.stats.durbin_watson(theirs.resid))
