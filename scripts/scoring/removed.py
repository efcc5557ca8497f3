"""What post-processing took out of the predictions, as columns of confidence.csv and in words."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any


def removed_column(name: str, unit: str) -> str:
    return f"{name} removed ({unit})"


def describe_removed(rows: Sequence[Mapping[str, Any]], classes: Iterable[str]) -> Iterator[str]:
    """A sentence for each class that lost any voxel. `rows` are those of confidence.csv."""
    for name in classes:
        losers = [row for row in rows if float(row.get(removed_column(name, "voxels")) or 0)]
        if not losers:
            continue
        unit = "ml" if all(row[removed_column(name, "ml")] for row in losers) else "voxels"
        amounts = {row["case"]: float(row[removed_column(name, unit)]) for row in losers}
        worst = max(amounts, key=amounts.__getitem__)
        yield (
            f"Pieces of {name} that lay apart from the largest were removed in {len(losers)} of {len(rows)} scans: "
            f"{amount(sum(amounts.values()), unit)} in all, and most in {worst} ({amount(amounts[worst], unit)})."
        )


def amount(size: float, unit: str) -> str:
    """Three significant digits, and no exponent for a large volume."""
    return f"{size:.0f} {unit}" if size >= 100 else f"{size:.3g} {unit}"
