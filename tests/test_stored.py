"""Runs that released versions stored, which every later version must open. Never change or remove one.

Each was trained on the `cohort` fixture. Its checkpoint is of step 110 of 120, and the rest of the finished run.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import BUNDLE, REPOSITORY, load, predict, run, weights

import dcpseg
from dcpseg.scripts.config import layering
from dcpseg.scripts.files import read_csv

STORED = Path(__file__).with_name("stored")


@pytest.fixture(params=sorted(int(folder.name.removeprefix("format-")) for folder in STORED.glob("format-*")))
def stored(request, tmp_path):
    return shutil.copytree(STORED / f"format-{request.param}", tmp_path / "run")


def assert_as_stored(stored, folder):
    found, expected = (load(place / "case7.nii.gz")[0] for place in (folder, stored / "test" / "predictions"))
    assert expected.max() == 2 and np.count_nonzero(found != expected) <= 2


def test_a_finished_run_predicts_reports_suggests_exports_and_starts_another(stored, cohort, tmp_path):
    predict(stored, cohort, tmp_path / "a")
    assert_as_stored(stored, tmp_path / "a")
    predict(dcpseg.export(stored, tmp_path / "bundle"), cohort, tmp_path / "b")
    assert_as_stored(stored, tmp_path / "b")
    assert "case7 in three planes" in dcpseg.report(stored, cohort).read_text(encoding="utf-8")
    assert len(read_csv(dcpseg.suggest(stored, cohort, drafts=0))) == 4
    dcpseg.train(cohort, tmp_path / "next", init=stored, iterations=2, report=False)
    assert json.loads((tmp_path / "next" / "test" / "summary.json").read_text())["mean"]["dice"] > 0.7


def test_its_own_config_runs_as_a_bundles(stored, cohort, tmp_path):
    flags = ["--dataset_dir", cohort, "--output_dir", tmp_path / "out", "--precision", "float32"]
    result = run(*BUNDLE, "--config_file", stored / "configs" / "inference.yaml", *flags, cwd=REPOSITORY)
    assert result.returncode == 0, result.stderr
    assert_as_stored(stored, tmp_path / "out")


def change_the_shipped_parts(monkeypatch, settings):
    """As a later release may: other objects under the same ids, and a default that the run gave as a flag."""
    shipped = layering.shipped
    later = {name: {"_target_": "NoSuchClass"} for name in ("pseudo_labels", "method_def", "label_scheme", "mixer")}
    later |= {"learning_rate": 0.5, "precision": settings["precision"]}
    monkeypatch.setattr(layering, "shipped", lambda *names: shipped(*names) | later)


def test_an_unfinished_run_resumes_with_its_own_parts_to_the_same_weights(stored, cohort, monkeypatch):
    expected, settings = weights(stored), json.loads((stored / "run.json").read_text())["settings"]
    shutil.rmtree(stored / "models")
    change_the_shipped_parts(monkeypatch, settings)
    found = weights(dcpseg.train(cohort, stored, **settings, device="cpu", report=False))
    assert max((found[name] - expected[name]).abs().max() for name in expected) < 0.01


@pytest.mark.parametrize("stored", [1], indirect=True)
def test_a_run_from_before_validation_is_one_without_it(stored, cohort):
    settings = json.loads((stored / "run.json").read_text())["settings"] | {"device": "cpu", "report": False}
    assert dcpseg.train(cohort, stored, **settings, validations=0) == stored
    with pytest.raises(dcpseg.InputError, match="validations was not given"):
        dcpseg.train(cohort, stored, **settings, validations=2)
