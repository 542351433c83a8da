import numpy as np
import pytest
from figures import drawn, legend
from pytest import approx

from fastreg import fit, fit_curve, fit_formula, fit_multiple, fit_polynomial, from_sums

plt = pytest.importorskip("matplotlib.pyplot")
X, Y = np.array([2, 4, 5, 8]), np.array([8, 8, 14, 18])
LINE = fit(X, Y)
LABEL, ERROR_KEY = "$y = 3.39 + (1.81 \\pm 0.53)\\:x$\n$R^2 = 0.856$", "The ± is one standard error"


def test_points_line_band_and_equation():
    ax = plt.subplots()[1]
    assert LINE.plot(X, Y, ax=ax, band="prediction", level=0.9) is ax
    points, band = ax.collections
    assert points.get_offsets().tolist() == np.c_[X, Y].tolist()
    ((x, y),) = map(drawn, ax.lines)
    assert y == approx(LINE.predict(x)) and (x[0], x[-1]) == (2, 8)
    assert band.get_paths()[0].vertices[:, 1].max() == approx(LINE.prediction_band(8, 0.9).high)
    assert legend(ax) == [LABEL, "90% prediction band", ERROR_KEY]


def test_dashed_where_it_extrapolates():
    solid, dashed = LINE.plot(X, Y, xlim=(0, 11)).lines
    assert drawn(solid)[0][[0, -1]].tolist() == [2, 8]
    x = drawn(dashed)[0]
    assert dashed.get_linestyle() == "--" and {0, 2, 8, 11} <= set(x) and not any((x > 2) & (x < 8))
    assert len(from_sums(4, 19, 48, 109, 262, 648).plot(X, Y, xlim=(0, 11)).lines) == 1


def test_the_other_line():
    x, y = drawn(LINE.plot(X, Y, x_on_y=True, band=None).lines[1])
    assert x == approx(LINE.x_on_y().predict(y))


@pytest.mark.parametrize("unit", ["D", "ns"])
def test_dates_get_a_time_axis(unit):
    days = (np.datetime64("2024-01-01") + (30 * X).astype("m8[D]")).astype(f"M8[{unit}]")
    ax = fit(days, Y).plot(days, Y, x_on_y=True)
    ax.figure.canvas.draw()
    assert "May" in [label.get_text() for label in ax.get_xticklabels()]
    assert ax.collections[0].get_offsets()[0, 0] == approx(ax.convert_xunits(days[0]))
    assert len(ax.lines) == 2


def test_curves_are_drawn_in_the_original_units():
    curve = fit_curve(X, Y, "exponential")
    x, y = drawn(curve.plot(X, Y).lines[0])
    assert y == approx(curve.a * np.exp(curve.b * x))


def test_polynomial():
    model = fit_polynomial(X, Y, 2)
    x, y = drawn(model.plot(X, Y, band="prediction").lines[0])
    assert y == approx(model.predict(x))


def test_residuals_of_several_predictors_are_against_the_fitted_values():
    matrix = np.c_[X, X % 2]
    model = fit_multiple(matrix, Y)
    shown = model.plot_residuals(matrix, Y).collections[0].get_offsets()
    assert np.asarray(shown) == approx(np.c_[model.predict(matrix), model.residuals(matrix, Y)])
    with pytest.raises(ValueError, match="use plot_residuals"):
        model.plot(matrix, Y)


@pytest.mark.parametrize("result", [LINE, fit_curve(X, Y, "power"), fit_polynomial(X, Y, 2)])
def test_residual_plot(result):
    shown = result.plot_residuals([*X, 9], [*Y, np.nan]).collections[0].get_offsets()
    assert np.asarray(shown) == approx(np.c_[X, Y - result.predict(X)])


def test_many_points_are_a_density_with_outliers_marked():
    x, y = np.random.default_rng(0).normal(size=(2, 200_000))
    x[77], y[77] = 1, 40
    ax = fit(x, y).plot(x, y)
    markers = ax.collections[1].get_offsets()
    assert ax.collections[0].get_array().sum() == 200_000
    assert [1, 40] in markers.tolist() and len(markers) < 2500 and ax.get_ylim()[1] > 40


def test_a_density_is_binned_as_it_is_shown():
    x, y = np.exp(np.random.default_rng(0).normal(0, 3, (2, 50_000)))
    edges = fit(x, y).plot(x, y, xlim=(0, 4)).collections[0].get_coordinates()[0, :, 0]
    assert edges[-1] <= 4
    ax = plt.subplots(subplot_kw={"xscale": "log", "yscale": "log"})[1]
    assert fit_curve(x, y, "power").plot(x, y, ax=ax).collections[0].get_array().max() < 50


def test_a_curve_is_drawn_only_where_it_is_defined():
    assert drawn(fit_curve(X, Y, "power").plot(X, Y, xlim=(-1, 10)).lines[1])[0].min() > 0
    x = [-2, -1, 1, 2]
    assert 0 not in drawn(fit_curve(x, Y, "reciprocal").plot(x, Y).lines[0])[0]


def glyphs(ax):
    """Of each legend entry, as Matplotlib will set them; and those that are italic."""
    from matplotlib.mathtext import MathTextParser

    lines = [line for label in legend(ax) for line in label.splitlines()]
    parsed = [glyph for line in lines for glyph in MathTextParser("path").parse(line).glyphs]
    italic = [chr(glyph[2]) for glyph in parsed if "Oblique" in glyph[0].postscript_name]
    return "".join(chr(glyph[2]) for glyph in parsed), "".join(italic)


@pytest.mark.parametrize("name", [r"$\bad{$", "_cost in $", "a_b^2", "$x$", "dir\\", r"\$ 5%"])
def test_names_stay_text(name):
    data = {name: X, f"{name}!": Y, "key": [name] * 4}
    for fitted in (fit, lambda *a, **k: fit_curve(*a, "power", **k)):
        ax = fitted(name, f"{name}!", data=data).plot(data=data, band=None)
        assert (ax.get_xlabel(), ax.get_ylabel()) == (name, f"{name}!")
        shown, italic = glyphs(ax)
        assert shown.count(name) == 2 and italic == "R"
    ax = fit(name, f"{name}!", data=data, by="key").plot(data=data, label=name, band=None)
    assert glyphs(ax)[0].count(name) == 2 and ax.legend().get_texts()


def test_a_second_plot_keeps_the_first_and_takes_the_next_colour():
    ax = plt.subplots()[1]
    ax.set(prop_cycle=plt.cycler(color=["red", "green", "blue"]), xlabel="mine")
    ax.plot([2], [8], label="own")
    LINE.plot(X, Y, ax=ax, label="first")
    fit(X, 2 * Y).plot(X, 2 * Y, ax=ax, digits=5)
    LINE.plot(X, Y, ax=ax, color="black")
    assert [line.get_color() for line in ax.lines] == ["red", "green", "blue", "black"]
    assert tuple(ax.collections[2].get_facecolor()[0, :3]) == (0, 0, 1)
    own, first, second, _, band, _ = legend(ax)
    assert (own, band, ax.get_xlabel()) == ("own", "95% confidence band", "mine")
    assert first.startswith("first: $y = 3.39") and r"6.7733 + (3.6267 \pm 1.0505)" in second


RNG = np.random.default_rng(0)
DAYS = np.arange("2020-01-01", "2024-01-01", 10, dtype="M8[D]")
T = np.arange(len(DAYS)) * 10 / 365.25
CLOUD = {
    "a long name for the dose (mg/kg)": RNG.uniform(0, 1, len(T)),
    "a long name for what it does (mmol/L)": RNG.uniform(1, 2, len(T)),
    "day": DAYS,
    "ward": np.arange(len(T)) % 8,
    "site": np.resize(["north", "south", "east"], len(T)),
}
DOSE, EFFECT, *_ = CLOUD


@pytest.mark.parametrize(("width", "panels"), [(3.3, 1), (7, 2)])
@pytest.mark.parametrize(
    "result",
    [
        fit(DOSE, EFFECT, data=CLOUD),
        fit_curve("day", EFFECT, "exponential", data=CLOUD),
        fit_polynomial(DOSE, EFFECT, 5, data=CLOUD),
        fit(DOSE, EFFECT, data=CLOUD, by="site"),
        fit("day", EFFECT, data=CLOUD, by="ward", per="year"),
    ],
)
def test_the_legend_is_off_the_points_and_out_of_the_layout(result, width, panels):
    figure, axes = plt.subplots(1, panels, figsize=(width, 2.6), layout="constrained")
    for ax in np.ravel(axes):
        result.plot(data=CLOUD, ax=ax)
    figure.canvas.draw()
    for ax in np.ravel(axes):
        box, frame = ax.get_legend().get_window_extent(), ax.get_window_extent()
        assert (
            frame.width > 0.7 * figure.bbox.width / panels
            and frame.count_contains(box.corners()) == 4
        )
        points = np.concatenate([drawn.get_offsets() for drawn in ax.collections[::2]])
        assert len(points) == len(T) and not box.count_contains(ax.transData.transform(points))


def test_over_dates_the_rate_and_the_first_value():
    def label(function, y, *extra):
        return legend(function(DAYS, y, *extra, per="year").plot(DAYS, y))[0].split("\n")[:2]

    assert label(fit, 310 - 1.5 * T) == ["$y = 310$ on 2020-01-01", "${-}1.50$ per year"]
    assert label(fit_curve, 20 * 1.07**T, "exponential")[1] == "${+}7.00$% per year"
    growth = label(fit_curve, 20 * 9.0**T, "exponential")
    assert growth == ["$y = 20.0$ on 2020-01-01", r"${\times}9.00$ per year"]
    bend = label(fit_polynomial, 5 + 2 * T - 3 * T**2, 2)
    assert bend == [r"$y = 5.00 + 2.00\:t - 3.00\:t{}^{2}$", "$t$ in years since 2020-01-01"]
    ax = fit(2000 + T, 310 + 1.5 * T).plot(2000 + T, 310 + 1.5 * T)
    assert legend(ax)[0].startswith(r"$y = 310 + 1.50\:(x - 2000)$")


def test_another_calendar():
    dates = [pytest.importorskip("cftime").Datetime360Day(1850 + k, 7, 1) for k in X]
    ax = fit(dates, Y, per="year").plot(dates, Y)
    assert drawn(ax.lines[0])[0][[0, -1]] == approx([1852.5, 1858.5])
    assert "on 1852-07-01\n${+}(1.81 \\pm 0.53)$ per year" in legend(ax)[0]


def test_a_weighted_fit_has_standardised_residuals():
    sm, root = pytest.importorskip("statsmodels.api"), 1 / X
    known = sm.OLS(Y * root, np.c_[root, X * root]).fit().get_influence()
    data = {"x": X, "y": Y, "w": root**2}
    for ax in (
        fit(X, Y, weights=lambda x: x**-2).plot_residuals(X, Y),
        fit(X, Y, weights=root**2).plot_residuals(X, Y, weights=root**2),
        fit_polynomial("x", "y", 1, data=data, weights="w").plot_residuals(data=data),
    ):
        shown = np.asarray(ax.collections[0].get_offsets())
        assert shown[:, 1] == approx(known.resid_studentized_internal)
        assert ax.get_ylabel() == "standardised residual"
    assert fit(X, Y, weights=X).plot_residuals(X, Y).get_ylabel() == "residual of y"


def test_windows_plot_their_coefficients_over_time():
    stats = pytest.importorskip("scipy.stats")
    last = stats.linregress(CLOUD[DOSE][-30:], CLOUD[EFFECT][-30:])
    ax = fit(DOSE, EFFECT, data=CLOUD, window="300D", on="day").plot(data=CLOUD)
    x, y = drawn(ax.lines[0])
    assert (x[-1], y[-1]) == approx((ax.convert_xunits(DAYS[-1]), last.slope))
    edge = ax.collections[0].get_paths()[0].vertices
    high = last.slope + stats.t.ppf(0.975, 28) * last.stderr
    assert edge[edge[:, 0] == x[-1], 1].max() == approx(high) and ax.get_xlabel() == "day"
    ax = fit_multiple({"a": T, "b": CLOUD[DOSE]}, CLOUD[EFFECT], halflife=20).plot()
    assert legend(ax) == ["a", "b", "95% confidence band"] and ax.get_xlabel() == "row"
    keyed = fit(DOSE, EFFECT, data=CLOUD, window=9, by="site")
    ax = keyed.plot(data=CLOUD, terms="intercept", on="day")
    south = np.polyfit(CLOUD[DOSE][1::3][-9:], CLOUD[EFFECT][1::3][-9:], 1)[1]
    assert legend(ax)[:3] == ["east", "north", "south"] and drawn(ax.lines[2])[1][-1] == approx(
        south
    )
    with pytest.raises(TypeError, match="each key has its own windows"):
        keyed.plot()


def test_windows_of_a_frame_use_its_index_and_its_names():
    frame = pytest.importorskip("pandas").DataFrame({"p": T**2, "q": -T}, DAYS)
    ax = fit(T, frame, window=5).plot()
    assert legend(ax)[:2] == ["p", "q"] and drawn(ax.lines[1])[1] == approx(-1)
    assert drawn(ax.lines[1])[0][0] == approx(ax.convert_xunits(DAYS[4]))


def test_a_few_groups_or_series_plot_together():
    fits = fit(DOSE, EFFECT, data=CLOUD, by="site")
    x, y = CLOUD[DOSE], CLOUD[EFFECT]
    for ax in (fits[1:].plot(data=CLOUD), fits[1:].plot(x, y, by=CLOUD["site"])):
        assert [label.split(":")[0] for label in legend(ax)[:2]] == ["north", "south"]
        across, up = drawn(ax.lines[1])
        assert up == approx(np.polyval(np.polyfit(x[1::3], y[1::3], 1), across))
        assert np.asarray(ax.collections[2].get_offsets()) == approx(np.c_[x, y][1::3])
    ax = fit(X, np.c_[Y, -Y], axis=0).plot(X, np.c_[Y, -Y], color=["red", "blue"])
    assert ax.collections[2].get_offsets()[:, 1].tolist() == (-Y).tolist()
    assert "b: no fit" in legend(fit(X, Y, by=[*"aaab"]).plot(X, Y, by=[*"aaab"]))
    with pytest.raises(ValueError, match="up to 10 fits together, but these are 11"):
        fit(T, T, by=np.arange(len(T)) % 11).plot(T, T)


def test_tables_in_another_order_and_one_group_of_them():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(CLOUD)
    moving = fit(DOSE, EFFECT, data=frame, by="site", window="400D", on="day")
    straight, shuffled = (moving.plot(data=own) for own in (frame, frame.sort_values(DOSE)))
    assert drawn(shuffled.lines[1]).tolist() == drawn(straight.lines[1]).tolist()
    north = fit(DOSE, EFFECT, data=frame, by="site").for_key("north")
    for ax in (north.plot(data=frame), north.plot_residuals(data=frame)):
        assert ax.collections[0].get_offsets()[:, 0].tolist() == CLOUD[DOSE][::3].tolist()
    months = pd.DataFrame({"y": Y}, pd.date_range("2020", periods=4, freq="MS", name="t"))
    with pytest.raises(ValueError, match="x_compat=True"):
        fit("t", "y", data=months).plot(data=months, ax=months.plot(ax=plt.subplots()[1]))
    ax = fit("t", "y", data=months).plot(data=months, ax=months.plot(x_compat=True))
    assert legend(ax)[0] == "y" and drawn(ax.lines[1])[0][0] == drawn(ax.lines[0])[0][0]


def test_a_formula_of_one_column_and_a_legend_made_by_hand():
    pytest.importorskip("formulaic")
    data, ax = {"y": X, "a_very_long_name": Y}, plt.subplots()[1]
    ax.legend(ax.plot([2], [8]), ["by hand"])
    for _ in range(2):
        fit_formula("a_very_long_name ~ y", data).plot(data=data, ax=ax, band=None)
    ax.lines[1].set_label("renamed")
    LINE.plot(X, Y, ax=ax, band=None)
    assert legend(ax) == ["by hand", "renamed", LABEL, LABEL, ERROR_KEY]


def test_bad_options():
    with pytest.raises(ValueError, match="band must be one of 'confidence', 'prediction'"):
        LINE.plot(X, Y, band="wide")
    with pytest.raises(ValueError, match="xlim must be two values"):
        LINE.plot(X, Y, xlim=3)


def test_a_missing_extra_is_named(python):
    code = "import sys, fastreg; sys.modules['matplotlib'] = None\n"
    done = python(code + "fastreg.fit([1, 2], [1, 3]).plot([1], [1])", check=False)
    assert "ImportError: plotting needs matplotlib: pip install matplotlib" in done.stderr


def test_a_subnormal_factor_is_set_as_a_power_of_e():
    logs = np.arange(20.0, 25)
    x, y = np.exp(logs), np.exp(-744 + 36 * logs)
    assert "e^{-744.000}" in legend(fit_curve(x, y, "power").plot(x, y))[0]
