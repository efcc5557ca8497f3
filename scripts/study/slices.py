"""A scan's slices for the review page: for each plane, a strip of grey pictures and a strip of the mask."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from ..cohort.measure import finite_sample
from ..files import atomic
from ..io.volume import Volume
from ..labels.colours import Colour

# With these, a large scan takes about a megabyte.
MOST_SLICES = 32
OVERVIEW_SLICES = 8  # of those, spread over the whole scan, as the model may have missed something there
LONGEST_SIDE = 384  # pixels
WINDOW_PERCENTILES = 0.5, 99.5
_PLANES = {2: ("axial", "RLAP"), 1: ("coronal", "RLSI"), 0: ("sagittal", "APSI")}  # left, right, top, bottom


def draw_planes(scan: Volume, label: np.ndarray, colours: Mapping[int, Colour], stem: Path) -> list[dict[str, Any]]:
    """Write `stem`-AXIS.jpg and `stem`-AXIS.png, and return what the page needs to show them."""
    view = scan.canonical()
    image = view.data[0]
    mask = Volume(label[None], scan.affine).canonical().data[0]
    steps = np.ones(3) if view.spacing is None else view.spacing
    window = _window(image, mask)
    planes = []
    for axis, (title, letters) in _PLANES.items():
        areas = np.count_nonzero(mask, tuple(other for other in range(3) if other != axis))
        chosen = _choose_slices(areas)
        name = f"{stem.name}-{axis}"
        grey = [_grey(_as_viewed(image, axis, index), window) for index in chosen]
        tint = [_tint(_as_viewed(mask, axis, index), colours) for index in chosen]
        _save_strip(grey, Image.Resampling.BOX, stem.with_name(f"{name}.jpg"), format="jpeg", quality=85)
        _save_strip(tint, Image.Resampling.NEAREST, stem.with_name(f"{name}.png"), format="png", compress_level=3)
        across, up = np.delete(steps * mask.shape, axis)
        planes.append(
            {
                "file": name,
                "title": f"across axis {axis}" if scan.affine is None else title,
                "letters": "" if scan.affine is None else letters,
                "aspect": round(float(across / up), 4),
                "slices": chosen,
                "total": len(areas),
                "start": int(areas[chosen].argmax()) if areas.any() else len(chosen) // 2,
            }
        )
    return planes


def _window(image: np.ndarray, mask: np.ndarray) -> tuple[float, float]:
    """The grey values around the mask, so that its edge can be judged."""
    for box in ndimage.find_objects((mask > 0).view(np.uint8)):
        margins = [(side.stop - side.start) // 4 + 2 for side in box]
        image = image[*(slice(max(0, side.start - n), side.stop + n) for side, n in zip(box, margins, strict=True))]
    low, high = np.percentile(finite_sample(image), WINDOW_PERCENTILES)
    return float(low), float(high)


def _choose_slices(areas: np.ndarray) -> list[int]:
    if len(areas) <= MOST_SLICES:
        return list(range(len(areas)))
    drawn = np.flatnonzero(areas)
    if not len(drawn):
        return _spread(np.arange(len(areas)), MOST_SLICES)
    on_mask = _spread(drawn, MOST_SLICES - OVERVIEW_SLICES - 2)
    beside = np.clip([drawn[0] - 1, drawn[-1] + 1], 0, len(areas) - 1).tolist()
    overview = _spread(np.arange(len(areas)), MOST_SLICES - len(on_mask) - len(beside))
    return sorted({*on_mask, *beside, *overview})


def _spread(indices: np.ndarray, count: int) -> list[int]:
    return list(np.unique(indices[np.linspace(0, len(indices) - 1, count).round().astype(int)]).tolist())


def _as_viewed(volume: np.ndarray, axis: int, index: int) -> np.ndarray:
    """A canonical slice in rows from the top, with the patient's right or front on the left."""
    return np.moveaxis(volume, axis, 0)[index].T[::-1, ::-1]


def _grey(plane: np.ndarray, window: tuple[float, float]) -> np.ndarray:
    low, high = window
    shares = np.nan_to_num((plane.astype(np.float32) - low) / (high - low or 1)).clip(0, 1)
    return np.asarray((255 * shares).round(), np.uint8)


def _tint(plane: np.ndarray, colours: Mapping[int, Colour]) -> np.ndarray:
    pixels = np.zeros((*plane.shape, 4), np.uint8)
    for value in colours.keys() & set(np.unique(plane[plane > 0]).tolist()):
        pixels[plane == value] = *(round(255 * part) for part in colours[value]), 255
    return pixels


def _save_strip(planes: list[np.ndarray], resampling: Image.Resampling, path: Path, **options: Any) -> None:
    size = min(planes[0].shape[1], LONGEST_SIDE), min(planes[0].shape[0], LONGEST_SIDE)
    strip = np.concatenate([np.asarray(Image.fromarray(plane).resize(size, resampling)) for plane in planes])
    with atomic(path) as file:
        Image.fromarray(strip).save(file, **options)
