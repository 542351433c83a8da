# Gathering a segment's rows into a record: the general path, which every model can take.
#
# A Plan says what to sum about and how precisely. A pass over the rows shows whether its plan was
# good enough, and improves it if not; a long segment tries one on a sample of its rows first.
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t
from libc.string cimport memset

from ..arith.double_double cimport (
    DD, NEGLIGIBLE, dd, dd_add, dd_div, dd_mul, dd_sub, dd_times, shifted, two_sum,
)
from ..arith.moments cimport (
    Margin, Moments, margins_of, mean_of, moments_bytes, place_mean, products_of, triangle,
    widen_range,
)
from ..arith.scaling cimport SAFE_HIGH, SAFE_LOW, safe_exponent, scaled_down
from ..read.blocks cimport (
    BlockReader, Segment, carve_reader, clear_padding, every, load_block, must_stop, padded_columns,
    place_of,
)
from ..read.columns cimport anchor_of
from ..read.numbering cimport MOST_BLOCK_ROWS
from ..runtime.jobs cimport was_stopped
from ..runtime.scratch cimport Arena, carve, carve_doubles
from ..simd.kernels cimport Block, simd
from .basis cimport choose_basis, rests_on_lost_weights
from .factor cimport (
    carve_factor, drop_noise, factor_entry, factorise, remainder_of, worst_inflation,
)
from .key_means cimport FixedEffectMeans
from .layout cimport Form, fill

# Plain sums lose log10 of the variance inflation factor in digits; beyond this they are not used.
cdef double PLAIN_INFLATION = 64
# Beyond this, a basis that was chosen from a sample is chosen again from every row.
cdef double SAMPLED_BASIS_INFLATION = 1e8


cdef enum:
    MOST_PASSES = 24  # one is usual, after the sample; only extreme weights need over four
    BASIS_SAMPLE = 16384


cdef void carve_sums(CrossSums* sums, Arena* arena, const Form* form) noexcept nogil:
    cdef Py_ssize_t padded = padded_columns(form.predictors)
    sums.counts = <int64_t*>carve_doubles(arena, 2)
    sums.ranges = <DD*>carve_doubles(arena, 4 * (form.stored + 2))
    sums.hi, sums.lo = carve_doubles(arena, padded * padded), carve_doubles(arena, padded * padded)


cdef void carve_gatherer(Gatherer* g, Arena* arena, const Form* form, Py_ssize_t most_rows,
                         void* job) noexcept nogil:
    """The arena must hold zeros."""
    cdef Py_ssize_t columns = form.predictors + 2
    g.form, g.job, g.plan.effect_means = form, job, NULL
    carve_reader(&g.reader, arena, form.stored, form.predictors, most_rows)
    g.plan.exponents = <int*>carve(arena, columns * sizeof(int))
    g.plan.anchors = <DD*>carve_doubles(arena, 2 * columns)
    g.plan.pilot = carve_doubles(arena, columns)
    g.record = <Moments*>carve(arena, record_bytes(form))
    g.plan.basis = basis_of(form, g.record) if form.degree and g.record != NULL else NULL
    carve_sums(&g.sums, arena, form)
    carve_factor(&g.factor, arena, columns - 1)


cdef void clear_sums(CrossSums* sums, const BlockReader* reader) noexcept nogil:
    cdef size_t used = (reader.block.columns + 2) * reader.padded * sizeof(double)
    cdef Py_ssize_t j
    memset(sums.hi, 0, used)
    memset(sums.lo, 0, used)
    sums.counts[0] = sums.counts[1] = 0
    for j in range(reader.stored):
        sums.ranges[2 * j], sums.ranges[2 * j + 1] = dd(INFINITY, 0), dd(-INFINITY, 0)


cdef void note_ranges(CrossSums* sums, const BlockReader* reader) noexcept nogil:
    cdef const Block* block = &reader.block
    cdef Py_ssize_t i, j, at
    cdef DD* ends
    cdef DD value
    for j in range(reader.stored):
        ends, at = &sums.ranges[2 * j], place_of(reader, j)
        if j == 0 or not block.has_lo[at]:
            widen_range(ends, ends + 1, dd(reader.extents[2 * j], 0),
                        dd(reader.extents[2 * j + 1], 0))
        elif reader.extents[2 * j] <= ends[0].hi or ends[1].hi <= reader.extents[2 * j + 1]:
            for i in range(at * block.pitch, at * block.pitch + reader.rows):
                value = dd(block.hi[i], block.lo[i])
                widen_range(ends, ends + 1, value, value)


cdef void form_terms(BlockReader* reader, const Form* form, const Plan* plan) noexcept nogil:
    """Turns the columns that were read into the model's: scaled, and perhaps into powers."""
    cdef Block* block = &reader.block
    cdef Py_ssize_t j, at
    cdef int exponent
    scaled_down(block.w, block.n if block.w != NULL else 0, plan.exponents[0], block.w)
    for j in range(1, reader.stored):
        at = place_of(reader, j)
        exponent = plan.basis.exponent if form.degree and j == 1 else plan.exponents[at]
        at *= block.pitch
        scaled_down(block.hi + at, block.n, exponent, block.hi + at)
        scaled_down(block.lo + at, block.n, exponent, block.lo + at)
    if form.degree:
        simd.powers(block, plan.basis.nodes, form.degree)


cdef inline void absorb_keys(BlockReader* reader, const Plan* plan, const Segment* rows,
                             Py_ssize_t start) noexcept nogil:
    cdef int64_t[MOST_BLOCK_ROWS] keys
    if plan.effect_means != NULL:
        (<FixedEffectMeans>plan.effect_means).take_off(reader, rows, start, keys)


cdef void sum_rows(BlockReader* reader, const Form* form, const Plan* plan, const Segment* rows,
                   Py_ssize_t start, Py_ssize_t stop, CrossSums* sums, void* job) noexcept nogil:
    cdef Py_ssize_t kept, first = start
    clear_sums(sums, reader)
    reader.row_flags, reader.block.exact = 0, plan.exact
    while start < stop and not must_stop(reader, start - first, job):
        kept = load_block(reader, rows, start, stop)
        start += reader.rows
        if kept:
            sums.counts[0] += kept
            note_ranges(sums, reader)
            absorb_keys(reader, plan, rows, start - reader.rows)
            form_terms(reader, form, plan)
            simd.centre(&reader.block, <const double*>plan.anchors, plan.pilot)
            clear_padding(reader)
            simd.cross(&reader.block, reader.spare, sums.hi, sums.lo, reader.padded)
    sums.counts[1] = reader.row_flags


cdef void add_sums(CrossSums* total, const CrossSums* part,
                   const BlockReader* reader) noexcept nogil:
    cdef Py_ssize_t i, at
    cdef DD value
    total.counts[0] += part.counts[0]
    total.counts[1] |= part.counts[1]
    for i in range(0, 2 * reader.stored, 2):
        widen_range(&total.ranges[i], &total.ranges[i + 1], part.ranges[i], part.ranges[i + 1])
    for i in range(reader.block.columns):
        for at in range(i * reader.padded, i * reader.padded + i + 1):
            value = dd_add(dd(total.hi[at], total.lo[at]), dd(part.hi[at], part.lo[at]))
            total.hi[at], total.lo[at] = value.hi, value.lo


cdef inline DD sum_at(const Gatherer* g, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return dd(g.sums.hi[i * g.reader.padded + j], g.sums.lo[i * g.reader.padded + j])


cdef inline void forget_anchors(Gatherer* g) noexcept nogil:
    memset(g.plan.anchors, 0, g.reader.block.columns * sizeof(DD))
    memset(g.plan.pilot, 0, g.reader.block.columns * sizeof(double))


cdef bint set_ranges(Gatherer* g) noexcept nogil:
    """True if that shows the plan's scales to be unsafe. It then starts afresh."""
    cdef bint unsafe = False
    cdef Py_ssize_t j, place
    cdef Margin* margin
    cdef double size
    cdef DD low, high
    for j in range(g.reader.stored):
        low, high = g.sums.ranges[2 * j], g.sums.ranges[2 * j + 1]
        place, size = place_of(&g.reader, j), max(-low.hi, high.hi)
        if j == 1 and g.form.degree:
            g.plan.basis.low, g.plan.basis.high = low, high
            continue
        if size and not SAFE_LOW <= shifted(size, -g.plan.exponents[place]) <= SAFE_HIGH:
            g.plan.exponents[place], unsafe = safe_exponent(size), True
        if j:
            margin = &margins_of(g.record)[place - 1]
            margin.low, margin.high, margin.exponent = low, high, g.plan.exponents[place]
    if unsafe:
        forget_anchors(g)
    return unsafe


cdef void centre_products(Gatherer* g) noexcept nogil:
    cdef Py_ssize_t y = g.form.predictors, i, j
    cdef DD* products = products_of(g.record, y + 1)
    cdef const double* pilot = g.plan.pilot + 1
    cdef DD weight = sum_at(g, 0, 0), offset, rise = dd(0, 0), sxe, sxy
    cdef bint is_sloped = False
    g.record.weight, g.record.weight_exponent = weight, g.plan.exponents[0]
    for i in range(y + 1):
        offset = dd_div(sum_at(g, i + 1, 0), weight)
        for j in range(i + 1):
            products[triangle(i) + j] = dd_sub(sum_at(g, i + 1, j + 1),
                                               dd_mul(offset, sum_at(g, j + 1, 0)))
        place_mean(&margins_of(g.record)[i], g.plan.anchors[i + 1], 0,
                   dd_add(offset, rise) if i == y else offset)
        rise = dd_add(rise, dd_times(offset, pilot[i]))
        is_sloped |= pilot[i] != 0
    if is_sloped:
        for i in range(y):  # y = e + pilot . x
            sxe = sxy = products[triangle(y) + i]
            for j in range(y):
                sxy = dd_add(sxy, dd_times(products[triangle(max(i, j)) + min(i, j)], pilot[j]))
            products[triangle(y) + i] = sxy
            products[triangle(y) + y] = dd_add(products[triangle(y) + y],
                                               dd_times(dd_add(sxy, sxe), pilot[i]))


cdef bint improve_plan(Gatherer* g) noexcept nogil:
    """True if the record is accurate already."""
    cdef Plan* plan = &g.plan
    cdef Py_ssize_t y = g.form.predictors, j
    cdef const DD* products = products_of(g.record, y + 1)
    cdef const Margin* margins = margins_of(g.record)
    cdef bint accurate = True, is_sloped = False
    cdef DD anchor, rise = dd(0, 0)
    for j in range(y + 1):
        accurate &= sum_at(g, j + 1, j + 1).hi <= 4 * products[triangle(j) + j].hi
    fill(plan.pilot, y + 2, 0)
    if accurate and not plan.exact:
        factorise(&g.factor, g.record, True, NULL, g.job)
        drop_noise(&g.factor, NULL)
        plan.exact = not worst_inflation(&g.factor) <= PLAIN_INFLATION
        accurate = not plan.exact and sum_at(g, y + 1, y + 1).hi <= (
            16 * remainder_of(&g.factor, y) + NEGLIGIBLE * products[triangle(y) + y].hi)
        if not plan.exact:
            for j in range(y):
                plan.pilot[j + 1] = -factor_entry(&g.factor, j, y).hi
                is_sloped |= plan.pilot[j + 1] != 0
    for j in range(y + 1):
        # y's anchor must lie on the pilot plane; any other is a value its column could hold.
        anchor = dd_add(mean_of(&margins[j]), rise if j == y else dd(0, 0))
        if not (is_sloped if j == y else g.form.degree > 0):
            anchor = anchor_of(
                &margins[j], &g.reader.views[g.reader.stored - 1 if j == y else j + 1], True)
        plan.anchors[j + 1] = anchor
        rise = dd_add(rise, dd_times(dd_sub(two_sum(anchor.hi - margins[j].base, anchor.lo),
                                            margins[j].rest), plan.pilot[j + 1]))
    return accurate


cdef bint set_record(Gatherer* g) noexcept nogil:
    """From the sums. True if it is accurate; if not, the plan is now a better one."""
    memset(g.record, 0, moments_bytes(g.form.predictors + 1))
    g.record.n, g.record.row_flags = g.sums.counts[0], <int>g.sums.counts[1]
    if g.record.n == 0:
        return True
    if set_ranges(g):
        return False
    centre_products(g)
    return improve_plan(g)


cdef void seed_anchors(Gatherer* g, const Segment* rows) noexcept nogil:
    """Each is the nearest to the mean among a few of its column's values."""
    cdef Segment some = every(rows, max(1, rows.count // 8))
    cdef const Block* block = &g.reader.block
    cdef Py_ssize_t i, j, best, n = some.count
    cdef const double* values
    cdef double mean
    if n == 0 or load_block(&g.reader, &some, 0, n) == 0:
        return
    absorb_keys(&g.reader, &g.plan, &some, 0)
    form_terms(&g.reader, g.form, &g.plan)
    for j in range(1, block.columns):
        values, mean, best = block.hi + j * block.pitch, 0, 0
        for i in range(g.reader.rows):
            mean += values[i]
        mean /= g.reader.rows
        for i in range(g.reader.rows):
            best = i if fabs(values[i] - mean) < fabs(values[best] - mean) else best
        g.plan.anchors[j] = dd(values[best],
                               block.lo[j * block.pitch + best] if block.has_lo[j] else 0)


cdef void make_plan(Gatherer* g, const Segment* rows, bint from_every_row) noexcept nogil:
    """`from_every_row` is for a polynomial's basis."""
    cdef Py_ssize_t p = g.form.predictors
    cdef Py_ssize_t step = 1 if from_every_row else rows.count // BASIS_SAMPLE
    cdef Segment sample = every(rows, step | 1)
    if g.form.degree:
        choose_basis(&g.reader, &sample, g.form, g.plan.basis, g.job)
        g.plan.basis.is_complete = sample.count == rows.count
    forget_anchors(g)
    memset(g.plan.exponents, 0, (p + 2) * sizeof(int))
    # Restating a part in a merged basis needs every digit.
    g.plan.exact = (rows.count <= max(g.exact_products // (p + 2) ** 2, p + 1)
                    or (g.is_partial and g.form.degree))
    g.passes, step = 0, rows.count // max(1024, 8 * p)
    if step < 4:
        seed_anchors(g, rows)
        return
    sample = every(rows, step | 1)
    for _ in range(MOST_PASSES):
        sum_rows(&g.reader, g.form, &g.plan, &sample, 0, sample.count, &g.sums, g.job)
        if set_record(g):
            break


cdef bint basis_holds(Gatherer* g) noexcept nogil:
    """Whether rows that did not compete for it have left it well conditioned."""
    cdef Py_ssize_t j, size = g.form.degree + 1
    for j in range(size - 1):
        if not 0 < products_of(g.record, size)[triangle(j) + j].hi < SAFE_HIGH ** 2:
            return False
    factorise(&g.factor, g.record, g.form.has_intercept, NULL, NULL)
    return (g.plan.basis.live == g.form.degree
            and worst_inflation(&g.factor) <= SAMPLED_BASIS_INFLATION
            and not rests_on_lost_weights(g.plan.basis, g.form.degree))


cdef bint review_pass(Gatherer* g, const Segment* rows) noexcept nogil:
    """Given the sums of all the rows. True if the record is final; if not, sum them again."""
    cdef bint accurate = set_record(g)
    g.passes += 1
    if (g.form.degree and not g.plan.basis.is_complete and g.record.n
            and (accurate or g.passes > 2) and not basis_holds(g)):
        make_plan(g, rows, True)
        return False
    return accurate or g.passes == MOST_PASSES


cdef void gather(Gatherer* g, const Segment* rows) noexcept nogil:
    """On one thread."""
    begin_gathering(g, rows)
    while True:
        sum_rows(&g.reader, g.form, &g.plan, rows, 0, rows.count, &g.sums, g.job)
        if review_pass(g, rows) or was_stopped(g.job):
            return
