"""What the sources that are read a chunk at a time have in common."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from .._base.options import Options
from .._engine.pipeline import Fitted
from .._engine.problem import Problem
from .._engine.source import Partial, Prepare, RowSource
from .._model.inputs import Inputs
from .._model.spec import FitSpec


class ChunkedSource(RowSource):
    """A source whose rows are never all in memory. Each chunk is prepared as it is read."""

    def __init__(self, spec: FitSpec, prepare: Prepare) -> None:
        self.spec, self._prepare = spec, prepare

    def on_chunks(
        self, function: Callable[[Problem], Partial], options: Options
    ) -> Callable[[Inputs, int], Partial]:
        """Return a function that prepares one chunk, and then applies `function` to it.

        It takes the chunk's inputs and the number of its first row. It holds no reference to the
        data, so that it can be sent to another process.
        """
        template = self.spec._replace(inputs=Inputs(), options=options, data=None, is_chunk=True)
        return partial(_apply, function, self._prepare, template, self.spec.data is not None)

    def relabel(self, fitted: Fitted) -> Fitted:
        """Return the fits with any labels that are known only once all the rows are read."""
        return fitted


def _apply(
    function: Callable[[Problem], Partial],
    prepare: Prepare,
    template: FitSpec,
    is_table: bool,
    inputs: Inputs,
    first_row: int,
) -> Partial:
    spec = template._replace(inputs=inputs, first_row=first_row)
    if is_table:  # Its columns were only names until now, so they could not be aligned sooner.
        if spec.axis not in (None, 0) and not isinstance(spec.axis, str) and spec.rank > 1:
            raise ValueError(
                f"axis is {spec.axis}, but a stream's parts follow each other along axis 0"
            )
        spec = spec.aligned()
    return function(prepare(spec))


@contextmanager
def naming(chunk: str) -> Iterator[None]:
    """Add the name of a file or a partition to errors, which count rows from its start."""
    try:
        yield
    except ValueError as error:
        kind = type(error) if type(error).__module__ == "fastreg" else ValueError
        raise kind(f"in {chunk}: {error}") from None
