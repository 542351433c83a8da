# Where the fits of windows go: to a store of lines, to the rows of models, or to one last record.
cimport cython
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memset

from ..arith.moments cimport Moments, status_of_rows
from ..line.store cimport LineColumns, LineStore, columns_at, usual_tag_at
from ..model.fading cimport DecayWeights, age_record
from ..model.finish cimport solve_record
from ..model.gather cimport basis_of, record_bytes
from ..model.layout cimport Form, fail_model
from ..model.merging cimport copy_record
from ..read.columns cimport ColumnView, copy_line, row_address
from ..runtime.jobs cimport check_records
from ..simd.kernels cimport (
    FR_EFFECTIVE, FR_MOST_COLUMNS, FR_OK, FR_TAG, FR_UNIT, FR_X_MEAN_LO, Models, Stints,
    fr_from_bits, fr_to_bits, simd,
)
from .batches cimport Batch, WindowsJob
from .middles cimport pass_stint, reach_stint
from .stints cimport FADE_SPAN, Stint, Walk, age_between, next_stint, start_walk


cdef bint has_unusual_tags(const Stints* lanes, const LineColumns* lines) noexcept nogil:
    """If so, they are made ready for the store."""
    cdef double* tags = lanes.results + FR_TAG * lanes.pitch
    cdef Py_ssize_t width = simd.lanes, i, k
    cdef uint64_t usual = lines.usual_tag
    if usual == 0:
        return True
    if simd.has_tags(lanes, fr_from_bits(usual), lines.tag_step):
        return False
    if not lines.tag_step:
        for i in range(lanes.longest * width):
            tags[i] = fr_from_bits(fr_to_bits(tags[i]) ^ usual)
    else:
        for k in range(width):
            usual = usual_tag_at(lines, lanes.place[k])
            for i in range(lanes.count[k]):
                tags[i * width + k] = fr_from_bits(fr_to_bits(tags[i * width + k]) ^ usual)
                usual += lines.tag_step
    return True


@cython.final
cdef class LineWindowsJob(WindowsJob):
    cdef LineStore store

    def __cinit__(self, model, sources, segments, reach, min_rows, threads,
                  LineStore store not None):
        store.expect(self.series * self.rows)
        if self.model.form.predictors > 1 or not self.uses_lanes:
            raise ValueError("this is not a line")
        self.store = store

    cdef void aim_lanes(self, Batch* batch) noexcept nogil:
        cdef Stints* lanes = &batch.lanes
        cdef const LineColumns* lines = &self.store.lines
        cdef const ColumnView* views = batch.middles.gatherer.reader.views
        cdef int c
        lanes.usual_effective, lanes.usual_unit = lines.usual_effective, lines.usual_unit
        for c in range(FR_TAG + 1):  # pages of usual tags are better left alone
            lanes.upcoming[c] = lanes.place[0] + lines.column[
                0 if c == FR_TAG and lines.usual_tag else c]
        for c in range(2):
            lanes.upcoming[FR_TAG + 1 + c] = row_address(&views[1 + c], batch.unread_stop)

    cdef void put_record(self, Batch* batch, Py_ssize_t lane, Py_ssize_t i, double effective,
                         double unit) noexcept nogil:
        cdef double* results = batch.lanes.results + i * simd.lanes + lane
        cdef LineColumns solved = columns_at(results, batch.lanes.pitch)
        self.store.put_moments(batch.window, &solved, 0)
        results[FR_EFFECTIVE * batch.lanes.pitch] = effective
        results[FR_UNIT * batch.lanes.pitch] = unit or -0.0

    cdef void put_lanes(self, Batch* batch, bint has_low_halves) noexcept nogil:
        cdef const Stints* lanes = &batch.lanes
        cdef Py_ssize_t size = lanes.longest * simd.lanes
        cdef double* values
        cdef bint is_low
        cdef int c
        for c in range(FR_MOST_COLUMNS):
            values, is_low = lanes.results + c * lanes.pitch, c >= FR_X_MEAN_LO
            if (is_low and not has_low_halves) or not self.store.takes(c, values, size):
                continue
            if c != FR_TAG or has_unusual_tags(lanes, &self.store.lines):
                simd.deal(lanes, values, self.store.lines.column[c])
            if is_low:
                copy_line(NULL, size, values)


@cython.final
cdef class ModelWindowsJob(WindowsJob):
    def __cinit__(self, model, sources, segments, reach, min_rows, threads,
                  double[:, ::1] y_states not None, double[:, ::1] x_states not None):
        cdef const Form* f = &self.model.form
        self.model.check(y_states, x_states, self.series * self.rows, False)
        self.y_states, self.x_states = y_states, x_states
        if self.tasks:
            self.places = Models(f.slopes, f.slopes_lo, f.effective, f.estimates, f.outcome_size,
                                 f.centres, f.centres_lo, f.directions, f.design_size, f.epsilons,
                                 <const double*>f.ticks, &y_states[0, 0], &x_states[0, 0])

    cdef void put_record(self, Batch* batch, Py_ssize_t lane, Py_ssize_t i, double effective,
                         double unit) noexcept nogil:
        cdef const Form* form = &self.model.form
        cdef const Moments* m = batch.window
        cdef Py_ssize_t place = batch.lanes.place[lane] + i
        cdef double* outcome = &self.y_states[place, 0]
        cdef int status = status_of_rows(m.n, m.row_flags, form.omits_missing, self.rules.min_rows)
        if status != FR_OK:
            fail_model(form, m.n, status, outcome, &self.x_states[place, 0])
        elif solve_record(form, &batch.middles.gatherer.factor, m, basis_of(form, m), outcome,
                          &self.x_states[place, 0], <void*>self) == FR_OK and form.decays:
            outcome[form.effective], outcome[form.effective + 1] = effective, unit


@cython.final
cdef class DecayedMomentsJob(WindowsJob):
    """The record of one series' rows, as they have decayed by its last."""

    cdef uint8_t[:, ::1] record
    cdef readonly DecayWeights decay_weights

    def __cinit__(self, model, sources, segments, reach, min_rows, threads,
                  uint8_t[:, ::1] record not None):
        check_records(record, 1, record_bytes(&self.model.form))
        if self.tasks > 1 or self.series != 1 or self.segments.count != 1 or not model.decays:
            raise ValueError("this takes one thread, and one series that decays")
        self.record = record

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef Moments* total = <Moments*>&self.record[0, 0]
        cdef Batch batch
        cdef Stint stint
        cdef Walk walk
        self.carve_batch(&batch, <char*>memset(scratch, 0, self.zeroed_bytes))
        self.aim(&batch.middles.gatherer.reader, 0)
        start_walk(&walk, &self.reach.ruler, &self.segments.bounds[0], 1, 0)
        while walk.row < self.positions and not self.is_stopped():
            next_stint(&walk, &stint, NULL, batch.stage.buffers.factors)
            reach_stint(&batch.middles, &walk, &stint)
            pass_stint(&batch.middles, &stint, 0, False)
        if self.stopped:
            return 0
        copy_record(&batch.middles.merger, batch.middles.newer, total)
        self.decay_weights = batch.middles.fade
        age_record(&self.model.form, total, &self.decay_weights, -FADE_SPAN)
        age_record(&self.model.form, total, &self.decay_weights,
                   age_between(walk.ruler, batch.middles.latest, self.positions - 1))
        return batch.middles.row_flags
