"""The examples of docs/extending.md as they stand there, and a source of pseudo-labels with state of its own."""

import re

import pytest
import torch
from helpers import BUNDLE, QUICK, REPOSITORY, interrupt, run, same, train, weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

REPLAY = """
import torch
from dcpseg.scripts.method.batch import PSEUDO, Batch
from dcpseg.scripts.method.pseudo_labels import PseudoLabels, PseudoLabelSource

class Replay(PseudoLabelSource):
    def __init__(self, labeler, unlabeled):
        super().__init__(labeler)
        self.unlabeled, self.kept = unlabeled, {}

    def begin(self, step, student):
        assert not self.kept
        image = self.unlabeled(step.rng).image
        self.kept = {"image": image, "label": self.labeler(image, None, student, 0, 0, step.rng)[0].label}

    def __call__(self, step, path, labeled, student):
        return PseudoLabels(Batch.of(self.kept["image"], self.kept["label"], PSEUDO), [], {})

    def state(self):
        return super().state() | {"replay": self}

    def state_dict(self):
        return self.kept

    def load_state_dict(self, state):
        self.kept = state
"""


@pytest.fixture
def examples(tmp_path):
    page = (REPOSITORY / "docs" / "extending.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"```\w+\n# (\S+\.(?:py|yaml))\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text)
    return tmp_path


def test_a_new_ensemble_changes_training(cohort, examples):
    mine = train(cohort, examples / "mine", config_file=examples / "confident.yaml")
    assert not same(weights(mine), weights(train(cohort, examples / "default")))


def test_a_method_with_two_students_trains_both_and_resumes_exactly(cohort, examples, monkeypatch):
    settings = {"config_file": examples / "mutual.yaml", "patch_size": [8, 8, 8], "window_stride": [8, 8, 8]}
    whole = train(cohort, examples / "whole", **settings)
    interrupt(monkeypatch, 2, cohort, examples / "parts", **settings)
    early, late = (torch.load(examples / name / "checkpoint.pt")["other_students"] for name in ("parts", "whole"))
    assert not torch.equal(early["0.head.weight"], late["0.head.weight"])
    assert not torch.equal(late["0.head.weight"], weights(whole)["head.weight"])
    assert same(weights(whole), weights(train(cohort, examples / "parts", **settings)))


def test_a_source_of_pseudo_labels_is_set_up_once_and_resumes_exactly(cohort, tmp_path, monkeypatch):
    (tmp_path / "replay.py").write_text(REPLAY)
    monkeypatch.syspath_prepend(tmp_path)
    source = {"_target_": "replay.Replay", "labeler": "@labeler", "unlabeled": "@unlabeled_stream"}
    settings = {"pseudo_labels": source, "pretrain_iterations": 1, "patch_size": [8, 8, 8], "window_stride": [8, 8, 8]}
    whole = train(cohort, tmp_path / "whole", **settings)
    for after in (1, 3):
        interrupt(monkeypatch, after, cohort, tmp_path / "parts", **settings)
    assert same(weights(whole), weights(train(cohort, tmp_path / "parts", **settings)))


def test_a_stock_handler_logs_the_loss_under_monai_bundle_run(cohort, examples):
    files = ["configs/train.yaml", str(examples / "stats.yaml")]
    settings = QUICK | {"dataset_dir": cohort, "output_dir": examples / "run", "iterations": 3, "log_interval": 1}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    result = run(*BUNDLE, "--config_file", files, *flags, cwd=REPOSITORY)
    assert result.returncode == 0, result.stderr
    logged = dict(re.findall(r"Iter: (\d+).*train_loss: ([\d.]+)", result.stdout + result.stderr))
    events = EventAccumulator(str(examples / "run" / "logs")).Reload().Scalars("loss")
    assert len(events) == 3
    assert {int(step): float(loss) for step, loss in logged.items()} == pytest.approx(
        {event.step: event.value for event in events}, abs=1e-4
    )
