"""The inferer: class probabilities of a whole volume, from overlapping windows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from monai.inferers import SlidingWindowInferer, sliding_window_inference
from torch import Tensor

from ..labels.pieces import box_around
from ..labels.scheme import LabelScheme
from ..planning.sliding_windows import sparse_stride

LARGEST_WINDOW = 2**21  # voxels in one pass, which keep its activations to about a gigabyte
SMALL_WINDOW = 2**19  # voxels, up to which a second look at all of it costs little
SUSPECTED = 0.1  # the probability of foreground from which a voxel gets every look: far below what decides it
MANY_PATCHES = 40  # in a scan's volume. With fewer, most windows touch the target.
DENSE_OVERLAP = 0.4  # with less, a first pass would cost more than it saves


class SlidingWindows(SlidingWindowInferer):
    """Takes (1, channel, *space) and returns (1, class, *space).

    Args:
        labels: turns each window's logits into probabilities, before they are blended.
        patch_size: the size of a window. With two sizes, it goes slice by slice.
        stride: the step between windows.
        slice_axis: the axis across the slices.
        batch: windows per pass of the network.
        mode: how overlapping windows are weighed, "gaussian" or "constant".
        network_strides: the steps down of a network that takes any size. If they are given, a window is the whole
            volume, or as large a part as memory allows, and `stride` and `batch` play no part.
        mirror_axes: if there are any, the result is averaged with that of the volume mirrored along the first.
    """

    def __init__(
        self,
        labels: LabelScheme,
        patch_size: Sequence[int],
        stride: Sequence[int],
        slice_axis: int,
        batch: int = 4,
        mode: str = "gaussian",
        network_strides: Sequence[Sequence[int]] | None = None,
        mirror_axes: Sequence[int] = (),
    ) -> None:
        overlap = [max(0, 1 - (step + 0.5) / size) for step, size in zip(stride, patch_size, strict=True)]
        super().__init__(patch_size, batch, overlap, mode)
        self.labels = labels
        self.network_strides = network_strides
        self.mirror_axes = mirror_axes
        self.slice_axis = slice_axis if len(patch_size) == 2 else None
        self.extent = list(patch_size)  # of a patch in the volume
        if self.slice_axis is not None:
            self.extent.insert(slice_axis, 1)

    def __call__(self, inputs: Tensor, network: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        def probabilities(windows: Tensor) -> Tensor:
            plain = self.labels.activate(network(windows))
            if self.mirror_axes and (box := self._worth_a_second_look(plain)):
                again = mirrored(network, self.mirror_axes)(windows[:, :, *box])
                plain[:, :, *box].lerp_(self.labels.activate(again), 0.5)
            return plain

        if self.slice_axis is None:
            return self._stitch(inputs, probabilities)
        slices = inputs[0].movedim(self.slice_axis + 1, 0)
        return self._stitch(slices, probabilities).movedim(0, self.slice_axis + 1)[None]

    def _worth_a_second_look(self, probabilities: Tensor) -> tuple[slice, ...] | None:
        """All of a small window. Of a large one, any suspected foreground with its context, in a size that fits."""
        shape = probabilities.shape[2:]
        if self.network_strides is None or shape.numel() <= SMALL_WINDOW:
            return tuple(slice(0, n) for n in shape)
        box = box_around(_suspected(probabilities).any(0).cpu().numpy(), np.array(self.roi_size) // 4)
        multiples = np.prod(self.network_strides, 0).tolist()
        return box and tuple(slice(s.start // m * m, -(-s.stop // m) * m) for s, m in zip(box, multiples, strict=True))

    def _stitch_where_suspected(self, volume: Tensor, probabilities: Callable[[Tensor], Tensor]) -> Any:
        """A first pass has the fewest windows. Of the dense ones, only those that hold a suspected voxel are run."""
        first: Any = sliding_window_inference(volume, self.roi_size, self.sw_batch_size, probabilities, 0, self.mode)
        suspected = _suspected(first).cpu()

        def where_suspected(windows: Tensor, places: Sequence[Sequence[slice]]) -> Tensor:
            result = torch.cat([first[:, :, *place[2:]] for place in places])
            if wanted := [index for index, place in enumerate(places) if suspected[:, *place[2:]].any()]:
                result[wanted] = probabilities(windows[wanted])
            return result

        return sliding_window_inference(
            volume, self.roi_size, self.sw_batch_size, where_suspected, self.overlap, self.mode, with_coord=True
        )

    def _may_skip_windows(self, volumes: Tensor) -> bool:
        """Only in a scan many times the patch. Constant blending is the papers' protocol, which runs every window."""
        if self.slice_axis is not None or self.mode == "constant" or np.min(self.overlap) < DENSE_OVERLAP:
            return False
        patches = np.divide(volumes.shape[2:], self.roi_size)
        return bool(len(volumes) == 1 and patches.min() >= 1 and patches.prod() >= MANY_PATCHES)

    def _stitch(self, volumes: Tensor, probabilities: Callable[[Tensor], Tensor]) -> Any:
        if self.network_strides is None:
            stitch = self._stitch_where_suspected if self._may_skip_windows(volumes) else super().__call__
            return stitch(volumes, probabilities)
        shared = np.array(self.roi_size) // 2  # so that every voxel is seen with the context it was trained with
        window = largest_window(np.array(volumes.shape[2:]), shared, np.prod(self.network_strides, 0))
        overlap = np.where(window < volumes.shape[2:], shared / window, 0)
        return sliding_window_inference(
            volumes, window.tolist(), 1, probabilities, overlap.tolist(), self.mode, padding_mode="replicate"
        )


def _suspected(probabilities: Tensor) -> Tensor:
    return probabilities[:, 0] < 1 - SUSPECTED


def quick_inferer(
    labels: LabelScheme, patch_size: Sequence[int], slice_axis: int, network_strides: Sequence[Sequence[int]] | None
) -> SlidingWindows:
    """The inferer for whole scans during training, where time counts for more than the last of the accuracy."""
    return SlidingWindows(labels, patch_size, sparse_stride(patch_size), slice_axis, network_strides=network_strides)


def largest_window(shape: np.ndarray, shared: np.ndarray, multiple: np.ndarray) -> np.ndarray:
    """The size of the fewest equal windows that cover `shape`, if neighbours have `shared` voxels in common."""
    counts = np.ones(len(shape), int)
    while True:
        needed = (shape + (counts - 1) * shared) / counts
        window = np.ceil(needed / multiple).astype(int) * multiple
        if window.prod() <= LARGEST_WINDOW or (needed <= 2 * shared).all():
            return np.asarray(window)
        counts[np.argmax(needed / shared)] += 1


def mirrored(network: Callable[[Tensor], Tensor], mirror_axes: Sequence[int]) -> Callable[[Tensor], Tensor]:
    """`network` looking at the mirror image along the first of `mirror_axes`, with its output mirrored back."""
    axes = [axis + 2 for axis in mirror_axes[:1]]
    return lambda images: network(images.flip(axes)).flip(axes)
