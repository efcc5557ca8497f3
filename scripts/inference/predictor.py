"""The bundle's evaluator: a label map for each scan, and a table of confidence, flags and volumes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ..cohort.cases import Case
from ..cohort.outputs import CONFIDENCE, OutputFolder
from ..config.components import Components
from ..errors import InputError
from ..model.run import model_config
from .model import Model
from .segment import Segmentation, Segmenter


@dataclass
class Scans:
    """The bundle's `dataset`. Each model of an ensemble preprocesses a scan in its own way, so this does not."""

    data: Sequence[Case]


@dataclass
class Predictor:
    """Segments each scan, and writes the results.

    Args:
        segmenter: one model, or an ensemble.
        dataset: the scans.
        output_dir: the folder for the label maps and confidence.csv.
        probabilities: also write each class's probability map.
        uncertainty: also write the uncertainty map.
    """

    segmenter: Segmenter
    dataset: Scans
    output_dir: Path
    probabilities: bool = False
    uncertainty: bool = False

    def run(self) -> list[Path]:
        """Write every prediction that can be made; then raise for those that could not."""
        self.segmenter.load()
        folder = OutputFolder(Path(self.output_dir), self.dataset.data, self.segmenter.classes)
        written = []
        rows = []
        problems: list[str] = []
        for case in tqdm(self.dataset.data, "predicting", leave=False, disable=None, unit="scan"):
            try:
                folder.check_free(case.output)
                result = self.segmenter(case, self.probabilities)
                written.append(folder.write_map(case.output, result.label, result.prepared.scan))
                rows.append(self._row(case, result))
                for name, values in self._maps(result):
                    folder.inner(name).write_map(case.output, values.astype(np.float32), result.prepared.scan)
            except InputError as error:
                problems += error.args
        print(f"Wrote {len(written)} of {len(self.dataset.data)} predictions to {self.output_dir}")
        if flagged := [row for row in rows if row["flags"]]:
            print(f"{len(flagged)} are flagged in {CONFIDENCE}, such as {flagged[0]['case']}: {flagged[0]['flags']}")
        try:
            folder.update_table(Path(CONFIDENCE), rows, "file")
        except InputError as error:
            problems += error.args
        if problems:
            raise InputError(*problems)
        return written

    def _maps(self, result: Segmentation) -> Iterator[tuple[str, np.ndarray]]:
        for value, probability in zip(self.segmenter.labels.values, result.probabilities, strict=False):
            yield f"probability-{value}", probability
        if self.uncertainty:
            yield "uncertainty", 1 - result.certainty

    def _row(self, case: Case, result: Segmentation) -> dict[str, Any]:
        confidence, flags, _ = self.segmenter.judge(result)
        scan = result.prepared.scan
        row = {"case": case.name, "file": case.output.as_posix(), "confidence": round(confidence, 5)}
        row["flags"] = "; ".join(flags)
        for name, voxels in zip(self.segmenter.classes, result.voxels.tolist(), strict=True):
            row |= {f"{name} (ml)": scan.millilitres(voxels), f"{name} (voxels)": voxels}
        return row


def ensemble(model: Model, others: Sequence[Path]) -> Segmenter:
    """The `others` keep their own settings, on `model`'s hardware."""
    hardware = {"device": model.hardware.device, "precision": model.hardware.precision}
    return Segmenter([model, *(Components(model_config(hardware | {"bundle_root": root}))["model"] for root in others)])
