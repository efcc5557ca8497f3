"""Measuring a label, and each class in it."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ..io.volume import Volume
from ..labels.overlaps import Combination, Overlaps, class_mask, combination_of, values_by_class
from ..labels.partial import estimate_whole
from ..labels.runs import LabelRuns, Runs
from ..labels.slices import SURE, Slices, find_slices
from .measure import SAMPLES, THUMBNAIL, DrawnPart, LabelFacts, Structure, finite_sample, limits
from .values import label_values

SPECK = 10  # voxels: a piece this small is more likely a slip of the brush than a finding
CLASS_SAMPLES = 10_000  # voxels, which give a median to about a hundredth of the intensities' spread


def measure_label(
    label: np.ndarray, image: Volume, names: dict[int, str], file: object, overlaps: Overlaps
) -> LabelFacts:
    """The label is passed over a fixed number of times, and once more for each class that another overlaps."""
    if not label_values(label, file):
        nothing = np.zeros(len(image.data))
        return LabelFacts({}, names, np.zeros(0, int), np.zeros(3, int), nothing, nothing)
    found = LabelRuns.of(label)
    places = dict(found.by_class())
    structures = {}
    for number, values in values_by_class(places, overlaps).items():
        if len(values) == 1:
            structures[number] = _measure_structure(found, places[values[0]], label, image)
        else:
            mask = class_mask(label, number, overlaps)
            joined = LabelRuns.of(mask)
            structures[number] = _measure_structure(joined, np.arange(len(joined.values)), mask, image)
    combinations: Counter[Combination] = Counter()
    for value, own in places.items():
        combinations[combination_of(value, overlaps)] += int(found.runs.lengths[own].sum())
    sizes = _piece_sizes(found.joint_pieces, found.runs)[0]
    start, stop = found.runs.box
    low, high = limits(_samples(image, found.runs, SAMPLES))
    return LabelFacts(structures, names, np.sort(sizes)[::-1], stop - start, low, high, combinations=combinations)


def measure_partial(
    drawn: LabelFacts, label: np.ndarray, undrawn: np.ndarray, slices: Slices | None, image: Volume, overlaps: Overlaps
) -> LabelFacts:
    """The whole structures' shapes as far as the `drawn` part shows them, with that part's own intensities."""
    whole = measure_label(estimate_whole(label, undrawn, image.steps), image, drawn.names, "label", overlaps)
    structures = {
        value: replace(whole.structures[value], median=structure.median, high=structure.high)
        for value, structure in drawn.structures.items()
    }
    part = DrawnPart(drawn.structures, 1 - float(undrawn.mean()), slices)
    # Filling in can join classes that lie close together, so only the drawn voxels say whether they touch.
    return replace(whole, structures=structures, pieces=drawn.pieces, low=drawn.low, high=drawn.high, part=part)


def _measure_structure(found: LabelRuns, own: np.ndarray, label: np.ndarray, image: Volume) -> Structure:
    """`own` picks the class's runs from those `found` in `label`."""
    runs = found.runs[own]
    sizes, owners = _piece_sizes(found.pieces[own], runs)
    counts = [runs.counts(axis, slices) for axis, slices in enumerate(label.shape)]
    samples = _samples(image, runs, CLASS_SAMPLES)
    profiles = [np.histogram((np.arange(len(c)) + 0.5) / len(c), THUMBNAIL, (0, 1), weights=c)[0] for c in counts]
    structure = Structure(
        pieces=np.sort(sizes)[::-1],
        centroid=np.array([np.arange(len(count)) @ count / count.sum() for count in counts]),
        box=runs.box,
        speck_distance=_speck_distance(runs, sizes[owners] > SPECK),
        slices=tuple(map(np.flatnonzero, counts)),
        faces=found.faces[:, own].sum(1),
        open_faces=found.open_faces[:, own].sum(1),
        profiles=np.array(profiles),
        median=np.array([np.median(sample) for sample in samples]),
        high=limits(samples)[1],
    )
    if not structure.is_sparse:
        return structure
    mask = label[*map(slice, *structure.box)] == found.values[own[0]]
    slices = find_slices(mask, image.spacing)
    return replace(structure, in_sheets=slices is not None and slices.evidence >= SURE)


def _piece_sizes(pieces: np.ndarray, runs: Runs) -> tuple[np.ndarray, np.ndarray]:
    """From the piece that each run is in: the pieces' voxels, and each run's place among those."""
    owners = np.unique(pieces, return_inverse=True)[1]
    return np.bincount(owners, runs.lengths).astype(int), owners


def _samples(image: Volume, runs: Runs, count: int) -> list[np.ndarray]:
    voxels = runs.spread(count)
    return [finite_sample(channel[voxels]) for channel in image.data]


def _speck_distance(runs: Runs, in_large_piece: np.ndarray) -> int:
    return int(np.abs(runs.box - runs[in_large_piece].box).max()) if in_large_piece.any() else 0
