"""Classes are matched by name, and labels whose values are mixed up are named."""

import json
from pathlib import Path

import numpy as np
import pytest
from cohorts import audit, counts, save_segments, score
from helpers import SHAPE, ball, plan, save, scan, write_folder
from hypothesis import given
from hypothesis import strategies as st

from dcpseg.scripts.cohort.cases import Case
from dcpseg.scripts.cohort.layouts import find_cohort
from dcpseg.scripts.cohort.outputs import OutputFolder
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.files import write_json
from dcpseg.scripts.labels.overlaps import renumber

TWO_VALUES = st.lists(st.integers(1, 255), min_size=2, max_size=2, unique=True)


def relabel(data, seed, values, names=None):
    label = np.array([0, *values], np.uint16)[scan(seed)[1]]
    if names is None:
        return save(data / "labels" / f"case{seed}.nii.gz", label)
    return save_segments(data / "labels" / f"case{seed}.seg.nrrd", label, dict(zip(values, names, strict=True)))


def assert_matched(cohort, bright, dark):
    for case in cohort.labeled + cohort.test:
        np.testing.assert_array_equal(
            case.read_label().data[0], np.array([0, bright, dark])[scan(int(case.name[-1]))[1]]
        )


@given(st.lists(TWO_VALUES, min_size=3, max_size=3), st.permutations(["Left Kidney", "left_kidney", "LEFT-KIDNEY"]))
def test_segments_match_by_name_whatever_their_values_and_case(tmp_path_factory, values, spellings):
    data = write_folder(tmp_path_factory.mktemp("names"), 3, 0)
    for seed in range(3):
        relabel(data, seed, values[seed], [spellings[seed], "spleen"])
    (data / "test.txt").write_text("case2")
    found = audit(data)
    by_name = {name: value for value, name in found.cohort.class_names.items()}
    assert not found.problems and by_name.keys() == {spellings[0], "spleen"}
    assert_matched(found.cohort, by_name[spellings[0]], by_name["spleen"])
    write_json(data / "saved.json", found.cohort.datalist())
    assert_matched(find_cohort(data / "saved.json"), by_name[spellings[0]], by_name["spleen"])


@given(st.lists(st.integers(0, 2**31), min_size=4, max_size=4, unique=True), st.integers(0, 20))
def test_renumbering_equals_replacing_each_value(values, shift):
    values = list(dict.fromkeys(value >> shift for value in values))
    label = np.random.default_rng(0).choice(np.uint32(values), (4, 5, 6))
    changes = dict(zip(values[1:], values, strict=False))
    assert renumber(label, changes).ravel().tolist() == [changes.get(value, value) for value in label.ravel().tolist()]


@pytest.mark.parametrize("source", ["dataset.json", "classes", "earlier_classes"])
def test_known_classes_give_the_values(tmp_path, source):
    data, known = write_folder(tmp_path, 3, 0), {"Bright": 1, "dark": 2}
    for seed in (0, 1):
        relabel(data, seed, (2, 1), ["bright", "dark"])
    if source == "dataset.json":
        (data / source).write_text(json.dumps({"labels": known | {"background": 0}}))
    found = audit(data, **({} if source == "dataset.json" else {source: known}))
    assert not found.problems
    assert_matched(found.cohort, 1, 2)


def test_a_subset_of_classes_is_taken_by_name(tmp_path):
    data = write_folder(tmp_path, 2, 0)
    relabel(data, 0, (1, 2), ["bright", "dark"])
    relabel(data, 1, (2, 1), ["bright", "dark"])
    for case, seed in zip(audit(data, classes={"dark": 1}).cohort.labeled, (0, 1), strict=True):
        np.testing.assert_array_equal(case.read_label().data[0] == 1, scan(seed)[1] == 2)


def test_labels_without_names_are_unclear_beside_named_ones_that_disagree(tmp_path):
    data = write_folder(tmp_path, 3, 0)
    relabel(data, 0, (1, 2), ["bright", "dark"])
    relabel(data, 1, (2, 1), ["bright", "dark"])
    assert "case2.nii.gz, which has no names" in audit(data).problems[0]
    assert not audit(data, classes={"bright": 1, "dark": 2}).problems


@pytest.mark.parametrize(("values", "names"), [((1, 2), ["liver", "lesion"]), ((2, 1), ["liver", "tumor"])])
def test_one_structure_under_two_names_is_refused_until_both_are_listed(tmp_path, values, names):
    data = write_folder(tmp_path, 2, 0)
    relabel(data, 0, (1, 2), ["liver", "tumour"])
    relabel(data, 1, values, names)
    (problem,) = audit(data).problems
    assert "may be one structure" in problem and "--classes" in problem
    assert not audit(data, classes={"liver": 1, "tumour": 2, names[1]: 3}).problems


def test_a_segment_that_dataset_json_does_not_declare_is_refused(tmp_path):
    data = write_folder(tmp_path, 1, 0)
    relabel(data, 0, (1, 2), ["liver", "kidney"])
    (data / "dataset.json").write_text('{"labels": {"1": "liver", "2": "spleen"}}')
    assert "'kidney' is not a declared label" in audit(data).problems[0]


@pytest.mark.parametrize(
    "segment", ["{}", "{}_mask", "{}-label_1", "{}.nii.gz", "Doe^John", "Roe_seg", "Smith", "Segment_1"]
)
def test_a_files_or_patients_name_is_no_class_name(tmp_path, segment):
    for seed, name in enumerate(["Smith_Anna", "Jones_Ben"]):
        save(tmp_path / "images" / f"{name}.nii.gz", scan(seed)[0])
        save(tmp_path / "labels" / f"{name}.nii.gz", scan(seed)[1] % 2)
    save_segments(tmp_path / "labels" / "Smith_Anna.seg.nrrd", scan(0)[1] % 2, {1: segment.format("Smith_Anna")})
    assert plan(tmp_path)["classes"] == {"class 1": 1}


def test_a_structure_that_names_the_whole_cohort_keeps_its_name(tmp_path):
    for seed in range(2):
        save(tmp_path / "images" / f"liver_{seed}.nii", scan(seed)[0])
    save_segments(tmp_path / "labels" / "liver_0.seg.nrrd", scan(0)[1], {1: "liver", 2: "vertebra 0"})
    assert plan(tmp_path)["classes"] == {"liver": 1, "vertebra 0": 2}


@pytest.mark.parametrize("names", [{}, {1: "bright"}])
def test_slicers_empty_segmentation_is_an_empty_label(tmp_path, names):
    data = write_folder(tmp_path, 3, 0)
    save_segments(data / "labels" / "case2.seg.nrrd", np.zeros((1, 1, 1)), names, np.eye(4))
    found = audit(data)
    assert not found.problems and counts(found) == {"labeled": 3} and not found.labels[2].structures


@given(TWO_VALUES, st.integers(256, 9999), st.sampled_from(["labels", "test"]))
def test_one_structure_under_differing_values_is_refused(tmp_path_factory, values, other, use):
    data = write_folder(tmp_path_factory.mktemp("values"), 3, 0)
    for seed in range(3):
        relabel(data, seed, values if seed else (values[0], other))
    if use == "test":
        (data / "test.txt").write_text("case0")
    (problem,) = audit(data).problems
    assert "case0" in problem and f"has {other}" in problem and f"value {values[1]} " in problem


def test_wholly_other_values_in_the_same_places_are_refused(tmp_path):
    data = write_folder(tmp_path, 3, 0)
    relabel(data, 2, (128, 255))
    assert len(audit(data).problems) == 2 and not audit(data, merge_classes=True).problems


def test_an_undeclared_value_is_named_unless_a_region_or_classes_covers_it(tmp_path):
    data, label = write_folder(tmp_path, 3, 0), scan(1)[1]
    label[:3, :3, :3] = 3
    save(data / "labels" / "case1.nii.gz", label)
    (data / "dataset.json").write_text('{"labels": {"0": "background", "1": "a", "2": "b"}}')
    (problem,) = audit(data).problems
    assert "case1.nii.gz: holds the value 3" in problem
    assert not audit(data, classes={"a": 1, "b": 2}).problems
    (data / "dataset.json").write_text('{"labels": {"background": 0, "all": [1, 2, 3], "b": 2}}')
    assert not audit(data).problems


def test_stray_values_and_exchanged_classes_are_refused_until_accepted(tmp_path):
    data, label = write_folder(tmp_path, 5, 0), scan(1)[1]
    label[0, 0, :2] = 9
    save(data / "labels" / "case1.nii.gz", label)
    relabel(data, 3, (2, 1))
    stray, exchanged = audit(data).problems
    assert "case1.nii.gz: has 2 stray voxels of the value 9" in stray and "--accept case1" in stray
    assert "case3.nii.gz: class 1 and class 2 seem to be exchanged" in exchanged
    assert not audit(data, accept=["case1", "labels/case3.nii.gz"]).problems
    assert audit(data, accept=["1", "3"]).problems == [stray, exchanged]


def test_a_wall_and_its_cavity_are_told_apart_by_which_encloses_the_other(tmp_path):
    def make(seed):
        centre = (8, 10, 6)
        wall = ball(SHAPE, centre, 5.5) & ~ball(SHAPE, centre, (3.5, 4.5, 4, 4.5)[seed])
        cavity = ball(SHAPE, centre, 5.5) & ~wall
        return scan(seed)[0], np.uint8(wall + 2 * cavity)

    data = write_folder(tmp_path, 4, 0, make=make)
    assert not audit(data).problems
    save(data / "labels" / "case3.nii.gz", np.uint8([0, 2, 1])[make(3)[1]])
    (problem,) = audit(data).problems
    assert "case3.nii.gz: class 1 and class 2 seem to be exchanged" in problem


def test_three_classes_in_turn_are_found_and_a_lesion_on_either_side_is_not(tmp_path):
    def make(seed):
        image, label = scan(seed)
        label[(slice(0, 3), slice(13, 16))[seed % 2], 9:12, 1:4] = 3
        return image, label

    assert not audit(write_folder(tmp_path / "sides", 5, 0, make)).problems
    data = write_folder(tmp_path / "turn", 4, 0, lambda seed: make(2 * seed))
    save(data / "labels" / "case0.nii.gz", np.uint8([0, 2, 3, 1])[make(0)[1]])
    (problem,) = audit(data).problems
    assert "case0" in problem and "class 1 and class 2 and class 3" in problem


def test_evaluate_matches_segments_by_name(tmp_path):
    for seed in range(2):
        save_segments(tmp_path / "labels" / f"{seed}.seg.nrrd", scan(seed)[1], {1: "bright", 2: "dark"})
        save_segments(
            tmp_path / "ours" / f"{seed}.seg.nrrd", 5 * (-scan(seed)[1].astype(int) % 3), {5: "Dark", 10: "bright"}
        )
    summary = score(tmp_path / "ours", tmp_path / "labels")
    assert summary["mean"]["dice"] == 1 and [entry["name"] for entry in summary["classes"].values()] == [
        "bright",
        "dark",
    ]


def test_a_model_of_some_classes_is_scored_on_those_by_name(tmp_path):
    grid = Case((save(tmp_path / "scan.nii", np.zeros(SHAPE, np.float32)),)).read_image()
    dark = np.uint8(scan(0)[1] == 2)
    OutputFolder(tmp_path / "ours", [], {"dark": 1}).write_map(Path("a.nii"), dark, grid)
    save_segments(tmp_path / "labels" / "a.seg.nrrd", scan(0)[1], {1: "bright", 2: "dark"})
    summary = score(tmp_path / "ours", tmp_path / "labels")
    assert summary["mean"]["dice"] == 1 and list(summary["classes"]) == ["1"] and summary["values_not_scored"]
    save_segments(tmp_path / "labels" / "a.seg.nrrd", scan(0)[1], {1: "hell", 2: "dunkel"})
    with pytest.raises(InputError, match="the model's classes are dark"):
        score(tmp_path / "ours", tmp_path / "labels")
    assert score(tmp_path / "ours", tmp_path / "labels", classes={"dunkel": 1})["mean"]["dice"] == 1
