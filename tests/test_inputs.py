"""Files as users bring them: each gives the clean case's result, or is refused with its cause."""

import json
import shutil

import h5py
import nrrd
import numpy as np
import pytest
from helpers import (
    AFFINE,
    SHAPE,
    STORED,
    ball,
    dice,
    load,
    plan,
    predict,
    reoriented,
    same,
    save,
    save_dicom,
    scan,
    survey,
    train,
    weights,
    write_folder,
)
from scipy import ndimage

from dcpseg.scripts.errors import InputError

TURNED = [[2, -1], [0, 1], [1, -1]]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    root = tmp_path_factory.mktemp("clean")
    return weights(train(write_folder(root / "data"), root / "run"))


@pytest.fixture
def data(tmp_path):
    return write_folder(tmp_path / "data")


def slicer(path, layers, segments, start=(0, 0, 0)):
    """A segmentation as 3D Slicer saves it. `segments` are (name, layer, value)."""
    header = {
        "space": "right-anterior-superior",
        "space origin": (AFFINE @ [*start, 1])[:3],
        "space directions": AFFINE[:3, :3].T,
    }
    if layers.ndim == 4:
        header |= {"space directions": [[np.nan] * 3, *AFFINE[:3, :3].T], "kinds": ["list"] + ["domain"] * 3}
    for i, (name, layer, value) in enumerate(segments):
        header |= {f"Segment{i}_Name": name, f"Segment{i}_Layer": str(layer), f"Segment{i}_LabelValue": str(value)}
    path.with_name(path.name.replace(".seg.nrrd", ".nii.gz")).unlink(missing_ok=True)
    nrrd.write(str(path), layers, header)


def resave(data, role, seed, name, array, affine=AFFINE):
    (data / role / f"case{seed}.nii.gz").unlink()
    return save(data / role / name, array, affine)


def other_formats(data):
    resave(data, "images", 0, "case0.nrrd", scan(0)[0])
    resave(data, "images", 1, "case1.mha", scan(1)[0].astype(np.int16)).rename(data / "images" / "case1.MHA")
    resave(data, "images", 4, "CASE4.NII.GZ", scan(4)[0].astype(np.float64)[..., None]).rename(
        data / "images" / "case4.NII.GZ"
    )
    resave(data, "labels", 0, "case0_seg.mhd", scan(0)[1])
    (data / "images" / "case2.nii.gz").unlink()
    save_dicom(data / "images" / "case2", scan(2)[0])
    (data / "images" / "case5.nii.gz").unlink()
    with h5py.File(data / "images" / "case5.h5", "w") as file:
        file["image"] = scan(5)[0]


def other_axis_orders(data):
    save(data / "labels" / "case0.nii.gz", *reoriented(scan(0)[1], AFFINE, TURNED))
    save(data / "images" / "case1.nii.gz", *reoriented(scan(1)[0], AFFINE, TURNED))
    save(data / "images" / "case4.nii.gz", *reoriented(scan(4)[0], AFFINE, [[1, 1], [0, -1], [2, 1]]))
    resave(data, "labels", 2, "case2.nrrd", scan(2)[1], AFFINE + np.pad(np.full((3, 4), 1e-8), [(0, 1), (0, 0)]))


def float_labels_with_gaps(data):
    for seed in range(3):
        save(data / "labels" / f"case{seed}.nii.gz", np.array([0, 4, 255], np.float32)[scan(seed)[1]])


def slicer_segmentations(data):
    names = [("bright", 0, 1), ("dark", 0, 2)]
    slicer(data / "labels" / "case0.seg.nrrd", scan(0)[1], names)
    box = ndimage.find_objects(np.minimum(scan(1)[1], 1))[0]
    slicer(data / "labels" / "case1.seg.nrrd", scan(1)[1][box], names, [span.start for span in box])
    layers = np.array([scan(2)[1] == 1, scan(2)[1] == 2], np.uint8)
    slicer(data / "labels" / "case2.seg.nrrd", layers, [("Bright", 0, 1), ("dark", 1, 1)])


def other_intensity_ranges(data):
    for seed, factor in ((0, 2.0**14), (4, 2.0**-14)):  # powers of two scale without rounding
        save(data / "images" / f"case{seed}.nii.gz", scan(seed)[0] * factor)


@pytest.mark.parametrize(
    "change", [other_formats, other_axis_orders, float_labels_with_gaps, slicer_segmentations, other_intensity_ranges]
)
def test_training_gives_the_clean_cohorts_weights(clean, data, tmp_path, change):
    change(data)
    assert same(weights(train(data, tmp_path / "run")), clean)


def test_segment_names_become_class_names(data):
    slicer_segmentations(data)
    assert {name.lower(): value for name, value in plan(data)["classes"].items()} == {"bright": 1, "dark": 2}


@pytest.mark.parametrize("values", [(0, 255, 255), (0, 4, 1000)])
def test_predictions_carry_the_users_label_values(tmp_path, values):
    data = write_folder(
        tmp_path / "data", make=lambda seed: (scan(seed)[0], np.array(values, np.float32)[scan(seed)[1]])
    )
    (file,) = predict(train(data, tmp_path / "run", **STORED), data / "images" / "case5.nii.gz", tmp_path / "out")
    assert set(np.unique(load(file)[0])) == set(values)


def test_a_mixed_cohort_is_predicted_on_each_scans_own_grid(data, tmp_path):
    fine = AFFINE @ np.diag([0.5, 0.5, 1, 1])
    extras = {
        "fine.nrrd": reoriented(scan(7)[0].repeat(2, 0).repeat(2, 1), fine, TURNED),
        "small.mha": (scan(8)[0][2:15, :13, 1:11], AFFINE),
    }
    for name, (array, affine) in extras.items():
        save(data / "images" / name, array, affine)
    predict(train(data, tmp_path / "run", **STORED), data, tmp_path / "out")
    for name, (array, affine) in extras.items():
        predicted, grid = load(tmp_path / "out" / name)
        np.testing.assert_allclose(grid, affine, atol=1e-5)
        assert dice(predicted == 1, array > 250) > 0.9


def test_channels_as_one_file_or_several_are_the_same_case(tmp_path):
    def two_channels(seed):
        return np.stack([np.random.default_rng(seed).random(SHAPE, np.float32), scan(seed)[0]], -1), scan(seed)[1]

    joined, split = write_folder(tmp_path / "joined", make=two_channels), tmp_path / "split"
    shutil.copytree(joined / "labels", split / "labelsTr")
    for seed, channel in np.ndindex(6, 2):
        save(split / "imagesTr" / f"case{seed}_000{channel}.nii.gz", two_channels(seed)[0][..., channel])
    run = train(split, tmp_path / "run-split")
    other = train(joined, tmp_path / "run-joined")
    assert same(weights(run), weights(other))
    assert len(predict(other, split / "imagesTr", tmp_path / "c")) == 6
    ours, theirs = predict(run, split / "imagesTr", tmp_path / "a"), predict(run, joined / "images", tmp_path / "b")
    assert [file.name for file in ours] == [f"case{seed}.nii.gz" for seed in range(6)]
    np.testing.assert_array_equal(load(ours[4])[0], load(theirs[4])[0])


def test_empty_labels_and_missing_classes_are_trained_on(tmp_path):
    data = write_folder(tmp_path / "data", 4, 2)
    save(data / "labels" / "case0.nii.gz", np.zeros(SHAPE, np.uint8))
    save(data / "labels" / "case1.nii.gz", scan(1)[1] % 2)
    record = json.loads((train(data, tmp_path / "run") / "run.json").read_text())
    assert len(record["cases"]["labeled"]) == 4 and record["iterations"] == 5


def test_every_piece_of_a_paired_structure_survives(tmp_path):
    def kidneys(seed):
        image, label = scan(seed)
        return np.where(label == 2, 400 - image, image), np.minimum(label, 1)

    data = write_folder(tmp_path / "data", make=kidneys)
    (file,) = predict(train(data, tmp_path / "run", **STORED), data / "images" / "case5.nii.gz", tmp_path / "out")
    for piece in (1, 2):
        assert load(file)[0][scan(5)[1] == piece].mean() > 0.8


def test_a_stray_piece_of_a_one_piece_structure_is_dropped(model, tmp_path):
    image, speck = scan(30, (16, 40, 12))[0], ball((16, 40, 12), (8, 20, 6), 2.2)
    file = save(tmp_path / "a.nii.gz", np.where(speck, 300, image).astype(np.float32))
    assert load(predict(model, file, tmp_path / "all", keep_largest=False)[0])[0][speck].any()
    assert not load(predict(model, file, tmp_path / "largest")[0])[0][speck].any()


def test_nan_voxels_are_counted_and_harmless(data, model, tmp_path, capsys):
    image = scan(0)[0]
    image[0, 0, :3], image[1, 0, 0] = np.nan, np.inf
    file = save(data / "images" / "case0.nii.gz", image)
    assert all(tensor.isfinite().all() for tensor in weights(train(data, tmp_path / "run")).values())
    assert "case0.nii.gz: 4 NaN" in capsys.readouterr().out
    assert dice(load(predict(model, file, tmp_path / "out")[0])[0] == 1, scan(0)[1] == 1) > 0.85


@pytest.mark.parametrize(("counts", "says"), [((3, 0), "no unlabelled scans"), ((1, 1), "only one labelled scan")])
def test_tiny_cohorts_train_and_say_so(tmp_path, capsys, counts, says):
    run = train(write_folder(tmp_path / "data", *counts), tmp_path / "run")
    assert says in capsys.readouterr().out
    assert json.loads((run / "run.json").read_text())["pretrain_iterations"] == (2 if counts[1] else 5)


def test_every_problem_is_listed_at_once_before_training(tmp_path):
    data = write_folder(tmp_path / "data", 10, 5)
    images, labels, (image, label) = data / "images", data / "labels", scan(0)
    save(labels / "case0.nii.gz", label, AFFINE + np.eye(4, k=3) * 2)
    save(labels / "case1.nii.gz", label, AFFINE @ np.diag([-1, 1, 1, 1]))
    save(labels / "case2.nii.gz", label[:, :, :-1])
    save(labels / "case3.nii.gz", label / 2)
    save(labels / "case5.nii.gz", label.astype(np.int16) - 1)
    slicer(labels / "case6.seg.nrrd", label, [("liver", 0, 1), ("spleen", 0, 2)])
    slicer(labels / "case7.seg.nrrd", label, [("liver", 0, 1), ("Milz", 0, 2)])
    save(labels / "case8.nii.gz", np.arange(label.size, dtype=np.int16).reshape(SHAPE))
    save(labels / "orphan.nii.gz", label)
    (images / "case10.nii.gz").write_bytes((images / "case10.nii.gz").read_bytes()[:900])
    save(images / "case11.nii.gz", np.stack([image, image], -1))
    save(images / "case12.nii.gz", image[:, :, 0])
    save(data / "imagesTs" / "twin.nrrd", *reoriented(scan(13)[0], AFFINE, TURNED))
    with pytest.raises(InputError) as error:
        train(data, tmp_path / "run")
    expected = [
        *((f"case{i}.nii.gz", "does not coincide") for i in range(3)),
        ("case3.nii.gz", "whole numbers"),
        ("case5.nii.gz", "negative"),
        ("case7.seg.nrrd", "may be one structure"),
        ("case8.nii.gz", "past the limit of 255"),
        ("orphan.nii.gz", "no image"),
        ("case10.nii.gz", "cannot be read"),
        ("case11.nii.gz", "has 2 channels"),
        ("case12.nii.gz", "2D picture"),
        ("twin.nrrd", "same scan is in training"),
    ]
    for file, cause in expected:
        assert any(file in problem and cause in problem for problem in error.value.args), file
    assert not (tmp_path / "run").exists()


def test_labels_without_foreground_are_refused(tmp_path):
    data = write_folder(tmp_path, make=lambda seed: (scan(seed)[0], np.zeros(SHAPE, np.uint8)))
    assert "no label has any foreground" in survey(data).problems[0]
    shutil.rmtree(data / "labels")
    assert "no training scan has a label" in survey(data).problems[0]


def test_a_listed_picture_or_missing_file_is_named(cohort, tmp_path):
    (tmp_path / "photo.png").write_bytes(b"\x89PNG")
    (tmp_path / "list.json").write_text(json.dumps({"training": [{"image": "photo.png", "label": "gone.nii"}]}))
    problems = survey(tmp_path / "list.json").problems
    assert "photo.png: not a 3D volume" in problems[0] and "gone.nii: no such file" in problems[1]


def test_a_spacing_that_would_explode_the_volume_is_refused(data, model, tmp_path):
    file = save(data / "images" / "case5.nii.gz", scan(5)[0], AFFINE @ np.diag([1000, 1000, 1000, 1]))
    with pytest.raises(InputError, match=r"case5.nii.gz: covers 16000x"):
        train(data, tmp_path / "run")
    with pytest.raises(InputError, match=r"case5.nii.gz at .* past the limit"):
        predict(model, file, tmp_path / "out")
