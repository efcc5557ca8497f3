"""Each scan's best mask: its label, else its correction, else the model's prediction."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..cohort.cases import Case
from ..cohort.outputs import OutputFolder
from ..cohort.provenance import CORRECTED, PREDICTION
from ..errors import InputError
from ..files import digest
from ..inference.confidence import CONFIDENCE_RULE
from ..inference.confidence_table import doubts, model_name
from ..inference.segment import Segmenter
from ..io import formats
from ..io.names import printable
from ..io.volume import Volume
from ..labels.colours import Colour, class_colours, nth_colour
from ..labels.overlaps import flattened, voxels_by_class
from ..labels.scheme import LabelScheme
from ..model.run import RunFolder
from .handmade import MASKS, Found, Handmade, with_mask
from .measurements import Measurement
from .review import PICTURES
from .slices import draw_planes


def _digest_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:24]


def _contents(paths: Iterable[Path]) -> list[str]:
    """The digests of files, and of the files in folders such as a DICOM series'."""
    files = [file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
    return [digest(file) for file in files if file.is_file()]


def colours_of(labels: LabelScheme, values: Iterable[int]) -> dict[int, Colour]:
    """A model's classes have the colours of their drafts. With no model, a colour goes by the value alone."""
    if labels.classes:
        return class_colours(labels.classes.values())
    return {value: nth_colour(value - 1) for value in values}


@dataclass
class Measurer:
    """Writes a scan's best mask and its pictures, and measures it, unless that is done and nothing has changed.

    Args:
        out: the output folder.
        masks: its folder of masks.
        handmade: the labels and corrections.
        labels: the classes to measure. With none, every value is measured.
        segmenter: the model, if there is one.
    """

    out: Path
    masks: OutputFolder
    handmade: Handmade
    labels: LabelScheme
    segmenter: Segmenter | None

    def __post_init__(self) -> None:
        self._model = model_name(self.segmenter) if self.segmenter else ""
        models = self.segmenter.models if self.segmenter else []
        parts = [(digest(RunFolder(Path(m.folder)).weights), m.preprocessor, m.postprocessor) for m in models]
        self._model_key = _digest_of(parts, CONFIDENCE_RULE)

    def __call__(self, case: Case, earlier: Measurement | None) -> Measurement | None:
        """None if the scan has no mask, and there is no model to make one."""
        handmade = _contents([*case.label, *self.handmade.edits(case)])
        series = formats.series_grid(case.image)  # a series may be given by one of its files
        reading = (
            case.segments,
            case.structures,
            case.label_grid,
            case.corrected,
            case.ignore,
            case.drawn_on,
            case.missing_classes,
            case.drawn,
            case.regions,
        )
        inputs = {
            "scan": _digest_of(_contents(case.image), series and series.shape, case.nifti_form),
            "handmade": _digest_of(handmade, handmade and reading),
            "classes": _digest_of(self.labels),
        }
        if earlier and self._is_current(earlier, inputs):
            return replace(earlier, subject=case.person)
        scan = case.read_image()
        found = self._choose(case, scan, earlier if earlier and earlier.inputs["scan"] == inputs["scan"] else None)
        if found is None:
            return None
        label, measurement = found
        measurement.inputs |= inputs
        measurement.flags = list(dict.fromkeys([*measurement.flags, *self._save(case, scan, label, measurement)]))
        stem = self.out / PICTURES / _digest_of(case.name, inputs, measurement.fingerprint)
        measurement.planes = draw_planes(
            scan, flattened(label, self.labels.overlaps), colours_of(self.labels, map(int, measurement.voxels)), stem
        )
        return measurement

    def _is_current(self, earlier: Measurement, inputs: dict[str, str]) -> bool:
        if self.segmenter and earlier.source == PREDICTION:
            inputs = inputs | {"model": self._model_key}
        pictures = [
            self.out / PICTURES / f"{plane['file']}.{end}" for plane in earlier.planes for end in ("jpg", "png")
        ]
        return inputs.items() <= earlier.inputs.items() and all(map(Path.exists, [self.out / earlier.file, *pictures]))

    def _choose(self, case: Case, scan: Volume, earlier: Measurement | None) -> tuple[np.ndarray, Measurement] | None:
        own = self.handmade.label(case, scan)
        if own and own.source != PREDICTION and self._is_unfinished(case, own):
            own = replace(own, is_partial=True)
        handmade = [own] if own and own.source != PREDICTION and not own.is_partial else []
        handmade += self.handmade.corrections(case, scan, dict(self.labels.classes))
        if handmade:
            return self._from_file(case, scan, *handmade)
        if self.segmenter:
            return self._predict(self.segmenter, case, scan)
        if earlier and earlier.source == PREDICTION and (self.out / earlier.file).exists():
            label = with_mask(case, self.out / earlier.file).read_label(scan).data[0]
            if Volume(label[None], scan.affine).fingerprint() == earlier.fingerprint:
                return label, replace(earlier, subject=case.person, inputs=dict(earlier.inputs))
        if own and own.is_partial:
            raise InputError(
                f"{own.file}: is only partly drawn, so it has no volume. Give --model to predict its scan, "
                "or --drawn_on volume --missing_classes absent if it is whole as it is."
            )
        return self._from_file(case, scan, own) if own else None

    def _is_unfinished(self, case: Case, own: Found) -> bool:
        classes = self.labels.names or {choice.value: choice.name for choice in case.structures}
        return bool(case.undrawn_classes(voxels_by_class(own.label.data[0], own.label.overlaps), classes))

    def _from_file(self, case: Case, scan: Volume, best: Found, *others: Found) -> tuple[np.ndarray, Measurement]:
        label = self._as_mask(best.label)
        drawn = self.labels.as_trained(best.label.data[0])
        voxels = voxels_by_class(drawn, {} if self.labels.merged else best.label.overlaps)
        measurement = _measure(case, scan, label, best.source, voxels)
        if not measurement.voxels:
            measurement.flags.append("empty")
        if self.labels.classes and (extra := set(map(int, measurement.voxels)) - self.labels.names.keys()):
            measurement.flags.append(f"the values {sorted(extra)} are not among the classes, and are not measured")
        for other in others:
            if not np.array_equal(self._as_mask(other.label), label):
                measurement.flags.append(
                    printable(f"{_short(other.file)} differs from {_short(best.file)}, which is used")
                )
        return label, measurement

    def _as_mask(self, label: Volume) -> np.ndarray:
        """One value a voxel. Where no model has values for classes that overlap, the smaller class shows."""
        if self.labels.regions or self.labels.merged:
            return self.labels.as_predicted(label.data[0], label.overlaps)
        return flattened(label.data[0], label.overlaps)

    def _predict(self, segmenter: Segmenter, case: Case, scan: Volume) -> tuple[np.ndarray, Measurement]:
        result = segmenter(replace(case, label=()))
        judgement = doubts(segmenter, result)
        return result.label, replace(
            _measure(case, scan, result.label, PREDICTION, voxels_by_class(result.label, self.labels.overlaps)),
            removed=dict(zip(map(str, segmenter.classes.values()), result.removed.tolist(), strict=True)),
            model=self._model,
            confidence=judgement.confidence,
            reason=judgement.reason,
            flags=judgement.flags,
            inputs={"model": self._model_key},
        )

    def _save(self, case: Case, scan: Volume, label: np.ndarray, measurement: Measurement) -> list[str]:
        """Write the mask, unless someone has saved a file in its place. Returns a flag if that is another mask."""
        label = label.astype(np.min_scalar_type(int(label.max())))
        target = self.masks.path / case.output
        if target in (*case.label, *self.handmade.edits(case)):
            stored = with_mask(case, target).read_label(scan).data[0]
            is_same = np.array_equal(self.labels.as_trained(stored), label)
            return [] if is_same else [printable(f"{_short(target)} was saved by hand, and is not the measured mask")]
        if measurement.source == PREDICTION:
            self.masks.write_map(case.output, label, scan)
        else:  # a mark that is not the fingerprint tells a later training that this began as a model's
            like = replace(scan, mark=CORRECTED if measurement.source == CORRECTED else "")
            self.masks.write(case.output, lambda path: formats.write(path, label, like))
        return []


def _short(file: Path) -> str:
    return f"{file.parent.name}/{file.name}"


def _measure(case: Case, scan: Volume, label: np.ndarray, source: str, voxels: dict[int, int]) -> Measurement:
    return Measurement(
        case=case.name,
        subject=case.person,
        file=(MASKS / case.output).as_posix(),
        source=source,
        fingerprint=Volume(label[None], scan.affine).fingerprint(),
        voxels={str(number): count for number, count in voxels.items()},
        voxel_ml=None if scan.affine is None else float(abs(np.linalg.det(scan.affine[:3, :3]))) / 1000,
    )
