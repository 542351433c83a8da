# Absorbing fixed effects by demeaning, which is also called the within transformation.
#
# One pass finds the means of every variable for each level of a fixed effect, in double-double.
# Later passes subtract them from each row as it is read, so no demeaned copy is ever stored. With
# several fixed effects, the tables hold the effects that panels/ helps to solve for.
cimport cython
from libc.math cimport INFINITY, fabs, frexp, ldexp
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

from ..arith.double_double cimport DD, dd, dd_add, dd_div, dd_times, two_sum
from ..arith.integers cimport ceil_div
from ..read.blocks cimport (
    BlockReader, Segment, alloc_reader, inspect_views, load_block, must_stop, whole_rows,
)
from ..read.columns cimport ColumnView, check_sources, views_of
from ..read.group_scan cimport GroupScanJob, ScanCursor, bind_to_rows
from ..read.key_indexer cimport MAX_BLOCK_ROWS, KeyIndexer
from ..read.keys cimport LOOK_AHEAD
from ..runtime.jobs cimport MIN_TASKS, Job
from ..runtime.scratch cimport Arena, alloc_doubles
from ..simd.kernels cimport Block, Levels, fr_prefetch, simd

# A mean's low half that is this small is only the rounding of its sums. It is dropped, so that a
# variable that is constant within a level demeans to exactly 0.
cdef double SUMS_NOISE = 2.0 ** -90
cdef double LEAST_MODERATE = 2.0 ** -40, MOST_MODERATE = 2.0 ** 40  # weights

FIXED_EFFECT_MEANS_START, MAX_FIXED_EFFECTS, DROPPED_ROW = EFFECT_MEANS, MAX_KEYS, ROW_DROPPED


cdef inline bint is_cached(Py_ssize_t levels, Py_ssize_t width) noexcept nogil:
    """Return whether a table is small enough to stay in a core's own cache."""
    return levels * width <= 1 << 16


cdef inline void prefetch_key(const double* row, Py_ssize_t width) noexcept nogil:
    """Prefetch one level's row of the table."""
    fr_prefetch(row)
    fr_prefetch(row + width // 2)
    fr_prefetch(row + width - 1)


@cython.final
cdef class FixedEffectMeans:
    """A table for each of some fixed effects, and the means to find each row's level in it.

    A table has shape (levels, EFFECT_MEANS + 2 * variables), or a multiple of those rows while it
    is summed. With `has_singletons`, the scores must leave out any level that has a single row.
    """

    def __cinit__(self, indexers, tables, bint has_singletons=False):
        cdef KeyIndexer indexer
        cdef double[:, ::1] table
        cdef Py_ssize_t levels
        self.kept, self.has_singletons = [], has_singletons
        if not 0 < len(indexers) == len(tables) <= MAX_KEYS:
            raise ValueError("each of a few keys needs a table")
        for indexer, table in zip(indexers, tables):
            if indexer is None or table is None:
                raise TypeError("each key needs its indexer and its table")
            if not self.count:
                self.rows, self.width = indexer.keys.n, table.shape[1]
            levels = indexer.ranks.count
            if (indexer.keys.n != self.rows or table.shape[1] != self.width
                    or table.shape[0] < levels):
                raise ValueError("the table needs a row for each key")
            self.keys[self.count] = Key(<void*>indexer, NULL, levels,
                                        table.shape[0] // max(levels, 1))
            if levels:
                self.keys[self.count].table = &table[0, 0]
            self.kept.append((indexer, table))
            self.count += 1

    cdef int check_size(self, Py_ssize_t rows, Py_ssize_t variables) except -1:
        """Raise ValueError unless the tables are for so many rows and variables."""
        if self.rows != rows or variables < 2 or self.width != EFFECT_MEANS + 2 * variables:
            raise ValueError("the keys' means do not match the columns")
        return 0

    cdef void list_upcoming(self, BlockReader* reader, const Segment* rows,
                            Py_ssize_t start) noexcept nogil:
        """Add the next block's keys to what the block that was loaded from `start` prefetches."""
        cdef Py_ssize_t k
        for k in range(self.count):
            (<KeyIndexer>self.keys[k].indexer).list_upcoming(reader, rows, start)

    cdef void demean(self, BlockReader* reader, const Segment* rows, Py_ssize_t start,
                     int64_t* levels) noexcept nogil:
        """Subtract each row's entries from the block that was just loaded from `start` in `rows`.

        `levels` needs room for a whole block. It is left with each row's level of the last key.
        """
        cdef Py_ssize_t k
        cdef Levels own
        memset(levels + reader.rows, 0, (reader.block.n - reader.rows) * sizeof(int64_t))
        self.list_upcoming(reader, rows, start)
        for k in range(self.count):
            index_levels(&self.keys[k], rows, start, reader.rows, levels)
            own = Levels(levels, self.keys[k].table, is_cached(self.keys[k].levels, self.width))
            if self.keys[k].levels:
                simd.demean(&reader.block, &own, k, self.count)


cdef inline double add_weight(double* key, double w) noexcept nogil:
    """Add w to a level's total weight, and return it in that level's own unit.

    The unit comes from the level's first weight, so that no product leaves float64's range.
    """
    cdef DD* weight = <DD*>(key + EFFECT_WEIGHT)
    cdef int exponent = 0
    if key[EFFECT_ROWS] == 0:
        frexp(w, &exponent)
        key[EFFECT_WEIGHT_UNIT] = ldexp(1, min(1 - exponent, 1000))
    weight[0] = dd_add(weight[0], dd(w * key[EFFECT_WEIGHT_UNIT], 0))
    return w * key[EFFECT_WEIGHT_UNIT]


cdef inline void add_row(double* key, const Block* block, Py_ssize_t i, double w) noexcept nogil:
    """Add row i of a block, with weight w, to a level's sums."""
    cdef DD* sums = <DD*>(key + EFFECT_MEANS)
    cdef Py_ssize_t j, at
    cdef DD value
    key[EFFECT_ROWS] += 1
    for j in range(1, block.columns):
        at = j * block.pitch + i
        value = dd(block.hi[at], block.lo[at] if block.has_lo[j] else -0.0)
        sums[j - 1] = dd_add(sums[j - 1], value if w == 1 else dd_times(value, w))


cdef inline void add_sums(double* key, const double* later, Py_ssize_t variables) noexcept nogil:
    """Add a level's sums from a later part of the rows to those from the first."""
    if key[EFFECT_ROWS] == 0:
        key[EFFECT_WEIGHT_UNIT] = later[EFFECT_WEIGHT_UNIT]
    cdef double unit = later[EFFECT_WEIGHT_UNIT]
    cdef double scale = key[EFFECT_WEIGHT_UNIT] / unit if unit else 1
    cdef Py_ssize_t j, at
    key[EFFECT_ROWS] += later[EFFECT_ROWS]
    for j in range(variables + 1):
        at = EFFECT_MEANS + 2 * j if j < variables else <Py_ssize_t>EFFECT_WEIGHT
        (<DD*>(key + at))[0] = dd_add((<DD*>(key + at))[0],
                                      dd(later[at] * scale, later[at + 1] * scale))


cdef inline void divide_sums(double* key, Py_ssize_t variables) noexcept nogil:
    """Turn a level's sums into means, and its total weight back into the weights' own units."""
    cdef DD* means = <DD*>(key + EFFECT_MEANS)
    cdef Py_ssize_t j
    if key[EFFECT_WEIGHT_UNIT] == 0:  # the fit has no weights
        key[EFFECT_WEIGHT], key[EFFECT_WEIGHT_UNIT] = key[EFFECT_ROWS], 1
    for j in range(variables):
        means[j] = dd_div(two_sum(means[j].hi, means[j].lo), (<DD*>(key + EFFECT_WEIGHT))[0])
        means[j].lo *= fabs(means[j].lo) > SUMS_NOISE * fabs(means[j].hi)
    key[EFFECT_WEIGHT] /= key[EFFECT_WEIGHT_UNIT]


cdef inline bint are_moderate(const double* weights, Py_ssize_t n) noexcept nogil:
    """Return whether these weights can be summed as they are, and not in each level's own unit."""
    cdef Py_ssize_t others = 0, i
    for i in range(n):
        others += (weights[i] > MOST_MODERATE) | ((weights[i] > 0) & (weights[i] < LEAST_MODERATE))
    return others == 0


cdef void add_block(const BlockReader* reader, const Levels* keys, Py_ssize_t count) noexcept nogil:
    """Add each usable row of the loaded block to its level's sums, for each of `count` keys.

    The level of any other row is set to -1.
    """
    cdef Block block = reader.block
    cdef Py_ssize_t n = reader.rows, width = EFFECT_MEANS + 2 * (block.columns - 1), i, k
    cdef bint is_weighted = reader.views[0].data != NULL
    cdef const int64_t* levels
    cdef double* key
    if reader.has_missing:
        for k in range(count):
            for i in range(n):
                keys[k].levels[i] = keys[k].levels[i] if block.w[i] > 0 else -1
    if simd.add_to_levels != NULL and (not is_weighted or are_moderate(block.w, n)):
        simd.add_to_levels(&block, n, keys, count, is_weighted)
        return
    for k in range(count):
        levels = keys[k].levels
        for i in range(n):
            prefetch_key(keys[k].table + max(levels[min(i + LOOK_AHEAD, n - 1)], 0) * width, width)
            if levels[i] >= 0:
                key = keys[k].table + levels[i] * width
                add_row(key, &block, i, add_weight(key, block.w[i]) if is_weighted else 1)


cdef void renormalise(const Block* block) noexcept nogil:
    """Make the low halves of demeaned values small again, so that their sums keep every digit."""
    cdef Py_ssize_t i, j
    cdef DD value
    for j in range(1, block.columns):
        for i in range(j * block.pitch, j * block.pitch + block.n):
            value = two_sum(block.hi[i], block.lo[i])
            block.hi[i], block.lo[i] = value.hi, value.lo


cdef bint finish_levels(const Key* key, Py_ssize_t first, Py_ssize_t stop,
                        Py_ssize_t variables) noexcept nogil:
    """Add up the copies of a range of levels, and turn their sums into means.

    Return False if some sum has overflowed.
    """
    cdef Py_ssize_t width = EFFECT_MEANS + 2 * variables, level, copy, j
    cdef bint is_finite = True
    cdef double* sums
    for level in range(first, stop):
        sums = key.table + level * width
        for copy in range(1, key.copies):
            add_sums(sums, sums + copy * key.levels * width, variables)
        if sums[EFFECT_ROWS]:
            divide_sums(sums, variables)
        for j in range(width):
            is_finite &= fabs(sums[j]) < INFINITY
    return is_finite


cdef int check_parts(FixedEffectMeans tables, const int64_t[::1] starts) except -1:
    """Raise ValueError unless these parts cover the rows, and no table has too few copies."""
    cdef Py_ssize_t parts = starts.shape[0] - 1, k
    cdef bint is_valid = parts > 0 and starts[0] == 0 and starts[parts] == tables.rows
    for k in range(parts):
        is_valid &= starts[k] <= starts[k + 1]
    for k in range(tables.count):
        is_valid &= tables.keys[k].copies in (0, 1, parts)
    if not is_valid:
        raise ValueError("the parts do not match the rows and the tables")
    return 0


@cython.final
cdef class FixedEffectMeansJob(GroupScanJob):
    """Computes the means for each level of a fixed effect.

    `table` must hold zeros, and have a row for each level in each part. The means end up in the
    rows of the first part.
    """

    cdef double[:, ::1] table
    cdef Py_ssize_t predictors
    cdef size_t reader_bytes
    cdef readonly bint has_overflowed

    def __cinit__(self, sources, keys, ranks, bounds, parts, threads,
                  double[:, ::1] table not None):
        cdef Arena arena = Arena(NULL, 0, False)
        cdef BlockReader reader
        self.table, self.predictors = table, len(self.sources) - 2
        if (table.shape[0] < self.ranks.count * self.parts
                or table.shape[1] != EFFECT_MEANS + 2 * (self.predictors + 1)):
            raise ValueError("the table does not match the keys and the columns")
        alloc_reader(&reader, &arena, self.predictors, self.predictors, self.keys.n)
        self.reader_bytes = arena.used
        self.scratch_doubles += arena.used // sizeof(double)

    cdef int consume_rows(self, ScanCursor* cursor, double* scratch) noexcept nogil:
        """Add a task's rows to their levels' sums, and return their row flags."""
        cdef Arena arena = Arena(<char*>memset(scratch, 0, self.reader_bytes), 0, True)
        cdef BlockReader reader
        cdef Segment rows
        cdef Levels key
        cdef Py_ssize_t done
        alloc_reader(&reader, &arena, self.predictors, self.predictors, self.keys.n)
        while self.next_rows(cursor):
            rows, done = bind_to_rows(&reader, cursor), 0
            while done < rows.count:
                load_block(&reader, &rows, done, rows.count)
                key = Levels(cursor.groups + done, &self.table[0, 0],
                             is_cached(self.ranks.count, self.table.shape[1]))
                add_block(&reader, &key, 1)
                done += reader.rows
        return reader.row_flags

    cdef void finish_groups(self, Py_ssize_t first, Py_ssize_t stop,
                            double* scratch) noexcept nogil:
        cdef Key key = Key(NULL, &self.table[0, 0], self.ranks.count, self.parts)
        if not finish_levels(&key, first, stop, self.predictors + 1):
            self.has_overflowed = True


@cython.final
cdef class LevelSumsJob(Job):
    """Computes the means for each level of several fixed effects, in one pass over the rows.

    Part k has the rows from starts[k] up to starts[k + 1]. Each table of `sums` must hold zeros,
    and have a copy of its levels for each part, unless no two parts share a level. The means end up
    in the first copy.
    """

    cdef list sources
    cdef uint8_t[:, ::1] views
    cdef FixedEffectMeans sums, effects
    cdef const int64_t[::1] starts
    cdef const uint8_t[::1] is_dropped
    cdef uint8_t[::1] notes
    cdef Py_ssize_t predictors
    cdef bint is_finishing
    cdef readonly bint has_overflowed

    def __cinit__(self, sources, FixedEffectMeans sums not None, const int64_t[::1] starts not None,
                  uint8_t[::1] notes not None, const uint8_t[::1] is_dropped,
                  FixedEffectMeans effects):
        """Take the weights or None, each predictor, and y, all of shape (rows,).

        `notes` holds zeros, and gets the reason why each row was left out. `is_dropped` is None, or
        says of each level of each key in turn whether its rows are to be. Any `effects` are
        subtracted from the rows first.
        """
        cdef Arena arena = Arena(NULL, 0, False)
        cdef Levels[MAX_KEYS] keys
        cdef BlockReader reader
        cdef Py_ssize_t levels = 0, k
        self.sources, self.sums, self.effects = list(sources), sums, effects
        self.starts, self.notes, self.is_dropped = starts.base.copy(), notes, is_dropped
        self.predictors, self.tasks = len(self.sources) - 2, starts.shape[0] - 1
        if check_sources(self.sources, len(self.sources)) != 1:
            raise ValueError("the columns must be vectors")
        sums.check_size(self.sources[1].rows, self.predictors + 1)
        if effects is not None:
            effects.check_size(sums.rows, self.predictors + 1)
        check_parts(sums, self.starts)
        for k in range(sums.count):
            levels += sums.keys[k].levels
        if notes.shape[0] != sums.rows or (is_dropped is not None and len(is_dropped) != levels):
            raise ValueError("each row needs a note, and each level a flag")
        self.views = views_of(self.sources)
        self.alloc_task(&reader, keys, &arena)
        self.scratch_doubles = arena.used // sizeof(double)
        self.cost = sums.rows * (self.predictors + 1) * (1 + sums.count)

    cdef void alloc_task(self, BlockReader* reader, Levels* keys, Arena* arena) noexcept nogil:
        """Allocate a task's reader, and room for a block's levels of each key."""
        cdef Py_ssize_t k
        alloc_reader(reader, arena, self.predictors, self.predictors, self.sums.rows)
        for k in range(self.sums.count):
            keys[k].levels = <int64_t*>alloc_doubles(arena, MAX_BLOCK_ROWS)

    cdef bint next_round(self) noexcept nogil:
        """Follow the round that sums the parts with one that finishes the levels."""
        if self.is_finishing:
            return False
        self.is_finishing, self.tasks, self.claimed = True, MIN_TASKS, 0
        return True

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef Py_ssize_t share, k
        cdef const Key* key
        if not self.is_finishing:
            return self.sum_part(task, scratch)
        for k in range(self.sums.count):
            key = &self.sums.keys[k]
            share = ceil_div(key.levels, MIN_TASKS)
            if not finish_levels(key, task * share, min((task + 1) * share, key.levels),
                                 self.predictors + 1):
                self.has_overflowed = True
        return 0

    cdef int sum_part(self, Py_ssize_t part, double* scratch) noexcept nogil:
        """Add one part's rows to their levels' sums, and return their row flags."""
        cdef Arena arena = Arena(<char*>memset(scratch, 0, 8 * self.scratch_doubles), 0, True)
        cdef Py_ssize_t start = self.starts[part], stop = self.starts[part + 1], k
        cdef Segment rows = whole_rows(self.sums.rows)
        cdef Levels[MAX_KEYS] keys
        cdef BlockReader reader
        cdef const Key* key
        self.alloc_task(&reader, keys, &arena)
        reader.views = <ColumnView*>&self.views[0, 0]
        inspect_views(&reader)
        for k in range(self.sums.count):
            key = &self.sums.keys[k]
            keys[k].table, keys[k].is_cached = key.table, is_cached(key.levels, self.sums.width)
            if key.copies > 1:
                keys[k].table += part * key.levels * self.sums.width
        while start < stop and not must_stop(&reader, start - self.starts[part], <void*>self):
            load_block(&reader, &rows, start, stop)
            if self.effects is not None:
                self.effects.demean(&reader, &rows, start, keys[0].levels)
                renormalise(&reader.block)
            else:
                self.sums.list_upcoming(&reader, &rows, start)
            for k in range(self.sums.count):
                index_levels(&self.sums.keys[k], &rows, start, reader.rows, keys[k].levels)
            if reader.has_missing or self.is_dropped is not None:
                self.note_rows(&reader, keys, &self.notes[start])
            add_block(&reader, keys, self.sums.count)
            start += reader.rows
        return reader.row_flags

    cdef void note_rows(self, const BlockReader* reader, Levels* keys,
                        uint8_t* notes) noexcept nogil:
        """Note the loaded block's rows that are to be left out, and set their levels to -1."""
        cdef Py_ssize_t first = 0, i, k
        cdef const uint8_t* is_dropped
        cdef const int64_t* levels
        if self.is_dropped is not None and self.is_dropped.shape[0]:
            for k in range(self.sums.count):
                is_dropped, levels = &self.is_dropped[0] + first, keys[k].levels
                for i in range(reader.rows):
                    notes[i] |= levels[i] >= 0 and is_dropped[levels[i]] != 0
                first += self.sums.keys[k].levels
        if reader.has_missing:
            for i in range(reader.rows):
                notes[i] = notes[i] if reader.block.w[i] > 0 else <uint8_t>ROW_UNUSABLE
        for k in range(self.sums.count):
            for i in range(reader.rows):
                keys[k].levels[i] = -1 if notes[i] else keys[k].levels[i]
