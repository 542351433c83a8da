# Fitting a line along an axis, for every position on the other axes.
#
# Long series that are contiguous in memory are fitted one at a time. Otherwise a panel of
# neighbouring series is fitted at once, one to a vector lane.
cimport cython
from libc.stdlib cimport llabs
from libc.string cimport memset

from ..arith.integers cimport ceil_div, round_up
from ..arith.moments cimport Moments, clear_moments, merge
from ..line.accumulate cimport CHUNK_ROWS, accumulate, chunk_rows_for
from ..line.panel cimport needs_retry
from ..line.store cimport LineColumns, LineStore, columns_at
from ..read.blocks cimport Segment, row_of, whole_rows
from ..read.columns cimport Source
from ..read.rows cimport BLOCK_ROWS, BUFFERS_PER_ROW, Inputs, Reader, init_reader, take_row_buffers
from ..read.tiles cimport (
    Tile, TileBounds, flatten, is_only_masked, mask_padding, prefetch_next_tile, read_tile,
    tile_in_safe_range, tile_range_class,
)
from ..runtime.scratch cimport SCRATCH_PADDING, take_scratch
from ..simd.kernels cimport (
    FR_ALL_SAFE, FR_COLUMNS, FR_MAX_LANES, FR_PANEL, FR_PANEL_FIELDS, FR_PITCH, FR_ROW_MISSING,
    FR_SAFE_OR_MISSING, FR_TAG, Rows, Rules, Strip, fr_fault_of, simd,
)
from .grid cimport GridJob
from .segments cimport Segments

cdef enum:
    STRIP_ROWS = 16  # a multiple of the kernel's subtotal, so a strip's shape changes no bit
    LONG_FIT = 256  # beyond this many rows, a contiguous series is quicker to fit alone


@cython.final
cdef class LongFitsJob(GridJob):
    """Fits each series by the same method as a single line, with a task for each chunk of rows."""

    cdef Py_ssize_t chunk_rows, chunks_per_fit, fits_per_task
    cdef Moments[::1] chunks  # each task's moments, if a fit has several chunks

    def __cinit__(self, *_):
        self.store.check_size(self.fits)
        self.chunk_rows = chunk_rows_for(self.rows)
        self.chunks_per_fit = max(1, ceil_div(self.rows, self.chunk_rows))
        self.fits_per_task = max(1, CHUNK_ROWS // (self.rows + 500))
        self.tasks = ceil_div(self.fits, self.fits_per_task) * self.chunks_per_fit
        self.cost = self.fits * (self.rows + 500)
        self.scratch_doubles = BUFFERS_PER_ROW * BLOCK_ROWS
        if self.chunks_per_fit > 1 and self.fits:
            self.chunks = <Moments[:self.tasks]>self.zeroed(self.tasks * sizeof(Moments))

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Sum one chunk of rows of a range of series, and solve those that have only one chunk."""
        # Neighbouring tasks take the same rows of different fits, which may share cache lines.
        cdef Py_ssize_t batches = self.tasks // self.chunks_per_fit, fit
        cdef Py_ssize_t first = task % batches * self.fits_per_task
        cdef Py_ssize_t start = task // batches * self.chunk_rows
        cdef Reader reader
        cdef Inputs inputs
        cdef Moments moments
        cdef int row_flags = 0
        init_reader(&reader, scratch, BLOCK_ROWS)
        for fit in range(first, min(first + self.fits_per_task, self.fits)):
            inputs = self.inputs_of_fit(fit)
            accumulate(&inputs, start, min(start + self.chunk_rows, self.rows), &reader, &moments)
            row_flags |= moments.row_flags
            if self.chunks_per_fit > 1:
                self.chunks[task] = moments
            else:
                self.store.put_moments(&moments, &self.store.lines, fit)
        return row_flags

    def finish(self):
        """Merge and solve the chunks of each fit, if it has several."""
        cdef Py_ssize_t fit, chunk
        cdef Moments total
        with nogil:
            if self.chunks_per_fit > 1:
                for fit in range(self.fits):
                    clear_moments(&total)
                    for chunk in range(self.chunks_per_fit):
                        merge(&total, &self.chunks[chunk * self.fits + fit])
                    self.store.put_moments(&total, &self.store.lines, fit)


cdef void accumulate_segment(const Inputs* inputs, const Segment* rows, Reader* reader,
                             Moments* total) noexcept nogil:
    """Write the moments of a segment's rows, by merging those of each run of adjacent rows."""
    cdef Py_ssize_t start = 0, stop
    cdef Moments run
    clear_moments(total)
    while start < rows.count:
        stop = start + 1
        while stop < rows.count and row_of(rows, stop) == row_of(rows, stop - 1) + 1:
            stop += 1
        accumulate(inputs, row_of(rows, start), row_of(rows, stop - 1) + 1, reader, &run)
        merge(total, &run)
        start = stop


# One thread's scratch memory for a PanelJob.
cdef struct PanelSpace:
    Reader reader
    Rows flat
    double* panel
    double* solved
    bint expects_missing
    Segment rows  # of the current lines


@cython.final
cdef class PanelJob(GridJob):
    """Fits panels of neighbouring series, one to a vector lane, a strip of rows at a time.

    Given `segments`, each series has a line for each. That of segment k and series j is then at
    index k * series + j of the store.
    """

    cdef Segments segments
    cdef Py_ssize_t groups, inner, panel_fits, strip_rows, panels_per_inner, panels, panels_per_task

    def __cinit__(self, x, y, weights, store, Py_ssize_t threads, Segments segments):
        cdef const Py_buffer* view = &self.y.values
        if segments is not None and segments.whole.count != self.rows:
            raise ValueError("the segments and the rows do not match")
        self.segments, self.groups = segments, 1 if segments is None else segments.count
        self.store.check_size(self.groups * self.fits)
        self.inner = view.shape[view.ndim - 1]
        self.panel_fits = FR_PANEL
        if llabs(view.strides[0]) < llabs(view.strides[view.ndim - 1]):
            self.panel_fits = BLOCK_ROWS // round_up(min(max(self.rows, 1), LONG_FIT), STRIP_ROWS)
            self.panel_fits -= self.panel_fits % FR_MAX_LANES
        self.panel_fits = min(self.panel_fits,
                              round_up(max(1, min(self.inner, self.fits // max(threads, 1))),
                                       FR_MAX_LANES))
        self.strip_rows = BLOCK_ROWS // self.panel_fits // STRIP_ROWS * STRIP_ROWS
        self.panels_per_inner = ceil_div(self.inner, self.panel_fits)
        self.panels = self.fits // self.inner * self.panels_per_inner if self.fits else 0
        self.panels *= self.groups
        self.panels_per_task = max(1, 2 * CHUNK_ROWS // (
            self.panel_fits * (self.rows // max(self.groups, 1) + 16)))
        self.tasks = ceil_div(self.panels, self.panels_per_task)
        self.cost = self.fits * (self.rows + 16 * self.groups)
        self.scratch_doubles = ((BUFFERS_PER_ROW + 6) * BLOCK_ROWS + 9 * SCRATCH_PADDING
                                + (FR_PANEL_FIELDS + FR_COLUMNS) * FR_PITCH)

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Fit a range of panels, and return their row flags."""
        cdef PanelSpace space
        cdef Py_ssize_t unit, group, panel, first
        cdef int row_flags = 0
        init_reader(&space.reader, take_scratch(&scratch, BUFFERS_PER_ROW * BLOCK_ROWS), BLOCK_ROWS)
        take_row_buffers(&space.flat, &scratch, BLOCK_ROWS)
        space.panel = take_scratch(&scratch, FR_PANEL_FIELDS * FR_PITCH)
        space.solved = take_scratch(&scratch, FR_COLUMNS * FR_PITCH)
        space.expects_missing = False
        space.rows = whole_rows(self.rows)
        for unit in range(task * self.panels_per_task,
                          min((task + 1) * self.panels_per_task, self.panels)):
            panel, group = unit // self.groups, unit % self.groups
            if self.segments is not None:
                space.rows = self.segments.at(group)
            first = panel % self.panels_per_inner * self.panel_fits
            row_flags |= self.fit_panel(panel // self.panels_per_inner * self.inner + first,
                                        min(self.panel_fits, self.inner - first), group, &space)
        return row_flags

    cdef int fit_panel(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t group,
                       PanelSpace* space) noexcept nogil:
        """Fit `count` series from `first` on into the store, and return their row flags.

        All are summed in float64. Those that cancelled are summed again in double-double, and any
        that are still unsolved take the method of a single line.
        """
        cdef const Rules* rules = &self.store.rules
        cdef LineColumns solved = columns_at(space.solved, FR_PITCH)
        cdef const double* tags = solved.column[FR_TAG]
        cdef Py_ssize_t start = 0, stop = count, k
        cdef Inputs inputs
        cdef Moments moments
        cdef int row_flags = self.sum_panel(first, count, NULL, space)
        if simd.solve_panel(space.panel, count, rules, False, space.solved):
            while start < stop and not needs_retry(tags[start]):
                start += 1
            while start < stop and not needs_retry(tags[stop - 1]):
                stop -= 1
            start = start - start % simd.lanes if start < stop else stop
            self.sum_panel(first + start, stop - start, space.solved + start, space)
            simd.solve_panel(space.panel, stop - start, rules, True, space.solved + start)
            for k in range(start, stop):
                if needs_retry(tags[k]):
                    inputs = self.inputs_of_fit(first + k)
                    accumulate_segment(&inputs, &space.rows, &space.reader, &moments)
                    self.store.put_moments(&moments, &solved, k)
        self.store.put_panel(space.solved, group * self.fits + first, count)
        return row_flags

    cdef int sum_panel(self, Py_ssize_t first, Py_ssize_t count, const double* to_retry,
                       PanelSpace* space) noexcept nogil:
        """Sum `count` series from `first` on into the panel, and return their row flags.

        Given the results of a first attempt in `to_retry`, it sums the failed ones in
        double-double.
        """
        cdef TileBounds bounds
        cdef Strip strip
        cdef int row_flags = 0, field
        cdef bint is_listed = space.rows.order != NULL or space.rows.long_order != NULL
        bounds.order = &space.rows if is_listed else NULL
        bounds.row = 0 if is_listed else space.rows.start
        cdef Py_ssize_t stop = bounds.row + space.rows.count
        bounds.fit = first
        bounds.fits = count
        bounds.width = round_up(count, simd.lanes)
        for field in range(FR_PANEL_FIELDS):
            memset(space.panel + field * FR_PITCH, 0, bounds.width * sizeof(double))
        while count and bounds.row < stop:
            bounds.rows = min(self.strip_rows, stop - bounds.row)
            row_flags |= self.read_strip(&bounds, space, &strip)
            simd.add_strip(&strip, &self.store.rules, space.panel, to_retry)
            bounds.row += bounds.rows
        return row_flags

    cdef bint can_sum_in_place(self, const Tile* y, const TileBounds* bounds,
                               PanelSpace* space) noexcept nogil:
        """Return whether the kernel can take a tile of y without staging it.

        If so, `space.expects_missing` says whether it has NaNs, which are then either all missing
        values or all masked rows.
        """
        if not space.expects_missing and tile_in_safe_range(y, bounds):
            return True
        cdef int found = tile_range_class(y, bounds)
        space.expects_missing = found != FR_ALL_SAFE
        if found == FR_SAFE_OR_MISSING and self.y.column.mask_omits:
            return is_only_masked(y, bounds)
        return found != 0

    cdef int read_strip(self, const TileBounds* bounds, PanelSpace* space,
                        Strip* strip) noexcept nogil:
        """Read a tile of each column into a strip, staged if need be, and return its flags."""
        cdef Rows* flat = &space.flat
        cdef Rows given
        cdef Tile x, y, w
        cdef int row_flags
        x = read_tile(self.x, bounds, flat.x, flat.x_lo, &space.reader)
        y = read_tile(self.y, bounds, flat.y, flat.y_lo, &space.reader)
        strip.fits = bounds.width
        prefetch_next_tile(self.y, bounds, strip)
        if (self.weights is None and not y.shared and tile_in_safe_range(&x, bounds)
                and self.can_sum_in_place(&y, bounds, space)):
            strip.rows.x, strip.rows.y, strip.rows.w, strip.rows.n = x.hi, y.hi, NULL, bounds.rows
            strip.x_step, strip.y_step, strip.x_is_shared = x.step, y.step, x.shared
            row_flags = (FR_ROW_MISSING
                         if space.expects_missing and not self.y.column.mask_omits else 0)
            strip.has_missing = space.expects_missing
            strip.fault = fr_fault_of(row_flags, self.store.rules.omits_missing)
            return row_flags
        given.x, given.y = flatten(x.hi, &x, bounds, flat.x), flatten(y.hi, &y, bounds, flat.y)
        given.w, given.n = NULL, bounds.rows * bounds.width
        if self.weights is not None:
            w = read_tile(self.weights, bounds, flat.w, flat.faults, &space.reader)
            given.w = flatten(w.hi, &w, bounds, flat.w)
        strip.rows, strip.x_step, strip.y_step = flat[0], bounds.width, bounds.width
        strip.rows.n, strip.x_is_shared = bounds.rows, False
        strip.rows.x_lo = flatten(x.lo, &x, bounds, flat.x_lo)
        strip.rows.y_lo = flatten(y.lo, &y, bounds, flat.y_lo)
        # Otherwise the padding would report a bad value of a shared column that every real fit has
        # masked.
        mask_padding(&given, flat, bounds)
        return simd.stage(&given, self.store.rules.omits_missing, flat)


def axis_job(Source x, Source y not None, Source weights, LineStore store, Py_ssize_t threads,
             Segments segments):
    """Return the quickest job for lines along the first dimension, given y's memory order."""
    cdef const Py_buffer* view = &y.values
    cdef Py_ssize_t inner = view.shape[view.ndim - 1]
    cdef bint side_by_side = llabs(view.strides[view.ndim - 1]) <= llabs(view.strides[0])
    if segments is not None or view.shape[0] <= LONG_FIT or (side_by_side and inner >= 16):
        return PanelJob(x, y, weights, store, threads, segments)
    return LongFitsJob(x, y, weights, store)
