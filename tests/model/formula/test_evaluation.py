"""A formula keeps fastreg's rules for missing values, keys, integers and limits."""

import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import exact_model, model_digits
from pytest import approx, importorskip

from fastreg import FitError, fit, fit_formula, fit_multiple

pd = importorskip("pandas")
importorskip("formulaic")

N = 24
RNG = np.random.default_rng(24)
A, B, Y = RNG.uniform(1, 9, (3, N))
KEY = np.array([*"pq"])[RNG.integers(0, 2, N)]
TABLE = pd.DataFrame({"a": A, "b": B, "y": Y, "k": KEY, "i": np.arange(N) % 3})
OMIT = {"nan_policy": "omit"}
EPOCH = 1_700_000_000_000_000_000


def test_a_comparison_does_not_hide_a_missing_value():
    data = {"x": [1, 2, 3, 4, np.nan], "y": [1, 1, 5, 5, 10]}
    with pytest.raises(ValueError, match=r"'x'.* has a missing value at row 4"):
        fit_formula("y ~ I(x > 2)", data)
    model = fit_formula("y ~ I(x > 2)", data, **OMIT)
    assert (model.coef[0], model.n) == (4, 4)
    assert model.predict({"x": [3, np.nan]}) == approx([5, np.nan], nan_ok=True)
    assert np.isnan(model.predict({"x": np.nan}))
    assert np.isnan(fit_formula("y ~ I(x > 2)", data, nan_policy="propagate").coef).all()


@pytest.mark.parametrize(
    "text",
    [
        "y ~ a.fillna(0)",
        "y ~ np.where(a > 5, b, 0)",
        "y ~ np.fmax(a, b)",
        "y ~ C(a > 5)",
        "y ~ I(Q('a') > 5):b",
        "y ~ a.astype(int)",
        "y ~ hashed(a > 5, levels=1) - 1",
        "y ~ bs(a, df=4)",
        "y ~ scale(np.log(a))",
        "I(a > 5) ~ b",
        "y ~ I(k == 'p')",
        "y ~ k.map(len):a + k.str.upper()",
        "y ~ I(t.dt.day > 9)",
    ],
)
def test_a_row_with_a_missing_variable_is_left_out(text):
    gap = np.arange(N) % 7 == 2
    whole = TABLE.assign(t=pd.date_range("2024-01-01", periods=N))
    data = whole.assign(**{name: whole[name].mask(gap) for name in "akt"})
    model, wanted = fit_formula(text, data, **OMIT), fit_formula(text, whole[~gap])
    assert model.n == wanted.n and model.coef == approx(wanted.coef, rel=1e-12)
    assert model.residuals(data=data).isna().tolist() == gap.tolist()


def test_a_masked_row_is_left_out_under_every_policy():
    data = {"a": np.ma.array(A, mask=A > 8), "y": Y}
    for policy in ("raise", "omit", "propagate"):
        model = fit_formula("y ~ I(a > 4)", data, nan_policy=policy)
        assert model.coef[0] == approx(fit(A[A <= 8] > 4, Y[A <= 8]).slope)
    with pytest.raises(FitError, match="usable rows"):
        fit_formula("y ~ I(a > 4)", {"a": A * np.nan, "y": Y}, **OMIT)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("y ~ a + a**2", "I(a**2)"),
        ("y ~ a + a^2", "I(a**2)"),
        ("y ~ np.log(a)**2", "I(np.log(a)**2)"),
        ("y ~ (a - 1)**2", "I(a - 1)"),
        ("y ~ a**0.5", "I(a**0.5)"),
        ("y ~ a * a", "I(a * a)"),
        ("y ~ a + a:a", "I(a * a)"),
        ("y ~ a * (a + b)", "I(a * (a + b))"),
        ("y ~ a - b", "I(a - b)"),
        ("y ~ i + a - b", "I(a - b)"),
        ("y ~ b + (-a)", "I(-a)"),
        ("y ~ 1/a", "I(1 / a)"),
        ("y ~ a/b", "I(a / b)"),
        ("y ~ a/2", "I(a / 2)"),
        ("y ~ 2*a", "I(2 * a)"),
        ("y - b ~ a", "I(y - b)"),
        ("y**2 ~ a", "I(y**2)"),
        ("y ~ I(a^2)", "write **"),
        ("y ~ exp10(a)", "I(10**x)"),
    ],
)
def test_arithmetic_that_the_grammar_would_discard(text, advice):
    with pytest.raises(ValueError) as caught:
        fit_formula(text, TABLE)
    assert advice in str(caught.value)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("y ~ (a + b)**2", ["a", "b", "a:b"]),
        ("y ~ a * b - b", ["a", "a:b"]),
        ("y ~ a + a * b", ["a", "b", "a:b"]),
        ("y ~ . - k - i", ["a", "b"]),
        ("y ~ k/a", ["k[T.q]", "k[p]:a", "k[q]:a"]),
        ("y ~ 0 + a - 1", ["a"]),
        ("y ~ -1 + a", ["a"]),
    ],
)
def test_the_grammar_keeps_its_own_meanings(text, names):
    assert fit_formula(text, TABLE).names == names


@pytest.mark.parametrize(
    "term",
    [
        "I(a - a.mean())",
        "I(a / a.max())",
        "I(a > a.median())",
        "a.clip(upper=a.quantile(0.9))",
        "a.rank()",
        "a.shift(1)",
        "I(a.diff().fillna(0))",
        "a.cummax()",
        "np.cumsum(a)",
        "I(a.rolling(3).mean())",
        "I(a.groupby(k).transform('mean'))",
        "pd.cut(a, 3)",
        "center(a - a.min())",
        "lag(a - a.mean())",
        "demeaned(a)",
    ],
)
def test_a_term_that_reads_other_rows_is_refused(term):
    def demeaned(values):
        return values - np.mean(values)

    with pytest.raises(ValueError, match=r"depends on other rows.* center\(x\)"):
        fit_formula(f"y ~ {term}", TABLE, **OMIT)


def test_a_centred_variable_is_carried_to_new_rows():
    model = fit_formula("y ~ center(x)", {"x": [1, 2, 3, 4], "y": [2, 4, 6, 8]})
    assert model.predict({"x": [10, 12]}) == approx([20, 24])


@pytest.mark.parametrize("term", ["center(a)", "scale(a)", "poly(a, 2)", "bs(a, df=4)"])
@pytest.mark.parametrize("rows", [{"by": "k"}, {"window": 12}, {"halflife": 5}])
def test_constants_from_all_the_rows_are_refused_for_many_fits(term, rows):
    with pytest.raises(ValueError, match=f"with {next(iter(rows))}= those are not the rows"):
        fit_formula(f"y ~ {term}", TABLE, **rows)


def test_constants_that_are_given_suit_many_fits():
    fits = fit_formula("y ~ poly(a, 2, raw=True) + scale(b, center=5, scale=2)", TABLE, by="k")
    own = KEY == "q"
    true = exact_model([A[own], A[own] ** 2, (B[own] - 5) / 2], Y[own])
    assert min(model_digits(fits.for_key("q"), true)) >= 11


def test_a_lag_stays_within_its_key():
    data = {"k": [*"aaaabbbb"], "y": [1, 2, 4, 8, 50, 100, 200, 400]}
    model = fit_formula("y ~ lag(y)", data, absorb="k", **OMIT)
    assert (model.coef[0], model.n) == (approx(2), 6)
    assert fit_formula("y ~ lag(y)", data, by="k", **OMIT).coef[:, 0] == approx([2, 2])
    new = {"k": [*"abab"], "y": [3, 5, np.nan, np.nan]}
    for same in (model, pickle.loads(pickle.dumps(model))):
        assert same.predict(data=new) == approx([np.nan, np.nan, 6, 10], nan_ok=True)
    unnamed = fit_formula("y ~ lag(y)", data, absorb=np.array(data["k"]), **OMIT)
    assert unnamed.coef == approx([2])
    with pytest.raises(TypeError, match="not given its keys as names"):
        unnamed.predict(new, absorb=new["k"])


@given(st.integers(0, 2**32), st.sampled_from([1, 2, -1]))
def test_lags_agree_with_pandas(seed, offset):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": rng.normal(size=60), "y": rng.normal(size=60)})
    data = data.assign(a=data.a.mask(rng.random(60) < 0.1), k=rng.integers(0, 3, 60))
    lagged = data.groupby("k").a.shift(offset)
    columns = {"u": (lagged > 0).where(lagged.notna()).astype(float), "v": lagged.abs()}
    text = f"y ~ I(lag(a, {offset}) > 0) + lag(np.abs(a), offset={offset})"
    for rows in ({"absorb": "k"}, {"by": "k"}, {"by": "k", "window": 12, "min_periods": 6}):
        found = fit_formula(text, data, **rows, **OMIT)
        wanted = fit_multiple(["u", "v"], "y", data=data.assign(**columns), **rows, **OMIT)
        assert found.coef == approx(wanted.coef, nan_ok=True) and np.all(found.n == wanted.n)


def test_a_lag_is_refused_if_the_only_keys_are_clusters():
    data = {"k": [*"aaaabbbb"], "y": [1, 2, 4, 9, 50, 100, 200, 400]}
    with pytest.raises(ValueError, match="Add the lagged column"):
        fit_formula("y ~ lag(y)", data, cluster="k", **OMIT)
    assert fit_formula("y ~ lag(y)", data, cluster="k", absorb="k", **OMIT).n == 6


def test_a_lag_inside_a_stateful_transform():
    model = fit_formula("y ~ center(lag(a))", TABLE, **OMIT)
    assert model.intercept == approx(Y[1:].mean())
    assert model.predict(TABLE[:5])[1:] == approx(fit(A[:-1], Y[1:]).predict(A[:4]))


def test_a_lag_is_refused_across_partitions():
    frame = importorskip("dask.dataframe").from_pandas(TABLE, npartitions=2)
    with pytest.raises(TypeError, match="needs its rows together"):
        fit_formula("y ~ lag(a)", TABLE, **OMIT).predict(data=frame)


@pytest.mark.parametrize(
    "square", ["I(t**2)", "I(t * t)", "np.square(t)", "np.power(t, 2)", "t.pow(2)", "t:u"]
)
def test_large_integers_do_not_overflow(square):
    k = np.arange(200)
    t = EPOCH + 86_400_000_000_000 * k
    model = fit_formula(f"y ~ t + {square}", {"t": t, "u": t, "y": (k - 50) ** 2})
    assert model.r_squared == approx(1, abs=1e-12)
    assert model.coef[1] == approx(86_400_000_000_000.0**-2, rel=1e-9, abs=0)


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_large_integers_keep_their_digits(dtype):
    k = np.arange(N)
    data = {"t": (EPOCH + k).astype(dtype), "y": Y}
    model = fit_formula(f"y ~ t + I((t - {EPOCH + 5})**2)", data)
    assert min(model_digits(model, exact_model([EPOCH + k, (k - 5) ** 2], Y))) >= 12
    assert fit_formula("y ~ I(-t)", data).coef[0] == approx(-fit(k, Y).slope)
    with pytest.raises(ValueError, match="subtract a constant"):
        fit_formula("y ~ np.sqrt(t)", data)


@pytest.mark.parametrize("term", ["I(t.dt.year**4)", "np.power(t.dt.year, 4)"])
def test_fields_of_dates_do_not_overflow(term):
    years = np.arange(1990, 1990 + N)
    model = fit_formula(
        f"y ~ {term}", {"t": (years - 1970).astype("M8[Y]").astype("M8[s]"), "y": Y}
    )
    assert model.coef[0] == approx(float(exact_model([years**4], Y).estimates[1]), abs=0)


def test_booleans_add_as_numbers():
    model = fit_formula("y ~ I((a > 3) + (a > 6))", TABLE)
    assert Fraction(model.coef[0]) == approx(exact_model([1 * (A > 3) + (A > 6)], Y).estimates[1])


def test_a_files_labels_and_keys_are_those_that_by_has(tmp_path):
    importorskip("duckdb"), importorskip("pyarrow")
    data = TABLE.assign(g=np.array(["1.1", "1.10", "1.2"])[TABLE.i], i=10 * TABLE.i)
    data.to_csv(path := tmp_path / "f.csv", index=False)
    model = fit_formula("y ~ C(g) + a", path)
    assert model.names[:2] == ["C(g)[T.1.10]", "C(g)[T.1.2]"]
    assert model.predict(data) == approx(fit_formula("y ~ C(i) + a", path).predict(data))
    with pytest.raises(ValueError, match="both as labels and as numbers"):
        fit_formula("y ~ C(g) + g:a", path)
    for key in "gik":
        wanted = fit("a", "y", by=key, data=path)
        assert fit_formula("y ~ a", path, by=key).keys.tolist() == wanted.keys.tolist()
    assert fit_formula("y ~ a", path, absorb="i").absorbed_keys.tolist() == [0, 10, 20]
    windows = fit("a", "y", by="k", window=4, data=path)
    assert windows.predict(data=data).to_numpy() == approx(windows.predict(A), nan_ok=True)


@pytest.mark.parametrize(
    "text",
    [
        "y ~ C(a) * C(b)",
        "y ~ C(a):C(b)",
        "y ~ C(a):poly(y, 20)",
        "y ~ " + " + ".join(f"C(a):I(y**{k})" for k in range(2, 17)),
        "y ~ poly(a, 50_000)",
        "y ~ (" + " + ".join(f"I(a + {k})" for k in range(60)) + ")**4",
    ],
    ids=range(6),
)
def test_the_limit_on_predictors_comes_before_the_columns(text):
    a, b = np.random.default_rng(0).integers(0, 300, (2, 20_000))
    data = {"a": a, "b": b, "y": np.random.default_rng(1).random(20_000)}
    tracemalloc.start()
    with pytest.raises(ValueError, match="may have 4,096"):
        fit_formula(text, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000_000


def test_a_time_that_stands_alone_is_a_time():
    days = np.datetime64("2024-01-01", "ns") + np.arange(N) * np.timedelta64(1, "ns")
    model = fit_formula("y ~ t", {"t": days, "y": Y}, per="nanosecond")
    assert model.coef[0] == approx(fit(np.arange(N), Y).slope) and model.per == "nanosecond"
    with pytest.raises(ValueError, match="repeat or are out of order"):
        fit_formula("y ~ t", {"t": RNG.permutation(days), "y": Y}, cov="HAC")
    weeks = {"t": np.arange(N).astype("M8[W]").astype("M8[s]"), "a": A, "y": Y}
    assert fit_formula("y ~ t:a", weeks, per="week").coef[0] == approx(fit(range(N) * A, Y).slope)
    with pytest.raises(ValueError, match="per is 'week'"):
        fit_formula("y ~ I(t.dt.month)", weeks, per="week")


@pytest.mark.parametrize("role", ["by", "absorb"])
@pytest.mark.parametrize("keys", ["ab", "12"])
def test_a_lag_within_the_keys_of_a_file(tmp_path, role, keys):
    importorskip("duckdb"), importorskip("pyarrow")
    rows = [f"{key},{50**j * 2**k}" for k in range(4) for j, key in enumerate(keys)]
    (path := tmp_path / "panel.csv").write_text("\n".join(["k,y", *rows]))
    model = fit_formula("y ~ lag(y)", path, **{role: "k"}, **OMIT)
    assert model.coef.ravel() == approx([2] * (1 + (role == "by"))) and np.sum(model.n) == 6


def test_a_lag_needs_its_keys_and_its_order_in_new_rows():
    model = fit_formula("y ~ lag(a)", TABLE, absorb="k", **OMIT)
    with pytest.raises(ValueError, match="the table needs 'k'"):
        model.predict(TABLE[["a"]], absorb=TABLE.k)
    windows = fit_formula("y ~ lag(a)", TABLE, window=6, **OMIT)
    assert windows.predict(data=TABLE).iloc[-1] == approx(windows[-1].predict(TABLE)[-1])
    with pytest.raises(ValueError, match="in their order"):
        windows.predict(data=TABLE[::-1])


def test_a_lag_of_dates_is_a_date():
    data = TABLE.assign(t=pd.date_range("2024-01-01", periods=N, tz="Europe/Paris"))
    model = fit_formula("y ~ lag(t)", data, per="week", **OMIT)
    line = fit(data.t.shift(), data.y, per="week", **OMIT)
    assert model.coef[0] == approx(line.slope, rel=1e-13)
    assert model.predict(data)[1:] == approx(line.predict(data.t[:-1]), rel=1e-13)


@pytest.mark.parametrize(
    "term", ["I(t.values**2)", "I(t.to_numpy() * t.to_numpy())", "t.pipe(lambda v: v * v)"]
)
def test_integers_do_not_overflow_outside_a_series(term):
    k = np.arange(200)
    data = {"t": EPOCH + 86_400 * 10**9 * k, "y": (k - 50.0) ** 2}
    assert fit_formula(f"y ~ t + {term}", data).r_squared == approx(1, abs=1e-12)


def test_functions_that_need_integers_and_booleans_get_them():
    data = TABLE.assign(t=pd.date_range("2024-01-01", periods=N, freq="MS"))
    model = fit_formula("y ~ np.bitwise_and(t.dt.month, 1) + I((a > 5) ^ True)", data)
    assert model.coef == approx(fit_multiple(np.c_[1 - np.arange(N) % 2, A <= 5], Y).coef)


def test_a_categorical_factor_may_be_on_both_sides_of_a_product():
    wanted = fit_formula("y ~ a + k + a:k", TABLE).predict(TABLE)
    assert fit_formula("y ~ (a + k) * k", TABLE).predict(TABLE) == approx(wanted)
    with pytest.raises(ValueError, match="interaction with itself"):
        fit_formula("y ~ (a + k) * a", TABLE)


@pytest.mark.parametrize("term", ["t:C(i)", "I(t - start)", "I(t.dt.day)"])
def test_hac_checks_the_dates_that_a_term_is_made_of(term):
    start = pd.Timestamp("2024-01-01")
    data = TABLE.assign(t=pd.date_range(start, periods=N), start=start)
    panel = data.sort_values("k", kind="stable")
    assert np.isfinite(fit_formula(f"y ~ {term}", data, cov="HAC").coef_stderr).all()
    assert np.isfinite(fit_formula(f"y ~ {term}", panel, cov="HAC", absorb="k").coef_stderr).all()
    with pytest.raises(ValueError, match="repeat or are out of order"):
        fit_formula(f"y ~ {term}", panel, cov="HAC")
