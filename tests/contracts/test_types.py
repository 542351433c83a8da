"""`typed.py` says what type checkers see; this says that they see the truth."""

import inspect
import runpy
import typing
from pathlib import Path

import numpy as np
import pytest

import fastreg
from fastreg._api.line import ForMany, ForOne


def test_values_have_the_types_that_are_declared():
    found = runpy.run_path(str(Path(__file__).parents[1] / "typed.py"))
    assert {*map(type, found["floats"])} == {float} and {*map(type, found["integers"])} == {int}
    assert {array.dtype for array in found["arrays"]} == {np.dtype(np.float64)}
    assert {array.dtype for array in found["counts"]} == {np.dtype(np.int64)}


@pytest.mark.parametrize("name", ["fit", "fit_curve", "fit_multiple", "fit_polynomial"])
def test_the_overloads_have_every_keyword(name):
    parameters = inspect.signature(getattr(fastreg, name)).parameters.values()
    keywords = {own.name for own in parameters if own.kind is own.KEYWORD_ONLY}
    assert (
        keywords - {"data", "absorb", "collinear"}
        == ForOne.__optional_keys__
        == ForMany.__optional_keys__
    )


@pytest.mark.parametrize("name", ["Line", "LineFit", "ModelFit", "CurveFit", "Accumulator"])
def test_the_annotations_of_public_classes_resolve(name):
    kind = getattr(fastreg, name)
    assert set(typing.get_type_hints(kind)) >= set(vars(kind).get("__annotations__", ()))
