"""Units, NIfTI's two placements, rounded headers, and labels on other grids."""

from pathlib import Path

import nibabel as nib
import nrrd
import numpy as np
import pytest
from cohorts import audit, save_forms, save_segments, score
from helpers import AFFINE, SHAPE, load, save, scan, write_folder
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat

from dcpseg.scripts.cohort.cases import Case
from dcpseg.scripts.cohort.layouts import find_cohort
from dcpseg.scripts.cohort.outputs import OutputFolder
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.files import read_csv, write_json
from dcpseg.scripts.io import formats
from dcpseg.scripts.io.grids import same_grid

IMAGE, LABEL = scan(0)
MIRRORED = AFFINE @ from_matvec(np.diag([-1, 1, 1]), [SHAPE[0] - 1, 0, 0])  # the same box in the world


@given(st.sampled_from([("meter", 1e3), ("mm", 1), ("micron", 1e-3), ("unknown", 1)]), st.integers(0, 10_000))
def test_every_unit_is_read_in_millimetres_and_written_back_in_its_own(tmp_path_factory, unit, seed):
    folder, rng = tmp_path_factory.mktemp("unit"), np.random.default_rng(seed)
    affine = from_matvec(euler2mat(*rng.uniform(-3, 3, 3)) * rng.uniform(0.3, 5, 3), rng.uniform(-99, 99, 3))
    stored = np.diag([1 / unit[1]] * 3 + [1]) @ affine
    volume = formats.read(save_forms(folder / "a.nii", IMAGE, stored, stored, unit[0]))
    np.testing.assert_allclose(volume.affine, affine, atol=1e-3)
    formats.write(folder / "out.nii", LABEL, volume)
    np.testing.assert_allclose(load(folder / "out.nii")[1], affine, atol=2e-3)
    unitless = Case((folder / "a.nii",), (save(folder / "label.nii", LABEL, stored),))
    np.testing.assert_array_equal(unitless.read_label(volume).data[0], LABEL)


def test_nrrd_in_microns(tmp_path):
    header = {"space": "RAS", "space directions": np.diag([500, 500, 2000]), "space units": ["microns"] * 3}
    nrrd.write(str(tmp_path / "a.nrrd"), IMAGE, header)
    volume = formats.read(tmp_path / "a.nrrd")
    np.testing.assert_allclose(volume.spacing, (0.5, 0.5, 2))
    formats.write(tmp_path / "out.nrrd", LABEL, volume)
    np.testing.assert_allclose(
        nrrd.read_header(str(tmp_path / "out.nrrd"))["space directions"], np.diag([500, 500, 2000])
    )


@pytest.mark.parametrize(
    "forms",
    [
        {"qform": AFFINE, "sform": np.eye(4)},
        {"sform": np.diag([-1, -1, 1, 1]), "pixdim": (1, 1.25, 1.5)},
        {"qform": np.eye(4), "sform": AFFINE},
        {"qform": AFFINE, "sform": np.diag([1.2, 0.9, 1.1, 1]) @ AFFINE},
    ],
    ids=["unit sform", "unit sform and no qform", "unit qform", "sform from a registration"],
)
def test_the_true_spacing_wins_in_volumes_and_distances(tmp_path, forms):
    save_forms(tmp_path / "labels" / "a.nii", LABEL, **forms)
    save_forms(tmp_path / "ours" / "a.nii", np.roll(LABEL, 1, 2), **forms)
    assert score(tmp_path / "ours", tmp_path / "labels")["mean"]["hd95"] == pytest.approx(1.5)
    row = read_csv(tmp_path / ".scores" / "metrics.csv")[0]
    assert float(row["reference_ml"]) == pytest.approx((LABEL == 1).sum() * 1.875e-3)


def test_a_prediction_that_copied_a_unit_sform_is_scored_at_the_references_spacing(tmp_path):
    save_forms(tmp_path / "labels" / "a.nii", LABEL, AFFINE, np.eye(4))
    save(tmp_path / "ours" / "a.nii", np.roll(LABEL, 1, 2), np.eye(4))
    assert score(tmp_path / "ours", tmp_path / "labels")["mean"]["hd95"] == pytest.approx(1.5)


@pytest.mark.parametrize("drawn_on", [AFFINE, MIRRORED])
def test_the_label_tells_which_of_two_mirrored_forms_is_right(tmp_path, drawn_on):
    image = save_forms(tmp_path / "a.nii", IMAGE, AFFINE, MIRRORED)
    case = Case((image,), (save(tmp_path / "a.nrrd", LABEL, drawn_on),))
    np.testing.assert_allclose(case.read_image().affine, drawn_on, atol=1e-5)
    np.testing.assert_array_equal(case.read_label(case.read_image()).data[0], LABEL)


def test_without_a_label_mirrored_forms_need_the_setting_and_a_slight_turn_does_not(tmp_path):
    data = write_folder(tmp_path, 2, 0)
    save_forms(data / "images" / "mirror.nii", scan(5)[0], AFFINE, MIRRORED)
    save_forms(data / "images" / "turn.nii", scan(6)[0], AFFINE, from_matvec(euler2mat(0.1), [3, 2, 1]) @ AFFINE)
    (problem,) = audit(data).problems
    assert "mirror.nii" in problem and "RAS against LAS" in problem and "--nifti_form" in problem
    for form, affine in (("qform", AFFINE), ("sform", MIRRORED)):
        found = audit(data, nifti_form=form)
        assert not found.problems
        np.testing.assert_allclose(found.cohort.unlabeled[0].read_image().affine, affine, atol=1e-5)


@given(st.integers(0, 10_000), st.integers(2, 4))
def test_a_rounded_header_is_the_same_grid_but_a_moved_or_scaled_one_is_not(seed, decimals):
    rng, shape = np.random.default_rng(seed), (512, 512, 200)
    affine = from_matvec(euler2mat(*rng.uniform(-0.3, 0.3, 3)) * rng.uniform(0.5, 3, 3), rng.uniform(-200, 200, 3))
    assert same_grid(affine.round(decimals), affine, shape) and same_grid(affine, affine.round(decimals), shape)
    for change in (from_matvec(np.eye(3), [0.3, 0, 0]), np.diag([1.004, 1, 1, 1]), from_matvec(euler2mat(0.01))):
        assert not same_grid(affine @ change, affine, shape)


def test_grids_that_differ_are_described_and_the_setting_takes_labels_voxel_for_voxel(tmp_path):
    data = write_folder(tmp_path / "data", 4, 0)
    save(data / "labels" / "case0.nii.gz", LABEL, np.eye(4))
    save(
        data / "labels" / "case1.nii.gz",
        scan(1)[1],
        from_matvec(euler2mat(np.radians(3)) @ AFFINE[:3, :3], AFFINE[:3, 3]),
    )
    save(data / "labels" / "case2.nii.gz", scan(2)[1][:-1])
    reset, turned, cut = audit(data).problems
    assert "spacing (1x1x1 against 1x1.25x1.5 mm)" in reset and "--label_grid voxels" in reset
    assert "direction (by 3 degrees)" in turned and "origin" not in turned
    assert "size (15x20x12 against 16x20x12 voxels)" in cut and "--label_grid" not in cut
    found = audit(data, label_grid="voxels")
    assert found.problems == [cut]
    write_json(tmp_path / "saved.json", found.cohort.datalist())
    case = find_cohort(tmp_path / "saved.json").labeled[0]
    np.testing.assert_array_equal(case.read_label(case.read_image()).data[0], LABEL)


def test_two_cropped_segmentations_are_scored_in_the_world(tmp_path):
    names = {1: "bright", 2: "dark"}
    save_segments(tmp_path / "ours" / "a.seg.nrrd", LABEL[:, :12], names)
    save_segments(tmp_path / "labels" / "a.seg.nrrd", LABEL[:, 4:], names, AFFINE @ from_matvec(np.eye(3), [0, 4, 0]))
    expected = 2 * (LABEL[:, 4:12] == 1).sum() / ((LABEL[:, :12] == 1).sum() + (LABEL[:, 4:] == 1).sum())
    assert score(tmp_path / "ours", tmp_path / "labels")["classes"]["1"]["dice"] == pytest.approx(expected)


@pytest.mark.parametrize("values", [np.uint8([0, 1, 2]), np.uint16([0, 7, 1000])])
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.img", nib.AnalyzeImage),
        ("a.img.gz", nib.Spm2AnalyzeImage),
        ("a.img", nib.Nifti1Pair),
        ("a.mgz", nib.MGHImage),
    ],
)
def test_analyze_and_mgz_are_read_and_written_as_nibabel_reads_them(tmp_path, name, kind, values):
    nib.save(kind(IMAGE, AFFINE), tmp_path / name)
    volume, affine = formats.read(tmp_path / name), nib.load(tmp_path / name).affine
    np.testing.assert_array_equal(volume.data[0], IMAGE)
    np.testing.assert_allclose(volume.affine, affine, atol=1e-4)
    written = nib.load(OutputFolder(tmp_path / "out", []).write_map(Path(name), values[LABEL], volume))
    np.testing.assert_array_equal(written.dataobj, values[LABEL])
    np.testing.assert_allclose(written.affine, affine, atol=1e-4)


@given(st.lists(st.integers(1, 200), min_size=2, max_size=2, unique=True), st.booleans())
def test_a_label_that_a_scale_slope_has_blurred_keeps_its_values(tmp_path_factory, values, saved_again):
    file, label = tmp_path_factory.mktemp("slope") / "a.nii", np.array([0, *values], float)[LABEL]
    nib.save(nib.Nifti1Image(label, AFFINE, dtype=np.uint8), file)
    if saved_again:
        save(file, nib.load(file, mmap=False).get_fdata())
    np.testing.assert_array_equal(Case((), (file,)).read_label().data[0], label)


@pytest.mark.parametrize("values", [(0, 0.5, 1), (0, 0.9, 1), (0, 0.2, 1), (0, 1, np.nan)])
def test_fractions_are_still_refused(tmp_path, values):
    with pytest.raises(InputError, match="whole numbers"):
        Case((), (save(tmp_path / "a.nii", np.float32(values)[LABEL]),)).read_label()
