import json
import math
import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from awkward import FIELDS
from pytest import approx

from fastreg import compare, fit, fit_curve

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
    steps = re.findall(r" = ([-\d(√][-+\d.·/()√² ]+) = (\S+)$", text, re.M)
    assert len(steps) == (6 if "intercept" in options else 13)
    for expression, result in steps:
        arithmetic = expression.replace("·", "*").replace("√", "sqrt").replace("²", "**2")
        assert eval(arithmetic, {"sqrt": math.sqrt}) == approx(float(result), rel=1e-8, abs=0)


def test_to_dict_survives_json():
    line = fit(X, Y)
    wanted = {name: getattr(line, name) for name in FIELDS} | {"has_intercept": True, "per": None}
    assert json.loads(json.dumps(line.to_dict())) == wanted


def test_reports_keep_the_digits_that_an_offset_needs():
    line = fit(np.arange(1, 6) + 1e9, [1, 1, 2, 2, 4])
    assert line.summary().startswith("y = -700000000.1 + 0.7·x")
    assert "Sxx = Σ(x - x̄)(x - x̄) = 10" in line.workings()


def words(report):
    return [line.split() for line in report.splitlines()]


def test_workings_start_with_the_table_of_the_rows():
    line = fit([*X, 9], [*Y, None], nan_policy="omit")
    table = words(line.workings([*X, 9], [*Y, None]))[:6]
    assert table[0] == ["x", "y", "x²", "xy", "y²"] and table[3] == [
        "3",
        "5",
        "14",
        "25",
        "70",
        "196",
    ]
    assert table[5] == ["Σ", "19", "48", "109", "262", "648"]
    data = {"a": X, "b": Y, "w": [1, 2, 1, 3]}
    table = words(fit("a", "b", data=data, weights="w").workings(data=data))
    assert table[2] == ["2", "4", "8", "2", "8", "16", "32", "64", "128"] and table[5][:3] == [
        "Σ",
        "7",
        "39",
    ]
    for x, y in [(X[:3], Y[:3]), (X, Y[::-1])]:
        with pytest.raises(ValueError, match="not the 4 rows that were fitted"):
            fit(X, Y).workings(x, y)
    long = np.arange(1000)
    assert len(fit(long, long % 7).workings(long, long % 7).split("\n\n")[0].splitlines()) == 53


def test_workings_round_to_the_digits_asked_for():
    text = fit([1, 2, 3, 4, 5], [1, 1, 2, 2, 4]).workings(digits=3)
    assert "SE(b) = s / √Sxx = 0.606 / √(10) = 0.191" in text
    assert "Σx² = 1090000" in fit(np.multiply(X, 100), Y).workings(digits=2)
    y = [1001.2, 1001.4, 1001.5, 1001.9]
    assert [float(row[2]) for row in words(fit(X, y).workings(X, y, digits=3))[1:5]] == y
    with pytest.raises(ValueError, match="digits"):
        fit(X, Y).workings(digits=0)


@pytest.mark.parametrize("unit", ["D", "ns"])
def test_a_curve_over_dates_counts_from_its_first_date(unit):
    linregress = pytest.importorskip("scipy.stats").linregress
    days = (np.datetime64("2024-03-01") + np.array(X, "m8[D]")).astype(f"M8[{unit}]")
    known, curve = linregress(np.subtract(X, 2), np.log(Y)), fit_curve(days, Y, "exponential")
    equation = f"y = {math.exp(known.intercept):.6g}·e^({known.slope:.6g}·t)"
    summary = curve.summary()
    assert summary.splitlines()[:2] == [equation, "t is in days since 2024-03-03"]
    assert equation in repr(curve) and "1970" not in summary
    intercept = next(row for row in words(summary) if row[:1] == ["intercept"])
    assert intercept[1:3] == [f"{known.intercept:.6g}", f"{known.intercept_stderr:.6g}"]


def test_one_of_many_curves_over_dates_has_a_right_equation():
    days = np.datetime64("2024-03-01") + np.array(X, "m8[D]")
    curve = fit_curve(days, np.c_[Y, X], "exponential", axis=0)[0]
    factor, date = re.search(r"= (.*)·e.*\nt is in days since (.*)", curve.summary()).groups()
    assert float(factor) == approx(curve.predict(np.datetime64(date)), rel=1e-5)


def test_workings_end_with_the_standard_errors():
    known = pytest.importorskip("scipy.stats").linregress(X, Y)
    found = dict(re.findall(r"^ +(SE\(.\)) = .* = (\S+)$", fit(X, Y).workings(), re.M))
    assert [*map(float, found.values())] == approx([known.stderr, known.intercept_stderr])
    assert "s = 1, since" in fit(X, Y, sigma=2.0).workings()
    robust = fit(X, Y, cov="HC1")
    assert f"SE(b) = {robust.slope_stderr:.10g}" in robust.workings().partition("HC1")[2]
    assert "Σy = 0 " in fit([-2, -1, 0, 1, 2], [0.1, 0.2, 0.3, -0.4, -0.2]).workings()
    assert "need another row" in fit(X[:2], Y[1:3]).workings()


AWKWARD = r"- a_1 & <b>|50% $x$ {#} \z ~^ [k] *β*"


def awkward_reports():
    data = {AWKWARD: np.multiply(X, 1e7), "1. y": Y}
    line = fit(AWKWARD, "1. y", data=data)
    return line.summary(), line.workings(data=data), compare({AWKWARD: line})


def test_markdown_renders_as_the_same_table_and_text():
    render = pytest.importorskip("markdown_it").MarkdownIt("commonmark").enable("table").render
    for report in awkward_reports():
        page = ElementTree.fromstring(f"<div>{render(report.to_markdown())}</div>")
        tags = {element.tag for element in page.iter()}
        assert tags <= {"div", "p", "br", "table", "thead", "tbody", "tr", "th", "td"}
        assert "".join(page.itertext()).split() == report.split()
        assert len({len(row) for row in page.iter("tr")}) == 1


def test_latex():
    summary = awkward_reports()[0].to_latex()
    assert (
        r"- a\_1 \& $<$b$>$$|$50\% \$x\$ \{\#\} \textbackslash{}z "
        r"\textasciitilde{}\textasciicircum{} {[}k{]} {*}$\beta${*} & $1.81333 \times 10^{-7}$ &"
    ) in summary
    assert r"\begin{tabular}{lrrrrrr}" in summary and "R$^2$ = 0.856296" in summary
    assert all(report.to_latex().isascii() for report in awkward_reports())
    assert r"total & $3$ & $72$" in fit(X, Y).anova().to_latex()
