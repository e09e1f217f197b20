"""One square crop of the face, the same for every modality."""

from dataclasses import dataclass

import cv2
import numpy as np

from fas_sdk.errors import InputError
from fas_sdk.frame import Box, Frame
from fas_sdk.modalities import Modalities
from fas_sdk.vision.boxes import square
from fas_sdk.vision.jit import kernel, read_only
from fas_sdk.vision.registration import color_positions, face_distance

_F = np.float32
_TAPS = 3  # at most, along each axis
_SAME_SURFACE = _F(0.03)  # depths further apart than this share lie across an edge, and are not averaged


@dataclass(frozen=True)
class FaceCrop:
    """Registered square images of one face. What lies outside the frame is 0.

    Attributes:
        bgr, ir: uint8.
        depth: float32 metres, with 0 for a hole.
        fx: focal length in crop pixels. `None` marks depth that has no unit; larger is still farther.
        margin: the crop's side over the longer side of the face's box.
    """

    bgr: np.ndarray | None = None
    ir: np.ndarray | None = None
    depth: np.ndarray | None = None
    fx: float | None = None
    margin: float = 1.0

    @property
    def size(self) -> int:
        image = self.depth if self.depth is not None else self.ir if self.ir is not None else self.bgr
        return 0 if image is None else len(image)

    def as_frame(self) -> tuple[Frame, Box]:
        """The crop and its face's box, to be cropped again at another size or margin."""
        side = self.size / self.margin
        corner = (self.size - side) / 2
        frame = Frame(bgr=self.bgr, ir=self.ir, depth=self.depth, depth_unit_m=1.0, fx=self.fx)
        return frame, Box(corner, corner, side, side)


def crop_face(
    frame: Frame, box: Box, size: int, margin: float = 1.0, modalities: Modalities | None = None
) -> FaceCrop:
    """Cut `size` x `size` images about `box`, which is on the depth/IR grid if the frame has one.

    Colour that has a grid of its own is registered to that grid through the face's depth.
    """
    modalities = modalities or frame.modalities
    require_modalities(frame, modalities)
    box = Box(*box)
    x, y, side, _ = square(box, margin)
    step = side / size
    grid = frame.depth if frame.depth is not None else frame.ir
    calibration = frame.calibration if grid is not None else None
    height, width = (frame.color if grid is None else grid).shape[:2]  # type: ignore[union-attr]
    indices, weights = np.zeros((2, _TAPS, size), np.uint32), np.zeros((2, _TAPS, size), np.float32)
    _find_taps(float(y), step, height, indices[0], weights[0])
    _find_taps(float(x), step, width, indices[1], weights[1])

    bgr = ir = depth = None
    if frame.depth is not None and ("depth" in modalities or (calibration and "rgb" in modalities)):
        depth = np.empty((size, size), np.float32)
        lines = np.empty((_TAPS, width), np.float32)
        work = np.empty((2, _TAPS * _TAPS, size), np.float32)
        _resample_depth(read_only(frame.depth), _F(frame.depth_unit_m), indices, weights, lines, work, depth)
    if "ir" in modalities and frame.ir is not None:
        levels = _resample(frame.ir, indices, weights)
        ir = cv2.convertScaleAbs(levels, alpha=_gain(levels, margin) if frame.ir.dtype == np.uint16 else 1)
    if "rgb" in modalities and frame.color is not None:
        if calibration:
            # A hole takes the face's distance, so that colour has no holes.
            surface = np.full((size, size), face_distance(frame, box), np.float32)
            if depth is not None:
                np.copyto(surface, depth, where=depth > 0)
            positions = color_positions(calibration, x, y, step, surface)
            bgr = _sample_color(frame.color, positions, step * calibration.color.fx / calibration.depth.fx)
        else:
            bgr = cv2.convertScaleAbs(_resample(frame.color, indices, weights))
        if frame.color_is_rgb:
            bgr = cv2.cvtColor(bgr, cv2.COLOR_RGB2BGR)
    fx = None if frame.fx is None else frame.fx / step
    return FaceCrop(bgr, ir, depth if "depth" in modalities else None, fx, margin)


def require_modalities(frame: Frame, modalities: Modalities) -> None:
    """Raise unless `frame` is a `Frame` with all of them."""
    if not isinstance(frame, Frame):
        raise InputError(f"expected a Frame, such as Frame(bgr=image, ...); got {type(frame).__name__}")
    present = frame.modalities
    if missing := [name for name in modalities if name not in present]:
        raise InputError(f"the frame has no {' or '.join(missing)} image; needed: {', '.join(modalities)}")


def _gain(levels: np.ndarray, margin: float) -> float:
    """Expose 16-bit IR, of which a camera may use any number of bits, so that the face is mid-grey."""
    inset = int(len(levels) * (1 - 0.5 / margin) / 2)
    middle = slice(inset, len(levels) - inset)
    return 128 / max(float(levels[middle, middle].mean()), 1.0)


def _resample(image: np.ndarray, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    size, rows = indices.shape[2], read_only(image).reshape(len(image), -1)
    out = np.empty((size, size, *image.shape[2:]), np.float32)
    _blend(rows, indices, weights, np.zeros(rows.shape[1], np.float32), out.reshape(size, -1))
    return out


def _sample_color(color: np.ndarray, positions: np.ndarray, step: float) -> np.ndarray:
    """As `_resample`, at any positions, which lie about `step` pixels apart."""
    if step < 1.5:
        return cv2.remap(color, positions[0], positions[1], cv2.INTER_LINEAR)
    out = np.zeros((*positions.shape[1:], 3), np.uint8)
    _average_about(
        read_only(color).reshape(len(color), -1), positions.reshape(2, -1), _F(step / 3), out.reshape(-1)
    )
    return out


@kernel
def _find_taps(start: float, step: float, limit: int, indices: np.ndarray, weights: np.ndarray) -> None:
    """Source indices and weights along one axis: bilinear near full size, a few even samples below it."""
    count = 2 if step < 2.5 else _TAPS
    for i in range(indices.shape[1]):
        centre = start + (i + 0.5) * step
        for tap in range(_TAPS):
            if step < 1.5:
                index = np.floor(centre - 0.5) + tap
                weight = 1 - abs(centre - 0.5 - index)
            else:
                index = np.floor(centre + step * ((tap + 0.5) / count - 0.5))
                weight = 1 / count
            indices[tap, i] = 0 if index < 0 else limit - 1 if index >= limit else int(index)
            if tap < count and 0 <= centre < limit:
                weights[tap, i] = weight


@kernel
def _blend(
    image: np.ndarray, indices: np.ndarray, weights: np.ndarray, line: np.ndarray, out: np.ndarray
) -> None:
    """Blend three rows into `line`, which vectorises, and then three of its pixels into each output."""
    size = out.shape[0]
    channels = np.uint64(out.shape[1] // size)
    first, last = indices[1, 0, 0] * channels, (indices[1, 2, size - 1] + np.uint64(1)) * channels
    for y in range(size):
        a, b, c = indices[0, 0, y], indices[0, 1, y], indices[0, 2, y]
        wa, wb, wc = weights[0, 0, y], weights[0, 1, y], weights[0, 2, y]
        for i in range(first, last):
            line[i] = wa * _F(image[a, i]) + wb * _F(image[b, i]) + wc * _F(image[c, i])
        for x in range(size):
            i, j, k = indices[1, 0, x] * channels, indices[1, 1, x] * channels, indices[1, 2, x] * channels
            wa, wb, wc = weights[1, 0, x], weights[1, 1, x], weights[1, 2, x]
            if channels == 1:
                out[y, x] = wa * line[i] + wb * line[j] + wc * line[k]
            else:
                for channel in range(3):
                    at = np.uint64(channel)
                    out[y, 3 * x + channel] = wa * line[i + at] + wb * line[j + at] + wc * line[k + at]


@kernel
def _average_about(image: np.ndarray, positions: np.ndarray, reach: float, out: np.ndarray) -> None:
    """The mean of 3x3 pixels, `reach` apart, about each position. Near the image's edge `out` stays 0."""
    width, height = _F(image.shape[1] // 3), _F(image.shape[0])
    for i in range(positions.shape[1]):
        u, v = positions[0, i] + _F(0.5), positions[1, i] + _F(0.5)
        if u - reach >= 0 and u + reach < width and v - reach >= 0 and v + reach < height:
            blue = green = red = 4
            for row in range(3):
                y = np.uint32(v + reach * _F(row - 1))
                for column in range(3):
                    x = np.int64(np.uint32(u + reach * _F(column - 1))) * 3
                    blue, green, red = blue + image[y, x], green + image[y, x + 1], red + image[y, x + 2]
            out[3 * i], out[3 * i + 1], out[3 * i + 2] = blue // 9, green // 9, red // 9


@kernel
def _resample_depth(
    depth: np.ndarray,
    unit_m: float,
    indices: np.ndarray,
    weights: np.ndarray,
    lines: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """Average only valid samples of one surface. A pixel that is mostly hole stays a hole."""
    zero = _F(0)
    first, last = np.uint64(indices[1, 0, 0]), indices[1, 2, out.shape[1] - 1] + np.uint64(1)
    for y in range(out.shape[0]):
        # Reading three rows in order is quicker than picking from them, when they are not in the cache.
        a, b, c = indices[0, 0, y], indices[0, 1, y], indices[0, 2, y]
        for i in range(first, last):
            lines[0, i], lines[1, i], lines[2, i] = depth[a, i], depth[b, i], depth[c, i]
        for across in range(_TAPS):
            for x in range(out.shape[1]):
                for down in range(_TAPS):
                    work[0, down * _TAPS + across, x] = lines[down, indices[1, across, x]]
        for tap in range(_TAPS * _TAPS):
            row_weight = weights[0, tap // _TAPS, y]
            for x in range(out.shape[1]):
                value = work[0, tap, x]
                is_valid = (value > zero) & (value < _F(np.inf))
                work[0, tap, x] = value if is_valid else zero
                work[1, tap, x] = row_weight * weights[1, tap % _TAPS, x] * _F(is_valid)
        for x in range(out.shape[1]):
            valid = heaviest = reference = total = used = zero
            for tap in range(_TAPS * _TAPS):
                value, weight = work[0, tap, x], work[1, tap, x]
                valid += weight
                reference = value if weight > heaviest else reference
                heaviest = weight if weight > heaviest else heaviest
            for tap in range(_TAPS * _TAPS):
                value = work[0, tap, x]
                weight = work[1, tap, x] * _F(abs(value - reference) <= _SAME_SURFACE * reference)
                total += weight * value
                used += weight
            out[y, x] = total / used * unit_m if valid >= _F(0.5) else zero
