"""The fused kernels, against OpenCV."""

import cv2
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from fas_sdk.frame import Box
from fas_sdk.vision import boxes
from fas_sdk.vision.follow import follow, remember
from fas_sdk.vision.geometry import odd_width
from fas_sdk.vision.look import measure_look
from fas_sdk.vision.shine import write_shine

seeds, margins = st.integers(0, 2**32), st.sampled_from([0.5, 1.0, 1.5, 4.0])


def picture(seed, *shape, blur=3):
    return cv2.blur(np.random.default_rng(seed).integers(1, 256, shape, np.uint8), (blur, blur))


@given(seeds, st.integers(16, 130), margins, st.booleans())
def test_highlights_are_opencvs_top_hat(seed, size, margin, is_colour):
    image = picture(seed, size, size, *[3] * is_colour, blur=1)
    write_shine(image, margin, planes := np.empty((3, size, size), np.uint8))
    gray = image.min(axis=2) if is_colour else image
    inset = int(size * (1 - 0.6 / max(margin, 0.6)) / 2)
    level = gray[inset : size - inset, inset : size - inset].mean() + 8
    window = np.ones((odd_width(size / margin * 0.14),) * 2, np.uint8)
    peaks = cv2.morphologyEx(gray, cv2.MORPH_TOPHAT, window) / level
    highlights = 112 + 200 * (peaks - 0.3 if is_colour else 2 * peaks - 0.15).clip(0)
    assert np.abs(planes[0] - 255.0 * gray / (gray + level)).max() <= 1.001
    assert np.abs(planes[1] - highlights.clip(0, 255)).max() <= 1.001


@given(seeds, st.sampled_from([16, 48, 64, 128]), st.integers(1, 9), st.integers(0, 1), st.floats(0, 0.4))
def test_structure_is_what_opencv_keeps_at_8_px_whatever_lies_outside_the_frame(seed, size, blur, cut, slope):
    gray = (picture(seed, size, size, blur=blur) // 2 + 1 + slope * np.arange(size)).astype(np.uint8)
    gray[:, : 8 * cut] = 0
    seen = gray[:, 8 * cut :].astype(float)
    coarse = cv2.resize(seen, (8, 8), interpolation=cv2.INTER_AREA).ravel()
    plane = np.c_[np.ones(64), np.indices((8, 8)).reshape(2, -1).T]
    explained = (plane @ np.linalg.lstsq(plane, coarse, rcond=None)[0]).var()
    expected = (coarse.var() - explained) / (seen.var() - explained + 0.5)
    assert measure_look(gray, 1.0).structure == pytest.approx(expected, abs=1e-6)


@given(seeds, st.integers(16, 260), margins, st.integers(0, 255))
def test_an_even_picture_has_its_level_and_nothing_else(seed, size, margin, level):
    look = measure_look(np.full((size, size), level, np.uint8), margin)
    assert look == pytest.approx((level, int(level >= 250), 0, 0), abs=1e-6)
    assert np.isfinite(measure_look(picture(seed, size, size), margin)).all()


@given(seeds, st.integers(-12, 12), st.integers(-12, 12), st.booleans())
def test_a_shifted_picture_is_followed_to_a_pixel(seed, dx, dy, is_colour):
    image, box = picture(seed, 200, 240, *[3] * is_colour, blur=13), Box(70, 50, 80, 100)
    moved, _, likeness = follow(np.roll(image, (dy, dx), (0, 1)), box, remember(image, box))
    assert moved == pytest.approx((70 + dx, 50 + dy, 80, 100), abs=1.2)
    assert likeness > 0.9
    assert follow(picture(seed + 1, *image.shape, blur=5), box, remember(image, box))[2] < 0.6


@given(seeds, st.floats(0.6, 9), st.integers(8, 300), st.integers(8, 300))
def test_a_view_from_the_corner_is_the_same_as_any_other(seed, step, height, width):
    assume(round(width / step) != width)  # OpenCV then copies, which moves no pixel by more than a half
    image = picture(seed, height, width, 3, blur=5)
    fast, general = boxes.view(image, 0, 0, step, 96, 64), boxes.view(image, 1e-9, 0, step, 96, 64)
    inner = np.s_[1 : max(int(height / step) - 1, 0), 1 : max(int(width / step) - 1, 0)]
    assert fast.shape == general.shape
    assert (cv2.absdiff(fast, general)[inner] <= 2).all()
    assert not fast[int(height / step) + 1 :].any() and not fast[:, int(width / step) + 1 :].any()
