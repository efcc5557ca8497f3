"""A scan's label map, from one model or the mean of several."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..cohort.cases import Case
from ..errors import InputError
from ..io.volume import check_size
from ..labels.expected_dice import expected_voxels
from ..labels.pieces import FOREGROUND
from ..model.classes import moved_classes
from ..model.profile import Profile
from ..pipeline.preprocess import Prepared
from .model import Model, Postprocessor


@dataclass(frozen=True)
class Segmentation:
    """Arrays are on the scan's grid, in its axis order."""

    prepared: Prepared
    label: np.ndarray
    indices: np.ndarray  # the label as class indices, and alone in the canonical axis order
    certainty: np.ndarray  # the probability of each voxel's most likely class
    probabilities: list[np.ndarray]  # per class, background first, if they were asked for
    voxels: np.ndarray  # per class, without the background
    expected_voxels: np.ndarray  # per class: the sum of its probabilities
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
    expected = torch.zeros(len(labels.classes))
    start = 0
    for planes in chunks:
        stop = start + len(planes)
        for whole, part in zip((certainty, indices), labels.decide(planes), strict=True):
            whole.movedim(axis, 0)[start:stop] = part[:, 0].to("cpu", whole.dtype)
        if keep:
            kept.movedim(axis + 1, 0)[start:stop] = planes.to("cpu", kept.dtype)
        expected += expected_voxels(planes.movedim(1, 0)).cpu()
        start = stop

    raw = indices.numpy()
    final = postprocessor(raw, certainty.numpy())
    inside = labels.foreground(final)
    voxels = np.bincount(final[inside], minlength=labels.channels)[1:]
    as_stored = prepared.grid.from_canonical
    return Segmentation(
        prepared,
        label=as_stored(labels.decode(final)),
        indices=final,
        certainty=as_stored(certainty.numpy()),
        probabilities=[as_stored(channel) for channel in kept.numpy()],
        voxels=voxels,
        expected_voxels=expected.numpy(),
        removed=np.bincount(raw[raw != final], minlength=labels.channels)[1:],
    )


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
        from .confidence import judge

        return judge(self, result)
