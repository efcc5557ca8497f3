"""What a run's finished model shows: scores on its held-out cases, or else a preview of unlabelled ones."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..cohort.cases import Case
from ..cohort.outputs import CONFIDENCE
from ..cohort.survey import Survey
from ..config.layering import Config
from ..labels.scheme import LabelScheme
from ..model.run import PREVIEW, RunFolder, model_config
from ..planning import Plan
from ..planning.sliding_windows import quick_stride, scan_work, training_work
from ..report.verdict import CROPPED
from ..scoring.evaluate import score_pairs
from ..training import ranks
from .predict import predict_cases

PREVIEW_SCANS = 6  # enough for the report to show a best, a median and a worst
PREVIEW_SHARE = 0.05  # of the training's work
LEAST_PREVIEW_WORK = 1e7  # voxels through the network, which any run may spend: a few seconds

Pairs = list[tuple[Case, Case]]  # predictions with their references


@dataclass
class RunResults:
    """Each step skips what an earlier command has done, and only the first process scores.

    Args:
        run: the finished run.
        saved: its config.
        survey: its cases.
    """

    run: RunFolder
    saved: Config
    survey: Survey

    def score_held_out(self, use: str) -> None:
        cases = self.survey.cohort.groups()[use]
        if cases and not ranks.gather(self.run.summary(use))[0]:
            folder = self.run.path / use / "predictions"
            self._predict(cases, folder)
            self.score(with_predictions(cases, folder), use)

    def score(self, pairs: Pairs, use: str) -> None:
        if pairs and ranks.rank() == 0:
            print(f"Scores on the {use} cases:")
            labels = LabelScheme(self.saved["classes"], self.saved["merge_classes"], self.saved["regions"])
            score_pairs(pairs, self.run.path / use, self.saved["units"], labels)
            if self.saved["crop_to_label"]:
                print(CROPPED)

    def preview(self) -> None:
        """With no held-out scores, predict as many unlabelled scans as cost little beside the training."""
        unlabeled = self.survey.records["unlabeled"]
        folder = self.run.path / PREVIEW / "predictions"
        if not unlabeled or ranks.gather(self.run.summaries() or (folder / CONFIDENCE).exists())[0]:
            return
        plan = Plan(self.saved)
        stride = quick_stride(plan, self.saved["whole_scans"])
        allowance = max(PREVIEW_SHARE * training_work(plan, self.run.record()["iterations"]), LEAST_PREVIEW_WORK)
        affordable = int(allowance / np.median([scan_work(plan, record, stride) for record in unlabeled]))
        if not affordable:
            print("The report has no preview, as one scan would take long beside this training. Use dcpseg predict.")
            return
        picks = np.unique(np.linspace(0, len(unlabeled) - 1, min(affordable, PREVIEW_SCANS)).round().astype(int))
        self._predict([unlabeled[index].case for index in picks], folder, stride)

    def _predict(self, cases: list[Case], folder: Path, stride: list[int] | None = None) -> None:
        """Each process predicts its share of the cases, which may be none."""
        settings = {name: self.saved[name] for name in ("device", "precision")}
        settings |= {"bundle_root": self.run.path, "output_dir": folder}
        if stride:
            settings["window_stride"] = stride
        if ranks.size() > 1:
            print(f"{ranks.size()} processes share the {len(cases)} scans. The first one's share:")
        predict_cases(model_config(settings), cases[ranks.rank() :: ranks.size()])
        ranks.wait()


def with_predictions(cases: list[Case], folder: Path) -> Pairs:
    return [(Case((folder / case.output,), (folder / case.output,)), case) for case in cases if case.label]
