# Which rows each window holds, for windows of every kind. Rows are numbered group by group.
#
# This is van Herk's method. A group is cut into blocks at every multiple of the window's length. So
# a window is some older rows, from before its block, and then its own block's rows so far.
#
# The older rows are cut into chunks, and a batch is consecutive windows that start in one chunk.
# All the rows between that chunk and the batch's first row are in each of its windows, and are
# their shared interior. Windows that expand or decay have one block, and no older rows.
#
#     older rows                     the batch's own block
#     | chunk | chunk | chunk | earlier batches | this batch |
#         ^   |---------- interior -------------|     ^
#         a window starts here                        and ends here
cimport cython
from libc.math cimport exp2, fmod, ldexp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from ..arith.double_double cimport DD, dd, dd_less, two_sum
from ..arith.integers cimport ceil_div
from ..arith.ordinals cimport ordinal
from ..read.key_indexer cimport segment_holding
from ..simd.kernels cimport fr_from_bits, fr_prefetch

from numpy import empty


cdef inline double factor_at(double age) noexcept nogil:
    """Return the decay factor of a row that is `age` half-lives later than its batch's first.

    Making later rows heavier has the same effect as ageing all the rows before them.
    """
    return exp2(age) * ldexp(1, -MAX_BATCH_HALFLIVES)


@cython.final
cdef class WindowSpec:
    """Describes the windows: of a number of rows, of a span of time, expanding, or decaying."""

    def __cinit__(self, times, length, double halflife):
        """Take the rows' times, and a length or a half-life or neither.

        `times` is None, to count rows, or has shape (rows,) and is int64 or float64 in the
        segments' order. A length of 0 means that no row ever leaves the window.
        """
        cdef Py_ssize_t i
        if not (length >= 0 and halflife >= 0) or (length and halflife):
            raise ValueError("a window has a length, a half-life or neither")
        self.frame.halflife, self.times = halflife, -1 if times is None else len(times)
        if self.times > 0 and times.dtype.kind == "f":
            self.numbers, self.frame.span = times, length
            self.frame.numbers = &self.numbers[0]
        elif self.times > 0:
            self.ticks, self.frame.length = times, length
            self.frame.ticks = &self.ticks[0]
        elif times is None:
            self.frame.length, self.frame.factors = length, self.factors
        if halflife and times is None:
            for i in range(MAX_WINDOWS):
                self.factors[i] = factor_at(min(i / halflife, <double>MAX_BATCH_HALFLIVES))


cdef inline bint is_within(const WindowFrame* r, Py_ssize_t early, Py_ssize_t late, uint64_t length,
                           DD span) noexcept nogil:
    """Return, exactly, whether two rows are less than `length` ticks, or `span` numbers, apart."""
    if r.ticks != NULL:
        return <uint64_t>r.ticks[late] - <uint64_t>r.ticks[early] < length
    cdef double difference = r.numbers[late] - r.numbers[early]
    if difference != span.hi:
        return difference < span.hi
    return dd_less(two_sum(r.numbers[late], -r.numbers[early]), span)


cdef inline bint is_outside_window(const WindowFrame* r, Py_ssize_t early,
                                   Py_ssize_t late) noexcept nogil:
    """Return whether row `early` is too old for the timed window that ends at row `late`."""
    return not is_within(r, early, late, r.length, dd(r.span, 0))


cdef inline bint counts_rows(const WindowFrame* r) noexcept nogil:
    """Return whether windows are measured in rows, and not by time."""
    return r.ticks == NULL and r.numbers == NULL


cdef inline Py_ssize_t advance_start(const WindowFrame* r, Py_ssize_t start, Py_ssize_t stop,
                                     Py_ssize_t row) noexcept nogil:
    """Return the first row of the window that ends at `row`, from `start` to `stop` at most."""
    if counts_rows(r):
        return min(max(start, row + 1 - <Py_ssize_t>r.length), stop)
    while start < stop and is_outside_window(r, start, row):
        start += 1
    return start


cdef Py_ssize_t window_start(const WindowCursor* cursor, Py_ssize_t row) noexcept nogil:
    """Return the first row of the window that ends at `row`, by a backward search."""
    cdef Py_ssize_t start = row
    if counts_rows(cursor.frame):
        return advance_start(cursor.frame, cursor.bounds[0], row, row)
    while start > cursor.bounds[0] and not is_outside_window(cursor.frame, start - 1, row):
        start -= 1
    return start


cdef Py_ssize_t first_beyond(const WindowFrame* r, Py_ssize_t row, Py_ssize_t near, Py_ssize_t stop,
                             uint64_t length, DD span) noexcept nogil:
    """Return the first row after `near` that is too far from `row`, or else `stop`."""
    cdef Py_ssize_t step = 1
    while near + step < stop and is_within(r, row, near + step, length, span):
        near, step = near + step, 2 * step
    while step > 1:
        step //= 2
        near += step * (near + step < stop and is_within(r, row, near + step, length, span))
    return near + 1


cdef Py_ssize_t block_stop(const WindowCursor* cursor, Py_ssize_t row) noexcept nogil:
    """Return the row after the last of the van Herk block that holds `row`."""
    cdef const WindowFrame* r = cursor.frame
    cdef Py_ssize_t stop = cursor.bounds[1]
    cdef uint64_t length = 0
    cdef DD span = dd(0, 0)
    if not (r.length or r.span):
        return stop
    if counts_rows(r):
        return min(row + <Py_ssize_t>(r.length - (row - cursor.bounds[0]) % r.length), stop)
    if r.ticks != NULL:
        length = r.length - (<uint64_t>r.ticks[row] ^ <uint64_t>1 << 63) % r.length
    else:
        span.hi = fmod(r.numbers[row], r.span)
        span = two_sum(r.span if span.hi >= 0 else 0, -span.hi)
    return first_beyond(r, row, row, stop, length, span)


cdef void start_cursor(WindowCursor* cursor, const WindowFrame* frame, const int64_t* bounds,
                       Py_ssize_t groups, Py_ssize_t row) noexcept nogil:
    """Put a cursor at the first row of the van Herk block that holds `row`."""
    bounds += segment_holding(bounds, groups, row)
    cursor.frame, cursor.bounds = frame, bounds
    cursor.row = cursor.start = bounds[0]
    if frame.length or frame.span:
        cursor.row = window_start(cursor, row)
        if block_stop(cursor, cursor.row) <= row:
            cursor.row = block_stop(cursor, cursor.row)
        cursor.start = window_start(cursor, cursor.row)
    cursor.block_stop = cursor.row


cdef void start_block(WindowCursor* cursor) noexcept nogil:
    """Begin the block at the cursor's row, and cut its older rows into chunks."""
    while cursor.row == cursor.bounds[1]:
        cursor.bounds, cursor.start = cursor.bounds + 1, cursor.row
    cursor.block_first, cursor.block_stop = cursor.row, block_stop(cursor, cursor.row)
    cursor.oldest = cursor.start = advance_start(cursor.frame, cursor.start, cursor.row, cursor.row)
    cursor.chunk_rows, cursor.chunks = max(cursor.row - cursor.oldest, 1), 1
    if cursor.chunk_rows > OLDER_CHUNK_ROWS:
        cursor.chunk_rows = ceil_div(cursor.chunk_rows,
                                     ceil_div(cursor.chunk_rows, OLDER_CHUNK_ROWS))
        cursor.chunks = ceil_div(cursor.row - cursor.oldest, cursor.chunk_rows)


cdef Py_ssize_t rows_in_decaying_batch(const WindowFrame* r, Py_ssize_t first,
                                       Py_ssize_t most) noexcept nogil:
    """Return how many of `most` rows from `first` on lie within MAX_BATCH_HALFLIVES of it."""
    cdef Py_ssize_t count = 1, step = 1
    if counts_rows(r):
        return <Py_ssize_t>min(MAX_BATCH_HALFLIVES * r.halflife + 1, <double>most)
    while (count + step <= most
           and age_between(r, first, first + count + step - 1) <= MAX_BATCH_HALFLIVES):
        count, step = count + step, 2 * step
    while step > 1:
        step //= 2
        count += step * (count + step <= most
                         and age_between(r, first, first + count + step - 1) <= MAX_BATCH_HALFLIVES)
    return count


cdef void set_factors(const WindowFrame* r, Py_ssize_t first, Py_ssize_t count,
                      double* factors) noexcept nogil:
    """Write the decay factors of the `count` rows of a batch."""
    cdef Py_ssize_t i
    if counts_rows(r):
        memcpy(factors, r.factors, count * sizeof(double))
    else:
        for i in range(count):
            factors[i] = factor_at(age_between(r, first, first + i))


cdef void set_older_counts(const WindowFrame* r, Py_ssize_t start, Py_ssize_t stop,
                           Py_ssize_t first, Py_ssize_t most, int32_t* older_count) noexcept nogil:
    """Write how many of the rows from `start` up to `stop` each of `most` timed windows holds.

    The first window ends at row `first` and begins at `start`. The two sequences of times are
    merged with no branch, which would be unpredictable, and from both ends at once, since each step
    waits for the one before.
    """
    cdef Py_ssize_t low = 0, high = most - 1, end = stop - 1
    cdef bint is_out, is_in
    while low < high and start < end:
        is_out = is_outside_window(r, start, first + low)
        is_in = not is_outside_window(r, end, first + high)
        older_count[low], older_count[high] = <int32_t>(stop - start), <int32_t>(stop - 1 - end)
        start, low = start + is_out, low + 1 - is_out
        end, high = end - is_in, high - 1 + is_in
    for low in range(low, high + 1):
        start = advance_start(r, start, stop, first + low)
        older_count[low] = <int32_t>(stop - start)


cdef Py_ssize_t windows_holding(const WindowFrame* r, Py_ssize_t row, Py_ssize_t first,
                                Py_ssize_t stop) noexcept nogil:
    """Return how many of the windows that end from `first` up to `stop` hold `row`.

    The first must.
    """
    if counts_rows(r):
        return min(row + <Py_ssize_t>r.length, stop) - first
    return first_beyond(r, row, first, stop, r.length, dd(r.span, 0)) - first


cdef void next_batch(WindowCursor* cursor, WindowBatch* batch, int32_t* older_count,
                     double* factors) noexcept nogil:
    """Write the next batch, and advance the cursor past it.

    For each of its windows, also write the number of older rows or, with decay, the decay factor.
    Where no row leaves a window, either array may be NULL.
    """
    cdef WindowFrame r = cursor.frame[0]
    if cursor.row == cursor.block_stop:
        start_block(cursor)
    cdef Py_ssize_t first = cursor.row, block_first = cursor.block_first, i
    cdef Py_ssize_t start = advance_start(&r, cursor.start, block_first, first)
    cdef Py_ssize_t chunk = (0 if cursor.chunks == 1
                             else (start - cursor.oldest) // cursor.chunk_rows)
    cdef Py_ssize_t stop = min(cursor.oldest + (chunk + 1) * cursor.chunk_rows, block_first)
    cdef Py_ssize_t count = min(cursor.block_stop - first, <Py_ssize_t>MAX_WINDOWS)
    batch.first, batch.older_stop, batch.older_count, batch.chunk = first, stop, stop - start, chunk
    cdef size_t times = <size_t>r.ticks | <size_t>r.numbers
    if times and (older_count != NULL or factors != NULL):
        for i in range(0, count, 8):  # for the galloping searches
            fr_prefetch(<void*>(times + 8 * (first + MAX_WINDOWS + i)))
    if stop < block_first:
        count = windows_holding(&r, stop - 1, first, first + count)
    if r.halflife:
        count = rows_in_decaying_batch(&r, first, count)
        if factors != NULL:
            set_factors(&r, first, count, factors)
    elif older_count == NULL:
        pass
    elif counts_rows(&r):
        for i in range(count):
            older_count[i] = <int32_t>max(batch.older_count - i, 0)
    else:
        set_older_counts(&r, start, stop, first, count, older_count)
        start = stop - older_count[count - 1]
    batch.count, cursor.row, cursor.start = count, first + count, start


def merge_ends(const int64_t[::1] times not None, const int64_t[::1] ends not None,
               const int64_t[::1] bounds not None, bint is_float, bint is_after_ties):
    """Merge the rows' times with the times at which their windows end, within each group.

    Both ascend within each group, and are int64 or the bits of float64. `bounds` delimits the
    groups. It returns the merged times, a row at or near each of them, whether each is an end, and
    the place of each end among them.
    """
    cdef Py_ssize_t rows = times.shape[0], group, stop, end = 0, row = 0
    cdef int64_t time, limit
    cdef bint is_row
    if not rows == ends.shape[0] == bounds[bounds.shape[0] - 1]:
        raise ValueError("each row needs a time and an end")
    outputs = empty(2 * rows, "i8"), empty(2 * rows, "i8"), empty(2 * rows, "u1"), empty(rows, "i8")
    cdef int64_t[::1] merged = outputs[0], sources = outputs[1], places = outputs[3]
    cdef uint8_t[::1] is_end = outputs[2]
    with nogil:
        for group in range(bounds.shape[0] - 1):
            stop = bounds[group + 1]
            while row < stop and end < stop:  # It has no branch, which would be unpredictable.
                time, limit = times[row], ends[end]
                if is_float:
                    time, limit = ordinal(fr_from_bits(time)), ordinal(fr_from_bits(limit))
                is_row = (time < limit) | (is_after_ties & (time == limit))
                merged[row + end] = ends[end] ^ ((ends[end] ^ times[row]) & -<int64_t>is_row)
                sources[row + end], is_end[row + end], places[end] = row, not is_row, row + end
                row, end = row + is_row, end + 1 - is_row
            for row in range(row, stop):
                merged[row + stop], sources[row + stop], is_end[row + stop] = times[row], row, False
            for end in range(end, stop):
                merged[stop + end], sources[stop + end], is_end[stop + end] = ends[end], end, True
                places[end] = stop + end
            row = end = stop
    return outputs
