# Fitted values and residuals of solved lines at new points.
#
# Both are measured from the line's pivot, which is the point of means, or the origin if there is no
# intercept. With dx = x - pivot_x and dy = slope * dx, the fitted value is pivot_y + dy and the
# residual is (y - pivot_y) - dy. So a large offset in x or y costs no digits.
cimport cython
from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport NAN, isfinite
from libc.string cimport memset

from ..arith.double_double cimport DD, dd, dd_ldexp, fast_ldexp, two_product, two_sum
from ..read.columns cimport ColumnSlice, ColumnView, view_float64
from ..read.elementwise cimport ELEMENT_BLOCK, ElementwiseJob
from ..runtime.jobs cimport COST_PER_THREAD
from ..simd.kernels cimport PivotLine, Rows, fr_prefetch, simd
from .solution cimport Solution
from .solve cimport SolvedLine
from .store cimport LineStore

cdef object empty

from numpy import empty

# Where 1 - r^2 is below this, rounding dy to float64 would show beside the residuals, so dy is
# computed in double-double.
cdef double CLOSE_FIT = 1e-10

cdef enum:
    # With fewer points for each line, unpacking every line in advance costs more than it saves.
    POINTS_TO_TABULATE = 4
    LINES_AHEAD = 16  # points between prefetching a line and using it


cdef inline PivotLine pivot_line_of(const SolvedLine* line) noexcept nogil:
    """Return the pivot, slope and exponents of a solved line, which are all that prediction needs.
    """
    cdef PivotLine p
    cdef DD x = line.x_mean, y = line.y_mean
    if not line.has_intercept:
        x = y = dd(0, 0)
    p.x[0], p.x[1], p.y[0], p.y[1] = x.hi, x.lo, y.hi, y.lo
    p.slope[0], p.slope[1] = line.slope.hi, line.slope.lo
    p.x_exponent, p.y_exponent = line.x_exponent, line.y_exponent
    p.is_close_fit = line.sse < CLOSE_FIT * line.syy.hi
    return p


cdef inline double finite_or_zero(double error) noexcept nogil:
    """Return a rounding error if it is finite, or else 0, so that an infinity does not become NaN.
    """
    return error if isfinite(error) else 0


cdef inline double from_pivot(DD value, const double* pivot) noexcept nogil:
    """Return value - pivot in float64. `pivot` points at a (hi, lo) pair."""
    return (value.hi - pivot[0]) + (value.lo - pivot[1])


cdef inline DD from_pivot_dd(DD value, const double* pivot) noexcept nogil:
    """Return value - pivot in double-double. `pivot` points at a (hi, lo) pair."""
    cdef DD hi = two_sum(value.hi, -pivot[0]), lo = two_sum(value.lo, -pivot[1])
    cdef DD total = two_sum(hi.hi, lo.hi)
    return dd(total.hi, finite_or_zero(hi.lo + total.lo + lo.lo))


cdef inline double dy_float64(const PivotLine* p, DD x) noexcept nogil:
    """Return slope * (x - pivot_x), in y's stored units, in float64."""
    return fast_ldexp(fast_ldexp(from_pivot(x, p.x), -p.x_exponent) * p.slope[0], p.y_exponent)


cdef inline DD dy_dd(const PivotLine* p, DD x) noexcept nogil:
    """Return slope * (x - pivot_x), in y's stored units, in double-double."""
    cdef DD dx = dd_ldexp(from_pivot_dd(x, p.x), -p.x_exponent)
    cdef DD dy = two_product(dx.hi, p.slope[0])
    dy.lo = finite_or_zero(dy.lo + dx.hi * p.slope[1] + dx.lo * p.slope[0])
    return dd_ldexp(dy, p.y_exponent)


cdef inline DD fitted_at(const PivotLine* p, DD x) noexcept nogil:
    """Return the fitted value at x as two doubles.

    The pair is not normalised, so its halves may only be added, or rounded to a time.
    """
    if not p.is_close_fit:
        return dd(p.y[0], dy_float64(p, x) + p.y[1])
    cdef DD dy = dy_dd(p, x), total = two_sum(p.y[0], dy.hi)
    return dd(total.hi, finite_or_zero(total.lo) + dy.lo + p.y[1])


cdef inline double residual_at(const PivotLine* p, DD x, DD y) noexcept nogil:
    """Return y less the fitted value at x."""
    if not p.is_close_fit:
        return from_pivot(y, p.y) - dy_float64(p, x)
    cdef DD dy = dy_dd(p, x), y_offset = from_pivot_dd(y, p.y)
    return (y_offset.hi - dy.hi) + (y_offset.lo - dy.lo)


cdef inline DD value_at(const ColumnSlice* values, Py_ssize_t i) noexcept nogil:
    """Return element i of a slice as a double-double."""
    return dd(values.hi[i], values.lo[i] if values.lo != NULL else 0)


cdef inline void predict_point(const PivotLine* p, const ColumnSlice* x, const ColumnSlice* y,
                               Py_ssize_t i, double* out, double* out_lo) noexcept nogil:
    """Write the residual of point i to out[i] or, if y is NULL, its fitted value.

    Given `out_lo`, the fitted value is written as out[i] + out_lo[i].
    """
    cdef DD fitted
    if y != NULL:
        out[i] = residual_at(p, value_at(x, i), value_at(y, i))
        return
    fitted = fitted_at(p, value_at(x, i))
    if out_lo == NULL:
        out[i] = fitted.hi + fitted.lo
    else:
        out[i], out_lo[i] = fitted.hi, fitted.lo


cdef void predict_on_one_line(const PivotLine* p, const ColumnSlice* x, const ColumnSlice* y,
                              Py_ssize_t n, double** outs) noexcept nogil:
    """Do as `predict_point` does for n points on one line, with vectors where that is possible."""
    cdef Rows rows = Rows(x.hi, NULL, NULL, x.lo, NULL, NULL, 0)
    cdef Py_ssize_t i
    if y != NULL:
        rows.y, rows.y_lo = y.hi, y.lo
    if not (p.x_exponent or p.y_exponent) and outs[1] == NULL:
        rows.n = n - n % simd.lanes
        simd.predict_points(p, &rows, outs[0])
    for i in range(rows.n, n):
        predict_point(p, x, y, i, outs[0], outs[1])


def predict_line(Solution line not None, x):
    """Return a line's fitted values at one float or at a contiguous 1-D float64 array.

    It is None for any other x, and for one that is long enough to be worth threads.
    """
    cdef PivotLine p = pivot_line_of(&line.line)
    cdef DD fitted
    if type(x) is float:
        fitted = fitted_at(&p, dd(x, 0))
        return fitted.hi + fitted.lo
    cdef Py_buffer x_buffer, out_buffer
    cdef ColumnView view
    cdef ColumnSlice values
    cdef double* outs[2]
    cdef Py_ssize_t n
    memset(&x_buffer, 0, sizeof(Py_buffer))  # Releasing an empty buffer does nothing.
    out_buffer = x_buffer
    try:
        if not view_float64(x, 1, &x_buffer, &view):
            return None
        n = x_buffer.shape[0]
        if view.stride != sizeof(double) or n >= 2 * COST_PER_THREAD:
            return None
        out = empty(n)
        PyObject_GetBuffer(out, &out_buffer, PyBUF_WRITABLE)
        values.hi, values.lo = <double*>view.data, NULL
        outs[0], outs[1] = <double*>out_buffer.buf, NULL
        with nogil:
            predict_on_one_line(&p, &values, NULL, n, outs)
        return out
    finally:
        PyBuffer_Release(&x_buffer)
        PyBuffer_Release(&out_buffer)


@cython.final
cdef class PredictLinesJob(ElementwiseJob):
    """Computes fitted values or residuals, on one `Solution` or on the lines of a `LineStore`.

    The operands are x; then y, if residuals are wanted; and then, for a store, the index of each
    point's line. An index that is not in the store gives NaN. With one output, the results go
    there. With two, they get the high and low halves of the fitted values.
    """

    cdef PivotLine line  # the only line or, for a store, the NaN line of an invalid index
    cdef LineStore store
    cdef PivotLine* table  # NULL, or all of the store's lines, unpacked
    cdef bint has_y

    def __cinit__(self, operands, outputs, lines):
        cdef Py_ssize_t k
        if isinstance(lines, Solution):
            self.line, self.has_y = pivot_line_of(&(<Solution>lines).line), self.operands == 2
            return
        self.store, self.has_y, self.cost = lines, self.operands == 3, 2 * self.size
        if self.store is None or self.operands < 2:
            raise ValueError("each point needs the place of its line")
        self.line.slope[0] = NAN
        if 0 < POINTS_TO_TABULATE * self.store.size <= self.size:
            self.table = <PivotLine*>self.zeroed(self.store.size * sizeof(PivotLine))
            with nogil:
                for k in range(self.store.size):
                    self.table[k] = self.stored_line(k)

    cdef inline PivotLine stored_line(self, Py_ssize_t index) noexcept nogil:
        """Unpack and return the store's line at this index."""
        cdef SolvedLine line
        self.store.unpack(index, &line)
        return pivot_line_of(&line)

    cdef void apply(self, const ColumnSlice* operands, Py_ssize_t n, double** outs) noexcept nogil:
        """Write the results for n points, each on its own line if there is a store."""
        cdef const ColumnSlice* y = operands + 1 if self.has_y else NULL
        if self.store is None:
            predict_on_one_line(&self.line, operands, y, n, outs)
            return
        cdef const double* indices = operands[self.operands - 1].hi
        cdef const PivotLine* lines[ELEMENT_BLOCK + LINES_AHEAD]
        cdef const PivotLine* table = self.table
        cdef double count = <double>self.store.size, index
        cdef PivotLine own
        cdef Py_ssize_t i
        if table == NULL:
            for i in range(n):
                index = indices[i]
                own = self.stored_line(<Py_ssize_t>index) if 0 <= index < count else self.line
                predict_point(&own, operands, y, i, outs[0], outs[1])
            return
        for i in range(n + LINES_AHEAD):
            index = indices[min(i, n - 1)]
            lines[i] = table + <Py_ssize_t>index if 0 <= index < count else &self.line
        for i in range(n):
            fr_prefetch(lines[i + LINES_AHEAD])
            predict_point(lines[i], operands, y, i, outs[0], outs[1])
