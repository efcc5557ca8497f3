"""The app's folder: the submitted labels, the datalist that joins them to the data, and a run for each round."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from ..cohort.cases import Case, Cohort
from ..cohort.drafts import draft_name
from ..cohort.values import label_values
from ..config.layering import Config, training_config, with_files
from ..config.values import INDEX, checked
from ..config.values import path as as_path
from ..errors import InputError
from ..files import read_json, write_json
from ..jobs.reading import find_cases
from ..model.classes import moved_classes
from ..model.run import RunFolder, model_config

RECORD = "label-app.json"
IGNORE_VALUE = 255  # for voxels that are not drawn, unless the data has a value of its own or a class this high
_SPLITTING = ("labeled", "splits_dir")  # settings whose work is done once the datalist is written
_OVERLAPPING = "MONAI Label exchanges one class for each voxel, so it cannot take merged or overlapping classes."


@dataclass
class Project:
    """All that the app knows is on disk, as MONAI Label trains in another process. The data is only read.

    Args:
        path: the app's folder.
        data: the user's datalist or folder of scans.
        settings: for reading and training, as the user gave them.
        first_model: a model to draft with and to start from, until a round has finished.
        channel: the one that 3D Slicer shows, of a scan that has several.
        classes: label values by name.
        ignore: the value of voxels that are not drawn.
    """

    path: Path
    data: Path
    settings: Config
    first_model: Path | None = None
    channel: int = 0
    classes: dict[str, int] = field(default_factory=dict)
    ignore: int = IGNORE_VALUE

    @classmethod
    def asked_for(cls, settings: Config, model: str | None = None, channel: int = 0) -> Self:
        """From the command's arguments. The setting `init` means the same as `model`."""
        settings = dict(with_files(settings))
        folder = checked("out", settings.pop("output_dir"), as_path).absolute()
        data = checked("data", settings.pop("dataset_dir"), as_path).absolute()
        initial = settings.pop("init", None)
        first_model = checked("model", model or initial, as_path).absolute() if model or initial else None
        return cls(folder, data, settings, first_model, checked("channel", channel, INDEX))

    @classmethod
    def open(cls, path: Path) -> Self:
        record = read_json(path / RECORD)
        model = record["first_model"] and Path(record["first_model"])
        return cls(path, **record | {"data": Path(record["data"]), "first_model": model})

    def start(self) -> None:
        """Settle the classes, and record them. A folder that was used before must fit the data."""
        earlier = self._earlier()
        if self._found.problems:
            raise InputError(*self._found.problems)
        self._settle_classes(earlier.classes if earlier else {})
        spare = max(IGNORE_VALUE, max(self.classes.values()) + 1)
        self.ignore = earlier.ignore if earlier else self._found.reading.get("ignore") or spare
        names = ("data", "settings", "first_model", "channel", "classes", "ignore")
        write_json(self.path / RECORD, {name: getattr(self, name) for name in names})
        self.write_datalist()

    def check_folder(self) -> None:
        if self.path.resolve().is_relative_to(self.data.resolve()):
            raise InputError(f"{self.path}: is inside {self.data}, where its files would be taken for scans.")
        if not (self.path / RECORD).exists() and any(self.path.glob("[!.]*")):
            raise InputError(f"{self.path}: holds other files. Choose a new folder for --out.")

    def _earlier(self) -> Self | None:
        earlier = self.open(self.path) if (self.path / RECORD).exists() else None
        if earlier and earlier.data.resolve() != self.data.resolve():
            raise InputError(
                f"{self.path}: holds the labels of {earlier.data}. Choose a new folder or, if those scans have only "
                f"moved, correct `data` in {self.path / RECORD}."
            )
        return earlier

    def _settle_classes(self, earlier: dict[str, int]) -> None:
        labels = [(case.label[0], case.read_label()) for case in self._found.labeled]
        model = model_config({"bundle_root": self.model}) if self.model else {}
        configs = self._config, model
        is_merged = any(config.get("merge_classes") or config.get("regions") for config in configs)
        if is_merged or self._found.regions or any(label.overlaps for _, label in labels):
            raise InputError(_OVERLAPPING)
        names = {value: f"class {value}" for file, label in labels for value in label_values(label.data[0], file)}
        names |= {value: name for name, value in (earlier | model.get("classes", {})).items()}
        names |= self._found.class_names
        self.classes = self._config["classes"] or {names[value]: value for value in sorted(names) if value}
        if not self.classes:
            raise InputError(f'{self.data}: has no label yet. Name what you will draw, as in --classes "{{liver: 1}}".')
        for source, known in ((self.path, earlier), (self.model, model.get("classes", {}))):
            lost = [name for name, value in known.items() if value not in self.classes.values()]
            if changed := [*lost, *moved_classes(known, self.classes)]:
                raise InputError(f"{source} has {changed[0]!r} as {known[changed[0]]}. Keep that in --classes.")

    @cached_property
    def _config(self) -> Config:
        return training_config(self.settings | {"dataset_dir": self.data})[0]

    @cached_property
    def _found(self) -> Cohort:
        return find_cases(self._config)

    @cached_property
    def scans(self) -> dict[str, Case]:
        """Those that may be labelled, by name. Test and validation scans stay as they are."""
        return {case.name: case for case in (*self._found.labeled, *self._found.unlabeled)}

    def label_file(self, case: Case) -> Path:
        name = draft_name(case)
        return self.path / "labels" / name.with_name(name.name.removesuffix(".seg.nrrd") + ".nrrd")

    def cohort(self) -> Cohort:
        """The data, in which each submitted label takes the place of any other."""
        cases = list(map(self._with_submitted_label, self.scans.values()))
        return replace(
            self._found,
            labeled=[case for case in cases if case.label],
            unlabeled=[case for case in cases if not case.label],
            reading=self._found.reading | {"ignore": self.ignore},
        )

    def _with_submitted_label(self, case: Case) -> Case:
        if not (file := self.label_file(case)).exists():
            return case
        return replace(case, label=(file,), corrected=False, masks=(), structures=(), drawn=None, ignore=self.ignore)

    def write_datalist(self) -> Path:
        cohort = self.cohort()
        described: dict[str, Any] = {"channel_names": cohort.modalities} if cohort.modalities else {}
        if not self._config["classes"]:  # which may leave out values that the labels have
            described["labels"] = {value: name for name, value in self.classes.items()}
        write_json(self.path / "datalist.json", described | cohort.datalist())
        return self.path / "datalist.json"

    def training_settings(self) -> Config:
        """The user's, for the datalist. Each round goes on from the latest model."""
        kept = {name: value for name, value in self.settings.items() if name not in _SPLITTING}
        return kept | ({"init": self.model} if self.model else {})

    def _rounds(self) -> list[Path]:
        folders = (folder for folder in self.path.glob("rounds/*") if folder.name.isdecimal())
        return sorted(folders, key=lambda folder: int(folder.name))

    def next_round(self) -> Path:
        return self.path / "rounds" / str(max((int(folder.name) for folder in self._rounds()), default=0) + 1)

    @property
    def model(self) -> Path | None:
        """The latest round that has finished, or else the model that the user gave."""
        return next((run for run in reversed(self._rounds()) if RunFolder(run).model.exists()), self.first_model)
