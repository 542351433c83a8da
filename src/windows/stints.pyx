# Which rows each window holds, for windows of every kind. Rows are numbered group by group.
#
# A group is cut into laps, at every multiple of the window's length. So a window is some older
# rows, from before its lap, and then its lap's rows so far. The older rows are cut into pieces, and
# a stint is consecutive windows that start in one piece. All that lies between that piece and the
# stint is in each of them: their middle. Windows that expand or decay have one lap, and no pieces.
cimport cython
from libc.math cimport exp2, fmod, ldexp
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from ..arith.double_double cimport DD, dd, dd_less, two_sum
from ..arith.integers cimport ceil_div
from ..modes.segments cimport segment_holding
from ..simd.kernels cimport fr_prefetch


cdef inline double factor_at(double age) noexcept nogil:
    """Rather than age the rows before it, a row is made heavier than its stint's first."""
    return exp2(age) * ldexp(1, -FADE_SPAN)


@cython.final
cdef class WindowSpec:
    def __cinit__(self, times, length, double halflife):
        """`times` is None, or is int64 or float64 and in the rows' order. A length of 0 expands."""
        cdef Py_ssize_t i
        if not (length >= 0 and halflife >= 0) or (length and halflife):
            raise ValueError("a window has a length, a half-life or neither")
        self.ruler.halflife, self.times = halflife, -1 if times is None else len(times)
        if self.times > 0 and times.dtype.kind == "f":
            self.numbers, self.ruler.span = times, length
            self.ruler.numbers = &self.numbers[0]
        elif self.times > 0:
            self.ticks, self.ruler.length = times, length
            self.ruler.ticks = &self.ticks[0]
        elif times is None:
            self.ruler.length, self.ruler.factors = length, self.factors
        if halflife and times is None:
            for i in range(MOST_WINDOWS):
                self.factors[i] = factor_at(min(i / halflife, <double>FADE_SPAN))


cdef inline bint is_near(const Ruler* r, Py_ssize_t early, Py_ssize_t late, uint64_t length,
                         DD span) noexcept nogil:
    """Whether less than a length of ticks, or a span of numbers, lies between them. It is exact."""
    if r.ticks != NULL:
        return <uint64_t>r.ticks[late] - <uint64_t>r.ticks[early] < length
    cdef double gap = r.numbers[late] - r.numbers[early]
    if gap != span.hi:
        return gap < span.hi
    return dd_less(two_sum(r.numbers[late], -r.numbers[early]), span)


cdef inline bint has_left(const Ruler* r, Py_ssize_t early, Py_ssize_t late) noexcept nogil:
    return not is_near(r, early, late, r.length, dd(r.span, 0))


cdef inline bint counts_rows(const Ruler* r) noexcept nogil:
    return r.ticks == NULL and r.numbers == NULL


cdef inline Py_ssize_t later_start(const Ruler* r, Py_ssize_t start, Py_ssize_t stop,
                                   Py_ssize_t row) noexcept nogil:
    """Of the row's window, from `start` up to `stop`."""
    if counts_rows(r):
        return min(max(start, row + 1 - <Py_ssize_t>r.length), stop)
    while start < stop and has_left(r, start, row):
        start += 1
    return start


cdef Py_ssize_t window_start(const Walk* walk, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t start = row
    if counts_rows(walk.ruler):
        return later_start(walk.ruler, walk.bounds[0], row, row)
    while start > walk.bounds[0] and not has_left(walk.ruler, start - 1, row):
        start -= 1
    return start


cdef Py_ssize_t first_far(const Ruler* r, Py_ssize_t row, Py_ssize_t near, Py_ssize_t stop,
                          uint64_t length, DD span) noexcept nogil:
    """The first after `near` that is not near this row; or else `stop`."""
    cdef Py_ssize_t step = 1
    while near + step < stop and is_near(r, row, near + step, length, span):
        near, step = near + step, 2 * step
    while step > 1:
        step //= 2
        near += step * (near + step < stop and is_near(r, row, near + step, length, span))
    return near + 1


cdef Py_ssize_t lap_stop(const Walk* walk, Py_ssize_t row) noexcept nogil:
    cdef const Ruler* r = walk.ruler
    cdef Py_ssize_t stop = walk.bounds[1]
    cdef uint64_t length = 0
    cdef DD span = dd(0, 0)
    if not (r.length or r.span):
        return stop
    if counts_rows(r):
        return min(row + <Py_ssize_t>(r.length - (row - walk.bounds[0]) % r.length), stop)
    if r.ticks != NULL:
        length = r.length - (<uint64_t>r.ticks[row] ^ <uint64_t>1 << 63) % r.length
    else:
        span.hi = fmod(r.numbers[row], r.span)
        span = two_sum(r.span if span.hi >= 0 else 0, -span.hi)
    return first_far(r, row, row, stop, length, span)


cdef void start_walk(Walk* walk, const Ruler* ruler, const int64_t* bounds, Py_ssize_t groups,
                     Py_ssize_t row) noexcept nogil:
    """At the first row of the lap that this row is in."""
    bounds += segment_holding(bounds, groups, row)
    walk.ruler, walk.bounds = ruler, bounds
    walk.row = walk.start = bounds[0]
    if ruler.length or ruler.span:
        walk.row = window_start(walk, row)
        if lap_stop(walk, walk.row) <= row:
            walk.row = lap_stop(walk, walk.row)
        walk.start = window_start(walk, walk.row)
    walk.lap_stop = walk.row


cdef void start_lap(Walk* walk) noexcept nogil:
    while walk.row == walk.bounds[1]:
        walk.bounds, walk.start = walk.bounds + 1, walk.row
    walk.lap_first, walk.lap_stop = walk.row, lap_stop(walk, walk.row)
    walk.oldest = walk.start = later_start(walk.ruler, walk.start, walk.row, walk.row)
    walk.piece_rows, walk.pieces = max(walk.row - walk.oldest, 1), 1
    if walk.piece_rows > PIECE_ROWS:
        walk.piece_rows = ceil_div(walk.piece_rows, ceil_div(walk.piece_rows, PIECE_ROWS))
        walk.pieces = ceil_div(walk.row - walk.oldest, walk.piece_rows)


cdef Py_ssize_t set_factors(const Ruler* r, Py_ssize_t first, Py_ssize_t most,
                            double* factors) noexcept nogil:
    """Returns how many rows come within FADE_SPAN of the first."""
    cdef Py_ssize_t count = 0
    cdef double age
    if counts_rows(r):
        count = <Py_ssize_t>min(FADE_SPAN * r.halflife + 1, <double>most)
        memcpy(factors, r.factors, count * sizeof(double))
        return count
    while count < most:
        age = age_between(r, first, first + count)
        if count and not age <= FADE_SPAN:
            break
        factors[count], count = factor_at(age), count + 1
    return count


cdef void set_held(const Ruler* r, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first,
                   Py_ssize_t most, int32_t* held) noexcept nogil:
    """For `most` timed windows, the first of which starts at `start`.

    It merges the two runs of times with no branch, which would be a guess, and from both ends at
    once, since each step waits for the one before.
    """
    cdef Py_ssize_t low = 0, high = most - 1, end = stop - 1
    cdef bint is_out, is_in
    while low < high and start < end:
        is_out, is_in = has_left(r, start, first + low), not has_left(r, end, first + high)
        held[low], held[high] = <int32_t>(stop - start), <int32_t>(stop - 1 - end)
        start, low = start + is_out, low + 1 - is_out
        end, high = end - is_in, high - 1 + is_in
    for low in range(low, high + 1):
        start = later_start(r, start, stop, first + low)
        held[low] = <int32_t>(stop - start)


cdef Py_ssize_t windows_holding(const Ruler* r, Py_ssize_t row, Py_ssize_t first,
                                Py_ssize_t stop) noexcept nogil:
    """How many of these, of which the first does."""
    if counts_rows(r):
        return min(row + <Py_ssize_t>r.length, stop) - first
    return first_far(r, row, first, stop, r.length, dd(r.span, 0)) - first


cdef void next_stint(Walk* walk, Stint* stint, int32_t* held, double* factors) noexcept nogil:
    """Also sets, for each of its windows, the older rows held and any factor of decay."""
    cdef Ruler r = walk.ruler[0]
    if walk.row == walk.lap_stop:
        start_lap(walk)
    cdef Py_ssize_t first = walk.row, lap_first = walk.lap_first, i
    cdef Py_ssize_t start = later_start(&r, walk.start, lap_first, first)
    cdef Py_ssize_t piece = 0 if walk.pieces == 1 else (start - walk.oldest) // walk.piece_rows
    cdef Py_ssize_t stop = min(walk.oldest + (piece + 1) * walk.piece_rows, lap_first)
    cdef Py_ssize_t count = min(walk.lap_stop - first, <Py_ssize_t>MOST_WINDOWS)
    stint.first, stint.older_stop, stint.held, stint.piece = first, stop, stop - start, piece
    cdef size_t times = <size_t>r.ticks | <size_t>r.numbers
    if times:
        for i in range(0, count, 8):  # for the searches that leap ahead
            fr_prefetch(<void*>(times + 8 * (first + MOST_WINDOWS + i)))
    if stop < lap_first:
        count = windows_holding(&r, stop - 1, first, first + count)
    if r.halflife:
        count = set_factors(&r, first, count, factors)
    elif counts_rows(&r):
        for i in range(count):
            held[i] = <int32_t>max(stint.held - i, 0)
    else:
        set_held(&r, start, stop, first, count, held)
        start = stop - held[count - 1]
    stint.count, walk.row, walk.start = count, first + count, start
