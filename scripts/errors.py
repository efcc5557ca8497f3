"""The one error that users are meant to see."""

import difflib
import errno
import re
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

ALIKE = 0.65  # the share of letters in common, by which three letters in another order still match
MOST_LISTED = 30  # choices in one message
_NO_MEMORY = re.compile(r"out of memory|can(?:'t|not) allocate memory|failed to allocate|bad_alloc", re.IGNORECASE)
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class InputError(Exception):
    """Something the user can put right. Each argument is one problem, with its cause and remedy."""

    def __str__(self) -> str:
        if len(self.args) == 1:
            return str(self.args[0])
        return "\n".join([f"{len(self.args)} problems:", *(f"  - {problem}" for problem in self.args)])


class OutOfMemory(InputError):
    """The computer or its GPU had too little memory. The files and the settings are not at fault."""


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The one of `known` that `name` may be a slip for, whatever its case and punctuation."""
    plain = {re.sub(r"[\W_]", "", other.casefold()): other for other in known}
    typed = re.sub(r"[\W_]", "", name.casefold())
    matches = difflib.get_close_matches(typed, plain, cutoff=ALIKE)
    matches.sort(key=lambda match: sorted(match) != sorted(typed))  # swapped letters are the likeliest slip
    return plain[matches[0]] if matches else None


def unknown(kind: str, name: str, known: Iterable[str], other_words: Mapping[str, str] | None = None) -> str:
    """The message for a name that is not among `known`. `other_words` are other programs' names for some of them."""
    meanings = {other: other for other in known}
    choices = ", ".join(meanings)
    hint = f"The choices are {choices}." if len(meanings) <= MOST_LISTED else "The command's --help lists them."
    meanings |= {word: meant for word, meant in (other_words or {}).items() if meant in meanings}
    match = nearest(name, meanings)
    return f"there is no {kind} {name!r}. " + (f"Did you mean {meanings[match]!r}?" if match else hint)


@contextmanager
def noting(problems: list[str]) -> Iterator[None]:
    """Add an InputError's problems to `problems`, so that the rest of a batch goes on."""
    try:
        yield
    except InputError as error:
        problems += error.args


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether a lack of memory lies behind `error`. PyTorch and ITK say so only in a RuntimeError's text."""
    while error is not None:
        if isinstance(error, MemoryError) or (isinstance(error, RuntimeError | OSError) and _says_no_memory(error)):
            return True
        error = error.__cause__
    return False


def _says_no_memory(error: BaseException) -> bool:
    return type(error).__name__ == "OutOfMemoryError" or bool(_NO_MEMORY.search(str(error)))


@contextmanager
def naming_memory(task: str, remedy: str = "") -> Iterator[None]:
    """Turn a lack of memory into an InputError that says so, even if it was first taken for another fault."""
    try:
        yield
    except Exception as error:
        if isinstance(error, OutOfMemory) or not is_out_of_memory(error):
            raise
        advice = f"Close other programs, or use a computer or a GPU with more memory. {remedy}"
        raise OutOfMemory(f"ran out of memory while {task}. {advice}".strip()) from error


def _describe_refusal(error: OSError) -> str:
    if error.errno not in _NO_SPACE:
        return str(error)
    place = f" for {error.filename}" if error.filename else ""
    return f"the disk has no room{place} ({error.strerror}). Free some space, and run the same command to go on."


def _unless_disk_is_full(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard writes in a thread, and raises that thread's error again in the main one."""
    if getattr(failure.exc_value, "errno", None) not in _NO_SPACE:
        threading.__excepthook__(failure)


@contextmanager
def exit_with_message() -> Iterator[None]:
    """End the process without a traceback on bad input, a refusal by the system, or Ctrl-C."""
    threading.excepthook = _unless_disk_is_full
    try:
        with naming_memory("running this command"):
            yield
    except InputError as error:
        sys.exit(f"dcpseg: {error}")
    except OSError as error:
        sys.exit(f"dcpseg: {_describe_refusal(error)}")
    except KeyboardInterrupt:
        print("dcpseg: interrupted. Run the same command to go on.", file=sys.stderr)
        sys.exit(130)
