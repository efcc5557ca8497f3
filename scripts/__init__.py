"""dcpseg: semi-supervised segmentation of 3D scans with two teachers and double copy-paste."""

from pathlib import Path

__version__ = "0.4.0"

CONFIGS = Path(__file__).resolve().parents[1] / "configs"
