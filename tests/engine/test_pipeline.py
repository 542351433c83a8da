"""The pipeline does each step once."""

import sys
from collections import Counter

import numpy as np
import pytest

from fastreg import fit_multiple, fit_polynomial

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 2))
Y = X @ [1, 2] + RNG.normal(size=200)
FIRM, YEAR = RNG.integers(0, 9, 200), RNG.integers(0, 7, 200)


def calls_made_by(call):
    counts = Counter()

    def note(frame, event, _):
        if event == "call" and frame.f_globals["__name__"].startswith("fastreg."):
            counts[frame.f_code.co_name] += 1

    sys.setprofile(note)
    try:
        call()
    finally:
        sys.setprofile(None)
    return counts


@pytest.mark.parametrize(
    ("keywords", "factorizations"),
    [
        ({"cov": "HC3"}, 0),
        ({"cluster": FIRM}, 1),
        ({"absorb": FIRM, "cov": "HAC"}, 1),
        ({"absorb": FIRM, "cluster": YEAR}, 2),
    ],
)
def test_a_model_is_solved_once_and_each_key_is_factorized_once(keywords, factorizations):
    counts = calls_made_by(lambda: fit_multiple(X, Y, **keywords))
    assert (counts["prepare"], counts["solve_models"], counts["score"]) == (1, 1, 1)
    assert counts["factorize"] == factorizations


def test_groups_are_sorted_once_for_the_solve_and_the_scores():
    counts = calls_made_by(lambda: fit_polynomial(X[:, 0], Y, 2, by=np.arange(200) % 25, cov="HC1"))
    assert (counts["factorize"], counts["segments_of"]) == (1, 1)


def test_chunks_are_read_twice_and_solved_once(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = arrow.table({"a": X[:, 0], "b": X[:, 1], "y": Y, "firm": FIRM})
    parquet.write_table(table, path := tmp_path / "rows.parquet")
    counts = calls_made_by(lambda: fit_multiple(["a", "b"], "y", cluster="firm", data=path))
    assert (counts["prepare"], counts["solve_models"]) == (2, 1)
