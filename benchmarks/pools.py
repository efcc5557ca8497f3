"""Whether unlabelled scans of the wrong kind do harm."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from dcpseg.scripts import api
from dcpseg.scripts.cohort.cases import Case
from dcpseg.scripts.cohort.layouts import find_cohort
from dcpseg.scripts.files import write_json
from dcpseg.scripts.io.volume import window


def pool(data: str, out: str, foreign: str | None = None, **settings: Any) -> None:
    """Train on `data` with a spoilt pool of unlabelled scans.

    With `foreign`, every fifth is a crop of that cohort's scans. Without, each one's intensities are squared.
    """
    cohort, rng, spoilt = find_cohort(Path(data).absolute()), np.random.default_rng(0), []
    others = find_cohort(Path(foreign).absolute()).labeled if foreign else []
    Path(out, "pool").mkdir(parents=True, exist_ok=True)
    for index, case in enumerate(cohort.unlabeled):
        scan = case.read_image()
        image = scan.data[0].astype(np.float32)
        if not others:
            image = ((image - image.min()) / np.ptp(image)) ** 2
        elif index % 5 == 0:
            source = others[index // 5 % len(others)].read_image().data[0]
            room = np.subtract(source.shape, image.shape).clip(min=1)
            image = window(source, rng.integers(room), image.shape)
        spoilt.append(Case((Path(out, "pool", f"{index}.nii.gz").absolute(),)))
        nibabel.save(nibabel.Nifti1Image(image.astype(np.float32), scan.affine), spoilt[-1].image[0])
    write_json(Path(out, "datalist.json"), replace(cohort, unlabeled=spoilt).datalist())
    api.train(Path(out, "datalist.json"), Path(out, "run"), **settings)
