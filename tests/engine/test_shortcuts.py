"""The short cuts and special cases of lines, against the oracle and against the pipeline."""

import pickle

import awkward
import numpy as np
import pytest
from awkward import assert_same
from many import assert_entry_is_fit, assert_entry_keeps_contract
from oracle import assert_contract, exact_line

from fastreg import Status, fit, fit_groups
from fastreg._engine import planner

X, Y = awkward.case("noisy", 100)
W = awkward.weights("uniform", 100)
KEYWORDS = [
    {},
    {"weights": W},
    {"weights": np.arange(100, dtype="u2"), "intercept": False},
    {"sigma": W},
    {"sigma": 0.5},
    {"nan_policy": "omit", "workers": -1},
]


def by_the_pipeline(x, y, **options):
    with planner.disabled("line_of_arrays", "line_of_columns"):
        return fit(x, y, **options)


@pytest.mark.parametrize("options", KEYWORDS)
@pytest.mark.parametrize("dtype", ["f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_arrays_with_keywords(dtype, options):
    top = np.iinfo(dtype).max if "f" not in dtype else 1000
    x = (np.array(top, dtype) - (np.argsort(X) % 100).astype(dtype))[::-1]
    line, w = fit(x, Y, **options), options.get("weights")
    assert_same(line, by_the_pipeline(x, Y, **options))
    assert line.cov == ("sigma" if "sigma" in options else "classical")
    if "sigma" not in options:
        assert_contract(line, exact_line(x, Y, w, options.get("intercept", True)))


@pytest.mark.parametrize("options", KEYWORDS)
@pytest.mark.parametrize("names", [("dose", "effect"), (None, 0), ("", ("a", 1))])
def test_series_give_what_the_pipeline_does(names, options):
    pd = pytest.importorskip("pandas")
    index = pd.Index(np.arange(100)[::-1])
    x, y = (pd.Series(v, index.copy(), name=name) for v, name in zip((X, Y), names, strict=True))
    options = {k: pd.Series(v, index) if np.ndim(v) else v for k, v in options.items()}
    assert pickle.dumps(fit(x, y, **options)) == pickle.dumps(by_the_pipeline(x, y, **options))
    for name in {"weights", "sigma"} & {k for k, v in options.items() if np.ndim(v)}:
        with pytest.raises(ValueError, match="different pandas indexes"):
            fit(x, y, **{name: options[name].reset_index(drop=True)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": W - 1, "nan_policy": "omit"}, "negative"),
        ({"sigma": 0.0}, "positive"),
        ({"weights": 2.0}, "single value"),
        ({"weights": W, "sigma": W}, "one or the other"),
        ({"intercept": 1}, "True or False"),
        ({"workers": 0}, "at least 1"),
        ({"workers": True}, "integer"),
        ({"per": "fortnight"}, "one of"),
        ({"per": "year"}, "nor a predictor holds dates"),
        ({"nan_policy": ["omit"]}, "one of"),
    ],
)
def test_refusals_are_those_of_the_pipeline(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(X, Y, **options)


@pytest.mark.parametrize(
    "name", ["weak", "noise 1e-07", "offset both", "sorted", "float32", "huge"]
)
def test_gaps_that_the_sweep_skips(path, name):
    x, y = awkward.case(name, 12_301)
    gaps = np.random.default_rng(0).random((2, len(x))) < 0.02
    gaps[1, [x.argmin(), x.argmax(), -1]] = gaps[0, 4096:4700] = True
    kept = ~gaps.any(axis=0)
    x[gaps[0]], y[gaps[1]] = np.nan, np.nan
    y[4100] = np.inf  # in a row that is missing anyway
    line = fit(x, y, nan_policy="omit")
    assert_contract(line, exact_line(x[kept], y[kept]))
    ends = np.array([x[kept].min(), x[kept].max()], float)
    assert not line.extrapolates(ends).any()
    assert line.extrapolates(np.nextafter(ends, [-np.inf, np.inf])).all()
    assert fit(x, y, nan_policy="propagate").status == Status.MISSING_VALUES
    assert_same(fit(np.ma.array(x, mask=gaps[0]), np.ma.array(y, mask=gaps[1])), line)
    with pytest.raises(ValueError, match="y has a missing value"):
        fit(np.ma.array(x, mask=gaps[0]), y)


@pytest.mark.parametrize("row", range(4096, 4104))
def test_the_range_of_float32(path, row):
    x, y = awkward.case("float32", 8192)
    x[row], y[8199 - row] = 1010.1, 980.3
    wide = fit(x.astype(float), y.astype(float))
    assert fit(x, y).__getstate__()["line"] == wide.__getstate__()["line"]


def test_long_runs_of_one_value(path):
    """Their roundings all go one way, which is the worst case for a run of plain sums."""
    for seed in range(12):
        xs, ys = np.random.default_rng(seed).normal(size=(2, 2))
        x, y = (np.repeat(v, [288, 224, 224, 288]) for v in (xs[[0, 0, 1, 1]], ys[[0, 1, 0, 1]]))
        assert_contract(fit(x, y), exact_line(x, y))


@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"nan_policy": "propagate"}])
@pytest.mark.parametrize("layout", ["C", "F", "f4", "masked", "masked and missing"])
def test_series_with_gaps_beside_whole_ones(path, layout, options):
    rng, options = np.random.default_rng(0), {"nan_policy": "omit"} | options
    x = 1e6 + np.arange(70.0)
    y = 3 * x[:, None] + rng.normal(size=(70, 27)) * np.tile([1, 1e-6, 99], 9)
    gaps = np.zeros(y.shape, bool)
    gaps[:, [0, 1, 2, 3, 9, 26]] = gaps[:16, 5] = gaps[:37, 7] = gaps[16:32, 13] = True
    gaps[:, 16:22], gaps[1:, 22] = rng.random((70, 6)) < 0.3, True
    y = y.astype("f4" if layout == "f4" else "f8", order="F" if layout == "F" else "C")
    held = np.ma.array(y, mask=gaps, copy=True) if "masked" in layout else y.copy("K")
    held[gaps & ("masked" not in layout)] = np.nan
    held[50, 12] = np.nan if "missing" in layout else y[50, 12]
    gaps[50, 12] = "missing" in layout
    fits = fit(x, held, axis=0, **options)
    assert_same(fits, fit(x, held, axis=0, weights=np.ones(70), **options))
    for k, entry in enumerate(fits):
        assert_entry_is_fit(entry, x, held[:, k], **options)
        if not entry.status:
            rows = ~gaps[:, k]
            assert_entry_keeps_contract(entry, x[rows], y[rows, k], None, entry.has_intercept)


@pytest.mark.parametrize(
    "name", ["noisy", "noise 1e-07", "huge and straight", "epoch ns, straight"]
)
def test_many_points_get_what_each_would_alone(path, name):
    x, y = awkward.case(name, 45)
    line, lines = fit(x, y), fit_groups(x, y, np.arange(45) % 2)
    if x.dtype == float:
        x[:4] = np.nan, np.inf, -np.inf, 1e308
    for fits, each in ((line, [line] * 45), (lines.for_key(np.arange(45) % 2), [*lines] * 23)):
        alone = [(f.predict(a), f.residuals(a, b)) for a, b, f in zip(x, y, each, strict=False)]
        np.testing.assert_array_equal(np.c_[fits.predict(x), fits.residuals(x, y)], alone)


@pytest.mark.parametrize("shape", [(0,), (3, 0), (40, 3), (3, 40), (2, 33, 2), (90_001,)])
def test_points_in_any_shape_and_order(shape):
    line, x = fit([0, 1, 2], [1, 3, 5]), np.arange(np.prod(shape)).reshape(shape)
    masked = np.ma.array(x, mask=x % 7 == 0)
    for values in (x, x.T, x[::-1], x.astype(">f4"), np.broadcast_to(x, (2, *shape)), masked):
        wanted = np.ma.filled(2.0 * values + 1, np.nan)
        np.testing.assert_array_equal(line.predict(values), wanted, strict=values.dtype == int)
        np.testing.assert_array_equal(line.residuals(values, 2 * values), 0 * wanted - 1)


def test_each_rows_fit_is_its_groups():
    by = np.array(list("cab"))[np.arange(100) % 3]
    lines = fit_groups(X, Y, by, weights=W)
    wanted = lines[np.searchsorted(lines.keys, by)]
    for change in (
        lambda fits: fits,
        lambda fits: fits[5:50:2],
        lambda fits: fits.x_on_y(),
        lambda fits: pickle.loads(pickle.dumps(fits)),
    ):
        got, same = change(lines.for_key(by)), change(wanted)
        assert_same(got, same)
        x = X[: len(got)]
        np.testing.assert_array_equal(got.confidence_band(x), same.confidence_band(x))
        assert got.keys.tolist() == same.keys.tolist() and not got.slope.flags.writeable
    assert_same(lines.for_key(by)[4], lines.for_key("a"))


def test_signalling_nans_hide_no_value(path):
    """R's missing value is one. NEON's minimum and maximum do not pass over them."""
    x, y = np.arange(32.0), np.random.default_rng(0).normal(size=(32, 8))
    y[3], y[9, 1] = 1e200, 1e-200
    y.view(np.uint64)[[4, 10]] = 0x7FF00000000007A2
    fits, kept = fit(x, y, axis=0, nan_policy="omit"), ~np.isin(x, [4, 10])
    for k, entry in enumerate(fits):
        assert_entry_keeps_contract(entry, x[kept], y[kept, k])
        assert_contract(fit(x, y[:, k], nan_policy="omit"), exact_line(x[kept], y[kept, k]))


def test_a_subclass_of_series_is_read_by_its_own_values():
    pd = pytest.importorskip("pandas")

    class Doubled(pd.Series):
        @property
        def values(self):
            return super().values * 2

    assert fit(Doubled(X), Doubled(Y)).intercept == fit(2 * X, 2 * Y).intercept


def test_a_name_that_two_levels_of_the_index_have_is_refused_in_our_words():
    table = pytest.importorskip("pandas").DataFrame({"a": X, "b": X, "y": Y})
    with pytest.raises(ValueError, match="data has 2 columns of that name"):
        fit("x", "y", data=table.set_index(["a", "b"]).rename_axis(["x", "x"]))
