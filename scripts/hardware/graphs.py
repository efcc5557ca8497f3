"""CUDA graphs: one call replays many small kernels, so that the GPU need not wait for Python."""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.stateless import _reparametrize_module

WARM_UP = 3  # plain calls of one kind before it is recorded, in which cuDNN picks its kernels
ROOMY = 1 / 3  # of the card's memory. A recording keeps its own, and a step that needs more keeps the card busy anyway.


class Replay:
    """Calls `function`, and on a CUDA GPU replays a recording of it while its arguments keep their shapes.

    The function must run the same kernels each time: it takes and returns tensors, reads none on the host, and
    draws its random numbers from PyTorch.

    Args:
        function: returns a tensor, or a tuple of them.
        network: the module that it runs, if any. Its parameters get their gradients.
    """

    def __init__(self, function: Callable[..., Any], network: nn.Module | None = None) -> None:
        self.function = function
        self.network = network or nn.Module()
        self._kind: Hashable = None
        self._calls = 0
        self._recording: _Recording | None = None

    def __call__(self, *inputs: Tensor) -> Any:
        if not inputs or inputs[0].device.type != "cuda":
            return self.function(*inputs)
        layers = list(self.network.modules())
        if any(layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks for layer in layers):
            return self.function(*inputs)  # a replay would not call them
        modes = [layer.training for layer in layers]
        kind = torch.is_grad_enabled(), *modes, *((x.shape, x.dtype, x.requires_grad) for x in inputs)
        if kind != self._kind:
            self._kind, self._calls, self._recording = kind, 0, None
        if self._calls == WARM_UP and _has_room(inputs[0].device):
            self._recording = _Recording(self.function, self.network, inputs)
        self._calls += 1
        if self._recording is None or self._recording.awaits_backward:
            return self.function(*inputs)
        return self._recording(inputs)


def _has_room(device: torch.device) -> bool:
    return bool(torch.cuda.max_memory_allocated(device) < ROOMY * torch.cuda.get_device_properties(device).total_memory)


class _Recording:
    """The forward pass and any backward pass, on tensors at fixed addresses. Recording them computes nothing.

    `torch.cuda.make_graphed_callables` would first run the function, which moves a batch norm's statistics.
    """

    def __init__(self, function: Callable[..., Any], network: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        learning = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
        aliases = {name: parameter.detach().requires_grad_() for name, parameter in learning.items()}
        self.parameters = list(learning.values())
        self.inputs = [x.detach().clone().requires_grad_(x.requires_grad) for x in inputs]
        self.awaits_backward = False  # until then, another replay would overwrite the activations

        self.forward = torch.cuda.CUDAGraph()
        with torch.cuda.device(inputs[0].device), _reparametrize_module(network, aliases, tie_weights=True):
            with torch.cuda.graph(self.forward):
                result = function(*self.inputs)
            self.is_single = isinstance(result, Tensor)
            self.outputs = [result] if self.is_single else list(result)
            self.has_backward = self.outputs[0].requires_grad
            if self.has_backward:
                self._record_backward([*self.inputs, *aliases.values()])

    def _record_backward(self, sources: list[Tensor]) -> None:
        self.output_gradients = [torch.empty_like(output) for output in self.outputs]
        self.backward = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.backward, self.forward.pool()):
            wanted = [source for source in sources if source.requires_grad]
            found = iter(torch.autograd.grad(self.outputs, wanted, self.output_gradients, allow_unused=True))
        self.gradients = [next(found) if source.requires_grad else None for source in sources]

    def __call__(self, inputs: tuple[Tensor, ...]) -> Any:
        self.awaits_backward = self.has_backward
        outputs = _Replaying.apply(self, *inputs, *self.parameters)
        return outputs[0] if self.is_single else outputs


class _Replaying(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, recording: _Recording, *sources: Tensor) -> tuple[Tensor, ...]:
        context.recording = recording
        torch._foreach_copy_(recording.inputs, sources[: len(recording.inputs)])
        recording.forward.replay()
        return tuple(output.clone() for output in recording.outputs)

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        recording = context.recording
        torch._foreach_copy_(recording.output_gradients, output_gradients)
        recording.backward.replay()
        recording.awaits_backward = False
        return None, *(None if gradient is None else gradient.detach() for gradient in recording.gradients)
