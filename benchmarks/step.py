"""The training step, against the same method in plain float32 PyTorch."""

import resource
import statistics
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from ignite.engine import Events
from torch import Tensor, nn

from dcpseg.scripts.config.layering import training_config
from dcpseg.scripts.hardware import Hardware, find_hardware, keep_freed_memory
from dcpseg.scripts.jobs.assembly import plan_training, training_components
from dcpseg.scripts.jobs.reading import survey_cases
from dcpseg.scripts.method.whole_scans import LabelWholeScans

from .measure import isolated, write_cohort


class Plain(Hardware):
    """Eager float32 in PyTorch's default layout, with each group of the batch in a pass of its own."""

    def prepare(self, network: nn.Module, spatial_dims: int) -> nn.Module:
        return network.to(self.device)

    def forward(self, network: nn.Module, images: Tensor) -> Tensor:
        return torch.cat([network(group) for group in images.chunk(2)])


def _trainer(settings: dict[str, Any], plain: bool = False) -> Any:
    config, _ = training_config(settings)
    hardware, survey = find_hardware(config["device"], config["precision"]), survey_cases(config)
    config = plan_training(config, survey, hardware).settings
    return training_components(config, survey, Plain(hardware.device, torch.float32) if plain else hardware)[
        "train::trainer"
    ]


def _streams(trainer: Any) -> list[tuple[Any, str]]:
    """Each stream of crops, as its owner and its name there."""
    source = trainer.method.pseudo_labels
    return [(trainer.method, "labeled"), (source, "stream" if isinstance(source, LabelWholeScans) else "unlabeled")]


def _time_steps(settings: dict[str, Any], plain: bool, warm_up: int) -> tuple[float, float, str]:
    """The median seconds of a self-training step, the peak gigabytes, and the hardware."""
    trainer, ends = _trainer(settings | ({"optimizer::fused": False} if plain else {}), plain), []
    on_gpu = trainer.hardware.device.type == "cuda"
    if plain:  # the baseline is spared data loading, which favours it
        for owner, name in _streams(trainer):
            draw = getattr(owner, name)(next(iter(trainer.schedule)).rng)
            setattr(owner, name, lambda rng, draw=draw: draw)

    def note() -> None:
        if on_gpu:
            torch.cuda.synchronize()
        ends.append(time.perf_counter())

    trainer.add_event_handler(Events.ITERATION_COMPLETED, note)
    with nullcontext() if plain else keep_freed_memory():
        trainer.run()
    seconds = statistics.median(
        after - before for before, after in zip(ends[warm_up - 1 :], ends[warm_up:-1], strict=False)
    )
    peak = (
        torch.cuda.max_memory_allocated() / 1e9 if on_gpu else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    )
    return seconds, peak, str(trainer.hardware)


def step(preset: str = "la", precision: str = "auto", device: str = "auto", repeat: int = 3) -> None:
    """A preset's self-training step with data loading, against its plain form without."""
    with TemporaryDirectory() as scratch:
        data = write_cohort(Path(scratch, "data"), 4, 8, (190, 143, 100))
        settings = {"dataset_dir": data, "output_dir": Path(scratch, "run"), "preset": preset, "device": device}
        settings |= {"pretrain_iterations": 0, "crop_to_label": None, "checkpoint_seconds": 1e9}
        results = []
        for plain, warm_up in ((True, 1), (False, 3)):
            own = {"iterations": warm_up + repeat + 1, "precision": precision, "output_dir": Path(scratch, str(plain))}
            results.append(isolated(_time_steps, settings | own, plain, warm_up))
    for name, (seconds, peak, hardware) in zip(("plain", "dcpseg"), results, strict=True):
        print(f"{preset}, {name}: {seconds:.3f} s a step, {peak:.2f} GB ({hardware})")
    print(f"{results[0][0] / results[1][0]:.2f}x the speed, at {results[1][1] / results[0][1]:.2f} of the memory")


def overhead(data: str, minutes: float = 1, **settings: Any) -> None:
    """The shares of a real training run that go to drawing batches, and to validation, logging and checkpoints."""
    spent = dict.fromkeys(("data", "steps"), 0.0)

    def timed(account: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            start = time.perf_counter()
            result = function(*arguments, **keywords)
            spent[account] += time.perf_counter() - start
            return result

        return call

    with TemporaryDirectory() as scratch, keep_freed_memory():
        trainer = _trainer(settings | {"dataset_dir": data, "output_dir": scratch, "minutes": minutes})
        for owner, name in _streams(trainer):
            setattr(owner, name, timed("data", getattr(owner, name)))
        trainer._process_function = timed("steps", trainer._process_function)
        start = time.perf_counter()
        trainer.run()
        total = time.perf_counter() - start
    print(
        f"cropping and warping: {spent['data'] / total:.1%}; "
        f"validation, logging and checkpoints: {1 - spent['steps'] / total:.1%}"
    )
