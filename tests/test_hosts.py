"""An exported bundle in the real MONAI Label and MONAI Deploy, each in an environment of its own."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import AFFINE, REPOSITORY, load, predict, reoriented, run, save, save_dicom, scan

import dcpseg

LABEL = """
import shutil, sys
from monailabel.interfaces.utils.app import app_instance
conf = {"models": "blobs", "zoo_source": "ngc", "skip_trainers": "true", "sam2": "false"}
app = app_instance("app", "studies", conf)
for name in ("a.nii.gz", "b.nrrd"):
    result = app.infer({"model": "blobs", "image": f"studies/{name}", "device": "cpu"})
    shutil.copy(result["file"], name)
"""


def environment(variable):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to an environment that has the package (see docs/sharing.md)")
    return Path(os.environ[variable])


def assert_same_label(found, expected):
    (label, affine), (wanted, its_affine) = load(found), load(expected)
    assert wanted.max() == 2 and np.count_nonzero(label != wanted) <= 1
    np.testing.assert_allclose(affine, its_affine, atol=1e-3)


def test_monai_labels_bundle_app(model, tmp_path):
    root = environment("DCPSEG_TEST_LABEL")
    shutil.copytree(root / "monailabel" / "sample-apps" / "monaibundle", tmp_path / "app")
    dcpseg.export(model, tmp_path / "app" / "model" / "blobs")
    save(tmp_path / "studies" / "a.nii.gz", scan(40)[0])
    save(tmp_path / "studies" / "b.nrrd", *reoriented(scan(41)[0], AFFINE, [[1, -1], [2, 1], [0, -1]]))
    expected = predict(model, tmp_path / "studies", tmp_path / "ours")
    result = run(root / "bin" / "python", "-c", LABEL, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    for file in expected:
        assert_same_label(tmp_path / file.name, file)


def test_monai_deploys_bundle_operator(model, tmp_path):
    root = environment("DCPSEG_TEST_DEPLOY")
    series, bundle = save_dicom(tmp_path / "series", scan(40)[0]), dcpseg.export(model, tmp_path / "blobs")
    app = REPOSITORY / "docs" / "deploy_app.py"
    result = run(root / "bin" / "python", app, "-i", series, "-o", tmp_path / "out", "-m", bundle, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert_same_label(tmp_path / "out" / "label.nii.gz", predict(model, series, tmp_path / "ours")[0])
    save_dicom(series, scan(41)[0], series="1.2.3.5")
    result = run(root / "bin" / "python", app, "-i", series, "-o", tmp_path / "two", "-m", bundle, cwd=tmp_path)
    assert "holds 2 DICOM series" in result.stderr and not (tmp_path / "two" / "label.nii.gz").exists()
