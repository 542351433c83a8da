# The meat of the sandwich covariance: what each robust estimator needs from the scores.
#
# There is a job for White's heteroskedasticity-consistent (HC) covariance and for Newey and West's
# (HAC), and one for the residuals' autocorrelation. The job for the clustered covariance is in
# clusters.pyx. Python applies the estimators' small-sample factors. The scores are in each model's
# orthonormal basis, as scoring.pyx explains, and there are `size` = predictors + 1 in each row.
#
# The rows of a fit are cut into `parts`, and every output has an entry for each.
cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from ..arith.integers cimport ceil_div, round_up
from ..model.aggregate cimport alloc_sums, clear_sums
from ..model.fixed_effects cimport FixedEffectMeans
from ..model.layout cimport FIT_STATUS, fill
from ..modes.many_models cimport ModelsJob
from ..modes.segments cimport Segments
from ..read.blocks cimport BlockReader, clear_padding, must_stop
from ..runtime.scratch cimport Arena, alloc_doubles
from ..simd.kernels cimport FR_OK, FR_ONLY_RESIDUALS, simd
from .scoring cimport Scorer, alloc_scorer, bind_to_model, score_block

from numpy import empty, zeros


cdef enum:
    TASK_COST = 800_000


cdef class ScoresJob(ModelsJob):
    """The base class of the passes that score solved models. A subclass sums the scores.

    Fit k is of segment k // series. Its model, and its index in each output, is which[k].
    """

    def __cinit__(self, model, sources, Segments segments not None, rows,
                  const int64_t[::1] which not None, FixedEffectMeans effect_means,
                  Py_ssize_t parts, *_):
        """Take the data, and in `rows` the models' y states, x states and loadings.

        The loadings are None, or have shape (x states, size, size) and turn the scores into those
        of the coefficients. Given `effect_means`, each row is demeaned by its fixed effect first.
        """
        cdef Py_ssize_t fits = segments.count * self.series, k
        self.solved, self.solved_x_states, self.loadings = rows
        self.model.check(self.solved, self.solved_x_states, self.solved.shape[0], True)
        if segments.whole.count != self.rows or which.shape[0] != fits or parts < 1:
            raise ValueError("the segments, the rows and the models do not match")
        for k in range(fits):
            if not 0 <= which[k] < self.solved.shape[0]:
                raise IndexError(which[k])
        self.size = self.model.form.predictors + 1
        if rows[2] is not None and rows[2].shape != (len(rows[1]), self.size, self.size):
            raise ValueError("each x state needs its loadings")
        if effect_means is not None:
            effect_means.check_size(self.rows, -1 if self.model.form.degree else self.size)
        self.row_counts = self.effect_leverages = None
        self.segments = segments
        self.which = which
        self.effect_means = effect_means
        self.parts = parts
        self.counts = zeros((parts, self.solved.shape[0]), "i8")
        self.sse = zeros((parts, self.solved.shape[0]))
        self.min_one_minus_h = empty((parts, self.solved.shape[0]))
        self.min_one_minus_h[:, :] = 1
        self.cost = self.rows * self.series * (4 * self.size + self.size ** 2 // 4) + 500 * fits
        self.per_task = max(1, min(fits // 64, <Py_ssize_t>(
            <double>TASK_COST * fits / max(self.cost, 1))))
        self.tasks = parts * ceil_div(fits, self.per_task)

    def __init__(self, *_):
        cdef Arena arena = Arena(NULL, 0, False)
        cdef Work work
        self.alloc_work(&work, &arena)
        self.scratch_doubles = arena.used // sizeof(double)

    def describe_rows(self, const double[::1] counts, const double[::1] effect_leverages):
        """Take how often each row is repeated, and the leverage that several fixed effects give it.

        Either may be None. The weights must already include the counts, and the leverages are per
        unit of weight.
        """
        if ((counts is not None and counts.shape[0] != self.rows)
                or (effect_leverages is not None and effect_leverages.shape[0] != self.rows)):
            raise ValueError("each row needs a value")
        if self.rows:
            self.row_counts, self.effect_leverages = counts, effect_leverages

    def residual_summary(self):
        """Return the rows used, the sse and the least 1 - leverage, in shape (parts, models)."""
        return self.counts.base, self.sse.base, self.min_one_minus_h.base

    cdef void alloc_work(self, Work* work, Arena* arena) noexcept nogil:
        """Allocate a thread's state from an arena, which must hold zeros."""
        alloc_scorer(&work.scorer, arena, &self.model.form, self.segments.longest)
        alloc_sums(&work.sums, arena, &self.model.form)
        work.recent_scores = alloc_doubles(arena, self.longest_span * self.size)
        work.moving_sums, work.scorer.power = alloc_doubles(arena, self.size), self.power
        work.scorer.sums_scores = self.sums_scores
        work.scorer.counts = work.scorer.effect_leverages = NULL
        if self.row_counts is not None:
            work.scorer.counts = &self.row_counts[0]
        if self.effect_leverages is not None:
            work.scorer.effect_leverages = &self.effect_leverages[0]
        if self.effect_means is not None:
            work.scorer.plan.effect_means = <void*>self.effect_means

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Score one part of each of a range of fits, skipping the models that failed."""
        cdef Arena arena = Arena(<char*>memset(scratch, 0, 8 * self.scratch_doubles), 0, True)
        cdef Py_ssize_t first = task // self.parts * self.per_task, fit
        cdef Work work
        self.alloc_work(&work, &arena)
        work.part = task % self.parts
        for fit in range(first, min(first + self.per_task, self.which.shape[0])):
            if fit == first or self.series > 1:
                self.bind(&work.scorer.reader, fit % self.series)
            work.rows, work.row = self.segments.at(fit // self.series), self.which[fit]
            if self.solved[work.row, FIT_STATUS] == FR_OK:
                self.score_part(&work)
        return 0

    cdef Py_ssize_t part_start(self, const Work* work, Py_ssize_t part) noexcept nogil:
        """Return the first of the current fit's rows that is in this part."""
        return min(part * round_up(ceil_div(work.rows.count, self.parts), 64), work.rows.count)

    cdef void score_part(self, Work* work) noexcept nogil:
        """Score one part of one fit's rows."""
        self.start_fit(work)
        self.score_rows(work, self.part_start(work, work.part),
                        self.part_start(work, work.part + 1))
        self.finish_fit(work)

    cdef void start_fit(self, Work* work) noexcept nogil:
        """Point the scorer at the current model, and reset the sums."""
        cdef Py_ssize_t x_state = min(work.row, self.solved_x_states.shape[0] - 1)
        bind_to_model(&work.scorer, &self.solved[work.row, 0], &self.solved_x_states[x_state, 0])
        if self.loadings is not None:
            work.scorer.loadings = &self.loadings[x_state, 0, 0]
        self.begin(work)

    cdef void score_rows(self, Work* work, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        """Score the segment's rows from `first` up to `stop`, and pass each block to `add`."""
        cdef Scorer* s = &work.scorer
        cdef Py_ssize_t start = first
        while start < stop and not must_stop(&s.reader, start - first, <void*>self):
            if score_block(s, &work.rows, start, stop):
                self.add(work, start)
            start += s.reader.rows

    cdef void finish_fit(self, Work* work) noexcept nogil:
        """Store the sums and the residual summary of the current part of a fit."""
        cdef const Scorer* s = &work.scorer
        self.end(work)
        self.counts[work.part, work.row] = s.rows_used
        self.sse[work.part, work.row] = s.sse
        self.min_one_minus_h[work.part, work.row] = s.min_one_minus_h

    cdef void begin(self, Work* work) noexcept nogil:
        """Reset the subclass's sums, before the first block of a fit's part."""

    cdef void add(self, Work* work, Py_ssize_t start) noexcept nogil:
        """Add the scores of the loaded block, which begins at the segment's row `start`."""

    cdef void end(self, Work* work) noexcept nogil:
        """Store the subclass's sums, after the last block of a fit's part."""


@cython.final
cdef class DifferencesJob(ScoresJob):
    """Sums the squared differences between successive residuals, each times its weight's root."""

    cdef double[:, :, ::1] sums

    def __cinit__(self, model, sources, segments, rows, which, effect_means, parts):
        self.power, self.sums = FR_ONLY_RESIDUALS, zeros((3, parts, self.solved.shape[0]))

    def differences(self):
        """Return the sums, the first residuals and the last ones, each in shape (parts, models)."""
        return self.sums.base

    cdef void begin(self, Work* work) noexcept nogil:
        work.seen = 0

    cdef void add(self, Work* work, Py_ssize_t start) noexcept nogil:
        cdef const BlockReader* reader = &work.scorer.reader
        cdef const double* residuals = reader.block.hi + self.size * reader.block.pitch
        cdef double last = self.sums[2, work.part, work.row], squares = 0
        cdef Py_ssize_t i
        for i in range(reader.rows):
            if reader.block.w[i] == 0:
                continue
            if not work.seen:
                work.seen, last = 1, residuals[i]
                self.sums[1, work.part, work.row] = last
            squares, last = squares + (residuals[i] - last) * (residuals[i] - last), residuals[i]
        self.sums[0, work.part, work.row] += squares
        self.sums[2, work.part, work.row] = last


cdef class MeatJob(ScoresJob):
    """Sums White's meat: the outer product of each row's scores.

    Each residual is divided by (1 - leverage)^(power / 2), so `power` is 1 for HC2 and 2 for HC3.
    """

    cdef double[:, :, :, ::1] sums

    def __cinit__(self, model, sources, segments, rows, which, effect_means, parts, int power, *_):
        self.power = power
        self.sums = zeros((parts, self.solved.shape[0], self.size, self.size))

    def meat(self):
        """Return the sums of the products, in shape (parts, models, size, size)."""
        return self.sums.base

    cdef void begin(self, Work* work) noexcept nogil:
        clear_sums(&work.sums, &work.scorer.reader)

    cdef void add(self, Work* work, Py_ssize_t start) noexcept nogil:
        cdef BlockReader* reader = &work.scorer.reader
        reader.block.w = NULL
        simd.cross(&reader.block, reader.spare, work.sums.hi, work.sums.lo, reader.padded)

    cdef void end(self, Work* work) noexcept nogil:
        copy_products(work, self.size, &self.sums[work.part, work.row, 0, 0])


cdef class HacMeatJob(MeatJob):
    """Sums Newey and West's meat: the products of the scores' moving sums over lags + 1 rows.

    That equals lags + 1 times the sum with Bartlett's weights. A part is taken to have no rows
    before or after it. With `keeps_ends`, its first scores and, backwards, its last are kept, which
    are all that is needed to join it to other parts.
    """

    cdef const int64_t[::1] lags
    cdef double[:, :, ::1] heads, tails
    cdef int64_t[::1] lengths

    def __cinit__(self, model, sources, segments, rows, which, effect_means, parts, power,
                  const int64_t[::1] lags not None, bint keeps_ends):
        cdef Py_ssize_t k
        if lags.shape[0] != self.solved.shape[0]:
            raise ValueError("each model needs its lags")
        self.lags, self.longest_span = lags.base.copy(), 1
        for k in range(self.lags.shape[0]):
            if self.lags[k] < 0:
                raise ValueError("lags cannot be negative")
            self.longest_span = max(self.longest_span, self.lags[k] + 1)
        self.allocate_ends(parts * lags.shape[0], keeps_ends)

    cdef int allocate_ends(self, Py_ssize_t series, bint keeps_ends) except -1:
        """Allocate the boundary scores of so many series; none of each, unless `keeps_ends`."""
        shape = series, (self.longest_span - 1 if keeps_ends else 0), self.size
        self.heads, self.tails, self.lengths = zeros(shape), zeros(shape), zeros(series, "i8")
        return 0

    def boundary_scores(self):
        """Return the number of rows, the first scores and the last scores of each series.

        The shapes are (series,) and twice (series, lags, size). Each part of a fit counts as a
        series.
        """
        return self.lengths.base, self.heads.base, self.tails.base

    cdef void begin(self, Work* work) noexcept nogil:
        MeatJob.begin(self, work)
        self.start_series(work, work.part * self.lags.shape[0] + work.row)

    cdef void start_series(self, Work* work, Py_ssize_t series) noexcept nogil:
        """Empty the moving sums for a new series."""
        work.series, work.span, work.slot, work.seen = series, self.lags[work.row] + 1, 0, 0
        fill(work.recent_scores, work.span * self.size, 0)
        fill(work.moving_sums, self.size, 0)

    cdef void add(self, Work* work, Py_ssize_t start) noexcept nogil:
        """Replace the usable rows' scores by their moving sums, and add their products."""
        cdef BlockReader* reader = &work.scorer.reader
        cdef Py_ssize_t pitch = reader.block.pitch, size = self.size, kept = 0, i, j
        cdef double* scores = reader.block.hi + pitch
        cdef double* moving_sums = work.moving_sums
        cdef double* recent_scores
        cdef double score
        for i in range(reader.rows):
            if reader.block.w[i] == 0:
                continue
            recent_scores = work.recent_scores + work.slot * size
            for j in range(size):
                score = scores[j * pitch + i]
                moving_sums[j] += score - recent_scores[j]
                recent_scores[j], scores[j * pitch + kept] = score, moving_sums[j]
            if work.seen < self.heads.shape[1]:
                memcpy(&self.heads[work.series, work.seen, 0], recent_scores, 8 * size)
            work.slot = work.slot + 1 if work.slot + 1 < work.span else 0
            work.seen, kept = work.seen + 1, kept + 1
        for j in range(size):
            fill(scores + j * pitch + kept, reader.block.n - kept, 0)
        MeatJob.add(self, work, start)

    cdef void end(self, Work* work) noexcept nogil:
        self.finish_series(work)
        MeatJob.end(self, work)

    cdef void finish_series(self, Work* work) noexcept nogil:
        """Keep the series' last scores, and add the moving sums that run past its end."""
        cdef BlockReader* reader = &work.scorer.reader
        cdef Py_ssize_t left = work.span - 1 if work.seen else 0, i
        self.lengths[work.series] = work.seen
        for i in range(min(left, self.tails.shape[1])):
            memcpy(&self.tails[work.series, i, 0], work.recent_scores
                   + (work.slot + work.span - 1 - i) % work.span * self.size, 8 * self.size)
        while left:  # Feed in rows whose scores are 0, until the moving sums have emptied.
            reader.rows, reader.block.w = 0, reader.weights
            reader.block.n = round_up(min(left, reader.capacity), 2 * simd.lanes)
            clear_padding(reader)
            reader.rows = min(left, reader.capacity)
            fill(reader.block.w, reader.rows, 1)
            left -= reader.rows
            self.add(work, 0)


@cython.final
cdef class PanelHacMeatJob(HacMeatJob):
    """Sums Newey and West's meat for panel data, in which each segment is a series.

    The segments of each model must be consecutive. A part is a range of whole segments, and the
    boundary scores are those of each segment.
    """

    def __cinit__(self, model, sources, segments, rows, which, effect_means, parts, power, lags,
                  bint keeps_ends):
        if self.series != 1:
            raise ValueError("a panel has one y")
        self.allocate_ends(self.segments.count, keeps_ends)
        self.tasks = parts if self.segments.count else 0

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Score a range of segments, starting the moving sums afresh for each."""
        cdef Arena arena = Arena(<char*>memset(scratch, 0, 8 * self.scratch_doubles), 0, True)
        cdef Py_ssize_t per_part = ceil_div(self.segments.count, self.parts), key
        cdef Work work
        self.alloc_work(&work, &arena)
        self.bind(&work.scorer.reader, 0)
        work.part, work.row = task, -1
        for key in range(task * per_part, min((task + 1) * per_part, self.segments.count)):
            if key % 256 == 0 and self.is_stopped():
                break
            if self.solved[self.which[key], FIT_STATUS] != FR_OK:
                continue
            if self.which[key] != work.row:
                if work.row >= 0:
                    self.finish_fit(&work)
                work.row = self.which[key]
                self.start_fit(&work)
            work.rows = self.segments.at(key)
            self.start_series(&work, key)
            self.score_rows(&work, 0, work.rows.count)
            self.finish_series(&work)
        if work.row >= 0:
            self.finish_fit(&work)
        return 0

    cdef void begin(self, Work* work) noexcept nogil:
        MeatJob.begin(self, work)

    cdef void end(self, Work* work) noexcept nogil:
        """Store the meat. Unlike in the base class, `run` has already finished each series."""
        MeatJob.end(self, work)
