"""The command, `python -m monai.bundle run`, and the settings that they share."""

import json
import re
import runpy
import shutil
import sys
import tomllib

import monai.bundle
import numpy as np
import pytest
import torch
from helpers import (
    BUNDLE,
    DCPSEG,
    QUICK,
    REPOSITORY,
    load,
    predict,
    run,
    same,
    save,
    scan,
    train,
    weights,
    write_folder,
)
from monai.bundle import ConfigWorkflow

from dcpseg.scripts import __version__
from dcpseg.scripts.config.layering import training_config
from dcpseg.scripts.errors import InputError

FLAGS = [f"--{name}={value}" for name, value in QUICK.items()]


def bundle(config, *arguments):
    return run(*BUNDLE, "--config_file", config, *arguments, cwd=REPOSITORY)


def test_the_bundle_trains_predicts_and_evaluates_as_the_command_does(cohort, tmp_path, command):
    settings = ["--iterations", "6", "--method", "bcp", "--learning_rate", "1e-3", "--pretrain_mixer::share", "1"]
    result = bundle("configs/train.yaml", "--dataset_dir", cohort, "--output_dir", tmp_path / "a", *settings, *FLAGS)
    assert result.returncode == 0, result.stderr
    command("train", cohort, "--out", tmp_path / "b", *settings, *FLAGS)
    assert same(weights(tmp_path / "a"), weights(tmp_path / "b"))
    assert not same(
        weights(tmp_path / "a"), weights(train(cohort, tmp_path / "c", iterations=6, method="bcp", learning_rate=0.001))
    )

    model = ["--bundle_root", tmp_path / "a", "--dataset_dir", cohort, "--precision", "float32", "--device", "cpu"]
    assert bundle("configs/inference.yaml", *model, "--output_dir", tmp_path / "p").returncode == 0
    command("predict", tmp_path / "b", cohort, "--out", tmp_path / "q", *model[4:])
    np.testing.assert_array_equal(*(load(tmp_path / folder / "case8.nii.gz")[0] for folder in "pq"))

    assert (
        bundle("['configs/inference.yaml','configs/evaluate.yaml']", *model, "--output_dir", tmp_path / "e").returncode
        == 0
    )
    command("evaluate", tmp_path / "q", cohort.parent / "labels", "--out", tmp_path / "f")
    means = [json.loads((tmp_path / folder / "summary.json").read_text())["mean"] for folder in ("e", "f", "a/test")]
    assert means[0] == means[1] == means[2]


@pytest.mark.parametrize("interface", ["command", "bundle"])
def test_a_misspelt_setting_is_refused_without_a_traceback(cohort, tmp_path, interface):
    if interface == "command":
        result = run(*DCPSEG, "train", cohort, "--out", tmp_path / "run", "--patchsize", "8,8,8")
    else:
        result = bundle(
            "configs/train.yaml", "--dataset_dir", cohort, "--output_dir", tmp_path / "run", "--patchsize", "8,8,8"
        )
    assert result.returncode == 1 and "Did you mean 'patch_size'?" in result.stderr and "Traceback" not in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--minutes", "-1"], "minutes must be a number above 0"),
        (["--minutes", "1", "--iterations", "5"], "Choose one budget"),
        (["--iterations", "2.5", "--batch_size", "3"], "(?s)2 problems.*whole number.*must be even"),
        (["--iterations", "2", "--pretrain_iterations", "3"], "covers both stages"),
        (["--iterations"], "whole number"),
        (["--method", "dpc"], "Did you mean 'dcp'"),
        (["--keep_largest", "maybe"], "true or false"),
        (["--patch_size", "8", "8", "8"], "one argument too many"),
        (["--mixer::frist::ratio", "1"], "leads to nothing"),
        (["--warp::degres", "5"], "degres"),
        (["--network_def::out_channels", "7"], "returns logits of shape"),
        (["--device", "cuda:99"], "cannot be used"),
        (["--config_file", "missing.yaml"], "missing.yaml: cannot be read"),
    ],
)
def test_bad_settings_get_a_message(cohort, tmp_path, command, arguments, message):
    with pytest.raises(SystemExit, match=message):
        command("train", cohort, "--out", tmp_path / "run", *arguments)


def test_a_bundle_flag_that_repeats_the_default_still_wins_over_a_preset(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY)
    seen = {}
    monkeypatch.setattr("scripts.api.train", lambda **overrides: seen.update(overrides))
    monai.bundle.run(
        config_file=str(REPOSITORY / "configs" / "train.yaml"), logging_file=False, preset="la", units="mm"
    )
    assert training_config(seen)[0]["units"] == "mm" != training_config({"preset": "la"})[0]["units"]


def test_so_does_a_nested_flag_on_the_command_line(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY)
    seen = {}
    monkeypatch.setattr("scripts.api.train", lambda **overrides: seen.update(overrides))
    flags = ["--logging_file=False", "--preset", "la", "--teachers::train_mode", "false", "--teachers::count=2"]
    monkeypatch.setattr(
        sys, "argv", ["", "run", f"--config_file={REPOSITORY}/configs/train.yaml", *flags, "--method=bcp"]
    )
    runpy.run_module("monai.bundle", run_name="__main__", alter_sys=True)
    teachers = training_config(seen)[0]["teachers"]
    assert (teachers["train_mode"], teachers["count"]) == (False, 2)


def test_later_layers_win(tmp_path):
    (tmp_path / "mine.yaml").write_text("alpha: 0.1\nbatch_size: 8\nlearning_rate: 1e-4\nkeep_largest: 'false'")
    config, given = training_config({"preset": "la", "config_file": tmp_path / "mine.yaml", "alpha": 0.2, "minutes": 3})
    expected = {
        "alpha": 0.2,
        "batch_size": 8,
        "learning_rate": 1e-4,
        "keep_largest": False,
        "iterations": None,
        "sse_threshold": 0.01,
    }
    assert {name: config[name] for name in expected} == expected
    assert "sse_threshold" not in given
    assert training_config({"preset": "la", "sse_threshold": "null"})[0]["sse_threshold"] is None


@pytest.mark.parametrize("name", ["$open('ran','w')", "@network", "%nothing", "1e3", "a,b #2", "[x]", "~$y"])
def test_users_text_stays_text(tmp_path, monkeypatch, command, name):
    monkeypatch.chdir(tmp_path)
    data = tmp_path / name
    for seed in range(3):  # the name serves as folder, case, channel and class
        for file, array in ((f"{name}.nii", scan(seed)[0]), ("z.nii", scan(seed)[0]), ("seg.nii", scan(seed)[1])):
            save(data / f"{name}{seed}" / file, array)
    (data / "dataset.json").write_text(json.dumps({"labels": {"1": name, "2": "a::b#c @d"}}))
    command("check", name, "--out", f"{name}c")
    command("train", name, f"--out={name}r", "--iterations", "2", "--cache_dir", f"{name}k", *FLAGS)
    command("predict", f"{name}r", name, "--out", f"{name}p")
    command("evaluate", f"{name}p", name, "--out", f"{name}e")
    assert json.loads((tmp_path / f"{name}e" / "summary.json").read_text())["cases"] == 3
    assert {path.name for path in tmp_path.iterdir()} == {name + end for end in ("", *"crkpe")}


def test_check_shows_the_plan_the_problems_and_a_sheet(tmp_path, command, capsys):
    data = write_folder(tmp_path / "data")
    command("check", data, "--out", tmp_path / "good")
    assert re.search(r"(?s)labeled +3 .*patch_size +\[.*No problems found", capsys.readouterr().out)
    (data / "images" / "case5.nii.gz").write_text("broken")
    with pytest.raises(SystemExit, match="case5"):
        command("check", data, "--out", tmp_path / "bad")
    assert "patch_size" in capsys.readouterr().out
    assert all((tmp_path / out / "contact-sheet.png").read_bytes().startswith(b"\x89PNG") for out in ("good", "bad"))


def test_light_commands_import_no_more_than_they_use(cohort, model, tmp_path):
    def imported(*arguments):
        result = run(sys.executable, "-X", "importtime", *DCPSEG, *arguments, cwd=tmp_path)
        assert result.returncode == 0
        return set(re.findall(r"\| +(\w+)", result.stderr))

    labels = cohort.parent / "labels"
    assert not imported("train", "--help") & {"numpy", "torch"}
    assert not imported("evaluate", labels, labels, "--out", "scores") & {"torch", "monai", "matplotlib", "SimpleITK"}
    assert not imported("check", cohort) & {"monai", "ignite"}
    assert not imported("report", shutil.copytree(model, tmp_path / "run")) & {"torch", "monai"}


def test_another_package_named_scripts_does_not_get_in_the_way(model, cohort, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "scripts", re)
    assert len(predict(shutil.copytree(model, tmp_path / "moved"), cohort, tmp_path / "out")) == 2


def test_a_folder_without_a_model_is_refused(cohort, tmp_path):
    with pytest.raises(InputError, match=r"has no models/model\.pt"):
        predict(tmp_path, cohort, tmp_path / "out")


@pytest.mark.parametrize(("config", "kind"), [("train", "train"), ("inference", "infer")])
def test_the_configs_have_the_ids_that_monai_expects(monkeypatch, config, kind):
    monkeypatch.syspath_prepend(REPOSITORY)
    workflow = ConfigWorkflow(str(REPOSITORY / "configs" / f"{config}.yaml"), logging_file=False, workflow_type=kind)
    workflow.initialize()
    assert workflow.check_properties() == []


def test_another_program_can_take_the_trainer_from_the_config(cohort, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY)
    settings = {"dataset_dir": str(cohort), "output_dir": str(tmp_path), "iterations": 5}
    workflow = ConfigWorkflow(str(REPOSITORY / "configs" / "train.yaml"), logging_file=False, **settings)
    workflow.initialize()
    assert len(workflow.train_dataset) == 3
    workflow.trainer.run()
    assert torch.load(tmp_path / "checkpoint.pt")["schedule"]["iteration"] == 5


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = [file.parent.relative_to(REPOSITORY) for file in (REPOSITORY / "scripts").rglob("__init__.py")]
    assert {".".join(["dcpseg", *folder.parts]) for folder in folders} == {name for name in listed if "scripts" in name}


def test_the_metadata_describes_this_version_and_network(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY)
    parser = ConfigWorkflow(
        str(REPOSITORY / "configs" / "inference.yaml"), logging_file=False, workflow_type="infer"
    ).parser
    metadata = parser["_meta_"]
    assert metadata["version"] == __version__ and __version__ in metadata["changelog"]
    image, pred = metadata["network_data_format"]["inputs"]["image"], metadata["network_data_format"]["outputs"]["pred"]
    logits = parser.get_parsed_content("network_def")(torch.zeros(1, image["num_channels"], *image["spatial_shape"]))
    assert list(logits.shape[1:]) == [pred["num_channels"], *pred["spatial_shape"]]
