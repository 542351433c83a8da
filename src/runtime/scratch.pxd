# Cutting a thread's scratch into parts. Under AddressSanitizer, the gaps between them are fenced.
from cpython.mem cimport PyMem_RawMalloc


cdef extern from * nogil:
    """
    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #define fence ASAN_POISON_MEMORY_REGION
    #define remove_fences ASAN_UNPOISON_MEMORY_REGION
    #else
    #define fence(start, bytes) ((void)0)
    #define remove_fences fence
    #endif
    """
    void fence(void* start, size_t bytes)
    void remove_fences(void* start, size_t bytes)


cdef enum:
    CACHE_LINE = 64
    SCRATCH_GAP = 16  # the most doubles that `take` skips


cdef struct Arena:
    char* base  # NULL, to find how many bytes will be `used`
    size_t used
    bint is_scratch


cdef inline double* take(double** scratch, Py_ssize_t count) noexcept nogil:
    """The next `count` doubles of a task's scratch. Parts start on different cache sets."""
    cdef double* part = scratch[0]
    scratch[0] += count + SCRATCH_GAP - count % 8
    fence(part + count, (SCRATCH_GAP - count % 8) * sizeof(double))
    return part


cdef inline void* allocate(size_t size) except NULL:
    cdef void* memory = PyMem_RawMalloc(size)
    if memory == NULL:
        raise MemoryError(f"fastreg could not allocate {size:,} bytes")
    return memory


cdef inline void* line_aligned(void* memory) noexcept nogil:
    return <char*>memory + (CACHE_LINE - <size_t>memory % CACHE_LINE) % CACHE_LINE


cdef inline void* carve(Arena* arena, size_t size) noexcept nogil:
    """As `take`, for `size` bytes."""
    cdef char* part = arena.base + arena.used if arena.base != NULL else NULL
    cdef size_t gap = 2 * CACHE_LINE - size % CACHE_LINE
    arena.used += size + gap
    if arena.is_scratch:
        fence(part + size, gap)
    return part


cdef inline double* carve_doubles(Arena* arena, Py_ssize_t count) noexcept nogil:
    return <double*>carve(arena, count * sizeof(double))
