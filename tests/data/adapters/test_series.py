"""Less common column types are fitted as their values, or are refused with the cause."""

import datetime as dt
from collections import namedtuple

import numpy as np
import pytest
from pytest import approx, importorskip

import fastreg
from fastreg import fit, fit_multiple

X = np.arange(6.0)
HALVES = [0, 0, 0, 1, 1, 1]
Y = X * np.add(HALVES, 1)


@pytest.mark.parametrize("library", ["pyarrow", "polars"])
def test_times_of_day_that_differ_by_a_nanosecond(library):
    pa = importorskip("pyarrow")
    table = pa.table({"x": X, "y": Y, "k": pa.array(np.add(HALVES, 1000), pa.time64("ns"))})
    table = table if library == "pyarrow" else importorskip("polars").from_arrow(table)
    for data in (table, iter([table[:3], table[3:]])):
        lines = fit("x", "y", by="k", data=data)
        assert lines.slope.tolist() == [1, 2] and lines.for_key(dt.time(microsecond=1)).slope == 1
        assert np.asarray(lines.predict(data=table)) == approx(Y)
        assert lines.to_frame()["k"].equals(table["k"][2:4])


@pytest.mark.parametrize("role", ["x", "by"])
def test_the_largest_integers_of_duckdb(role):
    duckdb, _ = importorskip("duckdb"), importorskip("pyarrow")

    def fitted(base):
        query = f"select '{base}'::UHUGEINT + (i // 3)::UHUGEINT as u, i, i % 2 as y"
        keywords = {"x": "i", "y": "y", role: "u"}
        return fit(**keywords, data=duckdb.sql(f"{query} from range(6) t(i)"))

    found = fitted(2**70)
    assert (
        found.keys.tolist() == [2**70, 2**70 + 1] if role == "by" else found.slope == approx(1 / 3)
    )
    with pytest.raises(Exception, match=r"UHUGEINT column holds 2\*\*127 or more"):
        fitted(2**127)


@pytest.mark.parametrize("holder", ["pandas", "pyarrow"])
@pytest.mark.parametrize("zone", ["Asia/Tokyo", None])
def test_the_time_zone_of_categorical_dates(holder, zone):
    pd = importorskip("pandas")
    days = pd.Series(pd.date_range("2024-01-01", periods=6, tz=zone))
    if holder == "pandas":
        line = fit(days.astype("category"), X)
    else:
        line = fit(importorskip("pyarrow").array(days).dictionary_encode(), X)
    assert line.predict(pd.Timestamp("2024-01-09", tz=zone)) == approx(8)
    with pytest.raises(TypeError, match="time zone"):
        line.predict(pd.Timestamp("2024-01-09", tz=None if zone else "UTC"))


def test_a_row_that_is_a_named_tuple_is_matched_by_name():
    pd = importorskip("pandas")
    data = pd.DataFrame({"y": Y, "b": X**2, "a": X, "k": [*"ppqqpq"]})
    fits = [
        fit("a", "y", data=data),
        fit_multiple(["a", "b"], "y", data=data),
        fit_multiple(["a", "k"], "y", data=data),
        fit_multiple(["a"], "y", absorb="k", data=data),
        fastreg.fit_polynomial("a", "y", 2, data=data),
        fastreg.fit_formula("y ~ a:b + k", data) if importorskip("formulaic") else None,
    ]
    for model in fits:
        for row in (list(data.itertuples(index=index))[4] for index in (True, False)):
            assert model.predict(row) == approx(model.predict(data=data)[4])
            assert model.residuals(row, row) == approx(model.residuals(data=data)[4])
    with pytest.raises(ValueError, match="no column 'a'"):
        fits[1].predict(next(data[["y", "k"]].itertuples(index=False)))
    assert fit(X, 2 * X).predict(namedtuple("Ends", "low high")(1, 2)).tolist() == [2, 4]


@pytest.mark.parametrize("keys", [HALVES, [*"aaabbb"]], ids=["numbers", "text"])
def test_run_end_encoded_and_extension_columns(keys):
    pa, compute = importorskip("pyarrow"), importorskip("pyarrow.compute")

    def extension(array):
        return pa.ExtensionArray.from_storage(pa.opaque(array.type, "own", "tests"), array)

    for encoded in (compute.run_end_encode, extension):
        columns = {"x": X, "y": Y, "k": keys}
        table = pa.table({name: encoded(pa.array(own)) for name, own in columns.items()})
        lines = fit("x", "y", by="k", data=table)
        assert (lines.slope.tolist(), lines.to_frame()["k"].to_pylist()) == ([1, 2], keys[::3])
        assert fit(table["x"].chunk(0), Y, by=table["k"].chunk(0)).slope.tolist() == [1, 2]
        assert fit_multiple(["x", "k"], "y", data=table).n == 6


def test_bfloat16():
    bfloat16 = importorskip("ml_dtypes").bfloat16
    x, y, keys = (np.array(own, bfloat16) for own in (X, Y, HALVES))
    assert fit(x, y, by=keys).slope.tolist() == [1, 2]
    assert fit_multiple(np.c_[x, x * x], y).coef == approx(fit_multiple(np.c_[X, X * X], Y).coef)
    assert fit(X, Y).predict(x) == approx(fit(X, Y).predict(X))
