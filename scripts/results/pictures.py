"""Slices with their labels drawn over them, to scale and in anatomical axes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from ..data.cases import Case, label_values
from ..data.measure import finite_sample
from ..files import atomic


@dataclass(frozen=True)
class Panel:
    title: str
    image: np.ndarray  # 2D, with the first axis to the right and the second up
    aspect: float
    label: np.ndarray  # drawn as a tint
    outline: np.ndarray  # drawn as lines

    @classmethod
    def of(cls, case: Case, prediction: Path | None = None) -> "Panel":
        """The slice with most foreground. With a `prediction`, that is the tint and the label the outline."""
        scan = case.read_image()
        image = scan.canonical()
        blank = np.zeros(image.shape, np.uint8)
        truth = case.read_label(scan).canonical().data[0] if case.label else blank
        guess = (
            replace(case, label=(prediction,), stacked=False).read_label(scan).canonical().data[0]
            if prediction
            else None
        )
        spacing = np.ones(3) if image.spacing is None else image.spacing
        axis = max(range(3), key=lambda axis: (round(spacing[axis] / spacing.min()), -image.shape[axis], axis))
        areas = np.count_nonzero(truth, tuple(other for other in range(3) if other != axis))
        index = int(areas.argmax()) if areas.any() else len(areas) // 2
        across, up = np.delete(spacing, axis)
        label, outline = (truth, blank) if guess is None else (guess, truth)
        return cls(
            case.name,
            image.data[0].take(index, axis),
            up / across,
            np.moveaxis(label, axis, 0)[index].copy(),
            np.moveaxis(outline, axis, 0)[index].copy(),
        )


def draw_sheet(panels: Iterable[Panel], path: Path, title: str) -> None:
    shown = list(panels)
    columns = min(6, len(shown))
    rows = math.ceil(len(shown) / columns)
    values = sorted(
        {v for panel in shown for layer in (panel.label, panel.outline) for v in label_values(layer, panel.title)}
    )
    colours = {value: colormaps["tab10"]((index + 1) % 10) for index, value in enumerate(values)}
    figure = Figure(figsize=(max(2.2 * columns, 7), 2.4 * rows + 0.6))
    figure.subplots_adjust(0.01, 0.02, 0.99, 1 - 0.85 / figure.get_figheight(), 0.05, 0.15)
    figure.suptitle(title, y=1 - 0.1 / figure.get_figheight())
    for number, panel in enumerate(shown, 1):
        axes = figure.add_subplot(rows, columns, number)
        low, high = np.percentile(finite_sample(panel.image), (0.5, 99.5))
        axes.imshow(panel.image.T, cmap="gray", vmin=low, vmax=high, origin="lower")
        tint = np.zeros((*panel.label.T.shape, 4))
        for value, colour in colours.items():
            tint[value == panel.label.T] = *colour[:3], 0.4
            if (panel.outline == value).any():
                axes.contour(value == panel.outline.T, [0.5], colors=[colour], linewidths=1.2)
        axes.imshow(tint, origin="lower", aspect=panel.aspect, interpolation="nearest")
        axes.set_title(panel.title[-34:], fontsize=7, parse_math=False)
        axes.set_axis_off()
    with atomic(path) as file:
        figure.savefig(file, format="png", dpi=110)
