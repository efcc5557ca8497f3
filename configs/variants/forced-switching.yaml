# Paths alternate after random periods of up to half an epoch.
paths:
  _target_: scripts.method.paths.ForcedSwitching
  seed: "@seed"
  scans: $len(@plan.unlabeled_cases)
  batch_size: "@batch_size"
