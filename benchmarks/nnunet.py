"""nnU-Net v2 as a rival, on the same labels and in the same time."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

import nibabel
import numpy as np
import torch

from dcpseg.scripts.cohort.cases import Case
from dcpseg.scripts.cohort.layouts import find_cohort
from dcpseg.scripts.cohort.values import label_values
from dcpseg.scripts.files import write_json
from dcpseg.scripts.labels.scheme import LabelScheme
from dcpseg.scripts.scoring.evaluate import score_pairs


def _write_cases(cases: Sequence[Case], values: list[int], folder: Path, part: str) -> None:
    labels = LabelScheme({str(value): value for value in values})
    for role in ("images", "labels"):
        (folder / f"{role}{part}").mkdir(parents=True)
    for index, case in enumerate(cases):
        scan = case.read_image()
        arrays = {f"images{part}/{index}_{channel:04}": x.astype(np.float32) for channel, x in enumerate(scan.data)}
        arrays[f"labels{part}/{index}"] = labels.encode(case.read_label(scan).data[0])
        for name, array in arrays.items():
            nibabel.save(nibabel.Nifti1Image(array, scan.placement), folder / f"{name}.nii.gz")


def nnunet(data: str, out: str, environment: str, minutes: float, modality: str = "MRI") -> None:
    """Plan and train nnU-Net's 3d_fullres on the CPU with the labels of `data`, and score it on the test scans.

    `environment` is a virtual environment that has the package nnunetv2. `modality` is MRI or CT.
    """
    cohort, root = find_cohort(Path(data).absolute()), Path(out).absolute()
    folder, predictions = root / "raw" / "Dataset001_Rival", root / "predictions"
    values = sorted({value for case in cohort.labeled for value in label_values(case.read_label().data, case.name)})
    _write_cases(cohort.labeled, values, folder, "Tr")
    _write_cases(cohort.test, values, folder, "Ts")
    description = {
        "channel_names": dict.fromkeys(range(len(cohort.labeled[0].read_image().data)), modality),
        "labels": {"background": 0} | {str(value): index for index, value in enumerate(values, 1)},
        "numTraining": len(cohort.labeled),
        "file_ending": ".nii.gz",
    }
    write_json(folder / "dataset.json", description)
    variables = {f"nnUNet_{name}": str(root / name) for name in ("raw", "preprocessed", "results")} | {
        "nnUNet_extTrainer": str(Path(__file__).with_name("trainers")),
        "nnUNet_def_n_proc": str(torch.get_num_threads()),
        "MINUTES": str(minutes),
    }

    def call(command: str, *arguments: str | Path, **more: str) -> None:
        program = Path(environment, "bin", f"nnUNetv2_{command}")
        subprocess.run([program, *arguments], env=os.environ | variables | more, check=True)

    trainer, model = ["-tr", "TimedTrainer", "-device", "cpu"], ["-d", "1", "-c", "3d_fullres"]
    call("plan_and_preprocess", *model, "-np", "1", "-npfp", "1")
    call("train", "1", "3d_fullres", "all", *trainer, nnUNet_n_proc_DA="0")  # workers would compete for the cores
    call(
        "predict", "-i", folder / "imagesTs", "-o", predictions, "-f", "all", *model, *trainer, "-npp", "0", "-nps", "0"
    )
    pairs = [
        (Case((predictions / path.name,), (predictions / path.name,)), Case((path,), (path,), name=path.name))
        for path in sorted((folder / "labelsTs").iterdir())
    ]
    score_pairs(pairs, root, "mm")
