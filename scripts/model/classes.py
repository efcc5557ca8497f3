"""Which class of one model is which class of another. Names decide, and values only where names do not."""

from collections.abc import Mapping

from ..cohort.cases import Cohort
from ..cohort.naming import words
from ..cohort.segments import has_name, private_names

Classes = Mapping[str, int]  # label values by name


def _named(classes: Classes) -> dict[str, int]:
    return {words(name): value for name, value in classes.items() if has_name(name)}


def moved_classes(ours: Classes, theirs: Classes) -> list[str]:
    """The names that both have, at different values."""
    values = _named(theirs)
    return [name for name, value in ours.items() if values.get(words(name), value) != value]


def without_private_names(classes: Classes, cohort: Cohort) -> dict[str, int]:
    """`classes`, with a number in place of each name that tells one of the cohort's files or patients."""
    cases = [case for group in cohort.groups().values() for case in group]
    names = {value: name for name, value in classes.items() if has_name(name)}
    private = private_names({case: names for case in cases if case.label}, cases)
    return {f"class {value}" if words(name) in private else name: value for name, value in classes.items()}


def earlier_channels(classes: Classes, earlier: Classes) -> list[int | None]:
    """For each output channel of a model with `classes`, the one that means the same in a model with `earlier`.

    The background comes first. A class that the earlier model lacks has None.
    """
    by_name = _named(earlier)
    claimed = {by_name.get(name) for name in _named(classes)}
    channels = {value: channel for channel, value in enumerate(earlier.values(), 1)}
    found: list[int | None] = [0]
    for name, value in classes.items():
        if words(name) in by_name:
            found.append(channels[by_name[words(name)]])
        else:
            found.append(None if value in claimed else channels.get(value))
    return found
