"""The demo: get a cohort, train on it, and draw the predictions for its test cases."""

import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from ..cohort.layouts import find_cohort
from ..config.layering import Config, training_config
from ..errors import InputError, unknown
from ..files import write_json
from ..report.pictures import Overlay, draw_sheet
from .phantoms import write_phantoms
from .train import run_training

TASK = "Task04_Hippocampus"
MINUTES = 1.5
TITLES = {
    "phantoms": "Synthetic phantoms, not real scans",
    "hippocampus": "Hippocampus (Medical Segmentation Decathlon; Vanderbilt University Medical Center; CC BY-SA 4.0)",
}


def run_demo(out: str, data: str, source: str | None, settings: Config) -> None:
    if data not in TITLES:
        raise InputError(unknown("demo data set", data, TITLES))
    if source and data != "hippocampus":
        raise InputError("source is a local copy of the hippocampus scans: add --data hippocampus.")
    budget = {} if settings.keys() & {"minutes", "iterations"} else {"minutes": MINUTES}
    folder = training_config(settings | {"output_dir": out})[0]["output_dir"]
    print(TITLES[data])
    datalist = _phantoms(folder / data) if data == "phantoms" else _hippocampus(folder, source)
    places = {"dataset_dir": datalist, "output_dir": folder / "run"}
    run = run_training(*training_config(settings | budget | places))
    cases = find_cohort(datalist).test[:12]
    panels = (Overlay.of(case, run / "test" / "predictions" / case.output).panel() for case in cases)
    draw_sheet(panels, folder / "overlay.png", f"{TITLES[data]}\nTint: prediction. Line: reference.")
    print(f"Overlay: {folder / 'overlay.png'}")


def _phantoms(folder: Path) -> Path:
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
            write_phantoms(Path(scratch, "data")).parent.rename(folder)
    return folder / "datalist.json"


def _hippocampus(folder: Path, source: str | None) -> Path:
    """A datalist with the first 4 labels, and the last fifth of the labelled scans as test cases."""
    root = Path(source).expanduser().absolute() if source else folder / TASK
    if root.is_file() or not (source or root.exists()):
        root = _unpack(root if source else None, folder)
    cases = find_cohort(root / TASK if (root / TASK).is_dir() else root).labeled
    cases.sort(key=lambda case: case.name)  # neighbouring numbers may be one person
    if len(cases) < 10:
        raise InputError(f"{root}: is not a copy of {TASK}, as it has only {len(cases)} labelled scans.")
    entries = [{"image": case.image[0], "label": case.label[0]} for case in cases]
    held_out = len(entries) // 5
    datalist = {
        "labels": {"1": "anterior", "2": "posterior"},
        "training": entries[:4],
        "unlabeled": [{"image": entry["image"]} for entry in entries[4:-held_out]],
        "test": entries[-held_out:],
    }
    write_json(folder / "hippocampus.json", datalist)
    return folder / "hippocampus.json"


def _unpack(archive: Path | None, folder: Path) -> Path:
    from monai.apps import DecathlonDataset, download_url

    url = DecathlonDataset.resource[TASK]
    archive = archive or folder / f"{TASK}.tar"
    try:  # an archive that is already there is only checked
        download_url(url, archive, DecathlonDataset.md5[TASK], "md5")
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{archive}: could not be had with the right checksum ({error}). Download {url}, and give it as --source."
        ) from error
    if not (folder / TASK).exists():
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=folder) as scratch, tarfile.open(archive) as tar:
            tar.extractall(scratch, filter="data")
            Path(scratch, TASK).rename(folder / TASK)
    return folder / TASK
