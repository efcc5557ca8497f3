"""Slices with their labels drawn over them, to scale and in anatomical axes."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..cohort.cases import Case
from ..cohort.measure import finite_sample
from ..cohort.values import label_values
from ..files import atomic
from ..labels.colours import Colour, class_colours
from ..labels.overlaps import flattened

_ENDS = ("LR", "PA", "IS")  # of each canonical axis
SHEET_COLUMNS = 6
PANEL_WIDTH, PANEL_HEIGHT, LEGEND_ROW = 2.2, 2.4, 0.25  # inches


@dataclass(frozen=True)
class Panel:
    """One slice.

    Args:
        image: 2D, with the first axis to the right and the second up.
        steps: the size of a pixel.
        label: drawn as a tint.
        outline: drawn as lines.
        ends: the anatomical letters at the start and the end of each axis, if the scan has a geometry.
    """

    title: str
    image: np.ndarray
    steps: np.ndarray
    label: np.ndarray
    outline: np.ndarray
    ends: str = ""

    def draw(self, axes: Axes, colours: dict[int, Colour]) -> None:
        width, height = self.steps * self.image.shape
        extent = (0, width, 0, height)
        low, high = np.percentile(finite_sample(self.image), (0.5, 99.5))
        axes.imshow(self.image.T, cmap="gray", vmin=low, vmax=high, origin="lower", extent=extent)
        tint = np.zeros((*self.label.T.shape, 4))
        for value, colour in colours.items():
            tint[value == self.label.T] = *colour, 0.4
            if (mask := np.equal(self.outline.T, value)).any():
                axes.contour(mask, [0.5], colors=[colour], linewidths=1.3, origin="lower", extent=extent)
        axes.imshow(tint, origin="lower", extent=extent, interpolation="nearest")
        axes.set_axis_off()

    def orient(self, axes: Axes) -> None:
        """Show a drawn panel as radiologists do, with the patient's right or front on the left, and letter it."""
        if not self.ends:
            return
        axes.invert_xaxis()
        places = [
            (1, 0.5, "right", "center"),
            (0, 0.5, "left", "center"),
            (0.5, 0, "center", "bottom"),
            (0.5, 1, "center", "top"),
        ]
        for letter, (x, y, across, up) in zip(self.ends, places, strict=True):
            backing = {"facecolor": "black", "edgecolor": "none", "alpha": 0.6, "pad": 1}
            axes.text(x, y, letter, color="yellow", size=8, ha=across, va=up, bbox=backing, transform=axes.transAxes)


@dataclass(frozen=True)
class Overlay:
    """A scan in canonical axes. With a prediction, that is the tint and the label the outline."""

    name: str
    image: np.ndarray
    spacing: np.ndarray | None
    label: np.ndarray
    outline: np.ndarray

    @classmethod
    def of(cls, case: Case, prediction: Path | None = None) -> Self:
        scan = case.read_image()
        image = scan.canonical()

        def shown(source: Case) -> np.ndarray:
            label = source.read_label(scan)
            return flattened(label.canonical().data[0], label.overlaps)

        layers = [shown(case) if case.label else np.zeros(image.shape, np.uint8)]
        if prediction:
            layers.insert(0, shown(replace(case, label=(prediction,), stacked=False)))
        return cls(case.name, image.data[0], image.spacing, *[*layers, np.zeros(image.shape, np.uint8)][:2])

    @property
    def steps(self) -> np.ndarray:
        return np.ones(3) if self.spacing is None else self.spacing

    def panel(self, axis: int | None = None) -> Panel:
        """The slice across `axis` with most classes, and then most foreground.

        The default axis has the thickest or fewest slices.
        """
        if axis is None:
            axis = max(range(3), key=lambda a: (round(self.steps[a] / self.steps.min()), -self.image.shape[a], a))
        others = tuple(other for other in range(3) if other != axis)
        planes = list(zip(np.moveaxis(self.label, axis, 0), np.moveaxis(self.outline, axis, 0), strict=True))
        areas = np.array([sum(map(np.count_nonzero, layers)) for layers in planes])
        classes = np.zeros(len(areas))
        for place in np.flatnonzero(areas):
            classes[place] = len({value for layer in planes[place] for value in label_values(layer, self.name)})
        index = int(np.lexsort((-areas, -classes))[0]) if areas.any() else len(areas) // 2
        image, label, outline = (np.moveaxis(x, axis, 0)[index].copy() for x in (self.image, self.label, self.outline))
        ends = "" if self.spacing is None else "".join(_ENDS[other] for other in others)
        return Panel(self.name, image, np.delete(self.steps, axis), label, outline, ends)


def make_sheet(panels: list[Panel], title: str, names: Mapping[int, str]) -> Figure:
    """The panels in rows, over a legend of their classes. `names` are by label value."""
    layers = [(layer, panel.title) for panel in panels for layer in (panel.label, panel.outline)]
    colours = class_colours({value for layer in layers for value in label_values(*layer)} | names.keys() - {0})
    columns = min(SHEET_COLUMNS, len(panels))
    rows = math.ceil(len(panels) / columns)
    legend_columns = max(columns, 3)
    legend_height = LEGEND_ROW * (math.ceil(len(colours) / legend_columns) + 1)
    height = PANEL_HEIGHT * rows + 0.6 + legend_height
    figure = Figure(figsize=(max(PANEL_WIDTH * columns, 7), height))
    figure.subplots_adjust(0.01, legend_height / height, 0.99, 1 - 0.85 / height, 0.05, 0.15)
    figure.suptitle(title, y=1 - 0.1 / height)
    for number, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, number)
        panel.draw(axes, colours)
        panel.orient(axes)
        axes.set_title(panel.title[-34:], fontsize=7, parse_math=False)
    if colours:
        texts = [f"{value}: {names[value][:28]}" if value in names else f"class {value}" for value in colours]
        patches = [Patch(color=colour) for colour in colours.values()]
        legend = figure.legend(patches, texts, loc="lower center", ncols=legend_columns, frameon=False, fontsize=9)
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def draw_sheet(panels: Iterable[Panel], path: Path, title: str, names: Mapping[int, str] | None = None) -> None:
    figure = make_sheet(list(panels), title, names or {})
    with atomic(path) as file:
        figure.savefig(file, format="png", dpi=110)
