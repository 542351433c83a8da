# Fitting any model to the window that ends at each row.
#
# Batches of windows, which window_bounds.pyx defines, are queued until there are enough to fill the
# vector lanes. The kernel in simd/windows.h solves what it can of them. The rest are solved from
# moments, with a merge for each row, and that general path takes any model and any values. Blocks
# and batches are fixed by the rows alone, so tasks may be cut anywhere without changing a bit.
from libc.stdint cimport int64_t
from libc.string cimport memset

from ..arith.double_double cimport dd, two_product
from ..arith.integers cimport ceil_div
from ..arith.moments cimport Moments, triangle
from ..line.panel cimport needs_retry
from ..model.decay cimport DecayWeights, merge_later_part, normalise
from ..model.layout cimport Form, fewest_rows
from ..model.merging cimport Merger, copy_moments, merge_part, moments_of_row
from ..model.model_store cimport alloc_states
from ..modes.many_models cimport ModelsJob
from ..modes.reorder cimport Move, reorder
from ..modes.segments cimport Segments
from ..read.blocks cimport Segment, row_range
from ..read.columns cimport ColumnView, Source
from ..read.staging cimport Stage, alloc_stage, clear_stage, stage_rows, weigh_rows
from ..runtime.jobs cimport MIN_TASKS
from ..read.key_indexer cimport segment_holding
from ..runtime.scratch cimport Arena, alloc_doubles, arena_alloc
from ..simd.kernels cimport (
    FR_INTERIOR_SHIFTS, FR_LEFT_TO_RETRY, FR_MAX_COLUMNS, FR_MAX_LANES, FR_MISSING_FAULT,
    FR_ROW_INFINITY, FR_ROW_MISSING, FR_TAG, LaneBatches, Staged, fr_batch_vectors, simd,
)
from .checkpoints cimport (
    Checkpoint, Checkpoints, Summed, add_summed_batch, merge_batches, plan_checkpoints, resume,
    sum_batches,
)
from .interiors cimport (
    add_batch_to_interior, advance_interior, alloc_interiors, find_interior, has_interior,
    set_interior,
)
from .window_bounds cimport (
    MAX_WINDOWS, OLDER_CHUNK_ROWS, WindowBatch, WindowCursor, WindowSpec, next_batch, start_cursor,
)

cdef enum:
    MAX_LANE_PREDICTORS = 32
    MAX_LANE_DEGREE = 8  # higher powers of one distance are too nearly collinear, and may overflow
    TASK_ROWS = 1 << 15
    MIN_TASK_ROWS = 1 << 13  # between two checkpoints


# If rows are in an order, a task copies about this many. No group should then be longer.
ORDERED_ROWS = 1 << 16
cdef double SUMMING_COST = 0.12  # the cost of summing a row, relative to fitting its window


cdef inline Moments* interior_of(const BatchQueue* queue, Py_ssize_t k) noexcept nogil:
    """Return the moments of the queue's interior k or, for -1, those of no rows."""
    return <Moments*>(queue.moments_array + (k + 1) * queue.interiors.merger.size)


cdef const Moments* staged_row_moments(BatchQueue* queue, Py_ssize_t i) noexcept nogil:
    """Return the moments of staged row i, which stay valid until the next call."""
    cdef const Stage* stage = &queue.stage
    cdef const Staged* rows = &stage.rows
    if rows.faults != NULL and rows.w[i] == 0:
        copy_moments(&queue.interiors.merger, NULL, queue.row)
        queue.row.row_flags = (FR_ROW_MISSING if rows.faults[i] == FR_MISSING_FAULT
                               else (FR_ROW_INFINITY if rows.faults[i] else 0))
    else:
        moments_of_row(&queue.interiors.merger, rows.hi + i, rows.lo + i if rows.lo != NULL
                       else NULL, rows.pitch, stage.weights[i] if stage.is_weighted else 1,
                       rows.factors[i] if rows.factors != NULL else 1, queue.row)
    return queue.row


cdef class WindowsJob(ModelsJob):
    """The base class of the jobs for windows. A subclass says where the results go.

    The results lie series by series, and each series' are in the order of the segments' rows.
    """

    def __cinit__(self, model, sources, Segments segments not None, WindowSpec window_spec not None,
                  Py_ssize_t min_rows, Py_ssize_t threads, *_):
        cdef const Form* form = &self.model.form
        cdef Py_ssize_t longest = segments.longest, columns = form.predictors + 2
        cdef BatchQueue queue
        self.segments = segments
        self.window_spec = window_spec
        self.positions = segments.bounds[segments.count]
        if (segments.whole.count != self.rows or segments.bounds[0] or form.keeps_ranges
                or window_spec.times not in (-1, self.positions)
                or form.decays != (window_spec.frame.halflife > 0)):
            raise ValueError("the model, the segments, the times and the rows do not match")
        self.rules.has_intercept, self.rules.omits_missing = form.has_intercept, form.omits_missing
        self.rules.min_rows = max(min_rows, fewest_rows(form))
        self.rules.decays, self.rules.drops_columns = form.decays, form.drops_columns
        self.uses_lanes = form.degree <= MAX_LANE_DEGREE and form.predictors <= MAX_LANE_PREDICTORS

        if window_spec.times < 0 < window_spec.frame.length:
            longest = min(<size_t>longest, window_spec.frame.length)
        self.max_windows = min(longest, <Py_ssize_t>MAX_WINDOWS)
        if window_spec.frame.length or window_spec.frame.span:
            self.max_older = min(longest, <Py_ssize_t>OLDER_CHUNK_ROWS)
            self.chunks_per_block = ceil_div(longest, OLDER_CHUNK_ROWS)
        # A task first reads the van Herk block before it, so it should be several blocks long.
        threads = max(threads, 1)
        cdef Py_ssize_t rows_per_thread = ceil_div(self.positions,
                                                   ceil_div(threads, self.series or 1))
        self.task_rows = max(1, min(max(min(rows_per_thread // 4, 1 << 20), TASK_ROWS, 4 * longest),
                                    rows_per_thread))
        if segments.arrays[1] is not None:
            if not all(source is None or (<Source>source).column.itemsize == 8 and (
                    <Source>source).column.mask == NULL for source in self.sources):
                raise ValueError("only plain columns of 8 bytes can be put in order here")
            self.task_rows = max(1, min(self.task_rows, ORDERED_ROWS))
            self.ordered_rows = self.task_rows + segments.longest
        self.tasks_per_series = ceil_div(self.positions, self.task_rows)
        self.series_per_task = max(1, min(8 * TASK_ROWS // self.task_rows, self.series // threads))
        self.tasks = self.tasks_per_series * ceil_div(self.series, self.series_per_task)
        self.cost = self.positions * self.series * columns ** 2 * (2 if self.uses_lanes else 200)
        self.alloc_queue(&queue, NULL)
        if threads > 1 and self.tasks > 1 and self.series == segments.count == 1 and not (
                self.max_older or self.ordered_rows):
            self.plan_rounds(queue.interiors.merger.size, threads)

    cdef int plan_rounds(self, size_t moments_size, Py_ssize_t threads) except -1:
        """Share one series by checkpoints, if it suits them and there are over two threads.

        If not, the second of two tasks sums the first one's rows again, and so gets fewer.
        """
        cdef Checkpoints* points = &self.checkpoints
        cdef WindowCursor cursor
        points.tasks = max(min(self.positions // MIN_TASK_ROWS, 2 * MIN_TASKS), self.tasks)
        points.entry_size = sizeof(Summed) + moments_size
        points.starts = <Checkpoint*>self.zeroed((points.tasks + 1) * sizeof(Checkpoint))
        start_cursor(&cursor, &self.window_spec.frame, &self.segments.bounds[0], 1, 0)
        cdef Py_ssize_t batches = 0
        if threads > 2:
            batches = plan_checkpoints(points, cursor, self.positions)
        if batches:
            points.batches = <char*>self.zeroed(batches * points.entry_size)
            points.totals = <char*>self.zeroed(points.tasks * points.entry_size)
            self.tasks, self.tasks_per_series, self.rounds_left = points.tasks, points.tasks, 2
        else:
            points.tasks, self.tasks, self.tasks_per_series = 0, 2, 2
            self.task_rows = <Py_ssize_t>(self.positions / (2 - SUMMING_COST)) + 1
        return 0

    cdef bint next_round(self) noexcept nogil:
        if self.rounds_left == 0:
            return False
        self.rounds_left, self.claimed = self.rounds_left - 1, 0
        self.tasks = 1 if self.rounds_left else self.checkpoints.tasks
        return True

    cdef void alloc_queue(self, BatchQueue* queue, char* memory) noexcept nogil:
        """Lay out a queue in `memory`.

        If that is NULL, only find how much scratch memory is needed.
        """
        cdef const Form* form = &self.model.form
        cdef Arena arena = Arena(memory, 0, memory != NULL)
        cdef Py_ssize_t lanes = simd.lanes, sums = 0, vectors = 0
        if self.uses_lanes:
            sums = triangle(form.predictors + 2)
            vectors = fr_batch_vectors(form.predictors + 1, form.y_state_size + form.x_state_size)
        cdef Py_ssize_t newer = min(lanes * (LANE_LOAD + self.max_windows),
                                    self.positions * self.series_per_task)
        cdef Py_ssize_t older_start = self.max_older + newer + self.max_windows + 1
        alloc_interiors(&queue.interiors, &arena, form, self.segments.longest, <void*>self)
        queue.interiors.frame, queue.interiors.stage = &self.window_spec.frame, &queue.stage
        queue.interiors.rows = self.rows
        alloc_stage(&queue.stage, &arena, form.stored + 1,
                    older_start + (lanes * (LANE_LOAD + self.max_older) if self.max_older else 0))
        queue.lanes.pitch = (self.max_windows + 1) * lanes | 8
        queue.lanes.results = alloc_doubles(&arena, FR_MAX_COLUMNS * queue.lanes.pitch)
        cdef size_t size = queue.interiors.merger.size, zeroed = arena.used
        queue.lanes.space = alloc_doubles(&arena, lanes * vectors)
        queue.lanes.suffixes = alloc_doubles(&arena, (self.max_older + 1) * (2 + 2 * sums) * lanes)
        queue.interior_fields = alloc_doubles(
            &arena, FR_MAX_LANES * (FR_INTERIOR_SHIFTS + 2 * (form.predictors + 1 + sums)))
        queue.moments_array = <char*>arena_alloc(&arena, (1 + min(2 * lanes, newer)) * size)
        queue.suffixes = <char*>arena_alloc(&arena, (self.max_older + 1) * size)
        queue.interiors.older = <char*>arena_alloc(&arena, self.chunks_per_block * size)
        queue.prefix = <Moments*>arena_alloc(&arena, size)
        queue.row = <Moments*>arena_alloc(&arena, size)
        queue.window = <Moments*>arena_alloc(&arena, size)
        alloc_states(&queue.states, &arena, form)
        queue.ordered = <int64_t*>alloc_doubles(&arena, (form.stored + 2) * self.ordered_rows)
        if memory == NULL:
            self.older_start, self.zeroed_bytes = older_start, zeroed
            self.scratch_doubles = arena.used // sizeof(double)

    cdef Py_ssize_t task_start(self, Py_ssize_t part) noexcept nogil:
        """Return the first position of one of a series' tasks."""
        cdef const int64_t* bounds = &self.segments.bounds[0]
        if part < self.tasks_per_series and self.ordered_rows:
            return bounds[segment_holding(bounds, self.segments.count, part * self.task_rows)]
        if self.checkpoints.tasks:
            return self.checkpoints.starts[part].cursor.row
        return min(part * self.task_rows, self.positions)

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Fit the windows of the batches that begin in one range of rows, for a range of series."""
        cdef Py_ssize_t part = task % self.tasks_per_series, series
        cdef Py_ssize_t first = task // self.tasks_per_series * self.series_per_task
        cdef BatchQueue queue
        if self.task_start(part) == self.task_start(part + 1) and self.rounds_left != 1:
            return 0
        self.alloc_queue(&queue, <char*>memset(scratch, 0, self.zeroed_bytes))
        if self.rounds_left == 2:
            self.bind(&queue.interiors.aggregator.reader, 0)
            sum_batches(&self.checkpoints, task, &queue.interiors)
        elif self.rounds_left == 1:
            merge_batches(&self.checkpoints, &queue.interiors)
        if self.rounds_left:
            return 0
        queue.count = 0
        queue.lanes.rows, queue.lanes.rules = &queue.stage.rows, self.rules
        queue.lanes.models = &self.model_outputs if self.model_outputs.y_state_size else NULL
        copy_moments(&queue.interiors.merger, NULL, interior_of(&queue, -1))
        memset(queue.interior_decays, 0, sizeof(DecayWeights))
        self.solve_queue(&queue)
        for series in range(first, min(first + self.series_per_task, self.series)):
            self.bind(&queue.interiors.aggregator.reader, series)
            queue.series, queue.interiors.older_block, queue.first_staged_row = series, -1, -1
            self.add_series(&queue, part)
        self.solve_queue(&queue)
        return queue.stage.row_flags

    cdef void put_in_order(self, BatchQueue* queue, Py_ssize_t start,
                           Py_ssize_t stop) noexcept nogil:
        """Copy the groups from `start` up to `stop` in order, and point the reader at them."""
        cdef ColumnView* views = queue.interiors.aggregator.reader.views
        cdef int64_t* copy
        cdef Py_ssize_t j
        for j in range(1 if views[0].data == NULL else 0, self.model.form.stored + 2):
            copy = queue.ordered + j * self.ordered_rows
            reorder(self.segments, Move(views[j].data, views[j].stride, copy, False), start, stop)
            views[j].data, views[j].stride = <const char*>(<size_t>copy - 8 * start), 8
        queue.interiors.aggregator.reader.side_by_side = False

    cdef void add_series(self, BatchQueue* queue, Py_ssize_t part) noexcept nogil:
        """Queue the batches that begin in one task's rows, solving as the queue fills."""
        cdef const Staged* rows = &queue.stage.buffers
        cdef Py_ssize_t start = self.task_start(part), stop = self.task_start(part + 1), at
        cdef Py_ssize_t index = 0  # of the batch, where there are checkpoints
        cdef WindowBatch batch
        cdef WindowCursor cursor
        if self.ordered_rows:
            self.put_in_order(queue, start, stop)
        if self.checkpoints.tasks:
            cursor = self.checkpoints.starts[part].cursor
            index = self.checkpoints.starts[part].batch
            resume(&self.checkpoints, part, &queue.interiors)
        else:
            start_cursor(&cursor, &self.window_spec.frame, &self.segments.bounds[0],
                         self.segments.count, start)
        while cursor.row < stop and not self.stopped:
            at = queue.newer_stop
            next_batch(&cursor, &batch, rows.older_count + at, rows.factors + at)
            if has_interior(&cursor, &batch) or cursor.row < cursor.block_stop:
                advance_interior(&queue.interiors, batch.first, batch.first == cursor.block_first)
            if batch.first >= start:
                self.add_batch(queue, &cursor, &batch)
            elif self.is_stopped():
                return
            if self.checkpoints.tasks:
                add_summed_batch(&self.checkpoints, index, &queue.interiors)
                index += 1
            elif cursor.row < cursor.block_stop:
                self.read_unread(queue)
                add_batch_to_interior(&queue.interiors, &batch, at, batch.first >= start)
            if queue.load >= LANE_LOAD * simd.lanes and queue.count % simd.lanes == 0:
                self.solve_queue(queue)
        self.read_unread(queue)

    cdef void add_batch(self, BatchQueue* queue, const WindowCursor* cursor,
                        const WindowBatch* batch) noexcept nogil:
        """Add a batch and its interior to the queue.

        Its older rows are staged separately, unless they are already among the queue's newer rows.
        """
        cdef Py_ssize_t at = queue.newer_stop
        cdef StagedBatch* staged = &queue.batches[queue.count]
        cdef Segment older = row_range(self.rows, batch.older_stop - batch.older_count,
                                       batch.older_count)
        staged[0] = StagedBatch(at, batch.count, at, batch.older_count,
                                queue.series * self.rows + batch.first, -1)
        if queue.first_staged_row < 0:
            queue.first_staged_row = batch.first
        if batch.older_count and older.start >= queue.first_staged_row:
            staged.older_stop = at - (batch.first - batch.older_stop)
        elif batch.older_count:
            stage_rows(&queue.stage, &queue.interiors.aggregator.reader, &older, queue.older_stop)
            queue.older_stop = staged.older_stop = queue.older_stop + batch.older_count
            queue.load += batch.older_count
        if has_interior(cursor, batch):
            staged.interior, queue.interior_count = queue.interior_count, queue.interior_count + 1
            find_interior(&queue.interiors, cursor, batch, at, interior_of(queue, staged.interior))
            queue.interior_decays[staged.interior + 1] = queue.interiors.decay
            queue.load += LANE_LOAD
        queue.count, queue.load = queue.count + 1, queue.load + batch.count + BATCH_LOAD
        queue.newer_stop += batch.count
        queue.unread_stop, queue.unread = cursor.row, queue.unread + batch.count

    cdef void read_unread(self, BatchQueue* queue) noexcept nogil:
        """Copy to the stage the newer rows that have room there but have not been read."""
        cdef Segment rows = row_range(self.rows, queue.unread_stop - queue.unread, queue.unread)
        if rows.count:
            stage_rows(&queue.stage, &queue.interiors.aggregator.reader, &rows,
                       queue.newer_stop - rows.count)
        queue.unread = 0

    cdef void solve_queue(self, BatchQueue* queue) noexcept nogil:
        """Solve every window in the queue, and empty it."""
        cdef Py_ssize_t k = 0
        if queue.count and not self.is_stopped():
            self.read_unread(queue)
            weigh_rows(&queue.stage, self.max_older, queue.newer_stop, self.rules.omits_missing)
            weigh_rows(&queue.stage, self.older_start, queue.older_stop, self.rules.omits_missing)
            while k < queue.count:
                self.solve_lanes(queue, queue.batches + k, min(queue.count - k, simd.lanes))
                k += simd.lanes
        queue.count = queue.load = queue.interior_count = queue.unread = 0
        queue.first_staged_row = -1
        queue.newer_stop, queue.older_stop = self.max_older, self.older_start
        clear_stage(&queue.stage, self.model.form.decays)

    cdef void solve_lanes(self, BatchQueue* queue, const StagedBatch* batches,
                          Py_ssize_t count) noexcept nogil:
        """Solve `count` batches, one to a vector lane, and store their results."""
        cdef LaneBatches* lanes = &queue.lanes
        cdef const StagedBatch* batch
        cdef int result_flags = FR_LEFT_TO_RETRY
        cdef Py_ssize_t k
        lanes.longest, lanes.max_older, lanes.interiors = 0, 0, NULL
        lanes.is_regular = self.window_spec.times < 0 or not self.max_older
        for k in range(simd.lanes):
            batch = &batches[min(k, count - 1)]
            lanes.first[k], lanes.count[k] = batch.first, batch.count if k < count else 0
            lanes.older_stop[k], lanes.index[k] = batch.older_stop, batch.index
            lanes.longest = max(lanes.longest, batch.count)
            lanes.max_older = max(lanes.max_older, batch.older_count)
            lanes.is_regular &= batch.older_count == batches[0].older_count
            if batch.interior >= 0 and self.uses_lanes:
                lanes.interiors = queue.interior_fields
        if lanes.interiors != NULL:
            for k in range(simd.lanes):
                batch = &batches[min(k, count - 1)]
                set_interior(&queue.interiors, interior_of(queue, batch.interior),
                             &queue.interior_decays[batch.interior + 1], queue.interior_fields + k)
        if self.uses_lanes:
            self.prepare_lanes(queue)
            result_flags = simd.scan_batches(lanes)
        if result_flags & FR_LEFT_TO_RETRY:
            for k in range(count):
                self.solve_by_merging(queue, &batches[k], k)
        self.put_lanes(queue, result_flags != 0)

    cdef void solve_by_merging(self, BatchQueue* queue, const StagedBatch* batch,
                               Py_ssize_t lane) noexcept nogil:
        """Solve those of a batch's windows that the kernel left, by merging moments row by row."""
        cdef const Merger* merger = &queue.interiors.merger
        cdef const Staged* rows = &queue.stage.rows
        cdef const double* tags = queue.lanes.results + FR_TAG * queue.lanes.pitch + lane
        cdef Moments* prefix = copy_moments(merger, interior_of(queue, batch.interior),
                                            queue.prefix)
        cdef Py_ssize_t count = batch.count, i, at
        cdef DecayWeights decay = queue.interior_decays[batch.interior + 1], own
        cdef double effective = 0, unit = 1
        while count and self.uses_lanes and not needs_retry(tags[(count - 1) * simd.lanes]):
            count -= 1
        if count and batch.older_count:
            copy_moments(merger, prefix, queue.suffixes)
            for i in range(1, batch.older_count + 1):
                if self.is_stopped():
                    return
                merge_part(merger, prefix, staged_row_moments(queue, batch.older_stop - i))
                copy_moments(merger, prefix, queue.suffixes + i * merger.size)
            copy_moments(merger, NULL, prefix)
        for i in range(count):
            if self.is_stopped():
                return
            at = batch.first + i
            if rows.factors != NULL:
                own = DecayWeights(dd(rows.factors[at], 0),
                                   two_product(rows.factors[at], rows.factors[at]), 0, 0)
                merge_later_part(merger, prefix, &decay, staged_row_moments(queue, at), &own)
            else:
                merge_part(merger, prefix, staged_row_moments(queue, at))
            if self.uses_lanes and not needs_retry(tags[i * simd.lanes]):
                continue
            copy_moments(merger, prefix, queue.window)
            if batch.older_count:
                merge_part(merger, queue.window,
                           <const Moments*>(queue.suffixes + rows.older_count[at] * merger.size))
            if rows.factors != NULL:
                normalise(merger.form, queue.window, &decay, rows.factors[at], &effective, &unit)
            self.put_moments(queue, lane, i, effective, unit)

    cdef void prepare_lanes(self, BatchQueue* queue) noexcept nogil:
        """Set whatever else the kernel needs in `queue.lanes`, just before it runs."""

    cdef void put_moments(self, BatchQueue* queue, Py_ssize_t lane, Py_ssize_t i, double effective,
                          double unit) noexcept nogil:
        """Solve `queue.window`, which has the moments of window i of this lane."""

    cdef void put_lanes(self, BatchQueue* queue, bint has_low_halves) noexcept nogil:
        """Store the lanes' results, once all their windows are solved."""
