"""Teachers: exponential moving averages of the student."""

from copy import deepcopy
from functools import partial

import torch
from torch import Tensor, nn

from ..labels.scheme import LabelScheme
from ..pipeline.sliding_windows import SlidingWindows
from .base import Forward


class Teachers(nn.Module):
    """One teacher or two.

    Args:
        student: the network that they copy.
        forward: runs a network on images and returns float32 logits.
        labels: turns logits into probabilities.
        count: 1 or 2.
        decay: how much of itself a teacher keeps at each update.
        concurrent: move every teacher at each step, not only the path's.
        average_buffers: in train mode too, average the norms' running statistics as well as the parameters.
        warm_up: use a plain mean of the students so far until `decay` is the shorter memory.
        noise: standard deviation of the noise, clipped at two, added to the teachers' input.
        train_mode: predict with batch statistics and dropout, and not as the finished model will.
    """

    def __init__(
        self,
        student: nn.Module,
        forward: Forward,
        labels: LabelScheme,
        count: int = 2,
        decay: float = 0.99,
        concurrent: bool = False,
        average_buffers: bool = False,
        warm_up: bool = False,
        noise: float = 0.0,
        train_mode: bool = True,
    ) -> None:
        super().__init__()
        self.networks = nn.ModuleList(deepcopy(student).requires_grad_(False).train(train_mode) for _ in range(count))
        self.run = forward
        self.labels = labels
        self.decay = decay
        self.concurrent = concurrent
        self.average_buffers = average_buffers or not train_mode
        self.warm_up = warm_up
        self.noise = noise

    def start_from(self, student: nn.Module) -> None:
        for teacher in self.networks:
            teacher.load_state_dict(student.state_dict())

    @torch.no_grad()
    def predict(self, images: Tensor, inferer: SlidingWindows | None = None) -> list[Tensor]:
        """Each teacher's class probabilities."""
        if self.noise:
            images = images + self.noise * torch.randn_like(images).clamp_(-2, 2)
        return [self.probabilities(teacher, images, inferer) for teacher in self.networks]

    def probabilities(self, network: nn.Module, images: Tensor, inferer: SlidingWindows | None) -> Tensor:
        """Of crops, or with an `inferer` of one whole scan."""
        run = partial(self.run, network)
        return inferer(images, run) if inferer else self.labels.activate(run(images))

    @torch.no_grad()
    def update(self, student: nn.Module, path: int, step: int) -> None:
        """Equations 16 and 17: teacher 1 follows the student after path A, teacher 2 after path B."""
        decay = min(self.decay, step / (step + 1)) if self.warm_up else self.decay
        for teacher in self.networks if self.concurrent else [self.networks[path % len(self.networks)]]:
            torch._foreach_lerp_(self._averaged(teacher), self._averaged(student), 1 - decay)

    def _averaged(self, network: nn.Module) -> list[Tensor]:
        buffers = network.buffers() if self.average_buffers else ()
        return [*network.parameters(), *(buffer for buffer in buffers if buffer.is_floating_point())]
