from ..arith.moments cimport Moments
from ..model.fading cimport DecayWeights
from ..model.gather cimport Gatherer
from ..model.layout cimport Form
from ..model.merging cimport Merger
from ..read.rows cimport Reader
from ..read.staging cimport Stage
from ..runtime.scratch cimport Arena
from .stints cimport Ruler, Stint, Walk


cdef struct Middles:
    Gatherer gatherer
    const Ruler* ruler
    Stage* stage
    Reader line_reader
    Merger merger
    Py_ssize_t rows  # of the input
    char* older  # record k is of the lap's pieces from k on
    Py_ssize_t older_lap  # which they are of; -1 for none
    Moments* newer  # the lap's rows before the next stint
    DecayWeights fade
    Py_ssize_t latest  # the stint that those are weighted for, by its first row
    DecayWeights steady  # of any stint of so many counted rows, with no gap
    Py_ssize_t steady_rows
    int row_flags


cdef void carve_middles(Middles* m, Arena* arena, const Form* form, Py_ssize_t most_rows,
                        void* job) noexcept nogil
cdef void reach_stint(Middles* m, const Walk* walk, const Stint* stint) noexcept nogil
cdef void find_middle(Middles* m, const Walk* walk, const Stint* stint, Py_ssize_t at,
                      Moments* middle) noexcept nogil
cdef void pass_stint(Middles* m, const Stint* stint, Py_ssize_t at, bint is_staged) noexcept nogil
cdef void set_middle(const Middles* m, const Moments* middle, const DecayWeights* fade,
                     double* fields) noexcept nogil


cdef inline bint has_middle(const Walk* walk, const Stint* stint) noexcept nogil:
    return stint.first > walk.lap_first or stint.piece + 1 < walk.pieces
