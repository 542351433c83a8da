/* What the Cython core sees of the vector loops: their records, and one table of them per path. */
#ifndef FASTREG_KERNELS_H
#define FASTREG_KERNELS_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(_MSC_VER) && !defined(__clang__)
#pragma fp_contract(off)
#endif

#if (defined(__x86_64__) || defined(_M_X64)) && !defined(_M_ARM64EC)
#define FR_X86 1
/* AVX-512 stays off on Windows and macOS until it has been run there. */
#if !defined(_WIN32) && !defined(__APPLE__)
#define FR_AVX512 1
#endif
#elif defined(__aarch64__) || defined(_M_ARM64)
#define FR_ARM64 1
#endif

#if defined(__GNUC__) || defined(__clang__)
#define fr_prefetch(address) __builtin_prefetch(address)
#elif defined(FR_X86)
#include <xmmintrin.h>
#define fr_prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#else
#define fr_prefetch(address) ((void)(address))
#endif

/* How a column stores its values. */
enum {
    FR_FLOAT64,
    FR_FLOAT32,
    FR_FLOAT16,
    FR_LONG_DOUBLE,
    FR_BOOL,
    FR_INT8,
    FR_INT16,
    FR_INT32,
    FR_UINT8,
    FR_UINT16,
    FR_UINT32,
    FR_INT64,
    FR_UINT64,
    FR_WIDE, /* two doubles: the nearest, and the rest of a whole number beyond 2^53 */
    FR_TICKS,
    FR_MONTHS
};

/* What splitting 64-bit integers met. */
enum { FR_SPLIT_LOW_HALVES = 1, FR_SPLIT_INFINITY = 2 };

static inline double fr_from_bits(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint64_t fr_to_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* A masked entry is read as this NaN, which no arithmetic produces. */
#define FR_MASKED_BITS UINT64_C(0x7FFC6D61736B6564)

/* Why a row is left out. A masked row is no fault, and is not reported. */
enum { FR_ROW_MISSING = 1, FR_ROW_INFINITY = 2, FR_ROW_NEGATIVE_WEIGHT = 4, FR_ROW_MASKED = 8 };

/* A row with a gap is missing as a whole, whatever its other values are. */
static inline int fr_row_flags(double x, double y, double w)
{
    const int missing = x != x || y != y || w != w;
    const int infinite = fabs(x) == HUGE_VAL || fabs(y) == HUGE_VAL || w == HUGE_VAL;
    const int masked = fr_to_bits(x) == FR_MASKED_BITS || fr_to_bits(y) == FR_MASKED_BITS ||
                       fr_to_bits(w) == FR_MASKED_BITS;
    return masked ? FR_ROW_MASKED
                  : missing * FR_ROW_MISSING | (infinite & !missing) * FR_ROW_INFINITY |
                        (w < 0) * FR_ROW_NEGATIVE_WEIGHT;
}

/* A block as contiguous doubles. A 64-bit integer is x + x_lo. All but x and y may be NULL. */
typedef struct {
    double *x, *y, *w, *x_lo, *y_lo, *faults;
    ptrdiff_t n;
} fr_rows;

/* A provisional line through (x, y + y_lo). */
typedef struct {
    double x, y, y_lo, slope;
} fr_provisional_line;

/* Forms that can be swept as they are stored: float32 x and y, or float64 x and y interleaved. */
enum { FR_AS_DOUBLES, FR_AS_FLOATS, FR_AS_PAIRS };

/* What a sweep prefetches: for its row i, start + i * step in each of x, y and the weights.
   Hardware prefetching stops at each page, and knows nothing of the next block of a converted
   column. The addresses need not be valid. */
typedef struct {
    uintptr_t start[3], step[3];
} fr_prefetch_plan;

/* Weighted sums of 1, d, e, d*d, d*e and e*e, where d = x - pilot.x and e = y - pilot(x). */
typedef struct {
    double w, d, e, dd, de, ee;
    double x_min, x_max, y_min, y_max, w_min;
} fr_sums;

#define FR_SIGMA_LIMIT 1e150 /* so that 1 / sigma^2 is far from overflow and underflow */
#define FR_EXPONENT_BIAS 1023

/* A product of any number of positive values, as significand * 2^exponent. */
typedef struct {
    double significand;
    int64_t exponent;
} fr_product;

/* Returns a positive, normal value scaled by a power of two into [1, 2). */
static inline double fr_significand(double value)
{
    return fr_from_bits((fr_to_bits(value) & ((UINT64_C(1) << 52) - 1)) | fr_to_bits(1.0));
}

static inline void fr_multiply(fr_product *product, double value)
{
    const double whole = product->significand * value;
    product->significand = fr_significand(whole);
    product->exponent += (int64_t)(fr_to_bits(whole) >> 52) - FR_EXPONENT_BIAS;
}

/* The rest serves many fits at once, one to a lane. */

/* The values of fastreg.Status, and the mark of a fit that needs a more careful method. */
enum {
    FR_OK,
    FR_TOO_FEW_ROWS,
    FR_CONSTANT_X,
    FR_MISSING_VALUES,
    FR_INFINITE_VALUES,
    FR_WEIGHT_RANGE,
    FR_DEPENDENT_COLUMNS,
    FR_RETRY,
    FR_DIGITS_LOST = 13
};

/* A tame value is 0 or has a size between these, so that no lane can overflow or underflow. */
#define FR_SAFE_LOW 7.5e-37
#define FR_SAFE_HIGH 1.3e36

static inline int fr_in_safe_range(double value)
{
    return fabs(value) < FR_SAFE_HIGH && (fabs(value) > FR_SAFE_LOW || value == 0);
}

enum { FR_SAFE_OR_MISSING = 1, FR_ALL_SAFE = 3 }; /* so that & joins them */

/* FR_SAW_ flags as a number that can be summed: no count of infinities reaches one gap. */
#define FR_MISSING_FAULT 1e30

static inline double fr_fault_of(int row_flags, int omits_missing)
{
    return row_flags & FR_ROW_MISSING && !omits_missing ? FR_MISSING_FAULT
                                                        : (row_flags & FR_ROW_INFINITY) != 0;
}

typedef struct {
    int has_intercept, omits_missing, decays;
    int64_t min_rows;
} fr_rules;

/* The columns of a table of results. FR_TAG has the bits of the double 2^52 + 8 n + status. The low
   halves, from FR_X_MEAN_LO on, are 0 where no prediction would feel them. */
enum {
    FR_SLOPE,
    FR_INTERCEPT,
    FR_X_MEAN,
    FR_Y_MEAN,
    FR_SXX,
    FR_SSE,
    FR_TAG,
    FR_WEIGHT,
    FR_X_MEAN_LO,
    FR_Y_MEAN_LO,
    FR_SLOPE_LO,
    FR_COLUMNS,
    /* Only fits that decay have these two; see model/decay.pyx. */
    FR_EFFECTIVE = FR_COLUMNS,
    FR_UNIT,
    FR_MAX_COLUMNS
};
/* What a solve did. Plain solves expect the low halves to be 0, and mostly leave them so.
   FR_EFFECTIVE and FR_UNIT count among them. */
enum { FR_LEFT_TO_RETRY = 1, FR_WROTE_LOW_HALVES = 2 };
#define FR_TAG_BASE 4503599627370496.0

/* A panel is the running sums of up to FR_PANEL fits, as FR_PANEL_FIELDS arrays FR_PITCH apart.
   They are sums as in fr_sums, about a level line through a point (X, Y) that is among the fit's
   rows, or is their mean. Each field up to FR_Y is followed by its low half. */
enum {
    FR_W = 0,
    FR_D = 2,
    FR_E = 4,
    FR_DD = 6,
    FR_DE = 8,
    FR_EE = 10,
    FR_X = 12,
    FR_Y = 14,
    FR_N = 16,
    FR_FAULTS,
    FR_PANEL_FIELDS,
    FR_PANEL = 256,
    FR_PITCH = FR_PANEL + 8
};

/* Rows of a panel's fits. Row i of fit k is at [i * step + k]; a shared x is at [i * x_step].
   If rows.w is NULL they are all tame, but for y's NaNs if it `has_gaps`. If not they are staged,
   and all have y_step. */
typedef struct {
    fr_rows rows;
    ptrdiff_t fits, x_step, y_step;
    int x_is_shared, has_missing;
    double fault; /* of each gap */
    /* Memory to prefetch meanwhile, in steps of bytes. The addresses need not be valid. */
    uintptr_t upcoming, upcoming_row, upcoming_fit;
} fr_strip;

enum { FR_UPCOMING = FR_TAG + 2, FR_SUFFIX_VECTORS = 14, FR_MAX_LANES = 8 };

/* Consecutive tiles of windows, with row i of lane k at [i * lanes + k]. Window j of a tile is
   older[j + 1:], the lane's fit in the panel `middle` (which may be NULL), and newer[:j + 1].
   older.n and newer.n are one tile's; each tile starts newer.n rows after the one before. */
typedef struct {
    fr_rows older, newer;
    const double *interior;
    ptrdiff_t chunks;
    /* Memory to prefetch meanwhile, a double per window. The addresses need not be valid. */
    const void *upcoming[FR_UPCOMING];
} fr_windows;

enum { FR_BLOCK_VECTORS = 64 }; /* the most in a block's column */

/* Columns `pitch` apart: ones, the predictors and y, then zeros up to a whole number of
   FR_MOST_LANES, at least two. n is a multiple of two vectors. w may be NULL. */
typedef struct {
    double *hi, *lo, *w;
    uint8_t *has_lo; /* for each column, whether `lo` holds anything before it is centred */
    ptrdiff_t n, columns, pitch;
    int use_dd;
    /* Memory to prefetch while it is summed. The array has one entry more. */
    uintptr_t *upcoming;
    ptrdiff_t upcoming_count;
} fr_block;

/* Newton's basis: P(0) = 1, and P(k + 1) = P(k) (x - hi - lo) scale, with node k's values. Each
   scale is a power of two. */
enum { FR_HIGHEST_DEGREE = 30 };

typedef struct {
    double hi, lo, scale;
} fr_node;

enum { FR_PROJECTED_ROWS = 32 }; /* are summed plainly before they join a total */

/* Rows of series that share a design; row i of series k is at y[i * step + k]. Their distances from
   their pilots are projected on the basis, which is weighted, lies like the design's block and is
   followed by two columns of zeros. A value that is not finite counts as the distance 0.

   Each series has pairs of high and low parts, FR_PITCH apart. Its pilot is a height and, if
   `is_sloped`, slopes on the centred design; a height that is NaN is set from the first values.
   Its sums are one for each column of the basis, then the weighted squares. */
typedef struct {
    const fr_block *design;
    const double *basis, *y, *y_lo;
    ptrdiff_t first_row, rows, fits, step; /* the first is a row of the block */
    int is_sloped;
    double *provisionals, *sums;
    uint32_t
        *missing_list; /* for each vector that has some: i << 16 | its first k << 8 | their lanes */
    const uint8_t *is_wanted; /* a series that is not may be left out */
    /* As in fr_strip, with a step for each lane as they take turns. */
    uintptr_t upcoming, upcoming_row, upcoming_fit, upcoming_lane;
} fr_projection;

enum { FR_SCATTERED_COLUMNS = 8, FR_SCATTERED_SUBTOTAL_ROWS = 64 };

/* Where the first `rows` of a block are summed: row i in groups[i], which is read 12 past its end.

   A group's run is FR_SCATTERED_COLUMNS anchors and then `size` sums: for each vector of columns,
   its products with every column from its first on. After FR_SCATTERED_RUN rows those join its
   totals. Its pilot, if any, is as in `shift`. */
typedef struct {
    const int64_t *groups;
    ptrdiff_t rows, subtotal_size, size;
    int64_t *counts;
    double *subtotals, *totals, *totals_lo;
    const double *provisionals;
    int sets_shifts; /* to each group's first row */
} fr_scatter;

/* The start of a solved model's outcome, and of its design; see model/layout.pxd. */
enum {
    FR_ROWS_USED,
    FR_FIT_STATUS,
    FR_Y_SCALE,
    FR_Y_CENTRE,
    FR_Y_CENTRE_LO,
    FR_EXPLAINED,
    FR_RESIDUAL,
    FR_TOTAL,
    FR_SCALED
};
enum { FR_TOTAL_WEIGHT, FR_WEIGHT_SCALE, FR_X_SCALES };

/* Where the rest of a multiple regression's numbers lie, and the rows that take them. */
typedef struct {
    ptrdiff_t slopes, slopes_lo, effective, estimates, y_state_size;
    ptrdiff_t centres, centres_lo, directions, x_state_size;
    const double *epsilons, *ticks; /* as in its Form; each tick is a pair */
    double *y_states, *x_states;
} fr_models;

/* Rows for windows, with the predictors and y `pitch` apart. lo, w, faults and factors may be NULL.
   w is as `stage` leaves it, times the row's factor of decay. */
typedef struct {
    double *hi, *lo, *w, *faults, *factors;
    int32_t *older_count; /* how many older rows the window that ends here holds */
    ptrdiff_t variables, pitch;
} fr_staged;

/* The fields of a middle, FR_MOST_LANES apart. After them come a pair for each variable's anchor,
   and one for each sum of products about those, as the lower triangle of ones and the variables. */
enum {
    FR_INTERIOR_N,
    FR_INTERIOR_FAULTS,
    FR_INTERIOR_FACTORS,
    FR_INTERIOR_SQUARES,
    FR_INTERIOR_SHIFTS
};

/* A stint in each lane. Its window j is the `held` staged rows before older_stop, its middle, and
   the rows first to first + j. Any lane may read as far as the longest does.

   Results lie as in fr_windows. Models go to their own rows, and leave only
   FR_TAG there. */
typedef struct {
    const fr_staged *rows;
    ptrdiff_t first[FR_MAX_LANES], count[FR_MAX_LANES], older_stop[FR_MAX_LANES];
    ptrdiff_t index[FR_MAX_LANES]; /* of its first result */
    ptrdiff_t longest, max_older;
    int is_regular; /* every lane holds most_held older rows at first, and then one fewer each time
                     */
    const double *interiors; /* NULL if no lane has one */
    fr_rules rules;
    const fr_models *models;                /* NULL for lines */
    double default_effective, default_unit; /* a line has 0 for these */
    const void *upcoming[FR_UPCOMING + 1];  /* as in fr_windows */
    double *results;
    ptrdiff_t pitch;
    double *space;    /* fr_stint_vectors, aligned */
    double *suffixes; /* 2 + 2 sums vectors, for 0 to most_held older rows */
} fr_lane_batches;

static inline ptrdiff_t fr_batch_vectors(ptrdiff_t variables, ptrdiff_t model_size)
{
    return 4 * (variables + 1) * (variables + 2) + 12 * (variables + 1) + model_size;
}

/* A panel of lines whose scores are summed has these fields, FR_PITCH apart: each line, the moving
   sums of its two scores, and their products. Then come both scores of the last `span` rows. */
enum {
    FR_PIVOT_X,
    FR_PIVOT_Y,
    FR_LINE_SLOPE,
    FR_MEAN_SCORE,
    FR_SLOPE_SCORE,
    FR_MEAT_MEAN,
    FR_MEAT_CROSS,
    FR_MEAT_SLOPE,
    FR_SCORE_FIELDS
};

typedef struct {
    double *panel;
    ptrdiff_t span, first_row;
} fr_line_scores;

/* A solved line in one cache line: pairs for its pivot and its slope, which the exponents scale. */
typedef struct {
    double x[2], y[2], slope[2];
    int x_exponent, y_exponent;
    int64_t is_close_fit; /* then its heights need double-double */
} fr_pivot_line;

enum { FR_P_VALUE_BLOCK = 256 };
#define FR_NORMAL_DF 1e14 /* no fit has so many rows, so it stands for infinity */

/* Of eight, at least one of which is set. */
static inline int fr_lowest_bit(unsigned bits)
{
    const unsigned bit = bits & (0u - bits);
    return ((bit & 0xAA) != 0) | ((bit & 0xCC) != 0) << 1 | ((bit & 0xF0) != 0) << 2;
}

typedef struct {
    const char *name;
    int lanes;
    void (*sweep)(const fr_rows *rows, const fr_provisional_line *provisional,
                  const fr_prefetch_plan *ahead, fr_sums *sums);
    void (*sweep_present)(const fr_rows *rows, const fr_provisional_line *provisional,
                          const fr_prefetch_plan *ahead, fr_sums *sums);
    void (*sweep_stored)(int storage, const void *x, const void *y, ptrdiff_t n,
                         const fr_provisional_line *provisional, const fr_prefetch_plan *ahead,
                         fr_sums *sums);
    int (*screen)(const fr_rows *rows, fr_rows *kept);
    void (*widen)(int kind, const void *source, ptrdiff_t n, double *out);
    void (*every_other)(const double *source, ptrdiff_t n, double *out);
    void (*precisions)(const double *sigmas, ptrdiff_t n, double *out);
    void (*multiply_all)(const double *values, ptrdiff_t n, fr_product *product);
    int (*split)(int kind, const void *source, ptrdiff_t n, uint64_t origin, double *hi,
                 double *lo);
    int (*in_safe_range)(const double *values, ptrdiff_t n);
    int (*range_class)(const double *values, ptrdiff_t n);
    void (*magnitudes)(const double *values, ptrdiff_t n, double *range);
    int (*stage)(const fr_rows *rows, int omits_missing, const fr_rows *out);
    void (*transpose)(const double *source, ptrdiff_t source_step, ptrdiff_t rows,
                      ptrdiff_t columns, double *out, ptrdiff_t out_step);
    void (*add_strip)(const fr_strip *strip, const fr_rules *rules, double *panel,
                      const double *results);
    int (*solve_panel)(const double *panel, ptrdiff_t fits, const fr_rules *rules, int use_dd,
                       double *results);
    int (*roll)(const fr_windows *windows, const fr_rules *rules, double *scratch, double *results,
                ptrdiff_t pitch);
    int (*extent)(const double *values, ptrdiff_t n, double *range);
    void (*powers)(const fr_block *block, const fr_node *nodes, int degree);
    void (*centre_dd)(const fr_block *block, const double *shifts, const double *provisional);
    void (*cross)(const fr_block *block, double *left, double *hi, double *lo, ptrdiff_t pitch);
    void (*dot_lanes)(const double *a_hi, const double *a_lo, const double *b_hi,
                      const double *b_lo, ptrdiff_t n, double *out);
    void (*centre_float64)(const fr_block *block, const double *shifts, const double *provisional);
    void (*whiten)(const fr_block *block, ptrdiff_t column, const double *hi, const double *lo,
                   ptrdiff_t step, double length, double *out);
    double (*orthogonalise)(const double *sums, ptrdiff_t pitch, ptrdiff_t first, ptrdiff_t size,
                            double *directions, double *projections, double *estimates,
                            double *variances);
    ptrdiff_t (*project)(const fr_projection *projection);
    void (*scatter)(const fr_block *block, const fr_scatter *scatter);
    int (*scan_batches)(const fr_lane_batches *batches);
    int (*has_tags)(const fr_lane_batches *batches, double first, double step);
    void (*store_results)(const fr_lane_batches *batches, const double *values, double *out);
    void (*demean)(const fr_block *block, const double *means, const ptrdiff_t *offsets);
    double (*score)(const fr_block *block, const double *slopes_lo, const double *directions,
                    int power, double *leverages, double *sse);
    void (*score_lines)(const fr_strip *strip, const fr_line_scores *lines);
    void (*predict_points)(const fr_pivot_line *line, const fr_rows *rows, double *out);
    void (*t_p_values)(const double *ts, const double *dfs, ptrdiff_t n, double *out);
} fr_kernels;

extern const fr_kernels fr_avx512, fr_avx2, fr_sse2, fr_neon, fr_scalar;

/* The paths that this CPU can run, fastest first; NULL past the last. */
const fr_kernels *fr_path(int rank);

/* The one in use. */
extern const fr_kernels *fr_simd;
#define fr_use(path) (fr_simd = (path))

#endif
