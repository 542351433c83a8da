"""Each extra's features, with no package but its own and the required ones.

`.ci/check extras` installs one extra at a time and names it in FASTREG_EXTRA, so that its test
cannot skip. The line through these points is y = 0.7x − 0.1.
"""

import datetime as dt
import io
import os
import tomllib
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import fastreg

X, Y = np.array([[1, 2, 3, 4, 5], [1, 1, 2, 2, 4]], float)
DAYS = [dt.datetime(2024, 1, day) for day in range(1, 6)]
TABLE = {"x": [*X, *X], "y": [*Y, *(2 * Y)], "day": DAYS * 2, "key": [*"aaaaabbbbb"]}


def use_table(table, library):
    fits = fastreg.fit("day", "y", by="key", data=table)
    frame = fits.to_frame()
    assert type(frame).__module__.startswith(library)
    assert np.asarray(frame["slope"]) == approx([0.7, 1.4])
    assert np.asarray(fits.residuals(data=table))[:2] == approx([0.4, -0.3])
    windows = fastreg.fit("x", "y", by="key", window=5, data=table).to_frame()
    assert np.asarray(windows["slope"])[[4, 9]] == approx([0.7, 1.4])
    model = fastreg.fit_multiple(["x", "key"], "y", data=table, cov="HC1")
    assert np.asarray(model.to_frame()["estimate"])[1:] == approx([1.05, 2])
    assert len(model.predict(data=table)) == len(model.influence(data=table).leverage) == 10


def use_arrow(pyarrow):
    use_table(pyarrow.table(TABLE), "pyarrow")
    assert fastreg.fit("x", "y", data=pyarrow.table(TABLE).to_reader(3)).slope == approx(1.05)


def use_dask(_):
    import dask.array
    import dask.dataframe

    x, y = (dask.array.from_array(values, 2) for values in (X, Y))
    assert fastreg.fit(x, y).predict(x) == approx(0.7 * X - 0.1)
    table = dask.dataframe.from_dict(TABLE, npartitions=3)
    assert fastreg.fit("x", "y", by="key", data=table).slope == approx([0.7, 1.4])


def use_files(duckdb):
    rows = [f"{day.date()},{y},{key}" for _, y, day, key in zip(*TABLE.values(), strict=True)]
    Path("rows.csv").write_text("\n".join(["day,y,key", *rows]))
    duckdb.read_csv("rows.csv").write_parquet("rows.parquet")
    for data in ("rows.csv", "rows.parquet", duckdb.read_csv("rows.csv")):
        fits = fastreg.fit("day", "y", by="key", data=data)
        assert fits.slope == approx([0.7, 1.4]) and list(fits.keys) == ["a", "b"]
    Path("rows.csv").write_text("x,€\n1,2\n2,4\n", encoding="cp1252")
    assert fastreg.fit("x", "€", data="rows.csv").slope == 2


def use_formula(_):
    model = fastreg.fit_formula("y ~ center(x) + C(key)", TABLE)
    assert model.coef == approx([1.05, 2]) and model.predict({"x": 3, "key": "a"}) == approx(2)
    assert fastreg.fit_formula("y ~ bs(x, df=4)", TABLE).predict({"x": 5}) == approx(6)


def use_pandas(pandas):
    use_table(pandas.DataFrame(TABLE), "pandas")


def use_plot(_):
    from matplotlib import pyplot

    line = fastreg.fit(X, Y)
    picture, axes = io.BytesIO(), line.plot(X, Y)
    axes.figure.savefig(picture)
    assert picture.getvalue().startswith(b"\x89PNG") and axes.lines
    line.plot_diagnostics(X, Y)
    pyplot.close("all")


def use_polars(polars):
    use_table(polars.DataFrame(TABLE), "polars")
    assert fastreg.fit("x", "y", data=polars.LazyFrame(TABLE)).slope == approx(1.05)
    slopes = polars.LazyFrame(TABLE).select(fastreg.polars.fit("x", "y", by="key").slope).collect()
    assert slopes["slope"].to_list() == approx([0.7] * 5 + [1.4] * 5)


def use_progress(_):
    assert fastreg.fit("x", "y", data=iter([TABLE, TABLE]), progress=True).slope == approx(1.05)


def use_sklearn(_):
    from sklearn.model_selection import cross_val_score

    from fastreg.sklearn import LinearRegression

    assert LinearRegression().fit(X[:, None], Y).coef_ == approx([0.7])
    assert cross_val_score(LinearRegression(), X[:, None], 2 * X, cv=2) == approx([1, 1])


def use_units(pint):
    import astropy.units

    for metre in (astropy.units.m, pint.UnitRegistry().m):
        assert fastreg.fit(X * metre, Y).predict(6 * metre) == approx(4.1)


def use_xarray(xarray):
    days = xarray.date_range("2024-02-27", periods=5, calendar="noleap", use_cftime=True)
    cube = xarray.DataArray(np.c_[Y, 2 * Y], {"time": days}, ("time", "pixel"))
    fits = fastreg.fit(cube.time, cube, axis="time")
    assert fits.to_xarray().slope.values == approx([0.7, 1.4])
    assert fits.predict(cube.time).dims == cube.dims


# Each extra's test, and the packages without which it skips. The test is given the first.
EXTRAS = {
    "arrow": (use_arrow, "pyarrow"),
    "dask": (use_dask, "dask pandas pyarrow"),
    "files": (use_files, "duckdb pyarrow"),
    "formula": (use_formula, "formulaic"),
    "pandas": (use_pandas, "pandas"),
    "plot": (use_plot, "matplotlib"),
    "polars": (use_polars, "polars"),
    "progress": (use_progress, "tqdm"),
    "sklearn": (use_sklearn, "sklearn"),
    "units": (use_units, "pint astropy"),
    "xarray": (use_xarray, "xarray cftime"),
}


@pytest.mark.parametrize("extra", os.environ.get("FASTREG_EXTRA", "").split() or EXTRAS)
def test_an_extra(extra, tmp_path, monkeypatch):
    use, packages = EXTRAS[extra]
    load = __import__ if "FASTREG_EXTRA" in os.environ else pytest.importorskip
    monkeypatch.chdir(tmp_path)
    first, *_ = map(load, packages.split())
    use(first)


def test_every_extra_has_a_test():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    extras = project["project"]["optional-dependencies"].keys()
    assert extras - {"bench", "docs", "lint", "test"} == EXTRAS.keys()
