"""Prediction: sliding windows at the plan's spacing, then back to each scan's own grid."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from monai.inferers import Inferer
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm import tqdm

from ..data.cases import Case
from ..data.outputs import OutputFolder
from ..data.preprocess import Prepared, Preprocessor
from ..errors import InputError
from ..hardware import Hardware
from ..method.components import keep_largest
from ..method.ensembles import most_likely
from ..settings import Config
from .checkpoints import load
from .components import Components
from .run import RunFolder

SLAB_VALUES = 2**28  # class probabilities stitched at a time: 1 GB
CHUNK_VALUES = 2**24  # class probabilities resampled at a time


@dataclass
class Scans:
    """Cases, preprocessed on demand."""

    data: Sequence[Case]
    transform: Preprocessor

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> Prepared:
        return self.transform(self.data[index])


@dataclass
class Postprocessor:
    """From class indices to the user's label values, keeping the largest piece of the `one_piece` indices."""

    classes: dict[str, int]
    one_piece: Sequence[int]

    def __call__(self, indices: np.ndarray) -> np.ndarray:
        values = [0, *self.classes.values()]
        indices = keep_largest(indices, self.one_piece) if self.one_piece else indices
        return np.array(values, np.min_scalar_type(max(values)))[indices]


@dataclass
class Predictor:
    network: nn.Module
    model_dir: Path
    hardware: Hardware
    dataset: Scans
    inferer: Inferer
    postprocessing: Callable[[np.ndarray], np.ndarray]
    patch_size: Sequence[int]
    slice_axis: int
    output_dir: Path

    def _load_network(self) -> None:
        weights = RunFolder(Path(self.model_dir)).model
        try:
            self.network.load_state_dict(load(weights))
        except (RuntimeError, TypeError) as error:
            raise InputError(f"{weights} does not fit network_def: {str(error)[:300]}") from error
        self.hardware.adopt(self.network, len(self.patch_size)).eval()

    def run(self) -> list[Path]:
        """Write every prediction that can be made; then raise for those that could not."""
        self._load_network()
        cases = self.dataset.data
        folder, written, problems = OutputFolder(Path(self.output_dir), cases), [], list[str]()
        for index, case in enumerate(tqdm(cases, "predicting", leave=False, disable=None, unit="scan")):
            try:
                folder.check_free(case)
                prepared = self.dataset[index]
                written.append(folder.write(case, self.segment(prepared), prepared.scan))
            except InputError as error:
                problems += error.args
        print(f"Wrote {len(written)} of {len(cases)} predictions to {self.output_dir}")
        if problems:
            raise InputError(*problems)
        return written

    @torch.inference_mode()
    def segment(self, prepared: Prepared) -> np.ndarray:
        """The label map, on the scan's grid and in its axis order."""
        indices = np.zeros(prepared.grid.canonical().shape, np.uint8)
        axis = self.slice_axis if len(self.patch_size) == 2 else int(np.argmax(prepared.image.shape[1:]))
        target, image = np.moveaxis(indices[prepared.box], axis, 0), prepared.image
        length, count = image.shape[axis + 1], len(target)
        places = ((torch.arange(count) + 0.5) * length / count - 0.5).clamp(0, length - 1)
        for start, stop, offset, probabilities in self._slabs(image, axis):
            planes = torch.nonzero((places >= start) & (places < stop))[:, 0]
            for chunk in planes.split(max(1, CHUNK_VALUES // (probabilities.shape[1] * target[0].size))):
                if len(chunk):
                    target[chunk.numpy()] = _resample(probabilities, places[chunk] - offset, target.shape[1:])
            del probabilities
        return prepared.grid.from_canonical(self.postprocessing(indices))

    def _slabs(self, image: Tensor, axis: int) -> Iterator[tuple[int, int, int, Tensor]]:
        """Probabilities as (plane, class, *space) from plane `offset` on, to be used from `start` to `stop`.

        Most scans are one slab. A large one is cut along `axis`, with half a patch of context either side.
        """
        length, classes = image.shape[axis + 1], len(self.dataset.transform.classes) + 1
        context = self.patch_size[axis] // 2 + 1 if len(self.patch_size) == 3 else 1
        room = SLAB_VALUES // (classes * image[0].numel() // length)
        thickness = length if room >= length else max(room - 2 * context, context)
        thickness = math.ceil(length / math.ceil(length / thickness))
        for start in range(0, length, thickness):
            first, last = max(0, start - context), min(length, start + thickness + context)
            yield (start, start + thickness, first, self._stitch(image.narrow(axis + 1, first, last - first), axis))

    def _stitch(self, image: Tensor, axis: int) -> Tensor:
        def probabilities(windows: Tensor) -> Tensor:
            return self.hardware.forward(self.network, windows.to(self.hardware.device)).softmax(1)

        def on(device: torch.device) -> Tensor:
            if len(self.patch_size) == 2:
                return self.inferer(image.movedim(axis + 1, 0).to(device), probabilities)
            return self.inferer(image[None].to(device), probabilities)[0].movedim(axis + 1, 0)

        try:
            return on(self.hardware.device)
        except torch.OutOfMemoryError:
            pass  # leave the block first, so that the failed attempt's tensors are freed
        return on(torch.device("cpu"))


def _resample(probabilities: Tensor, places: Tensor, shape: tuple[int, ...]) -> np.ndarray:
    """The most likely class in planes of `shape`, at fractional `places` along the first axis."""
    places = places.to(probabilities.device)
    below = places.long()
    above = (below + 1).clamp(max=len(probabilities) - 1)
    planes = probabilities[below].lerp_(probabilities[above], (places - below).view(-1, 1, 1, 1))
    if planes.shape[2:] != shape:
        planes = F.interpolate(planes, shape, mode="bilinear")
    return most_likely(planes)[:, 0].to("cpu", torch.uint8).numpy()


def predict_cases(config: Config, cases: Sequence[Case]) -> list[Path]:
    return list(Components(config, cases=tuple(cases))["evaluator"].run())
