"""Robust errors, categories and absorbed keys from sources that come a part at a time."""

from functools import cache

import numpy as np
import pytest
from oracle import digits
from pytest import approx, importorskip
from sandwich import assert_errors, exact_errors

from fastreg import CsvFile, fit, fit_multiple, fit_polynomial

pd, pa = importorskip("pandas"), importorskip("pyarrow")

N = 60
RNG = np.random.default_rng(8)
X, NOISE = RNG.standard_normal((2, N))
FIRM = np.r_[RNG.integers(8, 14, N - 1), 99]
TABLE = pd.DataFrame(
    {
        "x": X + 1e9,
        "y": np.where(np.arange(N) % 9 == 4, np.nan, X + FIRM % 3 + NOISE * (1 + X**2)),
        "w": RNG.integers(1, 9, N) / 4,
        "firm": FIRM,
        "year": RNG.integers(0, 9, N),
        "half": np.arange(N) % 2 + 9,
        "kind": np.array([*"abc"])[np.r_[[2] * 22, RNG.integers(0, 3, N - 22)]],
    }
)
USED = TABLE.dropna()
PARTS = [TABLE[:20], TABLE[20:22], TABLE[22:]]
KINDS = {
    "HC3": {"cov": "HC3"},
    "HAC": {"cov": "HAC", "lags": 5},
    "cluster": {"cluster": "year"},
    "two-way": {"cluster": ["firm", "year"]},
}
OPTIONS = {"weights": "w", "nan_policy": "omit"}


def files(folder, suffix):
    importorskip("duckdb")
    for k, part in enumerate(PARTS):
        getattr(part, f"to_{suffix}")(folder / f"{k}.{suffix}", index=False)
    return str(folder / f"*.{suffix}")


def dask_frame(_):
    dd = importorskip("dask.dataframe")
    return dd.from_pandas(TABLE, npartitions=1).repartition(divisions=[0, 20, 22, N - 1])


SOURCES = {
    "pandas": lambda _: TABLE,
    "Polars": lambda _: importorskip("polars").from_pandas(TABLE),
    "CSV": lambda folder: files(folder, "csv"),
    "Parquet": lambda folder: files(folder, "parquet"),
    "LazyFrame": lambda _: importorskip("polars").from_pandas(TABLE).lazy(),
    "dataset": lambda _: importorskip("pyarrow.dataset").dataset(pa.table(TABLE)),
    "DuckDB": lambda _: importorskip("duckdb").from_arrow(pa.table(TABLE)),
    "Dask": dask_frame,
}


@pytest.fixture(params=SOURCES, scope="module")
def data(request, tmp_path_factory):
    return SOURCES[request.param](tmp_path_factory.mktemp("parts"))


@cache
def truth(kind, model):
    rows = {"group": USED[USED.half == 10], "absorbed": USED[:-1]}.get(model, USED)
    columns, keywords = [rows.x], dict(KINDS.get(kind, {"cov": "classical"}))
    if "cluster" in keywords:
        keywords["cluster"] = [rows[name] for name in np.atleast_1d(keywords["cluster"])]
    if model in ("factor", "absorbed"):
        columns += [rows.kind == "b", rows.kind == "c"]
    if model == "absorbed":
        columns += [rows.firm == firm for firm in range(8, 14)]
        keywords |= {"intercept": False, "coefficients": 4 if kind == "two-way" else None}
        keywords |= {"panel": rows.firm}
    return exact_errors(columns, rows.y, rows.w, **keywords)


@pytest.mark.filterwarnings("ignore:two-way clustering")
@pytest.mark.parametrize("kind", KINDS)
def test_each_source(data, kind):
    keywords = {"data": data, **OPTIONS, **KINDS[kind]}
    assert_errors(fit("x", "y", **keywords), truth(kind, "line"))
    groups = fit_polynomial("x", "y", 1, by="half", **keywords)
    assert_errors(groups.for_key(10), truth(kind, "group"))
    model = fit_multiple(["x", "kind"], "y", absorb="firm", **keywords)
    assert digits(model.coef_stderr[0], truth(kind, "absorbed").errors[0]) >= 10


def test_categories_and_known_errors(data):
    model = fit_multiple(["x", "kind"], "y", data=data, **OPTIONS, cov="HC3")
    assert model.names == ["x", "kind[b]", "kind[c]"]
    assert_errors(model, truth("HC3", "factor"))
    error = (USED.w**-2 @ (USED.x - np.average(USED.x, weights=USED.w**-2)) ** 2) ** -0.5
    assert fit("x", "y", data=data, sigma="w", nan_policy="omit").slope_stderr == approx(error)


@pytest.mark.parametrize("source", ["CSV", "Dask", "iterator"])
def test_absorbing_takes_one_pass(source, tmp_path):
    data = iter(PARTS) if source == "iterator" else SOURCES[source](tmp_path)
    model, true = (
        fit_multiple(["x", "kind"], "y", data=data, absorb="firm", **OPTIONS),
        truth("", "absorbed"),
    )
    assert min(map(digits, [*model.coef, *model.intercepts], true.estimates)) >= 12
    assert min(map(digits, model.coef_stderr, true.errors)) >= 12
    assert model.absorbed_keys.tolist() == [*range(8, 14)]
    assert model.predict({"x": 0, "kind": "a", "firm": 9}) == approx(model.intercepts[1])


@pytest.mark.parametrize("keywords", [{"cov": "HC1"}, {"cluster": "firm"}])
def test_a_source_that_can_be_read_once_is_refused_unread(keywords):
    parts, reader = iter(PARTS), pa.table(TABLE).to_reader()
    for data in (parts, reader):
        with pytest.raises(TypeError, match="can be read only once"):
            fit("x", "y", data=data, **keywords)
    assert len(list(parts)) == 3 and len(reader.read_all()) == N


@pytest.mark.parametrize("second", [USED[:30], USED[5:45]], ids=["fewer", "as many"])
def test_a_source_that_changes_between_its_readings(second):
    dd, readings = importorskip("dask.dataframe"), iter([USED[:40], second])
    data = dd.from_map(lambda _: next(readings), [0], meta=USED[:0])
    with pytest.raises(ValueError, match="other rows when it was read a second time"):
        fit("x", "y", data=data, cov="HC0")


@pytest.mark.parametrize("keywords", [{"cov": "HC1"}, {"cov": "HC1", "absorb": "firm"}])
def test_parts_with_other_units_of_time(tmp_path, keywords):
    times = np.datetime64("2024-01-01") + RNG.integers(0, 999, len(USED)).astype("m8[h]")
    whole = USED.assign(t=times.astype("M8[ns]"))[:-1]
    whole[:25].astype({"t": "M8[ms]"}).to_parquet(tmp_path / "a.parquet")
    whole[25:].to_parquet(tmp_path / "b.parquet")
    model = fit_multiple("t", "y", data=tmp_path / "*.parquet", per="nanosecond", **keywords)
    firms = [whole.firm == firm for firm in range(9, 14) if "absorb" in keywords]
    true = exact_errors([whole.t.to_numpy(), *firms], whole.y, cov="HC1")
    assert digits(model.coef_stderr[0], true.errors[1]) >= 10


@pytest.mark.parametrize("kind", ["HAC", "cluster"])
def test_dask_arrays(kind):
    da, keywords = importorskip("dask.array"), KINDS[kind] | {"nan_policy": "omit"}
    x, y, w, year, half = (TABLE[name].to_numpy() for name in ("x", "y", "w", "year", "half"))
    keywords |= {"weights": w} | ({"cluster": da.from_array(year, 7)} if kind == "cluster" else {})
    ys = da.from_array(np.c_[2 * y, 3 * y, y], (7, 2))
    assert_errors(fit(x, ys[:, 2], **keywords), truth(kind, "line"))
    assert_errors(fit(x, ys, axis=0, **keywords)[2], truth(kind, "line"))
    assert_errors(fit(x, ys, by=half, **keywords)[1, 2], truth(kind, "group"))
    columns = {"x": x, "kind": TABLE.kind.to_numpy()}
    assert_errors(fit_multiple(columns, ys, axis=0, **keywords)[2], truth(kind, "factor"))


def test_a_cube_with_clusters_and_sigma():
    xr, _ = importorskip("xarray"), importorskip("dask.array")
    data = xr.Dataset.from_dataframe(TABLE)
    cube = (xr.DataArray([2.0, 1.0], dims="pixel") * data.y).chunk({"pixel": 1})
    keywords = {"axis": "index", "nan_policy": "omit"}
    fits = fit(data.x, cube, weights=data.w, cluster=data.year, **keywords)
    assert_errors(fits[1], truth("cluster", "line"))
    assert fits.to_xarray().n_clusters.values.tolist() == [9, 9]
    error = 2 / np.sqrt(np.var(USED.x - 1e9) * len(USED))
    assert fit(data.x, cube, sigma=2, **keywords).slope_stderr == approx([error] * 2)
    with pytest.raises(ValueError, match="same coordinates"):
        fit(data.x, cube, cluster=data.year[::-1], **keywords)


def test_cluster_keys_must_have_the_rows_index():
    with pytest.raises(ValueError, match="different pandas indexes"):
        fit(USED.x, USED.y, cluster=USED.firm[::-1])


def test_labels_in_a_csv_file(tmp_path):
    importorskip("duckdb")
    path = tmp_path / "f.csv"
    path.write_text("area,x,y\nNorth,1,2\nSouth,2,5\nnorth,3,3\nSouth,4,9\nNorth,5,4\n")
    for keywords in (
        {"X": ["x", "area"]},
        {"X": "x", "cluster": "area"},
        {"X": "x", "absorb": "area"},
    ):
        with pytest.raises(ValueError, match="'North' and 'north', which may be one"):
            fit_multiple(y="y", data=path, **keywords)
    exact = CsvFile(path, exact_keys=True)
    assert fit_multiple(["x", "area"], "y", data=exact).names == ["x", "area[South]", "area[north]"]
    assert fit_multiple(["x", "area"], "y", data=exact, window=5).coef[-1] == approx([0.8, 4, 0])
    (tmp_path / "units.csv").write_text("x,y\n1.5 kg,2\n2.5 kg,5\n1.5 kg,3\n")
    with pytest.raises(ValueError, match=r"'1\.5 kg' at row 0, which is not a number"):
        fit_multiple("x", "y", data=tmp_path / "units.csv")
    path.write_text(path.read_text().replace("north", "North") + "Total,15,23\n")
    with pytest.raises(ValueError, match="starts with 'Total'"):
        fit("x", "y", data=path, cluster="area")


def test_parquet_keeps_the_order_of_categories(tmp_path):
    USED.assign(kind=pd.Categorical(USED.kind, [*"cab"])).to_parquet(tmp_path / "f.parquet")
    for keywords in ({}, {"window": 40}):
        model = fit_multiple(["kind"], "y", data=tmp_path / "f.parquet", **keywords)
        assert model.names == ["kind[a]", "kind[b]"]


def test_an_enum_keeps_its_order():
    relation = importorskip("duckdb").from_arrow(pa.table(USED))
    relation = relation.project("kind::enum('c', 'a', 'b') as kind, y")
    assert fit_multiple("kind", "y", data=relation).names == ["kind[a]", "kind[b]"]


def test_a_file_whose_only_label_looks_like_a_gap(tmp_path):
    importorskip("duckdb")
    for name, ys in {"AS": (1, 3), "NA": (5, 9), "EU": (0, 2), "": ()}.items():
        (tmp_path / f"_{name}.csv").write_text("area,y\n" + "".join(f"{name},{y}\n" for y in ys))
    for keywords in ({}, {"window": 6}):
        model = fit_multiple("area", "y", data=tmp_path / "*.csv", nan_policy="omit", **keywords)
        assert model.names == ["area[EU]", "area[NA]"] and model.coef.ravel()[-2:] == approx(
            [-1, 5]
        )


def test_labels_that_look_like_values(tmp_path):
    importorskip("duckdb")
    (path := tmp_path / "f.csv").write_text("kids,y\n2,1\n3+,4\n1,2\n3+,6\n")
    with pytest.raises(ValueError, match=r"'3\+' at row 1.* For labels, pass .*exact_keys"):
        fit_multiple("kids", "y", data=path)
    assert fit_multiple("kids", "y", data=CsvFile(path, exact_keys=True)).coef == approx([-1, 3])
