import itertools
import shutil

import h5py
import nibabel as nib
import numpy as np
import pytest
import torch
from helpers import AFFINE, dice, load, predict, reoriented, save, save_dicom, scan, survey
from scipy.spatial.transform import Rotation

from dcpseg.scripts.errors import InputError
from dcpseg.scripts.inference import confidence, scan_grid
from dcpseg.scripts.inference import model as stitching
from dcpseg.scripts.inference.second_looks import LOOKS
from dcpseg.scripts.pipeline.sliding_windows import SlidingWindows

ORIENTATIONS = [
    list(zip(order, signs, strict=True))
    for order in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]


@pytest.mark.parametrize(("seed", "angles"), [(20, (0, 0, 0)), (21, (12, -20, 8)), (22, (0, 0, 45))])
def test_all_48_orientations_give_the_same_prediction_in_world_space(model, tmp_path, seed, angles):
    rng = np.random.default_rng(seed)
    turn = nib.affines.from_matvec(Rotation.from_euler("xyz", angles, degrees=True).as_matrix())
    affine = turn @ AFFINE @ np.diag([*rng.uniform(0.8, 1.2, 3), 1])
    image, label = scan(seed, tuple(rng.integers((15, 19, 11), (20, 24, 15))))
    for index, orientation in enumerate(ORIENTATIONS):
        save(
            tmp_path / "in" / f"{index}{['.nii.gz', '.nrrd', '.mha'][index % 3]}",
            *reoriented(image, affine, orientation),
        )
    files = predict(model, tmp_path / "in", tmp_path / "out")
    first = load(files[0])[0]
    assert len(files) == 48 and dice(first > 0, label > 0) > 0.5
    for file, orientation in zip(files, ORIENTATIONS, strict=True):
        for found, expected in zip(load(file), reoriented(first, affine, orientation), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-4)


def test_each_format_comes_back_as_it_went_in(model, tmp_path):
    image, source = scan(20)[0], tmp_path / "in"
    names = ["a.nii", "b.NII.GZ", "c é.1.nrrd", "d.nhdr", "e.mha", "f.mhd", "A/lgemri.nrrd", "B/lgemri.nrrd"]
    for name in names:
        save(source / name, image)
    save_dicom(source / "series", image)
    with h5py.File(source / "g.h5", "w") as file:
        file["image"] = image
    files = predict(model, source, tmp_path / "out")
    assert {file.relative_to(tmp_path / "out").as_posix() for file in files} == {*names, "series.nii.gz", "g.h5"}
    with h5py.File(tmp_path / "out" / "g.h5") as file:
        expected = file["label"][()]
    assert dice(expected == 2, scan(20)[1] == 2) > 0.85
    for name in (*names, "series.nii.gz"):
        array, affine = load(tmp_path / "out" / name)
        np.testing.assert_array_equal(array, expected)
        np.testing.assert_allclose(affine, AFFINE, atol=1e-4)


def test_a_bad_file_is_named_and_the_rest_are_written(model, tmp_path):
    for name in "ad":
        save(tmp_path / "in" / f"{name}.nii", scan(0)[0])
    (tmp_path / "in" / "b.nii").write_text("broken")
    save(tmp_path / "in" / "c.nii", np.stack([scan(0)[0]] * 2, -1))
    with pytest.raises(InputError, match=r"(?s)b.nii: cannot be read.*c.nii: has 2 channels"):
        predict(model, tmp_path / "in", tmp_path / "out")
    assert sorted(file.name for file in (tmp_path / "out").glob("*.nii")) == ["a.nii", "d.nii"]


@pytest.mark.parametrize("folder", ["images", "labels"])
def test_inputs_and_labels_are_never_overwritten(model, cohort, tmp_path, folder):
    data = shutil.copytree(cohort.parent, tmp_path / "data")
    with pytest.raises(InputError, match="already exists"):
        predict(model, data / "images", data / folder)
    for file in (cohort.parent / folder).iterdir():
        assert (data / folder / file.name).read_bytes() == file.read_bytes()


def test_earlier_predictions_are_replaced_unless_they_were_edited(model, cohort, tmp_path):
    first, _ = predict(model, cohort, tmp_path)
    assert len(predict(model, cohort, tmp_path)) == 2
    corrected = save(first, scan(3)[1]).read_bytes()
    with pytest.raises(InputError, match=first.name):
        predict(model, cohort, tmp_path)
    assert first.read_bytes() == corrected


def test_a_folder_of_corrected_predictions_serves_as_labels(model, cohort, tmp_path):
    shutil.copytree(cohort.parent / "images", tmp_path / "images")
    files = predict(model, cohort, tmp_path / "labels")
    predict(model, cohort, tmp_path / "out")
    assert not survey(tmp_path).labels  # until someone has corrected them
    for file in files:
        save(file, np.roll(load(file)[0], 1, 0))
    found = survey(tmp_path)
    assert not found.problems and [len(found.records[use]) for use in ("labeled", "unlabeled")] == [2, 7]


def test_slabs_and_chunks_agree_with_the_whole(model, tmp_path, monkeypatch):
    image = np.concatenate([scan(seed)[0] for seed in range(6)], 1).repeat(2, 1)[:, 1:]
    file = save(tmp_path / "long.nii", image, AFFINE @ np.diag([1, 0.5, 1, 1]))
    whole = load(predict(model, file, tmp_path / "whole", keep_largest=False)[0])[0]
    stitched, call = [], SlidingWindows.__call__
    monkeypatch.setattr(SlidingWindows, "__call__", lambda self, x, f: stitched.append(x.shape) or call(self, x, f))
    monkeypatch.setattr(confidence, "agreement", lambda *_: np.ones(2))  # its looks are cut along another axis
    monkeypatch.setattr(stitching, "SLAB_VALUES", 3 * 16 * 12 * 50)
    monkeypatch.setattr(scan_grid, "CHUNK_VALUES", 3 * 16 * 12 * 7)
    parts = load(predict(model, file, tmp_path / "parts", keep_largest=False)[0])[0]
    assert len(stitched) > 2 and max(shape[3] for shape in stitched) <= 50
    assert min(dice(parts == value, whole == value) for value in (1, 2)) > 0.97
    assert dice(whole == 1, image > 250) > 0.8


def test_stitching_falls_back_to_the_host_when_the_device_is_full(model, cohort, tmp_path, monkeypatch):
    file = cohort.parent / "images" / "case8.nii.gz"
    expected, call, attempts = predict(model, file, tmp_path / "a"), SlidingWindows.__call__, []

    def full_once(self, *arguments):
        attempts.append(1)
        if len(attempts) == 1:
            raise torch.OutOfMemoryError
        return call(self, *arguments)

    monkeypatch.setattr(SlidingWindows, "__call__", full_once)
    np.testing.assert_array_equal(load(predict(model, file, tmp_path / "b")[0])[0], load(expected[0])[0])
    assert len(attempts) == 2 + len(LOOKS)
