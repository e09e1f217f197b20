"""Follow a face from one frame to the next by its looks, at a small part of the detector's cost."""

import numpy as np

from fas_sdk.frame import Box
from fas_sdk.vision.jit import inner_kernel, kernel, read_only

_FACE_PX = 22  # the box's longer side in a thumbnail
_PATCH_PX = 16  # the middle of it, which holds no background
_REACH_PX = 4
_WINDOW_PX = _PATCH_PX + 2 * _REACH_PX
_SHIFTS = 2 * _REACH_PX + 1
_IN_PATCH = (np.arange(_PATCH_PX * _WINDOW_PX - 2 * _REACH_PX) % _WINDOW_PX < _PATCH_PX).astype(np.float32)
_F = np.float32


def remember(image: np.ndarray, box: Box) -> np.ndarray:
    """A grey thumbnail of the middle of the face."""
    return follow(image, box, np.zeros(_PATCH_PX * _WINDOW_PX, np.float32))[1]


def follow(image: np.ndarray, box: Box, patch: np.ndarray) -> tuple[Box, np.ndarray, float]:
    """The box near `box` that looks most like `patch`, its own patch, and their correlation (-1 to 1)."""
    x, y, w, h = box
    seen, at = np.zeros(_PATCH_PX * _WINDOW_PX, np.float32), np.empty((2, 3 * _WINDOW_PX), np.uint32)
    work = np.empty(_WINDOW_PX**2 + _SHIFTS**2, np.float32)
    rows, step = read_only(image).reshape(len(image), -1), max(w, h) / _FACE_PX
    channels = 3 if image.ndim == 3 else 1
    dx, dy, likeness = _follow(rows, channels, x + w / 2, y + h / 2, step, patch, at, work, seen)
    return Box(x + dx, y + dy, w, h), seen, likeness


@kernel
def _follow(
    image: np.ndarray,
    channels: int,
    x: float,
    y: float,
    step: float,
    patch: np.ndarray,
    at: np.ndarray,
    work: np.ndarray,
    seen: np.ndarray,
) -> tuple[float, float, float]:
    window, scores = work[: _WINDOW_PX**2], work[_WINDOW_PX**2 :]
    _sample(image, channels, x, y, step, np.int64(_WINDOW_PX), at, window)
    # Of equal scores the middle one wins, so a blank patch stays where it is.
    best = _SHIFTS**2 // 2
    for shift in range(_SHIFTS**2):
        scores[shift] = _correlation(window[shift // _SHIFTS * _WINDOW_PX + shift % _SHIFTS :], patch)
    for shift in range(_SHIFTS**2):
        best = shift if scores[shift] > scores[best] else best
    dx = (_refined(scores, best, best % _SHIFTS, np.int64(1)) - _REACH_PX) * step
    dy = (_refined(scores, best, best // _SHIFTS, np.int64(_SHIFTS)) - _REACH_PX) * step
    _sample(image, channels, x + dx, y + dy, step, np.int64(_PATCH_PX), at, seen)
    return dx, dy, _correlation(seen, patch)


@inner_kernel
def _sample(
    image: np.ndarray,
    channels: int,
    x: float,
    y: float,
    step: float,
    size: int,
    at: np.ndarray,
    out: np.ndarray,
) -> None:
    """Green or grey about (x, y), less its mean. Nine samples a pixel smooth noise and projector dots."""
    height, width = image.shape[0], image.shape[1] // channels
    for i in range(3 * size):
        offset = step * ((i + 0.5) / 3 - size / 2)
        row, column = int(y + offset), int(x + offset)
        at[0, i] = 0 if row < 0 else height - 1 if row >= height else row
        at[1, i] = (0 if column < 0 else width - 1 if column >= width else column) * channels + channels // 2
    total = np.int64(0)
    for i in range(size):
        for j in range(size):
            level = np.int64(0)
            for down in range(3):
                for across in range(3):
                    level += np.int64(image[at[0, 3 * i + down], at[1, 3 * j + across]])
            out[i * _WINDOW_PX + j] = level
            total += level
    for i in range(size):
        for j in range(size):
            out[i * _WINDOW_PX + j] -= _F(total / (size * size))


@inner_kernel
def _correlation(window: np.ndarray, patch: np.ndarray) -> float:
    """Both have rows `_WINDOW_PX` apart, so that one flat loop covers the patch."""
    product = total = squares = energy = _F(0)
    for at in range(_IN_PATCH.size):
        level, known = window[at] * _IN_PATCH[at], patch[at]
        product += level * known
        total += level
        squares += level * level
        energy += known * known
    return product / np.sqrt(abs(squares - total * total / _PATCH_PX**2) * energy + 1)


@inner_kernel
def _refined(scores: np.ndarray, best: int, place: int, gap: int) -> float:
    """`place` to a fraction of a pixel, by a parabola through the best score and its neighbours."""
    if not 0 < place < _SHIFTS - 1:
        return float(place)
    before, after = scores[best - gap], scores[best + gap]
    return place + (after - before) / (2 * (2 * scores[best] - before - after) + 1e-9)
