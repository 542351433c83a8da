# Cutting a thread's scratch into parts. Under AddressSanitizer, the gaps between them are fenced.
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
    SCRATCH_PADDING = 16  # the most doubles that `take` skips


cdef struct Arena:
    char* base  # NULL, to find how many bytes will be `used`
    size_t used
    bint is_scratch


cdef inline double* take_scratch(double** scratch, Py_ssize_t count) noexcept nogil:
    """The next `count` doubles of a task's scratch. Parts start on different cache sets."""
    cdef double* part = scratch[0]
    scratch[0] += count + SCRATCH_PADDING - count % 8
    poison(part + count, (SCRATCH_PADDING - count % 8) * sizeof(double))
    return part


cdef inline void* allocate(size_t size) except NULL:
    cdef void* memory = PyMem_RawMalloc(size)
    if memory == NULL:
        raise MemoryError(f"fastreg could not allocate {size:,} bytes")
    return memory


cdef inline void* cache_aligned(void* memory) noexcept nogil:
    return <char*>memory + (CACHE_LINE - <size_t>memory % CACHE_LINE) % CACHE_LINE


cdef inline void* arena_alloc(Arena* arena, size_t size) noexcept nogil:
    """As `take`, for `size` bytes."""
    cdef char* part = arena.base + arena.used if arena.base != NULL else NULL
    cdef size_t padding = 2 * CACHE_LINE - size % CACHE_LINE
    arena.used += size + padding
    if arena.is_scratch:
        poison(part + size, padding)
    return part


cdef inline double* alloc_doubles(Arena* arena, Py_ssize_t count) noexcept nogil:
    return <double*>arena_alloc(arena, count * sizeof(double))
