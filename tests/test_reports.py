import json
import math
import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from awkward import FIELDS
from pytest import approx

from fastreg import fit, fit_curve

X, Y = [2, 4, 5, 8], [8, 8, 14, 18]


def test_summary():
    text = fit([1, 2, 3, 4, 5], [1, 1, 2, 2, 4]).summary()
    rows = [line.split() for line in text.splitlines()]
    assert text.startswith("y = -0.1 + 0.7·x") and repr(text) == text
    assert ["x", "0.7", "0.191485", "3.656", "0.0354", "0.0906079", "1.30939"] in rows
    assert pickle.loads(pickle.dumps(text))._repr_html_() == text._repr_html_()


def test_summary_says_what_kind_of_fit_it_is():
    text = fit(np.array(X, "M8[D]"), Y, weights=X, intercept=False, per="year").summary(0.9)
    for phrase in ("years since 1970", "Weighted", "Through the origin", "90% low"):
        assert phrase in text
    assert "intercept" not in text
    spoiled = fit(X, [1, 2, 3, None], nan_policy="propagate")
    assert "MISSING_VALUES" in spoiled.summary() and "MISSING_VALUES" in spoiled.workings()


def test_names_stay_text_in_html():
    pd = pytest.importorskip("pandas")
    name = '<script>alert("$x$")</script> & co'
    x, y = pd.Series(X, name=name), pd.Series(Y, name="<b>")
    for report in (fit(x, y).summary(), fit(x, y).workings(), fit_curve(x, y, "power").summary()):
        page = ElementTree.fromstring(report._repr_html_())
        assert name in "".join(page.itertext())
        assert not {"script", "b"} & {element.tag for element in page.iter()}


def test_anova_prints_as_a_table():
    table = fit(X, Y).anova()
    assert repr(table).splitlines()[-1].split() == ["total", "3", "72"]
    assert "<td>72</td>" in table._repr_html_()


def test_workings_show_the_textbook_numbers():
    text = fit(X, Y).workings()
    for phrase in ("Σx = 19", "Σy = 48", "Σx² = 109", "Σxy = 262", "Σy² = 648", "= 34 / 18.75 ="):
        assert phrase in text


@pytest.mark.parametrize("options", [{}, {"weights": [1, 2, 0.5, 3]}, {"intercept": False}])
def test_each_step_of_the_workings_adds_up(options):
    text = fit(np.negative(X), Y, **options).workings()
    steps = re.findall(r" = ([-\d(][-\d.·/()√ ]+) = (\S+)$", text, re.M)
    assert len(steps) == (2 if "intercept" in options else 8)
    for expression, result in steps:
        arithmetic = expression.replace("·", "*").replace("√", "sqrt")
        assert eval(arithmetic, {"sqrt": math.sqrt}) == approx(float(result), rel=1e-8, abs=0)


def test_to_dict_survives_json():
    line = fit(X, Y)
    wanted = {name: getattr(line, name) for name in FIELDS} | {"has_intercept": True, "per": None}
    assert json.loads(json.dumps(line.to_dict())) == wanted


def test_reports_keep_the_digits_that_an_offset_needs():
    line = fit(np.arange(1, 6) + 1e9, [1, 1, 2, 2, 4])
    assert line.summary().startswith("y = -700000000.1 + 0.7·x")
    assert "Sxx = Σ(x - x̄)(x - x̄) = 10" in line.workings()
