# The basis in which a polynomial is fitted. See basis.pyx.
from ..arith.double_double cimport DD
from ..arith.moments cimport Moments
from ..read.blocks cimport BlockReader, Segment
from ..simd.kernels cimport FR_HIGHEST_DEGREE, Node
from .layout cimport Form


# Newton's basis, as described in simd/kernels.h, and what is needed to merge it with another.
cdef struct Basis:
    int exponent  # the nodes are values of x * 2^-exponent
    int rank  # how many polynomials, after the constant, are nonzero at some candidate row
    bint is_complete  # every row was a candidate
    DD low, high  # the range of x
    # A node for each factor, and then the row at which the last polynomial is largest.
    Node[FR_HIGHEST_DEGREE + 1] nodes
    double[FR_HIGHEST_DEGREE + 1] sqrt_weights  # of the nodes' rows; 0 where there is no row


cdef void choose_basis(BlockReader* reader, const Segment* rows, const Form* form, Basis* basis,
                       void* job) noexcept nogil
cdef void basis_of_row(const Form* form, DD x, double sqrt_weight, Basis* basis,
                       Moments* m) noexcept nogil
cdef bint has_negligible_node_weight(const Basis* basis, int degree) noexcept nogil
cdef void rebase(Moments* m, const Basis* old, DD x_factor, const Basis* new,
                 int degree) noexcept nogil
cdef void rebase_to_common_basis(const Form* form, Moments* a, Basis* a_basis, Moments* b,
                                 const Basis* b_basis) noexcept nogil
