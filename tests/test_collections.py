"""Masks per structure, BIDS, spreadsheets and label descriptions."""

import json

import numpy as np
import openpyxl
import pytest
from helpers import AFFINE, save, scan, survey, write_folder

from dcpseg.scripts import api
from dcpseg.scripts.cohort.layouts import find_cohort, find_images
from dcpseg.scripts.cohort.options import DataOptions
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.files import write_json

NAMES = {1: "Bright", 2: "dark_blob"}


def write_masks(root, image, mask, seeds=(0, 1)):
    for seed in seeds:
        save(root / image.format(seed), scan(seed)[0])
        for value, name in NAMES.items():
            save(root / mask.format(seed, name), 255 * np.uint8(scan(seed)[1] == value))
    return root


def assert_labelled(found, names=NAMES, seeds=(0, 1)):
    assert found.problems == []
    assert found.cohort.class_names == names
    np.testing.assert_array_equal(
        [case.read_label().data[0] for case in found.cohort.labeled], [scan(s)[1] for s in seeds]
    )


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("s{}/ct.nii.gz", "s{}/segmentations/{}.nii.gz"),
        ("images/s{}.nii.gz", "labels/s{}/{}.nii.gz"),
        ("imagesTr/s{}_0000.nii.gz", "labelsTr/s{}_{}.nii.gz"),
        ("s{}/image.nii.gz", "s{}/mask_{}.nii.gz"),
    ],
)
def test_one_mask_per_structure(tmp_path, image, mask):
    data = write_masks(tmp_path / "data", image, mask)
    found = survey(data)
    assert_labelled(found)
    write_json(tmp_path / "datalist.json", found.cohort.datalist())
    assert find_cohort(tmp_path / "datalist.json").labeled == found.cohort.labeled
    for seed in (0, 1):
        save(tmp_path / "predictions" / f"s{seed}.nii.gz", scan(seed)[1])
    summary = api.evaluate(tmp_path / "predictions", data, tmp_path / "scores")
    assert (summary["cases"], summary["mean"]["dice"]) == (2, 1)
    (data / mask.format(1, "Bright")).unlink()
    found = survey(data)
    assert not found.problems
    assert [[found.class_name(value) for value in r.undrawn_classes] for r in found.records["labeled"]] == [
        [],
        ["Bright"],
    ]
    summary = api.evaluate(tmp_path / "predictions", data, tmp_path / "scores")
    assert (summary["partly_drawn"], summary["mean"]["dice"]) == (["s1"], 1)


def test_masks_in_a_datalist_go_by_name_and_may_overlap(tmp_path):
    write_masks(tmp_path, "s{}.nii", "s{}_{}.nii")
    lists = [["s0_Bright.nii", "s0_dark_blob.nii"], ["s1_dark_blob.nii", "s1_Bright.nii"]]

    def surveyed():
        write_json(tmp_path / "list.json", {"training": [{"image": f"s{i}.nii", "label": lists[i]} for i in (0, 1)]})
        return survey(tmp_path / "list.json")

    assert_labelled(surveyed())
    save(tmp_path / "s1_Bright.nii", np.uint8(scan(1)[1] > 0))
    assert surveyed().labels[1].structures[1].voxels == np.count_nonzero(scan(1)[1])
    lists[1].pop()
    assert [len(record.undrawn_classes) for record in surveyed().records["labeled"]] == [0, 1]


def write_bids(root):
    root.mkdir(exist_ok=True)
    (root / "dataset_description.json").write_text("{}")
    shifted = AFFINE @ [[1, 0, 0, -2], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    for seed in range(3):
        stem = f"sub-0{seed}/ses-a/anat/sub-0{seed}_ses-a"
        save(root / f"{stem}_T1w.nii.gz", scan(seed)[0])
        save(root / f"{stem}_FLAIR.nii.gz", np.pad(scan(seed + 10)[0], ((2, 0), (0, 0), (0, 0))), shifted)
        save(root / f"{stem.replace('anat', 'func')}_task-rest_bold.nii.gz", scan(seed + 20)[0])
        save(root / f"derivatives/prep/{stem}_desc-brain_mask.nii.gz", np.uint8(scan(seed)[1] > 0))
        save(root / f"derivatives/prep/{stem}_desc-preproc_T1w.nii.gz", scan(seed + 30)[0])
        if seed < 2:
            save(root / f"derivatives/manual/{stem}_dseg.nii.gz", scan(seed)[1])
            save(root / f"derivatives/manual/{stem}_space-MNI152_dseg.nii.gz", scan(9)[1])
            for value, name in ((1, "GM"), (2, "WM")):
                save(root / f"derivatives/masks/{stem}_T1w_label-{name}_mask.nii.gz", np.uint8(scan(seed)[1] == value))
    (root / "derivatives/manual/dseg.tsv").write_text("index\tname\n1\tgrey\n2\twhite\n")
    return root


def test_bids_with_its_derivatives(tmp_path):
    data = write_bids(tmp_path / "data")
    with pytest.raises(InputError, match=r"labels from manual and masks and prep\. .*--derivatives"):
        survey(data, series="T1w")
    with pytest.raises(InputError, match=r"several series .*--series"):
        survey(data, derivatives="manual")
    assert_labelled(survey(data, series="T1w", derivatives="masks"), {1: "GM", 2: "WM"})
    found = survey(data, series="T1w,FLAIR", derivatives="manual")
    assert_labelled(found, {1: "grey", 2: "white"})
    (unlabelled,) = found.cohort.unlabeled
    assert unlabelled.subject == "sub-02"
    np.testing.assert_allclose(unlabelled.read_image().data, [scan(2)[0], scan(12)[0]], atol=1e-3)
    cases, _ = find_images(DataOptions(data, series=["T1w", "FLAIR"]))
    for seed, case in enumerate(cases):
        assert case.output.as_posix() == f"sub-0{seed}/ses-a/anat/sub-0{seed}_ses-a.nii.gz"
        save(tmp_path / "predictions" / case.output, scan(seed)[1])
    summary = api.evaluate(
        tmp_path / "predictions", data, tmp_path / "scores", series="T1w,FLAIR", derivatives="manual"
    )
    assert (summary["cases"], summary["mean"]["dice"]) == (2, 1)


ROWS = [
    ["Image", "Label path", "Patient ID", "Split", "notes"],
    ["images\\case0.nii.gz", "labels/case0.nii.gz", 7, "Train", "a, b; c"],
    [" images/case1.nii.gz ", "N/A", "scan1", None, None],
    [None] * 5,
    ["images/case2.nii.gz", "labels/case2.nii.gz", "P2", "TEST", None],
    ["images/gone.nii.gz", None, "P3", "exclude", None],
]


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "workbook"])
def test_a_case_list_as_spreadsheets_save_it(tmp_path, delimiter):
    write_folder(tmp_path, 3, 0)
    rows = [["Images"], [], *ROWS]
    if delimiter == "workbook":
        file = tmp_path / "cases.xlsx"
        book = openpyxl.Workbook()
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        book.save(file)
    else:
        file = tmp_path / "cases.csv"
        lines = (delimiter.join("" if cell is None else f'"{cell}"' for cell in row) for row in rows)
        file.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    uses = {
        use: [(c.name, c.subject, len(c.label)) for c in cases] for use, cases in find_cohort(file).groups().items()
    }
    assert uses == {
        "labeled": [("case0", "7", 1)],
        "unlabeled": [("case1", "scan1", 0)],
        "validation": [],
        "test": [("case2", "P2", 1)],
    }
    assert "lists scans to hold out" in find_cohort(tmp_path).unheeded[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"image,use\na.nii,tset\n", "row 2: its use is 'tset'"),
        (b"image,lable\na.nii,b.nii\n", "Did you mean 'label'"),
        (b"image,label,mask\na.nii,b.nii,c.nii\n", "could each be the label"),
        (b"image,label\n,b.nii\n", "row 2: names no image"),
        (b"image,label\na,1.nii,b.nii\n", "row 2: has more cells"),
        (b"image\nm\xfcller.nii\n", "Save it again as CSV UTF-8"),
    ],
)
def test_an_unclear_case_list_is_refused(tmp_path, content, cause):
    (tmp_path / "cases.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        find_cohort(tmp_path / "cases.csv")


def test_itk_snap_descriptions_name_the_classes(tmp_path):
    lines = ["# IDX -R- -G- -B- -A-- VIS MSH LABEL", '0 0 0 0 0 0 0 "Clear Label"', '  1 255 0 0 1 1 1 "Bright"']
    lines += ['  2 0 255 0 0.50 1 1 "dark_blob"', '  3 0 0 255 1 1 1 "Label 3"']
    (write_folder(tmp_path, 2, 0) / "labels" / "snap.txt").write_text("\r\n".join(lines))
    assert_labelled(survey(tmp_path))


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (["a_0000", "b_0000"], ["a", "b"]),
        (["c_0000", "c_0001"], ["c_0000", "c_0001"]),
        (["a", "a_0000"], ["a", "a_0000"]),
    ],
)
def test_a_lone_channel_number_is_dropped_from_a_prediction(tmp_path, files, names):
    for name in files:
        save(tmp_path / f"{name}.nii", scan(0)[0])
    assert sorted(str(case.output) for case in find_images(DataOptions(tmp_path))[0]) == [f"{n}.nii" for n in names]


def test_channels_that_lie_apart_are_refused(tmp_path):
    far = AFFINE @ [[1, 0, 0, 12], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    files = [str(save(tmp_path / "a.nii", scan(0)[0])), str(save(tmp_path / "b.nii", scan(1)[0], far))]
    (tmp_path / "list.json").write_text(json.dumps({"unlabeled": [{"image": files}]}))
    with pytest.raises(InputError, match="hardly overlap"):
        find_cohort(tmp_path / "list.json").unlabeled[0].read_image()
