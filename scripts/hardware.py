"""The device and number format to work in, and networks made ready for them."""

import ctypes
import mmap
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .errors import InputError

# The names and values of glibc's malloc.h and mman.h.
_M_MXFAST = 1
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_MADV_HUGEPAGE = 14

# Rough rates of self-training, in voxels of labelled crops a second.
GPU_WORK = 8e7
BFLOAT16_THREAD_WORK = 8e5
FLOAT32_THREAD_WORK = 2e5
AVX512_GAIN = 2  # in float32, over a processor with narrower vectors
UNTIMED_CPU_WORK = 1.4e6  # that of two threads in bfloat16
THREAD_SCALING = 0.8  # threads share the memory's bandwidth, so speed grows more slowly than their number
USEFUL_THREADS = 16  # a small batch gives more of them too little to do


@dataclass(frozen=True)
class Hardware:
    """Where networks run, and in which number format.

    Args:
        device: a CPU or a GPU.
        dtype: the format of mixed precision, or float32 for none.
    """

    device: torch.device
    dtype: torch.dtype

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    def __str__(self) -> str:
        if self.device.type == "cuda":
            return f"{torch.cuda.get_device_name(self.device)}, {self.precision}"
        return f"{self.device.type}, {torch.get_num_threads()} threads, {self.precision}"

    def work_per_second(self, timed: bool) -> float:
        """Roughly how many voxels of labelled crops this hardware takes a second in self-training.

        It is a rule and no measurement, so the same command always makes the same plan. A budget in
        steps gives the same plan on every CPU.
        """
        if self.device.type == "cuda":
            return GPU_WORK
        if not timed:
            return UNTIMED_CPU_WORK
        per_thread = BFLOAT16_THREAD_WORK
        if self.dtype != torch.bfloat16:
            per_thread = FLOAT32_THREAD_WORK * (AVX512_GAIN if torch.cpu.get_capabilities().get("avx512_f") else 1)
        return per_thread * min(torch.get_num_threads(), USEFUL_THREADS) ** THREAD_SCALING

    def prepare(self, network: nn.Module, spatial_dims: int) -> nn.Module:
        """Move `network` to the device, in the layout and with the kernels that are fastest there."""
        from .networks.cpu_layers import normalised_convolutions, with_cpu_layers  # loads MONAI, which `check` spares

        network.to(self.device)
        for parameter in network.parameters():
            if parameter.ndim == spatial_dims + 2:
                parameter.data = _channels_last(parameter.data)
        for layers, index in normalised_convolutions(network):
            if layers[index].bias is not None:  # the norm takes it away, so its gradient is zero
                layers[index].bias.requires_grad_(False)
        if self.device.type == "cpu":
            network = with_cpu_layers(network)
        torch.backends.cudnn.benchmark = True
        return network

    def keeping_freed_memory(self) -> AbstractContextManager[None]:
        """See `keep_freed_memory`. A GPU's activations are not on the host, so there malloc is left alone."""
        return keep_freed_memory() if self.device.type == "cpu" else nullcontext()

    def frozen(self, network: nn.Module) -> nn.Module:
        """A copy of a prepared network, which only predicts and does it faster."""
        from .networks.frozen import use_onednn, with_folded_norms

        network = with_folded_norms(network)
        if self.device.type == "cpu" and self.dtype == torch.float32 and torch.backends.mkldnn.is_available():
            use_onednn(network)
        return network

    def forward(self, network: nn.Module, images: Tensor) -> Tensor:
        """The network's logits in float32, computed in mixed precision."""
        from .networks.cpu_kernels import recomputing

        mixed = torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)
        with mixed, recomputing() if self.device.type == "cpu" else nullcontext():
            logits = network(_channels_last(images))
        return logits.to(torch.float32, memory_format=torch.contiguous_format).contiguous()


def _channels_last(x: Tensor) -> Tensor:
    # `contiguous` would leave a one-channel tensor's strides ambiguous, and the network then runs slowly.
    layout = torch.channels_last_3d if x.ndim == 5 else torch.channels_last
    return torch.empty_like(x, memory_format=layout).copy_(x)


def find_hardware(device: str = "auto", precision: str = "auto") -> Hardware:
    """A CUDA GPU if there is one, and a 16-bit format only where the processor computes in it."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        found = torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"device {device!r} cannot be used ({reason}). Try --device cpu.") from error
    if precision == "auto":
        precision = "float32"
        if found.type == "cuda":
            precision = "bfloat16" if torch.cuda.get_device_capability(found)[0] >= 8 else "float16"
        elif found.type == "cpu" and any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16"))):
            precision = "bfloat16"
    return Hardware(found, getattr(torch, precision))


def _ask_for_huge_pages(libc: ctypes.CDLL, blocks: int = 8, size: int = 2**29) -> None:
    """Mark the heap's next 4 GB, which take no memory until they are used. A refusal does no harm."""
    import resource

    if any(
        resource.getrlimit(kind)[0] != resource.RLIM_INFINITY for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)
    ):
        return  # some clusters limit addresses, not memory
    libc.malloc.restype = ctypes.c_void_p
    addresses = [address for _ in range(blocks) if (address := libc.malloc(size))]
    for address in addresses:
        libc.madvise(ctypes.c_void_p(address - address % mmap.PAGESIZE), ctypes.c_size_t(size), _MADV_HUGEPAGE)
    for address in addresses:
        libc.free(ctypes.c_void_p(address))


@contextmanager
def keep_freed_memory() -> Iterator[None]:
    """Have glibc reuse freed activations, where it would return them and fault every page in again."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.malloc_trim(0)  # what the threads that read the scans have left
    libc.mallopt(_M_MXFAST, 0)  # small freed blocks would keep large ones from merging
    libc.mallopt(_M_MMAP_THRESHOLD, 2**30)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    _ask_for_huge_pages(libc)
    try:
        yield
    finally:  # the most that glibc would choose itself
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**26)
        libc.malloc_trim(0)
