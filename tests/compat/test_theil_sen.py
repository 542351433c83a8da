"""`compat.theilslopes` beside SciPy's. `.ci/originals` runs SciPy's own tests on it too."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal
from scipy import stats

from fastreg.compat import theilslopes

methods = st.sampled_from(["separate", "joint"])


@given(st.integers(0, 2**32), st.integers(5, 150), methods, st.sampled_from([0.07, 0.9, 0.99]))
def test_one_series(seed, n, method, alpha):
    rng = np.random.default_rng(seed)
    x, y = rng.permutation(n) // 2, rng.normal(size=n).round(1)
    for own_x in (x, None):
        ours, theirs = (call(y, own_x, alpha, method) for call in (theilslopes, stats.theilslopes))
        assert type(ours) is type(theirs)
        assert_allclose(ours, theirs, 1e-12, 1e-13)


@pytest.mark.parametrize("method", ["separate", "joint"])
@pytest.mark.parametrize("has_x", [True, False])
def test_many_series_with_missing_values(method, has_x):
    x, y = np.random.default_rng(0).normal(size=(2, 12, 3))
    y[[2, 7], 1] = np.nan
    given_x = x if has_x else None
    omitted = theilslopes(y, given_x, method=method, axis=0, nan_policy="omit", keepdims=True)
    assert omitted.slope.shape == (1, 3)
    for k, rows in enumerate(~np.isnan(y).T):
        wanted = stats.theilslopes(y[rows, k], x[rows, k] if has_x else None, method=method)
        assert_allclose(np.array(omitted)[:, 0, k], wanted, 1e-12)
    assert_equal(np.isnan(theilslopes(y, given_x, method=method, axis=0)), [[0, 1, 0]] * 4)
    with pytest.raises(ValueError, match="nan"):
        theilslopes(y, given_x, nan_policy="raise")


def test_constant_x_and_bad_arguments():
    with pytest.warns(RuntimeWarning, match="identical"):
        assert np.isnan(theilslopes([1, 2, 3], [4, 4, 4])).all()
    with pytest.raises(ValueError, match="method must be"):
        theilslopes([1, 2, 3], method="both")
    with pytest.raises(ValueError, match="alpha must"):
        theilslopes([1, 2, 3], alpha=95)
