"""The regression table that `compare` makes."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from pytest import importorskip

from fastreg import compare, fit, fit_curve, fit_formula, fit_multiple, fit_polynomial

X, Y = [2, 4, 5, 8], [8, 8, 14, 18]
A, B, NOISE = np.random.default_rng(0).normal(size=(3, 60))
DATA = {"a": A, "b": B, "y": 1 + A + 0.3 * B + NOISE, "firm": np.arange(60) % 6}
DATA |= {"year": np.arange(60) // 6, "sector": np.repeat(["farm", "mine", "shop", "bank"], 15)}


def cells(table):
    """Return the cells of the table's rows, as its HTML has them."""
    rows = re.findall("<tr.*?</tr>", table._repr_html_(), re.S)
    return [re.findall("<t[hd].*?>(.*?)</t[hd]>", row, re.S) for row in rows]


def by_heading(table):
    return {heading: rest for heading, *rest in cells(table) if heading}


def test_against_statsmodels():
    sm = importorskip("statsmodels.api")
    fits = [
        fit("a", "y", data=DATA),
        fit_multiple(["b", "a"], "y", data=DATA, cov="HC1"),
        fit_multiple(["a"], "y", data=DATA, absorb="firm"),
    ]
    known = [
        sm.OLS(DATA["y"], sm.add_constant(A)).fit(),
        sm.OLS(DATA["y"], sm.add_constant(np.c_[A, B])).fit(cov_type="HC1", use_t=True),
    ]
    report = compare(fits)
    rows = cells(report)
    assert [row[0] for row in rows[2:8:2]] == ["a", "b", "intercept"]
    assert rows[2][1:3] == [f"{own.params[1]:#.4g}***" for own in known]
    assert rows[3][1:3] == [f"({own.bse[1]:#.4g})" for own in known]
    stars = "*" * sum(known[1].pvalues[2] < level for level in (0.05, 0.01, 0.001))
    assert rows[4] == ["b", "", f"{known[1].params[2]:#.4g}{stars}", ""]
    assert ["R²", *(f"{own.rsquared:#.4g}" for own in known), ""] in rows
    for note in ("(2): Standard errors: HC1", "(3): Fixed effects for firm (6)", "within R²"):
        assert note in report
    assert "AIC" in report and "AIC" not in compare([fit(X, Y), fit(X, Y, weights=X)])
    twins = compare([fit_multiple({"intercept": X}, Y)])
    assert [row[0] for row in cells(twins)[2:6:2]] == ["intercept"] * 2
    assert cells(compare(fit("a", "y", data=DATA, by="firm")))[0] == ["", *"012345"]
    assert "ln(y)" in compare([fit_curve(X, Y, "power"), fit_polynomial(X, Y, 2)])


def test_stars():
    p = importorskip("scipy.stats").linregress(X, Y).pvalue
    for stars, count in [(True, 0), (0.1, 1), ([p * 0.99, 0.2, p * 1.01], 2), (False, 0)]:
        assert by_heading(compare([fit(X, Y)], stars=stars))["x"] == ["1.813" + "*" * count]
    assert "* p < 0.1   ** p < 0.05" in compare([fit(X, Y)], stars=[0.05, 0.1])
    assert "*" not in compare([fit(A, A + NOISE)], stars=False)


def test_keep_chooses_and_orders_the_coefficients():
    fits = [fit("a", "y", data=DATA), fit_multiple(["a", "b", "sector"], "y", data=DATA)]
    table, whole = compare(fits, keep=["sector", "a"]), by_heading(compare(fits))
    shown = [*by_heading(table)][1:6]
    assert shown == ["sector[farm]", "sector[mine]", "sector[shop]", "a", "n"]
    assert all(by_heading(table)[name] == whole[name] for name in shown)
    assert "Not shown: intercept, b" in table


def test_keep_and_labels_take_the_terms_of_a_formula():
    importorskip("formulaic")
    model = fit_formula("y ~ np.exp(a) + C(sector)", DATA)
    table = compare([model], keep="C(sector)", labels={"C(sector)": "Sector", "np.exp(a)": "Size"})
    assert [*by_heading(table)][1] == "Sector[T.farm]" and "Not shown: intercept, Size" in table


@pytest.mark.parametrize("library", [None, "pandas", "polars"])
def test_fixed_effects_and_clusters_under_their_labels(library):
    data = importorskip(library).DataFrame(DATA) if library else DATA
    choices = {}, {"absorb": "firm", "cluster": "year"}, {"cluster": ["firm", "year"]}
    fits = [fit_multiple(["a"], "y", data=data, **own) for own in choices]
    labels = {"a": "Training", "y": "Wage", "firm": "Firm", "n": "Observations", "unused": "?"}
    rows = by_heading(compare(fits, labels=labels))
    assert rows["Firm fixed effects"] == ["no", "yes", "no"]
    assert rows["clustered by"] == ["", "year", "Firm and year"]
    assert rows["clusters"] == ["", "10", "6"]
    assert rows["y"] == ["Wage"] * 3 and rows["Observations"] == ["60"] * 3
    assert rows["Training"] == by_heading(compare(fits))["a"]
    assert not {"clusters", "clustered by"} & set(by_heading(compare(fits[:1])))


def test_a_categorical_predictor_counts_as_fixed_effects():
    importorskip("formulaic")
    fits = [
        fit_multiple(["a"], "y", data=DATA, absorb="firm"),
        fit_formula("y ~ a + C(firm) + sector", DATA),
        fit_multiple(["a", "sector"], "y", data=DATA),
    ]
    short, whole = compare(fits, keep="a"), compare(fits)
    assert by_heading(short)["sector fixed effects"] == ["no", "yes", "yes"]
    assert "Not shown: intercept\n" in short and "sector fixed effects" not in whole
    for table in (short, whole):
        assert by_heading(table)["firm fixed effects"] == ["yes", "yes", "no"]


def test_a_categorical_term_goes_by_the_name_of_its_column():
    importorskip("formulaic")
    fits = [
        fit_formula("y ~ a + C(sector, contr.treatment('mine'))", DATA),
        fit_multiple(["a"], "y", data=DATA, absorb="sector"),
        fit_formula("y ~ a + C(firm):C(sector)", DATA),
    ]
    rows = by_heading(compare(fits, keep="a"))
    assert rows["sector fixed effects"] == ["yes", "yes", "no"]
    assert rows["firm:sector fixed effects"] == ["no", "no", "yes"]
    rows = by_heading(compare(fits[:1], keep="sector", labels={"sector": "Trade"}))
    assert [*rows][1:4] == ["Trade[T.bank]", "Trade[T.farm]", "Trade[T.shop]"]


def test_statistics_and_notes_can_be_chosen():
    fits = [fit("a", "y", data=DATA), fit_multiple(["a", "sector"], "y", data=DATA, absorb="firm")]
    table = compare(fits, statistics=["r_squared", "n"], notes=False)
    assert [*by_heading(table)][-4:] == ["firm fixed effects", "R²", "within R²", "n"]
    assert table.splitlines()[-1].split() == ["n", "60", "60"]
    assert "(2): Within R² is net of the fixed effects for firm only" in compare(fits)


def awkward_table():
    return compare({"A & B": fit("a", "y", data=DATA)}, labels={"a": r"50% $\x_{<b>"})


def test_booktabs():
    for report in (awkward_table(), fit(X, Y).summary(), fit(X, Y).anova()):
        plain, ruled = report.to_latex(), report.to_latex(booktabs=True)
        rules = re.findall(r"\\(\w+)rule", ruled)
        assert (rules[0], {*rules[1:-1]}, rules[-1]) == ("top", {"mid"}, "bottom")
        assert re.sub(r"\\\w+rule", r"\\hline", ruled) == plain and "hline" not in ruled
    assert r"50\% \$\textbackslash{}x\_\{$<$b$>$" in awkward_table().to_latex(booktabs=True)
    assert "<b>" not in awkward_table()._repr_html_()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_booktabs_compiles(tmp_path):
    body = awkward_table().to_latex(booktabs=True)
    page = r"\documentclass{article}\usepackage{booktabs}\begin{document}%s\end{document}"
    (tmp_path / "table.tex").write_text(page % body)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "table.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("fits", "keywords", "error", "message"),
    [
        ([fit(X, Y), 3], {}, TypeError, "not int"),
        ([fit(X, Y, window=3)], {}, ValueError, "needs a single fit"),
        ([], {}, ValueError, "at least one"),
        ([fit(X, Y)], {"keep": "z"}, ValueError, "keep names 'z', which no fit has"),
        ([fit(X, Y)], {"keep": []}, ValueError, "keep must be"),
        ([fit(X, Y)], {"labels": {"z": "Z"}}, ValueError, "labels names nothing"),
        ([fit(X, Y)], {"labels": ["X"]}, TypeError, "labels must be a dictionary"),
        ([fit(X, Y)], {"labels": {"AIC": None}}, TypeError, "from names to text"),
        ([fit(X, Y)], {"statistics": "bic"}, ValueError, "statistics must be one of"),
        ([fit(X, Y, weights=X)], {"statistics": ["aic"]}, ValueError, "AIC can be compared only"),
        ([fit(X, Y)], {"stars": [0.95]}, ValueError, "significance levels below 0.5"),
    ],
)
def test_what_is_refused(fits, keywords, error, message):
    with pytest.raises(error, match=message):
        compare(fits, **keywords)
