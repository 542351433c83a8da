# Reading a segment's rows of several columns into a block of doubles.
#
# A row that is missing or infinite is replaced by a copy of a usable row and given the weight 0, so
# the kernels that sum a block need no checks of their own.
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

from ..arith.integers cimport round_up
from ..runtime.scratch cimport CACHE_LINE, Arena, alloc_doubles, arena_alloc
from ..simd.kernels cimport (
    FR_BLOCK_VECTORS, FR_MAX_LANES, FR_ROW_INFINITY, FR_ROW_MASKED, FR_ROW_MISSING, Block,
    fr_row_flags, simd,
)
from .columns cimport (
    ColumnSlice, ColumnView, copy_or_zero, is_native_float64, pick_items, pick_rows, read_column,
    row_address, select_rows,
)


cdef inline Py_ssize_t most_upcoming(const BlockReader* reader) noexcept nogil:
    """Return how many cache lines a block may list for prefetching."""
    return (reader.view_count + PREFETCHED_KEYS) * (reader.capacity // 4 + 1)


cdef void alloc_reader(BlockReader* reader, Arena* arena, Py_ssize_t stored, Py_ssize_t predictors,
                       Py_ssize_t max_rows) noexcept nogil:
    """Allocate a reader's buffers from an arena, which must hold zeros.

    The model has `predictors` terms, which are made from `stored` columns.
    """
    cdef Block* block = &reader.block
    reader.view_count, reader.padded, reader.ones = stored + 2, padded_columns(predictors), 0
    reader.assumes_clean, reader.row_flags, block.use_dd, block.only_y = False, 0, False, False
    reader.capacity = min(<Py_ssize_t>FR_BLOCK_VECTORS * simd.lanes,
                          round_up(max(max_rows, 1), 2 * FR_MAX_LANES))
    block.columns, block.pitch = predictors + 2, reader.capacity + 8
    block.hi = alloc_doubles(arena, reader.padded * block.pitch)
    block.lo = alloc_doubles(arena, block.columns * block.pitch)
    block.has_lo = <uint8_t*>arena_alloc(arena, reader.padded)
    reader.views = <ColumnView*>arena_alloc(arena, reader.view_count * sizeof(ColumnView))
    reader.extents = alloc_doubles(arena, 2 * reader.view_count)
    reader.flags_by_row = <uint8_t*>arena_alloc(arena, reader.capacity)
    reader.weights = alloc_doubles(arena, block.pitch)
    reader.spare = alloc_doubles(arena, 3 * block.pitch)
    reader.picked = <char*>arena_alloc(arena, 16 * reader.capacity)
    reader.picked_mask = <char*>arena_alloc(arena, reader.capacity)
    block.upcoming = <size_t*>arena_alloc(arena, 8 * (most_upcoming(reader) + 1))
    reader.indices = <int64_t*>alloc_doubles(arena, reader.capacity)


cdef void inspect_views(BlockReader* reader) noexcept nogil:
    """Find whether the predictors are adjacent columns of one matrix.

    Call it after setting the views.
    """
    cdef const ColumnView* view
    cdef const ColumnView* first = &reader.views[1]
    cdef Py_ssize_t j
    reader.side_by_side = reader.view_count > 3 and (<size_t>first.data | first.stride) % 8 == 0
    for j in range(reader.view_count - 2):
        view = first + j
        reader.side_by_side &= (is_native_float64(view) and view.stride == first.stride
                                and <size_t>view.data == <size_t>first.data + 8 * j)


cdef bint read_view(BlockReader* reader, Py_ssize_t j, const Segment* rows, Py_ssize_t first,
                    double* hi, double* lo) noexcept nogil:
    """Read the block's rows of view j into `hi` and `lo`. Return True if there are low halves."""
    cdef ColumnView view = reader.views[j]
    cdef Py_ssize_t n = reader.rows
    if rows.order == NULL and rows.long_order == NULL:
        select_rows(&view, first, rows.step, n, reader.picked)
    elif is_native_float64(&view):
        pick_items(view.data, view.stride, reader.indices, n, <char*>hi, 8)
        return False
    else:
        pick_rows(&view, reader.indices, n, reader.picked, reader.picked_mask)
    cdef ColumnSlice part = read_column(&view, 0, n, False, hi, lo, <char*>reader.spare)
    copy_or_zero(part.hi, n, hi)
    return part.lo != NULL


cdef void read_views(BlockReader* reader, const Segment* rows, Py_ssize_t start) noexcept nogil:
    """Read `reader.rows` rows of every view, from the segment's row `start` on, with no checks."""
    cdef Block* block = &reader.block
    cdef const ColumnView* x = &reader.views[1]
    cdef Py_ssize_t first = rows.start + start * rows.step, i, j, at, done = 1
    cdef Segment own = rows[0]  # a local copy, which the indices cannot alias
    if own.order != NULL or own.long_order != NULL:
        for i in range(reader.rows):
            reader.indices[i] = row_of(&own, start + i)
    elif reader.side_by_side:
        simd.transpose(<const double*>(x.data + first * x.stride), x.stride // 8 * rows.step,
                       reader.rows, reader.view_count - 2, block.hi + block.pitch, block.pitch)
        done = reader.view_count - 1
        memset(block.has_lo, 0, done)
    block.w = NULL
    if reader.views[0].data != NULL:
        block.w = reader.weights
        read_view(reader, 0, rows, first, block.w, block.lo + (block.columns - 1) * block.pitch)
    for j in range(done, reader.view_count):
        at = block_column_of(reader, j)
        block.has_lo[at] = read_view(reader, j, rows, first, block.hi + at * block.pitch,
                                     block.lo + at * block.pitch)


cdef void list_upcoming_column(BlockReader* reader, const ColumnView* view, const Segment* rows,
                               Py_ssize_t start) noexcept nogil:
    """Add a column's cache lines in the next block to those to prefetch, if they are contiguous."""
    cdef Block* block = &reader.block
    cdef Py_ssize_t count = block.upcoming_count, k
    cdef Py_ssize_t width = (reader.view_count - 2
                             if view == &reader.views[1] and reader.side_by_side else 1)
    if not (view.data != NULL and 0 < view.stride <= 16 * width and rows.step == 1
            and rows.order == NULL and rows.long_order == NULL):
        return
    cdef size_t first = <size_t>row_address(view, rows.start + start + reader.rows)
    cdef Py_ssize_t lines = min((reader.rows * view.stride + CACHE_LINE - 1) >> 6,
                                most_upcoming(reader) - count)
    for k in range(lines):
        block.upcoming[count + k] = first + CACHE_LINE * k
    # An address that is not mapped would cost a walk of the page tables at each prefetch.
    block.upcoming_count, block.upcoming[count + lines] = count + lines, <size_t>block.hi


cdef void list_upcoming(BlockReader* reader, const Segment* rows, Py_ssize_t start) noexcept nogil:
    """List the next block's cache lines for prefetching, if it follows closely in memory."""
    cdef Py_ssize_t j = 0
    reader.block.upcoming_count, reader.block.upcoming[0] = 0, <size_t>reader.block.hi
    while j < reader.view_count:
        list_upcoming_column(reader, &reader.views[j], rows, start)
        j += reader.view_count - 2 if j == 1 and reader.side_by_side else 1


cdef inline void copy_row(BlockReader* reader, Py_ssize_t row, Py_ssize_t start,
                          Py_ssize_t stop) noexcept nogil:
    """Copy one row of the block over the rows from `start` up to `stop`."""
    cdef Block* block = &reader.block
    cdef Py_ssize_t i, j, at
    for j in range(1, reader.view_count):
        at = block_column_of(reader, j) * block.pitch
        for i in range(start, stop):
            block.hi[at + i] = block.hi[at + row]
        if block.has_lo[block_column_of(reader, j)]:
            for i in range(start, stop):
                block.lo[at + i] = block.lo[at + row]


cdef bint find_extents(BlockReader* reader) noexcept nogil:
    """Find each view's range in the block.

    Return False if a value is not finite or a weight not positive.
    """
    cdef const Block* block = &reader.block
    cdef bint fine = True
    cdef Py_ssize_t j
    reader.extents[0] = reader.extents[1] = 1
    if block.w != NULL:
        fine = simd.extent(block.w, block.n, reader.extents) and reader.extents[0] > 0
    for j in range(1, reader.view_count):
        fine &= simd.extent(block.hi + block_column_of(reader, j) * block.pitch, block.n,
                            &reader.extents[2 * j])
    return fine


cdef Py_ssize_t zero_weight_unusable_rows(BlockReader* reader) noexcept nogil:
    """Replace each unusable row by a copy of a usable one, with weight 0, and note its flags.

    Return the number of usable rows.
    """
    cdef Block* block = &reader.block
    cdef double* checks = reader.spare
    cdef double* weights = reader.weights
    cdef const double* column
    cdef Py_ssize_t i, j, good = 0, kept = 0
    cdef int flags
    memset(checks, 0, reader.rows * sizeof(double))
    for j in range(1, reader.view_count):
        column = block.hi + block_column_of(reader, j) * block.pitch
        for i in range(reader.rows):
            checks[i] += column[i] - column[i]
    for i in range(reader.rows):
        weights[i] = weights[i] if block.w != NULL else 1
        flags = 0 if 0 <= weights[i] < INFINITY else fr_row_flags(0, 0, weights[i])
        if checks[i] != 0:
            for j in range(1, reader.view_count):
                flags |= fr_row_flags(block.hi[block_column_of(reader, j) * block.pitch + i], 0, 1)
        if flags & FR_ROW_MISSING:
            flags &= ~FR_ROW_INFINITY
        reader.flags_by_row[i] = flags
        reader.row_flags |= 0 if flags & FR_ROW_MASKED else flags
        if flags or weights[i] == 0:
            weights[i] = 0
        else:
            good, kept = i, kept + 1
    block.w = weights
    memset(weights + reader.rows, 0, (block.n - reader.rows) * sizeof(double))
    if kept:
        for i in range(block.n):
            if weights[i] == 0:
                copy_row(reader, good, i, i + 1)
    return kept


cdef Py_ssize_t load_block(BlockReader* reader, const Segment* rows, Py_ssize_t start,
                           Py_ssize_t stop) noexcept nogil:
    """Read up to `capacity` of the segment's rows from `start` up to `stop`.

    Return how many are usable; `reader.rows` is how many were read. The block is padded with copies
    of a row, which `clear_padding` must remove before it is summed.
    """
    cdef Block* block = &reader.block
    cdef Py_ssize_t n = min(stop - start, reader.capacity), kept = n, i
    reader.rows, block.n = n, round_up(n, 2 * simd.lanes)
    read_views(reader, rows, start)
    if rows.factors != NULL:
        if block.w == NULL:
            for i in range(n):
                reader.weights[i] = 1
        block.w = reader.weights
        scale_by_factors(block.w, rows.factors + start * rows.step, rows.step, n)
    list_upcoming(reader, rows, start)
    copy_row(reader, 0, n, block.n)
    for i in range(n, block.n):
        block.hi[i], reader.weights[i] = 0, reader.weights[0]
    for i in range(reader.ones, n):
        block.hi[i] = 1
    reader.ones = n
    reader.has_missing = not ((reader.assumes_clean and block.w == NULL) or find_extents(reader))
    if reader.has_missing:
        kept = zero_weight_unusable_rows(reader)
        if kept:
            find_extents(reader)
    return kept
