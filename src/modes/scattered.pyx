# Small models by group, when the keys are in no order: each row is added to its group's plain sums
# where it comes, which reads far less memory than fetching each group's rows would.
# The groups that this leaves take their segments.
cimport cython
from libc.math cimport NAN
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset

from ..arith.integers cimport round_up
from ..arith.moments cimport triangle
from ..model.form cimport ModelForm
from ..model.gather cimport Gatherer
from ..model.layout cimport Form
from ..model.plain cimport NEEDS_ROUND, SOLVED, finish_plainly
from ..read.blocks cimport BlockReader, Segment, load_block
from ..read.walk cimport Cursor, GroupScanJob, aim_at_rows
from ..runtime.scratch cimport Arena
from ..simd.kernels cimport FR_MASKED, FR_SCATTERED_COLUMNS, FR_SCATTERED_RUN, Block, Scatter, simd
from .many_models cimport Fitter, carve_fitter

from numpy import empty
SCATTERED_PREDICTORS = FR_SCATTERED_COLUMNS - 2


@cython.final
cdef class ScatteredJob(GroupScanJob):
    """Run it, and run it again if `select_sloped` says so."""

    cdef ModelForm model
    cdef double[:, ::1] y_states, x_states, runs, totals, totals_lo, pilots
    cdef int64_t[::1] counts
    cdef uint8_t[::1] faults, needs
    cdef const uint8_t[::1] unsettled
    cdef Py_ssize_t size  # of a group's sums
    cdef size_t fitter_bytes
    cdef bint is_sloped

    def __cinit__(self, sources, keys, ranks, bounds, parts, threads, ModelForm model not None,
                  double[:, ::1] y_states not None, double[:, ::1] x_states not None):
        cdef const Form* form = &model.form
        cdef Py_ssize_t count = self.ranks.count, columns = form.predictors + 2, width
        cdef Arena arena = Arena(NULL, 0, False)
        cdef Fitter fitter
        if (form.degree or not len(self.sources) == columns <= FR_SCATTERED_COLUMNS or count == 0
                or self.parts > 1):
            raise ValueError("this needs one series of a small multiple regression, and its keys")
        model.check(y_states, x_states, count, False)
        self.model, self.y_states, self.x_states = model, y_states, x_states
        self.size = round_up(self.sum_place(columns - 1, columns - 1) + 1, simd.lanes)
        width = round_up(FR_SCATTERED_COLUMNS + self.size, 8)
        self.runs = <double[:count, :width]>self.zeroed(8 * count * width)
        self.totals = <double[:count, :self.size]>self.zeroed(8 * count * self.size)
        self.totals_lo = <double[:count, :self.size]>self.zeroed(8 * count * self.size)
        self.pilots = empty((count, FR_SCATTERED_COLUMNS))
        self.counts = <int64_t[:count]>self.zeroed(8 * count)
        self.faults = <uint8_t[:count]>self.zeroed(count)
        self.needs = empty(count, "u1")
        carve_fitter(&fitter, &arena, form, self.keys.n, NULL)
        self.fitter_bytes = arena.used
        self.scratch_doubles += arena.used // sizeof(double)

    def select_second_pass(self):
        """Whether some groups need their rows again, about their fitted planes."""
        unsettled = self.needs.base == NEEDS_ROUND
        self.unsettled = unsettled.view("u1")
        self.wanted, self.is_sloped = &self.unsettled[0], True
        self.restart()
        return bool(unsettled.any())

    def unsolved_groups(self):
        """The groups that it did not solve."""
        return (self.needs.base != SOLVED).nonzero()[0]

    cdef inline Py_ssize_t sum_place(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        """Of a product among a group's sums, which `scatter` lays out by vectors of j."""
        cdef Py_ssize_t lanes = simd.lanes, vector = j // lanes
        return j % lanes + lanes * (vector * (self.model.form.predictors + 2) + i
                                    - lanes * triangle(vector))

    cdef void set_up(self, Fitter* fitter, double* scratch) noexcept nogil:
        cdef Arena arena = Arena(<char*>memset(scratch, 0, self.fitter_bytes), 0, True)
        carve_fitter(fitter, &arena, &self.model.form, self.keys.n, <void*>self)

    cdef int take_rows(self, Cursor* cursor, double* scratch) noexcept nogil:
        cdef Fitter fitter
        cdef BlockReader* reader = &fitter.gatherer.reader
        cdef Segment rows
        cdef Py_ssize_t done
        self.set_up(&fitter, scratch)
        while self.next_rows(cursor):
            rows, done = aim_at_rows(reader, cursor), 0
            while done < rows.count:
                self.add_block(load_block(reader, &rows, done, rows.count), cursor.groups + done,
                               reader)
                done += reader.rows
        return reader.row_flags

    cdef void add_block(self, Py_ssize_t kept, const int64_t* groups,
                        BlockReader* reader) noexcept nogil:
        cdef Block* block = &reader.block
        cdef Py_ssize_t i, j
        cdef Scatter scatter
        if reader.has_gaps:
            for i in range(reader.rows):
                self.faults[groups[i]] |= 0 if reader.faults[i] & FR_MASKED else reader.faults[i]
        for j in range(1, block.columns):
            if block.has_lo[j]:
                for i in range(reader.rows):
                    if block.lo[j * block.pitch + i]:  # so that its group is left
                        block.hi[j * block.pitch + i] = NAN
        scatter.groups, scatter.rows, scatter.counts = groups, reader.rows, &self.counts[0]
        scatter.runs, scatter.run_size = &self.runs[0, 0], self.runs.shape[1]
        scatter.totals, scatter.size = &self.totals[0, 0], self.size
        scatter.totals_lo = &self.totals_lo[0, 0]
        scatter.pilots = &self.pilots[0, 0] if self.is_sloped else NULL
        scatter.sets_anchors = self.model.form.has_intercept and not self.is_sloped
        if kept:
            simd.scatter(block, &scatter)

    cdef void finish_groups(self, Py_ssize_t first, Py_ssize_t stop,
                            double* scratch) noexcept nogil:
        """A group that needs another round is left ready for it."""
        cdef Fitter fitter
        self.set_up(&fitter, scratch)
        cdef Gatherer* g = &fitter.gatherer
        cdef Py_ssize_t columns = g.form.predictors + 2, group, i, j, at, closed
        cdef Py_ssize_t[FR_SCATTERED_COLUMNS][FR_SCATTERED_COLUMNS] places
        cdef bint is_sloped = self.is_sloped
        for i in range(columns):
            for j in range(i + 1):
                places[i][j] = self.sum_place(i, j)
        for group in range(first, stop):
            if group % 4096 == 0 and self.is_stopped():
                return
            if is_sloped and self.needs[group] != NEEDS_ROUND:
                continue
            g.sums.counts[0], g.sums.counts[1] = self.counts[group], self.faults[group]
            closed = self.counts[group] // FR_SCATTERED_RUN
            for i in range(columns):
                fitter.plain.anchors[i] = self.runs[group, i]
                for j in range(i + 1):
                    at = places[i][j]
                    g.sums.hi[i * g.reader.padded + j] = (
                        self.runs[group, FR_SCATTERED_COLUMNS + at]
                        + (self.totals_lo[group, at] if closed > 1 else 0)
                        + (self.totals[group, at] if closed else 0))
            if is_sloped:
                memcpy(fitter.plain.pilot, &self.pilots[group, 0], 8 * (columns - 1))
            self.needs[group] = finish_plainly(g, &fitter.plain, is_sloped,
                                               &self.y_states[group, 0], &self.x_states[group, 0])
            if self.needs[group] == NEEDS_ROUND and not is_sloped:
                memcpy(&self.pilots[group, 0], fitter.plain.pilot, 8 * (columns - 1))
                memset(&self.runs[group, FR_SCATTERED_COLUMNS], 0, 8 * self.size)
                if closed > 1:
                    memset(&self.totals_lo[group, 0], 0, 8 * self.size)
                self.counts[group] = 0
