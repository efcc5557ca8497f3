"""Short ways to audit and to score small cohorts, with no training."""

import nibabel as nib
import nrrd
import numpy as np
from helpers import AFFINE

from dcpseg.scripts.cohort.options import DataOptions
from dcpseg.scripts.cohort.survey import survey_dataset
from dcpseg.scripts.jobs.evaluate import evaluate_files


def audit(data, **options):
    return survey_dataset(DataOptions(data, **options))


def score(predictions, labels, **options):
    return evaluate_files(predictions, DataOptions(labels, **options), predictions.parent / ".scores", "mm")


def counts(survey):
    return {use: len(records) for use, records in survey.records.items() if records}


def save_segments(path, label, names, affine=AFFINE):
    """A segmentation as 3D Slicer saves it, in place of any NIfTI of its name. `names` are by value."""
    header = {"space": "RAS", "space origin": affine[:3, 3], "space directions": affine[:3, :3].T}
    header["Segmentation_MasterRepresentation"] = "Binary labelmap"
    for i, (value, name) in enumerate(names.items()):
        header |= {f"Segment{i}_Name": name, f"Segment{i}_Layer": "0", f"Segment{i}_LabelValue": str(value)}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_name(path.name.replace(".seg.nrrd", ".nii.gz")).unlink(missing_ok=True)
    nrrd.write(str(path), np.asarray(label, np.uint8), header)
    return path


def save_layers(path, masks):
    """A segmentation with each of the `masks`, which are by name, in a layer of its own."""
    directions = np.vstack([np.full(3, np.nan), AFFINE[:3, :3].T])
    header = {"space": "RAS", "space origin": AFFINE[:3, 3], "space directions": directions}
    for i, name in enumerate(masks):
        header |= {f"Segment{i}_Name": name, f"Segment{i}_Layer": str(i), f"Segment{i}_LabelValue": "1"}
    path.parent.mkdir(parents=True, exist_ok=True)
    nrrd.write(str(path), np.array(list(masks.values()), np.uint8), header)


def save_forms(path, array, qform=None, sform=None, unit="mm", pixdim=None):
    image = nib.Nifti1Image(array, None)
    image.set_qform(qform, int(qform is not None))
    image.set_sform(sform, 2 * (sform is not None))
    image.header.set_xyzt_units(unit)
    if pixdim:
        image.header.set_zooms(pixdim)
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(image, path)
    return path
