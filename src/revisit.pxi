# Groups whose plain sums were not enough. Their rows are collected into short blocks, which are
# taken as `fit` would take them.
cimport cython
cimport kernels
from kernels cimport FR_PANEL, FR_TAG, Rows, fr_prefetch
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

cdef enum:
    HELD_ROWS = 48


cdef struct Held:
    double* values  # `capacity` rows of `width` values
    Moments* total  # of the blocks swept so far; NULL for a group that is one block
    int32_t count, capacity


@cython.final
cdef class RevisitJob(GroupWalk):
    cdef Held* held
    cdef uint8_t* wanted
    cdef Moments* records
    cdef int width

    def __cinit__(self, *_):
        self.width = 5 if self.has_integers() else 3 if self.inputs.w.data != NULL else 2
        self.held = <Held*>self.zeroed(self.ranks.count * sizeof(Held))
        self.wanted = <uint8_t*>self.zeroed(self.ranks.count)

    def prepare(self, SumGroupsJob summed not None, uint8_t[:, ::1] records=None):
        """Given `records`, every group is revisited, and its moments go there unsolved."""
        cdef Py_ssize_t group, size = 0
        cdef Held* held
        if summed.results is not self.results:
            raise ValueError("the two passes must share a table")
        if records is not None:
            self.records = moments_in(records, self.ranks.count)
            self.memory.append(records)
        for group in range(self.ranks.count):
            if records is not None:
                self.records[group].saw = summed.faults[group] & ~kernels.FR_MASKED
            if records is not None or needs_retry(self.results.table.column[FR_TAG][group]):
                self.wanted[group] = 1 + (summed.runs[group].n > HELD_ROWS)
                self.held[group].capacity = <int32_t>min(summed.runs[group].n, <uint64_t>HELD_ROWS)
                size += self.doubles_for(group)
        cdef double* memory = <double*>self.zeroed(size * sizeof(double))
        for group in range(self.ranks.count):
            if self.wanted[group]:
                held = &self.held[group]
                held.values = memory
                if self.wanted[group] == 2:
                    held.total = <Moments*>(memory + self.width * HELD_ROWS)
                memory += self.doubles_for(group)

    cdef inline Py_ssize_t doubles_for(self, Py_ssize_t group) noexcept nogil:
        return self.held[group].capacity * self.width + (self.wanted[group] - 1) * MOMENTS_DOUBLES

    cdef Py_ssize_t narrow(self, int32_t* rows, int64_t* groups, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t k, kept = 0
        for k in range(count):
            rows[kept], groups[kept] = rows[k], groups[k]
            kept += self.wanted[groups[k]] != 0
        return kept

    cdef int add_rows(self, const Rows* block, const int32_t* rows, const int64_t* groups,
                      Py_ssize_t count, const int64_t* keys) noexcept nogil:
        cdef Held* held
        cdef double* slot
        cdef double x, y, w
        cdef Py_ssize_t k
        for k in range(count):
            fr_prefetch(&self.held[groups[k + LOOK_AHEAD]])
            held = &self.held[groups[k + LOOK_AHEAD // 2]]
            fr_prefetch(<void*>(<size_t>held.values + 8 * held.count * self.width))
            held = &self.held[groups[k]]
            x, y, w = block.x[rows[k]], block.y[rows[k]], block.w[rows[k]] if block.w else 1
            if held.count == held.capacity or not (w > 0 and x - x == y - y):
                continue
            slot = held.values + held.count * self.width
            slot[0], slot[1] = x, y
            if self.width > 2:
                slot[2] = w
            if self.width > 3:
                slot[3], slot[4] = low_half(block.x_lo, rows[k]), low_half(block.y_lo, rows[k])
            held.count += 1
            if held.count == held.capacity and held.total != NULL:
                self.sweep(held, held.total)
        return 0

    cdef void sweep(self, Held* held, Moments* total) noexcept nogil:
        cdef double[BUFFERS_PER_ROW * HELD_ROWS] memory
        cdef Reader reader
        cdef Moments block
        if held.count == 0:
            return
        init_reader(&reader, memory, HELD_ROWS)
        # The buffers lie in the order of a held row: x, y, w, x_lo, y_lo.
        simd.transpose(held.values, self.width, held.count, self.width, reader.buffers.x, HELD_ROWS)
        reader.rows, reader.x_origin, reader.y_origin = reader.buffers, dd(0, 0), dd(0, 0)
        reader.rows.n, held.count = held.count, 0
        if self.inputs.w.data == NULL:
            reader.rows.w = NULL
        if self.inputs.x.kind < kernels.FR_INT64:
            reader.rows.x_lo = NULL
        if self.inputs.y.kind < kernels.FR_INT64:
            reader.rows.y_lo = NULL
        block_moments(&reader, total, &block)
        merge(total, &block)

    cdef void solve_groups(self, Py_ssize_t first, Py_ssize_t stop, double* scratch) noexcept nogil:
        cdef Moments total
        cdef Py_ssize_t group
        for group in range(first, stop):
            if group % FR_PANEL == 0 and self.is_stopped():
                return
            if self.wanted[group]:
                clear_moments(&total)
                if self.held[group].total != NULL:
                    total = self.held[group].total[0]
                self.sweep(&self.held[group], &total)
                if self.records != NULL:
                    merge(&self.records[group], &total)
                else:
                    self.results.put_moments(&total, &self.results.table, group)
