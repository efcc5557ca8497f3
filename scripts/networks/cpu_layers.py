"""Faster layers for any network on a CPU. They compute what PyTorch's do; see `cpu_kernels` and `cpu_convolutions`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.modules.batchnorm import _BatchNorm

from .cpu_convolutions import CONVOLUTIONS, convolve, has_hooks, is_plain
from .cpu_kernels import Leak, as_rows, by_statistics, from_rows, rectify

_BATCH_NORMS = (nn.BatchNorm2d, nn.BatchNorm3d)
_INSTANCE_NORMS = (nn.InstanceNorm2d, nn.InstanceNorm3d)


def normalised_convolutions(network: nn.Module) -> list[tuple[Any, int]]:
    """The place of each convolution whose output goes straight into a norm: its `Sequential` and its index."""
    return [
        (layers, index)
        for layers in network.modules()
        if type(layers) is nn.Sequential
        for index in range(len(layers) - 1)
        if isinstance(layers[index], CONVOLUTIONS) and isinstance(layers[index + 1], _BATCH_NORMS + _INSTANCE_NORMS)
    ]


def with_cpu_layers(network: nn.Module) -> nn.Module:
    """`network`, with this file's layers in place of PyTorch's. Parameters, buffers and their names stay."""
    for layers, index in normalised_convolutions(network):
        layers.__class__ = FastSequential
        norm, *after = list(layers)[index + 1 : index + 3]
        if after and type(after[0]) in (nn.ReLU, nn.LeakyReLU):
            fused = _fast_norm(norm, leak=getattr(after[0], "negative_slope", 0.0))
            if fused is not None:
                layers[index + 1] = fused
                layers[index + 2] = nn.Identity()
    for name, layer in list(network.named_modules(remove_duplicate=False)):
        fast = _fast_dropout(layer) or _fast_norm(layer, leak=None)
        if fast is not None:
            if layer is network:
                return fast
            network.set_submodule(name, fast)
    return network


def _fast_norm(layer: Any, leak: Leak) -> nn.Module | None:
    if type(layer) in _BATCH_NORMS and layer.affine and layer.track_running_stats and layer.momentum:
        return FastBatchNorm(layer, leak)
    if type(layer) in _INSTANCE_NORMS and not layer.track_running_stats:
        return FastInstanceNorm(layer, leak)
    return None


def _fast_dropout(layer: Any) -> nn.Module | None:
    kinds = {nn.Dropout: FastDropout, nn.Dropout2d: FastChannelDropout, nn.Dropout3d: FastChannelDropout}
    return kinds[type(layer)](layer.p).train(layer.training) if type(layer) in kinds else None


def folded(layer: Any, norm: Any) -> tuple[Tensor, Tensor]:
    """The weight and bias with which the convolution `layer` does the work of the batch `norm` after it too."""
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    offset = -norm.running_mean if layer.bias is None else layer.bias - norm.running_mean
    output_axis = int(layer.transposed)
    shape = [-1 if axis == output_axis else 1 for axis in range(layer.weight.ndim)]
    return layer.weight * scale.view(shape), offset * scale + norm.bias


class FastSequential(nn.Sequential):
    """A batch norm that keeps its statistics is folded into the convolution before it, and still learns."""

    def forward(self, x: Tensor) -> Tensor:
        layers: list[Any] = list(self)
        while layers:
            layer = layers.pop(0)
            if not is_plain(layer):
                x = layer(x)
            elif layers and type(layers[0]) is FastBatchNorm and not (layers[0].training or has_hooks(layers[0])):
                norm = layers.pop(0)
                x = rectify(convolve(layer, x, *folded(layer, norm)), norm.leak)
            else:
                x = convolve(layer, x, layer.weight, layer.bias)
        return x


class FastBatchNorm(_BatchNorm):
    """Takes over the parameters and statistics of `layer`. With a `leak`, it is the ReLU that follows too."""

    def __init__(self, layer: _BatchNorm, leak: Leak) -> None:
        super().__init__(layer.num_features, layer.eps, layer.momentum)
        for name, tensor in layer.state_dict(keep_vars=True).items():
            setattr(self, name, tensor)
        self.leak = leak
        self.train(layer.training)

    def forward(self: Any, x: Tensor) -> Tensor:
        if not self.training:
            rows, voxels = as_rows(x)
            tensors = (self.running_mean, self.running_var, self.weight, self.bias)
            mean, variance, weight, bias = (tensor.repeat(voxels) for tensor in tensors)
            out = F.batch_norm(rows.flatten(0, 1), mean, variance, weight, bias, eps=self.eps)
            return from_rows(rectify(out, self.leak), x)
        out, mean, variance = by_statistics(x, self.weight, self.bias, 1, self.eps, self.leak)
        count = x.numel() // x.shape[1]
        self.running_mean.lerp_(mean[0], self.momentum)
        self.running_var.lerp_(variance[0] * (count / max(count - 1, 1)), self.momentum)
        self.num_batches_tracked += 1
        return out


class FastInstanceNorm(nn.Module):
    """Takes over the parameters of `layer`, if it has any. With a `leak`, it is the ReLU that follows too."""

    def __init__(self, layer: Any, leak: Leak) -> None:
        super().__init__()
        self.weight = layer.weight
        self.bias = layer.bias
        self.eps = layer.eps
        self.leak = leak

    def forward(self, x: Tensor) -> Tensor:
        weight = torch.ones(x.shape[1]) if self.weight is None else self.weight
        bias = torch.zeros(x.shape[1]) if self.bias is None else self.bias
        return by_statistics(x, weight, bias, len(x), self.eps, self.leak)[0]


class FastChannelDropout(nn.Dropout):
    """Drops whole channels, in 2D or 3D."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        rows, voxels = as_rows(x)
        kept = F.dropout(x.new_ones(len(x), 1, x.shape[1]), self.p)
        return from_rows(rows * kept.repeat(1, 1, voxels), x)


class FastDropout(nn.Dropout):
    """Spends 16 random bits a value, where PyTorch draws a float for each on one thread."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        rows, _ = as_rows(x)
        bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(x.numel() // 4 + 1)
        draws = torch.from_numpy(bits.view(np.int16)[: x.numel()]).view_as(rows)
        kept = torch.gt(draws, round(self.p * (2**16 - 1)) - 2**15, out=torch.empty_like(rows))
        return from_rows(rows * kept.div_(1 - self.p or 1), x)
