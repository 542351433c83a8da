"""Formulas, by formulaic. It is handed columns that have come through the door."""

import ast
import builtins
import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from .._base.extras import require
from .._base.wide import EXACT_BELOW, nearest
from .categories import as_predictor
from .column import Column
from .containers import has_named_columns
from .door import as_vectors
from .names import columns_named

_INTERCEPT = "Intercept"
_QUOTED = re.compile(r"""`([^`]*)`|\bQ\(["']([^"']*)["']\)""")


def _package(name: str = "formulaic") -> Any:
    return require(name, "a formula", "formula")


def _parsed(text: str, columns: Collection[str]) -> Any:
    """The columns are those that a "." stands for."""
    context = {"__formulaic_variables_available__": list(columns)}
    try:
        parsed = _package().Formula.from_spec(text, context=context)
    except _package("formulaic.errors").FormulaicError as error:
        raise ValueError(f"the formula cannot be read: {error}") from None
    sides = [getattr(parsed, side, None) for side in ("lhs", "rhs")]
    if not all(isinstance(side, _package().SimpleFormula) for side in sides):
        raise ValueError(
            f"a formula has one ~ and no |, as in 'y ~ a + b', unlike {text!r}. For an intercept "
            "for each key, pass absorb="
        )
    return parsed


def _names_in(side: Any, known: Collection[str]) -> list[str]:
    """Of columns, or of the caller's own. formulaic's list lacks those inside `center` and such."""
    built_in, names = {*_package("formulaic.transforms").TRANSFORMS, *vars(builtins)}, set()
    for factor in (factor for term in side for factor in term.factors):
        if factor.eval_method.value == "lookup":
            names.add(factor.expr)
        elif factor.eval_method.value == "python":
            names |= {"".join(quoted) for quoted in _QUOTED.findall(factor.expr)}
            nodes = ast.walk(ast.parse(_QUOTED.sub("(0)", factor.expr).strip()))
            used = {node.id for node in nodes if isinstance(node, ast.Name)}
            names |= {name for name in used if name in known or name not in built_in}
    return sorted(names)


class Formula(NamedTuple):
    text: str
    columns: Sequence[str]  # that it reads
    context: Mapping[str, Any]  # the caller's functions and constants that it names
    # What the fitted rows settled: the means of `center`, say, and each factor's levels.
    transforms: Mapping[str, Any] = {}
    levels: Mapping[str, Sequence[Any]] = {}

    @classmethod
    def of(cls, text: object, known: Collection[str] | None, scope: Mapping[str, Any]) -> "Formula":
        """`known` are the data's columns. A file's are not, so any name of a value may be one."""
        if not isinstance(text, str):
            raise TypeError(f"formula must be text, as in 'y ~ a + b', not {type(text).__name__}")

        def is_callers(name: str) -> bool:
            if name not in scope or name in (known or ()):
                return False
            is_code = callable(scope[name]) or isinstance(scope[name], ModuleType)
            return is_code or (known is not None and not np.ndim(getattr(scope[name], "T", 0)))

        parsed = _parsed(text, known or ())
        if all(str(term) == "1" for term in parsed.rhs):
            raise ValueError(f"a formula needs a predictor, but {text!r} has none")
        names = _names_in([*parsed.lhs, *parsed.rhs], known or ())
        context = {name: scope[name] for name in names if is_callers(name)}
        order = {name: k for k, name in enumerate(known or ())}
        columns = sorted(set(names) - set(context), key=lambda name: (order.get(name, -1), name))
        return cls(text, columns, context)

    def fitted(
        self, given: Mapping[str, Column], nan_policy: str
    ) -> tuple["Formula", dict[str, Column], Column, bool]:
        """Itself with what these rows settle; X, y, and whether there is an intercept."""
        parsed = _parsed(self.text, self.columns)
        spec = _package().ModelSpec.from_spec(parsed, output="pandas")
        made, gaps = self._evaluated(spec, given, nan_policy == "raise")
        xs, ys = (_columns(side, gaps, nan_policy != "propagate") for side in (made.rhs, made.lhs))
        if len(ys) != 1:
            raise ValueError(f"the left of a formula must be one column of numbers, not {[*ys]}")
        has_intercept = any(str(term) == "1" for term in parsed.rhs)
        if has_intercept:
            del xs[_INTERCEPT]
        specs = [made.lhs.model_spec, made.rhs.model_spec]
        states = [item for own in specs for item in own.encoder_state.items()]
        settled = self._replace(
            transforms={key: s for own in specs for key, s in own.transform_state.items()},
            levels={key: s["categories"] for key, (_, s) in states if "categories" in s},
        )
        ((label, y),), first = ys.items(), next(iter(given.values()))
        y = y._replace(name="y", label=label, row_labels=first.row_labels, library=first.library)
        return settled, xs, y, has_intercept

    def predictors(self, table: Any) -> dict[str, Column]:
        return self._side("rhs", table)

    def response(self, table: Any) -> Column:
        return next(iter(self._side("lhs", table).values()))

    def _side(self, name: str, table: Any) -> dict[str, Column]:
        if not has_named_columns(table):
            raise TypeError(
                "a fit of a formula takes new values as a table of the columns it names"
            )
        side = getattr(_parsed(self.text, self.columns), name)
        names = [own for own in _names_in(side, self.columns) if own in self.columns]
        found = columns_named(table, names, "the table")
        given = [as_predictor(values, f"column {key!r}") for key, values in found.items()]
        shape = np.broadcast_shapes(*(column.values.shape for column in given))
        rows = [c.viewed(lambda a: np.broadcast_to(a, shape or (1,))) for c in given]
        kind = _package("formulaic.parser.types").Factor.Kind.CATEGORICAL
        spec = _package().ModelSpec(
            side,
            output="pandas",
            transform_state=dict(self.transforms),
            encoder_state={key: (kind, {"categories": own}) for key, own in self.levels.items()},
        )
        made, gaps = self._evaluated(spec, dict(zip(names, rows, strict=True)), False)
        labels = next((c.row_labels for c in given if c.row_labels is not None), None)
        return {
            key: column.viewed(lambda a: a.reshape(shape))._replace(row_labels=labels)
            for key, column in _columns(made, gaps, False).items()
        }

    def _evaluated(self, spec: Any, given: Mapping[str, Column], refuses: bool) -> tuple[Any, Any]:
        """On the rows that have no gap, since one NaN would spoil a mean; and the other rows."""
        as_vectors(*given.values())
        frame = _package("pandas").DataFrame({key: _series(own) for key, own in given.items()})
        gaps = frame.isna().to_numpy().any(axis=1)
        for column, missing in zip(given.values(), frame.isna().to_numpy().T, strict=True):
            missing = missing if column.omitted is None else missing & ~column.omitted
            _refuse_gaps(missing * refuses, f"{column.name} has a missing value")
        frame = frame[~gaps].reset_index(drop=True)
        for name in frame.select_dtypes("category"):
            frame[name] = frame[name].cat.remove_unused_categories()
        errors = _package("formulaic.errors")
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", errors.DataMismatchWarning)
            try:
                made = spec.get_model_matrix(frame, context=self.context)
            except errors.DataMismatchWarning as warning:
                unseen = str(warning).partition("): ")[2].partition(". They")[0]
                raise ValueError(f"{unseen} is not among the levels that were fitted") from None
            except errors.FormulaicError as error:
                raise ValueError(f"the formula cannot be evaluated: {error}") from None
        dropped = ~gaps
        dropped[np.flatnonzero(dropped)[(made if hasattr(made, "columns") else made.rhs).index]] = (
            False
        )
        _refuse_gaps(dropped * refuses, "the formula gives NaN")
        return made, gaps | dropped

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


def _refuse_gaps(gaps: Any, what: str) -> None:
    if gaps.any():
        raise ValueError(
            f'{what} at row {gaps.argmax()}; pass nan_policy="omit" to leave such rows out'
        )


def _series(column: Column) -> Any:
    pandas, values, mask = _package("pandas"), column.values, column.mask
    if column.levels:
        levels, order = column.levels
        codes = values if mask is None else np.where(mask, -1, values)
        categories = pandas.Categorical.from_codes(codes, list(levels))
        return pandas.Series(categories.set_categories(order) if order else categories)
    is_small = values.dtype.kind in "iu" and abs(nearest(values)).max(initial=0) < EXACT_BELOW
    if values.dtype.names or is_small:
        values = nearest(values)  # as integers, x**3 would wrap round
    series = pandas.Series(values.astype(values.dtype.newbyteorder("="), copy=False))
    series = series.dt.tz_localize("UTC").dt.tz_convert(column.zone) if column.has_zone else series
    return series if mask is None else series.mask(mask)


def _columns(matrix: Any, gaps: Any, omits: bool) -> dict[str, Column]:
    """With the rows that were left out back in their places."""
    columns = {}
    for name, series in matrix.items():
        values = made = series.to_numpy()
        if gaps.any():
            values = np.zeros(len(gaps), made.dtype)
            values[~gaps] = made
        label = re.sub(r"(\[(?:[A-Z]\.)?-?\d+)\.0\]", r"\1]", str(name))  # the level 2, not 2.0
        columns[label] = Column(f"X[{label!r}]", values, gaps if gaps.any() else None, omits)
    return columns
