"""Trying a plan on a GPU before the run begins, and planning a smaller step if memory runs out."""

import gc
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from ..cohort.survey import Survey
from ..config.layering import Config
from ..errors import is_out_of_memory
from ..hardware import Hardware
from ..io.volume import describe
from ..method.base import Step
from ..planning import Plan
from ..training.trainer import move_state
from .assembly import plan_training, training_components


def start_within_memory(
    plan: Plan, config: Config, survey: Survey, hardware: Hardware, start: Callable[[Plan], None]
) -> None:
    """Call `start` with `plan`, and again with smaller ones until one fits. Sizes that were given are kept."""
    start(plan)
    while hardware.device.type != "cpu" and not _fits(plan, survey, hardware):
        hardware = replace(hardware, most_voxels=min(_step_voxels(plan), hardware.most_voxels) / 2)
        smaller = plan_training(config, survey, hardware)
        if _step_voxels(smaller) >= _step_voxels(plan):
            raise MemoryError
        reason = f"{_describe_step(plan)} did not fit the GPU's memory"
        print(f"{reason}. Planning again, with {_describe_step(smaller)}.")
        changed = "batch_size" if smaller.settings["patch_size"] == plan.settings["patch_size"] else "patch_size"
        smaller.reasons[changed] += f"; {reason}"
        plan = smaller
        start(plan)


def _step_voxels(plan: Plan) -> int:
    return int(plan.settings["batch_size"] * math.prod(plan.settings["patch_size"]))


def _describe_step(plan: Plan) -> str:
    return f"{plan.settings['batch_size']} crops of {describe(plan.settings['patch_size'])}"


def _fits(plan: Plan, survey: Survey, hardware: Hardware) -> bool:
    try:
        _rehearse(plan.settings, survey, hardware)
        fits = True
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        fits = False
    gc.collect()  # only now, as the error held the attempt's tensors
    torch.get_device_module(hardware.device).empty_cache()
    return fits


def _rehearse(config: Config, survey: Survey, hardware: Hardware) -> None:
    """A step of each stage, on objects of its own, so that the run is the same with it or without."""
    components = training_components(config, survey, hardware)
    method = components["method_def"]
    move_state(method, hardware.device)
    stages = [True] if config["pretrain_share"] == 1 else [True, False]
    for pretraining in stages:
        step = Step(pretraining, 0, 0.0, np.random.default_rng(0))
        if not pretraining:
            method.begin_self_training(step)
        method.step(step, hardware.forward).loss.backward()
    components["optimizer"].step()
