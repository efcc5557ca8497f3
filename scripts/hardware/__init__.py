"""The device and number format to work in, what they can do, and networks made ready for them."""

from .devices import Hardware, find_hardware
from .malloc import keep_freed_memory

__all__ = ["Hardware", "find_hardware", "keep_freed_memory"]
