"""Exported bundles, and the repository as a bundle of the model zoo."""

import hashlib
import json
import shutil
import sys
import tomllib
import zipfile
from pathlib import Path

import monai.bundle
import numpy as np
import onnxruntime
import pytest
import torch
import yaml
from helpers import AFFINE, BUNDLE, REPOSITORY, load, predict, reoriented, run, save, scan, train, write_folder
from monai.data import MetaTensor
from monai.transforms import LoadImaged

import dcpseg
from dcpseg.scripts.config.components import Components
from dcpseg.scripts.config.layering import read_yaml
from dcpseg.scripts.errors import InputError

CHECKS = [sys.executable, Path(__file__).with_name("bundle_checks.py")]


@pytest.fixture(scope="module")
def bundle(model, tmp_path_factory):
    out = tmp_path_factory.mktemp("shared") / "blobs"
    return dcpseg.export(model, out, onnx=True, url="https://example.org/blobs/")


@pytest.fixture(scope="module")
def sample(model, tmp_path_factory):
    """A scan that is turned and at another spacing, with what `dcpseg predict` makes of it."""
    folder = tmp_path_factory.mktemp("sample")
    stored = reoriented(scan(40, (19, 25, 15))[0], AFFINE @ np.diag([0.8, 0.8, 0.8, 1]), [[1, -1], [2, 1], [0, -1]])
    file = save(folder / "a.nrrd", *stored)
    expected = load(predict(model, file, folder / "out")[0])[0]
    assert set(np.unique(expected)) == {0, 1, 2}
    return file, expected


def as_a_host(bundle, data, network):
    """What MONAI Label and Deploy do with the ids that they read."""
    config = Components(read_yaml(bundle / "configs" / "inference.yaml"))
    loader, *steps = config["preprocessing"].transforms
    assert isinstance(loader, LoadImaged) and "LoadImage" in type(loader).__name__
    torch.device(config["device"])
    for step in steps if isinstance(data["image"], MetaTensor) else [loader, *steps]:
        data = step(data)
    with torch.no_grad():
        data["pred"] = config["inferer"](inputs=data["image"][None], network=network)[0]
    return config["postprocessing"](data)["pred"][0].numpy()


def test_the_zip_passes_monais_checks_and_predicts_without_dcpseg(bundle, sample, tmp_path):
    shutil.unpack_archive(bundle.with_suffix(".zip"), tmp_path)
    result = run(*CHECKS, tmp_path / "blobs", sample[0], tmp_path, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    np.testing.assert_array_equal(load(tmp_path / "a.nrrd")[0], sample[1])
    np.testing.assert_array_equal(
        as_a_host(bundle, {"image": str(sample[0])}, torch.jit.load(tmp_path / "exported.ts")), sample[1]
    )


def test_a_bundles_config_takes_its_own_weights_from_any_working_folder(bundle, sample, tmp_path):
    flags = ["--dataset_dir", sample[0], "--output_dir", tmp_path, "--precision", "float32", "--device", "cpu"]
    result = run(*BUNDLE, "--config_file", bundle / "configs" / "inference.yaml", *flags, cwd=REPOSITORY)
    assert result.returncode == 0, result.stderr
    np.testing.assert_array_equal(load(tmp_path / "a.nrrd")[0], sample[1])


def test_every_form_agrees_with_predict(bundle, sample, tmp_path):
    file, expected = sample
    np.testing.assert_array_equal(load(predict(bundle, file, tmp_path)[0])[0], expected)
    where = {"bundle_dir": bundle.parent, "source": "github", "device": "cpu"}
    scripted, metadata, _ = monai.bundle.load("blobs", load_ts_module=True, **where)
    assert metadata["network_data_format"]["outputs"]["pred"]["channel_def"]["2"] == "class 2"
    session = onnxruntime.InferenceSession(bundle / "models" / "model.onnx")
    array, affine = load(file)
    in_memory = MetaTensor(array, torch.tensor(np.diag([-1, -1, 1, 1]) @ affine), {"space": "LPS"})
    for network in (scripted, lambda x: torch.from_numpy(session.run(None, {"image": x.numpy()})[0])):
        for image in (str(file), in_memory):
            assert np.count_nonzero(as_a_host(bundle, {"image": image}, network) != expected) <= 1


def test_the_bundle_holds_no_scan_case_name_or_local_path(bundle, model, cohort):
    files = [file for file in bundle.rglob("*") if file.is_file()]
    contents = {file: file.read_bytes() for file in files}
    for file in filter(zipfile.is_zipfile, files):
        with zipfile.ZipFile(file) as archive:
            contents |= {file / name: archive.read(name) for name in archive.namelist()}
    secrets = [str(model.parents[1]), str(cohort.parent), str(REPOSITORY), "site-packages", "case0", "case7"]
    assert [(file, text) for file, content in contents.items() for text in secrets if text.encode() in content] == []
    assert {file.name for file in bundle.glob("models/*")} == {
        "cohort.json",
        "seen.json",
        "model.pt",
        "model.ts",
        "model.onnx",
    }


def test_the_card_has_the_measured_scores_and_large_files_true_hashes(bundle, model):
    mean = json.loads((model / "test" / "summary.json").read_text())["mean"]["dice"]
    card = (bundle / "docs" / "README.md").read_text()
    assert "On 2 test scans" in card and f"| mean | {mean:.3f} |" in card
    assert "Apache License" in (bundle / "LICENSE").read_text()
    entries = yaml.safe_load((bundle / "large_files.yml").read_text())["large_files"]
    assert [entry["url"] for entry in entries] == [f"https://example.org/blobs/model.{e}" for e in ("onnx", "pt", "ts")]
    for entry in entries:
        assert hashlib.new(entry["hash_type"], (bundle / entry["path"]).read_bytes()).hexdigest() == entry["hash_val"]


def test_an_unscored_2d_model_with_awkward_names_exports_and_nothing_is_overwritten(tmp_path, command):
    data = write_folder(tmp_path / "data", make=lambda seed: (scan(seed)[0], 100 * scan(seed)[1]))
    (data / "dataset.json").write_text(json.dumps({"labels": {"100": "%nothing", "200": "$exit(3)"}}))
    model, file = train(data, tmp_path / "run", spatial_dims=2, iterations=30), data / "images" / "case4.nii.gz"
    command("export", model, "--out", tmp_path / "b")
    assert "Accuracy was not measured" in (tmp_path / "b" / "docs" / "README.md").read_text()
    assert not (tmp_path / "b" / "large_files.yml").exists()
    workflow = monai.bundle.create_workflow(config_file=str(tmp_path / "b/configs/inference.yaml"), logging_file=False)
    names = workflow.parser.get_parsed_content("_meta_::network_data_format::outputs::pred::channel_def")
    assert names["200"].strip() == "$exit(3)"
    expected = load(predict(model, file, tmp_path / "out")[0])[0]
    found = as_a_host(tmp_path / "b", {"image": str(file)}, torch.jit.load(tmp_path / "b" / "models" / "model.ts"))
    assert expected.max() == 200 and np.count_nonzero(found != expected) <= 1
    for out in (tmp_path / "b", data, model):
        with pytest.raises(InputError, match="already exists"):
            dcpseg.export(model, out)
    with pytest.raises(SystemExit, match="must be the http"):
        command("export", model, "--out", tmp_path / "c", "--url", "somewhere")
    with pytest.raises(SystemExit, match="Did you mean '--onnx'"):
        command("export", model, "--out", tmp_path / "c", "--onx")


def test_a_failure_of_torchscript_costs_the_bundle_only_that_file(stored, tmp_path, monkeypatch, capsys):
    def broken(*arguments):
        raise RuntimeError("cannot load")

    monkeypatch.setattr(torch.jit, "load", broken)  # the last step, when the file has been written
    bundle = dcpseg.export(stored, tmp_path / "b")
    assert "no model.ts, as TorchScript failed: cannot load" in capsys.readouterr().out
    assert not (bundle / "models" / "model.ts").exists()
    assert "model.ts" not in (bundle / "docs" / "README.md").read_text()
    file = save(tmp_path / "a.nii.gz", scan(40)[0])
    found, expected = (load(predict(model, file, tmp_path / f"by-{model.name}")[0])[0] for model in (bundle, stored))
    assert expected.any()
    np.testing.assert_array_equal(found, expected)


def test_a_bundle_lists_every_package_that_dcpseg_needs():
    needed = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = json.loads((REPOSITORY / "configs" / "metadata.json").read_text())["required_packages_version"]
    assert {name.lower() for name in [*listed, "monai", "numpy", "torch"]} == {n.split(">")[0].lower() for n in needed}


def test_a_clone_is_a_zoo_bundle_that_segments_the_hippocampus(shared_data, tmp_path):
    datalist = shared_data / "hippocampus" / "labeled_16.json"
    result = run(*CHECKS, REPOSITORY, datalist, tmp_path, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    dice = dcpseg.evaluate(tmp_path, datalist, tmp_path / "scores")["mean"]["dice"]
    metadata = json.loads((REPOSITORY / "configs" / "metadata.json").read_text())
    assert 0.85 <= dice == pytest.approx(metadata["eval_metrics"]["test_mean_dice"], abs=0.002)
    assert (REPOSITORY / "models" / "model.pt").stat().st_size < 10e6


def test_training_never_overwrites_a_bundles_model(bundle, cohort):
    with pytest.raises(InputError, match="is not a run"):
        train(cohort, bundle)
