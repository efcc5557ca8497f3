"""Whole commands on one thread, beside plain reading or an earlier release's `dcpseg`.

They count processor time, so other work on the machine hardly changes them.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from dcpseg.scripts.files import read_json, write_json

from .ct import write_cts
from .measure import DCPSEG, REPOSITORY, Usage, against_target, on_one_thread

MANY_CLASSES = 100
CT_PLAN = "--spacing=2,2,2", "--patch_size=32,32,32", "--method=supervised", "--report=false"
BRIEF_TRAINING = "--iterations=80", "--learning_rate=0.01"  # enough to find the generated organ
READ_ALL = "import sys, nibabel, numpy\nfor file in sys.argv[1:]: numpy.asarray(nibabel.load(file).dataobj)"
DICE_TOLERANCE = 0.1


def _datalist(folder: Path, classes: int) -> Path:
    images = sorted((folder / "images").iterdir())
    cases = [{"image": image, "label": folder / f"labels-{classes}" / image.name} for image in images]
    write_json(folder / f"{classes}.json", {"training": cases})
    return folder / f"{classes}.json"


def ct_check(earlier: str | None = None, scans: int = 4) -> None:
    """`check`, and `train` for one step, on 512x512x300 CTs with one class and with a hundred."""
    with TemporaryDirectory() as scratch:
        data = write_cts(Path(scratch, "data"), scans, 1, (1, MANY_CLASSES))
        reading = on_one_thread(sys.executable, "-c", READ_ALL, *data.glob("images/*"), *data.glob("labels-1/*"))
        print(f"reading the files: {reading}")
        lists = [_datalist(data, classes) for classes in (1, MANY_CLASSES)]
        for job, flags in (("check", []), ("train", [*CT_PLAN, "--iterations=1"])):
            one, many = (on_one_thread(DCPSEG, job, file, "--out", data / job / file.stem, *flags) for file in lists)
            print(f"{job}: {one} with one class, {many} with {MANY_CLASSES}")
            print(against_target("  many classes over one", many.processor / one.processor, at_most=1.5))
            print(against_target("  one class over reading", one.processor / reading.processor, at_most=2))
        if earlier:
            print(f"earlier check, one class: {on_one_thread(earlier, 'check', lists[0], '--out', data / 'earlier')}")


def _predict(command: object, model: Path, images: Path, labels: Path, out: Path) -> tuple[Usage, float]:
    usage = on_one_thread(command, "predict", model, images, "--out", out)
    on_one_thread(DCPSEG, "evaluate", out, labels, "--out", out)
    return usage, 100 * read_json(out / "summary.json")["mean"]["dice"]


def _compare(name: str, now: tuple[Usage, float], before: tuple[Usage, float], target: float | None) -> None:
    print(f"{name}: {now[0]}, Dice {now[1]:.2f}")
    print(against_target("  speed over the earlier release", before[0].processor / now[0].processor, at_least=target))


def ct_predict(earlier: str) -> None:
    """`predict` on one 512x512x300 CT, with 2 mm models that each release has trained on coarser ones."""
    with TemporaryDirectory() as scratch:
        small = _datalist(write_cts(Path(scratch, "small"), 3, 3), 1)
        large = write_cts(Path(scratch, "large"), 1)

        def trained(command: object, name: str, *flags: str) -> Path:
            on_one_thread(command, "train", small, "--out", Path(scratch, name), *CT_PLAN, *BRIEF_TRAINING, *flags)
            return Path(scratch, name)

        def predicted(command: object, model: Path, name: str) -> tuple[Usage, float]:
            return _predict(command, model, large / "images", large / "labels-1", large / name)

        old = trained(earlier, "earlier")
        before = predicted(earlier, old, "before")
        print(f"earlier release: {before[0]}, Dice {before[1]:.2f}", flush=True)
        _compare("its model today", predicted(DCPSEG, old, "now"), before, None)
        for width in (8, 16):
            model = trained(DCPSEG, f"width-{width}", f"--width={width}")
            _compare(f"today's model of width {width}", predicted(DCPSEG, model, model.name), before, 5)


def hippocampi(earlier: str, earlier_bundle: str, datalist: str) -> None:
    """`predict` with each release's own hippocampus model, on the test cases of `datalist`."""
    with TemporaryDirectory() as scratch:
        before, now = (
            _predict(command, bundle, Path(datalist), Path(datalist), Path(scratch, name))
            for name, command, bundle in (("before", earlier, Path(earlier_bundle)), ("now", DCPSEG, REPOSITORY))
        )
        print(f"earlier release: {before[0]}, Dice {before[1]:.2f}")
        _compare("today", now, before, 2)
        print(against_target("  Dice lost", before[1] - now[1], at_most=DICE_TOLERANCE))
        print(read_json(Path(scratch, "now", "summary.json"))["classes"])


def scoring(run: str, minutes: float = 10) -> None:
    """What follows the training of a finished `run`, on a copy: predicting its test cases, scoring, and the report.

    As three commands it also pays for their imports, which a run does not.
    """
    with TemporaryDirectory() as scratch:
        copy = shutil.copytree(run, Path(scratch, "run"))
        datalist = copy / "datalist.json"
        steps = {
            "predict": ["predict", copy, datalist, "--out", Path(scratch, "out")],
            "evaluate": ["evaluate", Path(scratch, "out"), datalist, "--out", Path(scratch, "scores")],
            "report": ["report", copy],
        }
        seconds = {name: on_one_thread(DCPSEG, *arguments).processor for name, arguments in steps.items()}
    print(", ".join(f"{name} {spent:.1f} s" for name, spent in seconds.items()))
    print(against_target(f"share of {minutes:g} minutes", sum(seconds.values()) / 60 / minutes, at_most=0.1))
