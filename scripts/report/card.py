"""What an exported bundle says of itself: its metadata and its model card. Neither names a scan or a path."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from .. import CONFIGS, __version__
from ..cohort.provenance import CORRECTED
from ..config.layering import Config
from ..files import read_json
from ..labels.scheme import LabelScheme
from ..model.run import RunFolder
from ..scoring.metrics import METRICS
from ..tables import markdown_table, markdown_text
from .verdict import by_reference, caveats, crops_by_label

_THE_USERS = ("authors", "copyright", "data_source")


def _inert(text: str) -> str:
    """MONAI parses metadata as a config, in which these characters would begin an expression."""
    return f" {text}" if text.startswith(tuple("$@%")) else text


def _mean_dice(run: RunFolder) -> dict[str, float]:
    """A score's key says what flatters it, as metadata is read without the card."""
    cropped = "_cropped_by_label" if crops_by_label(run) else ""
    return {
        f"{use}_mean_dice{cropped}{'_against_corrected_drafts' if source == CORRECTED else ''}": part["mean"]["dice"]
        for use, summary in run.summaries().items()
        for source, _, part in by_reference(use, summary, run.record())
    }


def _score_table(summary: dict[str, Any], names: dict[int, str]) -> str:
    entries = [(names.get(int(value), f"class {value}"), entry) for value, entry in summary["classes"].items()]
    rows = [[name, *(f"{entry[m]:.3f}" for m in METRICS)] for name, entry in [*entries, ("mean", summary["mean"])]]
    header = ["Class", "Dice", "Jaccard", f"HD95 ({summary['unit']})", f"ASD ({summary['unit']})"]
    return markdown_table([header, *rows])


def make_metadata(run: RunFolder, config: Config) -> dict[str, Any]:
    metadata = read_json(CONFIGS / "metadata.json")
    classes = config["classes"]
    labels = LabelScheme(classes, regions=config["regions"])
    meanings = {
        value: " and ".join(labels.names[number] for number in sorted(members))
        for value, members in zip(labels.values[1:], labels.combinations[1:], strict=True)
    }
    listed = ", ".join(f"{value}: {name}" for value, name in meanings.items())
    channels = config["channels"]
    modality = "CT" if set(config["intensity"]) == {"ct"} else "n/a"
    libraries = {"monai_version": "monai", "pytorch_version": "torch", "numpy_version": "numpy"}
    metadata |= {key: version(name).partition("+")[0] for key, name in libraries.items()}
    metadata |= dict.fromkeys(_THE_USERS, "Not stated") | {
        "version": "0.1.0",
        "changelog": {"0.1.0": f"Exported with dcpseg {__version__}."},
        "name": "A dcpseg model",
        "task": f"Segmentation of {', '.join(classes)}",
        "description": f"Segments {', '.join(classes)} in 3D scans.",
        "image_classes": f"{channels} channel{'s' * (channels > 1)}, with intensities as they were stored",
        "label_classes": f"0: background, {listed}",
        "pred_classes": f"0: background, {listed}",
        "eval_metrics": _mean_dice(run),
    }
    formats = metadata["network_data_format"]
    both = {"spatial_shape": config["patch_size"]}
    formats["inputs"]["image"] |= both | {
        "modality": modality,
        "num_channels": channels,
        "channel_def": {str(index): f"channel {index}" for index in range(channels)},
    }
    formats["outputs"]["pred"] |= both | {
        "num_channels": labels.channels,
        # By label value, which is the channel's index unless values are skipped. MONAI Label names segments by it.
        "channel_def": {"0": "background"} | {str(value): _inert(name) for value, name in meanings.items()},
    }
    return dict(metadata)


def make_card(run: RunFolder, config: Config, metadata: dict[str, Any], onnx: bool, torchscript: bool = True) -> str:
    record = run.record()
    names = LabelScheme(config["classes"]).names
    tables = [
        (title, _score_table(part, names), caveats(run, source))
        for use, summary in run.summaries().items()
        for source, title, part in by_reference(use, summary, record)
    ]
    environment = Environment(loader=FileSystemLoader(Path(__file__).parent), undefined=StrictUndefined)
    environment.filters["text"] = markdown_text
    template = environment.get_template("card.md")
    forms = {"onnx": onnx, "torchscript": torchscript}
    return template.render(config=config, record=record, metadata=metadata, tables=tables, **forms) + "\n"
