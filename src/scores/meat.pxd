# The base class of the passes that score solved models. See meat.pyx.
from libc.stdint cimport int64_t

from ..model.aggregate cimport CrossSums
from ..model.fixed_effects cimport FixedEffectMeans
from ..modes.many_models cimport ModelsJob
from ..modes.segments cimport Segments
from ..read.blocks cimport Segment
from ..runtime.scratch cimport Arena
from .scoring cimport Scorer

cdef enum:
    MAX_CLUSTERINGS = 3


# One thread's state while it scores a fit.
cdef struct Work:
    Scorer scorer
    Segment rows
    Py_ssize_t part, row  # the indices in the outputs: the part, and the model
    CrossSums sums
    # For HAC: the scores of the last `span` rows, in a ring buffer, and their sum.
    double* recent_scores
    double* moving_sums
    Py_ssize_t span, slot, seen
    # The index of these rows' boundary scores: their fit's or, in panel data, their key's.
    Py_ssize_t series
    # For each clustering, a bit for each fixed effect that is known not to be nested in it.
    int[MAX_CLUSTERINGS] not_nested
    void* own  # the state of a subclass in another module


cdef class ScoresJob(ModelsJob):
    cdef Segments segments
    cdef FixedEffectMeans effect_means
    cdef const double[:, ::1] solved, solved_x_states
    cdef const int64_t[::1] which
    cdef const double[:, :, ::1] loadings
    cdef const double[::1] row_counts, effect_leverages
    cdef int64_t[:, ::1] counts
    cdef double[:, ::1] sse, min_one_minus_h
    cdef Py_ssize_t parts, per_task, size, longest_span
    cdef int power
    cdef bint sums_scores

    cdef void alloc_work(self, Work* work, Arena* arena) noexcept nogil
    cdef Py_ssize_t part_start(self, const Work* work, Py_ssize_t part) noexcept nogil
    cdef void score_part(self, Work* work) noexcept nogil
    cdef void start_fit(self, Work* work) noexcept nogil
    cdef void score_rows(self, Work* work, Py_ssize_t first, Py_ssize_t stop) noexcept nogil
    cdef void finish_fit(self, Work* work) noexcept nogil
    cdef void begin(self, Work* work) noexcept nogil
    cdef void add(self, Work* work, Py_ssize_t start) noexcept nogil
    cdef void end(self, Work* work) noexcept nogil


cdef inline void copy_products(const Work* work, Py_ssize_t size, double* out) noexcept nogil:
    """Write the sums of the products of `size` scores as a whole square matrix."""
    cdef Py_ssize_t i, j
    for i in range(size):
        for j in range(size):
            out[i * size + j] = work.sums.hi[(max(i, j) + 1) * work.scorer.reader.padded
                                             + min(i, j) + 1]
