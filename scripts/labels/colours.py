"""The classes' colours, which are the same in every picture and draft."""

from collections.abc import Iterable

from matplotlib import colormaps

Colour = tuple[float, float, float]
_ORDER = (1, 0, 2, 3, 4, 6, 8, 9, 5)  # grey would not show on a scan


def class_colours(values: Iterable[int]) -> dict[int, Colour]:
    return {value: colormaps["tab10"](_ORDER[i % len(_ORDER)])[:3] for i, value in enumerate(sorted(values))}
