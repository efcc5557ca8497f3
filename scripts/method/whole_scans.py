"""Pseudo-labels from whole scans.

A crop cannot show whether the organ in it is the real one, or whether its size is plausible. A whole scan can.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ..hardware import Hardware
from ..labels.expected_dice import expected_dice, expected_voxels
from ..labels.pieces import PieceRule, box_around
from ..labels.scheme import BACKGROUND
from ..pipeline.bank import Bank, Entry
from ..pipeline.sample import LabeledSampler, spread_points
from ..pipeline.sliding_windows import SlidingWindows, mirrored
from ..pipeline.stream import Draw, Stream
from .base import Stateful, Step
from .batch import IGNORED, PSEUDO, Batch, join, labeled_batch
from .labeler import PseudoLabeler
from .pseudo_labels import PseudoLabels, PseudoLabelSource
from .rota import Rota

FIRST_SCANS = 4  # labelled before the first step, so that it has some to choose from
CONTEXT = 0.2  # of a patch: how far around the first teacher's foreground the second teacher looks
ORGAN_VOLUMES = 0.4, 3.75  # times the labels' median: the least and most that is plausible
OTHER_VOLUMES = 0.125, 12.0  # the same for lesions and the like, which differ far more
# Slices are drawn through a structure, so a model that knows only them outlines too much, and its student more still.
PARTIAL_LABEL_ODDS = 4.5  # if all labels are partly drawn, the teachers' odds of the background are multiplied by this


class LabelWholeScans(PseudoLabelSource):
    """The teachers label whole scans in turn. Each step crops the admitted ones where it cropped the labelled scans.

    The path's teacher searches the scan. The other looks again around what it found, at the mirror image if one is
    safe, and the ensemble decides between them. In a scan that is partly drawn, the drawn voxels overrule both.

    Where the teachers agree but are unsure, voxels are left out of the loss, or outlines would creep outwards with
    each round. So are the further pieces of a lesion, which may be findings or look-alikes.

    Args:
        labeler: has the teachers, and applies the ensemble.
        stream: draws crops from a `Bank`.
        labeled: knows the labels' volumes.
        inferer: runs a network over a whole scan.
        hardware: makes the teachers' quick copies.
        one_piece: see `PieceRule`.
        sure_pieces: see `PieceRule`.
        places: see `PieceRule`.
        plausible_only: admit a scan only if its volumes are like those of the labels.
        sure: the probability below which an undisputed voxel is left out.
        effort: see `Rota`.
        rounds: see `Rota`.
        interval: see `Rota`.
    """

    def __init__(
        self,
        labeler: PseudoLabeler,
        stream: Stream,
        labeled: LabeledSampler,
        inferer: SlidingWindows,
        hardware: Hardware,
        one_piece: Sequence[int] = (),
        sure_pieces: Sequence[int] = (),
        places: Mapping[int, np.ndarray] | None = None,
        plausible_only: bool = True,
        sure: float = 0.0,
        effort: float = 0.7,
        rounds: int = 12,
        interval: int = 1,
    ) -> None:
        super().__init__(labeler)
        assert isinstance(stream.sampler, Bank)
        self.stream = stream
        self.bank = stream.sampler
        self.labels = self.bank.labels
        self.inferer = inferer
        self.hardware = hardware
        self.piece_rule = PieceRule(one_piece, sure_pieces, places or {})
        self.sure = sure
        self.lesions = [index for index in sure_pieces if labeled.is_single(index)]
        self.plausible_only = plausible_only
        self.background_odds = PARTIAL_LABEL_ODDS if len(labeled.drawn) == len(labeled.dataset) else 1.0
        self.rota = Rota(self.bank, effort, rounds, interval)
        self.least, self.most = plausible_volumes(labeled, one_piece)

    def __call__(self, step: Step, path: int, labeled: Draw, student: nn.Module) -> PseudoLabels:
        figures: dict[str, Tensor] = {}
        if due := list(self.rota.due(step, at_least=FIRST_SCANS if step.index == 0 else 0)):
            networks = self.labeler.teachers.networks
            teachers = [teacher if teacher.training else self.hardware.frozen(teacher) for teacher in networks]
            for index in due:
                entry, figures = self._label(index, teachers, step, path, labeled, student)
                self.bank.add(index, entry)
            figures["admitted_share"] = torch.tensor(len(self.bank.admitted) / len(self.bank.entries))
        if not self.bank.admitted:  # paste labelled crops into each other, as in pre-training
            first, second = labeled_batch(labeled).halves()
            return PseudoLabels(join(second, first), [], figures)
        draw = self.stream(step.rng, like=labeled)
        assert draw.label is not None
        label, left_out = draw.label.chunk(2, 1)
        return PseudoLabels(Batch(draw.image, label, (1 - left_out) * PSEUDO), draw.crops.names, figures)

    @torch.no_grad()
    def _label(
        self, index: int, teachers: list[nn.Module], step: Step, path: int, labeled: Draw, student: nn.Module
    ) -> tuple[Entry, dict[str, Tensor]]:
        images, drawn = self.bank.dataset.whole_scan(index, self.stream.device)
        undrawn_classes = self.bank.dataset.undrawn_classes(index)
        searcher = path % len(teachers)
        found = self._reweighed(self.labeler.teachers.probabilities(teachers[searcher], images, self.inferer))
        raw, certainty = self.labels.label_map(found)
        cleaned = self.piece_rule(raw, certainty)
        if drawn is not None:
            cleaned = self.labels.overlay(cleaned, drawn, undrawn_classes)
        mistakes = spread_points(raw != cleaned)
        margin = np.ceil(CONTEXT * self.bank.patch).astype(int)
        box = box_around(self.labels.foreground(cleaned), margin) or tuple(slice(0, n) for n in self.bank.patch)

        images = images[:, :, *box]
        probabilities = [
            found[:, :, *box] if number == searcher else self._second_look(teacher, images)
            for number, teacher in enumerate(teachers)
        ]
        batch, figures = self.labeler.vote(
            images, probabilities, labeled_batch(labeled), student, path, step.progress, step.rng, self.inferer
        )
        mean = torch.stack(probabilities).mean(0)
        guess, certainty = self.labels.label_map(mean)
        frame = box, raw.shape
        label = self.piece_rule(batch.label[0, 0].cpu().numpy(), certainty, frame)
        is_undisputed = torch.cat([self.labels.most_likely(p) == batch.label for p in probabilities]).all(0)
        left_out = (batch.source[0, 0] == IGNORED).cpu().numpy()
        left_out |= is_undisputed[0].cpu().numpy() & unsure(guess, certainty, self.sure)
        left_out |= label != self.piece_rule.main_pieces(label, self.lesions, frame)
        if drawn is not None:
            label = self.labels.overlay(label, drawn[box], undrawn_classes)
            is_open = (drawn[box] == BACKGROUND) & bool(undrawn_classes)
            left_out &= is_open | ~self.labels.drawn(drawn[box])
        volumes = np.bincount(label.ravel(), minlength=self.labels.channels)[1:]
        chances = mean[0].cpu().numpy()
        chance_of_label = np.take_along_axis(chances, label[None], 0)[0]
        entry = Entry(
            maps=np.stack([label, left_out]),
            start=np.array([side.start for side in box]),
            mistakes=mistakes,
            confidence=float(expected_dice(label, chance_of_label, expected_voxels(chances)).mean()),
            plausible=not self.plausible_only or bool(((self.least <= volumes) & (volumes <= self.most)).all()),
        )
        return entry, figures

    def _second_look(self, teacher: nn.Module, images: Tensor) -> Tensor:
        network = mirrored(partial(self.labeler.teachers.run, teacher), self.stream.reorient.mirror_axes)
        return self._reweighed(self.inferer(images, network))

    def _reweighed(self, probabilities: Tensor) -> Tensor:
        """With the background's odds multiplied, in place."""
        if self.background_odds != 1:
            probabilities[:, BACKGROUND] *= self.background_odds
            probabilities /= probabilities.sum(1, keepdim=True)
        return probabilities

    def state(self) -> dict[str, Stateful]:
        return super().state() | {"bank": self.bank, "bank_rota": self.rota}


def unsure(guess: np.ndarray, certainty: np.ndarray, sure: float) -> np.ndarray:
    """Where the probability of `guess` is below `sure`. The surer half of each class always counts as sure."""
    limits = np.full(guess.max() + 1, sure)
    for index in np.unique(guess[guess != BACKGROUND]):
        limits[index] = min(sure, np.median(certainty[guess == index]))
    return np.asarray(certainty < limits[guess])


def plausible_volumes(labeled: LabeledSampler, one_piece: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Per class, the least and most voxels.

    Whatever a label has is plausible, so a class that one of them lacks may be absent.
    """
    usual = labeled.usual_volumes
    is_organ = np.isin(np.arange(len(usual)) + 1, one_piece)
    least, most = np.where(is_organ[:, None], ORGAN_VOLUMES, OTHER_VOLUMES).T * usual
    volumes = labeled.volumes
    return np.minimum(least, volumes.min(0, initial=usual.max())), np.maximum(most, volumes.max(0, initial=0))
