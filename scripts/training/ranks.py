"""Training in several processes. Without a process group, every function acts as for a group of one."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import timedelta
from typing import Any, cast

import torch
from torch import distributed, nn

from ..errors import InputError, noting
from ..hardware import Hardware


def rank() -> int:
    return distributed.get_rank() if size() > 1 else 0


def size() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def gather[T](value: T) -> list[T]:
    """Every process's `value`, in the order of their ranks. All wait here for the slowest."""
    values: list[Any] = [value] * size()
    if size() > 1:
        distributed.all_gather_object(values, value)
    return values


def wait() -> None:
    gather(None)


def once[T](work: Callable[[], T]) -> T:
    """The result of `work`, which only the first process does. If it finds bad input, every process says so."""
    if size() == 1:
        return work()
    result = None
    problems: list[str] = []
    if rank() == 0:
        with noting(problems):
            result = work()
    result, problems = gather((result, problems))[0]
    if problems:
        raise InputError(*problems)
    return cast(T, result)


def first_says(value: float) -> float:
    """The first process's `value`. It travels between hosts, so no GPU is waited for."""
    if size() == 1:
        return value
    message = torch.tensor(value, dtype=torch.float64)
    distributed.broadcast(message, 0)
    return float(message)


def average_statistics(network: nn.Module) -> None:
    """Give every process the mean of the norms' running statistics, which each has taken from its own batch."""
    if size() > 1 and (statistics := [buffer for buffer in network.buffers() if buffer.is_floating_point()]):
        total = nn.utils.parameters_to_vector(statistics)
        distributed.all_reduce(total)
        nn.utils.vector_to_parameters(total / size(), statistics)


def local_device(device: str) -> str:
    """Under torchrun, each process takes the GPU of its local rank."""
    if device in ("auto", "cuda") and torch.cuda.is_available():
        return f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    return device


@contextmanager
def process_group(hardware: Hardware) -> Iterator[None]:
    """Join the processes that torchrun started. Only the first one prints."""
    if "WORLD_SIZE" not in os.environ:
        raise InputError("distributed is true, but this process was not started by torchrun.")
    on_gpu = hardware.device.type == "cuda"
    if on_gpu:
        torch.cuda.set_device(hardware.device)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=timedelta(hours=6))
    if rank() == 0:
        yield
    else:
        with redirect_stdout(None):
            yield
    wait()
    gc.collect()  # a finished trainer holds the group, whose threads abort the process if they outlive the interpreter
    distributed.destroy_process_group()
