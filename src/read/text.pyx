# Dictionary encoding of keys that are text, in Arrow's layouts or in NumPy's, or Python objects.
# Each distinct key gets the next code when it is first met.
cimport cython
from cpython.dict cimport PyDict_GetItemWithError
from cpython.object cimport PyObject
from cpython.pythread cimport PyThread_release_lock
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from ..arith.integers cimport ceil_div
from ..runtime.jobs cimport MIN_TASKS, Job, acquire
from ..simd.kernels cimport fr_prefetch

from numpy import empty, zeros

cdef enum:
    HEAD_BYTES = 16  # a slot holds so many of a text's bytes, so short ones need no other memory
    # An Arrow string view has the length, and then either up to 12 bytes of text, or the first 4
    # and the buffer and offset of the whole text.
    VIEW_BYTES = 16
    TEXTS_AT_ONCE = 64
    NULL_TEXT = -1
    MAX_TASK_ROWS = 1 << 16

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


# A hash table of 2^bits slots with open addressing. It is kept at most half full.
cdef struct TextMap:
    TextSlot* slots
    int bits
    uint32_t count
    char* texts  # the bytes of the distinct texts, end to end
    int64_t size, room


# One Arrow array, or NumPy's array of texts that are padded with zeros to one width.
cdef struct Chunk:
    const Span* spans  # the validity bitmap, the offsets or views, and then the bytes
    Py_ssize_t span_count, index_bytes  # the latter is 0 for NumPy's array, which has no index
    Py_ssize_t width, stride  # of NumPy's texts
    Py_ssize_t shift, stop  # Row i of the column, up to `stop`, is row i + shift of the array.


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


cdef inline uint64_t unpadded_length(Span text) noexcept nogil:
    """Return the length of a text without most of its trailing zeros, which go 8 at a time."""
    cdef uint64_t length = text.size, word = 0
    while length >= 8:
        memcpy(&word, text.data + length - 8, 8)
        if word:
            break
        length -= 8
    return length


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
    if chunk.index_bytes == 0:
        within = Span(within.data + row * chunk.stride, chunk.width)
        start, length = 0, unpadded_length(within)
    elif chunk.index_bytes == 8:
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


cdef inline bint is_same_text(const Text* a, const Text* b) noexcept nogil:
    """Return whether two texts are equal. The first must not be null."""
    return (a.hash == b.hash and a.length == b.length
            and memcmp(a.data, b.data, a.length) == 0)


cdef inline TextSlot* slot_of(const TextMap* table, const Text* text) noexcept nogil:
    """Return the slot that holds a text, or else the first that is empty or newer than `table`."""
    cdef size_t at = home_slot(text.hash, table.bits)
    cdef TextSlot* slot = table.slots + at
    while <uint32_t>(slot.number - 1) < table.count:
        if starts_alike(slot, text) and (text.length <= HEAD_BYTES or memcmp(
                table.texts + slot.start, text.data, text.length) == 0):
            return slot
        at = (at + 1) & ((<size_t>1 << table.bits) - 1)
        slot = table.slots + at
    return slot


cdef inline uint32_t code_of(const TextMap* table, const Text* text) noexcept nogil:
    """Return a text's code, or a number of at least `table.count` if the table lacks it."""
    cdef const TextSlot* slot = table.slots + home_slot(text.hash, table.bits)
    cdef uint32_t first = slot[0].number, second = slot[1].number
    # Most short texts are in one of these two slots, and no branch has to guess which.
    cdef uint32_t found = (
        first & -<uint32_t>(starts_alike(slot, text) & (first <= table.count))
        | second & -<uint32_t>(starts_alike(slot + 1, text) & (second <= table.count)))
    if found and text.length <= HEAD_BYTES:
        return found - 1
    slot = slot_of(table, text)
    return slot.number - 1


cdef void rehash(const TextMap* table, TextSlot* slots, int bits) noexcept nogil:
    """Insert every entry of a table into a new, empty array of 2^bits slots."""
    cdef const TextSlot* old
    cdef size_t i, at
    for i in range(<size_t>1 << table.bits):
        old = table.slots + i
        if old.number:
            at = home_slot(hash_of(old.head, table.texts + old.start, old.length), bits)
            while slots[at].number:
                at = (at + 1) & ((<size_t>1 << bits) - 1)
            slots[at] = old[0]


@cython.final
cdef class TextKeysJob(Job):
    """Writes a code for each row's text, or -1 for null. A second run turns them into ranks.

    The threads share one hash table, and add to it under the lock. They search it without the lock,
    and trust only the entries that it had when they last held the lock. So memory that the table
    has outgrown is kept until the job ends.
    """

    cdef int32_t[::1] codes
    cdef const int32_t[::1] ranks
    cdef list buffers  # the owner of each chunk's memory
    cdef Chunk* chunks
    cdef Py_ssize_t chunk_count, rows_added, task_rows
    cdef TextMap table
    cdef bint is_ranking

    def __cinit__(self, int32_t[::1] codes not None, Py_ssize_t chunk_count):
        self.codes, self.buffers, self.chunk_count = codes, [], chunk_count
        self.chunks = <Chunk*>self.zeroed(chunk_count * sizeof(Chunk))
        self.task_rows = min(codes.shape[0] // MIN_TASKS + TEXTS_AT_ONCE, MAX_TASK_ROWS)
        self.table = TextMap(<TextSlot*>self.zeroed(sizeof(TextSlot) << 8), 8, 0,
                             <char*>self.zeroed(1024), 0, 1024)

    cdef Chunk* add_chunk(self, Py_ssize_t span_count, Py_ssize_t first, Py_ssize_t n) except NULL:
        """Return the next chunk, which has n rows, with room for its spans."""
        if (len(self.buffers) >= self.chunk_count or first < 0
                or not 0 <= n <= self.codes.shape[0] - self.rows_added):
            raise ValueError("there are more texts than codes")
        cdef Chunk* chunk = self.chunks + len(self.buffers)
        chunk.spans = <Span*>self.zeroed((span_count + 3) * sizeof(Span))
        chunk.span_count, chunk.shift = span_count, first - self.rows_added
        chunk.stop = self.rows_added + n
        return chunk

    cdef int keep_chunk(self, const Chunk* chunk, owner) except -1:
        """Take the rows of a chunk that has been filled in, and keep the owner of its memory."""
        self.buffers.append(owner)
        self.rows_added = chunk.stop
        self.tasks, self.cost = ceil_div(chunk.stop, self.task_rows), 8 * chunk.stop
        return 0

    def add_arrow(self, buffers, Py_ssize_t index_bytes, Py_ssize_t first, Py_ssize_t n):
        """Add n rows of an Arrow array, from `first` on.

        `index_bytes` is 4 or 8 for an array with offsets of that size, and 16 for one of views.
        """
        cdef const uint8_t[::1] view
        cdef Py_ssize_t k
        views = [memoryview(b"" if buffer is None else buffer).cast("B") for buffer in buffers]
        cdef Chunk* chunk = self.add_chunk(len(views), first, n)
        cdef Span* spans = <Span*>chunk.spans
        for k, view in enumerate(views):
            spans[k].data, spans[k].size = <const char*>spans, view.shape[0]
            if view.shape[0]:
                spans[k].data = <const char*>&view[0]
        cdef int64_t entries = first + n + (index_bytes < VIEW_BYTES)
        if n and (index_bytes not in (4, 8, VIEW_BYTES)
                  or entries * index_bytes > <int64_t>spans[1].size
                  or 0 < 8 * <int64_t>spans[0].size < first + n):
            raise ValueError("an array of text is longer than its buffers")
        chunk.index_bytes = index_bytes
        self.keep_chunk(chunk, views)

    def add_padded(self, const uint8_t[:, :] texts not None):
        """Add texts that are padded with zeros, as the rows of an array of bytes."""
        if 0 in (texts.shape[0], texts.shape[1]) or texts.strides[1] != 1 < texts.shape[1]:
            raise ValueError("each text must be contiguous")
        cdef Chunk* chunk = self.add_chunk(3, 0, texts.shape[0])
        (<Span*>chunk.spans)[2].data = <const char*>&texts[0, 0]
        chunk.width, chunk.stride = texts.shape[1], texts.strides[0]
        self.keep_chunk(chunk, texts)

    cdef void* allocate(self, size_t size) noexcept with gil:
        """Return zeros that last as long as the job. Stop it and return NULL if there are none."""
        try:
            return self.zeroed(size)
        except MemoryError:
            self.fail(MemoryError("fastreg ran out of memory for the group keys"))
            return NULL

    cdef void fail(self, error) noexcept:
        self.interruption, self.stopped = error, True

    cdef void refuse_text(self) noexcept with gil:
        self.fail(ValueError("a text key lies outside its array's buffers, or is over 2 GB"))

    cdef uint32_t add(self, const Text* text) noexcept nogil:
        """Return a text's code, and add it to the table if it is new. The lock must be held."""
        cdef TextMap* table = &self.table
        cdef TextSlot* slot = slot_of(table, text)
        cdef int bits = table.bits + 1 + (table.bits < 18)
        cdef void* memory
        if slot.number:
            return slot.number - 1
        if table.size + text.length > table.room:
            memory = self.allocate(2 * (table.size + text.length))
            if memory == NULL:
                return 0
            table.texts = <char*>memcpy(memory, table.texts, table.size)
            table.room = 2 * (table.size + text.length)
        memcpy(table.texts + table.size, text.data, text.length)
        memcpy(slot.head, text.head, HEAD_BYTES)
        slot.start, slot.length = table.size, <uint32_t>text.length
        table.count, table.size = table.count + 1, table.size + text.length
        slot.number = table.count
        if table.count >> (table.bits - 1):
            # Beyond this, the codes would overflow. The allocation fails instead.
            memory = self.allocate(sizeof(TextSlot) << (bits if bits <= 32 else 57))
            if memory != NULL:
                rehash(table, <TextSlot*>memory, bits)
                table.slots, table.bits = <TextSlot*>memory, bits
        return table.count - 1

    cdef void encode(self, const Text* texts, Py_ssize_t n, TextMap* known,
                     int32_t* codes) noexcept nogil:
        """Write the codes of a few texts. If any was not `known`, bring that up to date."""
        cdef Py_ssize_t[TEXTS_AT_ONCE] fresh, repeats
        cdef Py_ssize_t fresh_count = 0, repeat_count = 0, i
        cdef uint32_t code
        for i in range(n):
            fr_prefetch(known.slots + home_slot(texts[i].hash, known.bits))
        for i in range(n):
            if texts[i].length == NULL_TEXT:
                codes[i] = -1
                continue
            code = code_of(known, texts + i)
            if code < known.count:
                codes[i] = <int32_t>code
            elif i and is_same_text(texts + i, texts + i - 1):
                repeats[repeat_count], repeat_count = i, repeat_count + 1
            else:
                fresh[fresh_count], fresh_count = i, fresh_count + 1
        if fresh_count:
            acquire(self.lock)
            for i in range(fresh_count):
                codes[fresh[i]] = 0 if self.stopped else <int32_t>self.add(texts + fresh[i])
            known[0] = self.table
            PyThread_release_lock(self.lock)
        for i in range(repeat_count):
            codes[repeats[i]] = codes[repeats[i] - 1]

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Encode or rank one range of rows.

        Rows are taken a few at a time, so that all their slots are prefetched before the first is
        needed.
        """
        cdef Py_ssize_t row = task * self.task_rows, n, i
        cdef Py_ssize_t stop = min(row + self.task_rows, self.rows_added)
        cdef int32_t* codes = &self.codes[0]
        cdef const Chunk* chunk = self.chunks
        cdef Text[TEXTS_AT_ONCE] texts
        acquire(self.lock)
        cdef TextMap known = self.table
        PyThread_release_lock(self.lock)
        if self.is_ranking:
            for i in range(row, stop):
                codes[i] = self.ranks[codes[i]] if <uint32_t>codes[i] < known.count else -1
            return 0
        while row < stop and not self.stopped:
            while chunk.stop <= row:
                chunk += 1
            n = min(stop - row, chunk.stop - row, <Py_ssize_t>TEXTS_AT_ONCE)
            for i in range(n):
                if not read_text(chunk, row + chunk.shift + i, &texts[i]):
                    self.refuse_text()
                    return 0
            self.encode(texts, n, &known, codes + row)
            row += n
        return 0

    def distinct(self):
        """Return the distinct texts in the order of their codes, as Arrow's offsets and bytes."""
        cdef const TextMap* table = &self.table
        cdef int64_t[::1] offsets = empty(table.count + 1, "i8")
        cdef size_t i
        for i in range(<size_t>1 << table.bits):
            offsets[table.slots[i].number - 1 if table.slots[i].number else table.count] = (
                table.slots[i].start)
        offsets[table.count] = table.size
        return offsets.base, table.texts[:table.size]

    def padded_distinct(self, Py_ssize_t width):
        """Return the same texts as the rows of an array of bytes, padded or cut to a width."""
        cdef uint8_t[:, ::1] rows = zeros((self.table.count, width), "u1")
        cdef const TextSlot* slot
        cdef size_t i
        for i in range(<size_t>1 << self.table.bits):
            slot = self.table.slots + i
            if slot.number and width:
                memcpy(&rows[slot.number - 1, 0], self.table.texts + slot.start,
                       min(<Py_ssize_t>slot.length, width))
        return rows.base

    def select_ranks(self, const int32_t[::1] ranks not None):
        """Prepare the second run, which replaces each code with its entry in `ranks`."""
        if ranks.shape[0] != self.table.count:
            raise ValueError("each distinct text needs a rank")
        self.ranks, self.is_ranking, self.claimed, self.cost = ranks, True, 0, self.rows_added


def encode_objects(list keys not None, dict code_of not None, int64_t[::1] codes not None):
    """Write each key's entry in `code_of`, where a key that is new gets the next code."""
    cdef PyObject* found
    cdef Py_ssize_t i
    for i in range(codes.shape[0]):
        with cython.boundscheck(True):
            key = keys[i]
        found = PyDict_GetItemWithError(code_of, key)
        if found == NULL:
            codes[i] = code_of[key] = len(code_of)
        else:
            codes[i] = <object>found
