"""How well confidence and suggestions do, judged by labels that training never saw.

`labels` is a folder or a datalist that has the labels of the run's unlabelled scans.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from dcpseg.scripts import api
from dcpseg.scripts.data.cases import Case
from dcpseg.scripts.data.layouts import find_cohort
from dcpseg.scripts.engine.run import RunFolder
from dcpseg.scripts.files import read_csv, read_json, write_json
from dcpseg.scripts.results.compare import case_scores


def _revealed(cases: list[Case], labels: str) -> list[Case]:
    known = {case.image: case.label for case in find_cohort(Path(labels).absolute()).labeled}
    return [replace(case, label=known[case.image]) for case in cases]


def confidence(run: str, labels: str) -> None:
    """Spearman's correlation of confidence with true Dice, on the run's unlabelled scans and on its test scans."""
    cohort = RunFolder(Path(run)).cohort()
    for name, cases in (("unlabelled", _revealed(cohort.unlabeled, labels)), ("test", cohort.test)):
        with TemporaryDirectory() as scratch:
            datalist, out = Path(scratch, "cases.json"), Path(scratch, "out")
            write_json(datalist, {"test": replace(cohort, test=cases).datalist()["test"]})
            api.evaluate(bundle_root=run, dataset_dir=datalist, output_dir=out)
            rows = sorted(read_csv(out / "predictions" / "confidence.csv"), key=lambda row: row["case"])
            dice = case_scores(out)[:, 0]
        rho, flagged = (
            spearmanr([float(row["confidence"]) for row in rows], dice)[0],
            sum(bool(r["flags"]) for r in rows),
        )
        print(
            f"{len(dice)} {name} scans: Spearman {rho:.2f}, Dice {dice.mean():.3f} ± {dice.std():.3f}, {flagged} flags"
        )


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
