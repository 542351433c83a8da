"""How the terms of many fits change when some of those fits are selected."""

import numpy as np

from .._data.factorize import key_fields
from .._engine.solutions.fit_array import Index
from .._model.fingerprint import canonical_text
from .._model.layout import Layout
from .._model.terms import Terms


def terms_after_indexing(
    terms: Terms, layout: Layout, index: Index, shape: tuple[int, ...]
) -> Terms:
    """Return the terms of `fits[index]`, given the layout and shape of `fits`.

    Windows lose their fingerprint unless all the rows are kept, a single group remembers its key,
    and the fit of one of a frame's columns takes that column's name for y.
    """
    if terms.remembered.fingerprint and not _keeps_all_rows(index, layout):
        terms = terms._replace(remembered=terms.remembered._replace(fingerprint={}))
    if layout.keys is not None:
        terms = terms_of_group(terms, layout, index)
    if layout.column_names is None:
        return terms
    coordinate = (layout.after(index, len(shape)).coords or {}).get("column")
    if coordinate is None:
        return terms
    dims, name, _ = coordinate
    if dims:  # several columns are left
        return terms
    return terms._replace(y=terms.y._replace(label=str(name), named=True))


def terms_of_group(terms: Terms, layout: Layout, index: Index) -> Terms:
    """Return terms that remember the key at `index`, if that selects a single group.

    The other groups' rows in a table are then not mistaken for this group's.
    """
    if "by" not in terms.remembered.named or not isinstance(index, int | np.integer):
        return terms
    parts = key_fields(np.asarray(layout.keys)[[int(index)]])
    names = [name for name, *_ in layout.key_columns]
    key = {name: canonical_text(part[0]) for name, part in zip(names, parts, strict=True)}
    return terms._replace(remembered=terms.remembered._replace(key=key))


def _keeps_all_rows(index: Index, layout: Layout) -> bool:
    first = index[0] if isinstance(index, tuple) and index else index
    takes_all = first is Ellipsis or (type(first) is slice and first == slice(None))
    return takes_all and not layout.axis
