"""CC-Net: complementary consistency (Huang et al., 2023)."""

from collections.abc import Sequence

from torch import nn

from ...networks.branches import Decoder
from .base import Recipe
from .mutual import SeveralDecoders


class CCNet(SeveralDecoders):
    """Of two further decoders, one lacks the skip connections of the odd levels, and the other those of the even.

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
        label_weight: float = 0.3,
        weight: float = 1.0,
        ramp_length: float = 0.6,
    ) -> None:
        recipe.require_levels("cc-net")
        levels = range(len(recipe.network.encode))
        decoders = [Decoder(spare, without=levels[first::2]) for first, spare in enumerate(spares)]
        super().__init__(recipe, decoders, label_weight, weight, ramp_length)
