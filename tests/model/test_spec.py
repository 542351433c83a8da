"""The checks of a request that need none of its rows."""

import pytest

from fastreg import fit


def test_a_sigma_beyond_float64_is_refused_by_name():
    with pytest.raises(ValueError, match="sigma holds a number too large"):
        fit([1, 2, 3], [1, 2, 4], sigma=10**400)
