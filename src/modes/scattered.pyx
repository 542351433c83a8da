# Small models by group, when the keys are in no order: each row is added to its group's plain sums
# where it comes, which reads far less memory than fetching each group's rows would.
#
# As for lines, each thread owns a range of the groups. Those that this leaves take their segments.
cimport cython
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from ..arith.integers cimport round_up
from ..arith.moments cimport triangle
from ..model.gather cimport Gatherer
from ..model.layout cimport Form
from ..model.plain cimport NEEDS_ROUND, SOLVED, finish_plainly
from ..read.blocks cimport BlockReader, Segment, load_block, whole_rows
from ..read.keys cimport KEY_DOUBLES, LOOK_AHEAD, KeyBlock, Keys, Ranks
from ..read.rows cimport BLOCK_ROWS
from ..runtime.scratch cimport SCRATCH_GAP, Arena, take
from ..simd.kernels cimport FR_MASKED, FR_SCATTERED_COLUMNS, FR_SCATTERED_RUN, Block, Scatter, simd
from .many_models cimport Fitter, ModelsJob

from numpy import empty
SCATTERED_PREDICTORS = FR_SCATTERED_COLUMNS - 2


@cython.final
cdef class ScatteredJob(ModelsJob):
    cdef Keys keys
    cdef Ranks ranks
    cdef double[:, ::1] runs, totals, totals_lo, pilots
    cdef int64_t[::1] counts
    cdef uint8_t[::1] faults, needs
    cdef Py_ssize_t size  # of a group's sums

    def __cinit__(self, model, sources, Keys keys not None, Ranks ranks not None,
                  double[:, ::1] outcomes not None, double[:, ::1] designs not None,
                  Py_ssize_t threads):
        cdef const Form* form = &self.model.form
        cdef Py_ssize_t count = ranks.count, columns = form.predictors + 2, width
        cdef Arena arena = Arena(NULL, 0, False)
        cdef Fitter fitter
        if (form.degree or columns > FR_SCATTERED_COLUMNS or self.series != 1
                or keys.n != self.rows or count == 0):
            raise ValueError("this needs one series of a small multiple regression, and its keys")
        self.model.check(outcomes, designs, count, False)
        self.keys, self.ranks, self.outcomes, self.designs = keys, ranks, outcomes, designs
        self.size = round_up(self.sum_place(columns - 1, columns - 1) + 1, simd.lanes)
        width = round_up(FR_SCATTERED_COLUMNS + self.size, 8)
        self.runs = <double[:count, :width]>self.zeroed(8 * count * width)
        self.totals = <double[:count, :self.size]>self.zeroed(8 * count * self.size)
        self.totals_lo = <double[:count, :self.size]>self.zeroed(8 * count * self.size)
        self.pilots = empty((count, FR_SCATTERED_COLUMNS))
        self.counts = <int64_t[:count]>self.zeroed(8 * count)
        self.faults = <uint8_t[:count]>self.zeroed(count)
        self.needs = empty(count, "u1")
        self.tasks, self.cost = min(threads, count), 16 * keys.n
        self.carve_fitter(&fitter, &arena, self.rows)
        self.scratch_doubles = arena.used // sizeof(double) + KEY_DOUBLES + 3 * (
            BLOCK_ROWS + LOOK_AHEAD + SCRATCH_GAP)

    def left(self):
        """The groups that it did not solve."""
        return (self.needs.base != SOLVED).nonzero()[0]

    cdef inline Py_ssize_t sum_place(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        """Of a product among a group's sums, which `scatter` lays out by vectors of j."""
        cdef Py_ssize_t lanes = simd.lanes, vector = j // lanes
        return j % lanes + lanes * (vector * (self.model.form.predictors + 2) + i
                                    - lanes * triangle(vector))

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef Py_ssize_t first = self.ranks.count * task // self.tasks
        cdef Py_ssize_t stop = self.ranks.count * (task + 1) // self.tasks
        cdef Fitter fitter
        cdef double* lists = <double*>memset(scratch, 0, 8 * self.scratch_doubles)
        scratch += KEY_DOUBLES + 3 * (BLOCK_ROWS + LOOK_AHEAD + SCRATCH_GAP)
        cdef Arena arena = Arena(<char*>scratch, 0, True)
        self.carve_fitter(&fitter, &arena, self.rows)
        self.aim(&fitter.gatherer.reader, 0)
        self.sum_groups(first, stop, False, &fitter.gatherer.reader, lists)
        if self.solve_groups(first, stop, False, &fitter):
            self.sum_groups(first, stop, True, &fitter.gatherer.reader, lists)
            self.solve_groups(first, stop, True, &fitter)
        return fitter.gatherer.reader.saw

    cdef void sum_groups(self, Py_ssize_t first, Py_ssize_t stop, bint is_sloped,
                         BlockReader* reader, double* scratch) noexcept nogil:
        cdef int32_t* rows = <int32_t*>take(&scratch, BLOCK_ROWS)
        cdef int64_t* groups = <int64_t*>take(&scratch, BLOCK_ROWS + LOOK_AHEAD)
        cdef int64_t* order = <int64_t*>take(&scratch, BLOCK_ROWS)
        cdef Segment chosen = whole_rows(self.rows)
        cdef Py_ssize_t start = 0, n, count, k, done
        cdef KeyBlock block
        chosen.long_order = order
        while start < self.rows and not self.is_stopped():
            n = min(self.rows - start, <Py_ssize_t>BLOCK_ROWS)
            block, count, done = self.keys.read(start, n, scratch), 0, 0
            for k in range(self.ranks.select(&block, n, first, stop, rows, groups)):
                order[count], groups[count] = start + rows[k], groups[k]
                count += not is_sloped or self.needs[groups[k]] == NEEDS_ROUND
            for k in range(count, count + LOOK_AHEAD):
                groups[k] = first
            while done < count:
                self.add_block(load_block(reader, &chosen, done, count), groups + done, is_sloped,
                               reader)
                done += reader.rows
            start += n

    cdef void add_block(self, Py_ssize_t kept, const int64_t* groups, bint is_sloped,
                        BlockReader* reader) noexcept nogil:
        cdef Block* block = &reader.block
        cdef Py_ssize_t i, j
        cdef Scatter scatter
        for i in range(reader.rows if reader.has_gaps else 0):
            self.faults[groups[i]] |= 0 if reader.faults[i] & FR_MASKED else reader.faults[i]
        for j in range(1, block.columns):
            for i in range(reader.rows if block.has_lo[j] else 0):
                if block.lo[j * block.pitch + i]:  # so that its group is left
                    block.hi[j * block.pitch + i] = NAN
        scatter.groups, scatter.rows, scatter.counts = groups, reader.rows, &self.counts[0]
        scatter.runs, scatter.run_size = &self.runs[0, 0], self.runs.shape[1]
        scatter.totals, scatter.size = &self.totals[0, 0], self.size
        scatter.totals_lo = &self.totals_lo[0, 0]
        scatter.pilots = &self.pilots[0, 0] if is_sloped else NULL
        scatter.sets_anchors = self.model.form.has_intercept and not is_sloped
        if kept:
            simd.scatter(block, &scatter)

    cdef bint solve_groups(self, Py_ssize_t first, Py_ssize_t stop, bint is_sloped,
                           Fitter* fitter) noexcept nogil:
        """True if some group needs another round, for which it is now ready."""
        cdef Gatherer* g = &fitter.gatherer
        cdef Py_ssize_t columns = g.form.predictors + 2, group, i, j, at, closed
        cdef Py_ssize_t[FR_SCATTERED_COLUMNS][FR_SCATTERED_COLUMNS] places
        cdef bint is_wanted = False
        for i in range(columns):
            for j in range(i + 1):
                places[i][j] = self.sum_place(i, j)
        for group in range(first, stop):
            if group % 4096 == 0 and self.is_stopped():
                return False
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
                                               &self.outcomes[group, 0], &self.designs[group, 0])
            if self.needs[group] == NEEDS_ROUND and not is_sloped:
                memcpy(&self.pilots[group, 0], fitter.plain.pilot, 8 * (columns - 1))
                memset(&self.runs[group, FR_SCATTERED_COLUMNS], 0, 8 * self.size)
                if closed > 1:
                    memset(&self.totals_lo[group, 0], 0, 8 * self.size)
                self.counts[group], is_wanted = 0, True
        return is_wanted
