"""Time and peak memory of a process of its own, and generated scans to feed it."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from scipy import ndimage

DCPSEG = Path(sys.executable).with_name("dcpseg")
REPOSITORY = Path(__file__).resolve().parents[1]


class CommandFailed(Exception):
    """It holds all that the command printed."""


@dataclass(frozen=True)
class Usage:
    """What a command took: seconds on the clock, seconds of the processor's, and its peak memory."""

    seconds: float
    processor: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.processor:.1f} s of processor time, {self.gigabytes:.2f} GB"


def run(*command: object, **environment: str) -> Usage:
    start = time.perf_counter()
    launcher = [sys.executable, "-I", str(REPOSITORY / "benchmarks" / "launcher.py"), *map(str, command)]
    result = subprocess.run(launcher, capture_output=True, text=True, env=os.environ | environment, check=False)
    if result.returncode:
        raise CommandFailed(result.stderr)
    processor, gigabytes = map(float, result.stdout.split())
    return Usage(time.perf_counter() - start, processor, gigabytes)


def on_one_thread(*command: object) -> Usage:
    return run(*command, OMP_NUM_THREADS="1")


def against_target(name: str, value: float, at_least: float | None = None, at_most: float | None = None) -> str:
    """A figure, with whether it meets the target that it has."""
    if at_least is not None:
        return f"{name}: {value:.2f} ({'meets' if value >= at_least else 'misses'} the target of {at_least:g} or more)"
    if at_most is not None:
        return f"{name}: {value:.2f} ({'meets' if value <= at_most else 'misses'} the target of {at_most:g} or less)"
    return f"{name}: {value:.2f}"


def isolated[T](function: Callable[..., T], *arguments: Any) -> T:
    """The result of a call in a fresh process, whose allocator and peak memory are its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def write_cohort(folder: Path, labeled: int, scans: int, shape: Sequence[int], classes: int = 1) -> Path:
    """Smooth random volumes, labelled by their brightest tenth."""
    for index in range(scans):
        rng = np.random.default_rng(index)
        image = rng.standard_normal((6, 6, 6), np.float32)
        for axis, length in enumerate(shape):
            image = ndimage.zoom(image, [length / 6 if a == axis else 1 for a in range(3)], order=1)
        arrays = {"images": (100 * image + 10 * rng.standard_normal(shape, np.float32) + 500).astype(np.int16)}
        if index < labeled:
            levels = np.quantile(image[::4, ::4, ::4], np.linspace(0.9, 1, classes, endpoint=False))
            arrays["labels"] = np.digitize(image, levels).astype(np.uint8)
        for role, array in arrays.items():
            (folder / role).mkdir(parents=True, exist_ok=True)
            nibabel.save(nibabel.Nifti1Image(array, np.eye(4)), folder / role / f"case{index}.nii.gz")
    return folder
