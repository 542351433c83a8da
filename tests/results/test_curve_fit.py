"""Tests of `CurveFit` that do not depend on how the curve was fitted."""

import numpy as np
import pytest

import fastreg


@pytest.mark.parametrize(
    ("model", "label"),
    [("exponential", "ln(mass)"), ("logarithmic", "mass"), ("power", "ln(mass)")],
)
def test_the_curve_of_a_frames_column_gives_its_line_that_name(model, label):
    pd = pytest.importorskip("pandas")
    x = np.arange(1.0, 7.0)
    frame = pd.DataFrame({"length": x + np.sin(x), "mass": x**2 + np.cos(x)})
    curves = fastreg.fit_curve(x, frame, model, axis=0)
    for curve in curves[1], curves.for_key("mass"):
        assert repr(curve).startswith("CurveFit(mass = ")
        assert curve.line.summary().startswith(f"{label} = ")
    # AIC is shown only for fits of one y.
    assert "AIC" not in fastreg.compare(curves)
