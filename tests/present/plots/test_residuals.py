"""Which rows the diagnostic plots single out."""

import numpy as np
import pytest
from figures import legend, markers
from pytest import importorskip

from fastreg import fit, fit_multiple

RNG = np.random.default_rng(4)
X = RNG.normal(size=40)
Y = X + RNG.standard_t(2, 40)


def labels(ax):
    return [text.get_text() for text in ax.texts]


def most_influential(x, y):
    sm = importorskip("statsmodels.api")
    distances = sm.OLS(y, sm.add_constant(x)).fit().get_influence().cooks_distance[0]
    return [row for row in np.argsort(-distances) if distances[row] > 4 / len(y)]


def test_influential_rows_are_labelled_in_every_panel():
    rows = [*map(str, most_influential(X, Y))]
    assert len(rows) > 1
    assert [labels(ax) for ax in fit(X, Y).plot_diagnostics(X, Y).flat] == [rows[:3]] * 4
    assert labels(fit(X, Y).plot_diagnostics(X, Y, max_labels=1)[1, 1]) == rows[:1]
    assert not labels(fit(X, Y).plot_diagnostics(X, Y, max_labels=0)[1, 1])
    with pytest.raises(ValueError, match="max_labels must be 0 or more"):
        fit(X, Y).plot_diagnostics(X, Y, max_labels=-1)


def test_labels_are_the_index_as_text_among_other_groups_and_missing_rows():
    names = np.array([rf"$\row{{{k}$" for k in range(40)])
    frame = importorskip("pandas").DataFrame({"x": X, "y": Y, "k": np.arange(40) % 2}, names)
    frame.iloc[0, 1] = np.nan
    even = fit("x", "y", data=frame, by="k", nan_policy="omit").for_key(0)
    wanted = names[2::2][most_influential(X[2::2], Y[2::2])][:3].tolist()
    assert wanted and labels(even.plot_diagnostics(data=frame)[0, 0]) == wanted


@pytest.mark.parametrize("model", [fit, fit_multiple])
def test_a_row_of_leverage_one_is_in_the_leverage_panel(model):
    x, y = np.array([8.0] * 5 + [19]), np.array([6.6, 5.8, 7.7, 8.8, 8.5, 12.5])
    ax = model(x, y).plot_diagnostics(x, y)[1, 1]
    assert markers(ax)[1].tolist() == [[1, 0]] and ax.get_xlim()[1] > 1
    assert labels(ax)[0] == "5" and "leverage 1: fitted exactly" in legend(ax)


def test_anscombes_fourth_set(data_dir):
    table = importorskip("pandas").read_csv(data_dir / "anscombe.csv").query("dataset == 'IV'")
    ax = fit("x", "y", data=table).plot_diagnostics(data=table)[1, 1]
    assert sum(map(len, markers(ax)[:2])) == 11 and labels(ax) == [str(table.x.idxmax())]
