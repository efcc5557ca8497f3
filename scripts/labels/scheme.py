"""What a label means. It loads without PyTorch, as scoring asks it too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

BACKGROUND = 0  # as a value in a file, and as an index
UNDRAWN = 255  # among a partly drawn label's indices: a voxel of which nothing is known
IMPOSSIBLE = -1e4  # a logit whose probability is 0. It is finite, as a loss multiplies it by 0.
IGNORE = "ignore"  # the name of the value, segment or structure that marks such voxels in a file


def means_undrawn(name: str) -> bool:
    return name.strip().casefold() == IGNORE


@dataclass(frozen=True)
class LabelScheme:
    """A model's classes, and the ways between a label file, class indices and the network's output.

    A file holds *values*. Training and prediction work on *indices*: 0 for the background, and then the
    classes in their order. The network has one channel per index. Classes exclude each other, so the
    activation is a softmax. A drawn voxel that has no class is background. One that is not drawn has the index
    UNDRAWN, and takes no part in a loss or a score. Where a scan leaves classes undrawn, its background rules
    out only the others.

    Tensors are (sample, channel, *space), unless a method takes the channels' `axis`.

    Args:
        classes: each class's name, with its value in the files.
        merged: whether every value but 0 is taken as 1.
    """

    classes: Mapping[str, int]
    merged: bool = False

    @property
    def values(self) -> list[int]:
        """The value of each index, the background's first."""
        return [BACKGROUND, *self.classes.values()]

    @property
    def names(self) -> dict[int, str]:
        """Each class's name, by its value."""
        return {value: name for name, value in self.classes.items()}

    @property
    def channels(self) -> int:
        """How many channels the network gives."""
        return len(self.values)

    def indices(self, values: Sequence[int] | str) -> list[int]:
        """The indices of these values, 0 included, or those of "all" the classes."""
        if isinstance(values, str):
            return list(range(1, self.channels))
        return sorted(map(self.values.index, values))

    def as_trained(self, label: np.ndarray) -> np.ndarray:
        """A file's values as the model knows them, and so as its predictions are scored against them."""
        return np.minimum(label, 1) if self.merged else label

    def encode(self, label: np.ndarray, undrawn: np.ndarray | None = None) -> np.ndarray:
        """From a file's values to indices. A value that is no class becomes background."""
        label = self.as_trained(label)
        indices = np.zeros(label.shape, np.uint8)
        for index, value in enumerate(self.classes.values(), 1):
            indices[label == value] = index
        if undrawn is not None:
            indices[undrawn] = UNDRAWN
        return indices

    def drawn(self, indices: Any) -> Any:
        """Where an array or a tensor of indices is drawn."""
        return indices <= len(self.classes)

    def overlay(self, guess: np.ndarray, indices: np.ndarray, undrawn_classes: Sequence[int] = ()) -> np.ndarray:
        """A model's `guess` wherever `indices` allows it. Drawn voxels always win."""
        keeps_guess = ~self.drawn(indices)
        if undrawn_classes:
            keeps_guess |= (indices == BACKGROUND) & np.isin(guess, undrawn_classes)
        return np.where(keeps_guess, guess, indices)

    def marginal(self, logits: "Tensor", undrawn: "Tensor") -> "Tensor":
        """The logits after the probability of each `undrawn` channel has gone to its voxel's background."""
        import torch

        classes = logits[:, 1:]
        background = torch.cat([logits[:, :1], classes.masked_fill(~undrawn[:, 1:], IMPOSSIBLE)], 1)
        return torch.cat([background.logsumexp(1, keepdim=True), classes.masked_fill(undrawn[:, 1:], IMPOSSIBLE)], 1)

    def decode(self, indices: np.ndarray) -> np.ndarray:
        """From indices to values, in the smallest type that holds them."""
        return np.array(self.values, np.min_scalar_type(max(self.values)))[indices]

    def foreground(self, label: Any) -> Any:
        """Where an array or a tensor, of values or of indices, is not background."""
        return label > BACKGROUND

    def one_hot(self, indices: "Tensor", axis: int = 1) -> "Tensor":
        """From one channel of indices to a boolean channel for each index."""
        import torch

        every = torch.arange(self.channels, dtype=indices.dtype, device=indices.device)
        return indices == every.view(-1, *[1] * (indices.ndim - axis - 1))

    def activate(self, logits: "Tensor") -> "Tensor":
        """From the network's output to probabilities."""
        return logits.softmax(1)

    def log_activate(self, logits: "Tensor", axis: int = 1) -> "Tensor":
        """From the network's output to the logarithms of the probabilities."""
        return logits.log_softmax(axis)

    def decide(self, probabilities: "Tensor") -> tuple["Tensor", "Tensor"]:
        """The probability of each voxel's most likely index, and that index, as one channel each."""
        return probabilities.max(1, keepdim=True)  # on a CPU, many times faster than `argmax`

    def label_map(self, probabilities: "Tensor") -> tuple[np.ndarray, np.ndarray]:
        """For a batch of one, as arrays on the host: each voxel's most likely index, and its probability."""
        certainty, indices = self.decide(probabilities)
        return indices[0, 0].byte().cpu().numpy(), certainty[0, 0].cpu().numpy()

    def most_likely(self, probabilities: "Tensor") -> "Tensor":
        """From probabilities to one channel of indices."""
        return self.decide(probabilities)[1]

    def favours_foreground(self, probabilities: "Tensor") -> "Tensor":
        """Where the classes together are more likely than the background."""
        return probabilities[:, :1] < 0.5
