# The shared interior of a batch of windows: the moments of the rows that all of them hold.
#
# An interior is some whole chunks of older rows, and then the earlier batches of its own van Herk
# block. Both parts are only ever added to, so no row is subtracted. window_bounds.pyx defines
# blocks, chunks and batches.
from libc.math cimport INFINITY, NAN, fabs
from libc.string cimport memcpy, memset

from ..arith.double_double cimport DD, dd, dd_add, dd_less, dd_mul, dd_times, two_sum
from ..arith.moments cimport (
    Marginal, Moments, is_constant, marginals_of, mean_of, products_of, set_mean, triangle,
)
from ..line.block cimport block_moments
from ..model.aggregate cimport aggregate, alloc_aggregator, basis_of
from ..model.basis cimport Basis, has_negligible_node_weight, rebase
from ..model.decay cimport DecayWeights, age_moments, merge_later_part
from ..model.layout cimport Form
from ..model.merging cimport alloc_merger, copy_moments, merge_part
from ..read.blocks cimport BlockReader, Segment, load_block, row_range, scale_by_factors
from ..read.columns cimport DOMINANT_VALUE, ColumnView, shift_for
from ..read.rows cimport BUFFERS_PER_ROW, Reader, init_reader, plan_prefetch
from ..read.staging cimport stage_rows
from ..runtime.jobs cimport was_stopped
from ..runtime.scratch cimport Arena, alloc_doubles, arena_alloc
from ..simd.kernels cimport (
    FR_INTERIOR_FACTORS, FR_INTERIOR_FAULTS, FR_INTERIOR_N, FR_INTERIOR_SHIFTS, FR_INTERIOR_SQUARES,
    FR_MAX_LANES, Node, Rows, Staged, fr_fault_of, fr_in_safe_range,
)
from .window_bounds cimport MAX_WINDOWS, WindowBatch, WindowCursor, age_between

cdef enum:
    MAX_DD_PRODUCTS = 1 << 15


cdef double MIN_SQUARES = 2.0 ** -470  # a smaller sum of squares may underflow in the kernel


cdef void alloc_interiors(Interiors* m, Arena* arena, const Form* form, Py_ssize_t max_rows,
                          void* job) noexcept nogil:
    """Allocate the state from an arena, which must hold zeros.

    The caller must also set `frame`, `stage`, `rows` and `older`.
    """
    alloc_aggregator(&m.aggregator, arena, form, max_rows, job)
    m.aggregator.is_partial, m.aggregator.max_dd_products = True, MAX_DD_PRODUCTS
    alloc_merger(&m.merger, arena, form)
    m.newer, m.row_flags, m.steady_rows = <Moments*>arena_alloc(arena, m.merger.size), 0, 0
    cdef double* memory = alloc_doubles(arena, BUFFERS_PER_ROW * MAX_WINDOWS)
    if memory != NULL:
        init_reader(&m.line_reader, memory, MAX_WINDOWS)


cdef double* own_copy(const double* values, Py_ssize_t n, double* out) noexcept nogil:
    """Copy n values to `out`, and return it."""
    return <double*>memcpy(out, values, n * sizeof(double))


cdef bint has_low_halves(const double* hi, const double* lo, Py_ssize_t n) noexcept nogil:
    """Return whether n values have low halves, and none so large as to make them negligible."""
    cdef bint has_lo = False, has_dominant_value = False
    cdef Py_ssize_t i
    for i in range(n):
        has_lo |= lo[i] != 0
        has_dominant_value |= DOMINANT_VALUE < fabs(hi[i]) < INFINITY
    return has_lo and not has_dominant_value


cdef void aggregate_line(Interiors* m, const Segment* chunk, Py_ssize_t at) noexcept nogil:
    """Do as `aggregate` does, by a line's tuned sweep, for rows that are staged from `at` on."""
    cdef const Staged* staged = &m.stage.buffers
    cdef Reader* reader = &m.line_reader
    cdef Rows* rows = &reader.rows
    cdef Py_ssize_t n = chunk.count, y_at = at + staged.pitch
    cdef const ColumnView* views = m.aggregator.reader.views
    cdef Moments none
    cdef int k
    rows[0] = Rows(staged.hi + at, staged.hi + y_at, <double*>chunk.factors, NULL, NULL, NULL, n)
    if m.stage.is_weighted:
        rows.w = own_copy(m.stage.weights + at, n, reader.buffers.w)
        if chunk.factors != NULL:
            scale_by_factors(rows.w, chunk.factors, 1, n)
    if m.stage.has_lo and has_low_halves(rows.x, staged.lo + at, n):
        rows.x = own_copy(rows.x, n, reader.buffers.x)
        rows.x_lo = own_copy(staged.lo + at, n, reader.buffers.x_lo)
    if m.stage.has_lo and has_low_halves(rows.y, staged.lo + y_at, n):
        rows.y = own_copy(rows.y, n, reader.buffers.y)
        rows.y_lo = own_copy(staged.lo + y_at, n, reader.buffers.y_lo)
    for k in range(3):
        plan_prefetch(&reader.ahead, k, &views[(k + 1) % 3 or not m.stage.is_weighted], chunk.start,
                      n, False)
    reader.x_origin, reader.y_origin, reader.has_masks = dd(0, 0), dd(0, 0), True
    reader.expects_missing = (rows.x_lo != NULL or rows.y_lo != NULL)
    reader.forecast.blocks = 0
    none.n = 0
    block_moments(reader, &none, m.aggregator.moments)


cdef const Moments* chunk_moments(Interiors* m, const Segment* chunk, Py_ssize_t at,
                                  bint is_staged) noexcept nogil:
    """Return the moments of a range of rows, which stay valid until the next call.

    A line's rows are first staged at `at`, unless they are there already.
    """
    if m.merger.form.predictors > 1 or m.merger.form.degree:
        aggregate(&m.aggregator, chunk)
    else:
        if not is_staged:
            stage_rows(m.stage, &m.aggregator.reader, chunk, at)
        aggregate_line(m, chunk, at)
    m.row_flags |= m.aggregator.moments.row_flags
    return m.aggregator.moments


cdef inline Moments* older_from(const Interiors* m, Py_ssize_t chunk) noexcept nogil:
    """Return the moments of the older chunks from this one on."""
    return <Moments*>(m.older + chunk * m.merger.size)


cdef void advance_interior(Interiors* m, Py_ssize_t row, bint starts_block) noexcept nogil:
    """Age `newer` to `row`, the first of a batch, or empty it if that batch starts a block."""
    if starts_block:
        copy_moments(&m.merger, NULL, m.newer)
        memset(&m.decay, 0, sizeof(DecayWeights))
    elif m.frame.halflife:
        age_moments(m.merger.form, m.newer, &m.decay, age_between(m.frame, m.latest, row))
    m.latest = row


cdef void find_interior(Interiors* m, const WindowCursor* cursor, const WindowBatch* batch,
                        Py_ssize_t at, Moments* interior) noexcept nogil:
    """Write the moments of a batch's interior. The stage must be free from `at` on."""
    cdef Py_ssize_t k = cursor.chunks - 1, first
    cdef Segment chunk
    while m.older_block != cursor.block_first and k > batch.chunk:
        if was_stopped(m.aggregator.job):
            copy_moments(&m.merger, NULL, interior)
            return
        first = cursor.oldest + k * cursor.chunk_rows
        chunk = row_range(m.rows, first, min(cursor.chunk_rows, cursor.block_first - first))
        copy_moments(&m.merger, chunk_moments(m, &chunk, at, False), older_from(m, k))
        if k + 1 < cursor.chunks:
            merge_part(&m.merger, older_from(m, k), older_from(m, k + 1))
        k -= 1
    m.older_block = cursor.block_first
    copy_moments(&m.merger, m.newer, interior)
    if batch.chunk + 1 < cursor.chunks:
        merge_part(&m.merger, interior, older_from(m, batch.chunk + 1))


cdef DecayWeights chunk_decay(Interiors* m, const Segment* chunk, Py_ssize_t used) noexcept nogil:
    """Return the sums of the decay factors of a range's usable rows, of which there are `used`."""
    cdef BlockReader* reader = &m.aggregator.reader
    cdef bint has_missing = used < chunk.count
    cdef bint is_steady = m.frame.factors != NULL and not has_missing
    cdef double total = 0, squares = 0, factor
    cdef Py_ssize_t start = 0, i
    if is_steady and m.steady_rows == used:
        return m.steady
    for i in range(chunk.count):
        if has_missing and (i == 0 or i - start == reader.capacity):
            start = i
            load_block(reader, chunk, start, chunk.count)
        factor = 0 if has_missing and reader.weights[i - start] == 0 else chunk.factors[i]
        total, squares = total + factor, squares + factor * factor
    cdef DecayWeights decay = DecayWeights(dd(total, 0), dd(squares, 0), 0, 0)
    if is_steady:
        m.steady, m.steady_rows = decay, used
    return decay


cdef const Moments* batch_moments(Interiors* m, const WindowBatch* batch, Py_ssize_t at,
                                  bint is_staged, DecayWeights* decay) noexcept nogil:
    """Return the moments of a batch's own rows and, if they decay, write their `decay`.

    `at` is their position on the stage, which also holds any decay factors.
    """
    cdef Segment chunk = row_range(m.rows, batch.first, batch.count)
    if m.merger.form.decays:
        chunk.factors = m.stage.buffers.factors + at
    cdef const Moments* moments = chunk_moments(m, &chunk, at, is_staged)
    if m.merger.form.decays:
        decay[0] = chunk_decay(m, &chunk, moments.n)
    return moments


cdef void merge_into_interior(Interiors* m, const Moments* moments,
                              const DecayWeights* decay) noexcept nogil:
    """Merge what `batch_moments` gave into `newer`, for the batches that follow."""
    if m.merger.form.decays:
        merge_later_part(&m.merger, m.newer, &m.decay, moments, decay)
    else:
        merge_part(&m.merger, m.newer, moments)


cdef void add_batch_to_interior(Interiors* m, const WindowBatch* batch, Py_ssize_t at,
                                bint is_staged) noexcept nogil:
    """Sum a batch's own rows, and merge them into `newer`."""
    cdef DecayWeights decay
    merge_into_interior(m, batch_moments(m, batch, at, is_staged, &decay), &decay)


cdef inline void set_pair(double* fields, Py_ssize_t k, DD value) noexcept nogil:
    """Store double-double k of an interior's shifts and sums, in the first lane of `fields`."""
    fields[(FR_INTERIOR_SHIFTS + 2 * k) * FR_MAX_LANES] = value.hi
    fields[(FR_INTERIOR_SHIFTS + 2 * k + 1) * FR_MAX_LANES] = value.lo


cdef bint to_powers(const Interiors* m, Moments* interior, DD* node) noexcept nogil:
    """Restate a polynomial's moments in powers of x - node, and choose that node near x's mean.

    Return False if the kernel cannot use them.
    """
    cdef const Form* form = m.merger.form
    cdef const Basis* old = basis_of(form, interior)
    cdef Basis powers
    cdef Marginal of_x
    cdef int k
    set_mean(&of_x, 0, dd_add(dd(old.nodes[0].hi, old.nodes[0].lo), dd_times(
        mean_of(marginals_of(interior)), 1 / old.nodes[0].scale)))
    node[0] = shift_for(&of_x, &m.aggregator.reader.views[1], form.has_intercept)
    powers.exponent, powers.rank = 0, form.degree
    for k in range(form.degree):
        powers.nodes[k] = Node(node.hi, node.lo, 1)
    rebase(interior, old, dd(1, 0), &powers, form.degree)
    return not (
        old.exponent or not fr_in_safe_range(fabs(node.hi) + 1)
        or old.rank == form.degree and has_negligible_node_weight(old, form.degree)
        or dd_less(old.low, old.high) and products_of(interior, form.degree + 1).hi < MIN_SQUARES)


cdef void set_interior(const Interiors* m, const Moments* interior, const DecayWeights* decay,
                       double* fields) noexcept nogil:
    """Write an interior to the first lane of `fields`, in the layout that the kernel expects.

    One that is outside the safe range gets NaN for its sums, so that its windows are retried.
    """
    cdef const Form* form = m.merger.form
    cdef Py_ssize_t size = form.predictors + 1, i, j
    cdef const Marginal* marginal
    cdef DD* steps = m.merger.deltas
    cdef DD shift, total, weight = interior.weight, node = dd(0, 0)
    if form.degree and interior.n:
        interior = copy_moments(&m.merger, interior, m.merger.spare)
        if not to_powers(m, m.merger.spare, &node):
            weight.hi = NAN
    cdef const DD* products = products_of(interior, size)
    if interior.weight_exponent or decay.exponent or decay.lift or not fr_in_safe_range(weight.hi):
        weight.hi = NAN
    for i in range(size):
        marginal = &marginals_of(interior)[i]
        # The kernel checks the range of a polynomial's powers itself.
        if marginal.exponent or i >= form.degree and not (
                fr_in_safe_range(fabs(marginal.base) + 1)
                and (MIN_SQUARES < products[triangle(i) + i].hi < 2.0 ** 400
                     or is_constant(marginal) and fr_in_safe_range(marginal.base))):
            weight.hi = NAN
    fields[FR_INTERIOR_N * FR_MAX_LANES] = <double>interior.n
    fields[FR_INTERIOR_FAULTS * FR_MAX_LANES] = fr_fault_of(interior.row_flags, form.omits_missing)
    fields[FR_INTERIOR_FACTORS * FR_MAX_LANES] = decay.total.hi
    fields[FR_INTERIOR_SQUARES * FR_MAX_LANES] = decay.squares.hi
    set_pair(fields, size, weight)
    for i in range(size):
        marginal, shift = &marginals_of(interior)[i], dd(0, 0)
        if i >= form.degree:
            shift = shift_for(marginal, &m.aggregator.reader.views[2 if form.degree else i + 1],
                              form.has_intercept)
        steps[i] = dd_add(two_sum(marginal.base - shift.hi, -shift.lo), marginal.rest)
        total = dd_mul(weight, steps[i])
        set_pair(fields, i, node if i < form.degree else shift)
        set_pair(fields, size + triangle(i + 1), total)
        for j in range(i + 1):
            set_pair(fields, size + triangle(i + 1) + j + 1,
                     dd_add(products[triangle(i) + j], dd_mul(total, steps[j])))
