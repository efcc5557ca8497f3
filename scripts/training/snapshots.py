"""Slices of real training batches, kept for the report."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ignite.engine import Events
from torch import Tensor

from ..files import atomic
from ..method.batch import PSEUDO, REAL
from . import ranks
from .trainer import MethodTrainer

SAMPLES = 4  # of a batch, as many as fit across the report's page
VOXELS = 5000  # for the report's curve of intensities


class Snapshots:
    """Once in each tenth of the run, saves a batch of each kind that the method has.

    Args:
        log_dir: the folder for the files.
        slice_axis: the axis across the slices that are kept.
        spacing: the crops' spacing, so that they are drawn to scale.
    """

    def __init__(self, log_dir: Path, slice_axis: int, spacing: Sequence[float] | str) -> None:
        self.log_dir = log_dir
        self.slice_axis = slice_axis
        self._saved: dict[str, int] = {}
        self.steps = np.ones(2) if isinstance(spacing, str) else np.delete(spacing, slice_axis)

    def attach(self, trainer: MethodTrainer) -> None:
        if ranks.rank() == 0:
            trainer.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)

    def _after_step(self, trainer: MethodTrainer) -> None:
        batch = trainer.outcome.batch
        kind = trainer.outcome.kind
        schedule = trainer.schedule
        tenth = int(10 * schedule.spent / schedule.budget)
        if self._saved.get(kind) != tenth and not batch.paste_skipped:
            self._saved[kind] = tenth
            shown = np.unique(np.linspace(0, len(batch.image) - 1, SAMPLES).round().astype(int)).tolist()
            image, label, source = (self._planes(tensor[shown, 0]) for tensor in batch.tensors())
            seams = sum(np.count_nonzero(np.diff(source, axis=axis), (2, 3)) for axis in (2, 3))
            interest = (seams + 1) ** 3 * (np.count_nonzero(label, (2, 3)) + 1.0)  # of a plane: both boxes, and labels
            best = np.arange(len(shown)), interest.argmax(1)
            first_half = batch.image.chunk(2)[0][:, 0].flatten()
            arrays = {"image": image[best], "label": label[best], "steps": self.steps}
            arrays |= {"real": source[best] == REAL, "pseudo": source[best] == PSEUDO}
            arrays["voxels"] = first_half[:: (len(first_half) // VOXELS) | 1].cpu().numpy()
            with atomic(self.log_dir / f"batch-{kind}.npz") as file:
                np.savez(file, allow_pickle=False, step=schedule.iteration, **arrays)

    def _planes(self, crops: Tensor) -> np.ndarray:
        """As (sample, plane, across, up)."""
        return (crops[:, None] if crops.ndim == 3 else crops.movedim(self.slice_axis + 1, 1)).cpu().numpy()
