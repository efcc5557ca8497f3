"""A hospital's export as a data set, and results in its formats."""

import json
import zipfile

import numpy as np
import pydicom
import pytest
import slicerio
from dicom_files import AXIAL, LPS, box, new_study, save, save_all, segmentation, slices, structure_set
from helpers import AFFINE, load, predict, scan, survey, train
from helpers import save as save_volume

from dcpseg.scripts import api
from dcpseg.scripts.cohort.layouts import find_cohort
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.files import read_csv, write_json

SHAPE = (16, 20, 12)
BOXES = {"left": ((2, 3), (7, 8)), "right": ((9, 11), (14, 17)), "body": ((1, 1), (15, 19))}


def outlines(name):
    return [box(*BOXES[name], k) for k in range(3, 9)]


def mask(name):
    voxels = np.zeros(SHAPE, bool)
    voxels[*map(slice, *BOXES[name]), 3:9] = True
    return voxels


def study(folder, seed, regions=None, others=(), patient=None):
    """A CT and the `others` in one folder, with a structure set that refers to the CT. Returns the CT's slices."""
    shared = new_study(patient or f"MRN{seed}")
    planning = slices(scan(seed)[0], SeriesDescription="Planning 2.5", SeriesNumber=2, **shared)
    save_all(planning, folder)
    for number, attributes in enumerate(others, 3):
        save_all(slices(scan(100 * number + seed)[0], SeriesNumber=number, **shared | attributes), folder)
    if regions is not None:
        drawn = {name: outlines(shape) if shape else [] for name, shape in regions.items()}
        save(structure_set(planning[0], drawn), folder.parent / "structures" / f"RS{seed}")
    return planning


def labels(found):
    assert found.problems == []
    return [case.read_label(case.read_image()).data[0] for case in found.cohort.labeled]


PET = {"Modality": "PT", "SeriesDescription": "PET CT AC"}


def test_a_flat_export_needs_only_the_series(tmp_path):
    for seed in range(3):
        study(tmp_path / "data" / "all", seed, {"GTV": "left"} if seed else None, [PET])
    with pytest.raises(InputError, match=r"several series .*--series"):
        api.check(tmp_path / "data", tmp_path / "check")
    listed = read_csv(tmp_path / "check" / "series.csv")
    assert sorted((row["modality"], row["labelled"]) for row in listed) == [
        ("CT", ""),
        *[("CT", "yes")] * 2,
        *[("PT", "")] * 3,
    ]
    found = survey(tmp_path / "data", series="ct")
    np.testing.assert_array_equal(labels(found), [mask("left")] * 2)
    assert [case.subject for case in found.cohort.labeled + found.cohort.unlabeled] == ["MRN1", "MRN2", "MRN0"]
    np.testing.assert_array_equal(found.cohort.labeled[1].read_image().data[0], scan(2)[0])
    write_json(tmp_path / "datalist.json", found.cohort.datalist())
    again = find_cohort(tmp_path / "datalist.json")
    assert (again.labeled, again.unlabeled) == (found.cohort.labeled, found.cohort.unlabeled)


def test_two_series_that_fit_are_never_guessed_between(tmp_path):
    study(tmp_path / "a", 0, {"GTV": "left"}, [{"SeriesDescription": "Planning 5"}])
    study(tmp_path / "b", 1, None, [{"SeriesDescription": "Planning 5"}])
    with pytest.raises(InputError, match=r"^series 'planning' fits 2 series in the study of .*MRN1"):
        survey(tmp_path, series="planning")
    with pytest.raises(InputError, match="no study has the series 'MR'"):
        survey(tmp_path, series="MR")
    for series in ("Planning 2.5", "2", "nothing|plan*2"):
        np.testing.assert_array_equal(
            survey(tmp_path, series=series).cohort.unlabeled[0].read_image().data[0], scan(1)[0]
        )


def test_a_second_series_is_resampled_as_a_channel_unless_it_needs_registration(tmp_path):
    planning = study(tmp_path / "a", 0, {"GTV": "left"})
    shared = {key: planning[0].get(key) for key in new_study()}
    coarse = AXIAL @ [[0, 2, 0, -2], [3, 0, 0, -3], [0, 0, 2, -1], [0, 0, 0, 1]]
    j, i, k = np.indices((9, 10, 8))
    ramp = 5 * (2 * i - 2) + 7 * (3 * j - 3) + 11 * (2 * k - 1)
    save_all(slices(ramp, coarse, **shared | PET), tmp_path / "pet")
    image = survey(tmp_path, series="CT,PET").cohort.labeled[0].read_image().data
    np.testing.assert_allclose(image, [scan(0)[0], np.tensordot([5, 7, 11], np.indices(SHAPE), 1)], atol=1e-3)
    save_all(slices(ramp, coarse, **shared | {"Modality": "MR", "FrameOfReferenceUID": "1.2"}), tmp_path / "mr")
    assert "different frames of reference" in survey(tmp_path, series="CT,MR").problems[0]


def test_structures_are_picked_and_their_spellings_merged(tmp_path):
    study(tmp_path / "a", 0, {"BODY": "body", "Parotid_L": "left", "Parotid R": "right"})
    study(tmp_path / "b", 1, {"parotid_r": "right", "Lt Parotid": "left", "Body": "body", "Parotid_L": None})
    (missing,) = survey(tmp_path).problems
    assert "'Parotid_L' is not drawn in" in missing and "RS1" in missing and "--structures" in missing
    found = survey(tmp_path, structures="Parotid_R,left parotid=Parotid_L|Lt Par*")
    np.testing.assert_array_equal(labels(found), [mask("right") + 2 * mask("left")] * 2)
    assert found.cohort.class_names == {1: "Parotid_R", 2: "left parotid"}
    np.testing.assert_array_equal(labels(survey(tmp_path, structures="Parotid_L", labeled=1)), [mask("left")])
    accepted = survey(tmp_path, structures="Parotid_R,Parotid_L", accept="b")
    np.testing.assert_array_equal(labels(accepted)[1], mask("right"))


def test_the_labels_of_one_series_are_joined_unless_they_disagree(tmp_path):
    source = study(tmp_path / "a", 0, {"left": "left"})[0]
    save(segmentation(source, {"right": mask("right")}), tmp_path / "z" / "seg.dcm")
    np.testing.assert_array_equal(labels(survey(tmp_path)), [mask("left") + 2 * mask("right")])
    save(segmentation(source, {"right": np.roll(mask("right"), 1)}), tmp_path / "z" / "second reader.dcm")
    assert "each draw 'right' on one scan" in survey(tmp_path).problems[0]


def test_a_damaged_or_orphaned_label_is_named(tmp_path):
    source = study(tmp_path / "a", 0, {"GTV": "left"})[0]
    file = save(structure_set(slices(scan(0)[0])[0], {"GTV": outlines("left")}), tmp_path / "orphan.dcm")
    assert "orphan.dcm: the series that it was drawn on is not here" in survey(tmp_path).problems[0]
    for dataset in (structure_set(source, {"x": outlines("right")}), segmentation(source, {"x": mask("right")})):
        for share in (0.5, 0.9):
            content = save(dataset, file).read_bytes()
            file.write_bytes(content[: int(share * len(content))])
            assert any("orphan.dcm" in problem for problem in survey(tmp_path).problems)


def test_a_case_list_may_name_a_study_and_its_label(tmp_path):
    study(tmp_path / "a", 0, {"GTV": "left"}, [PET])
    (tmp_path / "cases.csv").write_text("image,label\na,structures/RS0\n")
    (case,) = survey(tmp_path / "cases.csv").cohort.labeled
    np.testing.assert_array_equal(case.read_image().data[0], scan(0)[0])


def label_file(kind, source, shift, folder):
    voxels = {"right": np.roll(mask("right"), shift, 2), "left": mask("left")}
    if kind == "seg":
        return save(segmentation(source, voxels), folder / "x.dcm")
    if kind == "rtstruct":
        drawn = {
            "right": [outline + np.array([0, 0, shift]) for outline in outlines("right")],
            "left": outlines("left"),
        }
        return save(structure_set(source, drawn), folder / "y.dcm")
    return save_volume(folder / "z.nii.gz", np.uint8(voxels["right"] + 2 * voxels["left"]), LPS @ AXIAL)


@pytest.mark.parametrize("second", ["seg", "rtstruct", "nifti"])
@pytest.mark.parametrize("first", ["seg", "rtstruct", "nifti"])
def test_evaluate_takes_either_on_either_side(tmp_path, first, second):
    source = slices(np.zeros(SHAPE))[0]
    files = label_file(first, source, 3, tmp_path / "guess"), label_file(second, source, 0, tmp_path / "truth")
    scores = api.evaluate(*files, tmp_path / "scores")["classes"]
    assert {value: entry["dice"] for value, entry in scores.items()} == {"1": 0.5, "2": 1}
    assert scores["1"]["hd95"] == pytest.approx(7.5)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """Two studies of the kind that `model` knows, in one folder, with their true labels as SEG."""
    root = tmp_path_factory.mktemp("tree")
    for seed in (40, 41):
        image, label = scan(seed)
        shared = new_study(f"MRN{seed}")
        datasets = slices(image, LPS @ AFFINE, **shared)
        save_all(datasets + slices(image[::-1], LPS @ AFFINE, **shared | PET), root)
        save(segmentation(datasets[0], {"dark": label == 2, "bright": label == 1}, LPS @ AFFINE), root / f"{seed}.dcm")
    return root


@pytest.mark.parametrize("format", ["seg", "rtstruct", "slicer", "nifti"])
def test_each_format_scores_as_the_default_does(tmp_path, model, tree, format):
    summaries = []
    for name in (None, format):
        files = predict(model, tree, tmp_path / str(name), series="CT", format=name, uncertainty=True)
        summaries.append(api.evaluate(files[0].parent, tree, tmp_path / f"{name}-scores", structures="bright,dark"))
    assert summaries[1]["cases"] == 2 and summaries[1]["mean"]["dice"] > 0.8
    assert summaries[1]["mean"] == pytest.approx(summaries[0]["mean"])
    assert len(list((tmp_path / format / "uncertainty").glob("*.nii.gz"))) == 2
    if format == "slicer":
        assert [s["name"] for s in slicerio.read_segmentation(str(files[0]))["segments"]] == ["class 1", "class 2"]


def test_surfaces_are_written_for_any_scan_but_dicom_only_for_dicom(tmp_path, model):
    file = save_volume(tmp_path / "a_0000.nii.gz", scan(40)[0])
    for _ in range(2):
        (folder,) = predict(model, file, tmp_path / "out", format="stl")
    assert [path.relative_to(tmp_path).as_posix() for path in sorted(folder.glob("*.stl"))] == [
        "out/a/1-class_1.stl",
        "out/a/2-class_2.stl",
    ]
    with pytest.raises(InputError, match=r"is not DICOM.*--format nifti"):
        predict(model, file, tmp_path / "out", format="seg")


def test_a_tree_trains_and_its_bundle_names_nobody(tmp_path):
    data = tmp_path / "data"
    for seed in range(3):
        patient = f"Nobelix{seed}"
        folder = data / ("test" if seed == 2 else "train") / patient / "scans"
        study(folder, seed, {f"GTV_{patient}": "left"}, [PET], patient)
    assert "may name a patient" in survey(data, series="CT", structures="GTV_Nobelix0|GTV*").problems[0]
    run = train(data, tmp_path / "run", iterations=2, series="Nobelix0|CT", structures="gtv=GTV_Nobelix0|GTV*")
    assert json.loads((run / "test" / "summary.json").read_text())["classes"]["1"]["name"] == "gtv"
    api.export(run, tmp_path / "bundle")
    with zipfile.ZipFile(tmp_path / "bundle.zip") as archive:
        assert [name for name in archive.namelist() if b"nobelix" in archive.read(name).lower()] == []
    (ours,) = predict(run, data / "test", tmp_path / "run-out")
    (zipped,) = predict(tmp_path / "bundle.zip", data / "test", tmp_path / "zip-out", series="CT")
    np.testing.assert_array_equal(load(zipped)[0], load(ours)[0])

    # Sent back to the archive, a prediction is no label.
    unseen = study(data / "train" / "new" / "scans", 9)[0]
    (result,) = predict(run, data / "train" / "new", tmp_path / "seg", format="seg")
    assert pydicom.dcmread(result).ReferencedSeriesSequence[0].SeriesInstanceUID == unseen.SeriesInstanceUID
    result.rename(data / "train" / "new" / "from the archive")
    found = survey(data, series="CT", structures="gtv=GTV*")
    assert (found.problems, [case.subject for case in found.cohort.unlabeled]) == ([], ["MRN9"])


def test_a_zip_that_is_no_bundle_is_refused(tmp_path):
    (tmp_path / "cut.zip").write_bytes(b"PK\x03\x04")
    zipfile.ZipFile(tmp_path / "empty.zip", "w").close()
    for name, cause in (("cut", "cannot be read as a zip"), ("empty", "does not hold one bundle")):
        with pytest.raises(InputError, match=cause):
            predict(tmp_path / f"{name}.zip", tmp_path, tmp_path / "out")
