"""Solved models, one or many. Each entry is the place of a row that the core wrote."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np

from ..._base.errors import Status
from ..._base.limits import check_room
from ..._core import ModelForm, model_fitted_values
from ..._model.layout import ONE_FIT, Layout, frozen
from ..._model.terms import Terms
from ..._model.variables import Floats
from .fit_array import FitArray

_ONLY = {"place": frozen(np.zeros((), np.int64))}
_form = lru_cache(64)(ModelForm)


def form_of(
    terms: Terms, has_intercept: bool, omits: bool, is_single: bool, decays: bool = False
) -> ModelForm:
    ticks = tuple([variable.ticks_per(terms.per) for variable in terms.variables])
    epsilons = tuple(terms.epsilons) or (0.0,) * len(terms.xs)
    return _form(epsilons, ticks, terms.degree, has_intercept, omits, is_single, decays)


def unfilled(form: ModelForm, fits: int, shares_design: bool = False) -> tuple[Floats, Floats]:
    outcome, design = form.sizes
    check_room(fits, 8 * (1 + outcome + design * (not shares_design)))
    return np.empty((fits, outcome)), np.empty((1 if shares_design else fits, design))


class ModelArray(FitArray):
    """`designs` has a row for each of the `outcomes`, or one for them all."""

    absorbed = 0  # intercepts beyond the one that it reports
    is_known = False  # the scatter at weight 1 is 1, whatever the residuals are

    def __init__(
        self,
        form: ModelForm,
        outcomes: Floats,
        designs: Floats,
        places: Any = None,
        layout: Layout = ONE_FIT,
        workers: int | None = None,
    ) -> None:
        super().__init__(_ONLY if places is None else {"place": places}, layout, workers)
        self.form, self.outcomes, self.designs = form, outcomes, designs
        self._saved: dict[str, Floats] = {}  # what format 1 held instead of what it is derived from

    @property
    def decays(self) -> bool:
        return self.form.decays

    @property
    def coefficients(self) -> int:
        """How many were fitted."""
        return self.form.predictors + self.form.has_intercept + self.absorbed

    @property
    def estimates(self) -> Floats:
        """As reported: the intercept, then the rest."""
        if self.columns is _ONLY:
            return frozen(self.outcomes[0, self.form.estimates])
        estimates: Floats = self.get("estimates")
        return estimates

    def known_in_order(self) -> Self:
        """Until they are next selected, its places are 0, 1, 2, …, so that fields can be views."""
        self._cache["in order"] = True
        return self

    def get(self, name: str) -> Any:
        """For each fit: one of the form's places, or something derived from them."""
        return self.cached(name, lambda: self._for_each_fit(self.by_row(name)))

    def _for_each_fit(self, numbers: Any) -> Any:
        if len(numbers) == 1 and not self.shape:
            return numbers[0, ...]
        if len(numbers) == 1:
            return np.broadcast_to(numbers[0], self.shape + numbers.shape[1:])
        places = self.columns["place"]
        if "in order" in self._cache:
            return numbers.reshape(places.shape + numbers.shape[1:])
        return numbers[places]

    def by_row(self, name: str) -> Any:
        """For each row, or once for them all."""
        for rows, places in zip((self.outcomes, self.designs), self.form.offsets(), strict=True):
            if name in places:
                return rows[:, places[name]]
        derive = {
            "effective": lambda: self.by_row("n"),
            "scatter": self._scatter,
            "assumed_scatter": self._assumed_scatter,
            "scaled_loadings": self.scaled_loadings,
            "slope_loadings": lambda: self.scaled_loadings("directions")[:, 1:],
            "errors": self._errors,
            "t": self._t,
            "loadings": self._loadings,
        }
        with np.errstate(all="ignore"):
            return self._saved[name] if name in self._saved else derive[name]()

    def _scatter(self) -> Floats:
        """The residuals' standard deviation, in the scaled units."""
        freedom = self.by_row("effective") - self.coefficients
        scatter: Floats = np.sqrt(self.by_row("sse") / np.where(freedom > 0, freedom, np.nan))
        return scatter

    def _assumed_scatter(self) -> Any:
        """That standard errors rest on."""
        if not self.is_known:
            return self._scatter()
        exponent = self.by_row("y_exponent") + self.by_row("weight_exponent") // 2
        return np.ldexp(self.form.ticks[-1], -exponent.astype(np.intc))

    def _directions_by_row(self, name: str | None = None) -> list[Floats]:
        packed = self.by_row(name or ("power_directions" if self.form.degree else "directions"))
        return np.split(packed, np.arange(1, self.form.predictors + 1).cumsum(), axis=1)

    def _errors_at_unit_scatter(self) -> Any:
        variances = np.zeros((len(self.designs), self.form.predictors + 1))
        for row in self._directions_by_row():
            variances[:, : row.shape[1]] += np.square(row)
        return np.sqrt(variances)

    def _scaled_errors(self) -> Any:
        return self._errors_at_unit_scatter() * self._assumed_scatter()[:, None]

    def _per_unit_of_x(self) -> tuple[Any, Any]:
        """The factor and the power of two that give each coefficient its predictor's units."""
        if self.form.degree:
            return 1.0, self.by_row("power_exponents").astype(np.intc)
        exponents = np.pad(-self.by_row("exponents").astype(np.intc), [(0, 0), (1, 0)])
        return np.r_[1.0, self.form.ticks[:-1]], exponents

    def _errors(self) -> Any:
        factors, exponents = self._per_unit_of_x()
        exponents = exponents + self.by_row("y_exponent").astype(np.intc)[:, None]
        return np.ldexp(self._scaled_errors() * factors / self.form.ticks[-1], exponents)

    def _t(self) -> Any:
        return self.by_row("scaled_estimates") / self._scaled_errors()

    def scaled_loadings(self, name: str | None = None) -> Floats:
        """For each design, what each coefficient (a row) gains from each direction of y."""
        size = self.form.predictors + 1
        check_room(len(self.designs), 16 * size**2)
        transposed = np.zeros((len(self.designs), size, size))
        for j, row in enumerate(self._directions_by_row(name)):
            transposed[:, j, : j + 1] = row
        return transposed.swapaxes(1, 2)

    def _loadings(self) -> Any:
        """The covariance of the estimates is residual_std² × loadings @ loadingsᵀ."""
        transposed = self.scaled_loadings().swapaxes(1, 2)
        factors, exponents = self._per_unit_of_x()
        exponents = exponents - self.by_row("weight_exponent").astype(np.intc)[:, None] // 2
        return np.ldexp(transposed * factors, exponents[:, None, :]).swapaxes(1, 2)

    def heights(self, places: Any, points: Floats, with_coordinates: bool) -> Floats:
        """See `model_fitted_values`."""
        out = np.empty((2 + with_coordinates * (self.form.predictors + 1), len(places)))
        model_fitted_values(self.form, self.outcomes, self.designs, places, points, out)
        return out

    def through_the_origin(self) -> Self:
        """With the same slopes and directions, for points that have lost their means."""
        rows = self.outcomes.copy(), self.designs.copy()
        for own, places, name in zip(rows, self.form.offsets(), ("y_mean", "pivot"), strict=True):
            own[:, places[name]] = own[:, places[f"{name}_lo"]] = 0
        return self.replaced(outcomes=rows[0], designs=rows[1])

    def with_lost_digits(self, is_lost: Any, least_term: float) -> Self:
        """Return the same models, with `DIGITS_LOST` and no sse or predictions where `is_lost`.

        There, a coefficient is NaN too if it explains less than `least_term` of y's spread.
        """
        outcomes, places = self.outcomes.copy(), self.form.offsets()[0]
        rows = self.columns["place"][is_lost]
        least = least_term * self._errors_at_unit_scatter() * np.sqrt(self.by_row("syy"))[:, None]
        is_negligible = (abs(self.by_row("scaled_estimates")) < least)[rows]
        for name in ("estimates", "scaled_estimates"):
            outcomes[rows, places[name]] = np.where(is_negligible, np.nan, self.by_row(name)[rows])
        outcomes[rows, places["status"]] = Status.DIGITS_LOST
        outcomes[rows, places["sse"]] = outcomes[rows, places["slopes"]] = np.nan
        return self.replaced(outcomes=outcomes)

    def _with_rows(self, rows: Callable[[Floats], Floats], places: Any) -> Self:
        designs = self.designs if len(self.designs) == 1 else rows(self.designs)
        columns = {"place": frozen(places)}
        return self.replaced(outcomes=rows(self.outcomes), designs=designs, columns=columns)

    def _entry(self, index: Any) -> Self:
        return self.viewed(lambda places: places[index])._compacted().replaced(layout=ONE_FIT)

    def _compacted(self) -> Self:
        places = self.columns["place"]
        if places.size >= len(self.outcomes) or not places.size:
            return self
        in_order = np.arange(places.size).reshape(places.shape)
        return self._with_rows(lambda rows: rows[places.ravel()], in_order)

    def _with_missing_entry(self) -> Self:
        outcome, design = self.form.failed(Status.MISSING_VALUES)
        places = np.full((1, *self.shape[1:]), len(self.outcomes))
        is_shared = len(self.designs) == 1
        return self.replaced(
            outcomes=np.concatenate([self.outcomes, outcome]),
            designs=self.designs if is_shared else np.concatenate([self.designs, design]),
            columns={"place": np.concatenate([self.columns["place"], places])},
        )

    @classmethod
    def _pooled(cls, arrays: Sequence[Self]) -> Sequence[Self]:
        outcomes, designs = np.concatenate([a.outcomes for a in arrays]), arrays[0].designs
        if not all(len(a.designs) == 1 and np.array_equal(a.designs, designs) for a in arrays):
            check_room(len(outcomes), 8 * sum(arrays[0].form.sizes))
            shapes = [(len(a.outcomes), designs.shape[1]) for a in arrays]
            designs = np.concatenate([*map(np.broadcast_to, (a.designs for a in arrays), shapes)])
        starts = np.cumsum([0, *(len(a.outcomes) for a in arrays)])
        return [
            a.replaced(
                outcomes=outcomes, designs=designs, columns={"place": start + a.columns["place"]}
            )
            for a, start in zip(arrays, starts, strict=False)
        ]

    def state(self) -> dict[str, Any]:
        """Each number under its name, so that nothing rests on its place in a row."""
        names = [name for places in self.form.offsets() for name in places]
        return {
            "numbers": {name: np.array(self.by_row(name)) for name in names} | self._saved,
            "places": self.columns["place"],
            "has_intercept": self.form.has_intercept,
            "layout": self.layout.state(),
            "absorbed": self.absorbed,
            "is_known": self.is_known,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], terms: Terms) -> Self:
        numbers = dict(state["numbers"])
        form = form_of(terms, state["has_intercept"], False, "ranges" in numbers, "unit" in numbers)
        blocks = unfilled(form, len(numbers["n"]), len(numbers["weight"]) == 1)
        for rows, places in zip(blocks, form.offsets(), strict=True):
            for name, place in places.items():
                rows[:, place] = numbers.pop(name)
        entries = frozen(np.array(state["places"], np.int64))
        models = cls(form, *blocks, entries, Layout.from_state(state["layout"]))
        models._saved = numbers
        models.absorbed, models.is_known = state.get("absorbed", 0), state.get("is_known", False)
        return models
