import io

import matplotlib.pyplot as plt
import numpy as np
from targets import verdict

from fastreg import fit


def test_drawing_ten_million_points(race, report):
    x, noise = np.random.default_rng(0).normal(size=(2, 10_000_000))
    y = x + noise
    line = fit(x, y)

    def draw():
        line.plot(x, y).figure.savefig(io.BytesIO(), format="png")
        plt.close()

    report(f"target about 2 s: {verdict(race({'fastreg': draw})['fastreg'] < 2)}")
