"""`unseen="nan"` turns the error for a new key or level into NaN in just those rows."""

import numpy as np
import pytest
from pytest import approx, importorskip

import fastreg
from fastreg import fit, fit_multiple

RNG = np.random.default_rng(1)
TABLE = {"x": RNG.uniform(1, 2, 30), "y": RNG.uniform(1, 2, 30), "t": np.arange(30) % 2}
TABLE |= {"k": np.array([*"abc"])[np.arange(30) % 3], "j": np.arange(30) % 3}
NEW = {"x": [1.0, 2.0, 3.0], "k": ["a", "new", "c"], "j": [0, 7, 2], "t": [0, 1, 0]}


def formula(text):
    importorskip("formulaic")
    return fastreg.fit_formula(text, TABLE)


FITS = {
    "lines": lambda: fit("x", "y", data=TABLE, by="k"),
    "curves": lambda: fastreg.fit_curve("x", "y", "power", data=TABLE, by=["k", "t"]),
    "other lines": lambda: fastreg.fit_theil_sen("x", "y", data=TABLE, by="j"),
    "models": lambda: fit_multiple(["x"], "y", data=TABLE, by="k", absorb="t", cov="HC1"),
    "factor": lambda: fit_multiple(["x", "k"], "y", data=TABLE),
    "absorb": lambda: fit_multiple(["x"], "y", data=TABLE, absorb="k"),
    "two keys": lambda: fit_multiple(["x"], "y", data=TABLE, absorb=["t", "k"]),
    "plain term": lambda: formula("y ~ x + C(j)"),
    "text": lambda: formula("y ~ x + k"),
    "interaction": lambda: formula("y ~ x * C(k)"),
}


@pytest.mark.parametrize("library", [None, "pandas", "polars"])
@pytest.mark.parametrize("name", FITS)
def test_only_the_new_rows_are_nan(name, library):
    model, table = FITS[name](), importorskip(library).DataFrame if library else dict
    with pytest.raises((KeyError, ValueError), match=r"new|7"):
        model.predict(data=table(NEW))
    found = np.asarray(model.predict(data=table(NEW), unseen="nan"))
    wanted = model.predict(data={key: values[::2] for key, values in NEW.items()})
    assert np.isnan(found[1]) and found[::2] == approx(wanted)
    alone = model.predict(data=table({key: v[1:2] for key, v in NEW.items()}), unseen="nan")
    assert np.isnan(np.asarray(alone)).tolist() == [True]


def test_another_value_is_refused():
    with pytest.raises(ValueError, match="unseen must be one of 'raise', 'nan'"):
        FITS["lines"]().predict(data=NEW, unseen=None)
