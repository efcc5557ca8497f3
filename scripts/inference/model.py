"""One stored model: its class probabilities on a scan's own grid, a few planes at a time."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..hardware import Hardware
from ..labels.pieces import PieceRule
from ..labels.scheme import LabelScheme
from ..model.profile import Profile
from ..model.run import RunFolder
from ..model.weights import load_weights
from ..pipeline.preprocess import Prepared, Preprocessor
from ..pipeline.sliding_windows import SlidingWindows

SLAB_VALUES = 2**28  # class probabilities stitched at a time: 1 GB
CHUNK_VALUES = 2**24  # class probabilities resampled at a time

Slab = tuple[int, int, int, Tensor]  # probabilities (class, *space) from plane `offset` on: start, stop, offset


@dataclass
class Postprocessor:
    """Applies the `PieceRule` of these class indices. `labels` turns the result into label values."""

    labels: LabelScheme
    one_piece: Sequence[int]
    sure_pieces: Sequence[int] = ()

    def __call__(self, indices: np.ndarray, certainty: np.ndarray) -> np.ndarray:
        return PieceRule(self.one_piece, self.sure_pieces)(indices, certainty)


@dataclass
class Model:
    """A stored model, with all that it needs to predict.

    Args:
        network: the network, which `load` fills with the weights.
        folder: the run or the exported bundle.
        hardware: the device and the number format.
        preprocessor: turns a scan into the network's input.
        inferer: stitches the network's windows together.
        postprocessor: cleans the label map.
        profile: what the training scans were like, which `load` reads.
    """

    network: nn.Module
    folder: Path
    hardware: Hardware
    preprocessor: Preprocessor
    inferer: SlidingWindows
    postprocessor: Postprocessor
    profile: Profile | None = None

    def load(self) -> None:
        """Reads the folder. Until then MONAI can inspect the config, wherever its `bundle_root` points."""
        run = RunFolder(Path(self.folder))
        load_weights(self.network, run.weights)
        spatial_dims = 3 if self.inferer.slice_axis is None else 2
        self.network = self.hardware.prepare(self.network, spatial_dims).eval()
        self.profile = Profile.read(run.profile)

    def planes(self, prepared: Prepared, axis: int) -> Iterator[Tensor]:
        classes = self.preprocessor.labels.channels
        return on_scan_grid(self._slabs(prepared.image, axis), prepared, axis, classes, self.hardware.device)

    def _slabs(self, image: Tensor, axis: int) -> Iterator[Slab]:
        """Most scans are one slab. A large one is cut along `axis`, with half a patch of context either side."""
        length = image.shape[axis + 1]
        classes = self.preprocessor.labels.channels
        context = self.inferer.extent[axis] // 2 + 1
        room = SLAB_VALUES // (classes * image[0].numel() // length)
        thickness = length if room >= length else max(room - 2 * context, context)
        thickness = math.ceil(length / math.ceil(length / thickness))
        for start in range(0, length, thickness):
            first = max(0, start - context)
            last = min(length, start + thickness + context)
            yield start, start + thickness, first, self._stitch(image.narrow(axis + 1, first, last - first))

    def _stitch(self, image: Tensor) -> Tensor:
        def logits(windows: Tensor) -> Tensor:
            return self.hardware.forward(self.network, windows.to(self.hardware.device))

        try:
            return self.inferer(image[None].to(self.hardware.device), logits)[0]
        except torch.OutOfMemoryError:
            pass  # leave the block first, so that the failed attempt's tensors are freed
        return self.inferer(image[None], lambda x: logits(x).cpu())[0]


def on_scan_grid(
    slabs: Iterable[Slab], prepared: Prepared, axis: int, classes: int, device: torch.device
) -> Iterator[Tensor]:
    """Probabilities (plane, class, *space) of the canonical scan along `axis`, in chunks that depend on the scan alone.

    Outside the box that the network saw, all is background.
    """
    shape = list(prepared.grid.canonical().shape)
    box = list(prepared.box)
    total = shape.pop(axis)
    span = box.pop(axis)
    length = prepared.image.shape[axis + 1]
    count = span.stop - span.start
    size = max(1, CHUNK_VALUES // (classes * math.prod(shape)))
    places = ((torch.arange(count) + 0.5) * length / count - 0.5).clamp(0, length - 1)

    def background(planes: int) -> Tensor:
        return torch.eye(classes, device=device)[0].view(1, -1, 1, 1).repeat(planes, 1, *shape)

    def runs(start: int, stop: int) -> Iterator[tuple[int, int]]:
        return itertools.pairwise(sorted({start, stop, *range(start + -start % size, stop, size)}))

    def pieces() -> Iterator[tuple[int, Tensor]]:
        yield from ((start, background(stop - start)) for start, stop in runs(0, span.start))
        for low, high, offset, slab in slabs:
            for start, stop in runs(*(span.start + int((places < end).sum()) for end in (low, high))):
                wanted = places[start - span.start : stop - span.start] - offset
                planes = _resample(slab.movedim(axis + 1, 0), wanted, [side.stop - side.start for side in box])
                planes = planes.to(device)  # the slab is on the host if the device was full
                if list(planes.shape[2:]) != shape:
                    inner = planes
                    planes = background(len(inner))
                    planes[:, :, *box] = inner
                yield start, planes
            del slab
        yield from ((start, background(stop - start)) for start, stop in runs(span.stop, total))

    for _, group in itertools.groupby(pieces(), lambda piece: piece[0] // size):
        parts = [planes for _, planes in group]
        yield parts[0] if len(parts) == 1 else torch.cat(parts)


def _resample(probabilities: Tensor, places: Tensor, shape: list[int]) -> Tensor:
    """Planes of `shape` at fractional `places` along the first axis."""
    places = places.to(probabilities.device)
    below = places.long()
    above = (below + 1).clamp(max=len(probabilities) - 1)
    planes = probabilities[below].lerp_(probabilities[above], (places - below).view(-1, 1, 1, 1))
    return planes if list(planes.shape[2:]) == shape else F.interpolate(planes, shape, mode="bilinear")
