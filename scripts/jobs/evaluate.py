"""The evaluate job: pair predictions with references, and score them."""

from ..scoring.evaluate import evaluate_files

__all__ = ["evaluate_files"]
