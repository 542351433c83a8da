# A fit for the window that ends at each row: the walk over the stints, a batch at a time.
#
# The kernel solves what it can of a batch, and the rest is solved from records, a merge for each
# row. That general path takes any model and any values. Laps and stints are fixed by the rows
# alone, so tasks may be cut anywhere without changing a bit.
from libc.stdint cimport int64_t
from libc.string cimport memset

from ..arith.double_double cimport dd, two_product
from ..arith.integers cimport ceil_div
from ..arith.moments cimport Moments, triangle
from ..line.panel cimport needs_retry
from ..model.fading cimport DecayWeights, append_part, normalise
from ..model.layout cimport Form, coefficient_count
from ..model.merging cimport Merger, copy_record, merge_part, record_of_row
from ..modes.many_models cimport ModelsJob
from ..modes.reorder cimport Move, reorder
from ..modes.segments cimport Segments, segment_holding
from ..read.blocks cimport Segment, stretch_of
from ..read.columns cimport ColumnView, Source
from ..read.staging cimport Stage, carve_stage, clear_stage, stage_rows, weigh_rows
from ..runtime.scratch cimport Arena, carve, carve_doubles
from ..simd.kernels cimport (
    FR_LEFT_TO_RETRY, FR_MIDDLE_ANCHORS, FR_MISSING_FAULT, FR_MOST_COLUMNS, FR_MOST_LANES,
    FR_SAW_INFINITY, FR_SAW_MISSING, FR_TAG, Staged, Stints, fr_stint_vectors, simd,
)
from .middles cimport (
    carve_middles, find_middle, has_middle, pass_stint, reach_stint, set_middle,
)
from .stints cimport MOST_WINDOWS, PIECE_ROWS, Stint, Walk, WindowSpec, next_stint, start_walk

cdef enum:
    MOST_LANE_PREDICTORS = 32
    TASK_ROWS = 1 << 15


ORDERED_ROWS = 1 << 16  # a task copies about so many, and then no group should be longer
cdef double SUMMING_COST = 0.12  # of a row, beside that of fitting its window


cdef inline Moments* middle_of(const Batch* batch, Py_ssize_t k) noexcept nogil:
    return <Moments*>(batch.moments_array + (k + 1) * batch.middles.merger.size)


cdef const Moments* staged_record(Batch* batch, Py_ssize_t i) noexcept nogil:
    cdef const Stage* stage = &batch.stage
    cdef const Staged* rows = &stage.rows
    if rows.faults != NULL and rows.w[i] == 0:
        copy_record(&batch.middles.merger, NULL, batch.row)
        batch.row.row_flags = (FR_SAW_MISSING if rows.faults[i] == FR_MISSING_FAULT
                               else (FR_SAW_INFINITY if rows.faults[i] else 0))
    else:
        record_of_row(&batch.middles.merger, rows.hi + i, rows.lo + i if rows.lo != NULL else NULL,
                      rows.pitch, stage.weights[i] if stage.is_weighted else 1,
                      rows.factors[i] if rows.factors != NULL else 1, batch.row)
    return batch.row


cdef class WindowsJob(ModelsJob):
    """The results lie series by series, and each one's in the order of the segments' rows."""

    def __cinit__(self, model, sources, Segments segments not None, WindowSpec reach not None,
                  Py_ssize_t min_rows, Py_ssize_t threads, *_):
        cdef const Form* form = &self.model.form
        cdef Py_ssize_t longest = segments.longest, columns = form.predictors + 2
        cdef Batch batch
        self.segments, self.reach, self.positions = segments, reach, segments.bounds[segments.count]
        if (segments.whole.count != self.rows or segments.bounds[0] or form.keeps_ranges
                or reach.times not in (-1, self.positions)
                or form.decays != (reach.ruler.halflife > 0)):
            raise ValueError("the model, the segments, the times and the rows do not match")
        self.rules.has_intercept, self.rules.omits_missing = form.has_intercept, form.omits_missing
        self.rules.min_rows = max(min_rows, coefficient_count(form), 2)
        self.rules.decays = form.decays
        self.uses_lanes = not form.degree and form.predictors <= MOST_LANE_PREDICTORS

        if reach.times < 0 < reach.ruler.length:
            longest = min(<size_t>longest, reach.ruler.length)
        self.most_windows = min(longest, <Py_ssize_t>MOST_WINDOWS)
        if reach.ruler.length or reach.ruler.span:
            self.most_held = min(longest, <Py_ssize_t>PIECE_ROWS)
            self.lap_pieces = ceil_div(longest, PIECE_ROWS)
        # A task first reads the lap before it, so it should be several laps long.
        threads = max(threads, 1)
        cdef Py_ssize_t share = ceil_div(self.positions, ceil_div(threads, self.series or 1))
        self.task_rows = max(1, min(max(min(share // 4, 1 << 20), TASK_ROWS, 4 * longest), share))
        if segments.arrays[1] is not None:
            if not all(source is None or (<Source>source).column.itemsize == 8 and (
                    <Source>source).column.mask == NULL for source in self.sources):
                raise ValueError("only plain columns of 8 bytes can be put in order here")
            self.task_rows = max(1, min(self.task_rows, ORDERED_ROWS))
            self.ordered_rows = self.task_rows + segments.longest
        self.chunks = ceil_div(self.positions, self.task_rows)
        self.series_per_task = max(1, min(8 * TASK_ROWS // self.task_rows, self.series // threads))
        self.tasks = self.chunks * ceil_div(self.series, self.series_per_task)
        self.cost = self.positions * self.series * columns ** 2 * (2 if self.uses_lanes else 200)
        self.carve_batch(&batch, NULL)

    cdef void carve_batch(self, Batch* batch, char* memory) noexcept nogil:
        """Without memory, it finds how much is needed."""
        cdef const Form* form = &self.model.form
        cdef Arena arena = Arena(memory, 0, memory != NULL)
        cdef Py_ssize_t lanes = simd.lanes, sums = 0, vectors = 0
        if self.uses_lanes:
            sums = triangle(form.predictors + 2)
            vectors = fr_stint_vectors(form.stored + 1, form.outcome_size + form.design_size)
        cdef Py_ssize_t newer = min(lanes * (LANE_LOAD + self.most_windows),
                                    self.positions * self.series_per_task)
        cdef Py_ssize_t older_start = self.most_held + newer + self.most_windows + 1
        carve_middles(&batch.middles, &arena, form, self.segments.longest, <void*>self)
        batch.middles.ruler, batch.middles.stage = &self.reach.ruler, &batch.stage
        batch.middles.rows = self.rows
        carve_stage(&batch.stage, &arena, form.stored + 1,
                    older_start + (lanes * (LANE_LOAD + self.most_held) if self.most_held else 0))
        batch.lanes.pitch = (self.most_windows + 1) * lanes | 8
        batch.lanes.results = carve_doubles(&arena, FR_MOST_COLUMNS * batch.lanes.pitch)
        cdef size_t size = batch.middles.merger.size, zeroed = arena.used
        batch.lanes.space = carve_doubles(&arena, lanes * vectors)
        batch.lanes.suffixes = carve_doubles(&arena, (self.most_held + 1) * (2 + 2 * sums) * lanes)
        batch.middle_fields = carve_doubles(
            &arena, FR_MOST_LANES * (FR_MIDDLE_ANCHORS + 2 * (form.stored + 1 + sums)))
        batch.moments_array = <char*>carve(&arena, (1 + min(2 * lanes, newer)) * size)
        batch.suffixes = <char*>carve(&arena, (self.most_held + 1) * size)
        batch.middles.older = <char*>carve(&arena, self.lap_pieces * size)
        batch.prefix, batch.row = <Moments*>carve(&arena, size), <Moments*>carve(&arena, size)
        batch.window = <Moments*>carve(&arena, size)
        batch.ordered = <int64_t*>carve_doubles(&arena, (form.stored + 2) * self.ordered_rows)
        if memory == NULL:
            self.older_start, self.zeroed_bytes = older_start, zeroed
            self.scratch_doubles = arena.used // sizeof(double)

    cdef Py_ssize_t chunk_start(self, Py_ssize_t chunk) noexcept nogil:
        """Within one lap a chunk must first sum all those before it, so it gets fewer rows."""
        cdef double kept = 1 - SUMMING_COST
        cdef const int64_t* bounds = &self.segments.bounds[0]
        if chunk < self.chunks and self.ordered_rows:
            return bounds[segment_holding(bounds, self.segments.count, chunk * self.task_rows)]
        if chunk < self.chunks and self.segments.count == 1 and not self.most_held:
            return <Py_ssize_t>(self.positions * (1 - kept ** chunk) / (1 - kept ** self.chunks))
        return min(chunk * self.task_rows, self.positions)

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef Py_ssize_t chunk = task % self.chunks, series
        cdef Py_ssize_t first = task // self.chunks * self.series_per_task
        cdef Py_ssize_t start = self.chunk_start(chunk), stop = self.chunk_start(chunk + 1)
        cdef Batch batch
        if start == stop:
            return 0
        self.carve_batch(&batch, <char*>memset(scratch, 0, self.zeroed_bytes))
        batch.count = 0
        batch.lanes.rows, batch.lanes.rules = &batch.stage.rows, self.rules
        batch.lanes.models = &self.places if self.places.outcome_size else NULL
        copy_record(&batch.middles.merger, NULL, middle_of(&batch, -1))
        memset(batch.fades, 0, sizeof(DecayWeights))
        self.solve_batch(&batch)
        for series in range(first, min(first + self.series_per_task, self.series)):
            self.aim(&batch.middles.gatherer.reader, series)
            batch.series, batch.middles.older_lap, batch.run_first = series, -1, -1
            self.add_series(&batch, start, stop)
        self.solve_batch(&batch)
        return batch.stage.row_flags

    cdef void put_in_order(self, Batch* batch, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Copies these whole groups, and aims the reader at the copies."""
        cdef ColumnView* views = batch.middles.gatherer.reader.views
        cdef int64_t* copy
        cdef Py_ssize_t j
        for j in range(1 if views[0].data == NULL else 0, self.model.form.stored + 2):
            copy = batch.ordered + j * self.ordered_rows
            reorder(self.segments, Move(views[j].data, views[j].stride, copy, False), start, stop)
            views[j].data, views[j].stride = <const char*>(<size_t>copy - 8 * start), 8
        batch.middles.gatherer.reader.side_by_side = False

    cdef void add_series(self, Batch* batch, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """The stints that begin among these rows."""
        cdef const Staged* rows = &batch.stage.buffers
        cdef Py_ssize_t at
        cdef Stint stint
        cdef Walk walk
        if self.ordered_rows:
            self.put_in_order(batch, start, stop)
        start_walk(&walk, &self.reach.ruler, &self.segments.bounds[0], self.segments.count, start)
        while walk.row < stop and not self.stopped:
            at = batch.newer_stop
            next_stint(&walk, &stint, rows.held + at, rows.factors + at)
            if has_middle(&walk, &stint) or walk.row < walk.lap_stop:
                reach_stint(&batch.middles, &walk, &stint)
            if stint.first >= start:
                self.add_stint(batch, &walk, &stint)
            elif self.is_stopped():
                return
            if walk.row < walk.lap_stop:
                self.read_unread(batch)
                pass_stint(&batch.middles, &stint, at, stint.first >= start)
            if batch.load >= LANE_LOAD * simd.lanes and batch.count % simd.lanes == 0:
                self.solve_batch(batch)
        self.read_unread(batch)

    cdef void add_stint(self, Batch* batch, const Walk* walk, const Stint* stint) noexcept nogil:
        """Its older rows are staged apart, unless they are among the batch's newer ones."""
        cdef Py_ssize_t at = batch.newer_stop
        cdef StagedStint* staged = &batch.stints[batch.count]
        cdef Segment older = stretch_of(self.rows, stint.older_stop - stint.held, stint.held)
        staged[0] = StagedStint(at, stint.count, at, stint.held,
                                batch.series * self.rows + stint.first, -1)
        if batch.run_first < 0:
            batch.run_first = stint.first
        if stint.held and older.start >= batch.run_first:
            staged.older_stop = at - (stint.first - stint.older_stop)
        elif stint.held:
            stage_rows(&batch.stage, &batch.middles.gatherer.reader, &older, batch.older_stop)
            batch.older_stop = staged.older_stop = batch.older_stop + stint.held
            batch.load += stint.held
        if has_middle(walk, stint):
            staged.middle, batch.middle_count = batch.middle_count, batch.middle_count + 1
            find_middle(&batch.middles, walk, stint, at, middle_of(batch, staged.middle))
            batch.fades[staged.middle + 1] = batch.middles.fade
            batch.load += LANE_LOAD
        batch.count, batch.load = batch.count + 1, batch.load + stint.count + STINT_LOAD
        batch.newer_stop += stint.count
        batch.unread_stop, batch.unread = walk.row, batch.unread + stint.count

    cdef void read_unread(self, Batch* batch) noexcept nogil:
        cdef Segment rows = stretch_of(self.rows, batch.unread_stop - batch.unread, batch.unread)
        if rows.count:
            stage_rows(&batch.stage, &batch.middles.gatherer.reader, &rows,
                       batch.newer_stop - rows.count)
        batch.unread = 0

    cdef void solve_batch(self, Batch* batch) noexcept nogil:
        """And starts the next."""
        cdef Py_ssize_t k = 0
        if batch.count and not self.is_stopped():
            self.read_unread(batch)
            weigh_rows(&batch.stage, self.most_held, batch.newer_stop, self.rules.omits_missing)
            weigh_rows(&batch.stage, self.older_start, batch.older_stop, self.rules.omits_missing)
            while k < batch.count:
                self.solve_lanes(batch, batch.stints + k, min(batch.count - k, simd.lanes))
                k += simd.lanes
        batch.count = batch.load = batch.middle_count = batch.unread = 0
        batch.run_first = -1
        batch.newer_stop, batch.older_stop = self.most_held, self.older_start
        clear_stage(&batch.stage, self.model.form.decays)

    cdef void solve_lanes(self, Batch* batch, const StagedStint* stints,
                          Py_ssize_t count) noexcept nogil:
        cdef Stints* lanes = &batch.lanes
        cdef const StagedStint* stint
        cdef int met = FR_LEFT_TO_RETRY
        cdef Py_ssize_t k
        lanes.longest, lanes.most_held, lanes.middles = 0, 0, NULL
        lanes.is_regular = self.reach.times < 0 or not self.most_held
        for k in range(simd.lanes):
            stint = &stints[min(k, count - 1)]
            lanes.first[k], lanes.count[k] = stint.first, stint.count if k < count else 0
            lanes.older_stop[k], lanes.place[k] = stint.older_stop, stint.place
            lanes.longest = max(lanes.longest, stint.count)
            lanes.most_held = max(lanes.most_held, stint.held)
            lanes.is_regular &= stint.held == stints[0].held
            if stint.middle >= 0 and self.uses_lanes:
                lanes.middles = batch.middle_fields
        if lanes.middles != NULL:
            for k in range(simd.lanes):
                stint = &stints[min(k, count - 1)]
                set_middle(&batch.middles, middle_of(batch, stint.middle),
                           &batch.fades[stint.middle + 1], batch.middle_fields + k)
        if self.uses_lanes:
            self.aim_lanes(batch)
            met = simd.scan_stints(lanes)
        if met & FR_LEFT_TO_RETRY:
            for k in range(count):
                self.solve_by_merging(batch, &stints[k], k)
        self.put_lanes(batch, met != 0)

    cdef void solve_by_merging(self, Batch* batch, const StagedStint* stint,
                               Py_ssize_t lane) noexcept nogil:
        """The windows of a stint that the kernel left."""
        cdef const Merger* merger = &batch.middles.merger
        cdef const Staged* rows = &batch.stage.rows
        cdef const double* tags = batch.lanes.results + FR_TAG * batch.lanes.pitch + lane
        cdef Moments* prefix = copy_record(merger, middle_of(batch, stint.middle), batch.prefix)
        cdef Py_ssize_t count = stint.count, i, at
        cdef DecayWeights fade = batch.fades[stint.middle + 1], own
        cdef double effective = 0, unit = 1
        while count and self.uses_lanes and not needs_retry(tags[(count - 1) * simd.lanes]):
            count -= 1
        if count and stint.held:
            copy_record(merger, prefix, batch.suffixes)
            for i in range(1, stint.held + 1):
                if self.is_stopped():
                    return
                merge_part(merger, prefix, staged_record(batch, stint.older_stop - i))
                copy_record(merger, prefix, batch.suffixes + i * merger.size)
            copy_record(merger, NULL, prefix)
        for i in range(count):
            if self.is_stopped():
                return
            at = stint.first + i
            if rows.factors != NULL:
                own = DecayWeights(dd(rows.factors[at], 0),
                                   two_product(rows.factors[at], rows.factors[at]), 0, 0)
                append_part(merger, prefix, &fade, staged_record(batch, at), &own)
            else:
                merge_part(merger, prefix, staged_record(batch, at))
            if self.uses_lanes and not needs_retry(tags[i * simd.lanes]):
                continue
            copy_record(merger, prefix, batch.window)
            if stint.held:
                merge_part(merger, batch.window,
                           <const Moments*>(batch.suffixes + rows.held[at] * merger.size))
            if rows.factors != NULL:
                normalise(merger.form, batch.window, &fade, rows.factors[at], &effective, &unit)
            self.put_record(batch, lane, i, effective, unit)

    cdef void aim_lanes(self, Batch* batch) noexcept nogil:
        """Before the kernel runs."""

    cdef void put_record(self, Batch* batch, Py_ssize_t lane, Py_ssize_t i, double effective,
                         double unit) noexcept nogil:
        """Solves the batch's `window`, which is window i of this lane."""

    cdef void put_lanes(self, Batch* batch, bint has_low_halves) noexcept nogil:
        """Once all of their windows are solved."""
