import csv
import json

import h5py
import numpy as np
import pytest
from helpers import AFFINE, SHAPE, reoriented, save, scan
from hypothesis import given
from hypothesis import strategies as st
from medpy.metric import binary
from scipy import ndimage

from dcpseg.scripts import api
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.scoring.metrics import score_classes

SPACING = (1, 1.25, 1.5)


def medpy(a, b, spacing):
    return {
        "dice": binary.dc(a, b),
        "jaccard": binary.jc(a, b),
        "hd95": binary.hd95(a, b, spacing),
        "asd": binary.asd(a, b, spacing),
    }


def evaluate(root, predictions="predictions", labels="labels", **settings):
    api.evaluate(predictions_dir=root / predictions, labels_dir=root / labels, output_dir=root / "out", **settings)
    with (root / "out" / "metrics.csv").open(encoding="utf-8") as file:
        return json.loads((root / "out" / "summary.json").read_text()), list(csv.DictReader(file))


@given(st.integers(0, 10_000), st.floats(0.3, 2))
def test_metrics_equal_medpys(seed, smoothness):
    rng = np.random.default_rng(seed)
    shape, spacing = rng.integers(4, 20, 3), rng.uniform(0.3, 5, 3)
    fields = [ndimage.gaussian_filter(rng.normal(size=shape), smoothness) for _ in range(2)]
    a, b = (np.digitize(field, np.quantile(field, (0.6, 0.9))) for field in fields)
    scores = list(score_classes(a, b, spacing))
    assert [value for value, _, _ in scores] == [1, 2]
    for value, _, metrics in scores:
        assert metrics == pytest.approx(medpy(a == value, b == value, spacing))


@pytest.mark.parametrize(("units", "spacing"), [("mm", SPACING), ("voxels", None)])
def test_the_mean_is_over_cases_then_classes(tmp_path, units, spacing):
    for case in range(3):
        keep = 2 if case == 0 else 3  # the first case has no class 2 at all
        save(tmp_path / "predictions" / f"c{case}.nii.gz", scan(case)[1] % keep)
        save(
            tmp_path / "labels" / f"c{case}_seg.nrrd",
            *reoriented(scan(case + 9)[1] % keep, AFFINE, [[1, -1], [2, 1], [0, 1]]),
        )
    summary, rows = evaluate(tmp_path, units=units)
    for metric, mean in summary["mean"].items():
        by_class = [
            np.mean([medpy(scan(case)[1] == value, scan(case + 9)[1] == value, spacing)[metric] for case in cases])
            for value, cases in ((1, (0, 1, 2)), (2, (1, 2)))
        ]
        assert mean == pytest.approx(np.mean(by_class))
    assert len(rows) == 6 and (rows[1]["status"], rows[1]["dice"]) == ("absent", "")
    assert summary["classes"]["2"]["absent"] == 1 and summary["unit"] == units


def test_a_miss_is_the_worst_score_and_is_counted(tmp_path):
    label, empty = scan(0)[1] % 2, np.zeros(SHAPE, np.uint8)
    for name, (prediction, reference) in {"a": (empty, label), "b": (label, empty)}.items():
        save(tmp_path / "predictions" / f"{name}.nii", prediction)
        save(tmp_path / "labels" / f"{name}.nii", reference)
    summary, rows = evaluate(tmp_path)
    diagonal = np.linalg.norm(np.multiply(SHAPE, SPACING))
    assert summary["mean"] == pytest.approx({"dice": 0, "jaccard": 0, "hd95": diagonal, "asd": diagonal})
    assert [row["status"] for row in rows] == ["missed", "spurious"]
    assert summary["classes"]["1"]["missed"] == summary["classes"]["1"]["spurious"] == 1


@pytest.mark.parametrize(
    ("prediction", "label", "others"),
    [
        ("a_0000.nii", "a.nii", []),
        ("a_pred.nii", "a_mask.nii", []),
        ("a.nii", "labels/a.nii", ["images/a.nii", "images/b.nii"]),
        ("A/lgemri.nrrd", "set/A/laendo.nrrd", ["set/A/lgemri.nrrd", "set/B/lgemri.nrrd"]),
    ],
)
def test_predictions_find_their_labels(tmp_path, prediction, label, others):
    save(tmp_path / "predictions" / prediction, scan(0)[1])
    save(tmp_path / "data" / label, scan(0)[1])
    for name in others:
        save(tmp_path / "data" / name, scan(1)[1])
    assert evaluate(tmp_path, labels="data")[0]["mean"]["dice"] == 1


def test_hdf5_labels_files_and_datalists_serve_as_references(tmp_path, cohort):
    for root, name in (("predictions", "A"), ("labels/set", "A"), ("labels/set", "B")):
        (tmp_path / root / name).mkdir(parents=True)
        with h5py.File(tmp_path / root / name / "mri.h5", "w") as file:
            file["label"] = scan(ord(name))[1]
    summary, _ = evaluate(tmp_path)
    assert (summary["mean"]["dice"], summary["unit"], len(summary["labels_without_prediction"])) == (1, "voxels", 1)
    save(tmp_path / "mine" / "case8.nii.gz", scan(8)[1])
    assert evaluate(tmp_path, "mine", cohort)[0]["mean"]["dice"] == 1
    assert evaluate(tmp_path, "mine/case8.nii.gz", cohort.parent / "labels" / "case7.nii.gz")[0]["mean"]["dice"] < 1


def test_case_names_stay_text_in_the_csv(tmp_path):
    for folder in ("predictions", "labels"):
        save(tmp_path / folder / "=SUM(1,2).nii", scan(0)[1])
    assert evaluate(tmp_path)[1][0]["case"] == "'=SUM(1,2)"


def test_faults_stop_the_scoring(tmp_path):
    save(tmp_path / "predictions" / "a.nii", scan(0)[1])
    save(tmp_path / "labels" / "b.nii", scan(0)[1])
    with pytest.raises(InputError, match="no prediction"):
        evaluate(tmp_path)
    save(tmp_path / "labels" / "a.nii", scan(0)[1], np.eye(4))
    with pytest.raises(InputError, match="does not coincide"):
        evaluate(tmp_path)
    assert not (tmp_path / "out").exists()
