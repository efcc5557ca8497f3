"""Whether Apple's GPU can be used. Its 3D operations came one by one, with releases of PyTorch and macOS."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F


@cache
def mps_is_usable() -> bool:
    return torch.backends.mps.is_available() and computes_as_the_cpu_does(torch.device("mps"))


def computes_as_the_cpu_does(device: torch.device) -> bool:
    expected = _rarer_operations(torch.device("cpu"))
    try:
        found = [tensor.cpu() for tensor in _rarer_operations(device)]
    except (RuntimeError, TypeError):  # an operation or a number format that the device lacks
        return False
    return all(torch.allclose(ours, theirs, rtol=1e-2, atol=1e-2) for ours, theirs in zip(found, expected, strict=True))


@torch.enable_grad()
def _rarer_operations(device: torch.device) -> list[Tensor]:
    """Those of a training step that a device may lack, on fixed numbers."""
    generator = torch.Generator().manual_seed(0)
    shapes = (2, 2, 4, 4, 4), (2, 2, 3, 3, 3), (2, 2, 2, 2, 2), (2, 3, 3, 3, 3)
    images, kernel, upward, grid = (torch.randn(shape, generator=generator).to(device) for shape in shapes)
    weights = [kernel.requires_grad_(), upward.requires_grad_()]
    features = F.batch_norm(F.conv3d(images, kernel, stride=2, padding=1), None, None, training=True)
    logits = F.interpolate(F.conv_transpose3d(features, upward, stride=2), 5, mode="trilinear")
    logits.log_softmax(1)[:, 0].mean().backward()
    results = [logits.detach(), *(weight.grad.clone() for weight in weights if weight.grad is not None)]
    torch.optim.AdamW(weights, fused=True).step()
    results += [F.grid_sample(images, grid, mode, align_corners=True) for mode in ("bilinear", "nearest")]
    return [*results, kernel.detach(), F.max_pool3d(images, 3, 1, 1), images.flatten().quantile(0.5)]
