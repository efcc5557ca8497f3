"""dcpseg as an algorithm of Auto3DSeg."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.apps.auto3dseg import BundleAlgo
from monai.data import MetaTensor

from .. import api
from ..cohort.cases import Case
from ..cohort.datalists import class_names, read_object
from ..config.layering import read_yaml
from ..files import write_json
from ..jobs.predict import load_segmenter
from ..model.run import RunFolder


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
            return entry | {key: [root / name for name in names] for key, names in files.items()}

        training = list(map(located, datalist["training"]))
        unlabeled = [located(entry) for key in ("unlabeled", "unlabelled") for entry in datalist.get(key, [])]
        held_out = [entry for entry in training if entry.get("fold") == kwargs["fold"]]
        subjects = {entry.get("subject") for entry in held_out} - {None}
        fold = {
            key: [entry for entry in entries if entry not in held_out and entry.get("subject") not in subjects]
            for key, entries in (("training", training), ("unlabeled", unlabeled))
        }
        self.output_path = str(Path(output_path, algo_name))
        write_json(Path(self.output_path, "datalist.json"), fold | {"test": held_out, "labels": class_names(datalist)})

    def train(self, train_params: dict[str, Any] | None = None, device_setting: dict[str, Any] | None = None) -> Any:
        """Takes dcpseg's settings. Those that begin with `num_`, such as `num_epochs`, are other algorithms'."""
        settings = {name: value for name, value in (train_params or {}).items() if not name.startswith("num_")}
        return api.train(Path(self.output_path, "datalist.json"), self.run.path, **settings)

    def get_score(self, *args: Any, **kwargs: Any) -> float | None:
        summary = self.run.summary("test")
        return summary and summary["mean"]["dice"]  # type: ignore[return-value]

    def predict(self, predict_files: list[Any], predict_params: dict[str, Any] | None = None) -> list[MetaTensor]:
        """Probabilities on each scan's grid. A class's channel is its label value, as the ensemble expects."""
        segmenter = load_segmenter({"bundle_root": self.run.path})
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
