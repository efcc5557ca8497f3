"""What a label means."""

import numpy as np
import torch

from dcpseg.scripts.labels.scheme import LabelScheme

ORGANS = LabelScheme({"spleen": 300, "liver": 2})


def test_values_become_indices_in_the_classes_order_and_come_back():
    indices = ORGANS.encode(np.array([0, 2, 7, 300]))
    assert indices.tolist() == [0, 2, 0, 1]
    assert ORGANS.decode(indices).tolist() == [0, 2, 0, 300]
    assert (ORGANS.indices([2, 0]), ORGANS.indices("all")) == ([0, 2], [1, 2])


def test_merged_classes_are_one():
    assert LabelScheme({"tumour": 1}, merged=True).encode(np.array([0, 1, 4])).tolist() == [0, 1, 1]


def test_one_hot_targets_decide_for_their_own_indices():
    indices = torch.randint(3, (2, 1, 4, 5), generator=torch.Generator().manual_seed(0))
    targets = ORGANS.one_hot(indices)
    assert torch.equal(targets, torch.nn.functional.one_hot(indices[:, 0], 3).movedim(-1, 1).bool())
    probabilities = ORGANS.activate(9.0 * targets)
    assert torch.equal(ORGANS.most_likely(probabilities), indices)
    assert torch.equal(ORGANS.favours_foreground(probabilities), indices != 0)
