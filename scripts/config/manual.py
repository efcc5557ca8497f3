"""The settings as text: for `--help`, and for the settings page.

`python -m dcpseg.scripts.config.manual docs/settings.md` brings the page up to date.
"""

import re
import sys
from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from .setting import Section, Setting
from .table import COMMON, SECTIONS, SETTINGS

MARKER = "<!-- The rest is written from scripts/config by: python -m dcpseg.scripts.config.manual docs/settings.md -->"
_ARGUMENTS = ("dataset_dir", "output_dir", "bundle_root", "predictions_dir", "labels_dir")  # the commands' own


def _sections() -> list[Section]:
    """The common settings, and then each section without them."""
    common = Section("Common settings", [SETTINGS[name] for name in COMMON])
    others = [replace(section, settings=[s for s in section.settings if s.name not in COMMON]) for section in SECTIONS]
    return [common, *others]


def _default(setting: Setting) -> str:
    if setting.planned:
        return "planned"
    if setting.default in (None, []):
        return ""
    return str(setting.default).lower() if isinstance(setting.default, bool) else str(setting.default)


def _summary(setting: Setting) -> str:
    """The help's first sentence, without Markdown."""
    plain = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", setting.help).replace("`", "")
    return plain.split(". ")[0].removesuffix(".")


def help_text(names: Container[str]) -> str:
    """A line for each of these settings, under the sections' titles."""
    lines = []
    for section in _sections():
        settings = [s for s in section.settings if s.name in names and s.name not in _ARGUMENTS]
        if settings:
            lines += ["", section.title]
        for setting in settings:
            default = f" [{_default(setting)}]" if _default(setting) else ""
            lines.append(f"  --{setting.name:<20} {_summary(setting)}{default}")
    return "\n".join(lines)


def updated_page(page: str) -> str:
    """`page` with a table for each section after the marker."""
    lines = [page.partition(MARKER)[0] + MARKER]
    for section in _sections():
        lines += ["", f"## {section.title}", ""]
        if section.introduction:
            lines += [section.introduction, ""]
        lines += ["| Setting | Default | For | What it does |", "|---|---|---|---|"]
        lines += [f"| `{s.name}` | {_default(s)} | {', '.join(s.jobs)} | {s.help} |" for s in section.settings]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    file = Path(sys.argv[1])
    file.write_text(updated_page(file.read_text(encoding="utf-8")), encoding="utf-8")
