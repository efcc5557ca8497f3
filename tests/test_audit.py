"""Every file has its part, subjects stay on one side, and odd scans are named."""

import json
import os
from pathlib import Path

import numpy as np
import pydicom
import pytest
from cohorts import audit, counts
from helpers import AFFINE, SHAPE, load, predict, reoriented, save, save_dicom, scan, write_folder
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from scipy import ndimage

from dcpseg.scripts import api
from dcpseg.scripts.cohort.audit_leaks import leaks_from, trained_identities
from dcpseg.scripts.cohort.cases import Case
from dcpseg.scripts.cohort.folds import make_folds
from dcpseg.scripts.cohort.layouts import find_images
from dcpseg.scripts.cohort.options import DataOptions
from dcpseg.scripts.cohort.structures import measure_label
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.files import read_csv
from dcpseg.scripts.io.volume import Volume
from dcpseg.scripts.report.pictures import Overlay, make_sheet


@pytest.fixture
def data(tmp_path):
    return write_folder(tmp_path / "data", 3, 2)


def labelled(root, names, start=0):
    """`names` are of the form train/NAME."""
    for seed, name in enumerate(names, start):
        use, _, name = name.partition("/")
        for role, array in zip(("images", "labels"), scan(seed), strict=True):
            save(root / use / role / f"{name}.nii", array)
    return root


VISITS = [
    *("sub-{n:02}_ses-{v}", "Patient{n}_{v}", "patient_{n:03}/t{v}/scan", "P{n}_visit{v}", "P{n}/timepoint_{v}/t1"),
    *("id{n}_2020010{v}", "case{n}_frame0{v}", "TCGA-AB-{n:04}-0{v}"),
]


@settings(max_examples=20)
@given(
    st.sampled_from(VISITS),
    st.integers(1, 500),
    st.sampled_from([("train", "test"), ("train", "val"), ("val", "test")]),
)
def test_one_person_on_two_sides_is_refused_and_two_people_are_not(tmp_path_factory, pattern, number, sides):
    def problems(second):
        names = [f"{sides[0]}/{pattern.format(n=number, v=1)}", f"{sides[1]}/{pattern.format(n=second, v=2)}"]
        return audit(labelled(tmp_path_factory.mktemp("sides"), ["train/other", *names])).problems

    (problem,) = problems(number)
    assert f"is in {sides[0].replace('train', 'training').replace('val', 'validation')} as" in problem
    assert not problems(10 * number + 1)


def test_scans_of_one_name_are_not_one_person_and_a_datalist_has_the_last_word(tmp_path):
    assert not audit(labelled(tmp_path / "a", ["train/case1", "test/case1"])).problems
    labelled(tmp_path, ["train/patient1", "test/Patient_01"])
    files = [f"{use}/{{}}s/{name}.nii" for use, name in (("train", "patient1"), ("test", "Patient_01"))]
    for subjects, refused in ((("A", "B"), False), ((None, None), True), (("patient 1", None), True)):
        entries = [
            {r: f.format(r) for r in ("image", "label")} | {"subject": s} for f, s in zip(files, subjects, strict=True)
        ]
        (tmp_path / "list.json").write_text(json.dumps({"training": entries[:1], "Test": entries[1:]}))
        assert bool(audit(tmp_path / "list.json").problems) == refused


def test_dicoms_patient_is_the_subject_in_the_check_and_the_folds(tmp_path):
    for seed, (name, patient) in enumerate({"a": "X17", "b": "Y4", "c": "X17"}.items()):
        for file in save_dicom(tmp_path / "images" / name, scan(seed)[0], series=f"1.2.3.{seed + 4}").iterdir():
            content = pydicom.dcmread(file)
            content.PatientID = patient
            content.save_as(file)
        save(tmp_path / "labels" / f"{name}.nii", scan(seed)[1])
    assert [[case.name for case in fold.cohort.test] for fold in make_folds(audit(tmp_path))] == [["a", "c"], ["b"]]
    (tmp_path / "test.txt").write_text("c")
    assert "its subject 'X17' is in training" in audit(tmp_path).problems[0]


def test_validation_and_test_share_no_scan_and_a_later_run_holds_out_no_earlier_subject(tmp_path):
    first = labelled(tmp_path / "first", ["train/sub-1_ses-1", "val/a"])
    labelled(first, ["test/b"], start=1)
    assert "the same scan is in validation" in audit(first).problems[0]
    second = audit(labelled(tmp_path / "second", ["train/c", "test/sub-01_ses-2", "test/d"], start=5))
    (problem,) = leaks_from(trained_identities(audit(first)), second, "RUN")
    assert "sub-01_ses-2" in problem


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *((name, "case1\n") for name in ("Test.txt", "TESTING.LST", "test_cases.list", "hold-out.txt")),
        ("test.csv", "id,age\ncase1,50\n"),
        ("dataset.json", '{"test": ["./images/case1.nii.gz"]}'),
    ],
)
def test_test_lists_under_any_usual_name_hold_their_cases_out(data, name, text):
    (data / name).write_text(text)
    assert [case.name for case in audit(data).cohort.test] == ["case1"]


def test_a_test_list_in_a_subfolder_is_not_ignored(data):
    (data / "splits").mkdir()
    (data / "splits" / "test.txt").write_text("case1")
    assert "--splits_dir" in audit(data).problems[0]
    assert counts(audit(data, splits_dir=data / "splits"))["test"] == 1


@pytest.mark.parametrize("name", ["{case}/{part}.nii", "{case}_{part}.nii"])
def test_a_second_mask_is_neither_a_channel_nor_a_scan(tmp_path, name):
    for seed in range(4):
        image, label = scan(seed)
        parts = {"t1": image, "t2": -image, "seg": label, "core": label // 2 * min(seed, 1)}
        for part in parts.keys() - [{}, {}, {"core"}, {"seg"}][seed]:
            save(tmp_path / name.format(case=f"p{seed}", part=part), parts[part])
    found = audit(tmp_path)
    assert not found.problems and counts(found) == {"labeled": 3, "unlabeled": 1}
    assert {record.image.channels for record in found.everything} == {2} and len(found.cohort.passed_over) == 3


def test_contrasts_beside_a_labelled_scan_are_unclear_until_the_setting_says(tmp_path):
    for seed in range(3):
        save(tmp_path / "images" / f"p{seed}_T1.nii", scan(seed)[0])
        save(tmp_path / "images" / f"p{seed}_flair.nii", -scan(seed)[0])
    save(tmp_path / "labels" / "p0_T1.nii", scan(0)[1])
    (problem,) = audit(tmp_path).problems
    assert "--channel_suffixes" in problem
    for suffixes in ({"_T1": 0, "_flair": 1}, {"_t1": 0}):
        found = audit(tmp_path, channel_suffixes=suffixes)
        assert not found.problems and counts(found) == {"labeled": 1, "unlabeled": 2}
        assert all(len(r.case.image) == len(suffixes) and "T1" in r.case.image[0].name for r in found.everything)


def test_numbered_channels_are_one_scan_even_if_the_label_is_named_after_the_first(tmp_path):
    for seed, channel in np.ndindex(2, 2):
        save(tmp_path / "images" / f"p{seed}_000{channel}.nii", scan(seed)[0] + channel)
    save(tmp_path / "labels" / "p0_0000.nii", scan(0)[1])
    assert [record.image.channels for record in audit(tmp_path).everything] == [2, 2]
    assert [len(case.image) for case in find_images(DataOptions(tmp_path))[0]] == [2, 2]


def test_links_multiply_no_scan_and_a_folder_keeps_the_name_that_gives_its_part(data):
    (data / "labels").rename(data / "drawn")
    for link, target in {
        "labels": "drawn",
        "all": "images",
        "images/loop": ".",
        "images/again.nii.gz": "images/case4.nii.gz",
    }.items():
        (data / link).symlink_to(data / target)
    found = audit(data)
    assert not found.problems and counts(found) == {"labeled": 3, "unlabeled": 2}
    assert {file.name for file in found.cohort.passed_over} == {"drawn", "all", "loop", "again.nii.gz"}


def test_predict_writes_what_it_can_and_names_every_other_file(model, tmp_path, capsys):
    folder, latin = tmp_path / "scans", os.fsdecode(b"M\xfcller")
    for suffix in (".nii.gz", ".mha"):
        save(folder / f"a{suffix}", scan(0)[0]).rename(folder / f"{latin}{suffix}")
    save(folder / "b.nii", scan(1)[0])
    save(folder / "b_seg.nii", scan(1)[1])
    save(folder / "liver.nii", scan(1)[1])
    (folder / "stack.tif").write_bytes(b"II*")
    (folder / "loop.nii").symlink_to(folder / "loop.nii")
    with pytest.raises(InputError) as error:
        predict(model, folder, tmp_path / "out")
    mask, loop, stack = error.value.args
    assert "liver.nii: a mask" in mask and "loop.nii: a link" in loop and "stack.tif: not a 3D volume" in stack
    printed = capsys.readouterr().out
    assert "3 of 6" in printed and "b_seg.nii" in printed
    first, second = (
        load((tmp_path / "out" / f"{latin}{s}").rename(tmp_path / f"c{s}"))[0] for s in (".nii.gz", ".mha")
    )
    assert first.any() and np.array_equal(first, second)


def test_blank_constant_and_absurd_scans_and_masks_are_refused(data):
    odd = {
        "blank": (np.zeros(SHAPE, np.float32), 1, "is blank"),
        "constant": (np.full(SHAPE, 7, np.int16), 1, "holds only the value 7"),
        "in_cm": (scan(7)[0], 0.1, "covers 1.6x2.5x1.8 mm"),
        "liver": (scan(7)[1], 1, "is a mask"),
    }
    for name, (array, scale, _) in odd.items():
        save(data / "images" / f"{name}.nii", array, AFFINE @ np.diag([scale] * 3 + [1]))
    save(data / "images" / "thick.nii", scan(8)[0][:, :, ::4], AFFINE @ np.diag([1, 1, 4, 1]))
    problems = audit(data).problems
    assert len(problems) == len(odd)
    for name, (_, _, text) in odd.items():
        assert any(f"{name}.nii: {text}" in problem for problem in problems)


@pytest.mark.parametrize(
    ("change", "refused"),
    [
        (lambda ct: ct + 1024, True),
        (lambda ct: ct - 1024, True),
        (lambda ct: (ct.clip(-100, 200) + 100) / 300, True),
        (lambda ct: np.where(ct < -900, -3024, ct), False),
        (lambda ct: ct[2:-2, 2:-2, 2:-2], False),
    ],
    ids=["unsigned", "offset twice", "windowed", "padded", "no air"],
)
def test_a_ct_on_another_scale_is_refused(tmp_path, change, refused):
    def ct(seed):
        return np.pad(scan(seed)[0] - 160, 2, constant_values=-1000), np.pad(scan(seed)[1], 2)

    data = write_folder(tmp_path, 2, 2, ct)
    save(data / "images" / "other.nii", change(ct(9)[0]))
    assert ["other.nii" in problem for problem in audit(data).problems] == [True] * refused
    assert not audit(data, intensity=["robust"]).problems


@pytest.mark.parametrize("key", ["modality", "channel_names"])
def test_a_declared_ct_needs_no_air_to_be_checked(data, key):
    save(data / "images" / "other.nii", scan(9)[0] + 1024)
    assert not audit(data).problems
    (data / "dataset.json").write_text(json.dumps({key: {"0": "ct"}}))
    found = audit(data)
    assert found.cohort.modalities == {0: "CT"} and "other.nii" in found.problems[0]


@given(st.integers(0, 10_000))
def test_structures_are_measured_as_scipy_measures_them(seed):
    rng = np.random.default_rng(seed)
    label = rng.choice(np.uint32([0, 3, 200, 70_000]), (6, 9, 7), p=[0.88, 0.04, 0.04, 0.04])
    image = rng.normal(size=(2, *label.shape)).astype(np.float32)
    for value, structure in measure_label(label, Volume(image, None), {}, "", {}).structures.items():
        mask = label == value
        numbered, _ = ndimage.label(mask, np.ones((3, 3, 3)))
        assert structure.pieces.tolist() == sorted(np.bincount(numbered.ravel())[1:], reverse=True)
        beside = [np.roll(np.pad(label, 1), step, axis) == 0 for axis in range(3) for step in (1, -1)]
        assert structure.open_faces.tolist() == (np.pad(mask, 1) & beside).reshape(3, -1).sum(1).tolist()
        np.testing.assert_allclose(structure.centroid, ndimage.center_of_mass(mask))
        np.testing.assert_array_equal(structure.box, [np.argwhere(mask).min(0), np.argwhere(mask).max(0) + 1])
        np.testing.assert_allclose(structure.high, np.percentile(image[:, mask], 99.5, 1), rtol=1e-5)


def test_check_writes_a_row_for_every_file_and_for_every_label_and_class(data, tmp_path, capsys):
    sparse = scan(1)[1] * np.uint8(np.arange(SHAPE[2]) % 2)
    save(data / "labels" / "case1.nii.gz", sparse)
    save(data / "labels" / "case2.nii.gz", scan(2)[1] % 2)
    save(data / "imagesTs" / "sub-07.mhd", scan(7)[0])
    save(data / "images" / "x.nii", scan(8)[0]).rename(data / "images" / os.fsdecode(b"$\xfc$.nii"))
    for name in ("images/stack.tif", "notes.txt"):
        (data / name).touch()
    api.check(data, tmp_path / "out", iterations=1)
    assert "images/stack.tif" in capsys.readouterr().out
    files = {Path(row["file"]).relative_to(data).as_posix(): row for row in read_csv(tmp_path / "out" / "files.csv")}
    assert len(files) == sum(file.is_file() for file in data.rglob("*"))
    assert [files["imagesTs/sub-07.mhd"][key] for key in ("part", "use", "subject")] == ["image", "test", "sub-07"]
    assert {name for name in files if files[name]["stands_out"]} == {
        "images/stack.tif",
        "labels/case2.nii.gz",
    }
    rows = read_csv(tmp_path / "out" / "labels.csv")
    assert [int(row["voxels"]) for row in rows] == [
        (x == v).sum() for x in (scan(0)[1], sparse, scan(2)[1] % 2) for v in (1, 2)
    ]
    assert float(rows[0]["ml"]) == pytest.approx(int(rows[0]["voxels"]) * 1.875e-3)
    drawn = str((sparse == 1).any((0, 1)).sum())
    assert (rows[2]["drawn_slices"], rows[2]["pieces"], rows[2]["slice_axis"]) == (drawn, drawn, "2")
    assert float(rows[0]["drawn_share"]) == 1 and float(rows[2]["drawn_share"]) <= 0.5
    assert "lacks class 2" in rows[5]["stands_out"] and not rows[0]["stands_out"]
    (tmp_path / "out" / "labels.csv").write_text("id,diagnosis\n")
    with pytest.raises(InputError, match="left alone"):
        api.check(data, tmp_path / "out")


def test_the_contact_sheet_has_the_patients_right_on_the_left_and_a_legend(tmp_path):
    label = np.zeros(SHAPE, np.uint8)
    label[11:, 14:] = 1  # to the right and the front
    files = [
        save(tmp_path / f"{i}.nii", *reoriented(x, AFFINE, [[2, -1], [0, -1], [1, 1]]))
        for i, x in enumerate((scan(0)[0], label))
    ]
    figure = make_sheet([Overlay.of(Case(files[:1], files[1:])).panel()], "", {1: "$liver$"})
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    (axes,), pixels = figure.axes, np.asarray(canvas.buffer_rgba())[::-1].astype(int)
    box = axes.bbox
    inside = pixels[int(box.y0) : int(box.y1), int(box.x0) : int(box.x1)]
    up, across = np.divide(ndimage.center_of_mass(inside[..., 0] > inside[..., 1] + 30), inside.shape[:2])
    assert across < 0.3 and up > 0.7
    assert {text.get_text(): text.get_position() for text in axes.texts} == {
        "R": (0, 0.5),
        "L": (1, 0.5),
        "A": (0.5, 1),
        "P": (0.5, 0),
    }
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["1: $liver$"]


def test_a_rescaled_copy_of_a_training_scan_cannot_be_held_out(data):
    image = scan(0)[0]
    save(data / "test" / "images" / "normalised.nii", (image - image.mean()) / image.std())
    (problem,) = audit(data).problems
    assert "normalised.nii is in test, but the same scan is in training" in problem


def test_splits_in_json_are_never_passed_over_in_silence(data):
    (data / "Test_IDs.json").write_text('["case1"]')
    assert [case.name for case in audit(data).cohort.test] == ["case1"]
    (data / "Test_IDs.json").write_text('{"test": [{"image": "images/case1.nii.gz"}]}')
    (problem,) = audit(data).problems
    assert "Test_IDs.json lists scans to hold out" in problem and not audit(data).cohort.problems


def test_a_background_that_is_not_0_is_found(data):
    save(data / "labels" / "case1.nii.gz", np.uint8([1, 0, 2])[scan(1)[1]])
    (problem,) = audit(data).problems
    assert "case1.nii.gz: class 1 fills" in problem
    for seed in range(3):
        save(data / "labels" / f"case{seed}.nii.gz", scan(seed)[1] + 1)
    assert "the value 1 may be their background" in audit(data).problems[0]
    assert not audit(data, classes={"bright": 2, "dark": 3}).problems
