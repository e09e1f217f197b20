"""One validated set of images, taken at one moment."""

import math
from collections.abc import Mapping, Sequence
from itertools import compress, product
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fas_sdk.calibration import Calibration
from fas_sdk.errors import InputError
from fas_sdk.modalities import MODALITIES, Modalities

MAX_SIDE_PX = 16384
MAX_PIXELS = 64_000_000
_INTEGER_UNITS_M = (1e-5, 1e-2)
_FLOAT_UNITS_M = (1e-5, 1.0)
_NAMES = {flags: tuple(compress(MODALITIES, flags)) for flags in product((False, True), repeat=3)}


class Box(NamedTuple):
    """A face's box in pixels: left, top, width, height."""

    x: float
    y: float
    w: float
    h: float


class Frame:
    """Colour, IR and depth images, or any subset. Arrays are kept without a copy where possible.

    Args:
        bgr, rgb: uint8 (height, width, 3). Pass one; the keyword names the channel order.
        ir: uint8 or uint16 (height, width), on the depth grid.
        depth: uint16 or float (height, width), with 0 or NaN for a hole.
        depth_unit_m: metres for one step of `depth`, such as 0.001.
        fx: focal length in pixels, when all images share one grid.
        calibration: both grids and their pose, when colour has its own grid.
        timestamp_s: one time, or one a stream: a dict by modality, or a sequence in the order
            rgb, ir, depth. Any origin will do. `None` means 30 frames a second.
    """

    __slots__ = ("calibration", "color", "color_is_rgb", "depth", "depth_unit_m", "fx", "ir", "timestamps_s")

    def __init__(
        self,
        *,
        bgr: np.ndarray | None = None,
        rgb: np.ndarray | None = None,
        ir: np.ndarray | None = None,
        depth: np.ndarray | None = None,
        depth_unit_m: float | None = None,
        fx: float | None = None,
        calibration: Calibration | None = None,
        timestamp_s: float | Mapping[str, float] | Sequence[float] | None = None,
    ) -> None:
        if bgr is not None and rgb is not None:
            raise InputError("pass bgr or rgb, not both")
        self.color_is_rgb = rgb is not None
        self.color = (
            _image("rgb", rgb, ("uint8",), 3) if rgb is not None else _image("bgr", bgr, ("uint8",), 3)
        )
        self.ir = _image("ir", ir, ("uint8", "uint16"))
        self.depth = _image("depth", depth, ("uint16", "float16", "float32", "float64"))
        if not self.modalities:
            raise InputError("a Frame needs at least one of bgr, rgb, ir and depth")
        if calibration is not None and not isinstance(calibration, Calibration):
            raise InputError(f"calibration must be a Calibration; got {type(calibration).__name__}")
        if calibration is not None and fx is not None:
            raise InputError("pass fx (one shared grid) or calibration (two grids), not both")
        self.calibration = calibration
        #: Focal length of the depth/IR grid, in pixels.
        self.fx = calibration.depth.fx if calibration else None if fx is None else _number("fx", fx, 10, 1e5)
        self.depth_unit_m = None if self.depth is None else self._checked_unit(self.depth, depth_unit_m)
        self._check_grids()
        self.timestamps_s = _timestamps(timestamp_s, self.modalities)

    @property
    def modalities(self) -> Modalities:
        """The names of the images that are present."""
        return _NAMES[self.color is not None, self.ir is not None, self.depth is not None]

    @property
    def bgr(self) -> np.ndarray | None:
        """The colour image in blue, green, red order; a view."""
        return self.color[..., ::-1] if self.color is not None and self.color_is_rgb else self.color

    @property
    def rgb(self) -> np.ndarray | None:
        """The colour image in red, green, blue order; a view."""
        return self.color[..., ::-1] if self.color is not None and not self.color_is_rgb else self.color

    @property
    def timestamp_s(self) -> float | None:
        """The time of the newest stream."""
        return max(self.timestamps_s.values()) if self.timestamps_s else None

    def _checked_unit(self, depth: np.ndarray, unit: float | None) -> float:
        if unit is None:
            raise InputError("depth needs depth_unit_m: 0.001 for millimetres, 1.0 for metres")
        if self.fx is None:
            raise InputError("depth needs fx (the focal length in pixels) or a calibration")
        limits = _INTEGER_UNITS_M if depth.dtype == np.uint16 else _FLOAT_UNITS_M
        return _number(f"depth_unit_m (metres a step) of {depth.dtype} depth", unit, *limits)

    def _check_grids(self) -> None:
        images = {"colour": self.color, "ir": self.ir, "depth": self.depth}
        sizes = {name: image.shape[1::-1] for name, image in images.items() if image is not None}
        if self.calibration is None:
            if len(set(sizes.values())) > 1:
                found = ", ".join(f"{name} {w}x{h}" for name, (w, h) in sizes.items())
                raise InputError(f"images differ in shape ({found}); register them, or pass a calibration")
            return
        for name, (w, h) in sizes.items():
            grid = self.calibration.color if name == "colour" else self.calibration.depth
            if (w, h) != (grid.width, grid.height):
                raise InputError(
                    f"{name} has shape {w}x{h}, but its calibration is {grid.width}x{grid.height}"
                )


def _image(name: str, image: Any, dtypes: tuple[str, ...], channels: int | None = None) -> np.ndarray | None:
    if image is None:
        return None
    if not isinstance(image, np.ndarray):
        raise InputError(f"{name} must be a numpy array; got {type(image).__name__}")
    if image.dtype not in dtypes:
        raise InputError(f"{name} must have dtype {' or '.join(dtypes)}; got {image.dtype}")
    if channels is None and image.shape[2:] == (1,):
        image = image[..., 0]
    if image.ndim < 2 or image.shape[2:] != ((channels,) if channels else ()) or min(image.shape[:2]) < 8:
        wanted = f"(height, width, {channels})" if channels else "(height, width)"
        raise InputError(f"{name} must have shape {wanted}, at least 8 px a side; got {image.shape}")
    height, width = image.shape[:2]
    if max(height, width) > MAX_SIDE_PX or height * width > MAX_PIXELS:
        raise InputError(
            f"{name} is {width}x{height}; the limits are {MAX_SIDE_PX} px a side and {MAX_PIXELS:,} pixels"
        )
    return np.ascontiguousarray(image, np.float32 if image.dtype.kind == "f" else None)


def _number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number; got {value!r}")
    # The slack admits a limit that has been through float32.
    if not low * 0.999 <= float(value) <= high * 1.001:
        raise InputError(f"{name} must be from {low:g} to {high:g}; got {value!r}")
    return float(value)


def _timestamps(times: Any, modalities: Modalities) -> dict[str, float] | None:
    if times is None:
        return None
    if isinstance(times, Mapping):
        times = {"rgb" if name == "bgr" else name: time for name, time in times.items()}
        if missing := [name for name in modalities if name not in times]:
            raise InputError(f"timestamp_s has no time for {', '.join(missing)}")
        return {name: _number("timestamp_s", times[name]) for name in modalities}
    if isinstance(times, tuple | list | np.ndarray):
        if len(times) != len(modalities):
            raise InputError(
                f"timestamp_s needs one time for each of {', '.join(modalities)}; got {len(times)}"
            )
        return {name: _number("timestamp_s", time) for name, time in zip(modalities, times, strict=True)}
    return dict.fromkeys(modalities, _number("timestamp_s", times))


def parse_box(box: Any) -> Box:
    """Validate a caller's (x, y, w, h)."""
    try:
        x, y, w, h = (float(value) for value in box)
    except (TypeError, ValueError):
        raise InputError(f"box must be four numbers (x, y, w, h); got {box!r}") from None
    if not all(abs(value) <= 4 * MAX_SIDE_PX for value in (x, y, w, h)) or min(w, h) < 1:
        raise InputError(f"box must be (x, y, w, h) in pixels, at least 1 px wide and high; got {box!r}")
    return Box(x, y, w, h)
