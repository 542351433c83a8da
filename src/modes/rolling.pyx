# Fitting a line to each trailing window of a fixed number of rows, by van Herk's method.
#
# The rows are cut into chunks. The windows that end in one chunk share an interior of whole chunks,
# which is merged from those chunks' moments. The kernel in simd/roll.h adds the older and the newer
# rows of each window. A short window is one chunk long and has no interior. Chunks start at fixed
# rows, so tasks may be cut anywhere between them without changing a bit.
#
# windows/ serves every other model and kind of window.
cimport cython
from libc.math cimport NAN
from libc.stdint cimport uint64_t
from libc.string cimport memset

from ..arith.double_double cimport DD, dd, dd_add, dd_mul, two_sum
from ..arith.integers cimport ceil_div, round_up
from ..arith.moments cimport Marginal, Moments, clear_moments, is_constant, merge, moments_doubles
from ..line.accumulate cimport CHUNK_ROWS, accumulate
from ..line.panel cimport needs_retry, set_field
from ..line.store cimport LineColumns, column_to_prefetch, columns_at
from ..read.columns cimport copy_or_zero, row_address, shift_for
from ..read.rows cimport (
    BUFFERS_PER_ROW, Inputs, Reader, init_reader, read_rows, rows_in_safe_range, take_row_buffers,
)
from ..runtime.scratch cimport SCRATCH_PADDING, take_scratch
from ..simd.kernels cimport (
    FR_COLUMNS, FR_D, FR_DD, FR_DE, FR_E, FR_EE, FR_FAULTS, FR_LEFT_TO_RETRY, FR_MAX_LANES, FR_N,
    FR_PANEL_FIELDS, FR_PITCH, FR_SUFFIX_VECTORS, FR_TAG, FR_W, FR_X, FR_X_MEAN_LO, FR_Y, Rows,
    Rules, Windows, fr_fault_of, fr_from_bits, fr_in_safe_range, fr_to_bits, simd,
)
from .grid cimport GridJob

cdef enum:
    MAX_CHUNK_ROWS = 512
    LANE_ROWS = 128  # short chunks go to the kernel this many rows at a time in each lane
    ROLLING_COST = 12


# The moments of the last `length` chunks, by van Herk's method. Before `position`, the ring holds
# single chunks, whose total is `prefix`. From there on, it holds suffix totals of the `length`
# chunks before those.
cdef struct SlidingMoments:
    Moments* ring  # NULL if no chunk ever leaves the window
    Py_ssize_t length, position
    Moments prefix


cdef void reset_sliding(SlidingMoments* sliding, Py_ssize_t first_chunk) noexcept nogil:
    """Empty the sliding moments, so that the next chunk to be added is `first_chunk`."""
    clear_moments(&sliding.prefix)
    if sliding.ring != NULL:
        sliding.position = first_chunk % sliding.length
        memset(sliding.ring, 0, sliding.length * sizeof(Moments))


cdef void slide(SlidingMoments* sliding, const Moments* chunk) noexcept nogil:
    """Add the next chunk's moments, and drop the oldest chunk's."""
    cdef Py_ssize_t k
    merge(&sliding.prefix, chunk)
    if sliding.ring == NULL:
        return
    sliding.ring[sliding.position] = chunk[0]
    sliding.position += 1
    if sliding.position == sliding.length:
        for k in range(sliding.length - 1, 0, -1):
            merge(&sliding.ring[k - 1], &sliding.ring[k])
        sliding.position = 0
        clear_moments(&sliding.prefix)


cdef inline Moments sliding_total(const SlidingMoments* sliding) noexcept nogil:
    """Return the moments of the last `length` chunks."""
    cdef Moments total = sliding.prefix
    if sliding.ring != NULL:
        merge(&total, &sliding.ring[sliding.position])
    return total


cdef inline bint marginal_in_safe_range(const Marginal* marginal, DD squares) noexcept nogil:
    """Return whether a variable with this range and sum of squares can be used in a vector lane."""
    return (marginal.exponent == 0 and (squares.hi > 2.0 ** -470 or is_constant(marginal))
            and fr_in_safe_range(max(-marginal.low.hi, marginal.high.hi)))


cdef bint set_interior(const Moments* m, const Inputs* inputs, const Rules* rules,
                       double* panel) noexcept nogil:
    """Write an interior as a panel's first fit, and return True if a shift has a low half.

    One that is outside the safe range gets a NaN sum, so that its windows are retried.
    """
    cdef DD x = shift_for(&m.x, &inputs.x, rules.has_intercept)
    cdef DD y = shift_for(&m.y, &inputs.y, rules.has_intercept)
    cdef DD dx = dd_add(two_sum(m.x.base - x.hi, -x.lo), m.x.rest)
    cdef DD dy = dd_add(two_sum(m.y.base - y.hi, -y.lo), m.y.rest)
    cdef DD d = dd_mul(m.weight, dx), e = dd_mul(m.weight, dy)
    set_field(panel, FR_X, x)
    set_field(panel, FR_Y, y)
    set_field(panel, FR_W, m.weight)
    set_field(panel, FR_D, d)
    set_field(panel, FR_E, e)
    set_field(panel, FR_DD, dd_add(m.sxx, dd_mul(d, dx)))
    set_field(panel, FR_DE, dd_add(m.sxy, dd_mul(d, dy)))
    set_field(panel, FR_EE, dd_add(m.syy, dd_mul(e, dy)))
    panel[FR_N * FR_PITCH] = <double>m.n
    panel[FR_FAULTS * FR_PITCH] = fr_fault_of(m.row_flags, rules.omits_missing)
    if not (m.weight_exponent == 0 and fr_in_safe_range(m.weight.hi)
            and marginal_in_safe_range(&m.x, m.sxx) and marginal_in_safe_range(&m.y, m.syy)):
        set_field(panel, FR_DD, dd(NAN, 0))
    return x.lo != 0 or y.lo != 0


# One thread's scratch memory for a RollingJob.
cdef struct RollSpace:
    Inputs inputs
    Reader reader
    SlidingMoments sliding
    Rows staged, older, newer
    Moments[FR_MAX_LANES] interiors
    double* panel
    double* suffixes
    double* solved
    int row_flags


cdef inline double* into_lanes(const double* values, Py_ssize_t step, Py_ssize_t length,
                               double* out) noexcept nogil:
    """Interleave `length` values for each lane, whose starts are `step` apart. NULL stays NULL."""
    if values == NULL:
        return NULL
    simd.transpose(values, step, simd.lanes, length, out, simd.lanes)
    return out


cdef inline Rows rows_from(const Rows* rows, Py_ssize_t start) noexcept nogil:
    """Return the same rows, with every array advanced by `start`."""
    cdef Rows later = rows[0]
    later.x, later.y = rows.x + start, rows.y + start
    if rows.w != NULL:
        later.w, later.faults = rows.w + start, rows.faults + start
    if rows.x_lo != NULL:
        later.x_lo += start
    if rows.y_lo != NULL:
        later.y_lo += start
    return later


cdef inline double* pad_with_zeros(const double* line, Py_ssize_t n, Py_ssize_t skip,
                                   Py_ssize_t total, double* out) noexcept nogil:
    """Write `total` zeros to `out`, but with line[:n] from index `skip` on, and return `out`.

    If `line` is NULL, those n values are already in place.
    """
    memset(out, 0, skip * sizeof(double))
    if line != NULL:
        copy_or_zero(line, n, out + skip)
    memset(out + skip + n, 0, (total - skip - n) * sizeof(double))
    return out


@cython.final
cdef class RollingJob(GridJob):
    """Fits the window that ends at each row of each series, into a store of series * rows lines.

    The kernel takes a span of rows at a time, which has `lane_rows` for each vector lane.
    """

    cdef Py_ssize_t window, chunk, older_rows, interior_chunks, ring_chunks, lane_rows, span
    cdef Py_ssize_t task_rows, tasks_per_series, series_per_task, capacity, pitch

    def __cinit__(self, x, y, weights, store, Py_ssize_t window, Py_ssize_t threads):
        """Plan the chunks and the tasks, for a `window` of so many rows."""
        self.store.check_size(self.fits * self.rows, True)
        if window < 1:
            raise ValueError("a window has at least one row")
        self.window, self.chunk = window, window // ceil_div(window, MAX_CHUNK_ROWS)
        self.interior_chunks = window // self.chunk - 1
        self.older_rows = self.chunk + window % self.chunk
        if self.interior_chunks <= self.rows // self.chunk + simd.lanes:
            self.ring_chunks = self.interior_chunks
        self.lane_rows = self.chunk * max(1, min(<Py_ssize_t>LANE_ROWS,
                                                 ceil_div(self.rows, simd.lanes)) // self.chunk)
        self.span = simd.lanes * self.lane_rows

        # A task first reads the window before it, so it should be several windows long.
        cdef Py_ssize_t rows_per_thread = ceil_div(self.rows,
                                                   ceil_div(max(threads, 1), max(self.fits, 1)))
        cdef Py_ssize_t wanted = min(rows_per_thread // 4, 1 << 20) if self.fits == 1 else 0
        wanted = max(wanted, 16384, 4 * min(window, self.rows))
        self.task_rows = round_up(max(1, min(wanted, rows_per_thread)), self.span)
        self.tasks_per_series = ceil_div(self.rows, self.task_rows)
        self.series_per_task = max(1, min(2 * CHUNK_ROWS // self.task_rows, self.fits // threads))
        self.tasks = self.tasks_per_series * ceil_div(self.fits, self.series_per_task)
        self.cost = ROLLING_COST * self.rows * self.fits

        self.capacity = simd.lanes * (self.lane_rows + self.chunk)
        self.pitch = round_up(self.span, 8) + 8
        self.scratch_doubles = ((BUFFERS_PER_ROW + 18) * self.capacity + FR_PANEL_FIELDS * FR_PITCH
                                + self.suffix_doubles() + FR_COLUMNS * self.pitch
                                + self.ring_chunks * moments_doubles() + 23 * SCRATCH_PADDING)

    cdef inline Py_ssize_t suffix_doubles(self) noexcept nogil:
        """Return how many doubles one chunk's suffix sums need, in lanes or as moments."""
        return self.chunk * max(<Py_ssize_t>FR_SUFFIX_VECTORS * simd.lanes, moments_doubles())

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Fit the windows that end in one range of rows, for a range of series."""
        cdef RollSpace space
        cdef Py_ssize_t start = task % self.tasks_per_series * self.task_rows, series
        cdef Py_ssize_t first = task // self.tasks_per_series * self.series_per_task
        init_reader(&space.reader, take_scratch(&scratch, BUFFERS_PER_ROW * self.capacity),
                    self.capacity)
        take_row_buffers(&space.staged, &scratch, self.capacity)
        take_row_buffers(&space.older, &scratch, self.capacity)
        take_row_buffers(&space.newer, &scratch, self.capacity)
        space.panel = take_scratch(&scratch, FR_PANEL_FIELDS * FR_PITCH)
        space.suffixes = take_scratch(&scratch, self.suffix_doubles())
        space.solved = take_scratch(&scratch, FR_COLUMNS * self.pitch)
        self.clear_low_halves(&space)
        space.sliding.ring = <Moments*>scratch if self.ring_chunks else NULL
        space.sliding.length, space.row_flags = self.ring_chunks, 0
        for series in range(first, min(first + self.series_per_task, self.fits)):
            space.inputs = self.inputs_of_fit(series)
            self.roll_series(series, start, min(start + self.task_rows, self.rows), &space)
        return space.row_flags

    cdef void roll_series(self, Py_ssize_t series, Py_ssize_t start, Py_ssize_t stop,
                          RollSpace* space) noexcept nogil:
        """Fit the windows of one series that end at the rows from `start` up to `stop`."""
        cdef Py_ssize_t chunk, first_chunk = max(0, start // self.chunk - self.interior_chunks), k
        cdef Windows windows
        cdef int result_flags
        reset_sliding(&space.sliding, first_chunk)
        for chunk in range(first_chunk, start // self.chunk):
            if self.is_stopped():
                return
            self.push_chunk(chunk * self.chunk, space)
        while start < stop and not self.is_stopped():
            self.read_windows(start, space, &windows)
            for k in range(FR_TAG):
                windows.upcoming[k] = (column_to_prefetch(&self.store.lines, k) + series * self.rows
                                       + start)
            windows.upcoming[FR_TAG] = row_address(&space.inputs.x, start + self.span)
            windows.upcoming[FR_TAG + 1] = row_address(&space.inputs.y, start + self.span)
            result_flags = simd.roll(&windows, &self.store.rules, space.suffixes, space.solved,
                                     self.pitch)
            if result_flags & FR_LEFT_TO_RETRY:
                for k in range(self.span // self.chunk):
                    self.roll_by_merging(start, k * self.chunk, space)
            self.put_span(series * self.rows + start, min(self.span, stop - start),
                          FR_COLUMNS if result_flags else FR_X_MEAN_LO, space)
            if result_flags:
                self.clear_low_halves(space)
            start += self.span

    cdef inline Moments moments_of(self, Py_ssize_t start, Py_ssize_t stop,
                                   RollSpace* space) noexcept nogil:
        """Return the moments of the rows from `start` up to `stop`, clipped to the series."""
        cdef Moments moments
        accumulate(&space.inputs, max(start, 0), min(stop, self.rows), &space.reader, &moments)
        return moments

    cdef void push_chunk(self, Py_ssize_t start, RollSpace* space) noexcept nogil:
        """Add the chunk that begins at row `start` to the sliding moments."""
        cdef Moments moments = self.moments_of(start, start + self.chunk, space)
        slide(&space.sliding, &moments)

    cdef void read_windows(self, Py_ssize_t start, RollSpace* space,
                           Windows* windows) noexcept nogil:
        """Give the kernel the older rows, interiors and newer rows of the span at `start`."""
        cdef bint must_stage = False
        cdef int lane
        windows.chunks, windows.interior = self.lane_rows // self.chunk, NULL
        if self.interior_chunks == 0:
            windows.older = self.read_lanes(start - self.chunk, self.lane_rows + self.chunk, False,
                                            &space.older, space)
            windows.newer = rows_from(&windows.older, self.chunk * simd.lanes)
        else:
            windows.interior = space.panel
            for lane in range(simd.lanes):
                space.interiors[lane] = sliding_total(&space.sliding)
                must_stage |= set_interior(&space.interiors[lane], &space.inputs, &self.store.rules,
                                           space.panel + lane)
                self.push_chunk(start + lane * self.chunk, space)
            windows.newer = self.read_lanes(start, self.chunk, must_stage, &space.newer, space)
            windows.older = self.read_lanes(start - self.window, self.older_rows,
                                            windows.newer.w != NULL, &space.older, space)
            if windows.older.w != NULL and windows.newer.w == NULL:
                windows.newer = self.read_lanes(start, self.chunk, True, &space.newer, space)
        windows.older.n, windows.newer.n = self.older_rows, self.chunk

    cdef Rows read_lanes(self, Py_ssize_t start, Py_ssize_t length, bint must_stage,
                         const Rows* out, RollSpace* space) noexcept nogil:
        """Read and interleave `length` rows for each lane, staging them if need be.

        Rows before the series' first or past its last get the weight 0.
        """
        cdef Py_ssize_t total = self.span - self.lane_rows + length
        cdef Py_ssize_t skip = min(max(-start, 0), total)
        cdef Py_ssize_t n = max(0, min(start + total, self.rows) - max(start, 0))
        cdef Rows* read = &space.reader.rows
        cdef Rows rows, target
        read.x_lo = read.y_lo = NULL
        if n:
            read_rows(&space.inputs, start + skip, n, False, &space.reader)
        rows, rows.faults = read[0], NULL
        if must_stage or n < total or not rows_in_safe_range(read):
            target = rows_from(&space.staged, skip)
            if n:
                space.row_flags |= simd.stage(read, self.store.rules.omits_missing, &target)
            rows.x = pad_with_zeros(NULL, n, skip, total, space.staged.x)
            rows.y = pad_with_zeros(NULL, n, skip, total, space.staged.y)
            rows.w = pad_with_zeros(NULL, n, skip, total, space.staged.w)
            rows.faults = pad_with_zeros(NULL, n, skip, total, space.staged.faults)
            if read.x_lo != NULL:
                rows.x_lo = pad_with_zeros(read.x_lo, n, skip, total, space.staged.x_lo)
            if read.y_lo != NULL:
                rows.y_lo = pad_with_zeros(read.y_lo, n, skip, total, space.staged.y_lo)
        rows.x = into_lanes(rows.x, self.lane_rows, length, out.x)
        rows.y = into_lanes(rows.y, self.lane_rows, length, out.y)
        rows.w = into_lanes(rows.w, self.lane_rows, length, out.w)
        rows.faults = into_lanes(rows.faults, self.lane_rows, length, out.faults)
        rows.x_lo = into_lanes(rows.x_lo, self.lane_rows, length, out.x_lo)
        rows.y_lo = into_lanes(rows.y_lo, self.lane_rows, length, out.y_lo)
        return rows

    cdef void roll_by_merging(self, Py_ssize_t span_start, Py_ssize_t offset,
                              RollSpace* space) noexcept nogil:
        """Solve the windows of a chunk that the kernel left, by merging moments row by row."""
        cdef Py_ssize_t lane = offset // self.lane_rows, count = self.chunk, j
        cdef Py_ssize_t newer = span_start + offset, older = newer - self.window
        cdef LineColumns solved = columns_at(
            space.solved + offset % self.lane_rows * simd.lanes + lane, self.pitch)
        cdef Moments* suffixes = <Moments*>space.suffixes
        cdef Moments total, part
        while count and not needs_retry(solved.column[FR_TAG][(count - 1) * simd.lanes]):
            count -= 1
        if count == 0:
            return
        total = self.moments_of(older + self.chunk, older + self.older_rows, space)
        if self.interior_chunks:
            merge(&total, &space.interiors[lane])
        for j in range(self.chunk - 1, -1, -1):
            suffixes[j] = total
            if self.older_rows:
                part = self.moments_of(older + j, older + j + 1, space)
                merge(&total, &part)
        clear_moments(&total)
        for j in range(count):
            part = self.moments_of(newer + j, newer + j + 1, space)
            merge(&total, &part)
            if needs_retry(solved.column[FR_TAG][j * simd.lanes]):
                merge(&suffixes[j], &total)
                self.store.put_moments(&suffixes[j], &solved, j * simd.lanes)

    cdef inline void clear_low_halves(self, RollSpace* space) noexcept nogil:
        """Zero the low halves of the results, as the kernel expects to find them."""
        copy_or_zero(NULL, (FR_COLUMNS - FR_X_MEAN_LO) * self.pitch,
                     space.solved + FR_X_MEAN_LO * self.pitch)

    cdef void put_span(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t columns,
                       RollSpace* space) noexcept nogil:
        """Copy `count` results from the lanes to the store, in its first `columns` columns."""
        cdef double* tags = space.solved + FR_TAG * self.pitch
        cdef uint64_t default_tag = self.store.lines.default_tag, differences = 0
        cdef double* column
        cdef Py_ssize_t c, i
        for i in range(self.span):
            differences |= fr_to_bits(tags[i]) ^ default_tag
        if differences:
            for i in range(self.span):
                tags[i] = fr_from_bits(fr_to_bits(tags[i]) ^ default_tag)
        for c in range(columns):
            column = self.store.lines.column[c]
            if ((c != FR_TAG or differences)
                    and self.store.needs_values(c, space.solved + c * self.pitch, self.span)):
                simd.transpose(space.solved + c * self.pitch, simd.lanes, self.lane_rows,
                               simd.lanes, column + first if count == self.span else space.staged.x,
                               self.lane_rows)
                if count < self.span:
                    copy_or_zero(space.staged.x, count, column + first)
