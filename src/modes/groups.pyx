# A line for each group, without sorting: each row is added to its group's plain sums.
cimport cython
from libc.math cimport NAN, isnan, sqrt
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memset

from ..arith.double_double cimport DD, dd, two_sum
from ..arith.moments cimport Moments
from ..line.panel cimport needs_retry, set_field, set_moments
from ..line.store cimport LineStore
from ..read.columns cimport ColumnView
from ..read.keys cimport LOOK_AHEAD
from ..read.rows cimport BLOCK_ROWS, BUFFERS_PER_ROW, Inputs, Reader, init_reader, read_rows
from ..read.walk cimport Cursor, GroupScanJob
from ..runtime.jobs cimport check_records
from ..runtime.scratch cimport take
from ..simd.kernels cimport (
    FR_D, FR_DD, FR_DE, FR_E, FR_EE, FR_FAULTS, FR_INT64, FR_MASKED, FR_N, FR_PANEL,
    FR_PANEL_FIELDS, FR_PITCH, FR_SLOPE, FR_TAG, FR_W, FR_X, FR_Y, Rows, fr_fault_of, fr_is_tame,
    fr_prefetch, fr_row_faults, simd,
)

cdef enum:
    GROUP_RUN = 64  # rows that a group sums plainly before they join its total
    MOST_PARTS = 32

MAX_GROUP_PARTS = MOST_PARTS


cdef struct GroupExtra:
    # Touched only for weights, and for integers beyond 2^53.
    double w, x_lo, y_lo


cdef struct GroupTotal:
    DD w, d, e, dd, de, ee


cdef struct GroupSums:
    # All of a group's rows in one part, about the point (x, y).
    DD x, y
    GroupTotal total
    uint64_t n


cdef inline void move_term(DD* total, double* term) noexcept nogil:
    cdef DD sum = two_sum(total.hi, term[0])
    total.hi, total.lo, term[0] = sum.hi, total.lo + sum.lo, 0


cdef inline DD tidy(DD total) noexcept nogil:
    return two_sum(total.hi, total.lo)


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


cdef inline void add_plain_row(GroupRun* run, GroupTotal* total, double x, double y,
                               bint has_intercept) noexcept nogil:
    if (run.n + 1) % GROUP_RUN < 2:
        if run.n % GROUP_RUN:
            fr_prefetch(&total.d)
            fr_prefetch(&total.ee.lo)
        elif run.n:
            close_run(run, total)
        elif has_intercept:
            run.x, run.y = x, y
    add_to_run(run, x - run.x, y - run.y, x - run.x, y - run.y)


cdef GroupSums joined(const GroupSums* parts, Py_ssize_t count, bint has_intercept) noexcept nogil:
    """Of parts that have rows. The solve judges its error by how much the sums cancel, so these are
    about a point so far from the mean that they cancel as much as the parts' own did."""
    cdef const GroupSums* heaviest = parts
    cdef const GroupTotal* t
    cdef GroupSums whole
    cdef double[MOST_PARTS] xs, ys  # each part's point, from the heaviest one's
    cdef double w = 0, x = 0, y = 0, dd_all = 0, ee_all = 0, sxx = 0, sxy = 0, syy = 0, u, v
    cdef Py_ssize_t k
    memset(&whole, 0, sizeof(GroupSums))
    for k in range(count):
        heaviest = parts + k if parts[k].total.w.hi > heaviest.total.w.hi else heaviest
    for k in range(count):
        t = &parts[k].total
        xs[k] = (parts[k].x.hi - heaviest.x.hi) + (parts[k].x.lo - heaviest.x.lo)
        ys[k] = (parts[k].y.hi - heaviest.y.hi) + (parts[k].y.lo - heaviest.y.lo)
        x += t.d.hi + t.w.hi * xs[k]
        y += t.e.hi + t.w.hi * ys[k]
        w, dd_all, ee_all = w + t.w.hi, dd_all + t.dd.hi, ee_all + t.ee.hi
        whole.n += parts[k].n
    whole.total.w.hi, whole.total.d.hi, whole.total.e.hi = w, x, y
    x, y = x / w * has_intercept, y / w * has_intercept
    for k in range(count):
        t, u, v = &parts[k].total, xs[k] - x, ys[k] - y
        sxx += t.dd.hi + u * (2 * t.d.hi + t.w.hi * u)
        sxy += t.de.hi + u * (t.e.hi + t.w.hi * v) + v * t.d.hi
        syy += t.ee.hi + v * (2 * t.e.hi + t.w.hi * v)
    u, v = sqrt(max(dd_all - sxx, 0.0) / w), sqrt(max(ee_all - syy, 0.0) / w)
    if has_intercept:
        whole.x = dd(heaviest.x.hi, heaviest.x.lo + (x - u))
        whole.y = dd(heaviest.y.hi, heaviest.y.lo + (y - v))
        whole.total.d.hi, whole.total.e.hi = w * u, w * v
    whole.total.dd.hi, whole.total.ee.hi = sxx + w * u * u, syy + w * v * v
    whole.total.de.hi = sxy + w * u * v
    return whole


cdef inline void prefetch_item(const void* values, Py_ssize_t k) noexcept nogil:
    fr_prefetch(<const void*>(<size_t>values + 8 * k))


cdef class GroupWalk(GroupScanJob):
    """What the two passes share."""

    def __cinit__(self, sources, keys, ranks, bounds, parts, threads, LineStore store not None):
        cdef const ColumnView* views = <ColumnView*>&self.views[0, 0]
        if len(self.sources) != 3 or self.parts > MOST_PARTS:
            raise ValueError("a line needs the weights or None, x and y, in a few parts")
        store.expect(self.ranks.count)
        self.moments_array = None
        self.store, self.room = store, max(self.ranks.count * self.parts, 1)
        self.is_weighted = self.sources[0] is not None
        self.x_is_wide, self.y_is_wide = views[1].kind >= FR_INT64, views[2].kind >= FR_INT64
        self.scratch_doubles += BUFFERS_PER_ROW * BLOCK_ROWS

    cdef int take_rows(self, Cursor* cursor, double* scratch) noexcept nogil:
        cdef Reader reader
        cdef Inputs inputs
        cdef int row_flags = 0
        init_reader(&reader, scratch, BLOCK_ROWS)
        while self.next_rows(cursor):
            inputs.w, inputs.x, inputs.y = cursor.views[0], cursor.views[1], cursor.views[2]
            read_rows(&inputs, cursor.start, cursor.n, False, &reader)
            row_flags |= self.add_rows(&reader.rows, cursor.groups, cursor.next_keys)
        return row_flags

    cdef int add_rows(self, const Rows* block, const int64_t* groups,
                      const void* next_keys) noexcept nogil:
        """As the cursor has them."""
        return 0


@cython.final
cdef class SumGroupsJob(GroupWalk):
    cdef GroupExtra[::1] extras
    cdef GroupTotal[::1] totals
    cdef uint8_t[::1] faults
    cdef bint has_extras, is_exact

    def __cinit__(self, *_):
        self.runs = <GroupRun[:self.room]>self.zeroed(self.room * sizeof(GroupRun))
        self.extras = <GroupExtra[:self.room]>self.zeroed(self.room * sizeof(GroupExtra))
        self.totals = <GroupTotal[:self.room]>self.zeroed(self.room * sizeof(GroupTotal))
        self.faults = <uint8_t[:self.room]>self.zeroed(self.room)
        self.is_left = <uint8_t[:self.room]>self.zeroed(self.room)

    def select_moments(self, uint8_t[:, ::1] moments_array not None, bint is_exact):
        """Zeros, for a stream's part. If it `is_exact`, all are left to the second pass."""
        check_records(moments_array, self.ranks.count, sizeof(Moments))
        self.moments_array = moments_array
        self.is_exact = is_exact or not self.store.rules.has_intercept

    cdef int add_rows(self, const Rows* block, const int64_t* groups,
                      const void* next_keys) noexcept nogil:
        cdef const double* xs = block.x
        cdef const double* ys = block.y
        cdef GroupRun* runs = &self.runs[0]
        cdef GroupTotal* totals = &self.totals[0]
        cdef Py_ssize_t n = block.n, done = 0, k, j
        cdef int64_t[4] own
        if not self.has_extras and (block.w != NULL or block.x_lo != NULL or block.y_lo != NULL):
            self.has_extras = True  # for good: a group's first row may have had a low half
        cdef bint plain = not self.has_extras, has_intercept = self.store.rules.has_intercept
        cdef bint tame = simd.is_tame(xs, n) and simd.is_tame(ys, n)
        cdef int row_flags = 0
        for k in range(min(n, <Py_ssize_t>LOOK_AHEAD)):
            fr_prefetch(runs + groups[k])
        if plain and tame:
            done = n - n % 4
            for k in range(0, done, 4):
                if next_keys != NULL and k % 8 == 0:
                    prefetch_item(xs, n + k)
                    prefetch_item(ys, n + k)
                    prefetch_item(next_keys, k)
                for j in range(4):  # before any store, which might hold these loads up
                    own[j] = groups[k + j]
                    fr_prefetch(runs + groups[k + j + LOOK_AHEAD])
                for j in range(4):
                    add_plain_row(runs + own[j], totals + own[j], xs[k + j], ys[k + j],
                                  has_intercept)
        tame = tame and (block.w == NULL or simd.is_tame(block.w, n))
        for k in range(done, n):
            fr_prefetch(runs + groups[k + LOOK_AHEAD])
            if plain and fr_is_tame(xs[k]) and fr_is_tame(ys[k]):
                add_plain_row(runs + groups[k], totals + groups[k], xs[k], ys[k], has_intercept)
            else:
                fr_prefetch(&self.extras[groups[k + LOOK_AHEAD]])
                row_flags |= self.add_any_row(block, k, groups[k], tame)
        return row_flags

    cdef inline int add_any_row(self, const Rows* block, Py_ssize_t row, Py_ssize_t group,
                                bint is_tame) noexcept nogil:
        cdef GroupRun* run = &self.runs[group]
        cdef GroupExtra* extra = &self.extras[group]
        cdef double x = block.x[row], y = block.y[row], w = block.w[row] if block.w != NULL else 1
        cdef double x_lo = low_half(block.x_lo, row), y_lo = low_half(block.y_lo, row)
        cdef int row_flags
        if not (w > 0 and (is_tame or fr_is_tame(x) & fr_is_tame(y) & fr_is_tame(w))):
            row_flags = fr_row_faults(x, y, w)
            if row_flags or w == 0:
                self.faults[group] |= row_flags
                return row_flags & ~FR_MASKED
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

    cdef void finish_groups(self, Py_ssize_t first, Py_ssize_t stop,
                            double* scratch) noexcept nogil:
        cdef double* panel = take(&scratch, FR_PANEL_FIELDS * FR_PITCH)
        cdef Py_ssize_t count, k
        cdef const double* tags = scratch + FR_TAG * FR_PITCH
        while first < stop:
            count = min(stop - first, <Py_ssize_t>FR_PANEL)
            if count < FR_PANEL:
                memset(panel, 0, FR_PANEL_FIELDS * FR_PITCH * sizeof(double))
            for k in range(count):
                self.put_sums(first + k, panel + k)
            simd.solve_panel(panel, count, &self.store.rules, False, scratch)
            if self.moments_array is None:
                self.store.put_panel(scratch, first, count)
            for k in range(count):
                if (needs_retry(tags[k]) if self.moments_array is None
                        else not self.put_record(first + k, panel + k,
                                                 scratch[FR_SLOPE * FR_PITCH + k])):
                    self.is_left[first + k] = True
            first += count

    @property
    def needs_refinement(self):
        return memchr(&self.is_left[0], True, self.ranks.count) != NULL

    cdef inline bint put_record(self, Py_ssize_t group, const double* panel,
                                double slope) noexcept nogil:
        """False if the plain sums will not do, for any line that the part may merge into."""
        cdef Moments* m = <Moments*>&self.moments_array[group, 0]
        cdef double n = panel[FR_N * FR_PITCH], squares = panel[FR_DD * FR_PITCH]
        cdef Moments plain
        m.row_flags = self.faults[group] & ~FR_MASKED
        if n == 0:
            return True
        if self.is_exact or (isnan(slope) and not (n == 1 and squares == 0)):
            return False
        plain = m[0]
        set_moments(panel, &plain)
        # The solve allowed for the part's own r, but the whole line's may be as low as 0.1.
        if squares * panel[FR_EE * FR_PITCH] > 200 * plain.sxx.hi * plain.syy.hi:
            return False
        m[0] = plain
        return True

    cdef inline void read_sums(self, Py_ssize_t entry, GroupSums* sums) noexcept nogil:
        cdef GroupRun run = self.runs[entry]
        cdef GroupExtra extra = self.extras[entry] if self.has_extras else GroupExtra(0, 0, 0)
        cdef GroupTotal total = GroupTotal(dd(extra.w, 0), dd(run.d, 0), dd(run.e, 0),
                                           dd(run.dd, 0), dd(run.de, 0), dd(run.ee, 0))
        if run.n > GROUP_RUN:
            total = self.totals[entry]
            close_run(&run, &total)
            move_term(&total.w, &extra.w)
            total = GroupTotal(tidy(total.w), tidy(total.d), tidy(total.e), tidy(total.dd),
                               tidy(total.de), tidy(total.ee))
        if not self.is_weighted:
            total.w = dd(<double><int64_t>run.n, 0)
        sums[0] = GroupSums(dd(run.x, extra.x_lo), dd(run.y, extra.y_lo), total, run.n)

    cdef inline void put_sums(self, Py_ssize_t group, double* panel) noexcept nogil:
        """It leaves the whole group's count and faults with the first part's."""
        cdef GroupSums[MOST_PARTS] parts
        cdef GroupSums* sums = parts
        self.read_sums(group, parts)
        cdef Py_ssize_t part, count = sums.n > 0
        cdef int faults = self.faults[group]
        for part in range(1, self.parts):
            self.read_sums(part * self.ranks.count + group, &parts[count])
            faults |= self.faults[part * self.ranks.count + group]
            count += parts[count].n > 0
        if count > 1:
            parts[0] = joined(parts, count, self.store.rules.has_intercept)
        if self.parts > 1:
            self.runs[group].n, self.faults[group] = sums.n, faults
        set_field(panel, FR_W, sums.total.w)
        set_field(panel, FR_D, sums.total.d)
        set_field(panel, FR_E, sums.total.e)
        set_field(panel, FR_DD, sums.total.dd)
        set_field(panel, FR_DE, sums.total.de)
        set_field(panel, FR_EE, sums.total.ee)
        set_field(panel, FR_X, sums.x)
        set_field(panel, FR_Y, sums.y)
        panel[FR_N * FR_PITCH] = <double>sums.n
        panel[FR_FAULTS * FR_PITCH] = fr_fault_of(faults, self.store.rules.omits_missing)
