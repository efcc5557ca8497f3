"""MC-Net+: mutual consistency (Wu et al., 2022)."""

from collections.abc import Sequence

from torch import nn

from .base import Recipe
from .mutual import SeveralDecoders, unlike_decoders


class MCNetPlus(SeveralDecoders):
    """Three decoders upsample by transposed convolution, by linear interpolation and by repetition.

    Args:
        recipe: the parts that it shares with the default.
        spares: two more networks of the model's definition, which give the further decoders.
        label_weight: of each decoder's loss on the labels.
        weight: of the consistency, at the end of its ramp.
        ramp_length: the share of self-training that the ramp takes.
    """

    def __init__(
        self,
        recipe: Recipe,
        spares: Sequence[nn.Module],
        label_weight: float = 0.5,
        weight: float = 1.0,
        ramp_length: float = 0.4,
    ) -> None:
        recipe.require_levels("mc-net-plus")
        super().__init__(recipe, unlike_decoders(recipe, spares), label_weight, weight, ramp_length)
