"""What dcpseg remembers for one user, in ~/.local/state/dcpseg. It holds no voxel, name or path.

A conversion drops a prediction's header and leaves its folder's record behind, so the label map is remembered
by a digest, and so is the scan of a draft. Where nothing can be written, nothing is remembered.
"""

import hashlib
import hmac
import os
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..io.volume import Volume
from ..labels.overlaps import combination_of, values_in
from .subjects import SUBJECT

_SEALED = "sealed "
_PREDICTED, _DRAWN = "predicted", "drawn"


def _folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "dcpseg").expanduser()


def _kept(name: str, text: str) -> tuple[str, float]:
    """The text that was first kept under `name`, which may be this one, and since when."""
    with suppress(OSError, RuntimeError):  # the home folder may be full, read-only or unknown
        file = _folder() / name
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError), file.open("x") as stream:
            stream.write(text)
        return file.read_text() or text, file.stat().st_mtime
    return text, 0.0


def _entry(label: Volume) -> str:
    """Equal for maps that differ only in their format, or in that 1 and 4 have become 1 and 2, or 1 has become 255."""
    combinations = {value: combination_of(value, label.overlaps) for value in values_in(label.data)}
    ranks = {number: rank for rank, number in enumerate(sorted(set().union(*combinations.values())), 1)}
    overlaps = {value: frozenset(ranks[number] for number in members) for value, members in combinations.items()}
    return f"maps/{replace(label, overlaps=overlaps).fingerprint()}"


def note_prediction(label: Volume) -> None:
    """An empty map is the same whoever made it."""
    for reading in (label, replace(label, overlaps={})) if label.overlaps else (label,):
        if reading.data.any():
            _kept(_entry(reading), _PREDICTED)


def was_predicted(label: Volume, files: Sequence[Path]) -> bool:
    """Whether a model gave this map before it was saved in `files`.

    A simple structure can be predicted exactly. So a map that was first seen as a label is remembered as one.
    """
    if not label.data.any():
        return False
    source, since = _kept(_entry(label), _DRAWN)
    return source == _PREDICTED and since <= max(file.stat().st_mtime for file in files)


def _draft_entry(scan: Path) -> str:
    return f"drafts/{hashlib.sha256(os.fsencode(os.path.realpath(scan))).hexdigest()[:24]}"


def note_draft(scan: Path) -> None:
    _kept(_draft_entry(scan), _PREDICTED)


def had_draft(scan: Path, label: Path) -> bool:
    """Whether a draft for this scan was written before its label was."""
    with suppress(OSError, RuntimeError):
        return (_folder() / _draft_entry(scan)).stat().st_mtime <= label.stat().st_mtime
    return False


def sealed(identity: str) -> str:
    """A scan's or a subject's identity as an exported bundle may hold it.

    Only someone who has a scan can work out its digest. A name can be guessed, so it takes the user's own key.
    """
    if identity.startswith(_SEALED):
        return identity
    key = _kept("key", secrets.token_hex())[0] if identity.startswith(SUBJECT) else ""
    return _SEALED + hmac.digest(key.encode(), identity.encode(), hashlib.sha256).hex()[:24]
