# The passes over the rows that solving for several fixed effects needs. SciPy does the solving.
#
# The normal equations of the first key are diagonal, so that key is eliminated. What is left for
# the other keys is the reduced system, whose matrix is the Schur complement
#
#     S = D'WD - D'WG (G'WG)^-1 G'WD,
#
# where G holds the first key's indicators and D the others'. S is never formed here. The rows are
# sorted into groups by the first key, and only their weights and other levels are kept. The levels
# of the other keys are numbered in one sequence, and those numbers are called codes.
cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport fabs, sqrt
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from ..arith.double_double cimport DD, dd, dd_add
from ..arith.integers cimport ceil_div, round_up
from ..model.fixed_effects cimport (
    EFFECT_MEANS, EFFECT_WEIGHT, MAX_KEYS, FixedEffectMeans, check_parts, index_levels,
)
from ..read.blocks cimport Segment, whole_rows
from ..read.columns cimport ColumnView, Source, read_column
from ..read.key_indexer cimport MAX_BLOCK_ROWS, KeyIndexer, segment_holding
from ..runtime.jobs cimport Job
from ..simd.kernels cimport FR_MAX_LANES, ReducedProduct, fr_prefetch, simd

from numpy import arange, empty, zeros

cdef enum:
    NEIGHBOURS = 32  # the later rows of its group that `EdgesJob` links a row to


@cython.final
cdef class SortedLevels(Job):
    """Sorts the rows that `LevelSumsJob` has summed into groups, by a counting sort.

    Once it has been run, it holds their codes and weights.
    """

    cdef FixedEffectMeans tables
    cdef Source weight_column
    cdef const int64_t[::1] starts, bounds
    cdef const uint8_t[::1] notes
    cdef int64_t[:, ::1] cursors
    cdef int32_t[:, ::1] codes
    cdef double[::1] weights
    cdef Py_ssize_t[MAX_KEYS] first_codes  # of each key but the first
    cdef bint is_in_order  # the rows are sorted already, and all were summed
    cdef readonly Py_ssize_t rows, groups, keys, levels

    def __cinit__(self, FixedEffectMeans tables not None, const int64_t[::1] starts not None,
                  const uint8_t[::1] notes not None, Source weights, bounds,
                  int64_t[:, ::1] cursors not None):
        """Take the arguments that the rows were summed with, and where they are to go.

        Group g gets the places from bounds[g] up to bounds[g + 1]. `cursors` has the first place of
        each group for each part, or for all if no two share a group, and is used up.
        """
        cdef Py_ssize_t k
        self.tables, self.starts, self.notes = tables, starts.base.copy(), notes
        self.weight_column, self.bounds, self.cursors = weights, bounds.copy(), cursors
        self.groups, self.keys = tables.keys[0].levels, tables.count - 1
        check_parts(tables, self.starts)
        if not (self.keys and len(notes) == tables.rows and len(bounds) == self.groups + 1
                and bounds[0] == 0 and (bounds[:self.groups] <= bounds[1:]).all()
                and len(cursors) in (1, len(starts) - 1) and cursors.shape[1] == self.groups
                and (weights is None or weights.values.ndim == 1 and weights.rows == tables.rows)):
            raise ValueError("the rows, the groups and their places do not match")
        for k in range(self.keys):
            self.first_codes[k] = self.levels
            self.levels += tables.keys[k + 1].levels
        if self.levels > INT32_MAX:
            raise MemoryError(f"fastreg takes under 2,147,483,648 levels, not {self.levels:,}")
        self.rows = bounds[self.groups]
        self.is_in_order = (self.rows == tables.rows
                            and (<KeyIndexer>tables.keys[0].indexer).bounds is not None)
        self.codes = zeros((self.rows, self.keys), "i4")
        self.weights = None if weights is None else zeros(self.rows)
        self.tasks, self.cost = (len(starts) - 1 if self.rows else 0), 4 * tables.rows

    cdef int run(self, Py_ssize_t part, double* scratch) noexcept nogil:
        cdef int64_t[MAX_BLOCK_ROWS] places, levels
        cdef double[4 * MAX_BLOCK_ROWS] buffer
        cdef Segment rows = whole_rows(self.tables.rows)
        cdef Py_ssize_t start = self.starts[part], keys = self.keys, first_code, n, i, k
        cdef const double* weights
        cdef int32_t* codes
        cdef ColumnView view
        while start < self.starts[part + 1] and not self.stopped:
            n = min(self.starts[part + 1] - start, <Py_ssize_t>MAX_BLOCK_ROWS)
            if self.is_in_order:
                for i in range(n):
                    places[i] = start + i
            else:
                index_levels(&self.tables.keys[0], &rows, start, n, places)
                self.take_places(&self.cursors[min(part, self.cursors.shape[0] - 1), 0],
                                 &self.notes[start], n, places)
            for k in range(keys):
                index_levels(&self.tables.keys[k + 1], &rows, start, n, levels)
                codes, first_code = &self.codes[0, k], self.first_codes[k]
                for i in range(n):
                    if places[i] >= 0:
                        codes[places[i] * keys] = <int32_t>(first_code + max(levels[i], 0))
            if self.weights is not None:
                view = self.weight_column.column
                weights = read_column(&view, start, n, False, buffer, buffer + n,
                                      <char*>(&buffer[2 * n])).hi
                for i in range(n):
                    if places[i] >= 0:
                        self.weights[places[i]] = weights[i]
            start += n
        return 0

    cdef void take_places(self, int64_t* cursors, const uint8_t* notes, Py_ssize_t n,
                          int64_t* groups) noexcept nogil:
        """Replace each row's group by its place in the sorted order, or by -1 if it has none."""
        cdef const int32_t* codes = &self.codes[0, 0]
        cdef Py_ssize_t rows = self.rows, keys = self.keys, i
        cdef int64_t place
        for i in range(n):
            fr_prefetch(cursors + max(groups[i], 0))
        for i in range(n):
            place = -1
            if groups[i] >= 0 and not notes[i]:
                place = cursors[groups[i]]
                cursors[groups[i]] = place + 1
            # Only keys that another thread has changed can lead outside the rows.
            groups[i] = place if 0 <= place < rows else -1
            fr_prefetch(codes + max(groups[i], 0) * keys)

    def drop_singletons(self, int64_t[::1] counts not None):
        """Remove the row of each level that has only one, until there is no such level.

        `counts` has the number of rows of each group and then of each code, and is updated. A row
        that stands for several counts as that many, and so is never removed.
        """
        cdef Py_ssize_t groups = self.groups, waiting = 0, level, row, k
        if counts.shape[0] != groups + self.levels:
            raise ValueError("each level needs a count")
        # The exclusive or of the places of a level's rows is its last row, once it has only one.
        cdef int64_t[::1] places = zeros(counts.shape[0], "i8")
        cdef int64_t[::1] stack = empty(counts.shape[0], "i8")
        cdef int64_t own
        with nogil:
            for level in range(groups):
                for row in range(self.bounds[level], self.bounds[level + 1]):
                    places[level] ^= row
                    for k in range(self.keys):
                        places[groups + self.codes[row, k]] ^= row
            for level in range(counts.shape[0]):
                stack[waiting] = level
                waiting += counts[level] == 1
            while waiting:
                waiting -= 1
                row = places[stack[waiting]]
                if counts[stack[waiting]] != 1 or row >= self.rows:
                    continue
                for k in range(self.keys + 1):
                    own = (groups + self.codes[row, k] if k < self.keys
                           else segment_holding(&self.bounds[0], groups, row))
                    places[own], counts[own] = places[own] ^ row, counts[own] - 1
                    if counts[own] == 1 and waiting < stack.shape[0]:
                        stack[waiting], waiting = own, waiting + 1

    def components(self, Py_ssize_t first, Py_ssize_t second, Py_ssize_t most_links):
        """Return the least code in each code's connected component, by union and find.

        A row links its levels of two keys, which are counted from 0 with the eliminated one. Links
        through a group join codes directly. The search ends once `most_links` have been made.
        """
        cdef int32_t[::1] roots = arange(self.levels, dtype="i4")
        cdef Py_ssize_t group, row, code
        cdef int32_t ours, theirs
        if not 0 <= first < second <= self.keys:
            raise IndexError((first, second))
        with nogil:
            for group in range(self.groups):
                if most_links <= 0:
                    break
                for row in range(self.bounds[group], self.bounds[group + 1]):
                    ours = find(&roots[0], self.codes[row, second - 1])
                    theirs = find(&roots[0], self.codes[row, first - 1] if first
                                  else self.codes[self.bounds[group], second - 1])
                    if ours != theirs:
                        roots[max(ours, theirs)], most_links = min(ours, theirs), most_links - 1
            for code in range(self.levels):
                roots[code] = roots[roots[code]]
        return roots.base

    def range_of_weights(self):
        """Return the ratio of the rows' greatest weight to their least, or 1 if they have none."""
        if self.weights is None:
            return 1.0
        return float(self.weights.base.max()) / float(self.weights.base.min())

    def first_codes_of_groups(self):
        """Return the second key's code in each group's first row. An empty group has any code."""
        return self.codes.base.ravel().take(self.bounds.base[:self.groups] * self.keys, mode="clip")

    cdef Py_ssize_t first_group(self, Py_ssize_t part, Py_ssize_t parts) noexcept nogil:
        """Return the first group of one of some parts that have about as many rows."""
        if part == 0 or part == parts:
            return part and self.groups
        return segment_holding(&self.bounds[0], self.groups, self.rows // parts * part)


cdef inline int32_t find(int32_t* roots, int32_t code) noexcept nogil:
    """Return the root of a code's tree, and halve the path to it."""
    while roots[roots[code]] != roots[code]:
        roots[code] = roots[roots[code]]
        code = roots[code]
    return roots[code]


@cython.final
cdef class ReducedProductJob(Job):
    """Multiplies some columns of effects by the matrix of the reduced system.

    `effects` has the shape (blocks, codes, PRODUCT_COLUMNS), and the columns fill one block after
    another. Each part of the groups writes its share to its own such array in `out`.
    """

    cdef SortedLevels sorted
    cdef ReducedProduct product
    cdef tuple kept

    def __cinit__(self, SortedLevels sorted not None, const double[:, :, ::1] effects not None,
                  double[:, :, :, ::1] out not None, Py_ssize_t columns, bint is_weighted,
                  const double[:, ::1] offsets, double[:, ::1] means):
        """Given `offsets` of shape (columns, groups), D'WG times those is added to the product.

        `means`, of the same shape, then gets each group's mean of its rows' effects.
        """
        cdef ReducedProduct* p = &self.product
        if not (sorted.rows and out.shape[0] and effects.shape[1] == out.shape[2] == sorted.levels
                and 0 < ceil_div(columns, FR_MAX_LANES) == effects.shape[0] == out.shape[1]
                and effects.shape[2] == out.shape[3] == FR_MAX_LANES
                and (offsets is None or means is not None
                     and offsets.shape[0] == means.shape[0] == columns
                     and offsets.shape[1] == means.shape[1] == sorted.groups)):
            raise ValueError("the arrays do not match the levels")
        self.sorted, self.kept = sorted, (effects, out, offsets, means)
        p.bounds, p.codes = &sorted.bounds[0], &sorted.codes[0, 0]
        p.effects, p.out = &effects[0, 0, 0], &out[0, 0, 0, 0]
        p.groups, p.keys, p.columns, p.levels = sorted.groups, sorted.keys, columns, sorted.levels
        if is_weighted and sorted.weights is not None:
            p.weights = &sorted.weights[0]
        if offsets is not None:
            p.offsets, p.means = &offsets[0, 0], &means[0, 0]
        self.tasks, self.cost = out.shape[0], sorted.rows * sorted.keys * 2 * out.shape[1]

    cdef int run(self, Py_ssize_t part, double* scratch) noexcept nogil:
        cdef ReducedProduct product = self.product
        cdef Py_ssize_t size = round_up(product.columns, FR_MAX_LANES) * product.levels
        product.out = <double*>memset(product.out + part * size, 0, size * sizeof(double))
        simd.reduced_product(&product, self.sorted.first_group(part, self.tasks),
                             self.sorted.first_group(part + 1, self.tasks))
        return 0


PRODUCT_COLUMNS = FR_MAX_LANES


cdef int check_fits(const double[:, ::1] table, const int64_t[::1] bounds,
                    const double[:, :] of_fits, const double[:, :] of_levels) except -1:
    """Raise ValueError unless there are arrays for each variable of these levels and their fits."""
    cdef Py_ssize_t fit, fits = of_fits.shape[1]
    cdef bint is_valid = (table.shape[1] == EFFECT_MEANS + 2 * of_fits.shape[0]
                          and of_levels.shape[0] >= of_fits.shape[0] and len(bounds) == fits + 1
                          and of_levels.shape[1] == table.shape[0])
    for fit in range(fits if is_valid else 0):
        is_valid &= 0 <= bounds[fit] <= bounds[fit + 1] <= table.shape[0]
    if not is_valid:
        raise ValueError("the arrays do not match the table")
    return 0


def centre_means(const double[:, ::1] table not None, const int64_t[::1] bounds not None,
                 const double[:, :] centres not None, double[:, ::1] out not None):
    """Write a table's means less their fit's centres to `out`, and return their weighted norms.

    Fit k has the levels from bounds[k] up to bounds[k + 1]. `out` has the shape
    (variables, levels), and the centres and the norms have the shape (variables, fits).
    """
    check_fits(table, bounds, centres, out)
    cdef double[:, ::1] norms = zeros((centres.shape[0], centres.shape[1]))
    cdef double[::1] roots = empty(table.shape[0])
    cdef Py_ssize_t fit, level, j
    cdef const DD* means
    cdef double scale, squares
    with nogil:
        for fit in range(centres.shape[1]):
            for level in range(bounds[fit], bounds[fit + 1]):
                means = <DD*>&table[level, EFFECT_MEANS]
                roots[level] = sqrt(table[level, EFFECT_WEIGHT])
                for j in range(centres.shape[0]):
                    out[j, level] = (means[j].hi - centres[j, fit]) + means[j].lo
                    norms[j, fit] = max(norms[j, fit], fabs(out[j, level]) * roots[level])
            # Dividing by the largest term keeps the squares within float64's range.
            for j in range(centres.shape[0]):
                scale, squares = 1 / max(norms[j, fit], DBL_MIN), 0
                for level in range(bounds[fit], bounds[fit + 1]):
                    squares += (out[j, level] * roots[level] * scale) ** 2
                norms[j, fit] = sqrt(squares) / scale
    return norms.base


def add_to_means(double[:, ::1] table not None, const int64_t[::1] bounds not None,
                 const double[:, :] scales not None, const double[:, :] steps not None):
    """Add steps, each times its fit's scale, to a table's means. The shapes are as above."""
    cdef Py_ssize_t fit, level, j
    cdef DD* means
    check_fits(table, bounds, scales, steps)
    with nogil:
        for fit in range(scales.shape[1]):
            for level in range(bounds[fit], bounds[fit + 1]):
                means = <DD*>&table[level, EFFECT_MEANS]
                for j in range(scales.shape[0]):
                    means[j] = dd_add(means[j], dd(steps[j, level] * scales[j, fit], 0))


cdef struct Edge:
    int32_t low, high  # the codes at its ends; an empty slot has 0 for both
    double weight


@cython.final
cdef class EdgesJob(Job):
    """Sums the graph whose Laplacian is one key's diagonal block of the reduced system.

    Two rows of a group of total weight W link their levels with the weight w w' / W. In a large
    group, only rows that are near each other are linked, which is enough for a preconditioner.

    Each part of the groups has a hash table of edges. If one fills up, the job `is_full`.
    """

    cdef SortedLevels sorted
    cdef Py_ssize_t key, spread
    cdef bint is_weighted
    cdef uint8_t[:, :, ::1] tables
    cdef readonly bint is_full

    def __cinit__(self, SortedLevels sorted not None, Py_ssize_t key, bint is_weighted,
                  Py_ssize_t spread, Py_ssize_t slots, Py_ssize_t parts):
        """Take tables of so many `slots`, with `spread` for each level. Both are powers of two."""
        if not (0 < key <= sorted.keys and slots > 1 and slots & (slots - 1) == 0):
            raise ValueError("these are not a key and the size of a table")
        self.sorted, self.key, self.spread = sorted, key - 1, spread
        self.is_weighted = is_weighted and sorted.weights is not None
        self.tables = zeros((parts, slots, sizeof(Edge)), "u1")
        self.tasks, self.cost = parts, 8 * sorted.rows

    def edges(self):
        """Return the edges that each part has found, as records of "low", "high" and "weight"."""
        slots = self.tables.base.view([("low", "i4"), ("high", "i4"), ("weight", "f8")]).ravel()
        return slots[slots["high"].nonzero()]

    cdef int run(self, Py_ssize_t part, double* scratch) noexcept nogil:
        cdef Edge* table = <Edge*>&self.tables[part, 0, 0]
        cdef uint64_t last_slot = self.tables.shape[1] - 1, spread = self.spread, slot, step
        cdef Py_ssize_t room = 3 * self.tables.shape[1] // 4, group, row, seen, k
        cdef int32_t[NEIGHBOURS] codes  # of the latest runs of one level, in a ring
        cdef double[NEIGHBOURS] shares  # their weights, over the group's
        cdef int32_t code, low, high
        cdef double total, weight
        cdef int64_t start, stop
        for group in range(self.sorted.first_group(part, self.tasks),
                           self.sorted.first_group(part + 1, self.tasks)):
            start, stop = self.sorted.bounds[group], self.sorted.bounds[group + 1]
            total, weight, seen = self.weight_of(start, stop), 0, 0
            for row in range(start, stop):
                code = self.sorted.codes[row, self.key]
                weight += self.weight_of(row, row + 1)
                if row + 1 < stop and self.sorted.codes[row + 1, self.key] == code:
                    continue
                for k in range(min(seen, <Py_ssize_t>NEIGHBOURS)):
                    low, high = min(code, codes[k]), max(code, codes[k])
                    if low == high:
                        continue
                    # A level's first choices lie side by side, to keep a banded graph in cache.
                    slot = (low * spread + (<uint64_t>(high - low) & spread - 1)) & last_slot
                    while table[slot].high != high or table[slot].low != low:
                        if table[slot].high == 0:
                            table[slot].low, table[slot].high, room = low, high, room - 1
                            break
                        step = (<uint64_t>low << 32 | high) * 0x9E3779B97F4A7C15ULL >> 32 | 1
                        slot = (slot + step) & last_slot
                    table[slot].weight += weight * shares[k]
                    if room <= 0:
                        self.is_full = True
                        return 0
                codes[seen % NEIGHBOURS], shares[seen % NEIGHBOURS] = code, weight / total
                weight, seen = 0, seen + 1
        return 0

    cdef inline double weight_of(self, int64_t start, int64_t stop) noexcept nogil:
        """Return the total weight of a range of the sorted rows."""
        cdef double total = 0
        cdef int64_t row
        if not self.is_weighted:
            return <double>(stop - start)
        for row in range(start, stop):
            total += self.sorted.weights[row]
        return total
