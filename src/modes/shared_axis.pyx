# Models along an axis whose series share one design. They lie side by side, one to a vector lane.
#
# A round projects each series' distance from its pilot on the design's basis, which is made a block
# at a time. The first pilot is level; a series whose sums cancelled gets another round.
cimport cython
from libc.math cimport NAN, sqrt
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.stdlib cimport llabs
from libc.string cimport memchr, memcmp, memcpy, memset

from ..arith.double_double cimport DD
from ..arith.integers cimport ceil_div, round_up
from ..arith.moments cimport Moments, triangle
from ..model.basis cimport Basis
from ..model.factor cimport Factor, carve_factor, factor_to_status, remainder_of, worst_inflation
from ..model.finish cimport set_design
from ..model.gather cimport Plan, basis_of, form_terms, record_bytes
from ..model.layout cimport (
    FIT_STATUS, ROWS_USED, WEIGHT_SCALE, X_SCALES, Form, centre_of, coefficient_count, fail_model,
    fill, status_of_model,
)
from ..model.plain cimport NEEDS_GENERAL_PATH, NEEDS_ROUND, SOLVED, fit_segment
from ..model.shared cimport Series, SeriesSpace, SharedDesign, carve_series_space, solve_series
from ..read.blocks cimport BlockReader, Segment, carve_reader, load_block, whole_rows
from ..read.columns cimport ColumnView, Source, offset_of
from ..read.rows cimport BLOCK_ROWS, Reader
from ..read.tiles cimport Patch, Tile, flatten, read_tile
from ..runtime.scratch cimport Arena, carve, carve_doubles
from ..simd.kernels cimport (
    FR_MASKED, FR_MOST_LANES, FR_OK, FR_PANEL, FR_PITCH, FR_PROJECTED_ROWS, Block, Projection,
    fr_lowest_bit, fr_row_faults, simd,
)
from .many_models cimport Fitter, ModelsJob, carve_fitter

from numpy import zeros


cdef enum:
    MOST_ROUNDS = 3
    MOST_DOWNDATED = 32  # predictors; with more, a series that has gaps takes the general path


cdef double MOST_SHARED_INFLATION = 1e13


cdef struct SharedSpace:
    Fitter fitter  # for the general path
    BlockReader reader  # of the design
    Plan plan
    Reader tiles
    Projection projection
    SeriesSpace solving
    Series* series
    uint8_t* is_wanted  # in this round
    double* y
    double* y_lo
    double* pilots
    double* sums
    double* lost
    double* basis
    double* weighted_basis
    double* row_products  # the basis's, for each row of the block that `has_products`
    uint8_t* has_products
    uint8_t* is_counted
    double* design


cdef bint in_same_units(const Form* form, const double* a, const double* b) noexcept nogil:
    """Whether two designs have the same exponents and the same basis."""
    return not (
        memcmp(a + WEIGHT_SCALE, b + WEIGHT_SCALE, 8 * (1 + form.predictors))
        or memcmp(a + form.x_scale, b + form.x_scale, 8 * (form.power_directions - form.x_scale))
        or memcmp(a + form.power_scales, b + form.power_scales,
                  8 * (form.ranges - form.power_scales)))


@cython.final
cdef class SharedAxisJob(ModelsJob):
    """With one row of `designs`, it gives up at the first series that `needs_designs`."""

    cdef Source y
    cdef const uint8_t[::1] record
    cdef uint8_t[::1] own
    cdef SharedDesign shared
    cdef Py_ssize_t inner, panel_fits, panels_per_run, tile_fits, lost_size
    cdef double zero
    cdef readonly bint is_usable, needs_x_states

    def __cinit__(self, model, sources, const uint8_t[::1] record not None, Py_ssize_t threads):
        """Takes the design's exact record, with any y."""
        cdef const Form* form = &self.model.form
        cdef Arena arena = Arena(NULL, 0, False)
        cdef SharedSpace space
        self.y, self.record = self.sources[form.stored + 1], record
        cdef const Py_buffer* view = &self.y.values
        if <size_t>record.shape[0] != record_bytes(form) or view.ndim < 2 or not self.series:
            raise ValueError("this needs the record of a design, and some series")
        self.inner = view.shape[view.ndim - 1]
        self.panel_fits = min(<Py_ssize_t>FR_PANEL, round_up(
            max(1, min(self.inner, self.series // max(threads, 1))), FR_MOST_LANES))
        self.tile_fits = BLOCK_ROWS // FR_PROJECTED_ROWS
        if llabs(view.strides[0]) < llabs(view.strides[view.ndim - 1]):
            self.tile_fits = 4 * simd.lanes
        self.panels_per_run = ceil_div(self.inner, self.panel_fits)
        self.tasks = self.series // self.inner * self.panels_per_run
        self.cost = self.series * (self.rows + 100) * (2 + form.predictors // 4)
        if form.predictors <= MOST_DOWNDATED:
            self.lost_size = triangle(form.predictors + 1)
        self.carve_space(&space, &arena)
        self.scratch_doubles = arena.used // sizeof(double)
        self.factorise_design()

    cdef void carve_shared(self, Arena* arena) noexcept nogil:
        cdef SharedDesign* shared = &self.shared
        shared.form, shared.record = &self.model.form, <const Moments*>&self.record[0]
        carve_factor(&shared.factor, arena, shared.form.predictors + 1)
        shared.design = carve_doubles(arena, shared.form.design_size)
        shared.lengths = carve_doubles(arena, shared.form.predictors + 1)

    cdef int factorise_design(self) except -1:
        cdef SharedDesign* shared = &self.shared
        cdef Arena arena = Arena(NULL, 0, False)
        cdef const Basis* basis
        cdef Py_ssize_t j
        self.carve_shared(&arena)
        self.own = zeros(arena.used, "u1")
        arena = Arena(<char*>&self.own[0], 0, False)
        with nogil:
            self.carve_shared(&arena)
            basis = basis_of(shared.form, shared.record)
            self.is_usable = (
                factor_to_status(&shared.factor, shared.form, shared.record, basis,
                                 <void*>self) == FR_OK
                and shared.record.n > coefficient_count(shared.form)
                and worst_inflation(&shared.factor) <= MOST_SHARED_INFLATION)
            if self.is_usable:
                set_design(shared.form, &shared.factor, shared.record, basis, shared.design)
                shared.lengths[0] = 1 / sqrt(shared.record.weight.hi)
                for j in range(shared.form.predictors):
                    shared.lengths[j + 1] = 1 / sqrt(remainder_of(&shared.factor, j))
        return self.raise_if_failed(True)

    def select_output(self, double[:, ::1] y_states not None, double[:, ::1] x_states not None):
        self.model.check(y_states, x_states, self.series, True)
        self.y_states = y_states
        self.x_states = x_states
        self.claimed = 0
        self.needs_x_states = False
        memcpy(&x_states[0, 0], self.shared.design, x_states.shape[1] * sizeof(double))

    cdef void carve_space(self, SharedSpace* s, Arena* arena) noexcept nogil:
        """The arena must hold zeros."""
        cdef const Form* form = &self.model.form
        cdef Py_ssize_t size = form.predictors + 1
        carve_reader(&s.reader, arena, form.stored, form.predictors, self.rows)
        carve_fitter(&s.fitter, arena, &self.model.form, self.rows, <void*>self)
        carve_series_space(&s.solving, arena, form, self.lost_size > 0)
        s.plan.exponents = <int*>carve(arena, (size + 1) * sizeof(int))
        s.plan.anchors = <DD*>carve_doubles(arena, 2 * (size + 1))
        s.plan.pilot = carve_doubles(arena, size + 1)
        s.series = <Series*>carve(arena, self.panel_fits * sizeof(Series))
        s.is_wanted = <uint8_t*>carve(arena, FR_PITCH)
        s.pilots = carve_doubles(arena, 2 * size * FR_PITCH)
        s.sums = carve_doubles(arena, 2 * (size + 1) * FR_PITCH)
        s.lost = carve_doubles(arena, self.panel_fits * self.lost_size)
        s.basis = carve_doubles(arena, (size + 2) * s.reader.block.pitch)
        s.weighted_basis = carve_doubles(arena, (size + 2) * s.reader.block.pitch)
        s.row_products = carve_doubles(arena, s.reader.capacity * self.lost_size)
        s.has_products = <uint8_t*>carve(arena, s.reader.capacity)
        s.is_counted = <uint8_t*>carve(arena, s.reader.capacity)
        s.design = carve_doubles(arena, form.design_size)
        s.projection.gaps = <uint32_t*>carve(arena, (BLOCK_ROWS + 1) * sizeof(uint32_t))
        s.y, s.y_lo = carve_doubles(arena, BLOCK_ROWS), carve_doubles(arena, BLOCK_ROWS)
        s.tiles.raw = <char*>carve_doubles(arena, 2 * BLOCK_ROWS)
        s.tiles.buffers.x = carve_doubles(arena, BLOCK_ROWS)
        s.tiles.buffers.x_lo = carve_doubles(arena, BLOCK_ROWS)

    cdef void aim_at_design(self, SharedSpace* s) noexcept nogil:
        cdef const Form* form = &self.model.form
        cdef ColumnView* y = &s.reader.views[form.stored + 1]
        cdef Py_ssize_t j
        self.aim(&s.reader, 0)
        memset(y, 0, sizeof(ColumnView))
        y.data, y.itemsize, s.reader.block.exact = <const char*>&self.zero, 8, True
        s.plan.basis = basis_of(form, self.shared.record)
        s.plan.exponents[0] = self.shared.record.weight_exponent
        for j in range(form.predictors):
            s.plan.exponents[j + 1] = <int>self.shared.design[X_SCALES + j]
            s.plan.anchors[j + 1] = centre_of(form, self.shared.design, j)

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        if self.needs_x_states:
            return 0
        cdef Arena arena = Arena(<char*>memset(scratch, 0, 8 * self.scratch_doubles), 0, True)
        cdef Py_ssize_t first = task % self.panels_per_run * self.panel_fits, k
        cdef Py_ssize_t count = min(self.panel_fits, self.inner - first)
        cdef int row_flags = 0, done
        cdef SharedSpace s
        first += task // self.panels_per_run * self.inner
        self.carve_space(&s, &arena)
        self.aim_at_design(&s)
        fill(s.pilots, FR_PITCH, NAN if self.model.form.has_intercept else 0)
        for k in range(count):
            s.series[k] = Series(s.pilots + k, s.sums + k, s.lost + k * self.lost_size, 0, 0,
                                 NEEDS_ROUND, 0, 0, 0)
        for done in range(MOST_ROUNDS):
            for k in range(count):
                s.is_wanted[k] = s.series[k].state == NEEDS_ROUND and not self.needs_x_states
            if memchr(s.is_wanted, True, count) != NULL and not self.is_stopped():
                self.project_panel(first, count, done == 0, &s)
                self.solve_panel(first, count, done == 0, &s)
        for k in range(count):
            row_flags |= s.series[k].row_flags
            if s.series[k].state != SOLVED and not (self.needs_x_states or self.is_stopped()):
                self.fit_alone(first + k, &s)
        return row_flags

    cdef void make_basis(self, SharedSpace* s) noexcept nogil:
        """For the block of the design that has been loaded."""
        cdef Block* block = &s.reader.block
        cdef const Factor* f = &self.shared.factor
        cdef Py_ssize_t i, j
        s.projection.basis = s.weighted_basis if block.w != NULL else s.basis
        form_terms(&s.reader, self.shared.form, &s.plan)
        simd.centre(block, <const double*>s.plan.anchors, s.plan.pilot)
        fill(s.basis, block.n, self.shared.lengths[0])
        for j in range(1, f.size):
            if j > 64 and self.is_stopped():
                return
            simd.whiten(block, j, f.hi + j - 1, f.lo + j - 1, f.size, self.shared.lengths[j],
                        s.basis + j * block.pitch)
        if block.w != NULL:
            for j in range(f.size):
                for i in range(block.n):
                    s.weighted_basis[j * block.pitch + i] = block.w[i] * s.basis[j * block.pitch + i]

    cdef void project_panel(self, Py_ssize_t first, Py_ssize_t count, bint is_first_round,
                            SharedSpace* s) noexcept nogil:
        cdef Segment rows = whole_rows(self.rows)
        cdef Block* block = &s.reader.block
        cdef Py_ssize_t start = 0, row, fit, step = BLOCK_ROWS // self.tile_fits
        cdef size_t size = self.shared.factor.size * sizeof(double)
        cdef bint has_rows
        cdef Patch patch
        memset(s.sums, 0, 2 * (size + sizeof(double)) * FR_PITCH)
        s.projection.design, s.projection.is_sloped = block, not is_first_round
        while start < self.rows and not self.is_stopped():
            has_rows = load_block(&s.reader, &rows, start, self.rows) > 0
            for row in range(s.reader.rows):  # before a weight is scaled, and perhaps underflows
                s.is_counted[row] = block.w == NULL or block.w[row] != 0
            if has_rows:
                self.make_basis(s)
            else:  # the series are still read, for their faults
                s.projection.basis = <double*>memset(s.weighted_basis, 0, size * block.pitch)
                memset(block.hi + block.pitch, 0, size * block.pitch)
                memset(block.lo + block.pitch, 0, size * block.pitch)
            memset(s.has_products, 0, s.reader.rows)
            for row in range(ceil_div(s.reader.rows, step)):
                s.projection.first_row, patch.row = row * step, start + row * step
                patch.rows = min(step, s.reader.rows - row * step)
                for fit in range(ceil_div(count, self.tile_fits)):
                    patch.fit = first + fit * self.tile_fits
                    patch.fits = min(self.tile_fits, first + count - patch.fit)
                    patch.width = round_up(patch.fits, simd.lanes)
                    self.project_patch(&patch, patch.fit - first, s)
            start += s.reader.rows

    cdef void project_patch(self, const Patch* patch, Py_ssize_t lane,
                            SharedSpace* s) noexcept nogil:
        """`lane` is its first series' place in the panel."""
        cdef const Py_buffer* view = &self.y.values
        cdef Py_ssize_t down = view.strides[0], across = view.strides[view.ndim - 1]
        cdef Projection* p = &s.projection
        if memchr(s.is_wanted + lane, True, patch.fits) == NULL or (
                self.shared.factor.size > 64 and self.is_stopped()):
            return
        cdef Tile tile = read_tile(self.y, patch, s.y, s.y_lo, &s.tiles)
        p.y = flatten(tile.hi, &tile, patch, s.y) if tile.shared else tile.hi
        p.y_lo = flatten(tile.lo, &tile, patch, s.y_lo)
        p.rows, p.fits, p.step = patch.rows, patch.width, patch.width if tile.shared else tile.step
        p.pilots, p.sums, p.is_wanted = s.pilots + lane, s.sums + lane, s.is_wanted + lane
        p.upcoming = <size_t>view.buf + offset_of(view, patch.fit) + patch.row * down
        p.upcoming_row, p.upcoming_fit, p.upcoming_lane = down, across, 0
        if llabs(down) < llabs(across):
            p.upcoming, p.upcoming_lane = p.upcoming + patch.fits * across, across
        else:
            p.upcoming += patch.rows * down
        cdef Py_ssize_t gaps = simd.project(p)
        if not p.is_sloped:
            self.note_gaps(gaps, s.series + lane, patch.fits, s)

    cdef void note_gaps(self, Py_ssize_t count, Series* series, Py_ssize_t fits,
                        SharedSpace* s) noexcept nogil:
        cdef const Projection* p = &s.projection
        cdef Py_ssize_t k, i, row, fit, size = self.lost_size
        cdef const double* products
        cdef double* lost
        cdef uint32_t lanes
        for k in range(count):
            row, lanes = p.first_row + (p.gaps[k] >> 16), p.gaps[k] & 255
            while lanes and not (s.reader.has_gaps and s.reader.faults[row]):
                fit = (p.gaps[k] >> 8 & 255) + fr_lowest_bit(lanes)
                lanes &= lanes - 1
                if fit >= fits:
                    break
                series[fit].row_flags |= ~FR_MASKED & fr_row_faults(
                    0, p.y[(row - p.first_row) * p.step + fit], 1)
                if s.is_counted[row]:
                    series[fit].gaps += 1
                    products, lost = self.products_of_row(row, s), series[fit].lost
                    for i in range(size):
                        lost[i] += products[i]

    cdef inline const double* products_of_row(self, Py_ssize_t row, SharedSpace* s) noexcept nogil:
        cdef double* products = s.row_products + row * self.lost_size
        cdef Py_ssize_t pitch = s.reader.block.pitch, i, j
        if self.lost_size and not s.has_products[row]:
            s.has_products[row] = True
            for i in range(self.shared.factor.size):
                for j in range(i + 1):
                    products[triangle(i) + j] = (
                        s.projection.basis[i * pitch + row] * s.basis[j * pitch + row])
        return products

    cdef inline double* own_design(self, Py_ssize_t fit) noexcept nogil:
        return &self.x_states[fit, 0] if self.x_states.shape[0] == self.series else NULL

    cdef void solve_panel(self, Py_ssize_t first, Py_ssize_t count, bint is_first_round,
                          SharedSpace* s) noexcept nogil:
        cdef const Form* form = self.shared.form
        cdef Series* series
        cdef double* design
        cdef Py_ssize_t k
        cdef int64_t n
        cdef int status
        for k in range(count):
            series, design = &s.series[k], self.own_design(first + k)
            if series.state != NEEDS_ROUND:
                continue
            n, series.state = self.shared.record.n - series.gaps, NEEDS_GENERAL_PATH
            status = status_of_model(form, n, series.row_flags)
            if status != FR_OK:
                fail_model(form, n, status, &self.y_states[first + k, 0], design)
                series.state = SOLVED
            elif series.gaps and design == NULL:
                self.needs_x_states = True
                return
            elif n > coefficient_count(form) and (self.lost_size or not series.gaps):
                series.state = solve_series(&self.shared, series, is_first_round, &s.solving,
                                            &self.y_states[first + k, 0],
                                            design if design != NULL else self.shared.design)

    cdef void fit_alone(self, Py_ssize_t fit, SharedSpace* s) noexcept nogil:
        cdef const Form* form = self.shared.form
        cdef Segment rows = whole_rows(self.rows)
        cdef double* outcome = &self.y_states[fit, 0]
        cdef const double* design = s.design
        self.aim(&s.fitter.gatherer.reader, fit)
        fit_segment(&s.fitter.gatherer, &s.fitter.plain, &rows, outcome, s.design)
        if outcome[FIT_STATUS] or (outcome[ROWS_USED] == self.shared.record.n
                                   and in_same_units(form, design, self.shared.design)):
            design = self.shared.design
        if self.own_design(fit) != NULL:
            memcpy(self.own_design(fit), design, form.design_size * sizeof(double))
        elif design == s.design:
            self.needs_x_states = True
