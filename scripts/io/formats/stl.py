"""A structure's surface as binary STL, in LPS millimetres, which 3D Slicer assumes."""

from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from skimage.measure import marching_cubes

from ..volume import LPS

_TITLE = b"dcpseg SPACE=LPS".ljust(80)
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])
_LEVEL = 0.499  # at exactly a half, voxels that touch by an edge give a surface that is not closed


def write_surface(path: Path, mask: np.ndarray, affine: np.ndarray) -> None:
    """The closed surface around a mask that is not empty, with its normals pointing out. `affine` is to RAS."""
    (box,) = ndimage.find_objects(mask.view(np.uint8))
    points, faces, *_ = marching_cubes(np.pad(mask[box], 1), _LEVEL, gradient_direction="ascent")
    to_world = LPS @ affine
    corners = apply_affine(to_world, points + [side.start - 1 for side in box])[faces]
    if np.linalg.det(to_world) < 0:  # a mirror turns the surface inside out
        corners = corners[:, ::-1]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    triangles = np.zeros(len(corners), _TRIANGLE)
    triangles["corners"] = corners
    triangles["normal"] = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    path.write_bytes(_TITLE + len(triangles).to_bytes(4, "little") + triangles.tobytes())
