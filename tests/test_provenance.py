"""A model's output is never taken for a label, and nobody's files are written over."""

import json
import os
import shutil
from pathlib import Path

import h5py
import nibabel as nib
import nrrd
import numpy as np
import pytest
from cohorts import audit, counts, score
from helpers import AFFINE, load, reoriented, save, scan, write_folder
from scipy import ndimage

from dcpseg.scripts import api
from dcpseg.scripts.cohort.cases import Case
from dcpseg.scripts.cohort.drafts import write_draft
from dcpseg.scripts.cohort.outputs import OutputFolder
from dcpseg.scripts.cohort.provenance import PREDICTION_RECORD, Written
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.files import read_csv, write_csv, write_json
from dcpseg.scripts.io.volume import Volume

GRID = Volume(scan(0)[0][None], AFFINE)
SEGMENTS = {1: ("bright", (1, 0, 0)), 2: ("dark", (0, 1, 0))}


def guess(seed):
    return np.roll(scan(seed)[1], 1, 0)


def predicted(folder, seed, suffix=".nii.gz"):
    if suffix == ".seg.nrrd":
        return OutputFolder(folder, []).write_draft(Path(f"case{seed}{suffix}"), guess(seed), GRID, SEGMENTS)
    return OutputFolder(folder, []).write_map(Path(f"case{seed}{suffix}"), guess(seed), GRID)


def corrected(file, folder, label):
    """As an editor saves it: with the header that it was opened with."""
    folder.mkdir(parents=True, exist_ok=True)
    if file.suffix == ".nrrd":
        nrrd.write(str(folder / file.name), label, nrrd.read_header(str(file)))
    else:
        nib.save(nib.Nifti1Image(label, AFFINE, nib.load(file).header), folder / file.name)


@pytest.fixture
def data(tmp_path):
    return write_folder(tmp_path / "data", 2, 2)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha", ".seg.nrrd"])
def test_a_copied_prediction_is_no_label_until_it_is_accepted(data, tmp_path, suffix):
    file = Path(shutil.copy(predicted(tmp_path / "out", 2, suffix), data / "labels"))
    found = audit(data)
    assert not found.problems and counts(found) == {"labeled": 2, "unlabeled": 2}
    assert "model's output" in found.cohort.passed_over[file] and "case2" not in str(
        found.cohort.datalist()["training"]
    )
    assert [case.corrected for case in audit(data, accept=["case2"]).cohort.labeled] == [False, False, True]


def test_a_prediction_in_hdf5_is_no_label(data, tmp_path):
    (data / "images" / "case2.nii.gz").unlink()
    with h5py.File(data / "images" / "case2.h5", "w") as file:
        file["image"] = scan(2)[0]
    shutil.copy(predicted(tmp_path / "out", 2, ".h5"), data / "labels")
    assert counts(audit(data)) == {"labeled": 2, "unlabeled": 2}


def test_a_draft_that_slicer_has_only_cropped_and_saved_is_unedited(data, tmp_path):
    voxels, header = nrrd.read(str(predicted(tmp_path / "out", 2, ".seg.nrrd")))
    (box,) = ndimage.find_objects(np.minimum(voxels, 1))
    header["space origin"] += [span.start for span in box] @ header["space directions"]
    nrrd.write(str(data / "labels" / "case2.seg.nrrd"), voxels[box], header)
    assert counts(audit(data)) == {"labeled": 2, "unlabeled": 2}


@pytest.mark.parametrize("values", [(0, 1, 2), (0, 127, 255)])
@pytest.mark.parametrize(("written", "saved"), [(".seg.nrrd", ".nii.gz"), (".nii.gz", ".mha"), (".mha", ".nrrd")])
def test_a_converted_prediction_is_no_label_until_it_is_corrected(data, tmp_path, written, saved, values):
    voxels, affine = reoriented(*load(predicted(tmp_path / "out", 2, written)), [[2, -1], [0, 1], [1, -1]])
    shutil.rmtree(tmp_path / "out")
    voxels = np.uint8(values)[voxels]
    file = save(data / "labels" / f"case2{saved}", voxels, affine)
    assert "model's output" in audit(data).cohort.passed_over[file]
    voxels[*np.argwhere(voxels == values[1])[0]] = values[2]
    save(file, voxels, affine)
    assert counts(audit(data)) == {"labeled": 3, "unlabeled": 1}


def test_a_prediction_that_was_split_into_masks_is_no_label(tmp_path):
    predicted(tmp_path / "out", 1)
    for seed, label in enumerate([scan(0)[1], guess(1)]):
        save(tmp_path / "data" / f"s{seed}" / "ct.nii", scan(seed)[0])
        for value, name in enumerate(["bright", "dark"], 1):
            save(tmp_path / "data" / f"s{seed}" / "segmentations" / f"{name}.nii", np.uint8(label == value))
    assert counts(audit(tmp_path / "data")) == {"labeled": 1, "unlabeled": 1}


def test_a_label_that_a_model_later_predicts_exactly_stays_a_label(data, tmp_path):
    os.utime(data / "labels" / "case0.nii.gz", (0, 0))
    OutputFolder(tmp_path / "out", []).write_map(Path("case0.nii"), scan(0)[1], GRID)
    assert counts(audit(data)) == {"labeled": 2, "unlabeled": 2}
    OutputFolder(tmp_path / "out", []).write_map(Path("case1.nii"), scan(1)[1], GRID)
    save(data / "labels" / "case1.nii.gz", scan(1)[1])
    assert counts(audit(data)) == {"labeled": 2, "unlabeled": 2}


def test_nothing_fails_where_nothing_can_be_remembered(data, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(data / "labels" / "case0.nii.gz"))
    shutil.copy(predicted(tmp_path / "out", 2), data / "labels")
    assert counts(audit(data)) == {"labeled": 2, "unlabeled": 2}


def test_another_users_draft_in_another_format_is_known_by_the_run_that_wrote_it(data, tmp_path, monkeypatch):
    draft = predicted(tmp_path / "run" / "drafts", 2, ".seg.nrrd")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    save(data / "labels" / "case2.nii.gz", *reoriented(*load(draft), [[2, -1], [0, 1], [1, -1]]))
    assert counts(audit(data, init=tmp_path / "run")) == {"labeled": 2, "unlabeled": 2}


@pytest.mark.parametrize("suffix", [".nii.gz", ".seg.nrrd"])
def test_a_corrected_draft_is_a_label_and_is_scored_apart(data, tmp_path, suffix):
    corrected(predicted(tmp_path / "out", 2, suffix), data / "labels", scan(2)[1])
    shutil.copy(predicted(tmp_path / "out", 3, suffix), data / "labels")
    assert [case.corrected for case in audit(data).cohort.labeled] == [False, False, True]
    for seed in range(4):
        save(tmp_path / "ours" / f"case{seed}.nii", scan(seed)[1] if seed == 2 else guess(seed))
    summary = score(tmp_path / "ours", data)
    parts = summary["by_reference"]
    assert (summary["cases"], summary["references_from_a_model"]) == (3, ["case3"])
    assert (parts["corrected"]["cases"], parts["corrected"]["mean"]["dice"], parts["label"]["cases"]) == (1, 1, 2)
    assert parts["label"]["mean"]["dice"] < summary["mean"]["dice"] < 1
    assert [row["reference"] for row in read_csv(tmp_path / ".scores" / "metrics.csv")[::2]] == [
        "label",
        "label",
        "corrected",
    ]


@pytest.mark.parametrize("drafted_in", ["data/labels", "run/drafts", "data/labels/original"])
def test_a_correction_that_lost_its_mark_is_known_by_its_name(data, tmp_path, drafted_in):
    draft = predicted(tmp_path / drafted_in, 2, ".seg.nrrd" if "drafts" in drafted_in else ".nii.gz")
    save(
        draft.parents[1] / "final" / draft.name if "original" in drafted_in else data / "labels/case2.nii.gz",
        scan(2)[1],
    )
    assert [case.corrected for case in audit(data, init=tmp_path / "run").cohort.labeled] == [False, False, True]


def test_a_correction_in_another_format_is_known_by_the_scan_that_was_drafted(data, tmp_path):
    os.utime(data / "labels" / "case1.nii.gz", (0, 0))
    cohort = audit(data).cohort
    for seed, case in ((1, cohort.labeled[1]), (2, cohort.unlabeled[0])):
        write_draft(OutputFolder(tmp_path / "drafts", []), case, guess(seed), GRID, {"bright": 1, "dark": 2})
    for seed in (2, 3):
        save(data / "labels" / f"case{seed}.mha", scan(seed)[1])
    assert [case.corrected for case in audit(data).cohort.labeled] == [False, False, True, False]


def test_two_models_may_be_compared_but_that_is_called_agreement(tmp_path):
    for folder in ("first", "second"):
        predicted(tmp_path / folder, 0)
    assert score(tmp_path / "first", tmp_path / "second")["agreement_only"]


@pytest.mark.parametrize("out", ["", "labels", "labels/auto", "out"])
def test_predictions_within_the_data_hide_no_label_and_add_none(data, out):
    predicted(data / out, 2)
    OutputFolder(data / out, []).inner("uncertainty").write_map(Path("case2.nii.gz"), scan(9)[0], GRID)
    found = audit(data)
    assert not found.problems and counts(found) == {"labeled": 2, "unlabeled": 2}


@pytest.mark.parametrize("out", ["", "labels", "images"])
def test_a_run_within_the_data_hides_nothing_but_its_own_folders(data, out):
    save(data / out / "test" / "predictions" / "case0.nii", guess(0))
    save(data / out / "drafts" / "case3.nii", guess(3))
    (data / out / "run.json").write_text("{}")
    found = audit(data)
    assert not found.problems and counts(found) == {"labeled": 2, "unlabeled": 2}


@pytest.mark.parametrize("name", ["labels/original/case3.nii", "labels/case3_pred.nii", "predictions/case3.nii"])
def test_what_other_programs_name_as_a_models_output_is_no_label(data, name):
    (data / "labels" / "final").mkdir()
    for file in (data / "labels").glob("*.gz"):
        file.rename(data / "labels" / "final" / file.name)
    save(data / name, guess(3))
    found = audit(data)
    assert not found.problems and counts(found) == {"labeled": 2, "unlabeled": 2}
    assert "model's output" in found.cohort.passed_over[data / name]


@pytest.mark.parametrize("name", ["labels/original/case3.nii", "labels/case3_pred.nii", "predictions/case3.nii"])
@pytest.mark.parametrize("listing", ["list.json", "list.csv"])
def test_a_list_does_not_make_it_one(data, name, listing):
    save(data / name, guess(3))
    rows = [
        {"image": "images/case0.nii.gz", "label": "labels/case0.nii.gz"},
        {"image": "images/case3.nii.gz", "label": name},
    ]
    write_json(data / "list.json", {"training": rows})
    write_csv(data / "list.csv", rows, ["image", "label"])
    assert counts(audit(data / listing)) == {"labeled": 1, "unlabeled": 1}
    assert counts(audit(data / listing, accept=["case3"])) == {"labeled": 2}
    for seed in (0, 3):
        save(data.parent / "ours" / f"case{seed}.nii", scan(seed)[1])
    assert score(data.parent / "ours", data / listing)["references_from_a_model"] == ["case3"]


def test_two_writers_into_one_folder_know_each_others_files(tmp_path):
    first, second = OutputFolder(tmp_path, []), OutputFolder(tmp_path, [])
    for folder, name in ((first, "a"), (second, "a"), (second, "b"), (first, "b")):
        folder.write_map(Path(f"{name}.nii"), guess(0), GRID)
    save(tmp_path / "a.nii", scan(0)[1])
    with pytest.raises(InputError, match="left alone"):
        OutputFolder(tmp_path, []).write_map(Path("a.nii"), guess(0), GRID)
    with pytest.raises(InputError, match="left alone"):
        OutputFolder(tmp_path, [Case((tmp_path / "b.nii",))]).check_free(Path("b.nii"))


@pytest.mark.parametrize(
    ("name", "text"),
    [("summary.json", json.dumps({"mean": {}})), ("summary.json", "[]"), ("metrics.csv", "case,dice\n")],
)
def test_evaluate_replaces_only_its_own_files(data, tmp_path, name, text):
    for _ in range(2):
        api.evaluate(data / "labels", data, tmp_path / "out")
    (tmp_path / "out" / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}: already exists"):
        api.evaluate(data / "labels", data, tmp_path / "out")
    assert (tmp_path / "out" / name).read_text() == text


@pytest.mark.parametrize("remnant", ["name", "ab12 cd34", 'ab12 cd34 {"liv'])
def test_half_a_line_in_the_record_harms_no_later_file(tmp_path, remnant):
    (tmp_path / PREDICTION_RECORD).write_text(remnant)
    file = OutputFolder(tmp_path, ()).write(Path("a.txt"), lambda path: path.write_text("ours"))
    assert Written.into([tmp_path]).holds(file)
