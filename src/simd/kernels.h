/* The interface between the Cython core and the vector loops: their constants, their structs, and
   one table of functions for each instruction set, which is called a path.

   Each function is documented where it is defined, in one of the headers that body.h includes.
   kernels.pxd declares the same names to Cython. */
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
    FR_WIDE, /* a whole number as two doubles: the nearest, and the rest */
    /* Dates and durations, as int64 with NaT. FR_MONTHS are converted to days when they are
       read. */
    FR_TICKS,
    FR_MONTHS
};

/* Flags that say what `split` found among 64-bit integers. */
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

/* The row flags, which say why a row is left out. A masked row is not an error, and is not
   reported. */
enum { FR_ROW_MISSING = 1, FR_ROW_INFINITY = 2, FR_ROW_NEGATIVE_WEIGHT = 4, FR_ROW_MASKED = 8 };

/* Returns the flags of one row. A row with a NaN is missing as a whole, whatever its other values
   are. */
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

/* A block of n rows, as contiguous doubles. A 64-bit integer is x + x_lo. `faults` has the codes of
   fr_fault_of. All the arrays but x and y may be NULL. */
typedef struct {
    double *x, *y, *w, *x_lo, *y_lo, *faults;
    ptrdiff_t n;
} fr_rows;

/* A provisional line through (x, y + y_lo), which is subtracted from the rows before they are
   summed. */
typedef struct {
    double x, y, y_lo, slope;
} fr_provisional_line;

/* How a sweep finds x and y stored: as two arrays of doubles, as two of floats, or as interleaved
   doubles. */
enum { FR_AS_DOUBLES, FR_AS_FLOATS, FR_AS_PAIRS };

/* What a sweep prefetches: for its row i, start + i * step in each of x, y and the weights.
   Hardware prefetching stops at each page, and knows nothing of the next block of a converted
   column. The addresses need not be valid. */
typedef struct {
    uintptr_t start[3], step[3];
} fr_prefetch_plan;

/* The weighted sums of 1, d, e, d*d, d*e and e*e, and the extremes of the rows. d is x less the
   provisional line's x, and e is y's residual from that line. */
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

/* Multiplies a product by one positive value. */
static inline void fr_multiply(fr_product *product, double value)
{
    const double whole = product->significand * value;
    product->significand = fr_significand(whole);
    product->exponent += (int64_t)(fr_to_bits(whole) >> 52) - FR_EXPONENT_BIAS;
}

/* The rest serves many fits at once, one to a lane. */

/* The values of fastreg.Status. FR_RETRY is private, and marks a fit that needs a more careful
   method. */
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

/* A value is in the safe range if it is 0 or its size is between these. Then nothing that a lane
   computes can overflow or underflow. */
#define FR_SAFE_LOW 7.5e-37
#define FR_SAFE_HIGH 1.3e36

static inline int fr_in_safe_range(double value)
{
    const double size = fabs(value);
    return (size < FR_SAFE_HIGH) & ((size > FR_SAFE_LOW) | (size == 0));
}

/* The classes that `range_class` returns. The & of two is the class of all their values. */
enum { FR_SAFE_OR_MISSING = 1, FR_ALL_SAFE = 3 };

/* A fault code is a row's flags as a double, so that a lane can sum it: 1 for an infinity, and this
   for a missing value. No count of infinities can reach it. */
#define FR_MISSING_FAULT 1e30

/* Returns the fault code for some row flags. A missing value is no fault if such rows are
   omitted. */
static inline double fr_fault_of(int row_flags, int omits_missing)
{
    return row_flags & FR_ROW_MISSING && !omits_missing ? FR_MISSING_FAULT
                                                        : (row_flags & FR_ROW_INFINITY) != 0;
}

/* The options that decide how a fit is solved, and what its status is. */
typedef struct {
    int has_intercept, omits_missing, decays;
    int drops_columns; /* a model leaves out a constant predictor, and does not fail */
    int64_t min_rows;
} fr_rules;

/* The columns of a table of solved lines. FR_TAG has the bits of the double 2^52 + 8 n + status.
   The low halves, from FR_X_MEAN_LO on, are 0 where they would change no prediction. */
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
/* Flags that a solve returns. A float64 solve expects the low halves to be 0, and mostly leaves
   them so. FR_EFFECTIVE and FR_UNIT count as low halves here. */
enum { FR_LEFT_TO_RETRY = 1, FR_WROTE_LOW_HALVES = 2 };
#define FR_TAG_BASE 4503599627370496.0

/* A panel holds the running sums of up to FR_PANEL lines, as FR_PANEL_FIELDS arrays that are
   FR_PITCH apart. They are sums as in fr_sums, about a horizontal line through the shift (X, Y),
   which is one of the fit's rows or their mean. Each field up to FR_Y is followed by its low
   half. */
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

/* Some rows of a panel's fits. Row i of fit k is at [i * step + k], and a shared x is at [i *
   x_step]. If rows.w is NULL, all the values are in the safe range, except for y's NaNs if it
   `has_missing`. Otherwise the rows have been through `stage`, and every array has y_step. */
typedef struct {
    fr_rows rows;
    ptrdiff_t fits, x_step, y_step;
    int x_is_shared, has_missing;
    double fault; /* the fault code of each missing value */
    /* Memory to prefetch meanwhile, in steps of bytes. The addresses need not be valid. */
    uintptr_t upcoming, upcoming_row, upcoming_fit;
} fr_strip;

enum { FR_UPCOMING = FR_TAG + 2, FR_SUFFIX_VECTORS = 14, FR_MAX_LANES = 8 };
enum { FR_FILTER_VECTORS = 4 }; /* whose outputs a filter finds together */

/* Consecutive chunks of rolling windows, with row i of lane k at [i * lanes + k]. Window j of a
   chunk is older[j + 1:], the lane's fit in the panel `interior` (which may be NULL), and
   newer[:j + 1]. older.n and newer.n are for one chunk, and each chunk starts newer.n rows after
   the one before. */
typedef struct {
    fr_rows older, newer;
    const double *interior;
    ptrdiff_t chunks;
    /* Memory to prefetch meanwhile, a double per window. The addresses need not be valid. */
    const void *upcoming[FR_UPCOMING];
} fr_windows;

enum { FR_BLOCK_VECTORS = 64 }; /* the most vectors in a block's column */

/* A block of a model's rows, as columns that are `pitch` apart: ones, the predictors and y. At
   least two columns of zeros follow, up to a multiple of FR_MAX_LANES. n is a multiple of two
   vectors. w may be NULL. */
typedef struct {
    double *hi, *lo, *w;
    uint8_t *has_lo; /* for each column, whether `lo` holds anything before it is centred */
    ptrdiff_t n, columns, pitch;
    int use_dd;
    int only_y; /* `cross` sums only the products with y; it must then be in float64 */
    /* Addresses to prefetch while the block is summed. The array has one spare entry. */
    uintptr_t *upcoming;
    ptrdiff_t upcoming_count;
} fr_block;

enum { FR_MAX_KEYS = 8 }; /* the most fixed effects of a model */

/* The level of one fixed effect that each row of a block has, and the table of those levels. */
typedef struct {
    int64_t *levels;
    double *table;
    int is_cached; /* the table is so small that prefetching it would only cost time */
} fr_levels;

/* A product with the matrix of the reduced system of several fixed effects. The rows are sorted
   into `groups` by the key that was eliminated, and each has `keys` codes, which are its levels of
   the other keys. A row's value is the sum of its levels' `effects`, less its group's mean of that
   sum. Each level's `out` gains the weighted values of its rows.

   `effects` and `out` have the shape (blocks, levels, FR_MAX_LANES), in which the `columns` fill
   one block after another. `weights` may be NULL. Unless `means` is NULL, the groups' means are
   written there, and their `offsets` are added to the values. Both have the shape (columns,
   groups). */
typedef struct {
    const int64_t *bounds;
    const int32_t *codes;
    const double *weights, *effects, *offsets;
    double *out, *means;
    ptrdiff_t groups, keys, columns, levels;
} fr_reduced_product;

/* Newton's basis: P(0) = 1, and P(k + 1) = P(k) (x - hi - lo) scale, with node k's values. Each
   scale is a power of two. */
enum { FR_HIGHEST_DEGREE = 30 };

typedef struct {
    double hi, lo, scale;
} fr_node;

enum { FR_PROJECTED_ROWS = 32 }; /* rows summed in float64 before they join a total */

/* Some rows of series that share a design matrix. Row i of series k is at y[i * step + k]. Each
   series' residuals from its provisional fit are projected on the basis, which is weighted, is laid
   out like the design's block, and is followed by two columns of zeros. A value that is not finite
   counts as the residual 0.

   Each series has (hi, lo) pairs, with the doubles FR_PITCH apart. Its provisional fit is a
   constant and, if `is_sloped`, slopes on the centred design. A constant that is NaN is set from
   the first values. It has a sum for each column of the basis, and then its weighted sum of
   squares. */
typedef struct {
    const fr_block *design;
    const double *basis, *y, *y_lo;
    ptrdiff_t first_row, rows, fits, step; /* first_row counts within the design's block */
    int is_sloped;
    double *provisionals, *sums;
    /* For each vector that has missing values: i << 16 | its first k << 8 | their lanes. */
    uint32_t *missing_list;
    const uint8_t *is_wanted; /* a series that is not wanted may be skipped */
    /* As in fr_strip, with an extra step for each lane, since the lanes take turns to prefetch. */
    uintptr_t upcoming, upcoming_row, upcoming_fit, upcoming_lane;
} fr_projection;

enum { FR_SCATTERED_COLUMNS = 8, FR_SCATTERED_SUBTOTAL_ROWS = 64 };

/* Where the first `rows` rows of a block are summed. Row i goes to groups[i], and that array is
   read 12 entries past its end.

   A group's subtotal is FR_SCATTERED_COLUMNS shifts and then `size` sums: for each vector of
   columns, its products with every column from its own first on. Every FR_SCATTERED_SUBTOTAL_ROWS
   rows, those sums join the group's totals. Its provisional fit, if any, is as in
   `centre_float64`. */
typedef struct {
    const int64_t *groups;
    ptrdiff_t rows, subtotal_size, size;
    int64_t *counts;
    double *subtotals, *totals, *totals_lo;
    const double *provisionals;
    int sets_shifts; /* whether to take each group's shifts from its first row */
} fr_scatter;

/* The first entries of a solved model's y state, and of its x state. See model/layout.pxd. */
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

/* When an entry of a solved model is written to a store; see model_store.h. */
enum {
    FR_ALWAYS,
    FR_UNLESS_ZERO,
    FR_LOW_HALF_OF_X,
    FR_LOW_HALF_OF_Y,
    FR_INTERCEPT_ROW,
    FR_KINDS_OF_ENTRY
};

/* One column of a store. `entry` counts through the y state and then the x state. */
typedef struct {
    double *column;
    ptrdiff_t entry;
    int kind, is_written;
} fr_stored_entry;

/* The offsets of the other entries in a model's states, and the columns to store them in. */
typedef struct {
    ptrdiff_t predictors, slopes, slopes_lo, effective, estimates, y_state_size;
    ptrdiff_t centres, centres_lo, directions, x_state_size;
    ptrdiff_t degree, x_scale, nodes, power_directions, power_scales; /* of a polynomial */
    const double *epsilons, *ticks; /* as in its Form; each tick is a (hi, lo) pair */
    fr_stored_entry *entries;
    ptrdiff_t entry_count;
    int may_drop; /* some entry's kind comes after FR_UNLESS_ZERO */
} fr_models;

/* Rows that are staged for windows, with the predictors and y `pitch` apart. lo, w, faults and
   factors may be NULL. w is as `stage` leaves it, times the row's decay factor. */
typedef struct {
    double *hi, *lo, *w, *faults, *factors;
    int32_t *older_count; /* how many older rows the window that ends here holds */
    ptrdiff_t variables, pitch;
} fr_staged;

/* The fields of a batch's shared interior, FR_MAX_LANES apart. From FR_INTERIOR_SHIFTS on come a
   (hi, lo) pair for each variable's shift, and then one for each sum of products about those
   shifts, as the lower triangle of the ones and the variables. A polynomial's variables are the
   powers of x - node. They are not shifted, and the node takes the place of the first shift. */
enum {
    FR_INTERIOR_N,
    FR_INTERIOR_FAULTS,
    FR_INTERIOR_FACTORS,
    FR_INTERIOR_SQUARES,
    FR_INTERIOR_SHIFTS
};

/* A batch of windows in each lane. Window j is its `older_count` staged rows before older_stop, the
   batch's interior, and the rows from first to first + j. Any lane may read as far as the longest
   does.

   The results are interleaved as in fr_windows. Models go straight to their store, and leave
   only FR_TAG among the results. */
typedef struct {
    const fr_staged *rows;
    ptrdiff_t first[FR_MAX_LANES], count[FR_MAX_LANES], older_stop[FR_MAX_LANES];
    ptrdiff_t index[FR_MAX_LANES]; /* the output index of each lane's first window */
    ptrdiff_t longest, max_older;
    /* True if every lane's first window holds max_older older rows, and each next one holds one
       fewer. */
    int is_regular;
    const double *interiors; /* NULL if no lane has one */
    fr_rules rules;
    const fr_models *models;                /* NULL for lines */
    double default_effective, default_unit; /* a line that has these stores 0 */
    const void *upcoming[FR_UPCOMING + 1];  /* as in fr_windows */
    double *results;
    ptrdiff_t pitch;
    double *space; /* aligned scratch memory of fr_batch_vectors vectors */
    /* Room for 2 + 2 * sums vectors, for each number of older rows from 0 to max_older. */
    double *suffixes;
} fr_lane_batches;

/* Returns how many vectors of scratch memory `scan_batches` needs for a model. */
static inline ptrdiff_t fr_batch_vectors(ptrdiff_t variables, ptrdiff_t model_size)
{
    return 4 * (variables + 1) * (variables + 2) + 12 * (variables + 1) +
           (1 + FR_MAX_LANES) * model_size;
}

/* The fields of a panel of lines whose scores are summed for a sandwich covariance, FR_PITCH apart:
   each line's pivot and slope, how many rows its moving sums span, those sums of its two scores,
   and the sums of their products, which are the meat. Then come both scores of each of the last
   `span` rows. */
enum {
    FR_PIVOT_X,
    FR_PIVOT_Y,
    FR_LINE_SLOPE,
    FR_LINE_SPAN,
    FR_MEAN_SCORE,
    FR_SLOPE_SCORE,
    FR_MEAT_MEAN,
    FR_MEAT_CROSS,
    FR_MEAT_SLOPE,
    FR_SCORE_FIELDS
};

/* Such a panel, the most rows in a moving sum, and the index of the next strip's first row. */
typedef struct {
    double *panel;
    ptrdiff_t span, first_row;
    int skips_missing; /* the moving sums span usable rows, and each line has its own span */
} fr_line_scores;

/* The tables that describe lines or models for prediction, in the units that they were solved in.
   Each table of high halves is followed by that of its low halves. */
enum {
    FR_PIVOT,
    FR_PIVOT_LO,
    FR_SLOPES,
    FR_SLOPES_LO,
    FR_MEAN, /* the fitted value at the pivot */
    FR_MEAN_LO,
    FR_NODES, /* of a polynomial, as in fr_node */
    /* These say when float64 is enough. A line has the first two, and a model all but sxx. */
    FR_FIT_SSE,
    FR_FIT_SXX,
    FR_FIT_WEIGHT,
    FR_FIT_ROWS,
    FR_X_EXPONENTS,
    FR_Y_EXPONENT,
    /* A point's coordinates in the orthonormal basis are the mean's loading, and the lower triangle
       of directions times its dx. Their norm times the scatter is the classical standard error. */
    FR_MEAN_LOADING,
    FR_DIRECTIONS,
    FR_SCATTER,
    FR_MEAT,       /* the square matrix of a sandwich estimator, relative to classical errors */
    FR_MEAT_NOISE, /* the size below which a variance that is formed from it is rounding */
    FR_FIT_TABLES
};

/* Entry j for point i is data[j * pitch + i] if it `varies`, and otherwise data[j * pitch]. NULL
   stands for zeros. */
typedef struct {
    const double *data;
    ptrdiff_t pitch;
    int varies;
} fr_numbers;

typedef struct {
    fr_numbers numbers[FR_FIT_TABLES];
    ptrdiff_t predictors;
} fr_fits;

/* The points from `start` up to `stop`, which are a whole number of vectors. Each stored predictor
   has its own array, and may have NULL for its low halves. */
typedef struct {
    const double **x, **x_lo;
    ptrdiff_t start, stop, pitch;
    const double *y, *y_lo; /* NULL unless `out` is to get residuals */
    double *out, *hi, *lo;  /* see `fitted_values` */
    double *powers;         /* scratch memory for a value of each point */
    double *dx;             /* NULL, or each term's distance from the pivot, `pitch` apart */
    double *coordinates;    /* scratch memory for a vector for each predictor, and one more */
} fr_points;

/* The formulas of formulas.h. */
enum { FR_INFLUENCE, FR_INTERVAL, FR_CORRELATION_INTERVAL, FR_FORMULAS };
typedef void (*fr_formula)(const double *const *in, double *const *out, ptrdiff_t start,
                           ptrdiff_t stop);

/* A row's residual is lost in rounding if its leverage is this close to 1. */
#define FR_FULL_LEVERAGE 1e-10

enum { FR_ONLY_RESIDUALS = -1 }; /* see `score` */

enum { FR_P_VALUE_BLOCK = 256 };
#define FR_NORMAL_DF 1e14 /* no fit has so many rows, so it stands for infinity */

/* Returns the index of the lowest set bit among eight, of which at least one must be set. */
static inline int fr_lowest_bit(unsigned bits)
{
    const unsigned bit = bits & (0u - bits);
    return ((bit & 0xAA) != 0) | ((bit & 0xCC) != 0) << 1 | ((bit & 0xF0) != 0) << 2;
}

/* A line whose residuals are wanted, as double-doubles. Sums take x less `centre`. */
typedef struct {
    double slope, slope_lo, intercept, intercept_lo, centre;
} fr_trial_line;

enum { FR_PASS_PARAMETERS = 7, FR_MOST_SUMS = 24, FR_ROW_PAIRS = 256, FR_MOST_RANKED = 48 };

/* The rows and the line of one of the passes of residuals.h. Only York's has the last three arrays.
 */
typedef struct {
    const double *x, *y, *sigma_x, *sigma_y, *correlation;
    int has_one_correlation; /* then only the first vector of that array is read */
    fr_trial_line line;
    double parameters[FR_PASS_PARAMETERS];
} fr_residual_pass;

typedef void (*fr_pass_loop)(const fr_residual_pass *pass, ptrdiff_t start, ptrdiff_t stop,
                             double *totals);

/* The weighted sums of 1, u, u*u, r, u*r and r*r, where r is a residual and u is x less the centre.
 */
typedef struct {
    double w, u, uu, r, ur, rr;
} fr_weighted_sums;

typedef struct {
    fr_weighted_sums kept; /* of the rows that are not clipped */
    double w, wu, wuu;     /* of the clipped rows, where w is the cutoff over |r| */
    double sign, sign_u;   /* of the clipped rows, with the signs of their residuals */
    double middle, middle_sign, middle_sign_u; /* of the rows whose |r| sets the median */
} fr_huber_sums;

/* Pairs of rows whose slopes are wanted. */
typedef struct {
    double x1[FR_ROW_PAIRS], y1[FR_ROW_PAIRS], x2[FR_ROW_PAIRS], y2[FR_ROW_PAIRS];
} fr_row_pairs;

/* The functions of one path. */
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
    void (*demean)(const fr_block *block, const fr_levels *own, ptrdiff_t key, ptrdiff_t keys);
    void (*add_to_levels)(const fr_block *block, ptrdiff_t count, const fr_levels *keys,
                          ptrdiff_t key_count, int is_weighted); /* may be NULL */
    void (*reduced_product)(const fr_reduced_product *product, ptrdiff_t first, ptrdiff_t stop);
    double (*score)(const fr_block *block, const double *slopes_lo, const double *directions,
                    int power, double *leverages, double *sse);
    void (*score_lines)(const fr_strip *strip, const fr_line_scores *lines);
    void (*store_models)(const fr_models *to, double *y_values, const double *x_values,
                         const ptrdiff_t *indices, int wanted, double *spare);
    void (*fitted_values)(const fr_fits *fits, const fr_points *points);
    int (*fitted_errors)(const fr_fits *fits, const fr_points *points, int allows_zero,
                         double *out);
    void (*band)(const fr_points *points, const double *multipliers, const double *noises,
                 double *margins, double *const *ends);
    void (*t_p_values)(const double *ts, const double *dfs, ptrdiff_t n, double *out);
    void (*apply_mask)(const double *values, const char *mask, ptrdiff_t n, double fill,
                       double *out);
    void (*factorise_float64)(double *matrix, ptrdiff_t pitch, ptrdiff_t size, double *spare);
    ptrdiff_t (*sort_ranks)(const double *values, ptrdiff_t n, double *ranks);
    void (*select_few)(double *values, ptrdiff_t n, const int64_t *ranks, int count,
                       int64_t first_rank, double *out);
    void (*partition)(double *values, ptrdiff_t n, double pivot, double *above, ptrdiff_t *counts);
    ptrdiff_t (*all_slopes)(const double *x, const double *y, ptrdiff_t n, double *out);
    ptrdiff_t (*pair_slopes)(const fr_row_pairs *pairs, ptrdiff_t n, double *out);
    void (*trial_residuals)(const fr_trial_line *line, const double *x, const double *y,
                            ptrdiff_t n, int is_absolute, double *hi, double *lo);
    fr_pass_loop huber_sums, jackknife_sums, york_sums;
    void (*even_slopes)(const double *y, ptrdiff_t window, ptrdiff_t chunks, double *out,
                        const double *upcoming);
    void (*even_filter)(const double *y, const double *taps, ptrdiff_t window, ptrdiff_t count,
                        double *out);
    fr_formula formulas[FR_FORMULAS];
} fr_kernels;

extern const fr_kernels fr_avx512, fr_avx2, fr_sse2, fr_neon, fr_scalar;

/* Returns one of the paths that this CPU can run, counting from the fastest; NULL past the last. */
const fr_kernels *fr_path(int rank);

/* The path in use. */
extern const fr_kernels *fr_simd;
#define fr_use(path) (fr_simd = (path))

#endif
