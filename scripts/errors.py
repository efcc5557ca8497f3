"""The one error that users are meant to see."""

import difflib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Something the user can put right. Each argument is one problem, with its cause and remedy."""

    def __str__(self) -> str:
        if len(self.args) == 1:
            return str(self.args[0])
        return "\n".join([f"{len(self.args)} problems:", *(f"  - {problem}" for problem in self.args)])


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is not among `known`, with the nearest that is."""
    nearest = difflib.get_close_matches(name, list(known), n=1, cutoff=0)
    return f"there is no {kind} {name!r}. Did you mean {nearest[0]!r}?"


@contextmanager
def exit_with_message() -> Iterator[None]:
    """End the process without a traceback on bad input, a refusal by the system, or Ctrl-C."""
    try:
        yield
    except (InputError, OSError) as error:
        sys.exit(f"dcpseg: {error}")
    except KeyboardInterrupt:
        print("dcpseg: interrupted. Run the same command to go on.", file=sys.stderr)
        sys.exit(130)
