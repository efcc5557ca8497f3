"""Small cohorts, written with the formats' own libraries, and short ways to run the jobs."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
import yaml

from dcpseg.scripts import api
from dcpseg.scripts.config.layering import training_config
from dcpseg.scripts.hardware import find_hardware
from dcpseg.scripts.jobs.assembly import training_components
from dcpseg.scripts.jobs.reading import survey_cases
from dcpseg.scripts.labels.scheme import LabelScheme
from dcpseg.scripts.planning import make_plan
from dcpseg.scripts.training.schedule import Schedule

REPOSITORY = Path(__file__).parents[1]
SHAPE = (16, 20, 12)
AFFINE = np.array([[1.0, 0, 0, -8], [0, 1.25, 0, 3], [0, 0, 1.5, 20], [0, 0, 0, 1]])
QUICK = {"device": "cpu", "precision": "float32", "network_def::width": 8, "report": False}
QUICK |= {"plausible_only": False}  # or a run of a few steps would admit no pseudo-label
LEARNS = {"iterations": 150, "learning_rate": 0.01, "plausible_only": True}  # enough for the two blobs
STORED = {"iterations": 120, "learning_rate": 0.01, "strides": [[2, 2, 2]], "network_def::depths": [1]}  # of `stored`
STORED |= {"plausible_only": True}


def scheme(channels=2):
    """Labels with the values from 1 up to, but not including, `channels`."""
    return LabelScheme({f"class {value}": value for value in range(1, channels)})


def ball(shape, centre, radius):
    return np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - centre, axis=-1) <= radius


def scan(seed, shape=SHAPE):
    """A bright blob (class 1) and a dark one (class 2), in noise."""
    rng = np.random.default_rng(seed)
    label = np.zeros(shape, np.uint8)
    for value, place in enumerate([(0.4, 0.27, 0.5), (0.6, 0.73, 0.5)], 1):
        label[ball(shape, np.multiply(place, shape) + rng.uniform(-1, 1, 3), rng.uniform(3, 4))] = value
    return (np.array([200, 300, 100])[label] + rng.normal(0, 10, shape)).round().astype(np.float32), label


def save(path, array, affine=AFFINE):
    """NIfTI through nibabel, and every other format through SimpleITK."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if ".nii" in path.name.lower():
        nib.save(nib.Nifti1Image(array, affine), path)
    else:
        sitk.WriteImage(to_itk(array, affine), str(path))
    return path


def to_itk(array, affine):
    lps, spacing = np.diag([-1, -1, 1]) @ affine[:3], np.linalg.norm(affine[:3, :3], axis=0)
    image = sitk.GetImageFromArray(np.ascontiguousarray(array.T))
    image.SetSpacing(spacing.tolist())
    image.SetDirection((lps[:, :3] / spacing).ravel().tolist())
    image.SetOrigin(lps[:, 3].tolist())
    return image


def from_itk(image):
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    affine[:3, 3] = image.GetOrigin()
    return sitk.GetArrayFromImage(image).T, np.diag([-1, -1, 1, 1]) @ affine


def load(path):
    return from_itk(sitk.ReadImage(str(path)))


def reoriented(array, affine, orientation):
    image = nib.Nifti1Image(array, affine).as_reoriented(np.array(orientation))
    return np.asarray(image.dataobj), image.affine


def save_dicom(folder, array, affine=AFFINE, series="1.2.3.4", suffix=".dcm", skip=()):
    folder.mkdir(parents=True, exist_ok=True)
    volume, writer = to_itk(array.astype(np.int16), affine), sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    writer.SetImageIO("GDCMImageIO")
    direction = np.reshape(volume.GetDirection(), (3, 3))
    for k in set(range(array.shape[2])) - set(skip):
        plane = volume[:, :, k]
        tags = {
            "0008|0060": "CT",
            "0020|000d": "1.2.3",
            "0020|000e": series,
            "0020|0011": "1",
            "0020|0013": str(k),
            "0020|0032": "\\".join(f"{x:.6f}" for x in volume.TransformIndexToPhysicalPoint((0, 0, k))),
            "0020|0037": "\\".join(f"{x:.8f}" for x in direction.T[:2].ravel()),
        }
        for tag, value in tags.items():
            plane.SetMetaData(tag, value)
        file = folder / f"{series}-{k * 7 % 101}.dcm"  # names are not in slice order
        writer.SetFileName(str(file))
        writer.Execute(plane)
        file.rename(file.with_suffix(suffix))
    return folder


def write_folder(root, labeled=3, unlabeled=3, make=scan, suffix=".nii.gz", affine=AFFINE):
    for seed in range(labeled + unlabeled):
        image, label = make(seed)
        save(root / "images" / f"case{seed}{suffix}", image, affine)
        if seed < labeled:
            save(root / "labels" / f"case{seed}{suffix}", label, affine)
    return root


def write_datalist(root):
    write_folder(root, 9, 0)
    cases = [{"image": f"images/case{i}.nii.gz", "label": f"labels/case{i}.nii.gz"} for i in range(9)]
    content = {"training": cases[:3], "unlabeled": [{"image": c["image"]} for c in cases[3:7]], "test": cases[7:]}
    (root / "datalist.json").write_text(json.dumps(content))
    return root / "datalist.json"


def quick(full_network=False, **settings):
    return {name: value for name, value in QUICK.items() if not (full_network and "::" in name)} | settings


def train(data, out, **settings):
    return api.train(**quick(**{"iterations": 5} | settings), dataset_dir=data, output_dir=out)


class Killed(BaseException):
    pass


def interrupt(monkeypatch, after, *arguments, **settings):
    """Train, and die in the step that follows step `after`."""
    advance = Schedule.advance

    def dying(self):
        if self.iteration == after:
            raise Killed
        advance(self)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Schedule, "advance", dying)
        train(*arguments, checkpoint_seconds=0, **settings)


def predict(model, images, out, **settings):
    return api.predict(
        bundle_root=model, dataset_dir=images, output_dir=out, device="cpu", precision="float32", **settings
    )


def survey(data, **settings):
    return survey_cases(training_config(settings | {"dataset_dir": data})[0])


def plan(data, speed=1.4e6, **settings):
    found = survey(data, **settings)
    assert not found.problems
    hardware = SimpleNamespace(work_per_second=lambda timed: speed, fitting_voxels=lambda classes: np.inf)
    return make_plan(found, training_config(settings)[0], hardware).settings


def components(data, out, **settings):
    """The objects of a training run, built from the shipped configs but not started."""
    settings = quick(**{"iterations": 10, "output_dir": out} | settings)
    return training_components(plan(data, **settings), survey(data, **settings), find_hardware("cpu", "float32"))


def edit_yaml(file, **entries):
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | entries, sort_keys=False))


def weights(run):
    return torch.load(run / "models" / "model.pt", weights_only=True)


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def dice(a, b):
    return 2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b))


DCPSEG = [str(Path(sys.executable).with_name("dcpseg"))]
BUNDLE = [sys.executable, "-m", "monai.bundle", "run"]


def run(*command, cwd=None):
    return subprocess.run([str(part) for part in command], cwd=cwd, capture_output=True, encoding="utf-8", check=False)
