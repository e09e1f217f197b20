"""Exposure, sharpness and structure of one crop, in one compiled pass."""

from typing import NamedTuple

import numpy as np

from fas_sdk.vision.jit import inner_kernel, kernel

_SHARPNESS_PX = 32  # blur is measured with the face at this size, so that distance does not matter
_CELLS = 8


class Look(NamedTuple):
    """How a face looks on one image. The first three are of its middle.

    Attributes:
        brightness: the mean grey level.
        saturated: the share of pixels that are white.
        sharpness: second differences over first differences (RMS), in the direction where it is lower.
        structure: the share of the variance, an even slope aside, that is left at 8x8 px.
    """

    brightness: float
    saturated: float
    sharpness: float
    structure: float


def measure_look(gray: np.ndarray, margin: float) -> Look:
    """`gray` is a square uint8 crop."""
    size = len(gray)
    step = max(round(size / margin / _SHARPNESS_PX), 1)
    inset = min(max(round((size - 0.62 * size / margin) / 2), step + step // 2), size // 2 - 1)
    return Look(*_measure(gray, inset, step, np.zeros((2, size + 1, size + 1), np.int32)))


@kernel
def _measure(gray: np.ndarray, inset: int, step: int, work: np.ndarray) -> tuple[float, float, float, float]:
    size, sums, smooth = len(gray), work[0], work[1]
    # Sums of all that lies above and to the left, and the box about the pixels that are not 0.
    zero = size - size  # a literal 0 would compile `_structure` three times
    top, bottom, left, right, squares = size, zero, size, zero, zero
    for y in range(size):
        line = 0
        for x in range(size):
            level = int(gray[y, x])
            line += level
            squares += level * level
            sums[y + 1, x + 1] = sums[y, x + 1] + line
        if line:
            top, bottom = y if y < top else top, y + 1
    for x in range(size):
        if sums[size, x + 1] > sums[size, x]:
            left, right = x if x < left else left, x + 1

    first, gap, scale = np.uint64(inset - step), np.uint64(step), np.float32(1 / (step * step))
    for y in range(first, np.uint64(size) - first):
        for x in range(first, np.uint64(size) - first):
            y0, x0 = y - gap // np.uint64(2), x - gap // np.uint64(2)
            total = sums[y0 + gap, x0 + gap] - sums[y0 + gap, x0] - sums[y0, x0 + gap] + sums[y0, x0]
            smooth[y, x] = np.int32(np.float32(total) * scale + np.float32(0.5))
    brightness, saturated, sharpness = _middle(smooth, size, inset, step)
    # What lies outside the frame is 0, and its edge would pass for structure.
    return brightness, saturated, sharpness, _structure(sums, squares, top, bottom, left, right)


@inner_kernel
def _middle(gray: np.ndarray, size: int, inset: int, step: int) -> tuple[float, float, float]:
    count = size - 2 * inset
    total = white = slope_x = slope_y = bend_x = bend_y = np.int64(0)
    first, gap = np.uint64(inset), np.uint64(step)
    for y in range(first, first + np.uint64(count)):
        for x in range(first, first + np.uint64(count)):
            level, left, right = gray[y, x], gray[y, x - gap], gray[y, x + gap]
            above, below = gray[y - gap, x], gray[y + gap, x]
            total += level
            white += level >= 250
            slope_x += (right - left) * (right - left)
            slope_y += (below - above) * (below - above)
            bend_x += (left + right - 2 * level) * (left + right - 2 * level)
            bend_y += (above + below - 2 * level) * (above + below - 2 * level)
    rounding = count * count / 2  # what rounding to whole levels adds to the second differences
    across, down = abs(bend_x - rounding) / (slope_x + 1), abs(bend_y - rounding) / (slope_y + 1)
    across = across * (slope_x > 0)
    return total / (count * count), white / (count * count), np.sqrt(across if across < down else down)


@inner_kernel
def _structure(sums: np.ndarray, squares: int, top: int, bottom: int, left: int, right: int) -> float:
    height, width = bottom - top, right - left
    if height < _CELLS or width < _CELLS:
        return 0.0
    area = height * width
    mean = sums[bottom, right] / area
    coarse = down = across = down_squares = across_squares = 0.0
    for row in range(_CELLS):
        y0, y1 = top + row * height // _CELLS, top + (row + 1) * height // _CELLS
        for column in range(_CELLS):
            x0, x1 = left + column * width // _CELLS, left + (column + 1) * width // _CELLS
            count = (y1 - y0) * (x1 - x0)
            level = (sums[y1, x1] - sums[y1, x0] - sums[y0, x1] + sums[y0, x0]) / count - mean
            y, x = y0 + y1 - top - bottom, x0 + x1 - left - right
            coarse += count * level * level
            down, down_squares = down + count * level * y, down_squares + count * y * y
            across, across_squares = across + count * level * x, across_squares + count * x * x
    # A dead sensor may still be brighter on one side.
    slope = down * down / down_squares + across * across / across_squares
    return (coarse - slope) / (squares - area * mean * mean - slope + 0.5 * area)
