# The rows that all of a stint's windows hold, as one record: whole pieces of older rows, and then
# the stints of its own lap so far. Both are only ever added to.
from libc.math cimport INFINITY, NAN, fabs
from libc.string cimport memcpy, memset

from ..arith.double_double cimport DD, dd, dd_add, dd_mul, two_sum
from ..arith.moments cimport Margin, Moments, is_constant, margins_of, products_of, triangle
from ..line.block cimport block_moments
from ..model.fading cimport DecayWeights, age_record, append_part
from ..model.gather cimport carve_gatherer, gather
from ..model.layout cimport Form
from ..model.merging cimport carve_merger, copy_record, merge_part
from ..read.blocks cimport BlockReader, Segment, load_block, scale_by_factors, stretch_of
from ..read.columns cimport DWARFING, ColumnView, anchor_of
from ..read.rows cimport BUFFERS_PER_ROW, Reader, aim_ahead, init_reader
from ..read.staging cimport stage_rows
from ..runtime.jobs cimport was_stopped
from ..runtime.scratch cimport Arena, carve, carve_doubles
from ..simd.kernels cimport (
    FR_MIDDLE_ANCHORS, FR_MIDDLE_FACTORS, FR_MIDDLE_FAULTS, FR_MIDDLE_N, FR_MIDDLE_SQUARES,
    FR_MOST_LANES, Rows, Staged, fr_fault_of, fr_is_tame,
)
from .stints cimport MOST_WINDOWS, Stint, Walk, age_between

cdef enum:
    EXACT_PRODUCTS = 1 << 15


cdef void carve_middles(Middles* m, Arena* arena, const Form* form, Py_ssize_t most_rows,
                        void* job) noexcept nogil:
    """All but `ruler`, `stage`, `rows` and `older`. The arena must hold zeros."""
    carve_gatherer(&m.gatherer, arena, form, most_rows, job)
    m.gatherer.is_partial, m.gatherer.exact_products = True, EXACT_PRODUCTS
    carve_merger(&m.merger, arena, form)
    m.newer, m.row_flags, m.steady_rows = <Moments*>carve(arena, m.merger.size), 0, 0
    cdef double* memory = carve_doubles(arena, BUFFERS_PER_ROW * MOST_WINDOWS)
    if memory != NULL:
        init_reader(&m.line_reader, memory, MOST_WINDOWS)


cdef double* own_copy(const double* values, Py_ssize_t n, double* out) noexcept nogil:
    return <double*>memcpy(out, values, n * sizeof(double))


cdef bint has_low_halves(const double* hi, const double* lo, Py_ssize_t n) noexcept nogil:
    cdef bint has_lo = False, is_dwarfed = False
    cdef Py_ssize_t i
    for i in range(n):
        has_lo |= lo[i] != 0
        is_dwarfed |= DWARFING < fabs(hi[i]) < INFINITY
    return has_lo and not is_dwarfed


cdef void gather_line(Middles* m, const Segment* piece, Py_ssize_t at) noexcept nogil:
    """As `gather`, by the tuned sweep, for rows that are staged there."""
    cdef const Staged* staged = &m.stage.buffers
    cdef Reader* reader = &m.line_reader
    cdef Rows* rows = &reader.rows
    cdef Py_ssize_t n = piece.count, y_at = at + staged.pitch
    cdef const ColumnView* views = m.gatherer.reader.views
    cdef Moments none
    cdef int k
    rows[0] = Rows(staged.hi + at, staged.hi + y_at, <double*>piece.factors, NULL, NULL, NULL, n)
    if m.stage.is_weighted:
        rows.w = own_copy(m.stage.weights + at, n, reader.buffers.w)
        if piece.factors != NULL:
            scale_by_factors(rows.w, piece.factors, 1, n)
    if m.stage.has_lo and has_low_halves(rows.x, staged.lo + at, n):
        rows.x = own_copy(rows.x, n, reader.buffers.x)
        rows.x_lo = own_copy(staged.lo + at, n, reader.buffers.x_lo)
    if m.stage.has_lo and has_low_halves(rows.y, staged.lo + y_at, n):
        rows.y = own_copy(rows.y, n, reader.buffers.y)
        rows.y_lo = own_copy(staged.lo + y_at, n, reader.buffers.y_lo)
    for k in range(3):
        aim_ahead(&reader.ahead, k, &views[(k + 1) % 3 or not m.stage.is_weighted], piece.start, n,
                  False)
    reader.x_origin, reader.y_origin, reader.has_masks = dd(0, 0), dd(0, 0), True
    reader.expects_gaps, reader.forecast.blocks, none.n = (
        rows.x_lo != NULL or rows.y_lo != NULL), 0, 0
    block_moments(reader, &none, m.gatherer.record)


cdef const Moments* record_of(Middles* m, const Segment* piece, Py_ssize_t at,
                              bint is_staged) noexcept nogil:
    if m.merger.form.predictors > 1 or m.merger.form.degree:
        gather(&m.gatherer, piece)
    else:
        if not is_staged:
            stage_rows(m.stage, &m.gatherer.reader, piece, at)
        gather_line(m, piece, at)
    m.row_flags |= m.gatherer.record.row_flags
    return m.gatherer.record


cdef inline Moments* older_from(const Middles* m, Py_ssize_t piece) noexcept nogil:
    return <Moments*>(m.older + piece * m.merger.size)


cdef void reach_stint(Middles* m, const Walk* walk, const Stint* stint) noexcept nogil:
    """Makes `newer` that of this stint."""
    if stint.first == walk.lap_first:
        copy_record(&m.merger, NULL, m.newer)
        memset(&m.fade, 0, sizeof(DecayWeights))
    elif walk.ruler.halflife:
        age_record(m.merger.form, m.newer, &m.fade, age_between(walk.ruler, m.latest, stint.first))
    m.latest = stint.first


cdef void find_middle(Middles* m, const Walk* walk, const Stint* stint, Py_ssize_t at,
                      Moments* middle) noexcept nogil:
    """The stage must be free from `at` on."""
    cdef Py_ssize_t k = walk.pieces - 1, first
    cdef Segment piece
    while m.older_lap != walk.lap_first and k > stint.piece:
        if was_stopped(m.gatherer.job):
            copy_record(&m.merger, NULL, middle)
            return
        first = walk.oldest + k * walk.piece_rows
        piece = stretch_of(m.rows, first, min(walk.piece_rows, walk.lap_first - first))
        copy_record(&m.merger, record_of(m, &piece, at, False), older_from(m, k))
        if k + 1 < walk.pieces:
            merge_part(&m.merger, older_from(m, k), older_from(m, k + 1))
        k -= 1
    m.older_lap = walk.lap_first
    copy_record(&m.merger, m.newer, middle)
    if stint.piece + 1 < walk.pieces:
        merge_part(&m.merger, middle, older_from(m, stint.piece + 1))


cdef DecayWeights fade_of(Middles* m, const Segment* piece, Py_ssize_t used) noexcept nogil:
    """Of those of its rows that were `used`."""
    cdef BlockReader* reader = &m.gatherer.reader
    cdef bint has_gaps = used < piece.count, is_steady = m.ruler.factors != NULL and not has_gaps
    cdef double total = 0, squares = 0, factor
    cdef Py_ssize_t start = 0, i
    if is_steady and m.steady_rows == used:
        return m.steady
    for i in range(piece.count):
        if has_gaps and (i == 0 or i - start == reader.capacity):
            start = i
            load_block(reader, piece, start, piece.count)
        factor = 0 if has_gaps and reader.weights[i - start] == 0 else piece.factors[i]
        total, squares = total + factor, squares + factor * factor
    cdef DecayWeights fade = DecayWeights(dd(total, 0), dd(squares, 0), 0, 0)
    if is_steady:
        m.steady, m.steady_rows = fade, used
    return fade


cdef void pass_stint(Middles* m, const Stint* stint, Py_ssize_t at, bint is_staged) noexcept nogil:
    """Adds its rows to `newer`. Their place on the stage, where any factors are, is `at`."""
    cdef Segment piece = stretch_of(m.rows, stint.first, stint.count)
    cdef DecayWeights fade
    if m.merger.form.decays:
        piece.factors = m.stage.buffers.factors + at
    cdef const Moments* record = record_of(m, &piece, at, is_staged)
    if piece.factors == NULL:
        merge_part(&m.merger, m.newer, record)
    else:
        fade = fade_of(m, &piece, record.n)
        append_part(&m.merger, m.newer, &m.fade, record, &fade)


cdef inline void set_pair(double* fields, Py_ssize_t k, DD value) noexcept nogil:
    fields[(FR_MIDDLE_ANCHORS + 2 * k) * FR_MOST_LANES] = value.hi
    fields[(FR_MIDDLE_ANCHORS + 2 * k + 1) * FR_MOST_LANES] = value.lo


cdef void set_middle(const Middles* m, const Moments* middle, const DecayWeights* fade,
                     double* fields) noexcept nogil:
    """As the kernel's first lane takes it. One that is not tame has NaN for its sums."""
    cdef const Form* form = m.merger.form
    cdef Py_ssize_t size = form.predictors + 1, i, j
    cdef const DD* products = products_of(middle, size)
    cdef const Margin* margin
    cdef DD* steps = m.merger.gaps
    cdef DD anchor, total, weight = middle.weight
    if middle.weight_exponent or fade.exponent or fade.lift or not fr_is_tame(weight.hi):
        weight.hi = NAN
    for i in range(size):
        margin = &margins_of(middle)[i]
        if margin.exponent or not (fr_is_tame(fabs(margin.base) + 1) and (
                2.0 ** -470 < products[triangle(i) + i].hi < 2.0 ** 400
                or is_constant(margin) and fr_is_tame(margin.base))):
            weight.hi = NAN
    fields[FR_MIDDLE_N * FR_MOST_LANES] = <double>middle.n
    fields[FR_MIDDLE_FAULTS * FR_MOST_LANES] = fr_fault_of(middle.row_flags, form.omits_missing)
    fields[FR_MIDDLE_FACTORS * FR_MOST_LANES] = fade.total.hi
    fields[FR_MIDDLE_SQUARES * FR_MOST_LANES] = fade.squares.hi
    set_pair(fields, size, weight)
    for i in range(size):
        margin = &margins_of(middle)[i]
        anchor = anchor_of(margin, &m.gatherer.reader.views[i + 1], form.has_intercept)
        steps[i] = dd_add(two_sum(margin.base - anchor.hi, -anchor.lo), margin.rest)
        total = dd_mul(weight, steps[i])
        set_pair(fields, i, anchor)
        set_pair(fields, size + triangle(i + 1), total)
        for j in range(i + 1):
            set_pair(fields, size + triangle(i + 1) + j + 1,
                     dd_add(products[triangle(i) + j], dd_mul(total, steps[j])))
