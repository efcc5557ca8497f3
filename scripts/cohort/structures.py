"""Measuring a label, and each class in it."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..io.volume import Volume
from ..labels.partial import estimate_whole
from ..labels.pieces import pieces
from ..labels.slices import SURE, Slices, find_slices
from .measure import THUMBNAIL, DrawnPart, LabelFacts, Structure, count_faces, finite_sample, limits
from .values import label_values, renumber

SPECK = 10  # voxels: a piece this small is more likely a slip of the brush than a finding


def measure_label(label: np.ndarray, image: Volume, names: dict[int, str], file: object) -> LabelFacts:
    """The whole label is passed over a fixed number of times, and each class only within its own box."""
    values = label_values(label, file)
    indices = renumber(label, {value: index for index, value in enumerate(values, 1)})
    structures = {
        value: _measure_structure(indices[box] == index, box, image)
        for index, (value, box) in enumerate(zip(values, ndimage.find_objects(indices), strict=True), 1)
    }
    boxes = np.array([structure.box for structure in structures.values()] or [np.zeros((2, 3), int)])
    start, stop = boxes[:, 0].min(0), boxes[:, 1].max(0)
    around = tuple(map(slice, start, stop))
    foreground = indices[around] > 0
    if len(values) > 1:
        sizes = np.sort(pieces(foreground)[1])[::-1]
    else:
        sizes = next((structure.pieces for structure in structures.values()), np.zeros(0, int))
    low, high = limits([finite_sample(channel[around][foreground]) for channel in image.data])
    return LabelFacts(structures, names, sizes, stop - start, low, high)


def measure_partial(
    drawn: LabelFacts, label: np.ndarray, undrawn: np.ndarray, slices: Slices | None, image: Volume
) -> LabelFacts:
    """The whole structures' shapes as far as the `drawn` part shows them, with that part's own intensities."""
    whole = measure_label(estimate_whole(label, undrawn, image.steps), image, drawn.names, "label")
    structures = {
        value: replace(whole.structures[value], median=structure.median, high=structure.high)
        for value, structure in drawn.structures.items()
    }
    part = DrawnPart(drawn.structures, 1 - float(undrawn.mean()), slices)
    # Filling in can join classes that lie close together, so only the drawn voxels say whether they touch.
    return replace(whole, structures=structures, pieces=drawn.pieces, low=drawn.low, high=drawn.high, part=part)


def _measure_structure(mask: np.ndarray, box: tuple[slice, ...], image: Volume) -> Structure:
    """`mask` is the class within its `box`."""
    numbered, sizes = pieces(mask)
    counts = [np.count_nonzero(mask, others) for others in ((1, 2), (0, 2), (0, 1))]
    places = [np.arange(span.start, span.stop) for span in box]
    samples = [finite_sample(channel[box][mask]) for channel in image.data]
    profiles = [
        np.histogram((place + 0.5) / n, THUMBNAIL, (0, 1), weights=count)[0]
        for place, n, count in zip(places, image.shape, counts, strict=True)
    ]
    structure = Structure(
        pieces=np.sort(sizes)[::-1],
        centroid=np.array([place @ count / count.sum() for place, count in zip(places, counts, strict=True)]),
        box=np.array([[span.start for span in box], [span.stop for span in box]]),
        speck_distance=_speck_distance(numbered, sizes),
        slices=tuple(place[count > 0] for place, count in zip(places, counts, strict=True)),
        faces=count_faces(mask),
        profiles=np.array(profiles),
        median=np.array([np.median(sample) for sample in samples]),
        high=limits(samples)[1],
    )
    slices = find_slices(mask, image.spacing) if structure.is_sparse else None
    return replace(structure, in_sheets=slices is not None and slices.evidence >= SURE)


def _speck_distance(numbered: np.ndarray, sizes: np.ndarray) -> int:
    large = sizes > SPECK
    if large.all() or not large.any():
        return 0
    (core,) = ndimage.find_objects(np.append(False, large)[numbered].view(np.uint8))
    return int(max(max(span.start, n - span.stop) for span, n in zip(core, numbered.shape, strict=True)))
