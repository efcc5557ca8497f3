"""Convolutions whose windows do not overlap, as products of matrices.

A V-Net steps down and up with such kernels, and ends in one. In float32, oneDNN runs them at a tenth of its usual rate.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

CONVOLUTIONS = nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.ConvTranspose3d


def has_hooks(layer: nn.Module) -> bool:
    return bool(layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks or layer._backward_pre_hooks)


def is_plain(layer: Any) -> bool:
    """Whether `convolve` does all that calling `layer` would. A subclass or a hook may do more."""
    if type(layer) not in CONVOLUTIONS or "forward" in vars(layer) or has_hooks(layer):
        return False
    return layer.groups == 1 and layer.padding_mode == "zeros" and not isinstance(layer.padding, str)


def is_tiled(layer: Any) -> bool:
    """Whether the windows of a plain convolution lie side by side."""
    is_padded = any(layer.padding) or any(layer.output_padding)
    return layer.kernel_size == layer.stride and set(layer.dilation) == {1} and not is_padded


def convolve(layer: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """What a plain convolution gives with this `weight` and `bias`."""
    if is_tiled(layer) and not torch.is_autocast_enabled("cpu"):
        if layer.transposed:
            return _spread(x, weight, bias)
        is_whole = all(length % side == 0 for length, side in zip(x.shape[2:], layer.stride, strict=True))
        if is_whole and torch.is_grad_enabled():  # only the backward pass is slow
            return _gather(x, weight, bias)
    if not layer.transposed:
        return layer._conv_forward(x, weight, bias)
    transposed = F.conv_transpose3d if x.ndim == 5 else F.conv_transpose2d
    return transposed(x, weight, bias, layer.stride, layer.padding, layer.output_padding, 1, layer.dilation)


def _spread(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Each voxel becomes a tile."""
    shape, tile = x.shape[2:], weight.shape[2:]
    dims = len(shape)
    tile_bias = None if bias is None else bias.repeat(tile.numel())
    tiles = F.linear(x.movedim(1, -1), weight.movedim(1, -1).flatten(1).T, tile_bias).unflatten(-1, (*tile, -1))
    interleaved = [axis for along in range(1, dims + 1) for axis in (along, along + dims)]
    larger = [length * side for length, side in zip(shape, tile, strict=True)]
    return tiles.permute(0, *interleaved, -1).reshape(len(x), *larger, -1).movedim(-1, 1)


def _gather(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Each tile becomes a voxel."""
    shape, tile = x.shape[2:], weight.shape[2:]
    dims = len(shape)
    split = [size for length, side in zip(shape, tile, strict=True) for size in (length // side, side)]
    between, within = range(1, 2 * dims, 2), range(2, 2 * dims + 1, 2)
    tiles = x.movedim(1, -1).reshape(len(x), *split, -1).permute(0, *between, *within, -1).flatten(dims + 1)
    return F.linear(tiles, weight.movedim(1, -1).flatten(1), bias).movedim(-1, 1)


def use_fast_head(network: nn.Module) -> None:
    """Replace a `head` that sees single voxels."""
    head: Any = getattr(network, "head", None)
    if is_plain(head) and is_tiled(head) and set(head.stride) == {1} and not head.transposed and head.bias is not None:
        network.head = FastHead(head)


class FastHead(nn.Module):
    """Takes over the parameters of a convolution of single voxels. Its logits have their channels first."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.weight = layer.weight
        self.bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.flatten(1).expand(len(x), -1, -1)
        return torch.baddbmm(self.bias[:, None], weight, x.flatten(2)).unflatten(2, x.shape[2:])
