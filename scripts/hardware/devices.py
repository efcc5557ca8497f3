"""Finding the device and the number format, and running networks in them."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from ..errors import InputError
from . import capacity
from .apple import mps_is_usable
from .graphs import Replay
from .malloc import keep_freed_memory

FIRST_WITH_FLOAT16 = 7  # the compute capability from which a card has tensor cores
FIRST_WITH_BFLOAT16 = 8


@dataclass(frozen=True)
class Hardware:
    """Where networks run, and in which number format.

    Args:
        device: a CPU or a GPU.
        dtype: the format of mixed precision, or float32 for none.
        most_voxels: in a step, if a larger one has been found not to fit.
    """

    device: torch.device
    dtype: torch.dtype
    most_voxels: float = math.inf

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    def __str__(self) -> str:
        if self.device.type == "cuda":
            return f"{torch.cuda.get_device_properties(self.device).name}, {self.precision}"
        if self.device.type != "cpu":
            return f"{self.device.type}, {self.precision}"
        return f"{self.device.type}, {torch.get_num_threads()} threads, {self.precision}"

    def work_per_second(self, timed: bool) -> float:
        """Roughly how many voxels of labelled crops this hardware takes a second in self-training.

        A budget in steps gives the same plan on every CPU.
        """
        return capacity.work_per_second(self.device, self.dtype, timed)

    def fitting_voxels(self, classes: int) -> float:
        """Roughly how many voxels of labelled crops in one step the device's memory can hold."""
        return min(capacity.fitting_voxels(self.device, self.dtype, classes), self.most_voxels)

    def prepare(self, network: nn.Module, spatial_dims: int) -> nn.Module:
        """Move `network` to the device, in the layout and with the kernels that are fastest there."""
        from ..networks.cpu_convolutions import use_fast_head  # loads MONAI, which `check` spares
        from ..networks.cpu_layers import normalised_convolutions, with_cpu_layers

        network.to(self.device)
        for parameter in network.parameters():
            if parameter.ndim == spatial_dims + 2:
                parameter.data = self._laid_out(parameter.data)
        for layers, index in normalised_convolutions(network):
            if layers[index].bias is not None:  # the norm takes it away, so its gradient is zero
                layers[index].bias.requires_grad_(False)
        if self.device.type == "cpu":
            network = with_cpu_layers(network)
            if self.dtype == torch.float32:
                use_fast_head(network)
        return network

    def keeping_freed_memory(self) -> AbstractContextManager[None]:
        """See `keep_freed_memory`. A GPU's activations are not on the host, so there malloc is left alone."""
        return keep_freed_memory() if self.device.type == "cpu" else nullcontext()

    def frozen(self, network: nn.Module) -> nn.Module:
        """A copy of a prepared network, which only predicts and does it faster."""
        from ..networks.frozen import use_onednn, with_folded_norms

        network = with_folded_norms(network)
        if self.device.type == "cpu" and self.dtype == torch.float32 and torch.backends.mkldnn.is_available():
            use_onednn(network)
        return network

    def forward(self, network: nn.Module, images: Tensor) -> Tensor:
        """The network's logits in float32, computed in mixed precision."""
        from ..networks.cpu_kernels import recomputing

        if self.device.type == "cuda":  # cuDNN searches anew for each shape: crops have one, and whole scans many
            torch.backends.cudnn.benchmark = torch.is_grad_enabled()
        mixed = nullcontext() if self.dtype == torch.float32 else torch.autocast(self.device.type, self.dtype)
        with mixed, recomputing() if self.device.type == "cpu" else nullcontext():
            logits = network(self._laid_out(images))
        return logits.to(torch.float32, memory_format=torch.contiguous_format).contiguous()

    def training_pass(self, network: nn.Module) -> Callable[[Tensor], Tensor]:
        """`forward` for one student. dcpseg's own networks run the same kernels each time, so a GPU can replay them."""
        from ..networks import UNet, VNet

        forward = partial(self.forward, network)
        return Replay(forward, network) if type(network) in (UNet, VNet) else forward

    def _laid_out(self, x: Tensor) -> Tensor:
        """With the channels last, but for Apple's GPU, whose 3D kernels want them first."""
        if self.device.type == "mps":
            return x.contiguous()
        # `contiguous` would leave a one-channel tensor's strides ambiguous, and the network then runs slowly.
        layout = torch.channels_last_3d if x.ndim == 5 else torch.channels_last
        return torch.empty_like(x, memory_format=layout).copy_(x)


def find_hardware(device: str = "auto", precision: str = "auto") -> Hardware:
    """A GPU if one can be used, and a 16-bit format only where the processor computes in it."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "mps" if mps_is_usable() else "cpu"
    try:
        found = torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"device {device!r} cannot be used ({reason}). Try --device cpu.") from error
    return Hardware(found, _native_format(found) if precision == "auto" else getattr(torch, precision))


def _native_format(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        generation = torch.cuda.get_device_properties(device).major
        if generation >= FIRST_WITH_FLOAT16:
            return torch.bfloat16 if generation >= FIRST_WITH_BFLOAT16 else torch.float16
    elif device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16"))):
        return torch.bfloat16
    return torch.float32
