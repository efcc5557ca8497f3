"""The MONAI Label app, by which 3D Slicer fetches scans and drafts, submits labels, and starts training."""
