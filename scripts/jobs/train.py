"""A whole training job: check, plan, cache, train, save, score the held-out cases, and report."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np

from ..cohort.cases import Case
from ..cohort.folds import make_folds
from ..cohort.outputs import CONFIDENCE
from ..cohort.summary import describe_cohort
from ..cohort.survey import Survey
from ..config.components import Components
from ..config.layering import Config
from ..errors import InputError
from ..hardware import Hardware, find_hardware, keep_freed_memory
from ..inference.predictor import predict_cases
from ..model import weights
from ..model.profile import Profile, measure
from ..model.run import CROSS_VALIDATION, PREVIEW, RunFolder, model_config
from ..scoring.evaluate import score_pairs
from ..training import ranks
from ..training.assembly import plan_training, training_components
from .check import describe_plan
from .reading import survey_cases

PREVIEW_SCANS, PROFILE_SCANS = 6, 300


def run_training(config: Config, given: Config) -> None:
    if config["distributed"]:
        config = config | {"device": ranks.local_device(config["device"])}
    hardware = find_hardware(config["device"], config["precision"])
    with ranks.process_group(hardware) if config["distributed"] else nullcontext():
        run = RunFolder(config["output_dir"])
        given = given | ({"processes": ranks.size()} if config["distributed"] else {})
        run.check_settings(given)
        survey = survey_cases(config)
        print(describe_cohort(survey), flush=True)
        if survey.problems:
            raise InputError(*survey.problems)
        folds = make_folds(survey, config["folds"]) if config["folds"] else []
        _train(config, given, survey, hardware, folds)


def _train(config: Config, given: Config, survey: Survey, hardware: Hardware, folds: list[Survey]) -> None:
    run, first = RunFolder(config["output_dir"]), ranks.rank() == 0
    run.check_settings(given)
    plan = None if run.begun else plan_training(config, survey, hardware)
    ranks.wait()
    with run.locked() if first else nullcontext():
        if first:
            run.check_settings(given)  # again, as another command may have held the folder until now
            if plan is None or run.begun:
                run.check_cases(survey)
            else:
                print(describe_plan(plan, str(hardware)), flush=True)
                run.start(plan, given, survey, str(hardware))
        trained = ranks.gather(run.model.exists())[0]
        saved = run.saved_config(config)
        if trained:
            print(f"{run.path} is a finished run of these settings and data. Its model is left as it is.")
        else:
            _fit(saved, survey, run, hardware)
        ranks.wait()
        run.remove_cache()
        for use in ("validation", "test"):
            cases = survey.cohort.groups()[use]
            if cases and not ranks.gather(run.summary(use))[0]:
                _score(saved, _predict(saved, cases, run.path / use / "predictions"), run, use)
        if folds:
            _cross_validate(config, given, folds, hardware)
        if config["report"]:
            _report(saved, survey, run)


def _fit(config: Config, survey: Survey, run: RunFolder, hardware: Hardware) -> None:
    components = training_components(config, survey, hardware)
    trainer = components["train::trainer"]
    with keep_freed_memory():
        trainer.run()
    if not weights.is_finite(trainer.network):
        cases = ", ".join(trainer.state.output["cases"])
        raise InputError(f"the weights are not finite after the last step, on the cases {cases}.")
    if ranks.rank() == 0:
        schedule, final = trainer.schedule, weights.plain_weights(trainer.network)
        pretraining = schedule.switch[0] if schedule.switch else schedule.iteration
        run.update_record(iterations=schedule.iteration, pretrain_iterations=pretraining, seconds=schedule.seconds)
        _profile(components, survey).write(run.profile)
        if best := trainer.handler_parts.get("validator"):
            weights.save(final, run.last)
            run.update_record(chosen_step=best.step)
            print(f"The validation cases chose the weights of step {best.step}. The last are kept in {run.last}")
            final = best.weights
        weights.save(final, run.model)
        print(f"Trained for {schedule.iteration} steps in {schedule.seconds / 60:.1f} minutes: {run.model}")


def _profile(components: Components, survey: Survey) -> Profile:
    datasets = components["train::dataset"], components["train::unlabeled_dataset"]
    scans = [(dataset, index, r.image) for dataset in datasets for index, r in enumerate(dataset.data)]
    spread = scans[:: len(scans) // PROFILE_SCANS + 1]
    measures = [measure(dataset[index][0], facts.shape, facts.spacing) for dataset, index, facts in spread]
    return Profile.of(measures, (set(label.structures) for label in survey.labels))


def _predict(config: Config, cases: list[Case], folder: Path) -> list[tuple[Case, Case]]:
    """Each process predicts its share of the cases, which may be none."""
    settings = {name: config[name] for name in ("device", "precision")}
    settings |= {"bundle_root": config["output_dir"], "output_dir": folder}
    if ranks.size() > 1:
        print(f"{ranks.size()} processes share the {len(cases)} scans. The first one's share:")
    predict_cases(model_config(settings), cases[ranks.rank() :: ranks.size()])
    ranks.wait()
    return _pairs(cases, folder)


def _pairs(cases: list[Case], folder: Path) -> list[tuple[Case, Case]]:
    return [(Case((folder / case.output,), (folder / case.output,)), case) for case in cases if case.label]


def _score(config: Config, pairs: list[tuple[Case, Case]], run: RunFolder, use: str) -> None:
    if pairs and ranks.rank() == 0:
        print(f"Scores on the {use} cases:")
        names = {value: name for name, value in config["classes"].items()}
        score_pairs(pairs, run.path / use, config["units"], names, config["merge_classes"])


def _cross_validate(config: Config, given: Config, folds: list[Survey], hardware: Hardware) -> None:
    """Each fold is a run of its own. It starts afresh, as the model of `init` may have seen its test cases."""
    run, pairs = RunFolder(config["output_dir"]), []
    for number, fold in enumerate(folds, 1):
        print(f"\n== Fold {number} of {len(folds)} ==")
        folder = run.fold(number, len(folds))
        _train(config | {"output_dir": folder, "init": None, "report": False}, given, fold, hardware, [])
        pairs += _pairs(fold.cohort.test, folder / "test" / "predictions")
    _score(run.saved_config(config), pairs, run, CROSS_VALIDATION)
    if ranks.rank() == 0:
        run.update_record(folds=len(folds))


def _report(config: Config, survey: Survey, run: RunFolder) -> None:
    from ..report.page import write_report

    unlabeled, preview = survey.cohort.unlabeled, run.path / PREVIEW / "predictions"
    if unlabeled and not ranks.gather(run.summaries() or (preview / CONFIDENCE).exists())[0]:
        picks = np.unique(np.linspace(0, len(unlabeled) - 1, PREVIEW_SCANS).round().astype(int))
        _predict(config, [unlabeled[index] for index in picks], preview)
    if ranks.rank() == 0:
        write_report(run, survey.cohort)
