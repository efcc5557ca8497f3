"""Classes that are nested or overlap: read, checked, encoded, written and scored."""

import json
from dataclasses import replace
from pathlib import Path

import dicom_files
import highdicom
import nrrd
import numpy as np
import pytest
import slicerio
import torch
from cohorts import audit, save_layers, score
from helpers import SHAPE, ball, dice, save, scan
from hypothesis import given
from hypothesis import strategies as st
from medpy.metric import binary

from dcpseg.scripts.cohort.cases import Case
from dcpseg.scripts.cohort.outputs import OutputFolder
from dcpseg.scripts.cohort.results import in_format, write_result
from dcpseg.scripts.cohort.tables import label_rows
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.files import write_json
from dcpseg.scripts.labels.overlaps import class_mask, join_masks
from dcpseg.scripts.labels.regions import numbered, regions_to_learn
from dcpseg.scripts.labels.scheme import UNDRAWN, LabelScheme

NESTED = LabelScheme({"tumour": 1, "core": 2}, regions={"tumour": [1, 2], "core": [2]})


def masks(seed):
    centre = np.array([8, 10, 6]) + np.random.default_rng(seed).uniform(-1, 1, 3)
    return {"tumour": ball(SHAPE, centre, 4.5), "core": ball(SHAPE, centre + 1, 2.5)}


def painted(seed):
    return np.sum(list(masks(seed).values()), 0, np.uint8)


def write_nested(root, kind, count=3):
    """The tumour and its core, in one of the ways that people store them."""
    for seed in range(count):
        own = masks(seed) if seed % 2 else dict(reversed(masks(seed).items()))
        if kind == "seg":
            series = dicom_files.slices(scan(seed)[0].astype(np.int16), **dicom_files.new_study(f"P{seed}"))
            dicom_files.save_all(series, root / f"case{seed}")
            dicom_files.save(dicom_files.segmentation(series[0], own), root / f"case{seed}.dcm")
            continue
        save(root / "images" / f"case{seed}.nii.gz", scan(seed)[0])
        if kind == "layers":
            save_layers(root / "labels" / f"case{seed}.seg.nrrd", own)
        elif kind == "masks":
            for name, mask in own.items():
                save(root / "labels" / f"case{seed}" / f"{name}.nii.gz", np.uint8(mask))
        else:
            save(root / "labels" / f"case{seed}.nii.gz", painted(seed))
    if kind == "nnunet":
        (root / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "tumour": [1, 2], "core": 2}}))
    return root


def voxels_by_name(survey):
    assert not survey.problems
    return [(row["name"], row["voxels"]) for row in sorted(label_rows(survey), key=lambda r: (r["case"], r["name"]))]


@pytest.mark.parametrize("kind", ["layers", "masks", "seg", "nnunet", "plain"])
def test_each_region_is_checked_and_scored_whole(tmp_path, kind):
    data = write_nested(tmp_path / "data", kind)
    given = {"regions": NESTED.regions} if kind == "plain" else {}
    survey = audit(data, **given)
    expected = [(name, mask.sum()) for seed in range(3) for name, mask in sorted(masks(seed).items())]
    assert voxels_by_name(survey) == expected and "Some classes overlap" in survey.notes[-1]
    write_json(tmp_path / "list.json", survey.cohort.datalist())
    assert voxels_by_name(audit(tmp_path / "list.json")) == expected

    grid = survey.cohort.labeled[0].read_image()
    folder = OutputFolder(tmp_path / "out", [], NESTED.classes, NESTED.regions)
    folder.write_map(Path("case0.nii.gz"), painted(5), replace(grid, header=None))
    for entry in score(tmp_path / "out", data)["classes"].values():
        guess, truth = masks(5)[entry["name"]], masks(0)[entry["name"]]
        assert entry["dice"] == pytest.approx(binary.dc(guess, truth)) and entry["dice"] < 1
        assert entry["hd95"] == pytest.approx(binary.hd95(guess, truth, grid.spacing))


def test_any_label_maps_can_be_scored_as_regions(tmp_path):
    data = write_nested(tmp_path / "data", "plain", 1)
    OutputFolder(tmp_path / "out", [], {"rim": 1, "centre": 2}).write_map(
        Path("case0.nii.gz"), painted(5), Case((data / "images" / "case0.nii.gz",)).read_image()
    )
    found = score(tmp_path / "out", data, regions={"rim": [1], "centre": [2], "all": [1, 2]})["classes"]
    assert [entry["name"] for entry in found.values()] == ["rim", "centre", "all"]
    assert found["3"]["dice"] == pytest.approx(dice(painted(5) > 0, painted(0) > 0))
    assert score(tmp_path / "out", data, regions={"centre": [2]})["values_not_scored"] == [1]
    assert "holds the value 1" in audit(data, regions={"centre": [2]}).problems[0]
    with pytest.raises(InputError, match="value 1, which is in none of the regions"):
        score(tmp_path / "out", data, regions={"centre": [2]}, classes={"centre": 1})


def test_classes_picks_some_regions_or_the_plain_values(tmp_path):
    data = write_nested(tmp_path, "nnunet", 1)
    assert audit(data, classes={"Tumour": 7}).labels[0].structures[7].voxels == masks(0)["tumour"].sum()
    assert audit(data, classes={"rim": 1, "core": 2}).labels[0].structures[1].voxels == (painted(0) == 1).sum()
    assert audit(data, merge_classes=True).labels[0].combinations == {frozenset({1}): masks(0)["tumour"].sum()}


def test_a_core_that_is_cut_out_in_one_label_is_asked_about(tmp_path):
    data = write_nested(tmp_path, "layers")
    save_layers(data / "labels" / "case1.seg.nrrd", {"tumour": painted(1) == 1, "core": painted(1) == 2})
    (problem,) = audit(data).problems
    assert "case1.seg.nrrd: core is cut out of tumour" in problem


@pytest.mark.parametrize("format", ["slicer", "seg", "rtstruct", "stl"])
def test_predictions_are_written_as_whole_regions(tmp_path, format):
    data = write_nested(tmp_path / "data", "seg", 1)
    case = in_format(audit(data).cohort.labeled[0], format)
    folder = OutputFolder(tmp_path / "out", [], NESTED.classes, NESTED.regions)
    grid = case.read_image()
    file = write_result(folder, case, painted(0), grid, NESTED.classes)
    if format == "stl":
        corners = np.frombuffer((file / "1-tumour.stl").read_bytes(), "(4,3)<f4,<u2", offset=84)["f0"][:, 1:]
        volume = np.linalg.det(corners.astype(float)).sum() / 6
        assert volume == pytest.approx(masks(0)["tumour"].sum() * grid.spacing.prod(), rel=0.05)
        return
    if format == "slicer":
        read = slicerio.read_segmentation(str(file))
        found = {s["name"]: read["voxels"][s["layer"]] == s["labelValue"] for s in read["segments"]}
        np.testing.assert_equal(found, masks(0))
    if format == "seg":
        assert highdicom.seg.segread(file).SegmentsOverlap == "YES"
    assert [entry["dice"] for entry in score(tmp_path / "out", data)["classes"].values()] == [1, 1]


def test_a_layered_draft_is_known_until_it_is_corrected(tmp_path):
    data = write_nested(tmp_path / "data", "layers")
    case = in_format(audit(data).cohort.labeled[2], "slicer")
    folder = OutputFolder(tmp_path / "out", [], NESTED.classes, NESTED.regions)
    voxels, header = nrrd.read(str(write_result(folder, case, painted(5), case.read_image(), NESTED.classes)))
    nrrd.write(str(case.label[0]), voxels, header)
    assert len(audit(data).cohort.labeled) == 2
    voxels[1, *np.argwhere(voxels[1])[0]] = 0
    nrrd.write(str(case.label[0]), voxels, header)
    assert [case.corrected for case in audit(data).cohort.labeled] == [False, False, True]


@given(st.integers(0, 2**16), st.lists(st.integers(1, 300), min_size=1, max_size=5, unique=True))
def test_masks_come_back_from_a_file_and_from_the_networks_indices(seed, numbers):
    rng = np.random.default_rng(seed)
    drawn = {number: rng.random((2, 2, 3)) < 0.4 for number in numbers}
    label, overlaps = join_masks(drawn.items(), (2, 2, 3), max(numbers))
    np.testing.assert_equal({number: class_mask(label, number, overlaps) for number in numbers}, drawn)

    voxels = {frozenset(n for n in numbers if drawn[n][place]): 1 for place in np.ndindex(2, 2, 3)}
    classes = {str(number): number for number in numbers}
    labels = LabelScheme(classes, regions=regions_to_learn(classes, [(voxels, ())], {}))
    indices = labels.encode(labels.as_predicted(label, overlaps))
    np.testing.assert_equal({n: class_mask(labels.decode(indices), n, labels.overlaps) for n in numbers}, drawn)
    totals = labels.totals(np.bincount(indices.ravel(), minlength=labels.channels)[1:])
    assert totals.tolist() == [mask.sum() for mask in drawn.values()]


def combinations(**voxels):
    return {frozenset(" abc".index(letter) for letter in letters): count for letters, count in voxels.items()}


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([(combinations(a=900, ab=100), ())], {"a": [1, 2], "b": [2]}),
        ([(combinations(a=900, ab=100, b=2), ())], {"a": [1, 2], "b": [2]}),  # the core pokes out
        ([(combinations(a=900, ab=3, b=100), ())], {}),  # neighbours whose outlines cross
        ([(combinations(a=900, ab=50, b=100), ())], {"a": [1, 3], "b": [2, 3]}),
        ([(combinations(b=500), (1,)), (combinations(a=900, ab=100), ())], {"a": [1, 2], "b": [2]}),
        ([(combinations(a=900, ac=100, b=50), ())], {}),  # only a class that is not chosen overlaps
    ],
)
def test_only_true_overlaps_are_learnt(labels, expected):
    assert regions_to_learn({"a": 1, "b": 2}, labels, {}) == expected


def test_regions_keep_nnunets_values_and_its_usual_numbers():
    kidneys = {"kidney": [1, 2, 3], "masses": [2, 3], "tumor": [2]}
    classes = {region.name: region.number for region in numbered(kidneys, {})}
    assert list(classes.values()) == [1, 3, 2]  # the regions_class_order of KiTS 2023
    assert regions_to_learn(classes, [(combinations(a=9, abc=5), ())], kidneys) == kidneys


def test_a_combination_that_was_never_learnt_takes_the_nearest():
    label = np.array([0, 1, 2, 3, 4], np.uint8)
    assert NESTED.as_predicted(label, {3: frozenset({1, 2})}).tolist() == [0, 1, 2, 2, 0]


@pytest.mark.parametrize(
    ("undrawn", "shares", "overlaid"),
    [(2, [[0], [1, 2], []], [0, 0, 1, 2, 2]), (1, [[0, 1], [], [2]], [1, 0, 1, 1, 2])],
    ids=["core", "tumour"],
)
def test_a_region_that_is_not_drawn_is_not_ruled_out(undrawn, shares, overlaid):
    indices = NESTED.undrawn_indices([undrawn])
    logits = torch.randn(1, 3, 4, generator=torch.Generator().manual_seed(0))
    is_undrawn = torch.tensor([index in indices for index in range(3)]).view(1, 3, 1).expand(1, 3, 4)
    expected = torch.stack([logits.softmax(1)[:, own].sum(1) for own in shares], 1)
    torch.testing.assert_close(NESTED.marginal(logits, is_undrawn).softmax(1), expected)
    guess = np.array([1, 2, 0, 2, 2], np.uint8)
    assert NESTED.overlay(guess, np.array([0, 0, 1, 1, UNDRAWN], np.uint8), indices).tolist() == overlaid


def test_no_piece_rule_cuts_holes_in_a_region():
    labels = LabelScheme({"tumour": 1, "core": 2, "cord": 5}, regions={"tumour": [1, 2], "core": [2], "cord": [5]})
    assert labels.indices("all") == [3] and labels.indices([0, 5]) == [0, 3]
    with pytest.raises(InputError, match="'core' overlaps another class"):
        labels.indices([2])
