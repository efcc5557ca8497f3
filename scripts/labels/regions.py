"""Regions: classes that are each a set of label values, as nnU-Net writes them, and so may overlap."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from .overlaps import Combination, combination_of

Regions = Mapping[str, Sequence[int]]  # each class's label values, by its name

SLIVER = 0.05  # of a class: outlines that were drawn one by one disagree by less, and a true overlap is more


class Region(NamedTuple):
    name: str
    number: int  # by which scores and tables know it
    values: tuple[int, ...]


def numbered(regions: Regions, known: Mapping[str, int]) -> tuple[Region, ...]:
    """Each region with its number: as it is `known`, or else the first of its values that no smaller region has."""
    numbers = {name: known[name] for name in regions if name in known}
    highest = max((value for values in regions.values() for value in values), default=0)
    for name in sorted(regions, key=lambda name: len(regions[name])):
        free = (value for value in regions[name] if value not in numbers.values())
        numbers.setdefault(name, next(free, max([highest, *numbers.values()]) + 1))
    return tuple(Region(name, numbers[name], tuple(values)) for name, values in regions.items())


def overlaps_of(regions: Collection[Region]) -> dict[int, Combination]:
    """The classes that each of the regions' values stands for."""
    values = sorted({value for region in regions for value in region.values})
    return {value: frozenset(region.number for region in regions if value in region.values) for value in values}


def nearest(members: Combination, known: Sequence[Combination]) -> int | None:
    """The place of the combination that lacks fewest of `members`, and then adds fewest. None if none shares any."""
    sharing = (place for place, other in enumerate(known) if members & other)
    return min(sharing, key=lambda place: (len(members - known[place]), len(known[place] - members)), default=None)


def regions_to_learn(
    classes: Mapping[str, int], labels: Iterable[tuple[Mapping[Combination, int], Collection[int]]], given: Regions
) -> dict[str, list[int]]:
    """Each class's values in a map that has one for every combination worth learning. Empty if no classes overlap.

    Args:
        classes: the numbers of those to learn, by name.
        labels: for each label, its voxels by combination, and the classes that it leaves undrawn.
        given: the data set's own regions, whose values are kept.
    """
    voxels = _pooled(labels, frozenset(classes.values()))
    sizes = {number: sum(n for members, n in voxels.items() if number in members) for number in classes.values()}
    table = overlaps_of(numbered({name: given[name] for name in classes if name in given}, classes))
    wanted = [members for members, n in voxels.most_common() if n >= SLIVER * min(sizes[m] for m in members)]
    for number in sizes:
        if not any(number in members for members in [*table.values(), *wanted]):
            wanted.append(next((m for m, _ in voxels.most_common() if number in m), frozenset({number})))
    taken = {value for values in given.values() for value in values}
    for members in sorted((members for members in wanted if members not in table.values()), key=len):
        # A nested class lends its number, so that the map shows it as if it were painted over the larger one.
        smallest = min(members, key=lambda number: (sizes[number], number))
        value = max([*taken, *sizes]) + 1 if smallest in taken else smallest
        table[value] = members
        taken.add(value)
    if all(members == combination_of(value, {}) for value, members in table.items()):
        return {}
    return {name: sorted(value for value in table if number in table[value]) for name, number in classes.items()}


def _pooled(
    labels: Iterable[tuple[Mapping[Combination, int], Collection[int]]], classes: Combination
) -> Counter[Combination]:
    """The voxels of each combination. A core that is drawn alone counts as lying in what other labels put it in."""
    voxels: Counter[Combination] = Counter()
    for combinations, undrawn in sorted(labels, key=lambda label: len(label[1])):
        earlier = [members for members, _ in voxels.most_common()]
        for found, count in combinations.items():
            if members := found & classes:
                voxels[next((full for full in earlier if full.difference(undrawn) == members), members)] += count
    return voxels
