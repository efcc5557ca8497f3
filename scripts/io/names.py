"""File names as text."""

import os


def printable(name: object) -> str:
    """`name` with any bytes that are not UTF-8 written as escapes, so that it can be printed and drawn."""
    return os.fsencode(str(name)).decode(errors="backslashreplace")
