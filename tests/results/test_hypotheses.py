"""Linear hypotheses as text and as matrices, against statsmodels and exact arithmetic."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from oracle import digits
from pytest import approx, importorskip
from sandwich import exact_errors

from fastreg import fit, fit_multiple, fit_polynomial

N = 60
RNG = np.random.default_rng(2)
A, B, C, NOISE = RNG.standard_normal((4, N))
Y, KIND = A + B + NOISE * (1 + C**2), np.array([*"pqr"])[np.arange(N) % 3]
COLUMNS = {"a": A, "b": B, "c": C}
CASES = {
    "a = b": ([[0, 1, -1, 0]], [0]),
    "a = b, c = 0": ([[0, 1, -1, 0], [0, 0, 0, 1]], [0, 0]),
    "a = b = 1": ([[0, 1, 0, 0], [0, 0, 1, 0]], [1, 1]),
    "2 * (a + b) - c / 4 == 1e-1 - intercept": ([[1, 2, 2, -0.25]], [0.1]),
    "-`a` * 3": ([[0, -3, 0, 0]], [0]),
}


@pytest.mark.parametrize("cov", ["classical", "HC3"])
@pytest.mark.parametrize("text", CASES)
def test_against_statsmodels(text, cov):
    sm = importorskip("statsmodels.api")
    theirs = sm.OLS(Y, np.c_[np.ones(N), A, B, C]).fit(
        cov_type="nonrobust" if cov == "classical" else cov, use_t=True
    )
    model, (matrix, values) = fit_multiple(COLUMNS, Y, cov=cov), CASES[text]
    wanted = theirs.f_test((np.array(matrix), np.array(values)))
    for test in (model.test(text), pickle.loads(pickle.dumps(model.test(matrix, values)))):
        assert (test.f_statistic, test.p_value) == approx((wanted.fvalue, wanted.pvalue), rel=1e-10)
        assert test.df_tested == len(matrix) and len(test) == 5
        if len(matrix) > 1:
            assert test.estimate is test.stderr is test.t_statistic is None
        else:
            single = theirs.t_test(matrix)
            assert (test.estimate, test.stderr) == approx((single.effect[0], single.sd.item()))


def test_a_difference_keeps_its_digits_at_an_offset():
    model = fit_multiple({"a": A + 1e9, "b": B - 1e9}, Y, cluster=np.arange(N) % 9)
    true, row = exact_errors([A + 1e9, B - 1e9], Y, cluster=np.arange(N) % 9), np.array([0, 1, -1])
    test = model.test("a - b")
    assert digits(test.estimate, row @ true.estimates) >= 12
    assert digits(Fraction(test.stderr) ** 2, row @ true.covariance @ row) >= 10


def test_names_of_any_spelling():
    columns = {"a": A, "a b": B, "log(a), 2": C, "kind": KIND, "2": A * B}
    model = fit_multiple(columns, Y)
    assert model.test("a b = log(a), 2") == model.test([0, 0, 1, -1, 0, 0, 0])
    assert model.test("kind[q] = 2 * kind[r] + `2`") == model.test([0, 0, 0, 0, 1, -2, -1])
    assert model.test("kind = 0") == model.test({"kind": 0})
    parabola = fit_polynomial(A, Y, 2)
    assert parabola.test("x^2 = x") == parabola.test([0, -1, 1])


def test_lines_and_many_fits():
    lines, models = fit(A, Y, by=KIND, cov="HC1"), fit_multiple(A, Y, by=KIND, cov="HC1")
    test = lines.test("intercept + 2 * slope = 1")
    assert test.p_value == approx(models.test([1, 2], 1).p_value)
    assert test.estimate == approx(lines.predict(2.0))
    assert test.stderr[1] == approx(lines[1].test("intercept + 2 * x").stderr)
    assert lines.test(slope=1).estimate == approx(lines.slope)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["d = 0"], "there is no coefficient 'd'"),
        (["a * b = 0"], "not a list of linear equations"),
        (["1 / a = 0"], "not a list of linear equations"),
        (["a > b"], "not a list of linear equations"),
        (["a = b,"], "not a list of linear equations"),
        (["a / 0 = 1"], "must be finite"),
        (["a = a"], "must involve a coefficient"),
        (["a = b, b = c, a = c"], "none may follow from the others"),
        ([[1, -1, 0]], "4 columns"),
        ([[[0, 1, 0, 0]], [1, 2]], "q must be one number"),
        ([[0, np.nan, 0, 0]], "must be finite"),
        (["a = 0", 1], "q is for a matrix"),
        ([["a = 0"]], "test takes text"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit_multiple(COLUMNS, Y).test(*arguments)


def test_a_fit_without_an_intercept():
    with pytest.raises(ValueError, match="first column of R must be 0"):
        fit_multiple(COLUMNS, Y, intercept=False).test([1, 1, 0, 0])


def test_a_labelled_matrix_must_be_in_the_order_of_the_coefficients():
    pd, model = pytest.importorskip("pandas"), fit_multiple(COLUMNS, Y)
    row = pd.Series([0, 0, 1, 0], ["intercept", *COLUMNS])
    for given in (row, row.to_frame().T, row.reset_index(drop=True)):
        assert model.test(given).estimate == model["b"].estimate
    for given in (row[::-1], row[::-1].to_frame().T):
        with pytest.raises(ValueError, match="the labels of R must be"):
            model.test(given)


def test_a_dictionary_may_be_passed_by_its_keyword():
    model = fit_multiple(COLUMNS, Y)
    assert model.test(values={"a": 1}) == model.test("a = 1")
