"""One set of hard inputs, shared by the tests of every kind of fit."""

import numpy as np
from hypothesis import strategies as st

EPOCH_NS = 1_700_000_000_000_000_000
YEAR_NS = 31_557_600 * 10**9


def _line(rng, n, noise=1.0):
    x = rng.normal(size=n)
    return x, 1.7 * x + 0.3 + noise * rng.normal(size=n)


def _moved(noise, x_scale=1.0, y_scale=1.0, x_offset=0.0, y_offset=0.0):
    def make(rng, n):
        x, y = _line(rng, n, noise)
        return x * x_scale + x_offset, y * y_scale + y_offset

    return make


def _outlier(where, x_size, y_size):
    def make(rng, n):
        x, y = _line(rng, n)
        row = int(where * (n - 1))
        x[row] += x_size
        y[row] += y_size
        return x, y

    return make


def _following(make_x, noise):
    """y is a line in x, with noise in proportion to the spread."""

    def make(rng, n):
        x = make_x(rng, n)
        u = (x - x.min()).astype(np.float64)
        return x, 0.37 * u + noise * u.std() * rng.normal(size=n)

    return make


def _epoch(span):
    return lambda rng, n: EPOCH_NS + rng.permutation(np.cumsum(rng.integers(1, span // n + 3, n)))


def _sentinel(rng, n):
    x, y = _following(_epoch(10**6), 0.1)(rng, n)
    x[0], y[0] = 0, -1e18
    return x, y


def _coarse(rng, n):
    k = rng.permutation(n) * 1000.0
    return 2.0**52 + 7 * k, 2.0**52 + 3 * k + (np.arange(n) == n // 2)


def _steps(rng, n):
    x = 0.1 * (np.arange(n) >= n // 2)
    return x, np.where(rng.random(n) < 0.12, 7 * x, 0.7 * rng.integers(0, 2, n))


def _regimes(rng, n):
    x, y = _line(rng, n, 1e-8)
    y[n // 2 :] += 1e-6
    return np.sort(x) + 1e-9 * x, y[np.argsort(x)]


def _mixed_scales(rng, n):
    x, y = _line(rng, n)
    scale = 10.0 ** np.linspace(-200, 200, n).round(-2)
    return x * scale, y * scale


def _zeros_then_tiny(rng, n):
    x, y = _line(rng, n)
    y[: n // 2] = 0
    return x, y * 1e-200


CASES = {
    "noisy": _moved(1),
    "weak": _moved(14),
    **{f"noise {noise:g}": _moved(noise) for noise in (0.3, 0.15, 1e-2, 1e-4, 1e-7, 7e-9)},
    "offset x": _moved(1, x_offset=1e9),
    "offset both": _moved(1e-3, x_offset=1e9, y_offset=-3e11),
    "offset to the last bits": _moved(1, x_scale=4, x_offset=2.0**50),
    "huge": _moved(1, 1e200, 1e200),
    "tiny": _moved(1, 1e-200, 1e-200),
    "huge and straight": _moved(1e-8, 1e200, 1e150),
    "tiny and straight": _moved(1e-8, 1e-200, 1e-170),
    "slope overflows": _moved(1, 1e-200, 1e200),
    "slope underflows": _moved(1, 1e200, 1e-200),
    "near the largest": _moved(1, 1e307, 1e307),
    "subnormal": _moved(1, 1e-315, 1e-315),
    "mixed scales": _mixed_scales,
    "zeros then tiny": _zeros_then_tiny,
    "sorted": _following(lambda rng, n: np.arange(n) * 0.1, 1),
    "sorted and straight": _following(lambda rng, n: np.arange(n) * 0.1, 2e-9),
    "geometric": _following(lambda rng, n: np.geomspace(1, 1e12, n), 1e-8),
    "straight at 2^52": _following(lambda rng, n: 2.0**52 + rng.permutation(n), 2e-9),
    "coarse x and y": _coarse,
    "two values": _steps,
    "random walks": lambda rng, n: np.cumsum(_line(rng, n), axis=1),
    "two regimes": _regimes,
    "outlier first": _outlier(0, 1e8, 3e8),
    "outlier in the middle": _outlier(0.5, 1e7, -1e7),
    "outlier last": _outlier(1, 1e9, 1e8),
    "outlier in x": _outlier(0.3, 1e12, 0),
    "outlier in y": _outlier(0.7, 0, 1e12),
    "float32": lambda rng, n: [(a + 1000).astype(np.float32) for a in _line(rng, n)],
    "epoch ns, close": _following(_epoch(1000), 0.5),
    "epoch ns, years apart": _following(_epoch(30 * YEAR_NS), 0.5),
    "epoch ns, straight": _following(_epoch(30 * YEAR_NS), 2e-9),
    "epoch ns with a zero": _sentinel,
    "int64 y": lambda rng, n: _following(_epoch(30 * YEAR_NS), 2e-9)(rng, n)[::-1],
    "all of uint64": _following(lambda rng, n: rng.integers(0, 2**64, n, np.uint64), 2e-9),
}

WEIGHTS = {
    "uniform": lambda rng, n: rng.uniform(0.1, 3, n),
    "constant": lambda rng, n: np.full(n, 0.1),
    "some zero": lambda rng, n: np.where(np.arange(n) % 5 == 0, 0, rng.integers(1, 9, n)),
    "heavy tail": lambda rng, n: np.exp(rng.normal(0, 12, n)),
    "one pin": lambda rng, n: np.where(np.arange(n) == n // 3, 1e40, 1.0),
    "decaying": lambda rng, n: np.exp(-np.arange(n) * min(0.5, 900 / n)),
    "huge": lambda rng, n: rng.uniform(0.1, 1, n) * 1e308,
    "tiny": lambda rng, n: rng.uniform(0.1, 3, n) * 1e-300,
}


def case(name, n, seed=0):
    return CASES[name](np.random.default_rng([seed, n]), n)


def weights(name, n, seed=0):
    return WEIGHTS[name](np.random.default_rng([seed, n, 1]), n)


@st.composite
def samples(draw, min_size=3, max_size=300):
    name = draw(st.sampled_from(sorted(CASES)))
    return case(name, draw(st.integers(min_size, max_size)), draw(st.integers(0, 10**6)))


def layouts(values):
    """The same 1-D values, stored in each awkward way."""
    n = len(values)
    record = np.zeros(n, [("pad", "u1"), ("value", values.dtype)])
    record["value"] = values
    unaligned = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype)
    unaligned[:] = values
    frozen = values.copy()
    frozen.flags.writeable = False
    return {
        "strided": np.repeat(values, 3)[::3],
        "reversed": values[::-1].copy()[::-1],
        "swapped": values.astype(values.dtype.newbyteorder()),
        "record field": record["value"],
        "unaligned": unaligned,
        "read-only": frozen,
    }


FIELDS = [
    "n",
    "slope",
    "intercept",
    "r",
    "r_squared",
    "adj_r_squared",
    "slope_stderr",
    "intercept_stderr",
    "residual_std",
    "t_statistic",
    "p_value",
    "x_mean",
    "y_mean",
    "sxx",
    "sxy",
    "syy",
    "sse",
    "status",
]


def assert_same(got, wanted, rtol=0.0):
    """Every field is equal: bit for bit, unless `rtol` is given."""
    for name in FIELDS:
        np.testing.assert_allclose(getattr(got, name), getattr(wanted, name), rtol, err_msg=name)
