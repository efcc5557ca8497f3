"""CauSSL: causality-inspired semi-supervised learning (Miao et al., 2023)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..base import Forward, Stateful
from .base import Lesson, Recipe
from .mutual import SeveralDecoders, pairwise_error, unlike_decoders

TEMPERATURE = 0.5  # of the sharpening
FIRST_SPREAD = 1e-3  # of the critic's coefficients
CRITIC_RATE = 0.02  # Adam's learning rate for them


def decoder_kernels(network: Any) -> list[Tensor]:
    """The kernels that all three decoders have alike, as matrices with a row for each output channel."""
    parameters = [*network.decode.parameters(), *network.head.parameters()]
    return [parameter.flatten(1) for parameter in parameters if parameter.ndim > 2]


class Critic(nn.Module):
    """Imitates each kernel of each decoder by a linear combination of the other decoders' kernels in that layer.

    Args:
        kernels: for each decoder, its `decoder_kernels`.
    """

    def __init__(self, kernels: Sequence[Sequence[Tensor]]) -> None:
        super().__init__()
        others = len(kernels) - 1
        self.coefficients = nn.ParameterList(
            FIRST_SPREAD * torch.randn(len(kernels), len(layer), others * len(layer)) for layer in kernels[0]
        )

    def forward(self, kernels: Sequence[Sequence[Tensor]]) -> Tensor:
        """The squared cosine of kernels and imitations: its mean over channels and layers, summed over decoders."""
        layers = []
        for coefficients, alike in zip(self.coefficients, zip(*kernels, strict=True), strict=True):
            others = torch.stack([torch.cat(alike[:own] + alike[own + 1 :]) for own in range(len(alike))]).detach()
            cosines = (F.normalize(coefficients @ others, dim=2) * F.normalize(torch.stack(alike), dim=2)).sum(2)
            layers.append(cosines.square().mean(1).sum())
        return torch.stack(layers).mean()


class CauSSL(SeveralDecoders):
    """MC-Net+'s three decoders, whose kernels are kept independent of each other. The authors call it MCCauSSL.

    Args:
        recipe: the parts that it shares with the default.
        spares: two more networks of the model's definition, which give the further decoders.
        dependence_weight: of the critic's success, in the networks' loss.
        turn: the critic takes this many steps, and then the networks take as many.
        weight: of the consistency, at the end of its ramp.
        ramp_length: the share of self-training that the ramp takes. The authors' training ends before their ramp.
    """

    def __init__(
        self,
        recipe: Recipe,
        spares: Sequence[nn.Module],
        dependence_weight: float = 3.0,
        turn: int = 60,
        weight: float = 0.1,
        ramp_length: float = 1.2,
    ) -> None:
        recipe.require_levels("caussl")
        super().__init__(recipe, unlike_decoders(recipe, spares), 1.0, weight, ramp_length)
        self.dependence_weight = dependence_weight
        self.turn = turn
        self.critic = Critic(self._kernels()).to(recipe.hardware.device).requires_grad_(False)
        self.critic_optimizer = torch.optim.Adam(self.critic.parameters(), CRITIC_RATE, maximize=True, fused=True)

    def _kernels(self) -> list[list[Tensor]]:
        return [decoder_kernels(network) for network in (self.network, *(decoder.spare for decoder in self.decoders))]

    def _train_critic(self) -> None:
        with torch.no_grad():
            kernels = [[layer.clone() for layer in decoder] for decoder in self._kernels()]
        self.critic.requires_grad_(True)
        for _ in range(self.turn):
            self.critic(kernels).backward()
            self.critic_optimizer.step()
            self.critic_optimizer.zero_grad()
        self.critic.requires_grad_(False)

    def consistency(self, lesson: Lesson, outputs: list[Tensor]) -> Tensor:
        unlabeled = [lesson.on_unlabeled(logits) for logits in outputs]
        targets = [self.labels.activate(logits.detach() / TEMPERATURE) for logits in unlabeled]
        return pairwise_error([self.labels.activate(logits) for logits in unlabeled], targets)

    def learn(self, lesson: Lesson, forward: Forward) -> tuple[Tensor, Tensor]:
        loss, logits = super().learn(lesson, forward)
        if lesson.step.pretraining:
            return loss, logits
        if lesson.step.index % self.turn == 0:
            self._train_critic()
        return loss + self.dependence_weight * lesson.logged("dependence", self.critic(self._kernels())), logits

    def shared_state(self) -> dict[str, Stateful]:
        return {"critic": self.critic, "critic_optimizer": self.critic_optimizer}
