# Fitting a line for each group, without sorting: each row is added to its group's float64 sums.
#
# The solve bounds its error from how much those sums cancel. Groups that would not be accurate are
# left to a second pass, in refine_groups.pyx.
cimport cython
from libc.math cimport NAN, isnan, sqrt
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memset

from ..arith.double_double cimport DD, dd, two_sum
from ..arith.moments cimport Moments
from ..line.panel cimport needs_retry, set_field, set_moments
from ..line.store cimport LineStore
from ..read.columns cimport ColumnView
from ..read.group_scan cimport GroupScanJob, ScanCursor
from ..read.keys cimport LOOK_AHEAD
from ..read.rows cimport BLOCK_ROWS, BUFFERS_PER_ROW, Inputs, Reader, init_reader, read_rows
from ..runtime.jobs cimport check_moments_array
from ..runtime.scratch cimport take_scratch
from ..simd.kernels cimport (
    FR_D, FR_DD, FR_DE, FR_E, FR_EE, FR_FAULTS, FR_INT64, FR_N, FR_PANEL, FR_PANEL_FIELDS, FR_PITCH,
    FR_ROW_MASKED, FR_SLOPE, FR_TAG, FR_W, FR_X, FR_Y, Rows, fr_fault_of, fr_in_safe_range,
    fr_prefetch, fr_row_flags, simd,
)

cdef enum:
    SUBTOTAL_ROWS = 64  # rows that are summed in float64 before they join a group's total
    MAX_PARTS = 32

MAX_GROUP_PARTS = MAX_PARTS


# The part of a group's subtotal that is touched only for weights, and for integers beyond 2^53.
cdef struct GroupExtra:
    double w, x_lo, y_lo


# The double-double total of a group's earlier subtotals.
cdef struct GroupTotal:
    DD w, d, e, dd, de, ee


# The sums of all of a group's rows in one part, about the point (x, y).
cdef struct GroupSums:
    DD x, y
    GroupTotal total
    uint64_t n


cdef inline void move_term(DD* total, double* term) noexcept nogil:
    """Add a term to a total, keeping the rounding error, and reset the term to 0."""
    cdef DD sum = two_sum(total.hi, term[0])
    total.hi, total.lo, term[0] = sum.hi, total.lo + sum.lo, 0


cdef inline DD tidy(DD total) noexcept nogil:
    """Return a total with its halves normalised."""
    return two_sum(total.hi, total.lo)


cdef void flush_subtotal(GroupSubtotal* subtotal, GroupTotal* total) noexcept nogil:
    """Move a group's subtotal into its total."""
    move_term(&total.d, &subtotal.d)
    move_term(&total.e, &subtotal.e)
    move_term(&total.dd, &subtotal.dd)
    move_term(&total.de, &subtotal.de)
    move_term(&total.ee, &subtotal.ee)


cdef inline void add_to_subtotal(GroupSubtotal* subtotal, double d, double e, double wd,
                                 double we) noexcept nogil:
    """Add one row, given its deviations d and e, and those times its weight."""
    subtotal.d += wd
    subtotal.e += we
    subtotal.dd += wd * d
    subtotal.de += wd * e
    subtotal.ee += we * e
    subtotal.n += 1


cdef inline void add_unweighted_row(GroupSubtotal* subtotal, GroupTotal* total, double x, double y,
                                    bint has_intercept) noexcept nogil:
    """Add a row that is in the safe range and has no weight or low half."""
    if (subtotal.n + 1) % SUBTOTAL_ROWS < 2:
        if subtotal.n % SUBTOTAL_ROWS:
            fr_prefetch(&total.d)
            fr_prefetch(&total.ee.lo)
        elif subtotal.n:
            flush_subtotal(subtotal, total)
        elif has_intercept:
            subtotal.x, subtotal.y = x, y
    add_to_subtotal(subtotal, x - subtotal.x, y - subtotal.y, x - subtotal.x, y - subtotal.y)


cdef GroupSums joined(const GroupSums* parts, Py_ssize_t count, bint has_intercept) noexcept nogil:
    """Combine a group's sums from `count` parts, each of which has rows.

    The solve judges its error by how much the sums cancel. So the combined sums are about a point
    so far from the mean that they cancel as much as the parts' own did.
    """
    cdef const GroupSums* heaviest = parts
    cdef const GroupTotal* t
    cdef GroupSums whole
    cdef double[MAX_PARTS] xs, ys  # each part's point, from the heaviest one's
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
    """Prefetch item k of an array of 8-byte items. It need not exist."""
    fr_prefetch(<const void*>(<size_t>values + 8 * k))


cdef class LineGroupScan(GroupScanJob):
    """The base class of both passes. It reads the scan's rows as doubles for `add_rows`."""

    def __cinit__(self, sources, keys, ranks, bounds, parts, threads, LineStore store not None):
        cdef const ColumnView* views = <ColumnView*>&self.views[0, 0]
        if len(self.sources) != 3 or self.parts > MAX_PARTS:
            raise ValueError("a line needs the weights or None, x and y, in a few parts")
        store.check_size(self.ranks.count)
        self.moments_array = None
        self.store, self.room = store, max(self.ranks.count * self.parts, 1)
        self.is_weighted = self.sources[0] is not None
        self.x_is_wide, self.y_is_wide = views[1].kind >= FR_INT64, views[2].kind >= FR_INT64
        self.scratch_doubles += BUFFERS_PER_ROW * BLOCK_ROWS

    cdef int consume_rows(self, ScanCursor* cursor, double* scratch) noexcept nogil:
        """Read a task's rows a block at a time, pass them to `add_rows`, and return their flags."""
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
        """Add a block of rows to their groups, and return their row flags.

        `groups` and `next_keys` are as in the scan's cursor.
        """
        return 0


@cython.final
cdef class SumGroupsJob(LineGroupScan):
    """The first pass, which sums every group in float64 and solves those that are accurate."""

    cdef GroupExtra* extras
    cdef GroupTotal* totals
    cdef uint8_t* group_flags
    cdef bint has_extras, use_dd

    def __cinit__(self, *_):
        self.subtotals = <GroupSubtotal*>self.zeroed(self.room * sizeof(GroupSubtotal))
        self.extras = <GroupExtra*>self.zeroed(self.room * sizeof(GroupExtra))
        self.totals = <GroupTotal*>self.zeroed(self.room * sizeof(GroupTotal))
        self.group_flags = <uint8_t*>self.zeroed(self.room)
        self.is_unsolved = <uint8_t*>self.zeroed(self.room)

    def select_moments(self, uint8_t[:, ::1] moments_array not None, bint use_dd):
        """Ask for each group's moments in place of its line, as a stream's part needs.

        `moments_array` must hold zeros. With `use_dd`, every group is left to the second pass.
        """
        check_moments_array(moments_array, self.ranks.count, sizeof(Moments))
        self.moments_array = moments_array
        self.use_dd = use_dd or not self.store.rules.has_intercept

    cdef int add_rows(self, const Rows* block, const int64_t* groups,
                      const void* next_keys) noexcept nogil:
        """Add a block of rows to their groups' subtotals, and return their row flags."""
        cdef const double* xs = block.x
        cdef const double* ys = block.y
        cdef GroupSubtotal* subtotals = self.subtotals
        cdef GroupTotal* totals = self.totals
        cdef Py_ssize_t n = block.n, done = 0, k, j
        cdef int64_t[4] own
        if not self.has_extras and (block.w != NULL or block.x_lo != NULL or block.y_lo != NULL):
            # It stays set, since a group's first row may have had a low half.
            self.has_extras = True
        cdef bint is_simple = not self.has_extras, has_intercept = self.store.rules.has_intercept
        cdef bint is_safe = simd.in_safe_range(xs, n) and simd.in_safe_range(ys, n)
        cdef int row_flags = 0
        for k in range(min(n, <Py_ssize_t>LOOK_AHEAD)):
            fr_prefetch(subtotals + groups[k])
        if is_simple and is_safe:
            done = n - n % 4
            for k in range(0, done, 4):
                if next_keys != NULL and k % 8 == 0:
                    prefetch_item(xs, n + k)
                    prefetch_item(ys, n + k)
                    prefetch_item(next_keys, k)
                for j in range(4):  # These loads come before any store, which might hold them up.
                    own[j] = groups[k + j]
                    fr_prefetch(subtotals + groups[k + j + LOOK_AHEAD])
                for j in range(4):
                    add_unweighted_row(subtotals + own[j], totals + own[j], xs[k + j], ys[k + j],
                                       has_intercept)
        is_safe = is_safe and (block.w == NULL or simd.in_safe_range(block.w, n))
        for k in range(done, n):
            fr_prefetch(subtotals + groups[k + LOOK_AHEAD])
            if is_simple and fr_in_safe_range(xs[k]) and fr_in_safe_range(ys[k]):
                add_unweighted_row(subtotals + groups[k], totals + groups[k], xs[k], ys[k],
                                   has_intercept)
            else:
                fr_prefetch(&self.extras[groups[k + LOOK_AHEAD]])
                row_flags |= self.add_any_row(block, k, groups[k], is_safe)
        return row_flags

    cdef inline int add_any_row(self, const Rows* block, Py_ssize_t row, Py_ssize_t group,
                                bint in_safe_range) noexcept nogil:
        """Add a row that may be weighted, wide, unusable or out of range, and return its flags."""
        cdef GroupSubtotal* subtotal = &self.subtotals[group]
        cdef GroupExtra* extra = &self.extras[group]
        cdef double x = block.x[row], y = block.y[row], w = block.w[row] if block.w != NULL else 1
        cdef double x_lo = low_half(block.x_lo, row), y_lo = low_half(block.y_lo, row)
        cdef int row_flags
        if not (w > 0 and (in_safe_range
                           or fr_in_safe_range(x) & fr_in_safe_range(y) & fr_in_safe_range(w))):
            row_flags = fr_row_flags(x, y, w)
            if row_flags or w == 0:
                self.group_flags[group] |= row_flags
                return row_flags & ~FR_ROW_MASKED
            x = NAN  # outside the safe range, so leave the group to the second pass
        if subtotal.n == 0 and self.store.rules.has_intercept:
            subtotal.x, subtotal.y, extra.x_lo, extra.y_lo = x, y, x_lo, y_lo
        if subtotal.n and subtotal.n % SUBTOTAL_ROWS == 0:
            flush_subtotal(subtotal, &self.totals[group])
            move_term(&self.totals[group].w, &extra.w)
        x, y = (x - subtotal.x) + (x_lo - extra.x_lo), (y - subtotal.y) + (y_lo - extra.y_lo)
        add_to_subtotal(subtotal, x, y, w * x, w * y)
        extra.w += w
        return 0

    cdef void finish_groups(self, Py_ssize_t first, Py_ssize_t stop,
                            double* scratch) noexcept nogil:
        """Solve a range of groups a panel at a time, and mark those that need the second pass."""
        cdef double* panel = take_scratch(&scratch, FR_PANEL_FIELDS * FR_PITCH)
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
                        else not self.put_moments(first + k, panel + k,
                                                  scratch[FR_SLOPE * FR_PITCH + k])):
                    self.is_unsolved[first + k] = True
            first += count

    @property
    def needs_refinement(self):
        """Whether some group needs the second pass, which is a `RefineGroupsJob`."""
        return memchr(self.is_unsolved, True, self.ranks.count) != NULL

    cdef inline bint put_moments(self, Py_ssize_t group, const double* panel,
                                 double slope) noexcept nogil:
        """Write a group's moments from its float64 sums.

        Return False if those are not accurate enough for every line that the part may be merged
        into.
        """
        cdef Moments* m = <Moments*>&self.moments_array[group, 0]
        cdef double n = panel[FR_N * FR_PITCH], squares = panel[FR_DD * FR_PITCH]
        cdef Moments moments
        m.row_flags = self.group_flags[group] & ~FR_ROW_MASKED
        if n == 0:
            return True
        if self.use_dd or (isnan(slope) and not (n == 1 and squares == 0)):
            return False
        moments = m[0]
        set_moments(panel, &moments)
        # The solve allowed for the part's own r, but the whole line's may be as low as 0.1.
        if squares * panel[FR_EE * FR_PITCH] > 200 * moments.sxx.hi * moments.syy.hi:
            return False
        m[0] = moments
        return True

    cdef inline void read_sums(self, Py_ssize_t entry, GroupSums* sums) noexcept nogil:
        """Write the sums of one group in one part: its total plus its subtotal."""
        cdef GroupSubtotal subtotal = self.subtotals[entry]
        cdef GroupExtra extra = self.extras[entry] if self.has_extras else GroupExtra(0, 0, 0)
        cdef GroupTotal total = GroupTotal(dd(extra.w, 0), dd(subtotal.d, 0), dd(subtotal.e, 0),
                                           dd(subtotal.dd, 0), dd(subtotal.de, 0),
                                           dd(subtotal.ee, 0))
        if subtotal.n > SUBTOTAL_ROWS:
            total = self.totals[entry]
            flush_subtotal(&subtotal, &total)
            move_term(&total.w, &extra.w)
            total = GroupTotal(tidy(total.w), tidy(total.d), tidy(total.e), tidy(total.dd),
                               tidy(total.de), tidy(total.ee))
        if not self.is_weighted:
            total.w = dd(<double><int64_t>subtotal.n, 0)
        sums[0] = GroupSums(dd(subtotal.x, extra.x_lo), dd(subtotal.y, extra.y_lo), total,
                            subtotal.n)

    cdef inline void put_sums(self, Py_ssize_t group, double* panel) noexcept nogil:
        """Write a group's sums over all the parts to a panel's first fit.

        The whole group's count and row flags are left in the first part's entry.
        """
        cdef GroupSums[MAX_PARTS] parts
        cdef GroupSums* sums = parts
        self.read_sums(group, parts)
        cdef Py_ssize_t part, count = sums.n > 0
        cdef int flags = self.group_flags[group]
        for part in range(1, self.parts):
            self.read_sums(part * self.ranks.count + group, &parts[count])
            flags |= self.group_flags[part * self.ranks.count + group]
            count += parts[count].n > 0
        if count > 1:
            parts[0] = joined(parts, count, self.store.rules.has_intercept)
        if self.parts > 1:
            self.subtotals[group].n, self.group_flags[group] = sums.n, flags
        set_field(panel, FR_W, sums.total.w)
        set_field(panel, FR_D, sums.total.d)
        set_field(panel, FR_E, sums.total.e)
        set_field(panel, FR_DD, sums.total.dd)
        set_field(panel, FR_DE, sums.total.de)
        set_field(panel, FR_EE, sums.total.ee)
        set_field(panel, FR_X, sums.x)
        set_field(panel, FR_Y, sums.y)
        panel[FR_N * FR_PITCH] = <double>sums.n
        panel[FR_FAULTS * FR_PITCH] = fr_fault_of(flags, self.store.rules.omits_missing)
