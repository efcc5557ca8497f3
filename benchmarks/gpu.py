"""Every check that needs a GPU, in one command. It prints rows for docs/performance.md."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from dcpseg.scripts.files import read_json
from dcpseg.scripts.tables import markdown_table

from .measure import DCPSEG, REPOSITORY, CommandFailed, against_target, run
from .step import compare_steps

PUBLISHED_DICE = 91.47  # on the left atrium, of the V-Net that is trained on all its labels
H100_SPEED = 5  # over plain PyTorch
TINY = {"patch_size": [16, 16, 16], "strides": [[2, 2, 2]], "batch_size": 2}


def gpu(la: str, labeled: int = 8, minutes: float = 5, rehearse: bool = False) -> None:
    """The GPU tests, the step against plain PyTorch, and the default recipe on the left atrium data in `la`.

    A check that fails is reported, and the rest go on. With `rehearse`, it all runs on the CPU at tiny sizes.
    """
    device = "cpu" if rehearse else "cuda"

    def tests() -> str:
        chosen = "fake-supervised" if rehearse else "real_gpu or on_a_gpu"
        files = [REPOSITORY / "tests" / name for name in ("test_devices.py", "test_trainer.py")]
        return f"pass, in {run(sys.executable, '-m', 'pytest', '-q', '-n0', '-k', chosen, *files).seconds:.0f} s"

    def step() -> str:
        sizes = {"shape": (24, 24, 24), "repeat": 1, **TINY} if rehearse else {"repeat": 30}
        plain, ours = compare_steps("la", device=device, **sizes)
        speed = against_target("speed", plain.seconds / ours.seconds, at_least=H100_SPEED)
        return f"plain: {plain}; dcpseg: {ours}; {speed}"

    def recipe() -> str:
        with TemporaryDirectory() as scratch:
            flags = [f"--labeled={labeled}", f"--minutes={minutes}", f"--device={device}"]
            usage = run(DCPSEG, "train", la, "--out", Path(scratch, "run"), *flags)
            record = read_json(Path(scratch, "run", "run.json"))
            dice = 100 * read_json(Path(scratch, "run", "test", "summary.json"))["mean"]["dice"]
        score = against_target("Dice", dice, at_least=PUBLISHED_DICE)
        return f"{score}, after {record['iterations']} steps on {record['hardware']}; {usage.seconds:.0f} s in all"

    if not rehearse:
        try:  # the tests would only be skipped
            run(sys.executable, "-c", "import torch; torch.zeros(1, device='cuda')")
        except CommandFailed:
            sys.exit("PyTorch can use no CUDA GPU here. --rehearse tries the command on the CPU.")
    start = time.monotonic()
    checks: dict[str, Callable[[], str]] = {
        "Tests": tests,
        "The papers' step": step,
        f"The default recipe, {labeled} labels, {minutes:g} minutes": recipe,
    }
    results = {name: _attempt(check) for name, check in checks.items()}
    print(markdown_table([["Check", "Result"], *([name, result or "failed"] for name, result in results.items())]))
    print(f"{(time.monotonic() - start) / 60:.1f} minutes. Next: dcpseg train LA --out RUN --preset la --labeled 8")
    sys.exit(not all(results.values()))


def _attempt(check: Callable[[], str]) -> str | None:
    try:
        result = check()
    except Exception as error:  # time on a GPU is too scarce to lose the other checks
        print(error, file=sys.stderr)
        return None
    print(result, flush=True)
    return result
