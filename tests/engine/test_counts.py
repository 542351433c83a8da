"""Frequency weights, against the fit of the rows when they really are repeated."""

import pickle
from functools import partial

import numpy as np
import pytest
from dummies import assert_same_fit
from pytest import approx, importorskip

import fastreg
from fastreg import fit, fit_multiple

N = 48
RNG = np.random.default_rng(5)
X, Z, W, NOISE = RNG.uniform(1, 3, (4, N))
COUNTS = np.r_[RNG.integers(0, 4, N - 2), 1, 3]
TABLE = {"x": X + 1e6, "z": Z, "y": X + Z + NOISE * X, "w": W, "n": COUNTS, "g": np.arange(N) % 2}
TABLE |= {"a": np.r_[RNG.integers(0, 5, N - 2), 8, 9], "b": RNG.integers(0, 3, N)}
REPEATED = {name: values.repeat(COUNTS) for name, values in TABLE.items()}
MODELS = {
    "line": lambda **keywords: fit("x", "y", **keywords),
    "multiple": lambda **keywords: fit_multiple(["x", "z"], "y", **keywords),
    "polynomial": lambda **keywords: fastreg.fit_polynomial("z", "y", 2, **keywords),
    "curve": lambda **keywords: fastreg.fit_curve("z", "y", "power", **keywords).line,
    "absorb": lambda **keywords: fit_multiple("x", "y", absorb="a", **keywords),
    "two keys": lambda **keywords: fit_multiple("x", "y", absorb=["a", "b"], **keywords),
}
ERRORS = [
    {},
    {"weights": "w"},
    {"sigma": "w"},
    {"sigma": 0.5},
    {"cov": "HC1"},
    {"cov": "HC3", "weights": "w"},
    {"cluster": "a", "weights": "w"},
]


@pytest.mark.parametrize("keywords", ERRORS, ids=lambda own: "-".join(own))
@pytest.mark.parametrize("model", MODELS)
def test_one_fit_and_groups(model, keywords):
    function = MODELS[model]
    found = pickle.loads(pickle.dumps(function(data=TABLE, counts="n", **keywords)))
    assert_same_fit(found, function(data=REPEATED, **keywords))
    ours, theirs = (
        function(data=data, counts=counts, by="g", **keywords)
        for data, counts in ((TABLE, "n"), (REPEATED, None))
    )
    for pair in zip(ours, theirs, strict=True):
        assert_same_fit(*pair)


@pytest.mark.parametrize("keywords", [{}, {"sigma": W}, {"cov": "HC2"}], ids=str)
def test_series_with_missing_values(keywords):
    ys = RNG.standard_normal((2, N, 3))
    ys[0, 5:9, 1] = np.nan
    fits = fit(X, ys, axis=1, counts=COUNTS, nan_policy="omit", **keywords)
    own = {
        name: value.repeat(COUNTS) if np.ndim(value) else value for name, value in keywords.items()
    }
    wanted = fit(X.repeat(COUNTS), ys.repeat(COUNTS, 1), axis=1, nan_policy="omit", **own)
    assert fits.n.tolist() == wanted.n.tolist()
    assert fits.slope_stderr == approx(wanted.slope_stderr, rel=1e-10)
    assert fits.log_likelihood == approx(wanted.log_likelihood, rel=1e-10)


def test_sources_and_formulas(tmp_path):
    pd, dd = importorskip("pandas"), importorskip("dask.dataframe")
    importorskip("duckdb"), importorskip("formulaic")
    frame, wanted = pd.DataFrame(TABLE), fit_multiple(["x"], "y", data=REPEATED, cov="HC3")
    frame.to_csv(tmp_path / "f.csv", index=False)
    for data in (tmp_path / "f.csv", dd.from_pandas(frame, npartitions=3)):
        assert_same_fit(fit_multiple(["x"], "y", data=data, counts="n", cov="HC3"), wanted)
    assert_same_fit(fastreg.fit_formula("y ~ x", frame, counts="n", cov="HC3"), wanted)
    parts = iter([frame[:20], frame[20:]])
    assert_same_fit(fit("x", "y", data=parts, counts="n"), fit("x", "y", data=REPEATED))
    cube = importorskip("dask.array").from_array(np.c_[Z, X], (N, 1))
    assert fit(W, cube, axis=0, counts=COUNTS).n.tolist() == [COUNTS.sum()] * 2
    count = importorskip("fastreg.polars").fit("x", "y", counts="n").n
    assert importorskip("polars").DataFrame(TABLE).select(count)["n"][0] == COUNTS.sum()


def test_a_row_of_count_0_is_not_there():
    x, labels = np.where(COUNTS, X, np.nan), np.where(COUNTS, np.where(X > 2, "b", "c"), "a")
    model = fit_multiple({"x": x, "k": labels}, Z, counts=COUNTS)
    assert model.names == ["x", "k[c]"] and model.n == COUNTS.sum()


def test_few_rows_of_vast_counts_and_the_prediction_band():
    line = fit([0, 1, 1], [0, 1, 3], counts=[10**12] * 3)
    assert (line.n, line.slope) == (3 * 10**12, 2) and line.residual_std == approx((2 / 3) ** 0.5)
    band = fit("x", "y", data=TABLE, counts="n").prediction_band(1e6)
    assert band == approx(fit("x", "y", data=REPEATED).prediction_band(1e6))


def test_missing_counts():
    counts = np.where(np.arange(N) == 3, np.nan, COUNTS)
    with pytest.raises(ValueError, match=r"counts has a missing value .* at row 3"):
        fit(X, Z, counts=counts)
    wanted = fit(X, Z, counts=np.nan_to_num(counts), weights=W)
    assert_same_fit(fit(X, Z, counts=counts, weights=W, nan_policy="omit"), wanted)
    assert_same_fit(fit(X, Z, counts=np.ma.masked_invalid(counts), weights=W), wanted)
    assert np.isnan(fit(X, Z, counts=counts, nan_policy="propagate").slope)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"counts": W}, "must be whole numbers"),
        ({"counts": -COUNTS}, "must be whole numbers from 0"),
        ({"counts": np.full(N, 1e13)}, "may add up to at most"),
        ({"counts": COUNTS[1:]}, "lengths must be equal"),
        ({"counts": COUNTS, "cov": "HAC"}, "not supported with cov='HAC'"),
        ({"counts": COUNTS, "cov": "AR1"}, "not supported with cov='AR1'"),
        ({"counts": COUNTS, "window": 9}, "not supported with window="),
        ({"counts": COUNTS, "halflife": 9}, "not supported with halflife="),
        ({"counts": COUNTS, "weights": -W}, "weights has a negative value"),
        ({"counts": COUNTS, "sigma": -W}, "sigma must be positive"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(ValueError, match=message):
        fit(X, Z, **keywords)


@pytest.mark.parametrize("term", ["lag(z)", "scale(z)", "poly(z, 2)"])
def test_a_term_that_would_need_the_repeated_rows_is_refused(term):
    importorskip("formulaic")
    with pytest.raises(ValueError, match="with counts="):
        fastreg.fit_formula(f"y ~ {term}", TABLE, counts="n", nan_policy="omit")


@pytest.mark.parametrize("method", ["influence", "durbin_watson"])
@pytest.mark.parametrize("model", ["line", "multiple", "curve"])
def test_diagnostics_are_refused(model, method):
    function = MODELS[model] if model != "curve" else partial(fastreg.fit_curve, "z", "y", "power")
    result = pickle.loads(pickle.dumps(function(data=TABLE, counts="n")))
    with pytest.raises(ValueError, match="not supported with counts="):
        getattr(result, method)(data=TABLE)
