# Fitted values, residuals, leverages and bands, for any lines or models at any new points.
#
# The fits come as tables of numbers, which kernels.h lists. A table has a row for each fit, or one
# row for them all. simd/predict.h has the arithmetic.
cimport cython
from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport NAN, ldexp
from libc.stdint cimport int64_t
from libc.string cimport memset, strcmp

from ..arith.moments cimport triangle
from ..read.columns cimport ColumnSlice, copy_or_zero
from ..read.elementwise cimport ElementwiseJob
from ..runtime.scratch cimport Arena, alloc_doubles, arena_alloc
from ..simd.kernels cimport (
    FR_DIRECTIONS, FR_FIT_TABLES, FR_MAX_LANES, FR_MEAT, FR_NODES, FR_PIVOT, FR_PIVOT_LO, FR_SLOPES,
    FR_SLOPES_LO, FR_X_EXPONENTS, FR_Y_EXPONENT, Fits, Kernels, Numbers, Points,
)
from .points cimport fitted_values, select_part

# The index of each table among the core's, by the name under which it is passed.
FIT_TABLES = {name: index for index, name in enumerate("""
    pivot pivot_lo slopes slopes_lo y_mean y_mean_lo nodes sse sxx weight n exponents y_exponent
    mean_loading slope_directions scatter meat meat_noise
""".split())}

cdef enum:
    # The operands that follow the predictors.
    Y, FIT_INDEX, MEAT_INDEX, MULTIPLIER, NOISE, OTHER_OPERANDS


cdef struct Table:
    const double* data  # NULL if the table was not given
    Py_ssize_t rows, width, row_step, entry_step  # the steps are in doubles


# One thread's memory for a block of points.
cdef struct Work:
    Points points
    double* gathered[FR_FIT_TABLES]
    double* scaled  # the halves of each predictor, if they must be scaled
    double* errors
    double* derivatives  # of each order from 0
    int64_t* rows


cdef inline double number_of(const Numbers* numbers, Py_ssize_t j, Py_ssize_t i) noexcept nogil:
    """Return entry j of point i's fit."""
    return numbers.data[j * numbers.pitch + i * numbers.varies]


cdef inline int exponent_of(const Numbers* exponents, Py_ssize_t i) noexcept nogil:
    """Return the first exponent of point i's fit, which is 0 if there are none."""
    return <int>number_of(exponents, 0, i) if exponents.data != NULL else 0


cdef inline void scale_values(double* values, Py_ssize_t n, const Numbers* exponents, Py_ssize_t j,
                              int sign) noexcept nogil:
    """Multiply each point's value by 2 to the power of its fit's exponent j, times `sign`."""
    cdef Py_ssize_t i
    if exponents.data != NULL:
        for i in range(n):
            values[i] = ldexp(values[i], sign * <int>number_of(exponents, j, i))


cdef inline bint has_step(const double* indices, Py_ssize_t n, double step) noexcept nogil:
    """Return whether each index exceeds the one before by `step`."""
    cdef double misses = 0
    cdef Py_ssize_t i
    if indices[n - 1] - indices[0] != step * (n - 1):
        return False
    for i in range(1, n):
        misses = 1 if indices[i] - indices[i - 1] != step else misses
    return misses == 0


@cython.final
cdef class PredictJob(ElementwiseJob):
    """Evaluates each point on its own fit.

    The operands are each stored predictor, and then these, any of which may be None: y, the index
    of the point's fit, the index of its meat, the multiple of the standard error that is the band's
    half-width, and the standard deviation of the point's own noise. An index that is out of range
    gives NaN.

    Given y, the outputs are the residuals and perhaps the leverages. Given the multiples, they are
    the band's two ends or, if there are three, the fitted values' halves and the half-widths.
    Given an `order`, the output is that derivative of a polynomial. Otherwise the outputs are the
    fitted values, whole or in halves.
    """

    cdef Table[FR_FIT_TABLES] tables
    cdef Py_buffer[FR_FIT_TABLES] buffers  # of the tables that are arrays
    cdef double[FR_FIT_TABLES] numbers  # those that are single numbers
    cdef Py_ssize_t predictors, stored
    cdef Py_ssize_t[2] counts  # of the fits, and of the meats
    cdef bint has_errors
    cdef int order
    cdef double x_ticks
    cdef readonly bint has_negative_variance

    def __cinit__(self, operands, outputs, dict tables not None, int order=0, double x_ticks=1):
        """Take the tables by name, each as a number or as float64 of shape (rows[, entries]).

        A derivative is per so many `x_ticks`. For it, the nodes may have a single entry, if the
        polynomial is in powers of the distance from that.
        """
        cdef Table* table
        cdef Py_ssize_t k, gathered = 0
        cdef Arena arena = Arena(NULL, 0, False)
        cdef Work work
        for name, values in tables.items():
            self.hold_table(FIT_TABLES[name], values)
        self.stored, self.predictors = self.operands - OTHER_OPERANDS, self.tables[FR_SLOPES].width
        if self.stored != (1 if "nodes" in tables else self.predictors) or not self.predictors or (
                None in self.sources[:self.stored]):
            raise ValueError("the points do not match the fits")
        if order and not ("nodes" in tables and 0 < order <= self.predictors):
            raise ValueError("a derivative needs a polynomial of at least its order")
        self.order, self.x_ticks, self.counts[0], self.counts[1] = order, x_ticks, 1, 1
        for name in tables:
            k = FIT_TABLES[name]
            table = &self.tables[k]
            if table.rows != 1:
                if self.counts[k >= FR_MEAT] not in (1, table.rows) or self.sources[
                        self.stored + FIT_INDEX + (k >= FR_MEAT)] is None:
                    raise ValueError("the tables do not match the indices")
                self.counts[k >= FR_MEAT], gathered = table.rows, gathered + table.width
            if table.width != self.width_of(k) or (self.size and not table.rows):
                raise ValueError(f"the table {name} has the wrong shape")
        self.has_errors = self.sources[self.stored + MULTIPLIER] is not None or (
            self.sources[self.stored + Y] is not None and self.outputs > 1)
        if self.sources[self.stored + MULTIPLIER] is not None and self.outputs < 2:
            raise ValueError("a band has two ends")
        self.cost *= self.predictors + self.has_errors * (1 + triangle(self.predictors) // 4)
        self.plan_blocks(gathered + 2 * self.predictors)
        self.alloc_work(&work, &arena)
        self.scratch_doubles += arena.used // sizeof(double)

    def __dealloc__(self):
        cdef Py_ssize_t k
        for k in range(FR_FIT_TABLES):
            PyBuffer_Release(&self.buffers[k])  # Releasing an empty buffer does nothing.

    cdef int hold_table(self, Py_ssize_t k, values) except -1:
        """Point table k at an array, or at a copy of a number."""
        cdef Py_buffer* view = &self.buffers[k]
        if not getattr(values, "ndim", 0):
            self.numbers[k] = values
            self.tables[k] = Table(&self.numbers[k], 1, 1, 0, 0)
            return 0
        PyObject_GetBuffer(values, view, PyBUF_RECORDS_RO)
        if view.ndim > 2 or strcmp(view.format, b"d"):
            raise ValueError("a table must be aligned float64, with one or two dimensions")
        self.tables[k] = Table(<const double*>view.buf, view.shape[0], 1, view.strides[0] // 8, 0)
        if view.ndim == 2:
            self.tables[k].width, self.tables[k].entry_step = view.shape[1], view.strides[1] // 8
        return 0

    cdef Py_ssize_t width_of(self, Py_ssize_t table) noexcept:
        """Return how many entries each fit has in a table."""
        if table in (FR_PIVOT, FR_PIVOT_LO, FR_SLOPES, FR_SLOPES_LO):
            return self.predictors
        if table == FR_DIRECTIONS:
            return triangle(self.predictors)
        if table == FR_MEAT:
            return (self.predictors + 1) ** 2
        if table == FR_NODES:
            return 1 if self.order and self.tables[table].width == 1 else 3 * self.predictors
        return self.stored if table == FR_X_EXPONENTS else 1

    cdef void alloc_work(self, Work* work, Arena* arena) noexcept nogil:
        """Allocate a thread's memory from an arena."""
        cdef Points* points = &work.points
        cdef Py_ssize_t pitch = self.pitch, k
        points.x = <const double**>arena_alloc(arena, self.stored * sizeof(double*))
        points.x_lo = <const double**>arena_alloc(arena, self.stored * sizeof(double*))
        points.hi, points.lo = alloc_doubles(arena, pitch), alloc_doubles(arena, pitch)
        points.powers, points.pitch, points.dx = alloc_doubles(arena, pitch), pitch, NULL
        work.errors, work.rows = alloc_doubles(arena, pitch), <int64_t*>alloc_doubles(arena, pitch)
        if self.has_errors:
            points.dx = alloc_doubles(arena, self.predictors * pitch)
            points.coordinates = alloc_doubles(arena, (self.predictors + 1) * FR_MAX_LANES)
        if self.order:
            work.derivatives = alloc_doubles(arena, (self.order + 1) * pitch)
        if self.tables[FR_X_EXPONENTS].data != NULL:
            work.scaled = alloc_doubles(arena, 2 * self.stored * pitch)
        for k in range(FR_FIT_TABLES):
            if self.tables[k].rows > 1:
                work.gathered[k] = alloc_doubles(arena, self.tables[k].width * pitch)

    cdef bint select_fits(self, Fits* fits, bint of_meat, const double* indices, Py_ssize_t n,
                          Work* work) noexcept nogil:
        """Point `fits` at the numbers of n points, and return False if an index is out of range.

        Those of one fit or of consecutive fits are read in place, and any others are gathered.
        """
        cdef double count = <double>self.counts[of_meat], first = 0
        cdef bint is_one = True, is_run = False, is_valid = True
        cdef int64_t* rows = work.rows
        cdef const Table* table
        cdef const double* entries
        cdef double* out
        cdef Py_ssize_t i, j, k, step
        if indices != NULL:
            first = indices[0]
            is_valid = 0 <= first <= indices[n - 1] < count
            is_one = is_valid and has_step(indices, n, 0)
            is_run = is_valid and not is_one and has_step(indices, n, 1)
        cdef bint must_gather = not (is_one or is_run)
        for k in range(FR_MEAT if of_meat else 0, FR_FIT_TABLES if of_meat else FR_MEAT):
            must_gather |= is_run and self.tables[k].rows > 1 and self.tables[k].row_step != 1
        if must_gather:
            is_valid = True
            for i in range(n):
                rows[i] = <int64_t>indices[i] if 0 <= indices[i] < count else 0
                is_valid &= rows[i] == indices[i]
        for k in range(FR_MEAT if of_meat else 0, FR_FIT_TABLES if of_meat else FR_MEAT):
            table = &self.tables[k]
            fits.numbers[k] = Numbers(table.data, table.entry_step, False)
            if table.rows <= 1:
                continue
            if is_one or (is_run and table.row_step == 1):
                fits.numbers[k].data += <Py_ssize_t>first * table.row_step
                fits.numbers[k].varies = is_run
                continue
            fits.numbers[k], step = Numbers(work.gathered[k], self.pitch, True), table.row_step
            for j in range(table.width):
                entries, out = table.data + j * table.entry_step, work.gathered[k] + j * self.pitch
                for i in range(n):
                    out[i] = entries[rows[i] * step]
        return is_valid

    cdef void select_points(self, const Fits* fits, const ColumnSlice* operands, Py_ssize_t n,
                            Work* work) noexcept nogil:
        """Point the kernel at the predictors, in the scale that each point's fit was solved in."""
        cdef const Numbers* exponents = &fits.numbers[FR_X_EXPONENTS]
        cdef double* hi
        cdef Py_ssize_t j
        for j in range(self.stored):
            work.points.x[j], work.points.x_lo[j] = operands[j].hi, operands[j].lo
            if exponents.data != NULL:
                hi = work.scaled + 2 * j * self.pitch
                copy_or_zero(operands[j].hi, n, hi)
                copy_or_zero(operands[j].lo, n, hi + self.pitch)
                scale_values(hi, n, exponents, j, -1)
                scale_values(hi + self.pitch, n, exponents, j, -1)
                work.points.x[j], work.points.x_lo[j] = hi, hi + self.pitch

    cdef void apply(self, const ColumnSlice* operands, Py_ssize_t n, double** outs,
                    double* scratch) noexcept nogil:
        """Write the outputs of n points."""
        cdef const ColumnSlice* others = operands + self.stored
        cdef const double* indices = others[FIT_INDEX].hi
        cdef Arena arena = Arena(<char*>scratch, 0, False)
        cdef Py_ssize_t i, k
        cdef Work work
        cdef Fits fits
        self.alloc_work(&work, &arena)
        memset(&fits, 0, sizeof(Fits))
        fits.predictors = self.predictors
        if self.tables[FR_MEAT].data != NULL:
            self.select_fits(&fits, True, others[MEAT_INDEX].hi, n, &work)
        cdef bint is_valid = self.select_fits(&fits, False, indices, n, &work)
        self.select_points(&fits, operands, n, &work)
        if self.order:
            self.differentiate(&fits, n, &work, outs[0])
        else:
            self.evaluate(&fits, others, n, &work, outs)
        if not is_valid:
            for i in range(n):
                if not 0 <= indices[i] < self.counts[0]:
                    for k in range(self.outputs):
                        outs[k][i] = NAN

    cdef void differentiate(self, const Fits* fits, Py_ssize_t n, Work* work,
                            double* out) noexcept nogil:
        """Write the derivatives of polynomials in Newton's form, by Horner's rule.

        Term j is term j - 1 times t = (x - node) * scale. So from the last term back, q becomes
        (q + slope) * t, whose m-th derivative is t * q^(m) + m * scale * q^(m - 1).
        """
        cdef const Numbers* nodes = &fits.numbers[FR_NODES]
        cdef const double* x = work.points.x[0]
        cdef const double* x_lo = work.points.x_lo[0]
        cdef bint has_one_node = self.tables[FR_NODES].width == 1
        cdef double* t = work.points.hi
        cdef double* scales = work.points.lo
        cdef double* q = work.derivatives
        cdef double* higher
        cdef Py_ssize_t pitch = self.pitch, i, j, m
        copy_or_zero(NULL, (self.order + 1) * pitch, q)
        for j in range(self.predictors - 1, -1, -1):
            for i in range(n):
                q[i] += number_of(&fits.numbers[FR_SLOPES], j, i)
            if not has_one_node:
                for i in range(n):
                    scales[i] = number_of(nodes, 3 * j + 2, i)
                    t[i] = scales[i] * ((x[i] - number_of(nodes, 3 * j, i)) + (
                        (x_lo[i] if x_lo != NULL else 0) - number_of(nodes, 3 * j + 1, i)))
            elif j == self.predictors - 1:
                for i in range(n):
                    t[i], scales[i] = x[i] - number_of(nodes, 0, i), 1
            for m in range(self.order, 0, -1):
                higher = q + m * pitch
                for i in range(n):
                    higher[i] = higher[i] * t[i] + m * self.x_ticks * scales[i] * higher[i - pitch]
            for i in range(n):
                q[i] *= t[i]
        copy_or_zero(q + self.order * pitch, n, out)
        if fits.numbers[FR_X_EXPONENTS].data != NULL or fits.numbers[FR_Y_EXPONENT].data != NULL:
            for i in range(n):
                out[i] = ldexp(out[i], exponent_of(&fits.numbers[FR_Y_EXPONENT], i)
                               - self.order * exponent_of(&fits.numbers[FR_X_EXPONENTS], i))

    cdef void evaluate(self, const Fits* fits, const ColumnSlice* others, Py_ssize_t n, Work* work,
                       double** outs) noexcept nogil:
        """Write the fitted values or the residuals, with any bands or leverages."""
        cdef const ColumnSlice* y = &others[Y]
        cdef bint is_band = others[MULTIPLIER].hi != NULL
        cdef bint is_rounded = not is_band and (y.hi != NULL or self.outputs == 1)
        cdef const Numbers* y_exponents = &fits.numbers[FR_Y_EXPONENT]
        work.points.y, work.points.y_lo = y.hi, y.lo
        work.points.out = outs[0] if is_rounded and y_exponents.data == NULL else NULL
        fitted_values(fits, &work.points, n)
        if work.points.out == NULL:
            scale_values(work.points.hi, n, y_exponents, 0, 1)
            scale_values(work.points.lo, n, y_exponents, 0, 1)
        if self.has_errors:
            self.find_errors(fits, others, n, work)
        if is_band:
            write_band(work, others, n, outs, self.outputs > 2)
        elif not is_rounded:
            copy_or_zero(work.points.hi, n, outs[0])
            copy_or_zero(work.points.lo, n, outs[1])
        elif work.points.out == NULL:
            round_halves(&work.points, n, outs[0])
        if self.has_errors and not is_band:
            write_leverages(work.errors, outs[0], n, outs[1])

    cdef void find_errors(self, const Fits* fits, const ColumnSlice* others, Py_ssize_t n,
                          Work* work) noexcept nogil:
        """Write the standard errors of a band in y's stored units, or the roots of leverages."""
        cdef bint has_noise = others[NOISE].hi != NULL
        cdef const Kernels* path
        cdef int part
        for part in range(2):
            path = select_part(&work.points, n, part)
            if path != NULL and path.fitted_errors(fits, &work.points, has_noise, work.errors):
                self.has_negative_variance = True
        if others[Y].hi == NULL:
            scale_values(work.errors, n, &fits.numbers[FR_Y_EXPONENT], 0, 1)


cdef void round_halves(const Points* points, Py_ssize_t n, double* out) noexcept nogil:
    """Write the residuals or else the fitted values, as the kernel does where y is not scaled."""
    cdef Py_ssize_t i
    for i in range(n):
        if points.y == NULL:
            out[i] = points.hi[i] + points.lo[i]
        else:
            out[i] = (points.y[i] - points.hi[i]) + (
                (points.y_lo[i] if points.y_lo != NULL else 0) - points.lo[i])


cdef void write_leverages(const double* errors, const double* residuals, Py_ssize_t n,
                          double* out) noexcept nogil:
    """Write the errors' squares, or NaN for a row that has no residual."""
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = errors[i] * errors[i] + (0 if residuals[i] == residuals[i] else NAN)


cdef void write_band(Work* work, const ColumnSlice* others, Py_ssize_t n, double** outs,
                     bint in_parts) noexcept nogil:
    """Write a band's two ends or, if `in_parts`, the fitted values' halves and its half-width."""
    cdef const Kernels* path
    cdef int part
    for part in range(2):
        path = select_part(&work.points, n, part)
        if path != NULL:
            path.band(&work.points, others[MULTIPLIER].hi, others[NOISE].hi, work.errors,
                      NULL if in_parts else outs)
    if in_parts:
        copy_or_zero(work.points.hi, n, outs[0])
        copy_or_zero(work.points.lo, n, outs[1])
        copy_or_zero(work.errors, n, outs[2])
