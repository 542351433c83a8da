"""Makes a formula's columns. Its factors are evaluated, and formulaic encodes and combines them."""

import math
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, partial
from importlib import import_module
from itertools import combinations
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..._base.errors import FitError
from ..._base.wide import EXACT_BELOW, nearest
from ..._data.categories import as_labels, as_predictor
from ..._data.column import Column
from ..._data.convert import as_column, as_vectors
from ..._data.distinct_keys import find_groups
from ..._data.keys import KeyColumn, key_columns
from ..._data.tables import columns_named, known_columns, known_labels
from ..factors import check_count
from ..observations import MOST_PREDICTORS
from ..variables import Variable
from .factors import Checks, Evaluator, Values, columns_of, unwrapped, with_metadata_of
from .operators import Doubt, check_doubts
from .text import names_used, package, sides_of

_INTERCEPT = "Intercept"


class FittedRows(NamedTuple):
    """What `Formula.fitted` needs to know of the call, beside its columns."""

    nan_policy: str
    weightless: Any  # True in each row that has no positive weight; or False
    keys: Any  # that lags are taken within, as `by` takes them; or None
    checks: Checks
    doubts: Sequence[Doubt]


class Formula(NamedTuple):
    text: str
    columns: Sequence[str]  # that it reads
    context: Mapping[str, Any]  # the caller's functions and constants that it names
    per: str
    keys: Sequence[str] | None = ()  # the columns that lags are taken within; None if unnamed
    # What the fitted rows settled.
    labels: Mapping[str, Sequence[Any] | None] = {}  # each such column's categories; None for text
    transforms: Mapping[str, Any] = {}  # such as the mean that `center` takes off
    levels: Mapping[str, Sequence[Any]] = {}  # of each factor
    terms: Mapping[str, Sequence[str]] = {}  # the names of each one's coefficients

    @property
    def sides(self) -> tuple[Any, Any]:
        return sides_of(self.text, tuple(self.columns))

    @property
    def has_lags(self) -> bool:
        return ("lag", "code") in names_used([term for side in self.sides for term in side])

    def fitted(
        self, found: Mapping[str, Any], rows: FittedRows
    ) -> tuple["Formula", dict[str, Column], Column, bool]:
        """Return itself with what these rows settle, X, y, and whether there is an intercept."""
        if _INTERCEPT in found:
            raise ValueError(f"a formula cannot name a column {_INTERCEPT!r}; rename it")
        given = {name: as_predictor(own, f"column {name!r}") for name, own in found.items()}
        given = dict(zip(given, as_vectors(*given.values()), strict=True))
        labels = {name: _categories(own) for name, own in given.items() if own.levels}
        settled, (left, right) = self._replace(labels=labels, transforms={}), self.sides
        factors = settled._factors([*left, *right], given, lambda: rows.keys, rows.checks)
        gaps = ~np.all([own.is_present for own in factors.values()], axis=0)
        masks = [own.omitted for own in given.values() if own.omitted is not None]
        is_masked = np.any(masks, axis=0) & gaps
        if rows.nan_policy == "raise":
            _refuse_gaps(gaps & ~is_masked, given)
        is_used = ~(gaps | rows.weightless) if np.shape(rows.weightless) == gaps.shape else ~gaps
        if not is_used.any():
            raise FitError("a formula needs at least 2 usable rows, but there are none")
        used = np.flatnonzero(is_used)
        values = {name: _with_used_levels(own.at(used)) for name, own in factors.items()}
        check_doubts(rows.doubts, [name for name, own in values.items() if _is_numerical(own)])
        _check_width(left, values)
        _check_width(right, values)
        ys, of_y = settled._columns(left, values, given, is_used, ())
        if len(ys) != 1:
            raise ValueError(f"the left of a formula must be one column of numbers, not {[*ys]}")
        xs, spec = settled._columns(right, values, given, is_used, values)
        terms = {str(own.term): list(own.columns) for own in spec.structure}
        if lone := next((term for term, names in terms.items() if not names), None):
            raise FitError(f"{lone} is constant over the rows used; leave it out")
        has_intercept = terms.pop("1", None) is not None and xs.pop(_INTERCEPT) is not None
        states = {**of_y.encoder_state, **spec.encoder_state}
        levels = {
            name: own["categories"] for name, (_, own) in states.items() if "categories" in own
        }
        omits = rows.nan_policy != "propagate"
        xs = {name: _masked(own, gaps, omits) for name, own in xs.items()}
        ((label, y),), first = ys.items(), next(iter(given.values()))
        y = _masked(y, gaps if omits else is_masked, True)
        y = y._replace(name="y", label=label, row_labels=first.row_labels, library=first.library)
        return settled._replace(levels=levels, terms=terms), xs, y, has_intercept

    def predictors(self, table: Any, xs: Sequence[Variable]) -> dict[str, Column]:
        """Return the columns of X for the rows of a table. `xs` are those that were fitted."""
        return self._evaluated(self.sides[1], table, xs)

    def response(self, y: Any, variable: Variable) -> Any:
        """Return y from a table, or from the one named column that it is a function of."""
        left = self.sides[0]
        if known_columns(y) is None:
            name = getattr(y, "name", None)
            if name == variable.label or self.read_by(left) != [name]:
                return y
            y = {name: y}
        return next(iter(self._evaluated(left, y, [variable]).values()))

    def read_by(self, side: Any) -> list[str]:
        return [name for name in dict(names_used(side)) if name in self.columns]

    def _evaluated(self, side: Any, table: Any, fitted: Sequence[Variable]) -> dict[str, Column]:
        if known_columns(table) is None:
            raise TypeError("a fit of a formula takes new values as a table in memory")
        given = {
            name: (as_labels if name in self.labels else as_column)(values, f"column {name!r}")
            for name, values in columns_named(table, self.read_by(side), "the table").items()
        }
        shape = np.broadcast_shapes(*(column.values.shape for column in given.values()))
        rows = [c.viewed(lambda a: np.broadcast_to(a, shape or (1,))) for c in given.values()]
        given = dict(zip(given, as_vectors(*rows), strict=True))
        factors = self._factors(side, given, partial(self._keys_in, table), None)
        is_used = np.all([own.is_present for own in factors.values()], axis=0)
        if len(used := np.flatnonzero(is_used)):
            values = {name: own.at(used) for name, own in factors.items()}
            times = [variable.label for variable in fitted if variable.clock]
            columns = self._columns(side, values, given, is_used, times)[0]
        else:
            columns = {own.label: Column("X", np.zeros(len(is_used))) for own in fitted}
        labels = next((c.row_labels for c in given.values() if c.row_labels is not None), None)
        return {
            name: _masked(column, ~is_used, False)
            .viewed(lambda a: a.reshape(shape))
            ._replace(row_labels=labels)
            for name, column in columns.items()
        }

    def _keys_in(self, table: Any) -> Any:
        if self.keys is None:
            raise TypeError(
                "lags are taken within each key, but this fit was not given its keys as names in "
                "data, so it cannot find those of these rows"
            )
        if absent := [name for name in self.keys if name not in (known_labels(table) or ())]:
            raise ValueError(f"lags are taken within each key, so the table needs {absent[0]!r}")
        return columns_named(table, self.keys, "the table") or None

    def _factors(
        self, terms: Iterable[Any], given: Mapping[str, Column], keys: Any, checks: Checks | None
    ) -> dict[str, Values]:
        """Return the values of each factor of these terms. With `checks`, transforms are fitted."""
        columns = {name: _present(own, self.labels.get(name)) for name, own in given.items()}
        state: Any = self.transforms if checks else dict(self.transforms)
        count = len(next(iter(given.values())).values)
        numbers = cache(lambda: _key_numbers(keys(), count))
        evaluator = Evaluator(columns, count, self.context, state, numbers, checks)
        factors = {factor.expr: factor for term in terms for factor in _variables_of(term)}
        return {name: evaluator.evaluated(factor) for name, factor in factors.items()}

    def _columns(
        self,
        side: Any,
        values: Mapping[str, Any],
        given: Mapping[str, Column],
        is_used: Any,
        times: Collection[str],
    ) -> tuple[dict[str, Column], Any]:
        """Return a side's columns, with 0 in the rows that are not used, and formulaic's spec.

        Times and integers are multiplied as floats. One that is a term by itself keeps its digits:
        a large integer always, and a time if it is among `times`.
        """
        values = {f.expr: values[f.expr] for term in side for f in _variables_of(term)}
        exact: dict[str, Column] = {}
        for name, own in values.items():
            column = given.get(name)
            if _kind_of(own) == "M" and not column:  # dates that the formula made, as by `lag`
                made = as_column(unwrapped(own), name)
                column = made._replace(values=_spread(made.values, is_used), mask=None, label=None)
            if column and column.clock:
                time = Variable.of(column)
                values[name] = time.in_ticks(column)[is_used] / time.ticks_per(self.per)[0]
                exact |= {name: column} if name in times else {}
            elif _is_numerical(own) and _kind_of(own) in "iu":
                values[name] = with_metadata_of(own, unwrapped(own).astype(float))
                exact[name] = Column(name, _spread(own, is_used))
        matrix = self._matrix(side, values, int(is_used.sum()))
        return {
            name: (exact.get(name) or Column(name, _spread(made, is_used)))._replace(
                name=f"X[{name!r}]", row_labels=None, dims=None
            )
            for name, made in matrix.items()
        }, matrix.model_spec

    def _matrix(self, side: Any, values: Mapping[str, Any], rows: int) -> Any:
        """Return formulaic's model matrix of a side, given the values of its factors."""
        types, errors = package("formulaic.parser.types"), package("formulaic.errors")

        def looked_up(factor: Any) -> Any:
            is_known = factor.expr in values
            return types.Factor(factor.expr, eval_method="lookup") if is_known else factor

        kind = types.Factor.Kind.CATEGORICAL
        spec = package().ModelSpec(
            package().SimpleFormula([types.Term(map(looked_up, term.factors)) for term in side]),
            output="pandas",
            na_action="ignore",
            encoder_state={key: (kind, {"categories": own}) for key, own in self.levels.items()},
        )
        frame = package("pandas").DataFrame(index=range(rows))
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", errors.DataMismatchWarning)
            try:
                return spec.get_model_matrix(frame, context=values)
            except errors.DataMismatchWarning as warning:
                unseen = str(warning).partition("): ")[2].partition(". They")[0]
                raise ValueError(f"{unseen} is not among the levels that were fitted") from None
            except (errors.FormulaicError, TypeError) as error:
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


def _variables_of(term: Any) -> list[Any]:
    return [factor for factor in term.factors if factor.eval_method.value != "literal"]


def _categories(column: Column) -> list[Any] | None:
    assert column.levels is not None
    values, order = column.levels
    return None if order is None and all(type(v) is str for v in values) else list(order or values)


def _is_missing(column: Column) -> Any:
    values = column.values
    is_nan = np.isnan(values if column.clock else nearest(values))
    return is_nan if column.mask is None else is_nan | column.mask


def _present(column: Column, categories: Sequence[Any] | None) -> Values:
    """Return a column's values as a pandas Series, without the rows in which it has none."""
    is_present = ~_is_missing(column)
    values = column.values if is_present.all() else column.values[is_present]
    return Values(_series(column, values, categories), is_present)


def _series(column: Column, values: Any, categories: Sequence[Any] | None) -> Any:
    pandas = package("pandas")
    if column.levels:
        labels = np.fromiter(column.levels.values, object)[values]
        if categories is None:
            return pandas.Series(labels, dtype=object)
        unseen = [value for value in pandas.unique(labels) if value not in {*categories}]
        return pandas.Series(pandas.Categorical(labels, [*categories, *unseen], ordered=True))
    if column.clock and column.calendar:  # pandas' `.dt` would read them in its own calendar
        return pandas.Series(column.clock.as_given(values))
    is_small = values.dtype.kind in "iu" and abs(nearest(values)).max(initial=0) < EXACT_BELOW
    if is_small or values.dtype.names:
        values = nearest(values)  # as integers, x**3 would overflow
    series = pandas.Series(values.astype(values.dtype.newbyteorder("="), copy=False))
    return series.dt.tz_localize("UTC").dt.tz_convert(column.zone) if column.has_zone else series


def _key_numbers(keys: Any, rows: int) -> Any:
    """Return the number of each row's key, or -1 if it has none; None if there are no keys."""
    if keys is None:
        return None
    is_one_row = isinstance(keys, dict) and not any(
        isinstance(own, Column | KeyColumn) or np.ndim(own) for own in keys.values()
    )
    groups = find_groups(key_columns({0: [0] * rows} if is_one_row else keys), 1)
    if len(numbers := groups.places(np.arange(len(groups.keys)), 1)) != rows:
        raise ValueError(
            f"the formula's columns have {rows} rows, but the keys have {len(numbers)}"
        )
    return numbers


def _kind_of(values: Any) -> str:
    return str(getattr(getattr(unwrapped(values), "dtype", None), "kind", "f"))


def _is_categorical(values: Any) -> bool:
    kind = getattr(getattr(values, "__formulaic_metadata__", None), "kind", None)
    return _kind_of(values) in "OU" or getattr(kind, "value", None) == "categorical"


def _is_numerical(values: Any) -> bool:
    return not _is_categorical(values) and _kind_of(values) != "b"


def _with_used_levels(values: Any) -> Any:
    own = unwrapped(values)
    if str(getattr(own, "dtype", "")) != "category":
        return values
    return with_metadata_of(values, own.cat.remove_unused_categories())


def _check_width(side: Any, values: Mapping[str, Any]) -> None:
    """Raise if a side would have too many columns, before any of them is made."""
    levels = {
        name: package("pandas").Series(unwrapped(own)).nunique()
        for name, own in values.items()
        if _is_categorical(own) and any(name in term.factors for term in side)
    }
    # An interaction also spans those that lack some of its categorical factors.
    widths: dict[frozenset[str], int] = {}
    for term in side:
        names = [factor.expr for factor in _variables_of(term)]
        numbers = [name for name in names if name not in levels]
        factors = [name for name in names if levels.get(name, 0) > 1]
        width = math.prod(len(columns_of(values[name])) for name in numbers)
        check_count(":".join(names), width * math.prod(levels[name] for name in factors))
        for count in range(len(factors) + 1):
            for some in combinations(factors, count):
                own = math.prod(levels[name] - 1 for name in some)
                widths[frozenset([*numbers, *some])] = width * own
    if (total := sum(widths.values()) - (frozenset() in widths)) > MOST_PREDICTORS:
        raise ValueError(
            f"the formula would make {total:,} columns, but X may have {MOST_PREDICTORS:,}"
        )


def _refuse_gaps(gaps: Any, given: Mapping[str, Column]) -> None:
    if gaps.any():
        row = gaps.argmax()
        causes = [f"{c.name} has a missing value" for c in given.values() if _is_missing(c)[row]]
        raise ValueError(
            f"{[*causes, 'the formula gives NaN'][0]} at row {row}; "
            'pass nan_policy="omit" to leave such rows out'
        )


def _spread(made: Any, is_used: Any) -> Any:
    """Return the values of the used rows as an array of all the rows."""
    made = unwrapped(made)
    made = np.asarray(made, getattr(made.dtype, "numpy_dtype", None))
    if is_used.all():
        return made
    values = np.zeros(len(is_used), made.dtype)
    values[is_used] = made
    return values


def _masked(column: Column, gaps: Any, omits: bool) -> Column:
    return column._replace(mask=gaps if np.any(gaps) else None, mask_omits=omits)
