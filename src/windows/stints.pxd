cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

cdef enum:
    PIECE_ROWS = 416
    MOST_WINDOWS = 496  # in a stint; at 512 the lanes would compete for the same cache sets
    FADE_SPAN = 16  # the half-lives that a stint may last


cdef struct Ruler:
    # Measures rows by their ticks, their numbers or, with neither, their count.
    const int64_t* ticks
    const double* numbers
    uint64_t length  # of a window; 0 if it is a `span` of numbers, or no row ever leaves
    double span
    double halflife  # 0 without decay
    const double* factors  # those of every stint, where rows are counted


@cython.final
cdef class WindowSpec:
    cdef Ruler ruler
    cdef const int64_t[::1] ticks
    cdef const double[::1] numbers
    cdef double[MOST_WINDOWS] factors
    cdef Py_ssize_t times  # how many there are; -1 if rows are counted


cdef struct Stint:
    Py_ssize_t first, count
    Py_ssize_t older_stop, held  # its first window holds that many rows before there
    Py_ssize_t piece  # which those are in


cdef struct Walk:
    const Ruler* ruler
    const int64_t* bounds  # of the current group
    Py_ssize_t row, start  # the next row, and a row that its window does not start before
    Py_ssize_t lap_first, lap_stop
    Py_ssize_t oldest, piece_rows, pieces  # of the lap's older rows


cdef void start_walk(Walk* walk, const Ruler* ruler, const int64_t* bounds, Py_ssize_t groups,
                     Py_ssize_t row) noexcept nogil
cdef void next_stint(Walk* walk, Stint* stint, int32_t* held, double* factors) noexcept nogil


cdef inline double age_between(const Ruler* ruler, Py_ssize_t early,
                               Py_ssize_t late) noexcept nogil:
    """In half-lives."""
    if ruler.ticks != NULL:
        return (<uint64_t>ruler.ticks[late] - <uint64_t>ruler.ticks[early]) / ruler.halflife
    if ruler.numbers != NULL:
        return max(ruler.numbers[late] - ruler.numbers[early], 0.0) / ruler.halflife
    return (late - early) / ruler.halflife
