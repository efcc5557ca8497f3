"""DICOM as hospitals export it: series found by their headers, and structures as RTSTRUCT or SEG.

DICOM's coordinates are LPS millimetres. They become RAS where a `Volume` is made.
"""
