import csv
import json

import numpy as np
import pytest
from helpers import quick, same, train, weights, write_folder
from scipy import stats

from dcpseg.scripts.errors import InputError
from dcpseg.scripts.jobs.compare import run_comparison
from dcpseg.scripts.training.trainer import MethodTrainer


def compare(data, out, methods=None, table=None, seeds="0,1"):
    run_comparison(methods, table, seeds, quick(dataset_dir=data, output_dir=out, iterations=20))


def read(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_comparison_shares_pretraining_resumes_and_tabulates(cohort, tmp_path, monkeypatch):
    out, steps, step = tmp_path / "out", [], MethodTrainer._iteration
    monkeypatch.setattr(MethodTrainer, "_iteration", lambda *arguments: steps.append(1) or step(*arguments))
    compare(cohort, out, "supervised,bcp,dcp", seeds="0")
    assert len(steps) == 20 + 20 + 10
    compare(cohort, out, "supervised,bcp,dcp,dcp+box_ratio=1/2")
    assert len(steps) == 2 * (20 + 20 + 10 + 20)
    assert same(weights(out / "dcp" / "seed-1"), weights(train(cohort, tmp_path / "alone", iterations=20, seed=1)))

    def runs(method):
        return [out / method / f"seed-{seed}" / "test" for seed in (0, 1)]

    def by_case(method):
        return np.reshape(
            [[float(row["dice"]) for row in read(run / "metrics.csv")] for run in runs(method)], (2, 2, 2)
        ).mean((0, 2))

    row = read(out / "table.csv")[2]
    means = [json.loads((run / "summary.json").read_text())["mean"]["dice"] for run in runs("dcp")]
    interval = stats.ttest_rel(by_case("dcp"), by_case("supervised")).confidence_interval()
    found = [float(row[f"dice{end}"]) for end in ("", "_sd", "_low", "_high")]
    assert found == pytest.approx([np.mean(means), np.std(means, ddof=1), *interval])
    assert f"| dcp | {100 * np.mean(means):.2f} ± " in (out / "table.md").read_text(encoding="utf-8")


def test_an_ablation_table_is_one_command(cohort, tmp_path):
    compare(cohort, tmp_path, table="dcp-8", seeds="3")
    assert [row["method"] for row in read(tmp_path / "table.csv")] == ["dcp", "dcp+forced-switching"]


def test_faults_show_before_any_training(cohort, tmp_path):
    for methods, message in (("dcp,bpc", "Did you mean 'bcp'"), ("dcp,dcp+alpha=x", "alpha must be a number")):
        with pytest.raises(InputError, match=message):
            compare(cohort, tmp_path / "out", methods)
    with pytest.raises(InputError, match="two labelled subjects or more"):
        compare(write_folder(tmp_path / "data", 1), tmp_path / "out")
    assert not (tmp_path / "out").exists()
