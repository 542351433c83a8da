"""`data=` after a fit, coefficients by name, and the labels of many fits."""

import pickle

import numpy as np
import pytest
from pytest import approx, importorskip

from fastreg import Accumulator, fit, fit_curve, fit_formula, fit_multiple, fit_polynomial

pd = importorskip("pandas")
N, RNG = 48, np.random.default_rng(5)
SIZES = ["small", "medium", "large"]
FRAME = pd.DataFrame(
    {
        "temp": RNG.uniform(1, 9, N),
        "wind": RNG.normal(size=N),
        "size": np.resize(SIZES, N),
        "w": RNG.uniform(1, 3, N),
    },
    index=RNG.permutation(N) // 2 * 3,  # in no order, and with repeats
)
FRAME["sold"] = 20 + 2 * FRAME.temp - FRAME.wind + RNG.normal(size=N)
FRAME["lost"] = 9 - FRAME.temp + RNG.normal(size=N)
DUMMIES = FRAME["size"].to_numpy()[:, None] == SIZES
TEMP, WIND, SOLD, W = (FRAME[name].to_numpy() for name in ("temp", "wind", "sold", "w"))
ONES = np.ones(N)

HOLDERS = {
    "pandas": lambda frame: frame,
    "polars": lambda frame: importorskip("polars").DataFrame(frame.to_dict("list")),
    "pyarrow": lambda frame: importorskip("pyarrow").table(frame.to_dict("list")),
    "dict": lambda frame: frame.to_dict("list"),
    "xarray": lambda frame: importorskip("xarray").Dataset(
        {name: ("row", own.to_numpy()) for name, own in frame.items()}
    ),
}
SERIES = {"pandas": "Series", "polars": "Series", "pyarrow": "ChunkedArray", "dict": "ndarray"}
MODELS = {
    "line": (lambda **k: fit("temp", "sold", **k), [ONES, TEMP]),
    "curve": (lambda **k: fit_curve("temp", "sold", "logarithmic", **k), [ONES, np.log(TEMP)]),
    "polynomial": (lambda **k: fit_polynomial("temp", "sold", 2, **k), [ONES, TEMP, TEMP**2]),
    "multiple": (lambda **k: fit_multiple(["wind", "temp"], "sold", **k), [ONES, WIND, TEMP]),
}


def textbook(columns, y=SOLD, w=ONES):
    """Heights, leverages, the scatter and t."""
    design = np.column_stack(columns) * np.sqrt(w)[:, None]
    hat, freedom = design @ np.linalg.pinv(design), len(y) - design.shape[1]
    fitted_values = hat @ (y * np.sqrt(w)) / np.sqrt(w)
    scatter = np.sqrt((w * (y - fitted_values) ** 2).sum() / freedom)
    return fitted_values, hat.diagonal(), scatter, importorskip("scipy.stats").t.ppf(0.975, freedom)


def wanted(columns, y=SOLD, w=ONES):
    fitted_values, leverages, scatter, t = textbook(columns, y, w)
    reaches = t * scatter * np.sqrt([leverages / w, (1 + leverages) / w])
    return np.array(
        [
            fitted_values,
            y - fitted_values,
            fitted_values - reaches[0],
            fitted_values + reaches[1],
            leverages,
        ]
    )


def answers(result, data):
    return [
        result.predict(data=data),
        result.residuals(data=data),
        result.confidence_band(data=data).low,
        result.prediction_band(data=data).high,
        result.influence(data=data).leverage,
    ]


def check(result, data, holder, truth):
    found = answers(result, data)
    assert np.array([np.asarray(own) for own in found]) == approx(truth, rel=1e-9, abs=1e-11)
    assert {type(own).__name__ for own in found} == {SERIES.get(holder, "DataArray")}
    assert holder != "pandas" or all(own.index.equals(data.index) for own in found)


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("model", MODELS)
def test_a_table_is_all_that_is_needed(holder, model):
    data, (fitted, columns) = HOLDERS[holder](FRAME), MODELS[model]
    check(fitted(data=data), data, holder, wanted(columns))
    saved = pickle.loads(pickle.dumps(fitted(data=data, weights="w")))
    check(saved, data, holder, wanted(columns, w=W))
    truth = np.empty((5, N))
    for rows in DUMMIES.T:
        truth[:, rows] = wanted([own[rows] for own in columns], SOLD[rows], W[rows])
    check(fitted(data=data, by="size", weights="w"), data, holder, truth)


@pytest.mark.parametrize("holder", ["pandas", "polars"])
def test_factors_keys_and_formulas(holder):
    data, truth = HOLDERS[holder](FRAME), wanted([*DUMMIES.T, TEMP], w=W)
    check(fit_multiple(["size", "temp"], "sold", data=data, weights="w"), data, holder, truth)
    check(fit_multiple("temp", "sold", data=data, absorb="size", weights="w"), data, holder, truth)
    importorskip("formulaic")
    truth = wanted([*DUMMIES.T, TEMP], np.log(SOLD), W)
    check(fit_formula("np.log(sold) ~ size + temp", data, weights="w"), data, holder, truth)


def test_a_dask_frame_is_answered_lazily():
    data = importorskip("dask.dataframe").from_pandas(FRAME.reset_index(), npartitions=3)
    line = fit("temp", "sold", data=data, weights="w")
    found = [line.predict(data=data), line.prediction_band(data=data).high]
    assert np.array([own.compute() for own in found]) == approx(wanted([ONES, TEMP], w=W)[[0, 3]])


def test_other_rows_and_other_columns():
    lines, fitted_values = fit("temp", "sold", data=FRAME, by="size"), {}
    for size, rows in zip(SIZES, DUMMIES.T, strict=True):
        fitted_values[size] = np.polyval(np.polyfit(TEMP[rows], SOLD[rows], 1), 4)
    new = pd.DataFrame({"size": ["small", "large", None], "temp": 4, "t": 4}, index=[*"cab"])
    truth = approx([fitted_values["small"], fitted_values["large"], np.nan], nan_ok=True)
    for found in (
        lines.predict(data=new),
        lines.predict("t", data=new),
        lines.predict(4, data=new),
    ):
        assert found.tolist() == truth and found.index.tolist() == [*"cab"]
    assert lines[[0, 2]].predict(data=new[:2]).tolist() == approx([*fitted_values.values()][::2])
    with pytest.raises(KeyError, match="no group has the key huge"):
        lines.predict(data=new.assign(size="huge"))


def test_gaps_and_known_errors():
    data = FRAME.assign(firm=np.where(np.arange(N) < 3, np.nan, np.arange(N) % 9))
    data = data.assign(w=np.where(np.arange(N) == 3, np.nan, np.where(np.arange(N) == 4, 0, W)))
    line = fit("temp", "sold", data=data, weights="w", cluster="firm", nan_policy="omit")
    leverages = line.influence(data=data).leverage.to_numpy()
    assert leverages[5:] == approx(textbook([ONES[5:], TEMP[5:]], SOLD[5:], W[5:])[1])
    assert np.isnan(leverages[:5]).all() and line.prediction_band(data=data).low.isna().sum() == 2
    for sigma, w in [(2, ONES / 4), ("w", W**-2)]:
        fitted_values, leverages, *_ = textbook([ONES, TEMP], w=w)
        high = fit("temp", "sold", data=FRAME, sigma=sigma).prediction_band(data=FRAME).high
        assert high.to_numpy() == approx(fitted_values + 1.959963985 * np.sqrt((1 + leverages) / w))


def test_windows_and_times():
    days = pd.date_range("2024", periods=N, tz="Asia/Tokyo", name="day")
    data = FRAME.set_axis(days)
    left = fit("temp", "sold", data=data, window=9, by="size").residuals(data=data)
    assert left.iloc[-1] == approx(wanted([ONES[:9], TEMP[-25::3]], SOLD[-25::3], ONES[:9])[1, -1])
    when = fit("count", "day", data=data.assign(count=np.arange(N)))
    assert when.predict(data=pd.DataFrame({"count": [3]})).tolist() == [days[3]]


@pytest.mark.parametrize("holder", ["pandas", "polars", "pyarrow"])
def test_fits_along_columns(holder):
    data = HOLDERS[holder](FRAME)
    truth = {y: wanted([ONES, TEMP], FRAME[y].to_numpy()) for y in ("sold", "lost")}
    for fitted in (fit, fit_multiple):
        fits = fitted("temp", ["sold", "lost"], data=data, axis=0)
        assert fits.keys.tolist() == ["sold", "lost"] and "\nlost " in fits.summary()
        for k, found in enumerate(answers(fits, data)):
            assert type(found) is type(data)
            assert all(np.asarray(found[y]) == approx(truth[y][k]) for y in truth)
        assert np.asarray(fits.predict(data=data[:2])["lost"]) == approx(truth["lost"][0, :2])
        check(fits.for_key("lost"), data, holder, truth["lost"])
        assert fits.for_key("lost").summary().startswith("lost = ")
        assert fits.for_key(["lost", "sold"]).keys.tolist() == ["lost", "sold"]
        with pytest.raises(KeyError, match="Did you mean 'lost'"):
            fits.for_key("loss")
    last = fit("temp", ["sold", "lost"], data=data, window="expanding").for_key("lost")
    assert np.asarray(last.predict(data=data))[-1] == approx(truth["lost"][0, -1])
    by_size = fit("temp", ["sold", "lost"], data=data, by="size").residuals(data=data)
    rows = DUMMIES[:, 0]
    own = wanted([ONES[rows], TEMP[rows]], FRAME.lost.to_numpy()[rows], ONES[rows])[1]
    assert np.asarray(by_size["lost"])[rows] == approx(own)


@pytest.mark.parametrize("holder", ["pandas", "polars", "pyarrow", "dict"])
def test_named_tuples_as_frames(holder):
    data = HOLDERS[holder](FRAME)
    band = fit("temp", "sold", data=data).confidence_band(data=data).to_frame()
    assert type(band) is (pd.DataFrame if holder == "dict" else type(data))
    assert np.asarray(band["low"]) == approx(wanted([ONES, TEMP])[2])
    assert holder != "pandas" or band.index.equals(FRAME.index)


def test_a_coefficient_by_name():
    sm = importorskip("statsmodels.api")
    known = sm.OLS(SOLD, np.c_[ONES, WIND, TEMP]).fit(cov_type="HC3", use_t=True)
    table = np.c_[known.params, known.bse, known.tvalues, known.pvalues, known.conf_int()]
    model = fit_multiple(["wind", "temp"], "sold", data=FRAME, cov="HC3")
    assert np.array([model[name] for name in ("intercept", "wind", "temp")]) == approx(table)
    assert model.coefficient("temp", 0.5).interval == approx(known.conf_int(0.5)[2])
    many = fit_multiple(["wind", "temp"], ["lost", "sold"], data=FRAME, axis=0, cov="HC3")
    assert np.array(many["temp"])[:, 1] == approx(table[2])
    line = fit("temp", "sold", data=FRAME)
    assert line["temp"] == line["slope"] and line["temp"].estimate == approx(
        np.polyfit(TEMP, SOLD, 1)[0]
    )
    with pytest.raises(KeyError, match="Did you mean 'temp'"):
        model["Temp "]


def test_the_nearest_name_is_suggested(tmp_path):
    with pytest.raises(ValueError, match=r"Did you mean 'temp'\?"):
        fit("tmep", "sold", data=FRAME)
    with pytest.raises(ValueError, match=r"data has no column 'temp'.* Did you mean 'Temp'\?$"):
        fit("temp", "sold", data=FRAME).predict(data=FRAME.rename(columns=str.title))
    with pytest.raises(ValueError, match=r"'lost'$"):
        fit("xyz", "sold", data=FRAME)
    importorskip("duckdb"), importorskip("pyarrow")
    FRAME.to_csv(tmp_path / "f.csv", index=False)
    with pytest.raises(ValueError, match=r"Did you mean 'sold'\?"):
        fit("temp", "sld", data=tmp_path / "f.csv")


def test_a_series_is_not_taken_for_the_column_whose_name_it_kept():
    for role, result in [
        ("x", fit(np.log(FRAME.temp), "sold", data=FRAME)),
        ("x", fit_multiple(FRAME[["temp", "wind"]] ** 2, "sold", data=FRAME)),
        ("y", fit("temp", 100 * FRAME.sold, data=FRAME)),
        ("by", fit("temp", "sold", data=FRAME, by=FRAME.wind > 0)),
        ("absorb", fit_multiple("temp", "sold", data=FRAME, absorb=FRAME.wind > 0)),
        ("x", Accumulator().update("temp", "sold", data=FRAME).update(TEMP, SOLD).result()),
    ]:
        with pytest.raises(TypeError, match=f"not given {role} as a name"):
            result.residuals(data=FRAME)
    left = fit(FRAME.temp, FRAME.sold).residuals("temp", "sold", data=FRAME)
    assert left.to_numpy() == approx(wanted([ONES, TEMP])[1])


@pytest.mark.parametrize("keywords", [{"by": "size", "window": 4}, {"on": "t", "window": "9D"}])
def test_windows_refuse_rows_that_are_not_theirs(keywords):
    data = FRAME.reset_index().assign(t=pd.date_range("2020", periods=N))
    moving, shuffled = fit("temp", "sold", data=data, **keywords), data.sort_values("wind")
    left = moving.residuals(data=data).to_numpy()
    assert moving.residuals(data=shuffled).sort_index().to_numpy() == approx(left, nan_ok=True)
    assert moving[5:].residuals(data=data[5:]).to_numpy() == approx(left[5:], nan_ok=True)
    assert np.asarray(moving.residuals(data=HOLDERS["dict"](data))) == approx(left, nan_ok=True)
    for other in (shuffled.reset_index(), shuffled[:7].reset_index(), HOLDERS["dict"](shuffled)):
        with pytest.raises(ValueError, match="does not hold the fitted rows"):
            moving.predict(data=other)


def test_one_group_knows_its_own_rows():
    fits, rows = fit("temp", "sold", data=FRAME, by="size"), DUMMIES[:, 2]
    for one in (fits.for_key("large"), pickle.loads(pickle.dumps(fits[0]))):
        leverages = one.influence(data=FRAME).leverage.to_numpy()
        truth = textbook([ONES[rows], TEMP[rows]], SOLD[rows], ONES[rows])[1]
        assert leverages[rows] == approx(truth) and np.isnan(leverages[~rows]).all()


def test_refusals():
    with pytest.raises(TypeError, match="a table in memory"):
        fit("temp", "sold", data=FRAME).predict(data="sales.csv")
    with pytest.raises(TypeError, match="pass the values of y, or data="):
        fit(TEMP, SOLD).residuals(TEMP)
    with pytest.raises(ValueError, match="this fit is weighted"):
        fit("temp", "sold", data=FRAME, weights="w").prediction_band(data=FRAME[["temp"]])
    total = Accumulator().update("temp", "sold", data=FRAME)
    assert total.result().predict(data=FRAME).to_numpy() == approx(wanted([ONES, TEMP])[0])


ORDERED = FRAME.assign(size=pd.Categorical(FRAME["size"], [*SIZES, "huge"], ordered=True))


def as_parquet(frame, folder):
    importorskip("pyarrow")
    frame.to_parquet(folder / "f.parquet", row_group_size=7)
    return folder / "f.parquet"


def as_enum(frame, _):
    pl = importorskip("polars")
    return HOLDERS["polars"](frame).with_columns(pl.col("size").cast(pl.Enum([*SIZES, "huge"])))


@pytest.mark.parametrize(
    "hold",
    [
        lambda frame, _: frame,
        lambda frame, _: iter([frame[:2], frame[2:]]),
        lambda frame, _: importorskip("pyarrow").table(frame),
        lambda frame, _: importorskip("dask.dataframe").from_pandas(frame, npartitions=3),
        as_enum,
        lambda frame, _: as_enum(frame, _).lazy(),
        as_parquet,
    ],
)
def test_ordered_categories_keep_their_order(hold, tmp_path):
    slopes = [np.polyfit(TEMP[rows], SOLD[rows], 1)[0] for rows in DUMMIES.T]
    for fitted in (fit, fit_multiple):
        fits = fitted("temp", "sold", by="size", data=hold(ORDERED, tmp_path))
        assert fits.keys.tolist() == SIZES and fits["temp"].estimate == approx(slopes)
        assert fits.for_key("large")["temp"].estimate == approx(slopes[2])
        table = pickle.loads(pickle.dumps(fits)).to_frame("pandas")
        assert table.sort_values("size")["size"].tolist() == SIZES
    within = fit_multiple("temp", "sold", absorb="size", data=hold(ORDERED, tmp_path))
    levels = np.linalg.lstsq(np.c_[DUMMIES, TEMP], SOLD)[0][:3]
    assert within.absorbed_keys.tolist() == SIZES and within.intercepts == approx(levels)


def test_order_beside_other_keys_errors_and_libraries():
    data = ORDERED.assign(half=np.arange(N) // 24)
    fits = fit("temp", "sold", by=["half", "size"], data=data, cov="HC1")
    assert fits.keys.tolist() == [(half, size) for half in (0, 1) for size in SIZES]
    sm = importorskip("statsmodels.api")
    known = sm.OLS(SOLD[24::3], np.c_[ONES, TEMP][24::3]).fit(cov_type="HC1")
    assert fits.slope_stderr[3] == approx(known.bse[1])
    importorskip("polars"), importorskip("pyarrow")
    assert fits.to_frame("polars").sort("half", "size")["size"].to_list() == SIZES * 2
    assert fits.to_frame("pyarrow")["size"].type.ordered
    unordered = data.assign(size=data["size"].cat.as_unordered())
    assert fit("temp", "sold", by="size", data=unordered).keys.tolist() == sorted(SIZES)


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("rows", [{}, {"by": "k"}, {"window": 9}])
def test_other_columns_stand_for_a_models_predictors(library, rows):
    a, b, c, y = np.random.default_rng(0).normal(size=(4, 20))
    columns = {"a": a, "b": b, "c": c, "y": y, "k": np.arange(20) % 2}
    table = importorskip(library).DataFrame(columns)
    model = fit_multiple(["a", "b"], "y", data=table, **rows)
    own = model.for_key(columns["k"]) if "by" in rows else model
    for names, values in [(["c", "b"], np.c_[c, b]), (["b", "a"], np.c_[a, b])]:
        wanted = own.intercept + (own.coef * values).sum(axis=1)
        assert model.predict(names, data=table).to_numpy() == approx(wanted, nan_ok=True)
    with pytest.raises(ValueError, match="X names 1 columns, but the predictors are"):
        model.predict(["c"], data=table)
