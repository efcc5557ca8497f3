"""Synthetic scans for the demo. They are drawn from formulas and resemble no real anatomy."""

from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ..files import write_json
from ..io import formats
from ..io.volume import Volume

SHAPE = (32, 32, 32)


def make_phantom(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An image and its label: a bent, lumpy organ (1) with a core (2), among decoys of the organ's brightness.

    Pose, shape, contrast and texture all vary, more than a few labelled examples can show.
    """

    def field(smoothness: float) -> np.ndarray:
        values = ndimage.gaussian_filter(rng.normal(size=SHAPE), smoothness, mode="wrap")
        return np.asarray(values / values.std())

    def radius(centre: np.ndarray, axes: np.ndarray) -> np.ndarray:
        points = (np.moveaxis(np.indices(SHAPE), 0, -1) - centre) @ Rotation.from_quat(rng.normal(size=4)).as_matrix()
        points[..., 1] += rng.uniform(0, 0.05) * points[..., 0] ** 2
        return np.asarray(np.linalg.norm(points / axes, axis=-1) + 0.06 * field(2.5))

    brightness = rng.uniform(0.6, 1.6)
    image = rng.uniform(0.1, 0.35) * field(rng.uniform(1, 4))
    for _ in range(rng.integers(2, 9)):
        decoy = radius(rng.uniform(0, SHAPE), rng.uniform(2, 5.5, 3)) < 1
        image[decoy] = brightness * rng.uniform(0.7, 1.4) * rng.choice([1, 1, -0.5])
    organ = radius(rng.uniform(12, 20, 3), rng.uniform((8, 5, 4.5), (13, 8, 7)))
    label = (organ < 1).astype(np.uint8) + (organ < rng.uniform(0.45, 0.7))
    image[label == 1] = brightness
    image[label == 2] = brightness * rng.uniform(0, 0.6)
    image = ndimage.gaussian_filter(image, rng.uniform(0.4, 1)) + rng.uniform(0.05, 0.3) * field(rng.uniform(0.3, 1))
    return (100 * (image + 2)).astype(np.float32), label


def write_phantoms(folder: Path, labeled: int = 2, unlabeled: int = 60, test: int = 12, seed: int = 0) -> Path:
    """Write a cohort, and return its datalist."""
    rng = np.random.default_rng(seed)
    datalist = dict[str, list[dict[str, str]]]()
    for section, count in {"training": labeled, "unlabeled": unlabeled, "test": test}.items():
        for number in range(count):
            image, label = make_phantom(rng)
            arrays = {"image": image} if section == "unlabeled" else {"image": image, "label": label}
            entry = {role: f"{role}s/synthetic_{section}_{number:02}.nii.gz" for role in arrays}
            for role, array in arrays.items():
                (folder / entry[role]).parent.mkdir(parents=True, exist_ok=True)
                formats.write(folder / entry[role], array, Volume(image[None], np.eye(4)))
            datalist.setdefault(section, []).append(entry)
    description = {"description": "Synthetic phantoms, not real scans", "labels": {"1": "organ", "2": "core"}}
    write_json(folder / "datalist.json", description | datalist)
    return folder / "datalist.json"
