"""How well confidence finds the scans that are segmented badly."""

import math
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np
from scipy.stats import spearmanr

from dcpseg.scripts import api
from dcpseg.scripts.files import read_csv
from dcpseg.scripts.inference.confidence import UNLIKE
from dcpseg.scripts.model.profile import Profile
from dcpseg.scripts.model.run import RunFolder
from dcpseg.scripts.scoring.statistics import case_dice
from dcpseg.scripts.tables import markdown_table

from .suite import WHOLE_SCANS

FAILURE = 0.15  # of Dice below the median of the run's scans
REVIEWED = 0.2  # the share of scans that a user looks at, the most doubtful first


def failures(out: str) -> None:
    """Predict the test scans with each finished DCP run in `out`, the output folder of `suite`.

    Prints Spearman's correlation of confidence with true Dice, and how many failures the most doubtful fifth holds.
    """
    figures = defaultdict(list)
    for summary in sorted(Path(out).glob("*/dcp-*/test/summary.json")):
        run = summary.parents[1]
        figures[run.parent.name].append(failure_figures(*_judged_and_scored(RunFolder(run))))
    whole = [name for name in WHOLE_SCANS if name in figures]
    if not whole:
        raise SystemExit(f"{out} has no finished DCP run on {', '.join(WHOLE_SCANS)}.")
    rows = [["Data", "Runs", "Spearman", "Failures", "In the most doubtful fifth", "Most that it can hold"]]
    for title, names in [*((name, [name]) for name in figures), (f"Mean and sum of {', '.join(whole)}", whole)]:
        correlation = fmean(fmean(run[0] for run in figures[name]) for name in names)
        counts = [run[1:] for name in names for run in figures[name]]
        failed, found, possible = np.sum(counts, 0).tolist()
        share = f" ({found / failed:.0%})" if failed else ""
        rows.append([title, str(len(counts)), f"{correlation:.2f}", str(failed), f"{found}{share}", str(possible)])
    print(markdown_table(rows))


def failure_figures(confidence: np.ndarray, unusual: np.ndarray, dice: np.ndarray) -> tuple[float, int, int, int]:
    """The correlation, the failures, those of them in the most doubtful fifth, and the most that it could hold.

    The fifth is that of review.html, on which the `unusual` scans come first.
    """
    failed = dice <= np.median(dice) - FAILURE
    reviewed = np.lexsort((confidence, ~unusual))[: math.ceil(REVIEWED * len(dice))]
    count = int(failed.sum())
    return float(spearmanr(confidence, dice)[0]), count, int(failed[reviewed].sum()), min(count, len(reviewed))


def _judged_and_scored(run: RunFolder) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    profile = Profile.read(run.profile)
    if not (profile and profile.spreads):
        print(f"{run.path} does not know its labels' sizes, so its confidence is the agreement alone.")
    with TemporaryDirectory() as scratch:
        api.evaluate(bundle_root=run.path, dataset_dir=run.datalist, output_dir=scratch)
        dice = case_dice(Path(scratch))
        rows = read_csv(Path(scratch, "predictions", "confidence.csv"))
    by_case = {row["case"]: row for row in rows}
    confidence = np.array([float(by_case[case]["confidence"]) for case in dice])
    unusual = np.array([UNLIKE in by_case[case]["flags"] for case in dice])
    return confidence, unusual, np.array(list(dice.values()))
