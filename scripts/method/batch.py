"""Crops with their labels, and where each voxel's label came from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from ..labels.scheme import BACKGROUND
from ..pipeline.augment import Warp
from ..pipeline.stream import Draw

IGNORED, REAL, PSEUDO = range(3)
UNFINISHED = 3  # plus a labelled crop's number: its background, which may hide the classes that it does not draw


@dataclass(frozen=True)
class Batch:
    """Tensors of shape (sample, channel, *space), in 2D or 3D.

    `source` is pasted along with `image` and `label`, so after any pasting it is the paper's `Mask`.
    """

    image: Tensor
    label: Tensor  # class indices, uint8, one channel
    source: Tensor  # REAL, PSEUDO or IGNORED, uint8, one channel
    soft: Tensor | None = None  # class probabilities of the unlabelled samples, for losses that want them
    restore: Callable[[Tensor], Tensor] = lambda logits: logits  # brings predictions into line with `label`
    paste_skipped: bool = False  # such a batch does not show how the method mixes

    @classmethod
    def of(cls, image: Tensor, label: Tensor, source: int) -> Self:
        label = label.to(torch.uint8)
        return cls(image, label, torch.full_like(label, source))

    def tensors(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.image, self.label, self.source

    def halves(self) -> tuple["Batch", "Batch"]:
        first, second = zip(*(tensor.chunk(2) for tensor in self.tensors()), strict=True)
        return Batch(*first), Batch(*second)


def labeled_batch(draw: Draw) -> Batch:
    """Voxels that are not drawn are ignored. So is the background of unfinished crops, until `marginalised`."""
    assert draw.label is not None
    batch = Batch.of(draw.image, draw.label, REAL)
    if draw.crops.labels is None:
        return batch
    drawn = draw.crops.labels.drawn(batch.label)
    source = batch.source * drawn
    if draw.crops.undrawn_classes is not None:
        for sample in draw.crops.undrawn_classes.any(1).nonzero().flatten().tolist():
            # A region that is not drawn may lie within one that is.
            is_open = drawn[sample] if draw.crops.labels.regions else batch.label[sample] == BACKGROUND
            source[sample].masked_fill_(is_open, UNFINISHED + sample)
    return Batch(batch.image, batch.label * drawn, source)


def marginalised(logits: Tensor, batch: Batch, draw: Draw) -> tuple[Tensor, Batch]:
    """Logits and a batch on which any loss is the marginal one, however the crops of `draw` were pasted.

    In an unfinished crop's background, it is right to predict the background or any class that is not drawn.
    """
    crops = draw.crops
    if crops.labels is None or crops.undrawn_classes is None:
        return logits, batch
    by_source = torch.cat([crops.undrawn_classes.new_zeros(UNFINISHED, crops.labels.channels), crops.undrawn_classes])
    undrawn = by_source.to(logits.device, non_blocking=True)[batch.source[:, 0].long()].movedim(-1, 1).contiguous()
    source = batch.source.masked_fill(batch.source >= UNFINISHED, REAL)
    return crops.labels.marginal(logits, undrawn), replace(batch, source=source)


def join(first: Batch, second: Batch) -> Batch:
    image, label, source = (torch.cat(pair) for pair in zip(first.tensors(), second.tensors(), strict=True))
    return Batch(image, label, source, second.soft)


def paste(outer: Batch, inner: Batch, mask: Tensor) -> Batch:
    """`outer * mask + inner * (1 - mask)`, for images, labels and sources alike."""
    pairs = zip(outer.tensors(), inner.tensors(), strict=True)
    image, label, source = (torch.where(mask, a, b) for a, b in pairs)
    return Batch(image, label, source)


def swap(a: Batch, b: Batch, mask: Tensor) -> tuple[Batch, Batch]:
    """`a` and `b` after exchanging the region where `mask` is false."""
    return paste(a, b, mask), paste(b, a, mask)


def warped(batch: Batch, warp: Warp) -> Batch:
    """Warp crops that have no margin, with their targets. Voxels that come from outside are ignored."""
    if not warp.probability:
        return batch
    channels = batch.image.shape[1]
    smooth = batch.image if batch.soft is None else torch.cat([batch.image, batch.soft], 1)
    smooth, maps = warp(smooth, torch.cat([batch.label, batch.source], 1))
    assert maps is not None
    soft = None if batch.soft is None else smooth[:, channels:]
    return Batch(smooth[:, :channels], maps[:, :1], maps[:, 1:], soft)
