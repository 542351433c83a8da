"""What a plot shows of each row: its error bar, its weight, its residual and its marker."""

import numpy as np
import pytest
from figures import drawn, legend, markers, of_kind, segments
from pytest import approx, importorskip

from fastreg import Line, fit, fit_curve, fit_polynomial, fit_semi_averages

plt = importorskip("matplotlib.pyplot")
X, Y = np.array([1.0, 2, 4, 5, 7, 8]), np.array([3.0, 8, 8, 14, 15, 18])
SIGMA, KEY = np.array([0.5, 1, 2, 1, 3, 0.8]), np.array([*"ababab"])
COLUMNS = {"x": X, "y": Y, "s": SIGMA, "k": KEY, "w": np.array([1, 1, 0, 1, 2, 1.0])}
DAYS = np.datetime64("2024-01-01") + X.astype("m8[D]")


def bars(x, y, sigma):
    return np.stack([np.c_[x, y - sigma], np.c_[x, y + sigma]], axis=1)


@pytest.mark.parametrize("library", [None, "pandas", "polars"])
@pytest.mark.parametrize(
    "model",
    [fit, lambda *a, **k: fit_polynomial(*a, 2, **k), lambda *a, **k: fit_curve(*a, "power", **k)],
)
def test_sigma_in_a_table_draws_error_bars(model, library):
    data = importorskip(library).DataFrame(COLUMNS) if library else COLUMNS
    ax = model("x", "y", data=data, sigma="s").plot(data=data)
    assert segments(ax)[0] == approx(bars(X, Y, SIGMA))
    assert r"\chi^2" in legend(ax)[0] and "R^2" not in legend(ax)[0]


def test_the_legend_has_chi_squared_and_the_error_from_sigma():
    (slope, intercept), covariance = np.polyfit(X, Y, 1, w=1 / SIGMA, cov="unscaled")
    chi_squared = np.sum(((Y - intercept - slope * X) / SIGMA) ** 2)
    label = legend(fit(X, Y, sigma=SIGMA).plot(X, Y, sigma=SIGMA))[0]
    assert rf"({slope:.2f} \pm {covariance[0, 0] ** 0.5:.2f})" in label
    assert rf"= {chi_squared:#.3g}\,/\,4$" in label


def test_each_way_of_giving_sigma():
    assert segments(fit(X, Y, sigma=2).plot(X, Y))[0] == approx(bars(X, Y, 2))
    assert segments(fit(X, Y, sigma=np.sqrt).plot(X, Y))[0] == approx(bars(X, Y, X**0.5))
    assert not segments(fit(X, Y, sigma=SIGMA).plot(X, Y))  # A result keeps no rows.
    assert not segments(fit(X, Y, weights=SIGMA).plot(X, Y, weights=SIGMA))
    with pytest.raises(ValueError, match="no weights"):
        fit(X, Y).plot(X, Y, weights=SIGMA)


def test_error_bars_beside_a_prediction_band():
    line = fit("x", "y", data=COLUMNS, sigma="s")
    ax = line.plot(data=COLUMNS, band="prediction", sigma=2)
    assert segments(ax)[0] == approx(bars(X, Y, SIGMA))
    top = ax.collections[-1].get_paths()[0].vertices[:, 1].max()
    assert top == approx(line.prediction_band(8, sigma=2).high)
    with pytest.raises(ValueError, match="needs the sigma of a new point"):
        line.plot(X, Y, band="prediction", sigma=SIGMA)


def test_a_row_whose_sigma_is_missing_is_a_cross():
    sigma = np.where(X == 4, np.nan, SIGMA)
    ax = fit(X, Y, sigma=sigma, nan_policy="omit").plot(X, Y, sigma=sigma)
    assert markers(ax)[0].tolist() == [[4, 8]] and len(segments(ax)[0]) == 5


def test_error_bars_of_groups_series_times_and_incomplete_rows():
    a, b = segments(fit("x", "y", data=COLUMNS, sigma="s", by="k").plot(data=COLUMNS))
    assert np.r_[a, b] == approx(bars(X, Y, SIGMA)[[0, 2, 4, 1, 3, 5]])
    both = np.c_[Y, -Y]
    ax = fit(X, both, axis=0, sigma=SIGMA).plot(X, both, sigma=SIGMA)
    assert segments(ax)[1] == approx(bars(X, -Y, SIGMA))
    ax = fit(Y, DAYS, sigma=12, per="hour").plot(Y, DAYS)
    assert np.diff(segments(ax)[0][:, :, 1]) == approx(1)  # The axis counts days.
    y = np.where(X == 4, np.nan, Y)
    ax = fit(X, y, sigma=SIGMA, nan_policy="omit").plot(X, y, sigma=SIGMA)
    assert segments(ax)[0] == approx(bars(X, Y, SIGMA)[X != 4])


def test_the_legend_has_the_chosen_standard_error():
    sm = importorskip("statsmodels.api")
    known = sm.OLS(Y, sm.add_constant(X)).fit(cov_type="HC3")
    wanted = rf"({known.params[1]:.2f} \pm {known.bse[1]:.2f})"
    assert wanted in legend(fit(X, Y, cov="HC3").plot(X, Y))[0]
    assert "pm" not in "".join(legend(fit(X, 0.1 * X).plot(X, 0.1 * X)))


def test_the_line_of_x_on_y_keeps_its_letters():
    ax = fit(X, Y).x_on_y().plot(Y, X, x_on_y=True)
    assert [label[:4] for label in legend(ax)[:2]] == ["$x =", "$y ="] and ax.get_ylabel() == "x"


def test_axes_carry_units():
    units, xr = importorskip("astropy.units"), importorskip("xarray")
    x, y = X * units.s, Y * units.m
    ax = fit(x, y).plot(x, y)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x (s)", "y (m)")
    assert fit(x, y).plot_residuals(x, y).get_ylabel() == "residual of y (m)"
    assert fit(x, y, window=3).plot().get_ylabel() == "slope (m/s)"
    series = xr.DataArray(Y, {"time": DAYS.astype("M8[ns]")}, name="tas", attrs={"units": "K"})
    ax = fit(series.time, series).plot(series.time, series)
    assert ax.get_ylabel() == "tas (K)" and " K per day" in legend(ax)[0]


@pytest.mark.parametrize("by", [None, "k"])
def test_rows_of_weight_zero_are_crosses(by):
    ax = fit("x", "y", data=COLUMNS, weights="w", by=by).plot(data=COLUMNS, residuals=True)
    crosses, *used = markers(ax)
    assert crosses.tolist() == [[4, 8]] and len(np.concatenate(used)) == 5
    assert 4 not in np.concatenate(segments(ax))[:, :, 0]
    assert legend(ax).count("excluded from the fit") == 1


@pytest.mark.parametrize("degree", [1, 2])
def test_residuals_are_segments_to_the_fit(degree):
    ends = segments(fit_polynomial(X, Y, degree).plot(X, Y, residuals=True))[0]
    assert ends[:, 0] == approx(np.c_[X, Y])
    assert ends[:, 1] == approx(np.c_[X, np.polyval(np.polyfit(X, Y, degree), X)])


def test_a_given_line():
    guess = Line(intercept=1, slope=2)
    ax = guess.plot(X, Y, residuals=True, label="guess")
    assert segments(ax)[0][:, 1] == approx(np.c_[X, 1 + 2 * X])
    assert legend(ax) == [r"guess: $y = 1.00 + 2.00\:x$"]
    x, y = drawn(Line(intercept=0, slope=1).plot(ax=ax).lines[-1])
    assert (x[0], x[-1]) == (1, 8) and y == approx(x)
    assert drawn(guess.plot(xlim=(0, 3)).lines[0])[:, -1].tolist() == [3, 7]
    halves = fit_semi_averages(DAYS, Y)
    assert drawn(halves.plot(DAYS, Y).lines[0])[1][0] == approx(halves.predict(DAYS[0]))
    named = fit_semi_averages("x", "y", data=COLUMNS).plot(data=COLUMNS)
    assert markers(named)[0] == approx(np.c_[X, Y])
    with pytest.raises(ValueError, match="does not know the range of x"):
        guess.plot()


def test_a_fit_without_its_points():
    ax = fit(X, Y).plot()
    assert drawn(ax.lines[0])[0][[0, -1]].tolist() == [1, 8] and not markers(ax)


def test_markers_and_line_styles():
    from matplotlib.markers import MarkerStyle

    groups = fit("x", "y", data=COLUMNS, by="k")
    ax = groups.plot(
        data=COLUMNS,
        marker=["s", "^"],
        linestyle=["-", ":"],
        scatter_kws={"s": 50},
        line_kws={"lw": 3},
    )
    assert [(line.get_linestyle(), line.get_linewidth()) for line in ax.lines] == [
        ("-", 3),
        (":", 3),
    ]
    for points, marker in zip(of_kind(ax, "PathCollection"), "s^", strict=True):
        assert len(points.get_paths()[0]) == len(MarkerStyle(marker).get_path())
        assert points.get_sizes().tolist() == [50]
    assert fit(X, Y, window=3).plot(linestyle="--").lines[0].get_linestyle() == "--"


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"marker": "square"}, "marker"),
        ({"linestyle": "wavy"}, "wavy"),
        ({"marker": "s", "scatter_kws": {"marker": "o"}}, "given twice"),
        ({"marker": []}, "a list of 1"),
    ],
)
def test_a_bad_style_draws_nothing(keywords, message):
    ax = plt.subplots()[1]
    with pytest.raises(ValueError, match=message):
        fit(X, Y).plot(X, Y, ax=ax, **keywords)
    assert not ax.has_data()


def test_too_many_residuals_are_refused():
    x = np.arange(20_001.0)
    with pytest.raises(ValueError, match="use plot_residuals"):
        fit(x, x).plot(x, x, residuals=True)


def test_a_density_only_darkens_toward_its_core():
    """A pale ring would be a radius that is lighter than some larger one."""
    x, y = np.random.default_rng(0).normal(size=(2, 1_000_000))
    ax = fit(x, y).plot(x, y, band=None, line_kws={"visible": False})
    ax.get_legend().remove()
    ax.figure.canvas.draw()
    lightness = np.asarray(ax.figure.canvas.buffer_rgba())[::-1, :, :3].mean(axis=2)
    rows, columns = np.indices(lightness.shape).reshape(2, -1)
    radii = np.hypot(*ax.transData.inverted().transform(np.c_[columns, rows]).T)
    rings = (radii / 0.25).astype(int)
    means = np.bincount(rings, lightness.ravel())[:18] / np.bincount(rings)[:18]
    assert np.all(np.diff(means) > 0)
