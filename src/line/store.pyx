# The store of many solved lines, which has one array for each of the columns FR_SLOPE to FR_UNIT.
#
# A line's tag packs its integers into one double. It is the bits of 2^52, xor the status (3 bits),
# n (42 bits), and the exponents of x, y and the weights in units of EXPONENT_STEP (6 signed bits
# each).
#
# Memory that is never touched costs nothing, so the store holds each tag xor its default, and pages
# of default tags stay zero. For the same reason, 0 stands for the effective rows and the unit at
# which a steady decay settles. A unit that really is 0 is stored as -0.
cimport cython
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY, NAN, copysign, fabs, sqrt
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from ..arith.double_double cimport DD, dd
from ..arith.integers cimport ceil_div
from ..arith.moments cimport Moments
from ..arith.scaling cimport EXPONENT_STEP
from ..runtime.jobs cimport MIN_TASKS, Job, check_moments_array
from ..simd.kernels cimport (
    FR_COLUMNS, FR_DIGITS_LOST, FR_EFFECTIVE, FR_INTERCEPT, FR_MAX_COLUMNS, FR_PITCH, FR_SLOPE,
    FR_SLOPE_LO, FR_SSE, FR_SXX, FR_TAG, FR_TAG_BASE, FR_UNIT, FR_WEIGHT, FR_X_MEAN, FR_X_MEAN_LO,
    FR_Y_MEAN, FR_Y_MEAN_LO, Rules, fr_from_bits, fr_to_bits,
)
from .solution cimport (
    DF_RESIDUAL, R_SQUARED, T_STATISTIC, Field, R, Solution, Units, df_of, field_of, t_statistic,
    units_of,
)
from .solve cimport SolvedLine, line_rules, solve, swap_variables

cdef enum:
    STATUS_BITS = 7  # a mask; in a finished store, the status 7 stands for FR_DIGITS_LOST
    N_FIRST_BIT = 3
    EXPONENT_FIRST_BIT = 45
    LINES_PER_TASK = 1 << 18


cdef inline uint64_t exponent_bits(int exponent, int variable) noexcept nogil:
    """Return a tag's bits for the exponent of x (0), y (1) or the weights (2)."""
    return <uint64_t>(exponent // EXPONENT_STEP & 63) << EXPONENT_FIRST_BIT + 6 * variable


cdef inline int tag_exponent(uint64_t bits, int variable) noexcept nogil:
    """Return the exponent of x (0), y (1) or the weights (2) from a tag's bits."""
    return ((<int>(bits >> EXPONENT_FIRST_BIT + 6 * variable & 63) ^ 32) - 32) * EXPONENT_STEP


cdef inline uint64_t tag_of(const SolvedLine* line) noexcept nogil:
    """Return the bits of a line's tag."""
    return fr_to_bits(FR_TAG_BASE) ^ (
        <uint64_t>min(line.status, STATUS_BITS) | <uint64_t>line.n << N_FIRST_BIT
        | exponent_bits(line.x_exponent, 0) | exponent_bits(line.y_exponent, 1)
        | exponent_bits(line.weight_exponent, 2))


cdef void pack_line(const SolvedLine* line, const LineColumns* lines, Py_ssize_t i) noexcept nogil:
    """Write a line to index i of the columns."""
    lines.column[FR_SLOPE][i] = line.slope.hi
    lines.column[FR_INTERCEPT][i] = line.intercept
    lines.column[FR_X_MEAN][i] = line.x_mean.hi
    lines.column[FR_Y_MEAN][i] = line.y_mean.hi
    lines.column[FR_X_MEAN_LO][i] = line.x_mean.lo
    lines.column[FR_Y_MEAN_LO][i] = line.y_mean.lo
    lines.column[FR_SLOPE_LO][i] = line.slope.lo
    lines.column[FR_SXX][i] = line.sxx.hi
    lines.column[FR_SSE][i] = line.sse
    lines.column[FR_TAG][i] = fr_from_bits(tag_of(line) ^ default_tag_at(lines, i))
    if lines.column[FR_WEIGHT] != NULL:
        lines.column[FR_WEIGHT][i] = line.weight
    if lines.column[FR_UNIT] != NULL:
        lines.column[FR_EFFECTIVE][i], lines.column[FR_UNIT][i] = line.effective, line.unit or -0.0


cdef inline double stored(const LineColumns* lines, int c, Py_ssize_t i,
                          double otherwise) noexcept nogil:
    """Return line i's value in a column, or `otherwise` if the store lacks that column."""
    return lines.column[c][i] if lines.column[c] != NULL else otherwise


cdef inline DD stored_pair(const LineColumns* lines, int hi, int lo, Py_ssize_t i) noexcept nogil:
    """Return line i's double-double from two columns."""
    return dd(stored(lines, hi, i, NAN), stored(lines, lo, i, 0))


cdef inline bint is_all_zero(const double* values, Py_ssize_t n) noexcept nogil:
    """Return whether all the bits of n doubles are 0."""
    cdef uint64_t bits = 0
    cdef Py_ssize_t i
    for i in range(n):
        bits |= fr_to_bits(values[i])
    return bits == 0


cdef inline void unpack_line(const LineColumns* lines, Py_ssize_t i, const Rules* rules,
                             SolvedLine* line) noexcept nogil:
    """Read line i from the columns, except for its r, r_squared and ranges."""
    cdef uint64_t bits = (
        fr_to_bits(lines.column[FR_TAG][i]) ^ default_tag_at(lines, i) ^ fr_to_bits(FR_TAG_BASE))
    cdef double slope = stored(lines, FR_SLOPE, i, NAN), sxx = stored(lines, FR_SXX, i, NAN)
    cdef const double* weights = lines.column[FR_WEIGHT]
    line.status, line.has_intercept = bits & STATUS_BITS, rules.has_intercept
    if line.status == STATUS_BITS:
        line.status = FR_DIGITS_LOST
    line.n = (bits & (<uint64_t>1 << EXPONENT_FIRST_BIT) - 1) >> N_FIRST_BIT
    line.x_exponent, line.y_exponent = tag_exponent(bits, 0), tag_exponent(bits, 1)
    line.weight_exponent = tag_exponent(bits, 2)
    line.weight, line.effective, line.unit = NAN if line.status else <double>line.n, 0, 1
    if lines.column[FR_UNIT] != NULL:
        line.effective, line.unit = lines.column[FR_EFFECTIVE][i], lines.column[FR_UNIT][i]
        line.effective = NAN if line.status else line.effective or lines.default_effective
        line.weight = line.effective
        line.unit = fabs(line.unit) if fr_to_bits(line.unit) else lines.default_unit
    if weights != NULL:
        line.weight = weights[i]
    line.sse = stored(lines, FR_SSE, i, NAN)
    line.slope = stored_pair(lines, FR_SLOPE, FR_SLOPE_LO, i)
    line.sxx, line.sxy = dd(sxx, 0), dd(slope * sxx, 0)
    line.syy = dd((0 if line.status == FR_DIGITS_LOST else line.sse) + slope * line.sxy.hi, 0)
    line.x_mean = stored_pair(lines, FR_X_MEAN, FR_X_MEAN_LO, i)
    line.y_mean = stored_pair(lines, FR_Y_MEAN, FR_Y_MEAN_LO, i)
    line.intercept = stored(lines, FR_INTERCEPT, i, NAN)


cdef inline void derive_correlation(SolvedLine* line) noexcept nogil:
    """Set r and r_squared of a line that has been unpacked."""
    line.r_squared = line.slope.hi * line.sxy.hi / line.syy.hi
    line.r = copysign(sqrt(line.r_squared), line.slope.hi)


@cython.final
cdef class LineStore:
    """Wraps a store's columns, which are flat float64 arrays that Python owns."""

    def __cinit__(self, columns, bint has_intercept, defaults, bint omits_missing=False,
                  int64_t min_rows=2):
        """Take an array of shape (lines,), or None, for each column.

        `defaults` has the default tag and its step, the default effective rows and the default
        unit.
        """
        cdef Py_buffer* buffer
        cdef Py_ssize_t c
        if (len(columns) != FR_MAX_COLUMNS
                or ((columns[FR_EFFECTIVE] is None) != (columns[FR_UNIT] is None))):
            raise ValueError("a store needs an array, or None, for each column")
        self.rules = line_rules(has_intercept, omits_missing)
        self.rules.min_rows = max(min_rows, 2)
        self.lines.default_tag, self.lines.tag_step = defaults[:2]
        self.lines.default_effective, self.lines.default_unit = defaults[2:]
        self.size = len(columns[FR_TAG])
        for c in range(FR_MAX_COLUMNS):
            if columns[c] is None:
                continue
            buffer = &self.buffers[c]
            PyObject_GetBuffer(columns[c], buffer, PyBUF_C_CONTIGUOUS)
            if (buffer.ndim != 1 or buffer.shape[0] != self.size
                    or buffer.itemsize != sizeof(double)):
                raise ValueError("a store's columns must be float64, and have one length")
            self.lines.column[c] = <double*>buffer.buf if self.size else NULL

    def __dealloc__(self):
        cdef Py_ssize_t c
        for c in range(FR_MAX_COLUMNS):
            PyBuffer_Release(&self.buffers[c])  # Releasing an empty buffer does nothing.

    cdef int check_size(self, Py_ssize_t count, bint may_lack=False) except -1:
        """Raise ValueError unless the store has `count` lines.

        It must also have every column of an unweighted line, unless it `may_lack` some.
        """
        cdef int c
        for c in range(FR_COLUMNS):
            if self.size != count or (count and self.lines.column[c] == NULL and c != FR_WEIGHT
                                      and not may_lack):
                raise ValueError("the store must have a place for each line")
        return 0

    cdef void unpack(self, Py_ssize_t i, SolvedLine* line) noexcept nogil:
        """Read line i, except for its r, r_squared and ranges."""
        unpack_line(&self.lines, i, &self.rules, line)

    cdef bint needs_values(self, int c, const double* values, Py_ssize_t n) noexcept nogil:
        """Return whether these n values must be written to column c.

        The columns from FR_X_MEAN_LO on start as untouched pages of zeros, so zeros are not written
        there.
        """
        if c < FR_X_MEAN_LO or self.lines.column[c] == NULL:
            return self.lines.column[c] != NULL
        if is_all_zero(values, n):
            return False
        if c < FR_COLUMNS:
            self.has_low_halves = True
        return True

    cdef void put_line(self, const SolvedLine* line, const LineColumns* lines,
                       Py_ssize_t i) noexcept nogil:
        """Write a line to index i of `lines`, which are the store's columns or a buffer."""
        pack_line(line, lines, i)
        if not self.has_low_halves:
            self.has_low_halves = True
        if line.x_exponent or line.y_exponent or line.weight_exponent:
            self.scaled = True

    cdef void put_moments(self, const Moments* moments, const LineColumns* lines,
                          Py_ssize_t i) noexcept nogil:
        """Solve a line into index i of `lines`."""
        cdef SolvedLine line
        solve(moments, self.rules, &line)
        self.put_line(&line, lines, i)

    cdef void put_panel(self, const double* solved, Py_ssize_t first,
                        Py_ssize_t count) noexcept nogil:
        """Copy `count` results of a panel to the store, from index `first` on.

        The default tag must be 0.
        """
        cdef int c
        for c in range(FR_COLUMNS):
            if self.needs_values(c, solved + c * FR_PITCH, count):
                memcpy(self.lines.column[c] + first, solved + c * FR_PITCH, count * sizeof(double))

    def line(self, Py_ssize_t i):
        """Return line i as a `Solution`. The store keeps no ranges, so they are infinite."""
        cdef Solution solution = Solution.__new__(Solution)
        cdef SolvedLine* line = &solution.line
        if not 0 <= i < self.size:
            raise IndexError(i)
        unpack_line(&self.lines, i, &self.rules, line)
        derive_correlation(line)
        line.x_low = line.y_low = dd(-INFINITY, 0)
        line.x_high = line.y_high = dd(INFINITY, 0)
        return solution


cdef class StoreJob(Job):
    """The base class of jobs that visit every line of a store."""

    cdef LineStore store
    cdef Py_ssize_t per_task

    def __cinit__(self, LineStore store not None, *_):
        self.store, self.per_task = store, min(store.size // MIN_TASKS + 1024, LINES_PER_TASK)
        self.tasks, self.cost = ceil_div(store.size, self.per_task), 8 * store.size

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef Py_ssize_t start = task * self.per_task
        self.visit(start, min(start + self.per_task, self.store.size))
        return 0

    cdef void visit(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Process the lines from `start` up to `stop`."""


@cython.final
cdef class FieldJob(StoreJob):
    """Writes one `Field` of every line to `out`, which has shape (lines,)."""

    cdef Field field
    cdef Units units
    cdef double[::1] out

    def __cinit__(self, LineStore store not None, int field, ticks, double[::1] out not None):
        if out.shape[0] != store.size:
            raise ValueError("the output must have a place for each line")
        self.field, self.out = <Field>field, out
        self.units = units_of(ticks)

    cdef void visit(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef SolvedLine line
        cdef Py_ssize_t i
        cdef LineColumns lines = self.store.lines
        cdef Rules rules = self.store.rules
        cdef double* out = &self.out[0]
        # The two fields that a p-value needs have their own loops, which unpack only what they use.
        if self.field == DF_RESIDUAL:
            for i in range(start, stop):
                unpack_line(&lines, i, &rules, &line)
                out[i] = df_of(&line)
        elif self.field == T_STATISTIC:
            for i in range(start, stop):
                unpack_line(&lines, i, &rules, &line)
                out[i] = t_statistic(&line)
        else:
            self.visit_for_any(start, stop)

    cdef void visit_for_any(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Write any field of the lines from `start` up to `stop`."""
        cdef SolvedLine line
        cdef Py_ssize_t i
        for i in range(start, stop):
            unpack_line(&self.store.lines, i, &self.store.rules, &line)
            if self.field == R or self.field == R_SQUARED:
                derive_correlation(&line)
            self.out[i] = field_of(&line, self.field, &self.units)


@cython.final
cdef class SolveLinesJob(StoreJob):
    """Solves each row of an array of moments, of shape (lines, bytes), into a store."""

    cdef const uint8_t[:, ::1] moments_array

    def __cinit__(self, LineStore store not None, const uint8_t[:, ::1] moments_array not None):
        check_moments_array(moments_array, store.size, sizeof(Moments))
        store.check_size(store.size)
        self.moments_array, self.cost = moments_array, 200 * store.size

    cdef void visit(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(start, stop):
            self.store.put_moments(<const Moments*>&self.moments_array[i, 0], &self.store.lines, i)


@cython.final
cdef class SwapJob(StoreJob):
    """Writes to another store the regression of x on y, for each line of y on x."""

    cdef LineStore out

    def __cinit__(self, LineStore store not None, LineStore out not None):
        out.check_size(store.size)
        self.out, out.has_low_halves = out, True

    cdef void visit(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef SolvedLine line
        cdef Py_ssize_t i
        for i in range(start, stop):
            line.x_low = line.x_high = line.y_low = line.y_high = dd(0, 0)
            unpack_line(&self.store.lines, i, &self.store.rules, &line)
            swap_variables(&line)
            pack_line(&line, &self.out.lines, i)


def tag_of_window(int64_t rows):
    """Return the bits of the tag of a successful fit that has this many rows and no scaling."""
    return fr_to_bits(FR_TAG_BASE + 8.0 * rows)


def write_tags(const int64_t[:, :] parts not None, uint64_t[::1] tags not None):
    """Pack integers into `tags`, which has shape (lines,).

    `parts` has shape (5, lines). Its rows are n, the status, and the exponents of x, y and the
    weights.
    """
    cdef SolvedLine line
    cdef Py_ssize_t i
    if parts.shape[0] != 5 or parts.shape[1] != tags.shape[0]:
        raise ValueError("each tag needs five numbers")
    for i in range(tags.shape[0]):
        line.n, line.status, line.x_exponent = parts[0, i], <int>parts[1, i], <int>parts[2, i]
        line.y_exponent, line.weight_exponent = <int>parts[3, i], <int>parts[4, i]
        tags[i] = tag_of(&line)
