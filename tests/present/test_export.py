"""Answers follow the conventions of the library that they are in, and print their digits."""

import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pytest
from pytest import approx, importorskip

import fastreg
from fastreg import fit, fit_curve, fit_multiple

X = np.arange(1.0, 13)
Y = 2 * X + np.sin(X)
CODES = np.arange(12) % 2


def table_in(library, **columns):
    package = importorskip(library)
    return getattr(package, "table" if library == "pyarrow" else "DataFrame")(columns)


def nulls_in(column):
    values = column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()
    assert all(value == value for value in values), "it holds a NaN"
    return [value is None for value in values]


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_a_missing_answer_is_null(library):
    days = np.datetime64("2024-01-01", "us") + (Y * 86_400).astype("m8[s]")
    data = table_in(library, x=X, y=Y, z=Y**2, t=days)
    first_two = [True] * 2 + [False] * 10
    lines, models = fit("x", "y", data=data, window=3), fit_multiple("x", "y", data=data, window=3)
    columns = [
        lines.to_frame()["slope"],
        fit(X, Y, window=3).to_frame(library)["slope"],
        models.to_frame()["coef_x"],
        fit_curve("x", "y", "power", data=data, window=3).to_frame()["b"],
        lines.predict(data=data),
        models.residuals(data=data),
        lines.confidence_band(data=data).to_frame()["low"],
        lines.calibrate(data=data).x,
        lines.influence(data=data).leverage,
        fit("x", ["y", "z"], data=data, window=3).predict(data=data)["z"],
        fit("x", "t", data=data, window=3).predict(data=data),
        fit(X, Y, window=3).confidence_band(X).to_frame(library)["high"],
    ]
    for column in columns:
        assert nulls_in(column) == first_two
    assert nulls_in(fit_multiple([1, 2], [1, 3]).to_frame(library)["stderr"]) == [True, True]


def test_polars_aggregates_and_filters_pass_over_unfitted_rows():
    pl = importorskip("polars")
    fits = fit("x", "y", data=pl.DataFrame({"x": X, "y": 2 * X}), window=3).to_frame()
    assert fits["slope"].mean() == 2 and fits.filter(pl.col("slope") > 5).is_empty()


def test_polars_answers_need_no_pyarrow(python):
    importorskip("polars")
    python(
        "import sys; sys.modules['pyarrow'] = sys.modules['pandas'] = None\n"
        "import polars as pl, fastreg\n"
        "data = pl.DataFrame({'x': [1, 2, 3, 4], 'y': [1, 3, 2, 5], 'k': ['a'] * 4})\n"
        "data = data.with_columns(pl.col('k').cast(pl.Categorical))\n"
        "lines = fastreg.fit('x', 'y', by='k', data=data)\n"
        "assert lines.confidence_band(data=data).to_frame().shape == (4, 2)\n"
        "assert lines.influence(data=data).to_frame().shape == (4, 4)\n"
        "assert data.join(lines.to_frame(), on='k').height == 4"
    )


TWO_KEYS = {
    "text": ["b", "a"],
    "numbers": [3, 1],
    "decimals": [Decimal("1.50"), Decimal("0.25")],
    "dates": [dt.date(2024, 1, 2), dt.date(2024, 1, 1)],
    "datetimes": [dt.datetime(2024, 1, 2, 3), dt.datetime(2024, 1, 1)],
    "times": [dt.time(3), dt.time(1)],
    "durations": [dt.timedelta(3), dt.timedelta(1)],
    "flags": [True, False],
    "bytes": [b"b", b"a"],
}
POLARS_TYPES = {
    "text": lambda pl: [pl.String, pl.Categorical, pl.Enum(["b", "a", "c"])],
    "numbers": lambda pl: [pl.Int8, pl.UInt64, pl.Int128, pl.Float32],
    "decimals": lambda pl: [pl.Decimal(9, 2)],
    "dates": lambda pl: [pl.Date],
    "datetimes": lambda pl: [pl.Datetime("ms"), pl.Datetime("ns", "Asia/Tokyo")],
    "times": lambda pl: [pl.Time],
    "durations": lambda pl: [pl.Duration("ms")],
    "flags": lambda pl: [pl.Boolean],
    "bytes": lambda pl: [pl.Binary],
}
ARROW_TYPES = {
    "text": lambda pa: [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())],
    "numbers": lambda pa: [pa.int8(), pa.uint64(), pa.float32()],
    "decimals": lambda pa: [pa.decimal128(9, 2)],
    "dates": lambda pa: [pa.date32(), pa.date64()],
    "datetimes": lambda pa: [pa.timestamp("s"), pa.timestamp("ns", "Asia/Tokyo")],
    "times": lambda pa: [pa.time32("s"), pa.time64("ns")],
    "durations": lambda pa: [pa.duration("s")],
    "flags": lambda pa: [pa.bool_()],
    "bytes": lambda pa: [pa.large_binary()],
}


def frames_of(data, lazy=None):
    """The table of fits by key, also after saving, slicing and streaming."""
    lines = fit("x", "y", by="k", data=data)
    others = [] if lazy is None else [fit("x", "y", by="k", data=lazy)]
    models = fit_multiple("x", "y", by=["k", "x0"], data=data)
    return [f.to_frame() for f in (lines, pickle.loads(pickle.dumps(lines))[:], models, *others)]


@pytest.mark.parametrize("kind", TWO_KEYS)
def test_polars_keys_keep_their_type(kind):
    pl = importorskip("polars")
    for dtype in POLARS_TYPES[kind](pl):
        keys = pl.Series(TWO_KEYS[kind]).cast(dtype).gather(CODES)
        data = pl.DataFrame({"x": X, "y": Y, "k": keys, "x0": 0 * CODES})
        for frame in frames_of(data, data.lazy()):
            assert frame["k"].dtype == dtype
            assert data.join(frame, on="k")["n"].to_list() == [6] * 12


@pytest.mark.parametrize("kind", TWO_KEYS)
def test_arrow_keys_keep_their_type(kind):
    pa = importorskip("pyarrow")
    for dtype in ARROW_TYPES[kind](pa):
        keys = pa.array(TWO_KEYS[kind], dtype).take(CODES)
        for frame in frames_of(pa.table({"x": X, "y": Y, "k": keys, "x0": 0 * CODES})):
            assert frame["k"].type == dtype and set(frame["k"].to_pylist()) == {*keys.to_pylist()}


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        ("text", "category"),
        ("text", "string"),
        ("numbers", "category"),
        ("numbers", "Int8"),
        ("flags", "boolean"),
        ("datetimes", "period[D]"),
    ],
)
def test_pandas_keys_keep_their_type(kind, dtype):
    pd = importorskip("pandas")
    keys = pd.Series(TWO_KEYS[kind]).astype(dtype).array.take(CODES)
    data = pd.DataFrame({"x": X, "y": Y, "k": keys, "x0": 0})
    for frame in frames_of(data):
        assert str(frame.k.dtype) == dtype and data.merge(frame, on="k").n.tolist() == [6] * 12


@pytest.mark.parametrize("library", ["polars", "pyarrow", "pandas"])
@pytest.mark.parametrize("rows", [{"window": 3}, {"window": 3, "by": "k"}, {"halflife": 3}])
@pytest.mark.parametrize("call", ["fit", "fit_multiple", "fit_curve", "fit_formula"])
def test_windows_refuse_rows_in_another_order(library, rows, call):
    if call == "fit_formula":
        importorskip("formulaic")
    arguments = {"fit_formula": ["y ~ x"], "fit_curve": ["x", "y", "power"]}.get(call, ["x", "y"])
    keys = np.r_[CODES[:6], CODES[5::-1]]  # which are the same backwards
    data = table_in(library, x=X, y=Y, k=keys)
    fits = getattr(fastreg, call)(*arguments, data=data, **rows)
    assert np.isfinite(np.asarray(fits.residuals(data=data))[-1])
    assert len(fits.predict(data=table_in(library, x=X + 1, y=Y, k=keys))) == 12
    for other in ({"x": X[::-1], "y": Y[::-1]}, {"x": X[::-1]}):
        with pytest.raises(ValueError, match="does not hold the fitted rows in their order"):
            fits.predict(data=table_in(library, **other, k=keys))


K = np.arange(9)
FINE_X, FINE_Y = K * 10**9, K * (10**9 + 12) + (-1) ** K


def test_printed_numbers_reach_their_standard_errors():
    line, model = fit(FINE_X, FINE_Y), fit_multiple(FINE_X, FINE_Y)
    many = [call(FINE_X, np.c_[FINE_Y], axis=0) for call in (fit, fit_multiple)]
    curve = fit_curve(FINE_X, FINE_Y, fastreg.Transforms())
    texts = [line.workings(), fastreg.compare([line]), *map(repr, (line, model, curve, *many))]
    for text in texts + [own.summary() for own in (line, model, curve, *many)]:
        assert "1.000000012" in text
    low, high = map(float, line.summary().splitlines()[4].split()[-2:])
    assert (low, high) == approx(line.conf_int().slope, rel=0, abs=line.slope_stderr / 10)
    assert "slope=1.000000012," in repr(fit(FINE_X, K * (10**9 + 12)))
    assert "3.0000001·x^2" in repr(fit_curve(X, 3.0000001 * X**2, "power"))


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_a_frame_of_many_models_has_each_t_and_p(library, cov):
    sm = importorskip("statsmodels.api")
    data = table_in(library, a=X, b=np.cos(X), y=Y, k=CODES)
    frame = fit_multiple(["a", "b"], "y", data=data, by="k", cov=cov).to_frame()
    known = sm.OLS(Y[1::2], sm.add_constant(np.c_[X, np.cos(X)][1::2]))
    known = known.fit(cov_type=cov.replace("classical", "nonrobust"), use_t=True)
    for field, wanted in {"t_statistic": known.tvalues, "p_value": known.pvalues}.items():
        names = f"intercept_{field}", f"{field}_a", f"{field}_b"
        assert [frame[name][1] for name in names] == approx(wanted)
    assert frame["p_value"][1] == approx(known.f_pvalue)


def test_the_workings_of_x_on_y():
    x, y = [1, 2, 3, 4, 5], [1, 1, 2, 2, 4]
    named = fit("week", "sold", data={"week": x, "sold": y}).x_on_y()
    for line in (fit(x, y).x_on_y(), named, pickle.loads(pickle.dumps(named))):
        steps = line.workings(y, x)
        assert "Σx = 15   Σy = 10   Σx² = 55   Σxy = 37   Σy² = 26" in steps
        assert "d = Sxy / Syy = 7 / 6 = 1.166666667" in steps
        assert "c = x̄ - d·ȳ = 3 - 1.166666667·2 = 0.6666666667" in steps
        assert "SSE = Sxx - d·Sxy = 10 - 1.166666667·7" in steps
        assert steps.splitlines()[5].split() == ["5", "5", "4", "25", "20", "16"]
    assert "x = 0.666667 + 1.16667·y" in fit(x, y).x_on_y().workings()
    assert "b = Sxy / Sxx = 7 / 10" in named.x_on_y().workings()
