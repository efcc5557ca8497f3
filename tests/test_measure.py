"""`dcpseg measure`: the best mask of each scan, volumes.csv, and the loop of review and correction."""

import json
import shutil

import nrrd
import numpy as np
import pytest
import torch
from cohorts import save_segments
from helpers import AFFINE, edit_yaml, load, reoriented, save, save_dicom, scan, survey, weights, write_folder
from PIL import Image

import dcpseg
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.files import read_csv, write_csv
from dcpseg.scripts.inference.segment import Segmenter
from dcpseg.scripts.io.volume import Volume
from dcpseg.scripts.study.slices import draw_planes

VOXEL_ML = 1 * 1.25 * 1.5 / 1000


@pytest.fixture
def data(tmp_path):
    return write_folder(tmp_path / "data", 1, 3)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def predicted(monkeypatch):
    """The names of the scans that a model is run on."""
    names = []
    segment = Segmenter.__call__
    monkeypatch.setattr(Segmenter, "__call__", lambda self, case: names.append(case.name) or segment(self, case))
    return names


def measure(data, out, model=None, name="class 1", **settings):
    """The rows of one class, by case."""
    return {row["case"]: row for row in read_csv(dcpseg.measure(data, out, model, **settings)) if row["class"] == name}


def sources(rows):
    return [row["source"] for row in rows.values()]


def page_scans(out):
    text = (out / "review.html").read_text(encoding="utf-8")
    return json.loads(text.partition('type="application/json">')[2].partition("</script>")[0])


def mark(out, file, **marks):
    rows = [entry | {"mark": marks.get(entry["case"], entry["mark"])} for entry in page_scans(out)]
    write_csv(file, rows, ["case", "mark", "mask"])


def test_each_scan_has_its_best_mask_and_a_repeat_redoes_only_what_changed(stored, data, out, predicted, command):
    command("measure", data, "--model", stored, "--out", out)
    first = measure(data, out, stored)
    assert sources(first) == ["label", *["prediction"] * 3] and predicted == ["case1", "case2", "case3"]
    assert (first["case0"]["model"], first["case0"]["confidence"]) == ("", "")
    assert first["case1"]["model"].startswith("stored (") and 0.5 < float(first["case1"]["confidence"]) < 1
    np.testing.assert_array_equal(load(out / first["case0"]["mask"])[0], scan(0)[1])
    for row in first.values():
        assert float(row["ml"]) == pytest.approx((load(out / row["mask"])[0] == 1).sum() * VOXEL_ML, rel=1e-5)

    corrected = save(out / "masks" / "case1.nii.gz", scan(11)[1]).read_bytes()
    save(data / "labels" / "case2.nii.gz", scan(12)[1])
    save(out / "masks" / "case3.nii.gz", load(out / "masks" / "case3.nii.gz")[0])  # saved again, unchanged
    second = measure(data, out, stored)
    assert sources(second) == ["label", "corrected", "label", "prediction"] and "case1" not in predicted[3:]
    assert [int(second[f"case{i}"]["voxels"]) for i in (1, 2)] == [(scan(10 + i)[1] == 1).sum() for i in (1, 2)]
    assert second["case3"] == first["case3"] and (out / "masks" / "case1.nii.gz").read_bytes() == corrected
    assert measure(data, out) == second  # with no model
    assert len(list((out / "review").iterdir())) == 4 * 3 * 2


def test_a_new_model_or_a_new_scan_replaces_predictions_and_lapses_their_marks(stored, data, out):
    first = measure(data, out, stored)
    mark(out, out / "marks.csv", case0="accepted", case1="accepted")
    save(data / "images" / "case2.nii.gz", scan(30)[0])
    assert "case2" not in measure(data, out)
    torch.save(weights(stored) | {"head.bias": torch.tensor([99.0, 0, 0])}, stored / "models" / "model.pt")
    second = measure(data, out, stored)
    assert [row["review"] for row in second.values()] == ["accepted", "", "", ""]
    assert second["case1"]["model"] != first["case1"]["model"] and "empty" in second["case1"]["flags"]
    assert float(second["case1"]["ml"]) == 0


def test_a_rejected_scan_gets_a_draft_whose_correction_is_measured(stored, data, out, tmp_path):
    measure(data, out, stored)
    mark(out, tmp_path / "saved.csv", case1="rejected", case2="accepted")
    rows = measure(data, out, stored, marks=tmp_path / "saved.csv")
    assert rows["case1"]["flags"] == "rejected in review" and rows["case2"]["review"] == "accepted"
    (draft,) = (out / "drafts").glob("*.nrrd")
    assert draft.name == "case1.seg.nrrd" and measure(data, out) == rows

    voxels, header = nrrd.read(str(draft))
    voxels[0, 0, :3] = 1
    nrrd.write(str(draft), voxels, header)
    row = measure(data, out)["case1"]
    assert (row["source"], row["review"], row["model"]) == ("corrected", "", "")
    assert int(row["voxels"]) == int(rows["case1"]["voxels"]) + 3
    shutil.copy(out / "masks" / "case1.nii.gz", data / "labels")
    assert [record.case.corrected for record in survey(data).records["labeled"]] == [False, True]


def test_a_models_output_among_the_labels_is_no_label(stored, data, out):
    measure(data, out, stored)
    save(data / "labels" / "case1.nii.gz", load(out / "masks" / "case1.nii.gz")[0])
    assert measure(data, out, stored)["case1"]["source"] == "prediction"


def test_labels_and_corrections_are_matched_to_the_model_by_name(stored, data, out):
    edit_yaml(stored / "configs" / "inference.yaml", classes={"bright": 1, "dark": 2})
    exchanged = np.uint8([0, 2, 1])
    save_segments(data / "labels" / "case0.seg.nrrd", exchanged[scan(0)[1]], {1: "Dark", 2: "Bright"})
    save_segments(out / "masks" / "case1.nii.seg.nrrd", exchanged[scan(5)[1]], {1: "dark", 2: "bright"})
    rows = measure(data, out, stored, "bright")
    assert [int(rows[f"case{i}"]["voxels"]) for i in (0, 1)] == [(scan(seed)[1] == 1).sum() for seed in (0, 5)]
    (data / "labels" / "case0.seg.nrrd").unlink()
    save(data / "labels" / "case0.nii.gz", exchanged[scan(0)[1]])
    (data / "dataset.json").write_text(json.dumps({"labels": {"dark": 1, "bright": 2}}))
    with pytest.raises(InputError, match="another value than the model's"):
        measure(data, out, stored)


def test_without_a_model_the_masks_at_hand_are_measured(data, out, tmp_path, capsys):
    rows = measure(data, out)
    assert list(rows) == ["case0"] and "no --model is given: case1, case2, case3" in capsys.readouterr().out
    alone = measure(data / "labels", tmp_path / "alone")
    assert alone["case0"]["ml"] == rows["case0"]["ml"] == f"{(scan(0)[1] == 1).sum() * VOXEL_ML:.6g}"
    with pytest.raises(InputError, match="Give --model"):
        measure(data / "images", tmp_path / "none")


def test_bad_files_are_named_and_no_ones_work_is_overwritten(stored, data, out):
    save_dicom(data / "images" / "series", scan(8)[0])
    (data / "images" / "case3.nii.gz").write_text("broken")
    save(out / "masks" / "case0.nii.gz", scan(9)[1])
    save(out / "masks" / "whose.nii.gz", scan(9)[1])
    with pytest.raises(InputError, match=r"(?s)whose.nii.gz: is named after no scan.*case3.nii.gz: cannot be read"):
        measure(data, out, stored)
    rows = {row["case"]: row for row in read_csv(out / "volumes.csv")}
    assert (
        list(rows) == ["case0", "case1", "case2", "series"]
        and "labels/case0.nii.gz, which is used" in rows["case0"]["flags"]
    )
    np.testing.assert_array_equal(load(out / "masks" / "case0.nii.gz")[0], scan(9)[1])
    (out / "volumes.csv").write_text("my own notes")
    with pytest.raises(InputError, match="left alone"):
        measure(data, out, stored)


def test_the_output_folder_may_lie_within_the_data(stored, data):
    first = measure(data, data / "results", stored)
    assert measure(data, data / "results", stored) == first


@pytest.mark.parametrize("orientation", [[[0, 1], [1, 1], [2, 1]], [[2, -1], [0, -1], [1, 1]]])
def test_slices_have_the_patients_right_and_front_on_the_left(tmp_path, orientation):
    label = np.zeros((40, 70, 20), np.uint8)
    label[30:, 60:, 15:] = 1  # the right, anterior and superior corner
    label, affine = reoriented(label, AFFINE, orientation)
    planes = draw_planes(Volume(np.float32(label[None]), affine), label, {1: (1, 0, 0)}, tmp_path / "a")
    assert [plane["aspect"] for plane in planes] == pytest.approx([40 / 87.5, 40 / 30, 87.5 / 30], abs=1e-3)
    assert set(planes[1]["slices"]) >= {0, *range(59, 70)} and len(planes[1]["slices"]) <= 32
    for plane in planes:
        for ending, band in (("png", "A"), ("jpg", "L")):
            strip = np.asarray(Image.open(tmp_path / f"{plane['file']}.{ending}").getchannel(band))
            shown = np.split(strip, len(plane["slices"]))[plane["start"]] > 128
            assert shown[0, 0] and not shown[-1].any() and not shown[:, -1].any()
