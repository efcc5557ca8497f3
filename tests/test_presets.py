"""The published protocols, on generated files in the real layouts."""

import json

import h5py
import numpy as np
import pytest
import torch
from helpers import ball, components, load, predict, save, save_dicom, scan, train

from dcpseg.scripts.config.layering import training_config
from dcpseg.scripts.config.values import overlay_names
from dcpseg.scripts.training.schedule import Step

# The published patches take seconds a step, so they are built at full size but trained at this one.
SMALL = {"patch_size": [32, 32, 16], "batch_size": 2, "iterations": 3, "pretrain_iterations": 1, "full_network": True}
SMALL_2D = SMALL | {"patch_size": [32, 32], "slice_size": [32, 32]}
FIELD = (80, 72, 40)


def whole_scan(seed):
    rng = np.random.default_rng(seed)
    label = ball(FIELD, (40, 36, 20), 4).astype(np.uint8)
    return (rng.normal(50, 100, FIELD) + 100 * label).round().astype(np.float32), label


def lists(root, **names):
    for file, lines in names.items():
        (root / f"{file}.txt").write_text("\n".join(lines))
    return root


def la_raw(root):
    for seed, name in enumerate("ABC"):
        image, label = whole_scan(seed)
        for file, array in (("lgemri", image), ("laendo", label * 255), ("lawall", label)):
            save(root / "Training Set" / name / f"{file}.nrrd", array, np.diag([-0.625, -0.625, 0.625, 1]))
    return lists(root, train="AB", test="C")


def pancreas_raw(root):
    for seed in range(3):
        (image, label), affine = whole_scan(seed), np.diag([-0.8, -0.8, 2, 1])
        save_dicom(
            root / "Pancreas-CT" / f"PANCREAS_000{seed}" / "11-24-2015-Pancreas-18957" / "Pancreas-99667", image, affine
        )
        save(root / "TCIA_pancreas_labels-02-05-2017" / f"label000{seed}.nii.gz", label, affine)
    return lists(root, train_lab=["0000.h5"], train_unlab=["0001.h5"], test=["0002.h5"])


def brats_raw(root):
    names = [f"BraTS19_TCIA_{seed}_1" for seed in range(3)]
    for seed, name in enumerate(names):
        (image, label), brain = whole_scan(seed), ball(FIELD, (40, 36, 20), 15)
        label *= np.random.default_rng(seed).choice(np.array([1, 2, 4], np.uint8), FIELD)
        arrays = {"flair": (image + 1000) * brain, "seg": label, **dict.fromkeys(("t1", "t1ce", "t2"), image * 0)}
        for kind, array in arrays.items():
            save(root / ["HGG", "LGG"][seed % 2] / name / f"{name}_{kind}.nii.gz", array, np.eye(4))
    return lists(root, train=names[:2], test=names[2:])


def acdc_raw(root):
    for seed in range(3):
        (image, label), folder = scan(seed), root / "training" / f"patient00{seed}"
        arrays = {"frame01": image, "frame01_gt": label, "4d": np.stack([image] * 3, -1)}
        for kind, array in arrays.items():
            save(folder / f"patient00{seed}_{kind}.nii.gz", array, np.diag([1.5, 1.5, 10, 1]))
    return lists(root, train=["patient000_frame01", "patient001_frame01"], test=["patient002_frame01"])


def hdf5(root):
    (root / "data").mkdir(parents=True)
    for seed in range(3):
        with h5py.File(root / "data" / f"{seed}.h5", "w") as file:
            file["image"], file["label"] = scan(seed)[0] / 400, np.minimum(scan(seed)[1], 1)
    return lists(root, train="01", test="2")


RAW = {"la": la_raw, "pancreas": pancreas_raw, "brats": brats_raw, "acdc": acdc_raw}


def test_every_preset_is_tested():
    assert set(RAW) == set(overlay_names("presets"))


@pytest.mark.parametrize("layout", ["raw", "hdf5", "other"])
@pytest.mark.parametrize("preset", RAW)
def test_presets_train_and_score(cohort, tmp_path, preset, layout):
    data = {"raw": RAW[preset], "hdf5": hdf5, "other": lambda _: cohort}[layout](tmp_path / "data")
    method = "bcp" if layout == "hdf5" else "dcp"
    run = train(
        data, tmp_path / "run", preset=preset, method=method, labeled=1, **(SMALL_2D if preset == "acdc" else SMALL)
    )
    summary = json.loads((run / "test" / "summary.json").read_text())
    assert summary["unit"] == ("mm" if preset == "pancreas" and layout != "hdf5" else "voxels")
    assert len(summary["classes"]) == (
        2 if (layout == "other" and preset != "brats") or (layout, preset) == ("raw", "acdc") else 1
    )
    if layout == "other":
        assert (
            load(predict(run, cohort.parent / "images" / "case0.nii.gz", tmp_path / "out")[0])[0].shape
            == scan(0)[0].shape
        )


@pytest.mark.parametrize(
    ("preset", "parameters", "steps", "patch", "batch"),
    [
        ("la", 9_448_866, (2000, 15000), [112, 112, 80], 4),
        ("pancreas", 9_443_266, (3000, 12500), [96, 96, 96], 4),
        ("brats", 5_884_050, (8000, 20000), [96, 96, 96], 4),
        ("acdc", 1_813_619, (10000, 30000), [256, 256], 12),
    ],
)
def test_published_networks_and_schedules(tmp_path, preset, parameters, steps, patch, batch):
    built = components(
        RAW[preset](tmp_path / "data"),
        tmp_path / "run",
        preset=preset,
        labeled=1,
        full_network=True,
        iterations=sum(steps),
    )
    assert training_config({"preset": preset})[0]["iterations"] == sum(steps)
    assert built["schedule"].pretrain_budget == steps[0]
    assert sum(parameter.numel() for parameter in built["network"].parameters()) == parameters
    assert built["unlabeled_stream"](np.random.default_rng(0)).image.shape == (batch, 1, *patch)
    assert isinstance(built["optimizer"], torch.optim.SGD) and built["rate"](Step(False, 0, 0.9, None)) == 0.01


def test_bcp_on_la_divides_the_rate_every_2500_steps(cohort, tmp_path):
    rate = components(cohort, tmp_path, preset="la", method="bcp", patch_size=[32, 32, 16])["rate"]
    assert [rate(Step(False, n, n / 15000, None)) for n in (2499, 2500, 5000)] == pytest.approx([1e-2, 1e-3, 1e-4])


def first_volumes(tmp_path, make, preset):
    settings = SMALL_2D if preset == "acdc" else SMALL
    built = components(make(tmp_path / "data"), tmp_path / "run", preset=preset, labeled=1, **settings)
    return *built["train::dataset"][0], built["train::unlabeled_dataset"][0][0]


def test_la_is_z_scored_whole_then_cropped_by_its_label(tmp_path):
    (image, label, unlabeled), whole = first_volumes(tmp_path, la_raw, "la"), whole_scan(0)[0]
    np.testing.assert_allclose(image[0], ((whole - whole.mean()) / whole.std())[59:20:-1, 55:16:-1, 8:33], atol=5e-3)
    assert unlabeled.shape == image.shape and label.max() == 1


def test_the_default_never_crops_by_a_label(tmp_path):
    built = components(la_raw(tmp_path / "data"), tmp_path / "run", labeled=1)
    assert built["train::unlabeled_dataset"][0][0].shape[1:] == built["train::dataset"][0][1].shape == FIELD


def test_pancreas_is_windowed_at_one_millimetre(tmp_path):
    image, label, _ = first_volumes(tmp_path, pancreas_raw, "pancreas")
    assert image.min() >= 0 and image.max() <= 1 and image[0][label == 0].mean() == pytest.approx(175 / 400, abs=0.02)
    assert label.sum() == pytest.approx(whole_scan(0)[1].sum() * 0.8 * 0.8 * 2, rel=0.1)


def test_brats_is_flair_in_the_brain_box_with_the_whole_tumour(tmp_path):
    image, label, _ = first_volumes(tmp_path, brats_raw, "brats")
    brain = image[0][ball((31, 31, 31), (15, 15, 15), 15)].astype(float)
    assert image.shape == (1, 31, 31, 31) and image[0, 0, 0, 0] == 0
    assert (brain.mean(), brain.std()) == pytest.approx((0, 1), abs=0.01)
    assert label.sum() == whole_scan(0)[1].sum()


def test_acdc_slices_are_resized_and_scaled(tmp_path):
    image, _, _ = first_volumes(tmp_path, acdc_raw, "acdc")
    assert image.shape == (1, 32, 32, 12) and 0 <= image.min() < 0.2 and 0.8 < image.max() <= 1


def test_the_communitys_hdf5_files_are_taken_as_they_are(tmp_path):
    np.testing.assert_allclose(first_volumes(tmp_path, hdf5, "la")[0][0], scan(0)[0] / 400, atol=1e-3)
