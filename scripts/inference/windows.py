"""The inferer: class probabilities of a whole volume, from overlapping windows."""

from collections.abc import Callable, Sequence
from typing import Any

from monai.inferers import SlidingWindowInferer
from torch import Tensor


class Windows(SlidingWindowInferer):
    """Takes (1, channel, *space) and returns (1, class, *space). A patch with two sizes goes slice by slice."""

    def __init__(
        self, patch_size: Sequence[int], stride: Sequence[int], slice_axis: int, batch: int = 4, mode: str = "gaussian"
    ) -> None:
        overlap = [max(0, 1 - (step + 0.5) / size) for step, size in zip(stride, patch_size, strict=True)]
        super().__init__(patch_size, batch, overlap, mode)
        self.slice_axis = slice_axis if len(patch_size) == 2 else None
        self.extent = list(patch_size)  # of a window in the volume
        if self.slice_axis is not None:
            self.extent.insert(slice_axis, 1)

    def __call__(self, inputs: Tensor, network: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        stitch = super().__call__

        def probabilities(volumes: Tensor) -> Any:
            return stitch(volumes, lambda windows: network(windows).softmax(1))

        if self.slice_axis is None:
            return probabilities(inputs)
        return probabilities(inputs[0].movedim(self.slice_axis + 1, 0)).movedim(0, self.slice_axis + 1)[None]
