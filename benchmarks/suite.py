"""Whether the unlabelled scans help, on every data set of the suite."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dcpseg.scripts import api
from dcpseg.scripts.files import read_csv, read_json
from dcpseg.scripts.scoring.statistics import case_dice, mean_interval
from dcpseg.scripts.tables import markdown_table

# Each set's place in the suite's folder, and the settings that give its split. The recipe is the same for all.
SETS: dict[str, tuple[str, dict[str, Any]]] = {
    "abdomen": ("abdomen/test.json", {}),
    "neck": ("neck/test.json", {}),
    "glioma": ("glioma/test.json", {}),
    "prostate": ("prostate/test.json", {}),
    "la": ("la", {"labeled": 4}),
    "acdc": ("acdc", {"labeled": 14, "validations": 0}),
    "hippocampus": ("hippocampus/labeled_4.json", {}),
}
WHOLE_SCANS = "abdomen", "neck", "glioma", "prostate"  # each also has an `all.json`, in which every scan is labelled
METHODS = "supervised", "dcp"


def suite(
    data: str, out: str, minutes: float = 10, seeds: int | Sequence[int] = (0, 1), sets: str | Sequence[str] = (*SETS,)
) -> None:
    """Train with and without the unlabelled scans on each of `sets` in the folder `data`, and print the test scores.

    Whole scans are also trained with every label, on the first seed, which shows what there is to gain.
    The budget is the processor's time, so set OMP_NUM_THREADS=1. Finished runs are not repeated.
    """
    rows = [["Data", "Minutes", "Labels alone", "DCP", "Gain (95% interval)", "Every label", "DCP's volumes"]]
    for name in listed(sets):
        alone, dcp = (
            [scores_of(Path(data), Path(out), name, method, minutes, seed) for seed in listed(seeds)]
            for method in METHODS
        )
        _, low, high = mean_interval(100 * (_by_case(dcp) - _by_case(alone)))
        gain = f"{mean_dice(dcp) - mean_dice(alone):+.1f} ({low:+.1f} to {high:+.1f})"
        ceiling = ""
        if name in WHOLE_SCANS:
            ceiling = f"{mean_dice([ceiling_scores(Path(data), Path(out), name, minutes, listed(seeds)[0])]):.1f}"
        scores = [f"{mean_dice(runs):.1f}" for runs in (alone, dcp)]
        rows.append([name, f"{minutes:g}", *scores, gain, ceiling, volume_errors(dcp)])
    print(markdown_table(rows))


def listed(given: Any) -> list[Any]:
    """The command line gives one value as itself, and several as a list."""
    return list(np.atleast_1d(given).tolist())


def scores_of(data: Path, out: Path, name: str, method: str, minutes: float, seed: int) -> Path:
    """The folder with a run's test scores."""
    source, split = SETS[name]
    run = out / name / f"{method}-{minutes:g}-minutes-seed-{seed}"
    return train_once(data / source, run, out, method=method, minutes=minutes, seed=seed, **split)


def ceiling_scores(data: Path, out: Path, name: str, minutes: float, seed: int) -> Path:
    """As `scores_of`, for a run in which no label is hidden."""
    run = out / name / f"every-label-{minutes:g}-minutes-seed-{seed}"
    return train_once(data / name / "all.json", run, out, method="supervised", minutes=minutes, seed=seed)


def train_once(source: Path, run: Path, out: Path, **settings: Any) -> Path:
    """The folder with the test scores of `run`, which is trained unless it is finished. `out` holds the cache."""
    if not (run / "test" / "summary.json").exists():
        api.train(source, run, report=False, cache_dir=out / "cache", **settings | {"schedule::processor_time": True})
    return run / "test"


def mean_dice(folders: list[Path]) -> float:
    return 100 * float(np.mean([read_json(folder / "summary.json")["mean"]["dice"] for folder in folders]))


def _by_case(folders: list[Path]) -> np.ndarray:
    return np.mean([list(case_dice(folder).values()) for folder in folders], 0)


def volume_errors(folders: list[Path]) -> str:
    """Per class, the median over scans of how far the predicted volume lies from the reference's."""
    ratios = defaultdict(list)
    for row in (row for folder in folders for row in read_csv(folder / "metrics.csv")):
        if reference := int(row["reference_voxels"] or 0):
            ratios[row["class"]].append(int(row["predicted_voxels"]) / reference)
    return ", ".join(f"{np.median(values) - 1:+.0%}" for values in ratios.values())
