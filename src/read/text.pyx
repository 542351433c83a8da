# Dictionary encoding of text keys in Arrow's layouts. Each distinct text gets the next code when it
# is first met.
cimport cython
from cpython.mem cimport PyMem_RawFree, PyMem_RawRealloc
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from ..runtime.jobs cimport zeroed
from ..simd.kernels cimport fr_prefetch

from numpy import empty, zeros

cdef enum:
    HEAD_BYTES = 16  # a slot holds so many of a text's bytes, so short ones need no other memory
    # An Arrow string view has the length, and then either up to 12 bytes of text, or the first 4
    # and the buffer and offset of the whole text.
    VIEW_BYTES = 16
    TEXTS_AT_ONCE = 64
    NULL_TEXT = -1

cdef uint8_t[2 * HEAD_BYTES] HEAD_MASKS
memset(HEAD_MASKS, 255, HEAD_BYTES)


# One of an Arrow array's buffers.
cdef struct Span:
    const char* data
    uint64_t size


# One row's text, and its hash.
cdef struct Text:
    uint64_t[2] head  # its first bytes, then zeros
    uint64_t hash
    const char* data
    int64_t length


# An entry of the hash table.
cdef struct TextSlot:
    uint64_t[2] head
    int64_t start  # the text's offset in the table's `texts`
    uint32_t length, number  # the number counts from 1, and is 0 in an empty slot


# One Arrow array.
cdef struct Chunk:
    const Span* spans  # the validity bitmap, the offsets or views, and then the bytes
    Py_ssize_t span_count, index_bytes


cdef inline uint64_t mixed(uint64_t state, uint64_t word) noexcept nogil:
    """Return a hash state with one more word mixed into it."""
    state = (state ^ word) * 0x9E3779B97F4A7C15ULL
    return state ^ state >> 32


cdef inline uint64_t hash_of(const uint64_t* head, const char* data, int64_t length) noexcept nogil:
    """Return the hash of a text, given its zero-padded first bytes in `head`."""
    cdef uint64_t state = mixed(length, head[0]) + mixed(0, head[1]) * 5, word
    cdef int64_t at = HEAD_BYTES
    while at < length:
        memcpy(&word, data + min(at, length - 8), 8)
        state, at = mixed(state, word), at + 8
    return state * 0xD6E8FEB86659FD93ULL


cdef inline size_t home_slot(uint64_t hash, int bits) noexcept nogil:
    """Return the slot at which a search starts: the first of two that share a cache line."""
    return (hash >> (65 - bits)) << 1


cdef inline bint starts_alike(const TextSlot* slot, const Text* text) noexcept nogil:
    """Return whether a slot's text has the same length and the same first bytes as this one."""
    return (slot.head[0] ^ text.head[0] | slot.head[1] ^ text.head[1]
            | <uint64_t>(slot.length ^ text.length)) == 0


cdef inline bint read_text(const Chunk* chunk, Py_ssize_t row, Text* text) noexcept nogil:
    """Find and hash one row's text. Return False if its index points outside the buffers."""
    cdef const char* entry = chunk.spans[1].data + row * chunk.index_bytes
    cdef Span within = chunk.spans[2]
    cdef int32_t[4] narrow
    cdef int64_t[2] wide
    cdef uint64_t[2] masks
    cdef uint64_t start, length
    if chunk.spans[0].size and not chunk.spans[0].data[row >> 3] >> (row & 7) & 1:
        text.length, text.hash = NULL_TEXT, 0
        return True
    if chunk.index_bytes == 8:
        memcpy(wide, entry, 16)
        start, length = wide[0], <uint64_t>wide[1] - <uint64_t>wide[0]
    elif chunk.index_bytes == 4:
        memcpy(narrow, entry, 8)
        start, length = narrow[0], <int64_t>narrow[1] - narrow[0]
    else:
        memcpy(narrow, entry, VIEW_BYTES)
        within, start, length = chunk.spans[1], row * VIEW_BYTES + 4, narrow[0]
        if length > 12:
            if not 0 <= narrow[2] < chunk.span_count - 2:
                return False
            within, start = chunk.spans[2 + narrow[2]], narrow[3]
    if start > within.size or length > min(within.size - start, <uint64_t>INT32_MAX):
        return False
    text.data, text.length = within.data + start, length
    if within.size - start >= HEAD_BYTES:
        memcpy(text.head, text.data, HEAD_BYTES)
        memcpy(masks, &HEAD_MASKS[HEAD_BYTES - min(length, <uint64_t>HEAD_BYTES)], HEAD_BYTES)
        text.head[0], text.head[1] = text.head[0] & masks[0], text.head[1] & masks[1]
    else:
        memcpy(memset(text.head, 0, HEAD_BYTES), text.data, length)
    text.hash = hash_of(text.head, text.data, length)
    return True


@cython.final
cdef class TextTable:
    """A hash table of distinct texts, for one thread at a time.

    It uses open addressing, and is kept at most half full.
    """

    cdef object memory
    cdef TextSlot* slots
    cdef int bits
    cdef char* texts  # the bytes of the distinct texts, end to end
    cdef int64_t count, size, room

    def __cinit__(self):
        if not (self.resize(8) and self.make_room(1)):
            raise MemoryError

    def __dealloc__(self):
        PyMem_RawFree(self.texts)

    cdef bint resize(self, int bits) noexcept with gil:
        """Rehash the table into 2^bits slots. Return False if memory ran out."""
        cdef TextSlot* slots
        try:
            memory = zeroed(sizeof(TextSlot) << bits)
        except MemoryError:
            return False
        cdef uint8_t[::1] view = memory
        slots = <TextSlot*>&view[0]
        with nogil:
            self.move_to(slots, bits)
        self.memory, self.slots, self.bits = memory, slots, bits
        return True

    cdef void move_to(self, TextSlot* slots, int bits) noexcept nogil:
        """Insert every entry into a new, empty array of 2^bits slots."""
        cdef const TextSlot* old
        cdef size_t i, at
        if self.slots != NULL:
            for i in range(<size_t>1 << self.bits):
                old = self.slots + i
                if old.number:
                    at = home_slot(hash_of(old.head, self.texts + old.start, old.length), bits)
                    while slots[at].number:
                        at = (at + 1) & ((<size_t>1 << bits) - 1)
                    slots[at] = old[0]

    cdef bint make_room(self, int64_t length) noexcept nogil:
        """Make room for `length` more bytes of text. Return False if memory ran out."""
        cdef void* larger
        if self.size + length > self.room:
            larger = PyMem_RawRealloc(self.texts, 2 * (self.size + length))
            if larger == NULL:
                return False
            self.texts, self.room = <char*>larger, 2 * (self.size + length)
        return True

    cdef int64_t add(self, const Text* text, TextSlot* slot) noexcept nogil:
        """Store a new text in an empty slot, and return its number; 0 if memory ran out."""
        if self.count == INT32_MAX or not self.make_room(text.length):
            return 0
        memcpy(self.texts + self.size, text.data, text.length)
        memcpy(slot.head, text.head, HEAD_BYTES)
        self.count += 1
        slot.start, slot.length = self.size, <uint32_t>text.length
        slot.number = <uint32_t>self.count
        self.size += text.length
        if self.count >> (self.bits - 1) and not self.resize(self.bits + 1 + (self.bits < 18)):
            return 0
        return self.count

    cdef inline int64_t number_of(self, const Text* text) noexcept nogil:
        """Return a text's number, counting from 1, and add it if it is new; 0 if memory ran out."""
        cdef size_t at = home_slot(text.hash, self.bits)
        cdef TextSlot* slot = self.slots + at
        cdef uint32_t found = (slot[0].number & -<uint32_t>starts_alike(slot, text)
                               | slot[1].number & -<uint32_t>starts_alike(slot + 1, text))
        if found and text.length <= HEAD_BYTES:
            return found
        while slot.number:
            if starts_alike(slot, text) and (text.length <= HEAD_BYTES or memcmp(
                    self.texts + slot.start, text.data, text.length) == 0):
                return slot.number
            at = (at + 1) & ((<size_t>1 << self.bits) - 1)
            slot = self.slots + at
        return self.add(text, slot)

    cdef int number_rows(self, Chunk chunk, Py_ssize_t first, Py_ssize_t n,
                         int32_t* codes) except -1 nogil:
        """Write the codes of n rows.

        Rows are taken a few at a time, so that all their slots are prefetched before the first is
        needed.
        """
        cdef Text[TEXTS_AT_ONCE] texts
        cdef Py_ssize_t done = 0, count, i
        cdef int64_t number
        while done < n:
            count = min(n - done, <Py_ssize_t>TEXTS_AT_ONCE)
            for i in range(count):
                if not read_text(&chunk, first + done + i, &texts[i]):
                    raise ValueError("a text key lies outside its array's buffers, or is over 2 GB")
            for i in range(count):
                fr_prefetch(self.slots + home_slot(texts[i].hash, self.bits))
            for i in range(count):
                number = self.number_of(&texts[i]) if texts[i].length != NULL_TEXT else 0
                if number == 0 and texts[i].length != NULL_TEXT:
                    raise MemoryError("fastreg ran out of memory for the group keys")
                codes[done + i] = <int32_t>(number - 1)
            done += count
        return 0

    def encode(self, buffers, Py_ssize_t index_bytes, Py_ssize_t first,
               int32_t[::1] codes not None):
        """Write to `codes` the codes of an Arrow array's rows from `first` on, with -1 for null.

        `index_bytes` is 4 or 8 for an array with offsets of that size, and 16 for one of views.
        """
        cdef const uint8_t[::1] view
        cdef Py_ssize_t k, n = codes.shape[0]
        cdef uint8_t[:, ::1] rows = zeros((len(buffers) + 2, sizeof(Span)), "u1")
        cdef Span* spans = <Span*>&rows[0, 0]
        views = [memoryview(b"" if buffer is None else buffer).cast("B") for buffer in buffers]
        for k, view in enumerate(views):
            spans[k].data, spans[k].size = <const char*>spans, view.shape[0]
            if view.shape[0]:
                spans[k].data = <const char*>&view[0]
        cdef Chunk chunk = Chunk(spans, len(views), index_bytes)
        cdef int64_t entries = first + n + (index_bytes < VIEW_BYTES)
        if n == 0:
            return
        if (first < 0 or index_bytes not in (4, 8, VIEW_BYTES)
                or entries * index_bytes > <int64_t>spans[1].size
                or 0 < 8 * <int64_t>spans[0].size < first + n):
            raise ValueError("an array of text is longer than its buffers")
        with nogil:
            self.number_rows(chunk, first, n, &codes[0])

    def distinct(self):
        """Return the distinct texts in the order of their codes, as Arrow's offsets and bytes."""
        cdef int64_t[::1] offsets = empty(self.count + 1, "i8")
        cdef size_t i
        offsets[self.count] = self.size
        for i in range(<size_t>1 << self.bits):
            if self.slots[i].number:
                offsets[self.slots[i].number - 1] = self.slots[i].start
        return offsets.base, self.texts[:self.size]
