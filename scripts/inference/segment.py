"""A scan's label map, from one model or the mean of several."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from ..cohort.cases import Case
from ..errors import InputError
from ..io.volume import check_size
from ..labels.pieces import FOREGROUND, box_around
from ..model.classes import moved_classes
from ..model.profile import Profile
from ..pipeline.preprocess import Prepared
from .model import Model, Postprocessor
from .scan_grid import Box, Chunk, around, mean_within


@dataclass(frozen=True)
class Segmentation:
    """Arrays are on the scan's grid, in its axis order."""

    prepared: Prepared
    label: np.ndarray
    indices: np.ndarray  # the label as class indices, and alone in the canonical axis order
    box: Box  # of `indices`: it holds all the foreground
    certainty: np.ndarray  # the probability of each voxel's most likely class; see `decide`
    probabilities: list[np.ndarray]  # per class, background first, if they were asked for
    voxels: np.ndarray  # per class, without the background
    removed: np.ndarray  # per class: the voxels that the network gave it, and that post-processing took away
    scan_digests: Sequence[str] = ()  # per model: of the scan's voxels, as its run would have recorded them


def decide(
    streams: Sequence[Iterable[Chunk]],
    prepared: Prepared,
    axis: int,
    postprocessor: Postprocessor,
    keep: bool = False,
    everywhere: bool = False,
) -> Segmentation:
    """From the mean of each model's chunks. With `keep`, the probabilities are kept.

    Away from the foreground, nothing is resampled and the certainty is 1, unless it is wanted `everywhere`.
    """
    labels = postprocessor.labels
    shape = prepared.grid.canonical().shape
    whole_plane = tuple(slice(0, n) for n in np.delete(shape, axis))
    indices = np.zeros(shape, np.uint8)
    certainty = torch.ones(shape, dtype=torch.float16)
    kept = torch.empty(labels.channels if keep else 0, *shape, dtype=torch.float16)
    span = slice(0, 0)
    for chunks in zip(*streams, strict=True):
        span = slice(span.stop, span.stop + len(chunks[0].planes))
        target = whole_plane if keep or everywhere else around(chunk.target() for chunk in chunks)
        if target is None:
            continue
        planes = mean_within(chunks, target)
        for whole, part in zip((certainty, torch.from_numpy(indices)), labels.decide(planes), strict=True):
            whole.movedim(axis, 0)[span, *target] = part[:, 0].to("cpu", whole.dtype)
        if keep:
            kept.movedim(axis + 1, 0)[span] = planes.to("cpu", kept.dtype)

    box = box_around(labels.foreground(indices), np.zeros(3, int)) or (slice(0, 1),) * 3
    raw = indices[box].copy()
    final = postprocessor(raw, certainty.numpy()[box], (box, shape))
    indices[box] = final
    values = labels.decode(final)
    label = np.zeros(prepared.grid.shape, values.dtype, order="F")  # as files store it
    prepared.grid.to_canonical(label)[box] = values
    as_stored = prepared.grid.from_canonical
    return Segmentation(
        prepared,
        label=label,
        indices=indices,
        box=box,
        certainty=as_stored(certainty.numpy()),
        probabilities=[as_stored(channel) for channel in kept.numpy()],
        voxels=labels.totals(np.bincount(final[labels.foreground(final)], minlength=labels.channels)[1:]),
        removed=labels.totals(np.bincount(raw[raw != final], minlength=labels.channels)[1:]),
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
                {"label values": p.labels.values[1:], "regions": p.labels.overlaps}
                | {"geometry": p.geometry, "oblique_axis": p.oblique_axis}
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
    def __call__(self, case: Case, keep_probabilities: bool = False, all_certainty: bool = False) -> Segmentation:
        """With `all_certainty`, that of the background far from any class is worked out too."""
        scan = case.read_image()
        if keep_probabilities:
            check_size((self.labels.channels, *scan.shape), f"the probability maps of {case.image[0]}")
        inputs = [model.preprocessor(case, scan=scan) for model in self.models]
        digests = [model.preprocessor.digest(case, scan) for model in self.models]
        del scan
        axis = int(np.argmax(inputs[0].image.shape[1:]))
        streams = [model.chunks(prepared, axis) for model, prepared in zip(self.models, inputs, strict=True)]
        result = decide(streams, inputs[0], axis, self.postprocessor, keep_probabilities, all_certainty)
        return replace(result, scan_digests=digests)
