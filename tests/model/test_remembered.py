"""Weights and sigma that are functions of x. `test_calibration.py` has their use in bands."""

import numpy as np
import pytest

from fastreg import fit


@pytest.mark.parametrize("keyword", ["weights", "sigma"])
def test_numpys_own_error_in_the_function_is_explained(keyword):
    days = np.datetime64("2020-01-01") + np.arange(3).astype("m8[D]")
    with pytest.raises(TypeError, match=f"function for {keyword} must map any array.*multiply"):
        fit(days, [1, 2, 4], **{keyword: lambda x: x * x})
