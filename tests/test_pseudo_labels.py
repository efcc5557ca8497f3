import numpy as np
import pytest
import SimpleITK as sitk
import torch
from helpers import scheme
from hypothesis import given
from hypothesis import strategies as st

from dcpseg.scripts.labels.pieces import FOREGROUND, keep_largest
from dcpseg.scripts.method.ensembles import StagedSelective
from dcpseg.scripts.method.labeler import PseudoLabeler


class Scripted(torch.nn.Module):
    def predict(self, images):
        return self.answers


def label(first, second, labeler=None, **options):
    labeler = labeler or PseudoLabeler(Scripted(), StagedSelective(), **options)
    labeler.teachers.labels = scheme(first.shape[1])
    labeler.teachers.answers = [first, second]
    batch, figures = labeler(first[:, :1], None, None, 0, 0.0, None)
    return batch.label[:, 0], figures


def two_classes(p):
    return torch.stack([1 - p, p], 1)


@given(st.integers(0, 1000), st.sampled_from([(6, 7), (4, 5, 6)]))
def test_two_classes_follow_the_paper_sample_by_sample(seed, shape):
    torch.manual_seed(seed)
    p1 = torch.rand(4, *shape)
    p2 = (p1 + torch.stack([torch.randn(shape) * spread for spread in (0.03, 0.5, 0.03, 0.5)])).clamp(0, 1)
    result, figures = label(two_classes(p1), two_classes(p2), threshold=0.1)
    for n in range(4):
        hard = (p1[n] - p2[n]).abs().mean() > 0.1
        assert torch.equal(result[n] == 1, p1[n] + p2[n] > 1 if hard else (p1[n] > 0.5) & (p2[n] > 0.5))
    assert figures["hard_share"] == 0.5
    assert figures["disagreement"].item() == pytest.approx((p1 - p2).abs().mean().item())


def test_teachers_that_differ_between_touching_classes_cut_no_seam():
    first = torch.tensor([[0.1, 0.8, 0.1], [0.1, 0.6, 0.3], [0.1, 0.1, 0.8], [0.1, 0.9, 0.0]]).T[None, :, None]
    second = torch.tensor([[0.1, 0.8, 0.1], [0.1, 0.2, 0.7], [0.1, 0.1, 0.8], [0.6, 0.4, 0.0]]).T[None, :, None]
    assert label(first, second, threshold=1.0)[0].flatten().tolist() == [1, 2, 2, 0]
    assert label(first, second, threshold=0.0)[0].flatten().tolist() == [1, 2, 2, 1]


@pytest.mark.parametrize("scale", [1e-4, 0.3])
def test_the_default_threshold_keeps_both_rules_in_use(scale):
    torch.manual_seed(0)
    labeler, shares, p = PseudoLabeler(Scripted(), StagedSelective()), [], torch.full((4, 3, 3), 0.5)
    for step in range(200):
        other = p + torch.rand(4, 1, 1) * scale * (1 - step / 300)
        shares.append(label(two_classes(p), two_classes(other), labeler)[1]["hard_share"])
    assert 0.3 < np.mean(shares[50:]) < 0.7


def test_only_the_named_classes_lose_their_smaller_pieces():
    truth = torch.tensor([[[1, 1, 0, 1, 0, 2, 2, 0, 2]]])
    probabilities = torch.nn.functional.one_hot(truth).movedim(-1, 1).float()
    assert label(probabilities, probabilities, one_piece=[1])[0].flatten().tolist() == [1, 1, 0, 0, 0, 2, 2, 0, 2]


def test_a_large_stray_of_one_class_does_not_displace_it_from_the_whole():
    values = np.array([[1, 2, 2, 0, 1, 1, 1, 1]], np.uint8)
    assert keep_largest(values, [FOREGROUND, 1, 2]).tolist() == [[1, 2, 2, 0, 0, 0, 0, 0]]


@given(st.integers(0, 1000), st.sampled_from([(12, 13), (7, 8, 9)]))
def test_the_largest_piece_is_the_one_simpleitk_finds(seed, shape):
    values = np.random.default_rng(seed).choice(3, shape, p=(0.8, 0.1, 0.1)).astype(np.uint8)
    kept = keep_largest(values, [1, 3])
    parts = sitk.GetArrayFromImage(
        sitk.ConnectedComponent(sitk.GetImageFromArray((values == 1).astype(np.uint8)), True)
    )
    assert np.count_nonzero(kept == 1) == np.bincount(parts.ravel())[1:].max()
    assert len(np.unique(parts[kept == 1])) == 1
    np.testing.assert_array_equal(kept == 2, values == 2)
