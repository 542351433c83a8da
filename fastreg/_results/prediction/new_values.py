"""Values given after the fit: matched to it by name and label, or refused."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._data.column import Column
from ..._data.containers import column_names, has_named_columns, is_xarray, label_of
from ..._data.convert import as_column
from ..._data.labels import places_among
from ..._data.lazy import is_cube
from ..._data.tables import columns_named, known_columns
from ..._data.together import materialize
from ..._model.key_lookup import find_keys
from ..._model.layout import ONE_FIT, Layout
from ..._model.terms import Terms
from ..._model.variables import Context, Variable
from .placement import Placed, by_name, by_position


def _brought(values: list[Any], shape: tuple[int, ...], layout: Layout, waits: bool) -> Any:
    if waits and (layout.by_name or not shape) and all(map(is_cube, values)):
        return values
    return materialize(values, faces_rows=bool(shape))


def for_lines(
    context: Context,
    shape: tuple[int, ...] = (),
    layout: Layout = ONE_FIT,
    waits: bool = False,
    **given: Any,
) -> Placed:
    """Takes x, y and weights, or some of them, and lays them beside fits of this shape.

    If it `waits`, DataArrays stay in Dask.
    """
    given = {role: data for role, data in given.items() if role != "weights" or data is not None}
    values = _brought(list(given.values()), shape, layout, waits)
    given = dict(zip(given, values, strict=True))
    for role, own in (("x", context.x), ("y", context.y)):
        if role in given:
            given[role] = _picked(given[role], role, own, layout)
    if "x" in given:
        _check_not_swapped(given["x"], "x", context.x, context.y)
    else:
        _check_not_swapped(given["y"], "y", context.y, context.x)
    return _placed(given, shape, layout)


def for_model(
    terms: Terms, shape: tuple[int, ...], layout: Layout, waits: bool, **others: Any
) -> Placed:
    """As `for_lines`, with any places of absorbed keys. The predictors, from x, come first."""
    if "x" not in others or (shape and (terms.degree or (terms.is_vector and not terms.factors))):
        return for_lines(terms.context(), shape, layout, waits, **others)
    predictors, waits = others.pop("x"), waits and not terms.formula
    others = {role: data for role, data in others.items() if role != "weights" or data is not None}
    predictors, *values = _brought([predictors, *others.values()], shape, layout, waits)
    given = terms.split(predictors, bool(shape)) | dict(zip(others, values, strict=True))
    if "x" in given:
        _check_not_swapped(predictors, "x", terms.xs[0], terms.y)
    if "y" in given:
        if terms.formula:
            given["y"] = terms.formula.response(given["y"], terms.y)
        y = _picked(given["y"], "y", terms.y, layout)
        given["y"] = y if shape or is_xarray(y) else as_column(y, "y").squeezed()
    return _placed(given, shape, layout)


def with_absorbed_keys(layout: Layout, given: Mapping[str, Any]) -> dict[str, Any]:
    """With the places of the keys under "absorb", or else of those among the predictors."""
    given = dict(zip(given, materialize(list(given.values())), strict=True))
    predictors, keys, name = given["x"], given.get("absorb"), layout.key_columns[0][0]
    if keys is None and name in (known_columns(predictors) or ()):
        keys = columns_named(predictors, [name], "X")[name]
    if keys is None:
        raise ValueError(
            f"each key has its own intercept, so pass the points' keys: as absorb=, or as the "
            f"column {name!r} of a table"
        )
    try:
        found = find_keys(keys, layout)
    except KeyError as error:
        raise KeyError(
            error.args[0].replace("no group has", "no intercept was fitted for")
        ) from None
    places = Column("absorb", np.asarray(found.places), row_labels=found.labels)
    return given | {"absorb": keys.copy(data=places.values) if is_xarray(keys) else places}


def _placed(given: Mapping[str, Any], shape: tuple[int, ...], layout: Layout) -> Placed:
    arrays = {role: data for role, data in given.items() if is_xarray(data)}
    if arrays and (layout.by_name or not shape):
        return by_name(given, arrays, shape, layout)
    columns = {role: as_column(data, role) for role, data in given.items()}
    return by_position(columns, arrays, shape, layout)


def _picked(data: Any, role: str, own: Variable, layout: Layout) -> Any:
    """From a table, the variable's own column; or the table, if its columns face the fits."""
    faced: Any = layout.column_names
    if not has_named_columns(data):
        name = getattr(data, "name", None) if role == "y" and faced is not None else None
        if name is not None and len(faced) > 1 and places_among(faced, [name])[0] >= 0:
            raise ValueError(
                f"y is the column {name!r}, which has a fit of its own. Pass it as a frame of one "
                "column for that fit, or as an array for every fit"
            )
        return data
    names = column_names(data)
    if own.named and (own.label in map(str, names) or not (layout.by_name and role == "y")):
        column = columns_named(data, [own.label], role)[own.label]
        if len(names) > 1 or layout.has_a_fit_for_each_row or is_xarray(column):
            return column
        return as_column(column, role).viewed(lambda a: a[..., None])
    if len(names) == 1 and role == "x" and (faced is None or places_among(faced, names)[0] < 0):
        return as_column(data, role)._replace(column_labels=None)
    return data


def _check_not_swapped(data: Any, role: str, own: Variable, other: Variable) -> None:
    """A Series may have any name but that of the fit's other variable."""
    label = label_of(data) if hasattr(type(data), "name") and type(data) is not Column else None
    if other.named and label == other.label != own.label:
        raise ValueError(
            f"{role} is named {label!r}, like the fit's other variable; its {role} is "
            f"{own.label!r}. If these are the values you mean, pass .to_numpy()"
        )
