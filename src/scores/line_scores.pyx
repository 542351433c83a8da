# A quicker score pass for lines along an axis that have no weights and no gaps: one to a lane.
cimport cython
from libc.stdlib cimport llabs
from libc.string cimport memcpy, memset

from ..arith.integers cimport ceil_div, round_up
from ..read.columns cimport Source, check_sources
from ..read.rows cimport BLOCK_ROWS, BUFFERS_PER_ROW, Reader, init_reader, take_rows
from ..read.tiles cimport Patch, Tile, aim_at_next_tile, flatten, read_tile
from ..runtime.jobs cimport Job
from ..runtime.scratch cimport SCRATCH_GAP, take
from ..simd.kernels cimport (
    FR_LEVEL_SQUARES, FR_PANEL, FR_PITCH, FR_PIVOT_X, FR_SCORE_FIELDS, LineScores, Rows, Strip,
    simd,
)

from numpy import empty


cdef enum:
    TASK_VALUES = 1 << 17
    FITS_ALONG_MEMORY = 32


@cython.final
cdef class LineScoresJob(Job):
    """`lines` has rows of the pivots' x and y and of the slopes. With e for a row's residual and d
    for its run, it sums the three products of the moving sums of e and of e d."""

    cdef Source x, y
    cdef const double[:, ::1] lines
    cdef double[:, ::1] sums
    cdef Py_ssize_t rows, span, inner, panel_fits, panels_per_run, panels, panels_per_task

    def __cinit__(self, Source x not None, Source y not None, const double[:, ::1] lines not None,
                  Py_ssize_t lags):
        cdef const Py_buffer* view = &y.values
        cdef Py_ssize_t fits = check_sources([None, x, y], 3)
        if view.ndim < 2 or lines.shape[0] != 3 or not 0 < fits == lines.shape[1] or lags < 0:
            raise ValueError("each series needs a line")
        self.x, self.y, self.lines, self.sums = x, y, lines, empty((3, fits))
        self.rows, self.span, self.inner = view.shape[0], lags + 1, view.shape[view.ndim - 1]
        self.panel_fits = FR_PANEL
        if llabs(view.strides[0]) < llabs(view.strides[view.ndim - 1]):
            self.panel_fits = FITS_ALONG_MEMORY
        self.panels_per_run = ceil_div(self.inner, self.panel_fits)
        self.panels = fits // self.inner * self.panels_per_run
        self.panels_per_task = 1 + TASK_VALUES // (self.panel_fits * (self.rows + 1))
        self.tasks, self.cost = ceil_div(self.panels, self.panels_per_task), 2 * fits * self.rows
        self.scratch_doubles = ((BUFFERS_PER_ROW + 6) * BLOCK_ROWS + 8 * SCRATCH_GAP
                                + (FR_SCORE_FIELDS + 2 * self.span) * FR_PITCH)

    def products(self):
        return self.sums.base

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef Py_ssize_t panel, first
        cdef Reader reader
        cdef Patch patch
        cdef Rows flat
        init_reader(&reader, take(&scratch, BUFFERS_PER_ROW * BLOCK_ROWS), BLOCK_ROWS)
        take_rows(&flat, &scratch, BLOCK_ROWS)
        for panel in range(task * self.panels_per_task,
                           min((task + 1) * self.panels_per_task, self.panels)):
            first = panel % self.panels_per_run * self.panel_fits
            patch.fit = panel // self.panels_per_run * self.inner + first
            patch.fits = min(self.panel_fits, self.inner - first)
            patch.row, patch.width = 0, round_up(patch.fits, simd.lanes)
            self.score_panel(&patch, scratch, &flat, &reader)
        return 0

    cdef void score_panel(self, Patch* patch, double* panel, const Rows* flat,
                          Reader* reader) noexcept nogil:
        cdef LineScores lines = LineScores(panel, self.span, 0)
        cdef Py_ssize_t k
        cdef Strip strip
        cdef Tile x, y
        for k in range(FR_SCORE_FIELDS + 2 * self.span):
            memset(panel + k * FR_PITCH, 0, 8 * patch.width)
        for k in range(3):
            memcpy(panel + (FR_PIVOT_X + k) * FR_PITCH, &self.lines[k, patch.fit], 8 * patch.fits)
        strip.fits = patch.width
        while patch.row < self.rows and not (patch.row and self.is_stopped()):
            patch.rows = min(BLOCK_ROWS // self.panel_fits, self.rows - patch.row)
            x = read_tile(self.x, patch, flat.x, flat.x_lo, reader)
            y = read_tile(self.y, patch, flat.y, flat.y_lo, reader)
            if y.shared:
                y.hi, y.step = flatten(y.hi, &y, patch, flat.y), patch.width
            aim_at_next_tile(self.y, patch, &strip)
            strip.rows.x, strip.rows.y, strip.rows.n = x.hi, y.hi, patch.rows
            strip.x_step, strip.y_step, strip.x_is_shared = x.step, y.step, x.shared
            simd.score_lines(&strip, &lines)
            patch.row = lines.first_row = patch.row + patch.rows
        strip.rows.y, strip.rows.n = NULL, self.span - 1
        simd.score_lines(&strip, &lines)
        for k in range(3):
            memcpy(&self.sums[k, patch.fit], panel + (FR_LEVEL_SQUARES + k) * FR_PITCH,
                   8 * patch.fits)
