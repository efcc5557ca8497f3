"""Runs a command, and prints its processor seconds and its peak memory in gigabytes.

A process's peak starts at the size of the one that began it, so this small one begins each command.
"""

import resource
import subprocess
import sys

if __name__ == "__main__":
    failed = subprocess.call(sys.argv[1:], stdout=sys.stderr)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6)
    sys.exit(bool(failed))
