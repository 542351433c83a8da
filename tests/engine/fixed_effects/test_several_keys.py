"""Several fixed effects in one model, against their indicators in exact arithmetic."""

import pickle
import tracemalloc
from fractions import Fraction
from itertools import permutations

import numpy as np
import pytest
from dummies import assert_same_fit, indicators, without_singletons
from hypothesis import given
from hypothesis import strategies as st
from oracle import digits, exact_model
from pytest import approx, importorskip
from sandwich import exact_errors

import fastreg
from fastreg import FitError, Status, fit_multiple
from fastreg._engine.fixed_effects import leverage, reduced_system

N = 60
RNG = np.random.default_rng(31)
# The last three rows are a chain of singletons, each of which is alone once the next has gone.
WORKER = np.r_[np.arange(N - 3) % 8, 0, 20, 20]
FIRM = np.r_[RNG.integers(0, 4, N - 3), 10, 10, 11]
YEAR = RNG.integers(0, 3, N)
X, Z, NOISE = RNG.standard_normal((3, N))
Y, W = X - Z + WORKER - FIRM + YEAR + NOISE * (1 + X**2), RNG.integers(1, 9, N) / 4
SPLIT = FIRM + 4 * (WORKER % 2) * (FIRM < 10)  # Odd and even workers share no firm.
KEYS = {"two": [WORKER, FIRM], "three": [WORKER, FIRM, YEAR], "components": [WORKER, SPLIT]}
TABLE = {"x": X, "z": Z, "y": Y, "w": W, "worker": WORKER, "firm": FIRM, "year": YEAR}


def truth(xs, y, keys, weights=None, oracle=exact_model, **keywords):
    kept = without_singletons(keys)
    columns = [x[kept] for x in xs] + indicators([key[kept] for key in keys])
    return oracle(columns, y[kept], None if weights is None else weights[kept], False, **keywords)


def assert_slopes(model, true, needed=12):
    assert min(map(digits, model.coef, true.estimates)) >= 12
    assert min(map(digits, model.coef_stderr, true.errors)) >= needed


def test_the_published_answer_for_grunfeld():
    data = importorskip("statsmodels.api").datasets.grunfeld.load_pandas().data
    data = data[data.firm != "American Steel"]
    model = fit_multiple(["value", "capital"], "invest", data=data, absorb=["firm", "year"])
    assert model.coef.round(6).tolist() == [0.117716, 0.357916]
    assert model.coef_stderr.round(6).tolist() == [0.013751, 0.022719]


@pytest.mark.parametrize("weights", [None, W * 1e-200], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("x", "z", "y", "keys"),
    [
        (X + 1e9, Z + 1e9, Y - 1e9, "two"),
        (X + 1e9, Z + 1e7 * WORKER - 1e7 * FIRM, Y + 1e9 * YEAR, "three"),
        (X + 1e9, Z, 1e8 * X + Y, "components"),
        (X, X + 2e-6 * Z, Y, "three"),
        (X * 1e-150, Z * 1e150, Y * 1e100, "two"),
        (1_700_000_000_000_000_000 + RNG.integers(0, 99, N), Z, Y, "components"),
    ],
    ids=["offset", "vast effects", "close", "collinear", "scaled", "wide"],
)
def test_hard_input(path, x, z, y, keys, weights):
    model = fit_multiple({"x": x, "z": z}, y, absorb=KEYS[keys], weights=weights)
    true, total = truth([x, z], y, KEYS[keys], weights), truth([], y, KEYS[keys], weights).sse
    assert_slopes(model, true)
    assert (model.n, model.df_residual) == (N - 3, N - 3 - len(true.estimates))
    assert digits(model.r_squared, 1 - true.sse / total) >= 12


@pytest.mark.parametrize("keys", KEYS)
@pytest.mark.parametrize(
    "keywords",
    [
        *[{"cov": cov} for cov in ("HC0", "HC1", "HC2", "HC3")],
        {"cov": "HAC", "lags": 2},
        {"cov": "HAC", "lags": 2, "on": np.arange(N) // 7},
        {"cluster": np.arange(N) // 7},
    ],
    ids=["HC0", "HC1", "HC2", "HC3", "HAC", "over times", "cluster"],
)
def test_robust_errors(keys, keywords):
    keys = KEYS[keys]
    model = fit_multiple(np.c_[X + 1e9, Z], Y, absorb=keys, weights=W, **keywords)
    kept = without_singletons(keys)
    own = {name: value[kept] if np.ndim(value) else value for name, value in keywords.items()}
    own |= {} if "on" in own else {"panel": WORKER[kept]}
    assert_slopes(model, truth([X + 1e9, Z], Y, keys, W, exact_errors, **own), 10)


@pytest.mark.filterwarnings("ignore:two-way clustering gives 'intercept'")
@pytest.mark.parametrize(
    ("keys", "cluster", "counted"),
    [
        ("two", [WORKER], [FIRM]),
        ("two", [WORKER // 2], [FIRM]),
        ("three", [FIRM], [WORKER, YEAR]),
        ("three", [WORKER, YEAR], [FIRM]),
        ("components", [WORKER % 2], [np.zeros(N)]),
    ],
)
def test_effects_that_nest_in_the_clusters_are_not_counted(keys, cluster, counted):
    model = fit_multiple(X, Y, absorb=KEYS[keys], cluster=cluster)
    count = 1 + len(indicators([key[:-3] for key in counted]))
    own = {"cluster": [key[:-3] for key in cluster], "coefficients": count}
    assert_slopes(model, truth([X], Y, KEYS[keys], None, exact_errors, **own), 10)


def test_known_errors():
    model = fit_multiple(X, Y, absorb=KEYS["two"], sigma=W)
    columns = np.c_[X[:-3], *indicators([WORKER[:-3], FIRM[:-3]])]
    other = fit_multiple(columns, Y[:-3], sigma=W[:-3], intercept=False)
    assert (model.coef_stderr[0], model.log_likelihood) == approx(
        (other.coef_stderr[0], other.log_likelihood), rel=1e-12
    )


@given(st.integers(0, 2**32), st.integers(2, 4), st.booleans())
def test_any_keys_with_missing_values(seed, count, is_weighted):
    rng = np.random.default_rng(seed)
    keys = [rng.integers(0, rng.integers(1, 9), 30).astype(float) for _ in range(count)]
    (x, y), weights = rng.standard_normal((2, 30)), rng.integers(0, 5, 30) if is_weighted else None
    keys[1][rng.integers(0, 30, 2)], y[rng.integers(0, 30, 2)] = np.nan, np.nan
    kept = without_singletons(
        keys, (y == y) & (keys[1] == keys[1]) & (not is_weighted or weights > 0)
    )
    columns = indicators([key[kept] for key in keys])
    try:
        model = fit_multiple(x + 1e9, y, absorb=keys, weights=weights, nan_policy="omit")
    except FitError:
        assert kept.sum() <= len(columns) + 2  # The bound may exceed the rank of three keys.
        return
    true = exact_model(
        [x[kept] + 1e9, *columns], y[kept], weights[kept] if is_weighted else None, False
    )
    assert model.n == kept.sum() and digits(model.coef[0], true.estimates[0]) >= 12
    spare = model.n - 1 - len(columns) - model.df_residual
    assert spare == 0 or (count > 2 and spare > 0)


def test_the_order_of_the_keys_changes_no_bit():
    keys = [WORKER, FIRM, YEAR, np.roll(YEAR, 1)]
    fits = [fit_multiple(X, Y, absorb=own, cluster=FIRM) for own in [*permutations(keys)][::5]]
    assert len({(f.coef[0], f.coef_stderr[0], f.intercept, f.df_residual) for f in fits}) == 1


def test_the_bound_on_the_rank_is_the_least_of_any_order():
    """Each industry lies within one half of the firms, and so does each region."""
    firm, half = np.arange(N) % 12, np.arange(N) % 2
    keys = [firm % 4, firm % 6, half]
    for own in permutations(keys):
        assert fit_multiple(X, Y, absorb=own).df_residual == N - 1 - len(indicators(keys))


def panel(kind, rows=70_000):
    rng = np.random.default_rng(2)
    worker, year = np.arange(rows) // 10, np.arange(rows) % 10
    firm = {
        "random": rng.integers(0, 300, rows),
        "chain": np.arange(rows) % 2998,
        "few movers": np.where(rng.random(rows) < 0.02, rng.integers(0, 2000, rows), worker % 2000),
    }[kind]
    x = rng.standard_normal(rows) + np.sin(firm / 99) + year / 9
    return x, 2 * x + firm / 99 + worker % 3 + rng.standard_normal(rows), [worker, firm, year]


@pytest.mark.parametrize("kind", ["random", "chain", "few movers"])
@pytest.mark.parametrize("is_shuffled", [False, True], ids=["sorted", "shuffled"])
def test_large_panels_on_threads(path, kind, is_shuffled):
    """The residuals of least squares add up to 0 within every level, and are orthogonal to x."""
    x, y, keys = panel(kind)
    order = np.random.default_rng(0).permutation(len(x)) if is_shuffled else slice(None)
    x, y, keys = x[order] + 1e9, y[order], [key[order] for key in keys]
    one, two = (fit_multiple(x, y, absorb=keys, cluster=keys[1], workers=k) for k in (1, 2))
    assert (one.coef, one.coef_stderr, one.intercept) == (two.coef, two.coef_stderr, two.intercept)
    residuals = one.residuals(x, y, absorb=keys)
    assert residuals @ residuals == approx(one.sse, rel=1e-13)
    assert max(abs(np.bincount(key, residuals) / np.bincount(key)).max() for key in keys) < 1e-11
    assert abs(residuals @ (x - 1e9)) / len(x) < 1e-12


@pytest.mark.parametrize("scale", [1, 1e8], ids=["one round", "refined"])
def test_a_large_balanced_panel_has_every_digit(scale):
    """Subtracting the means of units and of periods is exact there, and integers keep it so."""
    rng = np.random.default_rng(3)
    x, noise = rng.integers(-99, 99, (2, 4000, 10))
    y = int(scale) * (3 * x + rng.integers(0, 99, (4000, 1)) + rng.integers(0, 99, 10)) + noise
    unit, period = np.indices(x.shape).reshape(2, -1)
    model = fit_multiple(x.ravel() + 1e9, y.ravel(), absorb=[unit, period], cluster=unit)
    dx, dy = (
        v.size * v - 4000 * v.sum(axis=1, keepdims=True) - 10 * v.sum(axis=0) + v.sum()
        for v in (x.astype(object), y.astype(object))
    )
    sxx, sxy = (dx * dx).sum(), (dx * dy).sum()
    sums = (dx * (dy * sxx - dx * sxy)).sum(axis=1)
    variance = Fraction((sums * sums).sum() * 4000 * (x.size - 1), sxx**4 * 3999 * (x.size - 11))
    assert digits(model.coef[0], Fraction(sxy, sxx)) >= 14
    assert digits(model.coef_stderr[0] ** 2, variance) >= 12


def test_a_solve_that_has_not_converged_is_an_error(monkeypatch):
    monkeypatch.setattr(reduced_system, "MOST_ITERATIONS", 1)
    x, y, keys = panel("few movers", 30_000)
    with pytest.raises(FitError, match="has not converged"):
        fit_multiple(x, y, absorb=keys)


def test_weights_that_span_a_wide_range():
    weights = 10.0 ** (3.0 * (FIRM % 4) - 6) * W
    model = fit_multiple(X + 1e9, Y, absorb=KEYS["three"], weights=weights)
    assert_slopes(model, truth([X + 1e9], Y, KEYS["three"], weights))
    assert np.isfinite(model.predict(X + 1e9, absorb=KEYS["three"])[:-3]).all()


def test_memory_stays_within_8_bytes_a_row_for_each_key():
    rng = np.random.default_rng(0)
    keys, (x, y) = [rng.integers(0, k, 10**6) for k in (5000, 50)], rng.random((2, 10**6))
    fit_multiple(X, Y, absorb=KEYS["two"])
    for weights in (None, x):
        tracemalloc.start()
        fit_multiple(x, y, absorb=keys, weights=weights, cluster=keys[0])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak <= 8 * 2 * 10**6


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("keys", [["worker", "firm"], ["year", "firm", "worker"]])
def test_new_values(keys, weights):
    data = TABLE | {"x": X + 1e9, "firm": np.char.add("f", FIRM.astype(str))}
    model = fit_multiple(["x"], "y", data=data, absorb=keys, weights=weights)
    model = pickle.loads(pickle.dumps(model))
    design = np.c_[(X + 1e9 - 1e9)[:-3], *indicators([TABLE[key][:-3] for key in keys])]
    roots = np.sqrt(W[:-3] if weights else np.ones(N - 3))
    wanted = design @ np.linalg.lstsq(design * roots[:, None], Y[:-3] * roots)[0]
    wanted, columns = np.r_[wanted, [np.nan] * 3], [data[key] for key in keys]
    assert model.predict(data=data) == approx(wanted, abs=1e-12, nan_ok=True)
    assert model.predict(data) == approx(wanted, abs=1e-12, nan_ok=True)
    assert model.residuals(data["x"], Y, absorb=columns) == approx(
        Y - wanted, abs=1e-12, nan_ok=True
    )
    assert model.predict(data["x"][3], absorb=[key[3] for key in columns]) == approx(wanted[3])
    assert list(model.absorbed_keys) == list(model.intercepts) == keys
    assert model.absorbed_keys["firm"].tolist() == ["f0", "f1", "f2", "f3"]
    with pytest.raises(KeyError, match=r"in firm, no intercept was fitted for the key f9"):
        model.predict(data | {"firm": ["f9"] * N})
    with pytest.raises(ValueError, match="pass the points' keys"):
        model.predict(X)
    with pytest.raises(ValueError, match="not supported with several fixed effects"):
        model.confidence_band(data)


def test_the_intercepts_add_up_to_the_predictions():
    model = fit_multiple(["x"], "y", data=TABLE, absorb=["firm", "worker"], weights="w")
    firms, workers = (model.intercepts[key][TABLE[key][:-3]] for key in ("firm", "worker"))
    total = firms + workers - model.intercept + model.coef[0] * X[:-3]
    assert total == approx(model.predict(data=TABLE)[:-3], abs=1e-12)
    assert np.average([firms, workers], 1, W[:-3]) == approx(model.intercept)


def test_a_combination_that_is_not_identified_predicts_nan():
    model = fit_multiple(X, Y, absorb=[WORKER, SPLIT])
    found = model.predict(np.zeros(4), absorb=[[0, 0, 1, 1], [2, 6, 2, 6]])
    assert np.isnan(found).tolist() == [False, True, True, False]
    # No two of age, period and cohort form several components, yet they determine each other.
    age, period = np.indices((6, 10)).reshape(2, -1)
    for weights in (None, W):
        model = fit_multiple(X, Y, absorb=[age, period, period - age], weights=weights)
        found = model.predict(np.zeros(3), absorb=[[2, 2, 3], [4, 4, 4], [2, 3, 1]])
        assert np.isnan(found).tolist() == [False, True, False]


def test_times():
    days = np.datetime64("2024-01-01", "ns") + (X * 1e15).astype("m8[ns]")
    ends = np.datetime64("2025-01-01", "s") + (Y * 1e5).astype("m8[s]")
    model = fit_multiple(days, ends, absorb=KEYS["two"], per="week")
    weeks = (ends - ends[0]) / np.timedelta64(1, "W")
    plain = fit_multiple((days - days[0]) / np.timedelta64(1, "W"), weeks, absorb=KEYS["two"])
    assert model.coef == approx(plain.coef, rel=1e-12)
    missed = (ends - model.predict(days, absorb=KEYS["two"]))[:-3] / np.timedelta64(1, "W")
    assert missed == approx(model.residuals(days, ends, absorb=KEYS["two"])[:-3], abs=2e-6)


@pytest.mark.parametrize("column", [WORKER / 7 + FIRM / 3, WORKER * 9 - FIRM + 2**61])
def test_a_column_that_the_effects_explain(column):
    with pytest.raises(FitError, match="'age' is a sum of the fixed effects"):
        fit_multiple({"x": X, "age": column}, Y, absorb=KEYS["two"])
    with pytest.raises(FitError, match="'age' is a linear combination of 'x'"):
        fit_multiple({"x": WORKER * FIRM, "age": column + WORKER * FIRM}, Y, absorb=KEYS["two"])


def test_a_key_that_nests_in_another_adds_nothing():
    assert_same_fit(
        fit_multiple(X, Y, absorb=[WORKER // 2, WORKER], cov="HC3"),
        fit_multiple(X, Y, absorb=WORKER, cov="HC3"),
    )


def test_a_level_that_only_singletons_have():
    labels = np.r_[np.array([*"bcd"])[YEAR[:-3]], ["a"] * 3]
    model = fit_multiple({"x": X, "k": labels}, Y, absorb=KEYS["two"])
    assert model.names == ["x", "k[c]", "k[d]"]
    assert_slopes(model, truth([X, labels == "c", labels == "d"], Y, KEYS["two"]))


def test_missing_values():
    y = np.where(np.arange(N) == 4, np.nan, Y)
    with pytest.raises(ValueError, match=r"y has a missing value .* at row 4"):
        fit_multiple(X, y, absorb=KEYS["two"])
    spoiled = fit_multiple(X, y, absorb=KEYS["two"], nan_policy="propagate", cov="HC3")
    assert spoiled.status is Status.MISSING_VALUES and np.isnan(spoiled.intercepts["key0"]).all()
    masked = fit_multiple(X, np.ma.masked_invalid(y), absorb=KEYS["two"])
    assert_same_fit(
        masked, fit_multiple(X[y == y], y[y == y], absorb=[WORKER[y == y], FIRM[y == y]])
    )


@pytest.mark.parametrize(
    "keys", [[np.arange(N), FIRM], [np.arange(N) // 2, (np.arange(N) + 1) // 2]]
)
def test_nothing_but_singletons(keys):
    with pytest.raises(FitError, match="0 usable rows are left once the singletons are dropped"):
        fit_multiple(X, Y, absorb=keys)


def test_too_many_levels_for_leverages(monkeypatch):
    monkeypatch.setattr(leverage, "MOST_LEVELS", 3)
    with pytest.raises(ValueError, match=r"cov='HC2' .* at most 3 levels"):
        fit_multiple(X, Y, absorb=KEYS["two"], cov="HC2")


def test_reports_name_the_effects_the_singletons_and_dropped_columns():
    data = TABLE | {"age": WORKER + YEAR}
    keywords = {"absorb": ["worker", "firm", "year"], "collinear": "drop", "cluster": "firm"}
    model = fit_multiple(["x", "age"], "y", data=data, **keywords)
    for text in (model.summary(), fastreg.compare([model])):
        assert "worker (8), firm (4) and year (3)" in text and "3 singleton rows left out" in text
        assert "Dropped as collinear or absent: age" in text and "within R²" in text
    assert "year fixed effects" in text and "net of" not in text


def sources(folder):
    pd, pl = importorskip("pandas"), importorskip("polars")
    dd, duckdb = importorskip("dask.dataframe"), importorskip("duckdb")
    frame = pd.DataFrame(TABLE | {"firm": np.char.add("f", FIRM.astype(str))})
    frame.to_csv(folder / "f.csv", index=False)
    frame.to_parquet(folder / "f.parquet")
    yield from (frame, frame.astype({"firm": "category"}), pl.from_pandas(frame))
    yield from (folder / "f.csv", folder / "f.parquet", pl.from_pandas(frame).lazy())
    yield from (dd.from_pandas(frame.set_index("worker"), npartitions=3), duckdb.from_df(frame))
    yield importorskip("pyarrow.dataset").dataset(folder / "f.parquet")


def test_every_source_that_can_be_read_again(tmp_path):
    keywords = {"absorb": ["worker", "firm"], "cluster": "year", "weights": "w"}
    wanted = fit_multiple(["x", "z"], "y", data=TABLE, **keywords)
    for data in sources(tmp_path):
        model = fit_multiple(["x", "z"], "y", data=data, **keywords)
        assert_same_fit(model, wanted)
        assert model.absorbed_keys["firm"].tolist() == ["f0", "f1", "f2", "f3"]


def test_dask_arrays_and_polars_expressions():
    da, pl = importorskip("dask.array"), importorskip("polars")
    wanted = fit_multiple(X, Y, absorb=KEYS["two"])
    x, y, *keys = (da.from_array(own, 25) for own in (X, Y, WORKER, FIRM))
    assert_same_fit(fit_multiple(x, y, absorb=keys), wanted)
    model = importorskip("fastreg.polars").fit_multiple("x", "y", absorb=["worker", "firm"])
    found = pl.DataFrame(TABLE).select(model.residuals())["residual"].to_numpy()
    assert found == approx(wanted.residuals(X, Y, absorb=KEYS["two"]), nan_ok=True)


@pytest.mark.parametrize(
    "keywords", [{"absorb": ["worker", "firm"]}, {"absorb": "firm", "by": "year"}]
)
def test_a_source_that_can_be_read_once_is_refused_unread(keywords):
    parts = iter([TABLE])
    with pytest.raises(TypeError, match="can be read only once"):
        fit_multiple("x", "y", data=parts, **keywords)
    assert next(parts) is TABLE


def test_formulas():
    importorskip("formulaic")
    data = {name: TABLE[name] for name in ("x", "z", "y", "worker")} | {"the firm": FIRM}
    wanted = fit_multiple(np.c_[X, Z], Y, absorb=KEYS["two"])
    for text in ("y ~ x + z | worker + `the firm`", "y ~ . | C(worker)+Q('the firm')"):
        model = fastreg.fit_formula(text, data)
        assert_same_fit(model, wanted)
        assert model.predict(data=data) == approx(
            wanted.predict(np.c_[X, Z], absorb=KEYS["two"]), nan_ok=True
        )
    assert fastreg.fit_formula("y ~ I((x > 0) | (z > 0)) | worker", data).n == N
    only = fastreg.fit_formula("y ~ 1 | worker + `the firm`", data)
    assert digits(only.sse, truth([], Y, KEYS["two"]).sse) >= 13 and only.coef.shape == (0,)


def test_a_formula_takes_lags_within_the_first_key():
    importorskip("formulaic")
    data = {name: values[:56] for name, values in TABLE.items()}
    model = fastreg.fit_formula("y ~ lag(x) | worker + year", data, nan_policy="omit")
    assert_same_fit(model, fit_multiple(X[:48], Y[8:56], absorb=[WORKER[8:56], YEAR[8:56]]))
    assert np.isnan(model.predict(data=data)).sum() == 8


@pytest.mark.parametrize("keys", ["firm", "worker + firm"])
@pytest.mark.parametrize("terms", ["x + k", "x * C(k)"])
def test_a_formula_has_no_level_that_only_singletons_have(terms, keys):
    importorskip("formulaic")
    data = TABLE | {"k": np.r_[np.array([*"bcd"])[YEAR[:-1]], ["a"]]}
    model = fastreg.fit_formula(f"y ~ {terms} | {keys}", data)
    wanted = fastreg.fit_formula(f"y ~ {terms} | {keys}", {k: v[:-1] for k, v in data.items()})
    assert_same_fit(model, wanted)
    assert model.names == wanted.names and "left out" in model.summary()
