"""The project as MONAI Label's datastore. A scan's id is its case name, and so is its label's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from ..cohort.cases import Case
from ..errors import InputError
from . import exchange
from .project import Project

FINAL = "final"  # MONAI Label's tag for a person's finished label


class ProjectStore:
    """Those methods of MONAI Label's `Datastore` that 3D Slicer's requests reach.

    Args:
        project: has the scans and the labels.
    """

    def __init__(self, project: Project) -> None:
        self.project = project

    def case(self, image_id: Any) -> Case:
        if not isinstance(image_id, str) or image_id not in self.project.scans:
            raise InputError(f"{image_id!r} is not among the training scans of {self.project.data}. Use Next Sample.")
        return self.project.scans[image_id]

    def get_image_uri(self, image_id: str) -> str:
        return str(exchange.scan_for_slicer(self.project, self.case(image_id)))

    def get_image_info(self, image_id: str) -> dict[str, Any]:
        return {"name": f"{self.case(image_id).name.replace('/', '_')}.nrrd"}

    def update_image_info(self, image_id: str, info: Mapping[str, Any]) -> None:
        """MONAI Label notes here who has fetched a scan. The app keeps no such notes."""

    def get_label_uri(self, label_id: str, label_tag: str) -> str:
        return str(self.project.label_file(self.case(label_id))) if label_tag == FINAL else ""

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: Mapping[str, Any]) -> str:
        """3D Slicer numbers the voxels by each segment's place in `label_info`. Its `idx` counts scribbles too."""
        if label_tag != FINAL:
            raise InputError(f"only a finished label is kept, and this one is tagged {label_tag!r}.")
        listed = sorted(label_info.get("label_info") or [], key=lambda segment: segment["idx"])
        names = [segment["name"] for segment in listed] or list(exchange.segments(self.project))
        exchange.submit(self.project, self.case(image_id), Path(label_filename), names)
        return image_id

    def status(self) -> dict[str, Any]:
        done = len(self.project.cohort().labeled)
        return {"total": len(self.project.scans), "completed": done, "label_tags": {FINAL: done}}

    def datalist(self) -> list[dict[str, Any]]:
        return list(self.project.cohort().datalist()["training"])

    def json(self) -> dict[str, Any]:
        labelled = {case.name for case in self.project.cohort().labeled}
        entry = {"ext": ".nrrd", "info": {}}
        labels = {name: {FINAL: entry} if name in labelled else {} for name in self.project.scans}
        return {"objects": {name: {"image": entry, "labels": tags} for name, tags in labels.items()}}

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise InputError(f"the app adds no scan and deletes nothing. Change {self.project.data}, and start it again.")

    add_image = remove_image = remove_label = _refuse
