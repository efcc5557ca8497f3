"""The steps of prediction as MONAI transforms, for hosts that run the inferer themselves: MONAI Label and Deploy."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import LoadImaged, MapTransform

from ..cohort.cases import Case
from ..errors import InputError
from ..io import formats
from ..io.grids import steps_of
from ..io.volume import LPS, Volume
from ..labels.scheme import LabelScheme
from ..pipeline.preprocess import Preprocessor
from .model import Postprocessor
from .scan_grid import on_scan_grid
from .segment import decide

Data = dict[Hashable, Any]


def check_fits_a_byte(labels: LabelScheme, host: str) -> None:
    """MONAI Deploy and Auto3DSeg save label maps in 8 bits, which would turn 256 into background."""
    if (highest := max(labels.values)) > np.iinfo(np.uint8).max:
        raise InputError(
            f"{host} saves labels in 8 bits, so it cannot give the value {highest}. "
            "Use dcpseg train and predict, or number the labels below 256."
        )


def _with_true_pixels(meta: Mapping[str, Any]) -> dict[str, Any]:
    """MONAI Deploy scales each axis of a DICOM slice by the other's spacing.

    DICOM's row spacing is the distance between rows, and so the step of the second axis.
    """
    affine = np.array(np.asarray(meta["affine"]), float)
    true_steps = np.array([meta["col_pixel_spacing"], meta["row_pixel_spacing"]], float)
    stretch = true_steps / steps_of(affine)[:2]
    affine[:3, :2] *= stretch
    return {**meta, "affine": torch.tensor(affine), "original_affine": affine, "spacing": steps_of(affine)}


class LoadImageFiled(LoadImaged):
    """Reads `image` as `dcpseg predict` does. Hosts know a loader by its base class, or by its name."""

    def __init__(self) -> None:
        super().__init__("image")
        formats.import_all()  # MONAI Label unloads the package between requests

    def __call__(self, data: Mapping[Hashable, Any], reader: Any = None) -> Data:
        files = data["image"] if isinstance(data["image"], list | tuple) else [data["image"]]
        scan = Case(tuple(map(Path, files))).read_image()
        affine = scan.placement
        meta: dict[str, Any] = {"affine": torch.tensor(affine), "original_affine": affine}
        meta |= {"spatial_shape": np.array(scan.shape)}
        meta |= {"filename_or_obj": str(files[0]), "has_geometry": scan.affine is not None}
        return {**data, "image": MetaTensor(scan.data.astype(np.float32), meta=meta)}


class NetworkInputd(MapTransform):
    """Turns `image`, a `MetaTensor` as it was stored, into the network's input."""

    def __init__(self, preprocessor: Preprocessor) -> None:
        super().__init__("image")
        self.preprocessor = preprocessor

    def __call__(self, data: Mapping[Hashable, Any]) -> Data:
        meta = data["image"].meta
        if "row_pixel_spacing" in meta:  # a DICOM series from MONAI Deploy
            check_fits_a_byte(self.preprocessor.labels, "MONAI Deploy")
            meta = _with_true_pixels(meta)
        array = data["image"].cpu().numpy()
        if array.ndim == 3 or meta.get("original_channel_dim") == -1:
            array = formats.channels_first(array)
        affine = np.asarray(meta["affine"], float)
        affine = LPS @ affine if meta.get("space") == "LPS" else affine
        scan = Volume(array, affine if meta.get("has_geometry", True) else None)
        prepared = self.preprocessor(Case((Path(meta.get("filename_or_obj", "the image")),)), scan=scan)
        return {**data, "image": MetaTensor(prepared.image, meta=dict(meta)), "prepared": prepared}


class LabelMapd(MapTransform):
    """Turns `pred`, the inferer's probabilities, into label values on the stored image's grid."""

    def __init__(self, postprocessor: Postprocessor) -> None:
        super().__init__("pred")
        self.postprocessor = postprocessor

    def __call__(self, data: Mapping[Hashable, Any]) -> Data:
        prepared = data["prepared"]
        stitched = data["pred"].as_subclass(torch.Tensor)
        stitched = stitched.reshape(stitched.shape[-4:])  # MONAI Deploy leaves the batch's axis in place
        chunks = on_scan_grid([(0, stitched.shape[1], 0, stitched)], prepared, 0, len(stitched))
        label = decide([chunks], prepared, 0, self.postprocessor).label
        return {**data, "pred": MetaTensor(label[None].copy(), meta=dict(data["image"].meta))}
