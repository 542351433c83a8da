# The three jobs for windows, which differ in where their results go: to a store of lines, to the
# states of models, or to the moments of the last window alone.
cimport cython
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memset

from ..arith.moments cimport Moments, status_of_rows
from ..line.store cimport LineColumns, LineStore, column_to_prefetch, columns_at, default_tag_at
from ..model.aggregate cimport basis_of, model_moments_bytes
from ..model.decay cimport DecayWeights, age_moments
from ..model.finalise cimport solve_moments
from ..model.layout cimport Form, fail_model
from ..model.merging cimport copy_moments
from ..model.model_store cimport ModelStore
from ..read.columns cimport ColumnView, copy_or_zero, row_address
from ..runtime.jobs cimport check_moments_array
from ..simd.kernels cimport (
    FR_EFFECTIVE, FR_MAX_COLUMNS, FR_OK, FR_TAG, FR_UNIT, FR_X_MEAN_LO, LaneBatches,
    fr_from_bits, fr_to_bits, simd,
)
from .interiors cimport add_batch_to_interior, advance_interior
from .window_bounds cimport (
    MAX_BATCH_HALFLIVES, WindowBatch, WindowCursor, age_between, next_batch, start_cursor,
)
from .windows_job cimport BatchQueue, WindowsJob


cdef bint encode_tags(const LaneBatches* lanes, const LineColumns* lines) noexcept nogil:
    """Return whether the lanes' tags must be stored, and if so xor them with their defaults."""
    cdef double* tags = lanes.results + FR_TAG * lanes.pitch
    cdef Py_ssize_t width = simd.lanes, i, k
    cdef uint64_t default_tag = lines.default_tag
    if default_tag == 0:
        return True
    if simd.has_tags(lanes, fr_from_bits(default_tag), lines.tag_step):
        return False
    if not lines.tag_step:
        for i in range(lanes.longest * width):
            tags[i] = fr_from_bits(fr_to_bits(tags[i]) ^ default_tag)
    else:
        for k in range(width):
            default_tag = default_tag_at(lines, lanes.index[k])
            for i in range(lanes.count[k]):
                tags[i * width + k] = fr_from_bits(fr_to_bits(tags[i * width + k]) ^ default_tag)
                default_tag += lines.tag_step
    return True


@cython.final
cdef class LineWindowsJob(WindowsJob):
    """Fits a line to every window, into a store of series * rows lines."""

    cdef LineStore line_store

    def __cinit__(self, model, sources, segments, window_spec, min_rows, threads,
                  LineStore store not None):
        store.check_size(self.series * self.rows, True)
        if self.model.form.predictors > 1 or self.model.form.degree:
            raise ValueError("this is not a line")
        self.line_store = store

    cdef void prepare_lanes(self, BatchQueue* queue) noexcept nogil:
        """Give the kernel the store's defaults, and the memory to prefetch."""
        cdef LaneBatches* lanes = &queue.lanes
        cdef const LineColumns* lines = &self.line_store.lines
        cdef const ColumnView* views = queue.interiors.aggregator.reader.views
        cdef int c
        lanes.default_effective, lanes.default_unit = lines.default_effective, lines.default_unit
        for c in range(FR_TAG + 1):
            lanes.upcoming[c] = column_to_prefetch(lines, c) + lanes.index[0]
        for c in range(2):
            lanes.upcoming[FR_TAG + 1 + c] = row_address(&views[1 + c], queue.unread_stop)

    cdef void put_moments(self, BatchQueue* queue, Py_ssize_t lane, Py_ssize_t i, double effective,
                          double unit) noexcept nogil:
        """Solve `queue.window` into the results of window i of a lane."""
        cdef double* results = queue.lanes.results + i * simd.lanes + lane
        cdef LineColumns solved = columns_at(results, queue.lanes.pitch)
        self.line_store.put_moments(queue.window, &solved, 0)
        results[FR_EFFECTIVE * queue.lanes.pitch] = effective
        results[FR_UNIT * queue.lanes.pitch] = unit or -0.0

    cdef void put_lanes(self, BatchQueue* queue, bint has_low_halves) noexcept nogil:
        """Copy the lanes' results to the store, and zero their low halves again."""
        cdef const LaneBatches* lanes = &queue.lanes
        cdef Py_ssize_t size = lanes.longest * simd.lanes
        cdef double* values
        cdef bint is_low
        cdef int c
        for c in range(FR_MAX_COLUMNS):
            values, is_low = lanes.results + c * lanes.pitch, c >= FR_X_MEAN_LO
            if (is_low and not has_low_halves) or not self.line_store.needs_values(c, values, size):
                continue
            if c != FR_TAG or encode_tags(lanes, &self.line_store.lines):
                simd.store_results(lanes, values, self.line_store.lines.column[c])
            if is_low:
                copy_or_zero(NULL, size, values)


@cython.final
cdef class ModelWindowsJob(WindowsJob):
    """Fits a model to every window, into a store of series * rows models that has columns."""

    def __cinit__(self, model, sources, segments, window_spec, min_rows, threads,
                  ModelStore store not None):
        store.check(self.model, self.series * self.rows, False)
        if store.is_complete:
            raise ValueError("windows are not stored whole")
        self.store, self.model_outputs = store, store.columns

    cdef void put_moments(self, BatchQueue* queue, Py_ssize_t lane, Py_ssize_t i, double effective,
                          double unit) noexcept nogil:
        """Solve `queue.window`, and store it as window i of a lane."""
        cdef const Form* form = &self.model.form
        cdef const Moments* m = queue.window
        cdef double* y_state = queue.states.y
        cdef int status = status_of_rows(m.n, m.row_flags, form.omits_missing, self.rules.min_rows)
        if status != FR_OK:
            fail_model(form, m.n, status, y_state, queue.states.x)
        elif solve_moments(form, &queue.interiors.aggregator.ldl, m, basis_of(form, m), y_state,
                           queue.states.x, <void*>self) == FR_OK and form.decays:
            y_state[form.effective], y_state[form.effective + 1] = effective, unit
        self.store.put(queue.lanes.index[lane] + i, &queue.states)


@cython.final
cdef class DecayedMomentsJob(WindowsJob):
    """Computes the moments and `decay_weights` of one series, aged to its last row."""

    cdef uint8_t[:, ::1] moments
    cdef readonly DecayWeights decay_weights

    def __cinit__(self, model, sources, segments, window_spec, min_rows, threads,
                  uint8_t[:, ::1] moments not None):
        check_moments_array(moments, 1, model_moments_bytes(&self.model.form))
        if self.tasks > 1 or self.series != 1 or self.segments.count != 1 or not model.decays:
            raise ValueError("this takes one thread, and one series that decays")
        self.moments = moments

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Merge every batch of rows in turn, and age the result to the last row."""
        cdef Moments* total = <Moments*>&self.moments[0, 0]
        cdef BatchQueue queue
        cdef WindowBatch batch
        cdef WindowCursor cursor
        self.alloc_queue(&queue, <char*>memset(scratch, 0, self.zeroed_bytes))
        self.bind(&queue.interiors.aggregator.reader, 0)
        start_cursor(&cursor, &self.window_spec.frame, &self.segments.bounds[0], 1, 0)
        while cursor.row < self.positions and not self.is_stopped():
            next_batch(&cursor, &batch, NULL, queue.stage.buffers.factors)
            advance_interior(&queue.interiors, batch.first, batch.first == 0)
            add_batch_to_interior(&queue.interiors, &batch, 0, False)
        if self.stopped:
            return 0
        copy_moments(&queue.interiors.merger, queue.interiors.newer, total)
        self.decay_weights = queue.interiors.decay
        age_moments(&self.model.form, total, &self.decay_weights, -MAX_BATCH_HALFLIVES)
        age_moments(&self.model.form, total, &self.decay_weights,
                    age_between(cursor.frame, queue.interiors.latest, self.positions - 1))
        return queue.interiors.row_flags
