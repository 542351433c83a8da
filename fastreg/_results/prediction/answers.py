"""How every result answers at new values: in a table, in a cube or as arrays; now or lazily."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ..._data.column import Column
from ..._data.containers import is_dask, is_dask_frame, is_xarray, library_of
from ..._model.layout import ONE_FIT, Layout
from ..._model.variables import Context, Variable
from ..kinds import N, OneOrMany
from .new_values import for_lines
from .placement import Placed


class Asked(NamedTuple):
    fit: Any  # for each row of a table, that of its own key
    new: Placed
    table: Any

    def left_out(self, values: Any) -> Any:
        """Beside these values of a table's rows: True in any that the fit is known not to have."""
        if self.table is None:
            return np.False_
        from .tables import rows_left_out

        is_out = rows_left_out(self.table, self.fit._context)
        return is_out.reshape(is_out.shape + (1,) * (np.ndim(values) - 1))

    def labelled(self, values: Any, name: str = "", variable: Variable | None = None) -> Any:
        """One answer, or a named tuple of them. They may be values of a `variable`."""
        if isinstance(values, tuple):
            parts = zip(values, values._fields, strict=True)  # type: ignore[attr-defined]
            return type(values)(*(self.labelled(*part, variable) for part in parts))
        is_value = variable is not None and name != "bounded"
        if is_xarray(values := self.new.label(values)):
            values.name = name
            if is_value and variable and not variable.clock and (unit := variable.shown_unit(None)):
                values.attrs["units"] = unit
        if self.table is None:
            return values
        from .tables import answer_in

        has_zone = is_value and name != "residual" and bool(variable and variable.has_zone)
        return answer_in(self.table, values, name, self.fit._placing().column_names, has_zone)


class Answering(OneOrMany[N]):
    __slots__ = ()

    _context: Context  # a subclass has it

    def _placing(self) -> Layout:
        """As much of the layout as says where new values go."""
        return ONE_FIT

    def _placed(self, waits: bool, absorb: Any = None, **given: Any) -> Placed:
        """If it `waits`, DataArrays stay in Dask."""
        if absorb is not None:
            raise ValueError("this fit absorbed no keys")
        return for_lines(self._context, getattr(self, "shape", ()), self._placing(), waits, **given)

    def _for_rows_of(self, table: Any) -> Self:
        return self

    def _in_table(self, table: Any, given: dict[str, Any]) -> dict[str, Any]:
        from .tables import values_in_table

        return values_in_table(table, self._context, self._placing(), given)

    def _asked(self, data: Any, waits: bool = False, **given: Any) -> Asked:
        if data is not None:
            from .tables import checked_table

            fit = self._for_rows_of(table := checked_table(data))
            return Asked(fit, fit._placed(waits, **fit._in_table(table, given)), table)
        for role, value in given.items():
            if value is None and role in ("x", "y"):
                raise TypeError(f"pass the values of {role}, or data= with a table that has them")
        if hasattr(given.get("x"), "_asdict") or hasattr(given.get("y"), "_asdict"):
            given = {role: self._row_as_table(value) for role, value in given.items()}
        return Asked(self, self._placed(waits, **given), None)

    def _row_as_table(self, value: Any) -> Any:
        """Return a named tuple as a dictionary if it is a row of the fit's named columns."""
        if type(value) is Column or not hasattr(value, "_asdict"):
            return value
        names = self._column_names()
        is_row = names & set(value._fields) or (names and library_of(value) == "pandas")
        return value._asdict() if is_row else tuple(value)

    def _reads_other_rows(self) -> bool:
        return False

    def _column_names(self) -> set[str]:
        return {v.label for v in (self._context.x, self._context.y) if v.named}

    def _answer(
        self, question: Callable[[Any, Placed], Any], name: str, data: Any, **given: Any
    ) -> Any:
        """The `question` is put to these fits, or to each block of them."""
        if data is not None and is_dask_frame(data):
            from .tables import by_partition

            if self._reads_other_rows():
                raise TypeError("a formula with lag needs its rows together; pass data.compute()")
            return by_partition(data, partial(self._answer, question, name, **given))
        asked, context = self._asked(data, True, **given), self._context
        found = asked.fit._evaluated(question, asked.new)
        variable = None if name == "extrapolates" else context.y if "x" in given else context.x
        return asked.labelled(found, name, variable)

    def _evaluated(self, question: Callable[[Any, Placed], Any], new: Placed) -> Any:
        if new.axes is None or not any(is_dask(column.values) for column in new.columns.values()):
            return question(self, new)
        from .lazy_answers import in_blocks

        return in_blocks(question, self, new)
