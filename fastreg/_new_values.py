"""Values given after the fit: matched to it by name and label, or refused."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._column import Column
from ._columns import as_column
from ._containers import column_names, has_named_columns, is_xarray, label_of
from ._data import columns_named
from ._labels import places_among
from ._layout import Layout
from ._lazy import together
from ._placement import Placed, by_name, by_position
from ._variables import Context, Variable

if TYPE_CHECKING:
    from ._terms import Terms

ONE_FIT = Layout()


def for_lines(
    context: Context, shape: tuple[int, ...] = (), layout: Layout = ONE_FIT, **given: Any
) -> Placed:
    """Takes x, y and weights, or some of them, and lays them beside fits of this shape."""
    given = {role: data for role, data in given.items() if role != "weights" or data is not None}
    values = together(list(given.values()), faces_rows=bool(shape))
    given = dict(zip(given, values, strict=True))
    for role, own, other in (("x", context.x, context.y), ("y", context.y, context.x)):
        if role in given:
            given[role] = _picked(given[role], role, own, layout, shape)
            _check_not_swapped(given[role], role, own, other)
    return _placed(given, shape, layout)


def for_model(terms: "Terms", predictors: Any, others: Mapping[str, Any]) -> Placed:
    """The predictors come first. The `others` are y or the weights."""
    others = {role: data for role, data in others.items() if role != "weights" or data is not None}
    predictors, *values = together([predictors, *others.values()])
    given = terms.split(predictors) | dict(zip(others, values, strict=True))
    if "x" in given:
        _check_not_swapped(predictors, "x", terms.xs[0], terms.y)
    if "y" in given:
        y = _picked(given["y"], "y", terms.y, ONE_FIT, ())
        for x in terms.xs:
            _check_not_swapped(y, "y", terms.y, x)
        given["y"] = y if is_xarray(y) else as_column(y, "y").squeezed()
    return _placed(given)


def _placed(
    given: Mapping[str, Any], shape: tuple[int, ...] = (), layout: Layout = ONE_FIT
) -> Placed:
    arrays = {role: data for role, data in given.items() if is_xarray(data)}
    if arrays and (layout.by_name or not shape):
        return by_name(given, arrays, shape, layout)
    columns = {role: as_column(data, role) for role, data in given.items()}
    return by_position(columns, arrays, shape, layout)


def _picked(data: Any, role: str, own: Variable, layout: Layout, shape: Sequence[int]) -> Any:
    """From a table, the variable's own column; or the table, if its columns face the fits."""
    if not has_named_columns(data):
        return data
    names = column_names(data)
    faced = layout.labels(-1) if shape and not layout.by_name else None
    faces_fits = faced is not None and (places_among(faced, names) >= 0).any()
    if own.named and not faces_fits:
        column = columns_named(data, [own.label], role)[own.label]
        is_alone = len(names) == 1 and not shape and not is_xarray(column)
        return as_column(column, role).viewed(lambda a: a[..., None]) if is_alone else column
    if len(names) == 1 and role == "x" and not faces_fits:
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
