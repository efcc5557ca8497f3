"""Label values that are undeclared, stray, or stand for one structure; and classes unlike those of other labels."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from .measure import Structure
from .options import DataOptions
from .records import Finding, Record, Survey
from .structures import SPECK
from .values import MAX_CLASSES

STRAY_SHARE = 0.002  # of a label's foreground: a value that covers less, in few labels, is left over from something
STRAY_LIMIT = 100  # voxels: more than this was drawn on purpose
FAR = 10  # voxels from the rest of its structure, beyond which a speck is no frayed edge
OTHER_SIZE = 10  # times the usual volume, or a part of it, for a class that is otherwise of steady size
STEADY = 1.5  # the most that the middle half of such a class's volumes differ by
FILLS = 0.5  # of a scan: as a rule, only the background is larger
SAME_PLACE = 0.1  # of the scan's size
SAME_SIZE = 2  # times the volume
NO_LABELS = "no training scan has a label. Put labels in labels/, named as their images in images/."

Holders = dict[int, list[tuple[Record, Structure]]]  # by label value


def _holders(survey: Survey) -> Holders:
    holders: Holders = defaultdict(list)
    for record in survey.everything:
        for value, structure in record.label.drawn.items() if record.label else ():
            holders[value].append((record, structure))
    return dict(sorted(holders.items()))


def _values(record: Record) -> frozenset[int]:
    return frozenset(record.label.structures if record.label else ())


def _meant(survey: Survey, options: DataOptions) -> set[int]:
    """The values that the user has given a name."""
    return {*survey.cohort.declared, *survey.cohort.class_names, *(options.classes or {}).values()}


def class_problems(survey: Survey, options: DataOptions) -> Iterator[str]:
    trained = {value for label in survey.labels for value in label.structures}
    if not survey.cohort.labeled:
        yield NO_LABELS
    elif survey.labels and not trained:
        first = survey.records["labeled"][0].case.label[0]
        yield f"no label has any foreground: {first} and the rest hold only 0. Export the labels again."
    elif len(trained) > MAX_CLASSES:
        yield f"the labels have {len(trained)} values between them, past the limit of {MAX_CLASSES} classes."
    elif not options.merge_classes:
        yield from _undeclared_values(survey, options)
        yield from _background_of_another_value(survey, options)
        yield from _one_structure_twice(survey, options)


def _undeclared_values(survey: Survey, options: DataOptions) -> Iterator[str]:
    declared, meant = sorted(survey.cohort.declared), _meant(survey, options)
    for record in survey.everything if declared and not options.classes else ():
        if unknown := sorted(_values(record) - meant):
            yield (
                f"{record.case.label[0]}: holds the value {_listed(unknown)}, but the declared labels are {declared}. "
                "Correct the label, or name the values to use in --classes."
            )


def _share(record: Record, structure: Structure) -> float:
    return float(structure.voxels / record.image.shape.prod())


def _background_of_another_value(survey: Survey, options: DataOptions) -> Iterator[str]:
    """Whole labels with no 0, which a value without a name fills instead."""
    labels = [(record, record.label) for record in survey.records["labeled"] if record.label and record.is_whole]
    if labels and all(sum(label.combinations.values()) == record.image.shape.prod() for record, label in labels):
        record, label = labels[0]
        value = max(label.structures, key=lambda value: label.structures[value].voxels)
        if not options.classes and value not in _meant(survey, options):
            yield (
                f"{record.case.label[0]} and the other labels hold no 0, so the value {value} may be their "
                "background. Name the values that are classes in --classes."
            )


def _listed(values: list[int]) -> str:
    return ", ".join(map(str, values[:8])) + (f" and {len(values) - 8} more" if len(values) > 8 else "")


def _one_structure_twice(survey: Survey, options: DataOptions) -> Iterator[str]:
    """Two values that no label has together, where one takes the other's place."""
    holders, meant = _holders(survey), _meant(survey, options)
    strays = _stray_values(survey, holders, meant)
    sets = {value: {_values(record) - strays for record, _ in found} for value, found in holders.items()}
    used = set((options.classes or {}).values()) or set(holders)
    for first, second in itertools.combinations(sorted(holders.keys() - strays), 2):
        if {first, second} <= meant or not {first, second} & used or any(second in found for found in sets[first]):
            continue
        pairs = itertools.product(sets[first], sets[second])
        replaces = any((first, second) in _counterparts(ours, theirs) for ours, theirs in pairs)
        if replaces or _same_place(holders[first], holders[second]):
            files = [holders[value][0][0].case.label[0] for value in (first, second)]
            yield (
                f"{files[0]} has the value {first} where {files[1]} has {second}, and no label has both. If they are "
                "one structure, give it one value in every label. If they are two, name both in --classes."
            )


def _counterparts(ours: frozenset[int], theirs: frozenset[int]) -> list[tuple[int, int]]:
    """Of two labels with equally many classes: the values in which they differ, paired in rising order."""
    return list(zip(sorted(ours - theirs), sorted(theirs - ours), strict=True)) if len(ours) == len(theirs) else []


def _same_place(first: list[tuple[Record, Structure]], second: list[tuple[Record, Structure]]) -> bool:
    """Whether two classes are of like size, and lie in the same part of their scans."""
    places = [np.median([s.centroid / record.image.shape for record, s in found], 0) for found in (first, second)]
    sizes = [np.median([s.voxels / record.image.shape.prod() for record, s in found]) for found in (first, second)]
    return bool(np.abs(places[0] - places[1]).max() < SAME_PLACE and max(sizes) < SAME_SIZE * min(sizes))


def _stray_values(survey: Survey, holders: Holders, meant: set[int]) -> set[int]:
    """The values without a name that at most half the labels have, and each only in a few voxels."""
    labels = sum(bool(_values(record)) for record in survey.everything)

    def is_tiny(record: Record, structure: Structure) -> bool:
        foreground = sum(other.voxels for other in record.label.drawn.values()) if record.label else 0
        limit = max(SPECK, min(STRAY_LIMIT, STRAY_SHARE * foreground))
        return structure.voxels <= limit and 10 * structure.voxels < foreground

    rare = (value for value in holders.keys() - meant if len(holders[value]) <= max(1, labels / 2))
    return {value for value in rare if all(itertools.starmap(is_tiny, holders[value]))}


def class_findings(survey: Survey, options: DataOptions) -> Iterator[Finding]:
    holders = _holders(survey)
    labelled = [record for record in survey.everything if record.label]
    strays = set() if options.classes else _stray_values(survey, holders, _meant(survey, options))
    for record in labelled:
        if record.label and (found := sorted(_values(record) & strays)):
            voxels = sum(record.label.drawn[value].voxels for value in found)
            text = f"has {voxels} stray voxel{'s' * (voxels > 1)} of the value {_listed(found)}"
            yield Finding(record.case, text, found[0], "Erase them, or they become a class.")
    for value, structures in holders.items():
        name = survey.class_name(value)
        if whole := [(record, structure) for record, structure in structures if record.is_whole]:
            yield from _odd_structures(whole, value, name)
        if value not in strays and not any(value in label.structures for label in survey.labels):
            text = f"has {name}, which no training label has, so it is neither learnt nor scored"
            yield from (Finding(record.case, text, value) for record, _ in structures)
        if len(labelled) < 2 * len(structures):
            lacking = (record for record in labelled if record.is_whole and value not in _values(record))
            yield from (Finding(record.case, f"lacks {name}, which most labels have", value) for record in lacking)


def _odd_structures(structures: list[tuple[Record, Structure]], value: int, name: str) -> Iterator[Finding]:
    volumes = np.array([structure.voxels * np.prod(record.image.steps) for record, structure in structures])
    small, usual, large = np.percentile(volumes, (25, 50, 75), method="nearest")
    mostly_whole = np.mean([structure.whole for _, structure in structures]) > 0.5
    usual_share = np.percentile(list(itertools.starmap(_share, structures)), 50, method="lower")
    for (record, structure), volume in zip(structures, volumes, strict=True):
        if _share(record, structure) > max(FILLS, OTHER_SIZE * usual_share):
            text = f"{name} fills {_share(record, structure):.0%} of the scan, but {usual_share:.1%} in other labels"
            yield Finding(record.case, text, value, "If it has changed places with the background, invert it.")
        elif large <= STEADY * small and not 1 / OTHER_SIZE < volume / usual < OTHER_SIZE:
            yield Finding(record.case, f"{name} has {volume / usual:.2g} times its usual volume", value)
        if mostly_whole and structure.speck_distance > FAR:
            text = f"{name} has stray voxels, {structure.speck_distance} voxels from the rest of it"
            yield Finding(record.case, text, value)
        if structure.is_sparse and not structure.in_sheets:
            axis = structure.drawn_axis(record.image.steps)
            text = (
                f"{name} is drawn on {len(structure.slices[axis])} of the {structure.span[axis]} slices that it spans"
            )
            yield Finding(record.case, text, value)
