# The score pass: a solved model's rows, a block at a time, as residual times direction.
#
# The directions are orthonormal, so no sum of scores feels an offset or a correlation of columns.
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ..arith.double_double cimport DD, dd, shifted
from ..model.basis cimport Basis
from ..model.gather cimport form_terms
from ..model.key_means cimport KEY_ROWS, KEY_WEIGHT, FixedEffectMeans
from ..model.layout cimport (
    WEIGHT_SCALE, X_SCALES, Y_CENTRE, Y_CENTRE_LO, Y_SCALE, Form, centre_of, fill,
)
from ..read.blocks cimport Segment, carve_reader, clear_padding, load_block
from ..runtime.scratch cimport Arena, carve, carve_doubles
from ..simd.kernels cimport Block, Node, simd


cdef void carve_scorer(Scorer* s, Arena* arena, const Form* form,
                       Py_ssize_t most_rows) noexcept nogil:
    """The arena must hold zeros."""
    cdef Py_ssize_t columns = form.predictors + 2
    s.form, s.plan.effect_means, s.loadings = form, NULL, NULL
    carve_reader(&s.reader, arena, form.stored, form.predictors, most_rows)
    s.plan.exponents = <int*>carve(arena, columns * sizeof(int))
    s.plan.anchors = <DD*>carve_doubles(arena, 2 * columns)
    s.plan.pilot = carve_doubles(arena, columns)
    s.plan.basis = <Basis*>carve(arena, sizeof(Basis))
    s.keys = <int64_t*>carve_doubles(arena, s.reader.capacity)
    s.squares = carve_doubles(arena, s.reader.capacity)


cdef void aim_at_model(Scorer* s, const double* outcome, const double* design) noexcept nogil:
    cdef const Form* form = s.form
    cdef Py_ssize_t y = form.predictors + 1, j
    s.outcome, s.design, s.rows_used, s.sse, s.least_rest = outcome, design, 0, 0, 1
    s.plan.exponents[0], s.plan.exponents[y] = <int>design[WEIGHT_SCALE], <int>outcome[Y_SCALE]
    for j in range(form.predictors):
        s.plan.exponents[j + 1] = <int>design[X_SCALES + j]
        s.plan.pilot[j + 1] = outcome[form.slopes + j]
    if form.has_intercept and s.plan.effect_means == NULL:
        s.plan.anchors[y] = dd(outcome[Y_CENTRE], outcome[Y_CENTRE_LO])
        for j in range(form.predictors):
            s.plan.anchors[j + 1] = centre_of(form, design, j)
    if form.degree:
        s.plan.basis.exponent = <int>design[form.x_scale]
        memcpy(s.plan.basis.nodes, design + form.nodes, form.degree * sizeof(Node))


cdef Py_ssize_t absorb(Scorer* s, FixedEffectMeans means, const Segment* rows,
                       Py_ssize_t start) noexcept nogil:
    """A row that is alone with its key gets the weight 0. Returns how many rows are left."""
    cdef double* weights = s.reader.block.w
    cdef Py_ssize_t i, kept = 0
    means.take_off(&s.reader, rows, start, s.keys)
    for i in range(s.reader.rows):
        if weights[i] == 0 or s.keys[i] < 0 or means.table[s.keys[i], KEY_ROWS] < 2:
            weights[i] = 0
        else:
            s.squares[i] = 1 / shifted(means.table[s.keys[i], KEY_WEIGHT], -s.plan.exponents[0])
            kept += 1
    return kept


cdef void turn_scores(const Block* block, const double* loadings) noexcept nogil:
    """Coefficient k gains from the directions from k on, so each can take its own one's place."""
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
    """False if no row counts. Otherwise those that do are those of non-zero weight."""
    cdef Block* block = &s.reader.block
    cdef const double* directions = s.design + s.form.directions
    cdef Py_ssize_t kept = load_block(&s.reader, rows, start, stop)
    if block.w == NULL:
        block.w = s.reader.weights
        fill(block.w, s.reader.rows, 1)
    fill(block.w + s.reader.rows, block.n - s.reader.rows, 0)
    fill(s.squares, block.n, directions[0] * directions[0])
    if kept and s.plan.effect_means != NULL:
        kept = absorb(s, <FixedEffectMeans>s.plan.effect_means, rows, start)
    if not kept:
        return False
    form_terms(&s.reader, s.form, &s.plan)
    simd.centre(block, <const double*>s.plan.anchors, s.plan.pilot)
    clear_padding(&s.reader)
    s.rows_used += kept
    s.least_rest = min(s.least_rest, simd.score(
        block, s.outcome + s.form.slopes_lo, directions, s.power, s.squares, &s.sse))
    if s.loadings != NULL:
        turn_scores(block, s.loadings)
    return True
