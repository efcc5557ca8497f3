"""Slices with their labels drawn over them, to scale and in anatomical axes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..cohort.cases import Case, label_values
from ..cohort.measure import finite_sample
from ..files import atomic
from ..labels.colours import Colour, class_colours


@dataclass(frozen=True)
class Panel:
    title: str
    image: np.ndarray  # 2D, with the first axis to the right and the second up
    steps: np.ndarray  # the size of a pixel
    label: np.ndarray  # drawn as a tint
    outline: np.ndarray  # drawn as lines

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
        layers = [case.read_label(scan).canonical().data[0] if case.label else np.zeros(image.shape, np.uint8)]
        if prediction:
            layers.insert(0, replace(case, label=(prediction,), stacked=False).read_label(scan).canonical().data[0])
        return cls(case.name, image.data[0], image.spacing, *[*layers, np.zeros(image.shape, np.uint8)][:2])

    @property
    def steps(self) -> np.ndarray:
        return np.ones(3) if self.spacing is None else self.spacing

    def panel(self, axis: int | None = None) -> Panel:
        """The slice across `axis` with most foreground. The default axis has the thickest or fewest slices."""
        if axis is None:
            axis = max(range(3), key=lambda a: (round(self.steps[a] / self.steps.min()), -self.image.shape[a], a))
        others = tuple(other for other in range(3) if other != axis)
        areas = np.count_nonzero(self.label, others) + np.count_nonzero(self.outline, others)
        index = int(areas.argmax()) if areas.any() else len(areas) // 2
        image, label, outline = (np.moveaxis(x, axis, 0)[index].copy() for x in (self.image, self.label, self.outline))
        return Panel(self.name, image, np.delete(self.steps, axis), label, outline)


def draw_sheet(panels: Iterable[Panel], path: Path, title: str) -> None:
    shown = list(panels)
    columns = min(6, len(shown))
    rows = math.ceil(len(shown) / columns)
    colours = class_colours(
        {v for panel in shown for layer in (panel.label, panel.outline) for v in label_values(layer, panel.title)}
    )
    figure = Figure(figsize=(max(2.2 * columns, 7), 2.4 * rows + 0.6))
    figure.subplots_adjust(0.01, 0.02, 0.99, 1 - 0.85 / figure.get_figheight(), 0.05, 0.15)
    figure.suptitle(title, y=1 - 0.1 / figure.get_figheight())
    for number, panel in enumerate(shown, 1):
        axes = figure.add_subplot(rows, columns, number)
        panel.draw(axes, colours)
        axes.set_title(panel.title[-34:], fontsize=7, parse_math=False)
    with atomic(path) as file:
        figure.savefig(file, format="png", dpi=110)
