"""Ctrl-C leaves a model that predicts, and a larger budget trains on."""

import json
import logging

import pytest
import torch
from helpers import STORED, predict, same, save, scan, train, weights, write_folder
from test_report import Page

import dcpseg
from dcpseg.scripts.config.layering import read_yaml
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.files import read_csv
from dcpseg.scripts.training.schedule import Schedule

SMALL = {"strides": [[2, 2, 2]], "network_def::depths": [1], "patch_size": [8, 8, 8], "window_stride": [8, 8, 8]}


def test_a_stopped_run_predicts_as_unfinished_and_resumes_exactly(cohort, tmp_path, monkeypatch, caplog):
    advance = Schedule.advance

    def stopping(self):
        if self.iteration == 4:
            raise KeyboardInterrupt
        advance(self)

    run = tmp_path / "run"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Schedule, "advance", stopping)
        train(cohort, run, iterations=6, log_interval=1, **SMALL)
    assert len(predict(run, cohort, tmp_path / "out")) == 2
    row = read_csv(tmp_path / "out" / "confidence.csv")[0]
    assert "by an unfinished model" in row["flags"] and row["model"].endswith(", unfinished)")
    with pytest.raises(InputError, match="has not finished"):
        dcpseg.export(run, tmp_path / "bundle")

    train(cohort, run, iterations=6, log_interval=1, report=True, **SMALL)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert same(weights(run), weights(train(cohort, tmp_path / "whole", iterations=6, **SMALL)))
    assert not (run / "models" / "unfinished.pt").exists()


def test_a_larger_budget_trains_on_and_keeps_the_earlier_model(stored, cohort, tmp_path, capsys):
    before = weights(stored)
    scores = (stored / "test" / "metrics.csv").read_bytes()
    longer = STORED | {"iterations": 124}
    train(cohort, stored, **longer, report=True)
    assert "Resuming after step 110" in capsys.readouterr().out and not same(weights(stored), before)
    assert json.loads((stored / "run.json").read_text())["iterations"] == 124
    assert read_yaml(stored / "configs" / "plan.yaml")["iterations"] == 124
    assert "model" in read_csv(stored / "test" / "predictions" / "confidence.csv")[0]  # they were predicted again
    assert "The budget was raised" in Page(stored / "report.html").text

    earlier = stored / "earlier" / "120-steps"
    assert same(weights(earlier), before) and (earlier / "test" / "metrics.csv").read_bytes() == scores
    assert len(predict(earlier, cohort, tmp_path / "out")) == 2
    after = weights(stored)
    assert same(weights(train(cohort, stored, **longer)), after)
    for other in (STORED, longer | {"iterations": 200, "seed": 1}):
        with pytest.raises(InputError, match="differs from this one"):
            train(cohort, stored, **other)


def test_an_extended_run_validates_its_new_steps(tmp_path):
    data = write_folder(tmp_path / "data", 1, 0)
    for role, array in zip(("images", "labels"), scan(9), strict=True):
        save(data / "validation" / role / "v.nii", array)
    run = train(data, tmp_path / "run", iterations=2, validations=1, **SMALL)
    checkpoint = torch.load(run / "checkpoint.pt", weights_only=True)
    checkpoint["validator"]["dice"] = 0.0  # so that any later score wins
    torch.save(checkpoint, run / "checkpoint.pt")
    train(data, run, iterations=4, validations=1, **SMALL)
    assert json.loads((run / "run.json").read_text())["chosen_step"] == 4
