"""What earlier releases saved must open, whole. Add samples for a new format; never replace any."""

import json
import pickle
from copy import copy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from figures import segments
from oracle import digits, exact_line
from pytest import approx

import fastreg

SAVED = Path(__file__).parents[1] / "saved"
DAYS = np.datetime64("2024-01-01", "ns") + np.array([0, 1, 3, 4, 8, 9]) * np.timedelta64(1, "D")
X, Y, W = np.array([[1, 2, 4, 5, 7, 11], [3, 1, 4, 1, 5, 9], [1, 2, 1, 3, 1, 2]], float)
COLUMNS = {"day": DAYS, "x": X}


def accumulators():
    return {
        "line": fastreg.Accumulator(per="week").update(DAYS, Y * 1e200, W),
        "multiple": fastreg.Accumulator(nan_policy="omit").update(COLUMNS, Y),
        "empty": fastreg.Accumulator(intercept=False),
    }


def results():
    """Each with a value to predict at."""
    return {
        "line": (fastreg.fit(DAYS, Y, weights=W, per="week"), DAYS[2]),
        "axis": (fastreg.fit(X, np.c_[Y, Y * 1e200], axis=0), 3),
        "groups": (fastreg.fit_groups(DAYS, Y, [*"aabbab"], weights=W), DAYS[2]),
        "rolling": (fastreg.fit_rolling(X, Y, 3), 3),
        "curve": (fastreg.fit_curve(X, Y, "power"), 3),
        "multiple": (fastreg.fit_multiple(COLUMNS, Y), COLUMNS),
        "polynomial": (fastreg.fit_polynomial(X, Y, 2), 3),
    }


def assert_same_result(got, wanted, at):
    assert got.summary() == wanted.summary()
    assert got.predict(at) == approx(wanted.predict(at), rel=1e-13, abs=0, nan_ok=True)
    noise = {"sigma" if wanted.cov == "sigma" else "weights": 2}
    bands = [np.array(result.prediction_band(at, **noise)) for result in (got, wanted)]
    assert bands[0] == approx(bands[1], rel=1e-11, abs=0, nan_ok=True)


@pytest.fixture(scope="module", params=[1, 2, 3])
def version(request):
    return request.param


@pytest.fixture(scope="module")
def pickled(version):
    return pickle.loads((SAVED / f"format-{version}.pickle").read_bytes())


@pytest.mark.parametrize("name", results())
def test_results(pickled, name):
    assert_same_result(pickled["results"][name], *results()[name])


def test_a_plain_line(pickled):
    assert pickled["line"] == fastreg.Line(intercept=1, slope=2)


@pytest.mark.parametrize(
    ("name", "rows"),
    [("line", (DAYS, Y * 2e200)), ("multiple", (COLUMNS, W)), ("empty", (X, Y))],
)
def test_accumulators(version, pickled, name, rows):
    state = json.loads((SAVED / f"format-{version}.json").read_text())[name]
    wanted = accumulators()[name].update(*rows).result()
    for saved in (fastreg.Accumulator.from_dict(state), pickled["accumulators"][name]):
        assert_same_result(saved.update(*rows).result(), wanted, rows[0])


@pytest.fixture(scope="module")
def labelled(version):
    return pickle.loads((SAVED / f"format-{version}-labelled.pickle").read_bytes())


def test_many_fits_on_64_bit_integers(labelled):
    fits, x = labelled["nanoseconds"], 1_700_000_000_000_000_000 + X.astype(int)
    for k, y in enumerate([Y, Y * 1e200]):
        true = exact_line(x, y)
        assert digits(fits.intercept[k], true.intercept) >= 14
        assert digits(fits.predict(x[0])[k], true.intercept + true.slope * int(x[0])) >= 14


def test_names_and_dimensions(labelled):
    with pytest.raises(ValueError, match="has no column 'a'"):
        labelled["named"].predict({"b": Y})
    rows = labelled["rows of groups"]
    assert rows.to_dict()["keys"].tolist() == ["b", "a", "b"] and rows.for_key("a").n == 3
    xarray = pytest.importorskip("xarray")
    fitted_values = labelled["cube"].predict(xarray.DataArray([1.0, 2.0], dims="t"))
    assert (fitted_values.dims, fitted_values.pixel.values.tolist()) == (("t", "pixel"), [10, 20])


def returned_values():
    line, many = fastreg.fit(X, Y), fastreg.fit(X, np.c_[Y, W], axis=0)
    model, curve = fastreg.fit_multiple({"a": X, "b": W}, Y), fastreg.fit_curve(X, Y, "power")
    return {
        "line intervals": line.conf_int(),
        "many intervals": many.conf_int(),
        "band": line.confidence_band(X),
        "anova": line.anova(),
        "calibration": line.calibrate(4.0),
        "summary": line.summary(),
        "workings": line.workings(),
        "overview": many.summary(),
        "model intervals": model.conf_int(),
        "model anova": model.anova(),
        "model summary": model.summary(),
        "curve intervals": curve.conf_int(),
        "curve summary": curve.summary(),
    }


def awkward_models():
    """Each with values to predict at."""
    gap, wide = np.r_[Y[1:], np.nan], np.c_[X, W * 1e200]
    return {
        "tiny x": (fastreg.fit_polynomial(X * 1e-200, Y, 2), X * 1e-200),
        "dates": (fastreg.fit_polynomial(DAYS, Y, 2, weights=W * 1e-200, per="week"), DAYS),
        "origin": (fastreg.fit_multiple(wide, Y, intercept=False), wide),
        "failed": (fastreg.fit_polynomial(X, gap, 2, nan_policy="propagate"), X),
        "leja": (fastreg.fit_polynomial(np.arange(12.0), np.r_[Y, W], 7), X),
        "transforms": (fastreg.fit_curve(X, Y, fastreg.Transforms(x=np.sqrt)), X),
    }


@pytest.fixture(scope="module")
def returned(version):
    return pickle.loads((SAVED / f"format-{version}-returned.pickle").read_bytes())


def numbers_in(value):
    return np.hstack([*map(numbers_in, value)]) if isinstance(value, tuple) else np.ravel(value)


@pytest.mark.parametrize("name", returned_values())
def test_what_a_result_returned(version, returned, name):
    got, wanted = returned["returned"][name], returned_values()[name]
    assert type(got) is type(wanted) is getattr(fastreg, type(got).__name__)
    if isinstance(got, str):
        if version < 3:  # whose samples do not end by naming their errors
            wanted = fastreg.Report.of(*wanted._blocks[: -2 if name == "workings" else -1])
        assert (got, got._repr_html_()) == (wanted, wanted._repr_html_())
    else:
        assert numbers_in(got) == approx(numbers_in(wanted), rel=1e-12, abs=0)


@pytest.mark.parametrize("name", awkward_models())
def test_awkward_models_open_and_are_saved_again(returned, name):
    wanted, at = awkward_models()[name]
    for got in (returned["models"][name], pickle.loads(pickle.dumps(returned["models"][name]))):
        assert_same_result(got, wanted, at)
        assert not got.extrapolates(at).any()
        for field in ("t_statistics", "full_covariance") if name != "transforms" else ():
            assert getattr(got, field) == approx(
                getattr(wanted, field), rel=1e-11, abs=0, nan_ok=True
            )


def many_models():
    ys, by = np.c_[Y, W], [*"aaabbb"]
    return {
        "groups": (fastreg.fit_multiple({"day": DAYS}, ys, by=by), {"day": DAYS[2]}),
        "series": (fastreg.fit_polynomial(X, np.tile(ys, 5), 2, axis=0, weights=W), 3),
        "curves": (fastreg.fit_curve(X, Y, "power", by=by), 3),
    }


@pytest.mark.parametrize("name", many_models())
def test_many_models(name):
    saved = pickle.loads((SAVED / "format-2-many.pickle").read_bytes())
    assert_same_result(saved[name], *many_models()[name])


def with_decay():
    return {
        "lines": (fastreg.fit(X, Y, halflife=2, by=[*"ababab"]), 3),
        "line": (fastreg.fit(DAYS, Y, halflife="2D", weights=W)[-1], DAYS[2]),
        "models": (fastreg.fit_multiple(COLUMNS, Y, halflife=4), COLUMNS),
    }


def test_decay():
    saved = pickle.loads((SAVED / "format-2-decay.pickle").read_bytes())
    for name, (wanted, at) in with_decay().items():
        assert_same_result(saved[name], wanted, at)
    total = saved["accumulator"].update(DAYS[4:], Y[4:], W[4:])
    wanted = fastreg.Accumulator(halflife="2D").update(DAYS, Y, W)
    assert_same_result(total.result(), wanted.result(), DAYS[2])


def with_errors():
    pairs, labels = [*"aabbcc"], {"x": X, "kind": [*"pqqppq"]}
    return {
        "lines": (fastreg.fit(X, np.c_[Y, W], axis=0, cov="HAC", lags=1), 3),
        "curve": (fastreg.fit_curve(X, Y, "power", cluster=pairs), 3),
        "known": (fastreg.fit_polynomial(DAYS, Y, 2, sigma=W), DAYS[2]),
        "factor": (fastreg.fit_multiple(labels, Y, cov="HC3"), labels),
        "absorbed": (fastreg.fit_multiple({"x": X}, Y, absorb=pairs), {"x": 3, "key": "b"}),
    }


def test_errors_factors_and_absorbed_keys():
    saved = pickle.loads((SAVED / "format-2-errors.pickle").read_bytes())
    for name, (wanted, at) in with_errors().items():
        assert_same_result(saved[name], wanted, at)
    total = saved["accumulator"].update({"x": X[3:], "kind": [*"ppq"]}, Y[3:])
    assert total.result().coef == approx(saved["factor"].coef, rel=1e-13)


def test_a_formula():
    pytest.importorskip("formulaic")
    saved = pickle.loads((SAVED / "format-2-errors.pickle").read_bytes())["formula"]
    table = {"x": X, "k": W, "y": Y}
    assert_same_result(saved, fastreg.fit_formula("y ~ scale(x) + C(k)", table), {"x": 3, "k": 2})


def test_formulas_that_are_now_refused_predict_as_they_did():
    """Each is saved with the heights that it gave for this table when it was fitted."""
    pytest.importorskip("formulaic")
    table = {"x": X, "w": W, "y": Y, "day": DAYS, "k": [*"ababab"]}
    saved = pickle.loads((SAVED / "format-2-formulas.pickle").read_bytes())
    assert {"y ~ x + x**2", "y ~ lag(x), by k", "y ~ I(x - x.mean())", "y ~ day"} <= saved.keys()
    for name, (model, fitted_values) in saved.items():
        for opened in (model, pickle.loads(pickle.dumps(model))):
            assert opened.predict(table) == approx(fitted_values, rel=1e-13, nan_ok=True), name


def test_format_2_has_a_likelihood_only_if_sigma_was_one_number():
    saved = pickle.loads((SAVED / "format-2-options.pickle").read_bytes())
    line, model = fastreg.fit(X, Y, sigma=2), fastreg.fit_polynomial(X, Y, 2, sigma=2)
    assert saved["line, one sigma"].log_likelihood == approx(line.log_likelihood, rel=1e-14)
    assert saved["model, one sigma"].log_likelihood == approx(model.log_likelihood, rel=1e-14)
    assert np.isnan(saved["line, each sigma"].log_likelihood)
    assert saved["line, each sigma"].slope_stderr == approx(fastreg.fit(X, Y, sigma=W).slope_stderr)
    assert saved["curve, one sigma"].predict(X) == approx(
        fastreg.fit_curve(X, Y, "logarithmic", sigma=2).predict(X), rel=1e-13
    )


def test_an_accumulator_of_format_2_goes_on_without_the_per_that_it_ignored():
    saved = pickle.loads((SAVED / "format-2-options.pickle").read_bytes())
    total = saved["accumulator of numbers, per year"].update(X[3:], Y[3:])
    assert total.result().slope == approx(fastreg.fit(X, Y).slope, rel=1e-14)
    assert saved["empty accumulator"].update(X, Y).result().slope == fastreg.fit(X, Y).slope


def new_in_format_3():
    vast = np.r_[Y[1:], 1e37]
    return {
        "sigma": (fastreg.fit(X, np.c_[Y, W], axis=0, sigma=W), 3),
        "swapped": (fastreg.fit(X, Y, cov="HC1").x_on_y(), 3),
        "lost digits": (fastreg.fit_multiple(np.c_[X, X == 11], vast), [3, 0]),
    }


@pytest.mark.parametrize("name", new_in_format_3())
def test_likelihoods_and_statuses(name):
    got = pickle.loads((SAVED / "format-3-new.pickle").read_bytes())[name]
    wanted, at = new_in_format_3()[name]
    assert got.summary() == wanted.summary() and np.all(got.status == wanted.status)
    assert got.predict(at) == approx(wanted.predict(at), rel=1e-13, nan_ok=True)
    assert got.log_likelihood == approx(wanted.log_likelihood, rel=1e-13, nan_ok=True)


def compact_models():
    """Many models are saved without the numbers that can be derived or are 0."""
    keywords = {"window": 5, "min_periods": 4}
    return {
        "plain": fastreg.fit_multiple(np.c_[X, W], Y, **keywords),
        "with low halves": fastreg.fit_multiple(np.c_[X, W] + 1e9, Y, **keywords),
        "only models": fastreg.fit_multiple(np.c_[X, W], Y, **keywords, only="coef"),
        "only lines": fastreg.fit(X, Y, **keywords, only=["slope", "predict"]),
    }


def test_compact_models_and_results_with_only():
    got, wanted = pickle.loads((SAVED / "format-3-compact.pickle").read_bytes()), compact_models()
    assert_same_result(got["plain"], wanted["plain"], np.c_[X, W])
    assert_same_result(got["with low halves"], wanted["with low halves"], np.c_[X, W] + 1e9)
    assert got["only models"].coef[3:] == approx(wanted["plain"].coef[3:], rel=1e-13)
    assert got["only lines"].predict(X)[3:] == approx(wanted["only lines"].predict(X)[3:], 1e-13)
    with pytest.raises(ValueError, match="only="):
        _ = got["only lines"].intercept


def other_lines():
    ys, by = np.c_[Y, W], [*"ababab"]
    return {
        "theil_sen": (fastreg.fit_theil_sen(DAYS, ys, by=by, per="week", level=0.9), DAYS[2]),
        "passing_bablok": (fastreg.fit_passing_bablok(X, Y), 3),
        "huber": (fastreg.fit_huber(X, ys, 2, axis=0), 3),
        "deming": (fastreg.fit_deming(X, Y, 4), 3),
        "york": (fastreg.fit_york(X, Y, W, 2, 0.5), 3),
        "AR1 lines": (fastreg.fit(X, ys, axis=0, cov="AR1"), 3),
        "AR1 model": (fastreg.fit_polynomial(X, X**3, 2, cov="AR1", weights=W), 3),
    }


@pytest.mark.parametrize("name", other_lines())
def test_other_lines_and_ar1_errors(name):
    got = pickle.loads((SAVED / "format-3-other-lines.pickle").read_bytes())[name]
    wanted, at = other_lines()[name]
    assert got.summary() == wanted.summary()
    assert got.predict(at) == approx(wanted.predict(at), rel=1e-13)
    intervals = [numbers_in(own.conf_int(0.6)) for own in (got, wanted)]
    assert intervals[0] == approx(intervals[1], rel=1e-12, nan_ok=True)


def fits_on_positions():
    cubic = {"window": 5, "center": True, "only": "derivative"}
    return {
        "one": fastreg.fit(None, Y),
        "windows by key": fastreg.fit(None, Y, window=2, by=[*"ababab"], closed="left"),
        "slopes": fastreg.fit(None, Y, window=3, only=["slope", "derivative"]),
        "derivatives": fastreg.fit_polynomial(None, Y, 3, **cubic),
    }


def live_windows():
    return {
        "trend": (fastreg.Accumulator(window=4).update(None, Y).update(None, 2.0), (None, 6.0)),
        "dates": (fastreg.Accumulator(window=4).update(DAYS, Y, W), (DAYS[-1], 6.0, 2.0)),
        "multiple": (fastreg.Accumulator(window=5).update(np.c_[X, W], Y), ([1.0, 7.0], 6.0)),
    }


def test_fits_on_positions_and_live_windows():
    saved = pickle.loads((SAVED / "format-3-windows.pickle").read_bytes())
    for name, wanted in fits_on_positions().items():
        assert saved[name].derivative() == approx(wanted.derivative(), rel=1e-13, nan_ok=True)
    for name, (wanted, row) in live_windows().items():
        for total in (
            saved[name],
            fastreg.Accumulator.from_dict(json.loads(saved[f"{name} text"])),
        ):
            assert total.to_dict() == wanted.to_dict()
            assert total.update(*row).result().sse == approx(copy(wanted).update(*row).result().sse)


def panels():
    rows = np.arange(25)
    table = {"x": np.sin(rows), "y": np.cos(rows * rows), "c": rows % 4 * 2.0, "g": rows % 2}
    table |= {"a": rows % 4 + 9 * (rows == 24), "b": rows // 5, "k": [*"pq" * 10, *"rqqqq"]}
    fit = partial(fastreg.fit_multiple, y="y", data=table)
    return table, {
        "two keys": fit(["x", "c"], absorb=["a", "b"], collinear="drop", cluster="b"),
        "groups": fit(["x"], absorb=["a", "b"], by="g", counts="b"),
        "absent level": fit(["x", "k"], by="g"),
        "over times": fit(["x"], absorb="a", cov="HAC", on="b"),
    }


def test_panels_and_a_hypothesis():
    saved, (table, fits) = pickle.loads((SAVED / "format-3-panels.pickle").read_bytes()), panels()
    for name, wanted in fits.items():
        assert saved[name].summary() == wanted.summary()
        assert saved[name].predict(data=table) == approx(wanted.predict(data=table), nan_ok=True)
        assert saved[name].dropped.tolist() == wanted.dropped.tolist()
    got, wanted = saved["test"], fits["over times"].test("2 * x = 1")
    assert (*got, got.estimate, got.stderr) == approx((*wanted, wanted.estimate, wanted.stderr))


def comparison():
    fits = {"line": fastreg.fit(X, Y), "bend": fastreg.fit_polynomial(X, Y, 2)}
    return fastreg.compare(fits, labels={"x": "dose"})


def test_a_comparison():
    got, wanted = pickle.loads((SAVED / "format-3-comparison.pickle").read_bytes()), comparison()
    assert (got, got.to_latex(booktabs=True)) == (wanted, wanted.to_latex(booktabs=True))
    pyplot = pytest.importorskip("matplotlib.pyplot")
    assert segments(got.plot())[1] == approx(segments(wanted.plot())[1], rel=1e-12)
    pyplot.close("all")


def test_lags_within_keys_and_the_types_of_keys():
    pytest.importorskip("formulaic")
    polars = pytest.importorskip("polars")
    saved = pickle.loads((SAVED / "format-3-tables.pickle").read_bytes())
    table = {"x": X, "y": Y, "k": [*"ababab"]}
    assert np.isnan(saved["lags"].predict(table)).tolist() == [True] * 2 + [False] * 4
    assert saved["keys"].to_frame("polars").schema["k"] == polars.Enum(["b", "a"])


def test_nothing_that_is_saved_names_a_private_module():
    everything = results(), accumulators(), returned_values(), many_models(), fastreg.Status.OK
    more = comparison(), with_decay(), with_errors(), compact_models(), other_lines(), panels()
    assert b"fastreg." not in pickle.dumps((everything, more))


def test_a_private_name_opens_before_fastreg_is_imported(python):
    path = str(SAVED / "format-1-returned.pickle")
    python(f"import pathlib, pickle; pickle.loads(pathlib.Path({path!r}).read_bytes())")
