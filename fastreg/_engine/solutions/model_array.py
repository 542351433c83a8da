"""Solved multiple and polynomial regressions, one or many.

The core solves each model into two rows of floats. The x state has all that does not depend on y,
such as the predictors' means and orthonormal basis, so models with the same predictors can share
one. The y state has the rest. Variables are scaled by powers of two, whose exponents are stored.

Here the numbers of those states have names. Many models store only some of them, and derive the
others when they are read. Below, K counts the coefficients and the intercept.
"""

from collections.abc import Callable, Collection, Sequence
from enum import IntEnum
from functools import cached_property, lru_cache
from math import prod
from typing import Any, Self

import numpy as np

from ..._base.errors import Status
from ..._base.machine import check_memory
from ..._core import Field, ModelForm
from ..._data.column import Booleans
from ..._model.layout import ONE_FIT, Layout, read_only
from ..._model.terms import Terms
from ..._model.variables import Floats, Ticks
from .fit_array import Array, FitArray, PerFit, as_field

_SINGLE = {"row": read_only(np.zeros((), np.int64))}  # the columns of any newly solved single model
_NO_CLOCK = 1.0, 0.0
_cached_form = lru_cache(64)(ModelForm)


def form_of(
    terms: Terms,
    has_intercept: bool,
    omits: bool = False,
    is_single: bool = False,
    decays: bool = False,
    will_be_scored: bool = False,
) -> ModelForm:
    """Return the core's description of a model. Only a single fit keeps its predictors' ranges."""
    ticks = [v.clock.ticks_per(terms.per) if v.clock else _NO_CLOCK for v in (*terms.xs, terms.y)]
    epsilons = tuple(terms.epsilons) or (0.0,) * len(terms.xs)
    return _cached_form(
        epsilons,
        tuple(ticks),
        terms.degree,
        has_intercept,
        omits,
        is_single,
        decays,
        will_be_scored,
        terms.drops_columns,
    )


@lru_cache(64)
def state_offsets(form: ModelForm) -> tuple[dict[str, int | slice], dict[str, int | slice]]:
    """Return where each named number lies in a y state, and in an x state."""
    return form.offsets()


@lru_cache(8)
def direction_indexes(predictors: int) -> dict[str, Array]:
    """Return where the intercept's entries and the slopes' lie in the triangle of directions."""
    firsts = np.arange(predictors + 1).cumsum()
    others = np.delete(np.arange(firsts[-1] + predictors + 1), firsts)
    return {"intercept_directions": firsts, "slope_directions": others}


class Omission(IntEnum):
    """The flags that say why a model has no estimate of a coefficient."""

    NO_ESTIMATE = 1
    LEFT_OUT = 2  # The column is not in the model, and predictions take its coefficient as 0.
    ABSENT_LEVEL = 4  # It is 0 in the fitted rows, so a point where it is not has no prediction.
    ABSENT_REFERENCE = 8  # Nor has a point that is 0 in all the columns of its predictor.


class ModelArray(FitArray):
    """An array of models, each entry of which is the index of a row of the `numbers`.

    A number of the x state may instead have one row, which all the models share.

    Three numbers are not the core's, and are stored only by models that need them. "omitted" has
    the `Omission` of the intercept and of each predictor. "absorbed" counts the fixed effects,
    beyond the one intercept that is reported. "effects" is a model's index among the fits that its
    `FixedEffects` were made for.
    """

    has_known_sigma = False  # the noise at weight 1 is 1, whatever the residuals are
    _shape_in_order: tuple[int, ...] | None = None  # set if the rows count up in C order

    def __init__(
        self,
        form: ModelForm,
        numbers: dict[str, Floats] | tuple[Floats, Floats],
        rows: Array | tuple[int, ...] | None = None,
        layout: Layout = ONE_FIT,
        workers: int | None = None,
    ) -> None:
        """Take the numbers by name, or else the whole y states and x states.

        `rows` has each fit's row. It is None for a single fit, and may be just the fits' shape if
        the rows count up in C order.
        """
        self.form, self.layout, self.workers, self._cache = form, layout, workers, {}
        if isinstance(numbers, tuple):
            self.states = numbers
        else:
            self.numbers = numbers
        if isinstance(rows, tuple):
            self._shape_in_order = rows
        else:
            self.columns = _SINGLE if rows is None else {"row": rows}

    @cached_property
    def columns(self) -> dict[str, Array]:  # type: ignore[override]
        return {"row": read_only(np.arange(self.size, dtype=np.int64).reshape(self.shape))}

    @cached_property
    def numbers(self) -> dict[str, Floats]:
        """The numbers that are stored. Any that would be 0 for every model may be absent."""
        pairs = zip(self.states, state_offsets(self.form), strict=True)
        return {name: own[:, at] for own, offsets in pairs for name, at in offsets.items()}

    @cached_property
    def states(self) -> tuple[Floats, Floats]:
        """The whole y states and x states, as the core reads them."""
        sizes, counts = self.form.sizes, (self.size, self._x_rows)
        y_states, x_states = states = [*map(np.empty, zip(counts, sizes, strict=True))]
        for own, offsets in zip(states, state_offsets(self.form), strict=True):
            for name, offset in offsets.items():
                own[:, offset] = self.by_row(name)
        return y_states, x_states

    @property
    def is_complete(self) -> bool:
        """Whether every number of the states is stored, as it is for a single fit."""
        return "states" in vars(self) or "directions" in self.numbers

    @property
    def size(self) -> int:
        """The number of rows of `numbers`."""
        if "states" in vars(self):
            return len(self.states[0])
        return next(len(own) for name, own in self.numbers.items() if not self._is_of_x(name))

    @property
    def _x_rows(self) -> int:
        return len(self.by_row("weight"))

    def _is_of_x(self, name: str) -> bool:
        return name in state_offsets(self.form)[1] or name.endswith("_directions")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.row_index.shape if self._shape_in_order is None else self._shape_in_order

    def with_attributes(self, **changes: object) -> Self:
        other = super().with_attributes(**changes)
        if "columns" in changes:
            other._shape_in_order = None
        if "numbers" in changes:
            vars(other).pop("states", None)
        return other

    def with_numbers(self, **numbers: Floats) -> Self:
        """Return the same models with more numbers, which are not part of the core's states."""
        other = super().with_attributes()
        other.numbers = self.numbers | numbers
        return other

    def keeping(self, names: Collection[str]) -> Self:
        """Return the same models with only these numbers, and without the memory of the others."""
        numbers = {name: own for name, own in self.numbers.items() if name in names}
        if "states" in vars(self):
            numbers = {name: own.copy("F") for name, own in numbers.items()}
        return self.with_attributes(numbers=numbers)

    @property
    def row_index(self) -> Array:
        """Each fit's row in `numbers`."""
        return self.columns["row"]

    @property
    def n(self) -> PerFit:
        return as_field(self.get("n").astype(np.int64))

    @property
    def status(self) -> PerFit:
        return as_field(self.get("status").astype(np.int8))

    @property
    def has_intercept(self) -> bool:
        return self.form.has_intercept

    @property
    def decays(self) -> bool:
        return self.form.decays

    @property
    def coefficient_count(self) -> PerFit:
        """The number of parameters that were fitted, with any intercepts. It may be one for all."""
        return self._count("coefficients")

    @property
    def slope_count(self) -> PerFit:
        """The number of predictors that were not left out. It may be one for all."""
        return self._count("slope_count")

    def _count(self, name: str) -> PerFit:
        counts = self.by_row(name)
        return int(counts[0]) if len(counts) == 1 else as_field(self.get(name).astype(np.int64))

    def has_omission(self, flag: Omission) -> Booleans:
        """Return whether each coefficient has a flag, in the shape (rows or 1, K)."""
        return self.by_row("omitted").astype(np.int8) & np.int8(flag) > 0

    def _slope_count(self) -> Floats:
        if "omitted" not in self.numbers:
            return np.array([float(self.form.predictors)])
        return np.asarray((~self.has_omission(Omission.LEFT_OUT)[:, 1:]).sum(axis=1, dtype=float))

    @property
    def estimates(self) -> Floats:
        """The intercept and then the coefficients, in the caller's units: shape (..., K)."""
        own = vars(self)
        if (
            "states" in own
            and own.get("columns") is _SINGLE
            and "omitted" not in own.get("numbers", ())
        ):
            return read_only(self.states[0][0, self.form.estimates])
        estimates: Floats = self.get("estimates")
        return estimates

    def get(self, field: int | str, ticks: Ticks | None = None) -> PerFit:
        """Return a `Field`, or an array that `by_row` knows by name, for each fit.

        `ticks` is not needed, since the form has them.
        """
        if not isinstance(field, str):
            return as_field(_FIELDS[field](self))
        if field not in self._cache:
            values = self.by_row(field)
            if field in _REPORTED and "omitted" in self.numbers:
                is_blank = self.has_omission(Omission.NO_ESTIMATE)
                values = np.where(
                    is_blank[..., None] if values.ndim > 2 else is_blank, np.nan, values
                )
            self._cache[field] = self._for_each_fit(values)
        return self._cache[field]

    def _for_each_fit(self, values: Floats) -> Floats:
        """Return what `by_row` gave in the shape of the fits, read-only."""
        shape = self.shape
        if len(values) == 1 and not shape:
            values = values[0, ...]
        elif len(values) == 1:
            values = np.broadcast_to(values[0], shape + values.shape[1:])
        elif self._shape_in_order is not None:
            values = values.reshape(shape + values.shape[1:])
        else:
            values = values[self.row_index]
        if isinstance(values, np.ndarray):
            values.setflags(write=False)
        return values

    def by_row(self, name: str) -> Floats:
        """Return a stored or derived number for each row of the states, or one row for them all."""
        if name in self.numbers:
            return self.numbers[name]
        if name in _WIDTHS_OF_ZEROS:
            return np.zeros((1, *[self.form.predictors] * _WIDTHS_OF_ZEROS[name]))
        if name not in _DERIVED:
            raise KeyError(f"these models do not store {name}")
        return _DERIVED[name](self)

    @np.errstate(all="ignore")
    def _estimates(self) -> Floats:
        """Return the estimates of a multiple regression, which differ only in their units."""
        estimates, ticks = self.numbers["scaled_estimates"], self.form.ticks
        if (ticks != 1).any():
            estimates = estimates * np.r_[1, ticks[:-1]] / ticks[-1]
        if "exponents" in self.numbers or "y_exponent" in self.numbers:
            y_exponents = self.by_row("y_exponent").astype(np.intc)[:, None]
            estimates = np.ldexp(estimates, self._x_scales()[1] + y_exponents)
        return estimates

    @np.errstate(all="ignore")
    def _directions(self) -> Floats:
        """Return the triangle of directions. The intercept's entries follow from the pivot."""
        indexes, slopes = direction_indexes(self.form.predictors), self.by_row("slope_directions")
        firsts = indexes["intercept_directions"]
        directions = np.empty((len(firsts) + slopes.shape[1], len(slopes))).T
        directions[:, indexes["slope_directions"]] = slopes
        directions[:, 0], pivot = self.by_row("mean_loading"), self.by_row("pivot")
        for j, first in enumerate(firsts[1:].tolist(), 1):
            own = directions[:, first + 1 : first + 1 + j]
            # On arm64, einsum would fuse these products and sums, which the core does not.
            directions[:, first] = -(own * pivot[:, :j]).sum(axis=1)
        if (stored := self.numbers.get("intercept_directions")) is not None:
            is_stored = stored[:, :1] != 0
            directions[:, firsts] = np.where(is_stored, stored, directions[:, firsts])
        return directions

    def _slope_directions(self) -> Floats:
        indexes = direction_indexes(self.form.predictors)["slope_directions"]
        return self.numbers["directions"][:, indexes]

    @np.errstate(all="ignore")
    def _mean_loading(self) -> Floats:
        """Return the first coordinate of every point in the orthonormal basis."""
        if "directions" in self.numbers:
            return self.numbers["directions"][:, 0]
        return self.has_intercept / np.sqrt(self.by_row("weight"))

    @np.errstate(all="ignore")
    def _scatter(self) -> Floats:
        """Return the residual standard deviation, in the scaled units."""
        df = self.by_row("effective") - self.by_row("coefficients")
        return np.sqrt(self.by_row("sse") / np.where(df > 0, df, np.nan))

    @np.errstate(all="ignore")
    def _assumed_scatter(self) -> Floats:
        """Return the noise that standard errors rest on, in the scaled units."""
        if not self.has_known_sigma:
            return self._scatter()
        exponent = self.by_row("y_exponent") + self.by_row("weight_exponent") // 2
        scatter: Floats = np.ldexp(self.form.ticks[-1], -exponent.astype(np.intc))
        return scatter

    def _basis_vectors(self, name: str | None = None) -> list[Floats]:
        """Unpack the triangular orthonormal basis. Vector j has shape (x states, j + 1)."""
        packed = self.by_row(name or ("power_directions" if self.form.degree else "directions"))
        vectors, start = [], 0
        for length in range(1, self.form.predictors + 2):
            vectors.append(packed[:, start : start + length])
            start += length
        return vectors

    def _unit_errors(self) -> Floats:
        """Return the scaled standard errors that a noise of 1 would give: shape (x states, K)."""
        variances = np.zeros((self.form.predictors + 1, self._x_rows)).T
        for vector in self._basis_vectors():
            variances[:, : vector.shape[1]] += np.square(vector)
        return np.sqrt(variances)

    def _scaled_errors(self) -> Floats:
        return self._unit_errors() * self._assumed_scatter()[:, None]

    def _x_scales(self) -> tuple[float | Floats, Array]:
        """Return the factor and the power of two that give each coefficient its x's units."""
        if self.form.degree:
            return 1.0, self.by_row("power_exponents").astype(np.intc)
        of_x = self.by_row("exponents")
        exponents = np.zeros((len(of_x), self.form.predictors + 1), np.intc)
        exponents[:, 1:] = -of_x.astype(np.intc)
        return np.concatenate([[1.0], self.form.ticks[:-1]]), exponents

    @np.errstate(all="ignore")
    def _errors(self) -> Floats:
        """Return the classical standard errors of `estimates`."""
        factors, exponents = self._x_scales()
        exponents = exponents + self.by_row("y_exponent").astype(np.intc)[:, None]
        errors = self._scaled_errors()
        if np.any(factors != 1) or self.form.ticks[-1] != 1:
            errors = errors * factors / self.form.ticks[-1]
        return np.ldexp(errors, exponents) if exponents.any() else errors

    @np.errstate(all="ignore")
    def _t_statistics(self) -> Floats:
        return self.by_row("scaled_estimates") / self._scaled_errors()

    def scaled_loadings(self, name: str | None = None) -> Floats:
        """Return each scaled coefficient's coordinates in the basis: shape (x states, K, K)."""
        size = self.form.predictors + 1
        check_memory(self._x_rows, 16 * size**2)
        transposed = np.zeros((self._x_rows, size, size))
        for j, vector in enumerate(self._basis_vectors(name)):
            transposed[:, j, : j + 1] = vector
        return transposed.swapaxes(1, 2)

    @np.errstate(all="ignore")
    def _loadings(self) -> Floats:
        """Return L, such that the classical covariance of `estimates` is residual_std² × L Lᵀ."""
        transposed = self.scaled_loadings().swapaxes(1, 2)
        factors, exponents = self._x_scales()
        exponents = exponents - self.by_row("weight_exponent").astype(np.intc)[:, None] // 2
        unscaled: Floats = np.ldexp(transposed * factors, exponents[:, None, :])
        return unscaled.swapaxes(1, 2)

    @np.errstate(all="ignore")
    def _unscale(self, name: str, y_power: int, weight_power: float) -> PerFit:
        """Return a number whose unit is y^y_power × weight^weight_power, in the caller's units."""
        exponent = y_power * self.by_row("y_exponent") + weight_power * self.by_row(
            "weight_exponent"
        )
        values = self.by_row(name)
        if self.form.ticks[-1] != 1:
            values = values / float(self.form.ticks[-1]) ** y_power
        if weight_power == 1 and self.decays:
            values = values * self.by_row("unit")
        return self._for_each_fit(np.ldexp(values, np.intc(exponent)) if exponent.any() else values)

    def _effective_n(self) -> PerFit:
        return np.where(self.get("status"), np.nan, self.get("effective"))

    @np.errstate(all="ignore")
    def _r_squared(self) -> PerFit:
        explained = self.get("explained")
        return explained / (explained + self.get("sse"))

    @np.errstate(all="ignore")
    def _adj_r_squared(self) -> PerFit:
        n = self._effective_n() if self.decays else self.n
        total_df = n - self.has_intercept - self._count("absorbed")
        adjusted = 1 - np.square(self.get("scatter")) * total_df / self.get("syy")
        # Without a predictor it is R², which is exactly 0.
        if "omitted" in self.numbers:
            return as_field(np.where(self.slope_count, adjusted, self._r_squared()))
        return adjusted

    def with_lost_digits(self, is_lost: Array, least_term: float) -> Self:
        """Return the same models, with `DIGITS_LOST` and no sse or predictions where `is_lost`.

        There, a coefficient is NaN too if it explains less than `least_term` of y's spread.
        """
        names = "estimates", "scaled_estimates", "status", "sse", "slopes", "syy"
        changed = {name: np.array(self._for_each_row(name, self.size)) for name in names}
        rows = self.row_index[is_lost]
        least = least_term * self._unit_errors() * np.sqrt(self.by_row("syy"))[:, None]
        is_negligible = (abs(self.by_row("scaled_estimates")) < least)[rows]
        for name in ("estimates", "scaled_estimates"):
            changed[name][rows] = np.where(is_negligible, np.nan, changed[name][rows])
        changed["status"][rows] = Status.DIGITS_LOST
        changed["sse"][rows] = changed["slopes"][rows] = np.nan
        return self.with_attributes(numbers=self.numbers | changed)

    def with_too_few_rows(self, is_short: Array) -> Self:
        """Return the same models, of which those that are short have failed but keep their n."""
        return self.with_failures(self.row_index[is_short], Status.TOO_FEW_ROWS)

    def with_failures(self, rows: Array, status: Status) -> Self:
        """Return the same models, of which those in these rows have failed but keep their n."""
        if not len(rows):
            return self
        failed, changed = ModelArray(self.form, self.form.failed(status)), {}
        for name in {*self.numbers, "status"} - {"n"}:
            changed[name] = np.array(self._for_each_row(name, self.size), order="F")
            changed[name][rows] = failed.by_row(name)
        return self.with_attributes(numbers=self.numbers | changed)

    def _for_each_row(self, name: str, rows: int) -> Floats:
        """Return a number with so many rows, even if the models share it."""
        values = self.by_row(name)
        return np.broadcast_to(values, (rows, *values.shape[1:]))

    def _compact(self) -> Self:
        rows, size = self.row_index.ravel(), self.size
        if not 0 < rows.size < size:
            return self
        numbers = {name: own[rows] if len(own) > 1 else own for name, own in self.numbers.items()}
        in_order = read_only(np.arange(rows.size).reshape(self.shape))
        return self.with_attributes(numbers=numbers, columns={"row": in_order})

    def _append_missing(self) -> Self:
        missing, size = ModelArray(self.form, self.form.failed(Status.MISSING_VALUES)), self.size
        numbers = {}
        for name in dict.fromkeys([*self.numbers, "status"]):
            if self._is_of_x(name) and len(self.numbers[name]) == 1:
                numbers[name] = self.numbers[name]
            else:
                last = missing.by_row(name)
                numbers[name] = np.concatenate([self._for_each_row(name, size), last])
        rows = np.concatenate([self.row_index, np.full((1, *self.shape[1:]), size)])
        return self.with_attributes(numbers=numbers, columns={"row": rows})

    @classmethod
    def _unify(cls, arrays: Sequence[Self]) -> Sequence[Self]:
        names = list(dict.fromkeys(name for array in arrays for name in array.numbers))
        sizes, first = [array.size for array in arrays], arrays[0]
        of_x = list(filter(first._is_of_x, names))
        shares_x = all(
            len(own := array.by_row(name)) == 1 and np.array_equal(own, first.by_row(name))
            for name in of_x
            for array in arrays
        )
        numbers = {name: first.by_row(name) for name in of_x if shares_x}
        joined = [name for name in names if name not in numbers]
        check_memory(sum(sizes), 8 * sum(prod(first.by_row(name).shape[1:]) for name in joined))
        for name in joined:
            parts = [a._for_each_row(name, size) for a, size in zip(arrays, sizes, strict=True)]
            numbers[name] = np.concatenate([part.T for part in parts], -1).T
        return [
            array.with_attributes(numbers=numbers, columns={"row": start + array.row_index})
            for array, start in zip(arrays, np.cumsum([0, *sizes]), strict=False)
        ]

    def state(self) -> dict[str, Any]:
        """Return the saved form. It names each number, so nothing depends on their offsets."""
        return {
            "numbers": {name: np.array(own) for name, own in self.numbers.items()},
            "places": self.row_index,
            "has_intercept": self.has_intercept,
            "layout": self.layout.state(),
            "is_known": self.has_known_sigma,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], terms: Terms) -> Self:
        numbers = {name: np.array(own, np.float64) for name, own in state["numbers"].items()}
        form = form_of(terms, state["has_intercept"], False, "ranges" in numbers, "unit" in numbers)
        rows = read_only(np.array(state["places"], np.int64))
        models = cls(form, numbers, rows, Layout.from_state(state["layout"]))
        if state.get("absorbed"):  # Format 2 saved one count beside the numbers.
            numbers["absorbed"] = np.array([float(state["absorbed"])])
        models.has_known_sigma = state.get("is_known", False)
        return models


# The numbers that `get` gives as NaN for a coefficient that has no estimate.
_REPORTED = "estimates", "errors", "t", "loadings"

# The numbers that are 0 unless they are stored, and whether each has an entry for each predictor.
_WIDTHS_OF_ZEROS = {
    **dict.fromkeys(["status", "y_exponent", "x_exponent", "weight_exponent", "y_mean_lo"], 0),
    "absorbed": 0,
    **dict.fromkeys(["exponents", "pivot_lo", "slopes_lo"], 1),
}

# What `by_row` derives for each row, unless it is stored.
_DERIVED: dict[str, Callable[[ModelArray], Floats]] = {
    "estimates": ModelArray._estimates,
    "slopes": lambda models: models.numbers["scaled_estimates"][:, 1:],
    "syy": lambda models: models.by_row("explained") + models.by_row("sse"),
    "directions": ModelArray._directions,
    "slope_directions": ModelArray._slope_directions,
    **dict.fromkeys(
        ["intercept_directions", "power_exponents", "omitted"],
        lambda models: np.zeros((1, models.form.predictors + 1)),
    ),
    "mean_loading": ModelArray._mean_loading,
    "effects": lambda models: np.full(1, -1.0),
    "slope_count": ModelArray._slope_count,
    "coefficients": lambda m: m.by_row("slope_count") + m.has_intercept + m.by_row("absorbed"),
    "is_dropped": lambda models: models.has_omission(Omission.NO_ESTIMATE)[:, 1:],
    "lacks_reference": lambda models: models.has_omission(Omission.ABSENT_REFERENCE)[:, 1:],
    "is_left_out": lambda models: models.has_omission(Omission.LEFT_OUT)[:, 1:],
    "effective": lambda models: models.by_row("n"),  # it is stored only if the rows decay
    "scatter": ModelArray._scatter,
    "assumed_scatter": ModelArray._assumed_scatter,
    "scaled_loadings": ModelArray.scaled_loadings,
    "slope_loadings": lambda models: models.scaled_loadings("directions")[:, 1:],
    "errors": ModelArray._errors,
    "t": ModelArray._t_statistics,
    **dict.fromkeys(["loadings", "all_loadings"], ModelArray._loadings),
}

# The fields that models share with lines, for each fit and in the caller's units.
_FIELDS: dict[int, Callable[[ModelArray], PerFit]] = {
    Field.INTERCEPT: lambda models: models.estimates[..., 0],
    Field.INTERCEPT_STDERR: lambda models: models.get("errors")[..., 0],
    Field.R_SQUARED: ModelArray._r_squared,
    Field.ADJ_R_SQUARED: ModelArray._adj_r_squared,
    Field.N_EFFECTIVE: ModelArray._effective_n,
    Field.RESIDUAL_STD: lambda models: models._unscale("scatter", 1, 0.5),
    Field.Y_MEAN: lambda models: models._unscale("y_mean", 1, 0),
    Field.SSE: lambda models: models._unscale("sse", 2, 1),
    Field.SSR: lambda models: models._unscale("explained", 2, 1),
    Field.SYY: lambda models: models._unscale("syy", 2, 1),
    Field.WEIGHT: lambda models: models._unscale("weight", 0, 1),
}
