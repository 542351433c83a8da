from libc.stdint cimport int64_t

from ..arith.moments cimport Moments
from ..model.fading cimport DecayWeights
from ..modes.many_models cimport ModelsJob
from ..modes.segments cimport Segments
from ..read.staging cimport Stage
from ..simd.kernels cimport FR_MOST_LANES, Models, Rules, Stints
from .middles cimport Middles
from .stints cimport Stint, Walk, WindowSpec

cdef enum:
    LANE_LOAD = 128  # a batch is full once it has this many rows for each lane
    STINT_LOAD = 3  # and a stint counts as so many more
    MOST_STINTS = FR_MOST_LANES * (LANE_LOAD // (STINT_LOAD + 1) + 2)


cdef struct StagedStint:
    Py_ssize_t first, count, older_stop, held  # among the staged rows
    Py_ssize_t place  # of its first result
    Py_ssize_t middle  # which of the batch's; -1 for none


cdef struct Batch:
    Middles middles
    Stage stage
    StagedStint[MOST_STINTS] stints
    Py_ssize_t count, load, middle_count
    Py_ssize_t newer_stop, older_stop  # of the staged rows
    Py_ssize_t series, run_first  # the first of its rows among the newer ones; -1 for none
    Py_ssize_t unread, unread_stop  # the last of those, which have a place but are not yet in it
    char* moments_array  # the middles, and then one of no rows
    DecayWeights[2 * FR_MOST_LANES + 1] fades
    int64_t* ordered
    Stints lanes
    double* middle_fields
    char* suffixes  # for `solve_by_merging`, as are the rest
    Moments* prefix
    Moments* row
    Moments* window


cdef class WindowsJob(ModelsJob):
    cdef Segments segments
    cdef WindowSpec reach
    cdef Rules rules
    cdef Models places  # left empty for lines
    cdef bint uses_lanes
    cdef Py_ssize_t positions, task_rows, chunks, series_per_task, ordered_rows
    cdef Py_ssize_t most_windows, most_held, lap_pieces, older_start, zeroed_bytes

    cdef void carve_batch(self, Batch* batch, char* memory) noexcept nogil
    cdef Py_ssize_t chunk_start(self, Py_ssize_t chunk) noexcept nogil
    cdef void put_in_order(self, Batch* batch, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void add_series(self, Batch* batch, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void add_stint(self, Batch* batch, const Walk* walk, const Stint* stint) noexcept nogil
    cdef void read_unread(self, Batch* batch) noexcept nogil
    cdef void solve_batch(self, Batch* batch) noexcept nogil
    cdef void solve_lanes(self, Batch* batch, const StagedStint* stints,
                          Py_ssize_t count) noexcept nogil
    cdef void solve_by_merging(self, Batch* batch, const StagedStint* stint,
                               Py_ssize_t lane) noexcept nogil
    cdef void aim_lanes(self, Batch* batch) noexcept nogil
    cdef void put_record(self, Batch* batch, Py_ssize_t lane, Py_ssize_t i, double effective,
                         double unit) noexcept nogil
    cdef void put_lanes(self, Batch* batch, bint has_low_halves) noexcept nogil
