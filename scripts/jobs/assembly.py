"""From a checked cohort to the objects of train.yaml."""

import hashlib
from pathlib import Path
from types import SimpleNamespace

import torch

from ..cohort.audit_leaks import leaks_from
from ..cohort.survey import Survey
from ..config.components import Components
from ..config.layering import Config, closure
from ..config.table import HOUSEKEEPING
from ..errors import InputError
from ..files import digest
from ..hardware import Hardware
from ..model.classes import matching_channels
from ..model.run import RunFolder, model_config
from ..model.weights import ClassChange
from ..planning import Plan, make_plan
from ..training import ranks

# With all that they refer to, these ids decide the outcome of the first stage.
_PRETRAINING = ("method_def", "optimizer", "schedule", "preprocessing", "pretrain_rate", "freeze_norms")
_SELF_TRAINING = ("pseudo_labels", "paths", "mixer", "loss")  # the arguments of `method_def` that play no part in it


def plan_training(config: Config, survey: Survey, hardware: Hardware) -> Plan:
    if survey.problems:
        raise InputError(*survey.problems)
    if config["log_pseudo_dice"] and not survey.cohort.hidden:
        raise InputError("log_pseudo_dice needs hidden labels. Hide some with --labeled K.")
    if config["init"]:
        _refuse_seen(survey, RunFolder(config["init"]))
    return make_plan(survey, config, hardware)


def _refuse_seen(survey: Survey, earlier: RunFolder) -> None:
    if leaks := list(leaks_from(earlier.seen_scans(), survey, earlier.path)):
        raise InputError(*leaks, "The scores of those scans would mean nothing. Move them to training, or drop --init.")


def run_inputs(config: Config, survey: Survey, hardware: Hardware) -> SimpleNamespace:
    """What train.yaml reads from `@plan`: the planned settings, the cases, and the run's files."""
    run = RunFolder(config["output_dir"])
    earlier = config["init"]
    return SimpleNamespace(
        **config | {"cache_dir": config["cache_dir"] or run.cache},
        labeled_cases=survey.records["labeled"],
        unlabeled_cases=survey.records["unlabeled"] if config["pretrain_share"] != 1 else [],
        validation_cases=[r for r in survey.records["validation"] if r.case.label and config["validations"]],
        hidden_cases=survey.cohort.hidden,
        checkpoint_file=run.checkpoint,
        pretrained_file=_pretrained_file(config, survey, hardware),
        initial_file=earlier and RunFolder(earlier).model,
        other_classes=_class_change(config) if earlier and not run.checkpoint.exists() else None,
        log_dir=run.path / "logs",
    )


def _class_change(config: Config) -> ClassChange | None:
    """None if the model of `init` has the same classes in the same order."""
    earlier = Components(model_config({"bundle_root": config["init"]}))["label_scheme"]
    channels = matching_channels(Components(config)["label_scheme"], earlier)
    if channels == list(range(earlier.channels)):
        return None
    # The tensors that belong to the classes are those that grow with one class more.
    one_more = {str(value): value for value in range(1, len(channels) + 1)}
    with torch.random.fork_rng(devices=[]):
        ours = Components(config)["network_def"].state_dict()
        larger = Components(config | {"classes": one_more, "regions": None})["network_def"].state_dict()
    axes = {
        name: axis
        for name, tensor in ours.items()
        for axis, size in enumerate(tensor.shape)
        if size == len(channels) != larger[name].shape[axis]
    }
    return ClassChange(channels, axes)


def _pretrained_file(config: Config, survey: Survey, hardware: Hardware) -> Path | None:
    if config["pretraining_dir"] is None:
        return None
    method = {name: part for name, part in config["method_def"].items() if name not in _SELF_TRAINING}
    reached = closure(config | {"train": config["train"]["dataset"], "method_def": method}, _PRETRAINING)
    deciding = sorted(item for item in reached.items() if item[0] not in HOUSEKEEPING)
    labels = [record.content for use in ("labeled", "validation") for record in survey.records[use]]
    start = config["init"] and digest(RunFolder(config["init"]).model)
    key = hashlib.sha256(repr([deciding, labels, start, str(hardware), ranks.size()]).encode()).hexdigest()[:16]
    return Path(config["pretraining_dir"]) / f"{key}.pt"


def training_components(config: Config, survey: Survey, hardware: Hardware) -> Components:
    """The network is built before all else, so that its weights follow from the seed and a misfit shows at once."""
    torch.manual_seed(config["seed"])
    components = Components(config, plan=run_inputs(config, survey, hardware), hardware=hardware)
    network = components["network"]
    wanted = (1, components["label_scheme"].channels, *config["patch_size"])
    images = torch.zeros(1, config["channels"], *config["patch_size"], device=hardware.device)
    try:
        with torch.no_grad():
            found = tuple(hardware.forward(network.eval(), images).shape)
    except (RuntimeError, ValueError, AttributeError) as error:
        raise InputError(f"network_def cannot take patches of {config['patch_size']}: {error}") from error
    if found != wanted:
        raise InputError(f"network_def returns logits of shape {found}, not {wanted}.")
    network.train()
    return components
