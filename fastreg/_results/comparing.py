"""`compare`, which sets fits side by side, and the `Comparison` that it returns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.options import as_digits, as_flag, check_choice
from .._data.labels import format_names
from .._present.comparison import STATISTICS, ComparedFit, Labels, Name, comparison_blocks
from .._present.report import Report, errors_note
from .curve_fit import CurveFit
from .distributions import checked_level, t_multiplier
from .fit import Fit
from .linear_fit import LinearFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_FITS = 50
_DEFAULT_STARS = 0.05, 0.01, 0.001


class Comparison(Report):
    """The table that `compare` returns. It is a `Report` that can also plot its coefficients."""

    __module__ = "fastreg"

    # This has the fits' "titles" and "degrees_of_freedom", the coefficients' "names", and their
    # "estimates" and "errors" as a list for each fit. It is saved as it is.
    _plotted: dict[str, list[Any]]

    def plot(self, *, ax: Axes | None = None, level: float = 0.95, color: Any = None) -> Axes:
        """Draw each coefficient in the table with its confidence interval, and return the axes.

        The intercept is drawn only if `keep` named it. With a single coefficient, each fit gets a
        row of its own. Otherwise each coefficient gets a row, and up to ten fits are told apart by
        their colours and markers. This needs Matplotlib.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, new ones are made.
        level : float
            The confidence level of the intervals.
        color : colour or list of colours, optional
            One colour, or one for each fit.
        """
        from .._present.plots.coefficients import plot_intervals
        from .._present.plots.style import Style

        plotted, style = self._plotted, Style(level=checked_level(level), color=color)
        multipliers = [t_multiplier(level, df) for df in plotted["degrees_of_freedom"]]
        margins = np.array(plotted["errors"]) * np.array(multipliers)[:, None]
        estimates = np.array(plotted["estimates"])
        return plot_intervals(plotted["titles"], plotted["names"], estimates, margins, ax, style)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "plotted": self._plotted}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._plotted = state["plotted"]


def compare(
    fits: Iterable[Fit] | Mapping[Any, Fit],
    *,
    keep: str | Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    digits: int = 4,
    stars: bool | float | Sequence[float] = True,
    statistics: str | Sequence[str] | None = None,
    notes: bool = True,
) -> Comparison:
    """Return a regression table, with a column for each fit.

    Each coefficient stands above its standard error. Below them are each fit's fixed effects and
    clusters, and then statistics such as its number of rows and its R².

    Parameters
    ----------
    fits : list or dictionary of single fits, or a few fits by group
        A dictionary's keys head the columns, and so do the keys of groups. Coefficients are
        matched by name. A curve is shown as its straightened line.
    keep : str or list of str, optional
        The coefficients to show, in this order. The name of a categorical predictor, or of a
        formula's term, stands for all of its coefficients. A categorical predictor that is left
        out gets a row of fixed effects, and a note lists the other coefficients that are left out.
    labels : dictionary, optional
        The text to show in place of the name of a predictor, a y or a key, or in place of a row's
        heading such as "intercept" or "n". One dictionary may serve several tables, so names that
        this table lacks are ignored, unless it has none of them.
    digits : int
        The number of significant digits. An estimate gets more if it needs them to reach its
        standard error.
    stars : bool or list of float
        An estimate gets a star for each of these levels that its p-value is below. True stands
        for 0.05, 0.01 and 0.001, and False for none.
    statistics : str or list of str, optional
        The statistics to show, in this order, from "n", "r_squared", "adj_r_squared",
        "residual_std" and "aic". By default they are all shown, but AIC only where it can be
        compared. That is for unweighted fits of the same y to the same number of rows.
    notes : bool
        Whether to follow the table with notes on the standard errors, the stars and so on.

    Examples
    --------
    >>> import fastreg
    >>> x, y = [1, 2, 3, 4, 5], [1, 1, 2, 2, 4]
    >>> both = {"line": fastreg.fit(x, y), "parabola": fastreg.fit_polynomial(x, y, 2)}
    >>> print(*fastreg.compare(both, digits=2).splitlines()[:6], sep="\\n")
                    line  parabola
    y                  y         y
    x              0.70*     -0.59
                  (0.19)    (0.78)
    x^2                       0.21
                            (0.13)
    """
    titles, given = zip(*_with_titles(fits), strict=True)
    linear = [*map(_linear_fit, given)]
    shown, texts = _shown_names(linear, keep), _checked_labels(labels, linear)
    labeller = Labels(texts, {name for fit in linear for name in _variable_names(fit)})
    columns = [_column(title, fit, labeller) for title, fit in zip(titles, linear, strict=True)]
    listed = _shown_statistics(linear, statistics)
    blocks = comparison_blocks(
        columns, shown, labeller, as_digits(digits), _star_levels(stars), listed
    )
    if texts and not labeller.any_used:
        names = dict.fromkeys(name for fit in linear for name in _variable_names(fit))
        raise ValueError(
            "labels names nothing in this table, whose variables are "
            + format_names(names, next(iter(texts)))
        )

    plotted = [name for name in shown if name is not None or keep is not None]
    absent = None, np.nan, np.nan
    rows = [[column.coefficients.get(name, absent) for name in plotted] for column in columns]
    table = Comparison.of(*(blocks if as_flag("notes", notes) else blocks[:1]))
    table._plotted = {
        "titles": list(titles),
        "degrees_of_freedom": [float(fit.df_inference) for fit in linear],
        "names": [*map(labeller.of_coefficient, plotted)],
        "estimates": [[float(row[1]) for row in own] for own in rows],
        "errors": [[float(row[2]) for row in own] for own in rows],
    }
    return table


def _with_titles(fits: Iterable[Fit] | Mapping[Any, Fit]) -> list[tuple[str, Fit]]:
    """Return each fit with the title of its column."""
    if isinstance(fits, Mapping):
        titled = [(str(title), fit) for title, fit in fits.items()]
    elif isinstance(fits, Fit):
        if len(fits.shape) != 1 or len(fits) > _MOST_FITS:
            raise ValueError(f"compare takes a list of single fits, or up to {_MOST_FITS} in a row")
        titled = [(fits._layout.name_at([k]), fit) for k, fit in enumerate(fits)]
    else:
        titled = [(f"({k})", fit) for k, fit in enumerate(fits, 1)]
    if not titled:
        raise ValueError("compare needs at least one fit")
    return titled


def _linear_fit(given: object) -> LinearFit:
    """Return a single line or model as it is, and a single curve's straightened line."""
    fit = given.line if isinstance(given, CurveFit) and not given.shape else given
    if isinstance(fit, Fit):
        fit._require_one("each column of compare")
    if not isinstance(fit, LinearFit):
        raise TypeError(
            f"compare takes the results of least-squares fits, not {type(given).__name__}"
        )
    return fit


def _shown_names(fits: Sequence[LinearFit], keep: object) -> list[Name]:
    """Return the coefficients to list: those that `keep` names, or all with the intercept last."""
    intercept: list[Name] = [None] if any(fit.has_intercept for fit in fits) else []
    if keep is None:
        return [*dict.fromkeys(name for fit in fits for name in fit._terms.names), *intercept]
    wanted = [keep] if isinstance(keep, str) else keep
    if not isinstance(wanted, Iterable) or not (wanted := [*map(str, wanted)]):
        raise ValueError(f"keep must be the name of a coefficient or a list of them, not {keep!r}")
    known: dict[str, list[Name]] = {}
    for fit in fits:
        names = fit._terms.names
        for term, indexes in fit._terms.indexes_by_name().items():
            known.setdefault(term, []).extend(names[k - 1] for k in indexes)
        for key, levels in _fixed_effects(fit).items():
            if levels:
                known.setdefault(key, []).extend(levels)
    if intercept:
        known.setdefault("intercept", []).extend(intercept)
    for term in wanted:
        if term not in known:
            raise ValueError(
                f"keep names {term!r}, which no fit has; they have {format_names(known, term)}"
            )
    return list(dict.fromkeys(name for term in wanted for name in known[term]))


def _shown_statistics(fits: Sequence[LinearFit], statistics: object) -> list[str]:
    """Return the statistics to list, which by default include AIC only if it can be compared."""
    has_one_y = len({(fit._terms.y.label, fit.n) for fit in fits}) == 1
    has_aic = has_one_y and not any(fit._terms.weighted or fit._decays for fit in fits)
    if statistics is None:
        return [name for name in STATISTICS if has_aic or name != "aic"]
    names: Any = statistics if isinstance(statistics, list | tuple) else [statistics]
    for name in names:
        check_choice("statistics", name, tuple(STATISTICS))
    if "aic" in names and not has_aic:
        raise ValueError("AIC can be compared only between unweighted fits of one y and one n")
    return list(names)


def _checked_labels(labels: object, fits: Sequence[LinearFit]) -> dict[str, str]:
    """Return the labels by name. A formula's term such as C(g) takes the label of its column."""
    if labels is None:
        return {}
    if not isinstance(labels, Mapping) or not all(isinstance(v, str) for v in labels.values()):
        raise TypeError(f"labels must be a dictionary from names to text, not {labels!r}")
    texts = {str(name): label for name, label in labels.items()}
    terms = (pair for fit in fits for pair in _categorical_terms(fit).items())
    return {term: texts[key] for term, key in terms if key in texts} | texts


def _star_levels(stars: object) -> list[float]:
    """Return the significance levels that earn a star, from the largest down."""
    if isinstance(stars, bool | np.bool_):
        return list(_DEFAULT_STARS) if stars else []
    levels: list[Any] = [*stars] if isinstance(stars, Sequence | np.ndarray) else [stars]
    if not all(isinstance(level, Real) and 0 < float(level) < 0.5 for level in levels):
        raise ValueError(
            "stars must be True, False or significance levels below 0.5, such as "
            f"[0.1, 0.05, 0.01]; not {stars!r}"
        )
    return sorted({*map(float, levels)}, reverse=True)


def _categorical_terms(fit: LinearFit) -> dict[str, str]:
    """Map each categorical predictor or term to the name of its key, such as "C(g)" to "g"."""
    keys = {factor.label: factor.label for factor in fit._terms.factors}
    if not (formula := fit._terms.formula):
        return keys

    def column_of(factor: str) -> str:
        columns = (own for own in formula.columns if factor.startswith((f"C({own})", f"C({own},")))
        return next(columns, factor)

    for term in formula.terms:
        factors = [term] if term in formula.levels else term.split(":")
        if all(factor in formula.levels for factor in factors):
            keys[term] = ":".join(map(column_of, factors))
    return keys


def _fixed_effects(fit: LinearFit) -> dict[str, Sequence[str]]:
    """Map each key that has fixed effects to its coefficients' names. An absorbed key has none."""
    names, indexes, absorbed = fit._terms.names, fit._terms.indexes_by_name(), fit._fixed_effects
    effects: dict[str, Sequence[str]] = {own.name: [] for own in absorbed}
    for term, key in _categorical_terms(fit).items():
        effects[key] = [names[k - 1] for k in indexes[term]]
    return effects


def _cluster_names(fit: LinearFit) -> Sequence[str]:
    """Return the names of a fit's cluster keys. Two that were passed as Series count as one."""
    if fit.cov != "cluster":
        return []
    return fit._terms.remembered.cluster or [*filter(None, [fit._cluster_label])]


def _variable_names(fit: LinearFit) -> list[str]:
    """Return every name in a fit that `labels` may replace."""
    terms = fit._terms
    return [
        terms.y.label,
        *terms.indexes_by_name(),
        *_fixed_effects(fit),
        *_cluster_names(fit),
    ]


def _column(title: str, fit: LinearFit, labels: Labels) -> ComparedFit:
    """Return what the column of one fit shows."""
    terms = fit._terms
    notes = fit._notes(labels.of_variable)
    if fit.cov == "cluster":  # The table has rows for the keys and the number of clusters.
        notes.append(errors_note(fit.cov, "", None, fit.status))
    else:
        notes.append(fit._errors_note())
    if fit._solution.status:
        notes.append(f"No fit: {fit.status.name}")
    within, effects = "within_" if fit._fixed_effects else "", _fixed_effects(fit)
    if within and len(effects) > len(fit._fixed_effects):
        absorbed = " and ".join(labels.of_variable(own.name) for own in fit._fixed_effects)
        notes.append(f"Within R² is net of the fixed effects for {absorbed} only")
    statistics = {f"{within}r_squared": fit.r_squared, f"adj_{within}r_squared": fit.adj_r_squared}
    names: list[Name] = [None, *terms.names] if fit.has_intercept else [*terms.names]
    return ComparedFit(
        title=title,
        y=terms.y.label,
        coefficients=dict(zip(names, fit._coefficient_rows(0.95), strict=True)),
        fixed_effects=effects,
        cluster_names=_cluster_names(fit),
        cluster_count=fit.n_clusters,
        statistics=statistics | fit._fields("n", "residual_std", "aic"),
        notes=notes,
    )
