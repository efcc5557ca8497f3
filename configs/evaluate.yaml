# Scoring, alone or as an overlay on inference.yaml. Give `predictions_dir` and `labels_dir`, or give a
# model as `bundle_root` and labelled scans as `dataset_dir` to predict them first.
bundle_root: .
dataset_dir: null
output_dir: null
predictions_dir: null
labels_dir: null
units: mm

run:
  - {_target_: scripts.bundle.run, job: evaluate}
