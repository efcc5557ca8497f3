import hashlib
import json
import socket
import tarfile

import pytest
from helpers import quick, train, write_folder
from monai.apps import DecathlonDataset

from dcpseg.scripts.errors import InputError
from dcpseg.scripts.jobs.demo import TASK, run_demo

FEW_WINDOWS = {"patch_size": [24, 32, 24], "window_stride": [24, 32, 24]}


def demo(out, data="phantoms", source=None):
    run_demo(str(out), data, source and str(source), quick(iterations=4, **FEW_WINDOWS))
    assert (out / "overlay.png").stat().st_size > 10_000
    return json.loads((out / "run" / "run.json").read_text())["cases"]


def test_the_phantom_demo_needs_no_network_and_says_that_it_is_synthetic(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("the demo used the network"))
    cases = demo(tmp_path)
    assert len(cases["unlabeled"]) > 10 * len(cases["labeled"])
    assert "Synthetic" in capsys.readouterr().out
    assert demo(tmp_path) == cases


def test_the_hippocampus_demo_downloads_and_checks_its_archive(tmp_path, monkeypatch):
    archive = tmp_path / "stand-in.tar"
    with tarfile.open(archive, "w") as tar:
        tar.add(write_folder(tmp_path / "source", 10, 0), TASK)
    monkeypatch.setitem(DecathlonDataset.resource, TASK, archive.as_uri())
    for source in (None, archive):
        with pytest.raises(InputError, match="right checksum"):
            demo(tmp_path / "wrong", "hippocampus", source)
    monkeypatch.setitem(DecathlonDataset.md5, TASK, hashlib.md5(archive.read_bytes()).hexdigest())
    cases = demo(tmp_path / "downloaded", "hippocampus")
    assert [len(cases[use]) for use in ("labeled", "unlabeled", "test")] == [4, 4, 2]
    assert demo(tmp_path / "local", "hippocampus", archive) == cases


def test_the_hippocampus_demo_takes_a_local_copy(shared_data, tmp_path):
    assert len(demo(tmp_path, "hippocampus", shared_data / "hippocampus")["test"]) == 42


def test_a_short_run_learns_the_real_hippocampus(shared_data, tmp_path):
    data = shared_data / "hippocampus" / "labeled_4.json"
    run = train(data, tmp_path, iterations=150, precision="auto", patch_size=[24, 32, 24], whole_scans=True)
    classes = json.loads((run / "test" / "summary.json").read_text())["classes"]
    assert min(scores["dice"] for scores in classes.values()) > 0.7
