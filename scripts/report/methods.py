"""A paragraph for a paper's methods, from what a run recorded."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..cohort.cases import Cohort
from ..config.layering import Config, read_yaml
from ..io.volume import describe
from ..model.run import RunFolder
from .verdict import by_reference, caveats

_METHODS = {
    "dcp": "double copy-paste (DCP)",
    "bcp": "bidirectional copy-paste (BCP)",
    "mean-teacher": "a mean teacher",
    "ua-mt": "an uncertainty-aware mean teacher (UA-MT)",
    "dtc": "dual-task consistency (DTC)",
    "urpc": "uncertainty-rectified pyramid consistency (URPC)",
    "mc-net-plus": "mutual consistency (MC-Net+)",
    "ss-net": "smoothness and class separation (SS-Net)",
    "cc-net": "complementary consistency (CC-Net)",
    "caml": "correlation-aware mutual learning (CAML)",
    "caussl": "causality-inspired independence of decoders (CauSSL)",
    "ac-mt": "an ambiguity-consensus mean teacher (AC-MT)",
    "generic-ssl": "aggregating and decoupling with a diffusion decoder (GenericSSL)",
}
_NETWORKS = {"VNet": "V-Net", "UNet": "U-Net"}
_TOLD = {"method", "minutes", "iterations", "init", "seed", "precision", "classes", "learning_rate", "patch_size"}


def methods_paragraph(run: RunFolder, record: Mapping[str, Any], cohort: Cohort) -> str:
    config = read_yaml(run.train_config)
    return " ".join([*_training(config, record, cohort), *_prediction(config), *_evaluation(run, record)])


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def _class_of(part: Any) -> str:
    """The name of the class that a config's entry builds."""
    name = str(part.get("_target_", "") if isinstance(part, dict) else "").rpartition(".")[2]
    return _NETWORKS.get(name, name or "custom")


def _training(config: Config, record: Mapping[str, Any], cohort: Cohort) -> Iterator[str]:
    versions = record["versions"]
    cases = record["cases"]
    *others, last = config["classes"]
    structures = f"{', '.join(others)} and {last}" if others else last
    yield (
        f"We segmented {structures} with a {config['spatial_dims']}D "
        f"{_class_of(config['network_def'])}, using dcpseg {versions['dcpseg']} "
        f"(MONAI {versions['monai']}, PyTorch {versions['torch']})."
    )
    labelled = _count(len(cases["labeled"]), "labelled scan")
    if record["iterations"] == record["pretrain_iterations"]:
        yield f"It was trained on {labelled}, with no unlabelled scans."
    else:
        yield (
            f"It was trained on {labelled} and {_count(len(cases['unlabeled']), 'unlabelled scan')}: for "
            f"{_count(record['pretrain_iterations'], 'step')} on the labels alone, and then on both, by "
            f"{_METHODS.get(config['method'], config['method'])}."
        )
    if corrected := sum(case.corrected for case in cohort.labeled):
        yield f"Of the training labels, {corrected} began as a model's drafts."
    if config.get("init"):
        yield "Training started from the weights of an earlier model."
    spacing = config["spacing"]
    grid = "each scan's own spacing" if isinstance(spacing, str) else f"a spacing of {describe(spacing)} mm"
    grid = "the files' stored voxels" if config["geometry"] == "stored" else grid
    yield (
        f"Training took {_count(record['iterations'], 'step')} ({record['seconds'] / 60:.1f} minutes on "
        f"{record['hardware']}, seed {record['seed']}), with the {_class_of(config['optimizer'])} optimiser at a peak "
        f"learning rate of {config['learning_rate']}, on patches of {describe(config['patch_size'])} voxels at {grid}."
    )
    if steps := record.get("extended_from"):
        yield f"The budget was raised, and the learning rate with it, after step {' and '.join(map(str, steps))}."
    if "chosen_step" in record:
        yield f"The weights of step {record['chosen_step']} were chosen on the validation scans."
    changed = {name: value for name, value in record["settings"].items() if name not in _TOLD}
    if told := [f"{name} = {value}" for name, value in changed.items() if value not in (None, [])]:
        yield f"These further settings were given: {'; '.join(told)}."


def _prediction(config: Config) -> Iterator[str]:
    cleaned = config["keep_largest"] and (config["one_piece"] or config.get("sure_pieces"))
    way = "whole" if config.get("whole_scans") else "in sliding windows"
    yield f"Scans were predicted {way}{', and detached pieces were removed' if cleaned else ''}."


def _evaluation(run: RunFolder, record: Mapping[str, Any]) -> Iterator[str]:
    if not run.summaries():
        yield "Accuracy was not measured."
    for use, summary in run.summaries().items():
        for source, title, part in by_reference(use, summary, record):
            yield (
                f"On {title}, the mean Dice was {part['mean']['dice']:.2f} and the mean 95% Hausdorff distance "
                f"{part['mean']['hd95']:.1f} {part['unit']}."
            )
            yield from caveats(run, source)
