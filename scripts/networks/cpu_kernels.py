"""The arithmetic of the fast norm layers, and of their gradients.

In channels-last layout PyTorch vectorises these layers along the channels, and 16 or 32 channels
are too few to fill a vector loop. Viewing the same memory as longer rows, each holding several
voxels, makes them several times faster.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks
from torch.nn import functional as F

ROW_LENGTH = 256  # values in a row: enough to fill a vector loop
RECOMPUTED_VALUES = 2**23  # for smaller tensors, the memory is not worth the time
Leak = float | None  # the negative slope of a ReLU that is fused with a norm, if one is


def as_rows(x: Tensor) -> tuple[Tensor, int]:
    """`x` as (sample, row, voxels per row * channels), and the number of voxels per row."""
    voxels = math.gcd(math.prod(x.shape[2:]), max(1, ROW_LENGTH // x.shape[1]))
    return x.movedim(1, -1).contiguous().view(len(x), -1, voxels * x.shape[1]), voxels


def from_rows(rows: Tensor, like: Tensor) -> Tensor:
    return rows.view(len(like), *like.shape[2:], like.shape[1]).movedim(-1, 1)


def _affine(rows: Tensor, scale: Tensor, shift: Tensor, out: Tensor) -> Tensor:
    """`rows * scale + shift` per channel, computed in float32 whatever the rows' type."""
    zero = scale.new_zeros(rows.shape[1])
    unused = scale.new_empty(0)
    voxels = rows.shape[1] // len(scale)
    weights = scale.repeat(voxels), shift.repeat(voxels)
    return torch.native_batch_norm(rows, *weights, zero, zero + 1, False, 0, 0, out=(out, unused, unused))[0]


def rectify(x: Tensor, leak: Leak) -> Tensor:
    if leak is None:
        return x
    in_place = not (x.requires_grad and x._is_view())  # for a view, autograd would copy the whole gradient twice
    return F.leaky_relu(x, leak, in_place) if leak else F.relu(x, in_place)


def _normalise(x: Tensor, weight: Tensor, bias: Tensor, groups: int, eps: float, leak: Leak, in_place: bool) -> Any:
    """The result; and as tensors with one entry per group, the input's rows, its means and its variances."""
    rows, voxels = as_rows(x)
    rows = rows.view(groups, -1, rows.shape[2])
    out = rows if in_place else torch.empty_like(rows)
    means = weight.new_empty(groups, len(weight))
    variances = weight.new_empty(groups, len(weight))
    spare = weight.new_zeros(rows.shape[2])  # its type makes the statistics float32
    for part, result, mean, variance in zip(rows, out, means, variances, strict=True):
        centres, spreads = (s.view(voxels, -1) for s in torch.batch_norm_update_stats(part, spare, spare, 0))
        mean.copy_(centres.mean(0))
        variance.copy_((spreads + (centres - mean).square()).mean(0))
        scale = weight * (variance + eps).rsqrt()
        _affine(part, scale, bias - mean * scale, result)
    return from_rows(rectify(out, leak), x), rows, means, variances


class _Normalise(torch.autograd.Function):
    """Normalise each of `groups` equal parts of the batch by its own per-channel statistics.

    With a `leak`, the input is a convolution's output that nothing else reads. The ReLU's mask is then
    worked out again in the backward pass and the input's memory takes its gradient, so that fewer
    activations are kept.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, groups: int, eps: float, leak: Leak) -> Any:
        out, rows, means, variances = _normalise(x, weight, bias, groups, eps, leak, in_place=False)
        ctx.leak = leak
        ctx.save_for_backward(rows, weight, bias, means, (variances + eps).rsqrt())
        ctx.mark_non_differentiable(means, variances)
        return out.detach(), means, variances  # not a view, so that the next layer may work in place

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        rows, weight, bias, means, inverses = ctx.saved_tensors
        grad_rows, voxels = as_rows(grads[0])
        out = torch.empty_like(rows) if ctx.leak is None else rows
        count = rows.shape[1] * voxels
        grad_weight = torch.zeros_like(weight)
        grad_bias = torch.zeros_like(weight)
        for part, grad, result, mean, inverse in zip(rows, grad_rows.view_as(rows), out, means, inverses, strict=True):
            scale = weight * inverse
            if ctx.leak is not None:
                before = _affine(part, scale, bias - mean * scale, torch.empty_like(part))
                grad = torch.ops.aten.leaky_relu_backward(grad, before, ctx.leak, False, grad_input=before)
            wide_weight, *statistics = (t.repeat(voxels) for t in (weight, mean, inverse))
            sums = torch.ops.aten.native_batch_norm_backward(
                grad, part, wide_weight, None, None, *statistics, True, 0, [False, True, True]
            )
            along, total = (s.view(voxels, -1).sum(0) for s in sums[1:])
            slope = -along * inverse / count
            _affine(part, slope, -total / count - mean * slope, result).add_(grad)
            _affine(result, scale, torch.zeros_like(weight), result)
            grad_weight += along
            grad_bias += total
        return from_rows(out, grads[0]), grad_weight, grad_bias, None, None, None


def _recompute(x: Tensor, scales: Tensor, shifts: Tensor, leak: Leak) -> Tensor:
    rows = as_rows(x)[0]
    rows = rows.view(len(scales), -1, rows.shape[2])
    out = torch.empty_like(rows)
    for part in zip(rows, scales, shifts, out, strict=True):
        _affine(*part)
    return from_rows(rectify(out, leak), x)


def recomputing() -> saved_tensors_hooks:
    """Within this, a large output of a fused norm is not kept for the backward pass, but worked out again."""

    def pack(tensor: Tensor) -> Callable[[], Tensor]:
        version, recipe = getattr(tensor, "recipe", (None, None))
        if recipe and version == tensor._version:
            return recipe
        kept = tensor.detach()
        return lambda: kept

    return saved_tensors_hooks(pack, lambda recipe: recipe())


def by_statistics(x: Tensor, weight: Tensor, bias: Tensor, groups: int, eps: float, leak: Leak) -> Any:
    if torch.is_grad_enabled():
        out, means, variances = _Normalise.apply(x, weight, bias, groups, eps, leak)
        if leak is not None and x.numel() >= RECOMPUTED_VALUES:
            scales = weight.detach() * (variances + eps).rsqrt()
            out.recipe = out._version, partial(_recompute, x.detach(), scales, bias.detach() - means * scales, leak)
        return out, means, variances
    out, _, means, variances = _normalise(x, weight, bias, groups, eps, leak, in_place=leak is not None)
    return out, means, variances
