"""From probabilities on a network's grid to the scan's: a few planes at a time, and only around the target."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..pipeline.preprocess import Prepared

CHUNK_VALUES = 2**22  # class probabilities resampled at a time
MAJORITY = 0.501  # a probability that no other class can beat, even after rounding

Box = tuple[slice, ...]
Slab = tuple[int, int, int, Tensor]  # probabilities (class, *space) from plane `offset` on: start, stop, offset


@dataclass(frozen=True)
class Chunk:
    """Some planes of the scan, each still at the network's resolution.

    Args:
        planes: probabilities, as (plane, class, *space).
        frame: the part of a scan's plane that each covers. Outside it, all is background.
    """

    planes: Tensor
    frame: Box

    def target(self) -> Box | None:
        """The part of a scan's plane outside which the background wins. None if it wins everywhere."""
        possible = (self.planes[:, 0].amin(0) < MAJORITY).cpu()
        box = []
        for axis, side in enumerate(self.frame):
            in_line = possible.any(1 - axis).float()
            reached = _between(in_line, 0, _places(side, len(in_line))).nonzero().flatten().tolist()
            if not reached:
                return None
            box.append(slice(side.start + reached[0], side.start + reached[-1] + 1))
        return tuple(box)

    def within(self, box: Box) -> Tensor:
        """The probabilities at the scan's resolution, in that part of its planes."""
        shared = [
            slice(max(a.start, b.start), max(min(a.stop, b.stop), a.start, b.start))
            for a, b in zip(box, self.frame, strict=True)
        ]
        planes = self.planes
        for axis in (1, 0):  # the quicker axis last, when there is more to do
            places = _places(self.frame[axis], planes.shape[axis + 2])
            planes = _between(planes, axis + 2, places[_from(self.frame[axis], shared[axis])])
        if shared == list(box):
            return planes
        whole = _background(planes, len(planes), [side.stop - side.start for side in box])
        whole[:, :, *map(_from, box, shared)] = planes
        return whole


def on_scan_grid(slabs: Iterable[Slab], prepared: Prepared, axis: int, classes: int) -> Iterator[Chunk]:
    """The canonical scan along `axis`, in chunks that depend on the scan alone."""
    shape = list(prepared.grid.canonical().shape)
    frame = list(prepared.box)
    total = shape.pop(axis)
    span = frame.pop(axis)
    size = max(1, CHUNK_VALUES // (classes * math.prod(shape)))
    places = _places(span, prepared.image.shape[axis + 1])

    def runs(start: int, stop: int) -> Iterator[tuple[int, int]]:
        return itertools.pairwise(sorted({start, stop, *range(start + -start % size, stop, size)}))

    def pieces() -> Iterator[tuple[int, Tensor]]:
        for low, high, offset, slab in slabs:
            slab = slab.movedim(axis + 1, 0)
            first, last = (span.start + int((places < end).sum()) for end in (low, high))
            before = runs(0, span.start) if low == 0 else ()
            after = runs(span.stop, total) if high >= prepared.image.shape[axis + 1] else ()
            yield from ((start, _background(slab, stop - start, slab.shape[2:])) for start, stop in before)
            for start, stop in runs(first, last):
                yield start, _between(slab, 0, places[_from(span, slice(start, stop))] - offset)
            yield from ((start, _background(slab, stop - start, slab.shape[2:])) for start, stop in after)
            del slab

    for _, group in itertools.groupby(pieces(), lambda piece: piece[0] // size):
        parts = [planes for _, planes in group]
        # A slab is on the host if the device was full.
        yield Chunk(torch.cat([part.to(parts[0].device) for part in parts]), tuple(frame))


def mean_within(chunks: Sequence[Chunk], box: Box) -> Tensor:
    """Of several models' chunks of the same planes."""
    first, *rest = (chunk.within(box) for chunk in chunks)
    return sum((other.to(first.device) for other in rest), first) / len(chunks) if rest else first


def around(boxes: Iterable[Box | None]) -> Box | None:
    """The box around all of them. None stands for an empty one."""
    sides = zip(*filter(None, boxes), strict=True)
    return tuple(slice(min(s.start for s in spans), max(s.stop for s in spans)) for spans in sides) or None


def _places(side: slice, length: int) -> Tensor:
    """Where the scan's voxels along `side` lie among the `length` of the network's that cover it."""
    count = side.stop - side.start
    return ((torch.arange(count, dtype=torch.float64) + 0.5) * length / count - 0.5).clamp(0, length - 1)


def _between(values: Tensor, axis: int, places: Tensor) -> Tensor:
    """Linear interpolation at fractional `places` along `axis`."""
    below = places.long()
    above = (below + 1).clamp(max=values.shape[axis] - 1)
    shares = (places - below).float().view(-1, *[1] * (values.ndim - axis - 1))
    lower = values.index_select(axis, below.to(values.device))
    if not shares.any():
        return lower
    return lower.lerp_(values.index_select(axis, above.to(values.device)), shares.to(values.device))


def _from(origin: slice, side: slice) -> slice:
    """`side`, counted from the start of `origin`."""
    return slice(side.start - origin.start, side.stop - origin.start)


def _background(like: Tensor, planes: int, shape: Sequence[int]) -> Tensor:
    probabilities = like.new_zeros(planes, like.shape[1], *shape)
    probabilities[:, 0] = 1
    return probabilities
