"""SS-Net: smoothness and class separation (Wu et al., 2022)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...networks.branches import recording
from ..base import Forward, Stateful
from ..batch import REAL
from .base import Lesson, Recipe, Rival, idle
from .prototypes import EMBEDDING, Prototypes, by_channel, draw_voxels, features_at, perceptron

PROTOTYPES = 32  # of each class
VOXELS = 512  # drawn from each class, to stand for all of its voxels
SELECTOR_SLOPE = 0.2  # of the leaky ReLU in a selector


def roughness(probabilities: Tensor, target: Tensor) -> Tensor:
    """The Dice loss over all channels together. Each voxel's probabilities sum to 1, which leaves this."""
    return 1 - (probabilities * target).sum(1).mean()


def adversarial_roughness(predict: Callable[[Tensor], Tensor], images: Tensor, target: Tensor, size: float) -> Tensor:
    """The `roughness` under the change of root mean square `size` that one power iteration finds worst."""

    def sized(change: Tensor) -> Tensor:
        unit = F.normalize(change.flatten(1), dim=1).view(change.shape)
        return unit * (size * change[0].numel() ** 0.5)

    trial = sized(torch.rand(images.shape, device=images.device) - 0.5).requires_grad_()
    total = roughness(predict(images + trial), target) * target[:, 0].numel()  # a mean would underflow in float16
    (steepest,) = torch.autograd.grad(total, trial)
    return roughness(predict(images + sized(steepest.nan_to_num(0, 0, 0))), target)


def distance_to_prototypes(embeddings: Tensor, prototypes: Tensor, selector: nn.Module) -> Tensor:
    """For one class: the mean cosine distance, in which the selector weighs each voxel."""
    distances = 1 - F.normalize(embeddings, dim=1) @ F.normalize(prototypes, dim=1).mean(0)
    weights = selector(embeddings.detach())[:, 0].sigmoid()
    return (weights * distances).sum() / weights.sum()


class SSNet(Rival):
    """Predictions must withstand adversarial noise, and each class's voxels are drawn to its prototypes.

    Args:
        recipe: the parts that it shares with the default.
        noise: the adversarial change's root mean square. The authors' length of 10 comes to 0.01 on their patch.
        separation_weight: of the distance to the prototypes, beside the roughness.
        weight: of both, at the end of their ramp.
        ramp_length: the share of self-training that the ramp takes.
    """

    def __init__(
        self,
        recipe: Recipe,
        noise: float = 0.01,
        separation_weight: float = 0.1,
        weight: float = 1.0,
        ramp_length: float = 0.4,
    ) -> None:
        recipe.require_levels("ss-net")
        self.top = [recipe.network.decode[-1]]
        (features,) = recipe.probe(self.top)
        classes = recipe.labels.channels - 1
        self.project = perceptron(features.shape[1])
        self.predict = perceptron(EMBEDDING)
        self.selectors = [perceptron(EMBEDDING, 1, SELECTOR_SLOPE) for _ in range(classes)]
        super().__init__(
            recipe,
            [recipe.prepare(head) for head in (self.project, self.predict, *self.selectors)],
            weight,
            ramp_length,
        )
        self.prototypes = Prototypes(classes, PROTOTYPES)
        self.noise = noise
        self.separation_weight = separation_weight

    def learn(self, lesson: Lesson, forward: Forward) -> tuple[Tensor, Tensor]:
        with recording(self.top) as features:
            logits = forward(self.student, lesson.images)
        loss = lesson.supervised(logits)
        if lesson.step.pretraining:
            return loss + idle(self.student.branches), logits
        target = self.labels.activate(logits.detach())
        rough = adversarial_roughness(self._probabilities, lesson.images, target, self.noise)
        distance = self._separation(lesson, features[0], self.labels.one_hot(self.labels.most_likely(target)))
        term = lesson.logged("roughness", rough) + self.separation_weight * lesson.logged("separation", distance)
        return loss + self.rising_weight(lesson) * term, logits

    def _probabilities(self, images: Tensor) -> Tensor:
        return self.labels.activate(self.run(self.network, images))

    def _separation(self, lesson: Lesson, features: Tensor, guess: Tensor) -> Tensor:
        """The background has no prototypes. Its voxels pass through the heads only for the norms' statistics."""
        drawn = self.labels.one_hot(lesson.labeled.label) & (lesson.labeled.source == REAL)
        right = drawn & lesson.on_labeled(guess)
        groups = [draw_voxels(by_channel(masks, features), VOXELS) for masks in (right, drawn)]
        voxels, found = draw_voxels(by_channel(lesson.on_unlabeled(guess), features), VOXELS)
        groups.append((voxels + lesson.on_labeled(features)[:, 0].numel(), found))
        voxels, found = (torch.stack(parts) for parts in zip(*groups, strict=True))  # as (group, class, ...)

        projected = self.project(features_at(features, voxels))
        self._remember(projected.view(*voxels.shape, -1)[0, 1:], found[0, 1:])
        embeddings = self.predict(projected).view(*voxels.shape, -1)
        distances = [
            distance_to_prototypes(embeddings[group, index], self.prototypes.embeddings[index - 1], selector)
            * (found[group, index] & self.prototypes.known[index - 1])
            for group in (1, 2)
            for index, selector in enumerate(self.selectors, 1)
        ]
        return torch.stack(distances).sum() / self.labels.channels

    @torch.no_grad()
    def _remember(self, candidates: Tensor, found: Tensor) -> None:
        """Keep the candidates that the selector scores lowest, as the authors' code does."""
        pairs = zip(candidates, self.selectors, strict=True)
        chosen = [own[selector(own)[:, 0].topk(PROTOTYPES, largest=False).indices] for own, selector in pairs]
        self.prototypes.renew(torch.stack(chosen), found)

    def process_state(self) -> dict[str, Stateful]:
        return super().process_state() | {"prototypes": self.prototypes}
