"""Whether a face was seen well enough to be judged. Each fault is advice, never a verdict."""

import cv2

from fas_sdk.errors import InputError
from fas_sdk.frame import Box, Frame
from fas_sdk.modalities import Modalities
from fas_sdk.result import Reason
from fas_sdk.vision import boxes
from fas_sdk.vision.crop import FaceCrop
from fas_sdk.vision.detector import image_of
from fas_sdk.vision.geometry import MIN_VALID_FRACTION, Geometry
from fas_sdk.vision.look import Look, measure_look
from fas_sdk.vision.registration import Face
from fas_sdk.vision.selection import size_m

MIN_FACE_PX = 28
MIN_SHARE_INSIDE = 0.92
MIN_BRIGHTNESS = {"rgb": 20, "ir": 10}
MAX_SATURATED_SHARE = 0.45
MIN_SHARPNESS = 0.3
MIN_STRUCTURE = 0.17

_STEREO_BLIND_M = 0.5  # nearer than this, some cameras give no depth


def framing_fault(frame: Frame, face: Face, modalities: Modalities) -> Reason | None:
    """A face that is too small, or partly outside an image that is judged."""
    grids = {(face.box_on(name), image_of(frame, name).shape[:2]): None for name in modalities}
    for box, (height, width) in grids:
        if boxes.side(box) < MIN_FACE_PX:
            return Reason.TOO_FAR
        if boxes.shared_area(box, Box(0, 0, width, height)) < MIN_SHARE_INSIDE * box.w * box.h:
            return Reason.TOO_CLOSE if box.h > height else Reason.CUT_OFF
        if _hugs_edge(box.x, box.w, width) or _hugs_edge(box.y, box.h, height):
            return Reason.CUT_OFF
    return None


def _hugs_edge(start: float, length: float, limit: int) -> bool:
    """A detector ends a cut face's box at the edge. An image cropped to the face meets both edges."""
    end = limit - start - length
    return min(start, end) < 0.015 * length and max(start, end) > 0.5 * length


def depth_fault(face: Face, geometry: Geometry) -> Reason | None:
    if geometry.valid_fraction >= MIN_VALID_FRACTION:
        return None
    is_near = not face.is_measured and face.distance_m < _STEREO_BLIND_M
    return Reason.TOO_CLOSE if is_near else Reason.TOO_LITTLE_DEPTH


def measure_looks(crop: FaceCrop) -> dict[str, Look]:
    """Colour first, then IR, where the crop has them."""
    looks = {}
    if crop.bgr is not None:
        looks["rgb"] = measure_look(cv2.cvtColor(crop.bgr, cv2.COLOR_BGR2GRAY), crop.margin)
    if crop.ir is not None:
        looks["ir"] = measure_look(crop.ir, crop.margin)
    return looks


def picture_fault(looks: dict[str, Look]) -> Reason | None:
    """Bad exposure in colour or IR, or blur in the image that a recogniser would get."""
    for modality, look in looks.items():
        if look.brightness < MIN_BRIGHTNESS[modality]:
            return Reason.TOO_DARK
        if look.saturated > MAX_SATURATED_SHARE:
            return Reason.OVEREXPOSED
    for index, look in enumerate(looks.values()):
        if look.sharpness <= (0 if index else MIN_SHARPNESS):
            return Reason.BLURRED
    return None


def has_dead_image(looks: dict[str, Look]) -> bool:
    """Whether colour or IR shows only noise. The network would go by depth, and miss it."""
    return any(look.structure < MIN_STRUCTURE for look in looks.values())


def has_blank_stream(frame: Frame, modalities: Modalities) -> bool:
    """Whether an image is one level all over, or depth is all holes."""
    for modality in modalities:
        image = image_of(frame, modality)
        sample = image[:: len(image) // 24 + 1, :: image.shape[1] // 24 + 1]
        if not (sample > 0).any() if modality == "depth" else (sample == sample[0, 0]).all():
            return True
    return False


def require_plausible_unit(frame: Frame, face: Face, factor: float = 1) -> None:
    """Raise if the depth unit must be wrong. A `factor` of 5 raises only for what no scene could cause."""
    if frame.depth is None or not face.is_measured or 0.15 / factor < face.distance_m < 2.9 * factor:
        return
    size = size_m(frame, face)
    if size < 0.035 or (size > 0.9 and not _has_depth_within(frame, 2.5)):
        raise InputError(
            f"with depth_unit_m={frame.depth_unit_m:g} the face is {face.distance_m:.3g} m away and "
            f"{size:.3g} m tall; check the depth unit (0.001 for millimetres, 1.0 for metres)"
        )


def _has_depth_within(frame: Frame, distance_m: float) -> bool:
    metres = image_of(frame, "depth")[::8, ::8] * (frame.depth_unit_m or 0)
    return bool(((metres > 0) & (metres < distance_m)).any())
