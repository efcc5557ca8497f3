"""Run as a program on a bundle: MONAI's own checks, and then `run`, with the installed dcpseg out of reach."""

import sys
from pathlib import Path

import monai.bundle
import torch

sys.modules["dcpseg"] = None
root, images, out = map(Path, sys.argv[1:])
sys.path.insert(0, str(root))  # as the zoo's checks do
files = {"config_file": str(root / "configs" / "inference.yaml"), "meta_file": str(root / "configs" / "metadata.json")}

monai.bundle.verify_metadata(files["meta_file"], str(Path(__file__).with_name("metadata_schema.json")))
monai.bundle.verify_net_in_out("network_def", **files, device="cpu")
monai.bundle.ckpt_export("network_def", str(out / "exported.ts"), str(root / "models" / "model.pt"), **files)
workflow = monai.bundle.create_workflow(**files, workflow_type="infer")
assert workflow.check_properties() == []
loaded = monai.bundle.load(root.name, model=workflow.network_def, bundle_dir=root.parent, source="github", device="cpu")
stored = torch.load(root / "models" / "model.pt", weights_only=True)
assert all(torch.equal(stored[name], tensor) for name, tensor in loaded.state_dict().items())

monai.bundle.run(**files, dataset_dir=str(images), output_dir=str(out), device="cpu", precision="float32")
