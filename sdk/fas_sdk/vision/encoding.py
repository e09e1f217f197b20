"""From a crop to the network's input. Training and the device both call this."""

from collections.abc import Sequence

import cv2
import numpy as np
from pydantic import Field, field_validator

from fas_sdk.errors import InputError
from fas_sdk.modalities import Modalities
from fas_sdk.settings import Settings
from fas_sdk.vision.crop import FaceCrop
from fas_sdk.vision.descriptors import COMPOSITIONS, compose
from fas_sdk.vision.geometry import Geometry, measure_geometry, odd_width
from fas_sdk.vision.jit import kernel, read_only
from fas_sdk.vision.shine import write_shine
from fas_sdk.vision.surface import write_levels

_F = np.float32
_METRIC_DEPTHS = ("relief", "metric")


class Preprocessing(Settings):
    """How a face becomes the network's input. It travels with the weights.

    Attributes:
        working_size: the crop's side, at which descriptors are computed.
        input_size: the side that the network takes.
        margin: the crop's side over the longer side of the face's box.
        rgb, ir: "raw", a composition of descriptors, or "shine" (brightness against the face's own,
            highlights, and redness or, for IR, contrast).
        depth: "relief" (height, its departure from a quadric, and local detail), "metric" (height
            alone), "normalised" (free of scale and offset, for sets with 8-bit depth), or a
            composition of descriptors of the normalised depth.
    """

    input_size: int = Field(default=64, ge=16, le=512)
    working_size: int = Field(default=64, ge=16, le=512)
    margin: float = Field(default=1.0, ge=0.5, le=4.0)
    rgb: str = "raw"
    ir: str = "gray_hog_plgf"
    depth: str = "relief"

    @field_validator("rgb", "ir")
    @classmethod
    def _is_image_encoding(cls, name: str) -> str:
        return _one_of(name, ("raw", "shine", *COMPOSITIONS))

    @field_validator("depth")
    @classmethod
    def _is_depth_encoding(cls, name: str) -> str:
        return _one_of(name, (*_METRIC_DEPTHS, "normalised", *COMPOSITIONS))


def _one_of(name: str, names: tuple[str, ...]) -> str:
    if name.lower() not in names:
        raise ValueError(f"must be one of {', '.join(dict.fromkeys(names))}; got {name!r}")
    return name.lower()


def describe(
    crop: FaceCrop, preprocessing: Preprocessing, modalities: Modalities, geometry: Geometry | None = None
) -> np.ndarray:
    """uint8 planes (modality, 3, side, side). A modality that the crop lacks is mid-grey.

    `geometry` saves measuring the crop a second time.
    """
    size = crop.size
    planes = np.empty((len(modalities), 3, size, size), np.uint8)
    for slot, name in enumerate(modalities):
        if name == "rgb" and crop.bgr is not None:
            if preprocessing.rgb == "raw":
                planes[slot] = crop.bgr.transpose(2, 0, 1)[::-1]
            elif preprocessing.rgb == "shine":
                write_shine(crop.bgr, crop.margin, planes[slot])
            else:
                planes[slot] = compose(cv2.cvtColor(crop.bgr, cv2.COLOR_BGR2GRAY), preprocessing.rgb)
        elif name == "ir" and crop.ir is not None:
            if preprocessing.ir == "shine":
                write_shine(crop.ir, crop.margin, planes[slot])
            else:
                planes[slot] = crop.ir if preprocessing.ir == "raw" else compose(crop.ir, preprocessing.ir)
        elif name == "depth" and crop.depth is not None:
            if preprocessing.depth not in _METRIC_DEPTHS:
                gray = _normalise(crop.depth, crop.margin)
                planes[slot] = (
                    gray if preprocessing.depth == "normalised" else compose(gray, preprocessing.depth)
                )
            elif crop.fx is None:
                raise InputError(
                    f'this depth has no unit, so it needs depth="normalised", not {preprocessing.depth!r}'
                )
            else:
                _write_depth(geometry or measure_geometry(crop), size / crop.margin, planes[slot])
                if preprocessing.depth == "metric":
                    planes[slot, 1:] = planes[slot, 0]
        else:
            planes[slot] = 128
    return planes


def to_input(planes: np.ndarray, input_size: int, present: Sequence[bool] | None = None) -> np.ndarray:
    """float32 input from planes (..., modality, 3, side, side). A modality that is not `present` is 0."""
    if planes.shape[-1] != input_size:
        flat = planes.reshape(-1, *planes.shape[-2:])
        resized = [cv2.resize(plane, (input_size, input_size)) for plane in flat]
        planes = np.stack(resized).reshape(*planes.shape[:-2], input_size, input_size)
    inputs = np.empty(planes.shape, np.float32)
    _centre(read_only(planes.ravel()), inputs.ravel())
    if present is not None and not all(present):
        inputs[..., np.logical_not(present), :, :, :] = 0
    return inputs


def _write_depth(geometry: Geometry, face_px: float, planes: np.ndarray) -> None:
    size, width = planes.shape[1], odd_width(face_px * 0.2)
    line, work = np.empty(size + width, np.float32), np.empty((2, size, size), np.float32)
    write_levels(geometry.maps, width, line, work, planes)


@kernel
def _centre(levels: np.ndarray, out: np.ndarray) -> None:
    for at in range(out.size):
        out[at] = (_F(levels[at]) - _F(127.5)) * _F(1 / 128)


def _normalise(depth: np.ndarray, margin: float) -> np.ndarray:
    """Near is bright and holes are 0, with the face's own median and spread taken out."""
    inset = int(len(depth) * (1 - 0.7 / max(margin, 0.8)) / 2)
    middle = depth[inset:-inset, inset:-inset]
    if not (valid := middle[middle > 0]).size:
        return np.zeros(depth.shape, np.uint8)
    low, median, high = np.percentile(valid, (25, 50, 75))
    spread = max(float(high - low), float(median) * 1e-6)
    return _to_levels(((median - depth) * (40 / spread) + 160) * (depth > 0))


def _to_levels(levels: np.ndarray) -> np.ndarray:
    return np.clip(levels, 0, 255).astype(np.uint8)
