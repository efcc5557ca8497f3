"""Branches that grow from a network's levels for training only. The network itself is never changed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from monai.networks.layers import Conv, Dropout
from torch import Tensor, nn
from torch.nn import functional as F

from ..errors import InputError

LEVELS = "encode", "bottom", "up", "decode", "head"
LINEAR = {2: "bilinear", 3: "trilinear"}
UPSAMPLINGS = "transposed", "linear", "nearest"
_TRANSPOSED = nn.ConvTranspose2d, nn.ConvTranspose3d


def require_levels(network: nn.Module, method: str) -> None:
    if not all(hasattr(network, name) for name in LEVELS):
        raise InputError(
            f"{method} works inside the network, so network_def must have the parts {', '.join(LEVELS)}, as dcpseg's "
            f"VNet and UNet do. {type(network).__name__} does not. Choose another method or network."
        )


def encoder_names(network: Any) -> list[str]:
    """The names of the encoder's modules, with the levels first, from the finest."""
    levels = [f"encode.{level}" for level in range(len(network.encode))]
    steps = [f"down.{level}" for level in range(len(getattr(network, "down", ())))]
    return [*levels, "bottom", *steps]


def encoder(network: nn.Module) -> list[nn.Module]:
    return [network.get_submodule(name) for name in encoder_names(network)]


@contextmanager
def intercepting(modules: Sequence[nn.Module], change: Callable[[int, Tensor], Tensor | None]) -> Iterator[None]:
    """Within this, `change` is given each module's place in `modules` and its output, which it may replace."""

    def hook(place: int, module: nn.Module, inputs: Any, output: Tensor) -> Tensor | None:
        return change(place, output)

    with ExitStack() as hooks:
        for place, module in enumerate(modules):
            hooks.enter_context(module.register_forward_hook(partial(hook, place)))
        yield


@contextmanager
def recording(modules: Sequence[nn.Module]) -> Iterator[list[Tensor]]:
    """A list in which the modules leave their outputs."""
    outputs = [torch.empty(0)] * len(modules)
    with intercepting(modules, outputs.__setitem__):
        yield outputs


class Branched(nn.Module):
    """A network and its branches, as one student. Running it runs the network."""

    def __init__(self, network: nn.Module, branches: Sequence[nn.Module]) -> None:
        super().__init__()
        self.network = network
        self.branches = nn.ModuleList(branches)

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images)


class Decoder(nn.Module):
    """A further decoder for another network's encoder.

    Args:
        spare: a network of the same definition. Its own encoder is thrown away.
        without: the levels whose skip connections carry nothing.
    """

    def __init__(self, spare: nn.Module, without: Sequence[int] = ()) -> None:
        super().__init__()
        self.spare = spare
        self.without = without
        self.encoded: list[Tensor] = []  # the outputs of the other network's `encoder`, for the next pass
        for name in encoder_names(spare):
            spare.set_submodule(name, nn.Identity())

    def forward(self, images: Tensor) -> Tensor:
        with intercepting(encoder(self.spare), self._stand_in):
            logits = self.spare(images)
        self.encoded = []
        return logits

    def _stand_in(self, place: int, output: Tensor) -> Tensor:
        return torch.zeros_like(self.encoded[place]) if place in self.without else self.encoded[place]


class SideHead(nn.Module):
    """Reads values of each voxel of the patch from one level's features.

    Args:
        width: the level's channels.
        start: each output channel's value before training.
        patch_size: the size to which the output is enlarged.
        gain: as the V-Net's `head_gain`.
        dropout: of the features' channels.
    """

    def __init__(self, width: int, start: Tensor, patch_size: Sequence[int], gain: float, dropout: float = 0.0) -> None:
        super().__init__()
        self.patch_size = tuple(patch_size)
        self.gain = gain
        self.dropout = Dropout["dropout", len(patch_size)](dropout)
        self.convolution = Conv["conv", len(patch_size)](width, len(start), 1)
        with torch.no_grad():
            self.convolution.weight /= gain
            self.convolution.bias.copy_(start / gain)

    def forward(self, features: Tensor) -> Tensor:
        values = self.convolution(self.dropout(features)).float().contiguous() * self.gain
        if values.shape[2:] == self.patch_size:
            return values
        return F.interpolate(values, self.patch_size, mode=LINEAR[len(self.patch_size)])


def other_upsamplings(network: Any) -> list[str]:
    """The two of `UPSAMPLINGS` that `network` does not use."""
    own = "transposed" if any(isinstance(layer, _TRANSPOSED) for layer in network.up.modules()) else "linear"
    return [kind for kind in UPSAMPLINGS if kind != own]


def with_upsampling(network: Any, kind: str, shapes: Sequence[torch.Size]) -> nn.Module:
    """`network`, with another `kind` of upsampling. `shapes` are those of the outputs of its steps `up`."""
    for level, (step, shape) in enumerate(zip(network.up, shapes, strict=True)):
        layers = step if isinstance(step, nn.Sequential) else [step]
        network.up[level] = nn.Sequential(*(new for layer in layers for new in _upsampling(layer, kind, shape)))
    return network


def _upsampling(layer: nn.Module, kind: str, shape: torch.Size) -> list[nn.Module]:
    dims = len(shape) - 2
    mode = LINEAR[dims] if kind == "linear" else "nearest"
    if isinstance(layer, _TRANSPOSED):
        kernel = [3 if stride > 1 else 1 for stride in layer.stride]
        padding = [side // 2 for side in kernel]
        convolution = Conv["conv", dims](layer.in_channels, layer.out_channels, kernel, padding=padding)
        return [nn.Upsample(scale_factor=tuple(map(float, layer.stride)), mode=mode), convolution]
    if isinstance(layer, nn.Upsample) and kind == "transposed":
        return [Conv["convtrans", dims](shape[1], shape[1], 2, 2)]
    if isinstance(layer, nn.Upsample):
        return [nn.Upsample(scale_factor=layer.scale_factor, mode=mode)]
    return [layer]
