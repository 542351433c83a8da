# The sizes of the chunks in which one line's rows are summed. See accumulate.pyx.
from ..arith.integers cimport round_up
from ..arith.moments cimport Moments
from ..read.rows cimport BLOCK_ROWS, Inputs, Reader
from ..runtime.jobs cimport COST_PER_THREAD

cdef enum:
    CHUNK_ROWS = 16 * BLOCK_ROWS
    CHUNKS_TO_SHARE = 16
    CHUNKS_BEFORE_GROWING = 32
    MAX_CHUNKS = 4096


cdef void accumulate(const Inputs* inputs, Py_ssize_t start, Py_ssize_t stop, Reader* reader,
                     Moments* total) noexcept nogil


cdef inline Py_ssize_t chunk_rows_for(Py_ssize_t n) noexcept nogil:
    """Return the rows in each chunk of an input of n rows. It never depends on the threads.

    Each chunk starts without a forecast, which costs time, so long inputs take longer chunks.
    """
    if 2 * COST_PER_THREAD <= n < CHUNK_ROWS * CHUNKS_TO_SHARE:
        return round_up(max(n // CHUNKS_TO_SHARE, 3 * BLOCK_ROWS), BLOCK_ROWS)
    cdef Py_ssize_t least = n // (<Py_ssize_t>CHUNK_ROWS * MAX_CHUNKS)
    return CHUNK_ROWS * (1 + max(least, min(n // (CHUNK_ROWS * CHUNKS_BEFORE_GROWING), 2)))
