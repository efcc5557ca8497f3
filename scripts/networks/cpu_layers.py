"""Faster CPU kernels for the norm and dropout layers of any network. The arithmetic is unchanged.

In channels-last layout PyTorch vectorises these layers along the channels, and 16 or 32 channels
are too few to fill a vector loop. Viewing the same memory as longer rows, each holding several
voxels, makes them several times faster.
"""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

ROW_LENGTH = 256


def use_cpu_layers(network: nn.Module) -> None:
    """Reroute the layers' `forward` in place. Parameters, buffers and their names stay as they are."""
    for module in network.modules():
        kind = type(module)
        if kind in (nn.BatchNorm2d, nn.BatchNorm3d):
            if module.affine and module.track_running_stats and module.momentum is not None:
                module.forward = partial(_batch_norm, module)
        elif kind in (nn.InstanceNorm2d, nn.InstanceNorm3d):
            if not module.track_running_stats:
                module.forward = partial(_instance_norm, module)
        elif kind in (nn.Dropout2d, nn.Dropout3d):
            module.forward = partial(_channel_dropout, module)


def _rows(x: Tensor) -> tuple[Tensor, int]:
    """`x` as (sample, row, voxels per row * channels), and the number of voxels per row."""
    voxels = math.gcd(math.prod(x.shape[2:]), max(1, ROW_LENGTH // x.shape[1]))
    return x.movedim(1, -1).reshape(len(x), -1, voxels * x.shape[1]), voxels


def _restore(rows: Tensor, like: Tensor) -> Tensor:
    return rows.view(len(like), *like.shape[2:], like.shape[1]).movedim(-1, 1)


def _affine(rows: Tensor, scale: Tensor, shift: Tensor, voxels: int, out: Tensor) -> Tensor:
    """`rows * scale + shift`, computed in float32 whatever the rows' type."""
    zero, unused = scale.new_zeros(rows.shape[1]), scale.new_empty(0)
    weights = scale.repeat(voxels), shift.repeat(voxels)
    return torch.native_batch_norm(rows, *weights, zero, zero + 1, False, 0, 0, out=(out, unused, unused))[0]


class _Normalise(torch.autograd.Function):
    """Normalise each of `groups` equal parts of the batch by its own per-channel statistics."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, groups: int, eps: float) -> Any:
        rows, voxels = _rows(x)
        rows = rows.view(groups, -1, rows.shape[2])
        out = torch.empty_like(rows)
        means, variances = weight.new_empty(groups, len(weight)), weight.new_empty(groups, len(weight))
        spare = weight.new_zeros(rows.shape[2])  # its type makes the statistics float32
        for part, result, mean, variance in zip(rows, out, means, variances, strict=True):
            centres, spreads = (s.view(voxels, -1) for s in torch.batch_norm_update_stats(part, spare, spare, 0))
            mean.copy_(centres.mean(0))
            variance.copy_((spreads + (centres - mean).square()).mean(0))
            scale = weight * (variance + eps).rsqrt()
            _affine(part, scale, bias - mean * scale, voxels, result)
        ctx.save_for_backward(rows, weight, means, (variances + eps).rsqrt())
        ctx.mark_non_differentiable(means, variances)
        return _restore(out, x).detach(), means, variances  # not a view, so ReLU may work in place

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        rows, weight, means, inverses = ctx.saved_tensors
        grad_rows, voxels = _rows(grads[0])
        out, count = torch.empty_like(rows), rows.shape[1] * voxels
        grad_weight, grad_bias = torch.zeros_like(weight), torch.zeros_like(weight)
        for part, grad, result, mean, inverse in zip(rows, grad_rows.view_as(rows), out, means, inverses, strict=True):
            wide_weight, *statistics = (t.repeat(voxels) for t in (weight, mean, inverse))
            sums = torch.ops.aten.native_batch_norm_backward(
                grad, part, wide_weight, None, None, *statistics, True, 0, [False, True, True]
            )
            along, total = (s.view(voxels, -1).sum(0) for s in sums[1:])
            slope = -along * inverse / count
            _affine(part, slope, -total / count - mean * slope, voxels, result).add_(grad)
            _affine(result, weight * inverse, torch.zeros_like(weight), voxels, result)
            grad_weight += along
            grad_bias += total
        return _restore(out, grads[0]), grad_weight, grad_bias, None, None


def _batch_norm(layer: Any, x: Tensor) -> Tensor:
    if not layer.training:
        rows, voxels = _rows(x)
        tensors = (layer.running_mean, layer.running_var, layer.weight, layer.bias)
        mean, variance, weight, bias = (t.repeat(voxels) for t in tensors)
        return _restore(F.batch_norm(rows.flatten(0, 1), mean, variance, weight, bias, eps=layer.eps), x)
    out, mean, variance = _Normalise.apply(x, layer.weight, layer.bias, 1, layer.eps)
    count = x.numel() // x.shape[1]
    layer.running_mean.lerp_(mean[0], layer.momentum)
    layer.running_var.lerp_(variance[0] * (count / max(count - 1, 1)), layer.momentum)
    layer.num_batches_tracked += 1
    return out


def _instance_norm(layer: Any, x: Tensor) -> Tensor:
    channels = x.shape[1]
    weight, bias = (layer.weight, layer.bias) if layer.affine else (torch.ones(channels), torch.zeros(channels))
    return _Normalise.apply(x, weight, bias, len(x), layer.eps)[0]


def _channel_dropout(layer: Any, x: Tensor) -> Tensor:
    if not layer.training or layer.p == 0:
        return x
    rows, voxels = _rows(x)
    kept = F.dropout(x.new_ones(len(x), 1, x.shape[1]), layer.p)
    return _restore(rows * kept.repeat(1, 1, voxels), x)
