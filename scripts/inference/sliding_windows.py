"""The inferer: class probabilities of a whole volume, from overlapping windows."""

from collections.abc import Callable, Sequence
from typing import Any

from monai.inferers import SlidingWindowInferer
from torch import Tensor

from ..labels.scheme import LabelScheme


class SlidingWindows(SlidingWindowInferer):
    """Takes (1, channel, *space) and returns (1, class, *space).

    Args:
        labels: turns each window's logits into probabilities, before they are blended.
        patch_size: the size of a window. With two sizes, it goes slice by slice.
        stride: the step between windows.
        slice_axis: the axis across the slices.
        batch: windows per pass of the network.
        mode: how overlapping windows are weighed, "gaussian" or "constant".
    """

    def __init__(
        self,
        labels: LabelScheme,
        patch_size: Sequence[int],
        stride: Sequence[int],
        slice_axis: int,
        batch: int = 4,
        mode: str = "gaussian",
    ) -> None:
        overlap = [max(0, 1 - (step + 0.5) / size) for step, size in zip(stride, patch_size, strict=True)]
        super().__init__(patch_size, batch, overlap, mode)
        self.labels = labels
        self.slice_axis = slice_axis if len(patch_size) == 2 else None
        self.extent = list(patch_size)  # of a window in the volume
        if self.slice_axis is not None:
            self.extent.insert(slice_axis, 1)

    def __call__(self, inputs: Tensor, network: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        stitch = super().__call__

        def probabilities(volumes: Tensor) -> Any:
            return stitch(volumes, lambda windows: self.labels.activate(network(windows)))

        if self.slice_axis is None:
            return probabilities(inputs)
        return probabilities(inputs[0].movedim(self.slice_axis + 1, 0)).movedim(0, self.slice_axis + 1)[None]
