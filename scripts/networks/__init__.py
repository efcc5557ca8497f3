"""The networks of the papers. Both are scriptable and return one tensor of logits."""

from .unet import UNet
from .vnet import VNet

__all__ = ["UNet", "VNet"]
