"""GenericSSL's denoiser, which draws a label from noise. It shares the model's encoder below the first level."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...networks.branches import encoder_names, intercepting
from .base import Recipe

TIMES = 1000
SIGNAL = np.cumprod(1 - np.linspace(1e-4, 0.02, TIMES))  # by time, the label's share of the variance (Ho et al.)
TIME_FREQUENCIES = 64
TIME_WIDTH = 512
LONGEST_PERIOD = 10000  # of the sinusoids that encode the time


def noised(one_hot: Tensor, signal: Tensor) -> Tensor:
    """The labels as -1 and 1, of which each sample keeps the share `signal` of the variance."""
    signal = signal.view(-1, *[1] * (one_hot.ndim - 1))
    return signal.sqrt() * (2.0 * one_hot - 1) + (1 - signal).sqrt() * torch.randn(one_hot.shape, device=signal.device)


def sampled(denoise: Callable[[Tensor, int], Tensor], noise: Tensor, steps: int) -> Tensor:
    """Song et al.'s deterministic sampling (DDIM), from `noise` to labels between -1 and 1."""
    times = np.linspace(0, TIMES - 1, steps).round().astype(int)[::-1].tolist()
    signals = [*SIGNAL[times].tolist(), 1.0]
    state = noise
    for time, signal, next_signal in zip(times, signals, signals[1:], strict=False):
        label = denoise(state, time).clamp(-1, 1)
        noise = (state - math.sqrt(signal) * label) / math.sqrt(1 - signal)
        state = math.sqrt(next_signal) * label + math.sqrt(1 - next_signal) * noise
    return state


def share_encoder(network: nn.Module, spare: nn.Module, first: int = 0) -> None:
    """Give `spare` the very modules of the encoder of `network`, from the level `first`."""
    for name in encoder_names(network)[first:]:
        spare.set_submodule(name, network.get_submodule(name))


class Denoiser(nn.Module):
    """Predicts the label from images with a noisy label as further channels, and from the noise's `times`.

    Args:
        recipe: has the model.
        spare: another network of the model's definition, which gives the first level and the decoder.
    """

    def __init__(self, recipe: Recipe, spare: Any) -> None:
        super().__init__()
        network = recipe.network
        name, stem = next((name, layer) for name, layer in spare.encode[0].named_modules() if hasattr(layer, "stride"))
        inputs = stem.in_channels // recipe.channels * (recipe.channels + recipe.labels.channels)
        wider = type(stem)(inputs, stem.out_channels, stem.kernel_size, stem.stride, stem.padding)
        spare.encode[0].set_submodule(name, wider)
        self.spare = recipe.prepare(spare)
        share_encoder(network, spare, first=1)

        widths = [level.shape[1] for level in recipe.probe(self._timed(network))]
        self.embed = nn.Sequential(
            nn.Linear(2 * TIME_FREQUENCIES, TIME_WIDTH), nn.SiLU(), nn.Linear(TIME_WIDTH, TIME_WIDTH), nn.SiLU()
        )
        self.shifts = nn.ModuleList(nn.Linear(TIME_WIDTH, width) for width in widths)
        self.times = torch.empty(0)  # of each sample, for the next pass
        self.to(recipe.hardware.device)

    @staticmethod
    def _timed(network: Any) -> list[nn.Module]:
        """The modules to whose output the time is added."""
        return [*network.encode[1:], network.bottom, *network.up]

    def forward(self, images: Tensor) -> Tensor:
        frequencies = LONGEST_PERIOD ** -torch.linspace(0, 1, TIME_FREQUENCIES, device=images.device)
        angles = self.times[:, None] * frequencies
        embedding = self.embed(torch.cat([angles.sin(), angles.cos()], 1))

        def shifted(place: int, features: Tensor) -> Tensor:
            shift = self.shifts[place](embedding).to(features.dtype)
            return features + shift.view(*shift.shape, *[1] * (features.ndim - 2))

        with intercepting(self._timed(self.spare), shifted):
            return self.spare(images)
