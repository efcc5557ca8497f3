"""Every rival trains, resumes and leaves a plain network, whatever the network and the labels."""

import numpy as np
import pytest
import torch
from helpers import SHAPE, components, interrupt, same, scan, survey, train, weights, write_folder
from monai.engines import IterationEvents
from test_trainer import HostReads

from dcpseg.scripts.config.layering import shipped, training_config
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.jobs.compare import parse_row
from dcpseg.scripts.networks import UNet, VNet
from dcpseg.scripts.networks.branches import Decoder, encoder, other_upsamplings, recording, with_upsampling

BRANCHED = ["dtc", "urpc", "mc-net-plus", "ss-net", "cc-net", "caml", "caussl", "generic-ssl"]
RIVALS = [*BRANCHED, "ac-mt"]
SMALL = {"patch_size": [8, 8, 8], "strides": [[2, 2, 2], [2, 2, 1]], "batch_size": 2}
SHALLOW = SMALL | {"depths": [0, 1]}
FEWER_PASSES = {"caussl": {"method_def::turn": 2}, "generic-ssl": {"method_def::sampling_steps": 2}}
FLAT_UNET = {"preset": "acdc", "slice_size": [16, 16], "patch_size": [16, 16], "batch_size": 2, "full_network": True}
FLAT_UNET |= {"strides": [[2, 2], [2, 2]], "network_def::widths": [4, 8, 16], "network_def::dropout": [0.1] * 3}


def small(method, layout=SMALL):
    return {"method": method, **layout, **FEWER_PASSES.get(method, {})}


def take_steps(built):
    trainer = built["train::trainer"]
    return [(trainer._iteration(trainer, step), trainer.outcome)[1] for step in trainer.schedule]


def two_channels(seed):
    image, label = scan(seed)
    return np.stack([image, -image], -1), label


def on_two_slices(seed):
    image, label = scan(seed)
    return image, np.where(np.isin(np.indices(SHAPE)[2], (5, 7)), label, 3).astype(np.uint8)


@pytest.fixture(scope="module")
def channels(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("channels"), 2, 2, two_channels)


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("sparse"), 2, 2, on_two_slices)


@pytest.mark.parametrize("method", RIVALS)
def test_resuming_is_exact_and_leaves_the_plain_network(channels, tmp_path, monkeypatch, method):
    settings = small(method) | {"iterations": 7, "pretrain_iterations": 2, "freeze_norms": 0.5}
    whole = weights(train(channels, tmp_path / "whole", **settings))
    interrupt(monkeypatch, 5, channels, tmp_path / "parts", **settings)
    assert same(whole, weights(train(channels, tmp_path / "parts", **settings)))
    components(channels, tmp_path / "plain", **SMALL)["network_def"].load_state_dict(whole)


@pytest.mark.parametrize("layout", [SMALL, SHALLOW, FLAT_UNET], ids=["V-Net", "shallow V-Net", "2D U-Net"])
@pytest.mark.parametrize("method", RIVALS)
def test_every_weight_has_a_gradient_and_the_host_reads_nothing(cohort, tmp_path, method, layout):
    """Several processes need a gradient for every weight, in both stages."""
    settings = small(method, layout) | {"mistakes": None, "foreground_share": 0, "one_piece": []}
    built = components(cohort, tmp_path, iterations=3, pretrain_iterations=1, **settings)
    trainer, without = built["train::trainer"], []
    learning = {name: p for name, p in trainer.method.students.named_parameters() if p.requires_grad}
    trainer.add_event_handler(
        IterationEvents.BACKWARD_COMPLETED, lambda: without.extend(n for n, p in learning.items() if p.grad is None)
    )
    with HostReads() as reads:
        outcomes = take_steps(built)
    assert [outcome.kind == "pretraining" for outcome in outcomes] == [True, False, False]
    assert all(outcome.loss.isfinite() for outcome in outcomes)
    assert not without and reads.files <= {"cpu_layers.py"}  # which never run on a GPU


@pytest.mark.parametrize("method", RIVALS)
def test_partly_drawn_labels_are_learnt_or_refused(sparse, tmp_path, method):
    built = components(sparse, tmp_path, ignore=3, iterations=2, pretrain_iterations=1, **small(method))
    if method in ("dtc", "generic-ssl"):
        with pytest.raises(InputError, match=f"{method} cannot learn from partly drawn labels, such as that of case0"):
            built["method_def"]
    else:
        assert all(outcome.loss.isfinite() and outcome.batch.label.max() <= 2 for outcome in take_steps(built))


def test_a_network_without_levels_is_refused(cohort, tmp_path):
    with pytest.raises(InputError, match="urpc works inside the network"):
        components(cohort, tmp_path, method="urpc", variant="segresnet", full_network=True)["method_def"]


def test_there_are_no_teachers_to_score():
    with pytest.raises(InputError, match="scores teachers, and dtc has none"):
        training_config({"method": "dtc", "log_pseudo_dice": True})


@pytest.mark.parametrize("method", ["dtc", "ua-mt"])
def test_the_published_protocol_has_one_stage_and_no_paste(method):
    def stage_and_mask(**settings):
        config = training_config({"method": method, **settings})[0]
        return config["pretrain_share"], config["pretrain_mixer"]["mask"]

    assert stage_and_mask() == (None, "@mask")
    assert stage_and_mask(preset="la") == stage_and_mask(variant="paper") == (0, None)


def test_the_main_tables_have_every_rival_and_a_row_with_all_labels(cohort):
    tables = [shipped("tables")[f"dcp-{number}"] for number in (1, 2, 3)]
    assert {row for rows in tables for row in rows} >= {*RIVALS, "ua-mt", "bcp"}
    for rows in tables:
        cohorts = [survey(cohort, **{"labeled": 1} | parse_row(row)).cohort for row in rows[:2]]
        assert [len(found.labeled) for found in cohorts] == [1, 3]


def test_a_mean_teacher_predicts_as_its_frozen_student_does(cohort, tmp_path):
    settings = {"network_def::dropout": 0, "teachers::noise": 0, "ema_decay": 0, "freeze_norms": 0.5}
    built = components(cohort, tmp_path, iterations=4, pretrain_iterations=1, **small("mean-teacher"), **settings)
    take_steps(built)
    images = torch.randn(2, 1, 8, 8, 8) + 2
    expected = built["network"].eval()(images).softmax(1)
    torch.testing.assert_close(built["teachers"].predict(images)[0], expected)


@pytest.mark.parametrize(
    "make", [lambda: VNet(2, strides=[[2, 2]] * 2, width=4), lambda: UNet(2, 1, 2, widths=(4, 8, 16))]
)
def test_a_further_decoder_reads_the_models_encoder(make):
    network, spare, images = make().eval(), make().eval(), torch.randn(2, 1, 8, 8)
    spare.load_state_dict(network.state_dict())
    with recording(encoder(network)) as encoded, recording(network.up) as upsampled:
        expected = network(images)

    def decode(decoder):
        decoder.encoded = encoded
        return decoder.eval()(torch.zeros_like(images))

    assert torch.equal(decode(Decoder(spare)), expected)
    assert not torch.equal(decode(Decoder(spare, without=[0])), expected)
    for kind in other_upsamplings(network):
        other = with_upsampling(make(), kind, [step.shape for step in upsampled])
        modes = {getattr(layer, "mode", None) for layer in other.up.modules()} - {None}
        assert modes == {"transposed": set(), "linear": {"bilinear"}, "nearest": {"nearest"}}[kind]
        assert decode(Decoder(other)).shape == expected.shape
