import numpy as np
import pytest
from pytest import approx

from fastreg import fit, fit_curve, fit_multiple, fit_polynomial, from_sums

plt = pytest.importorskip("matplotlib.pyplot")
X, Y = np.array([2, 4, 5, 8]), np.array([8, 8, 14, 18])
LINE = fit(X, Y)


@pytest.fixture(autouse=True)
def render_and_close():
    yield
    for figure in plt.get_fignums():
        plt.figure(figure).canvas.draw()
    plt.close("all")


def drawn(line):
    points = line.get_xydata()
    return points[np.isfinite(points).all(axis=1)].T


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_points_line_band_and_equation():
    ax = plt.subplots()[1]
    assert LINE.plot(X, Y, ax=ax, band="prediction", level=0.9) is ax
    points, band = ax.collections
    assert points.get_offsets().tolist() == np.c_[X, Y].tolist()
    ((x, y),) = map(drawn, ax.lines)
    assert y == approx(LINE.predict(x)) and (x[0], x[-1]) == (2, 8)
    assert band.get_paths()[0].vertices[:, 1].max() == approx(LINE.prediction_band(8, 0.9).high)
    assert legend(ax) == ["y = 3.38667 + 1.81333·x\nR² = 0.8563", "90% prediction band"]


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
    assert [1, 40] in markers.tolist() and len(markers) < 1000 and ax.get_ylim()[1] > 40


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


def test_names_stay_text():
    pd = pytest.importorskip("pandas")
    x, y = pd.Series(X, name=r"$\bad{$"), pd.Series(Y, name="_cost in $")
    ax = fit(x, y).plot(x, y)
    assert (ax.get_xlabel(), ax.get_ylabel()) == (x.name, y.name)
    assert legend(ax)[0].startswith("_cost in $ = ")


def test_bad_options():
    with pytest.raises(ValueError, match="band must be one of 'confidence', 'prediction'"):
        LINE.plot(X, Y, band="wide")
    with pytest.raises(ValueError, match="xlim must be two values"):
        LINE.plot(X, Y, xlim=3)


def test_a_missing_extra_is_named(python):
    code = "import sys, fastreg; sys.modules['matplotlib'] = None\n"
    done = python(code + "fastreg.fit([1, 2], [1, 3]).plot([1], [1])", check=False)
    assert "ImportError: plotting needs matplotlib: pip install matplotlib" in done.stderr
