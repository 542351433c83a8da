"""Terms that go to the core as they are must give what formulaic's columns give."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastreg import fit_formula

pd = pytest.importorskip("pandas")
pytest.importorskip("formulaic")

from fastreg._model.formula import formula  # noqa: E402

RNG = np.random.default_rng(28)
N = 300
DATA = pd.DataFrame({name: RNG.uniform(1, 2, N) for name in "aby"})
DATA["text"] = RNG.choice(["north", "east", "west"], N)
DATA["ordered"] = pd.Categorical(RNG.choice(["low", "high"], N), ["unused", "low", "high"])
DATA["year"] = RNG.choice([2021, -5, 2019], N)
DATA["whole"] = DATA["year"].astype(float)
DATA["dose"] = RNG.choice([0.5, 1.25, 3], N)
DATA["vast"] = 2**60 + RNG.integers(0, 3, N)
DATA["hashed"] = np.uint64(2**63) + RNG.integers(1, 4, N, np.uint64)
DATA["half"] = np.where(DATA["text"] == "east", 2.5, DATA["year"])
DATA["day"] = np.datetime64("2024-01-01") + RNG.integers(0, 500, N)
DATA["key"] = np.arange(N) % 2
FLAWED = DATA.assign(a=DATA["a"].mask(DATA["text"] == "east"), dose=DATA["dose"].shift())

FORMULAS = [
    "y ~ a + b",
    "y ~ b + a - 1",
    "y ~ text + a",
    "y ~ 0 + text + a",
    "y ~ ordered + C(text) + a",
    "y ~ C(year) + C(dose) + a",
    "y ~ C(whole) + day",
    "y ~ C(vast) + a",
    "y ~ C(hashed) + a",
    "y ~ C(half) + a",
    "np.log(y) ~ text + np.log(a) + b",
    "y ~ text * a + ordered + b",
    "y ~ a:text + ordered",
]


@pytest.mark.parametrize("keywords", [{}, {"by": "key"}, {"cov": "HC1"}], ids=str)
@pytest.mark.parametrize("data", [DATA, FLAWED], ids=["clean", "with missing values"])
@pytest.mark.parametrize("text", FORMULAS)
def test_the_same_fit(monkeypatch, text, data, keywords):
    """A level that only the missing rows have must be left out by both."""
    plain = fit_formula(text, data, nan_policy="omit", **keywords)
    new = data.dropna()[:2]
    predicted = pickle.loads(pickle.dumps(plain)).predict(data=new)
    monkeypatch.setattr(formula, "plain_terms", lambda *_: {})
    general = fit_formula(text, data, nan_policy="omit", **keywords)
    assert plain.names == general.names
    for name in ("n", "coef", "coef_stderr"):
        assert_allclose(getattr(plain, name), getattr(general, name), 1e-11)
    assert_allclose(predicted, general.predict(data=new), 1e-12)


@pytest.mark.parametrize("name", ["a", "y"])
def test_an_infinite_value_in_a_row_of_weight_0(name):
    data = DATA.assign(**{name: DATA[name].mask(DATA.index == 0, np.inf)}, w=np.sign(DATA.index))
    wanted = fit_formula("y ~ a", DATA[1:]).coef
    assert_allclose(fit_formula("y ~ a", data, weights="w").coef, wanted, 1e-13)


def test_the_plain_terms_are_found():
    from fastreg._data.column import Column

    side = pytest.importorskip("formulaic").Formula("a + C(k) + np.log(b) + c * d")
    given = {name: Column(name, np.ones(3)) for name in "abcdk"}
    assert [*formula.plain_terms(side, given, ())] == ["a", "C(k)"]


@pytest.mark.parametrize(("term", "new"), [("text", "south"), ("C(year)", 1999)])
def test_a_new_level_is_refused(term, new):
    model = fit_formula(f"y ~ {term}", DATA)
    with pytest.raises(ValueError, match=str(new)):
        model.predict(data={"text": [new], "year": [new]})
