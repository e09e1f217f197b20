"""From one placed face to a verdict: quality, the geometry veto, and the network."""

import numpy as np

from fas_sdk.errors import StateError
from fas_sdk.frame import Box, Frame
from fas_sdk.learning import Learner
from fas_sdk.modalities import Modalities
from fas_sdk.network import Network
from fas_sdk.result import Reason, Result, Verdict
from fas_sdk.vision import quality
from fas_sdk.vision.crop import FaceCrop
from fas_sdk.vision.front_end import FrontEnd
from fas_sdk.vision.geometry import Geometry
from fas_sdk.vision.registration import Face


class Judge:
    """Keeps nothing between frames, so any thread may call it."""

    def __init__(self, network: Network, modalities: Modalities, learner: Learner) -> None:
        self.modalities = modalities
        self._network, self._learner = network, learner
        self._front_end = FrontEnd(network.bundle.preprocessing, network.bundle.modalities, modalities)

    def verdict(self, frame: Frame, face: Face) -> tuple[Result, Geometry | None]:
        """The result, without its picture of the face, and the geometry if it was measured."""
        model = self._learner.active
        if not model.ready:
            return Result(Verdict.RETRY, Reason.RELEARNING, box=face.box), None
        if fault := quality.framing_fault(frame, face, self.modalities):
            return self.retry(frame, fault, face), None
        crop, geometry = self._front_end.crop(frame, face.grid_box)
        if geometry and (fault := quality.depth_fault(face, geometry)):
            return self.retry(frame, fault, face), geometry
        # The veto comes before the picture's quality: a screen is dark in IR, and needs no advice.
        if geometry and (veto := geometry.veto):
            if quality.has_blank_stream(frame, self.modalities):
                return self.retry(frame, Reason.STREAM_BLANK, face), geometry
            return Result(Verdict.SPOOF, veto, 0.0, face.box), geometry
        looks = quality.measure_looks(crop)
        if fault := quality.picture_fault(looks):
            return self.retry(frame, fault, face), geometry
        if "rgb" in self.modalities and face.on != "rgb":  # colour would be handed on, and shows no face
            return self.retry(frame, Reason.NO_FACE), geometry
        if quality.has_dead_image(looks):
            return self.retry(frame, Reason.STREAM_BLANK, face), geometry
        score = self._run(crop, geometry, model.weights)
        if score >= model.threshold:
            return Result(Verdict.LIVE, Reason.LIVE, score, face.box), geometry
        return Result(Verdict.SPOOF, Reason.LOW_SCORE, score, face.box), geometry

    def score(self, frame: Frame, grid_box: Box) -> float:
        model = self._learner.active
        if not model.ready:
            raise StateError("what was learned here has not been relearned for this bundle; see `fas state`")
        crop, geometry = self._front_end.crop(frame, grid_box)
        return 0.0 if geometry and geometry.veto else self._run(crop, geometry, model.weights)

    def retry(self, frame: Frame, reason: Reason, face: Face | None = None) -> Result:
        """A blank stream explains any other fault, so it is looked for only once there is one."""
        if quality.has_blank_stream(frame, self.modalities):
            reason = Reason.STREAM_BLANK
        return Result(Verdict.RETRY, reason, box=face.box if face else None)

    def warm(self, frame: Frame, face: Face) -> None:
        """Run every stage, whatever the ones before it say."""
        crop, geometry = self._front_end.crop(frame, face.grid_box)
        quality.measure_looks(crop)
        self._run(crop, geometry, self._network.bundle.tail_weights)

    def _run(self, crop: FaceCrop, geometry: Geometry | None, weights: np.ndarray) -> float:
        return self._network.score(self._front_end.encode(crop, geometry), weights)
