# Gathering the cross-products of several predictors and y, a block of rows at a time.
#
# A Plan says what to sum about and how precisely. A pass over the rows shows whether its plan was
# good enough, and improves it if not; callers try one on a sample of the rows first.
cimport cython
from cpython.mem cimport PyMem_RawFree
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

from ..arith.double_double cimport (
    DD, NEGLIGIBLE, dd, dd_add, dd_div, dd_mul, dd_sub, dd_times, shifted, two_sum,
)
from ..arith.integers cimport ceil_div, round_up
from ..arith.moments cimport Margin, mean_of, place_mean
from ..arith.scaling cimport SAFE_HIGH, SAFE_LOW, safe_exponent, scaled_down
from ..line.block cimport centre_sums
from ..read.columns cimport (
    ColumnView, Source, Stretch, anchor_of, common_length, copy_line, read_column,
)
from ..runtime.jobs cimport SlicedJob
from ..runtime.scratch cimport SCRATCH_GAP, allocate, take
from ..simd.kernels cimport (
    FR_FLOAT64, FR_MASKED, FR_MOST_LANES, FR_SAW_INFINITY, FR_SAW_MISSING, Basis, Block,
    fr_row_faults, simd,
)
from .cross_moments cimport CrossMoments, entry, set_entry
from .factor cimport Factor

from numpy import zeros

# Plain sums lose log10 of the variance inflation factor in digits; beyond this they are not used.
cdef double PLAIN_INFLATION = 64


cdef enum:
    MOST_PARTS = 32
    PARTS_BYTES = 1 << 26


@cython.final
cdef class Plan:
    """Its columns are the weights, the predictors and y."""

    cdef int[::1] exponents
    cdef double[:, ::1] anchors
    cdef double[::1] pilot
    cdef readonly bint exact

    def __cinit__(self, Py_ssize_t predictors, bint exact):
        self.exponents, self.exact = zeros(predictors + 2, "intc"), exact
        self.anchors, self.pilot = zeros((predictors + 2, 2)), zeros(predictors + 2)

    cdef inline DD anchor(self, Py_ssize_t column) noexcept nogil:
        return dd(self.anchors[column, 0], self.anchors[column, 1])


@cython.final
cdef class CrossJob(SlicedJob):
    cdef list sources
    cdef ColumnView* inputs  # the weights (perhaps not given), each x that is stored, and y
    cdef Py_ssize_t stored, columns, padded, n, block_rows, pitch
    cdef bint side_by_side
    cdef Basis basis
    cdef int x_exponent
    cdef Plan plan
    cdef double[:, :, :, ::1] parts
    cdef double[:, :, ::1] ranges
    cdef int64_t[::1] counts
    cdef readonly CrossMoments moments

    def __cinit__(self, xs, Source y not None, Source weights, Plan plan not None, basis=None,
                  int x_exponent=0):
        """With a `basis`, the predictors are polynomials in one x, scaled by 2^-x_exponent."""
        cdef Source source
        self.sources, self.plan, self.stored = [weights, *xs, y], plan, len(xs) + 2
        if basis is not None:
            self.basis.degree, self.x_exponent = len(basis), x_exponent
            if not 1 <= len(basis) <= 30:
                raise ValueError("a basis has from 1 to 30 factors")
            for k, (node, node_lo, scale) in enumerate(basis):
                self.basis.nodes[k], self.basis.nodes_lo[k] = node, node_lo
                self.basis.scales[k] = scale
        self.columns = self.basis.degree + 2 if basis is not None else self.stored
        if plan.pilot.shape[0] != self.columns or not 3 <= self.stored <= self.columns:
            raise ValueError("the plan does not match the columns")
        self.inputs = <ColumnView*>allocate(self.stored * sizeof(ColumnView))
        memset(self.inputs, 0, self.stored * sizeof(ColumnView))
        for j, source in enumerate(self.sources):
            if source is not None:
                self.n, self.inputs[j] = common_length(y, source, None), source.column
        self.side_by_side = self.stored > 3 and all([
            self.inputs[j].kind == FR_FLOAT64 and not self.inputs[j].swapped
            and self.inputs[j].mask == NULL and self.inputs[j].stride == self.inputs[1].stride
            and self.inputs[j].data == self.inputs[1].data + 8 * (j - 1)
            and (<size_t>self.inputs[j].data | self.inputs[j].stride) % 8 == 0
            for j in range(1, self.stored - 1)])

        self.padded = round_up(self.columns + 2, FR_MOST_LANES)
        self.block_rows = min(64 * simd.lanes, round_up(max(self.n, 1), 2 * FR_MOST_LANES))
        self.pitch = self.block_rows + 8
        self.cost = self.n * (2 * self.columns + self.columns ** 2 // (2 if plan.exact else 16))
        self.tasks = max(1, min(<Py_ssize_t>MOST_PARTS, self.cost // 400_000,
                                max(2, PARTS_BYTES // (16 * self.padded ** 2))))
        self.scratch_doubles = (2 * self.pitch + 3) * self.padded + 6 * (self.pitch + SCRATCH_GAP)
        self.parts = zeros((self.tasks, 2, self.padded, self.padded))
        self.ranges, self.counts = zeros((self.tasks, self.padded, 2)), zeros(self.tasks, "i8")
        self.ranges.base[...] = INFINITY, -INFINITY

    def __dealloc__(self):
        PyMem_RawFree(self.inputs)

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef Py_ssize_t share = round_up(ceil_div(self.stop - self.start, self.tasks), 64)
        cdef Py_ssize_t start = self.start + task * share, stop
        stop = min(start + share, self.stop, self.n)
        cdef Py_ssize_t i, j, n, counted = 0
        cdef Block block
        cdef int saw = 0
        memset(scratch, 0, self.scratch_doubles * sizeof(double))
        block.hi = take(&scratch, self.padded * self.pitch)
        block.lo = take(&scratch, self.padded * self.pitch)
        block.has_lo = <uint8_t*>take(&scratch, self.padded)
        cdef double* weights = take(&scratch, self.pitch)
        cdef double* left = take(&scratch, 3 * self.pitch)
        cdef double* ranges = take(&scratch, 2 * self.padded)
        block.pitch, block.columns, block.exact = self.pitch, self.columns, self.plan.exact
        for i in range(self.block_rows):
            block.hi[i] = 1
        while start < stop:
            n = min(stop - start, self.block_rows)
            block.n = round_up(n, 2 * FR_MOST_LANES)
            self.read_block(start, n, &block, weights, scratch)
            start += n
            if n < block.n or not self.find_ranges(&block, ranges) or ranges[0] <= 0:
                saw |= self.clear_gaps(&block, weights, &n)
                if n == 0:
                    continue
                self.find_ranges(&block, ranges)
            for j in range(self.stored):
                self.ranges[task, j, 0] = min(self.ranges[task, j, 0], ranges[2 * j])
                self.ranges[task, j, 1] = max(self.ranges[task, j, 1], ranges[2 * j + 1])
            counted += n
            self.rescale(&block)
            simd.centre(&block, &self.plan.anchors[0, 0], &self.plan.pilot[0])
            simd.cross(&block, left, &self.parts[task, 0, 0, 0], &self.parts[task, 1, 0, 0],
                       self.padded)
        self.counts[task] += counted
        return saw

    cdef inline Py_ssize_t place_of(self, Py_ssize_t stored) noexcept nogil:
        return self.columns - 1 if stored == self.stored - 1 else stored

    cdef void read_block(self, Py_ssize_t start, Py_ssize_t n, Block* block, double* weights,
                         double* raw) noexcept nogil:
        cdef const ColumnView* first = &self.inputs[1]
        cdef Py_ssize_t j, at
        cdef Stretch part
        block.w = NULL
        if self.inputs[0].data != NULL:
            part = read_column(&self.inputs[0], start, n, False, weights, block.lo + self.pitch,
                               <char*>raw)
            copy_line(part.hi, n, weights)
            block.w = weights
        if self.side_by_side:
            simd.transpose(<const double*>(first.data + start * first.stride), first.stride // 8, n,
                           self.stored - 2, block.hi + self.pitch, self.pitch)
        for j in range(self.stored - 1 if self.side_by_side else 1, self.stored):
            at = self.place_of(j) * self.pitch
            part = read_column(&self.inputs[j], start, n, False, block.hi + at, block.lo + at,
                               <char*>raw)
            copy_line(part.hi, n, block.hi + at)
            block.has_lo[self.place_of(j)] = part.lo != NULL

    cdef bint find_ranges(self, const Block* block, double* ranges) noexcept nogil:
        """Each stored column's lowest and highest value. False if one is not finite."""
        cdef const double* values
        cdef Py_ssize_t j
        for j in range(self.stored):
            values = block.w if j == 0 else block.hi + self.place_of(j) * self.pitch
            ranges[2 * j] = ranges[2 * j + 1] = 1
            if values != NULL and not simd.extent(values, block.n, &ranges[2 * j]):
                return False
        return True

    cdef int clear_gaps(self, Block* block, double* weights, Py_ssize_t* n) noexcept nogil:
        """Makes padding, and rows that do not count, into copies of one that does, of weight 0."""
        cdef double* checks = block.lo  # the constant column's low halves, zero again at the end
        cdef const double* column
        cdef Py_ssize_t i, j, at, good = -1, rows = n[0]
        cdef int saw = 0, faults
        for j in range(1, self.stored):
            column = block.hi + self.place_of(j) * self.pitch
            for i in range(rows):
                checks[i] += column[i] - column[i]
        for i in range(rows):
            weights[i] = weights[i] if block.w != NULL else 1
            faults = fr_row_faults(0, 0, weights[i])
            for j in range(1, self.stored if checks[i] != 0 else 0):
                faults |= fr_row_faults(block.hi[self.place_of(j) * self.pitch + i], 0, 1)
            if faults & FR_SAW_MISSING:
                faults &= ~FR_SAW_INFINITY
            saw |= 0 if faults & FR_MASKED else faults
            if faults or weights[i] == 0:
                weights[i], n[0] = 0, n[0] - 1
            else:
                good = i
        memset(checks, 0, rows * sizeof(double))
        memset(weights + rows, 0, (block.n - rows) * sizeof(double))
        block.w = weights
        for i in range(block.n if good >= 0 else 0):
            for j in range(1, self.stored if weights[i] == 0 else 0):
                at = self.place_of(j) * self.pitch
                block.hi[at + i], block.lo[at + i] = block.hi[at + good], block.lo[at + good]
        return saw

    cdef void rescale(self, Block* block) noexcept nogil:
        cdef double* column
        cdef Py_ssize_t j
        for j in range(1, self.columns):
            column = block.hi + j * self.pitch
            scaled_down(column, block.n, self.plan.exponents[j], column)
        scaled_down(block.w, block.n, self.plan.exponents[0], block.w)
        if self.basis.degree:
            scaled_down(block.hi + self.pitch, block.n, self.x_exponent, block.hi + self.pitch)
            simd.powers(block, &self.basis)

    def review(self):
        """Sets `moments`. Returns whether they are accurate, and if not improves the plan."""
        cdef double[:, :, ::1] sums = self.parts.base[0]
        cdef Py_ssize_t task, i, j
        for task in range(1, self.tasks):
            for i in range(self.columns):
                for j in range(i + 1):
                    set_entry(sums, i, j, dd_add(entry(sums, i, j), dd(
                        self.parts[task, 0, i, j], self.parts[task, 1, i, j])))
        self.moments = CrossMoments(self.columns - 1)
        self.moments.n, self.moments.saw = self.counts.base.sum(), self.saw
        if self.moments.n == 0:
            return True
        if self.set_ranges():
            return False
        self.centre_sums(sums)
        return self.improve_plan(sums)

    cdef bint set_ranges(self) except -1:
        """True if that shows the plan's scales to be unsafe. It then starts afresh."""
        cdef double[::1] lows = self.ranges.base[:, :, 0].min(axis=0)
        cdef double[::1] highs = self.ranges.base[:, :, 1].max(axis=0)
        cdef Margin* margin
        cdef bint unsafe = False
        cdef Py_ssize_t j, place
        cdef double size
        for j in range(self.stored):
            place, size = self.place_of(j), max(-lows[j], highs[j])
            if j == 1 and self.basis.degree:
                continue
            if size and not SAFE_LOW <= shifted(size, -self.plan.exponents[place]) <= SAFE_HIGH:
                self.plan.exponents[place], unsafe = safe_exponent(size), True
            if j:
                margin = &self.moments.margins[place - 1]
                margin.low, margin.high = dd(lows[j], 0), dd(highs[j], 0)
                margin.exponent = self.plan.exponents[place]
        if unsafe:
            self.plan.anchors[:, :] = 0
            self.plan.pilot[:] = 0
        return unsafe

    cdef void centre_sums(self, double[:, :, ::1] sums) noexcept nogil:
        cdef double[:, :, ::1] products = self.moments.products
        cdef Py_ssize_t y = self.columns - 2, i, j
        cdef DD weight = entry(sums, 0, 0), offset, rise = dd(0, 0), sxe, sxy, syy
        self.moments.weight, self.moments.weight_exponent = weight, self.plan.exponents[0]
        for i in range(y + 1):
            offset = dd_div(entry(sums, i + 1, 0), weight)
            for j in range(i + 1):
                set_entry(products, i, j, dd_sub(entry(sums, i + 1, j + 1),
                                                 dd_mul(offset, entry(sums, j + 1, 0))))
            place_mean(&self.moments.margins[i], self.plan.anchor(i + 1), 0,
                       dd_add(offset, rise) if i == y else offset)
            rise = dd_add(rise, dd_times(offset, self.plan.pilot[i + 1]))
        # y = e + pilot . x
        syy = entry(products, y, y)
        for i in range(y):
            sxe = sxy = entry(products, y, i)
            for j in range(y):
                sxy = dd_add(sxy, dd_times(entry(products, max(i, j), min(i, j)),
                                           self.plan.pilot[j + 1]))
            set_entry(products, y, i, sxy)
            syy = dd_add(syy, dd_times(dd_add(sxy, sxe), self.plan.pilot[i + 1]))
        set_entry(products, y, y, syy)

    cdef bint improve_plan(self, double[:, :, ::1] sums) except -1:
        cdef Plan plan = self.plan
        cdef CrossMoments m = self.moments
        cdef Py_ssize_t y = m.size - 1, j
        cdef double raw_y = sums[0, y + 1, y + 1]
        cdef bint accurate = True, fine
        cdef DD anchor, rise = dd(0, 0)
        cdef Factor factor
        for j in range(y):
            accurate &= sums[0, j + 1, j + 1] <= 4 * m.products[0, j, j]
        accurate &= raw_y <= 4 * m.products[0, y, y]
        if accurate and not plan.exact:
            factor = Factor(m, True, zeros(y))
            plan.exact = not factor.worst_inflation() <= PLAIN_INFLATION
            accurate = not plan.exact and raw_y <= (
                16 * factor.triangles[0, y, y] + NEGLIGIBLE * m.products[0, y, y])
            for j in range(y):
                plan.pilot[j + 1] = 0 if plan.exact else -factor.triangles[0, j, y]
        else:
            plan.pilot[:] = 0
        for j in range(y + 1):
            # y's anchor must lie on the pilot plane; any other is a value its column could hold.
            fine = any(plan.pilot.base) if j == y else self.basis.degree
            anchor = dd_add(mean_of(&m.margins[j]), rise if j == y else dd(0, 0))
            if not fine:
                anchor = anchor_of(
                    &m.margins[j], &self.inputs[self.stored - 1 if j == y else j + 1], True)
            plan.anchors[j + 1, 0], plan.anchors[j + 1, 1] = anchor.hi, anchor.lo
            rise = dd_add(rise, dd_times(dd_sub(two_sum(anchor.hi - m.margins[j].base, anchor.lo),
                                                m.margins[j].rest), plan.pilot[j + 1]))
        return accurate
