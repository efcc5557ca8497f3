"""Fake CUDA tensors that hold real values, so that whole jobs can run on them.

PyTorch's own fake tensors hold none, and so end at the first whole scan, log or checkpoint. These are CPU tensors
that claim to be on a GPU, and are held to its rules. test_devices.py checks those rules against PyTorch's.
"""

import sys
import traceback
from contextlib import contextmanager
from pathlib import Path

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)
READS = {"item", "tolist", "nonzero", "unique", "masked_select", "equal", "allclose", "bincount", "argwhere"}
READS |= {"__bool__", "__int__", "__index__", "__float__"}
TAKE_BOTH = {"copy_", "__set__", "_has_compatible_shallow_copy_type"}


def _is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def _tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _on_gpu(result):
    for tensor in _tensors(result):
        tensor.untyped_storage().on_gpu = True
    return result


def grouped_by_device(lists, with_indices=False, group=torch._C._group_tensors_by_device_and_dtype):
    """PyTorch's optimisers sort tensors by device in C++, which sees through the fake."""
    return {(_tensors(lists)[0].device, dtype): part for (_, dtype), part in group(lists, with_indices).items()}


class FakeGPU(TorchFunctionMode):
    """Refuses to mix devices, and notes in `waits` the file of each call that would wait for the GPU."""

    def __init__(self):
        super().__init__()
        self.waits = []

    @contextmanager
    def without_waiting(self):
        self.waits.clear()
        yield
        assert not self.waits, self.waits

    def _wait(self):
        files = (Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(sys._getframe(1)))
        self.waits.append(next(file.name for file in files if "torch" not in file.parts and file.stem != "fake_gpu"))

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords = keywords or {}
        name = function.__name__
        tensors = _tensors(arguments, keywords)
        any_on_gpu = any(map(_is_on_gpu, tensors))
        if name == "__get__" and function.__self__.__name__ == "device" and any_on_gpu:
            return CUDA
        if name == "pin_memory":
            return arguments[0]
        if name in ("to", "cpu"):
            return self._move(name, *arguments, **keywords)
        if keywords.get("device") is not None and torch.device(keywords["device"]).type == "cuda":
            if name in ("tensor", "as_tensor") and not any_on_gpu:
                self._wait()
            return _on_gpu(function(*arguments, **keywords | {"device": "cpu"}).clone())
        if not any_on_gpu or keywords.get("device") is not None:
            return function(*arguments, **keywords)
        self._check(name, arguments, tensors)
        result = function(*arguments, **keywords)
        return result if name in TAKE_BOTH else _on_gpu(result)

    def _move(self, name, tensor, *arguments, copy=False, **keywords):
        if name == "cpu":
            arguments = ["cpu"]
        elif arguments and isinstance(arguments[0], torch.Tensor):
            arguments = [CUDA if _is_on_gpu(arguments[0]) else "cpu", arguments[0].dtype]
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*arguments, **keywords)
        to_gpu = _is_on_gpu(tensor) if device is None else device.type == "cuda"
        crosses = to_gpu != _is_on_gpu(tensor)
        if crosses and not (to_gpu and non_blocking):
            self._wait()
        moved = tensor.to(dtype or tensor.dtype, copy=copy or crosses, memory_format=layout or torch.preserve_format)
        return _on_gpu(moved) if to_gpu else moved

    def _check(self, name, arguments, tensors):
        """Of a call that involves the GPU."""
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        on_host = [tensor for tensor in tensors if tensor.ndim and not _is_on_gpu(tensor)]
        if name in ("__getitem__", "__setitem__") and _is_on_gpu(arguments[0]):
            index = arguments[1] if isinstance(arguments[1], tuple) else (arguments[1],)
            fills = name == "__setitem__" and not isinstance(arguments[2], torch.Tensor)
            counts = any(tensor.dtype == torch.bool or not tensor.ndim for tensor in _tensors(index)) and not fills
            if on_host or counts or any(isinstance(part, list) for part in index):
                self._wait()
        elif name in READS or (on_host and name in ("copy_", "__setitem__")):
            self._wait()
        elif on_host and name not in TAKE_BOTH:
            raise RuntimeError(f"{name}: expected all tensors to be on the same device, but found cuda:0 and cpu")
