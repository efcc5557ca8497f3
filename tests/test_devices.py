"""What must hold on a GPU. It is tested on fake CUDA tensors, and on a real card if there is one."""

import json
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from fake_gpu import CUDA, FakeGPU, grouped_by_device
from helpers import ball, interrupt, plan, quick, same, scan, survey, train, weights, write_folder
from hypothesis import given
from hypothesis import strategies as st
from test_rivals import small
from torch._subclasses import FakeTensorMode

from dcpseg.scripts.config.values import overlay_names
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.hardware import Hardware, apple, devices, find_hardware, graphs
from dcpseg.scripts.jobs import train as training_job
from dcpseg.scripts.jobs.assembly import training_components
from dcpseg.scripts.labels.pieces import keep_largest
from dcpseg.scripts.method import largest_piece
from dcpseg.scripts.method.largest_piece import keep_largest_on_device

T4 = SimpleNamespace(name="T4", major=7, minor=5, multi_processor_count=40, total_memory=15e9)
H100 = SimpleNamespace(name="H100", major=9, minor=0, multi_processor_count=132, total_memory=80e9)


@pytest.fixture
def fake(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: T4)
    monkeypatch.setattr(devices, "keep_freed_memory", lambda: pytest.fail("malloc is no concern of a GPU's"))
    monkeypatch.setattr(graphs, "_has_room", lambda device: False)  # only a real card can record
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    monkeypatch.setattr(torch._C, "_group_tensors_by_device_and_dtype", grouped_by_device)
    with FakeGPU() as gpu:
        yield gpu


@contextmanager
def refusing_to_wait():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.fixture(params=["fake", "real_gpu"])
def card(request):
    if request.param == "fake":
        gpu = request.getfixturevalue("fake")
        return SimpleNamespace(without_waiting=gpu.without_waiting, precision="float32")
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    return SimpleNamespace(without_waiting=refusing_to_wait, precision="auto")


def stepper(cohort, out, precision, **settings):
    """Takes the next step of a long run whose first stage is two steps."""
    settings = quick(iterations=100, pretrain_iterations=2, output_dir=out, **settings)
    hardware = find_hardware("cuda", "float32" if precision == "float32" else "bfloat16")  # float16's scaler waits
    trainer = training_components(plan(cohort, **settings), survey(cohort), hardware)["train::trainer"]
    steps = iter(trainer.schedule)
    return lambda: trainer._iteration(trainer, next(steps))[0]["loss"]


RECIPES = {name: small(name) for name in overlay_names("methods")}
RECIPES |= {name: small("dcp") | {"variant": name} for name in ("fg-cutmix", "ccm", "mixup", "random-mask")}
RECIPES["paper"] = small("dcp") | {"variant": "paper", "pseudo_warp::probability": 1}


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_step_stays_on_the_device_and_never_waits_for_it(card, cohort, tmp_path, recipe):
    """The exceptions are left out: steps that predict a whole scan, and aiming crops by the last guesses."""
    step = stepper(cohort, tmp_path, card.precision, foreground_share=0, mistakes=None, **RECIPES[recipe])
    for _stage in range(2):
        step()
        with card.without_waiting():
            loss = step()
        assert loss.device.type == "cuda" and loss.isfinite()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("recipe", ["dcp", "paper", "mean-teacher"])
def test_on_a_gpu_replayed_steps_are_the_plain_ones(cohort, tmp_path, monkeypatch, recipe):
    """With new crops, pastes and random numbers in each step, and across the freezing of the norms."""
    replays = []
    replay = torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)

    def losses(name):
        torch.manual_seed(0)
        step = stepper(cohort, tmp_path / name, "float32", **RECIPES[recipe] | {"freeze_norms": 0.1})
        return [float(step()) for _ in range(18)]

    replayed = losses("replayed")
    assert replays
    replays.clear()
    monkeypatch.setattr(graphs, "_has_room", lambda device: False)
    assert losses("plain") == pytest.approx(replayed, rel=1e-3) and not replays


def test_aiming_by_the_last_guesses_waits_once(fake, cohort, tmp_path):
    step = stepper(cohort, tmp_path, "float32", mistakes=None, **small("mean-teacher"))
    for _ in range(4):
        fake.waits.clear()
        step()
    assert fake.waits == ["sample.py"]


def test_a_whole_run_begun_on_a_cpu_ends_on_the_device(card, cohort, tmp_path, monkeypatch):
    datalist = json.loads(cohort.read_text())
    datalist["validation"] = [datalist["test"].pop()]
    for case in (case for cases in datalist.values() for case in cases):
        case |= {role: str(cohort.parent / file) for role, file in case.items()}
    data = tmp_path / "datalist.json"
    data.write_text(json.dumps(datalist))
    settings = small("dcp") | {"iterations": 8, "pretrain_iterations": 2, "spacing": [2, 2, 2]}
    with monkeypatch.context() as patch:
        patch.setattr(Hardware, "keeping_freed_memory", lambda self: torch.enable_grad())
        interrupt(monkeypatch, 4, data, tmp_path / "run", **settings)
    run = train(data, tmp_path / "run", **settings, device="cuda")
    assert (run / "test" / "summary.json").exists()
    assert all(tensor.isfinite().all() for tensor in weights(run).values())


@pytest.mark.parametrize(
    "use",
    [
        lambda on_gpu: on_gpu + torch.ones(3),
        lambda on_gpu: on_gpu + torch.tensor(2.0),
        lambda on_gpu: torch.cat([on_gpu, torch.ones(3)]),
        lambda on_gpu: torch.where(on_gpu > 0, torch.ones(3), on_gpu),
        lambda on_gpu: torch.ones(3, 3) @ on_gpu,
        lambda on_gpu: torch.zeros_like(on_gpu) * on_gpu.new_ones(3),
        lambda on_gpu: on_gpu.to("cpu") + torch.ones(3),
        lambda on_gpu: on_gpu.sum().item(),
        lambda on_gpu: on_gpu.nonzero(),
    ],
)
def test_the_fake_tensors_follow_pytorchs_own(use):
    def outcome():
        try:
            return use(torch.ones(3, device="cuda")).device.type
        except (RuntimeError, AttributeError):
            return "refused"

    with FakeTensorMode():
        expected = outcome()
    with FakeGPU() as gpu:
        found = outcome()
    assert ("refused" if gpu.waits and expected != "cpu" else found) == expected


def test_a_run_resumes_in_float16(cohort, tmp_path, monkeypatch):
    settings = small("dcp") | {"iterations": 5, "pretrain_iterations": 2}
    interrupt(monkeypatch, 3, cohort, tmp_path, **settings)
    monkeypatch.setattr(training_job, "find_hardware", lambda *_: find_hardware("cpu", "float16"))
    train(cohort, tmp_path, **settings)
    checkpoint = torch.load(tmp_path / "checkpoint.pt", weights_only=True)
    assert checkpoint["schedule"]["iteration"] == 5 and checkpoint["loss_scaler"]["scale"] > 1


def test_cards_differ_in_speed_memory_and_number_format(fake, monkeypatch):
    small_card = find_hardware("cuda")
    speed, room = small_card.work_per_second(True), small_card.fitting_voxels(1)
    assert small_card == Hardware(CUDA, torch.float16) and small_card.fitting_voxels(100) < room / 5
    assert 4 * 112 * 112 * 80 < room < 15e9 / 600  # the papers' step fits, and takes 2.4 GB on a CPU in 16 bits
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: H100)
    large_card = find_hardware("cuda")
    assert large_card.dtype == torch.bfloat16
    assert large_card.work_per_second(True) > 5 * speed and large_card.fitting_voxels(1) > 5 * room


def test_auto_takes_apples_gpu_only_if_it_computes_rightly(monkeypatch):
    assert apple.computes_as_the_cpu_does(torch.device("cpu"))
    assert not apple.computes_as_the_cpu_does(torch.device("meta"))  # it gives no values
    calls = iter([0.0, 1.0])
    monkeypatch.setattr(apple.F, "max_pool3d", lambda images, *_: images + next(calls))
    assert not apple.computes_as_the_cpu_does(torch.device("cpu"))


def test_a_plan_that_does_not_fit_is_made_smaller_unless_it_was_given(fake, tmp_path, monkeypatch, capsys):
    forward = Hardware.forward

    def in_little_memory(self, network, images):
        if torch.is_grad_enabled() and images.numel() > 60_000:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(self, network, images)

    monkeypatch.setattr(Hardware, "forward", in_little_memory)
    data = write_folder(tmp_path / "data", 2, 0, lambda seed: scan(seed, (32, 32, 24)))
    run = train(data, tmp_path / "run", iterations=1, device="cuda")
    said = "4 crops of 32x32x24 did not fit the GPU's memory"
    assert f"{said}. Planning again, with 2 crops" in capsys.readouterr().out
    assert said in (run / "configs" / "plan.yaml").read_text() and weights(run)
    with pytest.raises(InputError, match="ran out of memory while training"):
        train(data, tmp_path / "given", iterations=1, device="cuda", batch_size=4, patch_size=[32, 32, 24])


def test_a_rehearsal_leaves_the_run_as_it_would_be(fake, cohort, tmp_path, monkeypatch):
    settings = small("dcp") | {"iterations": 3, "pretrain_iterations": 1, "device": "cuda"}
    rehearsed = weights(train(cohort, tmp_path / "rehearsed", **settings))
    monkeypatch.setattr(training_job, "start_within_memory", lambda plan, *rest: rest[-1](plan))
    assert same(rehearsed, weights(train(cohort, tmp_path / "plain", **settings)))


@given(st.integers(0, 1000), st.sampled_from([(9, 8, 7), (30, 20)]), st.sampled_from([0.1, 0.3, 0.6]))
def test_the_device_finds_the_same_largest_pieces_as_the_host(seed, shape, filled):
    rng = np.random.default_rng(seed)
    labels = (rng.integers(1, 4, (3, *shape)) * (rng.random((3, *shape)) < filled)).astype(np.uint8)
    labels[0] = 0
    classes = [[1], [0], [0, 2, 3]][seed % 3]
    found = keep_largest_on_device(torch.from_numpy(labels[:, None]), classes, 4)
    np.testing.assert_array_equal(found[:, 0], [keep_largest(label, classes) for label in labels])


def test_too_few_rounds_remove_nothing_and_an_organ_needs_few(monkeypatch):
    organ = ball((40, 40, 30), (20, 20, 15), 14) & ~ball((40, 40, 30), (28, 20, 15), 11)
    label = torch.from_numpy(organ | ball((40, 40, 30), (1, 1, 1), 1)).byte()[None, None]
    monkeypatch.setattr(largest_piece, "ROUNDS", 1)
    assert torch.equal(keep_largest_on_device(label, [1], 2), label)
    monkeypatch.setattr(largest_piece, "ROUNDS", 4)
    np.testing.assert_array_equal(keep_largest_on_device(label, [1], 2)[0, 0], organ)
