import itertools
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

pytest.importorskip("sklearn")
from sklearn.base import clone
from sklearn.linear_model import LinearRegression as Original
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import check_estimator

from fastreg import _core
from fastreg._base import pool
from fastreg.sklearn import LinearRegression

X = np.random.default_rng(0).normal(size=(30, 3))
Y = X @ [1, 2, 3] + np.cos(np.arange(30))


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    results = check_estimator(LinearRegression(), on_fail=None)
    assert [r["check_name"] for r in results if r["status"] == "failed"] == []
    assert sum(r["status"] == "passed" for r in results) > 50


@given(
    st.integers(0, 2**32),
    st.integers(2, 30),
    st.integers(1, 5),
    st.sampled_from([(), (1,), (3,), (9,)]),
    st.sampled_from(["f8", "f4", "i8"]),
    st.sampled_from([None, "scalar", "array"]),
    st.booleans(),
    st.sampled_from([None, "constant", "repeated"]),
)
def test_agrees_with_the_original(seed, n, p, targets, dtype, weighting, intercept, defect):
    rng = np.random.default_rng(seed)
    x, y = (100 * rng.normal(size=(n, p))).astype(dtype), rng.normal(size=(n, *targets))
    x = {None: x, "constant": np.c_[np.ones(n, dtype), x], "repeated": np.c_[x, x[:, 0]]}[defect]
    weights = {None: None, "scalar": 2.5, "array": rng.uniform(0.5, 2, n)}[weighting]
    ours, theirs = (
        m(fit_intercept=intercept).fit(x, y, weights) for m in (LinearRegression, Original)
    )
    tolerance = 2e-3 if dtype == "f4" else 1e-8
    for name in ("coef_", "intercept_", "singular_", "rank_", "n_features_in_"):
        got, wanted = np.asarray(getattr(ours, name)), np.asarray(getattr(theirs, name))
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        assert got == approx(wanted, abs=tolerance * max(1e-2, float(np.abs(wanted).max())))


def test_a_coefficient_is_not_lost_to_units():
    a, b = np.array([1, 3, 2, 5, 4, 6]), np.array([0, 0, 1, 1, 0, 1])
    assert LinearRegression().fit(np.c_[a * 1e7, b], a + 5 * b).coef_.tolist() == [1e-7, 5]


def test_collinear_columns_get_the_least_norm_answer():
    assert LinearRegression().fit(np.c_[X[:, 0], X[:, 0]], 2 * X[:, 0]).coef_ == approx([1, 1])


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("targets", [(), (2,)])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("rows", [60, 30_000])
def test_full_one_hot_columns(monkeypatch, rows, is_weighted, targets, intercept):
    rng, row = np.random.default_rng(rows), np.arange(rows)
    x = np.c_[np.eye(5)[row % 5], rng.normal(9, 1, (rows, 2)), np.eye(3)[row % 3], np.zeros(rows)]
    y = x @ rng.normal(size=(11, *targets)) + rng.normal(size=(rows, *targets))
    weights = rng.uniform(0.5, 2, rows) if is_weighted else None
    theirs = Original(fit_intercept=intercept).fit(x, y, weights)
    monkeypatch.delattr(Original, "fit")
    ours = LinearRegression(fit_intercept=intercept).fit(x, y, weights)
    assert ours.rank_ == theirs.rank_
    for name in ("coef_", "intercept_", "singular_"):
        assert getattr(ours, name) == approx(getattr(theirs, name), abs=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_many_rows_tell_exact_dependence_from_near(monkeypatch, seed):
    rng, passes, reached = np.random.default_rng(seed), [], []
    z, y = rng.normal(size=(2, 100_000))
    run = pool.run
    with monkeypatch.context() as patch:
        patch.setattr(pool, "run", lambda job, workers: passes.append(job) or run(job, workers))
        model = LinearRegression().fit(np.c_[z, np.eye(7)[rng.integers(0, 7, len(y))]], y)
    assert model.rank_ == 7 and sum(isinstance(job, _core.ModelJob) for job in passes) == 1
    monkeypatch.setattr(Original, "fit", lambda self, *arguments: reached.append(arguments))
    LinearRegression().fit(np.c_[z, z + 1e-9 * z**2, np.cos(z)], y)
    assert reached


def test_feature_names():
    pd = pytest.importorskip("pandas")
    model = clone(LinearRegression()).fit(pd.DataFrame(X, columns=["a", "b", "c"]), Y)
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]


def test_only_the_listed_cases_reach_the_original(monkeypatch):
    reached = []
    monkeypatch.setattr(Original, "fit", lambda self, *arguments: reached.append(arguments))
    assert make_pipeline(PolynomialFeatures(), LinearRegression()).fit(X, Y).score(X, Y) > 0.9
    LinearRegression(fit_intercept=False).fit(X.astype("f4"), np.c_[Y, X, X], abs(Y))
    LinearRegression().fit(np.c_[X, X], Y)
    assert not reached
    LinearRegression().fit(scipy.sparse.csr_array(X), Y)
    LinearRegression(positive=True).fit(X, Y)
    LinearRegression().fit(np.c_[X, X + 1e-9 * X**2], Y)
    assert len(reached) == 3


def test_a_missing_extra_is_named(python):
    done = python("import sys; sys.modules['sklearn'] = None; import fastreg.sklearn", check=False)
    assert "pip install scikit-learn" in done.stderr


def test_columns_that_are_collinear_to_six_decimals():
    x = np.c_[X[:, 0], np.round(1.8 * X[:, 0] + 32, 6)]
    assert LinearRegression().fit(x, Y).coef_ == approx(Original().fit(x, Y).coef_)


class Validated(LinearRegression):
    """A subclass is never spared scikit-learn's validation."""


def outcome(model, *data):
    """Return every attribute after a fit, to the bit, with any error and warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            error = None
            model.fit(*data)
        except Exception as raised:
            error = type(raised), str(raised).replace("Validated", "LinearRegression")
    attributes = {name: pickle.dumps(value) for name, value in vars(model).items()}
    return attributes, error, [warning.category for warning in caught]


def small_inputs(pd):
    frame, series = pd.DataFrame(X, columns=["a", "b", "c"]), pd.Series(Y)
    spoiled = [np.where(np.arange(30) == 4, value, Y) for value in (np.nan, np.inf)]
    whole = (100 * X).astype("i8")
    xs = [X, X.astype("f4"), X.astype(">f8"), np.asfortranarray(X), X[::-1], whole, whole + 2**60]
    xs += [X[:, 0], X[:, :0], X[:0], X[:3], X[..., None], X > 0, X + 0j, np.c_[X, spoiled[0]]]
    xs += [X.tolist(), np.c_[X, np.ones(30)], np.c_[X, X], series, frame, pd.DataFrame(X)]
    xs += [frame.set_axis(names, axis=1) for names in (["a", "a", "b"], ["a", 1, 2], [0, 0, 1])]
    xs += [
        abs(frame).astype({"a": kind}) for kind in ("f4", "i8", "u8", "Float64", "bool", "object")
    ]
    xs += [frame.assign(a=whole[:, 0] + 2**60), frame[[]]]
    ys = [Y, Y[:, None], np.c_[Y, X], Y.astype("f4"), whole[:, 0], Y[:-1], X[:, :0], X[..., None]]
    ys += [*spoiled, series, series.astype("Float64"), frame, np.array(1.0), None]
    return xs, [*ys, frame.set_axis(["a", "a", "b"], axis=1)]


@pytest.mark.parametrize("weights", [None, np.where(np.arange(30) == 4, 0, abs(Y))])
def test_skipping_validation_changes_nothing(weights):
    pd = pytest.importorskip("pandas")
    earlier = pd.DataFrame(X[:, :2], columns=["stale", "names"])
    for x, y in itertools.product(*small_inputs(pd)):
        quick, general = (kind().fit(earlier, Y) for kind in (LinearRegression, Validated))
        assert outcome(quick, x, y, weights) == outcome(general, x, y, weights)


@pytest.mark.parametrize("name", LinearRegression().get_params())
@pytest.mark.parametrize("value", [True, False, np.True_, 1, -1, 1e-6, np.nan, "yes", None])
def test_parameters_are_still_validated(name, value):
    quick, general = (kind(**{name: value}) for kind in (LinearRegression, Validated))
    assert outcome(quick, X, Y) == outcome(general, X, Y)


def test_ordinary_input_needs_no_validation(monkeypatch):
    pd = pytest.importorskip("pandas")
    monkeypatch.setattr(Original, "_validate_params", None)
    monkeypatch.setattr("sklearn.utils.validation.validate_data", None)
    monkeypatch.setattr(Original, "fit", None)
    monkeypatch.setattr(np.linalg, "cond", None)
    LinearRegression().fit(X, Y, abs(Y))
    LinearRegression().fit(pd.DataFrame(X, columns=["a", "b", "c"]), pd.Series(Y))


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
@pytest.mark.parametrize("noise", np.geomspace(1e-7, 1e-4, 12))
def test_collinearity_is_judged_at_unit_length(monkeypatch, noise, scale):
    reached = []
    monkeypatch.setattr(Original, "fit", lambda self, *arguments: reached.append(arguments))
    x = np.c_[X[:, :2], X[:, 0] + noise * X[:, 2]]
    centred = x - x.mean(axis=0)
    LinearRegression().fit(x * scale, Y)
    assert bool(reached) == (np.linalg.cond(centred / np.linalg.norm(centred, axis=0)) >= 1e6)
