"""Categorical predictors, through every container, against indicators in exact arithmetic."""

import json
import pickle
import tracemalloc

import numpy as np
import pytest
from oracle import exact_model, model_digits
from pytest import approx, importorskip
from sandwich import assert_errors, exact_errors

from fastreg import Accumulator, FitError, Status, fit_multiple

N = 60
RNG = np.random.default_rng(5)
LEVELS = ["spring", "summer", "autumn", "winter"]
CODES = np.r_[[3] * 15, RNG.integers(0, 4, N - 15)]  # so the first rows lack the reference
SEASON, X = np.array(LEVELS)[CODES], RNG.standard_normal(N) + 1e9
Y = X - 1e9 + CODES**2 + RNG.standard_normal(N)
SORTED = sorted(LEVELS)


def indicators(levels, rows=np.s_[:]):
    return [SEASON[rows] == level for level in levels]


def assert_right(model, levels=SORTED, rows=np.s_[:], label="season"):
    assert model.names[1:] == [f"{label}[{level}]" for level in levels[1:]]
    true = exact_model([X[rows], *indicators(levels[1:], rows)], Y[rows])
    assert min(model_digits(model, true)) >= 12


def categorical(values, **keywords):
    return importorskip("pandas").Categorical(values, ["unused", *LEVELS], **keywords)


HOLDERS = {
    "list": (lambda: SEASON.tolist(), SORTED),
    "NumPy": (lambda: SEASON, SORTED),
    "NumPy, any width": (lambda: SEASON.astype("T"), SORTED),
    "objects": (lambda: SEASON.astype(object), SORTED),
    "pandas text": (lambda: importorskip("pandas").Series(SEASON), SORTED),
    "pandas category": (lambda: importorskip("pandas").Series(categorical(SEASON)), LEVELS),
    "pandas Categorical": (lambda: categorical(SEASON, ordered=True), LEVELS),
    "Polars text": (lambda: importorskip("polars").Series(SEASON), SORTED),
    "Polars Categorical": (
        lambda: (pl := importorskip("polars")).Series(SEASON).cast(pl.Categorical),
        SORTED,
    ),
    "Polars Enum": (
        lambda: (pl := importorskip("polars")).Series(SEASON).cast(pl.Enum(["no", *LEVELS])),
        LEVELS,
    ),
    "Arrow text": (lambda: importorskip("pyarrow").array(SEASON), SORTED),
    "Arrow dictionary": (
        lambda: importorskip("pyarrow").array(SEASON).dictionary_encode(),
        [*dict.fromkeys(SEASON)],
    ),
    "Arrow ordered": (
        lambda: importorskip("pyarrow").array(categorical(SEASON, ordered=True)),
        LEVELS,
    ),
    "pandas on Arrow": (
        lambda: (
            importorskip("pyarrow")
            .table({"s": categorical(SEASON)})
            .to_pandas(types_mapper=importorskip("pandas").ArrowDtype)
            .s
        ),
        LEVELS,
    ),
    "bytes": (lambda: SEASON.astype("S"), SORTED),
    "xarray of a category": (lambda: importorskip("xarray").DataArray(categorical(SEASON)), LEVELS),
    "xarray": (lambda: importorskip("xarray").DataArray(SEASON), SORTED),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_each_container(holder):
    hold, levels = HOLDERS[holder]
    data = {"x": X, "season": hold(), "y": Y}
    model = fit_multiple(["x", "season"], "y", data=data)
    assert_right(model, levels)
    assert_right(fit_multiple({"x": X, "season": hold()}, np.c_[Y, Y], axis=0)[1], levels)
    design = np.c_[np.ones(N), X - 1e9, *indicators(levels[1:])]
    wanted = design @ np.linalg.lstsq(design, Y)[0]
    assert np.asarray(pickle.loads(pickle.dumps(model)).predict(data)) == approx(wanted, abs=1e-11)
    alone = fit_multiple(hold(), Y)
    assert alone.intercept == approx(Y[levels[0] == SEASON].mean())
    assert alone.predict("winter") == approx(Y[CODES == 3].mean())


@pytest.mark.parametrize("how", ["gap", "weight", "mask", "missing level"])
def test_levels_are_those_of_the_fitted_rows(how):
    kept = SEASON != "autumn"
    season = np.where(kept, SEASON, None) if how == "missing level" else SEASON
    y = {"gap": np.where(kept, Y, np.nan), "mask": np.ma.array(Y, mask=~kept)}.get(how, Y)
    keywords = {"weight": {"weights": kept}, "mask": {}}.get(how, {"nan_policy": "omit"})
    model = fit_multiple({"x": X, "season": season}, y, **keywords)
    assert_right(model, SORTED[1:], kept)
    with pytest.raises(ValueError, match="season holds 'autumn', which is not among the levels"):
        model.predict({"x": X, "season": SEASON})
    found = model.influence({"x": X, "season": season}, y, weights=keywords.get("weights"))
    assert (np.isnan(found.leverage) == ~kept).all()


def test_new_values():
    model = fit_multiple({"x": X, "season": SEASON}, Y)
    wanted = model.predict({"x": X, "season": SEASON})[20]
    assert model.predict({"season": SEASON[20], "x": X[20]}) == wanted
    assert model.predict([X[20], str(SEASON[20])]) == wanted
    assert np.isnan(model.predict({"x": X[:2], "season": [None, "winter"]})).tolist() == [
        True,
        False,
    ]
    assert not model.extrapolates({"x": X, "season": SEASON}).any()
    both = {name: 0 for name in model.names if "season" in name}
    assert model.test({"season": 0}) == model.test(both) and len(both) == 3


def test_a_category_of_numbers_or_dates():
    pd = importorskip("pandas")
    numbers = fit_multiple({"k": pd.Categorical(CODES * 5.0)}, Y)
    assert numbers.names == ["k[5]", "k[10]", "k[15]"]
    assert numbers.predict([15, 15.0]) == approx([Y[CODES == 3].mean()] * 2)
    days = np.datetime64("2024-01-01") + CODES.astype("m8[D]")
    dated = fit_multiple({"day": pd.Categorical(days)}, Y)
    assert dated.names[0] == "day[2024-01-02]"
    assert dated.predict(days[:1].astype("M8[ns]")) == approx([Y[CODES == 3].mean()])
    bins = pd.cut(CODES, [-1, 1, 3])
    assert fit_multiple({"bin": bins}, Y).predict(bins)[0] == approx(Y[CODES > 1].mean())


def test_without_an_intercept_the_first_factor_keeps_every_level():
    half = np.array(["a", "b"])[np.arange(N) % 2]
    model = fit_multiple({"season": SEASON, "half": half}, Y, intercept=False)
    assert model.names == [*(f"season[{level}]" for level in SORTED), "half[b]"]
    true = exact_model([*indicators(SORTED), half == "b"], Y, intercept=False)
    assert min(model_digits(model, true)) >= 12


def test_many_fits_share_their_levels():
    data = {"x": X, "season": SEASON}
    groups = fit_multiple(data, Y, by=np.arange(N) >= 12, cov="HC1")
    assert groups.status.tolist() == [Status.OK, Status.OK] and groups.dropped[0].any()
    rows = np.s_[12:]
    true = exact_errors([X[rows], *indicators(SORTED[1:], rows)], Y[rows], cov="HC1")
    assert_errors(groups[1], true)
    assert groups.predict({"x": X[20], "season": "winter"})[1] == groups[1].predict(
        [X[20], "winter"]
    )
    assert_right(fit_multiple(data, Y, window=30)[-1], rows=np.s_[-30:])
    keyed = fit_multiple(data, Y, window=25, by=np.arange(N) % 2)
    assert_right(keyed[-1], rows=np.s_[11::2])


def test_an_accumulator_meets_levels_as_they_come():
    total = Accumulator(nan_policy="omit").update({"x": X[:2], "season": [None, None]}, Y[:2])
    for rows in (np.s_[:15], np.s_[15:17], np.s_[17:]):
        total.update(
            {"season": SEASON[rows], "x": X[rows]}
            if rows.start
            else {"x": X[rows], "season": SEASON[rows]},
            Y[rows],
        )
        total = Accumulator.from_dict(json.loads(json.dumps(total.to_dict())))
    assert_right(total.result())


def test_indicators_are_not_expanded(path):
    pd, rng = importorskip("pandas"), np.random.default_rng(0)
    key, y = pd.Categorical(rng.integers(0, 30, 500_000)), rng.standard_normal(500_000)
    fit_multiple({"key": key[:999]}, y[:999])

    def peak(rows, workers):
        tracemalloc.start()
        model = fit_multiple({"key": key[:rows]}, y[:rows], workers=workers)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert model.intercept == approx(y[:rows][key[:rows] == 0].mean())
        return most

    # A thread's scratch is as wide as the vector path, but nothing grows with the rows.
    assert peak(500_000, 1 if path == "avx512" else 2) < 2_000_000
    # A second thread takes its scratch only if it wakes in time, so growth is measured with one.
    assert peak(500_000, 1) - peak(300_000, 1) < 50_000


@pytest.mark.parametrize(
    ("x", "kind", "message"),
    [
        ({"s": ["a"] * N}, FitError, "'s' is constant over the rows used: it is 'a'"),
        ({"s": [None, *SEASON[1:]]}, ValueError, r"X\['s'\] has a missing value .* row 0"),
        ({"s": SEASON, "t": SEASON}, FitError, r"'t\[spring\]' is a linear combination"),
        ({"s": ["***", *map(str, Y[1:])]}, TypeError, r"'\*\*\*', and most of it spells numbers"),
        ({"s": [f"${k}" for k in CODES]}, TypeError, r"'\$0', and most of it spells numbers"),
        ({"s": ["?", *map(str, range(1, N))]}, TypeError, r"'\?', and most of it spells"),
        (
            {"s": (np.datetime64("2024-01-01") + CODES.astype("m8[D]")).astype(str)},
            TypeError,
            "numbers or dates",
        ),
        ({"s": ["a", *Y[1:]]}, TypeError, "must hold real numbers"),
        (np.c_[CODES, SEASON], TypeError, "must hold real numbers"),
    ],
)
def test_refusals(x, kind, message):
    with pytest.raises(kind, match=message):
        fit_multiple(x, Y)


def test_too_many_levels_are_refused_at_once():
    with pytest.raises(ValueError, match=r"id has 9,000 levels.* absorb="):
        fit_multiple({"id": [f"k{k}" for k in range(9000)]}, np.ones(9000))


def test_a_part_with_no_rows_leaves_the_order_alone():
    table = importorskip("pyarrow").table({"x": X, "season": categorical(SEASON), "y": Y})
    parts = iter([table[:0], table[:30], table[:0], table[30:]])
    assert_right(fit_multiple(["x", "season"], "y", data=parts), LEVELS)


@pytest.mark.parametrize("holder", ["list", "array", "masked", "pandas", "polars"])
def test_a_missing_date_is_not_the_level_of_the_epoch(holder):
    pd = importorskip("pandas")
    days = np.array(["1970-01-01", "2020-01-02", "2020-01-03"], "M8[D]")
    table = pd.DataFrame({"day": pd.Categorical(days[CODES % 3].astype("M8[ns]")), "y": Y})
    model = fit_multiple(["day"], "y", data=table)
    dates = [days[1].item(), None]
    new = {
        "list": lambda: dates,
        "array": lambda: np.array(dates, "M8[D]"),
        "masked": lambda: np.ma.array(days[1:], mask=[False, True]),
        "pandas": lambda: pd.Series(pd.to_datetime(dates)),
        "polars": lambda: importorskip("polars").Series(dates),
    }[holder]()
    predicted = np.asarray(model.predict(data={"day": new}))
    assert predicted == approx([Y[CODES % 3 == 1].mean(), np.nan], nan_ok=True)
