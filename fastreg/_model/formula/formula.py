"""Makes a formula's columns from its evaluated factors, which formulaic encodes and combines."""

import math
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, partial, reduce
from importlib import import_module
from itertools import combinations
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base import pool
from ..._base.double_double import EXACT_BELOW, nearest
from ..._base.errors import FitError
from ..._data.adapters import index_of
from ..._data.categories import as_labels, as_predictor
from ..._data.column import MEAN_TERM, Column, missing_rows
from ..._data.convert import as_column, as_vectors
from ..._data.factorize import factorize
from ..._data.keys import KeyColumn, key_columns
from ..._data.labels import columns_in, columns_named, known_columns, known_labels
from ..factors import check_level_count
from ..observations import MAX_PREDICTORS
from ..variables import Variable
from .evaluation import (
    Evaluator,
    FactorChecks,
    PresentValues,
    factor_columns,
    with_metadata_of,
    without_metadata,
)
from .parsing import (
    SuspectOperator,
    check_suspects,
    formula_module,
    names_used,
    parse_sides,
    variable_factors,
)
from .plain_terms import PlainTerm, RowFlags, as_indicators, as_numbers, missing_in, plain_terms

_INTERCEPT = "Intercept"
_OTHER_CONTRASTS = re.compile(r"\[([SHD]?\.|\^)")  # as formulaic names the columns of those

_Flags = NDArray[np.bool_]


class FittedRows(NamedTuple):
    """What `Formula.fit_columns` needs to know about the call, apart from its columns."""

    nan_policy: str
    weightless: _Flags | bool  # True in each row that has no positive weight; or False
    keys: Any  # lags are taken within these keys, which have any form that `by` may; or None
    checks: FactorChecks
    suspects: Sequence[SuspectOperator]
    workers: int | None
    # Given the rows that are not used, it finds any that fixed effects will leave out as well.
    singletons: Callable[[_Flags], _Flags] | None = None


class _Side(NamedTuple):
    """The terms on one side of a formula."""

    terms: list[Any]
    plain: dict[str, PlainTerm]  # by the name of the term
    others: list[Any]  # with the intercept, unless that is all


class Formula(NamedTuple):
    """A formula, with all that is needed to make the same columns from other rows.

    The names of its fields are those of its saved state.
    """

    text: str
    columns: Sequence[str]  # the names of those that it reads
    context: Mapping[str, Any]  # the caller's functions and constants that it names
    per: str
    keys: Sequence[str] | None = ()  # the columns that lags are taken within; None if unnamed
    # The rest are learned from the fitted rows.
    labels: Mapping[str, Sequence[Any] | None] = {}  # a column's categories, or None for text
    transforms: Mapping[str, Any] = {}  # such as the mean that `center` subtracts
    levels: Mapping[str, Sequence[Any]] = {}  # of each categorical factor
    terms: Mapping[str, Sequence[str]] = {}  # the names of each term's coefficients

    @property
    def sides(self) -> tuple[Any, Any]:
        """The terms on the left of the ~, and those on its right."""
        return parse_sides(self.text, tuple(self.columns))

    @property
    def has_lags(self) -> bool:
        """Whether it calls `lag`, so that a row's values depend on earlier rows."""
        return ("lag", "code") in names_used([term for side in self.sides for term in side])

    def fit_columns(
        self, found: Mapping[str, Any], rows: FittedRows
    ) -> tuple["Formula", dict[str, Column], Column, bool]:
        """Return the formula with what it learns here, X, y, and whether there is an intercept.

        `found` holds the data's columns by name. Each column that is returned has shape (n,).
        """
        if _INTERCEPT in found:
            raise ValueError(f"a formula cannot name a column {_INTERCEPT!r}; rename it")
        given = {name: as_predictor(data, f"column {name!r}") for name, data in found.items()}
        given = dict(zip(given, as_vectors(*given.values()), strict=True))
        labels = {name: _categories(column) for name, column in given.items() if column.levels}
        formula = self._replace(labels=labels, transforms={})
        left, right = (formula._split(side, given) for side in self.sides)
        others = [*left.others, *right.others]
        factors = formula._evaluate_factors(others, given, lambda: rows.keys, rows.checks)

        count = _row_count(given)
        is_missing = _missing_rows([left, right], given, factors, rows.workers)
        masks = [column.omitted for column in given.values() if column.omitted is not None]
        is_masked = np.any(masks, axis=0) & is_missing
        if rows.nan_policy == "raise" and is_missing is not False:
            _refuse_missing(is_missing & ~np.asarray(is_masked), given)
        is_unused = is_missing
        if np.shape(rows.weightless) == (count,):
            is_unused = is_missing | rows.weightless
        if not count or np.all(is_unused):
            raise FitError("a formula needs at least 2 usable rows, but there are none")

        values = _values_in(factors, is_unused)
        plain = [*left.plain.values(), *right.plain.values()]
        has_levels = any(t.is_categorical for t in plain) or not all(
            map(_is_numerical, values.values())
        )
        if rows.singletons and has_levels:  # A level that only they have is not one of the fit's.
            is_left_out = is_unused | rows.singletons(np.broadcast_to(is_unused, count))
            if not is_left_out.all():
                is_unused, values = is_left_out, _values_in(factors, is_left_out)
        numerical = [name for name in values if _is_numerical(values[name])]
        check_suspects(rows.suspects, numerical + [t.factor for t in plain if not t.is_categorical])
        _check_width(left.others, values)
        _check_width(right.others, values)
        ys, _, y_levels = formula._encode_side(left, values, given, is_unused, (), rows.workers)
        if len(ys) != 1:
            raise ValueError(f"the left of a formula must be one column of numbers, not {[*ys]}")
        xs, terms, x_levels = formula._encode_side(
            right, values, given, is_unused, {*given, *values}, rows.workers
        )

        xs = xs or _no_predictors(count)
        for term, names in terms.items():
            if not names:
                raise FitError(f"{term} is constant over the rows used; leave it out")
        has_intercept, levels = any(str(term) == "1" for term in right.terms), y_levels | x_levels
        _check_total_width(len(xs))

        for term, names in terms.items():
            if factor := _factor_with_treatment_levels(term, names, x_levels):
                xs |= {n: xs[n]._replace(term=(factor, _without_level(n, factor))) for n in names}

        omits = rows.nan_policy != "propagate"
        xs = {name: _with_mask(column, is_missing, omits) for name, column in xs.items()}
        ((label, y),) = ys.items()
        y = _with_mask(y, is_missing if omits else is_masked, True)
        first = next(iter(given.values()))
        y = y._replace(name="y", label=label, row_labels=first.row_labels, library=first.library)
        return formula._replace(levels=levels, terms=terms), xs, y, has_intercept

    def predictors(
        self, table: Any, xs: Sequence[Variable], allows_unseen: bool
    ) -> dict[str, Column]:
        """Return the columns of X for the rows of a table. `xs` are those that were fitted.

        With `allows_unseen`, a row that has a level which was not fitted counts as missing.
        """
        return self._new_columns(self.sides[1], table, xs, allows_unseen)

    def response(self, y: Any, variable: Variable) -> Any:
        """Return y from a table, or from the one named column that it is a function of."""
        left = self.sides[0]
        if known_columns(y) is None:
            name = getattr(y, "name", None)
            if name == variable.label or self.read_by(left) != [name]:
                return y
            y = {name: y}
        return next(iter(self._new_columns(left, y, [variable]).values()))

    def read_by(self, side: Iterable[Any]) -> list[str]:
        """Return the names of the columns that one side reads."""
        return [name for name in dict(names_used(side)) if name in self.columns]

    def _new_columns(
        self, side: Any, table: Any, fitted: Sequence[Variable], allows_unseen: bool = False
    ) -> dict[str, Column]:
        """Return one side's columns for a table of new rows, masked where a value is missing."""
        if known_columns(table) is None:
            raise TypeError("a fit of a formula takes new values as a table in memory")
        if not any(map(variable_factors, side)):
            (name, first), *_ = columns_in(table)
            zeros = Column(str(name), np.zeros(np.shape(first)), row_labels=index_of(first))
            return {MEAN_TERM: zeros}
        given = {
            name: (as_labels if name in self.labels else as_column)(values, f"column {name!r}")
            for name, values in columns_named(table, self.read_by(side), "the table").items()
        }
        shape = np.broadcast_shapes(*(column.values.shape for column in given.values()))
        rows = [c.viewed(lambda a: np.broadcast_to(a, shape or (1,))) for c in given.values()]
        given = dict(zip(given, as_vectors(*rows), strict=True))
        split = self._split(side, given)
        factors = self._evaluate_factors(split.others, given, partial(self._keys_in, table), None)
        count, is_missing = _row_count(given), _missing_rows([split], given, factors)
        if allows_unseen:
            is_missing = self._unseen_rows(split, given, factors) | is_missing
        if count and not np.all(is_missing):
            times = {variable.label for variable in fitted if variable.clock}
            values = _values_in(factors, is_missing)
            columns = self._encode_side(split, values, given, is_missing, times)[0]
        else:
            columns = {variable.label: Column("X", np.zeros(count)) for variable in fitted}
            is_missing = np.ones(count, bool)
        labels = next((c.row_labels for c in given.values() if c.row_labels is not None), None)
        return {
            name: _with_mask(column, is_missing, False)
            .viewed(lambda a: a.reshape(shape))
            ._replace(row_labels=labels)
            for name, column in columns.items()
        }

    def _unseen_rows(
        self, side: _Side, given: Mapping[str, Column], factors: Mapping[str, PresentValues]
    ) -> _Flags:
        """Return True in each row where a categorical factor has a level that was not fitted."""
        plain = [term for term in side.plain.values() if term.is_categorical]
        present = {t.factor: _present(given[t.column], None) for t in plain} | {**factors}
        is_unseen, pandas = np.zeros(_row_count(given), bool), formula_module("pandas")
        for name in present.keys() & self.levels.keys():
            values = pandas.Series(without_metadata(present[name].values))
            is_unseen[present[name].is_present] |= ~values.isin(self.levels[name]).to_numpy()
        return is_unseen

    def _split(self, side: Any, given: Mapping[str, Column]) -> _Side:
        """Separate a side's plain terms from those that formulaic must encode."""
        plain = plain_terms(side, given, self.context)
        others = [term for term in side if str(term) not in plain]
        return _Side(list(side), plain, others if any(map(variable_factors, others)) else [])

    def _keys_in(self, table: Any) -> Mapping[str, Any] | None:
        """Return the columns of a table that lags are taken within, or None if there are none."""
        if self.keys is None:
            raise TypeError(
                "lags are taken within each key, but this fit was not given its keys as names in "
                "data, so it cannot find those of these rows"
            )
        if absent := [name for name in self.keys if name not in known_labels(table)]:
            raise ValueError(f"lags are taken within each key, so the table needs {absent[0]!r}")
        return columns_named(table, self.keys, "the table") or None

    def _evaluate_factors(
        self,
        terms: Sequence[Any],
        given: Mapping[str, Column],
        keys: Callable[[], Any],
        checks: FactorChecks | None,
    ) -> dict[str, PresentValues]:
        """Return the values of each factor of these terms. With `checks`, transforms are fitted."""
        if not terms:
            return {}
        read = self.read_by(terms)
        columns = {
            name: _present(column, self.labels.get(name))
            for name, column in given.items()
            if name in read
        }
        state: Any = self.transforms if checks else dict(self.transforms)
        count = _row_count(given)
        key_codes = cache(lambda: _key_codes(keys(), count))
        evaluator = Evaluator(columns, count, self.context, state, key_codes, checks)
        factors = {factor.expr: factor for term in terms for factor in variable_factors(term)}
        return {name: evaluator.evaluate_factor(factor) for name, factor in factors.items()}

    def _encode_side(
        self,
        side: _Side,
        values: Mapping[str, Any],
        given: Mapping[str, Column],
        is_unused: RowFlags,
        times: Collection[str],
        workers: int | None = None,
    ) -> tuple[dict[str, Column], dict[str, list[str]], dict[str, Any]]:
        """Return a side's columns, the names of each term's columns, and each factor's levels.

        A time that is a term by itself stays a time if it is among `times`, and is otherwise
        counted in `per`. Rows that are not used may hold any value.
        """
        encoded: dict[str, dict[str, Column]] = {}
        names = {name: name for name in side.plain}  # formulaic may spell its own terms otherwise.
        levels: dict[str, Any] = {}
        if side.others:
            is_used = ~np.broadcast_to(is_unused, _row_count(given))
            made, spec = self._encode_terms(side.others, values, given, is_used, times)
            for term, entry in zip(side.others, spec.structure, strict=True):
                names[str(term)] = str(entry.term)
                encoded[str(term)] = {name: made[name] for name in entry.columns}
            states = {name: state for name, (_, state) in spec.encoder_state.items()}
            levels = {
                k: state["categories"] for k, state in states.items() if "categories" in state
            }
        for name, term in side.plain.items():
            column = given[term.column]
            if term.is_categorical:
                known = self.labels.get(term.column), self.levels.get(term.factor)
                encoded[name], levels[term.factor] = as_indicators(
                    term, column, is_unused, *known, workers
                )
            elif column.clock and term.factor not in times:
                encoded[name] = {term.factor: Column(term.factor, self._counted(column))}
            else:
                encoded[name] = as_numbers(term, column, is_unused)
        in_order = {names[name]: encoded[name] for name in map(str, side.terms) if name != "1"}
        columns = {
            name: column._replace(name=f"X[{name!r}]", row_labels=None, dims=None)
            for own in in_order.values()
            for name, column in own.items()
        }
        return columns, {name: list(own) for name, own in in_order.items()}, levels

    def _counted(self, column: Column) -> NDArray[Any]:
        """Return times as floats, counted in `per`."""
        time = Variable.of(column)
        return time.in_ticks(column) / time.ticks_per(self.per)[0]

    def _encode_terms(
        self,
        side: Sequence[Any],
        values: Mapping[str, Any],
        given: Mapping[str, Column],
        is_used: _Flags,
        times: Collection[str],
    ) -> tuple[dict[str, Column], Any]:
        """Return formulaic's columns for some terms, with 0 in the unused rows, and its spec.

        Times and integers are multiplied as floats. One that is a term by itself keeps its digits:
        a large integer always, and a time if it is among `times`.
        """
        values = {f.expr: values[f.expr] for term in side for f in variable_factors(term)}
        exact: dict[str, Column] = {}
        for name, factor in values.items():
            column = given.get(name)
            if _kind_of(factor) == "M" and not column:  # The formula made these, as `lag` does.
                dates = as_column(without_metadata(factor), name)
                all_rows = _scatter(dates.values, is_used)
                column = dates._replace(values=all_rows, mask=None, label=None)
            if column and column.clock:
                values[name] = self._counted(column)[is_used]
                if name in times:
                    exact[name] = column
            elif _is_numerical(factor) and _kind_of(factor) in "iu":
                values[name] = with_metadata_of(factor, without_metadata(factor).astype(float))
                exact[name] = Column(name, _scatter(factor, is_used))
        matrix = self._model_matrix(side, values, int(is_used.sum()))
        columns = {
            name: exact.get(name) or Column(name, _scatter(encoded, is_used))
            for name, encoded in matrix.items()
        }
        return columns, matrix.model_spec

    def _model_matrix(self, side: Any, values: Mapping[str, Any], rows: int) -> Any:
        """Return formulaic's model matrix of a side, given the values of its factors."""
        formulaic, errors = formula_module(), formula_module("formulaic.errors")
        types = formula_module("formulaic.parser.types")

        def as_lookup(factor: Any) -> Any:
            is_known = factor.expr in values
            return types.Factor(factor.expr, eval_method="lookup") if is_known else factor

        kind = types.Factor.Kind.CATEGORICAL
        spec = formulaic.ModelSpec(
            formulaic.SimpleFormula([types.Term(map(as_lookup, term.factors)) for term in side]),
            output="pandas",
            na_action="ignore",
            encoder_state={
                name: (kind, {"categories": levels}) for name, levels in self.levels.items()
            },
        )
        frame = formula_module("pandas").DataFrame(index=range(rows))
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
        """Return the saved state. It holds no object of formulaic's, whose classes may change."""
        modules = {k: v.__name__ for k, v in self.context.items() if isinstance(v, ModuleType)}
        context = {name: value for name, value in self.context.items() if name not in modules}
        return self._asdict() | {"context": context, "modules": modules}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Formula":
        """Return the formula that was saved, with the modules that it names imported again."""
        formula = cls(**{name: state[name] for name in cls._fields})
        modules = {alias: import_module(name) for alias, name in state["modules"].items()}
        return formula._replace(context={**formula.context, **modules})


def _no_predictors(rows: int) -> dict[str, Column]:
    """Return the column that stands in for the predictors of "y ~ 1"."""
    return {MEAN_TERM: Column("X", np.broadcast_to(0.0, rows), term=(MEAN_TERM, ""))}


def _factor_with_treatment_levels(term: str, names: Sequence[str], levels: Collection[str]) -> str:
    """Return a term's first categorical factor, if each column is 0 except at one of its levels."""
    factor = next((own for own in (term, *term.split(":")) if own in levels), "")
    return "" if any(_OTHER_CONTRASTS.search(name) for name in names) else factor


def _without_level(name: str, factor: str) -> str:
    """Return a column's name without its level of a factor, such as "x" for "x:g[T.b]"."""
    return re.sub(rf"(^|:){re.escape(factor)}\[.*?\](?=:|$)", "", name, count=1).lstrip(":")


def _row_count(given: Mapping[str, Column]) -> int:
    return len(next(iter(given.values())).values)


def _missing_rows(
    sides: Iterable[_Side],
    given: Mapping[str, Column],
    factors: Mapping[str, PresentValues],
    workers: int | None = None,
) -> RowFlags:
    """Return True in each row where a term has no value, or just False if there is no such row."""
    plain = {term.column for side in sides for term in side.plain.values()}
    threads = pool.thread_count(len(plain) * _row_count(given) // 4, workers)
    each = pool.map_in_threads(missing_in, [given[name] for name in plain], threads)
    each += [~factor.is_present for factor in factors.values()]
    each = [flags for flags in each if np.any(flags)]
    return reduce(np.logical_or, each) if each else False


def _values_in(factors: Mapping[str, PresentValues], is_unused: RowFlags) -> dict[str, Any]:
    """Return each factor's values in the rows that are used, with only those rows' categories."""
    if is_unused is False or not factors:
        return {name: _with_used_levels(factor.values) for name, factor in factors.items()}
    used = np.flatnonzero(~np.asarray(is_unused))
    return {name: _with_used_levels(factor.at(used)) for name, factor in factors.items()}


def _categories(column: Column) -> list[Any] | None:
    """Return a categorical column's levels, or None if it is text that has no order of its own."""
    assert column.levels is not None
    values, order = column.levels
    return None if order is None and all(type(v) is str for v in values) else list(order or values)


def _present(column: Column, categories: Sequence[Any] | None) -> PresentValues:
    """Return a column's values as a pandas Series, without the rows in which it has none."""
    is_present = ~missing_rows(column)
    values = column.values if is_present.all() else column.values[is_present]
    return PresentValues(_series(column, values, categories), is_present)


def _series(column: Column, values: NDArray[Any], categories: Sequence[Any] | None) -> Any:
    """Return some of a column's values as the pandas Series that a formula's code sees."""
    pandas = formula_module("pandas")
    if column.levels:
        labels = np.fromiter(column.levels.values, object)[values]
        if categories is None:
            return pandas.Series(labels, dtype=object)
        known = set(categories)
        unseen = [value for value in pandas.unique(labels) if value not in known]
        return pandas.Series(pandas.Categorical(labels, [*categories, *unseen], ordered=True))
    if column.clock and column.calendar:  # pandas' `.dt` would read them in its own calendar.
        return pandas.Series(column.clock.as_given(values))
    is_small = values.dtype.kind in "iu" and abs(nearest(values)).max(initial=0) < EXACT_BELOW
    if is_small or values.dtype.names:
        values = nearest(values)  # As integers, x**3 would overflow.
    series = pandas.Series(values.astype(values.dtype.newbyteorder("="), copy=False))
    return series.dt.tz_localize("UTC").dt.tz_convert(column.zone) if column.has_zone else series


def _key_codes(keys: Any, rows: int) -> NDArray[Any] | None:
    """Return an integer code for each row's key, or -1 if it has none. Without keys it is None."""
    if keys is None:
        return None
    is_one_row = isinstance(keys, dict) and not any(
        isinstance(key, Column | KeyColumn) or np.ndim(key) for key in keys.values()
    )
    groups = factorize(key_columns({0: [0] * rows} if is_one_row else keys), 1)
    codes: NDArray[Any] = groups.codes()
    if len(codes) != rows:
        raise ValueError(f"the formula's columns have {rows} rows, but the keys have {len(codes)}")
    return codes


def _kind_of(values: object) -> str:
    """Return the kind of a factor's dtype, as NumPy spells it. One without a dtype is "f"."""
    return str(getattr(getattr(without_metadata(values), "dtype", None), "kind", "f"))


def _is_categorical(values: object) -> bool:
    kind = getattr(getattr(values, "__formulaic_metadata__", None), "kind", None)
    return _kind_of(values) in "OU" or getattr(kind, "value", None) == "categorical"


def _is_numerical(values: object) -> bool:
    return not _is_categorical(values) and _kind_of(values) != "b"


def _with_used_levels(values: Any) -> Any:
    """Return a factor's values without any categories that none of them has."""
    series = without_metadata(values)
    if str(getattr(series, "dtype", "")) != "category":
        return values
    return with_metadata_of(values, series.cat.remove_unused_categories())


def _check_width(side: Any, values: Mapping[str, Any]) -> None:
    """Raise if a side would have too many columns, before any of them is made."""
    levels = {
        name: formula_module("pandas").Series(without_metadata(factor)).nunique()
        for name, factor in values.items()
        if _is_categorical(factor) and any(name in term.factors for term in side)
    }
    # An interaction also spans those that lack some of its categorical factors.
    widths: dict[frozenset[str], int] = {}
    for term in side:
        names = [factor.expr for factor in variable_factors(term)]
        numerical = [name for name in names if name not in levels]
        categorical = [name for name in names if levels.get(name, 0) > 1]
        width = math.prod(len(factor_columns(values[name])) for name in numerical)
        check_level_count(":".join(names), width * math.prod(levels[name] for name in categorical))
        for count in range(len(categorical) + 1):
            for subset in combinations(categorical, count):
                contrasts = math.prod(levels[name] - 1 for name in subset)
                widths[frozenset([*numerical, *subset])] = width * contrasts
    widths.pop(frozenset(), None)  # The intercept does not count.
    _check_total_width(sum(widths.values()))


def _check_total_width(total: int) -> None:
    if total > MAX_PREDICTORS:
        raise ValueError(
            f"the formula would make {total:,} columns, but X may have {MAX_PREDICTORS:,}"
        )


def _refuse_missing(is_missing: _Flags, given: Mapping[str, Column]) -> None:
    """Raise for the first row that is missing, and name the column at fault if there is one."""
    if not is_missing.any():
        return
    row = is_missing.argmax()
    causes = [f"{c.name} has a missing value" for c in given.values() if missing_rows(c)[row]]
    cause = causes[0] if causes else "the formula gives NaN"
    raise ValueError(f'{cause} at row {row}; pass nan_policy="omit" to leave such rows out')


def _scatter(used_values: Any, is_used: _Flags) -> NDArray[Any]:
    """Return the values of the used rows as an array of all the rows, with 0 in the others."""
    bare = without_metadata(used_values)
    array = np.asarray(bare, getattr(bare.dtype, "numpy_dtype", None))
    if is_used.all():
        return array
    values = np.zeros(len(is_used), array.dtype)
    values[is_used] = array
    return values


def _with_mask(column: Column, mask: RowFlags, omits: bool) -> Column:
    """Return the column with this mask, or with none if nothing is masked."""
    return column._replace(mask=np.asarray(mask) if np.any(mask) else None, mask_omits=omits)
