# The declarations of the vector loops for Cython. kernels.h documents them.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t


cdef extern from "kernels.h" nogil:
    enum:
        FR_FLOAT64, FR_FLOAT32, FR_FLOAT16, FR_LONG_DOUBLE, FR_BOOL
        FR_INT8, FR_INT16, FR_INT32, FR_UINT8, FR_UINT16, FR_UINT32
        FR_INT64, FR_UINT64, FR_WIDE, FR_TICKS, FR_MONTHS
        FR_SPLIT_LOW_HALVES, FR_SPLIT_INFINITY, FR_LEFT_TO_RETRY
        FR_ROW_MISSING, FR_ROW_INFINITY, FR_ROW_NEGATIVE_WEIGHT, FR_ROW_MASKED
        FR_OK, FR_TOO_FEW_ROWS, FR_CONSTANT_X, FR_MISSING_VALUES, FR_INFINITE_VALUES
        FR_WEIGHT_RANGE, FR_DEPENDENT_COLUMNS, FR_RETRY, FR_DIGITS_LOST

    const double FR_SIGMA_LIMIT

    ctypedef struct Product "fr_product":
        double significand
        int64_t exponent

    void fr_multiply(Product* product, double value)

    enum:
        FR_SLOPE, FR_INTERCEPT, FR_X_MEAN, FR_Y_MEAN, FR_SXX, FR_SSE, FR_TAG, FR_WEIGHT
        FR_X_MEAN_LO, FR_Y_MEAN_LO, FR_SLOPE_LO, FR_COLUMNS, FR_EFFECTIVE, FR_UNIT, FR_MAX_COLUMNS
        FR_W, FR_D, FR_E, FR_DD, FR_DE, FR_EE, FR_X, FR_Y, FR_N, FR_FAULTS, FR_PANEL_FIELDS
        FR_AS_DOUBLES, FR_AS_FLOATS, FR_AS_PAIRS
        FR_PANEL, FR_PITCH, FR_SUFFIX_VECTORS, FR_MAX_LANES, FR_HIGHEST_DEGREE, FR_PROJECTED_ROWS
        FR_FILTER_VECTORS
        FR_BLOCK_VECTORS, FR_SCATTERED_COLUMNS, FR_SCATTERED_SUBTOTAL_ROWS
        FR_INTERIOR_N, FR_INTERIOR_FAULTS, FR_INTERIOR_FACTORS
        FR_INTERIOR_SQUARES, FR_INTERIOR_SHIFTS
        FR_PIVOT_X, FR_PIVOT_Y, FR_LINE_SLOPE, FR_LINE_SPAN, FR_MEAT_MEAN, FR_MEAT_CROSS
        FR_MEAT_SLOPE, FR_SCORE_FIELDS, FR_P_VALUE_BLOCK, FR_SAFE_OR_MISSING, FR_ALL_SAFE
        FR_ALWAYS, FR_UNLESS_ZERO, FR_LOW_HALF_OF_X, FR_LOW_HALF_OF_Y, FR_INTERCEPT_ROW
        FR_PIVOT, FR_PIVOT_LO, FR_SLOPES, FR_SLOPES_LO, FR_MEAN, FR_MEAN_LO, FR_NODES, FR_FIT_SSE
        FR_FIT_SXX, FR_FIT_WEIGHT, FR_FIT_ROWS, FR_X_EXPONENTS, FR_Y_EXPONENT, FR_DIRECTIONS
        FR_MEAT, FR_FIT_TABLES, FR_INFLUENCE, FR_INTERVAL, FR_CORRELATION_INTERVAL, FR_FORMULAS

    const uint64_t FR_MASKED_BITS
    const double FR_TAG_BASE, FR_MISSING_FAULT, FR_FULL_LEVERAGE

    ctypedef struct Rows "fr_rows":
        double* x
        double* y
        double* w
        double* x_lo
        double* y_lo
        double* faults
        Py_ssize_t n

    ctypedef struct ProvisionalLine "fr_provisional_line":
        double x, y, y_lo, slope

    ctypedef struct PrefetchPlan "fr_prefetch_plan":
        size_t[3] start, step

    ctypedef struct Sums "fr_sums":
        double w, d, e, dd, de, ee
        double x_min, x_max, y_min, y_max, w_min

    ctypedef struct Rules "fr_rules":
        bint has_intercept, omits_missing, decays, drops_columns
        int64_t min_rows

    ctypedef struct Strip "fr_strip":
        Rows rows
        Py_ssize_t fits, x_step, y_step
        bint x_is_shared, has_missing
        double fault
        size_t upcoming, upcoming_row, upcoming_fit

    ctypedef struct Windows "fr_windows":
        Rows older, newer
        const double* interior
        Py_ssize_t chunks
        const void** upcoming

    ctypedef struct Block "fr_block":
        double* hi
        double* lo
        double* w
        uint8_t* has_lo
        Py_ssize_t n, columns, pitch
        bint use_dd, only_y
        size_t* upcoming
        Py_ssize_t upcoming_count

    ctypedef struct Levels "fr_levels":
        int64_t* levels
        double* table
        bint is_cached

    ctypedef struct ReducedProduct "fr_reduced_product":
        const int64_t* bounds
        const int32_t* codes
        const double* weights
        const double* effects
        const double* offsets
        double* out
        double* means
        Py_ssize_t groups, keys, columns, levels

    ctypedef struct Node "fr_node":
        double hi, lo, scale

    ctypedef struct Projection "fr_projection":
        const Block* design
        const double* basis
        const double* y
        const double* y_lo
        Py_ssize_t first_row, rows, fits, step
        bint is_sloped
        double* provisionals
        double* sums
        uint32_t* missing_list
        const uint8_t* is_wanted
        size_t upcoming, upcoming_row, upcoming_fit, upcoming_lane

    ctypedef struct Scatter "fr_scatter":
        const int64_t* groups
        Py_ssize_t rows, subtotal_size, size
        int64_t* counts
        double* subtotals
        double* totals
        double* totals_lo
        const double* provisionals
        bint sets_shifts

    ctypedef struct StoredEntry "fr_stored_entry":
        double* column
        Py_ssize_t entry
        int kind
        bint is_written

    ctypedef struct Models "fr_models":
        Py_ssize_t predictors, slopes, slopes_lo, effective, estimates, y_state_size
        Py_ssize_t centres, centres_lo, directions, x_state_size
        Py_ssize_t degree, x_scale, nodes, power_directions, power_scales
        const double* epsilons
        const double* ticks
        StoredEntry* entries
        Py_ssize_t entry_count
        bint may_drop

    ctypedef struct Staged "fr_staged":
        double* hi
        double* lo
        double* w
        double* faults
        double* factors
        int32_t* older_count
        Py_ssize_t variables, pitch

    ctypedef struct LaneBatches "fr_lane_batches":
        const Staged* rows
        Py_ssize_t[FR_MAX_LANES] first, count, older_stop, index
        Py_ssize_t longest, max_older
        bint is_regular
        const double* interiors
        Rules rules
        const Models* models
        double default_effective, default_unit
        const void** upcoming
        double* results
        Py_ssize_t pitch
        double* space
        double* suffixes

    ctypedef struct LineScores "fr_line_scores":
        double* panel
        Py_ssize_t span, first_row
        bint skips_missing

    ctypedef struct Numbers "fr_numbers":
        const double* data
        Py_ssize_t pitch
        bint varies

    ctypedef struct Fits "fr_fits":
        Numbers[FR_FIT_TABLES] numbers
        Py_ssize_t predictors

    ctypedef struct Points "fr_points":
        const double** x
        const double** x_lo
        Py_ssize_t start, stop, pitch
        const double* y
        const double* y_lo
        double* out
        double* hi
        double* lo
        double* powers
        double* dx
        double* coordinates

    ctypedef void (*Formula "fr_formula")(const double**, double**, Py_ssize_t,
                                          Py_ssize_t) noexcept nogil

    enum:
        FR_PASS_PARAMETERS, FR_MOST_SUMS, FR_ROW_PAIRS, FR_MOST_RANKED, FR_ONLY_RESIDUALS

    ctypedef struct TrialLine "fr_trial_line":
        double slope, slope_lo, intercept, intercept_lo, centre

    ctypedef struct ResidualPass "fr_residual_pass":
        const double* x
        const double* y
        const double* sigma_x
        const double* sigma_y
        const double* correlation
        bint has_one_correlation
        TrialLine line
        double[FR_PASS_PARAMETERS] parameters

    ctypedef void (*PassLoop "fr_pass_loop")(const ResidualPass*, Py_ssize_t, Py_ssize_t,
                                             double*) noexcept nogil

    ctypedef struct WeightedSums "fr_weighted_sums":
        double w, u, uu, r, ur, rr

    ctypedef struct HuberSums "fr_huber_sums":
        WeightedSums kept
        double w, wu, wuu, sign, sign_u, middle, middle_sign, middle_sign_u

    ctypedef struct RowPairs "fr_row_pairs":
        double[FR_ROW_PAIRS] x1, y1, x2, y2

    ctypedef struct Kernels "fr_kernels":
        const char* name
        int lanes
        void (*sweep)(const Rows*, const ProvisionalLine*, const PrefetchPlan*,
                      Sums*) noexcept nogil
        void (*sweep_present)(const Rows*, const ProvisionalLine*, const PrefetchPlan*,
                              Sums*) noexcept nogil
        void (*sweep_stored)(int, const void*, const void*, Py_ssize_t, const ProvisionalLine*,
                             const PrefetchPlan*, Sums*) noexcept nogil
        int (*screen)(const Rows*, Rows*) noexcept nogil
        void (*widen)(int, const void*, Py_ssize_t, double*) noexcept nogil
        void (*every_other)(const double*, Py_ssize_t, double*) noexcept nogil
        void (*precisions)(const double*, Py_ssize_t, double*) noexcept nogil
        void (*multiply_all)(const double*, Py_ssize_t, Product*) noexcept nogil
        int (*split)(int, const void*, Py_ssize_t, uint64_t, double*, double*) noexcept nogil
        bint (*in_safe_range)(const double*, Py_ssize_t) noexcept nogil
        int (*range_class)(const double*, Py_ssize_t) noexcept nogil
        void (*magnitudes)(const double*, Py_ssize_t, double*) noexcept nogil
        int (*stage)(const Rows*, bint, const Rows*) noexcept nogil
        void (*transpose)(const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, double*,
                          Py_ssize_t) noexcept nogil
        void (*add_strip)(const Strip*, const Rules*, double*, const double*) noexcept nogil
        bint (*solve_panel)(const double*, Py_ssize_t, const Rules*, bint, double*) noexcept nogil
        int (*roll)(const Windows*, const Rules*, double*, double*, Py_ssize_t) noexcept nogil
        bint (*extent)(const double*, Py_ssize_t, double*) noexcept nogil
        void (*powers)(const Block*, const Node*, int) noexcept nogil
        void (*centre_dd)(const Block*, const double*, const double*) noexcept nogil
        void (*cross)(const Block*, double*, double*, double*, Py_ssize_t) noexcept nogil
        void (*dot_lanes)(const double*, const double*, const double*, const double*, Py_ssize_t,
                          double*) noexcept nogil
        void (*centre_float64)(const Block*, const double*, const double*) noexcept nogil
        void (*whiten)(const Block*, Py_ssize_t, const double*, const double*, Py_ssize_t, double,
                       double*) noexcept nogil
        double (*orthogonalise)(const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, double*, double*,
                                double*, double*) noexcept nogil
        Py_ssize_t (*project)(const Projection*) noexcept nogil
        void (*scatter)(const Block*, const Scatter*) noexcept nogil
        int (*scan_batches)(const LaneBatches*) noexcept nogil
        bint (*has_tags)(const LaneBatches*, double, double) noexcept nogil
        void (*store_results)(const LaneBatches*, const double*, double*) noexcept nogil
        void (*demean)(const Block*, const Levels*, Py_ssize_t, Py_ssize_t) noexcept nogil
        void (*add_to_levels)(const Block*, Py_ssize_t, const Levels*, Py_ssize_t,
                              bint) noexcept nogil
        void (*reduced_product)(const ReducedProduct*, Py_ssize_t, Py_ssize_t) noexcept nogil
        double (*score)(const Block*, const double*, const double*, int, double*,
                        double*) noexcept nogil
        void (*score_lines)(const Strip*, const LineScores*) noexcept nogil
        void (*store_models)(const Models*, double*, const double*, const Py_ssize_t*, int,
                             double*) noexcept nogil
        void (*fitted_values)(const Fits*, const Points*) noexcept nogil
        bint (*fitted_errors)(const Fits*, const Points*, bint, double*) noexcept nogil
        void (*band)(const Points*, const double*, const double*, double*, double**) noexcept nogil
        void (*t_p_values)(const double*, const double*, Py_ssize_t, double*) noexcept nogil
        void (*apply_mask)(const double*, const char*, Py_ssize_t, double, double*) noexcept nogil
        void (*factorise_float64)(double*, Py_ssize_t, Py_ssize_t, double*) noexcept nogil
        Py_ssize_t (*sort_ranks)(const double*, Py_ssize_t, double*) noexcept nogil
        void (*select_few)(double*, Py_ssize_t, const int64_t*, int, int64_t,
                           double*) noexcept nogil
        void (*partition)(double*, Py_ssize_t, double, double*, Py_ssize_t*) noexcept nogil
        Py_ssize_t (*all_slopes)(const double*, const double*, Py_ssize_t, double*) noexcept nogil
        Py_ssize_t (*pair_slopes)(const RowPairs*, Py_ssize_t, double*) noexcept nogil
        void (*trial_residuals)(const TrialLine*, const double*, const double*, Py_ssize_t, bint,
                                double*, double*) noexcept nogil
        PassLoop huber_sums, jackknife_sums, york_sums
        void (*even_slopes)(const double*, Py_ssize_t, Py_ssize_t, double*,
                            const double*) noexcept nogil
        void (*even_filter)(const double*, const double*, Py_ssize_t, Py_ssize_t,
                            double*) noexcept nogil
        Formula[FR_FORMULAS] formulas

    const Kernels* simd "fr_simd"
    const Kernels scalar "fr_scalar"
    void fr_use(const Kernels* path)
    const Kernels* fr_path(int rank)
    int fr_row_flags(double x, double y, double w)
    Py_ssize_t fr_batch_vectors(Py_ssize_t variables, Py_ssize_t model_size)
    int fr_lowest_bit(unsigned bits)
    bint fr_in_safe_range(double value)
    double fr_fault_of(int row_flags, bint omits_missing)
    double fr_from_bits(uint64_t bits)
    uint64_t fr_to_bits(double value)
    void fr_prefetch(const void* address)
