"""From volumes to batches: preprocessing, the cache, sampling and augmentation."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from helpers import ball, components, dice, save, scan, write_folder
from hypothesis import given
from hypothesis import strategies as st

from dcpseg.scripts.io.volume import window
from dcpseg.scripts.method.batch import IGNORED, PSEUDO, Batch, warped
from dcpseg.scripts.pipeline.augment import Perturb, Reorient, Warp
from dcpseg.scripts.pipeline.preprocess import Preprocessor
from dcpseg.scripts.pipeline.resize import resize
from dcpseg.scripts.pipeline.sample import Crops

FIELD = (64, 64, 48)


def small_target(seed):
    """One ball, 0.3% of the volume, anywhere in it."""
    rng = np.random.default_rng(seed)
    label = ball(FIELD, rng.uniform(6, np.subtract(FIELD, 6)), 5).astype(np.uint8)
    return (label + rng.normal(0, 0.03, FIELD)).astype(np.float32), label


@pytest.mark.parametrize("settings", [{"patch_size": [24, 24, 24]}, {"patch_size": [24, 24], "spatial_dims": 2}])
def test_crops_find_a_small_target_in_whole_scans(tmp_path, settings):
    data = write_folder(tmp_path / "data", 2, 6, small_target, ".nii", np.eye(4))
    built = components(data, tmp_path / "run", mirror_axes=[0, 1], turn_plane=[0, 1], **settings)
    rng, stream = np.random.default_rng(0), built["unlabeled_stream"]
    assert np.mean([built["labeled_stream"](rng).label.flatten(1).amax(1).numpy() for _ in range(50)]) > 0.6

    def hit_rate(observe):
        hits = []
        for _ in range(300):
            draw = stream(rng)
            found = draw.image > 5  # a teacher that knows the target when it sees it
            if observe:
                stream.sampler.observe(draw.crops, draw.undo(found.to(torch.uint8)))
            hits.append((found.flatten(1).sum(1) > 30).numpy())
        return np.mean(hits[150:])

    blind = hit_rate(observe=False)
    assert hit_rate(observe=True) > 2 * blind


@pytest.mark.parametrize(("one_piece", "outliers"), [([1], [1]), ([], [])])
def test_a_smaller_detection_far_from_a_one_piece_target_is_an_outlier(tmp_path, one_piece, outliers):
    data = write_folder(tmp_path / "data", 2, 1, small_target, ".nii", np.eye(4))
    sampler = components(data, tmp_path / "run", patch_size=[16, 16, 16], one_piece=one_piece)[
        "unlabeled_stream::sampler"
    ]
    labels = torch.from_numpy(np.array([[ball((16, 16, 16), (8, 8, 8), radius)] for radius in (7, 3, 3)], np.uint8))
    centres = np.array([[10, 10, 10], [50, 10, 10], [15, 10, 10]])
    assert sampler.observe(Crops(None, None, [], [0, 0, 0], centres, [np.array(FIELD)] * 3), labels) == outliers


def test_a_detection_where_the_labels_lie_outweighs_a_larger_one_elsewhere(tmp_path):
    data = write_folder(tmp_path / "data", 1, 1, small_target, ".nii", np.eye(4))
    sampler = components(data, tmp_path / "run", patch_size=[16, 16, 16])["unlabeled_stream::sampler"]
    labels = torch.from_numpy(np.array([[ball((16, 16, 16), (8, 8, 8), radius)] for radius in (4, 5)], np.uint8))
    usual = np.argwhere(small_target(0)[1]).mean(0).round()
    centres = np.array([usual, (usual + np.array(FIELD) // 2) % FIELD])
    sampler.observe(Crops(None, None, [], [0, 0], centres, [np.array(FIELD)] * 2), labels)
    np.testing.assert_allclose(sampler.detections[0, :3], usual)


def test_the_cache_is_keyed_by_content_and_plan(tmp_path, monkeypatch):
    data, calls, call = write_folder(tmp_path / "data"), [], Preprocessor.__call__
    monkeypatch.setattr(Preprocessor, "__call__", lambda *a, **k: calls.append(1) or call(*a, **k))

    def prepared(**settings):
        calls.clear()
        built = components(data, tmp_path / "run", **settings)
        assert isinstance(built["train::unlabeled_dataset"][0][0], np.memmap) and len(built["train::dataset"]) == 3
        return len(calls)

    assert (prepared(), prepared(seed=5)) == (6, 0)
    (data / "images" / "case5.nii.gz").rename(data / "images" / "renamed.nii.gz")
    assert prepared() == 0
    save(data / "labels" / "case0.nii.gz", scan(9)[1])
    assert (prepared(), prepared(intensity="zscore")) == (1, 6)
    next((tmp_path / "run" / "cache").glob("*.label.npy")).unlink()  # as a kill would leave it
    assert prepared() + prepared(intensity="zscore") <= 1


@given(st.lists(st.integers(-12, 12), min_size=3, max_size=3), st.lists(st.integers(1, 9), min_size=3, max_size=3))
def test_a_window_is_a_crop_of_the_padded_volume(start, size):
    array = np.arange(1, 121).reshape(1, 4, 5, 6)
    box = tuple(slice(30 + a, 30 + a + n) for a, n in zip(start, size, strict=True))
    np.testing.assert_array_equal(window(array, start, size)[0], np.pad(array[0], 30)[box])


def test_resampling_agrees_with_simpleitk_and_does_not_alias():
    volume = np.random.default_rng(0).random((12, 10, 8), np.float32)
    spacing = np.divide(volume.shape, (8, 15, 8))[::-1]
    expected = sitk.Resample(
        sitk.GetImageFromArray(volume), (8, 15, 8), outputOrigin=(spacing - 1) / 2, outputSpacing=spacing
    )
    np.testing.assert_allclose(
        resize(torch.from_numpy(volume), (8, 15, 8)), sitk.GetArrayFromImage(expected), atol=1e-5
    )
    stripes = (torch.arange(32) % 4 == 0).float().expand(4, 4, 32)
    np.testing.assert_allclose(resize(stripes, (4, 4, 8)), 0.25)


def test_halving_a_label_keeps_its_volume(tmp_path):
    label = np.pad(np.ones((21, 21, 21), np.uint8), [(5, 6), (6, 5), (5, 6)])  # three faces end in exact ties
    data = write_folder(tmp_path / "data", 1, 0, lambda _: (label + np.float32(1), label), ".nii", np.eye(4))
    dataset = components(data, tmp_path / "run", spacing=[2, 2, 2])["train::dataset"]
    assert 8 * dataset[0][1].sum() == pytest.approx(label.sum(), rel=0.05)


@given(st.integers(0, 1000), st.sampled_from([(20, 24), (16, 20, 18)]))
def test_warps_move_the_label_with_the_image(seed, patch):
    torch.manual_seed(seed)
    warp = Warp(patch, [1, 1, 1], probability=1)
    shape = np.add(patch, 2 * np.array(warp.margin))
    label = torch.from_numpy(ball(shape, shape / 2 + 2, 6))[None, None].to(torch.uint8)
    image, moved = warp(label.float(), label)
    assert image.shape[2:] == patch and dice(image.numpy() > 0.5, moved.numpy() == 1) > 0.9
    assert 0.4 < moved.sum() / label.sum() < 2


def test_pseudo_labels_are_warped_with_their_crops_and_ignored_outside_them():
    torch.manual_seed(0)
    label = torch.from_numpy(ball((20, 20, 20), (9, 10, 11), 6)).expand(4, 1, -1, -1, -1)
    batch = replace(Batch.of(label + 1.0, label, PSEUDO), soft=torch.cat([~label, label], 1).float())
    moved = warped(batch, Warp((20, 20, 20), [1, 1, 1], probability=1))
    assert (
        dice(moved.image.numpy() > 1.5, moved.label.numpy() == 1) > 0.9 > dice(label.numpy(), moved.label.numpy() == 1)
    )
    assert torch.equal(moved.soft[:, 1:] > 0.5, moved.image > 1.5)
    assert (moved.source == IGNORED).any() and moved.image[moved.source == IGNORED].max() <= 0.5


def test_a_warp_of_no_strength_is_the_middle_crop_and_thick_axes_never_move():
    still = Warp((8, 12, 16), [1, 1, 1], degrees=0, zoom=0, elastic=0)
    crop = torch.rand(2, 1, *np.add((8, 12, 16), 2 * np.array(still.margin)))
    torch.testing.assert_close(still(crop, None)[0], crop[..., 2:-2, 2:-2, 3:-3], atol=1e-4, rtol=0)
    thick = Warp((4, 32, 32), [5, 1, 1], probability=1)
    planes = torch.arange(1.0, 5).view(1, 1, 4, 1, 1).expand(3, 1, 4, 42, 42)
    torch.testing.assert_close(thick(planes, None)[0][..., 8:24, 8:24], planes[..., :16, :16])


@given(st.integers(0, 1000))
def test_mirrors_and_turns_keep_to_their_axes_and_can_be_undone(seed):
    reorient, batch = Reorient([0, 2], [0, 2]), torch.rand(6, 2, 5, 3, 5)
    moves = reorient.draw(6, np.random.default_rng(seed))
    moved = reorient.apply(batch, moves)
    torch.testing.assert_close(moved.sum((2, 4)), batch.sum((2, 4)))
    assert torch.equal(reorient.apply(moved, moves, undo=True), batch) and not torch.equal(moved, batch)


@pytest.mark.parametrize("shape", [(8, 2, 12, 12), (8, 1, 2, 12, 12)])
def test_perturbed_images_differ_but_stay_recognisable(shape):
    torch.manual_seed(0)
    image = torch.randn(shape)
    original, changed = image.clone(), Perturb()(image)
    assert torch.equal(image, original) and 0.7 < np.corrcoef(image.ravel(), changed.ravel())[0, 1] < 0.999
    assert Perturb()(torch.zeros(shape)).isfinite().all()
