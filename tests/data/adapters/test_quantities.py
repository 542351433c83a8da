"""A physical unit is kept by the fit, and other units are refused."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import fastreg
from fastreg import Accumulator, fit, fit_groups

X = np.array([1.0, 2, 3, 5])


@pytest.fixture(params=["astropy", "pint", "pint in xarray"])
def of(request):
    if request.param == "astropy":
        return pytest.importorskip("astropy.units").Quantity
    quantity = pytest.importorskip("pint").Quantity
    if request.param == "pint":
        return quantity
    xarray = pytest.importorskip("xarray")
    return lambda values, unit: xarray.DataArray(quantity(np.asarray(values), unit))


BOTH = r"in '(km|kilometer)'.* '(m|meter)'|'(m|meter)'.* in '(km|kilometer)'"
FITS = {
    "line": fit,
    "rolling": lambda x, y: fastreg.fit_rolling(x, y, 4)[-1],
    "groups": lambda x, y: fit_groups(x, y, [0] * 4)[0],
    "polynomial": lambda x, y: fastreg.fit_polynomial(x, y, 1),
    "multiple": fastreg.fit_multiple,
    "curve": lambda x, y: fastreg.fit_curve(x, y, "power"),
    "semi-averages": fastreg.fit_semi_averages,
    "accumulator": lambda x, y: Accumulator.from_dict(
        Accumulator().update(x, y).to_dict()
    ).result(),
}


@pytest.mark.parametrize("kind", FITS)
def test_new_values_must_be_in_the_fits_unit(of, kind):
    fitted = pickle.loads(pickle.dumps(FITS[kind](of(X, "m"), of(2 * X, "m"))))
    assert [float(fitted.predict(at)) for at in (of(7.0, "m"), 7.0)] == pytest.approx([14, 14])
    with pytest.raises(ValueError, match=BOTH):
        fitted.predict(of(1.0, "km"))
    with pytest.raises(ValueError, match=BOTH):
        fitted.residuals(of(X, "m"), of(X, "km"))
    with pytest.raises(ValueError, match="without a unit"):
        FITS[kind](X, 2 * X).predict(of(1.0, "km"))


def test_other_arguments(of):
    m, km = of(X, "m"), of(X, "km")
    for call in (
        lambda: Accumulator().update(m, m).update(km, m),
        lambda: Accumulator().update(m, m, m).update(m, m, km),
        lambda: Accumulator().update({"a": m}, m).merge(Accumulator().update({"a": m}, km)),
        lambda: fit(m, m, weights=m).prediction_band(m, weights=km),
        lambda: fit(m, m).calibrate(km),
        lambda: fit(X, {"a": m, "b": km}, axis=0),
        lambda: fit(X[:2], [of(1.0, "m"), of(1.0, "km")]),
        lambda: fit_groups(X, X, m).for_key(of(1.0, "km")),
        lambda: fit_groups("x", "x", "k", data=iter([{"x": X, "k": m}, {"x": X, "k": km}])),
    ):
        with pytest.raises(ValueError, match=BOTH):
            call()
    assert fit_groups(X, X, m).for_key(of(2.0, "m")).n == 1


def test_a_ratio_is_not_a_percentage(of):
    with pytest.raises(ValueError, match="without a unit"):
        fit(of(X, "percent"), X).predict(of(0.02, ""))
    assert float(fit(X, X).predict(of(0.02, ""))) == pytest.approx(0.02)


def test_format_1_did_not_record_units_and_takes_any(of):
    saved = pickle.loads((Path(__file__).parents[2] / "saved" / "format-1.pickle").read_bytes())
    curve = saved["results"]["polynomial"]
    assert float(curve.predict(of(3.0, "m"))) == curve.predict(3.0)
    days = np.arange(4).astype("M8[D]")
    assert saved["accumulators"]["line"].update(days, of(X, "m")).n == 10


def test_a_summary_gives_the_units(of):
    assert "y is in k" in fit(X, of(X**2, "km")).summary()
