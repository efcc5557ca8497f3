"""Pseudo-labels from whole scans, and the parts of the recipe that serve them."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import ball, components, load, plan, predict, save, scheme, train, write_folder
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from torch import nn

from dcpseg.scripts.labels.pieces import PieceRule
from dcpseg.scripts.method.base import Step
from dcpseg.scripts.method.batch import PSEUDO, REAL, labeled_batch
from dcpseg.scripts.method.loss import LogDiceCrossEntropy
from dcpseg.scripts.method.whole_scans import plausible_volumes, unsure
from dcpseg.scripts.model.run import model_config
from dcpseg.scripts.pipeline import bank, sliding_windows
from dcpseg.scripts.pipeline.normalise import Normaliser
from dcpseg.scripts.pipeline.sliding_windows import SlidingWindows

SHAPE, EYE = (32, 24, 24), np.eye(4)
WHOLE = (slice(None),) * 3


class Bright(nn.Module):
    """A network that takes whatever is brighter than average by `limit` for foreground."""

    def __init__(self, limit=1.5):
        super().__init__()
        self.limit = nn.Parameter(torch.tensor(limit))

    def forward(self, images):
        return 20 * torch.cat([self.limit - images, images - self.limit], 1)


def organ(seed, radius=4, decoy=True):
    """A bright ball, in another place of the scan each time, and a smaller one that is not labelled."""
    rng = np.random.default_rng(seed)
    label = ball(SHAPE, (9 + seed % 3, 11 + seed % 2, 12), radius)
    bright = label | (ball(SHAPE, (26, 12, 12), 2) & decoy)
    return (5.0 * bright + rng.normal(0, 0.1, SHAPE)).astype(np.float32), label.astype(np.uint8)


@pytest.fixture
def parts(tmp_path):
    """Four labels and four unlabelled scans, of which the last has no organ. The teachers see all that is bright."""
    data = write_folder(tmp_path / "data", 4, 4, organ, affine=EYE)
    save(data / "images" / "case7.nii.gz", organ(7, radius=1)[0], EYE)
    settings = {"patch_size": [12, 12, 12], "warp::probability": 0, "mirror_axes": [1], "plausible_only": True}
    parts = components(data, tmp_path / "run", **settings)
    parts["teachers"].networks = nn.ModuleList([Bright(), Bright()])
    return parts


def step(index, progress=0.0):
    return Step(False, index, progress, np.random.default_rng(index))


def draw(parts, index):
    this = step(index)
    labeled = parts["labeled_stream"](this.rng)
    return labeled, parts["pseudo_labels"](this, index % 2, labeled, parts["network"])


def test_the_bank_has_the_organ_without_its_look_alike_and_refuses_a_scan_without_one(parts):
    draw(parts, 0)
    held = parts["pseudo_labels"].bank
    assert sorted(held.entries) == [0, 1, 2, 3] and sorted(held.admitted) == [0, 1, 2]
    for index in held.admitted:
        maps = held.crop_label(index, None, np.zeros(3, int), np.array(SHAPE))
        assert np.array_equal(maps[0], organ(4 + index)[1]) and not maps[1].any()
        assert np.array_equal(held.entries[index].mistakes, np.argwhere(ball(SHAPE, (26, 12, 12), 2)))


def test_pasted_crops_show_the_same_anatomy_and_some_show_the_look_alike(parts):
    decoys = 0
    for index in range(60):
        labeled, pseudo = draw(parts, index)
        assert (pseudo.batch.source == PSEUDO).all() and "case7" not in pseudo.cases
        if labeled.crops.site.index:
            ours, theirs = labeled.label[0] > 0, pseudo.batch.label[0] > 0
            assert (ours & theirs).sum() > 0.6 * min(ours.sum(), theirs.sum()) > 0
        decoys += ((pseudo.batch.image > 1.5) & (pseudo.batch.label == 0)).any()
    assert decoys > 10


def test_with_no_plausible_scan_only_real_labels_are_trained_on(parts):
    parts["teachers"].networks = nn.ModuleList([Bright(99.0), Bright(99.0)])
    labeled, pseudo = draw(parts, 0)
    assert (pseudo.batch.source == REAL).all() and not pseudo.cases
    assert pseudo.batch.label.sum() == labeled.label.sum()


def test_the_least_confident_wait_and_the_oldest_make_room(parts, monkeypatch):
    held = parts["pseudo_labels"].bank

    def add(confidences):
        for index, confidence in enumerate(confidences):
            held.add(index, bank.Entry(np.zeros((2, 2, 2, 2), np.uint8), np.zeros(3), np.zeros(0), confidence, True))

    add([0.9, 0.5, 0.91, 0.6, 0.92, 0.93, 0.89])
    assert held.admitted == [0, 2, 4, 5, 6]
    add([0.9, 0.901, 0.902, 0.903, 0.904, 0.905, 0.906])
    assert len(held.admitted) == 7
    monkeypatch.setattr(bank, "BANK_VOXELS", 80)
    add([0.9] * 15)
    assert list(held.entries) == list(range(5, 15))


def test_labelling_takes_its_share_of_the_work_and_every_scan_has_its_turn(parts):
    rota = parts["pseudo_labels"].rota
    turns = [index for number in range(200) for index in rota.due(step(number, progress=number))]
    assert len(turns) == pytest.approx(200 * 0.7 * parts["batch_size"] * 12**3 / np.prod(SHAPE), abs=1)
    assert np.ptp(np.bincount(turns)) <= 1
    rota.restart(0.0)
    assert len([index for number in range(200) for index in rota.due(step(number))]) == 4


def test_false_foreground_in_labelled_scans_is_found(parts):
    network = Bright()
    parts["mistakes"](step(0, progress=0.5), network)
    (found,) = parts["labeled_stream::sampler"].mistakes.values()
    assert np.array_equal(found, np.argwhere(ball(SHAPE, (26, 12, 12), 2))) and network.training


def test_a_class_that_a_label_lacks_may_be_absent_and_lesions_may_differ_more_than_organs():
    labeled = SimpleNamespace(volumes=np.array([[100, 100, 100], [100, 100, 0]]), usual_volumes=np.full(3, 100))
    least, most = plausible_volumes(labeled, one_piece=[1])
    assert least.tolist() == [40, 12.5, 0] and most.tolist() == [375, 1200, 1200]


def test_batch_norm_keeps_its_statistics_after_its_share_of_the_budget(cohort, tmp_path):
    trainer = components(cohort, tmp_path, iterations=5, freeze_norms=0.4)["train::trainer"]
    trainer.run()
    counts = {int(count) for name, count in trainer.network.state_dict().items() if name.endswith("batches_tracked")}
    assert counts == {2}


@given(st.integers(0, 1000))
def test_the_loss_is_cross_entropy_less_the_logarithm_of_each_classs_dice_over_the_batch(seed):
    generator = torch.Generator().manual_seed(seed)
    logits = torch.randn(2, 4, 5, 6, 4, generator=generator)
    label = torch.randint(3, (2, 1, 5, 6, 4), generator=generator, dtype=torch.uint8)  # the last class is absent
    region = torch.rand(label.shape, generator=generator) < 0.6
    inside, truth = logits.movedim(1, -1)[region[:, 0]], label[region].long()
    expected = nn.functional.cross_entropy(inside, truth)
    for index in (1, 2):
        p, count = inside.softmax(1)[:, index], (truth == index).sum()
        expected -= count / (count + 10) * (2 * p[truth == index].sum() / (p.sum() + count)).log() / 3
    found, nothing = LogDiceCrossEntropy(scheme(4))(logits, label, [region, region & False], groups=2)
    assert float(found) == pytest.approx(float(expected) / 2, rel=1e-3) and nothing == 0


@given(st.tuples(*[st.integers(3, 40)] * 3), st.sampled_from([600, 2**21]))
def test_large_windows_cover_any_scan_within_their_limit(shape, limit):
    image, seen = torch.randn(1, 1, *shape, generator=torch.Generator().manual_seed(0)), []

    def network(window):
        seen.append(window.shape[2:])
        return torch.cat([window, -window], 1)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sliding_windows, "LARGEST_WINDOW", limit)
        found = SlidingWindows(scheme(), [8, 8, 8], [4, 4, 4], 2, network_strides=[[2, 2, 1]] * 2)(image, network)
    assert all(np.prod(size) <= limit and size[0] % 4 == size[1] % 4 == 0 for size in seen)
    assert limit == 600 or len(seen) == 1
    torch.testing.assert_close(found, network(image).softmax(1))


def test_a_prediction_is_averaged_with_that_of_the_mirror_image():
    ramp = torch.linspace(-1, 1, 8).view(1, 1, 1, 8, 1).expand(1, 1, 8, 8, 8)
    inferer = SlidingWindows(scheme(), [8, 8, 8], [8, 8, 8], 2, mirror_axes=[1])
    found = inferer(torch.zeros(1, 1, 8, 8, 8), lambda _: torch.cat([ramp, -ramp], 1))
    torch.testing.assert_close(found, torch.full_like(found, 0.5))


def test_a_sure_piece_stays_however_small_and_a_doubtful_one_goes():
    large, small, doubtful = (ball(SHAPE, (x, 12, 12), radius) for x, radius in ((6, 4), (16, 1), (26, 3)))
    label = (large | small | doubtful).astype(np.uint8)
    certainty = np.where(doubtful, 0.7, 0.99)
    assert np.array_equal(PieceRule(sure_pieces=[1])(label, certainty), large | small)
    assert np.array_equal(PieceRule(sure_pieces=[1])(label, np.full(SHAPE, 0.7)), label)
    assert np.array_equal(PieceRule(one_piece=[1])(label, certainty), large)


def test_an_organ_in_its_usual_place_beats_a_larger_look_alike_but_not_a_far_larger_piece():
    usual, larger = ball(SHAPE, (6, 12, 12), 3), ball(SHAPE, (24, 12, 12), 5)
    speck = ball(SHAPE, (6, 12, 12), 1)
    rule = PieceRule(one_piece=[1], places={1: np.array([0.2, 0.5, 0.5])})
    certainty = np.ones(SHAPE)
    label = (usual | larger).astype(np.uint8)
    assert np.array_equal(rule(label, certainty), usual)
    assert np.array_equal(rule((speck | larger).astype(np.uint8), certainty), larger)
    box = np.s_[2:31, 5:20, 5:20]
    assert np.array_equal(rule(label[box], certainty[box], (box, SHAPE)), usual[box])


def test_a_stored_model_knows_its_organs_place(tmp_path):
    data = write_folder(tmp_path / "data", 4, 0, lambda seed: organ(seed, decoy=False), affine=EYE)
    run = train(data, tmp_path / "run", iterations=80, batch_size=2, mirror_axes=[], turn_plane=[])
    image, label = organ(0, radius=3, decoy=False)
    look_alike = ball(SHAPE, (25, 12, 12), 4)
    scan = save(tmp_path / "new.nii", image + 5 * look_alike.astype(np.float32), EYE)
    by_place = load(*predict(run, scan, tmp_path / "place"))[0]
    by_size = load(*predict(run, scan, tmp_path / "size", usual_places=[]))[0]
    assert by_place[label > 0].mean() > 0.7 and not by_place[look_alike].any()
    assert by_size[look_alike].mean() > 0.7 and not by_size[label > 0].any()


def test_unsure_voxels_are_left_out_but_never_most_of_a_class():
    guess = np.array([0, 0, 0, 1, 1, 1, 2, 2, 2])
    certainty = np.array([0.6, 0.7, 0.99, 0.6, 0.95, 0.99, 0.5, 0.6, 0.7])
    assert np.flatnonzero(unsure(guess, certainty, 0.9)).tolist() == [0, 1, 3, 6]


def test_where_the_teachers_differ_the_ensemble_decides(parts):
    parts["teachers"].networks = nn.ModuleList([Bright(), Bright(99.0)])
    draw(parts, 0)
    label, left_out = parts["pseudo_labels"].bank.crop_label(0, None, np.zeros(3, int), np.array(SHAPE))
    assert not label.any() and not left_out.any()


@pytest.mark.parametrize("step", [1, 3], ids=["whole labels", "slices"])
def test_a_lesions_further_piece_is_learnt_neither_as_lesion_nor_as_background(tmp_path, step):
    def make(seed):
        image, label = organ(seed)
        return image, label * (np.arange(SHAPE[2]) % step == 0)

    data = write_folder(tmp_path / "data", 4, 4, make, affine=EYE)
    parts = components(data, tmp_path / "run", patch_size=[12, 12, 12], one_piece=[], sure_pieces=[1])
    parts["teachers"].networks = nn.ModuleList([Bright(), Bright()])
    draw(parts, 0)
    label, left_out = parts["pseudo_labels"].bank.crop_label(0, None, np.zeros(3, int), np.array(SHAPE))
    assert np.array_equal(left_out, ball(SHAPE, (26, 12, 12), 2))
    assert np.array_equal(label & ~left_out, organ(4)[1])


class Hesitant(Bright):
    """Sure of what is bright, and three to one for the voxels beside it."""

    def forward(self, images):
        bright = (images > 0.5 * images.amax()).float()
        rim = torch.max_pool3d(bright, 3, 1, 1) - bright
        return torch.cat([torch.zeros_like(bright), 10 * bright + np.log(3) * rim - 10 * (1 - bright - rim)], 1)


@pytest.mark.parametrize(("whole_labels", "rim"), [(4, 1), (1, 1), (0, 0)])
def test_teachers_that_know_only_slices_need_better_odds_for_foreground(tmp_path, whole_labels, rim):
    def make(seed):
        image, label = organ(seed, decoy=False)
        return image, label if seed < whole_labels else label * (np.arange(SHAPE[2]) % 3 == 0)

    parts = components(write_folder(tmp_path / "data", 4, 1, make, affine=EYE), tmp_path / "run", patch_size=[12] * 3)
    parts["teachers"].networks = nn.ModuleList([Hesitant(), Hesitant()])
    draw(parts, 0)
    label, _ = parts["pseudo_labels"].bank.crop_label(0, None, np.zeros(3, int), np.array(SHAPE))
    assert np.array_equal(label, ndimage.maximum_filter(organ(4)[1], 1 + 2 * rim))


def test_half_of_the_steps_keep_their_crops_whole(parts):
    whole = 0
    for index in range(100):
        labeled, pseudo = draw(parts, index)
        batch = parts["mixer"](labeled_batch(labeled), pseudo.batch, 0, np.random.default_rng([1, index]))
        first, second = batch.halves()
        whole += bool((first.source == REAL).all() and (second.source == PSEUDO).all())
    assert 35 < whole < 65


def test_a_second_lesion_is_predicted_although_every_label_has_one(tmp_path):
    def lesions(seed, centres=None):
        rng = np.random.default_rng(seed)
        label = np.any([ball((20,) * 3, centre, 3) for centre in centres or [rng.integers(4, 16, 3)]], 0)
        return (100 + 60 * label + rng.normal(0, 5, label.shape)).astype(np.float32), label.astype(np.uint8)

    data = write_folder(tmp_path / "data", 4, 2, lesions, affine=EYE)
    run = train(data, tmp_path / "run", iterations=80, batch_size=2, plausible_only=True)
    image, label = lesions(9, [(5, 5, 6), (14, 14, 13)])
    (written,) = predict(run, save(tmp_path / "new.nii", image, EYE), tmp_path / "out")
    found = load(written)[0]
    assert found[:10][label[:10] > 0].mean() > 0.7 and found[10:][label[10:] > 0].mean() > 0.7


def test_a_hot_lesion_stays_brighter_than_the_liver_and_bone_than_soft_tissue():
    liver, lesion = ball((64,) * 3, 32, 20), ball((64,) * 3, 32, 3)
    pet = 0.5 + 2 * liver + 9.5 * lesion + np.random.default_rng(0).normal(0, 0.25, liver.shape)
    found = Normaliser.of(pet, WHOLE, "robust", None, clip=False)(pet)
    assert found[lesion].min() > found[~lesion].max() + 1
    units = np.array([-32768, -1000, -700, -160, 40, 240, 400, 1500]).reshape(2, 2, 2)
    found = Normaliser.of(units, WHOLE, "ct", [-160, 240], clip=False)(units).ravel()
    assert (np.diff(found) > 0.3).all() and found[3:6].tolist() == [-2, 0, 2] and found[0] == -5


def test_a_blank_border_is_left_out_but_for_a_margin(tmp_path):
    def padded(seed):
        return [np.pad(array, [(20, 0), (0, 0), (0, 0)], constant_values=array.min()) for array in organ(seed)]

    parts = components(write_folder(tmp_path / "data", 2, 0, padded, affine=EYE), tmp_path / "run")
    image, label = parts["train::dataset"][0]
    assert image.shape[1:] == (36, 24, 24) and np.array_equal(label[4:], organ(0)[1])


@pytest.mark.parametrize(
    ("given", "in_training", "in_prediction"),
    [
        ({"spacing": [0.5] * 3}, True, False),  # dense windows are quick
        ({"spacing": [0.1] * 3}, True, True),  # they would be slow
        ({"spacing": [2.0] * 3}, True, True),  # one holds the scan
        ({"spacing": [0.5] * 3, "whole_scans": True}, True, True),
        ({"spacing": [0.1] * 3, "whole_scans": False}, False, False),
        ({"spacing": [0.1] * 3, "window_stride": [12] * 3}, False, False),
    ],
)
def test_a_scan_takes_one_pass_unless_dense_windows_are_quick(cohort, given, in_training, in_prediction):
    planned = plan(cohort, patch_size=[24, 24, 24], **given)
    assert (planned["whole_in_training"], planned["whole_scans"]) == (in_training, in_prediction)


def test_a_stride_asks_for_windows_from_a_model_that_would_see_whole_scans(model):
    assert model_config({"bundle_root": model})["whole_scans"]
    assert not model_config({"bundle_root": model, "window_stride": [4, 4, 4]})["whole_scans"]
