"""The bundle's evaluator: a label map for each scan, and a table of confidence, flags and volumes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..cohort.cases import Case
from ..cohort.outputs import CONFIDENCE, OutputFolder
from ..cohort.results import check_writable, map_name, write_result
from ..config.components import Components
from ..errors import InputError, naming_memory, noting
from ..model.run import model_config
from ..scoring.removed import describe_removed
from .confidence_table import confidence_row, model_name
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
        folder = OutputFolder(
            Path(self.output_dir), self.dataset.data, self.segmenter.classes, self.segmenter.labels.regions
        )
        written = []
        rows = []
        problems: list[str] = []
        model = model_name(self.segmenter)
        classes = self.segmenter.classes
        try:
            for case in tqdm(self.dataset.data, "predicting", leave=False, disable=None, unit="scan"):
                with noting(problems), naming_memory(f"segmenting {case.image[0]}"):
                    check_writable(folder, case, classes)
                    result = self.segmenter(case, self.probabilities, self.uncertainty)
                    written.append(write_result(folder, case, result.label, result.prepared.scan, classes))
                    rows.append(confidence_row(self.segmenter, case, result) | {"model": model})
                    for name, values in self._maps(result):
                        folder.inner(name).write_map(map_name(case), values.astype(np.float32), result.prepared.scan)
        finally:  # the table must describe the files that were written, also after Ctrl-C
            print(f"Wrote {len(written)} of {len(self.dataset.data)} predictions to {self.output_dir}")
            with noting(problems):
                folder.update_table(Path(CONFIDENCE), rows, "file")
        if flagged := [row for row in rows if row["flags"]]:
            print(f"{len(flagged)} are flagged in {CONFIDENCE}, such as {flagged[0]['case']}: {flagged[0]['flags']}")
        for line in describe_removed(rows, self.segmenter.classes):
            print(f"{line} Give --keep_largest false to keep them.")
        if problems:
            raise InputError(*problems)
        return written

    def _maps(self, result: Segmentation) -> Iterator[tuple[str, np.ndarray]]:
        labels = self.segmenter.labels
        maps = result.probabilities
        if maps and labels.regions:
            maps = [maps[0], *labels.totals(maps[1:])]
        for value, probability in zip([0, *labels.names], maps, strict=False):
            yield f"probability-{value}", probability
        if self.uncertainty:
            yield "uncertainty", 1 - result.certainty


def ensemble(model: Model, others: Sequence[Path]) -> Segmenter:
    """The `others` keep their own settings, on `model`'s hardware."""
    hardware = {"device": model.hardware.device, "precision": model.hardware.precision}
    return Segmenter([model, *(Components(model_config(hardware | {"bundle_root": root}))["model"] for root in others)])
