import pytest
import torch
from torch import nn

from dcpseg.scripts.training.optimizer import Muon, orthogonalise


@pytest.mark.parametrize("shape", [(16, 432), (64, 16)])
def test_orthogonalising_keeps_the_singular_vectors_and_levels_the_values(shape):
    matrices = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0)) * torch.logspace(-3, 3, 3).view(
        3, 1, 1
    )
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    levelled = left.mT @ orthogonalise(matrices) @ right.mT
    values = levelled.diagonal(dim1=1, dim2=2)
    assert values.min() > 0.6 and values.max() < 1.25
    torch.testing.assert_close(levelled, values.diag_embed(), atol=1e-3, rtol=0)


def test_hidden_kernels_step_as_in_pytorchs_muon_and_the_rest_as_in_adamw():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv3d(1, 8, 3), nn.Conv3d(8, 16, 3), nn.Conv3d(16, 2, 1))
    start = [parameter.detach().clone() for parameter in network.parameters()]
    copies = [
        nn.Parameter(weights.flatten(1).clone() if i == 2 else weights.clone()) for i, weights in enumerate(start)
    ]
    optimizers = [
        Muon(network, 0.01, 0.05, torch.float32),
        torch.optim.Muon(copies[2:3], 0.01, 0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(copies[:2] + copies[3:], 0.01, weight_decay=0.05),
    ]
    for _ in range(4):
        for parameter, copy in zip(network.parameters(), copies, strict=True):
            copy.grad = torch.randn_like(copy)
            parameter.grad = copy.grad.view_as(parameter).clone()
        for optimizer in optimizers:
            optimizer.step()
    for parameter, copy, before in zip(network.parameters(), copies, start, strict=True):
        assert (parameter - copy.view_as(before)).norm() < 0.05 * (parameter - before).norm()
