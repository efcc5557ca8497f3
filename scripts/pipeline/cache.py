"""Preprocessed volumes on disk. They are memory-mapped for each crop, so memory does not grow with them."""

import hashlib
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from .. import __version__
from ..cohort.cases import Case
from ..cohort.survey import Record, array_digest, in_threads
from ..files import atomic
from .preprocess import Preprocessor


def with_hidden_labels(records: Sequence[Record], hidden: Sequence[Case]) -> list[Record]:
    """The records of those unlabelled cases that have a hidden label, with that label."""
    cases = {case.image: case for case in hidden}
    return [
        replace(record, case=case, label_digest=array_digest(case.read_label().canonical().data))
        for record in records
        if (case := cases.get(record.case.image))
    ]


class CachedVolumes(Dataset):
    """Items are (image, label) arrays; the label is None for a case that has none.

    A file's name is a digest of the case's voxels and of `transform`, so it is never stale, and it
    appears only when whole.

    Args:
        data: the checked cases.
        transform: turns each into the network's input.
        cache_dir: the folder for the files.
        crop_guides: cases with the labels that `transform.crop_to_label` crops unlabelled scans by.
    """

    def __init__(
        self, data: Sequence[Record], transform: Preprocessor, cache_dir: Path, crop_guides: Sequence[Case] = ()
    ) -> None:
        self.data = data
        self.transform = transform
        self.cache_dir = Path(cache_dir)
        self._guides = {case.image: case for case in crop_guides} if transform.crop_to_label else {}
        self._files = list(in_threads(self._store, data, "caching"))

    def _store(self, record: Record) -> tuple[Path, Path | None]:
        labelled = bool(record.case.label)
        if guide := self._guides.get(record.case.image):
            (record,) = with_hidden_labels([record], [guide])
        key = hashlib.sha256(f"{__version__} {record.content} {self.transform!r}".encode()).hexdigest()[:32]
        image_file = self.cache_dir / f"{key}.npy"
        label_file = self.cache_dir / f"{key}.label.npy"
        if not image_file.exists() or (labelled and not label_file.exists()):
            prepared = self.transform(record.case, with_label=labelled)
            for path, tensor in ((label_file, prepared.label), (image_file, prepared.image.half())):
                if tensor is not None:
                    with atomic(path) as file:
                        np.save(file, tensor.numpy())
        return image_file, label_file if labelled else None

    def with_partial_labels(self, labeled: "CachedVolumes") -> Self:
        """These scans, and after them those of `labeled` that are partly drawn. No file is written again."""
        partial = [index for index, record in enumerate(labeled.data) if not record.is_whole]
        joined = copy(self)
        joined.data = [*self.data, *(labeled.data[index] for index in partial)]
        joined._files = [*self._files, *(labeled._files[index] for index in partial)]
        return joined

    def undrawn_classes(self, index: int) -> list[int]:
        """The indices of the classes that this scan's label does not draw."""
        return self.transform.labels.undrawn_indices(self.data[index].undrawn_classes)

    def whole_scan(self, index: int, device: torch.device) -> tuple[Tensor, np.ndarray | None]:
        """The image as a float32 batch of one on `device`, and the label as it is cached."""
        image, label = self[index]
        return torch.tensor(image[None]).to(device).float(), label

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray | None]:
        image, label = self._files[index]
        return np.load(image, mmap_mode="r"), np.load(label, mmap_mode="r") if label else None
