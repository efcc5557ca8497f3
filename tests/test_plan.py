"""The plan follows from the scans, the hardware and the budget."""

import json

import h5py
import numpy as np
import pytest
from helpers import ball, plan, save, scan, write_folder
from scipy import ndimage

from dcpseg.scripts.errors import InputError

CUBE, EYE = (24, 24, 24), np.eye(4)


def blobs(*places, shape=CUBE, radius=3, values=None):
    """Bright balls at `places`, of which those with a value are labelled."""

    def make(seed):
        rng = np.random.default_rng(seed)
        image, label = rng.normal(0, 0.3, shape).astype(np.float32), np.zeros(shape, np.uint8)
        for place, value in zip(places, values or range(1, 9), strict=False):
            mask = ball(shape, np.add(place, rng.uniform(-1, 1, 3)), radius)
            image[mask] += 2
            label[mask] = value
        return image, label

    return make


@pytest.mark.parametrize(
    ("make", "mirrors", "plane"),
    [
        (blobs((11.5, 11.5, 11.5)), [0, 1, 2], [0, 1]),
        (blobs((5, 11.5, 11.5), (18, 11.5, 11.5)), [1, 2], [1, 2]),  # left and right as two classes
        (blobs((5, 11.5, 11.5), (18, 11.5, 11.5), values=(1, 1)), [0, 1, 2], [1, 2]),  # as one class
        (blobs((5, 11.5, 11.5), (18, 11.5, 11.5), values=(1, 0)), [1, 2], [1, 2]),  # only the left is labelled
        (blobs((11.5, 11.5, 11.5), (11.5, 4, 4), values=(1, 0)), [0], []),  # the surroundings are lopsided
    ],
)
def test_only_safe_mirrors_and_turns_are_chosen(tmp_path, make, mirrors, plane):
    found = plan(write_folder(tmp_path, 4, 16, make, affine=EYE))
    assert (found["mirror_axes"], found["turn_plane"]) == (mirrors, plane)


def test_one_piece_classes_are_those_the_labels_show_to_be(tmp_path):
    make = blobs((5, 5, 5), (18, 5, 5), (12, 18, 18), values=(1, 1, 2))
    assert plan(write_folder(tmp_path / "a", make=make))["one_piece"] == [2]
    touching = blobs((9, 12, 12), (12, 12, 12), radius=4)
    assert plan(write_folder(tmp_path / "c", make=touching))["one_piece"][0] == 0
    assert plan(write_folder(tmp_path / "b", labeled=1, make=make))["one_piece"] == []


def test_ct_gets_a_window_from_the_labelled_structures_and_other_channels_do_not(tmp_path):
    def make(seed):
        image, label = scan(seed)
        hounsfield = image - 150
        hounsfield[:, :, :2] = -1000
        return np.stack([hounsfield, (image - 200) * 10.0**seed], -1), label

    found = plan(write_folder(tmp_path, make=make))
    assert found["intensity"] == ["ct", "robust"]
    assert found["windows"][0] == pytest.approx([-50 - 200, -50 + 200], abs=5) and found["windows"][1] is None
    low, high = plan(tmp_path, clip_intensity=True)["windows"][0]
    assert -300 < low < -80 and 180 < high < 400


@pytest.mark.parametrize(
    ("border", "declared", "kind"),
    [(-32768, "MRI", "ct"), (-100, "MRI", "ct"), (50, "CT", "ct"), (50, "MRI", "robust")],
)
def test_ct_is_known_by_any_padding_by_fat_or_by_its_description(tmp_path, border, declared, kind):
    def make(seed):
        image, label = scan(seed)
        image = np.where(label == 2, 20, image - 150).astype(np.float32)
        image[:, :, :2] = border
        return image, label

    (write_folder(tmp_path, make=make) / "dataset.json").write_text(json.dumps({"channel_names": {"0": declared}}))
    assert plan(tmp_path)["intensity"] == [kind]


def test_a_thin_class_of_fine_labels_survives_a_cohort_of_thick_slices(tmp_path):
    for seed in range(7):
        image, label = blobs((12, 12, 12), shape=(24, 24, 48), radius=6)(seed)
        label[18:22, 18:22, 36:38] = 2
        step = 1 if seed < 2 else 6
        save(tmp_path / "images" / f"{seed}.nii", image[:, :, ::step], np.diag([1, 1, step, 1]))
        if seed < 2:
            save(tmp_path / "labels" / f"{seed}.nii", label, EYE)
    assert plan(tmp_path, minutes=1)["spacing"][2] <= 1


def test_a_target_just_to_one_side_of_the_midline_is_not_mirrored(tmp_path):
    def make(seed):
        image, label = blobs((23.5, 12, 12), shape=(48, 24, 24), radius=9)(seed)
        label[:20] = 0
        label[29:] = 0
        return image, np.roll(label, shift, 0)

    shift = 0
    assert 0 in plan(write_folder(tmp_path / "midline", make=make, affine=EYE))["mirror_axes"]
    assert 0 not in plan(tmp_path / "midline", classes={"Thalamus_L": 1})["mirror_axes"]
    shift = 3
    assert 0 not in plan(write_folder(tmp_path / "left", make=make, affine=EYE))["mirror_axes"]


@pytest.mark.parametrize(
    ("labels", "spread", "one_piece", "sure_pieces"),
    [(4, 0, [1], []), (2, 0, [], [1]), (4, 8, [], [1]), (1, 0, [], [])],
)
def test_only_an_organ_in_one_place_loses_sure_pieces(tmp_path, labels, spread, one_piece, sure_pieces):
    def make(seed):
        return blobs(12 + spread * np.array([(-1) ** seed, (-1) ** (seed // 2), 0]))(seed)

    found = plan(write_folder(tmp_path, labels, 0, make, affine=EYE))
    assert (found["one_piece"], found["sure_pieces"]) == (one_piece, sure_pieces)


def test_a_lesion_that_moves_within_its_organ_is_no_organ(tmp_path):
    def make(seed):
        lesion = ball(CUBE, (12 + 5 * (-1) ** seed, 12, 12), 3)
        label = np.where(lesion, 2, ball(CUBE, (12, 12, 12), 10)).astype(np.uint8)
        return np.random.default_rng(seed).normal(2.0 * label, 0.3).astype(np.float32), label

    found = plan(write_folder(tmp_path, 4, 0, make, affine=EYE))
    assert (found["one_piece"], found["sure_pieces"]) == ([1], [2])


@pytest.mark.parametrize(("labels", "astray", "one_piece"), [(6, 1, []), (12, 2, [1]), (12, 5, [])])
def test_a_large_cohort_may_have_an_organ_elsewhere_in_a_few_labels(tmp_path, labels, astray, one_piece):
    def make(seed):
        return blobs((4, 12, 12) if seed < astray else (14, 12, 12))(seed)

    assert plan(write_folder(tmp_path, labels, 0, make, affine=EYE))["one_piece"] == one_piece


@pytest.mark.parametrize(
    ("power", "offset", "gamma"),
    [(1, 0, 0.4), (2, 0, 1.25 * np.log(2)), (0.5, 0, 1.25 * np.log(2)), (4, 0, 1), (2, -1000, 0.4)],  # the last is CT
)
def test_changes_of_contrast_reach_the_unlabelled_scans(tmp_path, power, offset, gamma):
    def make(seed):
        image = np.random.default_rng(seed).random(CUBE) ** (power if seed >= 2 else 1)
        image[: 8 + 2 * seed] = 0  # however much background is masked out
        return (1500 * image + offset).astype(np.float32), ball(CUBE, (18, 12, 12), 4).astype(np.uint8)

    assert plan(write_folder(tmp_path, 2, 4, make, affine=EYE))["gamma"] == pytest.approx(gamma, abs=0.07)


def test_thick_slices_are_halved_last(tmp_path):
    make = blobs((32, 32, 4), shape=(64, 64, 8), radius=12)
    found = plan(write_folder(tmp_path, make=make, affine=np.diag([1, 1, 5, 1])))
    assert found["spacing"] == [1, 1, 5] and found["patch_size"] == [64, 64, 8]
    assert found["strides"][:3] == [[2, 2, 1], [2, 2, 1], [2, 2, 2]]


def test_thick_slices_are_recognised_without_a_stored_spacing(tmp_path):
    for seed in range(3):
        image = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(48, 48, 48)), 4)[::6]
        with h5py.File(tmp_path / f"{seed}.h5", "w") as file:
            file["image"], file["label"] = image, image > 0
    found = plan(tmp_path)
    assert found["assumed_spacing"][0] >= 4 and found["assumed_spacing"][1:] == [1, 1]
    assert (found["geometry"], found["slice_axis"], found["strides"][0]) == ("stored", 0, [1, 2, 2])


def test_more_time_or_speed_buys_resolution_but_thin_structures_always_keep_it(tmp_path):
    solid = blobs((48, 48, 48), shape=(96, 96, 96), radius=40)

    def shell(seed):
        image, label = solid(seed)
        return image, label - ndimage.binary_erosion(label)

    data = write_folder(tmp_path / "solid", 2, 0, solid, ".nii", EYE)
    short, long, fast = plan(data, minutes=2), plan(data, minutes=60), plan(data, 8e7, minutes=60)
    assert short["spacing"][0] > long["spacing"][0] > fast["spacing"][0] == 1
    assert np.prod(short["patch_size"]) < np.prod(long["patch_size"]) < np.prod(fast["patch_size"]) <= 96**3
    assert plan(write_folder(tmp_path / "shell", 2, 0, shell, ".nii", EYE), minutes=2)["spacing"] == [1, 1, 1]


def test_the_batch_grows_only_once_the_patch_holds_the_scan(tmp_path):
    data = write_folder(tmp_path, 2, 0, blobs((24, 24, 24), shape=(48, 48, 48), radius=20), ".nii", EYE)
    short, long, longest = (plan(data, minutes=minutes, width=16) for minutes in (2, 20, 90))
    assert [found["batch_size"] for found in (short, long, longest)] == [2, 2, 4]
    assert np.prod(short["patch_size"]) < 48**3 and long["patch_size"] == longest["patch_size"] == [48, 48, 48]
    assert np.prod(plan(data, minutes=2, width=16, batch_size=8)["patch_size"]) < np.prod(short["patch_size"]) / 2
    assert plan(data, minutes=2, patch_size=[16, 16, 16])["batch_size"] == 4


def test_only_a_very_small_budget_gets_the_shallow_network(cohort):
    assert plan(cohort, speed=3e5, minutes=10)["depths"] == [0, 1, 2]
    for speed, settings in ((3e5, {"minutes": 60}), (8e7, {"minutes": 1}), (3e5, {"minutes": 10, "variant": "paper"})):
        assert plan(cohort, speed, **settings)["depths"] == [1, 2, 3]


def test_with_no_budget_one_is_chosen(cohort):
    assert 1 <= plan(cohort)["minutes"] <= 60 and plan(cohort, speed=10)["minutes"] == 60


def test_held_out_scans_do_not_shape_the_plan(tmp_path):
    before = plan(write_folder(tmp_path))
    for seed in range(9):
        save(tmp_path / "imagesTs" / f"{seed}.nii", scan(seed + 20, (30, 30, 30))[0], EYE * 3)
        save(tmp_path / "labelsTs" / f"{seed}.nii", scan(seed + 20, (30, 30, 30))[1][::-1], EYE * 3)
    assert plan(tmp_path) == before


def test_given_values_are_kept_and_the_rest_follow_them(cohort):
    assert plan(cohort, spacing=[0.5, 0.5, 0.5], minutes=60)["patch_size"] == [32, 48, 32]
    assert plan(cohort, patch_size=[32, 32, 6])["strides"][:2] == [[2, 2, 2], [2, 2, 1]]
    flat = plan(cohort, spatial_dims=2)
    assert (flat["slice_axis"], len(flat["patch_size"])) == (2, 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"patch_size": [15, 15, 15]}, "use multiples of"),
        ({"patch_size": [16, 16]}, "one size per axis"),
        ({"patch_size": [8, 16, 16], "turn_plane": [0, 1]}, "square"),
        ({"classes": {"liver": 5}}, "labels hold only"),
        ({"one_piece": [9]}, "the classes are"),
        ({"intensity": "ct,robust"}, "has 2 entries"),
    ],
)
def test_values_that_cannot_work_are_refused(cohort, settings, message):
    with pytest.raises(InputError, match=message):
        plan(cohort, **settings)
