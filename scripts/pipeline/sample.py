"""Where to crop: around the labels' foreground, and around what the teachers find in unlabelled scans."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..io.volume import patch_axes, window
from ..labels.partial import estimate_whole
from ..labels.pieces import FOREGROUND, balanced_size, pieces, place_credit
from ..labels.scheme import LabelScheme
from .cache import CachedVolumes

POINTS_PER_CLASS = 1000  # voxels kept to aim at, in each label: enough to cover a structure
MAIN_SHARE = 0.9  # of a class that is one piece: a coarse grid may break off the rest
NEAR_DRAWN = 0.25  # of the patch: the furthest that a crop's centre may lie from a drawn voxel


@dataclass(frozen=True)
class Site:
    """A place that can be looked up in any scan."""

    index: int  # of the class that it lies in, or the background's
    offset: np.ndarray  # from that class's centroid, in voxels
    jitter: np.ndarray  # from there to the crop's centre
    fractions: np.ndarray  # of the scan's size: the place in a scan that lacks the class


@dataclass(frozen=True)
class Crops:
    """A batch of crops as they were cut, and where each came from."""

    image: Tensor  # (sample, channel, *space), on the host
    label: Tensor | None
    names: list[str]
    indices: list[int]
    centres: np.ndarray  # in each scan's voxels
    shapes: list[np.ndarray]  # of the scans
    site: Site | None = None  # if they were all cut at one
    labels: LabelScheme | None = None  # tells which voxels are drawn, if some may not be
    undrawn_classes: Tensor | None = None  # (sample, class index), if any sample has some


@dataclass(frozen=True)
class Cropping:
    """What to crop. A patch with two sizes is part of one slice across `slice_axis`."""

    patch_size: Sequence[int]
    slice_axis: int
    batch_size: int
    foreground_share: float  # how often a crop is aimed at the foreground


class Sampler(ABC):
    """Crops at random places, and at those that `aim` gives."""

    def __init__(self, dataset: CachedVolumes, cropping: Cropping) -> None:
        self.dataset = dataset
        self.cropping = cropping
        self.labels = dataset.transform.labels
        self.axes = patch_axes(len(cropping.patch_size), cropping.slice_axis)
        self.patch = np.ones(3, int)
        self.patch[self.axes] = cropping.patch_size
        self.drawn: dict[int, np.ndarray] = {}  # by scan, if its label is partly drawn: a spread of the drawn voxels

    @abstractmethod
    def aim(self, index: int, shape: np.ndarray, rng: Generator) -> np.ndarray | None:
        """A voxel of scan `index` that is likely to be foreground, if one is known."""

    def candidates(self, site: Site | None) -> Sequence[int]:
        """The scans to crop at `site`."""
        return range(len(self.dataset))

    def draw_site(self, rng: Generator) -> Site | None:
        """The site of a whole batch. By default there is none, and each crop has a place of its own."""
        return None

    def centre(self, index: int, shape: np.ndarray, site: Site | None, rng: Generator) -> np.ndarray | None:
        """The voxel to crop around, or None for a crop that starts anywhere."""
        if not (share := self.cropping.foreground_share):
            return None
        point = self.aim(index, shape, rng) if rng.random() < share else None
        return rng.integers(shape) if point is None else point  # a random start would slight the edges

    def _near_drawn(self, index: int, point: np.ndarray) -> np.ndarray:
        """`point`, moved just far enough that a crop around it has something to learn from."""
        drawn = self.drawn[index]
        nearest = drawn[np.square((drawn - point) / self.patch).sum(1).argmin()]
        leeway = (NEAR_DRAWN * self.patch).astype(int)
        return np.asarray(np.clip(point, nearest - leeway, nearest + leeway))

    def crop_label(
        self, index: int, label: np.ndarray | None, start: np.ndarray, size: np.ndarray
    ) -> np.ndarray | None:
        return None if label is None else window(label[None], start, size.tolist())

    def __call__(self, rng: Generator, extra: Sequence[int] | int = 0, site: Site | None = None) -> Crops:
        """A batch of crops, with `extra` voxels on each side for a warp to draw from."""
        site = site or self.draw_site(rng)
        scans = self.candidates(site)
        samples = self.cropping.batch_size
        margin = np.zeros(3, int)
        margin[self.axes] = extra
        indices = np.resize(rng.choice(scans, min(len(scans), samples), replace=False), samples).tolist()
        images = []
        labels = []
        centres = []
        shapes = []
        size = self.patch + 2 * margin
        for index in indices:
            image, label = self.dataset[index]
            shape = np.array(image.shape[1:])
            first = np.minimum(shape - self.patch, 0)
            last = np.maximum(shape - self.patch, 0)
            start = rng.integers(first, last + 1)
            point = self.centre(index, shape, site, rng)
            if len(self.drawn.get(index, ())):
                point = self._near_drawn(index, start + self.patch // 2 if point is None else point)
            if point is not None:
                start = np.where(shape > self.patch, np.clip(point - self.patch // 2, first, last), start)
            centres.append(start + self.patch // 2)
            shapes.append(shape)
            images.append(window(image, start - margin, size))
            if (label := self.crop_label(index, label, start - margin, size)) is not None:
                labels.append(label)

        def batch(arrays: list[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.stack(arrays)).reshape(len(arrays), -1, *size[self.axes])

        names = [self.dataset.data[index].case.name for index in indices]
        targets = batch(labels) if labels else None
        undrawn = np.zeros((samples, self.labels.channels), bool)
        for sample, index in enumerate(indices):
            undrawn[sample, self.dataset.undrawn_classes(index)] = True
        unfinished = torch.from_numpy(undrawn) if undrawn.any() else None
        scheme = self.labels if self.drawn or undrawn.any() else None
        return Crops(batch(images), targets, names, indices, np.array(centres), shapes, site, scheme, unfinished)


class LabeledSampler(Sampler):
    """Aims at a random drawn voxel of a random class.

    Args:
        dataset: the labelled scans.
        cropping: what to crop.
    """

    def __init__(self, dataset: CachedVolumes, cropping: Cropping) -> None:
        super().__init__(dataset, cropping)
        self.points: list[dict[int, np.ndarray]] = []  # per scan and class
        self.volumes = np.zeros((len(dataset), self.labels.channels - 1), int)  # in voxels, estimated if partly drawn
        self.places: list[np.ndarray] = []  # where foreground lies, as fractions of the scan
        self.extent = np.zeros(3)  # of the largest foreground
        for index in range(len(self.dataset)):
            label = self.dataset[index][1]
            assert label is not None
            drawn = self.labels.drawn(label)
            self.points.append(class_points(label * drawn))
            if not drawn.all():
                self.drawn[index] = spread_points(drawn)
                label = estimate_whole(label, ~drawn, self._steps(index))
            self.volumes[index] = np.bincount(label.ravel(), minlength=self.labels.channels)[1:]
            if groups := list(self.points[-1].values()):
                self.places += [(points + 0.5) / label.shape for points in groups]
                self.extent = np.maximum(self.extent, np.ptp(np.concatenate(groups), axis=0) + 1)
        present = (column[column > 0] for column in self.volumes.T)
        self.usual_volumes = np.array([np.median(volumes) if len(volumes) else 0.0 for volumes in present])
        for index in range(len(self.dataset)):  # a class that is not drawn is no sign that it may be absent
            columns = [class_index - 1 for class_index in self.dataset.undrawn_classes(index)]
            self.volumes[index, columns] = self.usual_volumes[columns]

    def aim(self, index: int, shape: np.ndarray, rng: Generator) -> np.ndarray | None:
        return pick(list(self.points[index].values()), rng)

    @property
    def usual_places(self) -> dict[int, np.ndarray]:
        """By class index: its middle, as fractions of the cached scans, which may have lost a blank border."""
        middles = defaultdict(list)
        for scan, groups in enumerate(self.points):
            for index, points in groups.items():
                middles[index].append((points.mean(0) + 0.5) / self.dataset[scan][0].shape[1:])
        return {index: np.mean(found, 0) for index, found in middles.items()}

    def is_single(self, index: int) -> bool:
        """Whether no label shows this class in several pieces, give or take crumbs. A partly drawn one cannot."""
        scans = (scan for scan, groups in enumerate(self.points) if index in groups and scan not in self.drawn)
        labels = (self.dataset[scan][1] for scan in scans)
        masks = (np.asarray(label == index) for label in labels)
        return all(sizes.max() >= MAIN_SHARE * sizes.sum() for _, sizes in map(pieces, masks))

    def _steps(self, index: int) -> np.ndarray:
        spacing = self.dataset.transform.spacing
        return self.dataset.data[index].image.steps if isinstance(spacing, str) else np.array(spacing)


def spread_points(mask: np.ndarray) -> np.ndarray:
    """An even spread of the mask's voxels, as (point, axis)."""
    return _thinned(np.flatnonzero(mask), mask.shape)


def class_points(label: np.ndarray) -> dict[int, np.ndarray]:
    """As `spread_points`, for each class index that `label` has."""
    voxels = np.flatnonzero(label)
    classes = label.ravel()[voxels]
    return {int(index): _thinned(voxels[classes == index], label.shape) for index in np.unique(classes)}


def _thinned(voxels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.stack(np.unravel_index(voxels[:: len(voxels) // POINTS_PER_CLASS + 1], shape), 1)


def pick(groups: Sequence[np.ndarray], rng: Generator) -> np.ndarray | None:
    """A random point of a random group."""
    return np.asarray(rng.choice(groups[int(rng.integers(len(groups)))])) if groups else None


class UnlabeledSampler(Sampler):
    """Aims near the richest foreground that the teachers have detected in the scan.

    Until they detect any, it aims where the labelled scans have theirs. Crops that are not aimed keep
    exploring, and a detection fades at each visit, so an early mistake is soon replaced.

    Args:
        dataset: the unlabelled scans.
        cropping: what to crop.
        labeled: knows where the labelled scans have foreground, and how far it extends.
        one_piece: the class indices that are one piece each.
    """

    FADE = 0.8  # what is left of a detection's size after a visit: half of it after three
    FOLLOW = 0.75  # the share of aimed crops that go to the detection; the rest keep trying the usual places
    LEAST_CREDIT = 0.2  # of a detection far from the usual places, so that a large one can still win there

    def __init__(
        self, dataset: CachedVolumes, cropping: Cropping, labeled: LabeledSampler, one_piece: Sequence[int] = ()
    ) -> None:
        super().__init__(dataset, cropping)
        self.places = labeled.places
        self.usual = np.reshape([places.mean(0) for places in self.places], (-1, 3))
        is_one_piece = (FOREGROUND if len(self.labels.classes) > 1 else 1) in one_piece
        self.reach = labeled.extent if is_one_piece else np.full(3, np.inf)
        self.detections = np.zeros((len(self.dataset), 4))  # per scan: the centre of the best, and its size

    def aim(self, index: int, shape: np.ndarray, rng: Generator) -> np.ndarray | None:
        best = self.detections[index]
        if best[3] >= 1 and rng.random() < self.FOLLOW:
            jitter = np.where(self.patch > 1, self.patch / 4, shape / 2)
            return (best[:3] + rng.uniform(-jitter, jitter)).round().astype(int)
        place = pick(self.places, rng)
        return None if place is None else (place * shape).astype(int)

    def observe(self, crops: Crops, label: Tensor) -> list[int]:
        """Note the pseudo-labels of `crops`, given in the scans' orientation, and return the outlying samples.

        If the foreground is one piece, it cannot be both at the scan's best detection and far from it. A
        smaller detection that far away is an outlier. This is the largest-component rule for a scan that is
        only ever seen in crops.
        """
        if not self.cropping.foreground_share:
            return []
        sizes, *profiles = self._measure(label)
        outliers = []
        places = zip(crops.indices, crops.centres.astype(float), crops.shapes, strict=True)
        for sample, (index, centre, shape) in enumerate(places):
            best = self.detections[index]
            best[3] *= self.FADE
            if total := sizes[sample].sum():
                centre[self.axes] += [p[sample] @ np.arange(p.shape[1]) / total - p.shape[1] // 2 for p in profiles]
                size = balanced_size(sizes[sample]) * self._credit(centre / shape)
                if size > best[3]:
                    best[:] = *centre, size
                elif (np.abs(centre - best[:3]) > self.reach).any():
                    outliers.append(sample)
        return outliers

    def _measure(self, label: Tensor) -> list[np.ndarray]:
        """Per sample: each class's voxels, and then the foreground's along each axis. One copy brings them all."""
        foreground = self.labels.foreground(label[:, 0]).float()
        axes = range(1, foreground.ndim)
        sums = [self.labels.one_hot(label.flatten(2))[:, 1:].float().sum(2)]
        sums += [foreground.sum([other for other in axes if other != axis]) for axis in axes]
        ends = np.cumsum([part.shape[1] for part in sums[:-1]])
        return np.split(torch.cat(sums, 1).cpu().numpy(), ends, 1)

    def _credit(self, place: np.ndarray) -> float:
        """A detection counts in full where labelled scans have foreground, and for less the further it is."""
        distance = np.linalg.norm(self.usual - place, axis=1).min()
        return float(place_credit(distance, self.LEAST_CREDIT))

    def state_dict(self) -> dict[str, Tensor]:
        return {"finds": torch.from_numpy(self.detections)}  # its name in checkpoints of every format

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.detections = state["finds"].numpy()
