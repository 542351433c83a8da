"""Every keyword of every public function and method either has its effect or is refused."""

import inspect
import pickle

import numpy as np
import pytest
from pytest import approx, importorskip

import fastreg
from fastreg import Accumulator, CsvFile, Status, fit, fit_multiple
from fastreg._model.methods import DESCRIPTIONS

N = 40
RNG = np.random.default_rng(4)
X, Y, W = RNG.uniform(1, 9, (3, N))
ROWS = np.arange(N)
TABLE = {"x": X, "y": Y, "z": Y**2, "w": W, "k": ROWS % 2, "c": ROWS // 2 % 8, "on": ROWS**1.1}
DAYS = np.datetime64("2024-01-01") + ROWS.astype("m8[D]")

# Each takes the data and keywords.
FUNCTIONS = {
    "fit": lambda y, **keywords: fit("x", y, **keywords),
    "fit_multiple": lambda y, **keywords: fit_multiple(["x"], y, **keywords),
    "fit_polynomial": lambda y, **keywords: fastreg.fit_polynomial("x", y, 2, **keywords),
    "fit_curve": lambda y, **keywords: fastreg.fit_curve("x", y, "exponential", **keywords),
    "fit_groups": lambda y, by="k", **keywords: fastreg.fit_groups("x", y, by, **keywords),
    "fit_rolling": lambda y, **keywords: fastreg.fit_rolling("x", y, **{"window": 9} | keywords),
    "fit_semi_averages": lambda y, **keywords: fastreg.fit_semi_averages("x", y, **keywords),
    "fit_formula": lambda y, data, **keywords: fastreg.fit_formula(f"{y} ~ x", data, **keywords),
}
MODES = {
    "one": {},
    "axis": {"axis": 0},
    "groups": {"by": "k"},
    "windows": {"window": 9},
    "decay": {"halflife": 9},
    "stream": {},
    "HAC": {"cov": "HAC"},
    "sigma": {"sigma": "w"},
}
# A value that is not the default, for each keyword.
VALUES = {
    "axis": 1,
    "by": "c",
    "window": 7,
    "halflife": 5,
    "on": "on",
    "min_periods": 5,
    "center": True,
    "closed": "left",
    "weights": "w",
    "counts": "c",
    "cov": "HC3",
    "lags": 1,
    "cluster": "c",
    "sigma": 0.5,
    "absorb": "k",
    "intercept": False,
    "per": "week",
}
# These leave the numbers of clean data as they are, and have tests of their own.
OTHERS = {"data", "nan_policy", "workers", "progress", "only", "collinear"}


def keywords_of(name):
    function = fit_multiple if name == "fit_formula" else getattr(fastreg, name)
    parameters = inspect.signature(function).parameters.values()
    return [own.name for own in parameters if own.kind is own.KEYWORD_ONLY or own.name == "window"]


def result_of(name, mode, table=TABLE, **keywords):
    data = iter([table]) if mode == "stream" else table
    y = ["y", "z"] if mode == "axis" and name != "fit_formula" else "y"
    return FUNCTIONS[name](y, data=data, **MODES[mode] | keywords)


def numbers_of(result):
    result = getattr(result, "line", result)
    return pickle.dumps(result.to_dict() if hasattr(result, "to_dict") else repr(result))


def is_supported(name, mode):
    if name == "fit_rolling" and mode in ("stream", "HAC", "decay"):
        return False
    is_loaded = name in ("fit_formula", "fit_semi_averages")
    return set(MODES[mode]) <= {*keywords_of(name)} and not (is_loaded and mode == "stream")


CALLS = [(name, mode) for name in FUNCTIONS for mode in MODES if is_supported(name, mode)]


@pytest.fixture(params=CALLS, ids=map("-".join, CALLS))
def call(request):
    if request.param[0] == "fit_formula":
        importorskip("formulaic")
    return request.param


def test_every_function_is_covered():
    """The keywords of the other lines are tested in results/test_line_estimate.py."""
    others = {f"fit_{name}" for name in DESCRIPTIONS}
    assert {name for name in fastreg.__all__ if name.startswith("fit")} == {*FUNCTIONS, *others}


def test_each_keyword_changes_the_result_or_is_refused(call):
    usual = numbers_of(result_of(*call))
    has_windows = call[0] == "fit_rolling" or call[1] in ("windows", "decay")
    values = VALUES if has_windows else VALUES | {"min_periods": N + 1}
    values = values | {"on": "c"} if call[1] == "HAC" else values
    for keyword in set(keywords_of(call[0])) - OTHERS:
        try:
            changed = numbers_of(result_of(*call, **{keyword: values[keyword]}))
        except (TypeError, ValueError) as error:
            causes = keyword, *MODES[call[1]], "window", "only once", "not in a stream"
            assert any(cause in str(error) for cause in causes), (keyword, error)
        else:
            assert changed != usual, keyword


def test_nan_policy(call):
    table = TABLE | {"y": np.where(ROWS == 20, np.nan, Y)}
    with pytest.raises(ValueError, match="missing value"):
        result_of(*call, table)
    few = {"min_periods": 3} if call[1] == "windows" or call[0] == "fit_rolling" else {}
    omitted, spoiled = (result_of(*call, table, nan_policy=p, **few) for p in ("omit", "propagate"))
    assert numbers_of(omitted) != numbers_of(spoiled)


def test_workers(call, monkeypatch):
    seen, count = set(), fastreg._base.pool.thread_count
    spy = lambda cost, workers: seen.add(workers) or count(cost, workers)  # noqa: E731
    monkeypatch.setattr(fastreg._base.pool, "thread_count", spy)
    result_of(*call, workers=7)
    assert 7 in seen and None not in seen
    with pytest.raises(ValueError, match="workers must be"):
        result_of(*call, workers=0)


def test_progress(call, capsys):
    if "progress" not in keywords_of(call[0]):
        with pytest.raises(TypeError, match="progress"):
            result_of(*call, progress=True)
        return
    with pytest.raises(TypeError, match="progress must be True or False"):
        result_of(*call, progress="no")
    importorskip("tqdm")
    result_of(*call, progress=True)
    assert "/s]" in capsys.readouterr().err


def test_progress_on_plain_arrays(capsys):
    importorskip("tqdm")
    fit(X, Y, progress=True), fit_multiple(np.c_[X], Y, progress=True)
    fastreg.fit_polynomial(X, Y, 2, progress=True)
    assert capsys.readouterr().err.count("1/1") >= 3


@pytest.mark.parametrize("per", ["decade", "day"])
def test_per_needs_times(call, per):
    with pytest.raises(ValueError, match=f"per is '{per}', but neither y nor a predictor"):
        result_of(*call, per=per)
    in_days, in_weeks = (result_of(*call, TABLE | {"x": DAYS}, per=own) for own in ("day", "week"))
    assert numbers_of(in_days) != numbers_of(in_weeks)


def test_per_through_every_other_door():
    for refused in (
        lambda: fit([2000, 2001, 2002], [0, 1, 2], per="decade"),
        lambda: fit(X, Y, per="day"),
        lambda: fit_multiple(np.c_[X], Y, per="week"),
        lambda: fastreg.fit_polynomial(X, Y, 2, per="week"),
        lambda: fit(X, Y, window="5D", on=DAYS, per="week"),
        lambda: Accumulator(per="week").update(X, Y),
    ):
        with pytest.raises(ValueError, match="nor a predictor holds dates"):
            refused()
    total = Accumulator(per="week", nan_policy="omit").update([None], [1.0]).update(DAYS, ROWS)
    assert pickle.loads(pickle.dumps(total)).result().slope == approx(7)
    assert pickle.loads(pickle.dumps(Accumulator())).update(X, Y).n == N


def test_per_on_a_lazy_cube_is_refused_at_once():
    xr, _ = importorskip("xarray"), importorskip("dask.array")
    cube = xr.DataArray(np.c_[Y, W], {"year": ROWS}, ("year", "pixel")).chunk(pixel=1)
    with pytest.raises(ValueError, match="nor a predictor holds dates"):
        fit(cube.year, cube, axis="year", per="decade")


def test_the_settings_of_a_csv_file_are_refused_for_parquet(tmp_path):
    pa, parquet, _ = map(importorskip, ["pyarrow", "pyarrow.parquet", "duckdb"])
    parquet.write_table(pa.table(TABLE), path := tmp_path / "f.parquet")
    with pytest.raises(ValueError, match="are for CSV files"):
        fit("x", "y", data=CsvFile(path, date_format="serial"))


def results(**keywords):
    return {
        "line": fit(X, Y + 3 * X, **keywords),
        "model": fastreg.fit_polynomial(X, Y + 3 * X, 1, **keywords),
        "curve": fastreg.fit_curve(X, Y + 3 * X, "power", **keywords),
    }


each_result = pytest.mark.parametrize("kind", results())
ARGUMENTS = {
    "calibrate": [20.0],
    "coefficient": ["intercept"],
    "confidence_band": [2.0],
    "prediction_band": [2.0],
    "plot": [X, Y],
}
NEEDS = {"plot": "matplotlib", "to_frame": "pandas"}


@each_result
@pytest.mark.parametrize("rows", [{}, {"by": TABLE["k"]}], ids=["one", "many"])
def test_a_level_that_looks_like_alpha_is_refused_by_every_method(kind, rows):
    result = results(**rows)[kind]
    methods = inspect.getmembers(type(result), inspect.isfunction)
    names = [
        n for n, own in methods if "level" in inspect.signature(own).parameters and n[0] != "_"
    ]
    assert len(names) >= 6
    for name in names:
        importorskip(NEEDS.get(name, "numpy"))
        for level in (0.05, 0.1, np.float32(0.1)):
            with pytest.raises(ValueError, match=r"pass level=0\.[89]|for many, call conf_int"):
                getattr(result, name)(*ARGUMENTS.get(name, []), level=level)


@each_result
def test_the_sigma_of_a_new_point_needs_a_fit_with_sigma(kind):
    for keywords in ({}, {"weights": W}):
        result = results(**keywords)[kind]
        for method, value in ((result.prediction_band, 2.0), (result.calibrate, 20.0)):
            with pytest.raises(ValueError, match="for a fit that was given sigma"):
                method(value, sigma=0.5)


@each_result
def test_a_table_of_many_fits_takes_no_level(kind):
    with pytest.raises(ValueError, match="for many, call conf_int"):
        results(by=TABLE["k"])[kind].summary(level=0.9)


@pytest.mark.parametrize("method", ["prediction_band", "calibrate"])
def test_a_fit_with_sigma_refuses_a_new_points_weights(method):
    """They would be read as 1 / σ², so weights=3 for three replicates would depend on y's unit."""
    with pytest.raises(ValueError, match="divided by sqrt"):
        getattr(fit(X, Y, sigma=0.5), method)(2, weights=3)


def test_keywords_that_a_plot_or_the_workings_would_not_use():
    with pytest.raises(ValueError, match="pass x and y, or data, too"):
        fit(X, Y, weights=W).workings(weights=W)
    importorskip("matplotlib")
    line, windows = fit(X, Y, weights=W), fit(X, Y, window=9)
    for refused, message in [
        (lambda: line.plot(X, Y, band=None, level=0.5), "band=None"),
        (lambda: line.plot(X, Y, weights=2), 'for band="prediction"'),
        (lambda: windows.plot(x_on_y=True), "takes no x_on_y"),
        (lambda: windows.plot(digits=5), "takes no digits"),
        (lambda: windows.plot(residuals=True), "takes no residuals"),
        (lambda: windows.plot(marker="s"), "takes no marker"),
        (lambda: line.plot(marker="s"), "need the points"),
    ]:
        with pytest.raises(ValueError, match=message):
            refused()


@pytest.mark.parametrize("keywords", [{"cov": "HC1"}, {"cov": "HAC"}, {"cluster": TABLE["c"]}])
@pytest.mark.parametrize("rows", [{}, {"by": TABLE["k"]}], ids=["one", "many"])
def test_nothing_classical_is_reported_beside_robust_errors(keywords, rows):
    line, classical = fit(X, Y, **keywords, **rows), fit(X, Y, **rows)
    assert np.isnan(line.conf_int().r).all() and np.isfinite(line.conf_int().slope).all()
    for other in (line.x_on_y(), pickle.loads(pickle.dumps(line.x_on_y()))):
        assert other.slope == approx(classical.x_on_y().slope)
        assert np.all(other.status == Status.SWAPPED_VARIABLES)
        assert np.isnan([other.slope_stderr, other.p_value, other.confidence_band(2.0).low]).all()


def test_a_matrix_given_as_cov_is_refused_by_name():
    for refused in [
        lambda: fit(X, Y, cov=np.eye(N)),
        lambda: fit_multiple(X[:, None], Y, cov=np.eye(N)),
        lambda: fastreg.fit_polynomial(X, Y, 2, cov=np.eye(N)),
    ]:
        with pytest.raises(ValueError, match="cov must be one of"):
            refused()
