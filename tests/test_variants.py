"""Every method and variant, built from its shipped overlay, does what its paper says and the default does not."""

import itertools
import math

import numpy as np
import pytest
import torch
from helpers import components, same, scheme, train, weights
from scipy import ndimage
from test_rivals import RIVALS

from dcpseg.scripts.config.layering import shipped, training_config
from dcpseg.scripts.config.values import overlay_names
from dcpseg.scripts.jobs.compare import parse_row
from dcpseg.scripts.method.batch import IGNORED, PSEUDO, REAL, Batch
from dcpseg.scripts.method.ensembles import Votes
from dcpseg.scripts.method.paths import A, B

ROWS = [name for name in overlay_names("methods") + overlay_names("variants") if name not in ("dcp", *RIVALS)]
BRIEF = {"iterations": 24, "ema_decay": 0.5}
SIDE = 18


@pytest.fixture
def build(cohort, tmp_path):
    return lambda row, **settings: components(cohort, tmp_path, **parse_row(row), paste_share=1, **settings)


@pytest.fixture(scope="module")
def default(cohort, tmp_path_factory):
    return weights(train(cohort, tmp_path_factory.mktemp("default"), **BRIEF))


@pytest.mark.parametrize("row", [*(row for row in ROWS if row != "loose"), "box_ratio=1/2", "sse_threshold=1"])
def test_each_trains_and_ends_elsewhere_than_the_default(cohort, default, tmp_path, row):
    settings = BRIEF | {"full_network": row == "segresnet"}
    run = train(cohort, tmp_path, **parse_row(row), **settings)
    assert (run / "test" / "summary.json").exists()
    assert not same(weights(run), default)


def test_loose_ends_elsewhere_than_the_default_where_no_sample_is_hard(cohort, tmp_path):
    """In a brief run the teachers only drift apart, so the default would call every sample hard as well."""
    loose, default = (
        train(cohort, tmp_path / row, **parse_row(row), **BRIEF, sse_threshold=1) for row in ("loose", "dcp")
    )
    assert not same(weights(loose), weights(default))


def test_every_row_of_the_ablation_tables_is_a_config_of_its_own():
    for rows in shipped("tables").values():
        configs = [training_config(parse_row(row))[0] | {"variant": None} for row in rows]
        assert all(a != b for a, b in itertools.combinations(configs, 2))


def mix(built, path=A):
    """Scans 0 to 3 are labelled and 4 to 7 not; every voxel holds its scan's number."""
    scans = torch.arange(8).view(8, 1, 1, 1, 1).expand(8, 1, SIDE, SIDE, SIDE)
    labeled, unlabeled = Batch.of(scans[:4].float(), scans[:4], REAL), Batch.of(scans[4:].float(), scans[4:], PSEUDO)
    return built["mixer"](labeled, unlabeled, path, np.random.default_rng(1))


def shares(image):
    return {int(scan): count / SIDE**3 for scan, count in zip(*np.unique(image, return_counts=True), strict=True)}


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("first-paste", {0: 26 / 27, 4: 1 / 27}),
        ("second-paste", {0: 19 / 27, 6: 8 / 27}),
        ("bcp", {0: 19 / 27, 6: 8 / 27}),
        ("bcp+box_ratio=1/2", {0: 7 / 8, 6: 1 / 8}),
        ("no-paste", {0: 1}),
        ("mean-teacher", {0: 19 / 27, 2: 8 / 27}),
        ("mean-teacher+paper", {0: 1}),
        ("mixup", {0: 1}),
    ],
)
def test_what_is_pasted_into_the_first_sample(build, row, expected):
    assert shares(mix(build(row)).image[0]) == pytest.approx(expected)
    assert shares(mix(build("dcp")).image[0]).keys() == {0, 4, 6}


def test_unmasked_weighs_by_the_second_mask_alone(build):
    batch = mix(build("unmasked"))
    assert torch.equal(batch.image, mix(build("dcp")).image)
    assert torch.equal(batch.source[0] == REAL, batch.image[0] != 6) and (batch.image[0] == 4).any()


@pytest.mark.parametrize("shape", [(54, 54), (27, 27, 27)])
def test_mask_shapes_zero_the_same_share(build, shape):
    images, rng = torch.empty(1, 1, *shape), np.random.default_rng(0)
    box, scattered, slab = (~build(row)["mask"](images, rng).numpy() for row in ("bcp", "random-mask", "contact-mask"))
    assert box.mean() == scattered.mean() == slab.mean() == pytest.approx((2 / 3) ** len(shape))
    assert ndimage.label(box)[1] == ndimage.label(slab)[1] == 1 and ndimage.label(scattered)[1] > 10
    assert slab.any(0).all() and not box.any(0).all()


def test_fg_cutmix_shuffles_tiles_in_place_and_puts_predictions_back(build):
    batch = mix(build("fg-cutmix"))
    assert len(shares(batch.image[0])) == 8
    assert torch.equal(batch.image.sort(0).values, batch.label.float())
    assert torch.equal(batch.restore(batch.image), batch.label.float())


@pytest.mark.parametrize(
    ("row", "moved"), [("dcp", [False, True]), ("concurrent", [True, True]), ("single-a", [True]), ("bcp", [True])]
)
def test_which_teachers_move_after_path_b(build, row, moved):
    built = build(row)
    built["teachers"], built["network"].head.bias.data.add_(1)
    before = [teacher.head.bias.clone() for teacher in built["teachers"].networks]
    built["teachers"].update(built["network"], B, 500)
    assert [
        not torch.equal(t.head.bias, old) for t, old in zip(built["teachers"].networks, before, strict=True)
    ] == moved


def test_path_rules(build):
    def periods(paths):
        return {len(list(run)) for _, run in itertools.groupby(map(paths, range(400)))}

    assert set(map(build("single-a")["paths"], range(50))) == {A}
    assert set(map(build("single-b")["paths"], range(50))) == {B}
    assert np.mean(list(map(build("dcp")["paths"], range(400)))) == pytest.approx(0.5, abs=0.08)
    assert periods(build("forced-switching", **{"paths::scans": 24})["paths"]) == {1, 2, 3}
    assert max(periods(build("dcp")["paths"])) > 3


def test_teacher_initialisations(build):
    stages = {row: next(iter(build(row)["schedule"])).pretraining for row in ("dcp", "random-init", "plain-init")}
    assert stages == {"dcp": True, "random-init": False, "plain-init": True}
    scans = torch.arange(4.0).view(4, 1, 1, 1, 1).expand(4, 1, 6, 6, 6)
    for row, scans_seen in (("plain-init", 1), ("dcp", 2)):
        batch = build(row)["pretrain_mixer"](Batch.of(scans, scans, REAL), np.random.default_rng(0))
        assert len(batch.image[0].unique()) == scans_seen


def two(foreground):
    p = torch.tensor(foreground).view(1, 1, 1, -1)
    return torch.cat([1 - p, p], 1)


def votes(first, second, hard=False, path=A, student=None, teachers=None, progress=0.0):
    images = torch.zeros(1, 1, 1, len(first))
    labeled, rng = Batch.of(images + 1, images, REAL), np.random.default_rng(0)
    return Votes(
        images,
        [two(first), two(second)],
        torch.tensor([hard]),
        path,
        progress,
        labeled,
        student,
        teachers,
        rng,
        scheme(),
    )


@pytest.mark.parametrize(
    ("row", "when_easy", "when_hard"),
    [
        ("dcp", [1, 0, 0], [1, 1, 0]),
        ("loose", [1, 1, 0], [1, 1, 0]),
        ("strict", [1, 0, 0], [1, 0, 0]),
        ("separate", [1, 0, 1], [1, 0, 1]),
    ],
)
def test_ensemble_rules(build, row, when_easy, when_hard):
    ensemble = build(row)["ensemble"]
    for hard, expected in ((False, when_easy), (True, when_hard)):
        assert ensemble(votes([0.9, 0.9, 0.1], [0.8, 0.4, 0.6], hard, B)).label.flatten().tolist() == expected


def test_ccm(build):
    # Agreement; a conflict that the certain teacher wins; one that the student decides; agreement without confidence.
    batch = build("ccm")["ensemble"](
        votes([0.9, 0.999, 0.9, 0.6], [0.9, 0.45, 0.3, 0.7], student=lambda x: two([0.01, 0.3, 0.05, 0.99]))
    )
    assert batch.label.flatten().tolist() == [1, 1, 0, 1]
    assert batch.source.flatten().tolist() == [PSEUDO, PSEUDO, PSEUDO, IGNORED]


@pytest.mark.parametrize("row", ["ccm", "mixup"])
def test_asking_the_student_leaves_its_statistics_alone(build, row):
    built, images = build(row), torch.randn(2, 1, 16, 16, 16) + 3
    labeler, student, asked = built["labeler"], built["network"], []
    before = {name: tensor.clone() for name, tensor in student.state_dict().items()}
    student.register_forward_hook(lambda *_: asked.append(1))
    labeler(images, Batch.of(images, images > 3, REAL), student, A, 0.5, np.random.default_rng(0))
    assert asked and student.training and same(before, student.state_dict())


def test_mixup_subtracts_the_labelled_share(build):
    seen = []

    def teachers(blend):
        seen.append(blend.mean().item())
        return [two([seen[0] + (1 - seen[0]) * p for p in (0.1, 0.9)])]  # the labelled crop is all foreground

    batch = build("mixup")["ensemble"](
        votes([0.9, 0.1], [0.9, 0.1], student=lambda x: two([1.0, 1.0]), teachers=teachers)
    )
    assert batch.label.flatten().tolist() == [0, 1] and 0 < seen[0] < 1


@pytest.mark.parametrize(
    ("row", "progress", "kept"), [("mean-teacher", 0.5, [0, 1, 2]), ("ua-mt", 0.0, [0]), ("ua-mt", 0.9, [0, 1])]
)
def test_consistency_losses(build, row, progress, kept):
    built, target, passes = build(f"{row}+plain-init", classes={"bright": 1}, one_piece=[]), [0.95, 0.7, 0.5], []
    poll = votes(target, target, teachers=lambda x: passes.append(1) or [two(target)], progress=progress)
    batch = built["mixer"](poll.labeled, built["ensemble"](poll), A, None)
    logits = torch.cat([two([0.2, 0.3, 0.4]), two([0.1, 0.1, 0.1])]).log()
    supervised = built["segmentation_loss"].supervised(logits[:1], poll.labeled)
    expected = supervised + 0.1 * math.exp(-5 * (1 - progress) ** 2) * np.mean((np.array(target)[kept] - 0.1) ** 2)
    assert built["loss"](logits, batch, progress).item() == pytest.approx(expected.item(), abs=1e-6)
    assert len(passes) == (8 if row == "ua-mt" else 0)
