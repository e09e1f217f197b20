"""The face's surface, measured from depth, and the veto that no learning can switch off."""

import functools
from typing import NamedTuple

import numpy as np

from fas_sdk.errors import InputError
from fas_sdk.result import Reason
from fas_sdk.vision import surface
from fas_sdk.vision.crop import FaceCrop
from fas_sdk.vision.jit import read_only

#: The longer side of a face's box, from a small child's to a large adult's in a loose box.
FACE_SIZE_M = (0.10, 0.33)
#: The share of the middle of the face that must have depth.
MIN_VALID_FRACTION = 0.6

_CORE_RADIUS = 0.33  # the middle of the face, in box sides
_SMOOTHING = 0.08  # in box sides: about 14 mm
_MIN_RELIEF_M = 0.0016
_RELIEF_PER_M2 = 0.00045  # depth noise grows with distance squared
_RELIEF_PER_NOISE = 0.8


class Geometry(NamedTuple):
    """Measurements in metres. `veto` is why the face cannot be live, or `None`.

    Attributes:
        valid_fraction: the share of the middle of the face that has depth.
        relief_m: how far the middle departs from the nearest plane, cylinder or dome (RMS).
        noise_m: the roughness that smoothing took out (RMS).
        maps: three images: the smoothed height towards the camera, with small holes filled; that height
            less the fitted surface; and 1 where those two hold, else 0.
    """

    distance_m: float
    face_size_m: float
    valid_fraction: float
    relief_m: float
    noise_m: float
    maps: np.ndarray

    @property
    def veto(self) -> Reason | None:
        if not self.valid_fraction >= MIN_VALID_FRACTION:
            return Reason.NO_RELIEF
        if not FACE_SIZE_M[0] <= self.face_size_m <= FACE_SIZE_M[1]:
            return Reason.IMPOSSIBLE_SIZE
        floor = max(_MIN_RELIEF_M + _RELIEF_PER_M2 * self.distance_m**2, _RELIEF_PER_NOISE * self.noise_m)
        return None if self.relief_m >= floor else Reason.NO_RELIEF


def measure_geometry(crop: FaceCrop) -> Geometry:
    """Measure a crop that has metric depth."""
    if crop.depth is None or crop.fx is None:
        raise InputError("measuring a face's geometry needs depth in metres")
    face_px = crop.size / crop.margin
    core, in_core, basis = _core(crop.size, crop.margin)
    depths = crop.depth.take(core)
    depths = depths[depths > 0]
    if not len(depths):
        return Geometry(0.0, 0.0, 0.0, 0.0, 0.0, np.zeros((3, crop.size, crop.size), np.float32))
    depths.partition(len(depths) // 2)
    distance = float(depths[len(depths) // 2])

    width = odd_width(face_px * _SMOOTHING)
    maps, line = np.empty((6, crop.size, crop.size), np.float32), np.empty(crop.size + width, np.float32)
    depth = read_only(np.ascontiguousarray(crop.depth, np.float32))
    count, relief, noise = surface.fit(depth, distance, width, in_core, basis, line, np.empty((6, 7)), maps)
    return Geometry(
        distance_m=distance,
        face_size_m=face_px * distance / crop.fx,
        valid_fraction=count / len(core),
        relief_m=relief,
        noise_m=noise,
        maps=maps[:3],
    )


def odd_width(pixels: float) -> int:
    """The nearest odd filter width, at least 3."""
    return max(int(pixels / 2) * 2 + 1, 3)


@functools.lru_cache(maxsize=8)
def _core(size: int, margin: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The middle of the face as flat indices and as a mask, and a quadric's terms at every pixel."""
    axis = (np.arange(size) + 0.5 - size / 2) * margin / size / _CORE_RADIUS
    x, y = (grid.ravel() for grid in np.meshgrid(axis, axis))
    basis = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y]).astype(np.float32)
    mask = (x / 0.85) ** 2 + y**2 <= 1
    return np.flatnonzero(mask), mask.astype(np.float32), basis
