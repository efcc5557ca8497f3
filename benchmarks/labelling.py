"""How well confidence, suggestions and partly drawn labels do, judged by labels that training never saw.

`labels` is a folder or a datalist that has the labels of the run's unlabelled scans. The comparisons of partly drawn
labels take the arguments of `suite`, and use any of its finished runs in `out` for the whole labels.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import spearmanr

from dcpseg.scripts import api
from dcpseg.scripts.cohort.cases import Case
from dcpseg.scripts.cohort.layouts import find_cohort
from dcpseg.scripts.files import read_csv, read_json, write_json
from dcpseg.scripts.model.run import RunFolder
from dcpseg.scripts.scoring.statistics import case_dice
from dcpseg.scripts.tables import markdown_table

from .simulated import count_slices, on_few_slices, suite_cohort, with_undrawn_classes, write_datalist
from .suite import listed, mean_dice, scores_of, train_once, volume_errors

Seeds = int | Sequence[int]
NESTED = {"hippocampus": [1, 2], "anterior": [1]}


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


def _trained(datalist: Path, out: Path, method: str, minutes: float, seed: int) -> Path:
    """The folder with the test scores of a run beside `datalist`."""
    run = datalist.with_name(f"{method}-{minutes:g}-minutes")
    return train_once(datalist, run, out, method=method, minutes=minutes, seed=seed)


def _row(words: Sequence[object], scores: list[Path], baseline: list[Path]) -> list[str]:
    return [
        *map(str, words),
        f"{mean_dice(scores):.1f}",
        f"{mean_dice(scores) - mean_dice(baseline):+.1f}",
        volume_errors(scores),
    ]


def slices(
    data: str,
    out: str,
    minutes: float = 10,
    seeds: Seeds = (0, 1),
    sets: str | Sequence[str] = ("la", "hippocampus", "neck", "prostate"),
    shares: float | Sequence[float] = (1 / 6, 1),
    methods: str | Sequence[str] = ("supervised", "dcp"),
) -> None:
    """Simulated crossing slices against whole labels, at `shares` of their slices. It also draws OUT/slices.png."""
    rows = [["Data", "Labels", "Slices", "Method", "Dice", "Against whole labels", "Volumes"]]
    figure = Figure(figsize=(3.2 * len(listed(sets)), 3), layout="constrained")
    for name, axes in zip(listed(sets), figure.subplots(1, len(listed(sets)), squeeze=False)[0], strict=True):
        cohort, cases = suite_cohort(Path(data), name)
        total = count_slices(cohort.labeled)
        whole = [scores_of(Path(data), Path(out), name, "dcp", minutes, seed) for seed in listed(seeds)]
        rows.append(_row([name, f"{len(cohort.labeled)} whole", total, "dcp"], whole, whole))
        axes.plot(total, mean_dice(whole), "k*", label="whole labels, dcp")
        curves: dict[str, dict[int, float]] = {method: {} for method in listed(methods)}
        for count in sorted(max(1, round(share * total)) for share in listed(shares)):
            datalists = {}
            for seed in listed(seeds):
                folder = Path(out, name, f"{count}-slices-seed-{seed}")
                drawn = on_few_slices(cases, count, folder / "labels", np.random.default_rng(seed))
                datalists[seed] = write_datalist(folder / "datalist.json", cohort, drawn)
            for method, curve in curves.items():
                scores = [_trained(file, Path(out), method, minutes, seed) for seed, file in datalists.items()]
                rows.append(_row([name, f"slices in {len(drawn)} scans", count, method], scores, whole))
                curve[count] = mean_dice(scores)
        for method, curve in curves.items():
            axes.plot(list(curve), list(curve.values()), "o-", label=f"simulated slices, {method}")
        axes.set(title=name, xlabel="slices drawn", ylabel="Dice (%)", xlim=(0, None))
    axes.legend(fontsize=8)
    figure.savefig(Path(out, "slices.png"), dpi=110)
    print(markdown_table(rows))


def undrawn(data: str, out: str, minutes: float = 10, seeds: Seeds = (0, 1)) -> None:
    """On neck: twice the labels, with each class left undrawn in half of them, against the whole labels."""
    cohort, cases = suite_cohort(Path(data), "neck")
    cases = cases[: 2 * len(cohort.labeled)]
    whole = [scores_of(Path(data), Path(out), "neck", "dcp", minutes, seed) for seed in listed(seeds)]
    scores = []
    for seed in listed(seeds):
        folder = Path(out, "neck", f"undrawn-seed-{seed}")
        drawn = with_undrawn_classes(cases, sorted(cohort.declared), folder / "labels", np.random.default_rng(seed))
        scores.append(
            _trained(write_datalist(folder / "datalist.json", cohort, drawn), Path(out), "dcp", minutes, seed)
        )
    _print_pair({f"{len(cohort.labeled)} whole": whole, f"{len(cases)}, each class in half": scores})


def nested(data: str, out: str, minutes: float = 10, seeds: Seeds = (0, 1)) -> None:
    """The whole hippocampus and its anterior part as regions, against the plain classes scored as those regions."""
    cohort, _ = suite_cohort(Path(data), "hippocampus")
    plain = []
    regions = []
    for seed in listed(seeds):
        folder = Path(out, "hippocampus", f"nested-seed-{seed}")
        datalist = write_datalist(folder / "datalist.json", cohort, cohort.labeled, NESTED)
        regions.append(_trained(datalist, Path(out), "dcp", minutes, seed))
        predictions = scores_of(Path(data), Path(out), "hippocampus", "dcp", minutes, seed) / "predictions"
        plain.append(folder / f"plain-{minutes:g}-minutes")
        api.evaluate(predictions, datalist, plain[-1], regions=NESTED)
    _print_pair({"plain classes": plain, "regions": regions})


def _print_pair(scores: dict[str, list[Path]]) -> None:
    baseline = next(iter(scores.values()))
    rows = [_row([name], folders, baseline) for name, folders in scores.items()]
    print(markdown_table([["Labels", "Dice", "Difference", "Volumes"], *rows]))
