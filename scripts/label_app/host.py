"""MONAI Label itself, imported without two packages that only its DICOMweb store and its own writers use.

pydicom-seg does not load beside pydicom 3, which dcpseg needs, and ITK is a very large install.
"""

import importlib
import sys
from types import ModuleType

from ..errors import InputError

INSTALL = 'pip install ".[label]" && pip install --no-deps monailabel==0.8.5'
_UNUSED = ("itk", "pydicom_seg")


def import_host(module: str) -> ModuleType:
    """A module of MONAI Label. Empty modules stand in for the unused ones, for this import alone."""
    importlib.import_module("monai")  # first, or it would take the stand-in for ITK
    absent = [name for name in _UNUSED if name not in sys.modules]
    sys.modules.update({name: ModuleType(name) for name in absent})
    try:
        return importlib.import_module(f"monailabel.{module}")
    except ModuleNotFoundError as error:
        raise InputError(f"the app needs {error.name}. In dcpseg's source folder, run: {INSTALL}") from error
    finally:
        for name in absent:
            del sys.modules[name]
