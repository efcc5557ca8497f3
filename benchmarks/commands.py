"""Whole commands, from the start of the process to its end."""

import math
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from dcpseg.scripts.cohort.cases import Case
from dcpseg.scripts.cohort.layouts import find_cohort
from dcpseg.scripts.config.layering import read_yaml, training_config
from dcpseg.scripts.files import read_json, write_json
from dcpseg.scripts.networks import VNet

from .measure import DCPSEG, REPOSITORY, against_target, isolated, on_one_thread, run, write_cohort


def _test_cases(data: str, scratch: str) -> tuple[list[Case], Path]:
    cohort, datalist = find_cohort(Path(data).absolute()), Path(scratch, "test.json")
    write_json(datalist, cohort.datalist())
    return cohort.test, datalist


@torch.no_grad()
def _plain_window_seconds(patch: list[int]) -> float:
    network, seconds = VNet().eval(), []
    for _ in range(12):
        start = time.perf_counter()
        network(torch.randn(1, 1, *patch)).softmax(1)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[2:])


def predict(model: str, data: str) -> None:
    """`dcpseg predict` on DATA's test cases, against the published V-Net at the published stride, in float32.

    The baseline is the median time of a window, times the number of windows that the scans need.
    """
    published = training_config({"preset": "la"})[0]
    patch, stride = published["patch_size"], published["window_stride"]
    dense = [max(1, n // 8) for n in read_yaml(Path(model, "configs", "inference.yaml"))["patch_size"]]
    with TemporaryDirectory() as scratch:
        cases, datalist = _test_cases(data, scratch)
        counts = [np.ceil(np.maximum(np.subtract(case.read_image().shape, patch), 0) / stride) + 1 for case in cases]
        windows = int(sum(map(math.prod, counts)))
        plain = windows * isolated(_plain_window_seconds, patch)
        print(f"plain: {plain:.0f} s for {windows} windows in {len(cases)} scans")
        for name, flags in (("default", []), ("dense", ["--window_stride", ",".join(map(str, dense))])):
            out = Path(scratch, name)
            seconds = run(DCPSEG, "predict", model, datalist, "--out", out, *flags).seconds
            run(DCPSEG, "evaluate", out, datalist, "--out", out)
            dice = read_json(out / "summary.json")["mean"]["dice"]
            print(f"{name} windows: {seconds:.1f} s, Dice {100 * dice:.2f}")
            print(against_target("  speed", plain / seconds, at_least=20 if name == "default" else None))


def evaluate(predictions: str, data: str) -> None:
    """`dcpseg evaluate` on predictions for DATA's test cases, against MedPy's four functions without file reading."""
    from medpy.metric import binary

    with TemporaryDirectory() as scratch:
        cases, datalist = _test_cases(data, scratch)
        seconds = run(DCPSEG, "evaluate", predictions, datalist, "--out", scratch, "--units", "voxels").seconds
        ours = list(read_json(Path(scratch, "summary.json"))["mean"].values())
    plain, scores = 0.0, []
    for case in cases:
        file = (Path(predictions, case.output),)
        guess, truth = Case(file, file).read_label().data[0], case.read_label().data[0]
        start = time.perf_counter()
        for value in np.unique(truth)[1:]:
            scores.append([f(guess == value, truth == value) for f in (binary.dc, binary.jc, binary.hd95, binary.asd)])
        plain += time.perf_counter() - start
    difference = np.abs(np.mean(scores, 0) - ours).max()
    print(f"MedPy {plain:.1f} s, dcpseg {seconds:.1f} s; the means differ by {difference:.1e}")
    print(against_target("speed", plain / seconds, at_least=4))


def startup() -> None:
    """`dcpseg --help`."""
    print(f"{statistics.median(run(DCPSEG, '--help').seconds for _ in range(5)):.2f} s")


def _bundle(config: str, **settings: object) -> list[object]:
    flags = [f"--{name}={value}" for name, value in settings.items()]
    return [sys.executable, "-m", "monai.bundle", "run", f"--config_file={REPOSITORY}/configs/{config}.yaml", *flags]


def _python(function: str, *paths: Path, **settings: int) -> list[object]:
    return [sys.executable, "-c", f"import dcpseg, sys; dcpseg.{function}(*sys.argv[1:], **{settings})", *paths]


def _jobs(data: Path, scratch: Path) -> dict[str, list[object]]:
    """In an order in which each finds what it needs."""
    model, guesses, out = (scratch / name for name in ("run", "predictions", "out"))
    budget = {"labeled": 4, "iterations": 20}
    flags = [f"--{name}={value}" for name, value in budget.items()]
    return {
        "check": [DCPSEG, "check", data, "--out", out, *flags],
        "train": [DCPSEG, "train", data, "--out", model, *flags],
        "train, bundle": _bundle("train", dataset_dir=data, output_dir=out / "bundle-run", **budget),
        "train, Python": _python("train", data, out / "python-run", **budget),
        "predict": [DCPSEG, "predict", model, data, "--out", guesses],
        "predict, bundle": _bundle("inference", bundle_root=model, dataset_dir=data, output_dir=out / "by-bundle"),
        "predict, Python": _python("predict", model, data, out / "by-python"),
        "evaluate": [DCPSEG, "evaluate", guesses, data, "--out", out],
        "evaluate, bundle": _bundle("evaluate", predictions_dir=guesses, labels_dir=data, output_dir=out),
        "evaluate, Python": _python("evaluate", guesses, data, out),
        "report": [DCPSEG, "report", model],
        "suggest": [DCPSEG, "suggest", model],
        "export": [DCPSEG, "export", model, "--out", out / "bundle"],
    }


def commands(scans: int = 10, shape: tuple[int, int, int] = (64, 64, 48)) -> None:
    """Every command, and the main ones as a bundle and in Python, on a generated cohort and one ten times as large."""
    for count in (scans, 10 * scans):
        with TemporaryDirectory() as scratch:
            data = write_cohort(Path(scratch, "data"), count, count, shape)
            for name, command in _jobs(data, Path(scratch)).items():
                print(f"{count} scans, {name}: {on_one_thread(*command)}", flush=True)
