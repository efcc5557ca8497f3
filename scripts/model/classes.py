"""Which class of one model is which class of another. Names decide, and values only where names do not."""

from collections.abc import Mapping

from ..cohort.naming import words
from ..cohort.segments import has_name
from ..labels.scheme import LabelScheme

Classes = Mapping[str, int]  # label values by name


def _named(classes: Classes) -> dict[str, int]:
    return {words(name): value for name, value in classes.items() if has_name(name)}


def moved_classes(ours: Classes, theirs: Classes) -> list[str]:
    """The names that both have, at different values."""
    values = _named(theirs)
    return [name for name, value in ours.items() if values.get(words(name), value) != value]


def matching_channels(labels: LabelScheme, earlier: LabelScheme) -> list[int | None]:
    """For each output channel of a model with `labels`, the one that means the same in a model with `earlier`.

    The background comes first. A class or a combination of classes that the earlier model lacks has None.
    """
    by_name = _named(earlier.classes)
    claimed = {by_name.get(name) for name in _named(labels.classes)}
    same = {
        value: by_name.get(words(name), None if value in claimed else value) for name, value in labels.classes.items()
    }
    channels = {members: channel for channel, members in enumerate(earlier.combinations)}
    return [channels.get(frozenset(same[number] or -1 for number in members)) for members in labels.combinations]
