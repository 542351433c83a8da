"""`fastreg.polars` gives what the eager functions give, in every context of a query."""

import inspect
import pickle

import numpy as np
import pytest
from pytest import approx, importorskip

import fastreg
from fastreg import Status

pl = importorskip("polars")
fit, fit_multiple = fastreg.polars.fit, fastreg.polars.fit_multiple

RNG = np.random.default_rng(8)
N = 120
X, Z, NOISE = RNG.normal(size=(3, N))
TABLE = pl.DataFrame(
    {
        "x": X,
        "z": Z,
        "y": 1 + 2 * X - Z + NOISE,
        "w": RNG.uniform(1, 2, N),
        "key": RNG.choice(["a", "b", "c"], N),
        "half": np.arange(N) % 2,
        "firm": np.arange(N) % 7,
        "day": np.datetime64("2024-01-01") + RNG.integers(0, 3, N).cumsum().astype("m8[D]"),
    }
)
GAPS = TABLE.with_columns(
    pl.when(pl.col("z") < 1.2).then("y"), pl.when(pl.col("z") > -1.5).then("key")
)
ENGINES = {
    "eager": lambda table, query: query(table),
    "lazy": lambda table, query: query(table.lazy()).collect(engine="in-memory"),
    "streaming": lambda table, query: query(table.lazy()).collect(engine="streaming"),
}
KEYWORDS = [
    {},
    {"by": "key"},
    {"by": ["key", "half"], "weights": "w", "min_periods": 19},
    {"by": "key", "cluster": ["firm", "half"]},
    {"cov": "AR1"},
    {"cov": "HAC", "lags": 2, "intercept": False},
    {"sigma": np.float32(0.5)},
    {"sigma": "w", "window": 9},
    {"window": "20D", "on": "day", "by": "key", "closed": "left"},
    {"window": 9, "center": True, "by": None},
    {"halflife": 9, "by": "half"},
]


@pytest.fixture(params=ENGINES.values(), ids=ENGINES)
def run(request):
    # The streaming engine then splits even these few rows into many batches.
    with pl.Config(streaming_chunk_size=7):
        yield request.param


def each_rows(fits, table, by):
    """The eager fits, with one for each row if they are by group."""
    return fits if fits.keys is None else fits.for_key(table.select(by))


def assert_column(column, wanted):
    """A column has the wanted numbers, with null in place of NaN."""
    if column.dtype == pl.Struct:
        for part, own in zip(column.struct.unnest(), np.moveaxis(wanted, -1, 0), strict=True):
            assert_column(part.alias("field"), own)
        return
    wanted = np.broadcast_to(np.nan if wanted is None else np.asarray(wanted), len(column))
    if column.dtype == pl.Enum:
        assert column.to_list() == [Status(code).name for code in wanted]
    else:
        assert column.is_null().to_list() == np.isnan(wanted).tolist()
        assert column.to_numpy() == approx(wanted, rel=1e-9, nan_ok=True)


def field_names(expressions):
    return sorted(set(dir(expressions)) - {"fields", "predict", "residuals"})


@pytest.mark.parametrize("keywords", KEYWORDS, ids=str)
@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize("x", ["x", None, ["x", "z"]], ids=str)
def test_every_expression_has_the_eager_value_and_its_declared_type(x, has_gaps, keywords):
    name, table = "fit_multiple" if isinstance(x, list) else "fit", GAPS if has_gaps else TABLE
    keywords = keywords | {"nan_policy": "omit" if has_gaps else "raise"}
    fits = getattr(fastreg, name)(x, "y", data=table, **keywords)
    expressions = getattr(fastreg.polars, name)(x, "y", **keywords)
    names, own = field_names(expressions), each_rows(fits, table, keywords.get("by"))
    query = table.lazy().select(
        *(getattr(expressions, field) for field in names),
        *(expressions.predict(), expressions.residuals(), expressions.fields(*names, "residuals")),
    )
    found = query.collect()
    assert found.schema == query.collect_schema() and len(found) == N
    for field in names:
        assert_column(found[field], getattr(own, field))
        assert_column(found["fit"].struct.field(field), getattr(own, field))
    assert_column(found["predicted"], fits.predict(data=table))
    for column in (found["residual"], found["fit"].struct.field("residuals")):
        assert_column(column, fits.residuals(data=table))


def test_every_number_of_an_eager_fit_is_an_expression():
    others = {"has_intercept", "lags", "n_clusters"}  # These describe the request.
    for x, name in [("x", "fit"), (["x", "z"], "fit_multiple")]:
        eager = getattr(fastreg, name)(x, "y", data=TABLE, sigma="w")
        members = inspect.getmembers(type(eager), lambda member: not callable(member))
        values = {field: getattr(eager, field, None) for field, _ in members if field[0] != "_"}
        numbers = {f for f, value in values.items() if isinstance(value, int | float)} - others
        assert numbers - {"vif"} <= set(dir(getattr(fastreg.polars, name)(x, "y")))


def test_contexts(run):
    line, keys = fit("x", "y"), TABLE["key"]
    groups = fastreg.fit("x", "y", by="key", data=TABLE)
    assert_column(
        run(TABLE, lambda q: q.with_columns(line.slope))["slope"],
        fastreg.fit("x", "y", data=TABLE).slope,
    )
    found = run(TABLE, lambda q: q.select(line.slope.over("key"), line.residuals().over("key")))
    assert_column(found["slope"], groups.for_key(keys).slope)
    assert_column(found["residual"], groups.residuals(data=TABLE))

    found = run(
        TABLE, lambda q: q.group_by("key").agg(line.slope.first(), line.predict()).sort("key")
    )
    assert_column(found["slope"], groups.slope)
    assert_column(found["predicted"][1], groups.predict(data=TABLE).filter(keys == "b"))

    is_far = groups.residuals(data=TABLE).abs() > 1
    for far in (fit("x", "y", by="key").residuals(), line.residuals().over("key")):
        assert run(TABLE, lambda q, far=far: q.filter(far.abs() > 1)).equals(TABLE.filter(is_far))


def test_windows_and_structs_in_groups(run):
    wanted = fastreg.fit_multiple(["x", "z"], "y", data=TABLE, window=9, by="key").coef
    coef, table = fit_multiple(["x", "z"], "y", window=9).coef, TABLE.with_row_index()
    assert_column(run(table, lambda q: q.select(coef.over("key")))["coef"], wanted)
    found = run(table.reverse(), lambda q: q.select(coef.over("key", order_by="index")))
    assert_column(found["coef"], wanted[::-1])
    last = run(table, lambda q: q.group_by("key").agg(coef.last(), pl.last("index")))
    assert_column(last["coef"], wanted[last["index"]])


@pytest.mark.parametrize("keywords", [{}, {"by": "key"}, {"window": 9}, {"halflife": 4}], ids=str)
@pytest.mark.parametrize("source", ["memory", "Parquet"])
def test_the_optimiser_never_changes_the_rows_of_a_fit(keywords, source, tmp_path):
    TABLE.write_parquet(tmp_path / "rows.parquet", row_group_size=16)
    rows = TABLE.lazy() if source == "memory" else pl.scan_parquet(tmp_path / "rows.parquet")
    slope, is_kept = fit("x", "y", **keywords).slope, pl.col("z") > 0
    other = pl.LazyFrame({"firm": [1, 2]})

    def fitted(table):
        fits = fastreg.fit("x", "y", data=table, **keywords)
        slopes = np.broadcast_to(each_rows(fits, table, "key").slope, len(table))
        return table.with_columns(slope=pl.Series(slopes).fill_nan(None))

    for before, after in [
        (lambda q: q, lambda q: q.filter(is_kept)),
        (lambda q: q, lambda q: q.head(30)),
        (lambda q: q, lambda q: q.tail(30)),
        (lambda q: q, lambda q: q.slice(40, 9)),
        (lambda q: q, lambda q: q.join(other, "firm", how="semi").sort("z")),
        (lambda q: q.filter(is_kept), lambda q: q.filter(pl.col("half") == 1).head(20)),
        (lambda q: q.sort("z"), lambda q: q.sort("x")),
        (lambda q: q.sort("z"), lambda q: q.group_by("firm").agg(pl.max("slope")).sort("firm")),
    ]:
        wanted = after(fitted(before(TABLE)).lazy()).collect()["slope"].to_numpy()
        for engine in ("in-memory", "streaming"):
            found = after(before(rows).with_columns(slope)).collect(engine=engine)
            assert_column(found["slope"], wanted)
    for engine in ("in-memory", "streaming"):
        steep = pl.col("slope") > 2
        for query in (rows.filter(slope > 2).filter(is_kept), rows.filter(slope > 2, is_kept)):
            assert query.collect(engine=engine)["x"].equals(
                fitted(TABLE).filter(steep, is_kept)["x"]
            )
        found = rows.filter(is_kept).filter(slope > 2).collect(engine=engine)
        assert found["x"].equals(fitted(TABLE.filter(is_kept)).filter(steep)["x"])


def test_fits_that_differ_only_in_a_keyword_are_not_shared(run):
    slopes = [fit("x", "y", window=size).slope.alias(str(size)) for size in (5, 9)]
    found = run(TABLE, lambda q: q.select(*slopes, gap=slopes[0] - slopes[1]))
    for size in (5, 9):
        assert_column(found[str(size)], fastreg.fit("x", "y", data=TABLE, window=size).slope)
    assert found["gap"].equals(found["5"] - found["9"])


def test_columns_may_be_any_expressions(run):
    y, kept = pl.col("y"), {"nan_policy": "omit"}
    line = fit(y.shift(), y, by=pl.col("z") > 0, weights=pl.lit(2), **kept)
    wanted = fastreg.fit(TABLE["y"].shift(), TABLE["y"], by=Z > 0, **kept).for_key(Z > 0)
    assert_column(run(TABLE, lambda q: q.select(line.slope))["slope"], wanted.slope)
    model = fit_multiple([pl.col("x"), pl.col("x").pow(2).alias("x²")], y - y.mean())
    coef = run(TABLE, lambda q: q.select(model.coef))["coef"]
    assert coef.struct.fields == ["x", "x²"]
    assert_column(coef, fastreg.fit_polynomial(X, TABLE["y"], 2).coef)


def test_times_categories_fixed_effects_and_weight_functions(run):
    for x, keywords in [
        ("day", {"per": "week"}),
        ("day", {"window": "20D"}),
        ("w", {"weights": np.reciprocal}),
        (["x", "key"], {"by": "half"}),
        (["x", "z"], {"absorb": "firm", "cluster": "firm"}),
    ]:
        name = "fit" if isinstance(x, str) else "fit_multiple"
        eager = getattr(fastreg, name)(x, "y", data=TABLE, **keywords)
        both = getattr(fastreg.polars, name)(x, "y", **keywords).fields("residuals", "p_value")
        found = run(TABLE, lambda q, both=both: q.select(both).unnest("fit"))
        assert_column(found["residuals"], eager.residuals(data=TABLE))
        assert_column(found["p_value"], each_rows(eager, TABLE, keywords.get("by")).p_value)


def test_a_fit_that_has_no_answer_is_null_and_has_a_status(run):
    table = pl.DataFrame({"x": [1, 2, 3, 3, 4], "y": [1, 3, 5, 6, 0], "k": [0, 0, 1, 1, 2]})
    wanted = [(2.0, 1.0, 2, "OK"), (None, None, 2, "CONSTANT_X"), (None, None, 1, "TOO_FEW_ROWS")]
    names = "slope", "predict", "n", "status"
    for fields in (fit("x", "y").fields(*names).over("k"), fit("x", "y", by="k").fields(*names)):
        assert run(table, lambda q, own=fields: q.select(own).unnest("fit")).rows()[::2] == wanted
    coef = fit_multiple(["x"], "y", absorb="k").coef
    assert run(table[2:], lambda q: q.select(coef).unnest("coef"))["x"].null_count() == 3


def test_one_group_that_fails_does_not_stop_a_query(run):
    is_first = pl.col("key") == "a"
    level = pl.when(is_first).then(0).otherwise("half").cast(pl.String).alias("level")
    found = run(TABLE, lambda q: q.select(fit_multiple(["x", level], "y").predict().over("key")))
    assert found["predicted"].is_null().equals(TABLE["key"] == "a")
    few, fewest = pl.len().over("key") < 40, {"min_periods": 40}
    found = run(TABLE, lambda q: q.select(fit("x", "y", **fewest).slope.over("key"), few=few))
    assert found["slope"].is_null().equals(found["few"]) and 0 < found["few"].sum() < N


@pytest.mark.parametrize("keywords", [{}, {"by": "key"}, {"window": 9}], ids=str)
def test_no_rows(run, keywords):
    fields = fit_multiple(["x", "z"], "y", **keywords).fields("coef", "status", "n", "predict")
    empty = run(TABLE, lambda q: q.filter(pl.col("w") < 0).select(fields))
    assert not len(empty) and empty.schema == TABLE.select(fields).schema


@pytest.mark.parametrize("name", ["*", "^x.*$", "0", "a b"])
def test_a_name_is_never_a_pattern(name):
    table = TABLE.with_columns(x2=pl.col("z")).rename({"x": name})
    coef = table.select(fit_multiple([name, "z"], "y").coef)["coef"]
    assert coef.struct.fields == [name, "z"]
    assert_column(coef, fastreg.fit_multiple(["x", "z"], "y", data=TABLE).coef)


def test_the_expressions_of_a_fit_pickle():
    line = pickle.loads(pickle.dumps(fit("x", pl.col("y") * 2, by="key")))
    assert TABLE.select(line.slope).equals(TABLE.select(fit("x", pl.col("y") * 2, by="key").slope))


def test_refusals_before_any_query():
    for refused, message in [
        (lambda: fit("x", "y", data=TABLE), "does not take data="),
        (lambda: fit("x", "y", windw=3), "does not take windw="),
        (lambda: fit("x", "y", absorb="key"), "does not take absorb="),
        (lambda: fit(X, "y"), "x must be a name or an expression, not ndarray"),
        (lambda: fit("x", "y", by=TABLE["key"]), "by must be a name or an expression"),
        (lambda: fit("x", "y", weights=list(X)), "weights must be a name or an expression"),
        (lambda: fit("x", ["y", "z"]), "y must be a name or an expression"),
        (lambda: fit_multiple(pl.all(), "y"), "may be several; list them"),
        (lambda: fit_multiple(["x", pl.col("x") ** 2], "y"), "two predictors have the name 'x'"),
        (lambda: fit_multiple([], "y"), "no predictors"),
        (lambda: fit("x", "y").fields("coef"), "fields takes some of"),
        (lambda: fit("x", "y").coef, "'coef' is not among the expressions"),
    ]:
        with pytest.raises((TypeError, ValueError, AttributeError), match=message):
            refused()


def test_refusals_when_the_query_runs(run):
    for refused, message in [
        (fit("x", "y").slope, "column 'y'. has a missing value"),
        (fit("x", "z", halflife=3, center=True).slope, "not supported with halflife"),
        (fit_multiple(["x", pl.col("half").cast(str)], "z").coef, "none may be categorical"),
        (fit("x", "z", intercept=None).slope, "intercept must be"),
        (fit("x", "day").predict(), "y may not hold times"),
        (fit("x", "nothing").slope, "nothing"),
    ]:
        with pytest.raises((TypeError, ValueError, pl.exceptions.PolarsError), match=message):
            run(GAPS, lambda q, refused=refused: q.select(refused))
