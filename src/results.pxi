# A table of many lines: the columns FR_SLOPE to FR_SLOPE_LO.
#
# A tag is the bits of the double 2^52, xor: status (3 bits), n (42 bits), and the exponents of x,
# y and the weights in units of EXPONENT_STEP (6 signed bits each). A table stores each tag xor its
# usual one, so that pages of usual tags stay zero and are never touched. Saved results hold tags.
cimport cython
cimport kernels
from kernels cimport FR_COLUMNS, FR_PITCH, FR_TAG, FR_TAG_BASE, Model, fr_from_bits, fr_to_bits
from libc.math cimport INFINITY, NAN, copysign, sqrt
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

cdef enum:
    N_SHIFT = 3
    EXPONENT_SHIFT = 45
    RECORDS_PER_TASK = 1 << 18


cdef struct Table:
    double* column[FR_COLUMNS]  # FR_WEIGHT is NULL without weights, and a low half if it is all 0
    uint64_t usual_tag


cdef inline bint needs_retry(double tag) noexcept nogil:
    return tag == FR_TAG_BASE + kernels.FR_RETRY


cdef inline uint64_t exponent_bits(int exponent, int place) noexcept nogil:
    return <uint64_t>(exponent // EXPONENT_STEP & 63) << EXPONENT_SHIFT + 6 * place


cdef inline int tag_exponent(uint64_t bits, int place) noexcept nogil:
    return ((<int>(bits >> EXPONENT_SHIFT + 6 * place & 63) ^ 32) - 32) * EXPONENT_STEP


cdef inline Table table_at(double* first, Py_ssize_t pitch) noexcept nogil:
    cdef Table table
    cdef int c
    table.usual_tag = 0
    for c in range(FR_COLUMNS):
        table.column[c] = first + c * pitch
    return table


cdef void pack_line(const Line* line, const Table* table, Py_ssize_t i) noexcept nogil:
    table.column[kernels.FR_SLOPE][i] = line.slope.hi
    table.column[kernels.FR_INTERCEPT][i] = line.intercept
    table.column[kernels.FR_X_MEAN][i] = line.x_mean.hi
    table.column[kernels.FR_Y_MEAN][i] = line.y_mean.hi
    table.column[kernels.FR_X_MEAN_LO][i] = line.x_mean.lo
    table.column[kernels.FR_Y_MEAN_LO][i] = line.y_mean.lo
    table.column[kernels.FR_SLOPE_LO][i] = line.slope.lo
    table.column[kernels.FR_SXX][i] = line.sxx.hi
    table.column[kernels.FR_SSE][i] = line.sse
    table.column[FR_TAG][i] = fr_from_bits(fr_to_bits(FR_TAG_BASE) ^ table.usual_tag ^ (
        <uint64_t>line.status | <uint64_t>line.n << N_SHIFT | exponent_bits(line.x_exponent, 0)
        | exponent_bits(line.y_exponent, 1) | exponent_bits(line.weight_exponent, 2)))
    if table.column[kernels.FR_WEIGHT] != NULL:
        table.column[kernels.FR_WEIGHT][i] = line.weight


cdef inline DD stored_pair(const Table* table, int hi, int lo, Py_ssize_t i) noexcept nogil:
    return dd(table.column[hi][i], table.column[lo][i] if table.column[lo] != NULL else 0)


cdef inline bint is_all_zero(const double* values, Py_ssize_t n) noexcept nogil:
    cdef uint64_t bits = 0
    cdef Py_ssize_t i
    for i in range(n):
        bits |= fr_to_bits(values[i])
    return bits == 0


cdef inline void unpack_line(const Table* table, Py_ssize_t i, const Model* model,
                             Line* line) noexcept nogil:
    """All but r, r_squared and the ranges."""
    cdef uint64_t bits = fr_to_bits(table.column[FR_TAG][i]) ^ table.usual_tag ^ fr_to_bits(
        FR_TAG_BASE)
    cdef double slope = table.column[kernels.FR_SLOPE][i], sxx = table.column[kernels.FR_SXX][i]
    cdef const double* weights = table.column[kernels.FR_WEIGHT]
    line.status, line.has_intercept = bits & 7, model.has_intercept
    line.n = (bits & (<uint64_t>1 << EXPONENT_SHIFT) - 1) >> N_SHIFT
    line.x_exponent, line.y_exponent = tag_exponent(bits, 0), tag_exponent(bits, 1)
    line.weight_exponent = tag_exponent(bits, 2)
    line.weight = weights[i] if weights != NULL else NAN if line.status else <double>line.n
    line.sse = table.column[kernels.FR_SSE][i]
    line.slope = stored_pair(table, kernels.FR_SLOPE, kernels.FR_SLOPE_LO, i)
    line.sxx, line.sxy = dd(sxx, 0), dd(slope * sxx, 0)
    line.syy = dd(line.sse + slope * line.sxy.hi, 0)
    line.x_mean = stored_pair(table, kernels.FR_X_MEAN, kernels.FR_X_MEAN_LO, i)
    line.y_mean = stored_pair(table, kernels.FR_Y_MEAN, kernels.FR_Y_MEAN_LO, i)
    line.intercept = table.column[kernels.FR_INTERCEPT][i]


cdef inline void derive_correlation(Line* line) noexcept nogil:
    line.r_squared = line.slope.hi * line.sxy.hi / line.syy.hi
    line.r = copysign(sqrt(line.r_squared), line.slope.hi)


@cython.final
cdef class Results:
    """The columns of a table, as flat float64 arrays, and how to read them."""

    cdef Table table
    cdef Model model
    cdef list views
    cdef readonly Py_ssize_t size
    cdef readonly bint scaled  # some line has an exponent
    cdef readonly bint has_low_halves  # some were written

    def __cinit__(self, columns, bint has_intercept, uint64_t usual_tag, bint omits_missing=False,
                  int64_t fewest_rows=2):
        cdef const double[::1] view
        if len(columns) != FR_COLUMNS:
            raise ValueError("a table needs an array, or None, for each column")
        self.model = line_model(has_intercept, omits_missing)
        self.model.fewest_rows = max(fewest_rows, 2)
        self.table.usual_tag = usual_tag
        self.size, self.views = len(columns[0]), []
        for c, view in enumerate(columns):
            if view is None and c >= kernels.FR_WEIGHT:
                continue
            if view is None or view.shape[0] != self.size:
                raise ValueError("a table's columns must have one length")
            self.views.append(view)
            self.table.column[c] = <double*>&view[0] if self.size else NULL

    cdef int expect(self, Py_ssize_t count) except -1:
        """Checks that it can take this many lines."""
        cdef int c
        for c in range(kernels.FR_X_MEAN_LO, FR_COLUMNS):
            if self.size != count or (count and self.table.column[c] == NULL):
                raise ValueError("the table must have a place for each line")
        return 0

    cdef inline bint takes(self, int c, const double* values, Py_ssize_t n) noexcept nogil:
        """Whether column c needs these values. Low halves start as untouched pages of zeros."""
        if c < kernels.FR_X_MEAN_LO:
            return self.table.column[c] != NULL
        if is_all_zero(values, n):
            return False
        self.has_low_halves = True
        return True

    cdef void put_moments(self, const Moments* moments, const Table* table,
                          Py_ssize_t i) noexcept nogil:
        """Solves into `table`: this one, or a part that will be copied into it."""
        cdef Line line
        solve(moments, self.model, &line)
        pack_line(&line, table, i)
        if not self.has_low_halves:
            self.has_low_halves = True
        if line.x_exponent or line.y_exponent or line.weight_exponent:
            self.scaled = True

    cdef void put_panel(self, const double* solved, Py_ssize_t first,
                        Py_ssize_t count) noexcept nogil:
        """For a table whose usual tag is 0."""
        cdef int c
        for c in range(FR_COLUMNS):
            if self.takes(c, solved + c * FR_PITCH, count):
                memcpy(self.table.column[c] + first, solved + c * FR_PITCH, count * sizeof(double))

    def put_records(self, const uint8_t[:, ::1] records):
        cdef const Moments* moments = moments_in(records, self.size)
        cdef Py_ssize_t i
        self.expect(self.size)
        with nogil:
            for i in range(self.size):
                self.put_moments(&moments[i], &self.table, i)

    def line(self, Py_ssize_t i):
        cdef Solution solution = Solution.__new__(Solution)
        cdef Line* line = &solution.line
        if not 0 <= i < self.size:
            raise IndexError(i)
        unpack_line(&self.table, i, &self.model, line)
        derive_correlation(line)
        line.x_low = line.y_low = dd(-INFINITY, 0)
        line.x_high = line.y_high = dd(INFINITY, 0)
        return solution


cdef class TableJob(Job):
    """Visits every line of a table."""

    cdef Results results

    def __cinit__(self, Results results not None, *_):
        self.results = results
        self.tasks, self.cost = ceil_div(results.size, RECORDS_PER_TASK), 8 * results.size

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef Py_ssize_t start = task * RECORDS_PER_TASK
        self.visit(start, min(start + RECORDS_PER_TASK, self.results.size))
        return 0

    cdef void visit(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        pass


@cython.final
cdef class FieldJob(TableJob):
    cdef Field field
    cdef Units units
    cdef double[::1] out

    def __cinit__(self, Results results not None, int field, ticks, double[::1] out not None):
        if out.shape[0] != results.size:
            raise ValueError("the output must have a place for each line")
        self.field, self.out = <Field>field, out
        self.units = NO_UNITS if ticks is None else units_of(ticks)

    cdef void visit(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Line line
        cdef Py_ssize_t i
        for i in range(start, stop):
            unpack_line(&self.results.table, i, &self.results.model, &line)
            if self.field == R or self.field == R_SQUARED:
                derive_correlation(&line)
            self.out[i] = field_of(&line, self.field, &self.units)


@cython.final
cdef class SwapJob(TableJob):
    cdef Results out

    def __cinit__(self, Results results not None, Results out not None):
        out.expect(results.size)
        self.out, out.has_low_halves = out, True

    cdef void visit(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Line line
        cdef Py_ssize_t i
        for i in range(start, stop):
            line.x_low = line.x_high = line.y_low = line.y_high = dd(0, 0)
            unpack_line(&self.results.table, i, &self.results.model, &line)
            swap_variables(&line)
            pack_line(&line, &self.out.table, i)


def tag_of_window(int64_t rows):
    """The tag of a fit that has this many rows and no fault."""
    return fr_to_bits(FR_TAG_BASE + 8.0 * rows)
