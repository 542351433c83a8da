# Bump allocators that cut a thread's scratch memory into arrays.
#
# Under AddressSanitizer, the padding between the arrays is poisoned, so that an overrun is caught.
from cpython.mem cimport PyMem_RawMalloc


cdef extern from * nogil:
    """
    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #define poison ASAN_POISON_MEMORY_REGION
    #define unpoison ASAN_UNPOISON_MEMORY_REGION
    #else
    #define poison(start, bytes) ((void)0)
    #define unpoison poison
    #endif
    """
    void poison(void* start, size_t bytes)
    void unpoison(void* start, size_t bytes)


cdef enum:
    CACHE_LINE = 64
    SCRATCH_PADDING = 16  # the most doubles of padding that `take_scratch` adds


# A block of memory that is allocated from front to back and freed as a whole. The `alloc_`
# functions are run twice: first with a NULL base, to count the bytes that will be `used`.
cdef struct Arena:
    char* base
    size_t used
    bint is_scratch  # whether to poison the padding


cdef inline double* take_scratch(double** scratch, Py_ssize_t count) noexcept nogil:
    """Return the next `count` doubles of a task's scratch memory, and advance the pointer.

    The padding makes consecutive arrays start on different cache sets.
    """
    cdef double* part = scratch[0]
    scratch[0] += count + SCRATCH_PADDING - count % 8
    poison(part + count, (SCRATCH_PADDING - count % 8) * sizeof(double))
    return part


cdef inline void* allocate(size_t size) except NULL:
    """Return `size` bytes that the caller must free with PyMem_RawFree, or raise MemoryError."""
    cdef void* memory = PyMem_RawMalloc(size)
    if memory == NULL:
        raise MemoryError(f"fastreg could not allocate {size:,} bytes")
    return memory


cdef inline void* cache_aligned(void* memory) noexcept nogil:
    """Return the first address from `memory` on that starts a cache line."""
    return <char*>memory + (CACHE_LINE - <size_t>memory % CACHE_LINE) % CACHE_LINE


cdef inline void* arena_alloc(Arena* arena, size_t size) noexcept nogil:
    """Return the arena's next `size` bytes, padded as in `take_scratch`; NULL if it only counts."""
    cdef char* part = arena.base + arena.used if arena.base != NULL else NULL
    cdef size_t padding = 2 * CACHE_LINE - size % CACHE_LINE
    arena.used += size + padding
    if arena.is_scratch:
        poison(part + size, padding)
    return part


cdef inline double* alloc_doubles(Arena* arena, Py_ssize_t count) noexcept nogil:
    """Return the arena's next `count` doubles."""
    return <double*>arena_alloc(arena, count * sizeof(double))
