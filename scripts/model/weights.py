"""Files of tensors: written atomically, and loaded without running any pickled code."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InputError
from ..files import atomic


def save(content: Any, path: Path) -> None:
    with atomic(path) as file:
        torch.save(content, file)


def load(path: Path) -> Any:
    try:
        return torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # a damaged archive fails in many ways
        raise InputError(f"{path}: damaged, or holds more than tensors. Restore it from a copy.") from error


def plain_weights(network: nn.Module) -> dict[str, Tensor]:
    """A copy on the host, in the default layout."""
    items = network.state_dict().items()
    return {name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format) for name, tensor in items}


def load_weights(network: nn.Module, path: Path, other_classes: bool = False) -> None:
    """With `other_classes`, tensors whose shape does not fit are left as they are."""
    weights = load(path)
    own = network.state_dict()
    try:
        if other_classes:
            weights = own | {name: t for name, t in weights.items() if name not in own or t.shape == own[name].shape}
        network.load_state_dict(weights)
    except (RuntimeError, TypeError, AttributeError) as error:
        raise InputError(f"{path} does not fit network_def: {str(error)[:300]}") from error


def is_finite(network: nn.Module) -> bool:
    return bool(torch.stack([tensor.isfinite().all() for tensor in network.state_dict().values()]).all())
