"""Handles `data=` in a result's methods: finds the fitted columns, and labels the outputs."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._data.adapters import is_xarray, library_of, native
from ..._data.adapters.series import narwhals
from ..._data.column import Column, missing_rows
from ..._data.convert import as_column
from ..._data.factorize import factorize
from ..._data.keys import key_columns
from ..._data.labels import (
    column_names,
    columns_named,
    is_table_in_memory,
    known_labels,
    match_labels,
    same_labels,
)
from ..._model.inputs import names_in
from ..._model.layout import Layout
from ..._model.remembered import canonical_text, fingerprint_of, fingerprint_rows
from ..._model.terms import Terms
from ..._present.export import frame_of
from ..base import Result


def checked_table(data: object) -> Any:
    """Return `data` as its own library holds it, or raise if it is not a table in memory."""
    if not is_table_in_memory(data):
        raise TypeError(
            "a result's methods take data as a table in memory: a frame, a dictionary of columns "
            f"or an xarray Dataset; not {type(data).__name__}. Read or collect it first"
        )
    return native(data)


def column_of(table: object, name: str) -> Any:
    return columns_named(table, [name], "data")[name]


def row_count(table: Any) -> int:
    return len(table[column_names(table)[0]]) if isinstance(table, dict) else len(table)


def _require_named(terms: Terms, role: str, advice: str) -> None:
    if role not in terms.remembered.named:
        raise TypeError(f"this fit was not given {role} as a name in data=, so {advice}")


# Each row's fit


def fits_for_rows(fit: Result, table: object) -> Result:
    """Return each row's own fit from fits by group. Windows are checked to be of these rows."""
    terms, layout = fit._terms, fit._layout
    if layout.keys is not None:
        return fit._for_key(find_keys_in(table, terms, layout))
    if terms.remembered.fingerprint and layout.has_a_fit_for_each_row:
        windows = match_windows(table, terms, layout, fit._shape)
        if terms.formula and terms.formula.has_lags and (np.diff(windows) != 1).any():
            raise ValueError(
                "a formula with lag needs the fitted rows in their order, with none skipped"
            )
    return fit


def find_keys_in(table: object, terms: Terms, layout: Layout) -> dict[str, Any]:
    """Return the table's columns that the fits were grouped by."""
    _require_named(terms, "by", "it cannot find the rows' keys; pass them with for_key")
    return columns_named(table, [name for name, *_ in layout.key_columns], "data")


def match_windows(
    table: Any, terms: Terms, layout: Layout, shape: Sequence[int]
) -> NDArray[np.intp]:
    """Return the index of each row's window, found by the row's label or else its position.

    It raises ValueError if the rows' values disagree with the fingerprint of the fitted rows.
    """
    count, labels = shape[layout.axis or 0], layout.labels(layout.axis or 0)
    if layout.by_name:
        return np.arange(count)
    windows = np.arange(row_count(table))
    has_labels = library_of(table) == "pandas" and labels is not None
    if has_labels and not same_labels(labels, table.index):
        windows = match_labels(labels, table.index)
    elif len(windows) != count:
        raise ValueError(f"data has {len(windows):,} rows, but there are {count:,} windows")

    remembered, sampled = terms.remembered, fingerprint_rows(count)
    fingerprint, by = remembered.fingerprint, remembered.by or ()
    rows = np.flatnonzero(np.isin(windows, sampled))

    def agrees(name: str) -> bool:
        values = column_of(table, name)
        column = key_columns(values)[0] if name in by else as_column(values, name)
        fitted = [fingerprint[name][k] for k in np.searchsorted(sampled, windows[rows])]
        return fingerprint_of(column, rows) == fitted

    names = [name for name in fingerprint if name in known_labels(table)]
    keys = [name for name in names if name in (remembered.on, *by)]
    differing = [name for name in keys if not agrees(name)]
    # Without times or an index, rows are known by their values. One column may have been changed.
    has_index = has_labels and type(table.index).__name__ != "RangeIndex"
    if remembered.on not in keys and not has_index:
        variables = [name for name in names if name not in keys and len(set(fingerprint[name])) > 1]
        if not any(map(agrees, variables)):
            differing += variables
    if differing:
        raise ValueError(
            f"each row has its own window, but {differing[0]!r} shows that data does not hold the "
            "fitted rows in their order or under their index. For new rows, pick a window by "
            "position, as in fits[-1]; for other values in the same rows, pass them as arrays"
        )
    return windows


def find_unused_rows(table: object, terms: Terms) -> NDArray[np.bool_]:
    """Return True for rows that lack a cluster, or that are not in the one selected group."""
    remembered, known = terms.remembered, known_labels(table)
    is_unused = np.zeros((), bool)
    for name in remembered.cluster:
        if name in known:
            clusters = key_columns(column_of(table, name), role="cluster")[0]
            is_unused = is_unused | missing_rows(clusters.column)
    for name, own_key in remembered.key.items():
        if name in known:
            groups = factorize(key_columns(column_of(table, name)), 1)
            is_own = np.array([canonical_text(key) == own_key for key in groups.keys])
            is_unused = is_unused | (groups.lookup(is_own) < 1)
    return is_unused


# The arguments


def find_arguments_in(table: object, fit: Result, values: Mapping[str, Any]) -> dict[str, Any]:
    """Resolve a method's arguments in a table. A model's predictors become the table itself."""
    terms, values = fit._terms, dict(values)
    if fit._fixed_effects and "absorb" not in values:
        _require_named(terms, "absorb", "pass the keys, or their name, as absorb=")
        values["absorb"] = [own.name for own in fit._fixed_effects]
    if fit._fixed_effects and (names := names_in(values["absorb"])):
        columns = [column_of(table, name) for name in names]
        is_fitted = {*names} == {own.name for own in fit._fixed_effects}
        if len(names) == 1:
            values["absorb"] = columns[0]
        else:
            values["absorb"] = dict(zip(names, columns, strict=True)) if is_fitted else columns
    if terms.kind != "line" and not terms.degree and "x" in values:
        x = values["x"]
        if x is None:
            _require_named(terms, "x", "it cannot find those columns; pass X")
            values["x"] = table
        elif isinstance(x, list | tuple) and x and all(isinstance(name, str) for name in x):
            values["x"] = _columns_as_predictors(table, terms, x)
    if terms.formula and "y" in values and values["y"] is None:
        values["y"] = table
    return find_columns_in(table, terms, fit._alignment, values)


def _columns_as_predictors(table: object, terms: Terms, names: Sequence[str]) -> dict[str, Any]:
    """Return the named columns under the names of the predictors that they stand for, in order."""
    if terms.formula:
        raise TypeError("a formula finds its own columns in data, so it takes no list of names")
    labels = [variable.label for variable in terms.as_given().xs]
    if len(names) != len(labels):
        raise ValueError(f"X names {len(names)} columns, but the predictors are {labels}")
    if set(names) == set(labels):  # Named columns are always matched by name, in any order.
        names = labels
    return {label: column_of(table, name) for label, name in zip(labels, names, strict=True)}


def find_columns_in(
    table: object, terms: Terms, layout: Layout, values: Mapping[str, Any]
) -> dict[str, Any]:
    """Replace text with the column that it names, and an x or y of None with the fitted column."""
    fitted_columns = layout.column_names

    def find(role: str, value: object) -> Any:
        if isinstance(value, str):
            return column_of(table, value)
        if value is not None or role not in ("x", "y"):
            return value
        _require_named(terms, role, "it cannot find that column; pass its name or its values")
        if role == "y" and fitted_columns is not None:
            return {name: column_of(table, str(name)) for name in fitted_columns}
        variable = terms.x if role == "x" else terms.y
        if not variable.named:
            raise TypeError(f"this fit's {role} was several columns; pass its values")
        return column_of(table, variable.label)

    found = {role: find(role, value) for role, value in values.items()}
    if fitted_columns is not None and layout.rows is not None:
        # With this 2-D dummy, 1-D columns align with the rows even if the fits are as many.
        found["rows"] = Column("data", np.broadcast_to(0.0, (row_count(table), 1)))
    return found


# The outputs


def as_table_column(table: Any, values: Any, name: str, columns: Any, has_zone: bool) -> Any:
    """Return an output as a Series of the table's library, or as it is if there is no such thing.

    The output of fits along a frame's `columns` is a frame. With `has_zone`, times are in UTC.
    """
    library, ndim = library_of(table), np.ndim(values)
    if library is None or is_xarray(values) or ndim > (1 if columns is None else 2):
        return values
    values = np.broadcast_to(values, (len(table), *np.shape(values)[1:]))
    if library == "pandas":
        pandas = sys.modules["pandas"]
        if ndim == 2:
            frame = pandas.DataFrame(values, table.index, columns, copy=True)
            return frame.apply(_in_utc) if has_zone else frame
        series = pandas.Series(values, table.index, name=name, copy=True)
        return _in_utc(series) if has_zone else series
    parts = dict(zip(map(str, columns), values.T, strict=True)) if ndim == 2 else {name: values}
    frame = frame_of({key: np.ascontiguousarray(part) for key, part in parts.items()}, library)
    if has_zone:
        frame = frame.with_columns(narwhals().all().dt.replace_time_zone("UTC"))
    return (frame if ndim == 2 else frame[name]).to_native()


def _in_utc(series: Any) -> Any:
    return series.dt.tz_localize("UTC")


def map_partitions(frame: Any, evaluate: Callable[[Any], Any]) -> Any:
    """Evaluate a Dask DataFrame by partition, giving a Dask Series or a named tuple of them."""
    sample = evaluate(frame._meta)
    if not hasattr(type(sample), "_make"):
        return frame.map_partitions(evaluate, meta=sample)
    whole = frame.map_partitions(lambda part: evaluate(part).to_frame(), meta=sample.to_frame())
    return sample._make(whole[name] for name in sample._fields)
