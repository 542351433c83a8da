"""`fit_formula`, against the columns that its formulas mean."""

import pickle

import numpy as np
import pytest
from oracle import exact_model, model_digits
from pytest import approx, importorskip
from sandwich import assert_errors, exact_errors

from fastreg import fit_formula

pd = importorskip("pandas")
importorskip("formulaic")

N = 40
RNG = np.random.default_rng(9)
X, H, Y = RNG.uniform(1, 9, (3, N))
K, FIRM = np.arange(N) % 3 + 1, RNG.integers(0, 5, N)
TABLE = {"x": X, "h": H, "k": K, "firm": FIRM, "y": Y, "s": np.array([*"ab"])[K % 2]}
TEXT = "y ~ x * C(k) + np.log(h)"
COLUMNS = [X, K == 2, K == 3, np.log(H), X * (K == 2), X * (K == 3)]


def csv(path):
    importorskip("duckdb"), importorskip("pyarrow")
    pd.DataFrame(TABLE).to_csv(path, index=False)
    return path


HOLDERS = {
    "dictionary": lambda _: TABLE,
    "pandas": lambda _: pd.DataFrame(TABLE, index=np.arange(N)[::-1] // 2),
    "Polars": lambda _: importorskip("polars").DataFrame(TABLE),
    "Arrow": lambda _: importorskip("pyarrow").table(TABLE),
    "CSV": csv,
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_each_container(holder, tmp_path):
    data = HOLDERS[holder](tmp_path / "f.csv")
    model = fit_formula(TEXT, data, cluster="firm", weights="h")
    assert model.names[:2] == ["x", "C(k)[T.2]"]
    assert_errors(model, exact_errors(COLUMNS, Y, H, cluster=FIRM))
    assert fit_formula("y ~ s", data).coef == approx([Y[K != 2].mean() - Y[K == 2].mean()])
    assert fit_formula("y ~ x", data, sigma="h").chi_squared == approx(
        float(exact_model([X], Y, H**-2).sse)
    )


def test_new_values_take_the_fitted_state_even_after_saving():
    power, root = 2, np.sqrt  # noqa: F841
    model = fit_formula("np.log(y) ~ center(x) + C(k) + root(h) + I(h**power)", TABLE)
    design = np.c_[np.ones(N), X, K == 2, K == 3, H**0.5, H**2]
    wanted = design @ np.linalg.lstsq(design, np.log(Y))[0]
    for same in (model, pickle.loads(pickle.dumps(model))):
        assert same.predict({"x": X[2:4], "k": K[2:4], "h": H[2:4]}) == approx(wanted[2:4])
    assert b"formulaic" not in pickle.dumps(model)


def test_new_values():
    model = fit_formula("np.log(y) ~ x + C(k)", TABLE)
    wanted = model.predict(TABLE)
    assert model.predict({"x": X[4], "k": 2}) == wanted[4]
    for y in (TABLE, pd.Series(Y, name="y"), np.log(Y)):
        assert model.residuals(TABLE, y) == approx(np.log(Y) - wanted)
    assert np.isnan(model.predict({"x": [1, None], "k": [1, 1]})).tolist() == [False, True]
    assert model.influence(TABLE, TABLE).leverage.sum() == approx(4)
    with pytest.raises(ValueError, match=r"7.* not among the levels"):
        model.predict({"x": [1], "k": [7]})
    with pytest.raises(ValueError, match="has no column 'k'"):
        model.predict({"x": [1]})


def test_gaps():
    gap = K == 1
    data = TABLE | {"x": np.where(gap, np.nan, X), "h": np.where(np.arange(N) == 1, -1, H)}
    with pytest.raises(ValueError, match=r"'x'\) has a missing value at row 0"):
        fit_formula(TEXT, data)
    with pytest.raises(ValueError, match="the formula gives NaN at row 1"):
        fit_formula("y ~ np.log(h)", data)
    model = fit_formula("y ~ center(x) + C(k) + np.log(h)", data, nan_policy="omit", weights=Y)
    kept = ~gap & (np.arange(N) != 1)
    true = exact_model([X[kept], K[kept] == 3, np.log(H[kept])], Y[kept], Y[kept])
    assert model.coef == approx([*map(float, true.estimates[1:])], rel=1e-12)
    assert np.isnan(fit_formula("y ~ x", data, nan_policy="propagate").coef)
    assert fit_formula("y ~ x", TABLE | {"x": np.ma.array(X, mask=gap)}).n == (~gap).sum()


def assert_means(text, data, columns, rows=np.s_[:], **keywords):
    model = fit_formula(text, data, **keywords)
    true = exact_model([np.asarray(column)[rows] for column in columns], Y[rows])
    assert model.coef == approx([*map(float, true.estimates[1:])], rel=1e-11)
    return model


def test_every_row_is_evaluated_before_gaps_are_dropped():
    rows, omit = np.arange(N), {"nan_policy": "omit"}
    data = TABLE | {"y": np.where(rows == 5, np.nan, Y), "h": np.where(K == 1, np.nan, H)}
    kept = (rows > 0) & (rows != 5)
    assert_means("y ~ lag(x)", data, [np.roll(X, 1)], kept, **omit)
    assert_means(
        "y ~ lag(x) + scale(h, scale=False)", data, [np.roll(X, 1), H], kept & (K > 1), **omit
    )


def test_levels_are_those_of_the_fitted_rows():
    data = pd.DataFrame(TABLE | {"g": pd.Categorical(np.array(["1", "1.0", "a"])[K - 1])})
    assert len(assert_means("y ~ g", data, [K == 2, K == 3]).names) == 2
    for text in ("y ~ g", "y ~ C(k)"):
        assert_means(text, data, [K == 3], K > 1, weights=K > 1)
        negative, logs = data.assign(h=H * np.sign(K - 1.5)), np.log(H)
        assert_means(text + " + np.log(h)", negative, [K == 3, logs], K > 1, nan_policy="omit")
        with pytest.raises(ValueError, match="is constant over the rows used"):
            fit_formula(text + " + x", data[K == 1])


def test_columns_keep_their_meaning():
    sizes, knots = {"a": 1, "b": 7}, np.array([5.0])  # noqa: F841
    model = fit_formula("y ~ I(s.map(sizes)) + x.map(lambda v: v * v) + I(x > knots[0])", TABLE)
    assert min(model_digits(model, exact_model([1 + 6 * (K % 2), X * X, X > 5], Y))) >= 12
    gap, omit = np.arange(N) == 3, {"nan_policy": "omit"}
    wide, flag = (pd.Series(values).convert_dtypes().mask(gap) for values in (2**60 + K, X > 5))
    data = TABLE | {"id": wide, "flag": flag}
    model = assert_means("y ~ C(id) + flag", data, [K == 2, K == 3, X > 5], ~gap, **omit)
    assert model.predict({"id": 2**60 + 1, "flag": False}) == approx(model.intercept)
    model = fit_formula("y ~ k", pd.DataFrame(TABLE).astype({"k": "category"}))
    assert model.predict({"k": 2}) == approx(Y[K == 2].mean()) and np.isnan(
        model.predict({"k": [None]})
    )
    assert model.test({"k": 0}).p_value == approx(model.p_value)
    with pytest.raises(ValueError, match=r"9.* not among the levels"):
        model.predict({"k": 9})


def test_times():
    days = pd.date_range("2024-01-01", periods=N, freq="2D", tz="Asia/Tokyo")
    columns = [np.arange(N) * 2 / 7, days.month == 2, days.month == 3]
    model = assert_means("y ~ t + C(t.dt.month)", {"t": days, "y": Y}, columns, per="week")
    assert model.names == ["t", "C(t.dt.month)[T.2]", "C(t.dt.month)[T.3]"]
    assert model.residuals({"t": days}, Y).sum() == approx(0, abs=1e-9)


def test_a_files_columns_may_be_named_like_python(tmp_path):
    importorskip("duckdb"), importorskip("pyarrow")
    pd.DataFrame({"id": K, "max": X, "pickle": H, "y": Y}).to_csv(tmp_path / "f.csv")
    text = "y ~ C(id) + np.log(max) + pickle"
    assert_means(text, tmp_path / "f.csv", [K == 2, K == 3, np.log(X), H])


def test_a_dataset():
    assert_means("y ~ x", importorskip("xarray").Dataset.from_dataframe(pd.DataFrame(TABLE)), [X])


@pytest.mark.parametrize("text", ["y ~ name", "y ~ C(id)"])
def test_too_many_levels_are_refused_before_they_are_made(text):
    ids = np.arange(100_000)
    with pytest.raises(ValueError, match=r"100,000 levels.* absorb="):
        fit_formula(text, {"id": ids, "name": np.char.add("k", ids.astype(str)), "y": ids})


def test_other_keywords_and_forms():
    origin = fit_formula("y ~ . - 1", {name: TABLE[name] for name in "xhy"})
    assert min(model_digits(origin, exact_model([X, H], Y, intercept=False))) >= 12
    groups = fit_formula("y ~ x", TABLE, by="k")
    assert min(model_digits(groups.for_key(2), exact_model([X[K == 2]], Y[K == 2]))) >= 12
    absorbed = fit_formula("y ~ np.log(h)", TABLE, absorb="k")
    design = np.c_[np.log(H), K == 1, K == 2, K == 3]
    assert absorbed.predict(TABLE) == approx(design @ np.linalg.lstsq(design, Y)[0])
    small = {"x": (X * 10).astype("i1"), "y": Y}
    true = exact_model([small["x"].astype(int) ** 2], Y)
    assert min(model_digits(fit_formula("y ~ I(x**2)", small), true)) >= 12


@pytest.mark.parametrize(
    ("text", "keywords", "message"),
    [
        ("x + h", {}, "has one ~"),
        ("y ~ x | firm", {"absorb": "firm"}, "leave out absorb="),
        ("y ~ x | firm:x", {}, "names of columns joined by"),
        ("y ~ x | firm | x", {}, "at most one"),
        ("y ~ x +* h", {}, "cannot be read"),
        ("y ~ X", {}, "'X', but the columns of data are"),
        ("y + h ~ x", {}, "one column of numbers"),
        ("y ~ 0", {}, "needs a predictor"),
        ("y ~ x", {"intercept": False}, "the formula decides"),
    ],
)
def test_refusals(text, keywords, message):
    with pytest.raises(ValueError, match=message):
        fit_formula(text, TABLE, **keywords)
