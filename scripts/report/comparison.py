"""The table of a comparison: each row's scores, and their difference from the first row's."""

from pathlib import Path
from typing import Any

import numpy as np

from ..files import read_json, write_csv, write_text
from ..scoring.metrics import METRICS
from ..scoring.statistics import case_scores, mean_interval
from ..tables import markdown_table

_TITLES = {"dice": "Dice (%)", "jaccard": "Jaccard (%)", "hd95": "HD95", "asd": "ASD"}


def write_table(folders: dict[str, list[Path]], out: Path) -> None:
    """Mean and standard deviation over seeds; the difference is paired by case, after averaging the seeds."""
    by_case = {row: np.mean([[*case_scores(run).values()] for run in runs], 0) for row, runs in folders.items()}
    first = next(iter(folders))
    records = []
    for row, runs in folders.items():
        means = [read_json(folder / "summary.json")["mean"] for folder in runs]
        record: dict[str, Any] = {"method": row, "seeds": len(runs)}
        for index, metric in enumerate(METRICS):
            scores = [mean[metric] for mean in means]
            interval = mean_interval((by_case[row] - by_case[first])[:, index]) if row != first else [None] * 3
            record[metric] = float(np.mean(scores))
            record[f"{metric}_sd"] = float(np.std(scores, ddof=1)) if len(scores) > 1 else None
            record |= {f"{metric}_{end}": x for end, x in zip(("difference", "low", "high"), interval, strict=True)}
        records.append(record)
    write_csv(out / "table.csv", records, list(records[0]))
    lines = [[record["method"], *(_cell(record, metric) for metric in METRICS)] for record in records]
    summary = read_json(folders[first][0] / "summary.json")
    seeds = len(folders[first])
    spread = f"Mean ± standard deviation over {seeds} seeds" if seeds > 1 else "One seed"
    text = markdown_table([["Method", *_TITLES.values()], *lines]) + (
        f"\n{spread}. In brackets: the difference from the first "
        f"row, with its 95% interval, paired over {summary['cases']} {folders[first][0].name} cases. "
        f"Distances are in {summary['unit']}.\n"
    )
    if first == "supervised" and "dcp" in folders:
        text += f"\n{_answer(records[list(folders).index('dcp')])}\n"
    write_text(out / "table.md", text)
    print(f"\n{text}")


def _answer(record: dict[str, Any]) -> str:
    low = record["dice_low"]
    high = record["dice_high"]
    answer = "These cases cannot tell" if low is None or low <= 0 <= high else "Yes" if low > 0 else "No"
    change = f"{100 * record['dice_difference']:+.1f}"
    return f"Did the unlabelled scans help? {answer}: with them, Dice changes by {change} points."


def _cell(record: dict[str, Any], metric: str) -> str:
    scale = 100 if metric in METRICS[:2] else 1
    mean, sd, difference, low, high = (
        None if (value := record[metric + end]) is None else scale * value
        for end in ("", "_sd", "_difference", "_low", "_high")
    )
    interval = "" if low is None else f"; {low:+.2f} to {high:+.2f}"
    return (
        f"{mean:.2f}"
        + ("" if sd is None else f" ± {sd:.2f}")
        + ("" if difference is None else f" ({difference:+.2f}{interval})")
    )
