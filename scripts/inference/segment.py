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
from ..labels.pieces import FOREGROUND
from ..model.classes import moved_classes
from ..model.profile import Profile
from ..pipeline.preprocess import Prepared
from .model import Model, Postprocessor

NEGLIGIBLE = 0.01  # smaller probabilities count as none, or a large background would outweigh a small structure
SURFACE_ERROR = 0.25  # voxels: how far, on average, a surface that is drawn on a grid lies from the true one


@dataclass(frozen=True)
class Segmentation:
    """Arrays are on the scan's grid, in its axis order."""

    prepared: Prepared
    label: np.ndarray
    certainty: np.ndarray  # the probability of each voxel's most likely class
    probabilities: list[np.ndarray]  # per class, background first, if they were asked for
    voxels: np.ndarray  # per class, without the background
    expected_dice: np.ndarray  # per class: its Dice with the probabilities, less the usual error of its surface
    removed: np.ndarray  # per class: the voxels that the network gave it, and that post-processing took away


def decide(
    chunks: Iterable[Tensor], prepared: Prepared, axis: int, postprocessor: Postprocessor, keep: bool = False
) -> Segmentation:
    """From the chunks of `on_scan_grid`. With `keep`, the probabilities are kept."""
    labels = postprocessor.labels
    shape = prepared.grid.canonical().shape
    indices = torch.empty(shape, dtype=torch.uint8)
    certainty = torch.empty(shape, dtype=torch.float16)
    kept = torch.empty(labels.channels if keep else 0, *shape, dtype=torch.float16)
    mass = torch.zeros(len(labels.classes))  # the sum of each class's probabilities
    start = 0
    for planes in chunks:
        stop = start + len(planes)
        for whole, part in zip((certainty, indices), labels.decide(planes), strict=True):
            whole.movedim(axis, 0)[start:stop] = part[:, 0].to("cpu", whole.dtype)
        if keep:
            kept.movedim(axis + 1, 0)[start:stop] = planes.to("cpu", kept.dtype)
        mass += F.threshold(planes[:, 1:], NEGLIGIBLE, 0).sum((0, 2, 3)).cpu()
        start = stop

    raw = indices.numpy()
    final = postprocessor(raw, certainty.numpy())
    inside = labels.foreground(final)
    voxels = np.bincount(final[inside], minlength=labels.channels)[1:]
    overlap = np.bincount(final[inside], certainty.numpy()[inside], labels.channels)[1:]
    shared = (2 * overlap - _surface_error(final, prepared, len(labels.classes))).clip(0)
    as_stored = prepared.grid.from_canonical
    return Segmentation(
        prepared,
        label=as_stored(labels.decode(final)),
        certainty=as_stored(certainty.numpy()),
        probabilities=[as_stored(channel) for channel in kept.numpy()],
        voxels=voxels,
        expected_dice=shared / np.maximum(voxels + mass.numpy(), 1),
        removed=np.bincount(raw[raw != final], minlength=labels.channels)[1:],
    )


def _surface_error(indices: np.ndarray, prepared: Prepared, classes: int) -> np.ndarray:
    """Per class: the voxels that its surface sweeps in moving by SURFACE_ERROR.

    That distance is on the network's grid, or on the scan's if it is coarser.
    """
    steps = np.maximum([side.stop - side.start for side in prepared.box] / np.array(prepared.image.shape[1:]), 1)
    boxes = enumerate(ndimage.find_objects(indices, classes), 1)
    return SURFACE_ERROR * np.array([count_faces(indices[box] == index) @ steps if box else 0 for index, box in boxes])


class Segmenter:
    """Models may differ in spacing, patch and network. Their probabilities are averaged on the scan's grid."""

    def __init__(self, models: Sequence[Model]) -> None:
        first = models[0]
        self.models = models
        self.labels = first.preprocessor.labels
        self.classes = self.labels.classes
        for model in models[1:]:
            ours, theirs = (
                {"label values": list(p.labels.classes.values()), "geometry": p.geometry}
                for p in (first.preprocessor, model.preprocessor)
            )
            if differing := [
                f"{name} ({ours[name]} and {theirs[name]})" for name in ours if ours[name] != theirs[name]
            ]:
                raise InputError(f"{first.folder} and {model.folder} make no ensemble: they differ in {differing[0]}.")
            if moved := moved_classes(self.classes, model.preprocessor.labels.classes):
                raise InputError(f"{first.folder} and {model.folder} make no ensemble: {moved[0]!r} has two values.")
        whole = set.intersection(*(set(model.postprocessor.one_piece) for model in models))
        cleaned = set.intersection(*({*m.postprocessor.one_piece, *m.postprocessor.sure_pieces} for m in models))
        sure_pieces = sorted(cleaned - whole - {FOREGROUND})
        self.postprocessor = replace(first.postprocessor, one_piece=sorted(whole), sure_pieces=sure_pieces)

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
            check_size((self.labels.channels, *scan.shape), f"the probability maps of {case.image[0]}")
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
