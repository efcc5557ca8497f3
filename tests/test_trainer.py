"""The trainer as the shipped config builds it."""

import json
import shutil
import sys
import traceback
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import LEARNS, STORED, components, same, save, scan, train, weights, write_folder
from ignite.engine import Events
from monai.engines import IterationEvents, SupervisedTrainer
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.overrides import TorchFunctionMode

from dcpseg.scripts.errors import InputError
from dcpseg.scripts.method.batch import PSEUDO, REAL
from dcpseg.scripts.training.schedule import Cosine, Schedule, Step


def parameters(network):
    return {name: value.detach().clone() for name, value in network.named_parameters()}


def scalars(run):
    events = EventAccumulator(str(run / "logs")).Reload()
    return {tag: [event.value for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def test_teachers_start_from_the_student_and_only_the_paths_teacher_moves(cohort, tmp_path):
    trainer = components(cohort, tmp_path, iterations=12, pretrain_iterations=2)["train::trainer"]
    assert isinstance(trainer, SupervisedTrainer)
    history = []
    networks = [trainer.network, *trainer.method.teachers.networks]
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: history.append(list(map(parameters, networks))))
    trainer.run()
    previous = [history[1][0]] * 2
    for index, (student, *teachers) in enumerate(history[2:]):
        path = trainer.method.paths(index)
        assert same(teachers[1 - path], previous[1 - path])
        assert not same(teachers[path], previous[path])
        for name, value in teachers[path].items():
            torch.testing.assert_close(value, 0.99 * previous[path][name] + 0.01 * student[name])
        previous = teachers
    assert {trainer.method.paths(index) for index in range(10)} == {0, 1}


def test_both_loss_regions_reach_the_students_gradient(cohort, tmp_path_factory):
    def gradient(change):
        trainer = components(cohort, tmp_path_factory.mktemp("run"), iterations=1, pretrain_iterations=0)[
            "train::trainer"
        ]
        mixer = trainer.method.mixer

        def relabel(*arguments):
            batch = mixer(*arguments)
            batch.label[batch.source == change] = 2
            return batch

        trainer.method.mixer = relabel
        first, gradients = next(trainer.network.parameters()), []
        trainer.add_event_handler(IterationEvents.BACKWARD_COMPLETED, lambda: gradients.append(first.grad))
        trainer.run()
        assert all(p.grad is None for p in trainer.method.teachers.parameters())
        return gradients[0]

    untouched = gradient(change=9)
    assert torch.equal(untouched, gradient(change=9))
    assert not torch.allclose(untouched, gradient(REAL))
    assert not torch.allclose(untouched, gradient(PSEUDO))


def test_no_hidden_or_held_out_label_reaches_training(cohort, tmp_path):
    data = shutil.copytree(cohort.parent, tmp_path / "data")
    cases = [{"image": f"images/case{i}.nii.gz", "label": f"labels/case{i}.nii.gz"} for i in range(9)]
    datalist = data / "all.json"
    datalist.write_text(
        json.dumps({"training": cases[:4], "unlabeled": cases[4:7], "validation": cases[7:8], "test": cases[8:]})
    )
    honest = weights(train(datalist, tmp_path / "a", labeled=2))
    for index in range(2, 7):
        (data / cases[index]["label"]).write_bytes(b"not even a volume")
    for index in (7, 8):
        save(data / cases[index]["label"], np.roll(scan(index)[1], 3, 0))
    assert same(honest, weights(train(datalist, tmp_path / "b", labeled=2)))
    assert "labels/" not in json.dumps(json.loads((tmp_path / "b" / "datalist.json").read_text())["unlabeled"])
    save(data / cases[1]["label"], scan(50)[1])
    assert not same(honest, weights(train(datalist, tmp_path / "c", labeled=2)))


def test_pseudo_label_dice_is_logged_without_changing_training(tmp_path):
    data, settings = write_folder(tmp_path / "data", 6, 0), {"labeled": 2, "log_interval": 10, **STORED}
    plain = train(data, tmp_path / "plain", **settings)
    watched = train(data, tmp_path / "watched", log_pseudo_dice=True, **settings)
    assert same(weights(plain), weights(watched))
    assert set(scalars(plain)) == {"loss", "learning_rate", "disagreement", "hard_share", "threshold", "admitted_share"}
    for rule in ("sse", "loose", "strict", "one_teacher"):
        assert 0.5 < scalars(watched)[f"pseudo_dice/{rule}"][-1] < 1
    assert scalars(watched)["pseudo_dice/ccm"] != scalars(watched)["pseudo_dice/sse"]


def test_the_shallow_network_learns_and_is_handed_on(cohort, tmp_path):
    run = train(cohort, tmp_path / "run", depths=[0, 1], **LEARNS)
    assert json.loads((run / "test" / "summary.json").read_text())["mean"]["dice"] > 0.8
    assert weights(train(cohort, tmp_path / "next", init=run)).keys() == weights(run).keys()


def test_pseudo_label_dice_needs_hidden_labels(cohort, tmp_path):
    with pytest.raises(InputError, match="needs hidden labels"):
        train(cohort, tmp_path / "run", log_pseudo_dice=True)


def test_supervised_training_ignores_the_unlabelled_scans(tmp_path):
    fixed = {"method": "supervised", "mirror_axes": [], "turn_plane": []}
    with_pool = train(write_folder(tmp_path / "a"), tmp_path / "run-a", **fixed)
    without = train(write_folder(tmp_path / "b", unlabeled=0), tmp_path / "run-b", **fixed)
    assert same(weights(with_pool), weights(without))
    assert json.loads((with_pool / "run.json").read_text())["pretrain_iterations"] == 5


def test_a_non_finite_loss_names_the_cases_and_keeps_the_last_good_checkpoint(cohort, tmp_path):
    trainer = components(cohort, tmp_path, checkpoint_seconds=0, pretrain_iterations=2)["train::trainer"]
    perturb, blamed = trainer.method.perturb, []
    trainer.method.perturb = lambda x: perturb(x) * (float("nan") if trainer.schedule.iteration == 4 else 1)
    trainer.add_event_handler(Events.ITERATION_COMPLETED(once=5), lambda: blamed.extend(trainer.outcome.cases))
    with pytest.raises(InputError, match="loss is nan at step 5") as error:
        trainer.run()
    assert all(name in str(error.value) for name in blamed) and {"case3", "case4", "case5", "case6"} & set(blamed)
    checkpoint = torch.load(tmp_path / "checkpoint.pt", weights_only=True)
    assert checkpoint["schedule"]["iteration"] == 4
    assert all(tensor.isfinite().all() for tensor in checkpoint["network"].values())


class HostReads(TorchFunctionMode):
    """Notes the file of every call that would wait for a GPU to hand over a value."""

    WAITING = (
        *("item", "tolist", "cpu", "numpy", "__array__", "nonzero", "unique", "masked_select", "equal"),
        *("__bool__", "__int__", "__index__", "__float__"),
    )

    def __init__(self):
        super().__init__()
        self.files = set()

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        to_host = function.__name__ == "to" and any(isinstance(a, str) and a == "cpu" for a in arguments)
        if function.__name__ in self.WAITING or to_host:
            files = (Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(sys._getframe(1)))
            self.files.add(next(file.name for file in files if "torch" not in file.parts))
        return function(*arguments, **keywords or {})


BY_CROP = {"pseudo_labels": "@crop_labels", "mistakes": None}


def test_a_step_that_predicts_no_whole_scan_reads_no_value_on_the_host(cohort, tmp_path):
    trainer = components(cohort, tmp_path, iterations=100, pretrain_iterations=0)["train::trainer"]
    steps = iter(trainer.schedule)
    trainer._iteration(trainer, next(steps))  # labels all four scans
    with HostReads() as reads:
        trainer._iteration(trainer, next(steps))
    assert (trainer.outcome.batch.source == PSEUDO).any() and not reads.files


@pytest.mark.parametrize(
    ("settings", "readers"),
    [
        ({"method": "supervised", "mistakes": None}, set()),
        (BY_CROP | {"one_piece": [], "foreground_share": 0}, set()),
        (BY_CROP | {"one_piece": [1], "foreground_share": 0}, {"labeler.py"}),  # for the largest piece
        (BY_CROP | {"one_piece": []}, {"sample.py"}),  # to aim the next crops
    ],
)
def test_a_step_reads_no_value_on_the_host_but_the_pseudo_labels(cohort, tmp_path, settings, readers):
    trainer = components(cohort, tmp_path, iterations=3, pretrain_iterations=1, **settings)["train::trainer"]
    with HostReads() as reads:
        steps = [trainer._iteration(trainer, step) for step in trainer.schedule]
    assert len(steps) == 3 and reads.files == readers


def test_every_step_fires_monais_four_events_in_order(cohort, tmp_path):
    trainer, seen = components(cohort, tmp_path, iterations=2, pretrain_iterations=1)["train::trainer"], []
    for name in ("FORWARD", "LOSS", "BACKWARD", "MODEL"):
        event = IterationEvents[f"{name}_COMPLETED"]
        trainer.add_event_handler(event, lambda engine, name: seen.append((name, "loss" in engine.state.output)), name)
    trainer.run()
    assert seen == 2 * [("FORWARD", False), ("LOSS", True), ("BACKWARD", True), ("MODEL", True)]


def test_a_teacher_runs_on_its_own_weights(cohort, tmp_path):
    built = components(cohort, tmp_path)
    student, images = built["network"].eval(), torch.randn(2, 1, 16, 16, 16)
    teacher, expected = deepcopy(student), student(images)
    for parameter in student.parameters():
        parameter.data.zero_()
    assert torch.equal(teacher(images), expected)


@pytest.mark.parametrize(
    ("share", "steps", "expected"), [(0.2, None, 2), (0, None, 0), (1, 3, 10), (0.2, 7, 7), (None, 0, 0)]
)
def test_the_budget_covers_both_stages(share, steps, expected):
    schedule, stages = Schedule(0, 10, None, share, steps), []
    for step in schedule:
        stages.append(step.pretraining)
        assert 0 <= step.progress < 1
        schedule.advance()
    assert stages == [True] * expected + [False] * (10 - expected)


def test_a_budget_in_minutes_ends_with_a_finished_schedule(monkeypatch):
    clock = iter(range(10_000))
    monkeypatch.setattr("time.monotonic", lambda: next(clock))
    schedule, steps = Schedule(0, None, 5, 0.2, None), []
    for step in schedule:
        steps.append(step)
        schedule.advance()
    assert (len(steps), sum(step.pretraining for step in steps)) == (300, 60)
    rates = [Cosine(1)(step) for step in steps]
    assert rates[-1] < 1e-3 and rates[59] < 1e-2 and max(rates[60:]) > 0.95
    assert Cosine(1)(Step(True, 0, 0, None)) > 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_training_on_a_gpu(cohort, tmp_path, precision):
    run = train(cohort, tmp_path / "run", device="cuda", precision=precision, **LEARNS)
    assert json.loads((run / "test" / "summary.json").read_text())["mean"]["dice"] > 0.8
