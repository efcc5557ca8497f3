"""The V-Net of the semi-supervised literature, which is not `monai.networks.nets.VNet`."""

from collections.abc import Sequence

import torch
from monai.networks.layers import Conv, Dropout, get_norm_layer
from torch import Tensor, nn


class VNet(nn.Module):
    """Stacks of convolution, norm and ReLU, joined by strided convolutions and additive skips.

    The defaults are the published network, with 9,448,866 parameters.

    Args:
        strides: one entry per step down. An axis that the first step leaves alone has thick slices,
            and its kernels are flat until it has been halved or the bottom is reached.
        width: channels at the first level; they double at each step down, up to `max_width`.
        depths: convolutions per level; the last entry serves every deeper level. If the first is 0, the finest
            level has a convolution only on the way down, and a bare ReLU after its skip.
        dropout: channel dropout after the bottom level.
        head_dropout: channel dropout before the head.
        head_gain: multiplies the logits, from weights as much smaller, so that the head learns faster.
        background_logit: the background's lead at the start. Without it, the first steps go to learning
            that foreground is rare, and a short run can lose a class for good.
    """

    def __init__(
        self,
        spatial_dims: int = 3,
        in_channels: int = 1,
        out_channels: int = 2,
        strides: Sequence[Sequence[int]] | None = None,
        width: int = 16,
        max_width: int = 256,
        depths: Sequence[int] = (1, 2, 3),
        norm: str = "batch",
        dropout: float = 0.5,
        head_dropout: float = 0.5,
        head_gain: float = 1.0,
        background_logit: float = 0.0,
    ) -> None:
        super().__init__()
        steps = [[2] * spatial_dims] * 4 if strides is None else [list(step) for step in strides]
        widths = [min(width * 2**level, max_width) for level in range(len(steps) + 1)]
        conv = Conv["conv", spatial_dims]
        transposed = Conv["convtrans", spatial_dims]

        def unit(layer: nn.Module, channels: int) -> nn.Module:
            return nn.Sequential(layer, get_norm_layer(norm, spatial_dims, channels), nn.ReLU(inplace=True))

        def stack(first: int, level: int) -> nn.Module:
            flat = [all(step[axis] == 1 for step in steps[: max(level, 1)]) for axis in range(spatial_dims)]
            kernel = [1 if is_flat and level < len(steps) else 3 for is_flat in flat]
            out = widths[level]
            padding = [k // 2 for k in kernel]
            inputs = [first] + [out] * (depths[min(level, len(depths) - 1)] - 1)
            return nn.Sequential(*(unit(conv(n, out, kernel, padding=padding), out) for n in inputs))

        self.encode, self.down, self.up, self.decode = (nn.ModuleList() for _ in range(4))
        for level, step in enumerate(steps):
            here = widths[level]
            below = widths[level + 1]
            self.encode.append(stack(here if level else in_channels, level))
            self.down.append(unit(conv(here, below, step, step), below))
            self.up.insert(0, unit(transposed(below, here, step, step), here))
            self.decode.insert(0, stack(here, level))
        if steps and depths[0] == 0:
            *layers, _ = self.up[-1].children()  # its ReLU moves behind the skip
            self.up[-1] = nn.Sequential(*layers)
            self.decode[-1] = nn.ReLU(inplace=True)
        self.bottom = stack(widths[-1] if steps else in_channels, len(steps))
        self.dropout = Dropout["dropout", spatial_dims](float(dropout))
        self.head_dropout = Dropout["dropout", spatial_dims](float(head_dropout))
        self.head = conv(widths[0], out_channels, 1)
        self.head_gain = float(head_gain)
        with torch.no_grad():
            self.head.bias[0] += background_logit
            for parameter in self.head.parameters():
                parameter /= head_gain

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for encode, down in zip(self.encode, self.down):  # noqa: B905 (TorchScript's zip has no `strict`)
            skips.append(encode(x))
            x = down(skips[-1])
        x = self.dropout(self.bottom(x))
        for up, decode in zip(self.up, self.decode):  # noqa: B905
            x = decode(up(x) + skips.pop())
        return self.head(self.head_dropout(x)) * self.head_gain
