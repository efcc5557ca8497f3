"""The app, which MONAI Label loads from this file by its path. So the imports here are absolute."""

from pathlib import Path
from typing import Any

from dcpseg.scripts import __version__
from dcpseg.scripts.errors import InputError, exit_with_message
from dcpseg.scripts.label_app import exchange, rounds
from dcpseg.scripts.label_app.host import import_host
from dcpseg.scripts.label_app.project import Project
from dcpseg.scripts.label_app.store import ProjectStore
from dcpseg.scripts.labels.slices import CROSSING

Request = dict[str, Any]

MONAILabelApp: Any = import_host("interfaces.app").MONAILabelApp
InferTask: Any = import_host("interfaces.tasks.infer_v2").InferTask
Strategy: Any = import_host("interfaces.tasks.strategy").Strategy
TrainTask: Any = import_host("interfaces.tasks.train").TrainTask


class Draft(InferTask):
    """The latest model's label map of a scan.

    Args:
        store: has the scans and the model.
        description: for 3D Slicer to show.
        slices: how many crossing slices to draft, or 0 for the whole scan.
    """

    def __init__(self, store: ProjectStore, description: str, slices: int = 0) -> None:
        super().__init__("segmentation", list(exchange.segments(store.project)), 3, description)
        self.store = store
        self.slices = slices

    def is_valid(self) -> bool:
        return self.store.project.model is not None

    def __call__(self, request: Request) -> tuple[str, dict[str, Any]]:
        project = self.store.project
        case = self.store.case(request["image"])
        if not self.is_valid():
            raise InputError("there is no model yet. Draw and submit a label, and then press Train.")
        file = exchange.draft_for_slicer(project, rounds.latest_segmenter(project), case, self.slices)
        return str(file), {"label_names": {name: place for place, name in enumerate(self.labels, 1)}}


class Suggest(Strategy):
    """Goes down the ranking, so that asking again passes over a scan. A new model starts from the top."""

    def __init__(self) -> None:
        super().__init__("The scan whose label would help most")
        self.offered: set[tuple[Path | None, str]] = set()

    def __call__(self, request: Request, datastore: ProjectStore) -> dict[str, str]:
        model = datastore.project.model
        waiting = rounds.waiting(datastore.project)
        if all((model, name) in self.offered for name in waiting):
            self.offered.clear()
        for name in waiting:
            if (model, name) not in self.offered:
                self.offered.add((model, name))
                return {"id": name}
        return {}


class Train(TrainTask):
    """A round of training.

    Args:
        project: has the labelled and the unlabelled scans.
    """

    def __init__(self, project: Project) -> None:
        super().__init__("Train on the labelled and the unlabelled scans")
        self.project = project

    def config(self) -> dict[str, float]:
        return rounds.budget(self.project)

    def stats(self) -> dict[str, Any]:
        return rounds.statistics(self.project)

    def __call__(self, request: Request, datastore: ProjectStore) -> dict[str, Any]:
        rounds.train(self.project, request)
        return self.stats()


class App(MONAILabelApp):
    """MONAI Label makes one in the server, and one in each process that trains.

    Args:
        app_dir: this file's folder.
        studies: the project's folder.
        conf: not used, as the project has the settings.
    """

    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.store = ProjectStore(Project.open(Path(studies)))
        labels = list(exchange.segments(self.store.project))
        super().__init__(app_dir, studies, conf, "dcpseg", "Segmentation from a few labels", __version__, labels)

    def init_datastore(self) -> ProjectStore:
        return self.store

    def init_infers(self) -> dict[str, Draft]:
        return {
            "draft": Draft(self.store, "A draft of the whole scan"),
            "three_slices": Draft(self.store, "A draft of three crossing slices", CROSSING),
        }

    def init_strategies(self) -> dict[str, Suggest]:
        return {"suggest": Suggest()}

    def init_trainers(self) -> dict[str, Train]:
        return {"dcpseg": Train(self.store.project)}

    def infer(self, request: Request, datastore: Any = None) -> dict[str, Any]:
        """By the scan's id alone. MONAI Label's own method would read any path that a request names."""
        if request["model"] not in self._infers:
            raise InputError(f"there is no model {request['model']!r}. Choose {' or '.join(self._infers)}.")
        file, params = self._infers[request["model"]](request)
        return {"file": file, "params": params}

    def train(self, request: Request) -> Any:
        if self._server_mode:
            return super().train(request)
        with exit_with_message():  # a process of its own, whose last lines 3D Slicer shows
            return super().train(request)

    def on_init_complete(self) -> None:
        """MONAI Label's own method starts a timer that clears its sessions, and the app has none."""
