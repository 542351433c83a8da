"""What earlier releases saved must open, whole. Add samples for a new format; never replace any."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from oracle import digits, exact_line
from pytest import approx

import fastreg

SAVED = Path(__file__).parent / "saved"
DAYS = np.datetime64("2024-01-01", "ns") + np.array([0, 1, 3, 4, 8, 9]) * np.timedelta64(1, "D")
X, Y, W = np.array([[1, 2, 4, 5, 7, 11], [3, 1, 4, 1, 5, 9], [1, 2, 1, 3, 1, 2]], float)
COLUMNS = {"day": DAYS, "x": X}


def accumulators():
    return {
        "line": fastreg.Accumulator(per="week").update(DAYS, Y * 1e200, W),
        "multiple": fastreg.Accumulator(nan_policy="omit").update(COLUMNS, Y),
        "empty": fastreg.Accumulator(intercept=False),
    }


def results():
    """Each with a value to predict at."""
    return {
        "line": (fastreg.fit(DAYS, Y, weights=W, per="week"), DAYS[2]),
        "axis": (fastreg.fit(X, np.c_[Y, Y * 1e200], axis=0), 3),
        "groups": (fastreg.fit_groups(DAYS, Y, [*"aabbab"], weights=W), DAYS[2]),
        "rolling": (fastreg.fit_rolling(X, Y, 3), 3),
        "curve": (fastreg.fit_curve(X, Y, "power"), 3),
        "multiple": (fastreg.fit_multiple(COLUMNS, Y), COLUMNS),
        "polynomial": (fastreg.fit_polynomial(X, Y, 2), 3),
    }


def assert_same_result(got, wanted, at):
    assert got.summary() == wanted.summary()
    assert got.predict(at) == approx(wanted.predict(at), rel=1e-13, abs=0, nan_ok=True)
    bands = [np.array(result.prediction_band(at, weights=2)) for result in (got, wanted)]
    assert bands[0] == approx(bands[1], rel=1e-11, abs=0, nan_ok=True)


@pytest.fixture(scope="module", params=[1, 2])
def version(request):
    return request.param


@pytest.fixture(scope="module")
def pickled(version):
    return pickle.loads((SAVED / f"format-{version}.pickle").read_bytes())


@pytest.mark.parametrize("name", results())
def test_results(pickled, name):
    assert_same_result(pickled["results"][name], *results()[name])


def test_a_plain_line(pickled):
    assert pickled["line"] == fastreg.Line(intercept=1, slope=2)


@pytest.mark.parametrize(
    ("name", "rows"),
    [("line", (DAYS, Y * 2e200)), ("multiple", (COLUMNS, W)), ("empty", (X, Y))],
)
def test_accumulators(version, pickled, name, rows):
    state = json.loads((SAVED / f"format-{version}.json").read_text())[name]
    wanted = accumulators()[name].update(*rows).result()
    for saved in (fastreg.Accumulator.from_dict(state), pickled["accumulators"][name]):
        assert_same_result(saved.update(*rows).result(), wanted, rows[0])


@pytest.fixture(scope="module")
def labelled(version):
    return pickle.loads((SAVED / f"format-{version}-labelled.pickle").read_bytes())


def test_many_fits_on_64_bit_integers(labelled):
    fits, x = labelled["nanoseconds"], 1_700_000_000_000_000_000 + X.astype(int)
    for k, y in enumerate([Y, Y * 1e200]):
        true = exact_line(x, y)
        assert digits(fits.intercept[k], true.intercept) >= 14
        assert digits(fits.predict(x[0])[k], true.intercept + true.slope * int(x[0])) >= 14


def test_names_and_dimensions(labelled):
    with pytest.raises(ValueError, match="has no column 'a'"):
        labelled["named"].predict({"b": Y})
    rows = labelled["rows of groups"]
    assert rows.to_dict()["keys"].tolist() == ["b", "a", "b"] and rows.for_key("a").n == 3
    xarray = pytest.importorskip("xarray")
    heights = labelled["cube"].predict(xarray.DataArray([1.0, 2.0], dims="t"))
    assert (heights.dims, heights.pixel.values.tolist()) == (("t", "pixel"), [10, 20])
