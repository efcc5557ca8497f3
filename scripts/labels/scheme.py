"""What a label means. It loads without PyTorch, as scoring asks it too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError
from .overlaps import Combination, Overlaps, combination_of, renumber
from .regions import Regions, nearest, numbered, overlaps_of

if TYPE_CHECKING:
    from torch import Tensor

BACKGROUND = 0  # as a value in a file, and as an index
UNDRAWN = 255  # among a partly drawn label's indices: a voxel of which nothing is known
IMPOSSIBLE = -50.0  # the logarithm of a probability that is as good as 0. On a CPU, `exp` is slow where it underflows.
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

    Classes that overlap are `regions`. An index then stands for a combination of classes, such as "tumour, but not
    core", and the combinations exclude each other. `totals` leads from indices back to the classes.

    Tensors are (sample, channel, *space), unless a method takes the channels' `axis`.

    Args:
        classes: each class's name, with its value in the files. A region's is only its number.
        merged: whether every value but 0 is taken as 1.
        regions: if any classes overlap, the values that make up each class in a prediction.
    """

    classes: Mapping[str, int]
    merged: bool = False
    regions: Regions | None = None

    @cached_property
    def overlaps(self) -> dict[int, Combination]:
        """The classes that each value of a prediction stands for. Empty if there are no regions."""
        own = {name: values for name, values in (self.regions or {}).items() if name in self.classes}
        return overlaps_of(numbered(own, self.classes))

    @cached_property
    def combinations(self) -> list[Combination]:
        """The classes of each index, the background's first."""
        return [combination_of(value, self.overlaps) for value in self.values]

    @property
    def overlapping(self) -> set[int]:
        """The classes that share voxels with another."""
        return {number for members in self.combinations if len(members) > 1 for number in members}

    @property
    def values(self) -> list[int]:
        """The value of each index, the background's first."""
        distinct = {members: value for value, members in reversed(self.overlaps.items())}
        return [BACKGROUND, *(sorted(distinct.values()) or self.classes.values())]

    @property
    def names(self) -> dict[int, str]:
        """Each class's name, by its value."""
        return {value: name for name, value in self.classes.items()}

    @property
    def channels(self) -> int:
        """How many channels the network gives."""
        return len(self.values)

    def indices(self, values: Sequence[int] | str) -> list[int]:
        """For a piece rule: the indices of these classes, 0 included, or those of "all" that overlap no other."""
        if isinstance(values, str):
            values = [value for value in self.classes.values() if value not in self.overlapping]
        if shared := sorted(self.overlapping.intersection(values)):
            raise InputError(
                f"{self.names[shared[0]]!r} overlaps another class, in which removing its pieces would leave holes. "
                "Leave it out of one_piece and sure_pieces."
            )
        return sorted(self.combinations.index(combination_of(value, {})) for value in values)

    def undrawn_indices(self, undrawn: Sequence[int]) -> list[int]:
        """The indices that a label which leaves these classes undrawn shows as a simpler combination."""
        drawn = [members.difference(undrawn) for members in self.combinations]
        shown = [self.combinations[self._index_of(members)] for members in drawn]
        return [index for index, members in enumerate(self.combinations) if shown[index] < members]

    def totals(self, amounts: Sequence[Any] | np.ndarray) -> np.ndarray:
        """From an amount or a map for each index but the background's, to their sum for each class."""
        parts = list(zip(amounts, self.combinations[1:], strict=True))
        return np.array([sum(part for part, members in parts if number in members) for number in self.classes.values()])

    def _index_of(self, members: Combination) -> int:
        return nearest(members.intersection(self.classes.values()), self.combinations) or BACKGROUND

    def _simpler(self, index: int) -> list[int]:
        """The indices whose classes are some of this one's: the fullest first, and the background last."""
        simpler = (other for other, members in enumerate(self.combinations) if members < self.combinations[index])
        return sorted(simpler, key=lambda other: -len(self.combinations[other]))

    def as_predicted(self, label: np.ndarray, overlaps: Overlaps) -> np.ndarray:
        """A file's map in the values of the model's predictions. A combination that those lack takes the nearest."""
        if self.merged or not (overlaps or self.overlaps):
            return self.as_trained(label)
        found = {value: combination_of(value, overlaps) for value in np.unique(label[label > 0]).tolist()}
        return renumber(label, {value: self.values[self._index_of(members)] for value, members in found.items()})

    def as_trained(self, label: np.ndarray) -> np.ndarray:
        """A file's values as the model knows them, and so as its predictions are scored against them."""
        return np.minimum(label, 1) if self.merged else label

    def encode(self, label: np.ndarray, undrawn: np.ndarray | None = None) -> np.ndarray:
        """From the values of `as_predicted` to indices. A value that is no class becomes background."""
        label = self.as_trained(label)
        if label.dtype.kind == "u" and label.dtype.itemsize <= 2:  # a table has room for every value
            table = np.zeros(max(np.iinfo(label.dtype).max, *self.values) + 1, np.uint8)
            table[self.values] = range(self.channels)
            indices = table[label]
        else:
            indices = np.zeros(label.shape, np.uint8)
            for index, value in enumerate(self.values[1:], 1):
                indices[label == value] = index
        if undrawn is not None:
            indices[undrawn] = UNDRAWN
        return indices

    def drawn(self, indices: Any) -> Any:
        """Where an array or a tensor of indices is drawn."""
        return indices < self.channels

    def overlay(self, guess: np.ndarray, indices: np.ndarray, undrawn_classes: Sequence[int] = ()) -> np.ndarray:
        """A model's `guess` wherever `indices` allows it. Drawn voxels always win."""
        keeps_guess = ~self.drawn(indices)
        if undrawn_classes:
            shown_as = np.arange(self.channels, dtype=np.uint8)
            for index in undrawn_classes:
                shown_as[index] = next(other for other in self._simpler(index) if other not in undrawn_classes)
            keeps_guess |= shown_as[guess] == indices
        return np.where(keeps_guess, guess, indices)

    def marginal(self, logits: "Tensor", undrawn: "Tensor") -> "Tensor":
        """The logits after the probability of each `undrawn` channel has gone to the index that it is shown as.

        That is the background, unless it has classes that are drawn.
        """
        import torch

        logits = self.log_activate(logits)
        if self.overlapping:
            shares = [
                [logit.masked_fill(undrawn[:, index], IMPOSSIBLE)] for index, logit in enumerate(logits.unbind(1))
            ]
            for index in range(1, self.channels):
                left = undrawn[:, index]
                for other in self._simpler(index):
                    shares[other].append(logits[:, index].masked_fill(~left | undrawn[:, other], IMPOSSIBLE))
                    left = left & undrawn[:, other]
            return torch.stack([torch.stack(parts).logsumexp(0) for parts in shares], 1)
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
