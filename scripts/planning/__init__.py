"""Every setting that follows from the scans, the hardware and the budget, with its reason."""

from .choices import Plan
from .planner import make_plan

__all__ = ["Plan", "make_plan"]
