"""Collects lines and curves with their own points, to be plotted."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._base.options import as_digits, as_flag, check_choice
from ..._core import Field
from ..._data.column import Column
from ..._data.convert import as_column, as_vectors
from ..._data.dask_inputs import materialize
from ..._data.factorize import factorize, key_fields, match_keys
from ..._data.keys import key_columns
from ..._engine.solutions.fit_array import Array
from ..._engine.solutions.model_array import ModelArray
from ..._model.broadcasting import broadcast_together
from ..._model.layout import ONE_FIT
from ..._model.terms import Terms
from ..._model.transforms import as_transforms, transformed_name
from ..._model.variables import UNKNOWN_RANGE, ValueRange
from ..._present.plots.equation import Equation, PlottedFit, PlottedRows
from ..._present.plots.fits import plot_fits
from ..._present.plots.style import Style
from ..base import Result, RowArguments
from ..distributions import checked_level
from ..prediction import evaluate, tables
from ..prediction.arguments import align_one_x
from ..prediction.points import Weighting, mask_outside_domain, resolve_weights
from ..prediction.positions import positions_within
from .common import check_count, require_success, with_names_of
from .windows import plot_windows

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot(
    fits: Result,
    given: RowArguments,
    ax: Axes | None,
    x_on_y: bool = False,
    by: object = None,
    on: object = None,
    names: str | list[str] | None = None,
    **look: Any,
) -> Axes:
    """Draw the named coefficients of windows, or the points and curves of other fits.

    `look` has keywords of `Style`.
    """
    style, layout = _checked_style(Style(**look)), fits._layout
    if fits._shape and layout.has_a_fit_for_each_row and layout.keys is None:
        return plot_windows(fits, given, style, ax, x_on_y, by, on, names)
    if on is not None or names is not None:
        raise ValueError("on and terms are for a plot of windows")
    if by is not None and layout.keys is None:
        raise ValueError("by is for a plot of fits by group")
    fits = _without_plain_formula(fits)
    if not fits._has_one_x:
        raise ValueError("plot needs a model of one x; for others, use plot_residuals")
    if not fits._shape:
        require_success(fits)
    given, new_point = _split_weights(given, style)
    if fits._shape or any(value is not None for value in given):
        parts = _rows_by_fit(fits, given, by)
        return plot_fits([_plotted_fit(*part, new_point, x_on_y) for part in parts], ax, style)
    if style.residuals or style.marker is not None or style.scatter_kws is not None:
        raise ValueError("residuals, marker and scatter_kws need the points: pass x and y, or data")
    return plot_fits([_plotted_fit(fits, "", None, new_point, x_on_y)], ax, style)


def _checked_style(style: Style) -> Style:
    if style.band is not None:
        check_choice("band", style.band, ("confidence", "prediction"))
    elif style.level != Style().level:
        raise ValueError("level is that of the band, so it cannot go with band=None")
    as_flag("residuals", style.residuals)
    return style._replace(level=checked_level(style.level), digits=as_digits(style.digits))


def _split_weights(given: RowArguments, style: Style) -> tuple[RowArguments, dict[str, Any]]:
    """Return the arguments that describe the rows, and the `weights` and `sigma` of a new point.

    An array or a column's name describes the rows. One number or a function describes a new point,
    since the fit remembers its own if it had one of those.
    """
    new_point = {"weights": given.weights, "sigma": given.sigma}
    for name, value in new_point.items():
        if value is None:
            continue
        if isinstance(value, str) or (not callable(value) and as_column(value, name).values.ndim):
            if style.band == "prediction":
                raise ValueError(
                    f"a prediction band needs the {name} of a new point, as one number or a "
                    f"function of x. To show each row's {name} too, fit and plot with data="
                )
            new_point[name] = None
        elif style.band == "prediction":
            given = given._replace(**{name: None})
        else:
            raise ValueError(
                f"{name} as one number or a function is that of a new point, for "
                'band="prediction". For the rows themselves, pass an array or the name of a column'
            )
    return given, new_point


def _without_plain_formula(fit: Result) -> Result:
    """Drop a formula that only names two columns, since that is a model of one x."""
    terms = fit._terms
    labels = {variable.label for variable in terms.variables}
    if terms.formula and len(terms.xs) == 1 and labels <= set(terms.formula.columns):
        return fit._with_terms(terms._replace(formula=None))
    return fit


def _plotted_fit(
    fit: Result, name: str, rows: PlottedRows | None, new_point: dict[str, Any], x_on_y: bool
) -> PlottedFit:
    """Describe a single fit for drawing. It has a `name` if it is one of several."""
    swap = getattr(fit, "x_on_y", None) if x_on_y else None
    if x_on_y and swap is None:
        raise ValueError("x_on_y is for straight lines")
    terms, has_fit, other = fit._terms, not fit._solution.status, None
    if swap and has_fit:
        swapped_rows = rows and PlottedRows(rows.y, rows.x, None, rows.is_excluded)
        other = _plotted_fit(swap(), "", swapped_rows, {"weights": None, "sigma": None}, False)
    r_squared, chi_squared = fit._legend_statistics()
    return PlottedFit(
        terms=with_names_of(terms, rows.x, rows.y) if rows and not name else terms,
        name=name,
        rows=rows,
        span=_range_of_rows(terms, rows) if rows and name else fit._x_ranges()[0],
        equation=_equation(fit) if has_fit else None,
        r_squared=r_squared,
        chi_squared=chi_squared,
        is_straightened=fit._linear is not fit,
        predict=partial(evaluate.predict, fit),
        bands={
            "confidence": partial(evaluate.confidence_band, fit),
            "prediction": partial(evaluate.prediction_band, fit, **new_point),
        },
        in_domain=partial(mask_outside_domain, terms),
        other=other,
    )


def _equation(fit: Result) -> Equation:
    """Return the equation of a single fit of one x, for the legend."""
    solution, curve, linear = fit._solution, fit._terms.curve, fit._linear
    if isinstance(solution, ModelArray):
        slopes = solution.estimates[1:].tolist()
    else:
        slopes = [linear._get(Field.SLOPE)]
    error = float(linear._estimate(1)[1]) if len(slopes) == 1 else np.nan
    numbers = [linear._get(Field.INTERCEPT), *slopes], solution.has_intercept, error
    if curve is None:
        return Equation("polynomial", *numbers)
    kind = curve.model if isinstance(curve.model, str) else "custom"
    transforms = as_transforms(curve.model)
    forms = transformed_name(transforms.x, "{}"), transformed_name(transforms.y, "{}")
    return Equation(kind, *numbers, *forms, transforms.y)


def _range_of_rows(terms: Terms, rows: PlottedRows) -> ValueRange:
    """Return the range of x in the rows that were used, for one of many fits, which keeps none."""
    ticks = terms.x.exact(rows.x)[0]
    is_used = np.isfinite(ticks + terms.y.exact(rows.y)[0])
    ticks = ticks[is_used if rows.is_excluded is None else is_used & ~rows.is_excluded]
    return [(ticks.min(), 0.0), (ticks.max(), 0.0)] if ticks.size else UNKNOWN_RANGE


def _rows_by_fit(
    fits: Result, given: RowArguments, by: object
) -> list[tuple[Result, str, PlottedRows]]:
    """Return each single fit with its name and its own rows."""
    shape, layout, terms = fits._shape, fits._layout, fits._terms
    if shape:
        check_count(int(np.prod(shape)))
        if len(shape) > 1 or (layout.keys is None and layout.rows is None):
            fits._require_one("plot")
    if given.weights is not None and not terms.weighted:
        raise ValueError("this fit has no weights, so its rows take none")
    weighting, weights = resolve_weights(terms, given.weights, given.sigma, given.data)
    # The line of x on y remembers the errors of the old y, which are not those of its own.
    has_bars = weighting.is_sigma and (given.sigma is not None or fits._cov == "sigma")
    describe = partial(_plotted_rows, terms, weighting, has_bars)
    if layout.keys is not None:
        columns, groups = _columns_with_groups(fits, given, weights, by)
        parts = [(k, _take(columns, groups == k)) for k in range(shape[0])]
    else:
        request = evaluate.prepare(fits, given.data, {"x": given.x, "y": given.y}, weights)
        new = request.new
        others = [new.columns[role] for role in ("y", "weights") if role in new.columns]
        columns = broadcast_together([next(iter(new.columns.values())), *others])
        if not shape:
            if (is_left_out := evaluate.rows_left_out(request, columns[0].values.ndim)).any():
                columns = _take(columns, ~is_left_out.ravel())
            return [(fits, "", describe(columns))]
        axis = -1 if new.view(np.empty(shape)).shape[-1] == shape[0] else -2  # of the series
        order = new.view(np.arange(shape[0])).ravel().tolist()  # labels may have permuted them
        parts = [
            (k, [column.viewed(partial(np.take, indices=j, axis=axis)) for column in columns])
            for j, k in enumerate(order)
        ]
    return [(fits._select(k), layout.name_at([k]), describe(own)) for k, own in parts]


@np.errstate(all="ignore")
def _plotted_rows(
    terms: Terms, weighting: Weighting, has_bars: bool, columns: Sequence[Column]
) -> PlottedRows:
    """Describe one fit's rows, given x, y and any weights or sigmas that are not a function."""
    x, y, *given = columns
    column = weighting.function.at([x]) if weighting.function else next(iter(given), None)
    if column is None:
        return PlottedRows(x, y)
    weights = weighting.as_weights(column, terms)
    is_excluded = ~(weights > 0) if terms.weighted else None
    return PlottedRows(x, y, weights**-0.5 if has_bars else None, is_excluded)


def _take(columns: Sequence[Column], rows: Array) -> list[Column]:
    return [column.viewed(itemgetter(rows)) for column in columns]


def _columns_with_groups(
    fits: Result, given: RowArguments, weights: object, by: object
) -> tuple[list[Column], Array]:
    """Return x, y and any weights, and the index of each row's fit, which is -1 if it has none."""
    values, terms, layout = {"x": given.x, "y": given.y, "by": by}, fits._terms, fits._layout
    if weights is not None:
        values["weights"] = weights
    if positions := terms.remembered.positions if given.x is None else None:
        values["x"] = 0  # until the keys are known
    if given.data is not None:
        table = tables.checked_table(given.data)
        values = tables.find_columns_in(table, terms, ONE_FIT, values)
        if by is None:
            values["by"] = tables.find_keys_in(table, terms, layout)
    if any(value is None for value in values.values()):
        raise TypeError("a plot of groups needs data=, or x, y and each row's key as by=")
    values = dict(zip(values, materialize(list(values.values())), strict=True))
    keys = key_columns(values.pop("by"))
    if positions:
        values["x"] = positions_within(positions, keys)
    columns = broadcast_together(list(align_one_x(terms, values).columns.values()))
    columns = [*as_vectors(*columns, *(key.column for key in keys))[: len(columns)]]
    groups = factorize(keys, 1)
    return columns, groups.lookup(match_keys(key_fields(groups.keys), np.asarray(layout.keys)))
