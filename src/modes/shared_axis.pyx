# Fitting models along an axis when the series share one design matrix, one series to a vector lane.
#
# A pass projects each series' residuals from its provisional fit on the design's orthonormal basis,
# which is computed a block at a time. The first provisional fit is a constant. A series whose sums
# cancelled gets another pass, about the fit so far. model/shared_design.pyx has the solve.
cimport cython
from libc.math cimport NAN, sqrt
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.stdlib cimport llabs
from libc.string cimport memchr, memcmp, memset

from ..arith.double_double cimport DD
from ..arith.integers cimport ceil_div, round_up
from ..arith.moments cimport Moments, triangle
from ..model.aggregate cimport Plan, basis_of, form_terms, model_moments_bytes
from ..model.basis cimport Basis
from ..model.finalise cimport set_x_state
from ..model.float64_solver cimport NEEDS_ANOTHER_PASS, NEEDS_GENERAL_PATH, SOLVED, fit_segment
from ..model.layout cimport (
    FIT_STATUS, ROWS_USED, WEIGHT_SCALE, X_SCALES, Form, centre_of, coefficient_count, fail_model,
    fill, status_of_model,
)
from ..model.ldl cimport Ldl, alloc_ldl, factorise_and_check, ldl_diagonal, max_vif
from ..model.model_store cimport ModelStore, States
from ..model.shared_design cimport (
    Series, SeriesSpace, SharedDesign, alloc_series_space, solve_series,
)
from ..read.blocks cimport BlockReader, Segment, alloc_reader, load_block, whole_rows
from ..read.columns cimport ColumnView, Source, offset_of
from ..read.rows cimport BLOCK_ROWS, Reader
from ..read.tiles cimport Tile, TileBounds, flatten, read_tile
from ..runtime.scratch cimport Arena, alloc_doubles, arena_alloc
from ..simd.kernels cimport (
    FR_MAX_LANES, FR_OK, FR_PANEL, FR_PITCH, FR_PROJECTED_ROWS, FR_ROW_MASKED, Block, Projection,
    fr_lowest_bit, fr_row_flags, simd,
)
from .many_models cimport Fitter, ModelsJob, alloc_fitter

from numpy import zeros


cdef enum:
    MAX_PASSES = 3
    # With more predictors than this, a series that has missing values takes the general path.
    MAX_DOWNDATED = 32


cdef double MAX_SHARED_VIF = 1e13


# One thread's scratch memory for a SharedAxisJob.
cdef struct SharedSpace:
    Fitter fitter  # for the general path
    BlockReader reader  # reads the design matrix
    Plan plan
    Reader tiles
    Projection projection
    SeriesSpace solving
    Series* series
    uint8_t* is_wanted  # whether each series takes part in this pass
    double* y
    double* y_lo
    double* provisionals
    double* sums
    double* missing_products
    double* basis
    double* weighted_basis
    double* row_products  # the basis's products, for each row of the block that `has_products`
    uint8_t* has_products
    uint8_t* is_counted


cdef bint in_same_units(const Form* form, const double* a, const double* b) noexcept nogil:
    """Return whether two x states have the same exponents and the same polynomial basis."""
    return not (
        memcmp(a + WEIGHT_SCALE, b + WEIGHT_SCALE, 8 * (1 + form.predictors))
        or memcmp(a + form.x_scale, b + form.x_scale, 8 * (form.power_directions - form.x_scale))
        or memcmp(a + form.power_scales, b + form.power_scales,
                  8 * (form.ranges - form.power_scales)))


@cython.final
cdef class SharedAxisJob(ModelsJob):
    """Fits every series of y on one design matrix.

    If it `is_usable`, call `select_output` and run it.

    If its store has only one x state, it gives up at the first series that needs its own, and sets
    `needs_x_states`.
    """

    cdef Source y
    cdef const uint8_t[::1] moments
    cdef uint8_t[::1] own
    cdef SharedDesign shared
    cdef Py_ssize_t inner, panel_fits, panels_per_inner, tile_fits, triangle_size
    cdef double zero
    cdef readonly bint is_usable, needs_x_states

    def __cinit__(self, model, sources, const uint8_t[::1] moments not None, Py_ssize_t threads):
        """Take the design's moments, which must have been summed in double-double, with any y."""
        cdef const Form* form = &self.model.form
        cdef Arena arena = Arena(NULL, 0, False)
        cdef SharedSpace space
        self.y, self.moments = self.sources[form.stored + 1], moments
        cdef const Py_buffer* view = &self.y.values
        if (<size_t>moments.shape[0] != model_moments_bytes(form) or view.ndim < 2
                or not self.series):
            raise ValueError("this needs the moments of the shared predictors, and some series")
        self.inner = view.shape[view.ndim - 1]
        self.panel_fits = min(<Py_ssize_t>FR_PANEL,
                              round_up(max(1, min(self.inner, self.series // max(threads, 1))),
                                       FR_MAX_LANES))
        self.tile_fits = BLOCK_ROWS // FR_PROJECTED_ROWS
        if llabs(view.strides[0]) < llabs(view.strides[view.ndim - 1]):
            self.tile_fits = 4 * simd.lanes
        self.panels_per_inner = ceil_div(self.inner, self.panel_fits)
        self.tasks = self.series // self.inner * self.panels_per_inner
        self.cost = self.series * (self.rows + 100) * (2 + form.predictors // 4)
        if form.predictors <= MAX_DOWNDATED:
            self.triangle_size = triangle(form.predictors + 1)
        self.alloc_space(&space, &arena)
        self.scratch_doubles = arena.used // sizeof(double)
        self.factorise_design()

    cdef void alloc_shared(self, Arena* arena) noexcept nogil:
        """Allocate the shared factorisation and x state from an arena."""
        cdef SharedDesign* shared = &self.shared
        shared.form, shared.moments = &self.model.form, <const Moments*>&self.moments[0]
        alloc_ldl(&shared.ldl, arena, shared.form.predictors + 1)
        shared.x_state = alloc_doubles(arena, shared.form.x_state_size)
        shared.lengths = alloc_doubles(arena, shared.form.predictors + 1)

    cdef int factorise_design(self) except -1:
        """Factorise the design, and set `is_usable` if it is well enough conditioned."""
        cdef SharedDesign* shared = &self.shared
        cdef Arena arena = Arena(NULL, 0, False)
        cdef const Basis* basis
        cdef Py_ssize_t j
        self.alloc_shared(&arena)
        self.own = zeros(arena.used, "u1")
        arena = Arena(<char*>&self.own[0], 0, False)
        with nogil:
            self.alloc_shared(&arena)
            basis = basis_of(shared.form, shared.moments)
            self.is_usable = (factorise_and_check(&shared.ldl, shared.form, shared.moments, basis,
                                                  <void*>self) == FR_OK
                              and not shared.ldl.dropped
                              and shared.moments.n > coefficient_count(shared.form)
                              and max_vif(&shared.ldl) <= MAX_SHARED_VIF)
            if self.is_usable:
                set_x_state(shared.form, &shared.ldl, shared.moments, basis, shared.x_state)
                shared.lengths[0] = 1 / sqrt(shared.moments.weight.hi)
                for j in range(shared.form.predictors):
                    shared.lengths[j + 1] = 1 / sqrt(ldl_diagonal(&shared.ldl, j))
        return self.raise_if_failed(True)

    def select_output(self, ModelStore store not None):
        """Set the store to fill, in which the series may share their x state."""
        cdef const Form* form = &self.model.form
        cdef double[::1] spare = zeros(form.y_state_size + form.predictors)
        cdef States states = States(&spare[0], self.shared.x_state, &spare[form.y_state_size])
        store.check(self.model, self.series, True)
        self.store, self.claimed, self.needs_x_states = store, 0, False
        if store.shares_x:
            store.put_shared(&states)

    cdef void alloc_space(self, SharedSpace* s, Arena* arena) noexcept nogil:
        """Allocate a thread's scratch memory from an arena, which must hold zeros."""
        cdef const Form* form = &self.model.form
        cdef Py_ssize_t size = form.predictors + 1
        alloc_reader(&s.reader, arena, form.stored, form.predictors, self.rows)
        alloc_fitter(&s.fitter, arena, &self.model.form, self.rows, <void*>self)
        alloc_series_space(&s.solving, arena, form, self.triangle_size > 0)
        s.plan.exponents = <int*>arena_alloc(arena, (size + 1) * sizeof(int))
        s.plan.shifts = <DD*>alloc_doubles(arena, 2 * (size + 1))
        s.plan.provisional = alloc_doubles(arena, size + 1)
        s.series = <Series*>arena_alloc(arena, self.panel_fits * sizeof(Series))
        s.is_wanted = <uint8_t*>arena_alloc(arena, FR_PITCH)
        s.provisionals = alloc_doubles(arena, 2 * size * FR_PITCH)
        s.sums = alloc_doubles(arena, 2 * (size + 1) * FR_PITCH)
        s.missing_products = alloc_doubles(arena, self.panel_fits * self.triangle_size)
        s.basis = alloc_doubles(arena, (size + 2) * s.reader.block.pitch)
        s.weighted_basis = alloc_doubles(arena, (size + 2) * s.reader.block.pitch)
        s.row_products = alloc_doubles(arena, s.reader.capacity * self.triangle_size)
        s.has_products = <uint8_t*>arena_alloc(arena, s.reader.capacity)
        s.is_counted = <uint8_t*>arena_alloc(arena, s.reader.capacity)
        s.projection.missing_list = <uint32_t*>arena_alloc(arena,
                                                           (BLOCK_ROWS + 1) * sizeof(uint32_t))
        s.y, s.y_lo = alloc_doubles(arena, BLOCK_ROWS), alloc_doubles(arena, BLOCK_ROWS)
        s.tiles.raw = <char*>alloc_doubles(arena, 2 * BLOCK_ROWS)
        s.tiles.buffers.x = alloc_doubles(arena, BLOCK_ROWS)
        s.tiles.buffers.x_lo = alloc_doubles(arena, BLOCK_ROWS)

    cdef void bind_to_design(self, SharedSpace* s) noexcept nogil:
        """Point the reader at the design, with zeros for y, and plan to centre it on its pivot."""
        cdef const Form* form = &self.model.form
        cdef ColumnView* y = &s.reader.views[form.stored + 1]
        cdef Py_ssize_t j
        self.bind(&s.reader, 0)
        memset(y, 0, sizeof(ColumnView))
        y.data, y.itemsize, s.reader.block.use_dd = <const char*>&self.zero, 8, True
        s.plan.basis = basis_of(form, self.shared.moments)
        s.plan.exponents[0] = self.shared.moments.weight_exponent
        for j in range(form.predictors):
            s.plan.exponents[j + 1] = <int>self.shared.x_state[X_SCALES + j]
            s.plan.shifts[j + 1] = centre_of(form, self.shared.x_state, j)

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Fit one panel of series, and return their row flags."""
        if self.needs_x_states:
            return 0
        cdef Arena arena = Arena(<char*>memset(scratch, 0, 8 * self.scratch_doubles), 0, True)
        cdef Py_ssize_t first = task % self.panels_per_inner * self.panel_fits, k
        cdef Py_ssize_t count = min(self.panel_fits, self.inner - first)
        cdef int row_flags = 0, done
        cdef SharedSpace s
        first += task // self.panels_per_inner * self.inner
        self.alloc_space(&s, &arena)
        self.bind_to_design(&s)
        fill(s.provisionals, FR_PITCH, NAN if self.model.form.has_intercept else 0)
        for k in range(count):
            s.series[k] = Series(s.provisionals + k, s.sums + k, s.missing_products
                                 + k * self.triangle_size, 0, 0, NEEDS_ANOTHER_PASS, 0, 0, 0)
        for done in range(MAX_PASSES):
            for k in range(count):
                s.is_wanted[k] = s.series[k].state == NEEDS_ANOTHER_PASS and not self.needs_x_states
            if memchr(s.is_wanted, True, count) != NULL and not self.is_stopped():
                self.project_panel(first, count, done == 0, &s)
                self.solve_panel(first, count, done == 0, &s)
        for k in range(count):
            row_flags |= s.series[k].row_flags
            if s.series[k].state != SOLVED and not (self.needs_x_states or self.is_stopped()):
                self.fit_alone(first + k, &s)
        return row_flags

    cdef void make_basis(self, SharedSpace* s) noexcept nogil:
        """Compute the loaded block's orthonormal basis, with and without weights."""
        cdef Block* block = &s.reader.block
        cdef const Ldl* f = &self.shared.ldl
        cdef Py_ssize_t i, j
        s.projection.basis = s.weighted_basis if block.w != NULL else s.basis
        form_terms(&s.reader, self.shared.form, &s.plan)
        simd.centre_dd(block, <const double*>s.plan.shifts, s.plan.provisional)
        fill(s.basis, block.n, self.shared.lengths[0])
        for j in range(1, f.size):
            if j > 64 and self.is_stopped():
                return
            simd.whiten(block, j, f.hi + j - 1, f.lo + j - 1, f.size, self.shared.lengths[j],
                        s.basis + j * block.pitch)
        if block.w != NULL:
            for j in range(f.size):
                for i in range(block.n):
                    s.weighted_basis[j * block.pitch
                                     + i] = (block.w[i] * s.basis[j * block.pitch + i])

    cdef void project_panel(self, Py_ssize_t first, Py_ssize_t count, bint is_first_pass,
                            SharedSpace* s) noexcept nogil:
        """Sum the projections of `count` series from `first` on, in one pass over the rows."""
        cdef Segment rows = whole_rows(self.rows)
        cdef Block* block = &s.reader.block
        cdef Py_ssize_t start = 0, row, fit, step = BLOCK_ROWS // self.tile_fits
        cdef size_t size = self.shared.ldl.size * sizeof(double)
        cdef bint has_rows
        cdef TileBounds bounds = TileBounds(0, 0, 0, 0, 0, NULL)
        memset(s.sums, 0, 2 * (size + sizeof(double)) * FR_PITCH)
        s.projection.design, s.projection.is_sloped = block, not is_first_pass
        while start < self.rows and not self.is_stopped():
            has_rows = load_block(&s.reader, &rows, start, self.rows) > 0
            # This must come before the weights are scaled, when one might underflow.
            for row in range(s.reader.rows):
                s.is_counted[row] = block.w == NULL or block.w[row] != 0
            if has_rows:
                self.make_basis(s)
            else:  # The series are still read, for their row flags.
                s.projection.basis = <double*>memset(s.weighted_basis, 0, size * block.pitch)
                memset(block.hi + block.pitch, 0, size * block.pitch)
                memset(block.lo + block.pitch, 0, size * block.pitch)
            memset(s.has_products, 0, s.reader.rows)
            for row in range(ceil_div(s.reader.rows, step)):
                s.projection.first_row, bounds.row = row * step, start + row * step
                bounds.rows = min(step, s.reader.rows - row * step)
                for fit in range(ceil_div(count, self.tile_fits)):
                    bounds.fit = first + fit * self.tile_fits
                    bounds.fits = min(self.tile_fits, first + count - bounds.fit)
                    bounds.width = round_up(bounds.fits, simd.lanes)
                    self.project_tile(&bounds, bounds.fit - first, s)
            start += s.reader.rows

    cdef void project_tile(self, const TileBounds* bounds, Py_ssize_t lane,
                           SharedSpace* s) noexcept nogil:
        """Add one tile of y to its series' projections.

        `lane` is its first series' index in the panel.
        """
        cdef const Py_buffer* view = &self.y.values
        cdef Py_ssize_t down = view.strides[0], across = view.strides[view.ndim - 1]
        cdef Projection* p = &s.projection
        if (memchr(s.is_wanted + lane, True, bounds.fits) == NULL
                or (self.shared.ldl.size > 64 and self.is_stopped())):
            return
        cdef Tile tile = read_tile(self.y, bounds, s.y, s.y_lo, &s.tiles)
        p.y = flatten(tile.hi, &tile, bounds, s.y) if tile.shared else tile.hi
        p.y_lo = flatten(tile.lo, &tile, bounds, s.y_lo)
        p.rows = bounds.rows
        p.fits = bounds.width
        p.step = bounds.width if tile.shared else tile.step
        p.provisionals = s.provisionals + lane
        p.sums = s.sums + lane
        p.is_wanted = s.is_wanted + lane
        p.upcoming = <size_t>view.buf + offset_of(view, bounds.fit) + bounds.row * down
        p.upcoming_row, p.upcoming_fit, p.upcoming_lane = down, across, 0
        if llabs(down) < llabs(across):
            p.upcoming, p.upcoming_lane = p.upcoming + bounds.fits * across, across
        else:
            p.upcoming += bounds.rows * down
        cdef Py_ssize_t missing_count = simd.project(p)
        if not p.is_sloped:
            self.add_missing_rows(missing_count, s.series + lane, bounds.fits, s)

    cdef void add_missing_rows(self, Py_ssize_t count, Series* series, Py_ssize_t fits,
                               SharedSpace* s) noexcept nogil:
        """Add each missing value that was listed to its series' count, flags and products."""
        cdef const Projection* p = &s.projection
        cdef Py_ssize_t k, i, row, fit, size = self.triangle_size
        cdef const double* products
        cdef double* missing_products
        cdef uint32_t lanes
        for k in range(count):
            row, lanes = p.first_row + (p.missing_list[k] >> 16), p.missing_list[k] & 255
            while lanes and not (s.reader.has_missing and s.reader.flags_by_row[row]):
                fit = (p.missing_list[k] >> 8 & 255) + fr_lowest_bit(lanes)
                lanes &= lanes - 1
                if fit >= fits:
                    break
                series[fit].row_flags |= (
                    ~FR_ROW_MASKED & fr_row_flags(0, p.y[(row - p.first_row) * p.step + fit], 1))
                if s.is_counted[row]:
                    series[fit].missing_count += 1
                    products = self.products_of_row(row, s)
                    missing_products = series[fit].missing_products
                    for i in range(size):
                        missing_products[i] += products[i]

    cdef inline const double* products_of_row(self, Py_ssize_t row, SharedSpace* s) noexcept nogil:
        """Return the triangle of the basis's products at one row of the block, and cache it."""
        cdef double* products = s.row_products + row * self.triangle_size
        cdef Py_ssize_t pitch = s.reader.block.pitch, i, j
        if self.triangle_size and not s.has_products[row]:
            s.has_products[row] = True
            for i in range(self.shared.ldl.size):
                for j in range(i + 1):
                    products[triangle(i) + j] = (
                        s.projection.basis[i * pitch + row] * s.basis[j * pitch + row])
        return products

    cdef void solve_panel(self, Py_ssize_t first, Py_ssize_t count, bint is_first_pass,
                          SharedSpace* s) noexcept nogil:
        """Solve the series that took part in the last pass, and note what each needs next."""
        cdef const Form* form = self.shared.form
        cdef Series* series
        cdef States states
        cdef Py_ssize_t k
        cdef int64_t n
        cdef int status
        for k in range(count):
            series, states = &s.series[k], s.fitter.states
            if series.state != NEEDS_ANOTHER_PASS:
                continue
            n, series.state = self.shared.moments.n - series.missing_count, NEEDS_GENERAL_PATH
            status = status_of_model(form, n, series.row_flags)
            if self.store.shares_x or (status == FR_OK and not series.missing_count):
                states.x = self.shared.x_state
            if status != FR_OK:
                fail_model(form, n, status, states.y, NULL if self.store.shares_x else states.x)
                series.state = SOLVED
            elif series.missing_count and self.store.shares_x:
                self.needs_x_states = True
                return
            elif n > coefficient_count(form) and (self.triangle_size or not series.missing_count):
                series.state = solve_series(&self.shared, series, is_first_pass, &s.solving,
                                            states.y, states.x)
            if series.state == SOLVED:
                self.store.put(first + k, &states)

    cdef void fit_alone(self, Py_ssize_t fit, SharedSpace* s) noexcept nogil:
        """Fit one series without the shared basis.

        It keeps the shared x state if that is still valid.
        """
        cdef const Form* form = self.shared.form
        cdef Segment rows = whole_rows(self.rows)
        cdef States states = s.fitter.states
        self.bind(&s.fitter.aggregator.reader, fit)
        fit_segment(&s.fitter.aggregator, &s.fitter.solver, &rows, states.y, states.x)
        if states.y[FIT_STATUS] or (states.y[ROWS_USED] == self.shared.moments.n
                                    and in_same_units(form, states.x, self.shared.x_state)):
            states.x = self.shared.x_state
        elif self.store.shares_x:
            self.needs_x_states = True
        self.store.put(fit, &states)
