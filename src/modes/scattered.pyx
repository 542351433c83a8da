# Fitting small models by group when the keys are unsorted.
#
# Each row is added to its group's float64 sums as it comes, which reads far less memory than
# fetching each group's rows would. Groups that this leaves unsolved are fitted by a SegmentsJob.
cimport cython
from libc.math cimport NAN
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset

from ..arith.integers cimport round_up
from ..arith.moments cimport triangle
from ..model.aggregate cimport Aggregator
from ..model.float64_solver cimport NEEDS_ANOTHER_PASS, SOLVED, finish_float64
from ..model.form cimport ModelForm
from ..model.layout cimport Form
from ..model.model_store cimport ModelStore
from ..read.blocks cimport BlockReader, Segment, load_block
from ..read.group_scan cimport GroupScanJob, ScanCursor, bind_to_rows
from ..runtime.scratch cimport Arena
from ..simd.kernels cimport (
    FR_ROW_MASKED, FR_SCATTERED_COLUMNS, FR_SCATTERED_SUBTOTAL_ROWS, Block, Scatter, simd,
)
from .many_models cimport Fitter, alloc_fitter

from numpy import empty
SCATTERED_PREDICTORS = FR_SCATTERED_COLUMNS - 2


@cython.final
cdef class ScatteredJob(GroupScanJob):
    """Fits a small multiple regression to each group, into a store.

    Run it, and run it again if `select_second_pass` returns True.
    """

    cdef ModelForm model
    cdef ModelStore store
    cdef double[:, ::1] subtotals, totals, totals_lo, provisionals
    cdef int64_t[::1] counts
    cdef uint8_t[::1] group_flags, needs
    cdef const uint8_t[::1] needs_second_pass
    cdef Py_ssize_t size  # the doubles in a group's sums
    cdef size_t fitter_bytes
    cdef bint is_sloped

    def __cinit__(self, sources, keys, ranks, bounds, parts, threads, ModelForm model not None,
                  ModelStore store not None):
        cdef const Form* form = &model.form
        cdef Py_ssize_t count = self.ranks.count, columns = form.predictors + 2, width
        cdef Arena arena = Arena(NULL, 0, False)
        cdef Fitter fitter
        if (form.degree or not len(self.sources) == columns <= FR_SCATTERED_COLUMNS or count == 0
                or self.parts > 1):
            raise ValueError("this needs one series of a small multiple regression, and its keys")
        store.check(model, count, False)
        self.model, self.store = model, store
        self.size = round_up(self.sum_offset(columns - 1, columns - 1) + 1, simd.lanes)
        width = round_up(FR_SCATTERED_COLUMNS + self.size, 8)
        self.subtotals = <double[:count, :width]>self.zeroed(8 * count * width)
        self.totals = <double[:count, :self.size]>self.zeroed(8 * count * self.size)
        self.totals_lo = <double[:count, :self.size]>self.zeroed(8 * count * self.size)
        self.provisionals = empty((count, FR_SCATTERED_COLUMNS))
        self.counts = <int64_t[:count]>self.zeroed(8 * count)
        self.group_flags = <uint8_t[:count]>self.zeroed(count)
        self.needs = empty(count, "u1")
        alloc_fitter(&fitter, &arena, form, self.keys.n, NULL)
        self.fitter_bytes = arena.used
        self.scratch_doubles += arena.used // sizeof(double)

    def select_second_pass(self):
        """Prepare to sum some groups again, about their fitted planes.

        Return whether any needs that.
        """
        needs_second_pass = self.needs.base == NEEDS_ANOTHER_PASS
        self.needs_second_pass = needs_second_pass.view("u1")
        self.wanted, self.is_sloped = &self.needs_second_pass[0], True
        self.restart()
        return bool(needs_second_pass.any())

    def unsolved_groups(self):
        """Return the indices of the groups that still need the general path."""
        return (self.needs.base != SOLVED).nonzero()[0]

    cdef inline Py_ssize_t sum_offset(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        """Return where the product of columns i >= j lies among a group's sums.

        The `scatter` kernel lays them out by vectors of j.
        """
        cdef Py_ssize_t lanes = simd.lanes, vector = j // lanes
        return j % lanes + lanes * (vector * (self.model.form.predictors + 2) + i
                                    - lanes * triangle(vector))

    cdef void set_up(self, Fitter* fitter, double* scratch) noexcept nogil:
        """Allocate a fitter from a task's scratch memory."""
        cdef Arena arena = Arena(<char*>memset(scratch, 0, self.fitter_bytes), 0, True)
        alloc_fitter(fitter, &arena, &self.model.form, self.keys.n, <void*>self)

    cdef int consume_rows(self, ScanCursor* cursor, double* scratch) noexcept nogil:
        """Add a task's rows to their groups' sums, and return their row flags."""
        cdef Fitter fitter
        cdef BlockReader* reader = &fitter.aggregator.reader
        cdef Segment rows
        cdef Py_ssize_t done
        self.set_up(&fitter, scratch)
        while self.next_rows(cursor):
            rows, done = bind_to_rows(reader, cursor), 0
            while done < rows.count:
                self.add_block(load_block(reader, &rows, done, rows.count), cursor.groups + done,
                               reader)
                done += reader.rows
        return reader.row_flags

    cdef void add_block(self, Py_ssize_t kept, const int64_t* groups,
                        BlockReader* reader) noexcept nogil:
        """Add the loaded block, which has `kept` usable rows, to its groups' sums."""
        cdef Block* block = &reader.block
        cdef Py_ssize_t i, j
        cdef Scatter scatter
        if reader.has_missing:
            for i in range(reader.rows):
                self.group_flags[groups[i]] |= (0 if reader.flags_by_row[i] & FR_ROW_MASKED
                                                else reader.flags_by_row[i])
        for j in range(1, block.columns):
            if block.has_lo[j]:
                for i in range(reader.rows):
                    # A low half would be lost here, so leave the row's group unsolved.
                    if block.lo[j * block.pitch + i]:
                        block.hi[j * block.pitch + i] = NAN
        scatter.groups, scatter.rows, scatter.counts = groups, reader.rows, &self.counts[0]
        scatter.subtotals, scatter.subtotal_size = &self.subtotals[0, 0], self.subtotals.shape[1]
        scatter.totals, scatter.size = &self.totals[0, 0], self.size
        scatter.totals_lo = &self.totals_lo[0, 0]
        scatter.provisionals = &self.provisionals[0, 0] if self.is_sloped else NULL
        scatter.sets_shifts = self.model.form.has_intercept and not self.is_sloped
        if kept:
            simd.scatter(block, &scatter)

    cdef void finish_groups(self, Py_ssize_t first, Py_ssize_t stop,
                            double* scratch) noexcept nogil:
        """Solve a range of groups. One that needs a second pass is left ready for it."""
        cdef Fitter fitter
        self.set_up(&fitter, scratch)
        cdef Aggregator* agg = &fitter.aggregator
        cdef Py_ssize_t columns = agg.form.predictors + 2, group, i, j, at, closed
        cdef Py_ssize_t[FR_SCATTERED_COLUMNS][FR_SCATTERED_COLUMNS] offsets
        cdef bint is_sloped = self.is_sloped
        for i in range(columns):
            for j in range(i + 1):
                offsets[i][j] = self.sum_offset(i, j)
        for group in range(first, stop):
            if group % 4096 == 0 and self.is_stopped():
                return
            if is_sloped and self.needs[group] != NEEDS_ANOTHER_PASS:
                continue
            agg.sums.counts[0], agg.sums.counts[1] = self.counts[group], self.group_flags[group]
            closed = self.counts[group] // FR_SCATTERED_SUBTOTAL_ROWS
            for i in range(columns):
                fitter.solver.shifts[i] = self.subtotals[group, i]
                for j in range(i + 1):
                    at = offsets[i][j]
                    agg.sums.hi[i * agg.reader.padded
                                + j] = (self.subtotals[group, FR_SCATTERED_COLUMNS + at]
                                        + (self.totals_lo[group, at] if closed > 1 else 0)
                                        + (self.totals[group, at] if closed else 0))
            if is_sloped:
                memcpy(fitter.solver.provisional, &self.provisionals[group, 0], 8 * (columns - 1))
            self.needs[group] = finish_float64(agg, &fitter.solver, is_sloped, fitter.states.y,
                                               fitter.states.x)
            if self.needs[group] == SOLVED:
                self.store.put(group, &fitter.states)
            elif self.needs[group] == NEEDS_ANOTHER_PASS and not is_sloped:
                memcpy(&self.provisionals[group, 0], fitter.solver.provisional, 8 * (columns - 1))
                memset(&self.subtotals[group, FR_SCATTERED_COLUMNS], 0, 8 * self.size)
                if closed > 1:
                    memset(&self.totals_lo[group, 0], 0, 8 * self.size)
                self.counts[group] = 0
