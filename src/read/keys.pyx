# Group keys: reading them as int64, finding the distinct ones, and looking up each row's rank.
#
# The distinct keys are found with a bitmap if their range is narrow, and otherwise with a hash
# table. sorted_keys.pyx has a quicker way for keys that are already sorted.
cimport cython
from cpython.mem cimport PyMem_RawFree
from cpython.pythread cimport PyThread_release_lock
from libc.stdint cimport (
    INT64_MAX, INT64_MIN, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)
from libc.string cimport memchr, memset

from ..arith.integers cimport ceil_div
from ..runtime.jobs cimport MIN_TASKS, Job, acquire
from ..simd.kernels cimport (
    FR_BOOL, FR_INT8, FR_INT16, FR_INT32, FR_TICKS, FR_UINT8, FR_UINT16, FR_UINT32, fr_prefetch,
)
from .columns cimport ColumnView, Source, common_length, packed, pick_rows, views_of
from .rows cimport BLOCK_ROWS

from numpy import empty, full


cdef extern from "Python.h" nogil:
    void* PyMem_RawCalloc(size_t count, size_t size)


cdef enum:
    TASK_ROWS = 16 * BLOCK_ROWS
    PROBED_KEYS = 256


ctypedef fused small_integer:
    int8_t
    int16_t
    int32_t
    uint8_t
    uint16_t
    uint32_t


cdef inline void widen_keys(const small_integer* values, Py_ssize_t n, int64_t* out) noexcept nogil:
    """Convert n small integers to int64."""
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = values[i]


cdef const int64_t* read_key_column(const ColumnView* column, Py_ssize_t start, Py_ssize_t n,
                                    int64_t* out, char* raw) noexcept nogil:
    """Return n keys as int64, in place or in `out`.

    A uint64 becomes the int64 with the same bits.
    """
    cdef const char* values = packed(column, start, n, raw if column.itemsize < 8 else <char*>out)
    cdef Py_ssize_t i
    if column.kind == FR_INT8:
        widen_keys(<const int8_t*>values, n, out)
    elif column.kind == FR_INT16:
        widen_keys(<const int16_t*>values, n, out)
    elif column.kind == FR_INT32:
        widen_keys(<const int32_t*>values, n, out)
    elif column.kind == FR_UINT8:
        widen_keys(<const uint8_t*>values, n, out)
    elif column.kind == FR_UINT16:
        widen_keys(<const uint16_t*>values, n, out)
    elif column.kind == FR_UINT32:
        widen_keys(<const uint32_t*>values, n, out)
    elif column.kind == FR_BOOL:
        for i in range(n):
            out[i] = values[i] != 0
    else:
        return <const int64_t*>values
    return out


@cython.final
cdef class Keys:
    """Integer columns of shape (rows,) that are read as one composite key.

    The key is the sum over the columns of (value - lowest) * factor, modulo 2^64.
    """

    def __cinit__(self, sources, const uint64_t[::1] lowest, const uint64_t[::1] factors):
        cdef Source source
        self.sources, self.count = list(sources), len(sources)
        self.lowest, self.factors = lowest, factors
        if not 0 < self.count == lowest.shape[0] == factors.shape[0]:
            raise ValueError("each key column needs a lowest value and a factor")
        self.columns = views_of(self.sources)
        for source in self.sources:
            self.n = common_length(self.sources[0], source, None)
            if source.column.kind < FR_BOOL:
                raise TypeError("key columns must hold integers")

    cdef KeyBlock read(self, Py_ssize_t start, Py_ssize_t n, double* scratch) noexcept nogil:
        """Return the keys of n rows. A row that is masked or NaT in any column is null."""
        return self.read_at(NULL, start, n, scratch)

    cdef KeyBlock read_at(self, const int64_t* indices, Py_ssize_t start, Py_ssize_t n,
                          double* scratch) noexcept nogil:
        """Do as `read` does or, unless `indices` is NULL, return the keys of the rows at those.

        That takes 5 n doubles of scratch, and `start` must be 0.
        """
        cdef ColumnView picked
        cdef uint64_t* total = <uint64_t*>scratch
        cdef uint8_t* is_null = <uint8_t*>(scratch + 3 * n)
        cdef const ColumnView* column
        cdef const int64_t* values
        cdef uint64_t lowest, factor
        cdef Py_ssize_t k, i
        cdef KeyBlock block
        block.keys, block.is_null = <const int64_t*>total, NULL
        for k in range(self.count):
            column = <ColumnView*>&self.columns[k, 0]
            if indices != NULL:
                picked = column[0]
                pick_rows(&picked, indices, n, <char*>(scratch + 4 * n), <char*>is_null + n)
                column = &picked
            lowest, factor = self.lowest[k], self.factors[k]
            values = read_key_column(column, start, n, <int64_t*>scratch + n,
                                     <char*>(scratch + 2 * n))
            if self.count == 1 and lowest == 0 and factor == 1:
                block.keys = values
            else:
                for i in range(n):
                    total[i] = (total[i] if k else 0) + (<uint64_t>values[i] - lowest) * factor
            if block.is_null == NULL and (column.mask != NULL or column.kind >= FR_TICKS):
                block.is_null = <uint8_t*>memset(is_null, 0, n)
            if column.kind >= FR_TICKS:
                for i in range(n):
                    is_null[i] |= values[i] == INT64_MIN
            if column.mask != NULL:
                for i in range(n):
                    is_null[i] |= column.mask[(start + i) * column.mask_stride] != 0
        return block


cdef inline uint64_t home_slot(const KeyMap* table, int64_t key) noexcept nogil:
    """Return the slot at which the search for a key starts."""
    cdef uint64_t mixed = <uint64_t>key * 0x9E3779B97F4A7C15ULL
    return (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93ULL >> 64 - table.bits


cdef inline Slot* slot_of(const KeyMap* table, int64_t key) noexcept nogil:
    """Return the slot that holds a key, or the empty one in which it belongs."""
    cdef uint64_t at = home_slot(table, key)
    while table.slots[at].key != key and table.slots[at].number:
        at = at + 1 & (<uint64_t>1 << table.bits) - 1
    return &table.slots[at]


cdef void find_keys(const KeyMap* table, const int64_t* keys, Py_ssize_t n,
                    int64_t* out) noexcept nogil:
    """Write each key's number less 1, or -1 if the table lacks it. `out` may be `keys`.

    All the keys of a batch take their first step, and then those that met another key take their
    next. So no branch depends on a collision, and the cache misses overlap.
    """
    cdef uint64_t[PROBED_KEYS] at
    cdef int64_t[PROBED_KEYS] wanted
    cdef int32_t[PROBED_KEYS] rows
    cdef const Slot* slots = table.slots
    cdef uint64_t last = (<uint64_t>1 << table.bits) - 1, step
    cdef Py_ssize_t start = 0, count, left, i
    cdef int64_t key
    cdef int32_t row
    cdef Slot slot
    while start < n:
        count = min(n - start, <Py_ssize_t>PROBED_KEYS)
        for i in range(count):
            wanted[i], rows[i] = keys[start + i], <int32_t>i
            at[i] = home_slot(table, wanted[i])
            fr_prefetch(slots + at[i])
        while count:
            left = 0
            for i in range(count):
                key, row, step, slot = wanted[i], rows[i], at[i] + 1 & last, slots[at[i]]
                out[start + row] = slot.number - 1
                wanted[left], rows[left], at[left] = key, row, step
                left += (slot.key != key) & (slot.number != 0)
            count = left
        start += PROBED_KEYS


cdef bint resize_map(KeyMap* table, int bits) noexcept nogil:
    """Rehash a table into 2^bits slots, without freeing the old. Return False if memory ran out."""
    cdef KeyMap larger
    cdef Py_ssize_t i
    larger.slots = <Slot*>PyMem_RawCalloc(<size_t>1 << bits, sizeof(Slot))
    larger.bits, larger.count = bits, table.count
    if larger.slots == NULL:
        return False
    if table.slots != NULL:
        for i in range(<Py_ssize_t>1 << table.bits):
            if table.slots[i].number:
                slot_of(&larger, table.slots[i].key)[0] = table.slots[i]
    table[0] = larger
    return True


cdef inline void add_key(KeyMap* table, int64_t key) noexcept nogil:
    """Add a key if it is new, numbering keys from 1 as they arrive. The table must have room."""
    cdef Slot* slot = slot_of(table, key)
    if not slot.number:
        table.count += 1
        slot.key, slot.number = key, table.count


cdef inline bint all_between(const int64_t* keys, Py_ssize_t n, uint64_t low,
                             uint64_t high) noexcept nogil:
    """Return whether all n keys lie from `low` to `high`, inclusive."""
    cdef uint64_t signs = 0
    cdef Py_ssize_t i
    for i in range(n):
        signs |= <uint64_t>keys[i] - low | high - <uint64_t>keys[i]
    return signs >> 63 == 0


# The lowest and highest keys so far, and how many bits have been set.
cdef struct KeyRange:
    int64_t low, high
    uint64_t count


@cython.final
cdef class BitmapKeysJob(Job):
    """Finds the distinct keys by setting a bit for each, modulo the length of the bitmap.

    It also notes the lowest and the highest key, and gives up if that range does not fit in the
    bitmap, which must start as zeros.
    """

    cdef Keys keys
    # It is written under the lock. To read a stale 0 without the lock only costs time.
    cdef uint8_t[::1] bitmap
    cdef KeyRange key_range

    def __cinit__(self, Keys keys not None, uint8_t[::1] bitmap not None):
        if bitmap.shape[0] == 0 or bitmap.shape[0] & (bitmap.shape[0] - 1):
            raise ValueError("the bitmap's length must be a power of two")
        self.keys, self.bitmap, self.key_range = keys, bitmap, KeyRange(INT64_MAX, INT64_MIN, 0)
        self.tasks, self.cost = ceil_div(keys.n, TASK_ROWS), keys.n
        self.scratch_doubles = KEY_DOUBLES + BLOCK_ROWS

    def result(self):
        """Return the distinct keys in ascending order, or None if the job gave up."""
        cdef uint64_t last_bit = 8 * self.bitmap.shape[0] - 1, key = self.key_range.low
        cdef Py_ssize_t count = 0
        if self.key_range.count and <uint64_t>self.key_range.high - key > last_bit:
            return None
        cdef int64_t[::1] distinct = empty(self.key_range.count, "i8")
        with nogil:
            while count < distinct.shape[0]:
                if self.bitmap[(key & last_bit) >> 3] == 0:
                    key |= 7
                distinct[count] = key
                count += self.bitmap[(key & last_bit) >> 3] >> (key & 7) & 1
                key += 1
        return distinct.base

    cdef KeyRange set_bits(self, const int64_t* keys, Py_ssize_t n) noexcept nogil:
        """Set the bits of n keys under the lock, and return the range of all the keys so far."""
        cdef uint8_t* bitmap = &self.bitmap[0]
        cdef uint64_t last_bit = 8 * self.bitmap.shape[0] - 1, bit
        cdef Py_ssize_t i
        acquire(self.lock)
        cdef KeyRange m = self.key_range
        for i in range(n):
            bit = <uint64_t>keys[i] & last_bit
            m.count += ~bitmap[bit >> 3] >> (bit & 7) & 1
            bitmap[bit >> 3] |= 1 << (bit & 7)
            m.low, m.high = min(m.low, keys[i]), max(m.high, keys[i])
        self.key_range = m
        PyThread_release_lock(self.lock)
        return m

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Set the bits of those of one task's keys that are not known yet."""
        cdef const uint8_t* bitmap = &self.bitmap[0]
        cdef int64_t* fresh = <int64_t*>scratch + KEY_DOUBLES
        cdef uint64_t last_bit = 8 * self.bitmap.shape[0] - 1, key_span, key
        cdef Py_ssize_t start = task * TASK_ROWS
        cdef Py_ssize_t stop = min(start + TASK_ROWS, self.keys.n)
        cdef Py_ssize_t n, i, count
        cdef uint8_t[BLOCK_ROWS] is_known
        cdef KeyRange m = self.set_bits(NULL, 0)
        cdef KeyBlock block
        while start < stop:
            key_span = <uint64_t>m.high - <uint64_t>m.low
            if m.count and key_span > last_bit:
                break
            n = min(stop - start, <Py_ssize_t>BLOCK_ROWS)
            block, count = self.keys.read(start, n, scratch), 0
            start += n
            if m.count == key_span + 1 and all_between(block.keys, n, m.low, m.high):
                continue
            key_span = key_span + 1 if m.count else 0
            for i in range(n):
                key = block.keys[i]
                is_known[i] = (key - m.low < key_span) & bitmap[(key & last_bit) >> 3] >> (key & 7)
            if block.is_null != NULL:
                for i in range(n):
                    is_known[i] |= block.is_null[i] != 0
            if memchr(is_known, 0, n) != NULL:
                for i in range(n):
                    if not is_known[i]:
                        fresh[count], count = block.keys[i], count + 1
            if count:
                m = self.set_bits(fresh, count)
        return 0


@cython.final
cdef class HashKeysJob(Job):
    """Finds the distinct keys with one hash table, to which the threads add under the lock.

    They search it without the lock, and trust only the entries that it had when they last held the
    lock. So a table that has been outgrown is kept until the job ends.
    """

    cdef Keys keys
    cdef KeyMap table
    cdef Slot* outgrown[64]  # by their number of bits
    cdef Py_ssize_t task_rows
    cdef bint out_of_memory

    def __cinit__(self, Keys keys not None):
        self.keys, self.cost, self.scratch_doubles = keys, 4 * keys.n, KEY_DOUBLES + BLOCK_ROWS
        self.task_rows = min(keys.n // MIN_TASKS + 1, <Py_ssize_t>TASK_ROWS)
        self.tasks = ceil_div(keys.n, self.task_rows)
        if not resize_map(&self.table, 8):
            raise MemoryError

    def __dealloc__(self):
        PyMem_RawFree(self.table.slots)
        for bits in range(64):
            PyMem_RawFree(self.outgrown[bits])

    cdef KeyMap add_keys(self, const int64_t* keys, Py_ssize_t n) noexcept nogil:
        """Add n keys under the lock, and return the table as it then is."""
        cdef KeyMap* table = &self.table
        cdef KeyMap old
        cdef Py_ssize_t i
        acquire(self.lock)
        for i in range(n):
            if self.out_of_memory:
                break
            add_key(table, keys[i])
            if table.count >> table.bits - 1:
                old = table[0]
                if resize_map(table, table.bits + 1 + (table.bits < 18)):
                    self.outgrown[old.bits] = old.slots
                else:
                    self.out_of_memory = True
        cdef KeyMap now = table[0]
        PyThread_release_lock(self.lock)
        return now

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Add those of one task's keys that are not known yet."""
        cdef KeyMap table = self.add_keys(NULL, 0)
        cdef int64_t* found = <int64_t*>scratch + KEY_DOUBLES
        cdef Py_ssize_t start = task * self.task_rows, n, i, count
        cdef Py_ssize_t stop = min(start + self.task_rows, self.keys.n)
        cdef KeyBlock block
        while start < stop and not self.out_of_memory:
            n = min(stop - start, <Py_ssize_t>BLOCK_ROWS)
            block, count = self.keys.read(start, n, scratch), 0
            find_keys(&table, block.keys, n, found)
            for i in range(n):
                if (<uint64_t>found[i] >= <uint64_t>table.count
                        and (block.is_null == NULL or not block.is_null[i])
                        and (count == 0 or found[count - 1] != block.keys[i])):
                    found[count], count = block.keys[i], count + 1
            if count:
                table = self.add_keys(found, count)
            start += n
        return 0

    def result(self):
        """Return the distinct keys, in no order."""
        if self.out_of_memory:
            raise MemoryError("fastreg ran out of memory for the group keys")
        cdef int64_t[::1] distinct = empty(self.table.count + 1, "i8")
        cdef Py_ssize_t i, count = 0
        for i in range(<Py_ssize_t>1 << self.table.bits):
            distinct[count] = self.table.slots[i].key
            count += self.table.slots[i].number != 0
        return distinct.base[:count]


@cython.final
cdef class Ranks:
    """Finds the index of a key in an ascending array of the distinct keys.

    It uses a subtraction if they are consecutive, an array if they are close, and otherwise a hash
    table.
    """

    def __cinit__(self, const int64_t[::1] distinct not None):
        cdef Py_ssize_t i, count = distinct.shape[0]
        self.distinct, self.count = distinct, count
        for i in range(1, count):
            if distinct[i - 1] >= distinct[i]:
                raise ValueError("distinct keys must ascend")
        cdef uint64_t key_span = (<uint64_t>distinct[count - 1] - <uint64_t>distinct[0]
                                  if count else 0)
        if count == 0 or key_span == <uint64_t>count - 1:
            return
        if key_span < 16 * <uint64_t>count and count < 1 << 30:
            self.is_direct, self.direct = True, full(key_span + 1, -1, "i4")
            for i in range(count):
                self.direct[distinct[i] - distinct[0]] = <int32_t>i
            return
        if not resize_map(&self.table, (<object>count).bit_length() + 1):
            raise MemoryError("fastreg ran out of memory for the group keys")
        for i in range(count):
            add_key(&self.table, distinct[i])

    def __dealloc__(self):
        PyMem_RawFree(self.table.slots)

    cdef bint index_rows(self, const KeyBlock* block, Py_ssize_t n, Py_ssize_t first,
                         Py_ssize_t stop, int64_t* groups) noexcept nogil:
        """Write the rank of each of n keys to `groups`, and return True if none is -1.

        A key gets -1 if it is null or unknown, or if its rank is not from `first` up to `stop`.
        Each key is copied before it is checked, so another thread that changes it can do no harm.
        """
        cdef const uint8_t* is_null = block.is_null
        cdef const int32_t* direct = &self.direct[0] if self.is_direct else NULL
        cdef KeyMap table = self.table
        cdef uint64_t lowest = self.distinct[0] if self.count and table.slots == NULL else 0
        cdef uint64_t key_span
        cdef const int64_t* keys = block.keys
        cdef Py_ssize_t i
        for i in range(n):
            groups[i] = <uint64_t>keys[i] - lowest
        if direct != NULL:
            key_span = self.direct.shape[0]
            for i in range(n):
                groups[i] = direct[groups[i]] if <uint64_t>groups[i] < key_span else -1
        elif table.slots != NULL:
            find_keys(&table, groups, n, groups)
        if is_null != NULL:
            for i in range(n):
                groups[i] |= -<int64_t>(is_null[i] != 0)
        if first < stop and all_between(groups, n, first, stop - 1):
            return True
        for i in range(n):
            groups[i] |= -<int64_t>(<uint64_t>groups[i] - first >= <uint64_t>(stop - first))
        return n == 0
