"""Solved multiple and polynomial regressions, one or many.

The core writes two rows of floats for each model. The x state has all that does not depend on y,
such as the predictors' means and orthonormal basis, so models with the same predictors can share
one. The y state has the rest. Variables are scaled by powers of two, whose exponents are stored.
Below, K counts the coefficients and the intercept.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np

from ..._base.errors import Status
from ..._base.machine import check_memory
from ..._core import Field, ModelForm, model_fitted_values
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
) -> ModelForm:
    """Return the core's description of a model. Only a single fit keeps its predictors' ranges."""
    ticks = [v.clock.ticks_per(terms.per) if v.clock else _NO_CLOCK for v in (*terms.xs, terms.y)]
    epsilons = tuple(terms.epsilons) or (0.0,) * len(terms.xs)
    return _cached_form(
        epsilons, tuple(ticks), terms.degree, has_intercept, omits, is_single, decays
    )


def allocate_states(form: ModelForm, fits: int, shares_x: bool = False) -> tuple[Floats, Floats]:
    """Return uninitialised y states and x states for the core to fill."""
    y_size, x_size = form.sizes
    check_memory(fits, 8 * (1 + y_size + (0 if shares_x else x_size)))
    return np.empty((fits, y_size)), np.empty((1 if shares_x else fits, x_size))


@lru_cache(64)
def _offsets(form: ModelForm) -> tuple[dict[str, int | slice], dict[str, int | slice]]:
    """Return where each named number lies in a y state, and in an x state."""
    return form.offsets()


class ModelArray(FitArray):
    """An array of models, each entry of which is the index of a row of `y_states`.

    `x_states` has a row for each of those, or one row for them all.
    """

    extra_intercepts = 0  # those of fixed effects, beyond the one intercept that is reported
    has_known_sigma = False  # the noise at weight 1 is 1, whatever the residuals are

    def __init__(
        self,
        form: ModelForm,
        y_states: Floats,
        x_states: Floats,
        rows: Array | None = None,
        layout: Layout = ONE_FIT,
        workers: int | None = None,
    ) -> None:
        super().__init__(_SINGLE if rows is None else {"row": rows}, layout, workers)
        self.form, self.y_states, self.x_states = form, y_states, x_states
        self._saved: dict[str, Floats] = {}  # derived numbers that format 1 stored directly

    @property
    def row_index(self) -> Array:
        """Each fit's row in `y_states`."""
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
    def coefficient_count(self) -> int:
        """The number of parameters that were fitted, with any intercepts."""
        return self.form.predictors + self.form.has_intercept + self.extra_intercepts

    @property
    def estimates(self) -> Floats:
        """The intercept and then the coefficients, in the caller's units: shape (..., K)."""
        if self.columns is _SINGLE:
            return read_only(self.y_states[0, self.form.estimates])
        estimates: Floats = self.get("estimates")
        return estimates

    def mark_in_order(self) -> Self:
        """Declare that `row_index` is 0, 1, 2, …, so that `get` can return views."""
        self._cache["in order"] = True  # every copy starts with an empty cache, and so forgets it
        return self

    def get(self, field: int | str, ticks: Ticks | None = None) -> PerFit:
        """Return a `Field`, or an array that `by_row` knows by name, for each fit.

        `ticks` is not needed, since the form has them.
        """
        if not isinstance(field, str):
            return as_field(_FIELDS[field](self))
        if field in self._cache:
            return self._cache[field]
        values, rows = self.by_row(field), self.columns["row"]
        if len(values) == 1 and not rows.ndim:
            values = values[0, ...]
        elif len(values) == 1:
            values = np.broadcast_to(values[0], rows.shape + values.shape[1:])
        elif "in order" in self._cache:
            values = values.reshape(rows.shape + values.shape[1:])
        else:
            values = values[rows]
        if isinstance(values, np.ndarray):
            values.setflags(write=False)
        self._cache[field] = values
        return values

    def by_row(self, name: str) -> Floats:
        """Return a stored or derived number for each row of the states, or one row for them all."""
        y_offsets, x_offsets = _offsets(self.form)
        if name in y_offsets:
            return self.y_states[:, y_offsets[name]]
        if name in x_offsets:
            return self.x_states[:, x_offsets[name]]
        return self._saved[name] if name in self._saved else _DERIVED[name](self)

    @np.errstate(all="ignore")
    def _scatter(self) -> Floats:
        """Return the residual standard deviation, in the scaled units."""
        df = self.by_row("effective") - self.coefficient_count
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
        variances = np.zeros((len(self.x_states), self.form.predictors + 1))
        for vector in self._basis_vectors():
            variances[:, : vector.shape[1]] += np.square(vector)
        return np.sqrt(variances)

    def _scaled_errors(self) -> Floats:
        return self._unit_errors() * self._assumed_scatter()[:, None]

    def _x_scales(self) -> tuple[float | Floats, Array]:
        """Return the factor and the power of two that give each coefficient its x's units."""
        if self.form.degree:
            return 1.0, self.by_row("power_exponents").astype(np.intc)
        exponents = np.zeros((len(self.x_states), self.form.predictors + 1), np.intc)
        exponents[:, 1:] = -self.by_row("exponents").astype(np.intc)
        return np.concatenate([[1.0], self.form.ticks[:-1]]), exponents

    @np.errstate(all="ignore")
    def _errors(self) -> Floats:
        """Return the classical standard errors of `estimates`."""
        factors, exponents = self._x_scales()
        exponents = exponents + self.by_row("y_exponent").astype(np.intc)[:, None]
        errors: Floats = np.ldexp(self._scaled_errors() * factors / self.form.ticks[-1], exponents)
        return errors

    @np.errstate(all="ignore")
    def _t_statistics(self) -> Floats:
        return self.by_row("scaled_estimates") / self._scaled_errors()

    def scaled_loadings(self, name: str | None = None) -> Floats:
        """Return each scaled coefficient's coordinates in the basis: shape (x states, K, K)."""
        size = self.form.predictors + 1
        check_memory(len(self.x_states), 16 * size**2)
        transposed = np.zeros((len(self.x_states), size, size))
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
        exponent = y_power * self.get("y_exponent") + weight_power * self.get("weight_exponent")
        values = self.get(name) / float(self.form.ticks[-1]) ** y_power
        if weight_power == 1 and self.decays:
            values = values * self.get("unit")
        return np.ldexp(values, np.intc(exponent))

    def _effective_n(self) -> PerFit:
        return np.where(self.get("status"), np.nan, self.get("effective"))

    @np.errstate(all="ignore")
    def _r_squared(self) -> PerFit:
        explained = self.get("explained")
        return explained / (explained + self.get("sse"))

    @np.errstate(all="ignore")
    def _adj_r_squared(self) -> PerFit:
        n = self._effective_n() if self.decays else self.n
        total_df = n - self.has_intercept - self.extra_intercepts
        return 1 - np.square(self.get("scatter")) * total_df / self.get("syy")

    def predict(self, rows: Array, points: Floats, with_loadings: bool) -> Floats:
        """Evaluate the models in `rows`, of shape (n,), each at its own point.

        `points` has shape (2, predictors, n), for the high and low halves. The result's first two
        rows are the halves of the fitted values, in ticks of y. Any others are their K loadings.
        """
        out = np.empty((self.form.predictors + 3 if with_loadings else 2, len(rows)))
        model_fitted_values(self.form, self.y_states, self.x_states, rows, points, out)
        return out

    def through_the_origin(self) -> Self:
        """Return models with the same slopes and basis, for points that have been demeaned."""
        y_states, x_states = self.y_states.copy(), self.x_states.copy()
        y_offsets, x_offsets = _offsets(self.form)
        y_states[:, y_offsets["y_mean"]] = y_states[:, y_offsets["y_mean_lo"]] = 0
        x_states[:, x_offsets["pivot"]] = x_states[:, x_offsets["pivot_lo"]] = 0
        return self.with_attributes(y_states=y_states, x_states=x_states)

    def with_lost_digits(self, is_lost: Array, least_term: float) -> Self:
        """Return the same models, with `DIGITS_LOST` and no sse or predictions where `is_lost`.

        There, a coefficient is NaN too if it explains less than `least_term` of y's spread.
        """
        states, offsets = self.y_states.copy(), _offsets(self.form)[0]
        rows = self.row_index[is_lost]
        least = least_term * self._unit_errors() * np.sqrt(self.by_row("syy"))[:, None]
        is_negligible = (abs(self.by_row("scaled_estimates")) < least)[rows]
        for name in ("estimates", "scaled_estimates"):
            states[rows, offsets[name]] = np.where(is_negligible, np.nan, self.by_row(name)[rows])
        states[rows, offsets["status"]] = Status.DIGITS_LOST
        states[rows, offsets["sse"]] = states[rows, offsets["slopes"]] = np.nan
        return self.with_attributes(y_states=states)

    def _with_states(self, y_states: Floats, x_states: Floats, rows: Array) -> Self:
        return self.with_attributes(y_states=y_states, x_states=x_states, columns={"row": rows})

    def _compact(self) -> Self:
        rows = self.row_index.ravel()
        if not 0 < rows.size < len(self.y_states):
            return self
        x_states = self.x_states if len(self.x_states) == 1 else self.x_states[rows]
        in_order = read_only(np.arange(rows.size).reshape(self.shape))
        return self._with_states(self.y_states[rows], x_states, in_order)

    def _append_missing(self) -> Self:
        y_state, x_state = self.form.failed(Status.MISSING_VALUES)
        new_rows = np.full((1, *self.shape[1:]), len(self.y_states))
        shares_x = len(self.x_states) == 1
        return self._with_states(
            np.concatenate([self.y_states, y_state]),
            self.x_states if shares_x else np.concatenate([self.x_states, x_state]),
            np.concatenate([self.row_index, new_rows]),
        )

    @classmethod
    def _unify(cls, arrays: Sequence[Self]) -> Sequence[Self]:
        y_states, x_states = np.concatenate([a.y_states for a in arrays]), arrays[0].x_states
        if not all(len(a.x_states) == 1 and np.array_equal(a.x_states, x_states) for a in arrays):
            check_memory(len(y_states), 8 * sum(arrays[0].form.sizes))
            width = x_states.shape[1]
            x_states = np.concatenate(
                [np.broadcast_to(a.x_states, (len(a.y_states), width)) for a in arrays]
            )
        starts = np.cumsum([0, *(len(a.y_states) for a in arrays)])
        return [
            array._with_states(y_states, x_states, start + array.row_index)
            for array, start in zip(arrays, starts, strict=False)
        ]

    def state(self) -> dict[str, Any]:
        """Return the saved form. It names each number, so nothing depends on their offsets."""
        names = [name for offsets in _offsets(self.form) for name in offsets]
        return {
            "numbers": {name: np.array(self.by_row(name)) for name in names} | self._saved,
            "places": self.row_index,
            "has_intercept": self.has_intercept,
            "layout": self.layout.state(),
            "absorbed": self.extra_intercepts,
            "is_known": self.has_known_sigma,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], terms: Terms) -> Self:
        numbers = dict(state["numbers"])
        form = form_of(terms, state["has_intercept"], False, "ranges" in numbers, "unit" in numbers)
        both = allocate_states(form, len(numbers["n"]), len(numbers["weight"]) == 1)
        for states, offsets in zip(both, _offsets(form), strict=True):
            for name, offset in offsets.items():
                states[:, offset] = numbers.pop(name)
        rows = read_only(np.array(state["places"], np.int64))
        models = cls(form, *both, rows, Layout.from_state(state["layout"]))
        models._saved = numbers
        models.extra_intercepts = state.get("absorbed", 0)
        models.has_known_sigma = state.get("is_known", False)
        return models


# What `by_row` derives, for each row of the states.
_DERIVED: dict[str, Callable[[ModelArray], Floats]] = {
    "effective": lambda models: models.by_row("n"),  # it is stored only if the rows decay
    "scatter": ModelArray._scatter,
    "assumed_scatter": ModelArray._assumed_scatter,
    "scaled_loadings": ModelArray.scaled_loadings,
    "slope_loadings": lambda models: models.scaled_loadings("directions")[:, 1:],
    "errors": ModelArray._errors,
    "t": ModelArray._t_statistics,
    "loadings": ModelArray._loadings,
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
