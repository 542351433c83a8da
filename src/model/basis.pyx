# The basis in which a polynomial is fitted: Newton's, with Leja's choice of nodes among the rows.
#
# Each node is the x at which the weighted polynomial so far is largest. That keeps the basis well
# conditioned at any degree, however x and the weights are spread. The candidates are one block of
# rows and the nodes so far, so the choice needs no memory, and two bases merge in the same way.
from libc.math cimport fabs, frexp, ldexp, sqrt
from libc.string cimport memcpy, memset

from ..arith.double_double cimport (
    DD, dd, dd_add, dd_div, dd_ldexp, dd_mul, dd_sub, dd_times, distance, fast_ldexp,
)
from ..arith.moments cimport (
    Marginal, Moments, marginals_of, mean_of, products_of, set_mean, triangle, widen_range,
)
from ..arith.scaling cimport scaled_down, scaling_exponent
from ..read.blocks cimport BlockReader, Segment, load_block, must_stop
from ..simd.kernels cimport FR_BLOCK_VECTORS, FR_HIGHEST_DEGREE, FR_MAX_LANES, Block, Node
from .layout cimport Form

cdef enum:
    MAX_CANDIDATES = FR_BLOCK_VECTORS * FR_MAX_LANES + FR_HIGHEST_DEGREE + 1


# A node is lost in rounding if the square root of its weight is below this share of the second
# node's. The first node is not the measure, since the intercept accounts for it.
cdef double MIN_SQRT_WEIGHT_RATIO = 1e-14


# Rows that may become nodes: their x, the square roots of their weights, and the value at each of
# the weighted polynomial so far.
cdef struct Candidates:
    double[MAX_CANDIDATES] hi, lo, sqrt_weights, values
    Py_ssize_t count


cdef void add_nodes_as_candidates(Candidates* candidates, const Basis* basis,
                                  int degree) noexcept nogil:
    """Append a basis's nodes to the candidates, in unscaled x."""
    cdef int k
    for k in range(degree + 1):
        if basis.sqrt_weights[k]:
            candidates.hi[candidates.count] = fast_ldexp(basis.nodes[k].hi, basis.exponent)
            candidates.lo[candidates.count] = fast_ldexp(basis.nodes[k].lo, basis.exponent)
            candidates.sqrt_weights[candidates.count] = basis.sqrt_weights[k]
            candidates.count += 1


cdef inline double unit_scale(double size) noexcept nogil:
    """Return the power of two that brings `size` near to 1."""
    cdef int exponent = 0
    frexp(size, &exponent)
    return ldexp(1, min(-exponent, 1000))


cdef void choose_nodes(Candidates* r, const Form* form, Basis* basis) noexcept nogil:
    """Choose a basis's nodes among the candidates, starting from the heaviest."""
    cdef Py_ssize_t i, best = 0
    cdef double size = 0, scale, value
    cdef Node node
    cdef int k
    for i in range(r.count):
        size = max(size, fabs(r.hi[i]))
        if (r.sqrt_weights[i] > r.sqrt_weights[best]
                or (r.sqrt_weights[i] == r.sqrt_weights[best] and r.hi[i] < r.hi[best])):
            best = i
    basis.exponent, basis.rank, scale = scaling_exponent(size), 0, 1 / r.sqrt_weights[best]
    scaled_down(r.hi, r.count, basis.exponent, r.hi)
    scaled_down(r.lo, r.count, basis.exponent, r.lo)
    memcpy(r.values, r.sqrt_weights, r.count * sizeof(double))
    for k in range(form.degree + 1):
        # Without an intercept every polynomial must vanish at 0, so that is the first node.
        node = Node(r.hi[best], r.lo[best], 1) if k or form.has_intercept else Node(0, 0, 1)
        basis.nodes[k] = node
        basis.sqrt_weights[k] = (r.sqrt_weights[best]
                                 if basis.rank == k and (k or form.has_intercept) else 0)
        size = 0
        if k < form.degree:
            for i in range(r.count):
                value = r.values[i] = (
                    r.values[i] * scale * ((r.hi[i] - node.hi) + (r.lo[i] - node.lo)))
                if fabs(value) > size:
                    size, best = fabs(value), i
        scale = basis.nodes[k].scale = unit_scale(size)
        basis.rank += size > 0


cdef void choose_basis(BlockReader* reader, const Segment* rows, const Form* form, Basis* basis,
                       void* job) noexcept nogil:
    """Choose a basis from a segment's rows, a block at a time."""
    cdef const Block* block = &reader.block
    cdef Py_ssize_t start = 0, i
    cdef Candidates candidates
    memset(basis, 0, sizeof(Basis))
    while start < rows.count and not must_stop(reader, start, job):
        if load_block(reader, rows, start, rows.count):
            candidates.count = 0
            add_nodes_as_candidates(&candidates, basis, form.degree)
            for i in range(reader.rows):
                candidates.hi[candidates.count + i] = block.hi[block.pitch + i]
                candidates.lo[candidates.count + i] = (block.lo[block.pitch + i]
                                                       if block.has_lo[1] else 0)
                candidates.sqrt_weights[candidates.count + i] = (sqrt(block.w[i])
                                                                 if block.w != NULL else 1)
            candidates.count += reader.rows
            choose_nodes(&candidates, form, basis)
        start += reader.rows


cdef bint has_negligible_node_weight(const Basis* basis, int degree) noexcept nogil:
    """Return whether a higher power would rest on a row whose weight is lost in rounding."""
    cdef int k
    for k in range(2, degree + 1):
        if basis.sqrt_weights[k] < MIN_SQRT_WEIGHT_RATIO * basis.sqrt_weights[1]:
            return True
    return False


cdef void evaluate(const Basis* basis, DD x, int degree, DD* values) noexcept nogil:
    """Write the degree + 1 basis polynomials at a scaled x to `values`."""
    cdef const Node* node
    cdef int k
    values[0] = dd(1, 0)
    for k in range(degree):
        node = &basis.nodes[k]
        values[k + 1] = dd(0, 0) if k >= basis.rank else dd_mul(
            values[k], dd_times(distance(x, dd(node.hi, node.lo)), node.scale))


cdef void basis_of_row(const Form* form, DD x, double sqrt_weight, Basis* basis,
                       Moments* m) noexcept nogil:
    """Choose the basis of a single row, and set the means of the terms in its moments m."""
    cdef DD[FR_HIGHEST_DEGREE + 1] terms
    cdef Candidates candidate
    cdef int k
    candidate.hi[0] = x.hi
    candidate.lo[0] = x.lo
    candidate.sqrt_weights[0] = sqrt_weight
    candidate.count = 1
    choose_nodes(&candidate, form, basis)
    basis.low, basis.high, basis.is_complete = x, x, True
    evaluate(basis, dd_ldexp(x, -basis.exponent), form.degree, terms)
    for k in range(form.degree):
        set_mean(&marginals_of(m)[k], 0, terms[k + 1])


cdef void rebase(Moments* m, const Basis* old, DD x_factor, const Basis* new,
                 int degree) noexcept nogil:
    """Convert moments to another basis, whose x is the old one's times `x_factor`.

    The new polynomials are interpolated at the old nodes. Their values there are products, which
    keep every digit even beside a far outlier, where a recurrence on the coefficients would cancel.
    """
    # New polynomial k is the sum over j of t[k][j] times old polynomial j.
    cdef DD[FR_HIGHEST_DEGREE + 1][FR_HIGHEST_DEGREE + 1] t
    cdef DD[FR_HIGHEST_DEGREE + 1][FR_HIGHEST_DEGREE + 1] half
    cdef DD[FR_HIGHEST_DEGREE + 1] olds, news
    cdef DD* products = products_of(m, degree + 1)
    cdef Marginal* marginals = marginals_of(m)
    cdef DD value
    cdef int i, j, k
    for j in range(degree + 1):
        value = dd(old.nodes[j].hi, old.nodes[j].lo)
        evaluate(old, value, j, olds)
        evaluate(new, dd_ldexp(dd_mul(value, x_factor), old.exponent - new.exponent), degree, news)
        for k in range(j, degree + 1):
            for i in range(j):
                news[k] = dd_sub(news[k], dd_mul(t[k][i], olds[i]))
            t[k][j] = dd_div(news[k], olds[j]) if j <= old.rank else dd(0, 0)
    for k in range(degree, 0, -1):
        value = t[k][0]
        for j in range(1, k + 1):
            value = dd_add(value, dd_mul(t[k][j], mean_of(&marginals[j - 1])))
        set_mean(&marginals[k - 1], 0, value)
    for i in range(degree + 1):  # the products of each old variable with each new predictor
        for k in range(degree):
            half[i][k] = dd(0, 0)
            for j in range(k + 1):
                half[i][k] = dd_add(half[i][k], dd_mul(
                    t[k + 1][j + 1], products[triangle(max(i, j)) + min(i, j)]))
    for i in range(degree):
        products[triangle(degree) + i] = half[degree][i]
        for k in range(i + 1):
            value = dd(0, 0)
            for j in range(i + 1):
                value = dd_add(value, dd_mul(t[i + 1][j + 1], half[j][k]))
            products[triangle(i) + k] = value


cdef void rebase_to_common_basis(const Form* form, Moments* a, Basis* a_basis, Moments* b,
                                 const Basis* b_basis) noexcept nogil:
    """Convert the moments a and b to a basis that suits both, and store it in `a_basis`."""
    cdef Basis shared = a_basis[0]
    cdef Candidates candidates
    candidates.count = 0
    add_nodes_as_candidates(&candidates, a_basis, form.degree)
    add_nodes_as_candidates(&candidates, b_basis, form.degree)
    if candidates.count:
        choose_nodes(&candidates, form, &shared)
    widen_range(&shared.low, &shared.high, b_basis.low, b_basis.high)
    rebase(a, a_basis, dd(1, 0), &shared, form.degree)
    rebase(b, b_basis, dd(1, 0), &shared, form.degree)
    a_basis[0] = shared
