"""With `only=`, a result gives what it was asked for, to the bit, and refuses everything else."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_equal

import fastreg
from fastreg import fit, fit_curve, fit_formula, fit_multiple, fit_polynomial
from fastreg._engine.solutions import needs
from fastreg._results.restricted import members_of, unrestricted

RNG = np.random.default_rng(28)
N = 96
X = RNG.uniform(1, 2, (N, 2))
x = X[:, 0].copy()
y = X @ [2, 3] + RNG.uniform(0, 1, N)
KEYS = np.arange(N) % 4
DAYS = np.datetime64("2024-01-01", "ns") + RNG.integers(1, 10**15, N).cumsum().astype("m8[ns]")
WITH_NAN = np.where(np.arange(N) % 31 == 7, np.nan, y)

# Each has its function, its predictors and its y.
MODELS = {
    "line": (fit, x, y),
    "line at an offset": (fit, x + 1e9, 3 * x + 1e-7 * y + 1e9),
    "line of vast values": (fit, x * 1e200, y * 1e-200),
    "line on dates": (fit, DAYS, y),
    "curve": (lambda x, y, **k: fit_curve(x, y, "power", **k), x, y),
    "multiple": (fit_multiple, X, y),
    "multiple at an offset": (fit_multiple, X + 1e9, X @ [2, 3] + 1e-7 * y),
    "multiple of vast values": (fit_multiple, X * 1e200, y * 1e150),
    "parabola": (lambda x, y, **k: fit_polynomial(x, y, 2, **k), x, y),
}
MODES = {
    "groups": {"by": KEYS},
    "weighted groups": {"by": KEYS, "weights": x},
    "robust groups": {"by": KEYS, "cov": "HC1"},
    "groups with sigma": {"by": KEYS, "sigma": x},
    "axis": {"axis": 0},
    "window": {"window": 12},
    "window with sigma": {"window": 12, "sigma": x},
    "window through the origin": {"window": 12, "intercept": False},
    "keyed window": {"window": 8, "by": KEYS},
    "centred window": {"window": 12, "center": True},
    "decay before each row": {"halflife": 5, "closed": "left", "by": KEYS},
    "groups that are too short": {"by": KEYS, "min_periods": 24, "weights": np.arange(N)},
    "expanding": {"window": "expanding"},
    "half-life": {"halflife": 5},
}


def read(fits, name, given, response):
    """Return a member's value for all the fits, for the last, and for some that were saved."""
    by_row = fits.for_key(KEYS) if fits.shape == (4,) else fits
    if name not in ("predict", "residuals", "derivative"):
        each = fits, fits[-1], pickle.loads(pickle.dumps(fits[::-2]))
        return [None if callable(value := getattr(own, name)) else value for own in each]
    count = 1 + (name == "residuals")
    one_series = response if response.ndim == 1 else response[:, -1]
    last = getattr(fits[-1], name)(*[given, one_series][:count])
    return getattr(by_row, name)(*[given, response][:count]), last


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("model", MODELS)
def test_each_member_is_that_of_the_whole_result(model, mode):
    (function, given, response), keywords = MODELS[model], MODES[mode]
    if mode == "axis":
        response = np.c_[response, response[::-1], 2 * response]
    if model == "line on dates" and "intercept" in keywords:
        given = given - given[0]
    whole = function(given, response, **keywords)
    table = needs._LINE_NEEDS | needs._MODEL_NEEDS
    listed = {*" ".join(table).split(), "a", "b", "intercept_stderr", "aic"}
    for name in listed & {*members_of(type(whole))}:
        if name.startswith("chi_squared") and "sigma" not in keywords:
            continue
        if name == "derivative" and given.ndim > 1:
            continue
        some = function(given, response, **keywords, only=name)
        assert_equal(read(some, name, given, response), read(whole, name, given, response), name)


def test_the_tables_name_real_members():
    lines, models = members_of(fastreg.LineFit), members_of(fastreg.ModelFit)
    assert {*" ".join(needs._LINE_NEEDS).split()} <= {*lines}
    assert {*" ".join(needs._MODEL_NEEDS).split()} <= {*models}


def stored_bytes(fits):
    return len(pickle.dumps(fits)) / np.prod(fits.shape)


def test_it_stores_less():
    """A saved model also has its status and its index, beside four estimates."""
    rng = np.random.default_rng(0)
    many = rng.normal(size=(20_000, 4))
    line = fit(many[:, 0], many[:, 3], window=50, only="slope")
    model = fit_multiple(many[:, :3], many[:, 3], window=50, only="coef")
    assert stored_bytes(line) < 11 and stored_bytes(model) < 49


@pytest.mark.parametrize("policy", ["omit", "propagate"])
def test_missing_values(policy):
    for function, given, name in [(fit, x, "slope"), (fit_multiple, X, "coef")]:
        whole = function(given, WITH_NAN, window=6, nan_policy=policy)
        some = function(given, WITH_NAN, window=6, nan_policy=policy, only=[name, "status", "n"])
        for own in (name, "status", "n"):
            assert_equal(getattr(some, own), getattr(whole, own))


def test_another_member_is_refused():
    fits = fit(x, y, window=12, only=["slope", "predict"])
    assert isinstance(fits, fastreg.LineFit)
    assert repr(fits) == "LineFit(shape=(96,), only=['predict', 'slope'])"
    offered = {"slope", "predict", "shape", "keys", "for_key", "compute", "cov"}
    for name in {*members_of(fastreg.LineFit)} - offered - {"has_intercept", "per", "names"}:
        for selected in (fits, fits[20:], fits[20]):
            with pytest.raises(ValueError, match=rf"only=\['predict', 'slope'\].* {name} needs"):
                getattr(selected, name)
    with pytest.raises(ValueError, match="only="):
        fastreg.compare([fits[20], fits[21]])
    assert not hasattr(fits, "_repr_html_")  # which a notebook asks for


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"only": "slope"}, ValueError, "is for many fits"),
        ({"only": "slop", "by": KEYS}, ValueError, "only= names 'slop'.*'slope'"),
        ({"only": "coef_", "by": KEYS}, ValueError, "LineFit does not have"),
        ({"only": [], "by": KEYS}, ValueError, "at least one"),
        ({"only": 3, "by": KEYS}, TypeError, "name of a field"),
    ],
)
def test_a_bad_request(keywords, error, message):
    with pytest.raises(error, match=message):
        fit(x, y, **keywords)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))])
@pytest.mark.parametrize("mode", ["groups", "window", "keyed window", "half-life"])
def test_a_saved_result_keeps_its_restriction(mode, duplicate):
    for function, given, name in [(fit, x, "slope"), (fit_multiple, X, "coef")]:
        fits = function(given, y, **MODES[mode], only=name)
        for selected in (fits, fits[1:], fits[-1]):
            opened = duplicate(selected)
            assert_equal(getattr(opened, name), getattr(selected, name))
            assert unrestricted(opened)[1] == {name}


def test_a_formula():
    pytest.importorskip("formulaic")
    data = {"a": x, "b": X[:, 1], "y": y, "key": KEYS}
    whole = fit_formula("y ~ a + np.log(b)", data, window=12)
    some = fit_formula("y ~ a + np.log(b)", data, window=12, only=["coef", "predict"])
    assert some.names == whole.names
    assert_equal(some.coef, whole.coef)
    assert_equal(some.predict(data=data), whole.predict(data=data))
    with pytest.raises(ValueError, match="only="):
        some["a"]


def test_a_frame_keeps_its_labels():
    frame = pytest.importorskip("pandas").DataFrame({"x": x, "y": y, "key": KEYS}, DAYS)
    keywords = {"data": frame, "by": "key", "window": "200D"}
    some, whole = fit("x", "y", **keywords, only="residuals"), fit("x", "y", **keywords)
    assert some.residuals(data=frame).equals(whole.residuals(data=frame))


def test_a_stream():
    def chunks():
        return ({"x": x[k::2], "y": y[k::2], "key": KEYS[k::2]} for k in range(2))

    some = fit("x", "y", by="key", data=chunks(), only="slope")
    assert_equal(some.slope, fit("x", "y", by="key", data=chunks()).slope)
    assert some.for_key(2).slope == some.slope[2]
    models = fit_multiple(["x"], "y", by="key", data=chunks(), only="predict")
    wanted = fit_multiple(x[2::4], y[2::4]).predict(X[:, :1])
    assert models.for_key(2).predict(X[:, :1]) == pytest.approx(wanted, rel=1e-13)


@pytest.mark.parametrize("keywords", [{}, {"window": 12}])
def test_a_lazy_cube(keywords):
    array = pytest.importorskip("dask.array")
    cube = RNG.normal(size=(N, 20))
    some = fit(x, array.from_array(cube, (N, 5)), axis=0, only="slope", **keywords)
    wanted = fit(x, cube, axis=0, **keywords).slope
    assert_equal(some.slope, wanted)
    assert_equal(some.compute().slope, wanted)
    with pytest.raises(ValueError, match="only="):
        _ = some.compute().intercept
