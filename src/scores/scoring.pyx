# The scores of a solved model's rows, from which the meat of a sandwich covariance is summed.
#
# A row's scores are its weighted residual times its coordinates in the model's orthonormal basis.
# Because the basis is orthonormal, neither an offset nor a correlation of the columns makes a sum
# of scores cancel.
from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ..arith.double_double cimport DD, dd, fast_ldexp
from ..model.aggregate cimport form_terms
from ..model.basis cimport Basis
from ..model.fixed_effects cimport EFFECT_ROWS, EFFECT_WEIGHT, FixedEffectMeans
from ..model.layout cimport (
    WEIGHT_SCALE, X_SCALES, Y_CENTRE, Y_CENTRE_LO, Y_SCALE, Form, centre_of, fill,
)
from ..read.blocks cimport Segment, alloc_reader, clear_padding, load_block, row_of
from ..runtime.scratch cimport Arena, alloc_doubles, arena_alloc
from ..simd.kernels cimport Block, Node, simd


cdef void alloc_scorer(Scorer* s, Arena* arena, const Form* form,
                       Py_ssize_t max_rows) noexcept nogil:
    """Allocate a scorer's buffers from an arena, which must hold zeros."""
    cdef Py_ssize_t columns = form.predictors + 2
    s.form, s.plan.effect_means, s.loadings = form, NULL, NULL
    alloc_reader(&s.reader, arena, form.stored, form.predictors, max_rows)
    s.plan.exponents = <int*>arena_alloc(arena, columns * sizeof(int))
    s.plan.shifts = <DD*>alloc_doubles(arena, 2 * columns)
    s.plan.provisional = alloc_doubles(arena, columns)
    s.plan.basis = <Basis*>arena_alloc(arena, sizeof(Basis))
    s.keys = <int64_t*>alloc_doubles(arena, s.reader.capacity)
    s.leverages = alloc_doubles(arena, s.reader.capacity)


cdef void bind_to_model(Scorer* s, const double* y_state, const double* x_state) noexcept nogil:
    """Prepare to score the rows of one solved model, and reset the residual summary."""
    cdef const Form* form = s.form
    cdef Py_ssize_t y = form.predictors + 1, j
    s.y_state, s.x_state, s.rows_used, s.sse, s.min_one_minus_h = y_state, x_state, 0, 0, 1
    s.plan.exponents[0], s.plan.exponents[y] = <int>x_state[WEIGHT_SCALE], <int>y_state[Y_SCALE]
    for j in range(form.predictors):
        s.plan.exponents[j + 1] = <int>x_state[X_SCALES + j]
        s.plan.provisional[j + 1] = y_state[form.slopes + j]
    if form.has_intercept and s.plan.effect_means == NULL:
        s.plan.shifts[y] = dd(y_state[Y_CENTRE], y_state[Y_CENTRE_LO])
        for j in range(form.predictors):
            s.plan.shifts[j + 1] = centre_of(form, x_state, j)
    if form.degree:
        s.plan.basis.exponent = <int>x_state[form.x_scale]
        memcpy(s.plan.basis.nodes, x_state + form.nodes, form.degree * sizeof(Node))


cdef Py_ssize_t demean_block(Scorer* s, FixedEffectMeans means, const Segment* rows,
                             Py_ssize_t start) noexcept nogil:
    """Demean the loaded block by its fixed effects, and return how many singletons it has.

    A singleton, which is the only row of its level, gets the weight 0. The leverage of each other
    row starts as that which the fixed effects give it. Clustered errors need no leverages.
    """
    cdef double* weights = s.reader.block.w
    cdef double scale = fast_ldexp(1, s.plan.exponents[0])
    cdef Py_ssize_t i, singletons = 0
    cdef const double* level
    means.demean(&s.reader, rows, start, s.keys)
    if s.effect_leverages != NULL:
        for i in range(s.reader.rows):
            s.leverages[i] = s.effect_leverages[row_of(rows, start + i)] * scale
    if means.count > 1 or (s.sums_scores and not means.has_singletons):
        return 0
    for i in range(s.reader.rows):
        if weights[i] == 0:
            continue
        level = means.keys[0].table + s.keys[i] * means.width if s.keys[i] >= 0 else NULL
        if level == NULL or level[EFFECT_ROWS] < 2:
            weights[i], singletons = 0, singletons + 1
        else:
            s.leverages[i] = scale / level[EFFECT_WEIGHT]
    return singletons


cdef void weigh_one_copy(Scorer* s, const Segment* rows, Py_ssize_t start) noexcept nogil:
    """Give each repeated row the weight of one of its copies, and count the other copies as used.

    The factor by which the copies together multiply its scores is left in the reader's spare.
    """
    cdef double* weights = s.reader.block.w
    cdef double count
    cdef Py_ssize_t i
    for i in range(s.reader.rows):
        count = s.counts[row_of(rows, start + i)] if weights[i] else 1
        weights[i] /= count
        s.rows_used += <int64_t>count - 1
        s.reader.spare[i] = count if s.sums_scores else sqrt(count)


cdef void apply_loadings(const Block* block, const double* loadings) noexcept nogil:
    """Turn a block's scores into those of the coefficients, in place.

    Coefficient k depends only on the directions from k on, so each can overwrite its own.
    """
    cdef Py_ssize_t size = block.columns - 1, i, j, k
    cdef double* own
    for k in range(size):
        own = block.hi + (k or size) * block.pitch
        for i in range(block.n):
            own[i] *= loadings[k * size + k]
        for j in range(k + 1, size):
            for i in range(block.n):
                own[i] += loadings[k * size + j] * block.hi[j * block.pitch + i]


cdef bint score_block(Scorer* s, const Segment* rows, Py_ssize_t start,
                      Py_ssize_t stop) noexcept nogil:
    """Load a block of rows from `start` on, and turn it into scores.

    Return False if no row is usable. Otherwise the usable rows are those whose weight is not 0.
    """
    cdef Block* block = &s.reader.block
    cdef const double* directions = s.x_state + s.form.directions
    cdef Py_ssize_t kept = load_block(&s.reader, rows, start, stop), i, j
    if block.w == NULL:
        block.w = s.reader.weights
        fill(block.w, s.reader.rows, 1)
    fill(block.w + s.reader.rows, block.n - s.reader.rows, 0)
    fill(s.leverages, block.n, directions[0] * directions[0])
    if kept and s.plan.effect_means != NULL:
        kept -= demean_block(s, <FixedEffectMeans>s.plan.effect_means, rows, start)
    if not kept:
        return False
    form_terms(&s.reader, s.form, &s.plan)
    simd.centre_dd(block, <const double*>s.plan.shifts, s.plan.provisional)
    clear_padding(&s.reader)
    s.rows_used += kept
    if s.counts != NULL:
        weigh_one_copy(s, rows, start)
    s.min_one_minus_h = min(s.min_one_minus_h, simd.score(block, s.y_state + s.form.slopes_lo,
                                                          directions, s.power, s.leverages, &s.sse))
    if s.counts != NULL:
        for j in range(1, block.columns):
            for i in range(s.reader.rows):
                block.hi[j * block.pitch + i] *= s.reader.spare[i]
    if s.loadings != NULL:
        apply_loadings(block, s.loadings)
    return True
