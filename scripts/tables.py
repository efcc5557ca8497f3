"""Tables for the terminal and for Markdown."""

import re
from collections.abc import Sequence


def text_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [min(40, max(map(len, column))) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def markdown_text(text: str) -> str:
    return re.sub(r"([\\|<*_`\[$&])", r"\\\1", " ".join(text.split()))


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    header, *body = (list(map(markdown_text, row)) for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *body))
