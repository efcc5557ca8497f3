"""A run's model as a bundle that stands alone: this package's code and configs around the user's weights."""

import shutil
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import torch

from .. import CONFIGS
from ..cohort.memory import sealed
from ..cohort.segments import names_a_person
from ..config.components import Components
from ..config.layering import Config, write_yaml
from ..config.table import SETTINGS, defaults
from ..config.values import path
from ..errors import InputError
from ..files import digest, write_json, write_text
from ..io.names import printable
from ..model.portable import write_onnx, write_torchscript
from ..model.run import RunFolder, model_config
from ..model.shareable import doubtful_names
from ..model.weights import load_weights, plain_weights, save
from ..report.card import make_card, make_metadata


def export_bundle(run: RunFolder, out: Path, onnx: bool, url: str | None, keep_names: bool = False) -> Path:
    """The bundle and its zip appear only once both are whole."""
    if not run.model.exists():
        raise InputError(f"{run.path}: this run has not finished. Repeat its training command to resume it.")
    archive = out.with_name(f"{out.name}.zip")
    if archive.exists() or out.is_file() or (out.exists() and any(out.iterdir())):
        raise InputError(f"{archive if archive.exists() else out}: already exists. Move it, or choose another name.")
    if url and not (urlsplit(url).scheme in ("http", "https") and urlsplit(url).netloc):
        raise InputError(f"url must be the http or https address of the folder that will hold the models, not {url!r}.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=out.parent) as scratch:
        bundle = Path(scratch, out.name)
        _write_bundle(run, RunFolder(bundle), onnx, keep_names)
        if url:
            _write_large_files(bundle, url.rstrip("/"))
        zipped = Path(shutil.make_archive(str(bundle), "zip", scratch, out.name))
        if out.exists():
            out.rmdir()
        bundle.rename(out)
        zipped.rename(archive)
    print(f"Exported {out} and {archive}. Credit your data in its docs/README.md before you share it.")
    return out


def _write_bundle(run: RunFolder, bundle: RunFolder, onnx: bool, keep_names: bool) -> None:
    config = model_config({"bundle_root": run.path})
    config |= {name: value for name, value in defaults("predict").items() if SETTINGS[name].type is path}
    config |= {} if keep_names else _shareable_classes(run, config)
    print(printable(f"The bundle names its classes: {', '.join(config['classes'])}"))
    config["series"] = _shareable_series(config["series"], run)
    for folder in ("scripts", "configs"):
        ignore = shutil.ignore_patterns("__pycache__", ".*")
        shutil.copytree(CONFIGS.parent / folder, bundle.path / folder, ignore=ignore, copy_function=shutil.copyfile)
    write_text(bundle.path / "LICENSE", distribution("dcpseg").read_text("licenses/LICENSE") or "")
    metadata = make_metadata(run, config)
    write_yaml(bundle.path / "configs" / "inference.yaml", config)
    write_json(bundle.path / "configs" / "metadata.json", metadata)

    network = Components(config)["network_def"].eval().requires_grad_(False)
    modules = {type(layer).__module__.partition(".")[0] for layer in network.modules()}
    if foreign := modules - {"torch", "monai", __name__.partition(".")[0]}:
        print(f"The network needs {', '.join(sorted(foreign))}, which the bundle does not hold. model.ts does not.")
    load_weights(network, run.model)
    save(plain_weights(network), bundle.model)
    if run.profile.exists():
        shutil.copyfile(run.profile, bundle.profile)
    write_json(bundle.model.with_name("seen.json"), sorted(map(sealed, run.seen_scans())))
    example = torch.randn(2, config["channels"], *config["patch_size"], generator=torch.Generator().manual_seed(0))
    script = bundle.model.with_suffix(".ts")
    try:
        write_torchscript(network, example, script, metadata, config)
    except Exception as error:  # PyTorch no longer supports TorchScript, and each of its steps has its own kinds
        script.unlink(missing_ok=True)
        print(f"The bundle has no {script.name}, as TorchScript failed: {str(error).strip()[:300]}")
    if onnx:
        write_onnx(network, example, bundle.model.with_suffix(".onnx"))
    write_text(bundle.path / "docs" / "README.md", make_card(run, config, metadata, onnx, script.exists()))


def _shareable_classes(run: RunFolder, config: Config) -> Config:
    """Names that the user typed in --classes or --regions are meant. Any other may have come from a file."""
    classes = config["classes"]
    if {"classes", "regions"} & run.record()["settings"].keys():
        return {}
    numbered = {name: f"class {classes[name]}" for name in doubtful_names(classes, run.cohort())}
    for name, number in numbered.items():
        print(
            f"The class name {name!r} may be that of a file or a patient, so the bundle says {number}. "
            "If it is neither, export again with --keep_names true."
        )
    named = {setting: config[setting] for setting in ("classes", "regions") if config[setting]}
    return {key: {numbered.get(name, name): value for name, value in entry.items()} for key, entry in named.items()}


def _shareable_series(series: list[str], run: RunFolder) -> list[str]:
    """The setting, unless it holds a UID, a date or a subject, as a series' description may."""
    subjects = {case.subject for cases in run.cohort().groups().values() for case in cases} if series else set()
    if any(names_a_person(entry, subjects) for entry in series):
        print("The series setting may identify a patient, so it is left out. Give --series to predict.")
        return []
    return series


def _write_large_files(bundle: Path, url: str) -> None:
    entries = [
        {"path": f"models/{file.name}", "url": f"{url}/{file.name}", "hash_val": digest(file), "hash_type": "sha256"}
        for file in sorted(bundle.glob("models/model.*"))
    ]
    write_yaml(bundle / "large_files.yml", {"large_files": entries})
