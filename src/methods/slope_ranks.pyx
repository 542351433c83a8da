# The slopes that have given ranks among those between all pairs of rows.
#
# A few rows have all their slopes formed. Otherwise each rank is bracketed by two thresholds, whose
# counts are exact, until the slopes between them are few enough to list, or until the thresholds
# are adjacent doubles, as they become when many slopes are tied. A sample of the slopes and the
# secant method only choose the next threshold, so they affect the time but never the result. If
# they are slow to close in, bisection bounds the number of steps.
from libc.math cimport INFINITY, copysign, fabs, sqrt
from libc.stdint cimport int64_t, uint64_t

from ..arith.ordinals cimport from_ordinal, ordinal
from ..runtime.jobs cimport was_stopped
from ..simd.kernels cimport FR_ROW_PAIRS, simd
from .sample cimport TASK_ROWS, Sample, X, Y
from .select cimport random_below, select_ranks
from .slope_order cimport SlopeOrder, most_rows_to_list, move_and_list, move_to

cdef enum:
    MOST_SAMPLED = 1 << 14
    STEPS_BEFORE_BISECTING = 12


# A threshold, and how many slopes do not exceed it.
cdef struct Bound:
    double slope
    int64_t count


# The wanted slope is above `low`, and not above `high`.
cdef struct Bracket:
    int64_t rank
    Bound low, high
    bint is_found


cdef struct Search:
    SlopeOrder* order
    Bracket[MOST_RANKS] brackets
    int count
    double* out
    double spacing  # the estimated distance from each slope to the next, or 0 if it is unknown
    double limit
    uint64_t random_state


cdef double steepest_threshold(const SlopeOrder* order) noexcept nogil:
    """Return the size of the largest threshold whose product with x cannot overflow."""
    return 2.0 ** 990 / max(1.0, -order.sample.low[X], order.sample.high[X])


cdef void narrow(Search* search) noexcept nogil:
    """Narrow every bracket by the current threshold, and note the slopes that this settles."""
    cdef Bound now = Bound(search.order.threshold, search.order.count)
    cdef Bracket* own
    cdef int k
    for k in range(search.count):
        own = &search.brackets[k]
        if own.is_found or not own.low.slope < now.slope < own.high.slope:
            continue
        if now.count <= own.rank:
            own.low = now
        else:
            own.high = now
        if own.high.slope <= -search.limit:
            own.is_found, search.out[k] = True, -INFINITY
        elif own.low.slope >= search.limit or ordinal(own.low.slope) + 1 == ordinal(own.high.slope):
            own.is_found, search.out[k] = True, own.high.slope


cdef void take_from_list(Search* search, int64_t first_rank, Py_ssize_t listed) noexcept nogil:
    """Find those wanted slopes that are in the list, whose least slope has this rank."""
    cdef int64_t[MOST_RANKS] ranks
    cdef int k, first = 0, count = 0
    for k in range(search.count):
        if search.brackets[k].rank < first_rank:
            first = k + 1
        elif search.brackets[k].rank < first_rank + listed:
            ranks[count], search.brackets[k].is_found = search.brackets[k].rank, True
            count += 1
    if count:
        select_ranks(search.order.listed, listed, search.order.sample.work[0], ranks, count,
                     first_rank, search.out + first)


cdef Py_ssize_t sample_slopes(Search* search, const Bracket* bracket) noexcept nogil:
    """List a sample of the slopes within a bracket, and return its size.

    Such a slope joins two rows that change places within the bracket, so those rows are about as
    close in the current order as the number of places that a row moves by.
    """
    cdef SlopeOrder* order = search.order
    cdef const double* x = order.sample.columns[X]
    cdef const double* y = order.sample.columns[Y]
    cdef Py_ssize_t n = order.sample.n, kept = 0, drawn, first, second, i
    cdef Py_ssize_t reach = min(4 * (bracket.high.count - bracket.low.count) // n + 1, n - 1)
    cdef Py_ssize_t batch = min(2 * n, <Py_ssize_t>FR_ROW_PAIRS)
    cdef double* slopes
    if bracket.low.slope == -INFINITY or bracket.high.slope == INFINITY:
        reach = n - 1
    for _ in range(min(n // 2, <Py_ssize_t>MOST_SAMPLED) // batch + 1):
        for i in range(batch):
            first = random_below(&search.random_state, n)
            second = first + 1 + random_below(&search.random_state, reach)
            second -= n if second >= n else 0
            order.pairs.x1[i], order.pairs.y1[i] = x[first], y[first]
            order.pairs.x2[i], order.pairs.y2[i] = x[second], y[second]
        slopes = order.listed + kept
        drawn = simd.pair_slopes(&order.pairs, batch, slopes)
        for i in range(drawn):
            order.listed[kept] = slopes[i]
            kept += (slopes[i] > bracket.low.slope) & (slopes[i] <= bracket.high.slope)
    return kept


cdef double midpoint(const Search* search, const Bracket* bracket) noexcept nogil:
    """Return the threshold that has half of a bracket's doubles on each side."""
    return from_ordinal(ordinal(max(bracket.low.slope, -search.limit)) // 2
                        + ordinal(min(bracket.high.slope, search.limit)) // 2)


cdef double sampled_threshold(Search* search, const Bracket* bracket) noexcept nogil:
    """Return the slope of a sample that is at the wanted quantile, and estimate the spacing."""
    cdef Py_ssize_t size = sample_slopes(search, bracket), side = <Py_ssize_t>sqrt(size) + 1
    cdef double width = bracket.high.count - bracket.low.count
    cdef double[5] found
    search.spacing = 0
    if size == 0:
        return midpoint(search, bracket)
    cdef int64_t at = min(<int64_t>((bracket.rank - bracket.low.count) / width * size), size - 1)
    cdef int64_t[5] ranks = [max(at - side, 0), max(at - 1, 0), at, min(at + 1, size - 1),
                             min(at + side, size - 1)]
    select_ranks(search.order.listed, size, search.order.sample.work[0], ranks, 5, 0, found)
    if found[1] < found[2] < found[3]:  # Where slopes are tied, the secant method would fail.
        search.spacing = (found[4] - found[0]) / (ranks[4] - ranks[0]) * size / width
    return found[2]


cdef void find(Search* search, Bracket* bracket) noexcept nogil:
    """Move the threshold until the slope of one bracket has been found."""
    cdef SlopeOrder* order = search.order
    cdef Py_ssize_t n = order.sample.n, listed
    cdef double distance, threshold
    cdef Bound before, far
    cdef bint lists, is_secant
    cdef int steps = 0
    while not bracket.is_found and not (n >= TASK_ROWS and was_stopped(order.sample.job)):
        before, steps = Bound(order.threshold, order.count), steps + 1
        distance = bracket.rank + 0.5 - before.count
        far = bracket.high if distance > 0 else bracket.low
        # A step that lists its slopes aims past the wanted one, by more than its likely error.
        lists = fabs(distance) < 2 * n
        threshold = before.slope + search.spacing * (
            1.15 * distance + copysign(3 * sqrt(fabs(distance)) + 8, distance) if lists
            else distance)
        is_secant = search.spacing > 0 and bracket.low.slope < threshold < bracket.high.slope
        if steps > STEPS_BEFORE_BISECTING and steps % 2:
            threshold, lists, is_secant = midpoint(search, bracket), False, False
        elif not is_secant:
            lists = fabs(far.slope) < INFINITY and fabs(far.count - before.count) < order.capacity
            lists &= steps <= STEPS_BEFORE_BISECTING
            threshold = far.slope if lists else sampled_threshold(search, bracket)
        if is_secant or not lists:
            threshold = from_ordinal(min(max(ordinal(threshold), ordinal(bracket.low.slope) + 1),
                                         ordinal(bracket.high.slope) - 1))
            threshold = min(max(threshold, -search.limit), search.limit)
        if lists:
            listed = move_and_list(order, threshold)
            take_from_list(search, min(before.count, order.count), listed)
        else:
            move_to(order, threshold)
        narrow(search)
        if is_secant:
            search.spacing = 0
            if order.count != before.count and (
                    bracket.is_found or fabs(bracket.rank - order.count) < fabs(distance) / 2):
                search.spacing = (threshold - before.slope) / (order.count - before.count)


cdef void slopes_at_ranks(SlopeOrder* order, const int64_t* ranks, int count,
                          double* out) noexcept nogil:
    """Write the slopes that have these ascending ranks, which count from 0."""
    cdef const Sample* sample = order.sample
    cdef Search search
    cdef int k
    if sample.n <= most_rows_to_list():
        simd.all_slopes(sample.columns[X], sample.columns[Y], sample.n, order.listed)
        select_ranks(order.listed, order.slopes, order.spare_list, ranks, count, 0, out)
        return
    search.order, search.count, search.out = order, count, out
    search.spacing, search.limit, search.random_state = 0, steepest_threshold(order), 0
    for k in range(count):
        search.brackets[k] = Bracket(ranks[k], Bound(-INFINITY, 0), Bound(INFINITY, order.slopes),
                                     False)
        out[k] = 0
    narrow(&search)
    for k in range(count):
        find(&search, &search.brackets[k])
