"""The "shine" encoding: brightness against the face's own, highlights, and redness or IR contrast."""

from typing import Any

import numpy as np

from fas_sdk.vision.geometry import odd_width
from fas_sdk.vision.jit import inner_kernel, kernel, read_only

_F, _U = np.float32, np.uint64


def write_shine(image: np.ndarray, margin: float, planes: np.ndarray) -> None:
    """Fill uint8 `planes` (3, side, side) from BGR (side, side, 3) or IR (side, side)."""
    size = len(image)
    inset, width = int(size * (1 - 0.6 / max(margin, 0.6)) / 2), odd_width(size / margin * 0.14)
    work = np.zeros((3, (size + width) ** 2), np.uint8)
    _shine(read_only(np.ascontiguousarray(image)).reshape(-1), inset, width, work, planes)


@kernel
def _shine(image: np.ndarray, inset: int, width: int, work: np.ndarray, planes: np.ndarray) -> None:
    """Ratios, so that exposure and skin tone matter little."""
    size, flat = planes.shape[1], planes.reshape(3, -1)
    area, is_colour = size * size, image.size > size * size
    gray, floor = flat[0], flat[1]
    # A highlight is white, so it stands out most in the weakest channel.
    if is_colour:
        for i in range(area):
            gray[i] = min(image[3 * i], image[3 * i + 1], image[3 * i + 2])
    else:
        for i in range(area):
            gray[i] = image[i]
    total = 0
    for y in range(inset, size - inset):
        for x in range(inset, size - inset):
            total += gray[_U(y * size + x)]
    level = _F(total / (size - 2 * inset) ** 2 + 8)

    # Two passes make a morphological opening: the picture without its peaks.
    _dilate_inverse(gray, size, width, work, floor)
    _dilate_inverse(floor, size, width, work, floor)
    if is_colour:
        for i in range(area):
            green, red = _F(image[3 * i + 1]), _F(image[3 * i + 2])
            flat[2, i] = _level(_F(96) + _F(256) * (red - green) / (red + green + _F(16)))
    else:
        for i in range(area):
            flat[2, i] = _level(_F(128) + (_F(gray[i]) / level - _F(1)) * _F(256))
    gain, least = (_F(1), _F(0.3)) if is_colour else (_F(2), _F(0.15))
    for i in range(area):
        brightness = _F(gray[i])
        peak = (brightness - _F(floor[i])) / level * gain - least
        floor[i] = _level(_F(112) + _F(200) * max(peak, _F(0)))
        gray[i] = _level(_F(255) * brightness / (brightness + level))


@inner_kernel
def _level(value: Any) -> np.int32:
    return np.int32(min(max(value, _F(0)), _F(255)))


@inner_kernel
def _dilate_inverse(image: np.ndarray, size: int, width: int, work: np.ndarray, out: np.ndarray) -> None:
    """The largest of 255 - `image` in each window. Padding lets each pass run over all rows at once."""
    stride, reach = size + width - 1, width // 2
    for y in range(size):
        for x in range(size):
            work[0, _U((y + reach) * stride + reach + x)] = 255 - image[_U(y * size + x)]
    for axis in range(2):
        source, target = work[axis], work[axis + 1]
        for i in range(stride * stride):
            target[i] = source[i]
        for tap in range(1, width):
            shifted = source[tap * (stride if axis else 1) :]
            for i in range((size if axis else stride) * stride):
                target[i] = max(target[i], shifted[i])
    for y in range(size):
        for x in range(size):
            out[_U(y * size + x)] = work[2, _U(y * stride + x)]
