import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from studies import direct, lorenz, lorenz_verdicts
from studies.__main__ import NAMES, main


def study(name, folder):
    main([name, "--output", str(folder), "--quick"])
    return json.loads((folder / "results.json").read_text())


@pytest.mark.parametrize("name", NAMES)
def test_a_quick_study_writes_its_files(name, tmp_path):
    results, report = study(name, tmp_path), (tmp_path / "report.md").read_text(encoding="utf-8")
    pictures = re.findall(r"\]\((\w+\.png)\)", report)
    assert pictures
    assert all((tmp_path / picture).stat().st_size > 10_000 for picture in pictures)
    assert results["claims"]
    assert all(claim["measured"] in report for claim in results["claims"])
    if name == "lorenz":
        runs = pd.DataFrame(results["runs"]).set_index("model")
        assert list(results["hypotheses"]) == ["H1", "H2", "H3"]
        assert set(runs.param_count["esn"]) == {903}
        assert (abs(runs.param_count["mlp"] / 903 - 1) < 0.1).all()
        assert runs.valid_prediction_time["gp"].min() > runs.valid_prediction_time["persistence"].max()
        assert runs.one_step_rmse["linear"].max() < runs.one_step_rmse["persistence"].min()


def test_a_study_resumes_where_it_was_interrupted(tmp_path, monkeypatch):
    real, calls = direct._forecast, []

    def interrupted_once(sizes, strategy):
        calls.append(strategy)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return real(sizes, strategy)

    monkeypatch.setattr(direct, "_forecast", interrupted_once)
    with pytest.raises(SystemExit):
        study("direct", tmp_path)
    assert len(study("direct", tmp_path)["runs"]) == 2
    assert calls == ["recursive", "direct", "direct"]


def test_a_time_out_is_a_result(tmp_path, monkeypatch):
    monkeypatch.setattr(lorenz, "QUICK", lorenz.QUICK | {"gp_seconds": 0})
    results = study("lorenz", tmp_path)
    assert {run["status"] for run in results["runs"] if run["model"] == "gp"} == {"timeout"}
    assert results["hypotheses"]["H2"]["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("gp_small", "gp_large", "mlp", "mlp_error", "expected"),
    [(100, 20, 50, 0.001, ["supported"] * 3), (400, 400, 110, 0.009, ["refuted"] * 3)],
)
def test_verdicts_follow_the_results(gp_small, gp_large, mlp, mlp_error, expected, rng):
    rows = []
    for seed in range(30):
        for n, gp in ((200, gp_small), (2000, gp_large)):
            for model, valid in {"esn": 100, "mlp": mlp, "gp": gp, "linear": 9, "persistence": 3}.items():
                error = mlp_error if model == "mlp" else 1 / valid
                rows.append([model, n, seed, *(np.array([valid, error]) * rng.uniform(0.99, 1.01, 2))])
    runs = pd.DataFrame(rows, columns=["model", "n_train", "seed", "valid_prediction_time", "one_step_rmse"])
    assert [ruling["verdict"] for ruling in lorenz_verdicts.hypotheses(runs).values()] == expected


def test_studies_and_benchmarks_use_only_the_public_interface():
    root = Path(__file__).parents[1]
    for path in [*root.glob("studies/*.py"), *root.glob("benchmarks/*.py")]:
        assert not re.search(r"echokern\._|\.\b_[a-z]", path.read_text(encoding="utf-8")), path
