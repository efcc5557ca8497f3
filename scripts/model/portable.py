"""The network as TorchScript and as ONNX. Both record the paths of its source files, which are taken out."""

import io
import json
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch
from monai.data import save_net_with_metadata
from torch import Tensor, nn

from ..config.layering import Config
from ..errors import InputError


def write_torchscript(
    network: nn.Module, example: Tensor, path: Path, metadata: dict[str, Any], config: Config
) -> None:
    """PyTorch warns that TorchScript may break. The user is spared that, as the file is checked here."""
    whole = io.BytesIO()
    extras = {"inference.json": json.dumps(config).encode()}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        save_net_with_metadata(torch.jit.script(network), whole, False, False, metadata, extras)
        with zipfile.ZipFile(whole) as source, zipfile.ZipFile(path, "w") as target:
            for name in source.namelist():
                if not name.endswith(".debug_pkl"):
                    target.writestr(f"{path.stem}/{name.partition('/')[2]}", source.read(name))
        _check(torch.jit.load(path)(example), network(example), path)


def write_onnx(network: nn.Module, example: Tensor, path: Path) -> None:
    """For a batch of any size."""
    try:
        import onnxruntime
        from onnx_ir.passes.common import ClearMetadataAndDocStringPass
    except ImportError as error:
        raise InputError(f"ONNX export needs {error.name}: pip install onnx onnxscript onnxruntime") from error
    names: Any = {"input_names": ["image"], "output_names": ["pred"]}
    program = torch.onnx.export(network, (example,), dynamic_shapes=({0: "batch"},), verbose=False, **names)
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)
    program.save(path, external_data=False)
    (logits,) = onnxruntime.InferenceSession(path).run(None, {"image": example.numpy()})
    _check(torch.from_numpy(logits), network(example), path)


def _check(found: Tensor, expected: Tensor, path: Path) -> None:
    if not torch.allclose(found.softmax(1), expected.softmax(1), atol=0.01):
        raise InputError(f"{path.name} would not agree with the network.")
