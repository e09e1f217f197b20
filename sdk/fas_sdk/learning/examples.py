"""Labelled faces as the trunk sees them. The trunk is frozen, so each is computed once."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fas_sdk.frame import Box, Frame
from fas_sdk.learning.crops import another_view
from fas_sdk.modalities import Modalities, set_name
from fas_sdk.network import Network
from fas_sdk.vision.crop import FaceCrop
from fas_sdk.vision.front_end import FrontEnd


@dataclass(frozen=True, eq=False)
class Example:
    """A labelled face.

    Attributes:
        vetoed: it fails the geometry check.
        closed: it is an attack that must stay refused, whatever the model.
        load_crop: gives a site sample's stored crop.
    """

    features: np.ndarray
    is_live: bool
    attack_type: str | None = None
    vetoed: bool = False
    held_out: bool = False
    closed: bool = False
    load_crop: Callable[[], FaceCrop] | None = None


class Model(NamedTuple):
    """All that learning can change."""

    weights: np.ndarray
    threshold: float


class Scorer:
    """A network that serves one set of modalities."""

    def __init__(self, network: Network, modalities: Modalities) -> None:
        bundle = network.bundle
        self.network, self.modalities = network, modalities
        self.factory = Model(bundle.tail_weights, bundle.thresholds[set_name(modalities)])
        self._front_end = FrontEnd(bundle.preprocessing, bundle.modalities, modalities)

    def measure(self, frame: Frame, box: Box) -> tuple[np.ndarray, bool]:
        """A face's features, and whether its geometry vetoes it."""
        crop, geometry = self._front_end.crop(frame, box)
        features = self.network.features(self._front_end.encode(crop, geometry))
        return features, geometry is not None and geometry.veto is not None

    def remeasure(self, example: Example, rng: np.random.Generator | None = None) -> Example:
        """The example from its crop, if it has one. With `rng`, as another view."""
        if example.load_crop is None:
            return example
        crop = example.load_crop()
        return replace(
            example, features=self.measure(*(another_view(crop, rng) if rng else crop.as_frame()))[0]
        )

    @functools.cached_property
    def anchors(self) -> list[Example]:
        """The bundle's samples. Its guards are the ones that are held out.

        With depth alone, types of attack that have a face's shape, such as a dummy head, are left out.
        """
        bundle = self.network.bundle
        anchors = bundle.anchors()
        if anchors is None:
            return []
        unseen = bundle.provenance.get("face_shaped_attacks", ()) if self.modalities == ("depth",) else ()
        rows = zip(anchors.planes, anchors.labels, anchors.attack_types, anchors.is_guard, strict=True)
        return [
            Example(self._features(planes), bool(label), str(kind) or None, held_out=bool(is_guard))
            for planes, label, kind, is_guard in rows
            if kind not in unseen
        ]

    def scores(self, weights: np.ndarray, examples: Sequence[Example]) -> np.ndarray:
        """The network's scores, without the veto."""
        return np.array([self.network.probability(example.features, weights) for example in examples])

    def accepts(self, model: Model, examples: Sequence[Example]) -> np.ndarray:
        """Which examples the engine would accept, with the veto."""
        passes_veto = np.array([not example.vetoed for example in examples], bool)
        return (self.scores(model.weights, examples) >= model.threshold) & passes_veto

    def _features(self, planes: np.ndarray) -> np.ndarray:
        return self.network.features(self._front_end.input_of(planes))


def live_flags(examples: Sequence[Example]) -> np.ndarray:
    return np.array([example.is_live for example in examples], bool)


def to_log_odds(scores: np.ndarray | float) -> np.ndarray:
    clipped = np.clip(scores, 1e-300, 1 - 1e-16)
    return np.log(clipped / (1 - clipped))
