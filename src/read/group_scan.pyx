# A scan that hands each group its rows in their original order, whatever the number of threads.
#
# Where it can, each task reads rows where they lie: those of its own groups, if the keys are
# sorted, or one of the parts that the caller has asked for. Otherwise the rows are partitioned by
# group, as in a parallel hash aggregation, a batch at a time. In each round some tasks each
# partition one chunk of the next batch, while the others each consume one partition of every chunk
# of the batch before. A last round finishes the groups.
from libc.stdint cimport UINT32_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from ..arith.integers cimport ceil_div, round_up
from ..runtime.jobs cimport Job
from ..runtime.scratch cimport CACHE_LINE, SCRATCH_PADDING, take_scratch
from ..simd.kernels cimport fr_prefetch
from .columns cimport ColumnView, check_sources, views_of
from .keys cimport KEY_DOUBLES, LOOK_AHEAD, KeyBlock, Keys, Ranks
from .rows cimport BLOCK_ROWS

from itertools import pairwise

from numpy import array, empty, linspace, searchsorted, zeros

cdef enum:
    MAX_PARTITIONS = 64
    # A chunk holds its partitions' bounds, then each row's group from this byte on, and then the
    # column buffers.
    GROUPS_OFFSET = 4 * (MAX_PARTITIONS + 16)
    CHUNKS_PER_THREAD = 8
    CHUNK_BYTES = 1 << 19
    ROWS_IN_PLACE = 512  # the rows that are read at once without partitioning


cdef inline void pick_items(const char* values, Py_ssize_t stride, const uint16_t* order,
                            Py_ssize_t n, char* out, size_t size, size_t upcoming) noexcept nogil:
    """Copy the n items that `order` lists to contiguous memory, while prefetching `upcoming`."""
    cdef Py_ssize_t i, k
    for i in range(n // 8):
        fr_prefetch(<const void*>(upcoming + i * CACHE_LINE))
        fr_prefetch(<const void*>(<size_t>out + 8 * CACHE_LINE))
        for k in range(8):
            memcpy(out + k * size, values + order[k] * stride, size)
        out, order = out + 8 * size, order + 8
    for k in range(n % 8):
        memcpy(out + k * size, values + order[k] * stride, size)


cdef inline void pick_groups(const int64_t* groups, const uint16_t* order, Py_ssize_t n,
                             uint32_t* out, const char* upcoming) noexcept nogil:
    """Copy the groups of the n rows that `order` lists, while prefetching `upcoming`."""
    cdef Py_ssize_t i
    for i in range(n):
        if i % 8 == 0:
            fr_prefetch(<const void*>(<size_t>upcoming + 8 * i))
            fr_prefetch(<const void*>(<size_t>(out + i) + 8 * CACHE_LINE))
        out[i] = <uint32_t>groups[order[i]]


cdef Py_ssize_t drop_ungrouped(int64_t* groups, Py_ssize_t n, uint16_t* rows) noexcept nogil:
    """Pack together the groups that are not -1, list their rows in `rows`, and return how many."""
    cdef int64_t[4] own
    cdef Py_ssize_t i, k, count = 0
    for k in range(3):
        groups[n + k] = -1
    for i in range(ceil_div(n, 4)):
        for k in range(4):
            own[k] = groups[4 * i + k]
        if own[0] & own[1] & own[2] & own[3] >= 0:
            for k in range(4):
                groups[count], rows[count] = own[k], <uint16_t>(4 * i + k)
                count += own[k] >= 0
    return count


cdef void order_by_partition(const int64_t* groups, Py_ssize_t n, int group_bits,
                             Py_ssize_t partitions, uint16_t* order,
                             int32_t* bounds) noexcept nogil:
    """Write the order that sorts n rows stably by partition, and each partition's bounds in it.

    This is a counting sort, in which the four quarters of the rows take turns. Each turn loads
    everything before it stores, since a processor may hold a load back until it knows where every
    earlier store goes.
    """
    cdef uint8_t[BLOCK_ROWS] chosen
    cdef uint32_t[4][MAX_PARTITIONS + 1] counts
    cdef uint32_t[4] own, indices
    cdef Py_ssize_t quarter = ceil_div(n, 4), i, k, partition
    cdef uint32_t last = <uint32_t>partitions - 1, total = 0
    for i in range(n):
        chosen[i] = <uint8_t>(<uint32_t>groups[i] >> group_bits & last)
    memset(&chosen[0] + n, <int>partitions, 4 * quarter - n)
    memset(counts, 0, sizeof(counts))
    for i in range(quarter):
        for k in range(4):
            own[k] = chosen[k * quarter + i]
        for k in range(4):
            counts[k][own[k]] += 1
    for partition in range(partitions + 1):
        bounds[partition] = total
        for k in range(4):
            counts[k][partition], total = total, total + counts[k][partition]
    for i in range(quarter):
        for k in range(4):
            own[k] = chosen[k * quarter + i]
            indices[k] = counts[k][own[k]]
        for k in range(4):
            counts[k][own[k]], order[indices[k]] = indices[k] + 1, <uint16_t>(k * quarter + i)


cdef uint8_t[:, ::1] column_buffers_of(uint8_t[:, ::1] views):
    """Return a ColumnBuffer for the values of each view that has data, and for any mask."""
    cdef uint8_t[:, ::1] rows = zeros((2 * views.shape[0], sizeof(ColumnBuffer)), "u1")
    cdef ColumnBuffer* column_buffers = <ColumnBuffer*>&rows[0, 0]
    cdef const ColumnView* view
    cdef Py_ssize_t j, count = 0
    for j in range(views.shape[0]):
        view = <ColumnView*>&views[j, 0]
        column_buffers[count] = ColumnBuffer(view.data, view.stride, view.itemsize, 0)
        count += view.itemsize > 0
        column_buffers[count] = ColumnBuffer(view.mask, view.mask_stride, 1, 0)
        count += view.mask != NULL
    return rows[:count]


cdef void bind_to_chunk(ColumnView* views, Py_ssize_t count, const ColumnBuffer* column_buffer,
                        const char* chunk) noexcept nogil:
    """Point views at the copies of their columns that a chunk holds."""
    cdef Py_ssize_t j
    for j in range(count):
        if views[j].itemsize:
            views[j].data, views[j].stride = chunk + column_buffer.offset, column_buffer.itemsize
            column_buffer += 1
        if views[j].mask != NULL:
            views[j].mask, views[j].mask_stride = chunk + column_buffer.offset, 1
            column_buffer += 1


cdef class GroupScanJob(Job):
    """Passes every row and its group to `consume_rows`, and then calls `finish_groups`.

    With several parts, group g of part k has the index k * groups + g until the groups are
    finished. A subclass adds its own needs to `scratch_doubles`.
    """

    def __cinit__(self, sources, Keys keys not None, Ranks ranks not None, bounds,
                  Py_ssize_t parts, Py_ssize_t threads, *_):
        """Plan the scan of `sources`: the weights or None, each predictor, and y.

        Each has shape (rows,). If the keys are sorted, `bounds` has shape (groups + 1,) and gives
        each group's first row; otherwise it is None.
        """
        cdef Py_ssize_t count = ranks.count, row_bytes = 4, k
        cdef ColumnBuffer* column_buffer
        self.sources, self.keys, self.ranks = list(sources), keys, ranks
        if check_sources(self.sources, len(self.sources)) != 1 or self.sources[1].rows != keys.n:
            raise ValueError("the keys and the rows do not match")
        self.views = views_of(self.sources)
        self.column_buffers = column_buffers_of(self.views)
        for k in range(self.column_buffers.shape[0]):
            row_bytes += (<ColumnBuffer*>&self.column_buffers[k, 0]).itemsize
        self.chunk_rows = ROWS_IN_PLACE
        while self.chunk_rows < min(CHUNK_BYTES // row_bytes, keys.n, <Py_ssize_t>BLOCK_ROWS):
            self.chunk_rows *= 2
        self.chunk_bytes = GROUPS_OFFSET + 4 * self.chunk_rows
        for k in range(self.column_buffers.shape[0]):
            column_buffer = <ColumnBuffer*>&self.column_buffers[k, 0]
            # The buffers are a cache line apart, so that they use different cache sets.
            column_buffer.offset = self.chunk_bytes
            self.chunk_bytes += column_buffer.itemsize * self.chunk_rows + CACHE_LINE
        self.scan_doubles = (self.views.nbytes + self.chunk_bytes) // sizeof(double)
        self.scratch_doubles = (self.scan_doubles + KEY_DOUBLES + BLOCK_ROWS + LOOK_AHEAD
                                + 4 * SCRATCH_PADDING)
        self.part_rows = round_up(max(ceil_div(keys.n, max(parts, 1)), 1), BLOCK_ROWS)
        self.parts = max(ceil_div(keys.n, self.part_rows), 1)
        if count * self.parts >= UINT32_MAX:
            raise MemoryError(f"fastreg takes under 4,294,967,295 groups, not {count:,}")
        self.groups_per_finish_task = min(round_up(count // (3 * max(threads, 1)) + 1, 256),
                                          1 << 18)
        if threads > 1 and bounds is not None and self.parts == 1:
            firsts = searchsorted(bounds, linspace(0, keys.n, 8 * threads + 1))
            self.task_bounds = array([(a, b, bounds[a], bounds[b]) for a, b in pairwise(firsts)],
                                     "i8")
        elif threads <= self.parts * min(self.parts, 3) or count < 2:
            # Partitioning makes a narrow row cost 2 or 3 times as much, so it pays only with
            # over that many threads for each part.
            self.task_bounds = array(
                [(0, count, k * self.part_rows, min((k + 1) * self.part_rows, keys.n))
                 for k in range(self.parts)], "i8")
        else:
            self.plan_batches(threads, max(1, CHUNKS_PER_THREAD * 20 // max(row_bytes, 20)))
        self.cost = 16 * keys.n
        self.restart()

    cdef int plan_batches(self, Py_ssize_t threads, Py_ssize_t chunks_per_thread) except -1:
        """Choose the number of partitions and the size of a batch, and allocate the chunks."""
        cdef Py_ssize_t chunks = min(threads * chunks_per_thread,
                                     ceil_div(self.keys.n, self.chunk_rows))
        self.partitions = 2
        while self.partitions < min(2 * threads, self.ranks.count, <Py_ssize_t>MAX_PARTITIONS):
            self.partitions *= 2
        while self.partitions << self.group_bits + 4 <= self.ranks.count:
            # Neighbouring groups share cache lines and pages, so they share a partition.
            self.group_bits += 1
        self.chunks = empty((2, chunks, self.chunk_bytes), "u1")
        self.batches = ceil_div(self.keys.n, max(chunks, 1) * self.chunk_rows)
        return 0

    cdef void restart(self) noexcept nogil:
        """Prepare the first round, so that the scan can be run again."""
        self.batch, self.claimed, self.is_finishing = 0, 0, False
        self.consumers = 0 if self.partitions else self.task_bounds.shape[0]
        self.tasks = self.consumers + self.chunks_in(0)

    cdef Py_ssize_t chunks_in(self, Py_ssize_t batch) noexcept nogil:
        """Return the number of chunks in a batch, which is 0 after the last."""
        if batch >= self.batches:
            return 0
        return min(ceil_div(self.keys.n, self.chunk_rows) - batch * self.chunks.shape[1],
                   self.chunks.shape[1])

    cdef bint next_round(self) noexcept nogil:
        """Move on to the next batch, and after the last to the round that finishes the groups."""
        if self.is_finishing:
            return False
        self.is_finishing, self.consumers = self.batch == self.batches, self.partitions
        self.batch, self.claimed = self.batch + 1, 0
        self.tasks = (ceil_div(self.ranks.count, self.groups_per_finish_task)
                      if self.is_finishing else self.consumers + self.chunks_in(self.batch))
        return True

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Do one task, which consumes rows, partitions a chunk, or finishes a range of groups."""
        cdef ScanCursor cursor
        cdef Py_ssize_t start, n
        cursor.own_views = <ColumnView*>take_scratch(&scratch, self.scan_doubles)
        cursor.own_chunk = <char*>(cursor.own_views + self.views.shape[0])
        cursor.groups = <int64_t*>take_scratch(&scratch, BLOCK_ROWS + LOOK_AHEAD)
        cursor.scratch = take_scratch(&scratch, KEY_DOUBLES)
        if self.is_finishing:
            start = task * self.groups_per_finish_task
            self.finish_groups(start, min(start + self.groups_per_finish_task, self.ranks.count),
                               scratch)
            return 0
        if task >= self.consumers:
            task -= self.consumers
            start = (self.batch * self.chunks.shape[1] + task) * self.chunk_rows
            n = min(self.chunk_rows, self.keys.n - start)
            self.partition_rows(&cursor, start, n, self.index_rows(&cursor, start, n),
                                <char*>&self.chunks[self.batch % 2, task, 0])
            return 0
        memcpy(cursor.own_views, &self.views[0, 0], self.views.shape[0] * sizeof(ColumnView))
        bind_to_chunk(cursor.own_views, self.views.shape[0],
                      <ColumnBuffer*>&self.column_buffers[0, 0], cursor.own_chunk)
        cursor.task, cursor.next = task, 0 if self.partitions else self.task_bounds[task, 2]
        return self.consume_rows(&cursor, scratch)

    cdef bint index_rows(self, ScanCursor* cursor, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
        """Write the groups of n rows to the cursor, with -1 for rows that this task does not need.

        Return True if it needs them all.
        """
        cdef KeyBlock block = self.keys.read(start, n, cursor.scratch)
        cdef int64_t* groups = cursor.groups
        cdef const uint8_t* wanted = self.wanted
        cdef int64_t signs = 0, offset = start // self.part_rows * self.ranks.count
        cdef Py_ssize_t first = 0, stop = self.ranks.count, i
        if not self.partitions:
            first, stop = self.task_bounds[cursor.task, 0], self.task_bounds[cursor.task, 1]
        cdef bint has_all = self.ranks.index_rows(&block, n, first, stop, groups)
        cursor.next_keys = <const void*>(<size_t>block.keys + 8 * n)
        if wanted != NULL:
            for i in range(n):
                groups[i] |= -<int64_t>(wanted[max(groups[i], 0)] == 0)
                signs |= groups[i]
        if offset:
            for i in range(n):
                groups[i] += offset & ((<uint64_t>groups[i] >> 63) - 1)  # -1 stays as it is
        return has_all and signs >= 0

    cdef void partition_rows(self, ScanCursor* cursor, Py_ssize_t start, Py_ssize_t n, bint has_all,
                             char* chunk) noexcept nogil:
        """Sort the rows that were just indexed into a chunk by partition, dropping group -1."""
        cdef const int64_t* groups = cursor.groups
        cdef uint16_t* order = <uint16_t*>cursor.scratch
        cdef const ColumnBuffer* s = <ColumnBuffer*>&self.column_buffers[0, 0]
        cdef const ColumnBuffer* last = s + self.column_buffers.shape[0] - 1
        cdef const char* values
        cdef size_t upcoming
        cdef uint16_t* rows = order + BLOCK_ROWS
        cdef Py_ssize_t k
        if not has_all:
            n = drop_ungrouped(cursor.groups, n, rows)
        order_by_partition(groups, n, self.group_bits, max(self.partitions, 1), order,
                           partition_bounds(chunk))
        pick_groups(groups, order, n, <uint32_t*>(chunk + GROUPS_OFFSET), s.data + start * s.stride)
        if not has_all:
            for k in range(n):
                order[k] = rows[order[k]]
        while n and s <= last:
            values = s.data + start * s.stride
            upcoming = <size_t>(s[1].data + start * s[1].stride if s < last else cursor.next_keys)
            if s.itemsize == 8 and s.stride == 8:  # Constant sizes turn each memcpy into one move.
                pick_items(values, 8, order, n, chunk + s.offset, 8, upcoming)
            elif s.itemsize == 8:
                pick_items(values, s.stride, order, n, chunk + s.offset, 8, upcoming)
            elif s.itemsize == 4:
                pick_items(values, s.stride, order, n, chunk + s.offset, 4, upcoming)
            elif s.itemsize == 1:
                pick_items(values, s.stride, order, n, chunk + s.offset, 1, upcoming)
            else:
                pick_items(values, s.stride, order, n, chunk + s.offset, s.itemsize, upcoming)
            s += 1

    cdef void collect_partition(self, ScanCursor* cursor, const char* chunk,
                                Py_ssize_t partition) noexcept nogil:
        """Append one partition of a chunk to the cursor's own, unless it is there already."""
        cdef Py_ssize_t first = partition_bounds(chunk)[partition]
        cdef Py_ssize_t n = partition_bounds(chunk)[partition + 1] - first, k
        cdef const uint32_t* groups = <const uint32_t*>(chunk + GROUPS_OFFSET) + first
        cdef int64_t* out = cursor.groups + cursor.n
        cdef const ColumnBuffer* s
        for k in range(n):
            out[k] = groups[k]
        if chunk != cursor.own_chunk:
            for k in range(self.column_buffers.shape[0]):
                s = <ColumnBuffer*>&self.column_buffers[k, 0]
                memcpy(cursor.own_chunk + s.offset + cursor.n * s.itemsize,
                       chunk + s.offset + first * s.itemsize, n * s.itemsize)
        cursor.n += n

    cdef void next_in_place(self, ScanCursor* cursor) noexcept nogil:
        """Give the cursor the task's next rows of the input.

        They are copied only if some are not needed.
        """
        cdef Py_ssize_t stop = self.task_bounds[cursor.task, 3], start, n
        while cursor.n == 0 and cursor.next < stop:
            start, n = cursor.next, min(stop - cursor.next, <Py_ssize_t>ROWS_IN_PLACE)
            cursor.next += n
            if start % (64 * ROWS_IN_PLACE) < ROWS_IN_PLACE and self.is_stopped():
                return
            if self.index_rows(cursor, start, n):
                cursor.views, cursor.start, cursor.n = <ColumnView*>&self.views[0, 0], start, n
            else:
                self.partition_rows(cursor, start, n, False, cursor.own_chunk)
                self.collect_partition(cursor, cursor.own_chunk, 0)

    cdef void next_partitioned(self, ScanCursor* cursor) noexcept nogil:
        """Fill the cursor's own chunk with the task's partition of the next chunks."""
        cdef const char* chunk
        cdef const int32_t* bounds
        while cursor.next < self.chunks_in(self.batch - 1):
            chunk = <char*>&self.chunks[(self.batch - 1) % 2, cursor.next, 0]
            bounds = partition_bounds(chunk) + cursor.task
            if cursor.n + bounds[1] - bounds[0] > self.chunk_rows:
                return
            self.collect_partition(cursor, chunk, cursor.task)
            cursor.next += 1

    cdef bint next_rows(self, ScanCursor* cursor) noexcept nogil:
        """Advance the cursor by up to BLOCK_ROWS rows. Return False if the task has no more."""
        cdef Py_ssize_t k
        cursor.views, cursor.start, cursor.n, cursor.next_keys = cursor.own_views, 0, 0, NULL
        if self.partitions:
            self.next_partitioned(cursor)
        else:
            self.next_in_place(cursor)
        if cursor.n:
            for k in range(LOOK_AHEAD):
                cursor.groups[cursor.n + k] = cursor.groups[0]
        return cursor.n > 0

    cdef int consume_rows(self, ScanCursor* cursor, double* scratch) noexcept nogil:
        """Process rows until `next_rows` gives False, and return their FR_ROW_ flags."""
        return 0

    cdef void finish_groups(self, Py_ssize_t first, Py_ssize_t stop,
                            double* scratch) noexcept nogil:
        """Complete the groups from `first` up to `stop`, once all the rows have been consumed."""
