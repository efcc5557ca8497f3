"""Telling a DICOM file by its first bytes, without importing pydicom."""

import re
from pathlib import Path

# With no preamble, a file opens with one of the first elements of group 2 or 8, and then its type or a short length.
_BARE_START = re.compile(rb"[\x02\x08]\x00[\x00-\x20]\x00(?:[A-Z]{2}|.\x00\x00\x00)", re.DOTALL)


def is_dicom(file: Path) -> bool:
    if not file.is_file() or file.name.upper() == "DICOMDIR":
        return False
    if file.suffix.lower() in (".dcm", ".ima"):
        return True
    with file.open("rb") as stream:
        start = stream.read(512)
    # Every DICOM object gives its class early on, as a UID with the standard's root.
    is_bare = bool(_BARE_START.match(start)) and b"1.2.840.10008." in start
    return start[128:132] == b"DICM" or is_bare
