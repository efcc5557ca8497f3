"""dcpseg as an algorithm of Auto3DSeg."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.apps.auto3dseg import BundleAlgo
from monai.data import MetaTensor

from .. import api
from ..cohort.cases import Case
from ..cohort.datalists import datalist_case, read_object
from ..cohort.subjects import subject_key, with_subjects
from ..cohort.values import label_values
from ..config.layering import read_yaml
from ..files import write_json
from ..inference.segment import Segmenter
from ..inference.transforms import check_fits_a_byte
from ..jobs.predict import load_segmenter
from ..labels.scheme import LabelScheme
from ..model.run import RunFolder

KEPT_MODELS = 16  # more than a study has folds


@lru_cache(KEPT_MODELS)
def _loaded(run: Path, version: str) -> Segmenter:
    """The ensemble asks for one scan at a time. Auto3DSeg pickles an algorithm, so that cannot hold its model."""
    return load_segmenter({"bundle_root": run})


class DCPAlgo(BundleAlgo):
    """Each fold is a run in `WORK_DIR/NAME_FOLD/run`, whose test cases are the fold's own."""

    @property
    def run(self) -> RunFolder:
        return RunFolder(Path(self.output_path, "run"))

    def export_to_disk(self, output_path: str, algo_name: str, **kwargs: Any) -> None:
        """Write the fold's datalist. No scan of a held-out subject is trained on."""
        source = read_yaml(Path(self.data_list_file))
        datalist = read_object(Path(source["datalist"]))
        root = Path(source["dataroot"]).absolute()

        def located(entry: Any) -> dict[str, Any]:
            entry = entry if isinstance(entry, dict) else {"image": entry}
            files = {key: np.ravel(entry[key]) for key in ("image", "label") if entry.get(key)}
            return entry | {key: [str(root / name) for name in names] for key, names in files.items()}

        training = list(map(located, datalist["training"]))
        unlabeled = [located(entry) for key in ("unlabeled", "unlabelled") for entry in datalist.get(key, [])]
        self.output_path = str(Path(output_path, algo_name))
        file = Path(self.output_path, "datalist.json")
        cases = with_subjects([datalist_case(entry, file) for entry in (*training, *unlabeled)])
        values = {
            value for case in cases if case.label for value in label_values(case.read_label().data, case.label[0])
        }
        check_fits_a_byte(LabelScheme({str(value): value for value in values}), "Auto3DSeg")
        for entry, case in zip((*training, *unlabeled), cases, strict=True):
            entry["subject"] = case.subject or None

        held_out = [entry for entry in training if entry.get("fold") == kwargs["fold"]]
        subjects = {subject_key(entry["subject"]) for entry in held_out if entry["subject"]}
        fold = {
            key: [e for e in entries if e not in held_out and subject_key(e["subject"] or "") not in subjects]
            for key, entries in (("training", training), ("unlabeled", unlabeled))
        }
        described = {"labels": datalist.get("labels"), "modality": datalist.get("modality") or source.get("modality")}
        write_json(file, fold | {"test": held_out} | described)

    def train(self, train_params: dict[str, Any] | None = None, device_setting: dict[str, Any] | None = None) -> Any:
        """Takes dcpseg's settings. Those that begin with `num_`, such as `num_epochs`, are other algorithms'."""
        settings = {name: value for name, value in (train_params or {}).items() if not name.startswith("num_")}
        return api.train(Path(self.output_path, "datalist.json"), self.run.path, **settings)

    def get_score(self, *args: Any, **kwargs: Any) -> float | None:
        summary = self.run.summary("test")
        return summary and summary["mean"]["dice"]  # type: ignore[return-value]

    def predict(self, predict_files: list[Any], predict_params: dict[str, Any] | None = None) -> list[MetaTensor]:
        """Probabilities on each scan's grid. A class's channel is its label value, as the ensemble expects."""
        segmenter = _loaded(self.run.path, self.run.model_name())
        values = segmenter.labels.values
        labels = read_yaml(Path(self.data_stats_files))["stats_summary"]["label_stats"]["labels"]
        predictions = []
        for entry in predict_files:
            files = tuple(map(Path, np.ravel(entry["image"] if isinstance(entry, dict) else entry)))
            result = segmenter(Case(files), keep_probabilities=True)
            maps = torch.zeros(int(max(*labels, *values)) + 1, *result.label.shape)
            maps[values] = torch.from_numpy(np.stack(result.probabilities)).float()
            removed = torch.from_numpy(result.label == 0) & (maps[0] < maps.amax(0))  # by the largest-piece rule
            maps[:, removed] = torch.eye(len(maps))[:, :1]
            affine = result.prepared.scan.placement
            meta = {"filename_or_obj": str(files[0]), "original_affine": affine, "spatial_shape": result.label.shape}
            predictions.append(MetaTensor(maps, torch.tensor(affine), meta))
        return predictions
