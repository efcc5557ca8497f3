"""Augmentation of whole batches on the training device, in 2D or 3D."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from ..hardware.graphs import Replay
from ..io.volume import THICK

_LINEAR = {2: "bilinear", 3: "trilinear"}
Move = tuple[list[int], int]  # the axes to mirror, and the number of quarter turns


def _uniform(limit: float, *shape: int, device: torch.device) -> Tensor:
    return (2 * torch.rand(shape, device=device) - 1) * limit


@dataclass
class Reorient:
    """Mirrors and quarter turns, drawn for each sample.

    Args:
        mirror_axes: the axes of the patch that may be mirrored.
        turn_plane: the two axes in which it may be turned, or none.
        probability: how often a sample is moved at all.
    """

    mirror_axes: Sequence[int]
    turn_plane: Sequence[int]
    probability: float = 1.0

    def draw(self, samples: int, rng: Generator) -> list[Move]:
        """For each sample, the axes to mirror and the number of turns."""
        return [
            ([axis + 1 for axis in self.mirror_axes if rng.integers(2)], int(rng.integers(4)))
            if rng.random() < self.probability
            else ([], 0)
            for _ in range(samples)
        ]

    def apply(self, batch: Tensor, moves: list[Move], undo: bool = False) -> Tensor:
        if not (self.mirror_axes or self.turn_plane):
            return batch

        def turn(x: Tensor, turns: int) -> Tensor:
            return x.rot90(turns, [axis + 1 for axis in self.turn_plane]) if self.turn_plane else x

        pairs = zip(batch, moves, strict=True)
        return torch.stack([turn(x, -k).flip(axes) if undo else turn(x.flip(axes), k) for x, (axes, k) in pairs])


class Warp:
    """A rotation, a zoom and a smooth deformation in one resampling. Thick axes are left alone.

    Takes crops with `margin` extra voxels on each side, or with none, and returns crops of `patch_size`.

    Args:
        patch_size: the size of the crops that it returns.
        spacing: the crops' spacing, which tells the thick axes.
        degrees: the largest rotation about each axis.
        zoom: the largest change of scale along each axis, as a fraction.
        elastic: the standard deviation of the deformation, as a fraction of the patch.
        probability: how often a crop is warped.
        device: where the crops are.
    """

    KNOTS = 5  # along each axis, between which the deformation is linear
    MARGIN = 0.15  # of the patch, on each side: room for the default zoom

    def __init__(
        self,
        patch_size: Sequence[int],
        spacing: Sequence[float] | str,
        degrees: float = 15,
        zoom: float = 0.15,
        elastic: float = 0.02,
        probability: float = 0.8,
        device: torch.device | str = "cpu",
    ) -> None:
        dims = len(patch_size)
        self.patch_size = list(patch_size)
        self.degrees = degrees
        self.zoom = zoom
        self.elastic = elastic
        self.probability = probability
        steps = [1.0] * dims if isinstance(spacing, str) or dims == 2 else list(spacing)
        free = [step < THICK * min(steps) and probability > 0 for step in steps]
        self.margin = [math.ceil(self.MARGIN * n) * is_free for n, is_free in zip(patch_size, free, strict=True)]
        self.steps, self.free, self.patch, self.reach = (
            torch.tensor(values, dtype=torch.float32, device=device)
            for values in (steps, free, patch_size, self.margin)
        )
        lines = [torch.linspace(-(n - 1) / 2, (n - 1) / 2, self.KNOTS, device=device) for n in patch_size]
        self.knots = torch.cartesian_prod(*lines)  # in voxels from the centre
        hats = torch.eye(self.KNOTS, device=device)[None]
        self.spreads = [F.interpolate(hats, n, mode="linear", align_corners=True)[0] for n in patch_size]
        self._grid = Replay(self._random_grid)

    def __call__(self, image: Tensor, label: Tensor | None) -> tuple[Tensor, Tensor | None]:
        if not self.probability:
            return image, label
        grid = self._grid(image[:, :1])
        if label is not None:
            label = F.grid_sample(label.float(), grid, "nearest", align_corners=True).to(label.dtype)
        return F.grid_sample(image, grid, align_corners=True), label

    def _random_grid(self, image: Tensor) -> Tensor:
        """Where each voxel of the warped crops comes from."""
        samples = len(image)
        dims = len(self.patch_size)
        device = image.device
        moving = (torch.rand(samples, 1, 1, device=device) < self.probability) * self.free
        angles = _uniform(math.radians(self.degrees), samples, dims, dims, device=device).triu(1)
        half = ((angles - angles.mT) / 2).tan() * moving * self.free[:, None]
        identity = torch.eye(dims, device=device)
        # Cayley's formula for a rotation, in closed form: it needs no solver and so no wait for the device.
        rotation = identity + 2 * (half + half @ half) / (1 + half.square().sum((1, 2), keepdim=True) / 2)
        zoom = 1 + _uniform(self.zoom, samples, 1, dims, device=device) * moving
        points = (self.knots * self.steps * zoom) @ rotation / self.steps
        points = points + torch.randn_like(points) * self.elastic * self.patch * moving
        half_crop = (self.patch - 1) / 2 + (0 if list(image.shape[2:]) == self.patch_size else self.reach)
        grid = (points / half_crop).flip(-1).reshape(samples, *[self.KNOTS] * dims, dims)
        for spread in self.spreads:  # one axis at a time, which is many times faster than `interpolate`
            grid = torch.tensordot(grid, spread, ([1], [0]))
        return grid.movedim(1, -1)


@dataclass
class Perturb:
    """Changes of intensity for the student's input. Each number is the largest change; `strength` scales all.

    `intensity` says how each channel was normalised. CT is calibrated, so it gets no change of contrast or bias field.
    """

    strength: float = 1.0
    gamma: float = 0.4
    bias_field: float = 0.25
    blur: float = 0.25
    scale: float = 0.2
    shift: float = 0.2
    noise: float = 0.15
    intensity: Sequence[str] = ()

    def __post_init__(self) -> None:
        self._replay = Replay(self._change)

    def __call__(self, image: Tensor) -> Tensor:
        return self._replay(image) if self.strength else image

    def _change(self, image: Tensor) -> Tensor:
        dims = image.ndim - 2
        device = image.device
        space = tuple(range(2, image.ndim))

        def draw(limit: float, side: int = 1) -> Tensor:
            chosen = torch.rand(*image.shape[:2], *[1] * dims, device=device) < 0.5
            return _uniform(limit * self.strength, *image.shape[:2], *[side] * dims, device=device) * chosen

        def uncalibrated(change: Tensor) -> Tensor:
            for channel, kind in zip(range(image.shape[1]), itertools.cycle(self.intensity)):
                change[:, channel] *= kind != "ct"
            return change

        low = image.amin(space, keepdim=True)
        span = (image.amax(space, keepdim=True) - low).clamp(min=1e-6)
        x = ((image - low) / span).clamp_(min=1e-6).log_().mul_(uncalibrated(draw(self.gamma)).exp())
        field = uncalibrated(draw(self.bias_field, 3))
        x = x.add_(F.interpolate(field, image.shape[2:], mode=_LINEAR[dims], align_corners=True))
        x = x.exp_().mul_(span)
        x += image.mean(space, keepdim=True) - x.mean(space, keepdim=True)
        blur = draw(self.blur).abs()
        for axis in space:
            inner = x.shape[axis] - 2
            if inner > 0:
                neighbours = (x.narrow(axis, 0, inner) + x.narrow(axis, 2, inner)) / 2
                x.narrow(axis, 1, inner).lerp_(neighbours, 2 * blur)
        x = x.mul_(1 + draw(self.scale)).add_(draw(self.shift))
        return x.addcmul_(torch.randn_like(x), draw(self.noise))
