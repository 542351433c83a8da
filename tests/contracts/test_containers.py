"""Containers × entry points: each cell is the exact answer, or an error that names the cause."""

import itertools
from decimal import Decimal
from fractions import Fraction
from importlib import import_module

import numpy as np
import pytest
from awkward import EPOCH_NS
from oracle import exact_line, exact_model, exact_powers
from pytest import approx

import fastreg
from fastreg import Accumulator, compat, fit, fit_groups, fit_multiple, fit_rolling

# netCDF4's wheels were built against an older NumPy, and say so as they load.
pytestmark = pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")

STEPS = np.array([0, 3, 7, 12, 20, 21, 29, 33, 40, 47, 58, 61])
Z = np.array([0.5, 1.25, -2, 4, 3.5, 1, -1.5, 2, 6, 0.25, 3, -4])
KEY, GAP = np.arange(12) % 2, np.arange(12) == 4
NUMBERS = {  # float64 would round the second kind
    "floats": (STEPS / 8 + 1, 2.5 + STEPS / 4 + Z / 8),
    "int64": (EPOCH_NS + STEPS, EPOCH_NS + 3 * STEPS + (4 * Z).astype(int)),
}
FILES = itertools.count()


def need(name):
    return pytest.importorskip(name)


def masked(values, gaps):
    return np.ma.array(np.where(gaps, -9999, values), mask=gaps)


def objects(values, gaps, gap=None, kind=lambda value: value):
    return [gap if hidden else kind(v) for v, hidden in zip(values.tolist(), gaps, strict=True)]


def arrow(values, gaps):
    return need("pyarrow").array(values, mask=gaps)


def netcdf(values, gaps):
    file = need("netCDF4").Dataset(f"{next(FILES)}.nc", "w", diskless=True)
    file.createDimension("row", len(values))
    variable = file.createVariable("v", values.dtype, ["row"], fill_value=-9999)
    variable[:] = masked(values, gaps)
    return variable


def dask_array(values, gaps):
    return need("dask.array").from_array(masked(values, gaps), 5)


def nullable(values, gaps):
    return need("pandas").Series(need("pandas").array(objects(values, gaps)))


def dask_series(values, gaps):
    return need("dask.dataframe").from_pandas(nullable(values, gaps), npartitions=3)


def astropy_column(values, gaps):
    return need("astropy.table").MaskedColumn(masked(values, gaps), unit="m")


MASKING = {
    "masked array": masked,
    "list with masked": lambda values, gaps: objects(values, gaps, np.ma.masked),
    "netCDF4": netcdf,
    "masked Dask": dask_array,
    "astropy column": astropy_column,
    "astropy Masked": lambda v, gaps: need("astropy.utils.masked").Masked(
        masked(v, gaps).data, gaps
    ),
    "pint on masked": lambda v, gaps: need("pint").Quantity(masked(v, gaps), "m"),
}
NULLABLE = {
    "list": objects,
    "list of Decimal": lambda values, gaps: objects(values, gaps, kind=Decimal),
    "pandas": nullable,
    "Polars": lambda values, gaps: need("polars").Series("^a.*$", objects(values, gaps)),
    "Narwhals": lambda v, gaps: need("narwhals").from_native(nullable(v, gaps), series_only=True),
    "Arrow": arrow,
    "chunked Arrow": lambda v, g: need("pyarrow").chunked_array([arrow(v, g)[:5], arrow(v, g)[5:]]),
    "Dask Series": dask_series,
    "DataArray": lambda v, gaps: need("xarray").DataArray(np.array(objects(v, gaps)), dims="row"),
}
WHOLE = {
    "DataArray on Dask": lambda v, _: (
        need("dask.array") and need("xarray").DataArray(v, dims="row").chunk(5)
    ),
    "pint on Dask": lambda v, _: need("pint").Quantity(need("dask.array").from_array(v, 5), "m"),
}
HOLDERS = MASKING | NULLABLE | WHOLE


def slopes(x, y, groups):
    return [exact_line(x[rows], y[rows]).slope for rows in groups]


def residuals(x, y, kept):
    """From the line through the rows that are kept; NaN at the others."""
    line = exact_line(x[kept], y[kept])
    points = zip(x.tolist(), y.tolist(), kept, strict=True)
    return [
        Fraction(b) - line.intercept - line.slope * Fraction(a) if k else np.nan
        for a, b, k in points
    ]


def group_residuals(x, y, kept):
    found = np.empty(12)
    for key in (0, 1):
        found[key == KEY] = residuals(x[key == KEY], y[key == KEY], kept[key == KEY])
    return found


def one_slope(x, y, kept):
    return slopes(x, y, [kept])


def two_predictors(x, y, kept):
    return exact_model([x[kept], Z[kept] ** 2], y[kept]).estimates[1:]


def correlation(x, y, kept):
    return [exact_line(x[kept], y[kept]).r]


def sklearn_fit(x, y):
    need("sklearn")
    return import_module("fastreg.sklearn").LinearRegression().fit(x, y)


# Each takes x and y as they are held, `hold` for further columns, and the options.
FITS = {
    "fit": (lambda x, y, hold, o: fit(x, y, **o).slope, one_slope),
    "data=": (lambda x, y, hold, o: fit("a", "b", data={"a": x, "b": y}, **o).slope, one_slope),
    "weights": (
        lambda x, y, hold, o: fit(x, y, weights=hold(KEY + 1), **o).slope,
        lambda x, y, kept: [exact_line(x[kept], y[kept], KEY[kept] + 1).slope],
    ),
    "axis, by names": (
        lambda x, y, hold, o: fit(
            "a", ["b", "z"], data={"a": x, "b": y, "z": hold(Z)}, axis=0, **o
        ).slope[0],
        one_slope,
    ),
    "axis, of a list": (
        lambda x, y, hold, o: fit(x, [y, hold(Z)], axis=1, **o).slope[0],
        one_slope,
    ),
    "groups": (
        lambda x, y, hold, o: fit_groups(x, y, hold(KEY), **o).slope,
        lambda x, y, kept: slopes(x, y, [kept & (key == KEY) for key in (0, 1)]),
    ),
    "two keys": (
        lambda x, y, hold, o: fit_groups(x, y, [hold(KEY), hold(0 * KEY)], **o).slope,
        lambda x, y, kept: slopes(x, y, [kept & (key == KEY) for key in (0, 1)]),
    ),
    "rolling": (lambda x, y, hold, o: fit_rolling(x, y, None, **o).slope[-1], one_slope),
    "windows by key": (
        lambda x, y, hold, o: fit(x, y, window=50, on=hold(STEPS), by=hold(KEY), **o).slope[-2],
        lambda x, y, kept: slopes(x, y, [kept & (KEY == 0) & (STEPS > 8)]),
    ),
    "decay": (
        lambda x, y, hold, o: fit_multiple({"a": x}, y, halflife=1, **o).coef[-1],
        lambda x, y, kept: [exact_line(x[kept], y[kept], 2 ** np.arange(12)[kept]).slope],
    ),
    "update with decay": (
        lambda x, y, hold, o: (
            Accumulator(halflife=1, **o).update(x, y, on=hold(STEPS // 9)).result().slope
        ),
        lambda x, y, kept: [exact_line(x[kept], y[kept], 2 ** (STEPS // 9)[kept]).slope],
    ),
    "multiple": (
        lambda x, y, hold, o: fit_multiple({"a": x, "z": hold(Z**2)}, y, **o).coef,
        two_predictors,
    ),
    "polynomial": (
        lambda x, y, hold, o: fastreg.fit_polynomial(x, y, 2, **o).coef,
        lambda x, y, kept: exact_model(exact_powers(x[kept], 2), y[kept]).estimates[1:],
    ),
    "curve": (
        lambda x, y, hold, o: fastreg.fit_curve(x, y, fastreg.Transforms(), **o).b,
        one_slope,
    ),
    "semi-averages": (
        lambda x, y, hold, o: fastreg.fit_semi_averages(x, y, **o).slope,
        lambda x, y, kept: [semi_average_slope(x[kept], y[kept])],
    ),
    "update": (lambda x, y, hold, o: Accumulator(**o).update(x, y).result().slope, one_slope),
    "update with X": (
        lambda x, y, hold, o: Accumulator(**o).update({"a": x, "z": hold(Z**2)}, y).result().coef,
        two_predictors,
    ),
    "residuals": (lambda x, y, hold, o: fit(x, y, **o).residuals(x, y), residuals),
    "model residuals": (
        lambda x, y, hold, o: fit_multiple({"a": x}, y, **o).residuals({"a": x}, y),
        residuals,
    ),
    "for_key": (
        lambda x, y, hold, o: fit_groups(x, y, hold(KEY), **o).for_key(hold(KEY)).residuals(x, y),
        group_residuals,
    ),
}
DROP_INS = {  # a mask drops the row, and a null is a NaN
    "linregress": (lambda x, y: compat.linregress(x, y).slope, one_slope),
    "pearsonr": (lambda x, y: compat.pearsonr(x, y).statistic, correlation),
    "polyfit": (lambda x, y: compat.polyfit(x, y, 1)[0], one_slope),
    "linear_regression": (lambda x, y: compat.linear_regression(x, y).slope, one_slope),
    "correlation": (compat.correlation, correlation),
}


def semi_average_slope(x, y):
    xs, ys = (np.array([*map(Fraction, v.tolist())]) for v in (x, y))
    left = xs < xs.mean()
    return (ys[left].mean() - ys[~left].mean()) / (xs[left].mean() - xs[~left].mean())


def assert_exact(got, wanted):
    wanted = np.array(wanted, float)
    assert np.ravel(got) == approx(wanted, rel=0, abs=1e-11 * np.nanmax(abs(wanted)), nan_ok=True)


@pytest.fixture(params=HOLDERS)
def holder(request):
    return request.param


@pytest.fixture(params=NUMBERS)
def case(request, holder):
    """x and y in the container, y with a gap if it can have one; then plain, with the rows kept."""
    x, y = NUMBERS[request.param]
    gaps = GAP & (holder not in WHOLE)

    def hold(values, gaps=GAP & False):
        return HOLDERS[holder](values, gaps)

    return hold(x), hold(y, gaps), hold, (x, y, ~gaps)


@pytest.mark.parametrize("entry", FITS)
def test_fits(holder, case, entry):
    (x, y, hold, plain), (call, truth) = case, FITS[entry]
    options = {"nan_policy": "omit"} if holder in NULLABLE else {}
    assert_exact(call(x, y, hold, options), truth(*plain))
    if options and "residuals" not in entry:
        with pytest.raises(ValueError, match="has a missing value"):
            call(x, y, hold, {})


@pytest.mark.filterwarnings("ignore:An input array is nearly constant")
@pytest.mark.parametrize("entry", DROP_INS)
def test_drop_ins(holder, case, entry):
    (x, y, hold, plain), (call, truth) = case, DROP_INS[entry]
    if holder in NULLABLE:
        assert_exact(call(x, hold(plain[1])), truth(*plain[:2], plain[2] | True))
        if entry in ("linear_regression", "correlation") and holder in (
            "list",
            "list of Decimal",
            "DataArray",
        ):
            with pytest.raises(TypeError, match="must hold real numbers"):  # as `statistics` has it
                call(x, y)
        else:
            assert np.isnan(call(x, y))
    else:
        assert_exact(call(x, y), truth(*plain))


@pytest.mark.parametrize(
    "method", ["predict", "confidence_band", "prediction_band", "calibrate", "extrapolates"]
)
def test_new_values(case, method):
    _, y, hold, (_, plain_y, kept) = case
    for function, extra in [(fit, ()), (fastreg.fit_polynomial, (1,))]:
        held = function(hold(plain_y), hold(plain_y[::-1]), *extra)
        if method != "calibrate" or function is fit:  # a polynomial reaches few of these values
            got = np.array(getattr(held, method)(y), float)
            wanted = np.array(
                getattr(function(plain_y, plain_y[::-1], *extra), method)(plain_y), float
            )
            assert got[..., kept] == approx(wanted[..., kept], rel=1e-13, abs=0)
            at_gaps = np.ravel(got[..., ~kept])
            assert (np.isnan(at_gaps) | (at_gaps == 0)).all()


@pytest.mark.parametrize("holder", MASKING)
def test_masked_rows_in_scikit_learn_and_ranks(holder):
    x, y = NUMBERS["floats"]
    held = MASKING[holder](y, GAP)
    spearman = need("scipy.stats").spearmanr(Z[~GAP], y[~GAP]).statistic
    assert compat.correlation(Z, held, method="ranked") == approx(spearman, rel=1e-13, abs=0)
    assert_exact(sklearn_fit(x[:, None], held).coef_, one_slope(x, y, ~GAP))


def pandas_frame(columns):
    return need("pandas").DataFrame(columns)


TABLES = {
    "dict": dict,
    "pandas": pandas_frame,
    "Polars": lambda columns: need("polars").DataFrame(columns),
    "Arrow table": lambda columns: need("pyarrow").table(columns),
    "Arrow batch": lambda columns: need("pyarrow").record_batch(columns),
    "structured": lambda columns: np.rec.fromarrays(columns.values(), names=[*columns]).view(
        np.ndarray
    ),
    "astropy": lambda columns: need("astropy.table").Table(columns),
    "Dataset": lambda columns: need("xarray").Dataset({k: ("row", v) for k, v in columns.items()}),
}
T, BIG = STEPS / 8, EPOCH_NS + 3 * STEPS + (4 * Z).astype(int)


@pytest.mark.parametrize("kind", [*TABLES, "rows", "Dask frame"])
def test_large_integers_beside_floats(kind, path):
    columns = {"big": BIG, "z": Z, "huge": Z * 1e200, "tiny": Z * 1e-200}
    if kind == "rows":
        del columns["huge"], columns["tiny"]
        table = [list(row) for row in zip(BIG.tolist(), Z.tolist(), strict=True)]
    elif kind == "Dask frame":
        table = need("dask.dataframe").from_pandas(pandas_frame(columns), npartitions=2)
    else:
        table = TABLES[kind](columns)
    wanted = [float(exact_line(T, y).slope) for y in columns.values()]
    fits = fit(T, table, axis=0)
    found = [fits.slope, fit_rolling(T, table, 12).slope[-1], compat.polyfit(T, table, 1)[0]]
    found.append(compat.linregress(T[:, None], table).slope)
    assert np.array(found) == approx(np.array([wanted] * 4), rel=1e-12, abs=0)
    assert_exact(fits.residuals(T, table)[:, 0], residuals(T, BIG, GAP | True))
    if kind in TABLES:
        named = fit("z", ["big", "z"], data=table, axis=0)
        assert_exact(named.slope, [exact_line(Z, BIG).slope, 1])


@pytest.mark.parametrize("kind", ["pandas", "Polars"])
def test_scikit_learn_keeps_large_integers_beside_floats(kind):
    table = TABLES[kind]({"big": BIG, "z": Z**2})
    model, true = sklearn_fit(table, T), exact_model([BIG, Z**2], T).estimates
    assert_exact(model.coef_, true[1:])
    fitted_values = [
        true[0] + true[1] * int(a) + true[2] * Fraction(b) for a, b in zip(BIG, Z**2, strict=True)
    ]
    assert_exact(model.predict(table), fitted_values)


@pytest.mark.parametrize("kind", TABLES)
def test_columns_that_cannot_share_an_array(kind):
    days = STEPS.astype("m8[D]").astype("m8[ns]" if kind == "Dataset" else "m8[us]")
    with pytest.raises(TypeError, match=r"mixes durations, in y\['d'\], with numbers, in y\['n'\]"):
        fit(T, TABLES[kind]({"d": days, "n": STEPS}), axis=0)
    both = TABLES[kind]({"us": days, "ns": days.astype("m8[ns]")})
    assert fit(STEPS, both, axis=0).slope == approx([1, 1], rel=1e-14, abs=0)


def test_a_mask_beside_nulls():
    y = {"masked": masked(BIG, GAP), "null": objects(BIG, ~GAP[::-1] == 0)}
    fits = fit(T, y, axis=0, nan_policy="propagate")
    assert fits.status.tolist() == [fastreg.Status.OK, fastreg.Status.MISSING_VALUES]
    assert_exact(fits.slope[0], one_slope(T, BIG, ~GAP))
    both = np.ma.array(objects(BIG, GAP[::-1]), mask=GAP)
    assert_exact(fit(T, both, nan_policy="omit").slope, one_slope(T, BIG, ~GAP & ~GAP[::-1]))


@pytest.mark.parametrize("offset", [10**20, -(10**21)])
@pytest.mark.parametrize("kind", ["list", "Arrow", "Polars"])
def test_whole_numbers_beyond_64_bits(path, kind, offset):
    x = [offset + int(step) for step in STEPS]
    if kind != "list":
        x = need("pyarrow").array([*map(Decimal, x)], need("pyarrow").decimal128(38))
        x = need("polars").from_arrow(x) if kind == "Polars" else x
    assert_exact(fit(x, Z).slope, one_slope(STEPS, Z, GAP | True))
    assert_exact(fit(Z, x).residuals(Z, x), residuals(Z, STEPS, GAP | True))
    assert_exact(fit_groups(x, Z, KEY).slope, slopes(STEPS, Z, [KEY == 0, KEY == 1]))
    assert_exact(fit_rolling(x, Z, 4).slope[-1], slopes(STEPS, Z, [np.s_[-4:]]))
    assert_exact(
        fit_multiple({"x": x, "t": T**2}, Z).coef, exact_model([STEPS, T**2], Z).estimates[1:]
    )


def test_an_infinity_beside_large_integers_is_no_gap():
    assert (
        fit(T, [np.inf, *BIG[1:].tolist()], nan_policy="omit").status
        == fastreg.Status.INFINITE_VALUES
    )


@pytest.mark.parametrize(
    "x", [[10**40 + k for k in range(3)], [Decimal(f"1700000000.00000000{k}") for k in range(3)]]
)
def test_digits_that_cannot_be_kept_are_refused(x):
    with pytest.raises(ValueError, match="would round away the digits in which its values differ"):
        fit(x, [1, 2, 4])
    assert fit([1, 2, 3], [10**40, 2 * 10**40, 3 * 10**40]).slope == approx(1e40, rel=1e-15, abs=0)


@pytest.mark.parametrize(
    "hold", [list, np.array, lambda v: pandas_frame({"y": v}).y, lambda v: need("pyarrow").array(v)]
)
def test_the_text_that_is_no_number_is_quoted(hold):
    with pytest.raises(TypeError, match=r"text such as '\*\*\*', at row 2"):
        fit([1, 2, 3], hold(["1.5", "2.5", "***"]))


def test_many_x_for_one_y():
    a, b = np.array([[1, 2, 3, 4, 6], [1, 3, 2, 6, 5]])
    data = {"a": a, "b": b, "y": 2 * a + 3 * b}
    with pytest.raises(ValueError, match=r"fit_multiple\(\['a', 'b'\], 'y', data=data\)"):
        fit_rolling(["a", "b"], "y", 5, data=data)
    for x, y, axis in [(np.c_[a, b], a, 0), (np.c_[a, b], a[:, None], 0), ([a, b], a, 1)]:
        with pytest.raises(ValueError, match="x holds 2 series, but y only one"):
            fit(x, y, axis=axis)
    assert fit_multiple(["a", "b"], "y", data=data).coef == approx([2, 3], rel=1e-14, abs=0)
    assert fit_multiple(np.c_[a, b], data["y"][:, None]).coef == approx([2, 3], rel=1e-14, abs=0)
    assert fit_multiple(["a", "b"], "y", data=data, window=5).coef[-1] == approx([2, 3])


def test_a_model_past_the_limits_is_refused_before_any_work():
    names = [f"c{k}" for k in range(30_000)]
    with pytest.raises(ValueError, match="30,000 columns"):
        fit_multiple(names, "y", data=iter(()))
    tracemalloc = need("tracemalloc")
    tracemalloc.start()
    with pytest.raises(fastreg.FitError, match="at least 4097 usable rows"):
        fit_multiple(np.ones((10, 4096)), np.ones(10))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000
