"""Generated CTs of a real one's size: a body in air, with noise, and organs of one class or of many."""

from collections.abc import Sequence
from pathlib import Path

import nibabel
import numpy as np

SHAPE = 512, 512, 300
SPACING = 0.7, 0.7, 1.0
AIR = -1000
TISSUE = 0
ORGAN = 150
NOISE = 15  # Hounsfield units. It makes the file as hard to compress as a real one.
BODY_RADII = 0.45, 0.35  # as shares of the field of view, like the radii below
LARGE_RADIUS = 0.2  # of the first class, which then holds about 1.3 litres, as a liver does
SMALL_RADII = 0.03, 0.08  # of the others, each of which has a left and a right piece


def _paint(label: np.ndarray, value: int, centre: np.ndarray, radius: float) -> None:
    """An ellipsoid. Its centre and radius are shares of the array's size."""
    offsets = [((np.arange(n) + 0.5) / n - middle) / radius for n, middle in zip(label.shape, centre, strict=True)]
    near = [np.flatnonzero(np.abs(offset) < 1) for offset in offsets]
    squares = np.ix_(*(offset[indices] ** 2 for offset, indices in zip(offsets, near, strict=True)))
    box = tuple(slice(indices[0], indices[-1] + 1) for indices in near)
    label[box][sum(squares) < 1] = value


def organs(shape: Sequence[int], classes: int, seed: int) -> np.ndarray:
    """The classes have about the same places in every scan."""
    anatomy = np.random.default_rng(0)
    shift = np.random.default_rng(seed).uniform(-0.02, 0.02, 3)
    label = np.zeros(shape, np.uint8, order="F")
    _paint(label, 1, np.add(shift, (0.4, 0.5, 0.5)), LARGE_RADIUS)
    for value in range(2, classes + 1):
        x, y, z = anatomy.uniform((0.2, 0.3, 0.1), (0.5, 0.7, 0.9))
        radius = anatomy.uniform(*SMALL_RADII)
        _paint(label, value, np.add(shift, (x, y, z)), radius)
        _paint(label, value, np.add(shift, (1 - x, y, z)), radius)
    return label


def write_cts(folder: Path, scans: int, coarsening: int = 1, classes: Sequence[int] = (1,)) -> Path:
    """Writes `images`, and the same scans' labels into `labels-N` for each number of `classes`.

    With a `coarsening`, the same field of view has that many times fewer voxels along each axis.
    """
    shape = [n // coarsening for n in SHAPE]
    affine = np.diag([*np.multiply(SPACING, (-coarsening, -coarsening, coarsening)), 1])
    x, y = (np.linspace(-0.5, 0.5, n) / radius for n, radius in zip(shape, BODY_RADII, strict=False))
    section = np.where(np.hypot(x[:, None], y) < 1, TISSUE, AIR).astype(np.int16)
    for seed in range(scans):
        rng = np.random.default_rng(seed)
        image = (NOISE * rng.standard_normal(shape[::-1], np.float32)).astype(np.int16).T
        image += section[..., None]
        image += ORGAN * organs(shape, 1, seed)
        arrays = {"images": image} | {f"labels-{count}": organs(shape, count, seed) for count in classes}
        for role, array in arrays.items():
            (folder / role).mkdir(parents=True, exist_ok=True)
            nibabel.save(nibabel.Nifti1Image(array, affine), folder / role / f"case{seed}.nii.gz")
    return folder
