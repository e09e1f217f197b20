"""From items to planes, through the same crop and encoding as the device."""

from collections.abc import Iterator, Sequence

import numpy as np
from tqdm import tqdm

from fas_sdk.errors import InputError, NoFaceError
from fas_sdk.frame import Box, Frame
from fas_sdk.modalities import Modalities
from fas_sdk.parallel import map_in_threads
from fas_sdk.vision.crop import FaceCrop, crop_face
from fas_sdk.vision.detector import FaceFinder
from fas_sdk.vision.encoding import Preprocessing, describe
from fas_trainer.datasets.item import CutFace, Item


def crop_items(
    items: Sequence[Item],
    preprocessing: Preprocessing,
    modalities: Modalities,
    progress: str | None = None,
    slots: Modalities | None = None,
) -> Iterator[tuple[Item, np.ndarray | None]]:
    """Each item, in order, with its planes, or `None` when it shows no face.

    `slots` are the modalities of a network that takes more than `modalities`; the others stay blank.
    """
    finder = FaceFinder()

    def crop(item: Item) -> tuple[Item, np.ndarray | None]:
        return item, _planes(item, finder, preprocessing, modalities, slots or modalities)

    faces, is_hidden = map_in_threads(crop, items), None if progress else True
    yield from tqdm(faces, progress, len(items), leave=False, disable=is_hidden, unit="face")


def _planes(
    item: Item,
    finder: FaceFinder,
    preprocessing: Preprocessing,
    modalities: Modalities,
    slots: Modalities,
) -> np.ndarray | None:
    images = item.load()
    try:
        if isinstance(images, CutFace):
            if preprocessing.margin != 1:
                raise InputError(
                    f"is cut to the face, and this model needs a margin of {preprocessing.margin:g} around it"
                )
            crop = _resize_cut_face(images, preprocessing.working_size)
        elif missing := [name for name in modalities if name not in images.modalities]:
            raise InputError(
                f"has no {' or '.join(missing)} image. Pass --modalities {','.join(images.modalities)}"
            )
        else:
            box = finder.locate(images, item.box, modalities)
            crop = crop_face(images, box, preprocessing.working_size, preprocessing.margin, modalities)
        return describe(crop, preprocessing, slots)
    except NoFaceError:
        return None
    except InputError as error:
        raise InputError(f"{item.name}: {error}") from error


def _resize_cut_face(face: CutFace, size: int) -> FaceCrop:
    def whole(frame: Frame, image: np.ndarray) -> FaceCrop:
        return crop_face(frame, Box(0, 0, image.shape[1], image.shape[0]), size)

    bgr, ir, depth = face.bgr, face.ir, face.depth
    if bgr is not None:
        bgr = whole(Frame(bgr=bgr), bgr).bgr
    if ir is not None:
        ir = whole(Frame(ir=ir), ir).ir
    if depth is not None:
        # A nominal scale and distance let the hole-aware resampling run; the crop then drops its `fx`.
        steps = np.where(depth > 0, depth.astype(np.uint16) + 2000, 0).astype(np.uint16)
        depth = whole(Frame(depth=steps, depth_unit_m=0.00025, fx=600), depth).depth
    return FaceCrop(bgr=bgr, ir=ir, depth=depth, fx=None, margin=1.0)
