# The base class of the jobs that fit lines to N-D input.
from libc.string cimport memset

from ..line.store cimport LineStore
from ..read.columns cimport ColumnView, Source, check_sources, column_of_fit
from ..read.rows cimport Inputs
from ..runtime.jobs cimport Job


cdef class GridJob(Job):
    """Holds x, y and the weights or None, of one shape (rows, ...), and the results' store."""

    def __cinit__(self, Source x not None, Source y not None, Source weights,
                  LineStore store not None, *_):
        self.x, self.y, self.weights, self.store = x, y, weights, store
        self.rows, self.fits = y.values.shape[0], check_sources([weights, x, y], 3)
        if y.values.ndim < 2:
            raise ValueError("columns must have two or more dimensions")

    def finish(self):
        """Do whatever is left once every task has run."""

    cdef Inputs inputs_of_fit(self, Py_ssize_t fit) noexcept nogil:
        """Return views of the columns of one series."""
        cdef Inputs inputs
        memset(&inputs.w, 0, sizeof(ColumnView))
        inputs.x, inputs.y = column_of_fit(self.x, fit), column_of_fit(self.y, fit)
        if self.weights is not None:
            inputs.w = column_of_fit(self.weights, fit)
        return inputs
