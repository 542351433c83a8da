from ..arith.moments cimport Moments
from ..model.aggregate cimport Aggregator
from ..model.decay cimport DecayWeights
from ..model.layout cimport Form
from ..model.merging cimport Merger
from ..read.rows cimport Reader
from ..read.staging cimport Stage
from ..runtime.scratch cimport Arena
from .window_bounds cimport WindowBatch, WindowCursor, WindowFrame


cdef struct Interiors:
    Aggregator aggregator
    const WindowFrame* frame
    Stage* stage
    Reader line_reader
    Merger merger
    Py_ssize_t rows  # of the input
    char* older  # record k is of the lap's pieces from k on
    Py_ssize_t older_block  # which they are of; -1 for none
    Moments* newer  # the lap's rows before the next stint
    DecayWeights decay
    Py_ssize_t latest  # the stint that those are weighted for, by its first row
    DecayWeights steady  # of any stint of so many counted rows, with no gap
    Py_ssize_t steady_rows
    int row_flags


cdef void alloc_interiors(Interiors* m, Arena* arena, const Form* form, Py_ssize_t max_rows,
                          void* job) noexcept nogil
cdef void advance_interior(Interiors* m, const WindowCursor* cursor,
                           const WindowBatch* batch) noexcept nogil
cdef void find_interior(Interiors* m, const WindowCursor* cursor, const WindowBatch* batch,
                        Py_ssize_t at, Moments* interior) noexcept nogil
cdef void add_batch_to_interior(Interiors* m, const WindowBatch* batch, Py_ssize_t at,
                                bint is_staged) noexcept nogil
cdef void set_interior(const Interiors* m, const Moments* interior, const DecayWeights* decay,
                       double* fields) noexcept nogil


cdef inline bint has_interior(const WindowCursor* cursor, const WindowBatch* batch) noexcept nogil:
    return batch.first > cursor.block_first or batch.chunk + 1 < cursor.chunks
