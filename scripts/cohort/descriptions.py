"""ITK-SNAP's label description files, which name the values of the label maps beside them."""

import re
from collections.abc import Iterable
from pathlib import Path

from ..errors import InputError

# value, red, green, blue, opacity, whether it is shown, whether its mesh is, and "name"
_LINE = re.compile(r'^\s*(\d+)(?:\s+\d+){3}\s+[\d.]+\s+[01]\s+[01]\s+"(.*)"\s*$', re.MULTILINE)
_UNNAMED = re.compile(r"Label \d+|")
_SUFFIXES = (".txt", ".label", ".labels")
_LARGEST = 2**20  # bytes


def described_names(files: Iterable[Path]) -> tuple[dict[int, str], list[Path]]:
    """The names by label value, and those of the files that are descriptions. Several must agree."""
    names: dict[int, tuple[str, Path]] = {}
    used = []
    for file in files:
        if file.suffix.lower() not in _SUFFIXES or not file.is_file() or file.stat().st_size > _LARGEST:
            continue
        lines = _LINE.findall(file.read_text("utf-8-sig", errors="replace"))
        used += [file] if lines else []
        for value, name in ((int(value), name.strip()) for value, name in lines):
            if value and not _UNNAMED.fullmatch(name):
                earlier, source = names.setdefault(value, (name, file))
                if earlier.casefold() != name.casefold():
                    raise InputError(f"{source} calls {value} {earlier!r}, but {file} calls it {name!r}. Keep one.")
    return {value: name for value, (name, _) in names.items()}, used
