"""Files of tensors: written atomically, checked for damage, and loaded without running any pickled code."""

import io
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InputError, naming_memory
from ..files import atomic


class Damaged(InputError):
    """A file of tensors that cannot be trusted."""


@dataclass(frozen=True)
class ClassChange:
    """How the weights of a model for other classes carry over.

    Args:
        channels: for each output channel, the earlier model's for the same class; None for a new class.
        axes: the tensors that have an entry for each channel, with the axis along which they do.
    """

    channels: list[int | None]
    axes: Mapping[str, int]

    def carry_over(self, earlier: Mapping[str, Tensor], fresh: Mapping[str, Tensor]) -> dict[str, Tensor]:
        weights = dict(earlier)
        for name, axis in self.axes.items():
            weights[name] = fresh[name].detach().cpu().clone()
            for channel, source in enumerate(self.channels):
                if source is not None:
                    weights[name].select(axis, channel).copy_(earlier[name].select(axis, source))
        return weights


def save(content: Any, path: Path) -> None:
    archive = io.BytesIO()
    torch.save(content, archive)  # in memory, as PyTorch does not tell a full disk from its own faults
    with atomic(path) as file:
        file.write(archive.getbuffer())


def load(path: Path) -> Any:
    """PyTorch writes a checksum for each tensor, but does not test it."""
    with naming_memory(f"loading {path}"), path.open("rb") as file:
        try:
            if zipfile.is_zipfile(file) and zipfile.ZipFile(file).testzip():
                raise ValueError("a checksum is wrong")
            file.seek(0)
            return torch.load(file, "cpu", weights_only=True)
        except Exception as error:  # a damaged archive fails in many ways
            raise Damaged(f"{path}: damaged, or holds more than tensors. {_remedy(path)}") from error


def _remedy(path: Path) -> str:
    if path.name == "model.pt" and (path.parents[1] / "checkpoint.pt").exists():
        return "Repeat the run's training command, which restores it from the checkpoint."
    return "Restore it from a copy."


def is_damaged(path: Path) -> bool:
    try:
        load(path)
    except Damaged:
        return True
    return False


def plain_weights(network: nn.Module) -> dict[str, Tensor]:
    """A copy on the host, in the default layout."""
    items = network.state_dict().items()
    return {name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format) for name, tensor in items}


def load_weights(network: nn.Module, path: Path, other_classes: ClassChange | None = None) -> None:
    weights = load(path)
    try:
        if other_classes:
            weights = other_classes.carry_over(weights, network.state_dict())
        network.load_state_dict(weights)
    except (RuntimeError, TypeError, AttributeError, LookupError) as error:
        raise InputError(f"{path} does not fit network_def: {str(error)[:300]}") from error
    if not is_finite(network):
        raise Damaged(f"{path}: holds weights that are not finite. Restore it from a copy.")


def is_finite(network: nn.Module) -> bool:
    return bool(torch.stack([tensor.isfinite().all() for tensor in network.state_dict().values()]).all())
