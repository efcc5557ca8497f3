"""The training step, against the same method in plain float32 PyTorch."""

import resource
import statistics
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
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

from .measure import against_target, isolated, write_cohort

FLOAT32_SPEED = 2  # the target, over the plain step
BFLOAT16_SPEEDS = {"la": 4, "pancreas": 3, "brats": 3, "acdc": 3}


class Plain(Hardware):
    """Eager float32 in PyTorch's default layout, with each group of the batch in a pass of its own."""

    def prepare(self, network: nn.Module, spatial_dims: int) -> nn.Module:
        return network.to(self.device)

    def forward(self, network: nn.Module, images: Tensor) -> Tensor:
        return torch.cat([network(group) for group in images.chunk(2)])

    def training_pass(self, network: nn.Module) -> Callable[[Tensor], Tensor]:
        return partial(self.forward, network)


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


@dataclass(frozen=True)
class StepCost:
    """The median seconds of a self-training step, and the peak memory."""

    seconds: float
    gigabytes: float
    hardware: str

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s a step, {self.gigabytes:.2f} GB ({self.hardware})"


def _time_steps(settings: dict[str, Any], plain: bool, warm_up: int) -> StepCost:
    """On one thread of a CPU it counts processor time, which other work on the machine hardly changes."""
    trainer, ends = _trainer(settings | ({"optimizer::fused": False} if plain else {}), plain), []
    on_gpu = trainer.hardware.device.type == "cuda"
    if plain:  # the baseline is spared data loading, which favours it
        for owner, name in _streams(trainer):
            draw = getattr(owner, name)(next(iter(trainer.schedule)).rng)
            setattr(owner, name, lambda rng, draw=draw: draw)

    def note() -> None:
        if on_gpu:
            torch.cuda.synchronize()
        ends.append(time.perf_counter() if on_gpu or torch.get_num_threads() > 1 else time.process_time())

    trainer.add_event_handler(Events.ITERATION_COMPLETED, note)
    with nullcontext() if plain else trainer.hardware.keeping_freed_memory():
        trainer.run()
    seconds = statistics.median(
        after - before for before, after in zip(ends[warm_up - 1 :], ends[warm_up:-1], strict=False)
    )
    peak = (
        torch.cuda.max_memory_allocated() / 1e9 if on_gpu else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    )
    return StepCost(seconds, peak, str(trainer.hardware))


def compare_steps(preset: str, repeat: int, shape: Any = (190, 143, 100), **given: Any) -> tuple[StepCost, StepCost]:
    """The plain step's cost, and dcpseg's."""
    with TemporaryDirectory() as scratch:
        data = write_cohort(Path(scratch, "data"), 4, 8, shape)
        settings = given | {"dataset_dir": data, "preset": preset}
        settings |= {"pretrain_iterations": 0, "crop_to_label": None, "checkpoint_seconds": 1e9}

        def cost(plain: bool, warm_up: int) -> StepCost:
            own = {"iterations": warm_up + repeat + 1, "output_dir": Path(scratch, str(plain))}
            return isolated(_time_steps, settings | own, plain, warm_up)

        return cost(plain=True, warm_up=1), cost(plain=False, warm_up=3)


def step(preset: str = "la", repeat: int = 3, **settings: Any) -> None:
    """A preset's self-training step with data loading, against its plain form without."""
    plain, ours = compare_steps(preset, repeat, **settings)
    target = FLOAT32_SPEED if "float32" in ours.hardware else BFLOAT16_SPEEDS[preset]
    print(f"plain: {plain}\ndcpseg: {ours}")
    print(against_target("speed", plain.seconds / ours.seconds, at_least=target))
    print(against_target("memory", ours.gigabytes / plain.gigabytes))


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
    print(against_target("share of cropping and warping", spent["data"] / total, at_most=0.1))
    print(against_target("share of validation, logging and checkpoints", 1 - spent["steps"] / total, at_most=0.1))
