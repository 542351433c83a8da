# A quicker pass for the meat of the sandwich covariance, for lines along an axis that have no
# weights and no missing values. Each line takes one vector lane.
#
# It serves White's and Newey and West's estimators. meat.pyx has the general pass.
cimport cython
from libc.math cimport fabs, sqrt
from libc.stdlib cimport llabs
from libc.string cimport memcpy, memset

from ..arith.integers cimport ceil_div, round_up
from ..read.columns cimport Source, check_sources
from ..read.rows cimport BLOCK_ROWS, BUFFERS_PER_ROW, Reader, init_reader, take_row_buffers
from ..read.tiles cimport Tile, TileBounds, flatten, prefetch_next_tile, read_tile
from ..runtime.jobs cimport Job
from ..runtime.scratch cimport SCRATCH_PADDING, take_scratch
from ..simd.kernels cimport (
    FR_LINE_SLOPE, FR_MEAT_CROSS, FR_MEAT_MEAN, FR_MEAT_SLOPE, FR_PANEL, FR_PITCH, FR_PIVOT_X,
    FR_PIVOT_Y, FR_SCORE_FIELDS, LineScores, Rows, Strip, simd,
)

from numpy import empty

# Up to this factor of cancellation, float64 arithmetic about rounded means keeps 11 digits.
cdef double MAX_CANCELLATION = 3e4


cdef enum:
    TASK_VALUES = 1 << 17
    FITS_ALONG_MEMORY = 32  # the fits in a panel, if each is contiguous in memory


@cython.final
cdef class LineMeatJob(Job):
    """Computes each line's meat, and the ratios of its robust to its classical errors.

    The job `has_failed` if a line has missing values, or if its residuals or its intercept's
    variance cancel. The general pass must then be used.
    """

    cdef Source x, y
    cdef const double[::1] x_means, y_means, slopes, sxx, sse
    cdef double[:, :, ::1] meat
    cdef double[:, ::1] stderr_ratios
    cdef Py_ssize_t rows, span, inner, panel_fits, panels_per_inner, panels, panels_per_task
    cdef double factor
    cdef bint has_intercept
    cdef readonly bint has_failed

    def __cinit__(self, Source x not None, Source y not None, lines, bint has_intercept,
                  Py_ssize_t lags, double factor):
        """Take x and y, of shape (rows, ...), and the lines that were fitted to them.

        `lines` has five arrays of shape (fits,): the means of x and y, the slopes, sxx and sse.
        `factor` is the estimator's own multiplier for the meat.
        """
        cdef const Py_buffer* view = &y.values
        cdef Py_ssize_t fits = check_sources([None, x, y], 3)
        if view.ndim < 2 or {*map(len, lines)} != {fits} or fits == 0 or lags < 0:
            raise ValueError("each series needs a line")
        self.x, self.y, self.has_intercept, self.factor = x, y, has_intercept, factor
        self.x_means, self.y_means, self.slopes, self.sxx, self.sse = lines
        self.meat, self.stderr_ratios = empty((fits, 2, 2)), empty((fits, 2))
        self.rows, self.span, self.inner = view.shape[0], lags + 1, view.shape[view.ndim - 1]
        self.panel_fits = FR_PANEL
        if llabs(view.strides[0]) < llabs(view.strides[view.ndim - 1]):
            self.panel_fits = FITS_ALONG_MEMORY
        self.panels_per_inner = ceil_div(self.inner, self.panel_fits)
        self.panels = fits // self.inner * self.panels_per_inner
        self.panels_per_task = 1 + TASK_VALUES // (self.panel_fits * (self.rows + 1))
        self.tasks, self.cost = ceil_div(self.panels, self.panels_per_task), 2 * fits * self.rows
        self.scratch_doubles = ((BUFFERS_PER_ROW + 6) * BLOCK_ROWS + 8 * SCRATCH_PADDING
                                + (FR_SCORE_FIELDS + 2 * self.span) * FR_PITCH)

    def result(self):
        """Return the meat, in shape (fits, 2, 2), and the errors' ratios, in shape (fits, 2).

        The meat is in each line's orthonormal basis, and is divided by its classical residual
        variance. The ratios are the intercept's and the slope's.
        """
        return self.meat.base, self.stderr_ratios.base

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Score a range of panels."""
        cdef Py_ssize_t panel, first
        cdef Reader reader
        cdef TileBounds bounds
        cdef Rows flat
        init_reader(&reader, take_scratch(&scratch, BUFFERS_PER_ROW * BLOCK_ROWS), BLOCK_ROWS)
        take_row_buffers(&flat, &scratch, BLOCK_ROWS)
        for panel in range(task * self.panels_per_task,
                           min((task + 1) * self.panels_per_task, self.panels)):
            first = panel % self.panels_per_inner * self.panel_fits
            bounds.fit = panel // self.panels_per_inner * self.inner + first
            bounds.fits = min(self.panel_fits, self.inner - first)
            bounds.row, bounds.width = 0, round_up(bounds.fits, simd.lanes)
            self.score_panel(&bounds, scratch, &flat, &reader)
        return 0

    cdef void score_panel(self, TileBounds* bounds, double* panel, const Rows* flat,
                          Reader* reader) noexcept nogil:
        """Sum the scores of one panel of lines over all the rows, and finish each line."""
        cdef LineScores lines = LineScores(panel, self.span, 0)
        cdef Py_ssize_t k
        cdef Strip strip
        cdef Tile x, y
        for k in range(FR_SCORE_FIELDS + 2 * self.span):
            memset(panel + k * FR_PITCH, 0, 8 * bounds.width)
        if self.has_intercept:
            memcpy(panel + FR_PIVOT_X * FR_PITCH, &self.x_means[bounds.fit], 8 * bounds.fits)
            memcpy(panel + FR_PIVOT_Y * FR_PITCH, &self.y_means[bounds.fit], 8 * bounds.fits)
        memcpy(panel + FR_LINE_SLOPE * FR_PITCH, &self.slopes[bounds.fit], 8 * bounds.fits)
        strip.fits = bounds.width
        while bounds.row < self.rows and not (self.has_failed or self.is_stopped()):
            bounds.rows = min(BLOCK_ROWS // self.panel_fits, self.rows - bounds.row)
            x = read_tile(self.x, bounds, flat.x, flat.x_lo, reader)
            y = read_tile(self.y, bounds, flat.y, flat.y_lo, reader)
            if y.shared:
                y.hi, y.step = flatten(y.hi, &y, bounds, flat.y), bounds.width
            prefetch_next_tile(self.y, bounds, &strip)
            strip.rows.x, strip.rows.y, strip.rows.n = x.hi, y.hi, bounds.rows
            strip.x_step, strip.y_step, strip.x_is_shared = x.step, y.step, x.shared
            simd.score_lines(&strip, &lines)
            bounds.row = lines.first_row = bounds.row + bounds.rows
        strip.rows.y, strip.rows.n = NULL, self.span - 1
        simd.score_lines(&strip, &lines)
        for k in range(bounds.fits):
            self.finish_line(bounds.fit + k, panel + k)

    cdef void finish_line(self, Py_ssize_t fit, const double* fields) noexcept nogil:
        """Scale a line's sums into its results, and set `has_failed` if they may be wrong."""
        cdef double x = fields[FR_PIVOT_X * FR_PITCH], spread = sqrt(self.sxx[fit] / self.rows)
        cdef double variance = self.sse[fit] / (self.rows - 1 - self.has_intercept)
        cdef double scale = self.factor / (variance * self.rows), origin_z = -x / spread
        cdef double meat_mean = scale * fields[FR_MEAT_MEAN * FR_PITCH] * self.has_intercept
        cdef double meat_cross = (
            scale * fields[FR_MEAT_CROSS * FR_PITCH] * self.has_intercept / spread)
        cdef double meat_slope = scale * fields[FR_MEAT_SLOPE * FR_PITCH] / (spread * spread)
        cdef double size = fabs(fields[FR_PIVOT_Y * FR_PITCH]) + fabs(self.slopes[fit]) * (
            fabs(x) + spread)
        cdef double intercept_ratio = (meat_mean
                                       + origin_z * (2 * meat_cross + origin_z * meat_slope)) / (
            1 + origin_z * origin_z)
        if not self.has_intercept:
            intercept_ratio = 1
        # The rounding of the residuals is judged against the smallest error that rests on them.
        cdef double least = min(1.0, meat_slope, intercept_ratio)
        if variance == 0:
            meat_mean, meat_cross, meat_slope, intercept_ratio = 1, 0, 1, 1
        elif variance > 0 and not (
                intercept_ratio * MAX_CANCELLATION >= (meat_mean + meat_slope) * self.has_intercept
                and fabs(origin_z) <= MAX_CANCELLATION and meat_slope >= 0
                and size * size <= MAX_CANCELLATION ** 2 * variance * least):
            self.has_failed = True
        self.meat[fit, 0, 0], self.meat[fit, 1, 1] = meat_mean, meat_slope
        self.meat[fit, 0, 1] = self.meat[fit, 1, 0] = meat_cross
        self.stderr_ratios[fit, 0] = sqrt(intercept_ratio)
        self.stderr_ratios[fit, 1] = sqrt(meat_slope)
