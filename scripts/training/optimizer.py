"""The default optimiser: Muon for the hidden convolutions, and AdamW for all else."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from ..hardware.graphs import Replay

_QUINTIC = 3.4445, -4.7750, 2.0315  # Jordan et al., "Muon: an optimizer for hidden layers in neural networks"
NARROWEST = 8  # channels in and out, below which a kernel is the network's stem or head
ADAMW_STEP = 0.2  # the usual root mean square of an AdamW update, so that both can share a learning rate


def orthogonalise(matrices: Tensor, steps: int = 5) -> Tensor:
    """Bring each matrix's singular values near 1, by Newton-Schulz iterations.

    A kernel is a wide matrix, so the iterations work on its small Gram matrix, and their product is applied once.
    """
    a, b, c = _QUINTIC
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    gram = x @ x.mT
    identity = torch.eye(gram.shape[1], device=gram.device).expand_as(gram)
    product = identity
    for _ in range(steps):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
        product = factor @ product
        gram = factor @ gram @ factor
    return product @ x


class Muon(torch.optim.AdamW):
    """Steps each kernel along its orthogonalised momentum, at the size that an AdamW step would have.

    `torch.optim.Muon` takes matrices only and always computes in bfloat16, which many processors emulate.

    Args:
        network: the module whose parameters it trains.
        lr: the learning rate.
        weight_decay: as in AdamW.
        dtype: the training's number format.
        momentum: of the kernels' gradients.
        max_norm: a gradient longer than this is shortened to it, so that one odd batch cannot fill the momentum.
    """

    def __init__(
        self,
        network: nn.Module,
        lr: float,
        weight_decay: float,
        dtype: torch.dtype,
        momentum: float = 0.95,
        max_norm: float | None = None,
    ) -> None:
        learning = [parameter for parameter in network.parameters() if parameter.requires_grad]
        kernels = [p for p in learning if p.ndim > 2 and min(p.shape[:2]) >= NARROWEST]
        others = [p for p in learning if all(p is not kernel for kernel in kernels)]
        fused = dtype != torch.float16  # a loss scaler would leave a fused optimiser to unscale the gradients itself
        super().__init__([{"params": others}, {"params": kernels}], lr, weight_decay=weight_decay, fused=fused)
        self.momentum = momentum
        self.max_norm = max_norm
        self._orthogonalise_each = Replay(lambda *stacks: tuple(map(orthogonalise, stacks)))

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        if self.max_norm is not None:
            nn.utils.clip_grad_norm_([p for group in self.param_groups for p in group["params"]], self.max_norm)
        group = self.param_groups[1]
        alike = defaultdict(list)
        for kernel in group["params"]:
            if kernel.grad is not None:
                if not self.state[kernel]:  # AdamW wants a `step` in every state that it loads
                    self.state[kernel] = {"momentum": torch.zeros_like(kernel), "step": torch.zeros(())}
                momentum = self.state[kernel]["momentum"].lerp_(kernel.grad, 1 - self.momentum)
                ahead = kernel.grad.lerp_(momentum, self.momentum).movedim(1, -1)
                alike[ahead.shape].append((kernel, ahead))
                kernel.grad = None  # so that AdamW passes it by
        stacks = [torch.stack([ahead.flatten(1) for _, ahead in pairs]) for pairs in alike.values()]
        for (shape, pairs), updates in zip(alike.items(), self._orthogonalise_each(*stacks), strict=True):
            size = ADAMW_STEP * math.sqrt(max(updates.shape[1:]))
            for (kernel, _), update in zip(pairs, updates, strict=True):
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(update.view(shape).movedim(-1, 1), alpha=group["lr"] * size)
        return super().step(closure)
