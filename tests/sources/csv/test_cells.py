"""Marks and codes for a missing value, amounts, and cells that only look like numbers."""

from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import fastreg
from fastreg import CsvFile, fit
from fastreg._model.inputs import Inputs
from fastreg._sources.files import load

_, _, _ = map(pytest.importorskip, ["chardet", "duckdb", "pyarrow"])


def column(cells, delimiter=","):
    quoted = (f'"{cell}"' if delimiter in str(cell) else cell for cell in cells)
    return f"t{delimiter}y\n" + "".join(f"{t}{delimiter}{y}\n" for t, y in enumerate(quoted, 1))


def values(path, **fields):
    """Return each row's y, or None if it is missing."""
    data = CsvFile(path, **fields)
    t, y = (own.values for own in load(data, Inputs("t", "y")).values())
    is_whole = ~np.isnan(t + y)
    assert fastreg.Accumulator(nan_policy="omit").update("t", "y", data=data).n == is_whole.sum()
    return np.where(is_whole, y, None).tolist()


@pytest.mark.parametrize("before", [0, 1, 700])
@pytest.mark.parametrize("cell", ["1_5", "1.5_5", "1e1_0", " 1_000", "+-1", "0x10"])
def test_a_cell_that_only_looks_like_a_number(save, cell, before):
    path = save(column([2] * before + [cell, 4]).replace("t,y", "run_1_2\nt,y"))
    with pytest.raises(ValueError, match=f"at row {before}, which is not a number"):
        fit("t", "y", data=path, nan_policy="omit")


@pytest.mark.parametrize("cell", ["1_5", "+-1"])
def test_such_a_cell_far_down_in_utf_16(save, cell):
    with pytest.raises(ValueError, match="at row 100000, which is not a number"):
        fit("t", "y", data=save(column([2] * 100_000 + [cell]).encode("utf-16")))


def test_underscores_in_keys_and_serial_dates(save):
    path = save("k,t,y\n1_5,45322,2\n1_5,45323,4\n15,45322,0\n15,45323,1\n")
    fits = fit("t", "y", data=path, by="k")
    assert (fits.keys.tolist(), fits.slope.tolist()) == (["15", "1_5"], [1, 2])
    with pytest.raises(ValueError, match="'45_323' at row 1"):
        fit("t", "y", data=CsvFile(save("t,y\n45322,2\n45_323,4\n"), date_format="serial"))


@pytest.mark.parametrize("mark", [".", "..", "***", "*****", "#DIV/0!", "#VALUE!", " #num! "])
def test_the_usual_marks(save, mark):
    assert values(save(column([mark, 2, mark, 6]))) == [None, 2, None, 6]
    path = save(f"t,y\n{mark},1\n2024-01-01,2\n{mark},{mark}\n2024-01-03,6\n")
    assert fit("t", "y", data=path, nan_policy="omit").slope == 2
    with pytest.raises(ValueError, match=r"missing value .* at row 0"):
        fit("t", "y", data=path)


@pytest.mark.parametrize("before", [0, 700])
@pytest.mark.parametrize("mark", ["-", "?", "M", "n.d.", "<0.1", "####", "it's"])
def test_another_mark_names_missing(save, mark, before):
    path = save(column([2] * before + [mark, 4, f" {mark} "]))
    with pytest.raises(ValueError) as raised:
        fit("t", "y", data=path, nan_policy="omit")
    assert f"missing={[mark]}" in str(raised.value)
    for missing in (mark, [mark, 7], {"Y": mark}):
        assert values(path, missing=missing)[before:] == [None, 4, None]


@pytest.mark.parametrize(
    ("cells", "codes"),
    [
        ([2, 4, -999, 8], [-999]),
        ([315.71, "-99.99", 317.45], [-99.99]),
        ([1012, 1009, "9999.0", 1015], [9999]),
        ([-9999, 2, 4, -999, 999.9], [-9999, -999, 999.9]),
        ([*range(0, 1500, 4), -999], [-999]),
        ([*range(360), 999], [999]),
        ([*range(-40, 40), -99], [-99]),
        (["$2", "$4", "-$999"], [-999]),
        ([0, 12, 55, -99, 31, 80, 5, 44, 110, 23, 9, 61], [-99]),
        ([2, 4, -999.900024], [-999.900024]),
        (["2,5", "4,5", "-99,90"], [-99.9]),
    ],
)
def test_a_code_of_nines_far_from_the_other_values(save, cells, codes):
    path = save(column(cells, ";"))
    for keywords in ({}, {"window": 2}):
        with pytest.raises(ValueError, match="far from its other values") as raised:
            fit("t", "y", data=path, nan_policy="omit", **keywords)
        assert f"missing={codes}" in str(raised.value)
    kept = values(path, missing=[])
    assert set(codes) <= set(kept) and kept == values(path, missing={"y": []})
    for missing in (codes, np.array(codes), list(map(str, codes))):
        assert values(path, missing=missing) == [None if y in codes else y for y in kept]


@pytest.mark.parametrize(
    "cells",
    [
        [*range(1000)],
        [*range(-99, 100)] * 30,
        [333, 666, 999],
        [1, 10, 100, 999],
        [9.99, 19.99, 99.99],
        [99.99, 500, 501],
        [-2000, -999, 5],
        [100, 2500, -999],
        [-9, 1, 1.1],
        [-999, -999],
        [2, 4, -998],
    ],
)
def test_nines_among_the_other_values_are_values(save, cells):
    assert values(save(column(cells))) == cells


def test_codes_are_judged_across_the_files_of_a_glob(save, tmp_path):
    save(column([2, 2.1, 999]), "1.csv"), save(column([900, 1100]), "2.csv")
    assert values(tmp_path / "*.csv") == [2, 2.1, 999, 900, 1100]
    save(column([-9999, -9999]), "3.csv")
    total = fastreg.Accumulator()
    with pytest.raises(ValueError, match=r"missing=\[-9999\]"):
        total.update("t", "y", data=tmp_path / "*.csv")
    assert total.n == 0


def test_advice_keeps_the_marks_that_were_given(save):
    path = save(column([2, "M", 4, -999]))
    with pytest.raises(ValueError, match=r"missing=\['M', -999\].*missing=\{'y': \['M'\]\}"):
        values(path, missing=["M"])
    assert values(path, missing=["M", -999]) == [2, None, 4, None]
    assert values(path, missing={"y": ["M"]}) == [2, None, 4, -999]
    with pytest.raises(ValueError, match=r"missing=\{'y': \[-999, 'M'\]\}"):
        values(path, missing={"y": [-999]})
    with pytest.raises(ValueError, match="no column 'z'"):
        values(path, missing={"z": ["M"]})


def test_a_mark_that_could_be_read_as_a_number(save):
    assert values(save(column(["2,5", "-1,5"], ";")), missing="-1,5") == [2.5, None]


@pytest.mark.parametrize("mark", ["1_5", "１５"])
def test_a_mark_that_only_python_takes_for_a_number(save, mark):
    assert values(save(column([14, mark, 15])), missing=mark) == [14, None, 15]


def test_a_code_may_be_for_one_column(save):
    path = save(column([2, 1, 6]))
    assert values(path, missing={"y": [1]}) == [2, None, 6]
    assert values(path, missing=[1]) == [None, None, 6]
    assert values(save(column(["1,000", "2,000.5", 1])), missing={"y": 1}) == [1000, 2000.5, None]


@pytest.mark.parametrize("exact_keys", [False, True])
def test_marks_in_dates_keys_and_labels(save, exact_keys):
    rows = ["a,2024-01-01,2", "a,2024-01-02,4", "b,2024-01-01,5", "b,2024-01-02,7"]
    rows = ["a,-999,0", "?,2024-01-09,0", *rows, "-999.00,2024-01-09,0", "b,1900-01-01,0"]
    path = save("\n".join(["k,t,y", *rows]))
    file = CsvFile(path, missing=["?", -999, "1900-01-01"], exact_keys=exact_keys)
    fits = fit("t", "y", data=file, by="k", nan_policy="omit")
    assert (fits.keys.tolist(), fits.slope.tolist()) == (["a", "b"], [2, 2])
    model = fastreg.fit_multiple(["t", "k"], "y", data=file, nan_policy="omit")
    assert model.coef == approx([2, 3]) and model.n == 4


@pytest.mark.parametrize(("others", "keys"), [([1, 2], [1, 2]), (["*", "**"], ["*", "**", "***"])])
def test_a_usual_mark_is_a_missing_key_only_among_numbers(save, others, keys):
    path = save("k,t,y\n" + "".join(f"{k},{t},{t}\n" for k in [*others, "***"] for t in (1, 2)))
    assert fit("t", "y", data=path, by="k", nan_policy="omit").keys.tolist() == keys


@pytest.mark.parametrize(
    ("cells", "wanted", "delimiter"),
    [
        (["2%", "-3.5%", " 4 % ", "0", "NA", "1e1%"], [2, -3.5, 4, 0, None, 10], ","),
        (["$1200.50", "-$3", "$-4", "$ 5", "$.50"], [1200.5, -3, -4, 5, 0.5], ","),
        (["$950", "$1,200"], [950, 1200], ","),
        (["1.5", "(3.5)", "(1,200.25)"], [1.5, -3.5, -1200.25], ","),
        (["($3.50)", " $ (1,200.00) ", "$7"], [-3.5, -1200, 7], ","),
        ([" $-   ", "$7", "$ -", "($1)"], [0, 7, 0, -1], ","),
        (["(2.5%)", "(1.5)%", "3%"], [-2.5, -1.5, 3], ","),
        (["1.200,50 €", "−3,5\xa0€", "€ 4", "1.000 €"], [1200.5, -3.5, 4, 1000], ";"),
        (["2,5 %", "10 %"], [2.5, 10], ";"),
        (["R$ 1.200,50", "-R$ 3,00"], [1200.5, -3], ";"),
        (["£1,234,567", "£5"], [1234567, 5], "\t"),
        (["0"] * 700 + ["2%"], [0] * 700 + [2], ","),
        (["2"] * 700 + ["(3.5)"], [2] * 700 + [-3.5], ","),
        (["1,349 €"] * 700 + ["2,5 €"], [1.349] * 700 + [2.5], ";"),
    ],
    ids=lambda value: ascii(value[-1]),
)
def test_amounts(save, cells, wanted, delimiter):
    path = save(column(cells, delimiter))
    assert values(path) == wanted
    known = [(t, y) for t, y in enumerate(wanted, 1) if y is not None]
    model = fastreg.fit_multiple(["y"], "t", data=path, nan_policy="omit")
    assert model.coef == approx([np.polyfit(*np.transpose(known)[::-1], 1)[0]])


@pytest.mark.parametrize("copies", [1, 700])
@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        *[("2%", "0.03"), ("0.03", "2%"), ("$2", "€3"), ("$2", "A$3"), ("$2", "3"), ("-2", "(3)")],
        *[("$2", "$1.2M"), ("$2", "$$3"), ("$2", "1$2"), ("$2", "-$-3"), ("$2", "$1_5")],
        *[
            ("(2)", "(3"),
            ("(2)", "(-3)"),
            ("(2)", "1(3)"),
            ("$2", "-"),
            ("2%", "-%"),
            ("2%", "1 2%"),
        ],
    ],
)
def test_mixed_or_broken_amounts_are_refused(save, usual, odd, copies):
    with pytest.raises(ValueError, match=f"at row {copies}, which is not a number"):
        fit("t", "y", data=save(column([usual] * copies + [odd])), nan_policy="omit")


@pytest.mark.parametrize("cell", ["1.200 €", "$1.200", "1,200 $", "1,200%"])
def test_an_amount_whose_mark_is_in_doubt(save, cell):
    with pytest.raises(ValueError, match=r"may be 1200 or 1\.200"):
        fit("t", "y", data=save(column([cell] * 2, ";")))


def test_the_files_of_a_glob_have_one_symbol(save, tmp_path):
    save(column(["2%", "3%"]), "1.csv"), save(column([0, "NA"]), "2.csv")
    assert values(tmp_path / "*.csv") == [2, 3, 0, None]
    save(column([0.02]), "3.csv")
    with pytest.raises(
        ValueError, match=r"3\.csv: .* plain numbers, but an earlier file has it in %"
    ):
        values(tmp_path / "*.csv")


def test_amounts_as_labels_and_keys(save):
    def names(cells, **fields):
        return fastreg.fit_multiple(["y"], "t", data=CsvFile(save(column(cells)), **fields)).names

    assert names(["(1)", "(2)"] * 2) == ["y[(2)]"]
    assert names(["low", "high", "5%"] * 2) == ["y[high]", "y[low]"]
    assert names(["5%", "10%"] * 2, exact_keys=True) == ["y[5%]"]
    assert names(["(1.5)", "(2.5)"] * 2) == ["y"]
    assert fit("t", "t", data=save(column(["5%"] * 2)), by="y").keys.tolist() == ["5%"]


def test_whole_amounts_keep_every_digit(save):
    path = save(column([f"${2**64 + 3 * k:,}" for k in range(4)]))
    assert fit("t", "y", data=path).slope == 3


@settings(max_examples=20)
@given(
    st.lists(st.decimals(-(10**7), 10**7, places=2), min_size=1, max_size=8),
    st.sampled_from(["${}", "{} €", "{}%", "{}"]),
    st.sampled_from(["-{}", "({})"]),
    st.booleans(),
)
def test_amounts_are_read_to_the_bit(tmp_path_factory, amounts, symbol, negative, is_european):
    def spelled(amount: Decimal):
        cell = symbol.format(f"{abs(amount):,.2f}")
        cell = cell.translate(str.maketrans(",.", ".,")) if is_european else cell
        return negative.format(cell) if amount < 0 else cell

    path = tmp_path_factory.mktemp("amounts") / "a.csv"
    path.write_text(column(map(spelled, amounts), ";"), encoding="utf-8")
    assert values(path, missing=[]) == list(map(float, amounts))
