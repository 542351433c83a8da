"""The result object."""

import copy
import pickle
import weakref

import awkward
import numpy as np
import pytest
from awkward import FIELDS, assert_same
from pytest import approx

from fastreg import Status, fit

LINE = fit([1, 2, 3, 4, 5], [1, 1, 2, 2, 4])


def test_fields_are_python_numbers():
    kinds = {name: type(getattr(LINE, name)) for name in FIELDS}
    assert kinds == dict.fromkeys(FIELDS, float) | {"n": int, "status": Status}


def test_repr():
    assert repr(LINE) == "LineFit(slope=0.7, intercept=-0.1, r_squared=0.816667, n=5)"
    spoiled = fit([1, 2, 3], [1, 2, None], nan_policy="propagate")
    assert repr(spoiled) == "LineFit(status=MISSING_VALUES, n=2)"


@pytest.mark.parametrize("name", ["slope", "n", "anything"])
def test_immutable(name):
    with pytest.raises(AttributeError):
        setattr(LINE, name, 1)


def test_keeps_no_reference_to_the_arrays():
    x = np.arange(500_000.0)
    alive, line = weakref.ref(x), fit(x, x, weights=x)
    del x
    assert alive() is None and line.slope == 1


def test_pickles():
    dates = np.array([0, 1, 5], "M8[h]")
    line = fit(dates, [1e200, 3e200, 4e200], weights=[1, 2, 3], per="week")
    copies = [pickle.loads(pickle.dumps(line, protocol)) for protocol in (0, 2, 5)]
    for restored in [*copies, copy.deepcopy(line)]:
        assert_same(restored, line)
        assert restored.per == "week" and restored.predict(dates[1]) == line.predict(dates[1])


def test_an_unknown_format_is_refused():
    with pytest.raises(ValueError, match="format version 99"):
        copy.copy(LINE).__setstate__({"format": 99})


def test_predict_keeps_the_shape():
    assert type(LINE.predict(6)) is float
    assert LINE.predict([[0, 1], [2, 3]]) == approx(np.array([[-0.1, 0.6], [1.3, 2.0]]))
    assert LINE.predict([]).shape == (0,)
    assert np.isnan(LINE.predict(np.ma.array([1, 2], mask=[0, 1]))).tolist() == [False, True]


def test_residuals():
    assert LINE.residuals([1, 2, 3], [1, 1, 2]) == approx([0.4, -0.3, 0])
    assert LINE.residuals([[1], [2]], [1, 1]) == approx([0.4, -0.3])
    with pytest.raises(ValueError, match=r"x has shape \(2,\) but y has \(3,\)"):
        LINE.residuals([1, 2], [1, 2, 3])


@pytest.mark.parametrize(
    "name", ["offset both", "offset to the last bits", "slope overflows", "epoch ns, close", "tiny"]
)
def test_residuals_keep_their_digits(name):
    x, y = awkward.case(name, 100)
    line = fit(x, y)
    assert np.sum((line.residuals(x, y) / line.residual_std) ** 2) == approx(98, rel=1e-11, abs=0)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"cov": "HC3"}, {"cov_type": "HC3"}),
        ({"cov": "HAC"}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 3, "use_correction": True}}),
    ],
)
@pytest.mark.parametrize("intercept", [True, False])
def test_full_covariance_against_statsmodels(ours, theirs, intercept):
    sm = pytest.importorskip("statsmodels.api")
    x, y, weights = np.random.default_rng(0).uniform(1, 5, (3, 30))
    known = sm.WLS(y, sm.add_constant(x) if intercept else x, weights).fit(**theirs).cov_params()
    wanted, options = np.pad(known, (2 - len(known), 0)), ours | {"intercept": intercept}
    assert fit(x, y, weights=weights, **options).full_covariance == approx(wanted, rel=1e-10)
    many = fit(x, np.c_[y, 2 * y], axis=0, weights=weights, **options).full_covariance
    assert many == approx(np.array([wanted, 4 * wanted]), rel=1e-10)


def test_full_covariance_with_sigma_dates_and_windows():
    x, y, sigma = np.random.default_rng(0).uniform(1, 5, (3, 30))
    known = np.polyfit(x, y, 1, w=1 / sigma, cov="unscaled")[1][::-1, ::-1]
    assert fit(x, y, sigma=sigma).full_covariance == approx(known)
    days = np.arange(19_000, 19_030)
    known = np.polyfit(days[-9:] / 7, y[-9:], 1, cov=True)[1][::-1, ::-1]
    windows = fit(days.astype("M8[D]"), y, per="week", window=9).full_covariance
    assert windows[-1] == approx(known) and np.isnan(windows[0]).all()
