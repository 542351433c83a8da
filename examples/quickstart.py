"""Fit a line to ten million rows."""

import time

import numpy as np

import fastreg

rng = np.random.default_rng(0)
x = rng.uniform(0, 100, 10_000_000)
y = 3 + 0.5 * x + rng.normal(size=x.size)

start = time.perf_counter()
line = fastreg.fit(x, y)
elapsed = time.perf_counter() - start

print(line)
print(f"slope {line.slope:.6f} ± {line.slope_stderr:.6f}; at x = 120, y = {line.predict(120):.3f}")
print(f"{line.n:,} rows in {elapsed * 1000:.1f} ms")
fastreg.show_config()
