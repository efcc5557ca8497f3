"""Scans whose slices lie about halfway between two anatomical axes are all seen the same way up."""

import nibabel as nib
import numpy as np
import pytest
from helpers import LEARNS, components, dice, load, plan, predict, reoriented, save, scan, survey, train
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat

from dcpseg.scripts.io.oblique import straightened
from dcpseg.scripts.io.volume import Volume

AXIAL = np.diag([1.0, 1.0, 2.0, 1.0])


def tilted(degrees):
    """Axial slices, tilted towards the coronal plane."""
    return from_matvec(euler2mat(x=np.radians(degrees))) @ AXIAL


def write_tilted(root, degrees, labeled=3):
    for seed, tilt in enumerate(degrees):
        image, label = scan(seed)
        save(root / "images" / f"case{seed}.nii.gz", image, tilted(tilt))
        if seed < labeled:
            save(root / "labels" / f"case{seed}.nii.gz", label, tilted(tilt))
    return root


@given(st.floats(-70, 70), st.permutations(range(3)), st.lists(st.sampled_from([1, -1]), min_size=3, max_size=3))
def test_a_tilted_scan_is_seen_as_an_axial_one_however_it_is_stored(degrees, order, signs):
    image = scan(0)[0]
    stored, affine = reoriented(image, tilted(degrees), np.transpose([order, signs]))
    np.testing.assert_array_equal(straightened(Volume(stored[None], affine), 2).canonical().data[0], image)


@pytest.mark.parametrize(
    ("degrees", "axis"),
    [([35, 40, 50, 30], 2), ([55, 50, 40, 60], 1), ([0, 10, 20, 0], "none"), ([0, 0, 90, 90], "none")],
)
def test_only_a_cohort_in_one_oblique_plane_is_straightened(tmp_path, degrees, axis):
    assert plan(write_tilted(tmp_path, degrees))["oblique_axis"] == axis


def test_the_network_sees_the_same_voxels_as_without_any_tilt(tmp_path):
    tilts = {"oblique": [35, 50, 40, 30, 52], "axial": [0] * 5}
    oblique, axial = (components(write_tilted(tmp_path / name, tilts[name]), tmp_path / "run") for name in tilts)
    for part in ("train::dataset", "train::unlabeled_dataset"):
        for ours, theirs in zip(oblique[part], axial[part], strict=True):
            np.testing.assert_allclose(ours[0], theirs[0], atol=1e-3)
            np.testing.assert_array_equal(ours[1], theirs[1])


def test_straightening_changes_no_digest_so_earlier_runs_resume(tmp_path):
    data = write_tilted(tmp_path, [35, 50, 40, 30])
    turned, plain = survey(data), survey(data, oblique_axis="none")
    assert [record.content for record in turned.everything] == [record.content for record in plain.everything]
    assert {record.image.spacing.argmax() for record in turned.everything} == {2}
    assert {record.image.spacing.argmax() for record in plain.everything} == {1, 2}


def test_a_new_scan_beyond_halfway_is_outlined_on_its_own_grid(tmp_path):
    run = train(write_tilted(tmp_path / "data", [35, 40, 42, 38]), tmp_path / "run", **LEARNS)
    image, label = scan(9)
    predict(run, save(tmp_path / "new.nii.gz", image, tilted(55)), tmp_path / "out")
    found, affine = load(tmp_path / "out" / "new.nii.gz")
    np.testing.assert_allclose(affine, nib.load(tmp_path / "new.nii.gz").affine, atol=1e-4)
    assert min(dice(found == value, label == value) for value in (1, 2)) > 0.8
