"""Today's default against an earlier release: in a third of its time, and in the same time."""

from collections.abc import Sequence
from pathlib import Path

from dcpseg.scripts.tables import markdown_table

from .measure import against_target, on_one_thread
from .suite import METHODS, SETS, WHOLE_SCANS, listed, mean_dice, scores_of

SPEED = 3  # today's default should reach the earlier Dice this many times sooner
GAIN = 6  # Dice in the same time, on average over the sets of whole scans


def sooner(
    earlier: str,
    data: str,
    out: str,
    minutes: float = 10,
    seed: int = 0,
    sets: str | Sequence[str] = WHOLE_SCANS,
    methods: str | Sequence[str] = METHODS,
) -> None:
    """`earlier` is that release's `dcpseg`, and the best of its `methods` counts. The rest is as for `suite`.

    The earlier release goes by the clock, so leave a core free for it.
    """
    rows = [["Data", "Earlier release", f"Today, in {minutes / SPEED:.1f} minutes", f"Today, in {minutes:g} minutes"]]
    gains = []
    for name in listed(sets):
        runs = [_earlier_scores(earlier, Path(data), Path(out), name, way, minutes, seed) for way in listed(methods)]
        before = max(mean_dice([run]) for run in runs)
        short, equal = (
            mean_dice([scores_of(Path(data), Path(out), name, "dcp", budget, seed)])
            for budget in (minutes / SPEED, minutes)
        )
        rows.append([name, f"{before:.1f}", f"{short:.1f}", f"{equal:.1f}"])
        print(against_target(f"{name}, gain in the shorter time", short - before, at_least=0))
        gains.append(equal - before)
    print(against_target("mean gain in the same time", sum(gains) / len(gains), at_least=GAIN))
    print(markdown_table(rows))


def _earlier_scores(earlier: str, data: Path, out: Path, name: str, method: str, minutes: float, seed: int) -> Path:
    source, split = SETS[name]
    run = out / name / f"earlier-{method}-{minutes:g}-minutes-seed-{seed}"
    if not (run / "test" / "summary.json").exists():
        settings = split | {"method": method, "minutes": minutes, "seed": seed, "report": False}
        on_one_thread(earlier, "train", data / source, "--out", run, *(f"--{k}={v}" for k, v in settings.items()))
    return run / "test"
