# Solved lines at new points: their heights, or the points' residuals.
#
# Both are measured from the line's pivot, so that an offset costs no digits.
cimport cython
from libc.math cimport NAN, isfinite

from ..arith.double_double cimport DD, dd, dd_shifted, shifted, two_product, two_sum
from ..read.columns cimport Stretch
from ..read.elements cimport ELEMENTS, ElementwiseJob
from ..simd.kernels cimport Pivoted, Rows, fr_prefetch, simd
from .solution cimport Solution
from .solve cimport SolvedLine
from .store cimport LineStore

# Where 1 - r^2 is below this, rounding a rise to float64 would show beside the scatter.
cdef double STRAIGHT = 1e-10

cdef enum:
    POINTS_TO_TABULATE = 4  # for each line; with fewer, a table would cost more than it saves
    LINES_AHEAD = 16


cdef inline Pivoted pivoted(const SolvedLine* line) noexcept nogil:
    cdef Pivoted p
    cdef DD x = line.x_mean, y = line.y_mean
    if not line.has_intercept:
        x = y = dd(0, 0)
    p.x[0], p.x[1], p.y[0], p.y[1] = x.hi, x.lo, y.hi, y.lo
    p.slope[0], p.slope[1] = line.slope.hi, line.slope.lo
    p.x_exponent, p.y_exponent = line.x_exponent, line.y_exponent
    p.is_straight = line.sse < STRAIGHT * line.syy.hi
    return p


cdef inline double finite_part(double error) noexcept nogil:
    return error if isfinite(error) else 0


cdef inline double from_pivot(DD value, const double* pivot) noexcept nogil:
    return (value.hi - pivot[0]) + (value.lo - pivot[1])


cdef inline DD exactly_from_pivot(DD value, const double* pivot) noexcept nogil:
    cdef DD hi = two_sum(value.hi, -pivot[0]), lo = two_sum(value.lo, -pivot[1])
    cdef DD total = two_sum(hi.hi, lo.hi)
    return dd(total.hi, finite_part(hi.lo + total.lo + lo.lo))


cdef inline double plain_rise(const Pivoted* p, DD x) noexcept nogil:
    return shifted(shifted(from_pivot(x, p.x), -p.x_exponent) * p.slope[0], p.y_exponent)


cdef inline DD exact_rise(const Pivoted* p, DD x) noexcept nogil:
    cdef DD run = dd_shifted(exactly_from_pivot(x, p.x), -p.x_exponent)
    cdef DD rise = two_product(run.hi, p.slope[0])
    rise.lo = finite_part(rise.lo + run.hi * p.slope[1] + run.lo * p.slope[0])
    return dd_shifted(rise, p.y_exponent)


cdef inline DD height_at(const Pivoted* p, DD x) noexcept nogil:
    """Its halves are only to be added, or rounded to a time."""
    if not p.is_straight:
        return dd(p.y[0], plain_rise(p, x) + p.y[1])
    cdef DD rise = exact_rise(p, x), total = two_sum(p.y[0], rise.hi)
    return dd(total.hi, finite_part(total.lo) + rise.lo + p.y[1])


cdef inline double residual_at(const Pivoted* p, DD x, DD y) noexcept nogil:
    if not p.is_straight:
        return from_pivot(y, p.y) - plain_rise(p, x)
    cdef DD rise = exact_rise(p, x), lift = exactly_from_pivot(y, p.y)
    return (lift.hi - rise.hi) + (lift.lo - rise.lo)


cdef inline DD value_at(const Stretch* values, Py_ssize_t i) noexcept nogil:
    return dd(values.hi[i], values.lo[i] if values.lo != NULL else 0)


cdef inline void put_point(const Pivoted* p, const Stretch* x, const Stretch* y, Py_ssize_t i,
                           double* out, double* out_lo) noexcept nogil:
    cdef DD height
    if y != NULL:
        out[i] = residual_at(p, value_at(x, i), value_at(y, i))
        return
    height = height_at(p, value_at(x, i))
    if out_lo == NULL:
        out[i] = height.hi + height.lo
    else:
        out[i], out_lo[i] = height.hi, height.lo


cdef void put_on_one(const Pivoted* p, const Stretch* x, const Stretch* y, Py_ssize_t n,
                     double** outs) noexcept nogil:
    cdef Rows rows = Rows(x.hi, NULL, NULL, x.lo, NULL, NULL, 0)
    cdef Py_ssize_t i
    if y != NULL:
        rows.y, rows.y_lo = y.hi, y.lo
    if not (p.x_exponent or p.y_exponent) and outs[1] == NULL:
        rows.n = n - n % simd.lanes
        simd.put_points(p, &rows, outs[0])
    for i in range(rows.n, n):
        put_point(p, x, y, i, outs[0], outs[1])


@cython.final
cdef class PredictLinesJob(ElementwiseJob):
    """Takes each point's x, for residuals its y, and for a store the place of its line. A height
    goes in one output, or in halves in two. A place that is not in the store gives NaN."""

    cdef Pivoted line  # the only one, or that of no place
    cdef LineStore store
    cdef Pivoted* table  # NULL, or all the store's lines
    cdef bint has_y

    def __cinit__(self, operands, outputs, lines):
        cdef Py_ssize_t k
        if isinstance(lines, Solution):
            self.line, self.has_y = pivoted(&(<Solution>lines).line), self.operands == 2
            return
        self.store, self.has_y, self.cost = lines, self.operands == 3, 2 * self.size
        if self.store is None or self.operands < 2:
            raise ValueError("each point needs the place of its line")
        self.line.slope[0] = NAN
        if 0 < POINTS_TO_TABULATE * self.store.size <= self.size:
            self.table = <Pivoted*>self.zeroed(self.store.size * sizeof(Pivoted))
            with nogil:
                for k in range(self.store.size):
                    self.table[k] = self.stored_line(k)

    cdef inline Pivoted stored_line(self, Py_ssize_t place) noexcept nogil:
        cdef SolvedLine line
        self.store.unpack(place, &line)
        return pivoted(&line)

    cdef void apply(self, const Stretch* operands, Py_ssize_t n, double** outs) noexcept nogil:
        cdef const Stretch* y = operands + 1 if self.has_y else NULL
        if self.store is None:
            put_on_one(&self.line, operands, y, n, outs)
            return
        cdef const double* places = operands[self.operands - 1].hi
        cdef const Pivoted* lines[ELEMENTS + LINES_AHEAD]
        cdef const Pivoted* table = self.table
        cdef double count = <double>self.store.size, place
        cdef Pivoted own
        cdef Py_ssize_t i
        if table == NULL:
            for i in range(n):
                place = places[i]
                own = self.stored_line(<Py_ssize_t>place) if 0 <= place < count else self.line
                put_point(&own, operands, y, i, outs[0], outs[1])
            return
        for i in range(n + LINES_AHEAD):
            place = places[min(i, n - 1)]
            lines[i] = table + <Py_ssize_t>place if 0 <= place < count else &self.line
        for i in range(n):
            fr_prefetch(lines[i + LINES_AHEAD])
            put_point(lines[i], operands, y, i, outs[0], outs[1])
