from copy import deepcopy

import numpy as np
import pytest
import torch
from helpers import scheme
from torch import nn

from dcpseg.scripts.hardware import Hardware, find_hardware
from dcpseg.scripts.method.batch import PSEUDO, REAL, Batch, join
from dcpseg.scripts.method.loss import DiceCrossEntropy, MaskedLoss
from dcpseg.scripts.networks import UNet, VNet, cpu_kernels
from dcpseg.scripts.networks.cpu_convolutions import CONVOLUTIONS, convolve

CPU = torch.device("cpu")
NETWORKS = {
    "vnet": (lambda: VNet(strides=[[2, 2, 2]] * 2, dropout=0, head_dropout=0), (16, 16, 12)),
    "vnet, thick": (lambda: VNet(strides=[[1, 2, 2], [2, 2, 2]], dropout=0, head_dropout=0), (6, 20, 12)),
    "vnet, instance": (lambda: VNet(strides=[[2, 2, 2]] * 2, norm="instance", dropout=0, head_dropout=0), (16, 16, 12)),
    "vnet, shallow": (lambda: VNet(strides=[[2, 2, 2]] * 2, depths=(0, 1), dropout=0, head_dropout=0), (16, 16, 12)),
    "unet 3d": (lambda: UNet(3, 1, 2, (8, 12, 24), norm="instance"), (12, 12, 20)),
    "unet 2d": (lambda: UNet(2, 1, 2, (16, 32, 64), act="leakyrelu", narrow=True, head_kernel=3), (36, 28)),
}


def test_the_published_vnet_has_its_parameter_count():
    assert sum(parameter.numel() for parameter in VNet().parameters()) == 9_448_866


@pytest.mark.parametrize(("make", "shape"), NETWORKS.values(), ids=NETWORKS)
def test_networks_are_scriptable(make, shape):
    network, images = make().eval(), torch.randn(1, 1, *shape)
    torch.testing.assert_close(torch.jit.script(network)(images), network(images))


@pytest.mark.parametrize(
    ("dtype", "loss_error", "gradient_error"), [(torch.float32, 1e-5, 1e-2), (torch.bfloat16, 5e-3, 0.2)]
)
@pytest.mark.parametrize(("make", "shape"), NETWORKS.values(), ids=NETWORKS)
def test_the_fast_path_matches_plain_float32(make, shape, dtype, loss_error, gradient_error, monkeypatch):
    """Relative errors of the loss, and of the whole gradient in the Euclidean norm."""
    monkeypatch.setattr(cpu_kernels, "RECOMPUTED_VALUES", 20_000)  # the first level's outputs, as in a large patch
    torch.manual_seed(0)
    plain, hardware, images = make(), Hardware(CPU, dtype), torch.randn(4, 1, *shape) + 0.5
    fast = hardware.prepare(deepcopy(plain), len(shape))
    batch = join(Batch.of(images[:2], images[:2] > 1, REAL), Batch.of(images[2:], images[2:] > 1, PSEUDO))
    losses = [
        MaskedLoss(DiceCrossEntropy(scheme()))(logits, batch, 0)
        for logits in (plain(images), hardware.forward(fast, images))
    ]
    sum(losses).backward()
    expected, found = (
        torch.cat([(0 * p if p.grad is None else p.grad).flatten() for p in network.parameters()])
        for network in (plain, fast)
    )
    assert losses[1].item() == pytest.approx(losses[0].item(), rel=loss_error)
    assert (found - expected).norm() / expected.norm() < gradient_error
    for ours, theirs in zip(fast.buffers(), plain.buffers(), strict=True):
        torch.testing.assert_close(ours, theirs, atol=loss_error, rtol=loss_error)
    torch.testing.assert_close(
        hardware.forward(fast.eval(), images), plain.eval()(images), atol=100 * loss_error, rtol=0
    )


@pytest.mark.parametrize("samples", [1, 2])
@pytest.mark.parametrize("shape", [(4, 3, 5, 3), (4, 2, 4, 6), (256, 2, 2, 2)])
@pytest.mark.parametrize("norm", [nn.BatchNorm3d, nn.InstanceNorm3d])
def test_the_fast_norms_take_channels_first_as_convolutions_without_onednn_give_them(norm, shape, samples):
    torch.manual_seed(0)
    plain, (x, weights) = norm(shape[0], affine=True), torch.randn(2, samples, *shape)
    results = []
    for layer in (plain, Hardware(CPU, torch.float32).prepare(deepcopy(plain), 3)):
        out = layer(x.requires_grad_())
        results.append((out, torch.autograd.grad(out, [x, *layer.parameters()], weights), layer.eval()(x)))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_fast_channel_dropout_drops_whole_channels_at_its_rate():
    layer = Hardware(CPU, torch.float32).prepare(nn.Dropout3d(0.25), 3)
    out = layer(torch.ones(200, 16, 2, 4, 6)).flatten(2)
    assert torch.equal(out.amin(2), out.amax(2)) and out.max() == pytest.approx(1 / 0.75)
    assert (out == 0).float().mean() == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize(
    ("features", "dtype"), [({"avx512_bf16": True}, torch.bfloat16), ({"avx2": True}, torch.float32)]
)
def test_bfloat16_is_chosen_only_where_the_processor_has_it(monkeypatch, features, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert find_hardware("cpu").dtype == dtype


@pytest.mark.parametrize("rate", [0.05, 0.5, 1.0])
def test_fast_dropout_drops_single_values_at_its_rate_and_follows_the_seed(rate):
    layer, x = Hardware(CPU, torch.float32).prepare(nn.Dropout(rate), 2), torch.ones(9, 3, 101, 103, requires_grad=True)
    torch.manual_seed(0)
    out, other = layer(x), layer(x)
    torch.manual_seed(0)
    assert torch.equal(layer(x), out) and torch.equal(torch.autograd.grad(out.sum(), x)[0], out)
    assert (out == 0).float().mean() == pytest.approx(rate, abs=0.005)
    assert ((out == 0) & (other == 0)).float().mean() == pytest.approx(rate**2, abs=0.005)
    assert out.mean().item() == pytest.approx(float(rate < 1), abs=0.01)


@pytest.mark.parametrize(("make", "shape"), NETWORKS.values(), ids=NETWORKS)
def test_the_fast_layers_are_modules_that_keep_the_weights_names(make, shape):
    plain = make()
    fast = Hardware(CPU, torch.float32).prepare(deepcopy(plain), len(shape))
    assert list(fast.state_dict()) == list(plain.state_dict())
    assert not any("forward" in vars(layer) for layer in fast.modules())
    assert any(type(layer).__name__.startswith("Fast") for layer in fast.modules())


@pytest.mark.parametrize(("make", "shape"), NETWORKS.values(), ids=NETWORKS)
def test_norms_that_keep_their_statistics_still_learn_as_in_plain_pytorch(make, shape):
    torch.manual_seed(0)
    plain, hardware, images = make(), Hardware(CPU, torch.float32), torch.randn(2, 1, *shape)
    with torch.no_grad():
        for parameter in plain.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
        plain(3 * images + 1)  # moves the norms' statistics
    fast = hardware.prepare(deepcopy(plain.eval()), len(shape))
    expected, found = plain(images), hardware.forward(fast, images)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    (expected.square().mean() + found.square().mean()).backward()
    for ours, theirs in zip(fast.parameters(), plain.parameters(), strict=True):
        assert not ours.requires_grad or (ours.grad - theirs.grad).norm() <= 0.01 * theirs.grad.norm()


@pytest.mark.parametrize("seed", range(40))
def test_any_convolution_gives_pytorchs_result_and_gradients(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    kind = CONVOLUTIONS[seed % 4]
    dims = int(kind.__name__[-2])
    stride = rng.integers(1, 4, dims).tolist()
    is_odd = rng.random(4) < 0.15
    layer = kind(3, 5, [side + int(is_odd[0]) for side in stride], stride, int(is_odd[1]), bias=not is_odd[2])
    x = torch.randn(2, 3, *(rng.integers(3, 5, dims) * stride + is_odd[3]), requires_grad=True)
    results = [
        (out, torch.autograd.grad(out.square().sum(), [x, *layer.parameters()]))
        for out in (layer(x), convolve(layer, x, layer.weight, layer.bias))
    ]
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("index", [0, 1])
def test_hooks_on_a_convolution_or_its_norm_are_called(index):
    layers = Hardware(CPU, torch.float32).prepare(nn.Sequential(nn.Conv3d(1, 4, 3), nn.BatchNorm3d(4)).eval(), 3)
    layers[index].register_forward_hook(lambda module, inputs, output: 0 * output)
    assert layers(torch.randn(1, 1, 5, 5, 5)).std() == 0
