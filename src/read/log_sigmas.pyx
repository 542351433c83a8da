# The sum of ln(sigma) over the rows that each fit used, which its likelihood needs.
#
# A logarithm for each row would take longer than the fit, so the sigmas are multiplied instead. The
# first column is sigma. Any others are read only because their missing values leave a row out.
cimport cython
from libc.math cimport log
from libc.stdint cimport int64_t

from ..arith.integers cimport ceil_div
from ..runtime.jobs cimport Job
from ..simd.kernels cimport Product, fr_multiply, fr_prefetch, simd
from .columns cimport (
    AS_STORED, ColumnView, Source, check_sources, column_of_fit, read_column, row_address,
)
from .key_indexer cimport MAX_BLOCK_ROWS, KeyIndexer
from .keys cimport LOOK_AHEAD

from numpy import zeros

cdef double LN_2 = 0.6931471805599453


cdef enum:
    BLOCK = MAX_BLOCK_ROWS
    TASK_VALUES = 1 << 16
    CACHED_GROUPS = 1 << 14
    ROWS_AHEAD = 2
    WIDTH = 256  # series in a task of SharedLogSigmasJob


# The product of a fit's sigmas so far, and how many there were.
cdef struct Total:
    Product product
    int64_t rows


# One block of sigmas, with the buffers for reading it.
cdef struct Sigmas:
    const double* values  # with 1 for a row that is left out
    bint is_screened  # if so, `is_used` says which rows count; otherwise they all do
    double[BLOCK] own, is_used, hi, lo
    double[2 * BLOCK] raw


cdef inline void read_sigmas(Sigmas* s, ColumnView column, Py_ssize_t start,
                             Py_ssize_t n) noexcept nogil:
    """Read n sigmas as they are stored, and not as the weights that they give."""
    column.coding = AS_STORED
    s.values = read_column(&column, start, n, False, s.own, s.lo, <char*>s.raw).hi
    s.is_screened = False


cdef inline void leave_out_missing(Sigmas* s, const ColumnView* column, Py_ssize_t start,
                                   Py_ssize_t n) noexcept nogil:
    """Mark as unused the rows in which sigma or this column is missing."""
    cdef const double* values = read_column(column, start, n, False, s.hi, s.lo, <char*>s.raw).hi
    cdef const double* sigmas = s.values
    cdef Py_ssize_t i
    if not s.is_screened:
        for i in range(n):
            s.is_used[i] = 1.0 if sigmas[i] == sigmas[i] else 0.0
    for i in range(n):
        s.is_used[i] = s.is_used[i] if values[i] == values[i] else 0.0
    s.is_screened = True


cdef inline void replace_left_out(Sigmas* s, Py_ssize_t n) noexcept nogil:
    """Replace the sigma of each unused row by 1, which leaves the product alone."""
    cdef const double* sigmas = s.values
    cdef double sigma
    cdef Py_ssize_t i
    if s.is_screened:
        for i in range(n):
            sigma = sigmas[i]
            s.own[i] = sigma if s.is_used[i] != 0 else 1.0
        s.values = s.own


cdef inline void add_block(Total* total, const Sigmas* s, Py_ssize_t n) noexcept nogil:
    """Multiply a total by a block's sigmas, and count the rows that are used."""
    cdef Py_ssize_t i
    cdef int left_out = 0
    if s.is_screened:
        for i in range(n):
            left_out += s.is_used[i] == 0
    simd.multiply_all(s.values, n, &total.product)
    total.rows += n - left_out


cdef inline double log_of(Product product) noexcept nogil:
    """Return the natural logarithm of a product."""
    return log(product.significand) + LN_2 * product.exponent


cdef double mean_log_sigma(const ColumnView* columns, Py_ssize_t count,
                           Py_ssize_t rows) noexcept nogil:
    """Return the mean of ln(sigma) for one fit, on this thread."""
    cdef Total total = Total(Product(1, 0), 0)
    cdef Py_ssize_t start = 0, n, j
    cdef Sigmas s
    while start < rows:
        n = min(rows - start, <Py_ssize_t>BLOCK)
        read_sigmas(&s, columns[0], start, n)
        for j in range(1, count):
            leave_out_missing(&s, &columns[j], start, n)
        replace_left_out(&s, n)
        add_block(&total, &s, n)
        start += n
    return log_of(total.product) / total.rows


@cython.final
cdef class LogSigmasJob(Job):
    """Sums ln(sigma) for each group of each series. The rows are cut into `parts`."""

    cdef list sources
    cdef size_t[::1] addresses  # the address of each Source, for use without the GIL
    cdef KeyIndexer groups
    cdef Total* totals  # for each part, series and group
    cdef Py_ssize_t rows, series, group_count, parts, series_per_task

    def __cinit__(self, sources, KeyIndexer groups, Py_ssize_t parts):
        cdef Source source
        cdef Py_ssize_t k, count
        self.sources, self.groups, self.parts = list(sources), groups, parts
        self.series = check_sources([None, *self.sources], len(self.sources) + 1)
        self.rows = (<Source>self.sources[0]).values.shape[0]
        if parts < 1 or (groups is not None and groups.keys.n != self.rows):
            raise ValueError("each row needs a part and a group")
        self.addresses = zeros(len(self.sources), "uintp")
        for k, source in enumerate(self.sources):
            self.addresses[k] = <size_t><void*>source
        self.group_count = 1 if groups is None else groups.ranks.count
        count = parts * self.series * self.group_count
        self.totals = <Total*>self.zeroed(count * sizeof(Total))
        for k in range(count):
            self.totals[k].product.significand = 1
        self.series_per_task = max(8, TASK_VALUES * parts // (self.rows + 1))
        self.tasks = parts * ceil_div(self.series, self.series_per_task) if count else 0
        self.cost = (
            self.rows * self.series * (len(self.sources) + (0 if groups is None else 3)) // 2)

    def result(self):
        """Return the sum and the count of rows of each fit, in shape (groups × series, 2)."""
        cdef double[:, ::1] out = zeros((self.group_count * self.series, 2))
        cdef const Total* total = self.totals
        cdef Py_ssize_t series, group
        with nogil:
            for _ in range(self.parts):
                for series in range(self.series):
                    for group in range(self.group_count):
                        out[group * self.series + series, 0] += log_of(total.product)
                        out[group * self.series + series, 1] += total.rows
                        total += 1
        return out.base

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Multiply one part's sigmas into the totals of a range of series."""
        cdef Py_ssize_t part = task % self.parts, first = task // self.parts * self.series_per_task
        cdef Py_ssize_t rows_per_task = ceil_div(self.rows, self.parts)
        cdef Py_ssize_t start = part * rows_per_task, n, series
        cdef Py_ssize_t stop = min(start + rows_per_task, self.rows)
        cdef int64_t[BLOCK] groups
        cdef Total* totals
        cdef Sigmas s
        while start < stop:
            n = min(stop - start, <Py_ssize_t>BLOCK)
            if self.groups is not None:
                self.groups.index_range(start, n, groups)
            for series in range(first, min(first + self.series_per_task, self.series)):
                self.read(&s, series, start, n)
                totals = self.totals + (part * self.series + series) * self.group_count
                if self.groups is None:
                    add_block(totals, &s, n)
                else:
                    add_to_groups(totals, groups, &s, n, self.group_count > CACHED_GROUPS)
            start += n
            if (start - part * rows_per_task) % TASK_VALUES == 0 and self.is_stopped():
                break
        return 0

    cdef void read(self, Sigmas* s, Py_ssize_t series, Py_ssize_t start,
                   Py_ssize_t n) noexcept nogil:
        """Read n sigmas of one series, with 1 for each row that any column leaves out."""
        cdef ColumnView column
        cdef Py_ssize_t j
        read_sigmas(s, column_of_fit(<Source><void*>self.addresses[0], series), start, n)
        for j in range(1, self.addresses.shape[0]):
            column = column_of_fit(<Source><void*>self.addresses[j], series)
            leave_out_missing(s, &column, start, n)
        replace_left_out(s, n)


cdef void add_to_groups(Total* totals, const int64_t* groups, const Sigmas* s, Py_ssize_t n,
                        bint are_many) noexcept nogil:
    """Multiply each row's sigma into its group's total.

    A row of group -1 has no key, and is left out.
    """
    cdef const double* sigmas = s.values
    cdef bint is_screened = s.is_screened
    cdef Total* total
    cdef int64_t differences = 0
    cdef Py_ssize_t i
    for i in range(n):
        differences |= groups[i] ^ groups[0]
    if differences == 0 and groups[0] >= 0:
        add_block(totals + groups[0], s, n)
        return
    for i in range(n):
        if are_many:
            fr_prefetch(totals + max(groups[min(i + LOOK_AHEAD, n - 1)], 0))
        if groups[i] >= 0:
            total = totals + groups[i]
            fr_multiply(&total.product, sigmas[i])
            total.rows += not is_screened or s.is_used[i] != 0


@cython.final
cdef class SharedLogSigmasJob(Job):
    """Sums ln(sigma) for series that share their sigmas and lie side by side in memory.

    y has shape (series, rows). `logs` has shape (rows,), and holds ln(sigma), or NaN for a row that
    all the series leave out.
    """

    cdef Source y
    cdef const double[::1] logs
    cdef double[:, ::1] totals

    def __cinit__(self, Source y not None, const double[::1] logs not None):
        if check_sources([None, y], 2) != logs.shape[0]:
            raise ValueError("each row needs a logarithm")
        cdef Py_ssize_t series = y.values.shape[0]
        self.y, self.logs, self.totals = y, logs, zeros((series, 2))
        self.tasks, self.cost = ceil_div(series, WIDTH), series * logs.shape[0] // 2

    def result(self):
        """Return the sum and the count of rows of each series, in shape (series, 2)."""
        return self.totals.base

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Sum the logarithms of up to WIDTH series, over the rows in which each is present."""
        cdef Py_ssize_t first = task * WIDTH, row, i
        cdef Py_ssize_t n = min(self.totals.shape[0] - first, <Py_ssize_t>WIDTH)
        cdef double[WIDTH] sums, counts, is_used, hi, lo
        cdef double[2 * WIDTH] raw
        cdef const double* values
        cdef ColumnView column, ahead
        cdef double term
        for i in range(n):
            sums[i] = counts[i] = 0
        for row in range(self.logs.shape[0]):
            term, column = self.logs[row], column_of_fit(self.y, row)
            values = read_column(&column, first, n, False, hi, lo, <char*>raw).hi
            ahead = column_of_fit(self.y, min(row + ROWS_AHEAD, self.logs.shape[0] - 1))
            for i in range(0, n, 8):  # The rows lie too far apart for the hardware prefetcher.
                fr_prefetch(row_address(&ahead, first + i))
            if term != term:
                continue
            for i in range(n):  # This is a loop of its own, or compilers would not vectorise it.
                is_used[i] = 1.0 if values[i] == values[i] else 0.0
            for i in range(n):
                sums[i], counts[i] = sums[i] + term * is_used[i], counts[i] + is_used[i]
            if row % 4096 == 4095 and self.is_stopped():
                break
        for i in range(n):
            self.totals[first + i, 0], self.totals[first + i, 1] = sums[i], counts[i]
        return 0
