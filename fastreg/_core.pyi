"""Types of the compiled core, whose sources in src/ have the full documentation.

A job is made, run by `Job.work` or `ThreadPool.run`, and then read. Moments are rows of bytes. A
solved model is two rows of floats: its x state, which depends only on the predictors and the
weights, and its y state. A list of `sources` is the weights or None, each stored predictor, and y.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]
DecayWeights: TypeAlias = dict[str, Any]
Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Ticks: TypeAlias = tuple[tuple[float, float], tuple[float, float]]

def available_paths() -> list[str]:
    """Return the names of the instruction sets that this CPU can run, fastest first."""

def current_path() -> str:
    """Return the name of the instruction set whose vector loops are in use."""

def use_path(name: str) -> None:
    """Switch to the vector loops of the named instruction set. No fit may be running."""

class Field(IntEnum):
    """The numbers that can be derived from a solved line."""

    SLOPE = ...
    INTERCEPT = ...
    R = ...
    R_SQUARED = ...
    ADJ_R_SQUARED = ...
    SLOPE_STDERR = ...
    INTERCEPT_STDERR = ...
    RESIDUAL_STD = ...
    T_STATISTIC = ...
    X_MEAN = ...
    Y_MEAN = ...
    SXX = ...
    SXY = ...
    SYY = ...
    SSE = ...
    SSR = ...
    WEIGHT = ...
    PIVOT_STDERR = ...
    UNEXPLAINED = ...
    X_MEAN_HI = ...
    X_MEAN_LO = ...
    Y_MEAN_HI = ...
    Y_MEAN_LO = ...
    X_EXPONENT = ...
    Y_EXPONENT = ...
    SCALED_SLOPE = ...
    SCALED_STDERR = ...
    X_NORM = ...
    Y_NORM = ...
    N = ...
    STATUS = ...
    SCALED_SLOPE_LO = ...
    WEIGHT_EXPONENT = ...
    N_EFFECTIVE = ...
    DF_RESIDUAL = ...

class Source:
    """Holds the buffers of a column and its mask for as long as the kernels read them."""

    def __init__(
        self,
        values: NDArray[Any] | list[NDArray[Any]],
        mask: NDArray[np.bool_] | None = None,
        mask_omits: bool = False,
        months_per_tick: int = 0,
        level: int | None = None,
        is_sigma: bool = False,
        is_position: bool = False,
    ) -> None: ...
    @property
    def rows(self) -> int: ...

class Solution:
    """One solved line."""

    workers: int | None
    @property
    def mean_log_sigma(self) -> float: ...
    @staticmethod
    def from_state(state: dict[str, Any]) -> Solution: ...
    @staticmethod
    def from_moments(moments: Bytes, has_intercept: bool, omits_missing: bool) -> Solution: ...
    @staticmethod
    def through(x: tuple[float, float], y: tuple[float, float], slope: float) -> Solution: ...
    def decayed(self, effective: float, unit: float) -> Solution: ...
    def swapped(self) -> Solution: ...
    def state(self) -> dict[str, Any]: ...
    @property
    def n(self) -> int: ...
    @property
    def status(self) -> int: ...
    @property
    def has_intercept(self) -> bool: ...
    @property
    def decays(self) -> bool: ...
    @property
    def columns(self) -> dict[str, float]: ...
    def get(self, field: int, ticks: Ticks | None = None) -> float: ...

OK: int
TOO_FEW_ROWS: int
CONSTANT_X: int
MISSING_VALUES: int
INFINITE_VALUES: int
WEIGHT_RANGE: int
DEPENDENT_COLUMNS: int
DIGITS_LOST: int
ROW_MISSING: int
ROW_NEGATIVE_WEIGHT: int
HIGHEST_DEGREE: int
SCATTERED_PREDICTORS: int
ORDERED_ROWS: int
MAX_GROUP_PARTS: int
THREAD_COST: int
MAX_FIXED_EFFECTS: int
DROPPED_ROW: int
PRODUCT_COLUMNS: int
FIXED_EFFECT_MEANS_START: int
SIGMA_LIMIT: float
TINY: float
SAMPLED_ROWS: int
FULL_LEVERAGE: float
ALWAYS: int
UNLESS_ZERO: int
INTERCEPT_ROW: int
LOW_HALF_OF_X: int
LOW_HALF_OF_Y: int
FORMULAS: dict[str, tuple[int, int, int]]

def least_sampled_size(source: Source) -> float:
    """Return the least size among the nonzero values in a sample of a 1-D column."""

def find_special_characters(text: bytes) -> set[str]:
    """Return which of "#", "+-" and "_" the text holds. An underscore counts only after a digit."""

class Job:
    """The base class of all jobs. A subclass sets `tasks`, `cost` and `scratch_doubles`, and
    overrides `run`.
    """

    @property
    def tasks(self) -> int: ...
    @property
    def cost(self) -> int: ...
    @property
    def row_flags(self) -> int: ...
    def work(self) -> None: ...

class CallsJob(Job):
    """Calls a Python function on each item and keeps the `results`, until the first error."""

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any]) -> None: ...
    @property
    def results(self) -> list[Any]: ...

class ThreadPool:
    """Shares jobs among helper threads. Python starts the threads, each in `run_helper`."""

    max_idle: int
    def run_helper(self) -> None: ...
    def shut_down_if_idle(self) -> bool: ...
    def run(self, job: Job, helpers: int) -> None: ...

class LineJob(Job):
    """Sums the moments of one line, with a task for each chunk of rows."""

    def __init__(self, x: Source, y: Source, weights: Source | None) -> None: ...
    def moments(self) -> bytes: ...

def fit_arrays(
    x: object,
    y: object,
    weights: object,
    is_sigma: bool,
    intercept: object,
    nan_policy: object,
    workers: object,
    run: Callable[[Job, int | None], None],
    x_is_time: bool = False,
) -> Solution | None:
    """Fit a line to NumPy arrays of shape (rows,), or return None if the general path must."""

class LineStore:
    """Wraps a store's columns, which are flat float64 arrays that Python owns."""

    def __init__(
        self,
        columns: Sequence[Floats | None],
        has_intercept: bool,
        defaults: tuple[int, int, float, float],
        omits_missing: bool = False,
        min_rows: int = 2,
    ) -> None: ...
    @property
    def size(self) -> int: ...
    @property
    def scaled(self) -> bool: ...
    @property
    def has_low_halves(self) -> bool: ...
    def line(self, i: int) -> Solution: ...

def tag_of_window(rows: int) -> int:
    """Return the bits of the tag of a successful fit that has this many rows and no scaling."""

def write_tags(parts: Integers, tags: NDArray[np.uint64]) -> None:
    """Pack integers into `tags`, which has shape (lines,)."""

class FieldJob(Job):
    """Writes one `Field` of every line to `out`, which has shape (lines,)."""

    def __init__(self, store: LineStore, field: int, ticks: Ticks | None, out: Floats) -> None: ...

class SolveLinesJob(Job):
    """Solves each row of an array of moments, of shape (lines, bytes), into a store."""

    def __init__(self, store: LineStore, moments_array: Bytes) -> None: ...

class SwapJob(Job):
    """Writes to another store the regression of x on y, for each line of y on x."""

    def __init__(self, store: LineStore, out: LineStore) -> None: ...

class ElementwiseJob(Job):
    """Reads its operands as doubles, a block at a time, and has `apply` fill the outputs."""

    def __init__(
        self, operands: Sequence[Source | None], outputs: Sequence[Floats | None], *own: Any
    ) -> None: ...

class PredictJob(ElementwiseJob):
    """Evaluates each point on its own fit, given the fits' tables of numbers by name."""

    @property
    def has_negative_variance(self) -> bool: ...

class FormulaJob(ElementwiseJob):
    """Applies the one of the FORMULAS that is named, element by element."""

class MethodJob(Job):
    """Fits a line to each segment of each series, by a method other than least squares."""

    solution: Solution  # the line of a single fit, with its range of x
    def __init__(
        self,
        method: str,
        parameter: float,
        sources: Sequence[Source],
        segments: Segments,
        store: LineStore,
        ticks: Any,
        number_count: int,
        keeps_rows: bool,
    ) -> None: ...
    def outputs(self) -> tuple[NDArray[np.int8], NDArray[np.float64]]:
        """Return each fit's status, and its numbers in the shape (numbers, fits)."""

    def kept_rows(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Return the usable x and y, and each fit's first row, count and origins."""

    def add_origins(self, origins: NDArray[np.float64]) -> None:
        """Take the rows to be those that another job kept, with these origins."""

class PValuesJob(ElementwiseJob):
    """Computes two-sided p-values, element by element. The operands are t and the degrees of
    freedom.
    """

def t_p_value(t: float, df: float) -> float:
    """Return the two-sided p-value of one t statistic."""

class GridJob(Job):
    """Holds x, y and the weights or None, of one shape (rows, ...), and the results' store."""

    def finish(self) -> None: ...

class RollingJob(GridJob):
    """Fits the window that ends at each row of each series, into a store of series * rows lines."""

    def __init__(
        self,
        x: Source,
        y: Source,
        weights: Source | None,
        store: LineStore,
        window: int,
        threads: int,
    ) -> None: ...

def axis_job(
    x: Source,
    y: Source,
    weights: Source | None,
    store: LineStore,
    threads: int,
    segments: Segments | None,
) -> GridJob:
    """Return the quickest job for lines along the first dimension, given y's memory order."""

class Keys:
    """Integer columns of shape (rows,) that are read as one composite key."""

    def __init__(
        self, sources: Sequence[Source], lowest: NDArray[np.uint64], factors: NDArray[np.uint64]
    ) -> None: ...
    @property
    def n(self) -> int: ...

class TextKeysJob(Job):
    """Writes a code for each row's text, or -1 for null. A second run turns them into ranks."""

    def __init__(self, codes: NDArray[np.int32], chunk_count: int) -> None: ...
    def add_arrow(self, buffers: Sequence[Any], index_bytes: int, first: int, n: int) -> None: ...
    def add_padded(self, texts: Bytes) -> None: ...
    def distinct(self) -> tuple[Integers, bytes]: ...
    def padded_distinct(self, width: int) -> Bytes: ...
    def select_ranks(self, ranks: NDArray[np.int32]) -> None: ...

def encode_objects(keys: list[Any], code_of: dict[Any, int], codes: Integers) -> None:
    """Write each key's entry in `code_of`, where a key that is new gets the next code."""

class Ranks:
    """Finds the index of a key in an ascending array of the distinct keys."""

    def __init__(self, distinct: Integers) -> None: ...

class KeyIndexer:
    """Pairs the keys of the rows with the sorted distinct keys, of which there are `count`."""

    def __init__(self, keys: Keys, ranks: Ranks, bounds: Integers | None = None) -> None: ...
    @property
    def count(self) -> int: ...

class FixedEffectMeans:
    """A table for each of some fixed effects, and the means to find each row's level in it."""

    def __init__(
        self, indexers: Sequence[KeyIndexer], tables: Sequence[Floats], has_singletons: bool = False
    ) -> None: ...

def centre_means(table: Floats, bounds: Integers, centres: Floats, out: Floats) -> Floats:
    """Write a table's means less their fit's centres to `out`, and return their weighted norms."""

def add_to_means(table: Floats, bounds: Integers, scales: Floats, steps: Floats) -> None:
    """Add steps, each times its fit's scale, to a table's means."""

class LevelSumsJob(Job):
    """Computes the means for each level of several fixed effects, in one pass over the rows."""

    has_overflowed: bool
    def __init__(
        self,
        sources: Sequence[Source | None],
        sums: FixedEffectMeans,
        starts: Integers,
        notes: Bytes,
        is_dropped: Bytes | None,
        effects: FixedEffectMeans | None,
    ) -> None: ...

class SortedLevels(Job):
    """Sorts the summed rows into groups by the first key, and then holds their other levels."""

    rows: int
    groups: int
    levels: int
    def __init__(
        self,
        tables: FixedEffectMeans,
        starts: Integers,
        notes: Bytes,
        weights: Source | None,
        bounds: Integers,
        cursors: Integers,
    ) -> None: ...
    def drop_singletons(self, counts: Integers) -> None: ...
    def components(self, first: int, second: int, most_links: int) -> NDArray[np.int32]: ...
    def range_of_weights(self) -> float: ...
    def first_codes_of_groups(self) -> NDArray[np.int32]: ...

class ReducedProductJob(Job):
    """Multiplies some columns of effects by the matrix of the reduced system."""

    def __init__(
        self,
        sorted: SortedLevels,
        effects: Floats,
        out: Floats,
        columns: int,
        is_weighted: bool,
        offsets: Floats | None,
        means: Floats | None,
    ) -> None: ...

class EdgesJob(Job):
    """Sums the graph whose Laplacian is one key's diagonal block of the reduced system."""

    is_full: bool
    def __init__(
        self, sorted: SortedLevels, key: int, is_weighted: bool, spread: int, slots: int, parts: int
    ) -> None: ...
    def edges(self) -> NDArray[np.void]: ...

class KeyLookupJob(Job):
    """Sets out[row] to values_by_key[the row's key index], or to -1 if the row has no key."""

    def __init__(self, indexer: KeyIndexer, values_by_key: Integers, out: Integers) -> None: ...

class GroupScanJob(Job):
    """Passes every row and its group to `consume_rows`, and then calls `finish_groups`."""

    def __init__(
        self,
        sources: Sequence[Source | None],
        keys: Keys,
        ranks: Ranks,
        bounds: Integers | None,
        parts: int,
        threads: int,
        *own: Any,
    ) -> None: ...

class FixedEffectMeansJob(GroupScanJob):
    """Computes the means for each level of a fixed effect."""

    has_overflowed: bool

class BitmapKeysJob(Job):
    """Finds the distinct keys by setting a bit for each, modulo the length of the bitmap."""

    def __init__(self, keys: Keys, bitmap: Bytes) -> None: ...
    def result(self) -> Integers | None: ...

class HashKeysJob(Job):
    """Finds the distinct keys with one hash table, to which the threads add under the lock."""

    def __init__(self, keys: Keys) -> None: ...
    def result(self) -> Integers: ...

class SumGroupsJob(GroupScanJob):
    """The first pass, which sums every group in float64 and solves those that are accurate."""

    @property
    def needs_refinement(self) -> bool: ...
    def select_moments(self, moments_array: Bytes, use_dd: bool) -> None: ...

class RefineGroupsJob(GroupScanJob):
    """Fits the groups that a `SumGroupsJob` left unsolved. Call `prepare` before running it."""

    def prepare(self, summed: SumGroupsJob) -> None: ...

class Segments:
    """Segment k is the positions from bounds[k] up to bounds[k + 1], in the input or `order`."""

    def __init__(self, rows: int, bounds: Integers, order: NDArray[Any] | None = None) -> None: ...
    @property
    def longest(self) -> int: ...
    @property
    def rows(self) -> int: ...
    @property
    def arrays(self) -> tuple[Integers, NDArray[Any] | None]: ...

class SortedKeysJob(Job):
    """Finds the runs of sorted keys, and gives up at a key that is null or out of order."""

    def __init__(self, keys: Keys) -> None: ...
    def result(self) -> tuple[Integers, Integers] | None: ...

class OrderJob(Job):
    """Sorts the row numbers by group, with a parallel counting sort that is stable."""

    def __init__(self, keys: Keys, ranks: Ranks, cursors: Integers) -> None: ...
    def select_output(self, order: NDArray[Any]) -> None: ...

def number_within_groups(indexes: Integers, groups: int) -> None: ...

class ReorderJob(Job):
    """Permutes `values` into `out`, in the segments' order or, if `is_inverse`, back again."""

    def __init__(
        self, segments: Segments, values: Integers, out: Integers, is_inverse: bool
    ) -> None: ...

class ModelForm:
    """The size and options of a model, and where each number lies in its x state and y state."""

    def __init__(
        self,
        epsilons: Sequence[float],
        ticks: Sequence[tuple[float, float]],
        degree: int,
        has_intercept: bool,
        omits_missing: bool,
        keeps_ranges: bool,
        decays: bool,
        will_be_scored: bool,
        drops_columns: bool,
    ) -> None: ...
    @property
    def predictors(self) -> int: ...
    @property
    def degree(self) -> int: ...
    @property
    def has_intercept(self) -> bool: ...
    @property
    def keeps_ranges(self) -> bool: ...
    @property
    def decays(self) -> bool: ...
    @property
    def ticks(self) -> Floats: ...
    @property
    def sizes(self) -> tuple[int, int]: ...
    @property
    def estimates(self) -> slice: ...
    def offsets(self) -> tuple[dict[str, int | slice], dict[str, int | slice]]: ...
    def failed(self, status: int) -> tuple[Floats, Floats]: ...

def moments_size(model: ModelForm) -> int:
    """Return the size in bytes of one model's moments, with a polynomial's basis."""

def moments_dtype(size: int) -> np.dtype[Any]:
    """Return the NumPy dtype of the `Moments` of `size` variables."""

def count_rows(moments_array: Bytes) -> tuple[int, int]:
    """Return the total rows used by an array of moments, and the flags of the rows left out."""

def decay_moments(
    model: ModelForm, moments: Bytes, decay: DecayWeights, halflives: float
) -> DecayWeights:
    """Age one fit's moments in place by so many half-lives, and return their new decay weights."""

def merge_decayed(
    model: ModelForm, total: Bytes, decay: DecayWeights, later: Bytes, later_decay: DecayWeights
) -> DecayWeights:
    """Merge `later` into `total`, and return the total's new decay weights."""

def normalise_moments(model: ModelForm, moments: Bytes, decay: DecayWeights) -> tuple[float, float]:
    """Scale one fit's decayed moments for solving, in place. Return the effective rows and the
    unit.
    """

def rescale_moments(model: ModelForm, moments_array: Bytes, column: int, factor: int) -> None:
    """Change moments in place as if one column had been multiplied by a whole number."""

def fit_model_arrays(
    model: ModelForm, x: object, y: object, weights: object
) -> tuple[Floats, Floats] | None:
    """Fit a model to arrays of numbers, or return None if the general path must."""

class ModelStore:
    """Wraps the arrays for `size` models. If it `shares_x`, they have one x state between them."""

    def __init__(self, model: ModelForm, size: int, shares_x: bool) -> None: ...
    def hold_states(self, y_states: Floats, x_states: Floats) -> None: ...
    def hold_columns(self, blocks: list[Floats], columns: NDArray[np.intp]) -> None: ...
    def put_failed(self, indices: Integers, status: int) -> None: ...
    def written(self) -> bytes: ...

class ModelJob(Job):
    """Sums the moments of one model, with a task for each part of the rows."""

    def __init__(
        self,
        model: ModelForm,
        sources: Sequence[Source | None],
        is_partial: bool,
        use_dd: bool = False,
        effect_means: FixedEffectMeans | None = None,
        allows_dependence: bool = False,
    ) -> None: ...
    def advance(self) -> bool: ...
    def dependencies(self) -> tuple[NDArray[np.intp], Floats, Floats]: ...
    def moments(self) -> bytes: ...

class MergeJob(Job):
    """Merges pairs of moments: out[k] is ours[indices[k, 0]] merged with theirs[indices[k, 1]]."""

    def __init__(
        self, model: ModelForm, ours: Bytes, theirs: Bytes, indices: Integers, out: Bytes
    ) -> None: ...

class SolveJob(Job):
    """Solves each row of an array of moments into the same index of a store."""

    def __init__(self, model: ModelForm, moments_array: Bytes, store: ModelStore) -> None: ...
    @property
    def dependent_column(self) -> int: ...
    def dependency_sizes(self) -> Floats: ...

class SegmentsJob(Job):
    """Fits each segment of each series. Fit k is of segment k // series and series k % series."""

    def __init__(
        self,
        model: ModelForm,
        sources: Sequence[Source | None],
        segments: Segments,
        store: ModelStore | None,
        moments_array: Bytes | None,
        indices: Integers | None = None,
        effect_means: FixedEffectMeans | None = None,
    ) -> None: ...

class ScatteredJob(GroupScanJob):
    """Fits a small multiple regression to each group, into a store."""

    def select_second_pass(self) -> bool: ...
    def unsolved_groups(self) -> NDArray[np.intp]: ...

class SharedAxisJob(Job):
    """Fits every series of y on one design matrix. If it `is_usable`, call `select_output` and run
    it.
    """

    def __init__(
        self, model: ModelForm, sources: Sequence[Source | None], moments: Bytes, threads: int
    ) -> None: ...
    @property
    def is_usable(self) -> bool: ...
    @property
    def needs_x_states(self) -> bool: ...
    def select_output(self, store: ModelStore) -> None: ...

class WindowSpec:
    """Describes the windows: of a number of rows, of a span of time, expanding, or decaying."""

    def __init__(self, times: NDArray[Any] | None, length: float, halflife: float) -> None: ...

def merge_ends(
    times: NDArray[np.int64],
    ends: NDArray[np.int64],
    bounds: NDArray[np.int64],
    is_float: bool,
    is_after_ties: bool,
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.uint8], NDArray[np.int64]]: ...

LONGEST_EVEN_WINDOW: int

class EvenWindowsJob(Job):
    """Writes the slope, or the outputs of filters, for each full window of evenly spaced rows."""

    def __init__(
        self,
        y: Source,
        window: int,
        lead: int,
        taps: NDArray[np.float64] | None,
        out: NDArray[np.float64],
    ) -> None: ...
    @property
    def has_skipped(self) -> bool: ...

class LiveLine:
    """A line that takes one row of plain numbers at a time."""

    @property
    def added(self) -> int: ...
    def add(self, x: object, y: object, weight: object) -> bool: ...
    def solve(self) -> Solution | None: ...

class RunningLine(LiveLine):
    """The line of all the rows so far, which may decay."""

    def __init__(
        self,
        model: ModelForm,
        is_weighted: bool,
        position: int | None,
        workers: int | None,
        moments: NDArray[np.uint8],
        decay_weights: dict[str, Any] | None,
        age: float,
    ) -> None: ...
    @property
    def decay_weights(self) -> dict[str, Any]: ...
    @property
    def least_y(self) -> float: ...
    def moments(self) -> bytes: ...

class SlidingLine(LiveLine):
    """The line of the last rows."""

    def __init__(
        self,
        model: ModelForm,
        is_weighted: bool,
        position: int | None,
        workers: int | None,
        rows: NDArray[np.float64],
        window: int,
    ) -> None: ...
    def rows(self) -> NDArray[np.float64]: ...

class LineWindowsJob(Job):
    """Fits a line to every window, into a store of series * rows lines."""

    def __init__(
        self,
        model: ModelForm,
        sources: Sequence[Source | None],
        segments: Segments,
        window_spec: WindowSpec,
        min_rows: int,
        threads: int,
        store: LineStore,
    ) -> None: ...

class ModelWindowsJob(Job):
    """Fits a model to every window, into a store of series * rows models that has columns."""

    def __init__(
        self,
        model: ModelForm,
        sources: Sequence[Source | None],
        segments: Segments,
        window_spec: WindowSpec,
        min_rows: int,
        threads: int,
        store: ModelStore,
    ) -> None: ...

class DecayedMomentsJob(Job):
    """Computes the moments and `decay_weights` of one series, aged to its last row."""

    def __init__(
        self,
        model: ModelForm,
        sources: Sequence[Source | None],
        segments: Segments,
        window_spec: WindowSpec,
        min_rows: int,
        threads: int,
        moments: Bytes,
    ) -> None: ...
    @property
    def decay_weights(self) -> DecayWeights: ...

class MagnitudesJob(Job):
    """Finds the least and the largest size among a 1-D column's finite, nonzero values."""

    def __init__(self, source: Source) -> None: ...
    def result(self) -> tuple[float, float]: ...

class LogSigmasJob(Job):
    """Sums ln(sigma) for each group of each series. The rows are cut into `parts`."""

    def __init__(
        self, sources: Sequence[Source], groups: KeyIndexer | None, parts: int
    ) -> None: ...
    def result(self) -> Floats: ...

class SharedLogSigmasJob(Job):
    """Sums ln(sigma) for series that share their sigmas and lie side by side in memory."""

    def __init__(self, y: Source, logs: Floats) -> None: ...
    def result(self) -> Floats: ...

class ScoresJob(Job):
    """The base class of the passes that score solved models. A subclass sums the scores."""

    def __init__(
        self,
        model: ModelForm,
        sources: Sequence[Source | None],
        segments: Segments,
        rows: tuple[Floats, Floats, Floats | None],
        which: Integers,
        effect_means: FixedEffectMeans | None,
        parts: int,
        *own: Any,
    ) -> None: ...
    def describe_rows(self, counts: Floats | None, effect_leverages: Floats | None) -> None: ...
    def residual_summary(self) -> tuple[Integers, Floats, Floats]: ...

class DifferencesJob(ScoresJob):
    """Sums the squared differences between successive residuals, each times its weight's root."""

    def differences(self) -> NDArray[np.float64]:
        """Return the sums, the first residuals and the last ones, each in shape (parts, models)."""

class MeatJob(ScoresJob):
    """Sums White's meat: the outer product of each row's scores."""

    def meat(self) -> Floats: ...

class HacMeatJob(MeatJob):
    """Sums Newey and West's meat: the products of the scores' moving sums over lags + 1 rows."""

    def boundary_scores(self) -> tuple[Integers, Floats, Floats]: ...

class PanelHacMeatJob(HacMeatJob):
    """Sums Newey and West's meat for one model of panel data, in which each segment is a series."""

class ClusterScoresJob(ScoresJob):
    """Sums the scores within each cluster, for one or several ways of clustering the rows."""

    def cluster_sums(self) -> tuple[list[Floats], list[Integers], list[Integers], Floats]: ...

class LineErrors:
    """The robust errors of a store's lines, which a job fills in."""

    def __init__(
        self, store: LineStore, power: int, is_corrected: bool, lags: Integers | None
    ) -> None: ...
    def result(self) -> tuple[Floats, Floats, NDArray[np.intp]]: ...

class AxisMeatJob(Job):
    """Scores panels of neighbouring series, a strip of rows at a time."""

    def __init__(
        self, x: Source, y: Source, weights: Source | None, errors: LineErrors
    ) -> None: ...

class GroupMeatJob(GroupScanJob):
    """Adds each row's scores to the sums of its group's line, without sorting the rows."""

class GroupClusterMeatJob(Job):
    """Scores each group's line, with its rows clustered by one key."""

    def __init__(
        self,
        sources: list[Source | None],
        segments: Segments,
        indexer: KeyIndexer,
        errors: LineErrors,
        counts: Integers,
    ) -> None: ...

def as_array(values: Any) -> Any:
    """Return a list or a tuple of floats and ints as an array, and anything else unchanged."""

def add_arrays(moments: Bytes, x: object, y: object, weights: object) -> tuple[Bytes, float] | None:
    """Return a line's moments with some clean rows merged in, and the least size among their y."""

def predict_line(line: Solution, x: object) -> float | Floats | None:
    """Return a line's fitted values at a float or a short float64 array, or else None."""

def predict_model(model: ModelForm, y_states: Floats, x_states: Floats, x: object) -> Floats | None:
    """Return one model's fitted values at the rows of a float64 array, or else None."""

MEAT_ROUNDING: float
LEAST_RELATIVE_VARIANCE: float
VARIANCE_CANCELLED: int
VARIANCE_ZERO: int
VARIANCE_NEGATIVE: int

def relative_meat(
    model: ModelForm,
    y_states: Floats,
    sums: Floats,
    factors: Floats,
    status: NDArray[np.int8],
    freedom: Floats,
) -> Floats:
    """Return each fit's meat over its residual variance, with the constant's direction first."""

def unit_loadings(model: ModelForm, x_states: Floats) -> Floats:
    """Return the unit vector of what each coefficient gains from each orthonormal direction."""

def inflation_factors(
    meat: Floats, units: Floats, quadratic: Floats, norms: Floats, direct: Floats | None
) -> tuple[Floats, Bytes, int]:
    """Return each robust standard error over the classical one, its flags, and all the flags."""
