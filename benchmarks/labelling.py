"""How well confidence and suggestions do, judged by labels that training never saw.

`labels` is a folder or a datalist that has the labels of the run's unlabelled scans.
"""

from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from dcpseg.scripts import api
from dcpseg.scripts.cohort.cases import Case
from dcpseg.scripts.cohort.layouts import find_cohort
from dcpseg.scripts.files import read_csv, read_json, write_json
from dcpseg.scripts.model.run import RunFolder
from dcpseg.scripts.scoring.statistics import case_dice


def _revealed(cases: list[Case], labels: str) -> list[Case]:
    known = {case.image: case.label for case in find_cohort(Path(labels).absolute()).labeled}
    return [replace(case, label=known[case.image]) for case in cases]


def _spearman(guesses: dict[str, float], truth: dict[str, float]) -> str:
    return f"Spearman {spearmanr([guesses[name] for name in truth], list(truth.values()))[0]:.2f}"


def confidence(run: str, labels: str, informed: str | None = None) -> None:
    """Spearman's correlation of confidence with true Dice, on the run's unlabelled scans and on its test scans.

    `informed` is a run that had those labels, for comparison: agreement with it is a confidence that no user has.
    """
    cohort = RunFolder(Path(run)).cohort()
    for name, cases in (("unlabelled", _revealed(cohort.unlabeled, labels)), ("test", cohort.test)):
        with TemporaryDirectory() as scratch:
            datalist, ours, theirs, between = (Path(scratch, n) for n in ("cases.json", "ours", "theirs", "between"))
            write_json(datalist, {"test": replace(cohort, test=cases).datalist()["test"]})
            api.evaluate(bundle_root=run, dataset_dir=datalist, output_dir=ours)
            dice, rows = case_dice(ours), read_csv(ours / "predictions" / "confidence.csv")
            guesses = {row["case"]: float(row["confidence"]) for row in rows}
            print(
                f"{len(dice)} {name} scans: {_spearman(guesses, dice)}, Dice {fmean(dice.values()):.3f}, "
                f"confidence {fmean(guesses.values()):.3f}, {sum(bool(row['flags']) for row in rows)} flags"
            )
            if informed:
                api.evaluate(bundle_root=informed, dataset_dir=datalist, output_dir=theirs)
                api.evaluate(ours / "predictions", theirs / "predictions", between)
                print(f"Agreement with the informed model: {_spearman(case_dice(between), dice)}")
                print(f"The informed model's own Dice: {_spearman(case_dice(theirs), dice)}")


def suggestions(data: str, labels: str, out: str, seed: int = 0, count: int = 4, **settings: Any) -> None:
    """Train on `data`; then go on from that model with `count` more labels, suggested or random."""
    settings |= {"seed": seed, "report": False}
    runs = {"before": api.train(data, Path(out, "before"), **settings)}
    cohort = RunFolder(runs["before"]).cohort()
    ranked = [row["case"] for row in read_csv(api.suggest(runs["before"], drafts=0))]
    drawn = np.random.default_rng(seed).choice(sorted(ranked), count, replace=False).tolist()
    for name, picks in (("suggested", ranked[:count]), ("random", drawn)):
        added, rest = ([case for case in cohort.unlabeled if (case.name in picks) == new] for new in (True, False))
        grown, datalist = replace(cohort, labeled=cohort.labeled + _revealed(added, labels)), Path(out, f"{name}.json")
        write_json(datalist, replace(grown, unlabeled=rest).datalist())
        runs[name] = api.train(datalist, Path(out, name), init=runs["before"], **settings)
    for name, run in runs.items():
        print(f"seed {seed}, {name}: test Dice {100 * read_json(run / 'test' / 'summary.json')['mean']['dice']:.2f}")
