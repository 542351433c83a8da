# A line for each group, without sorting.
#
# Each thread reads all the keys but owns a range of the groups, so a group's rows are summed in
# their own order however many threads there are.
cimport cython
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from ..arith.double_double cimport DD, dd, two_sum
from ..line.panel cimport set_field
from ..line.store cimport LineStore
from ..read.columns cimport Source, common_length
from ..read.keys cimport KEY_DOUBLES, LOOK_AHEAD, KeyBlock, Keys, Ranks
from ..read.rows cimport (
    BLOCK_ROWS, BUFFERS_PER_ROW, Reader, init_reader, inputs_of, read_rows, rows_are_tame,
)
from ..runtime.jobs cimport SlicedJob
from ..runtime.scratch cimport SCRATCH_GAP, take
from ..simd.kernels cimport (
    FR_D, FR_DD, FR_DE, FR_E, FR_EE, FR_FAULTS, FR_INT64, FR_MASKED, FR_N, FR_PANEL,
    FR_PANEL_FIELDS, FR_PITCH, FR_W, FR_X, FR_Y, Rows, fr_fault_of, fr_is_tame, fr_prefetch,
    fr_row_faults, simd,
)

cdef enum:
    GROUP_BLOCK = 512
    ROWS_BETWEEN_POLLS = 64 * GROUP_BLOCK
    GROUP_RUN = 64  # rows that a group sums plainly before they join its total


cdef struct GroupExtra:
    # Touched only for weights, and for integers beyond 2^53.
    double w, x_lo, y_lo


cdef struct GroupTotal:
    DD w, d, e, dd, de, ee


cdef inline void move_term(DD* total, double* term) noexcept nogil:
    cdef DD sum = two_sum(total.hi, term[0])
    total.hi, total.lo, term[0] = sum.hi, total.lo + sum.lo, 0


cdef void close_run(GroupRun* run, GroupTotal* total) noexcept nogil:
    move_term(&total.d, &run.d)
    move_term(&total.e, &run.e)
    move_term(&total.dd, &run.dd)
    move_term(&total.de, &run.de)
    move_term(&total.ee, &run.ee)


cdef inline void add_to_run(GroupRun* run, double d, double e, double wd, double we) noexcept nogil:
    run.d += wd
    run.e += we
    run.dd += wd * d
    run.de += wd * e
    run.ee += we * e
    run.n += 1


cdef inline void prefetch_next_block(const void* value) noexcept nogil:
    fr_prefetch(<const void*>(<size_t>value + 8 * GROUP_BLOCK))


cdef class GroupWalk(SlicedJob):
    """Run it over all the rows, then call `select_solving` and run it once more."""

    def __cinit__(self, Source x not None, Source y not None, Source weights, Keys keys not None,
                  Ranks ranks not None, LineStore store not None, Py_ssize_t threads):
        if common_length(x, y, weights) != keys.n:
            raise ValueError("the keys and the rows do not match")
        store.expect(ranks.count)
        self.inputs, self.sources = inputs_of(x, y, weights), (x, y, weights)
        self.room = max(ranks.count, 1)
        self.keys, self.ranks, self.store = keys, ranks, store
        self.tasks, self.cost = min(threads, ranks.count), 4 * keys.n
        self.scratch_doubles = (KEY_DOUBLES + (BUFFERS_PER_ROW + 2) * BLOCK_ROWS + LOOK_AHEAD
                                + 3 * SCRATCH_GAP)

    def select_solving(self):
        self.solving, self.claimed, self.cost = True, 0, 30 * self.ranks.count

    cdef bint has_integers(self) noexcept nogil:
        return self.inputs.x.kind >= FR_INT64 or self.inputs.y.kind >= FR_INT64

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef Py_ssize_t first = self.ranks.count * task // self.tasks
        cdef Py_ssize_t stop = self.ranks.count * (task + 1) // self.tasks
        if self.solving:
            self.solve_groups(first, stop, scratch)
            return 0
        cdef Reader reader
        init_reader(&reader, take(&scratch, BUFFERS_PER_ROW * BLOCK_ROWS), BLOCK_ROWS)
        cdef int32_t* rows = <int32_t*>take(&scratch, BLOCK_ROWS)
        cdef int64_t* groups = <int64_t*>take(&scratch, BLOCK_ROWS + LOOK_AHEAD)
        cdef Py_ssize_t start = self.start, end = min(self.stop, self.keys.n), n, count, k
        cdef KeyBlock block
        cdef int saw = 0
        while start < end and (start % ROWS_BETWEEN_POLLS >= GROUP_BLOCK or not self.is_stopped()):
            n = min(end - start, <Py_ssize_t>GROUP_BLOCK)
            block = self.keys.read(start, n, scratch)
            count = self.ranks.select(&block, n, first, stop, rows, groups)
            count = self.narrow(rows, groups, count)
            if count:
                for k in range(count, count + LOOK_AHEAD):
                    groups[k] = first
                read_rows(&self.inputs, start, n, False, &reader)
                saw |= self.add_rows(&reader.rows, rows, groups, count, block.keys)
            start += n
        return saw

    cdef Py_ssize_t narrow(self, int32_t* rows, int64_t* groups, Py_ssize_t count) noexcept nogil:
        """Drops listed rows that this pass does not need, and returns how many are left."""
        return count

    cdef int add_rows(self, const Rows* block, const int32_t* rows, const int64_t* groups,
                      Py_ssize_t count, const int64_t* keys) noexcept nogil:
        """Row rows[k] of the block is in groups[k], which may be read LOOK_AHEAD past its end."""
        return 0

    cdef void solve_groups(self, Py_ssize_t first, Py_ssize_t stop, double* scratch) noexcept nogil:
        pass


@cython.final
cdef class SumGroupsJob(GroupWalk):
    cdef GroupExtra[::1] extras
    cdef GroupTotal[::1] totals
    cdef bint has_extras
    cdef readonly bint needs_revisit

    def __cinit__(self, *_):
        self.runs = <GroupRun[:self.room]>self.zeroed(self.room * sizeof(GroupRun))
        self.extras = <GroupExtra[:self.room]>self.zeroed(self.room * sizeof(GroupExtra))
        self.totals = <GroupTotal[:self.room]>self.zeroed(self.room * sizeof(GroupTotal))
        self.faults = <uint8_t[:self.room]>self.zeroed(self.room)

    cdef int add_rows(self, const Rows* block, const int32_t* rows, const int64_t* groups,
                      Py_ssize_t count, const int64_t* keys) noexcept nogil:
        cdef const double* xs = block.x
        cdef const double* ys = block.y
        if block.w != NULL or block.x_lo != NULL or block.y_lo != NULL:
            self.has_extras = True  # for good: a group's first row may have had a low half
        cdef bint plain = not self.has_extras, tame = plain and rows_are_tame(block)
        cdef double x, y
        cdef Py_ssize_t k
        cdef int saw = 0
        if tame:
            for k in range(count):
                fr_prefetch(&self.runs[groups[k + LOOK_AHEAD]])
                if k % 4 == 0:
                    prefetch_next_block(xs + rows[k])
                    prefetch_next_block(ys + rows[k])
                    prefetch_next_block(keys + rows[k])
                self.add_plain_row(groups[k], xs[rows[k]], ys[rows[k]])
            return 0
        for k in range(count):
            fr_prefetch(&self.runs[groups[k + LOOK_AHEAD]])
            x, y = xs[rows[k]], ys[rows[k]]
            if plain and fr_is_tame(x) and fr_is_tame(y):
                self.add_plain_row(groups[k], x, y)
            else:
                fr_prefetch(&self.extras[groups[k + LOOK_AHEAD]])
                saw |= self.add_any_row(block, rows[k], groups[k])
        return saw

    cdef inline void add_plain_row(self, Py_ssize_t group, double x, double y) noexcept nogil:
        cdef GroupRun* run = &self.runs[group]
        if (run.n + 1) % GROUP_RUN < 2:
            if run.n % GROUP_RUN:
                fr_prefetch(&self.totals[group].d)
                fr_prefetch(&self.totals[group].ee.lo)
            elif run.n:
                close_run(run, &self.totals[group])
            elif self.store.rules.has_intercept:
                run.x, run.y = x, y
        add_to_run(run, x - run.x, y - run.y, x - run.x, y - run.y)

    cdef inline int add_any_row(self, const Rows* block, Py_ssize_t row,
                                Py_ssize_t group) noexcept nogil:
        cdef GroupRun* run = &self.runs[group]
        cdef GroupExtra* extra = &self.extras[group]
        cdef double x = block.x[row], y = block.y[row], w = block.w[row] if block.w != NULL else 1
        cdef double x_lo = low_half(block.x_lo, row), y_lo = low_half(block.y_lo, row)
        cdef int saw
        if not (fr_is_tame(x) & fr_is_tame(y) & fr_is_tame(w) & (w > 0)):
            saw = fr_row_faults(x, y, w)
            if saw or w == 0:
                self.faults[group] |= saw
                return saw & ~FR_MASKED
            x = NAN  # so that the group is revisited
        if run.n == 0 and self.store.rules.has_intercept:
            run.x, run.y, extra.x_lo, extra.y_lo = x, y, x_lo, y_lo
        if run.n and run.n % GROUP_RUN == 0:
            close_run(run, &self.totals[group])
            move_term(&self.totals[group].w, &extra.w)
        x, y = (x - run.x) + (x_lo - extra.x_lo), (y - run.y) + (y_lo - extra.y_lo)
        add_to_run(run, x, y, w * x, w * y)
        extra.w += w
        return 0

    cdef void solve_groups(self, Py_ssize_t first, Py_ssize_t stop, double* scratch) noexcept nogil:
        cdef double* panel = take(&scratch, FR_PANEL_FIELDS * FR_PITCH)
        cdef Py_ssize_t count, k
        while first < stop:
            count = min(stop - first, <Py_ssize_t>FR_PANEL)
            if count < FR_PANEL:
                memset(panel, 0, FR_PANEL_FIELDS * FR_PITCH * sizeof(double))
            for k in range(count):
                self.put_sums(first + k, panel + k)
            if simd.solve_panel(panel, count, &self.store.rules, False, scratch):
                self.needs_revisit = True
            self.store.put_panel(scratch, first, count)
            first += count

    cdef inline void put_sums(self, Py_ssize_t group, double* panel) noexcept nogil:
        cdef GroupRun run = self.runs[group]
        cdef GroupExtra extra
        cdef GroupTotal total
        memset(&extra, 0, sizeof(GroupExtra))
        memset(&total, 0, sizeof(GroupTotal))
        if self.has_extras:
            extra = self.extras[group]
        if run.n > GROUP_RUN:
            total = self.totals[group]
        close_run(&run, &total)
        move_term(&total.w, &extra.w)
        set_field(panel, FR_W,
                  total.w if self.inputs.w.data != NULL else dd(<double>run.n, 0))
        set_field(panel, FR_D, total.d)
        set_field(panel, FR_E, total.e)
        set_field(panel, FR_DD, total.dd)
        set_field(panel, FR_DE, total.de)
        set_field(panel, FR_EE, total.ee)
        set_field(panel, FR_X, dd(run.x, extra.x_lo))
        set_field(panel, FR_Y, dd(run.y, extra.y_lo))
        panel[FR_N * FR_PITCH] = <double>run.n
        panel[FR_FAULTS * FR_PITCH] = fr_fault_of(
            self.faults[group], self.store.rules.omits_missing)
