# Summing a segment's rows into moments. This is the general path, which every model can take.
#
# A Plan says what to subtract from the rows, and whether to sum in float64 or in double-double. The
# sums of a pass show whether its plan was good enough. If not, the plan is improved and the pass is
# repeated. A long segment tries its plan on a sample of its rows first.
from libc.math cimport INFINITY, fabs, frexp, ldexp, rint, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from ..arith.double_double cimport (
    DD, NEGLIGIBLE, dd, dd_add, dd_div, dd_mul, dd_sub, dd_times, fast_ldexp, two_sum,
)
from ..arith.moments cimport (
    Marginal, Moments, marginals_of, mean_of, moments_bytes, products_of, set_mean_from_offset,
    triangle, widen_range,
)
from ..arith.scaling cimport UNSCALED_HIGH, UNSCALED_LOW, scaled_down, scaling_exponent
from ..read.blocks cimport (
    BlockReader, Segment, alloc_reader, block_column_of, clear_padding, every, load_block,
    must_stop, padded_columns,
)
from ..read.columns cimport shift_for
from ..read.key_indexer cimport MAX_BLOCK_ROWS
from ..runtime.jobs cimport was_stopped
from ..runtime.scratch cimport Arena, alloc_doubles, arena_alloc
from ..simd.kernels cimport Block, simd
from .basis cimport choose_basis, has_negligible_node_weight
from .fixed_effects cimport FixedEffectMeans
from .layout cimport Form, fill
from .ldl cimport (
    MAX_FLOAT64_VIF, alloc_ldl, drop_noise, factorise, ldl_diagonal, ldl_entry, max_vif,
)

# Beyond this variance inflation factor, a basis that was chosen from a sample is chosen again from
# every row.
cdef double MAX_SAMPLED_BASIS_VIF = 1e8


cdef enum:
    MAX_PASSES = 24  # one is usual, after the sample; only extreme weights need over four
    # With so many predictors, to sum only y's products again costs less than to try a sample first.
    WIDE_MODEL = 256
    BASIS_SAMPLE = 16384  # the least rows in a sample from which a polynomial's basis is chosen


cdef void alloc_sums(CrossSums* sums, Arena* arena, const Form* form) noexcept nogil:
    """Allocate a model's raw sums from an arena."""
    cdef Py_ssize_t padded = padded_columns(form.predictors)
    sums.counts = <int64_t*>alloc_doubles(arena, 2)
    sums.ranges = <DD*>alloc_doubles(arena, 4 * (form.stored + 2))
    sums.hi, sums.lo = alloc_doubles(arena, padded * padded), alloc_doubles(arena, padded * padded)


cdef void alloc_aggregator(Aggregator* agg, Arena* arena, const Form* form, Py_ssize_t max_rows,
                           void* job) noexcept nogil:
    """Allocate an aggregator's buffers from an arena, which must hold zeros."""
    cdef Py_ssize_t columns = form.predictors + 2
    agg.form, agg.job, agg.plan.effect_means = form, job, NULL
    alloc_reader(&agg.reader, arena, form.stored, form.predictors, max_rows)
    agg.plan.exponents = <int*>arena_alloc(arena, columns * sizeof(int))
    agg.plan.shifts = <DD*>alloc_doubles(arena, 2 * columns)
    agg.plan.provisional = alloc_doubles(arena, columns)
    agg.moments = <Moments*>arena_alloc(arena, model_moments_bytes(form))
    agg.plan.basis = basis_of(form, agg.moments) if form.degree and agg.moments != NULL else NULL
    alloc_sums(&agg.sums, arena, form)
    alloc_ldl(&agg.ldl, arena, columns - 1)
    agg.ldl.allows_float64 = True


cdef inline Py_ssize_t first_row_summed(const BlockReader* reader) noexcept nogil:
    """Return the first row of the triangle of products that the current pass sums."""
    return reader.block.columns - 1 if reader.block.only_y else 0


cdef void clear_sums(CrossSums* sums, const BlockReader* reader) noexcept nogil:
    """Reset the sums, counts and ranges to those of no rows."""
    cdef Py_ssize_t first = first_row_summed(reader), j
    cdef size_t used = (reader.block.columns + 2 - first) * reader.padded * sizeof(double)
    memset(sums.hi + first * reader.padded, 0, used)
    memset(sums.lo + first * reader.padded, 0, used)
    sums.counts[0] = sums.counts[1] = 0
    for j in range(reader.view_count):
        sums.ranges[2 * j], sums.ranges[2 * j + 1] = dd(INFINITY, 0), dd(-INFINITY, 0)


cdef void note_ranges(CrossSums* sums, const BlockReader* reader) noexcept nogil:
    """Widen each view's range to include the block that was just loaded."""
    cdef const Block* block = &reader.block
    cdef Py_ssize_t i, j, at
    cdef DD* ends
    cdef DD value
    for j in range(reader.view_count):
        ends, at = &sums.ranges[2 * j], block_column_of(reader, j)
        if j == 0 or not block.has_lo[at]:
            widen_range(ends, ends + 1, dd(reader.extents[2 * j], 0),
                        dd(reader.extents[2 * j + 1], 0))
        elif reader.extents[2 * j] <= ends[0].hi or ends[1].hi <= reader.extents[2 * j + 1]:
            for i in range(at * block.pitch, at * block.pitch + reader.rows):
                value = dd(block.hi[i], block.lo[i])
                widen_range(ends, ends + 1, value, value)


cdef void form_terms(BlockReader* reader, const Form* form, const Plan* plan) noexcept nogil:
    """Turn the block's columns into the model's terms, by scaling and any polynomial basis."""
    cdef Block* block = &reader.block
    cdef Py_ssize_t j, at
    cdef int exponent
    scaled_down(block.w, block.n if block.w != NULL else 0, plan.exponents[0], block.w)
    for j in range(1, reader.view_count):
        at = block_column_of(reader, j)
        exponent = plan.basis.exponent if form.degree and j == 1 else plan.exponents[at]
        at *= block.pitch
        scaled_down(block.hi + at, block.n, exponent, block.hi + at)
        scaled_down(block.lo + at, block.n, exponent, block.lo + at)
    if form.degree:
        simd.powers(block, plan.basis.nodes, form.degree)


cdef inline void demean_block(BlockReader* reader, const Plan* plan, const Segment* rows,
                              Py_ssize_t start) noexcept nogil:
    """Subtract the fixed effects' means from the block's rows, if the plan has any."""
    cdef int64_t[MAX_BLOCK_ROWS] keys
    if plan.effect_means != NULL:
        (<FixedEffectMeans>plan.effect_means).demean(reader, rows, start, keys)


cdef void sum_rows(BlockReader* reader, const Form* form, const Plan* plan, const Segment* rows,
                   Py_ssize_t start, Py_ssize_t stop, CrossSums* sums, void* job) noexcept nogil:
    """Write the raw sums of the segment's rows from `start` up to `stop`, as the plan says."""
    cdef Py_ssize_t kept, first = start
    reader.row_flags, reader.block.use_dd, reader.block.only_y = 0, plan.use_dd, plan.only_y
    clear_sums(sums, reader)
    while start < stop and not must_stop(reader, start - first, job):
        kept = load_block(reader, rows, start, stop)
        start += reader.rows
        if kept:
            sums.counts[0] += kept
            note_ranges(sums, reader)
            demean_block(reader, plan, rows, start - reader.rows)
            form_terms(reader, form, plan)
            simd.centre_dd(&reader.block, <const double*>plan.shifts, plan.provisional)
            clear_padding(reader)
            simd.cross(&reader.block, reader.spare, sums.hi, sums.lo, reader.padded)
    sums.counts[1] = reader.row_flags


cdef void add_sums(CrossSums* total, const CrossSums* part,
                   const BlockReader* reader) noexcept nogil:
    """Add one task's raw sums to the total. Both must follow the same plan."""
    cdef Py_ssize_t i, at
    cdef DD value
    total.counts[0] += part.counts[0]
    total.counts[1] |= part.counts[1]
    for i in range(0, 2 * reader.view_count, 2):
        widen_range(&total.ranges[i], &total.ranges[i + 1], part.ranges[i], part.ranges[i + 1])
    for i in range(first_row_summed(reader), reader.block.columns):
        for at in range(i * reader.padded, i * reader.padded + i + 1):
            value = dd_add(dd(total.hi[at], total.lo[at]), dd(part.hi[at], part.lo[at]))
            total.hi[at], total.lo[at] = value.hi, value.lo


cdef inline DD sum_at(const Aggregator* agg, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """Return the raw sum of the products of block columns i and j, where i >= j."""
    return dd(agg.sums.hi[i * agg.reader.padded + j], agg.sums.lo[i * agg.reader.padded + j])


cdef inline void reset_shifts(Aggregator* agg) noexcept nogil:
    """Set the plan's shifts and its provisional fit to zero."""
    memset(agg.plan.shifts, 0, agg.reader.block.columns * sizeof(DD))
    memset(agg.plan.provisional, 0, agg.reader.block.columns * sizeof(double))
    agg.plan.only_y = False


cdef bint set_ranges(Aggregator* agg) noexcept nogil:
    """Copy the ranges into the moments, and return True if they show that a column needs rescaling.

    The plan then gets new exponents, and loses its shifts and its provisional fit.
    """
    cdef bint needs_rescaling = False
    cdef Py_ssize_t j, index
    cdef Marginal* marginal
    cdef double size
    cdef DD low, high
    for j in range(agg.reader.view_count):
        low, high = agg.sums.ranges[2 * j], agg.sums.ranges[2 * j + 1]
        index, size = block_column_of(&agg.reader, j), max(-low.hi, high.hi)
        if j == 1 and agg.form.degree:
            agg.plan.basis.low, agg.plan.basis.high = low, high
            continue
        if size and not UNSCALED_LOW <= fast_ldexp(size,
                                                   -agg.plan.exponents[index]) <= UNSCALED_HIGH:
            agg.plan.exponents[index], needs_rescaling = scaling_exponent(size), True
        if j:
            marginal = &marginals_of(agg.moments)[index - 1]
            marginal.low, marginal.high, marginal.exponent = low, high, agg.plan.exponents[index]
    if needs_rescaling:
        reset_shifts(agg)
    return needs_rescaling


cdef void centre_products(Aggregator* agg) noexcept nogil:
    """Compute the means and centred products, adding back what the plan subtracted."""
    cdef Py_ssize_t y = agg.form.predictors, i, j
    cdef DD* products = products_of(agg.moments, y + 1)
    cdef const double* provisional = agg.plan.provisional + 1
    cdef DD weight = sum_at(agg, 0, 0), offset, dy = dd(0, 0), sxe, sxy
    cdef bint is_sloped = False
    agg.moments.weight, agg.moments.weight_exponent = weight, agg.plan.exponents[0]
    for i in range(y + 1):
        offset = dd_div(sum_at(agg, i + 1, 0), weight)
        for j in range(i + 1):
            products[triangle(i) + j] = dd_sub(sum_at(agg, i + 1, j + 1),
                                               dd_mul(offset, sum_at(agg, j + 1, 0)))
        set_mean_from_offset(&marginals_of(agg.moments)[i], agg.plan.shifts[i + 1], 0,
                             dd_add(offset, dy) if i == y else offset)
        dy = dd_add(dy, dd_times(offset, provisional[i]))
        is_sloped |= provisional[i] != 0
    if is_sloped:
        for i in range(y):  # y = e + provisional . x, where e is what was summed
            sxe = sxy = products[triangle(y) + i]
            for j in range(y):
                sxy = dd_add(sxy,
                             dd_times(products[triangle(max(i, j)) + min(i, j)], provisional[j]))
            products[triangle(y) + i] = sxy
            products[triangle(y) + y] = dd_add(products[triangle(y) + y],
                                               dd_times(dd_add(sxy, sxe), provisional[i]))


cdef bint provisional_is_close(const Aggregator* agg, double vif) noexcept nogil:
    """Return whether the provisional fit was close enough to the final one for float64 sums.

    The sse loses the digits by which y's summed squares exceed it. The rounding of the sums reaches
    the estimates in proportion to the variance inflation factor, times the square root of the sum
    of squares that the provisional fit left to explain.
    """
    cdef Py_ssize_t y = agg.form.predictors
    cdef double squares = sum_at(agg, y + 1, y + 1).hi, total = sum_at(agg, y + 1, 0).hi
    cdef double sse = ldl_diagonal(&agg.ldl, y)
    cdef double syy = products_of(agg.moments, y + 1)[triangle(y) + y].hi
    cdef double unexplained = squares - total * (total / sum_at(agg, 0, 0).hi) - sse
    # The last term allows for the rounding of the provisional slopes, which no pass can remove.
    return (squares <= 16 * sse + NEGLIGIBLE * syy
            and vif * vif * unexplained <= min(y / 8.0, 4.0) * sse + 1e-24 * syy)


cdef double coarse_shift(double shift, double variance) noexcept nogil:
    """Round a column's shift to a multiple of the power of two just below its standard deviation.

    The float64 sums of indicator columns are then exact, and so show any dependence exactly.
    """
    cdef int exponent
    if not variance > 0:
        return shift
    frexp(sqrt(variance), &exponent)
    return ldexp(rint(ldexp(shift, 1 - exponent)), exponent - 1)


cdef bint improve_plan(Aggregator* agg) noexcept nogil:
    """Set better shifts, provisional slopes and precision.

    Return True if the last pass was accurate.
    """
    cdef Plan* plan = &agg.plan
    cdef Py_ssize_t y = agg.form.predictors, j
    cdef const DD* products = products_of(agg.moments, y + 1)
    cdef const Marginal* marginals = marginals_of(agg.moments)
    cdef bint accurate = True, is_sloped = False
    cdef DD shift, dy = dd(0, 0)
    cdef double vif
    for j in range(y + 1):
        accurate &= sum_at(agg, j + 1, j + 1).hi <= 4 * products[triangle(j) + j].hi
    fill(plan.provisional, y + 2, 0)
    cdef bint was_only_y = plan.only_y
    plan.only_y = False
    if accurate and not plan.use_dd:
        agg.ldl.keeps_predictors = was_only_y
        factorise(&agg.ldl, agg.moments, True, NULL, agg.job)
        drop_noise(&agg.ldl, NULL)
        vif = max_vif(&agg.ldl)
        plan.use_dd = agg.ldl.is_indefinite or not (agg.ldl.is_float64 or vif <= MAX_FLOAT64_VIF)
        accurate = not plan.use_dd and provisional_is_close(agg, vif)
        if not plan.use_dd:
            plan.only_y = y >= WIDE_MODEL and not accurate
            for j in range(y):
                plan.provisional[j + 1] = -ldl_entry(&agg.ldl, j, y).hi
                is_sloped |= plan.provisional[j + 1] != 0
    for j in range(y + 1):
        # y's shift must lie on the provisional plane. Any other is a value that its column could
        # hold.
        shift = dd_add(mean_of(&marginals[j]), dy if j == y else dd(0, 0))
        if plan.only_y and j < y:
            shift = plan.shifts[j + 1]
        elif not (is_sloped if j == y else agg.form.degree > 0):
            shift = shift_for(&marginals[j], &agg.reader.views[agg.reader.view_count - 1
                                                               if j == y else j + 1], True)
            if agg.ldl.allows_dependence and j < y:
                shift.hi = coarse_shift(shift.hi,
                                        products[triangle(j) + j].hi / agg.moments.weight.hi)
        plan.shifts[j + 1] = shift
        dy = dd_add(dy, dd_times(dd_sub(two_sum(shift.hi - marginals[j].base, shift.lo),
                                        marginals[j].rest), plan.provisional[j + 1]))
    return accurate


cdef bint set_moments(Aggregator* agg) noexcept nogil:
    """Compute the moments from the raw sums, and return True if they are accurate.

    If they are not, the plan is now a better one.
    """
    memset(agg.moments, 0, moments_bytes(agg.form.predictors + 1))
    agg.moments.n, agg.moments.row_flags = agg.sums.counts[0], <int>agg.sums.counts[1]
    if agg.moments.n == 0:
        return True
    if set_ranges(agg):
        return False
    centre_products(agg)
    return improve_plan(agg)


cdef void choose_first_shifts(Aggregator* agg, const Segment* rows) noexcept nogil:
    """Set each column's shift to the value nearest the mean among a few of its rows."""
    cdef Segment some = every(
        rows, max(1, rows.count // (64 if agg.form.predictors >= WIDE_MODEL else 8)))
    cdef const Block* block = &agg.reader.block
    cdef Py_ssize_t i, j, best, n = some.count
    cdef const double* values
    cdef double mean
    if n == 0 or load_block(&agg.reader, &some, 0, n) == 0:
        return
    demean_block(&agg.reader, &agg.plan, &some, 0)
    form_terms(&agg.reader, agg.form, &agg.plan)
    for j in range(1, block.columns):
        values, mean, best = block.hi + j * block.pitch, 0, 0
        for i in range(agg.reader.rows):
            mean += values[i]
        mean /= agg.reader.rows
        for i in range(agg.reader.rows):
            best = i if fabs(values[i] - mean) < fabs(values[best] - mean) else best
        agg.plan.shifts[j] = dd(values[best],
                                block.lo[j * block.pitch + best] if block.has_lo[j] else 0)


cdef void make_plan(Aggregator* agg, const Segment* rows, bint from_every_row) noexcept nogil:
    """Make the plan for a first full pass, trying it on a sample if the segment is long.

    `from_every_row` says to choose a polynomial's basis from all the rows, and not from a sample.
    """
    cdef Py_ssize_t p = agg.form.predictors
    cdef Py_ssize_t step = 1 if from_every_row else rows.count // BASIS_SAMPLE
    cdef Segment sample = every(rows, step | 1)
    cdef double vif = 1
    if agg.form.degree:
        choose_basis(&agg.reader, &sample, agg.form, agg.plan.basis, agg.job)
        agg.plan.basis.is_complete = sample.count == rows.count
    reset_shifts(agg)
    memset(agg.plan.exponents, 0, (p + 2) * sizeof(int))
    # A polynomial's partial moments are later converted to a common basis, which needs every digit.
    agg.plan.use_dd = (rows.count <= max(agg.max_dd_products // (p + 2) ** 2, p + 1)
                       or (agg.is_partial and agg.form.degree))
    agg.passes, step = 0, rows.count // max(1024, 8 * p)
    if step < 4 or p >= WIDE_MODEL:
        choose_first_shifts(agg, rows)
        return
    sample = every(rows, step | 1)
    for _ in range(MAX_PASSES):
        sum_rows(&agg.reader, agg.form, &agg.plan, &sample, 0, sample.count, &agg.sums, agg.job)
        if set_moments(agg):
            vif = max(max_vif(&agg.ldl), 1.0) if agg.moments.n and not agg.plan.use_dd else 1
            break
    # A fit to m rows leaves about p / m of the sse to explain. Correlated predictors therefore need
    # a larger sample, if `provisional_is_close` is to hold with room to spare. One thread reads it,
    # so beyond a sixteenth of the rows it is better to repeat the full pass.
    cdef Py_ssize_t finer_step = max(<Py_ssize_t>(rows.count / (max(p, 32) * vif * vif)), 16)
    if 2 * finer_step <= step:
        sample = every(rows, finer_step | 1)
        sum_rows(&agg.reader, agg.form, &agg.plan, &sample, 0, sample.count, &agg.sums, agg.job)
        set_moments(agg)


cdef bint basis_is_well_conditioned(Aggregator* agg) noexcept nogil:
    """Return whether a basis that was chosen from a sample also suits all the rows."""
    cdef Py_ssize_t j, size = agg.form.degree + 1
    for j in range(size - 1):
        if not 0 < products_of(agg.moments, size)[triangle(j) + j].hi < UNSCALED_HIGH ** 2:
            return False
    factorise(&agg.ldl, agg.moments, agg.form.has_intercept, NULL, NULL)
    return (agg.plan.basis.rank == agg.form.degree and max_vif(&agg.ldl) <= MAX_SAMPLED_BASIS_VIF
            and not has_negligible_node_weight(agg.plan.basis, agg.form.degree))


cdef bint review_pass(Aggregator* agg, const Segment* rows) noexcept nogil:
    """Compute the moments from the sums of a full pass. Return False if another pass is needed."""
    cdef bint accurate = set_moments(agg)
    agg.passes += 1
    if (agg.form.degree and not agg.plan.basis.is_complete and agg.moments.n
            and (accurate or agg.passes > 2) and not basis_is_well_conditioned(agg)):
        make_plan(agg, rows, True)
        return False
    agg.reader.block.only_y = False
    return accurate or agg.passes == MAX_PASSES


cdef void aggregate(Aggregator* agg, const Segment* rows) noexcept nogil:
    """Sum a segment into `agg.moments` on this thread, in as many passes as accuracy needs."""
    begin_aggregation(agg, rows)
    while True:
        sum_rows(&agg.reader, agg.form, &agg.plan, rows, 0, rows.count, &agg.sums, agg.job)
        if review_pass(agg, rows) or was_stopped(agg.job):
            return
