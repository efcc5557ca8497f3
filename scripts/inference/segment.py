"""A scan's label map and the confidence in it, from one model or the mean of several."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from ..cohort.cases import Case
from ..cohort.measure import count_faces
from ..errors import InputError
from ..io.volume import check_size
from ..model.profile import Profile
from ..pipeline.preprocess import Prepared
from .model import Model, Postprocessor

NEGLIGIBLE = 0.01  # smaller probabilities count as none, or a large background would outweigh a small structure
SLIP = 0.25  # voxels: how far, on average, a surface that is drawn on a grid lies from the true one


@dataclass(frozen=True)
class Segmentation:
    """Arrays are on the scan's grid, in its axis order."""

    prepared: Prepared
    label: np.ndarray
    certainty: np.ndarray  # the probability of each voxel's most likely class
    probabilities: list[np.ndarray]  # per class, background first, if they were asked for
    voxels: np.ndarray  # per class, without the background
    expected_dice: np.ndarray  # per class: its Dice with the probabilities, less what a slip of its surface costs


def decide(
    chunks: Iterable[Tensor], prepared: Prepared, axis: int, postprocessor: Postprocessor, keep: bool = False
) -> Segmentation:
    """From the chunks of `on_scan_grid`. With `keep`, the probabilities are kept."""
    shape, classes = prepared.grid.canonical().shape, len(postprocessor.classes) + 1
    indices, certainty = torch.empty(shape, dtype=torch.uint8), torch.empty(shape, dtype=torch.float16)
    kept, mass, start = torch.empty(classes * keep, *shape, dtype=torch.float16), torch.zeros(classes - 1), 0
    for planes in chunks:
        for whole, part in zip((certainty, indices), planes.max(1), strict=True):
            whole.movedim(axis, 0)[start : start + len(planes)] = part.to("cpu", whole.dtype)
        if keep:
            kept.movedim(axis + 1, 0)[start : start + len(planes)] = planes.to("cpu", kept.dtype)
        mass += F.threshold(planes[:, 1:], NEGLIGIBLE, 0).sum((0, 2, 3)).cpu()
        start += len(planes)
    final = postprocessor(indices.numpy())
    inside = final > 0
    owners = final[inside]
    voxels, overlap = (np.bincount(owners, weights, classes)[1:] for weights in (None, certainty.numpy()[inside]))
    label, sureness, *maps = map(
        prepared.grid.from_canonical, (postprocessor.to_values(final), certainty.numpy(), *kept.numpy())
    )
    shared = (2 * overlap - _slipped(final, prepared, classes)).clip(0)
    return Segmentation(prepared, label, sureness, maps, voxels, shared / np.maximum(voxels + mass.numpy(), 1))


def _slipped(indices: np.ndarray, prepared: Prepared, classes: int) -> np.ndarray:
    """Per class: the voxels that its surface sweeps in moving by SLIP, on the network's grid or a coarser scan's."""
    steps = np.maximum([side.stop - side.start for side in prepared.box] / np.array(prepared.image.shape[1:]), 1)
    boxes = enumerate(ndimage.find_objects(indices, classes - 1), 1)
    return SLIP * np.array([count_faces(indices[box] == index) @ steps if box else 0 for index, box in boxes])


class Segmenter:
    """Models may differ in spacing, patch and network. Their probabilities are averaged on the scan's grid."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.models, first = models, models[0]
        self.classes = first.preprocessor.classes
        for model in models[1:]:
            ours, theirs = (
                {"label values": list(p.classes.values()), "geometry": p.geometry}
                for p in (first.preprocessor, model.preprocessor)
            )
            if differing := [
                f"{name} ({ours[name]} and {theirs[name]})" for name in ours if ours[name] != theirs[name]
            ]:
                raise InputError(f"{first.folder} and {model.folder} make no ensemble: they differ in {differing[0]}.")
        whole = set.intersection(*(set(model.postprocessor.one_piece) for model in models))
        self.postprocessor = replace(first.postprocessor, one_piece=sorted(whole))

    def load(self) -> Self:
        for model in self.models:
            model.load()
        return self

    @property
    def profile(self) -> Profile | None:
        return self.models[0].profile

    @torch.inference_mode()
    def __call__(self, case: Case, keep_probabilities: bool = False) -> Segmentation:
        scan = case.read_image()
        if keep_probabilities:
            check_size((len(self.classes) + 1, *scan.shape), f"the probability maps of {case.image[0]}")
        inputs = [model.preprocessor(case, scan=scan) for model in self.models]
        del scan
        axis = int(np.argmax(inputs[0].image.shape[1:]))
        streams = [model.planes(prepared, axis) for model, prepared in zip(self.models, inputs, strict=True)]
        means = (sum(rest, first).div_(len(streams)) for first, *rest in zip(*streams, strict=True))
        return decide(means, inputs[0], axis, self.postprocessor, keep_probabilities)

    def judge(self, result: Segmentation) -> tuple[float, list[str], bool]:
        """The confidence, from 0 to 1; reasons for doubt; and whether the scan is unlike the training scans.

        Confidence is the mean expected Dice of the classes that are predicted, or that every label had.
        """
        present = result.voxels > 0
        wanted = np.isin(list(self.classes.values()), self.profile.always if self.profile else [])
        missing = [name for name, is_missing in zip(self.classes, wanted & ~present, strict=True) if is_missing]
        flags = [f"no {name}" for name in missing] if present.any() else ["empty"]
        if unusual := self._unusual(result):
            flags.append(f"unlike the training scans in {', '.join(unusual)}")
        return float(result.expected_dice[present | wanted].mean()) if present.any() else 0.0, flags, bool(unusual)

    def _unusual(self, result: Segmentation) -> list[str]:
        """In what the scan differs from the first model's training scans."""
        grid = result.prepared.grid.canonical()
        image = result.prepared.image.numpy()
        return self.profile.unusual(image, np.array(grid.shape), grid.spacing) if self.profile else []
