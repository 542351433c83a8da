"""`python -m fastreg.bench`: what it reports, never how fast anything is."""

import json

import numpy as np
import pytest
from oracle import exact_model

from fastreg.bench import __main__ as bench
from fastreg.bench import chart, timing, truth, workloads


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(timing, "SETTLE_SECONDS", 0)


def test_its_truth_is_exact():
    x, z, y = truth.on_grid(np.random.default_rng(0).uniform(-4000, 4000, (3, 70_001)))
    assert truth.exact_slopes([x, z], y) == exact_model([x, z], y).estimates[1:]


def test_a_run(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    files = ["--json", str(tmp_path / "run.json"), "--plot", str(tmp_path / "run.png")]
    assert bench.main(["--rows", "2000", *files]) == 0
    printed, report = capsys.readouterr().out, json.loads((tmp_path / "run.json").read_text())
    assert len(report["workloads"]) == 7 and (tmp_path / "run.png").stat().st_size > 10_000
    assert report["machine"]["simd"] in printed
    *easy, hard = report["workloads"]
    ours, *peers = hard["contenders"]
    assert ours["digits"] >= 12 and printed.count("DISAGREES") == len(peers) > 0
    for workload in easy:
        ours, *peers = workload["contenders"]
        assert ours["digits"] >= 14 and ours["ratio"] == 1 and workload["title"] in printed
        assert all(peer["name"] in workloads.FLOORS or peer["digits"] > 6 for peer in peers)


def test_the_chart_compares_with_the_fastest_peer_that_gives_an_answer():
    times = {"fastreg": 2, "x @ y": 1, "slow": 9, "quick": 3}
    scores = [{"name": name, "seconds": seconds} for name, seconds in times.items()]
    assert chart.fastest_peer({"contenders": scores})["name"] == "quick"


def test_a_wrong_answer_fails_the_run(monkeypatch, capsys):
    x, y = workloads.line(100)
    wrong = workloads.one_fit(x, y + 1e-9 * x)._replace(truth=workloads.one_fit(x, y).truth)
    monkeypatch.setattr(bench, "plan", lambda rows: [lambda: wrong])
    assert bench.main([]) == 1 and "DISAGREES" in capsys.readouterr().out
