# Group keys: reading them as int64, finding the distinct ones, and numbering rows by them.
cimport cython
from cpython.mem cimport PyMem_RawFree
from libc.stdint cimport (
    INT64_MIN, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)
from libc.string cimport memset

from ..arith.integers cimport ceil_div
from ..runtime.jobs cimport SlicedJob
from ..simd.kernels cimport (
    FR_BOOL, FR_INT8, FR_INT16, FR_INT32, FR_TICKS, FR_UINT8, FR_UINT16, FR_UINT32, fr_prefetch,
)
from .columns cimport ColumnView, Source, common_length, packed, views_of
from .rows cimport BLOCK_ROWS

from numpy import full, zeros


cdef extern from "Python.h" nogil:
    void* PyMem_RawCalloc(size_t count, size_t size)


ctypedef fused small_integer:
    int8_t
    int16_t
    int32_t
    uint8_t
    uint16_t
    uint32_t


cdef inline void widen_keys(const small_integer* values, Py_ssize_t n, int64_t* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = values[i]


cdef const int64_t* read_key_column(const ColumnView* column, Py_ssize_t start, Py_ssize_t n,
                                    int64_t* out, char* raw) noexcept nogil:
    """uint64 keys are read as the int64 with the same bits."""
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
    """Integer columns, read as one key: the sum of (value - lowest) * factor, modulo 2^64."""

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
        cdef uint64_t* total = <uint64_t*>scratch
        cdef uint8_t* absent = <uint8_t*>(scratch + 3 * n)
        cdef const ColumnView* column
        cdef const int64_t* values
        cdef uint64_t lowest, factor
        cdef Py_ssize_t k, i
        cdef KeyBlock block
        block.keys, block.absent = <const int64_t*>total, NULL
        for k in range(self.count):
            column = <ColumnView*>&self.columns[k, 0]
            lowest, factor = self.lowest[k], self.factors[k]
            values = read_key_column(column, start, n, <int64_t*>scratch + n,
                                     <char*>(scratch + 2 * n))
            if self.count == 1 and lowest == 0 and factor == 1:
                block.keys = values
            else:
                for i in range(n):
                    total[i] = (total[i] if k else 0) + (<uint64_t>values[i] - lowest) * factor
            if block.absent == NULL and (column.mask != NULL or column.kind >= FR_TICKS):
                block.absent = <uint8_t*>memset(absent, 0, n)
            if column.kind >= FR_TICKS:
                for i in range(n):
                    absent[i] |= values[i] == INT64_MIN
            if column.mask != NULL:
                for i in range(n):
                    absent[i] |= column.mask[(start + i) * column.mask_stride] != 0
        return block


cdef inline uint64_t home_of(const KeyMap* table, int64_t key) noexcept nogil:
    cdef uint64_t mixed = <uint64_t>key * 0x9E3779B97F4A7C15ULL
    return (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93ULL >> 64 - table.bits


cdef inline Slot* slot_of(const KeyMap* table, int64_t key) noexcept nogil:
    cdef uint64_t at = home_of(table, key)
    while table.slots[at].key != key and table.slots[at].number:
        at = at + 1 & (<uint64_t>1 << table.bits) - 1
    return &table.slots[at]


cdef bint resize_map(KeyMap* table, int bits) noexcept nogil:
    """False if memory ran out."""
    cdef KeyMap larger
    cdef Py_ssize_t i
    larger.slots = <Slot*>PyMem_RawCalloc(<size_t>1 << bits, sizeof(Slot))
    larger.bits, larger.count = bits, table.count
    if larger.slots == NULL:
        return False
    for i in range(<Py_ssize_t>1 << table.bits if table.slots != NULL else 0):
        if table.slots[i].number:
            slot_of(&larger, table.slots[i].key)[0] = table.slots[i]
    PyMem_RawFree(table.slots)
    table[0] = larger
    return True


cdef inline bint add_key(KeyMap* table, int64_t key) noexcept nogil:
    """Numbers keys from 1, in the order of their first arrival. False if memory ran out."""
    cdef Slot* slot = slot_of(table, key)
    if slot.number:
        return True
    table.count += 1
    slot.key, slot.number = key, table.count
    return table.count >> table.bits - 1 == 0 or resize_map(table, table.bits + 1)


cdef inline bint all_between(const int64_t* keys, Py_ssize_t n, uint64_t low,
                             uint64_t high) noexcept nogil:
    cdef uint64_t signs = 0
    cdef Py_ssize_t i
    for i in range(n):
        signs |= <uint64_t>keys[i] - low | high - <uint64_t>keys[i]
    return signs >> 63 == 0


@cython.final
cdef class MarkKeysJob(SlicedJob):
    """Each task sets the bit of each key modulo the length of its bitmap, and notes the lowest
    key, the highest and the count. That finds the keys if their range fits in the bitmap."""

    cdef Keys keys
    cdef uint8_t[:, ::1] marks
    cdef int64_t[:, ::1] ranges

    def __cinit__(self, Keys keys not None, uint8_t[:, ::1] marks, int64_t[:, ::1] ranges):
        if marks.shape[0] != ranges.shape[0] or ranges.shape[1] != 3 or marks.shape[1] == 0:
            raise ValueError("each task needs a bitmap and a range")
        self.keys, self.marks, self.ranges = keys, marks, ranges
        self.tasks, self.cost, self.scratch_doubles = marks.shape[0], keys.n, KEY_DOUBLES

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef uint8_t* marks = &self.marks[task, 0]
        cdef uint64_t last_bit = 8 * self.marks.shape[1] - 1, bit, marked = self.ranges[task, 2]
        cdef int64_t low = self.ranges[task, 0], high = self.ranges[task, 1], key
        cdef Py_ssize_t share = ceil_div(self.stop - self.start, self.tasks), n, i
        cdef Py_ssize_t start = self.start + task * share
        cdef Py_ssize_t stop = min(start + share, self.stop, self.keys.n)
        cdef KeyBlock block
        while start < stop and (high < low or <uint64_t>high - <uint64_t>low <= last_bit):
            n = min(stop - start, <Py_ssize_t>BLOCK_ROWS)
            block = self.keys.read(start, n, scratch)
            start += n
            if marked and marked - 1 == <uint64_t>high - <uint64_t>low and all_between(
                    block.keys, n, low, high):
                continue
            for i in range(n):
                key = block.keys[i]
                bit = <uint64_t>key & last_bit
                if (block.absent == NULL or not block.absent[i]) and not (
                        low <= key <= high and marks[bit >> 3] >> (bit & 7) & 1):
                    marks[bit >> 3] |= 1 << (bit & 7)
                    low, high = min(low, key), max(high, key)
                    marked += 1
        self.ranges[task, 0], self.ranges[task, 1], self.ranges[task, 2] = low, high, marked
        return 0


@cython.final
@cython.no_gc_clear
cdef class HashKeysJob(SlicedJob):
    """Each task collects the distinct keys of its rows."""

    cdef Keys keys
    cdef uint8_t[:, ::1] maps  # a KeyMap in each row
    cdef bint out_of_memory

    def __cinit__(self, Keys keys not None, Py_ssize_t threads):
        self.keys, self.cost, self.scratch_doubles = keys, 4 * keys.n, KEY_DOUBLES
        self.maps = zeros((threads, sizeof(KeyMap)), "u1")
        self.tasks = threads
        for task in range(threads):
            if not resize_map(self.map_of(task), 8):
                raise MemoryError

    def __dealloc__(self):
        for task in range(self.tasks):
            PyMem_RawFree(self.map_of(task).slots)

    cdef inline KeyMap* map_of(self, Py_ssize_t task) noexcept nogil:
        return <KeyMap*>&self.maps[task, 0]

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef KeyMap table = self.map_of(task)[0]
        cdef Py_ssize_t share = ceil_div(self.stop - self.start, self.tasks), n, i
        cdef Py_ssize_t start = self.start + task * share
        cdef Py_ssize_t stop = min(start + share, self.stop, self.keys.n)
        cdef KeyBlock block
        while start < stop and not self.out_of_memory:
            n = min(stop - start, <Py_ssize_t>BLOCK_ROWS)
            block = self.keys.read(start, n, scratch)
            for i in range(n):
                if i + LOOK_AHEAD < n:
                    fr_prefetch(&table.slots[home_of(&table, block.keys[i + LOOK_AHEAD])])
                if (block.absent == NULL or not block.absent[i]) and not add_key(
                        &table, block.keys[i]):
                    self.out_of_memory = True
                    break
            start += n
        self.map_of(task)[0] = table
        return 0

    def found(self):
        """The keys as int64 bytes, in no order, and once for each task that met them."""
        cdef Py_ssize_t task, i, count = 0
        if self.out_of_memory:
            raise MemoryError("fastreg ran out of memory for the group keys")
        for task in range(self.tasks):
            count += self.map_of(task).count
        found = bytearray(8 * count)
        cdef int64_t* out = <int64_t*><char*>found
        for task in range(self.tasks):
            for i in range(<Py_ssize_t>1 << self.map_of(task).bits):
                if self.map_of(task).slots[i].number:
                    out[0] = self.map_of(task).slots[i].key
                    out += 1
        return found


@cython.final
cdef class Ranks:
    """The place of each key among the distinct ones, which ascend."""

    def __cinit__(self, const int64_t[::1] distinct not None):
        cdef Py_ssize_t i, count = distinct.shape[0]
        self.distinct, self.count = distinct, count
        for i in range(1, count):
            if distinct[i - 1] >= distinct[i]:
                raise ValueError("distinct keys must ascend")
        cdef uint64_t reach = <uint64_t>distinct[count - 1] - <uint64_t>distinct[0] if count else 0
        if count == 0 or reach == <uint64_t>count - 1:
            return
        if reach < 16 * <uint64_t>count and count < 1 << 30:
            self.is_direct, self.direct = True, full(reach + 1, -1, "i4")
            for i in range(count):
                self.direct[distinct[i] - distinct[0]] = <int32_t>i
            return
        if not resize_map(&self.table, (<object>count).bit_length() + 1):
            raise MemoryError("fastreg ran out of memory for the group keys")
        for i in range(count):
            add_key(&self.table, distinct[i])

    def __dealloc__(self):
        PyMem_RawFree(self.table.slots)

    cdef Py_ssize_t select(self, const KeyBlock* block, Py_ssize_t n, Py_ssize_t first,
                           Py_ssize_t stop, int32_t* rows, int64_t* groups) noexcept nogil:
        """Lists the rows of groups first to stop, and each one's group. Returns how many.

        Each key is read once and checked, so another thread that changes it can do no harm.
        """
        cdef uint64_t lowest = self.distinct[0], low = self.distinct[first], key
        cdef uint64_t reach = <uint64_t>self.distinct[stop - 1] - low
        cdef const volatile int64_t* keys = block.keys
        cdef Py_ssize_t i, count = 0, kept = 0
        cdef int64_t group
        for i in range(n):
            key = <uint64_t>keys[i] - low
            rows[count], groups[count] = <int32_t>i, key
            count += key <= reach
        for i in range(count):
            groups[i] = <uint64_t>groups[i] + (low - lowest)
        if not self.is_direct and self.table.slots == NULL and block.absent == NULL:
            return count
        for i in range(count):
            group = groups[i]
            if self.is_direct:
                fr_prefetch(&self.direct[groups[min(i + 2 * LOOK_AHEAD, count - 1)]])
                group = self.direct[group]
            elif self.table.slots != NULL:
                key = <uint64_t>groups[min(i + LOOK_AHEAD, count - 1)] + lowest
                fr_prefetch(&self.table.slots[home_of(&self.table, key)])
                group = slot_of(&self.table, <uint64_t>group + lowest).number - 1
            rows[kept], groups[kept] = rows[i], group
            kept += group >= 0 and (block.absent == NULL or not block.absent[rows[i]])
        return kept
