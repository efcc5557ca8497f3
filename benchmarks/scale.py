"""Peak memory on many scans, and on one very large scan."""

from pathlib import Path
from tempfile import TemporaryDirectory

from .measure import DCPSEG, run, write_cohort


def many_scans(shape: tuple[int, int, int] = (64, 64, 64), iterations: int = 200) -> None:
    """Training with 200 unlabelled scans, and with 2,000."""
    for count in (200, 2000):
        with TemporaryDirectory() as scratch:
            data = write_cohort(Path(scratch, "data"), 4, 4 + count, shape)
            settings = [f"--iterations={iterations}", "--patch_size=24,24,24"]
            usage = run(DCPSEG, "train", data, "--out", Path(scratch, "run"), *settings)
            print(f"{count} unlabelled scans: {usage}", flush=True)


def large_scan(spacing: float = 1) -> None:
    """Prediction of a 512x512x600 scan with 10 classes. At spacing 1, the network sees every voxel."""
    with TemporaryDirectory() as scratch:
        model, out = Path(scratch, "run"), Path(scratch, "out")
        settings = [
            "--iterations=2",
            "--patch_size=64,64,64",
            "--window_stride=64,64,64",
            f"--spacing={[spacing] * 3}",
            "--one_piece=all",
        ]
        run(DCPSEG, "train", write_cohort(Path(scratch, "small"), 2, 2, (96, 96, 96), 10), "--out", model, *settings)
        large = write_cohort(Path(scratch, "large"), 0, 1, (512, 512, 600))
        usage = run(DCPSEG, "predict", model, large, "--out", out)
        print(usage)
