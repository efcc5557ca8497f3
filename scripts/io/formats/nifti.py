"""NIfTI-1 and NIfTI-2, in millimetres, and by the more credible of the header's two placements."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from ..grids import in_millimetres, same_grid, steps_of
from ..volume import MARK, Volume, check_size, mark_in
from . import channels_first

SPACING_TOLERANCE = 0.01  # relative: more than rounding, and less than any real difference of spacing
_UNITS = {1: "meter", 3: "micron"}  # by the code in the low three bits of xyzt_units


def read(path: Path, key: str) -> Volume:
    image: Any = nibabel.load(path, mmap=False)
    check_size(image.shape, path)
    data = channels_first(np.asarray(image.dataobj))
    header = image.header
    mark = mark_in(str(header["descrip"])) if "descrip" in header else ""
    if not isinstance(header, nibabel.Nifti1Header):
        return Volume(data, image.affine, header, mark=mark)
    forms = _disagreeing_forms(header, data.shape[1:])
    choice = _credible_form(header, forms) if forms else "sform"
    stored = forms[choice or "sform"] if forms else image.affine
    unit = _UNITS.get(int(header["xyzt_units"]) & 7, "mm")
    forms = {name: in_millimetres(unit) @ affine for name, affine in forms.items()}
    if unit != "mm":  # many programs copy a scan's affine to its label, and leave the unit out
        forms["unitless"] = stored
    return Volume(data, in_millimetres(unit) @ stored, header, forms=forms, unsure=choice is None, mark=mark)


def _disagreeing_forms(header: Any, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Both placements, if they differ. Without a qform, pixdim's spacing along the sform's axes stands for it."""
    sform = header.get_sform(coded=True)[0]
    if sform is None:
        return {}
    qform = header.get_qform(coded=True)[0]
    if not (np.isfinite(sform).all() and np.linalg.det(sform)):
        return {} if qform is None else {"qform": qform, "sform": qform}
    if qform is None:
        qform = sform * [*header["pixdim"][1:4] / steps_of(sform), 1]
    if not np.isfinite(qform).all() or same_grid(qform, sform, shape):
        return {}
    return {"qform": qform, "sform": sform}


def _credible_form(header: Any, forms: dict[str, np.ndarray]) -> str | None:
    """The form to trust, or None if the header cannot tell."""
    qform, sform = forms["qform"], forms["sform"]
    pixdim, steps = steps_of(qform), steps_of(sform)
    if not np.allclose(pixdim, steps, rtol=SPACING_TOLERANCE, atol=0):
        # Steps of exactly 1 are what a program writes when it does not know the spacing.
        if np.allclose(steps, 1):
            return "qform"
        if np.allclose(pixdim, 1):
            return "sform"
        # A tilted gantry lengthens the step from slice to slice, but leaves a voxel's volume as it is.
        if not np.isclose(abs(np.linalg.det(sform)), pixdim.prod(), rtol=SPACING_TOLERANCE, atol=0):
            return "qform" if header["qform_code"] else None
    # A shift or a slight turn changes nothing that the network sees. A mirror or other axes would.
    return "sform" if nibabel.aff2axcodes(qform) == nibabel.aff2axcodes(sform) else None


def write(path: Path, label: np.ndarray, like: Volume) -> None:
    kind = nibabel.Nifti2Image if isinstance(like.header, nibabel.Nifti2Header) else nibabel.Nifti1Image
    image = kind(label, like.affine, dtype=label.dtype)
    if isinstance(like.header, nibabel.Nifti1Header):  # readers differ in which form they trust: keep both
        image.header.set_zooms(like.header.get_zooms()[:3])
        image.set_qform(*like.header.get_qform(coded=True))
        image.set_sform(*like.header.get_sform(coded=True))
        image.header["xyzt_units"] = like.header["xyzt_units"]
    else:
        directions = like.placement[:3, :3] / steps_of(like.placement)
        if np.allclose(directions.T @ directions, np.eye(3), atol=1e-4):  # a qform cannot hold a shear
            image.set_qform(like.affine, "scanner")
        image.header.set_xyzt_units("mm")
    if like.mark:
        image.header["descrip"] = f"{MARK}:{like.mark}"
    nibabel.save(image, path)
