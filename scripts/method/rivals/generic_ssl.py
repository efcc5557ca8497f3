"""GenericSSL: aggregating and decoupling (Wang and Li, 2023)."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..base import Forward, Stateful, Step
from ..batch import REAL, Batch
from .base import Lesson, Recipe, Rival, idle
from .difficulty import Difficulty, weighted_loss
from .diffusion import SIGNAL, TIMES, Denoiser, noised, sampled, share_encoder

NEIGHBOUR = math.exp(-1 / 2)  # its weight beside a voxel's own, in a Gaussian of one voxel's standard deviation


def smoothed(values: Tensor) -> Tensor:
    """Under a Gaussian kernel of three voxels a side, with zeros beyond the patch."""
    for axis in range(2, values.ndim):
        inner = values.shape[axis] - 1
        total = values.clone()
        total.narrow(axis, 1, inner).add_(values.narrow(axis, 0, inner), alpha=NEIGHBOUR)
        total.narrow(axis, 0, inner).add_(values.narrow(axis, 1, inner), alpha=NEIGHBOUR)
        values = total / (1 + 2 * NEIGHBOUR)
    return values


def _decoder(network: Any) -> nn.Module:
    return nn.ModuleList([network.up, network.decode, network.head])


class GenericSSL(Rival):
    """Two decoders learn from the labels, one by denoising them. The model's decoder learns only from those two.

    Pre-training has no pseudo-labels, so there the model's decoder takes the labels, and then hands on its weights.

    Args:
        recipe: the parts that it shares with the default.
        spares: two more networks of the model's definition, for the denoiser and the decoder with class weights.
        rate: the learning rate of a step in self-training.
        peak_rate: its highest value.
        sampling_steps: the denoiser's passes for each pseudo-label.
        decay: how much of itself the model's decoder keeps when it moves towards the mean of the other two.
            That pull fades with the learning rate. Otherwise the last steps would leave only the mean, which fails.
        weight: of the loss on pseudo-labels, at the end of its ramp.
        ramp_length: the share of self-training that the ramp takes.
    """

    def __init__(
        self,
        recipe: Recipe,
        spares: Sequence[nn.Module],
        rate: Callable[[Step], float],
        peak_rate: float,
        sampling_steps: int = 10,
        decay: float = 0.99,
        weight: float = 10.0,
        ramp_length: float = 1.0,
    ) -> None:
        recipe.require_levels("generic-ssl")
        recipe.require_whole_labels("generic-ssl", "its denoiser takes the whole label as input")
        self.denoiser = Denoiser(recipe, spares[0])
        self.weighted = recipe.prepare(spares[1])
        share_encoder(recipe.network, self.weighted)
        super().__init__(recipe, [self.denoiser, self.weighted], weight, ramp_length)
        self._start_as_model(self.denoiser.spare)  # a mean of weights makes sense only if their channels correspond
        self.difficulty = Difficulty(recipe.labels.channels)
        self.signal = torch.tensor(SIGNAL, dtype=torch.float32, device=recipe.hardware.device)
        self.sampling_steps = sampling_steps
        self.decay = decay
        self.rate = rate
        self.peak_rate = peak_rate

    def _start_as_model(self, network: nn.Module) -> None:
        _decoder(network).load_state_dict(_decoder(self.network).state_dict())

    def _denoise(self, images: Tensor, noisy: Tensor, times: Tensor) -> Tensor:
        self.denoiser.times = times
        return self.run(self.denoiser, torch.cat([images, noisy], 1))

    @torch.no_grad()
    def _pseudo_labels(self, images: Tensor) -> Tensor:
        def denoise(noisy: Tensor, time: int) -> Tensor:
            return self._denoise(images, noisy, torch.full([len(images)], time, device=images.device))

        plain = self.labels.activate(self.run(self.weighted, images))
        drawn = sampled(denoise, torch.randn_like(plain), self.sampling_steps)
        return self.labels.most_likely(smoothed(F.gumbel_softmax(drawn, dim=1)) + plain)

    def learn(self, lesson: Lesson, forward: Forward) -> tuple[Tensor, Tensor]:
        labeled = lesson.on_labeled(lesson.images)
        pretraining = lesson.step.pretraining
        logits = forward(self.student, labeled if pretraining else lesson.on_unlabeled(lesson.images))
        truth = self.labels.one_hot(lesson.labeled.label)
        times = torch.randint(TIMES, [len(labeled)], device=labeled.device)
        denoised = self._denoise(labeled, noised(truth, self.signal[times]), times)
        loss = lesson.logged("denoising", lesson.supervised(denoised))
        weights = self.difficulty(self.labels.one_hot(self.labels.most_likely(denoised.detach())), truth)
        if pretraining:
            return loss + lesson.supervised(logits) + idle(_decoder(self.weighted)), logits

        on_labeled = self.run(self.weighted, labeled)
        loss = loss + lesson.logged("weighted", weighted_loss(self.labels.log_activate(on_labeled), truth, weights))
        pseudo = Batch.of(lesson.unlabeled, self._pseudo_labels(lesson.unlabeled), REAL)
        error = lesson.logged("pseudo_labeled", lesson.loss.supervised(logits, pseudo))
        return loss + self.rising_weight(lesson) * error, torch.cat([on_labeled, logits])

    def begin_self_training(self, step: Step) -> None:
        super().begin_self_training(step)
        self._start_as_model(self.weighted)

    @torch.no_grad()
    def after_update(self, step: Step) -> None:
        if not step.pretraining:
            networks = self.network, self.denoiser.spare, self.weighted
            own, first, second = ([p.detach() for p in _decoder(network).parameters()] for network in networks)
            pull = (1 - self.decay) * self.rate(step) / self.peak_rate
            torch._foreach_lerp_(own, torch._foreach_lerp(first, second, 0.5), pull)
        super().after_update(step)

    def process_state(self) -> dict[str, Stateful]:
        return super().process_state() | {"difficulty": self.difficulty}
