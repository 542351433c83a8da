"""A long Arrow or Polars column with nulls or chunks is read in place, and gives the same bits."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_equal

from fastreg import Accumulator, compat, fit, fit_curve, fit_multiple, fit_polynomial
from fastreg._data.adapters.series import FEWEST_ROWS_IN_PLACE

pa = pytest.importorskip("pyarrow")

N = FEWEST_ROWS_IN_PLACE + 1237
RNG = np.random.default_rng(28)
CLEAN = {name: RNG.uniform(1, 2, N) for name in "xyw"}
CLEAN |= {"count": RNG.integers(2**60, 2**60 + 999, N), "key": RNG.integers(0, 5, N, np.int8)}
CLEAN["single"] = RNG.uniform(1, 2, N).astype(np.float32)
IS_NULL = {name: RNG.random(N) < 0.01 for name in ("y", "count")}


def table(library, has_chunks, has_nulls):
    """Each column has chunks of its own lengths, whose bitmaps start within a byte."""
    columns = {}
    for k, (name, values) in enumerate(CLEAN.items()):
        mask = np.r_[[False] * 3, IS_NULL[name]] if has_nulls and name in IS_NULL else None
        array = pa.array(np.r_[values[:3], values], mask=mask)[3:]
        ends = [0, 0, 1, 5001 + k, 70_003 + 7 * k, N] if has_chunks else [0, N]
        columns[name] = pa.chunked_array([array[ends[j] : end] for j, end in enumerate(ends[1:])])
    if library == "pyarrow":
        return columns
    polars = pytest.importorskip("polars")
    return {name: polars.from_arrow(own, rechunk=False) for name, own in columns.items()}


def masked(has_nulls):
    return CLEAN | {k: np.ma.array(CLEAN[k], mask=IS_NULL[k]) for k in IS_NULL if has_nulls}


CALLS = {
    "line": lambda d, **k: fit(d["x"], d["y"], **k).slope,
    "integers": lambda d, **k: fit(d["count"], d["single"], weights=d["w"], **k).slope_stderr,
    "sigma": lambda d, **k: fit(d["x"], d["y"], sigma=d["w"], **k).log_likelihood,
    "robust": lambda d, **k: fit(d["x"], d["y"], cov="HAC", **k).slope_stderr,
    "clusters": lambda d, **k: fit(d["x"], d["y"], cluster=d["key"], **k).slope_stderr,
    "groups": lambda d, **k: fit(d["x"], d["y"], by=d["key"], **k).slope,
    "window": lambda d, **k: fit(d["x"], d["y"], window=20, **k).slope,
    "curve": lambda d, **k: fit_curve(d["x"], d["y"], "power", **k).b,
    "cubic": lambda d, **k: fit_polynomial(d["x"], d["y"], 3, **k).coef,
    "multiple": lambda d, **k: fit_multiple(["x", "count"], "y", data=d, cov="HC3", **k).coef,
    "absorb": lambda d, **k: fit_multiple(["x", "w"], "y", data=d, absorb="key", **k).coef,
    "accumulator": lambda d, **k: Accumulator(**k).update(d["x"], d["y"]).result().slope,
    "linregress": lambda d, **k: compat.linregress(d["x"], d["w"]).slope,
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(("has_chunks", "has_nulls"), [(True, False), (False, True), (True, True)])
@pytest.mark.parametrize("library", ["pyarrow", "polars"])
def test_the_same_bits_as_an_array(library, has_chunks, has_nulls, call):
    got = CALLS[call](table(library, has_chunks, has_nulls), nan_policy="omit")
    assert_equal(got, CALLS[call](masked(has_nulls), nan_policy="omit"))


@pytest.mark.parametrize("library", ["pyarrow", "polars"])
def test_a_null_is_a_missing_value(library):
    data, first = table(library, True, True), IS_NULL["y"].argmax()
    with pytest.raises(ValueError, match=rf"y .*row {first}\b"):
        fit(data["x"], data["y"])
    assert np.isnan(fit(data["x"], data["y"], nan_policy="propagate").slope)
    line = fit(CLEAN["x"], CLEAN["y"])
    wanted = np.where(IS_NULL["y"], np.nan, line.residuals(CLEAN["x"], CLEAN["y"]))
    assert_equal(np.asarray(line.residuals(data["x"], data["y"])), wanted)


@pytest.mark.parametrize("call", ["line", "integers", "cubic"])
def test_no_column_is_copied(call):
    data = table("pyarrow", True, True)
    CALLS[call](data, nan_policy="omit", workers=1)
    tracemalloc.start()
    CALLS[call](data, nan_policy="omit", workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * N
