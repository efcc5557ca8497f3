"""A whole training job: check, plan, cache, train, save, and score the held-out cases."""

import hashlib
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import torch

from ..data.cases import Case
from ..data.plan import Plan, make_plan
from ..data.survey import Survey, survey_dataset
from ..errors import InputError
from ..hardware import Hardware, find_hardware, keep_freed_memory
from ..results.check import describe_cohort, describe_plan
from ..results.evaluate import score_pairs
from ..settings import HOUSEKEEPING, Config, closure
from . import checkpoints, ranks
from .components import Components
from .predictor import predict_cases
from .run import RunFolder, model_config

# With all that they refer to, these ids decide the outcome of the first stage.
_PRETRAINING = [
    *("network", "optimizer", "schedule", "preprocessing", "labeled_stream", "perturb"),
    *("pretrain_mixer", "segmentation_loss", "pretrain_rate"),
]


def run_training(config: Config, given: Config) -> None:
    if config["distributed"]:
        config = config | {"device": ranks.local_device(config["device"])}
    hardware = find_hardware(config["device"], config["precision"])
    with ranks.process_group(hardware) if config["distributed"] else nullcontext():
        run, first = RunFolder(config["output_dir"]), ranks.rank() == 0
        given = given | ({"processes": ranks.size()} if config["distributed"] else {})
        run.check_settings(given)
        survey = survey_dataset(config)
        print(describe_cohort(survey), flush=True)
        plan = plan_training(config, survey, hardware)
        ranks.wait()
        with run.locked() if first else nullcontext():
            if first:
                _open(run, plan, given, survey, hardware)
            trained = ranks.gather(run.model.exists())[0]
            config = run.saved_config(config)
            if trained:
                print(f"{run.path} is a finished run of these settings and data. Its model is left as it is.")
            else:
                _fit(config, survey, run, hardware)
            ranks.wait()
            run.remove_cache()
            for use in ("validation", "test"):
                cases = survey.cohort.groups()[use]
                if cases and not ranks.gather((run.path / use / "summary.json").exists())[0]:
                    _score(config, cases, run, use)


def plan_training(config: Config, survey: Survey, hardware: Hardware) -> Plan:
    if survey.problems:
        raise InputError(*survey.problems)
    if config["log_pseudo_dice"] and not survey.cohort.hidden:
        raise InputError("log_pseudo_dice needs hidden labels. Hide some with --labeled K.")
    return make_plan(survey, config, hardware.work_per_second(config["iterations"] is None))


def _open(run: RunFolder, plan: Plan, given: Config, survey: Survey, hardware: Hardware) -> None:
    run.check_settings(given)  # again, as another command may have held the folder until now
    if run.begun:
        run.check_cases(survey)
    else:
        print(describe_plan(plan, str(hardware)), flush=True)
        run.start(plan, given, survey, str(hardware))


def supplies(config: Config, survey: Survey, hardware: Hardware) -> SimpleNamespace:
    """What train.yaml reads from `@plan`: the planned settings, the cases, and the run's files."""
    run = RunFolder(config["output_dir"])
    return SimpleNamespace(
        **config | {"cache_dir": config["cache_dir"] or run.cache},
        labeled_cases=survey.records["labeled"],
        unlabeled_cases=survey.records["unlabeled"] if config["pretrain_share"] != 1 else [],
        hidden_cases=survey.cohort.hidden,
        checkpoint_file=run.checkpoint,
        pretrained_file=_pretrained_file(config, survey, hardware),
        log_dir=run.path / "logs",
    )


def _pretrained_file(config: Config, survey: Survey, hardware: Hardware) -> Path | None:
    if config["pretraining_dir"] is None:
        return None
    reached = closure(config | {"train": config["train"]["dataset"]}, _PRETRAINING)
    deciding = sorted(item for item in reached.items() if item[0] not in HOUSEKEEPING)
    labels = [record.content for record in survey.records["labeled"]]
    key = hashlib.sha256(repr([deciding, labels, str(hardware), ranks.size()]).encode()).hexdigest()[:16]
    return Path(config["pretraining_dir"]) / f"{key}.pt"


def training_components(config: Config, survey: Survey, hardware: Hardware) -> Components:
    """The network is built before all else, so that its weights follow from the seed and a misfit shows at once."""
    torch.manual_seed(config["seed"])
    components = Components(config, plan=supplies(config, survey, hardware), hardware=hardware)
    network, wanted = components["network"], (1, len(config["classes"]) + 1, *config["patch_size"])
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


def _fit(config: Config, survey: Survey, run: RunFolder, hardware: Hardware) -> None:
    trainer = training_components(config, survey, hardware)["train::trainer"]
    with keep_freed_memory():
        trainer.run()
    if not checkpoints.is_finite(trainer.network):
        cases = ", ".join(trainer.state.output["cases"])
        raise InputError(f"the weights are not finite after the last step, on the cases {cases}.")
    if ranks.rank() == 0:
        schedule = trainer.schedule
        pretraining = schedule.switch[0] if schedule.switch else schedule.iteration
        run.update_record(iterations=schedule.iteration, pretrain_iterations=pretraining, seconds=schedule.seconds)
        weights = {name: tensor.cpu().contiguous() for name, tensor in trainer.network.state_dict().items()}
        checkpoints.save(weights, run.model)
        print(f"Trained for {schedule.iteration} steps in {schedule.seconds / 60:.1f} minutes: {run.model}")


def _score(config: Config, cases: list[Case], run: RunFolder, use: str) -> None:
    """Each process predicts its share of the cases, which may be none, and the first scores them all."""
    folder = run.path / use / "predictions"
    settings = {name: config[name] for name in ("device", "precision")} | {
        "bundle_root": run.path,
        "output_dir": folder,
    }
    predict_cases(model_config(settings), cases[ranks.rank() :: ranks.size()])
    ranks.wait()
    pairs = [(Case((folder / case.output,), (folder / case.output,)), case) for case in cases if case.label]
    if pairs and ranks.rank() == 0:
        print(f"Scores on the {use} cases:")
        names = {value: name for name, value in config["classes"].items()}
        score_pairs(pairs, run.path / use, config["units"], names, config["merge_classes"])
