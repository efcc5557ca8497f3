"""A whole training job: check, plan, cache, train, save, and score the held-out cases."""

import hashlib
from pathlib import Path

import torch

from ..data.cases import Case
from ..data.layouts import find_cohort
from ..data.plan import make_plan
from ..data.survey import Survey, survey_cohort
from ..errors import InputError
from ..hardware import Hardware, find_hardware, keep_freed_memory
from ..results.check import describe_cohort, describe_plan
from ..results.evaluate import score_pairs
from ..settings import HOUSEKEEPING, Config, closure
from . import checkpoints
from .components import Components
from .predictor import predict_cases
from .run import RunFolder, model_config

# With all that they refer to, these ids decide the outcome of the first stage.
_PRETRAINING = [
    *("network", "optimizer", "schedule", "preprocessing", "labeled_stream", "perturb"),
    *("pretrain_mixer", "segmentation_loss", "pretrain_rate"),
]


def run_training(config: Config, given: Config) -> None:
    run = RunFolder(config["output_dir"])
    run.check_settings(given)
    hardware = find_hardware(config["device"], config["precision"])
    survey = survey_cohort(find_cohort(config["dataset_dir"], config["labeled"], config["splits_dir"]), config)
    print(describe_cohort(survey), flush=True)
    if survey.problems:
        raise InputError(*survey.problems)
    if config["log_pseudo_dice"] and not survey.cohort.hidden:
        raise InputError("log_pseudo_dice needs hidden labels. Hide some with --labeled K.")
    plan = make_plan(survey, config, hardware.voxels_per_second(config["iterations"] is None))
    with run.locked():
        run.check_settings(given)  # again, as another process may have held the folder until now
        if run.begun:
            run.check_cases(survey)
        else:
            print(describe_plan(plan, str(hardware)), flush=True)
            run.start(plan, given, survey, str(hardware))
        config = run.saved_config(config)
        if run.model.exists():
            print(f"{run.path} is a finished run of these settings and data. Its model is left as it is.")
        else:
            _fit(config, survey, run, hardware)
        run.remove_cache()
        for use in ("validation", "test"):
            cases = survey.cohort.groups()[use]
            if cases and not (run.path / use / "summary.json").exists():
                _score(config, cases, run, use)


def training_components(config: Config, survey: Survey, run: RunFolder, hardware: Hardware) -> Components:
    torch.manual_seed(config["seed"])
    components = Components(
        config | {"cache_dir": config["cache_dir"] or run.cache},
        labeled_cases=tuple(survey.records["labeled"]),
        unlabeled_cases=tuple(survey.records["unlabeled"]) if config["pretrain_share"] != 1 else (),
        hidden_cases=tuple(survey.cohort.hidden),
        pretrained_file=_pretrained_file(config, survey, hardware),
    )
    _try_network(components, config, hardware)
    return components


def _try_network(components: Components, config: Config, hardware: Hardware) -> None:
    """Built before all else, so that its weights follow from the seed alone and a misfit shows at once."""
    network, wanted = components["network"], (2, len(config["classes"]) + 1, *config["patch_size"])
    images = torch.zeros(2, config["channels"], *config["patch_size"], device=hardware.device)
    try:
        with torch.no_grad():
            found = tuple(hardware.forward(network.eval(), images).shape)
    except (RuntimeError, ValueError, AttributeError) as error:
        raise InputError(f"network_def cannot take patches of {config['patch_size']}: {error}") from error
    if found != wanted:
        raise InputError(f"network_def returns logits of shape {found}, not {wanted}.")
    network.train()


def _pretrained_file(config: Config, survey: Survey, hardware: Hardware) -> Path | None:
    if config["pretraining_dir"] is None:
        return None
    reached = closure(config | {"train": config["train"]["dataset"]}, _PRETRAINING)
    deciding = sorted(item for item in reached.items() if item[0] not in HOUSEKEEPING)
    labels = [record.content for record in survey.records["labeled"]]
    key = hashlib.sha256(repr([deciding, labels, str(hardware)]).encode()).hexdigest()[:16]
    return Path(config["pretraining_dir"]) / f"{key}.pt"


def _fit(config: Config, survey: Survey, run: RunFolder, hardware: Hardware) -> None:
    components = training_components(config, survey, run, hardware)
    trainer = components["train::trainer"]
    components["checkpointer"].restore(trainer)
    if not trainer.schedule.finished:
        keep_freed_memory()
        trainer.run()
    if not checkpoints.is_finite(trainer.network):
        cases = ", ".join(trainer.state.output["cases"])
        raise InputError(f"the weights are not finite after the last step, on the cases {cases}.")
    schedule = trainer.schedule
    pretraining = schedule.switch[0] if schedule.switch else schedule.iteration
    run.update_record(iterations=schedule.iteration, pretrain_iterations=pretraining, seconds=schedule.seconds)
    weights = {name: tensor.cpu().contiguous() for name, tensor in trainer.network.state_dict().items()}
    checkpoints.save(weights, run.model)
    print(f"Trained for {schedule.iteration} steps in {schedule.seconds / 60:.1f} minutes: {run.model}")


def _score(config: Config, cases: list[Case], run: RunFolder, use: str) -> None:
    settings = {"bundle_root": run.path, "output_dir": run.path / use / "predictions"}
    files = predict_cases(model_config(settings | {name: config[name] for name in ("device", "precision")}), cases)
    pairs = [(Case((file,), (file,)), case) for file, case in zip(files, cases, strict=True) if case.label]
    if pairs:
        print(f"Scores on the {use} cases:")
        names = {value: name for name, value in config["classes"].items()}
        score_pairs(pairs, run.path / use, config["units"], names, config["merge_classes"])
