"""A copy of a network that only predicts, and so can do it with less work."""

import itertools
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .cpu_convolutions import CONVOLUTIONS, is_plain, is_tiled
from .cpu_layers import FastBatchNorm, FastSequential, folded

# Subclasses are left alone, as they may do more.
_CONVOLUTIONS_3D = nn.Conv3d, nn.ConvTranspose3d
_BATCH_NORMS = nn.BatchNorm2d, nn.BatchNorm3d, FastBatchNorm


def with_folded_norms(network: nn.Module) -> nn.Module:
    """A copy in evaluation mode, in which each batch norm is part of the convolution before it."""
    network = deepcopy(network).eval().requires_grad_(False)
    for layers in _sequences(network):
        for index, (layer, norm) in enumerate(itertools.pairwise(list(layers))):
            is_pair = type(layer) in CONVOLUTIONS and type(norm) in _BATCH_NORMS
            if is_pair and layer.groups == 1 and norm.track_running_stats and norm.affine:
                layers[index] = own = deepcopy(layer)  # the network may also use the layer elsewhere
                own.weight, own.bias = (nn.Parameter(tensor, requires_grad=False) for tensor in folded(layer, norm))
                layers[index + 1] = _rectifier(getattr(norm, "leak", None))
    return network


def _sequences(network: nn.Module) -> list[Any]:
    return [module for module in network.modules() if type(module) in (nn.Sequential, FastSequential)]


def _rectifier(leak: float | None) -> nn.Module:
    """What is left of a norm. One of `cpu_layers` may be its ReLU too."""
    if leak is None:
        return nn.Identity()
    return nn.LeakyReLU(leak, inplace=True) if leak else nn.ReLU(inplace=True)


def use_onednn(network: nn.Module) -> None:
    """Have oneDNN run the 3D convolutions of a frozen float32 network, each together with any ReLU after it.

    For a batch of one, PyTorch often picks a kernel of its own, which first copies the input 27 times.
    """
    for layers in _sequences(network):
        for index, (layer, following) in enumerate(itertools.pairwise(list(layers))):
            if _suits_onednn(layer) and type(following) is nn.ReLU:
                layers[index] = own = deepcopy(layer)  # the network may also use the layer elsewhere
                own.forward = partial(_convolve, own, "relu")
                layers[index + 1] = nn.Identity()
    for layer in filter(_suits_onednn, network.modules()):
        layer.forward = partial(_convolve, layer, "none")


def _suits_onednn(layer: Any) -> bool:
    """A step up by tiles is quicker as it is."""
    return type(layer) in _CONVOLUTIONS_3D and is_plain(layer) and not (layer.transposed and is_tiled(layer))


def _convolve(layer: Any, activation: str, x: Tensor, output_size: list[int] | None = None) -> Tensor:
    """Through the operators that `torch.compile` uses, which need no compiler."""
    inputs = x, layer.weight, layer.bias, layer.padding
    rest: Any = layer.stride, layer.dilation, layer.groups, activation, [], ""
    if not layer.transposed:
        return torch.ops.mkldnn._convolution_pointwise(*inputs, *rest)
    extra = layer._output_padding(x, output_size, layer.stride, layer.padding, layer.kernel_size, 3, layer.dilation)
    return torch.ops.mkldnn._convolution_transpose_pointwise(*inputs, extra, *rest)
