"""The plot of a comparison."""

import numpy as np
import pytest
from figures import legend, segments
from pytest import approx, importorskip

from fastreg import compare, fit, fit_multiple

A, B, NOISE = np.random.default_rng(0).normal(size=(3, 60))
DATA = {"a": A, "b": B, "y": 1 + A + 0.3 * B + NOISE, "firm": np.arange(60) % 12}
FITS = {
    "short": fit("a", "y", data=DATA),
    "long": fit_multiple(["a", "b"], "y", data=DATA, cluster="firm"),
}


def rows(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_intervals_against_statsmodels():
    sm = importorskip("statsmodels.api")
    short = sm.OLS(DATA["y"], sm.add_constant(A)).fit()
    long = sm.OLS(DATA["y"], sm.add_constant(np.c_[A, B])).fit(
        cov_type="cluster", cov_kwds={"groups": DATA["firm"]}, use_t=True
    )
    ax = compare(FITS).plot(level=0.9)
    for bars, known in zip(segments(ax), (short, long), strict=True):
        assert bars[:, :, 0] == approx(known.conf_int(0.1)[1:])
    assert rows(ax) == ["a", "b"] and legend(ax) == ["short", "long"] and "90%" in ax.get_xlabel()


def test_keep_and_labels_choose_the_rows_and_stay_text():
    fits = dict(zip([r"$\bad{$", "_hidden"], FITS.values(), strict=True))
    ax = compare(fits, keep=["b", "intercept"], labels={"b": r"$\worse{$"}).plot()
    assert rows(ax) == [r"$\worse{$", "intercept"] and len(legend(ax)) == 2


def test_one_coefficient_gives_each_fit_a_row():
    groups = fit("a", "y", data=DATA, by="firm")
    ax = compare(groups).plot()
    assert rows(ax) == [*map(str, range(12))]
    assert segments(ax)[0][:, :, 0] == approx(np.transpose(groups.conf_int().slope))
    with pytest.raises(ValueError, match="up to 10 fits"):
        compare(groups, keep=["a", "intercept"]).plot()
