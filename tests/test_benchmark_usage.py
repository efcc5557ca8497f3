import runpy
import sys

import pytest
from helpers import REPOSITORY

measure = runpy.run_path(str(REPOSITORY / "benchmarks" / "measure.py"))


@pytest.mark.parametrize("gigabytes", [0, 0.2])
def test_a_commands_peak_memory_is_its_own_and_not_that_of_the_process_that_times_it(gigabytes):
    usage = measure["run"](sys.executable, "-I", "-c", f"print(len(b'x' * int({gigabytes}e9)))")
    assert usage.gigabytes == pytest.approx(gigabytes, abs=0.03)


def test_a_command_that_fails_is_reported_with_what_it_printed():
    with pytest.raises(measure["CommandFailed"], match=r"first\s+second"):
        measure["run"](sys.executable, "-c", "print('first', flush=True); exit('second')")
