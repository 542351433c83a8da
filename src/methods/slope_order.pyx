# Counting the slopes between pairs of rows that do not exceed a threshold, without forming them.
#
# Order the rows by y - t x. As t rises past the slope between two rows, they change places. So the
# number of slopes between two thresholds is the number of inversions that a merge sort removes in
# going from one order to the other, which takes O(n log n) time. An insertion sort makes the same
# exchanges one at a time, and so can list the slopes if they are few.
#
# t lies halfway from the threshold to the next double, so that the count is that of the rounded
# slopes. Rows are compared at three levels: by the high half of y - t x, by its low half, and then
# by x, which settles a slope that equals t towards 0. The first order, for a threshold of minus
# infinity, is by x and then by y.
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ..arith.integers cimport ceil_div, round_up
from ..arith.ordinals cimport from_ordinal, ordinal
from ..runtime.jobs cimport was_stopped
from ..runtime.scratch cimport Arena, alloc_doubles, arena_alloc
from ..simd.kernels cimport FR_MAX_LANES, FR_MOST_RANKED, FR_ROW_PAIRS, TrialLine, simd
from .sample cimport TASK_ROWS, Sample, X, Y, for_each_task
from .select cimport OVERRUN, few_values

cdef enum:
    LEVELS = 3
    LISTED_PER_ROW = 4


cdef Py_ssize_t most_rows_to_list() noexcept nogil:
    """Return the most rows for which it is quickest to form every slope."""
    return 32 + 10 * simd.lanes


cdef SlopeOrder* alloc_order(Arena* arena, Py_ssize_t max_rows) noexcept nogil:
    """Allocate an order and its lists. It is NULL if the arena only counts."""
    cdef Py_ssize_t few = min(max_rows, most_rows_to_list())
    cdef Py_ssize_t length = max(few * few // 2, LISTED_PER_ROW * max_rows) + OVERRUN
    cdef SlopeOrder* order = <SlopeOrder*>arena_alloc(arena, sizeof(SlopeOrder))
    cdef double* listed = alloc_doubles(arena, length)
    # A long list is selected from with the sample's own scratch arrays.
    cdef double* spare = alloc_doubles(arena, few * few // 2 + OVERRUN)
    if order != NULL:
        order.listed, order.spare_list = listed, spare
    return order


cdef inline Item* items_of(const SlopeOrder* order) noexcept nogil:
    return <Item*>order.sample.work[0]


cdef inline Item* spare_items_of(const SlopeOrder* order) noexcept nogil:
    return <Item*>order.sample.work[2]


cdef inline Py_ssize_t count_up_to(const Item* items, Py_ssize_t n, int64_t key) noexcept nogil:
    """Return how many of n > 0 sorted items have at most this key."""
    cdef Py_ssize_t first = 0, half
    while n > 1:
        half = n >> 1
        first, n = first + (half & -<Py_ssize_t>(items[first + half - 1].key <= key)), n - half
    return first + (items[first].key <= key)


cdef int64_t merge(Item* items, Py_ssize_t middle, Py_ssize_t n, Item* spare) noexcept nogil:
    """Merge the sorted items before `middle` with those after it, and count the inversions.

    Only the items where the two runs overlap are moved. They are merged from both ends at once,
    without branches, which gives the processor two independent chains of work.
    """
    if items[middle - 1].key <= items[middle].key:
        return 0
    cdef Py_ssize_t first = count_up_to(items, middle, items[middle].key)
    cdef int64_t highest = items[middle - 1].key
    cdef Py_ssize_t stop = middle + count_up_to(items + middle, n - middle, highest - 1)
    cdef Py_ssize_t a = first, b = middle, last_a = middle - 1, last_b = stop - 1, take, steps
    cdef Item* front = spare
    cdef Item* back = spare + (stop - first - 1)
    # Each item of the second run passes those of the first that end up after it.
    cdef int64_t inversions = 0
    while a <= last_a and b <= last_b:
        for _ in range(min(last_a - a, last_b - b) + 1):
            take = -<Py_ssize_t>(items[b].key < items[a].key)
            front[0] = items[a + ((b - a) & take)]
            inversions += (middle - a) & take
            front, a, b = front + 1, a + 1 + take, b - take
            take = -<Py_ssize_t>(items[last_b].key >= items[last_a].key)
            back[0] = items[last_a + ((last_b - last_a) & take)]
            inversions += (middle - 1 - last_a) & take
            back, last_a, last_b = back - 1, last_a - 1 - take, last_b + take
    steps = last_b + 1 - b
    inversions += steps * <int64_t>(middle - a)
    memcpy(front, items + (b if steps else a), (steps or last_a + 1 - a) * sizeof(Item))
    memcpy(items + first, spare, (stop - first) * sizeof(Item))
    return inversions


cdef int64_t sort_few(const SlopeOrder* order, Py_ssize_t start, Py_ssize_t n,
                      int level) noexcept nogil:
    """Make the sorted items of a few rows, with the keys of one level, and count the inversions."""
    cdef double[FR_MOST_RANKED] hi, lo, places
    cdef const double* x = order.sample.columns[X] + start
    cdef const double* y = order.sample.columns[Y] + start
    cdef const double* keys = &lo[0] if level else &hi[0]
    cdef Item* items = items_of(order) + start
    cdef Py_ssize_t i
    if order.threshold == -INFINITY:
        keys = y if level else x
    elif level < 2:
        simd.trial_residuals(&order.line, x, y, n, False, hi, lo)
    else:
        for i in range(round_up(n, FR_MAX_LANES)):
            lo[i] = -x[i] if order.threshold >= 0 else x[i]
    cdef int64_t inversions = simd.sort_ranks(keys, n, places)
    for i in range(n):
        items[<Py_ssize_t>places[i]] = Item(ordinal(keys[i]), start + i)
    return inversions


cdef int64_t sort_items(const SlopeOrder* order, Py_ssize_t start, Py_ssize_t n,
                        int level) noexcept nogil:
    """Make the sorted items of n rows, and count the inversions."""
    if n <= few_values():
        return sort_few(order, start, n, level)
    cdef Py_ssize_t half = round_up(n // 2, simd.lanes)
    cdef int64_t inversions = sort_items(order, start, half, level)
    inversions += sort_items(order, start + half, n - half, level)
    return inversions + merge(items_of(order) + start, half, n, spare_items_of(order) + start)


cdef void pick_rows(const SlopeOrder* order, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Copy the rows of a range of the items to scratch memory, in the order of the items."""
    cdef const Item* items = items_of(order)
    cdef const double* x = order.sample.columns[X]
    cdef const double* y = order.sample.columns[Y]
    cdef double* new_x = order.sample.work[2]
    cdef double* new_y = order.sample.work[3]
    cdef Py_ssize_t i
    for i in range(start, stop):
        new_x[i], new_y[i] = x[items[i].row], y[items[i].row]


cdef void put_rows(const SlopeOrder* order, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Copy back the rows that `pick_rows` has arranged."""
    cdef int c
    for c in range(2):
        memcpy(order.sample.columns[c] + start, order.sample.work[2 + c] + start,
               (stop - start) * sizeof(double))


cdef int64_t sort_ties(const SlopeOrder* order, Py_ssize_t start, Py_ssize_t stop,
                       int level) noexcept nogil:
    """Sort each run of rows whose items have one key by the levels from `level` on."""
    cdef const Item* items = items_of(order)
    cdef const double* x = order.sample.columns[X]
    cdef const double* y = order.sample.columns[Y]
    cdef int64_t inversions = 0
    cdef Py_ssize_t end
    cdef bint differ
    while start + 1 < stop:
        end, differ = start + 1, False
        while end < stop and items[end].key == items[start].key:
            differ |= (x[end] != x[start]) | (y[end] != y[start])
            end += 1
        if differ:
            inversions += sort_items(order, start, end - start, level)
            pick_rows(order, start, end)
            put_rows(order, start, end)
            if level + 1 < LEVELS:
                inversions += sort_ties(order, start, end, level + 1)
        start = end
    return inversions


cdef inline Py_ssize_t rows_of_part(const SlopeOrder* order, Py_ssize_t start,
                                    Py_ssize_t parts) noexcept nogil:
    return min(parts * order.part_rows, order.sample.n - start)


cdef void sort_task(void* context, Py_ssize_t part) noexcept nogil:
    cdef SlopeOrder* order = <SlopeOrder*>context
    cdef Py_ssize_t start = part * order.part_rows
    order.inversions[part] = sort_items(order, start, rows_of_part(order, start, 1), 0)


cdef void merge_task(void* context, Py_ssize_t task) noexcept nogil:
    cdef SlopeOrder* order = <SlopeOrder*>context
    cdef Py_ssize_t start = 2 * task * order.part_rows, n = rows_of_part(order, start, 2)
    if n > order.part_rows:
        order.inversions[task] += merge(items_of(order) + start, order.part_rows, n,
                                        spare_items_of(order) + start)


cdef void pick_task(void* context, Py_ssize_t task) noexcept nogil:
    cdef const SlopeOrder* order = <SlopeOrder*>context
    pick_rows(order, task * TASK_ROWS, min((task + 1) * TASK_ROWS, order.sample.n))


cdef void put_task(void* context, Py_ssize_t task) noexcept nogil:
    cdef const SlopeOrder* order = <SlopeOrder*>context
    put_rows(order, task * TASK_ROWS, min((task + 1) * TASK_ROWS, order.sample.n))


cdef int64_t sort_rows(SlopeOrder* order) noexcept nogil:
    """Put the rows in order for the threshold, and return the number of inversions."""
    cdef Sample* sample = order.sample
    cdef Py_ssize_t parts = 1, part
    cdef int64_t inversions = 0
    while sample.runner != NULL and parts < MOST_PARTS and sample.n >= parts * TASK_ROWS:
        parts *= 2
    order.part_rows = ceil_div(sample.n, parts)
    for_each_task(sample, sort_task, order, parts)
    while order.part_rows < sample.n:
        for_each_task(sample, merge_task, order, ceil_div(sample.n, 2 * order.part_rows))
        order.part_rows *= 2
    if sample.n >= TASK_ROWS and was_stopped(sample.job):  # Some items may not have been made.
        return 0
    for_each_task(sample, pick_task, order, ceil_div(sample.n, TASK_ROWS))
    for_each_task(sample, put_task, order, ceil_div(sample.n, TASK_ROWS))
    for part in range(parts):
        inversions += order.inversions[part]
    return inversions + sort_ties(order, 0, sample.n, 1)


cdef Ties ties_in(const double* values, Py_ssize_t n) noexcept nogil:
    """Return the ties among sorted values."""
    cdef Ties ties = Ties(0, 0)
    cdef Py_ssize_t i, earlier = 0  # how many earlier values equal this one
    cdef int64_t triples = 0
    for i in range(1, n):
        earlier = earlier + 1 if values[i] == values[i - 1] else 0
        ties.twice_pairs += 2 * earlier
        triples += <int64_t>earlier * (earlier - 1)
        if triples >> 52:  # The total might overflow an integer, and rounds if it is a double.
            ties.triples, triples = ties.triples + 3.0 * triples, 0
    ties.triples += 3.0 * triples
    return ties


cdef void start_order(SlopeOrder* order, Sample* sample) noexcept nogil:
    """Put a sample's rows in their first order, and count their slopes and their ties in x."""
    cdef const double* x = sample.columns[X]
    cdef const double* y = sample.columns[Y]
    cdef Py_ssize_t n = sample.n, i = 1, earlier = 0
    order.sample, order.threshold, order.count = sample, -INFINITY, 0
    order.capacity, order.x_ties, order.duplicates = LISTED_PER_ROW * n, Ties(0, 0), 0
    while i < n and x[i - 1] < x[i]:
        i += 1
    if i < n:
        sort_rows(order)
        order.x_ties = ties_in(x, n)
        for i in range(1, n if order.x_ties.twice_pairs else 0):
            earlier = earlier + 1 if x[i] == x[i - 1] and y[i] == y[i - 1] else 0
            order.duplicates += earlier
    order.slopes = (<int64_t>n * (n - 1) - order.x_ties.twice_pairs) // 2


cdef inline int set_threshold(SlopeOrder* order, double threshold) noexcept nogil:
    """Set the threshold and its line, and return 1 if it has risen and otherwise -1."""
    cdef int direction = 1 if threshold > order.threshold else -1
    cdef double half_step = (from_ordinal(ordinal(threshold) + 1) - threshold) / 2
    order.threshold, order.line = threshold, TrialLine(threshold, half_step, 0, 0, 0)
    return direction


cdef int64_t move_to(SlopeOrder* order, double threshold) noexcept nogil:
    """Put the rows in order for a finite threshold, and return how many slopes do not exceed it."""
    cdef int direction = set_threshold(order, threshold)
    order.count += direction * sort_rows(order)
    return order.count


cdef Py_ssize_t move_and_list(SlopeOrder* order, double threshold) noexcept nogil:
    """Do as `move_to` does, and list the slopes that lie between the old threshold and the new.

    Return how many they are, or -1 if the list has no room for them.
    """
    cdef int direction = set_threshold(order, threshold)
    cdef double* x = order.sample.columns[X]
    cdef double* y = order.sample.columns[Y]
    cdef double* hi = order.sample.work[0]
    cdef double* lo = order.sample.work[1]
    cdef double own_hi, own_lo, own_x, own_y, sign = -1 if threshold >= 0 else 1
    cdef Py_ssize_t i, j, exchanges = 0, waiting = 0, listed = 0, room = order.capacity
    simd.trial_residuals(&order.line, x, y, order.sample.n, False, hi, lo)
    for i in range(1, order.sample.n):
        own_hi, own_lo, own_x, own_y, j = hi[i], lo[i], x[i], y[i], i
        while j and own_hi <= hi[j - 1] and exchanges < room:
            if own_hi == hi[j - 1] and (own_lo > lo[j - 1] or (
                    own_lo == lo[j - 1] and sign * own_x >= sign * x[j - 1])):
                break
            j -= 1
            hi[j + 1], lo[j + 1], x[j + 1], y[j + 1] = hi[j], lo[j], x[j], y[j]
            order.pairs.x1[waiting], order.pairs.y1[waiting] = own_x, own_y
            order.pairs.x2[waiting], order.pairs.y2[waiting] = x[j], y[j]
            exchanges, waiting = exchanges + 1, waiting + 1
            if waiting == FR_ROW_PAIRS:
                listed += simd.pair_slopes(&order.pairs, waiting, order.listed + listed)
                waiting = 0
        hi[j], lo[j], x[j], y[j] = own_hi, own_lo, own_x, own_y
    order.count += direction * exchanges
    if exchanges == room:
        order.count += direction * sort_rows(order)
        return -1
    listed += simd.pair_slopes(&order.pairs, waiting, order.listed + listed)
    return listed if listed == exchanges else -1
