"""The U-Nets that the papers use for BraTS (3D) and ACDC (2D)."""

from collections.abc import Sequence

import torch
from monai.networks.layers import Conv, Pool, get_act_layer, get_norm_layer
from torch import Tensor, nn


class UNet(nn.Module):
    """Two convolutions per level, max pooling down, linear upsampling and concatenated skips.

    Args:
        dropout: one rate per level, between the level's two convolutions on the way down.
        end_dropout: dropout after the bottom level and before the head.
        narrow: halve the channels with a one-voxel convolution before each upsampling.
        kaiming: draw the convolutions' weights by Kaiming's normal rule.
    """

    def __init__(
        self,
        spatial_dims: int,
        in_channels: int,
        out_channels: int,
        widths: Sequence[int] = (16, 32, 64, 128, 256),
        norm: str = "batch",
        act: str = "relu",
        dropout: Sequence[float] | None = None,
        end_dropout: float = 0.0,
        narrow: bool = False,
        head_kernel: int = 1,
        kaiming: bool = False,
    ) -> None:
        super().__init__()
        conv = Conv["conv", spatial_dims]

        def unit(first: int, out: int) -> list[nn.Module]:
            return [conv(first, out, 3, padding=1), get_norm_layer(norm, spatial_dims, out), get_act_layer(act)]

        def block(first: int, out: int, rate: float = 0.0) -> nn.Module:
            return nn.Sequential(*unit(first, out), nn.Dropout(rate), *unit(out, out))

        rates = dropout or [0.0] * len(widths)
        levels = [block(*level) for level in zip([in_channels, *widths[:-1]], widths, rates, strict=True)]
        self.encode = nn.ModuleList(levels[:-1])
        self.bottom = levels[-1]
        self.pool = Pool["max", spatial_dims](2)
        self.up = nn.ModuleList()
        self.decode = nn.ModuleList()
        for here, below in zip(widths[-2::-1], widths[:0:-1], strict=True):
            upsample = nn.Upsample(scale_factor=2.0, mode="bilinear" if spatial_dims == 2 else "trilinear")
            self.up.append(nn.Sequential(conv(below, here, 1), upsample) if narrow else upsample)
            self.decode.append(block(here + (here if narrow else below), here))
        self.dropout = nn.Dropout(end_dropout)
        self.head = conv(widths[0], out_channels, head_kernel, padding=head_kernel // 2)
        if kaiming:
            for module in self.modules():
                if isinstance(module, conv):
                    nn.init.kaiming_normal_(module.weight)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for encode in self.encode:
            skips.append(encode(x))
            x = self.pool(skips[-1])
        x = self.dropout(self.bottom(x))
        for up, decode in zip(self.up, self.decode):  # noqa: B905 (TorchScript's zip has no `strict`)
            x = decode(torch.cat([skips.pop(), up(x)], 1))
        return self.head(self.dropout(x))
