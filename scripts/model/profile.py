"""What the training scans were like, as ranges over the cohort. It holds no scan and no name."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from ..cohort.measure import finite_sample, thumbnail
from ..files import read_json, write_json

LAYOUT_SIDE = 4  # voxels: a thumbnail this coarse shows the anatomy's layout, and no person
TEXTURE_REACH = 24  # voxels from the scan's middle, within which its texture is measured
# A measure is unusual when it lies outside the cohort's range by more than that range, and by more than this.
LEEWAY = {"field of view": 0.3, "spacing": 0.3, "intensities": 0.4, "texture": 0.5, "layout": 0.3}

Measures = dict[str, np.ndarray]


def measure(image: np.ndarray, shape: np.ndarray, spacing: np.ndarray | None) -> Measures:
    """Of the network's input `image`, and of the scan's own grid."""
    middle = image[:, *(slice(max(0, n // 2 - TEXTURE_REACH), n // 2 + TEXTURE_REACH) for n in image.shape[1:])].astype(
        np.float32
    )
    steps = [np.abs(np.diff(middle, axis=axis)).mean((1, 2, 3)) for axis in (1, 2, 3) if middle.shape[axis] > 1]
    steps = steps or [np.zeros(len(image))]  # a scan of one voxel, at the plan's spacing
    geometry = {} if spacing is None else {"field of view": np.log(shape * spacing), "spacing": np.log(spacing)}
    return geometry | {
        "intensities": np.ravel([np.percentile(finite_sample(channel), (5, 25, 50, 75, 95)) for channel in image]),
        "texture": np.log(np.mean(steps, 0) + 1e-3),
        "layout": thumbnail(image[0], LAYOUT_SIDE).ravel(),
    }


@dataclass(frozen=True)
class Profile:
    """The training scans' ranges, which tell when a new scan is unlike them."""

    ranges: dict[str, list[list[float]]]  # per measure: the 5th and 95th percentiles
    layout: list[float]  # the mean over scans, to which each scan's is compared
    always: list[int]  # the label values that every label has
    spreads: dict[str, list[float]] = field(default_factory=dict)  # the labels' `usual_spreads`; older models have none

    @classmethod
    def of(cls, scans: Sequence[Measures], labels: Iterable[set[int]]) -> "Profile":
        layout = np.mean([scan["layout"] for scan in scans], 0).round(3)
        scans = [_compared(scan, layout) for scan in scans]
        columns = {name: [scan[name] for scan in scans if name in scan] for name in LEEWAY}
        ranges = {name: np.percentile(rows, (5, 95), 0).round(3).tolist() for name, rows in columns.items() if rows}
        return cls(ranges, layout.tolist(), sorted(set.intersection(*labels)))

    @classmethod
    def read(cls, path: Path) -> "Profile | None":
        return cls(**read_json(path)) if path.exists() else None

    def write(self, path: Path) -> None:
        write_json(path, asdict(self))

    def unusual(self, image: np.ndarray, shape: np.ndarray, spacing: np.ndarray | None) -> list[str]:
        found = _compared(measure(image, shape, spacing), np.array(self.layout))
        names = []
        for name in (name for name in self.ranges if name in found):
            low, high = np.array(self.ranges[name])
            excess = np.maximum(low - found[name], found[name] - high)
            allowed = np.maximum(high - low, LEEWAY[name])
            if (excess > allowed).any():
                names.append(name)
        return names


def _compared(scan: Measures, layout: np.ndarray) -> Measures:
    return scan | {"layout": np.array([scan["layout"] @ layout])}
