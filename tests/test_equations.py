"""Equations 1 to 17 of the DCP paper, transcribed literally in NumPy, against the method's code."""

import numpy as np
import pytest
import torch
from helpers import scheme
from hypothesis import given
from hypothesis import strategies as st

from dcpseg.scripts.method.batch import PSEUDO, REAL, Batch
from dcpseg.scripts.method.loss import DiceCrossEntropy, MaskedLoss
from dcpseg.scripts.method.masks import Box, ScatteredBoxes, Slab
from dcpseg.scripts.method.mixers import CopyPaste, DoubleCopyPaste
from dcpseg.scripts.method.paths import A, B
from dcpseg.scripts.method.teachers import Teachers

seeds = st.integers(0, 10_000)
shapes = st.lists(st.integers(3, 9), min_size=2, max_size=3).map(tuple)
paths = st.sampled_from([A, B])


def paper_inputs_and_targets(path, Ila, Ilb, Iua, Iub, ya, yb, pa, pb, Ms, M):
    if path == A:
        Ila_aug = Ila * Ms + Iua * (1 - Ms)  # 1
        Iua_aug = Iua * Ms + Ila * (1 - Ms)  # 2
        X1 = Ila_aug * M + Iub * (1 - M)  # 3
        X2 = Iua_aug * M + Ilb * (1 - M)  # 4
        lab_la = ya * Ms + pa * (1 - Ms)  # 7
        lab_ua = pa * Ms + ya * (1 - Ms)  # 8
        Y1 = lab_la * M + pb * (1 - M)  # 9
        Y2 = lab_ua * M + yb * (1 - M)  # 10
        Mask = M & Ms  # 11
    else:
        Ilb_aug = Ilb * Ms + Iub * (1 - Ms)
        Iub_aug = Iub * Ms + Ilb * (1 - Ms)
        X1 = Ila * M + Iub_aug * (1 - M)  # 5
        X2 = Iua * M + Ilb_aug * (1 - M)  # 6
        Y1 = ya * M + (pb * Ms + yb * (1 - Ms)) * (1 - M)
        Y2 = pa * M + (yb * Ms + pb * (1 - Ms)) * (1 - M)
        Mask = (1 - Ms) | M  # 12
    return X1, X2, Y1, Y2, Mask


def paper_segmentation_loss(Q, Y, region):
    P = np.exp(Q) / np.exp(Q).sum(1, keepdims=True)
    dices, surprises = [], []
    for n in range(len(Q)):
        for c in range(Q.shape[1]):
            p, y = P[n, c][region == 1], (Y[n, 0] == c)[region == 1]
            dices.append((2 * (p * y).sum() + 1e-5) / (p.sum() + y.sum() + 1e-5))
            surprises += list(-np.log(p[y]))
    return (1 - np.mean(dices) + (np.mean(surprises) if surprises else 0)) / 2


def fixed(mask):
    return lambda images, rng: torch.from_numpy(mask == 1)


def batch(images, labels, source):
    return Batch.of(torch.from_numpy(np.concatenate(images)), torch.from_numpy(np.concatenate(labels)), source)


@given(seeds, shapes, paths, st.integers(2, 4), st.integers(1, 2))
def test_inputs_targets_masks_and_loss(seed, shape, path, classes, channels):
    rng = np.random.default_rng(seed)
    images, labels = rng.normal(size=(4, 2, channels, *shape)), rng.integers(classes, size=(4, 2, 1, *shape))
    Ms, M = rng.integers(2, size=(2, *shape))
    X1, X2, Y1, Y2, Mask = paper_inputs_and_targets(path, *images, *labels, Ms, M)

    labeled, unlabeled = batch(images[:2], labels[:2], REAL), batch(images[2:], labels[2:], PSEUDO)
    mixed = DoubleCopyPaste(fixed(Ms), fixed(M))(labeled, unlabeled, path, rng)
    np.testing.assert_array_equal(mixed.image, np.concatenate([X1, X2]))
    np.testing.assert_array_equal(mixed.label, np.concatenate([Y1, Y2]))
    np.testing.assert_array_equal(mixed.source[:, 0] == REAL, [Mask, Mask, 1 - Mask, 1 - Mask])

    (Q1, Q2), alpha, L = rng.normal(size=(2, 2, classes, *shape)), rng.random(), paper_segmentation_loss
    L1 = L(Q1, Y1, Mask) + alpha * L(Q1, Y1, 1 - Mask)  # 13
    L2 = L(Q2, Y2, 1 - Mask) + alpha * L(Q2, Y2, Mask)  # 14
    loss = MaskedLoss(DiceCrossEntropy(scheme(classes)), alpha)(torch.from_numpy(np.concatenate([Q1, Q2])), mixed, 0)
    assert loss.item() == pytest.approx(L1 + L2)  # 15


@pytest.mark.parametrize("path", [A, B])
def test_moving_average(path):
    student = torch.nn.Linear(3, 2)
    teachers = Teachers(torch.nn.Linear(3, 2), None, scheme(), decay=0.9)
    before = [teacher.weight.numpy().copy() for teacher in teachers.networks]
    teachers.update(student, path, step=0)
    expected = 0.9 * before[path] + (1 - 0.9) * student.weight.detach().numpy()  # 16 and 17
    np.testing.assert_allclose(teachers.networks[path].weight, expected, atol=1e-6)
    np.testing.assert_array_equal(teachers.networks[1 - path].weight, before[1 - path])


@given(seeds, shapes)
def test_pretraining_paste_and_loss(seed, shape):
    rng = np.random.default_rng(seed)
    (a, b), (ya, yb) = rng.normal(size=(2, 2, 1, *shape)), rng.integers(2, size=(2, 2, 1, *shape))
    M, Q = rng.integers(2, size=shape), rng.normal(size=(2, 2, *shape))
    mixed = CopyPaste(fixed(M))(batch([a, b], [ya, yb], REAL), rng)
    np.testing.assert_array_equal(mixed.image, a * M + b * (1 - M))
    expected = paper_segmentation_loss(Q, ya * M + yb * (1 - M), np.ones(shape))
    assert DiceCrossEntropy(scheme()).supervised(torch.from_numpy(Q), mixed).item() == pytest.approx(expected)


@given(seeds, shapes, paths, st.sampled_from([Box, ScatteredBoxes, Slab]))
def test_each_target_voxel_comes_from_the_scan_of_its_image_voxel(seed, shape, path, mask):
    scan = torch.arange(8).view(8, 1, *[1] * len(shape)).expand(8, 1, *shape)
    labeled, unlabeled = Batch.of(scan[:4].float(), scan[:4], REAL), Batch.of(scan[4:].float(), scan[4:], PSEUDO)
    mixed = DoubleCopyPaste(Box(1 / 3), mask(2 / 3))(labeled, unlabeled, path, np.random.default_rng(seed))
    assert torch.equal(mixed.image, mixed.label.float())
    assert torch.equal(mixed.source == REAL, mixed.image < 4)
    assert not torch.equal(mixed.image[0], labeled.image[0])


def test_squared_pooled_dice_is_one_ratio_per_class():
    logits, label = torch.randn(3, 2, 5, 6), torch.randint(2, (3, 1, 5, 6))
    p, y = logits.softmax(1), torch.cat([label == 0, label == 1], 1).float()
    dice = 1 - (2 * (p * y).sum((0, 2, 3)) / (p**2 + y**2).sum((0, 2, 3))).mean()
    expected = (dice + torch.nn.functional.cross_entropy(logits, label[:, 0])) / 2
    loss = DiceCrossEntropy(scheme(), squared=True, pooled=True).supervised(logits, Batch.of(logits, label, REAL))
    assert loss.item() == pytest.approx(expected.item(), abs=1e-5)


@pytest.mark.parametrize(
    ("shape", "ratio", "box"), [((112, 112, 80), 2 / 3, (74, 74, 53)), ((96, 96), 1 / 3, (32, 32))]
)
def test_box_size(shape, ratio, box):
    hole = (~Box(ratio)(torch.empty(1, 1, *shape), np.random.default_rng(0))).nonzero()
    assert tuple((hole.amax(0) - hole.amin(0) + 1).tolist()) == box
    assert len(hole) == np.prod(box)


def test_teachers_outside_train_mode_judge_each_sample_alone_by_averaged_statistics():
    torch.manual_seed(0)
    student = torch.nn.Sequential(torch.nn.BatchNorm1d(2, momentum=1), torch.nn.Dropout(0.5))
    teachers = Teachers(student, lambda network, x: network(x), scheme(), decay=0.9, train_mode=False)
    seen, images = 3 * torch.randn(8, 2) + 5, torch.randn(4, 2)
    student(seen)
    teachers.update(student, 0, step=0)
    moved, unmoved = teachers.predict(images)
    expected = (images - 0.1 * seen.mean(0)) / (0.9 + 0.1 * seen.var(0)).sqrt()
    np.testing.assert_allclose(moved, expected.softmax(1), atol=1e-5)
    np.testing.assert_allclose(unmoved, images.softmax(1), atol=1e-5)
