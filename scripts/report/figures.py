"""The report's pictures. None holds a user's text: that stays in the page, where it is escaped."""

import base64
import io
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.stats import gaussian_kde

from ..labels.colours import Colour
from ..scoring.agreement import Agreement
from .pictures import Overlay, Panel

Series = tuple[np.ndarray, np.ndarray]  # steps and values
Snapshot = Mapping[str, np.ndarray]
_PLANES = {2: "axial", 1: "coronal", 0: "sagittal"}


def data_url(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=130)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _chart(across: str) -> Figure:
    figure = Figure(figsize=(3.6, 2.4))
    axes = figure.add_axes((0.19, 0.22, 0.77, 0.74))
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(across)
    return figure


def curves(lines: Mapping[str, Series]) -> Figure:
    figure = _chart("step")
    (axes,) = figure.axes
    for name, (steps, values) in lines.items():
        axes.plot(steps, values, marker="." if len(steps) < 30 else "", linewidth=1.2, label=name)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    if len(lines) > 1:
        axes.legend(frameon=False, fontsize=8)
    return figure


def bland_altman(agreement: Agreement, unit: str) -> Figure:
    figure = _chart(f"mean of the two ({unit})")
    (axes,) = figure.axes
    axes.set_ylabel(f"predicted - label ({unit})")
    axes.axhline(0, color="0.8", linewidth=0.8)
    axes.axhline(agreement.bias, color="black", linewidth=1)
    for limit in agreement.limits or ():
        axes.axhline(limit, color="black", linewidth=1, linestyle="--")
    axes.plot((agreement.predicted + agreement.reference) / 2, agreement.differences, "o", markersize=4, alpha=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set_position((0.23, 0.22, 0.73, 0.74))
    return figure


def densities(snapshots: Mapping[str, Snapshot]) -> Figure:
    figure = _chart("normalised intensity")
    (axes,) = figure.axes
    pooled = np.concatenate([snapshot["voxels"] for snapshot in snapshots.values()])
    grid = np.linspace(np.percentile(pooled, 0.1), np.percentile(pooled, 99.9), 150)
    for path, snapshot in snapshots.items():
        voxels = snapshot["voxels"]
        density = gaussian_kde(voxels)(grid) if voxels.std() else 0 * grid
        axes.fill_between(grid, density, alpha=0.4, label=f"path {path}")
    axes.legend(frameon=False, fontsize=8)
    return figure


def three_planes(overlay: Overlay, colours: dict[int, Colour]) -> Figure:
    """All three at one scale, with a bar to show it."""
    panels = {axis: overlay.panel(axis) for axis in _PLANES}
    sizes = np.array([panel.steps * panel.image.shape for panel in panels.values()])
    gap = 0.07 * sizes[:, 0].sum()
    width = sizes[:, 0].sum() + 4 * gap
    height = sizes[:, 1].max() + 2.4 * gap
    figure = Figure(figsize=(6.4, 6.4 * height / width), facecolor="black")
    left = gap
    for (axis, panel), (across, up) in zip(panels.items(), sizes, strict=True):
        axes = figure.add_axes((left / width, (height - up) / 2 / height, across / width, up / height))
        panel.draw(axes, colours)
        panel.orient(axes)
        middle = (left + across / 2) / width
        title = f"across axis {axis}" if overlay.spacing is None else _PLANES[axis]
        figure.text(middle, 1 - 0.4 * gap / height, title, color="white", ha="center", va="center")
        left += across + gap
    bar = float(10 ** np.floor(np.log10(sizes.max() / 2)))
    level = 0.35 * gap / height
    line = figure.add_axes((gap / width, level, bar / width, 0.008), xticks=[], yticks=[])
    line.spines[:].set_visible(False)
    unit = "voxels" if overlay.spacing is None else "mm"
    figure.text((1.2 * gap + bar) / width, level, f"{bar:g} {unit}", color="white", size=8, va="center")
    return figure


def batch(snapshot: Snapshot, colours: dict[int, Colour]) -> Figure:
    """Each sample as the student gets it, with its labels, and with where those came from."""
    count = len(snapshot["image"])
    across, up = snapshot["steps"] * snapshot["image"].shape[1:]
    figure = Figure(figsize=(6.4, np.clip(3 * 6.4 / count * up / across, 2.4, 6.4)))
    grid = figure.subplots(3, count, squeeze=False)
    figure.subplots_adjust(0.01, 0.01, 0.99, 0.99, 0.04, 0.04)
    by_index = dict(enumerate(colours.values(), 1))
    origins = {1: (0.1, 0.75, 0.3), 2: (0.75, 0.2, 0.85)}
    sources = snapshot["real"] + 2 * snapshot["pseudo"]
    for column, image, label, source in zip(grid.T, snapshot["image"], snapshot["label"], sources, strict=True):
        blank = np.zeros_like(label)
        for axes, layer, tints in zip(column, (blank, label, source), ({}, by_index, origins), strict=True):
            Panel("", image, snapshot["steps"], layer, blank).draw(axes, tints)
    return figure
