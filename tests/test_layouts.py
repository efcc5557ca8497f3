"""Finding cases in the layouts and under the names that people use."""

import json
import re
import unicodedata

import h5py
import numpy as np
import pytest
from helpers import save, scan

from dcpseg.scripts.cohort.layouts import find_cohort, find_images
from dcpseg.scripts.cohort.options import DataOptions
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.files import write_json


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def files(cases, root):
    return [" ".join(file.relative_to(root).as_posix() for file in (*case.image, *case.label)) for case in cases]


LAYOUTS = {
    "images and labels": {
        "labeled": ["images/a2.nii labels/a2.nii", "images/a10.nii labels/a10.nrrd"],
        "unlabeled": ["images/a1.nii"],
    },
    "suffixes": {
        "labeled": [
            "images/a.nii labels/a_seg.nii",
            "images/b.mha labels/b_mask.nii",
            "images/c.nrrd labels/c.seg.nrrd",
            "images/d_image.nii labels/d_label.nii",
        ]
    },
    "capitals and dots": {
        "labeled": ["Images/Case 1.v2.NII.GZ Masks/case 1.v2.nii.gz"],
        "unlabeled": ["Images/Case 1.v3.nii.gz"],
    },
    "side by side": {"labeled": ["a.nii a_seg.nii", "a_2.nii a_2-label.nrrd"], "unlabeled": ["b.nii"]},
    "images named like labels": {"labeled": ["images/gt_1.nii labels/gt_1.nii"], "unlabeled": ["images/seg2.nii"]},
    "numbered cases": {"labeled": ["images/c_0000.nii labels/c_0000.nii"], "unlabeled": ["images/c_0001.nii"]},
    "decathlon": {
        "labeled": ["imagesTr/a.nii labelsTr/a.nii"],
        "unlabeled": ["imagesTr/b.nii"],
        "test": ["imagesTs/a.nii"],
    },
    "nnunet": {
        "labeled": ["imagesTr/a_1_0000.nii imagesTr/a_1_0001.nii labelsTr/a_1.nii"],
        "unlabeled": ["imagesTr/a_10_0000.nii imagesTr/a_10_0001.nii"],
        "test": ["imagesTs/b_0000.nii imagesTs/b_0001.nii labelsTs/b.nii"],
    },
    "nnunet, one channel": {"labeled": ["imagesTr/a_0000.nii labelsTr/a.nii"], "unlabeled": ["imagesTr/b_0000.nii"]},
    "atrium challenge": {
        "labeled": [
            "Training Set/A/lgemri.nrrd Training Set/A/laendo.nrrd",
            "Training Set/B/lgemri.nrrd Training Set/B/laendo.nrrd",
        ],
        "unlabeled": ["Training Set/C/lgemri.nrrd"],
        "test": ["Testing Set/D/lgemri.nrrd Testing Set/D/laendo.nrrd"],
    },
    "a folder per case": {
        "labeled": ["p1/t1.nii p1/t2.nii p1/Segmentation.seg.nrrd"],
        "unlabeled": ["p2/t1.nii p2/t2.nii"],
    },
    "brats": {
        "labeled": ["HGG/B_1/B_1_flair.nii HGG/B_1/B_1_t1.nii HGG/B_1/B_1_t1ce.nii HGG/B_1/B_1_seg.nii"],
        "unlabeled": ["LGG/B_2/B_2_flair.nii LGG/B_2/B_2_t1.nii LGG/B_2/B_2_t1ce.nii"],
    },
    "prefixes": {"labeled": ["img/img0001.nii label/label0001.nii", "volume-2.nii segmentation-2.nii"]},
    "same name in subfolders": {"labeled": ["images/B/x.nii labels/B/x.nii"], "unlabeled": ["images/A/x.nii"]},
    "split folders": {
        "labeled": ["train/images/a.nii train/labels/a.nii"],
        "validation": ["val/images/a.nii val/labels/a.nii"],
    },
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_folder_layouts(tmp_path, layout):
    for case in (case for cases in layout.values() for case in cases):
        names = [name.strip() for name in re.findall(r".+?\.(?:nii\.gz|nii|nrrd|mha)(?= |$)", case, re.IGNORECASE)]
        touch(tmp_path, *names)
    touch(tmp_path, "images/._a.nii.gz", ".DS_Store", "labels/Thumbs.db", "__MACOSX/a.nii", "notes.txt")
    touch(tmp_path, "Testing Set/D/lawall.nrrd", "old/run.json", "old/test/predictions/a.nii")
    cohort = find_cohort(tmp_path)
    assert not cohort.problems
    assert {use: files(cases, tmp_path) for use, cases in cohort.groups().items() if cases} == layout


def test_accents_match_however_they_are_encoded(tmp_path):
    touch(tmp_path, unicodedata.normalize("NFD", "images/Müller é.nii"), "labels/Müller é.nii")
    assert len(find_cohort(tmp_path).labeled) == 1


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["images/a.nii", "labels/b.nii"], "b.nii: a label with no image"),
        (["A/scan1.nii", "B/scan1_seg.nii"], "a label with no image"),
        (["images/a.nii", "images/a.nrrd", "labels/a.nii"], "could be the label of"),
        (["images/A/x.nii", "images/B/x.nii", "labels/x.nii"], "could be the label of"),
        (["images/a.nii", "labels/a_seg.nii", "labels/a_mask.nii"], "has two labels"),
        (["images/a.nii", "labels/a.nii", "labels/a_mask.nii"], "a_mask.nii"),
        (["a_t1.nii", "a_t2.nii", "a_seg.nii", "b_t1.nii", "b_pd.nii", "b_seg.nii"], "same channels"),
        (["images/p1_pre.nii", "images/p2_pre.nii", "labels/p3.nii"], "a label with no image"),
    ],
)
def test_unclear_pairs_are_reported(tmp_path, names, message):
    assert message in "".join(find_cohort(touch(tmp_path, *names)).problems)


def test_labeled_keeps_the_first_labels_and_hides_the_rest(tmp_path):
    touch(tmp_path, *(f"{role}/c{i}.nii" for role in ("images", "labels") for i in (10, 2, 1)))
    cohort = find_cohort(tmp_path, labeled=2)
    assert [case.name for case in cohort.labeled] == ["c1", "c2"]
    assert files(cohort.unlabeled, tmp_path) == ["images/c10.nii"]
    assert "has 3 training labels" in find_cohort(tmp_path, labeled=4).problems[0]


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        ({"0": "background", "1": "liver"}, {0: "background", 1: "liver"}),
        ({"background": 0, "liver": [1]}, {0: "background", 1: "liver"}),
        ({"background": 0, "liver": 1, "all": [1, 2]}, {1: "liver", 2: "all"}),
    ],
)
def test_class_names_come_from_dataset_json(tmp_path, labels, names):
    touch(tmp_path, "imagesTr/a.nii", "labelsTr/a.nii", "imagesTr/b.nii", "labelsTr/b.nii")
    training = [{"image": f"./imagesTr/{name}.nii", "label": f"./labelsTr/{name}.nii"} for name in "ba"]
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels, "training": training}))
    cohort = find_cohort(tmp_path, labeled=1)
    assert cohort.class_names == names
    assert cohort.labeled[0].name == "b"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_datalists_as_windows_saves_them(tmp_path, encoding):
    content = {
        "training": [{"image": "images\\é.nii", "label": ".\\labels\\é.nii"}, {"image": "b.nii"}],
        "test": ["c.nii"],
    }
    text = "\r\n" + json.dumps(content, indent=1, ensure_ascii=False).replace("\n", "\r\n\r\n")
    (tmp_path / "list.JSON").write_bytes(text.encode(encoding))
    cohort = find_cohort(tmp_path / "list.JSON")
    assert [files(cases, tmp_path) for cases in cohort.groups().values()] == [
        ["images/é.nii labels/é.nii"],
        ["b.nii"],
        [],
        ["c.nii"],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"training": [', "cannot be read as JSON"),
        ("[]", "expected an object"),
        ('{"training": [{"img": "a.nii"}]}', "found {'img'"),
        ('{"training": [{"image": "a.nii", "lable": "b.nii"}]}', "Did you mean 'label'"),
        ('{"training": "a.nii"}', "must be a list"),
        ('{"trainig": [{"image": "a.nii"}]}', "Did you mean 'training'"),
    ],
)
def test_faulty_datalists(tmp_path, text, message):
    (tmp_path / "list.json").write_text(text)
    with pytest.raises(InputError, match=message):
        find_cohort(tmp_path / "list.json")


def write_hdf5(path, image, label):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["image"] = image
        if label is not None:
            file["label"] = label


def test_hdf5_with_case_lists_as_windows_saves_them(tmp_path):
    for name in "ABCDE":
        write_hdf5(tmp_path / "set" / name / "mri_norm2.h5", scan(0)[0], None if name == "A" else scan(0)[1])
    (tmp_path / "train.list").write_bytes("\ufeffC\r\n\r\nset\\B\\mri_norm2.h5 \r\nA\r\n".encode())
    (tmp_path / "test.list").write_text("D")
    cohort = find_cohort(tmp_path, labeled=1)
    assert not cohort.problems and cohort.passed_over[tmp_path / "set/E/mri_norm2.h5"] == "on no case list"
    folders = [[case.image[0].parent.name for case in cases] for cases in cohort.groups().values()]
    assert folders == [["C"], ["B", "A"], [], ["D"]]
    (tmp_path / "test.list").write_text("D\nZ\nset/Y/mri_norm2.h5")
    assert len(find_cohort(tmp_path).problems) == 2


def test_a_test_list_alone_keeps_its_cases_out_of_training(tmp_path):
    touch(tmp_path, "images/a.nii", "labels/a.nii", "images/b.nii", "labels/b.nii")
    (tmp_path / "test.txt").write_text("a.nii")
    cohort = find_cohort(tmp_path)
    assert [[case.name for case in cases] for cases in cohort.groups().values()] == [["b"], [], [], ["a"]]


def test_slice_files_are_stacked_in_their_numbers_order(tmp_path):
    image, label = scan(0)
    for index in range(len(image)):
        write_hdf5(tmp_path / "data" / "slices" / f"p1_frame01_slice_{index}.h5", image[index], label[index])
    (case,) = find_cohort(tmp_path).labeled
    np.testing.assert_array_equal(case.read_image().data[0], image)
    np.testing.assert_array_equal(case.read_label().data[0], label)
    write_json(tmp_path / "list.json", find_cohort(tmp_path).datalist())
    assert find_cohort(tmp_path / "list.json").labeled == [case]
    write_hdf5(tmp_path / "data" / "p1_frame01.h5", image, label)
    assert files(find_cohort(tmp_path).labeled, tmp_path) == ["data/p1_frame01.h5 data/p1_frame01.h5"]


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    save(tmp_path / "store" / "a.nii", scan(0)[0])
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "images").symlink_to(tmp_path / "store")
    (tmp_path / "store" / "loop").symlink_to(tmp_path / "data")
    assert [case.name for case in find_images(DataOptions(tmp_path / "data"))[0]] == ["a"]
