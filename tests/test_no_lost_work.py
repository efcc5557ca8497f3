"""Damaged files, a full disk and a lack of memory: each is named, and none costs a training."""

import resource
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from helpers import AFFINE, STORED, load, predict, same, save, scan, train, weights, write_folder

import dcpseg
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.files import read_csv
from dcpseg.scripts.inference.segment import Segmenter
from dcpseg.scripts.jobs import train as training_job
from dcpseg.scripts.model import weights as weight_files
from dcpseg.scripts.networks import VNet
from dcpseg.scripts.pipeline.preprocess import Preprocessor


def flip_a_weight(file):
    content = bytearray(file.read_bytes())
    largest = max(torch.load(file, weights_only=True).values(), key=torch.numel)
    content[content.index(largest.numpy().tobytes()) + 40] ^= 1
    return bytes(content)


@pytest.mark.parametrize("damage", [lambda file: b"", lambda file: file.read_bytes()[:-900], flip_a_weight])
def test_a_damaged_model_never_predicts_and_the_checkpoint_restores_it(stored, cohort, tmp_path, damage):
    file = stored / "models" / "model.pt"
    file.unlink()
    before = weights(train(cohort, stored, **STORED))  # the stored checkpoint is not of the last step
    file.write_bytes(damage(file))
    for use in (lambda: predict(stored, cohort, tmp_path / "out"), lambda: dcpseg.export(stored, tmp_path / "b")):
        with pytest.raises(InputError, match=r"damaged.*restores it from the checkpoint"):
            use()
    assert same(weights(train(cohort, stored, **STORED)), before)


def test_a_damaged_model_with_no_checkpoint_is_not_taken_for_finished(stored, cohort):
    (stored / "checkpoint.pt").unlink()
    (stored / "models" / "model.pt").write_bytes(b"PK")
    with pytest.raises(InputError, match="no checkpoint can restore it"):
        train(cohort, stored, **STORED)


def test_weights_that_are_not_finite_never_predict(stored, cohort, tmp_path):
    torch.save(weights(stored) | {"head.bias": torch.full([3], torch.nan)}, stored / "models" / "model.pt")
    with pytest.raises(InputError, match="not finite"):
        predict(stored, cohort, tmp_path / "out")


def test_only_the_runs_own_cached_volumes_are_removed(stored, cohort):
    ours = stored / "cache" / f"{'0' * 32}.label.npy"
    theirs = [stored / "cache" / name for name in ("notes.txt", "mine.npy", "inner/a.npy", ".thesis.partial")]
    for file in (ours, *theirs):
        file.parent.mkdir(exist_ok=True)
        file.write_text("precious")
    train(cohort, stored, **STORED, cache_dir=stored / "cache")
    assert ours.exists()
    train(cohort, stored, **STORED)
    assert not ours.exists() and all(file.exists() for file in theirs)


def test_the_model_is_saved_before_anything_else_can_fail(tmp_path, monkeypatch):
    data = write_folder(tmp_path / "data", 2, 3)
    save(data / "images" / "tiny.nii", scan(9)[0], AFFINE @ np.diag([1e-3, 1e-3, 1e-3, 1]))
    monkeypatch.setattr(training_job, "write_report", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train(data, tmp_path / "run", iterations=2, accept=["tiny"], report=True)
    assert predict(tmp_path / "run", data / "images" / "case0.nii.gz", tmp_path / "out")
    assert not (tmp_path / "run" / "cache").exists()


@contextmanager
def room_for(size):
    """Writes past `size` bytes of a file fail part of the way, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("room", [6000, 50_000], ids=["cache", "checkpoint"])
def test_training_on_a_full_disk_says_so_and_goes_on_later(cohort, tmp_path, command, capsys, room):
    arguments = ["train", cohort, "--out", tmp_path, "--iterations", 2, "--network_def::width", 8, "--report", False]
    with pytest.raises(SystemExit, match=rf"the disk has no room for {tmp_path}"), room_for(room):
        command(*arguments)
    assert not list(tmp_path.rglob(".*.partial"))
    command(*arguments)
    assert weights(tmp_path)


@pytest.mark.parametrize("name", ["a.nii", "a.nrrd", "a.mha", "a.mhd"])
def test_predicting_onto_a_full_disk_says_so_and_leaves_no_part(stored, tmp_path, command, capsys, name):
    arguments = ["predict", stored, save(tmp_path / name, scan(0)[0]), "--out", tmp_path / "out"]
    with pytest.raises(SystemExit, match="the disk has no room"), room_for(200):
        command(*arguments)
    assert not list((tmp_path / "out").glob("*a.*"))
    command(*arguments)
    assert load(tmp_path / "out" / name)[0].max() == 2


def exhaust(*_, **__):
    torch.empty(2**60, dtype=torch.uint8)


@pytest.mark.parametrize("place", [(Preprocessor, "__call__"), (VNet, "__init__"), (VNet, "forward")])
def test_a_lack_of_memory_in_training_is_not_blamed_on_the_config(cohort, tmp_path, monkeypatch, place):
    monkeypatch.setattr(*place, exhaust)
    with pytest.raises(InputError, match=r"^ran out of memory while training"):
        train(cohort, tmp_path)


def test_a_lack_of_memory_is_not_taken_for_damage(stored, monkeypatch):
    monkeypatch.setattr(torch, "load", exhaust)
    with pytest.raises(InputError, match="ran out of memory while loading"):
        weight_files.is_damaged(stored / "models" / "model.pt")


@pytest.mark.parametrize(("fault", "rows"), [(MemoryError, ["a", "c"]), (KeyboardInterrupt, ["a"])])
def test_the_table_describes_the_scans_that_were_segmented(stored, cohort, tmp_path, monkeypatch, fault, rows):
    (tmp_path / "in").mkdir()
    for name in "abc":
        shutil.copy(cohort.parent / "images" / "case0.nii.gz", tmp_path / "in" / f"{name}.nii.gz")
    segment = Segmenter.__call__

    def failing(self, case, *arguments):
        if case.name == "b":
            raise fault
        return segment(self, case, *arguments)

    monkeypatch.setattr(Segmenter, "__call__", failing)
    with pytest.raises((InputError, KeyboardInterrupt)) as caught:
        predict(stored, tmp_path / "in", tmp_path / "out")
    assert fault is KeyboardInterrupt or caught.match(r"out of memory while segmenting \S+b.nii.gz")
    assert [row["case"] for row in read_csv(tmp_path / "out" / "confidence.csv")] == rows
