"""The short cuts of prediction give what the long way gives."""

import numpy as np
import pytest
import torch
from helpers import ball, scheme
from hypothesis import given
from hypothesis import strategies as st
from monai.networks.nets import BasicUNet
from torch.nn import functional as F

from dcpseg.scripts.hardware import find_hardware
from dcpseg.scripts.inference import scan_grid
from dcpseg.scripts.inference.model import Postprocessor
from dcpseg.scripts.inference.segment import decide
from dcpseg.scripts.io.volume import Volume
from dcpseg.scripts.networks import VNet
from dcpseg.scripts.pipeline import sliding_windows
from dcpseg.scripts.pipeline.preprocess import Prepared
from dcpseg.scripts.pipeline.sliding_windows import SlidingWindows

NETWORKS = {
    "batch norm": lambda: VNet(strides=[[2, 2, 1], [2, 2, 2]], width=4),
    "instance norm": lambda: VNet(strides=[[2, 2, 2]], width=4, norm="instance"),
    "2D": lambda: VNet(2, strides=[[2, 2]], width=4),
    "another's": lambda: BasicUNet(features=(4,) * 6, norm="batch"),
}


@pytest.mark.parametrize("kind", NETWORKS)
def test_a_frozen_network_gives_the_plain_ones_logits(kind):
    torch.manual_seed(0)
    network = NETWORKS[kind]()
    images = torch.randn(2, 1, 16, 16, 16)[:, :, 0 if kind == "2D" else ...]
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
        network(3 * images + 1)  # moves the norms' statistics
        expected = network.eval()(images[:1])
        hardware = find_hardware("cpu", "float32")
        prepared = hardware.prepare(network, images.ndim - 2)
        frozen = hardware.frozen(prepared)
        for each in (frozen, prepared):
            torch.testing.assert_close(hardware.forward(each, images[:1]), expected, atol=1e-4, rtol=1e-4)
    assert kind != "batch norm" or not list(frozen.buffers())


def blobs(rng, shape):
    """Probabilities of two classes that are sure in a few voxels, and negligible elsewhere."""
    logits = rng.normal(size=(3, *shape)) + 12 * (rng.random((3, *shape)) < 0.02)
    logits[0] += 9
    return torch.tensor(logits, dtype=torch.float32).softmax(0)


@given(st.integers(0, 1000), st.integers(0, 2), st.integers(1, 2))
def test_deciding_only_around_the_target_gives_the_label_of_the_whole_mean(seed, axis, models):
    rng = np.random.default_rng(seed)
    shape = (13, 11, 9)
    grid = Volume(np.zeros((1, *shape)), np.eye(4))
    mean = torch.zeros(3, *shape)
    streams = []
    for _ in range(models):
        box = tuple(slice(int(rng.integers(n // 2)), int(rng.integers(n // 2 + 1, n + 1))) for n in shape)
        seen = blobs(rng, rng.integers(1, 9, 3))
        whole = torch.eye(3)[0].view(3, 1, 1, 1).repeat(1, *shape)
        whole[:, *box] = F.interpolate(seen[None], whole[0][box].shape, mode="trilinear")[0]
        mean += whole / models
        prepared = Prepared(seen[:1], None, grid, grid, box)
        streams.append(scan_grid.on_scan_grid([(0, seen.shape[axis + 1], 0, seen)], prepared, axis, 3))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scan_grid, "CHUNK_VALUES", 900)
        result = decide(streams, prepared, axis, Postprocessor(scheme(3), []))
    chosen = mean.gather(0, torch.tensor(result.label[None]).long())[0]
    np.testing.assert_allclose(chosen, mean.amax(0), atol=1e-5)
    np.testing.assert_allclose(result.certainty[result.label > 0], chosen[result.label > 0], atol=1e-3)
    assert np.count_nonzero(result.indices[result.box]) == np.count_nonzero(result.label)


def counting_network(voxels):
    """Finds bright voxels, a little differently in each part of a window."""

    def network(windows):
        voxels.append(windows.numel())
        lead = 8 * windows - 4 + torch.linspace(-1, 1, windows.shape[-1])
        return torch.cat([torch.zeros_like(lead), lead], 1)

    return network


def test_windows_far_from_any_foreground_are_skipped(monkeypatch):
    target = torch.from_numpy(ball((32, 32, 30), (8, 8, 20), 2) | ball((32, 32, 30), (31, 24, 3), 0))
    inferer = SlidingWindows(scheme(), [8, 8, 8], [4, 4, 4], 2)
    few, every = [], []
    found = inferer(target[None, None].float(), counting_network(few))[0, 1]
    monkeypatch.setattr(sliding_windows, "MANY_PATCHES", 1000)
    expected = inferer(target[None, None].float(), counting_network(every))[0, 1]
    assert sum(few) < sum(every) / 3 and torch.equal(found > 0.5, target)
    torch.testing.assert_close(found[target], expected[target])


@pytest.mark.parametrize("radius", [2, -1])
def test_a_large_scan_is_mirrored_only_around_what_was_found(monkeypatch, radius):
    monkeypatch.setattr(sliding_windows, "SMALL_WINDOW", 0)
    target = torch.from_numpy(ball((32, 32, 32), (8, 8, 20), radius))
    inferer = SlidingWindows(scheme(), [8, 8, 8], [4, 4, 4], 2, network_strides=[[2, 2, 2]], mirror_axes=[2])
    voxels = []
    found = inferer(target[None, None].float(), counting_network(voxels))[0, 1]
    assert voxels == ([32**3, 10**3] if radius > 0 else [32**3]) and torch.equal(found > 0.5, target)
