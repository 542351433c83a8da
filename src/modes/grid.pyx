# What the jobs that fit lines to N-D input share.
from libc.string cimport memcmp, memset

from ..line.store cimport LineStore
from ..read.columns cimport ColumnView, Source, column_of_fit
from ..read.rows cimport Inputs
from ..runtime.jobs cimport Job


cdef class GridJob(Job):
    def __cinit__(self, Source x not None, Source y not None, Source weights,
                  LineStore store not None, *_):
        cdef Source other
        self.x, self.y, self.weights, self.store = x, y, weights, store
        self.rows, self.fits = y.values.shape[0], 1
        for other in (x, weights or x):
            if other.values.ndim != y.values.ndim or y.values.ndim < 2 or memcmp(
                    other.values.shape, y.values.shape, y.values.ndim * sizeof(Py_ssize_t)):
                raise ValueError("columns must have one shape, of two or more dimensions")
        for dim in range(1, y.values.ndim):
            self.fits *= y.values.shape[dim]

    def finish(self):
        """Does what is left once every task has run."""

    cdef Inputs inputs_of_fit(self, Py_ssize_t fit) noexcept nogil:
        cdef Inputs inputs
        memset(&inputs.w, 0, sizeof(ColumnView))
        inputs.x, inputs.y = column_of_fit(self.x, fit), column_of_fit(self.y, fit)
        if self.weights is not None:
            inputs.w = column_of_fit(self.weights, fit)
        return inputs
