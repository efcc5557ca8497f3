"""Between a slice's mask and its outlines. Coordinates are pixel indices. A pixel counts by its centre."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

HOLE = 0.9  # an outline with this share of its pixels inside a larger one is a hole in it


def fill(outlines: Sequence[np.ndarray], shape: tuple, exclusive: bool = False) -> np.ndarray:
    """An outline within another is a hole, and one within a hole is an island.

    Outlines that only overlap are united, unless they are `exclusive`, when every overlap is left out.
    """
    mask = np.zeros(shape, bool)
    distinct = {outline.tobytes(): outline for outline in outlines}.values()
    for box, inside in sorted((_fill_one(outline, shape) for outline in distinct), key=lambda part: -part[1].sum()):
        if exclusive:
            mask[box] ^= inside
        elif inside.any():
            mask[box][inside] = mask[box][inside].mean() < HOLE
    return mask


def _fill_one(outline: np.ndarray, shape: tuple) -> tuple[tuple[slice, ...], np.ndarray]:
    """The box around an outline, and the pixels in it that an odd number of edges lie before."""
    low = np.ceil(outline.min(0)).clip(0, shape).astype(int)
    high = np.ceil(outline.max(0)).clip(0, shape).astype(int)
    size = high - low
    edges = np.stack([outline, np.roll(outline, -1, axis=0)], axis=1) - low
    # An edge is always followed in one direction, so that the two sides of a keyhole's cut cancel exactly.
    edges = np.where((edges[:, 0, 0] > edges[:, 1, 0])[:, None, None], edges[:, ::-1], edges)
    first, last = np.ceil(edges[..., 0]).clip(0, size[0]).astype(int).T
    counts = last - first
    rows = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts - first, counts)
    start, end = np.repeat(edges, counts, axis=0).swapaxes(0, 1)
    columns = start[:, 1] + (rows - start[:, 0]) / (end[:, 0] - start[:, 0]) * (end[:, 1] - start[:, 1])
    crossings = np.zeros((size[0], size[1] + 1), bool)
    np.logical_xor.at(crossings, (rows, np.ceil(columns).clip(0, size[1]).astype(int)), True)
    return tuple(map(slice, low, high)), np.logical_xor.accumulate(crossings, axis=1)[:, :-1]


def trace(mask: np.ndarray) -> list[np.ndarray]:
    """An outline for each piece, halfway between its pixels and the background's.

    Holes are joined to it by a cut of no width, the keyhole that DICOM prescribes.
    """
    import contourpy  # a bundle that only reads contours does without it

    tracer = contourpy.contour_generator(z=np.pad(mask, 1).T, fill_type=contourpy.FillType.OuterOffset)
    outlines = []
    for points, offsets in zip(*tracer.filled(0.5, 2), strict=True):
        outline, *holes = (_corners(ring[:-1]) for ring in np.split(points - 1, offsets[1:-1]))
        for hole in holes:
            distances, partners = KDTree(outline).query(hole)
            entry = distances.argmin()
            cut = partners[entry]
            outline = np.concatenate([outline[: cut + 1], hole[entry:], hole[: entry + 1], outline[cut:]])
        outlines.append(outline)
    return outlines


def _corners(ring: np.ndarray) -> np.ndarray:
    steps = np.roll(ring, -1, axis=0) - ring
    return ring[(steps != np.roll(steps, 1, axis=0)).any(axis=1)]
