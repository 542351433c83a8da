# The passes over the rows that give the robust errors of lines along an axis, and of lines by
# group. line_scores.pyx has the arithmetic for each line.
cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t
from libc.stdlib cimport llabs
from libc.string cimport memset

from ..arith.integers cimport ceil_div, round_up
from ..read.columns cimport ColumnView, Source, check_sources
from ..read.group_scan cimport GroupScanJob, ScanCursor
from ..read.keys cimport LOOK_AHEAD
from ..read.rows cimport (
    BLOCK_ROWS, BUFFERS_PER_ROW, Inputs, Reader, init_reader, read_rows, take_row_buffers,
)
from ..read.tiles cimport Tile, TileBounds, flatten, prefetch_next_tile, read_tile
from ..runtime.jobs cimport Job
from ..runtime.scratch cimport SCRATCH_PADDING, take_scratch
from ..simd.kernels cimport (
    FR_LINE_SLOPE, FR_LINE_SPAN, FR_MEAT_CROSS, FR_MEAT_MEAN, FR_MEAT_SLOPE, FR_PANEL, FR_PITCH,
    FR_PIVOT_X, FR_PIVOT_Y, FR_SCORE_FIELDS, LineScores, Rows, Strip, fr_prefetch, simd,
)
from .line_scores cimport LineErrors, LineMeat, MovingSums, add_row


cdef enum:
    TASK_VALUES = 1 << 17
    FITS_ALONG_MEMORY = 32  # the fits in a panel, if each is contiguous in memory
    MEAT_DOUBLES = 8  # in a LineMeat


cdef inline bint is_usable(double x, double y, double weight) noexcept nogil:
    """Return whether a row of a line that was solved is one that it used."""
    return fabs(x) + fabs(y) < INFINITY and weight > 0


cdef inline MovingSums* moving_sums_at(double* memory, Py_ssize_t index,
                                       Py_ssize_t doubles) noexcept nogil:
    """Return one of an array of moving sums of this size, or NULL if that is 0."""
    return <MovingSums*>(memory + index * doubles) if doubles else NULL


# One thread's memory for a panel of lines.
cdef struct PanelSpace:
    Reader reader
    Rows flat
    LineMeat* sums
    double* moving
    double* fields  # the panel of the vector kernel


@cython.final
cdef class AxisMeatJob(Job):
    """Scores panels of neighbouring series, a strip of rows at a time.

    Each line takes one vector lane, unless it has weights or its residuals are scaled by leverage.
    """

    cdef Source x, y, weights
    cdef LineErrors errors
    cdef Py_ssize_t rows, inner, panel_fits, panels_per_inner, panels, panels_per_task

    def __cinit__(self, Source x not None, Source y not None, Source weights,
                  LineErrors errors not None):
        """Take x, y and the weights or None, of shape (rows, ...), and the errors to fill in."""
        cdef const Py_buffer* view = &y.values
        cdef Py_ssize_t fits = check_sources([weights, x, y], 3)
        if view.ndim < 2 or errors.store.size != fits or fits == 0:
            raise ValueError("each series needs a line")
        self.x, self.y, self.weights, self.errors = x, y, weights, errors
        self.rows, self.inner = view.shape[0], view.shape[view.ndim - 1]
        self.panel_fits = FR_PANEL
        if llabs(view.strides[0]) < llabs(view.strides[view.ndim - 1]):
            self.panel_fits = FITS_ALONG_MEMORY
        self.panels_per_inner = ceil_div(self.inner, self.panel_fits)
        self.panels = fits // self.inner * self.panels_per_inner
        self.panels_per_task = 1 + TASK_VALUES // (self.panel_fits * (self.rows + 1))
        self.tasks, self.cost = ceil_div(self.panels, self.panels_per_task), 2 * fits * self.rows
        self.scratch_doubles = (
            (BUFFERS_PER_ROW + 6) * BLOCK_ROWS + 10 * SCRATCH_PADDING
            + (FR_SCORE_FIELDS + MEAT_DOUBLES + 2 + 2 * errors.moving_doubles) * FR_PITCH)

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Score a range of panels."""
        cdef Py_ssize_t panel, first
        cdef TileBounds bounds
        cdef PanelSpace space
        init_reader(&space.reader, take_scratch(&scratch, BUFFERS_PER_ROW * BLOCK_ROWS), BLOCK_ROWS)
        take_row_buffers(&space.flat, &scratch, BLOCK_ROWS)
        space.sums = <LineMeat*>take_scratch(&scratch, MEAT_DOUBLES * FR_PANEL)
        space.moving = take_scratch(&scratch, self.errors.moving_doubles * FR_PANEL)
        space.fields, bounds.order = scratch, NULL
        for panel in range(task * self.panels_per_task,
                           min((task + 1) * self.panels_per_task, self.panels)):
            first = panel % self.panels_per_inner * self.panel_fits
            bounds.fit = panel // self.panels_per_inner * self.inner + first
            bounds.fits = min(self.panel_fits, self.inner - first)
            bounds.row, bounds.width = 0, round_up(bounds.fits, simd.lanes)
            self.score_panel(&bounds, &space)
        return 0

    cdef void score_panel(self, TileBounds* bounds, PanelSpace* space) noexcept nogil:
        """Sum the scores of one panel of lines over all the rows, and finish each line."""
        cdef Py_ssize_t size = self.errors.moving_doubles, span, k
        cdef bint uses_lanes = self.weights is None and self.errors.power == 0
        cdef LineScores lines = LineScores(space.fields, 0, 0, False)
        cdef int64_t n
        for k in range(bounds.fits):
            n = self.errors.start_line(bounds.fit + k, space.sums + k,
                                       moving_sums_at(space.moving, k, size))
            span = self.errors.span_of(bounds.fit + k) if n >= 0 else 0
            lines.span = max(lines.span, span)
            lines.skips_missing |= size > 0 and 0 <= n < self.rows
        if lines.span and uses_lanes:
            self.score_in_lanes(bounds, space, lines)
        elif lines.span:
            self.score_one_by_one(bounds, space)
        for k in range(bounds.fits):
            self.errors.finish_line(bounds.fit + k, space.sums + k,
                                    moving_sums_at(space.moving, k, 0 if uses_lanes else size))

    cdef void score_in_lanes(self, TileBounds* bounds, PanelSpace* space,
                             LineScores lines) noexcept nogil:
        """Sum the scores of a panel's lines with the vector kernel."""
        cdef Py_ssize_t span = lines.span
        cdef double* fields = space.fields
        cdef const Rows* flat = &space.flat
        cdef Py_ssize_t k
        cdef Strip strip
        cdef Tile x, y
        for k in range(FR_SCORE_FIELDS + 2 * span):
            memset(fields + k * FR_PITCH, 0, 8 * bounds.width)
        for k in range(bounds.fits):
            fields[FR_PIVOT_X * FR_PITCH + k] = space.sums[k].x
            fields[FR_PIVOT_Y * FR_PITCH + k] = space.sums[k].y
            fields[FR_LINE_SLOPE * FR_PITCH + k] = space.sums[k].slope
            fields[FR_LINE_SPAN * FR_PITCH + k] = self.errors.span_of(bounds.fit + k)
        strip.fits = bounds.width
        while bounds.row < self.rows and not self.is_stopped():
            bounds.rows = min(BLOCK_ROWS // self.panel_fits, self.rows - bounds.row)
            x = read_tile(self.x, bounds, flat.x, flat.x_lo, &space.reader)
            y = read_tile(self.y, bounds, flat.y, flat.y_lo, &space.reader)
            if y.shared:
                y.hi, y.step = flatten(y.hi, &y, bounds, flat.y), bounds.width
            prefetch_next_tile(self.y, bounds, &strip)
            strip.rows.x, strip.rows.y, strip.rows.n = x.hi, y.hi, bounds.rows
            strip.x_step, strip.y_step, strip.x_is_shared = x.step, y.step, x.shared
            simd.score_lines(&strip, &lines)
            bounds.row = lines.first_row = bounds.row + bounds.rows
        strip.rows.y, strip.rows.n = NULL, span - 1
        simd.score_lines(&strip, &lines)
        for k in range(bounds.fits):
            space.sums[k].mean = fields[FR_MEAT_MEAN * FR_PITCH + k]
            space.sums[k].cross = fields[FR_MEAT_CROSS * FR_PITCH + k]
            space.sums[k].of_slope = fields[FR_MEAT_SLOPE * FR_PITCH + k]

    cdef void score_one_by_one(self, TileBounds* bounds, PanelSpace* space) noexcept nogil:
        """Sum the scores of a panel's lines, each over its own usable rows."""
        cdef Py_ssize_t size = self.errors.moving_doubles, k
        cdef const Rows* flat = &space.flat
        cdef double one = 1
        cdef Tile x, y, w = Tile(&one, NULL, 0, True)
        while bounds.row < self.rows and not self.is_stopped():
            bounds.rows = min(BLOCK_ROWS // self.panel_fits, self.rows - bounds.row)
            x = read_tile(self.x, bounds, flat.x, flat.x_lo, &space.reader)
            y = read_tile(self.y, bounds, flat.y, flat.y_lo, &space.reader)
            if self.weights is not None:
                w = read_tile(self.weights, bounds, flat.w, flat.faults, &space.reader)
            for k in range(bounds.fits):
                add_series(space.sums + k, moving_sums_at(space.moving, k, size), x, y, w, k,
                           bounds.rows, self.errors.power)
            bounds.row += bounds.rows


cdef inline void add_series(LineMeat* given, MovingSums* moving, Tile x, Tile y, Tile w,
                            Py_ssize_t fit, Py_ssize_t rows, int power) noexcept nogil:
    """Add the usable rows of one fit in a tile."""
    cdef const double* xs = x.hi + (0 if x.shared else fit)
    cdef const double* ys = y.hi + (0 if y.shared else fit)
    cdef const double* ws = w.hi + (0 if w.shared else fit)
    cdef LineMeat sums = given[0]  # a copy that can stay in registers
    cdef Py_ssize_t i
    for i in range(rows):
        if not y.shared and fit % 8 == 0:
            fr_prefetch(<const void*>(<size_t>ys + 8 * (i + rows) * y.step))
        if is_usable(xs[i * x.step], ys[i * y.step], ws[i * w.step]):
            add_row(&sums, moving, xs[i * x.step], ys[i * y.step], ws[i * w.step], power)
    given[0] = sums


@cython.final
cdef class GroupMeatJob(GroupScanJob):
    """Adds each row's scores to the sums of its group's line, without sorting the rows.

    For HAC, the scan must have one part, so that each group gets its rows in order.
    """

    cdef LineErrors errors
    cdef LineMeat* sums  # for each group in each part
    cdef double* moving

    def __cinit__(self, sources, keys, ranks, bounds, parts, threads, LineErrors errors not None):
        cdef Py_ssize_t count = self.ranks.count, size = errors.moving_doubles, k
        if len(self.sources) != 3 or errors.store.size != count or (size and self.parts > 1):
            raise ValueError("each group needs a line")
        self.errors = errors
        self.sums = <LineMeat*>self.zeroed(self.parts * count * sizeof(LineMeat))
        self.moving = <double*>self.zeroed(8 * count * size)
        self.scratch_doubles += BUFFERS_PER_ROW * BLOCK_ROWS
        with nogil:
            for k in range(self.parts * count):
                if k < count:
                    errors.start_line(k, self.sums + k, moving_sums_at(self.moving, k, size))
                else:
                    self.sums[k] = self.sums[k - count]

    cdef int consume_rows(self, ScanCursor* cursor, double* scratch) noexcept nogil:
        """Add the scores of a task's rows to their groups' sums."""
        cdef Py_ssize_t size = self.errors.moving_doubles, i
        cdef int power = self.errors.power
        cdef LineMeat* sums = self.sums
        cdef const ColumnView* views
        cdef const int64_t* groups
        cdef double weight
        cdef Inputs inputs
        cdef Reader reader
        cdef Rows rows
        init_reader(&reader, scratch, BLOCK_ROWS)
        while self.next_rows(cursor):
            views, groups = cursor.views, cursor.groups
            inputs = Inputs(views[1], views[2], views[0])
            read_rows(&inputs, cursor.start, cursor.n, False, &reader)
            rows = reader.rows
            for i in range(rows.n):
                fr_prefetch(sums + groups[i + LOOK_AHEAD])
                if size:
                    fr_prefetch(self.moving + groups[i + LOOK_AHEAD] * size)
                    fr_prefetch(self.moving + groups[i + LOOK_AHEAD] * size + size - 1)
                weight = rows.w[i] if rows.w != NULL else 1
                if is_usable(rows.x[i], rows.y[i], weight):
                    add_row(sums + groups[i], moving_sums_at(self.moving, groups[i], size),
                            rows.x[i], rows.y[i], weight, power)
        return 0

    cdef void finish_groups(self, Py_ssize_t first, Py_ssize_t stop,
                            double* scratch) noexcept nogil:
        """Add up the parts of each of a range of groups, and finish its line."""
        cdef const LineMeat* part
        cdef Py_ssize_t group, k
        for group in range(first, stop):
            for k in range(1, self.parts):
                part = self.sums + k * self.ranks.count + group
                self.sums[group].mean += part.mean
                self.sums[group].cross += part.cross
                self.sums[group].of_slope += part.of_slope
            self.errors.finish_line(group, self.sums + group,
                                    moving_sums_at(self.moving, group, self.errors.moving_doubles))
