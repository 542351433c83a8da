# The base class of the jobs for windows, and its queue of batches. See windows_job.pyx.
from libc.stdint cimport int64_t

from ..arith.moments cimport Moments
from ..model.decay cimport DecayWeights
from ..model.model_store cimport States
from ..modes.many_models cimport ModelsJob
from ..modes.segments cimport Segments
from ..read.staging cimport Stage
from ..simd.kernels cimport FR_MAX_LANES, LaneBatches, Models, Rules
from .checkpoints cimport Checkpoints
from .interiors cimport Interiors
from .window_bounds cimport WindowBatch, WindowCursor, WindowSpec

cdef enum:
    LANE_LOAD = 128  # the queue is full once it has this many rows for each lane
    BATCH_LOAD = 3  # each batch counts as this many rows more
    MAX_BATCHES = FR_MAX_LANES * (LANE_LOAD // (BATCH_LOAD + 1) + 2)


# A batch of windows whose rows are on the stage.
cdef struct StagedBatch:
    Py_ssize_t first, count, older_stop, older_count  # as in WindowBatch, but on the stage
    Py_ssize_t index  # the output index of its first window
    Py_ssize_t interior  # the index of its interior in the queue; -1 for none


# The batches that one thread has staged and not yet solved, and its scratch memory.
cdef struct BatchQueue:
    Interiors interiors
    Stage stage
    StagedBatch[MAX_BATCHES] batches
    Py_ssize_t count, load, interior_count
    Py_ssize_t newer_stop, older_stop  # where the newer and the older rows end on the stage
    # The current series, and the first of its rows that is among the staged newer rows; -1 for
    # none.
    Py_ssize_t series, first_staged_row
    # How many of the last newer rows have room on the stage but are not yet copied, and where they
    # end.
    Py_ssize_t unread, unread_stop
    char* moments_array  # the moments of no rows, and then those of each interior
    DecayWeights[2 * FR_MAX_LANES + 1] interior_decays
    int64_t* ordered  # copies of the columns, in the segments' order
    LaneBatches lanes
    double* interior_fields
    char* suffixes  # this and the rest are for `solve_by_merging`
    Moments* prefix
    Moments* row
    Moments* window
    States states


cdef class WindowsJob(ModelsJob):
    cdef Segments segments
    cdef WindowSpec window_spec
    cdef Rules rules
    cdef Models model_outputs  # left empty for lines
    cdef bint uses_lanes
    cdef Checkpoints checkpoints  # with no tasks if they are not used
    cdef int rounds_left  # before the one that fits the windows
    cdef Py_ssize_t positions, task_rows, tasks_per_series, series_per_task, ordered_rows
    cdef Py_ssize_t max_windows, max_older, chunks_per_block, older_start, zeroed_bytes

    cdef void alloc_queue(self, BatchQueue* queue, char* memory) noexcept nogil
    cdef int plan_rounds(self, size_t moments_size, Py_ssize_t threads) except -1
    cdef bint next_round(self) noexcept nogil
    cdef Py_ssize_t task_start(self, Py_ssize_t part) noexcept nogil
    cdef void put_in_order(self, BatchQueue* queue, Py_ssize_t start,
                           Py_ssize_t stop) noexcept nogil
    cdef void add_series(self, BatchQueue* queue, Py_ssize_t part) noexcept nogil
    cdef void add_batch(self, BatchQueue* queue, const WindowCursor* cursor,
                        const WindowBatch* batch) noexcept nogil
    cdef void read_unread(self, BatchQueue* queue) noexcept nogil
    cdef void solve_queue(self, BatchQueue* queue) noexcept nogil
    cdef void solve_lanes(self, BatchQueue* queue, const StagedBatch* batches,
                          Py_ssize_t count) noexcept nogil
    cdef void solve_by_merging(self, BatchQueue* queue, const StagedBatch* batch,
                               Py_ssize_t lane) noexcept nogil
    cdef void prepare_lanes(self, BatchQueue* queue) noexcept nogil
    cdef void put_moments(self, BatchQueue* queue, Py_ssize_t lane, Py_ssize_t i, double effective,
                          double unit) noexcept nogil
    cdef void put_lanes(self, BatchQueue* queue, bint has_low_halves) noexcept nogil
