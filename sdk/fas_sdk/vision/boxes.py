"""Arithmetic on boxes, and small views of an image about them."""

import cv2
import numpy as np

from fas_sdk.frame import Box


def side(box: Box) -> float:
    """The longer side, by which a face's size is measured."""
    return max(box.w, box.h)


def centre(box: Box) -> tuple[float, float]:
    return box.x + box.w / 2, box.y + box.h / 2


def grown(box: Box, factor: float) -> Box:
    """The box scaled about its centre."""
    x, y, w, h = box
    return Box(x - w * (factor - 1) / 2, y - h * (factor - 1) / 2, w * factor, h * factor)


def square(box: Box, factor: float = 1.0) -> Box:
    """The square about the box's centre whose side is `factor` times its longer side."""
    x, y, w, h = box
    length = max(w, h) * factor
    return Box(x + (w - length) / 2, y + (h - length) / 2, length, length)


def shared_area(a: Box, b: Box) -> float:
    width = min(a.x + a.w, b.x + b.w) - max(a.x, b.x)
    height = min(a.y + a.h, b.y + b.h) - max(a.y, b.y)
    return width * height if width > 0 and height > 0 else 0.0


def overlap(a: Box, b: Box) -> float:
    """Intersection over union."""
    shared = shared_area(a, b)
    return shared and shared / (a.w * a.h + b.w * b.h - shared)


def pixels(box: Box) -> tuple[slice, slice]:
    """The rows and columns of an image that the box covers."""
    x, y, w, h = box
    return slice(max(round(y), 0), max(round(y + h), 0)), slice(max(round(x), 0), max(round(x + w), 0))


def view(image: np.ndarray, x: float, y: float, step: float, width: int, height: int) -> np.ndarray:
    """Sample the image bilinearly every `step` pixels from the corner (x, y). Beyond its edge lies 0."""
    if x == y == 0 and min(image.shape[:2]) >= step:  # twice as fast: it reads the rows in order
        small = cv2.resize(image, None, fx=1 / step, fy=1 / step)[:height, :width]
        return cv2.copyMakeBorder(
            small, 0, height - len(small), 0, width - small.shape[1], cv2.BORDER_CONSTANT
        )
    shift = (step - 1) / 2
    matrix = np.array(((step, 0, x + shift), (0, step, y + shift)))
    return cv2.warpAffine(image, matrix, (width, height), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
