"""Each rival's loss against its definition, written out with loops and NumPy."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import components, scheme
from scipy import ndimage, special
from skimage.segmentation import find_boundaries

from dcpseg.scripts.method.base import Step
from dcpseg.scripts.method.batch import PSEUDO, REAL, Batch
from dcpseg.scripts.method.loss import DiceCrossEntropy
from dcpseg.scripts.method.rivals import ac_mt, caml, caussl, difficulty, diffusion, dtc, generic_ssl, mutual, ss_net
from dcpseg.scripts.method.rivals.prototypes import EMBEDDING, Prototypes, by_channel, draw_voxels, features_at
from dcpseg.scripts.method.rivals.urpc import pyramid_consistency


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def logits(count, channels=3):
    return [2 * torch.randn(2, channels, 4, 5, 3, dtype=torch.float64) for _ in range(count)]


def softmax(values):
    return special.softmax(values.detach().numpy(), 1)


def cosine(a, b):
    return float(a @ b / a.norm() / b.norm())


@pytest.mark.parametrize("shape", [(9, 12, 7), (14, 11), (150, 20)])
def test_dtc_level_sets(shape):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(2, *shape)), (0, *[2] * len(shape)))
    label = np.stack([np.digitize(noise[0], np.quantile(noise[0], [0.5, 0.8])), noise[1] > 0.02])
    found = dtc.level_sets(scheme(3).one_hot(torch.tensor(label[:, None]))).numpy()
    for sample, index in ((0, 1), (0, 2), (1, 1)):
        mask = label[sample] == index
        inside, outside = ndimage.distance_transform_edt(mask), ndimage.distance_transform_edt(~mask)
        expected = np.where(find_boundaries(mask, mode="inner"), 0, outside / outside.max() - inside / inside.max())
        np.testing.assert_allclose(found[sample, index - 1], expected, atol=1e-6)
    assert (found[1, 1] == 1).all()


def test_dtc_consistency():
    level_set, foreground = torch.randn(2, 2, 5, 5) / 1000, torch.rand(2, 2, 5, 5)
    expected = np.mean((foreground.numpy() - 1 / (1 + np.exp(1500 * level_set.numpy()))) ** 2)
    assert dtc.dual_task_consistency(level_set, foreground).item() == pytest.approx(expected, rel=1e-5)


def test_urpc():
    scales = logits(4)
    mean = np.mean([softmax(scale) for scale in scales], 0)
    expected = 0
    for p in map(softmax, scales):
        divergence = special.rel_entr(mean, p).sum(1, keepdims=True)
        expected += np.mean((p - mean) ** 2 * np.exp(-divergence)) / np.exp(-divergence).mean() + divergence.mean()
    assert pyramid_consistency([scale.log_softmax(1) for scale in scales]).item() == pytest.approx(expected / 4)


def test_mutual_consistency():
    outputs = logits(3)
    p = [softmax(output) for output in outputs]
    sharp = [own**10 / (own**10 + (1 - own) ** 10) for own in p]
    expected = sum(np.mean((p[i] - sharp[j]) ** 2) for i in range(3) for j in range(3) if i != j)
    assert mutual.mutual_consistency([output.softmax(1) for output in outputs]).item() == pytest.approx(expected)


def test_caussl_dependence():
    kernels = [[torch.randn(3, 8), torch.randn(2, 5)] for _ in range(3)]
    critic = caussl.Critic(kernels).requires_grad_(False)
    expected = 0
    for own in range(3):
        for layer in range(2):
            others = torch.cat([kernels[other][layer] for other in range(3) if other != own])
            rows = zip(critic.coefficients[layer][own], kernels[own][layer], strict=True)
            expected += np.mean([cosine(row @ others, kernel) ** 2 for row, kernel in rows]) / 2
    assert critic(kernels).item() == pytest.approx(expected, rel=1e-5)


def test_ss_net_roughness_is_under_the_steepest_change():
    images, direction = torch.randn(2, 1, 6, 6, dtype=torch.float64), torch.randn(2, 1, 6, 6, dtype=torch.float64)
    target = torch.tensor([0.0, 1]).view(1, 2, 1, 1).expand(2, 2, 6, 6)

    def predict(x):
        p = 0.5 + direction * (x - images)
        return torch.cat([1 - p, p], 1)

    worst = predict(images - 0.01 * direction / direction.square().mean((1, 2, 3), keepdim=True).sqrt())
    expected = 1 - 2 * (worst * target).sum() / (worst.sum() + target.sum())
    assert ss_net.adversarial_roughness(predict, images, target, 0.01).item() == pytest.approx(expected.item())


def test_ss_net_separation():
    embeddings, prototypes, selector = torch.randn(7, 4), torch.randn(3, 4), torch.nn.Linear(4, 1).requires_grad_(False)
    weights = selector(embeddings).sigmoid().flatten()
    terms = [
        w / weights.mean() * (1 - cosine(e, p)) for e, w in zip(embeddings, weights, strict=True) for p in prototypes
    ]
    assert ss_net.distance_to_prototypes(embeddings, prototypes, selector) == pytest.approx(np.mean(terms), rel=1e-5)


def test_caml_correlation_leaves_out_classes_without_prototypes():
    own, other, stored = torch.randn(5, EMBEDDING) / 9, torch.randn(5, EMBEDDING) / 9, torch.randn(3, 4, EMBEDDING) / 9
    counted, memory = torch.tensor([True, True, False, True, False]), Prototypes(3, 4)
    assert caml.correlation_consistency(own, other, counted, memory) == 0
    memory.renew(stored, torch.tensor([True, False, True]), share=0)
    first, second = (softmax(x[counted] @ torch.cat([stored[0], stored[2]]).T / 0.1) for x in (own, other))
    expected = -(second * np.log(first)).sum(1).mean()
    assert caml.correlation_consistency(own, other, counted, memory).item() == pytest.approx(expected, rel=1e-5)


def test_drawn_voxels_are_all_those_of_their_class():
    label = torch.randint(2, (2, 1, 3, 4))
    features = torch.cat([label, torch.arange(24).view_as(label)], 1)
    voxels, found = draw_voxels(by_channel(scheme(3).one_hot(label), features), 300)
    assert found.tolist() == [True, True, False]
    for index in (0, 1):
        assert features_at(features, voxels[index]).unique(dim=0).tolist() == [
            [index, place] for place in np.flatnonzero(label == index)
        ]


def test_ac_mt():
    (output,), soft, label = logits(1, channels=2), torch.rand(1, 2, 4, 5, 3), torch.randint(2, (2, 1, 4, 5, 3))
    source = torch.tensor([REAL, PSEUDO]).view(2, 1, 1, 1, 1).expand_as(label)
    batch, segmentation = Batch(output, label, source, soft), DiceCrossEntropy(scheme())
    p = softmax(output)[1]
    ambiguous = -(p * np.log2(p)).sum(0) >= 0.75 + 0.2 * math.exp(-5 * 0.4**2)
    consistency = ((p - soft[0].numpy()) ** 2)[:, ambiguous].mean()
    expected = segmentation.supervised(output[:1], batch.halves()[0]) + 0.1 * math.exp(-5 * 0.2**2) * consistency
    assert 0 < ambiguous.mean() < 1
    assert ac_mt.AmbiguityLoss(segmentation)(output, batch, 0.6).item() == pytest.approx(expected.item())


def test_generic_ssl_samples_by_ddim():
    def denoise(state, time):
        return 2 * torch.sin(state + time)

    noise = state = torch.randn(20, dtype=torch.float64)
    signals = {time: np.prod(1 - np.linspace(1e-4, 0.02, 1000)[: time + 1]) for time in range(0, 1000, 111)}
    for time in range(999, 0, -111):
        label = denoise(state, time).clamp(-1, 1)
        epsilon = (state / signals[time] ** 0.5 - label) / (1 / signals[time] - 1) ** 0.5
        state = signals[time - 111] ** 0.5 * label + (1 - signals[time - 111]) ** 0.5 * epsilon
    torch.testing.assert_close(diffusion.sampled(denoise, noise, 10), denoise(state, 0).clamp(-1, 1))


def test_generic_ssl_noise_and_smoothing():
    noisy = diffusion.noised(torch.tensor([True, False]).view(2, 1).expand(2, 20000), torch.tensor([0.64, 0.36]))
    assert [*noisy.mean(1), *noisy.std(1)] == pytest.approx([0.8, -0.6, 0.6, 0.8], abs=0.02)
    (values,) = logits(1)
    expected = ndimage.gaussian_filter(values.numpy(), 1, mode="constant", radius=1, axes=(2, 3, 4))
    np.testing.assert_allclose(generic_ssl.smoothed(values), expected)


def test_generic_ssl_class_weights_and_their_loss():
    label = torch.randint(3, (2, 1, 4, 5, 3))
    truth, follow = scheme(3).one_hot(label), difficulty.Difficulty(3)
    last, learning, unlearning, error = np.full(3, 1e-8), np.zeros(3), np.zeros(3), np.ones(3)
    for output in logits(6):
        guess = output.argmax(1, keepdim=True)
        weights = follow(scheme(3).one_hot(guess), truth)
        for c in range(3):
            dice = float(2 * ((guess == c) & (label == c)).sum() / ((guess == c).sum() + (label == c).sum()))
            learning[c] = 0.98 * learning[c] + 0.02 * max(dice - last[c], 0) * math.log(dice / last[c])
            unlearning[c] = 0.98 * unlearning[c] + 0.02 * min(dice - last[c], 0) * math.log(dice / last[c])
            error[c] = 0.98 * error[c] + 0.02 * (1 - dice)
            last[c] = dice
    np.testing.assert_allclose(weights, 3 * error * ((unlearning + 1e-8) / (learning + 1e-8)) ** 0.2, rtol=1e-4)

    p, y = softmax(output), truth.numpy()
    dice = [weights[c] * (1 - (2 * (p * y)[:, c].sum() + 1) / ((p + y)[:, c].sum() + 1)) for c in (1, 2)]
    expected = (torch.nn.functional.cross_entropy(output, label[:, 0], weights.double()) + np.mean(dice)) / 2
    assert difficulty.weighted_loss(output.log_softmax(1), truth, weights) == pytest.approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize(("progress", "pull"), [(0.5, 0.005), (1.0, 0.0)])
def test_generic_ssl_pulls_its_decoder_less_as_the_learning_rate_falls(cohort, tmp_path, progress, pull):
    settings = {"patch_size": [8, 8, 8], "strides": [[2, 2, 2]], "mistakes": None}
    method = components(cohort, tmp_path, method="generic-ssl", **settings)["method_def"]
    for network, bias in (method.network, 0), (method.denoiser.spare, 1), (method.weighted, 3):
        network.head.bias.data.fill_(bias)
    method.after_update(SimpleNamespace(pretraining=False, progress=progress))
    assert method.network.head.bias.tolist() == pytest.approx([2 * pull] * 3)


def rise(length):
    return math.exp(-5 * (1 - 0.3 / length) ** 2)


@pytest.mark.parametrize(
    ("method", "outputs", "label_weight", "terms"),
    [
        ("dtc", 1, 1, {"level_set_error": 0.3, "consistency": rise(1)}),
        ("urpc", 3, 1 / 3, {"consistency": 0.1 * rise(1)}),
        ("mc-net-plus", 3, 0.5, {"consistency": rise(0.4)}),
        ("cc-net", 3, 0.3, {"consistency": rise(0.6)}),
        ("ss-net", 1, 1, {"roughness": rise(0.4), "separation": 0.1 * rise(0.4)}),
        ("caml", 2, 0.5, {"consistency": rise(0.4), "correlation": 0.05 * rise(0.4)}),
        ("caussl", 3, 1, {"consistency": 0.1 * rise(1.2), "dependence": 3}),
        ("generic-ssl", 1, 1, {"weighted": 1, "pseudo_labeled": 10 * rise(1)}),
    ],
)
def test_the_terms_have_their_published_weights(cohort, tmp_path, monkeypatch, method, outputs, label_weight, terms):
    built = components(cohort, tmp_path, method=method, patch_size=[8, 8, 8], strides=[[2, 2, 2]] * 2, batch_size=2)
    loss, on_labels = built["segmentation_loss"], []
    supervised = loss.supervised
    monkeypatch.setattr(loss, "supervised", lambda *given: on_labels.append(supervised(*given)) or on_labels[-1])
    outcome = built["method_def"].step(Step(False, 0, 0.3, np.random.default_rng(0)), built["hardware"].forward)
    expected = label_weight * sum(on_labels[:outputs]) + sum(outcome.figures[name] * w for name, w in terms.items())
    assert outcome.loss.item() == pytest.approx(expected.item(), rel=1e-5)
