# N-D input. Its first dimension holds each fit's rows; the others, in C order, number the fits.
from libc.string cimport memset


cdef inline Py_ssize_t offset_of(const Py_buffer* view, Py_ssize_t fit) noexcept nogil:
    cdef Py_ssize_t offset = 0
    cdef int dim
    for dim in range(view.ndim - 1, 0, -1):
        offset += fit % view.shape[dim] * view.strides[dim]
        fit //= view.shape[dim]
    return offset


cdef inline Column column_of_fit(Source source, Py_ssize_t fit) noexcept nogil:
    cdef Column column = source.column
    column.data += offset_of(&source.values, fit)
    if column.mask != NULL:
        column.mask += offset_of(&source.mask, fit)
    return column


cdef class GridJob(Job):
    cdef Source x, y, weights
    cdef Results results
    cdef Py_ssize_t rows, fits

    def __cinit__(self, Source x not None, Source y not None, Source weights,
                  Results results not None, *_):
        cdef Source other
        self.x, self.y, self.weights, self.results = x, y, weights, results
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
        memset(&inputs.w, 0, sizeof(Column))
        inputs.x, inputs.y = column_of_fit(self.x, fit), column_of_fit(self.y, fit)
        if self.weights is not None:
            inputs.w = column_of_fit(self.weights, fit)
        return inputs
