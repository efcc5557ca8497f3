"""Classes that overlap, in one label map: each combination of classes that a voxel lies in has a value of its own."""

from collections.abc import Iterable, Mapping

import numpy as np

Combination = frozenset[int]  # the numbers of the classes that one voxel lies in
Overlaps = Mapping[int, Combination]  # by value in a map. A value that is not listed is the class of that number.

TABLE_LIMIT = 2**16  # a lookup table is the quickest way to treat values below this


def combination_of(value: int, overlaps: Overlaps) -> Combination:
    return overlaps.get(value, frozenset({value} - {0}))


def values_in(label: np.ndarray) -> list[int]:
    """The label's values other than 0, in rising order. It reads them as they lie in memory, in any layout."""
    voxels = label.ravel("K")
    changed = voxels[1:][voxels[1:] != voxels[:-1]]  # far fewer, and with every value but the first voxel's
    return [value for value in np.union1d(changed, voxels[:1]).tolist() if value > 0]


def values_by_class(values: Iterable[int], overlaps: Overlaps) -> dict[int, list[int]]:
    """For each class in a map with these `values`: the values that make it up."""
    found: dict[int, list[int]] = {}
    for value in values:
        for number in combination_of(value, overlaps):
            found.setdefault(number, []).append(value)
    return dict(sorted(found.items()))


def class_mask(label: np.ndarray, number: int, overlaps: Overlaps) -> np.ndarray:
    mask = np.zeros_like(label, bool)
    for value in values_by_class({number, *overlaps}, overlaps).get(number, ()):
        mask |= label == value
    return mask


def voxels_by_class(label: np.ndarray, overlaps: Overlaps) -> dict[int, int]:
    stored = label.ravel("K")
    values, counts = np.unique(stored[stored > 0], return_counts=True)
    voxels = dict(zip(values.tolist(), counts.tolist(), strict=True))
    return {number: sum(voxels[value] for value in own) for number, own in values_by_class(voxels, overlaps).items()}


def renumber(label: np.ndarray, changes: Mapping[int, int]) -> np.ndarray:
    """`label` with each value in `changes` replaced, in one pass. Other values stay as they are."""
    if all(old == new for old, new in changes.items()):
        return label
    if label.max() < TABLE_LIMIT:
        values, places = np.arange(int(label.max()) + 1), label
    else:
        values, places = np.unique(label, return_inverse=True)
    table = np.array([changes.get(value, value) for value in values.tolist()])
    return np.asarray(table.astype(np.min_scalar_type(table.max()))[places])


def flattened(label: np.ndarray, overlaps: Overlaps) -> np.ndarray:
    """One class a voxel, for a picture: the smallest of those that it lies in."""
    if not overlaps:
        return label
    sizes = voxels_by_class(label, overlaps)
    shown = {value: members for value, members in overlaps.items() if members <= sizes.keys()}
    return renumber(label, {value: min(members, key=sizes.__getitem__, default=0) for value, members in shown.items()})


def in_standard_values(label: np.ndarray, overlaps: Overlaps) -> np.ndarray:
    """The same map whichever values its combinations were given, so that two files of it can be compared."""
    if not overlaps:
        return label
    combinations = {value: combination_of(value, overlaps) for value in values_in(label)}
    shared = sorted({tuple(sorted(members)) for members in combinations.values() if len(members) > 1})
    highest = max((number for members in combinations.values() for number in members), default=0)
    standard = {frozenset(members): value for value, members in enumerate(shared, highest + 1)}
    changes = {value: standard.get(members) or min(members, default=0) for value, members in combinations.items()}
    return renumber(label, changes)


def join_masks(
    masks: Iterable[tuple[int, np.ndarray]], shape: tuple[int, ...], highest: int
) -> tuple[np.ndarray, dict[int, Combination]]:
    """One map from each class's number and mask. Where classes overlap, it has values above `highest`."""
    label = np.zeros(shape, np.min_scalar_type(highest))
    overlaps: dict[int, Combination] = {}
    values: dict[Combination, int] = {}
    for number, mask in masks:
        below = label[mask]
        changes = {}
        for old in np.unique(below).tolist():
            members = combination_of(old, overlaps) | {number}
            changes[old] = number
            if len(members) > 1:
                changes[old] = values.setdefault(members, highest + len(values) + 1)
                overlaps[changes[old]] = members
        above = renumber(below, changes)
        label = label.astype(np.promote_types(label.dtype, above.dtype), copy=False)
        label[mask] = above
    left = np.unique(label[label > highest]).tolist() if overlaps else []
    return label, {value: overlaps[value] for value in left}


def in_layers(numbers: Iterable[int], overlaps: Overlaps) -> dict[int, int]:
    """For each class, the first layer in which it meets no other."""
    layers: dict[int, int] = {}
    for number in numbers:
        met = {other for members in overlaps.values() if number in members for other in members}
        taken = {layers[other] for other in met & layers.keys()}
        layers[number] = min(set(range(len(taken) + 1)) - taken)
    return layers
