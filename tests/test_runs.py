"""The run folder: what it records, and how it resumes."""

import json
import random
import shutil
import subprocess
import time

import pytest
import torch
import yaml
from helpers import DCPSEG, LEARNS, QUICK, Killed, interrupt, predict, run, same, save, scan, train, weights

from dcpseg.scripts.errors import InputError
from dcpseg.scripts.files import atomic
from dcpseg.scripts.model.run import RunFolder
from dcpseg.scripts.networks import VNet


def snapshot(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_run_records_how_it_was_made(model):
    record = json.loads((model / "run.json").read_text())
    assert (record["format"], record["seed"], record["iterations"]) == (3, 0, 150)
    assert record["versions"]["torch"].split("+")[0] == torch.__version__.split("+")[0]
    assert [name for name, _ in record["cases"]["labeled"]] == ["case0", "case1", "case2"]
    assert torch.load(model / "checkpoint.pt", weights_only=True)["format"] == 3
    config = yaml.safe_load((model / "configs" / "train.yaml").read_text())
    VNet(3, 1, 3, config["strides"], width=8).load_state_dict(weights(model))
    assert json.loads((model / "test" / "summary.json").read_text())["mean"]["dice"] > 0.85
    assert not (model / "cache").exists()


def test_the_saved_plan_and_datalist_repeat_the_run(cohort, tmp_path):
    first = train(cohort, tmp_path / "a", patch_size=[8, 16, 8])
    plan = first / "configs" / "plan.yaml"
    assert "# as given\npatch_size: [8, 16, 8]" in plan.read_text()
    assert same(weights(first), weights(train(first / "datalist.json", tmp_path / "b", config_file=plan)))


@pytest.mark.parametrize("method", [{}, {"precision": "bfloat16"}, {"variant": "paper,forced-switching"}])
def test_resuming_in_either_stage_is_bit_identical(cohort, tmp_path, monkeypatch, method):
    settings = {"iterations": 12, "pretrain_iterations": 4, "patch_size": [8, 8, 8], **method}
    whole = train(cohort, tmp_path / "whole", **settings)
    for after in (0, 2, 4, 5, 9):
        interrupt(monkeypatch, after, cohort, tmp_path / "parts", **settings)
    assert same(weights(whole), weights(train(cohort, tmp_path / "parts", **settings)))
    assert not same(weights(whole), weights(train(cohort, tmp_path / "other", seed=1, **settings)))


def test_the_command_survives_being_killed(cohort, tmp_path):
    out, rng = tmp_path / "killed", random.Random(0)
    flags = [f"--{name}={value}" for name, value in QUICK.items()]
    command = [*DCPSEG, "train", cohort, "--out", out, "--iterations", "50", "--checkpoint_seconds", "0", *flags]
    for sign in ("run.json", "checkpoint.pt", "checkpoint.pt"):
        started = time.time_ns()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not ((out / sign).exists() and (out / sign).stat().st_mtime_ns > started):
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.2))
            process.kill()
    result = run(*command)
    assert result.returncode == 0 and "Resuming after step" in result.stdout and "left" in result.stderr
    assert same(weights(out), weights(train(cohort, tmp_path / "whole", iterations=50)))
    assert not list(out.rglob("*.partial"))


@pytest.mark.parametrize("lost", [["test"], ["test/summary.json"], ["test", "models"]])
def test_a_kill_after_the_last_step_is_made_good(cohort, model, tmp_path, lost):
    copy = shutil.copytree(model, tmp_path / "run")
    for name in lost:
        (shutil.rmtree if (copy / name).is_dir() else lambda file: file.unlink())(copy / name)
    train(cohort, copy, **LEARNS)
    assert same(weights(copy), weights(model))
    assert (copy / "test" / "metrics.csv").read_text() == (model / "test" / "metrics.csv").read_text()
    assert (copy / "test" / "summary.json").exists()


def test_a_saved_plan_gives_way_to_a_method_and_a_budget(cohort, model, tmp_path):
    (tmp_path / "plan.yaml").write_text((model / "configs" / "plan.yaml").read_text().replace("iterations", "minutes"))
    settings = {"config_file": tmp_path / "plan.yaml", "method": "supervised", "network_def::depths": (1, 1)}
    for _ in range(2):
        assert (
            json.loads((train(cohort, tmp_path / "run", **settings) / "run.json").read_text())["pretrain_iterations"]
            == 5
        )
    with pytest.raises(InputError, match="mixer::first was not given, but is now None"):
        train(cohort, tmp_path / "run", **settings, **{"mixer::first": None})


def test_a_finished_run_is_never_overwritten(cohort, model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "run")
    before = snapshot(copy)
    train(cohort, copy, **LEARNS)
    with pytest.raises(InputError, match=r"finished run.*iterations was 150, but is now 149"):
        train(cohort, copy, **LEARNS | {"iterations": 149})
    assert snapshot(copy) == before


def test_resuming_with_other_settings_or_data_says_what_differs(cohort, tmp_path, monkeypatch):
    data, out = shutil.copytree(cohort.parent, tmp_path / "data"), tmp_path / "run"
    interrupt(monkeypatch, 3, data / "datalist.json", out)
    with pytest.raises(InputError, match=r"method was dcp, but is now bcp.*seed was not given, but is now 2"):
        train(data / "datalist.json", out, seed=2, method="bcp")
    with pytest.raises(InputError, match="has not finished"):
        predict(out, data / "images", tmp_path / "predictions")
    save(data / "labels" / "case1.nii.gz", scan(40)[1])
    save(data / "images" / "case5.nii.gz", scan(41)[0])
    with pytest.raises(InputError, match=r"labeled cases differ: case1 \(changed\).*case5 \(changed\)"):
        train(data / "datalist.json", out)
    assert same(weights(train(cohort, out)), weights(train(cohort, tmp_path / "whole")))  # the data may move


def test_a_folder_with_other_files_is_left_alone(cohort, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "model.pt").write_text("precious")
    with pytest.raises(InputError, match="is not a run"):
        train(cohort, tmp_path)
    assert (tmp_path / "models" / "model.pt").read_text() == "precious"


def test_two_processes_cannot_share_a_run(cohort, tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(InputError, match="another process"):
        train(cohort, tmp_path)


def test_later_formats_and_pickled_code_are_refused(cohort, model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "run")
    torch.save({"weight": RunFolder(tmp_path)}, copy / "models" / "model.pt")
    with pytest.raises(InputError, match="holds more than tensors"):
        predict(copy, cohort, tmp_path / "out")
    (copy / "run.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="has format 99"):
        predict(copy, cohort, tmp_path / "out")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(Killed), atomic(tmp_path / "file") as file:
        file.write(b"new")
        raise Killed
    assert snapshot(tmp_path) == {tmp_path / "file": b"old"}
