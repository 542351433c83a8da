# The moments of the rows that all the windows of a batch share. See interiors.pyx.
from ..arith.moments cimport Moments
from ..model.aggregate cimport Aggregator
from ..model.decay cimport DecayWeights
from ..model.layout cimport Form
from ..model.merging cimport Merger
from ..read.rows cimport Reader
from ..read.staging cimport Stage
from ..runtime.scratch cimport Arena
from .window_bounds cimport WindowBatch, WindowCursor, WindowFrame


# One thread's state for computing the interior of each batch of windows in turn.
cdef struct Interiors:
    Aggregator aggregator
    const WindowFrame* frame
    Stage* stage
    Reader line_reader
    Merger merger
    Py_ssize_t rows  # the length of the input
    char* older  # an array of moments; entry k covers the older chunks from k on
    Py_ssize_t older_block  # the first row of the block that `older` is for; -1 for none
    Moments* newer  # the moments of the block's rows before the next batch
    DecayWeights decay
    Py_ssize_t latest  # the first row of the batch that `newer` has been aged to
    # Cached for any batch that has `steady_rows` evenly spaced rows, none of them missing.
    DecayWeights steady
    Py_ssize_t steady_rows
    int row_flags


cdef void alloc_interiors(Interiors* m, Arena* arena, const Form* form, Py_ssize_t max_rows,
                          void* job) noexcept nogil
cdef void advance_interior(Interiors* m, Py_ssize_t row, bint starts_block) noexcept nogil
cdef void find_interior(Interiors* m, const WindowCursor* cursor, const WindowBatch* batch,
                        Py_ssize_t at, Moments* interior) noexcept nogil
cdef const Moments* batch_moments(Interiors* m, const WindowBatch* batch, Py_ssize_t at,
                                  bint is_staged, DecayWeights* decay) noexcept nogil
cdef void merge_into_interior(Interiors* m, const Moments* moments,
                              const DecayWeights* decay) noexcept nogil
cdef void add_batch_to_interior(Interiors* m, const WindowBatch* batch, Py_ssize_t at,
                                bint is_staged) noexcept nogil
cdef void set_interior(const Interiors* m, const Moments* interior, const DecayWeights* decay,
                       double* fields) noexcept nogil


cdef inline bint has_interior(const WindowCursor* cursor, const WindowBatch* batch) noexcept nogil:
    """Return whether a batch has an interior: earlier rows of its block, or whole older chunks."""
    return batch.first > cursor.block_first or batch.chunk + 1 < cursor.chunks
