# The vector loops; simd/kernels.h documents them.
from libc.stdint cimport uint64_t


cdef extern from "kernels.h" nogil:
    enum:
        FR_FLOAT64, FR_FLOAT32, FR_FLOAT16, FR_LONG_DOUBLE, FR_BOOL
        FR_INT8, FR_INT16, FR_INT32, FR_UINT8, FR_UINT16, FR_UINT32
        FR_INT64, FR_UINT64, FR_TICKS, FR_MONTHS
        FR_SAW_MISSING, FR_SAW_INFINITY, FR_SAW_NEGATIVE_WEIGHT

    ctypedef struct Rows "fr_rows":
        double* x
        double* y
        double* w
        double* x_lo
        double* y_lo
        Py_ssize_t n

    ctypedef struct Pilot "fr_pilot":
        double x, y, y_lo, slope

    ctypedef struct Sums "fr_sums":
        double w, d, e, dd, de, ee
        double x_min, x_max, y_min, y_max, w_min

    ctypedef struct Kernels "fr_kernels":
        const char* name
        void (*sweep)(const Rows*, const Pilot*, Sums*) noexcept nogil
        int (*screen)(const Rows*, Rows*) noexcept nogil
        void (*widen)(int, const void*, Py_ssize_t, double*) noexcept nogil
        int (*split)(int, const void*, Py_ssize_t, uint64_t, double*, double*) noexcept nogil

    const Kernels* fr_path(int rank)
    int fr_row_faults(double x, double y, double w)
    void fr_prefetch(const void* address)
