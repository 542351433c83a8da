"""Makes a formula's columns, by formulaic, from columns that have come through the door."""

import warnings
from collections.abc import Mapping, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import FitError
from .._base.wide import EXACT_BELOW, nearest
from .categories import as_labels, as_predictor
from .column import Column
from .door import as_column, as_vectors
from .factors import check_count
from .formula_text import names_used, package, sides_of
from .names import columns_named, known_columns
from .variables import Variable

_INTERCEPT = "Intercept"
_COUNTED = "\0"  # ends the name of a time as a number, since `t.dt.month` needs it as it is


class Formula(NamedTuple):
    text: str
    columns: Sequence[str]  # that it reads
    context: Mapping[str, Any]  # the caller's functions and constants that it names
    per: str
    # What the fitted rows settled.
    labels: Mapping[str, Sequence[Any] | None] = {}  # each such column's categories; None for text
    transforms: Mapping[str, Any] = {}  # such as the mean that `center` takes off
    levels: Mapping[str, Sequence[Any]] = {}  # of each factor
    terms: Mapping[str, Sequence[str]] = {}  # the names of each one's coefficients

    def fitted(
        self, found: Mapping[str, Any], nan_policy: str, weightless: Any
    ) -> tuple["Formula", dict[str, Column], Column, bool]:
        """Itself with what these rows settle; X, y, and whether there is an intercept."""
        if _INTERCEPT in found:
            raise ValueError(f"a formula cannot name a column {_INTERCEPT!r}; rename it")
        given = {name: as_predictor(own, f"column {name!r}") for name, own in found.items()}
        given = dict(zip(given, as_vectors(*given.values()), strict=True))
        labels = {name: _categories(own) for name, own in given.items() if own.levels}
        settled, sides = self._replace(labels=labels), sides_of(self.text, self.columns)
        frame = settled._frame(given)
        settled, left = settled._settled(sides[0], frame, np.zeros(len(frame), bool))
        y_gaps = _absent(left, frame)
        unused = y_gaps | (weightless if np.shape(weightless) == y_gaps.shape else False)
        settled, right = settled._settled(sides[1], frame, unused)
        x_gaps = _absent(right, frame) & ~unused
        if nan_policy == "raise":
            _refuse_gaps(x_gaps | y_gaps, frame, given)
        xs = _columns(right, frame, x_gaps, nan_policy != "propagate")
        ys = _columns(left, frame, y_gaps, nan_policy != "propagate")
        if len(ys) != 1:
            raise ValueError(f"the left of a formula must be one column of numbers, not {[*ys]}")
        terms = {_shown(s.term): [*map(_shown, s.columns)] for s in right.model_spec.structure}
        if lone := next((term for term, names in terms.items() if not names), None):
            raise FitError(f"{lone} is constant over the rows used; leave it out")
        has_intercept = terms.pop("1", None) is not None and xs.pop(_INTERCEPT) is not None
        ((label, y),), first = ys.items(), next(iter(given.values()))
        y = y._replace(name="y", label=label, row_labels=first.row_labels, library=first.library)
        return settled._replace(terms=terms), xs, y, has_intercept

    def _settled(self, side: Any, frame: Any, unused: Any) -> tuple["Formula", Any]:
        """With one side's state, and its matrix. Every row is evaluated, since a lag needs them."""
        for name, use in names_used(side):
            if use == "column" and name in self.labels:
                check_count(name, frame[name].nunique())
        formula, matrix = self, self._matrix(side, frame, unused)
        states = matrix.model_spec.transform_state
        if spoiled := [key for key, state in states.items() if "nan" in repr(state).lower()]:
            states = self._matrix(side, frame.dropna(), False).model_spec.transform_state
            formula = self._replace(
                transforms={**self.transforms, **{k: states[k] for k in spoiled}}
            )
            matrix = formula._matrix(side, frame, unused)
        kept = frame.select_dtypes("category").loc[matrix.index]
        if any(own.nunique() < len(own.cat.categories) for _, own in kept.items()):
            used = {name: own.cat.remove_unused_categories().dtype for name, own in kept.items()}
            fewer = {name: frame[name].cat.set_categories(d.categories) for name, d in used.items()}
            matrix = formula._matrix(side, frame.assign(**fewer), unused | _absent(matrix, frame))
        spec = matrix.model_spec
        levels = {
            k: s["categories"] for k, (_, s) in spec.encoder_state.items() if "categories" in s
        }
        transforms = {**formula.transforms, **spec.transform_state}
        return self._replace(transforms=transforms, levels={**self.levels, **levels}), matrix

    def predictors(self, table: Any) -> dict[str, Column]:
        return self._evaluated(sides_of(self.text, self.columns)[1], table)

    def response(self, y: Any, label: str) -> Any:
        """From a table, or from the one named column that it is a function of; else y itself."""
        left = sides_of(self.text, self.columns)[0]
        if known_columns(y) is None:
            name = getattr(y, "name", None)
            if name == label or self._read_by(left) != [name]:
                return y
            y = {name: y}
        return next(iter(self._evaluated(left, y).values()))

    def _read_by(self, side: Any) -> list[str]:
        return [name for name in dict(names_used(side)) if name in self.columns]

    def _evaluated(self, side: Any, table: Any) -> dict[str, Column]:
        if known_columns(table) is None:
            raise TypeError("a fit of a formula takes new values as a table in memory")
        given = {
            name: (as_labels if name in self.labels else as_column)(values, f"column {name!r}")
            for name, values in columns_named(table, self._read_by(side), "the table").items()
        }
        shape = np.broadcast_shapes(*(column.values.shape for column in given.values()))
        rows = [c.viewed(lambda a: np.broadcast_to(a, shape or (1,))) for c in given.values()]
        frame = self._frame(dict(zip(given, as_vectors(*rows), strict=True)))
        matrix = self._matrix(side, frame, False)
        labels = next((c.row_labels for c in given.values() if c.row_labels is not None), None)
        return {
            name: column.viewed(lambda a: a.reshape(shape))._replace(row_labels=labels)
            for name, column in _columns(matrix, frame, _absent(matrix, frame), False).items()
        }

    def _frame(self, given: Mapping[str, Column]) -> Any:
        columns = {name: _series(own, self.labels.get(name)) for name, own in given.items()}
        for name, column in given.items():
            if column.clock:
                time = Variable.of(column)
                columns[name + _COUNTED] = time.in_ticks(column) / time.ticks_per(self.per)[0]
        return package("pandas").DataFrame(columns)

    def _matrix(self, side: Any, frame: Any, unused: Any) -> Any:
        """Of the rows that are neither unused nor NaN, under their own numbers."""
        types, errors = package("formulaic.parser.types"), package("formulaic.errors")

        def counted(factor: Any) -> Any:
            is_time = factor.expr + _COUNTED in frame
            return types.Factor(factor.expr + _COUNTED, eval_method="lookup") if is_time else factor

        kind = types.Factor.Kind.CATEGORICAL
        spec = package().ModelSpec(
            package().SimpleFormula([types.Term(map(counted, term.factors)) for term in side]),
            output="pandas",
            transform_state=dict(self.transforms),
            encoder_state={key: (kind, {"categories": own}) for key, own in self.levels.items()},
        )
        context, dropped = {"C": _categorical, **self.context}, {*np.flatnonzero(unused).tolist()}
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", errors.DataMismatchWarning)
            try:
                return spec.get_model_matrix(frame, context=context, drop_rows=dropped)
            except errors.DataMismatchWarning as warning:
                unseen = str(warning).partition("): ")[2].partition(". They")[0]
                raise ValueError(f"{unseen} is not among the levels that were fitted") from None
            except errors.FormulaicError as error:
                raise ValueError(f"the formula cannot be evaluated: {error}") from None

    def state(self) -> dict[str, Any]:
        """None of formulaic's own objects, which a later release of it might not open."""
        modules = {k: v.__name__ for k, v in self.context.items() if isinstance(v, ModuleType)}
        context = {name: value for name, value in self.context.items() if name not in modules}
        return self._asdict() | {"context": context, "modules": modules}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Formula":
        formula = cls(**{name: state[name] for name in cls._fields})
        modules = {name: import_module(own) for name, own in state["modules"].items()}
        return formula._replace(context={**formula.context, **modules})


def _categorical(data: Any, *arguments: Any, **keywords: Any) -> Any:
    """formulaic's `C`, with the level 2 rather than 2.0, and a refusal before memory is taken."""
    series = package("pandas").Series(getattr(data, "__wrapped__", data))
    check_count(str(series.name or "a factor"), series.nunique())
    if (
        series.dtype.kind == "f"
        and (series.dropna().abs() % 1 == 0).all()
        and series.abs().max() < EXACT_BELOW
    ):
        series = series.astype("Int64")
    return package("formulaic.transforms").C(series, *arguments, **keywords)


def _categories(column: Column) -> list[Any] | None:
    assert column.levels is not None
    values, order = column.levels
    return None if order is None and all(type(v) is str for v in values) else list(order or values)


def _series(column: Column, categories: Sequence[Any] | None) -> Any:
    pandas, values, mask = package("pandas"), column.values, column.mask
    if column.levels:
        codes = values if mask is None else np.where(mask, -1, values)
        labels = np.array([*column.levels.values, None], object)[codes]
        if categories is None:
            return pandas.Series(labels, dtype=object)
        unseen = [value for value in pandas.unique(labels) if value not in {*categories, None}]
        return pandas.Series(pandas.Categorical(labels, [*categories, *unseen], ordered=True))
    if column.clock and column.calendar:  # pandas' `.dt` would read them in its own calendar
        series = pandas.Series(column.clock.as_given(values))
        return series if mask is None else series.mask(mask)
    is_whole, has_gaps = values.dtype.kind in "iu", mask is not None and mask.any()
    if is_whole and abs(nearest(values)).max(initial=0) >= EXACT_BELOW:
        values = values.astype(values.dtype.newbyteorder("="))
        return pandas.Series(
            pandas.arrays.IntegerArray(values, np.array(mask)) if has_gaps else values
        )
    if is_whole or values.dtype.names or (has_gaps and values.dtype.kind == "b"):
        values = nearest(values)  # as integers, x**3 would wrap round
    series = pandas.Series(values.astype(values.dtype.newbyteorder("="), copy=False))
    series = series.dt.tz_localize("UTC").dt.tz_convert(column.zone) if column.has_zone else series
    return series.mask(mask) if has_gaps else series


def _absent(matrix: Any, frame: Any) -> Any:
    return ~frame.index.isin(matrix.index)


def _shown(name: object) -> str:
    return str(name).replace(_COUNTED, "")


def _refuse_gaps(gaps: Any, frame: Any, given: Mapping[str, Column]) -> None:
    for column in given.values():
        gaps = gaps if column.omitted is None else gaps & ~column.omitted
    if gaps.any():
        row = gaps.argmax()
        causes = [f"{c.name} has a missing value" for n, c in given.items() if frame[n].isna()[row]]
        raise ValueError(
            f"{[*causes, 'the formula gives NaN'][0]} at row {row}; "
            'pass nan_policy="omit" to leave such rows out'
        )


def _columns(matrix: Any, frame: Any, gaps: Any, omits: bool) -> dict[str, Column]:
    """With the rows that were left out back in their places."""
    columns = {}
    for name, series in matrix.items():
        made = np.asarray(series.to_numpy(getattr(series.dtype, "numpy_dtype", None)))
        values = made if len(made) == len(frame) else np.zeros(len(frame), made.dtype)
        if values is not made:
            values[matrix.index] = made
        label = _shown(name)
        columns[label] = Column(f"X[{label!r}]", values, gaps if gaps.any() else None, omits)
    return columns
