"""One stored model: its class probabilities on a scan's own grid, a few planes at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ..hardware import Hardware
from ..labels.pieces import Frame, PieceRule
from ..labels.scheme import LabelScheme
from ..model.profile import Profile
from ..model.run import RunFolder
from ..model.weights import load_weights
from ..pipeline.preprocess import Prepared, Preprocessor
from ..pipeline.sliding_windows import SlidingWindows
from .scan_grid import Chunk, Slab, on_scan_grid

SLAB_VALUES = 2**28  # class probabilities stitched at a time: 1 GB


@dataclass
class Postprocessor:
    """Applies the `PieceRule` of these class indices. `labels` turns the result into label values.

    `usual_places` has one place for each class, or none at all.
    """

    labels: LabelScheme
    one_piece: Sequence[int]
    sure_pieces: Sequence[int] = ()
    usual_places: Sequence[Sequence[float]] = ()

    def __call__(self, indices: np.ndarray, certainty: np.ndarray, frame: Frame | None = None) -> np.ndarray:
        by_value = dict(zip(self.labels.classes.values(), self.usual_places, strict=False))
        places = {
            index: np.mean([by_value[value] for value in members], 0)
            for index, members in enumerate(self.labels.combinations)
            if members and by_value
        }
        return PieceRule(self.one_piece, self.sure_pieces, places)(indices, certainty, frame)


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
        self._frozen = self.hardware.frozen(self.hardware.prepare(self.network, spatial_dims))
        self.profile = Profile.read(run.profile)

    def chunks(self, prepared: Prepared, axis: int) -> Iterator[Chunk]:
        classes = self.preprocessor.labels.channels
        return on_scan_grid(self.slabs(prepared.image, axis), prepared, axis, classes)

    def slabs(self, image: Tensor, axis: int) -> Iterator[Slab]:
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
            return self.hardware.forward(self._frozen, windows.to(self.hardware.device))

        try:
            return self.inferer(image[None].to(self.hardware.device), logits)[0]
        except torch.OutOfMemoryError:
            pass  # leave the block first, so that the failed attempt's tensors are freed
        return self.inferer(image[None], lambda x: logits(x).cpu())[0]
