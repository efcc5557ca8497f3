"""Every method on one data set of the suite, at equal minutes of the processor's time."""

from pathlib import Path

import fire

from dcpseg.scripts.config.values import overlay_names
from dcpseg.scripts.files import read_csv, read_json
from dcpseg.scripts.jobs.compare import run_comparison
from dcpseg.scripts.tables import markdown_table

from .suite import SETS

# Dice on LA with 4 labels, from table 1 of the DCP paper.
PUBLISHED = {
    "ua-mt": 82.26,
    "dtc": 81.25,
    "ss-net": 86.33,
    "bcp": 88.02,
    "caml": 87.34,
    "generic-ssl": 89.93,
    "dcp": 90.12,
}


def rivals(data: str, out: str, name: str, minutes: float = 10, seeds: str = "0", methods: str | None = None) -> None:
    """Train each method on the set `name` in the folder `data`, and print the test scores of the last weights.

    The budget is the processor's time, so set OMP_NUM_THREADS=1. Finished runs are not repeated.
    """
    source, split = SETS[name]
    folder = Path(out) / f"{name}-{minutes:g}-minutes"
    others = [method for method in overlay_names("methods") if method not in ("supervised", "dcp")]
    settings = split | {"dataset_dir": Path(data) / source, "output_dir": folder, "cache_dir": Path(out) / "cache"}
    settings |= {"minutes": minutes, "schedule::processor_time": True, "validations": 0, "report": False}
    run_comparison(methods or ",".join(["supervised", "dcp", *others]), None, seeds, settings)

    rows = [["Method", "Steps", "Dice", "Gain over the first row (95% interval)", "Published Dice"]]
    for row in read_csv(folder / "table.csv"):
        method = row["method"]
        steps = read_json(min((folder / method).glob("seed-*/run.json")))["iterations"]
        gain, low, high = (100 * float(row[f"dice_{end}"] or 0) for end in ("difference", "low", "high"))
        interval = f"{gain:+.1f} ({low:+.1f} to {high:+.1f})" if row["dice_low"] else ""
        rows.append([method, f"{steps:,}", f"{100 * float(row['dice']):.1f}", interval, str(PUBLISHED.get(method, ""))])
    print(markdown_table(rows if name == "la" else [row[:-1] for row in rows]))


if __name__ == "__main__":
    fire.Fire(fire.decorators.SetParseFn(str, "seeds", "methods")(rivals))
