"""Running the trainer, and leaving a model in the run's folder however it ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ..cohort.survey import Survey
from ..config.components import Components
from ..config.layering import Config
from ..errors import InputError
from ..hardware import Hardware
from ..model import weights
from ..model.profile import Profile, measure
from ..model.run import RunFolder
from ..model.sizes import usual_spreads
from ..training import ranks
from ..training.trainer import MethodTrainer
from .assembly import training_components

PROFILE_SCANS = 300  # more would hardly move the profile's percentiles


def fit(run: RunFolder, saved: Config, survey: Survey, hardware: Hardware) -> None:
    """Train by the run's `saved` config, from its checkpoint if it has one."""
    if ranks.gather(run.model.exists())[0]:
        print(f"{run.path} is a finished run of these settings and data. Its model is left as it is.")
        return
    components = training_components(saved, survey, hardware)
    ranks.once(lambda: _cache_and_profile(run, components, survey))
    trainer = components["train::trainer"]
    with hardware.keeping_freed_memory(), _saving_if_stopped(trainer, run):
        trainer.run()
    if not weights.is_finite(trainer.network):
        cases = ", ".join(trainer.outcome.cases)
        raise InputError(f"the weights are not finite after the last step, on the cases {cases}.")
    if ranks.rank() == 0:
        _save_model(trainer, run)
    ranks.wait()


def set_aside_damaged_model(run: RunFolder) -> None:
    """The run is then unfinished again, and its last checkpoint gives the same model."""
    if run.model.exists() and weights.is_damaged(run.model):
        if not run.checkpoint.exists() or weights.is_damaged(run.checkpoint):
            raise InputError(f"{run.model}: damaged, and no checkpoint can restore it. Train again in a new folder.")
        kept = run.model.replace(run.model.with_suffix(".damaged"))
        print(f"{run.model} is damaged, and will be restored from the checkpoint. The damaged file is now {kept}")


@contextmanager
def _saving_if_stopped(trainer: MethodTrainer, run: RunFolder) -> Iterator[None]:
    """After Ctrl-C the latest weights can predict. Training still resumes from the checkpoint, and so stays exact."""
    try:
        yield
    except KeyboardInterrupt:
        step = trainer.schedule.iteration
        if ranks.rank() == 0 and step and weights.is_finite(trainer.network):
            weights.save(weights.plain_weights(trainer.network), run.unfinished)
            print(f"\nStopped after step {step}. {run.path} can predict with these weights, marked as unfinished.")
        raise


def _save_model(trainer: MethodTrainer, run: RunFolder) -> None:
    """models/model.pt is written last, as it marks the run as finished."""
    schedule = trainer.schedule
    pretraining = schedule.switch[0] if schedule.switch else schedule.iteration
    run.update_record(iterations=schedule.iteration, pretrain_iterations=pretraining, seconds=schedule.seconds)
    final = weights.plain_weights(trainer.network)
    if best := trainer.handler_state.get("validator"):
        weights.save(final, run.last)
        run.update_record(chosen_step=best.step)
        print(f"The validation cases chose the weights of step {best.step}. The last are kept in {run.last}")
        final = best.weights
    weights.save(final, run.model)
    run.unfinished.unlink(missing_ok=True)
    print(f"Trained for {schedule.iteration} steps in {schedule.seconds / 60:.1f} minutes: {run.model}")


def _cache_and_profile(run: RunFolder, components: Components, survey: Survey) -> None:
    """The profile is written before training, so that nothing delays the saving of the model."""
    datasets = components["train::dataset"], components["train::unlabeled_dataset"]
    if run.checkpoint.exists() and run.profile.exists():
        return
    scans = [(dataset, index, record.image) for dataset in datasets for index, record in enumerate(dataset.data)]
    spread = scans[:: len(scans) // PROFILE_SCANS + 1]
    measures = [measure(dataset[index][0], facts.shape, facts.spacing) for dataset, index, facts in spread]
    profile = Profile.of(measures, (set(label.structures) for label in survey.labels))
    labeled = datasets[0]
    whole = (labeled[index][1] for index, record in enumerate(labeled.data) if record.is_whole)
    replace(profile, spreads=usual_spreads(whole, labeled.transform.labels)).write(run.profile)
