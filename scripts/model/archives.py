"""An exported bundle's zip as a model."""

import atexit
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path

from ..errors import InputError

_WEIGHTS = "models/model.pt"
_NEEDED = (_WEIGHTS, "models/cohort.json", "configs/inference.yaml")


def unpacked(archive: Path) -> Path:
    """A folder with the files that prediction needs. It is removed when the process ends."""
    folder = Path(tempfile.mkdtemp(), archive.stem.strip(".") or "model")  # tables name a model by its folder
    atexit.register(shutil.rmtree, folder.parent, ignore_errors=True)
    try:
        with zipfile.ZipFile(archive) as content:
            names = content.namelist()
            roots = [name.removesuffix(_WEIGHTS) for name in names if f"/{name}".endswith(f"/{_WEIGHTS}")]
            if len(roots) != 1 or roots[0] + _NEEDED[-1] not in names:
                raise InputError(f"{archive}: does not hold one bundle. Give the zip that `dcpseg export` wrote.")
            for name in (name for name in _NEEDED if roots[0] + name in names):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with content.open(roots[0] + name) as source, (folder / name).open("wb") as target:
                    shutil.copyfileobj(source, target)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{archive}: cannot be read as a zip ({error}). Copy it again.") from error
    return folder
