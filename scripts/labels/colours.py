"""The classes' colours, which are the same in every picture and draft."""

from collections.abc import Iterable

from matplotlib import colormaps

Colour = tuple[float, float, float]
_ORDER = (1, 0, 2, 3, 4, 6, 8, 9, 5)  # grey would not show on a scan


def nth_colour(index: int) -> Colour:
    return colormaps["tab10"](_ORDER[index % len(_ORDER)])[:3]


def class_colours(values: Iterable[int]) -> dict[int, Colour]:
    return {value: nth_colour(index) for index, value in enumerate(sorted(values))}
