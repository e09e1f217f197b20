"""Score labelled data with a bundle or a checkpoint. No crop is written to disk.

The trainer's data set readers are loaded on demand; they need no torch.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from tqdm import tqdm

from fas_sdk.engine import LivenessEngine
from fas_sdk.errors import InputError, NoFaceError
from fas_sdk.evaluation.scores import Scores, title_of
from fas_sdk.extras import import_extra
from fas_sdk.frame import Frame
from fas_sdk.modalities import Modalities, set_name
from fas_sdk.parallel import map_in_threads
from fas_sdk.sample import LIVE
from fas_sdk.vision.encoding import to_input


class Scorer(Protocol):
    """A model under test."""

    name: str
    modalities: Modalities
    threshold: float | None  # its own, for these modalities
    provenance: Mapping[str, Any]

    def score(self, items: Sequence[Any]) -> Iterator[float | None]:
        """One score for each of the trainer's `Item`s; `None` where there is no face."""


class BundleScorer:
    """Scores as a device does: with the geometry veto and any learned state."""

    def __init__(self, engine: LivenessEngine, name: str) -> None:
        self.engine, self.name = engine, name
        self.modalities = engine.modalities
        self.threshold: float | None = engine.threshold
        self.provenance: Mapping[str, Any] = engine.bundle.provenance

    def score(self, items: Sequence[Any]) -> Iterator[float | None]:
        if isinstance(items[0].load(), Frame):
            return map_in_threads(self._score_frame, items)
        return self._score_cut_faces(items)

    def _score_frame(self, item: Any) -> float | None:
        frame = item.load()
        if missing := [name for name in self.modalities if name not in frame.modalities]:
            raise InputError(
                f"{item.name} has no {' or '.join(missing)} image. This bundle serves --modalities "
                + " or ".join(name.replace("+", ",") for name in self.engine.bundle.thresholds)
            )
        try:
            return self.engine.score(frame, item.box)
        except NoFaceError:
            return None
        except InputError as error:
            raise InputError(f"{item.name}: {error}") from None

    def _score_cut_faces(self, items: Sequence[Any]) -> Iterator[float | None]:
        """Their depth has no unit, so the network judges them without the veto."""
        bundle = self.engine.bundle
        network, weights = self.engine.network, self.engine.learner.active.weights
        present = [name in self.modalities for name in bundle.modalities]
        cropping = import_extra("fas_trainer.datasets.cropping", "train")
        for _, planes in cropping.crop_items(
            items, bundle.preprocessing, self.modalities, slots=bundle.modalities
        ):
            yield network.score(to_input(planes, bundle.preprocessing.input_size, present), weights)


class ModelSource:
    """Data sets, scored by one model."""

    def __init__(self, scorer: Scorer, protocol: str | None) -> None:
        self._scorer, self._protocol = scorer, protocol
        self.threshold = scorer.threshold
        self.name = f"{scorer.name}, {set_name(scorer.modalities)}"
        self.name += ", trained on simulated data" if scorer.provenance.get("simulated") else ""

    def scores(self, path: Path, split: str | None, usual: str) -> Scores:
        selection = import_extra("fas_trainer.datasets.selection", "train")
        scorer = self._scorer
        items, split = selection.select_items(
            path, scorer.modalities, self._protocol, split, usual, scorer.provenance
        )
        bar = tqdm(scorer.score(items), "scoring", len(items), leave=False, disable=None, unit="face")
        scores = list(bar)
        scored = [item for item, score in zip(items, scores, strict=True) if score is not None]
        if not scored:
            raise InputError(f"no face was found in any of the {len(items)} frames of {path}")
        return Scores(
            title_of(path, split),
            np.array([score for score in scores if score is not None], np.float64),
            np.array([item.label == LIVE for item in scored]),
            [item.attack_type or "" for item in scored],
            [item.name for item in scored],
            dict(Counter(item.label for item, score in zip(items, scores, strict=True) if score is None)),
            any(item.simulated for item in scored),
        )

    def has_dev(self, path: Path) -> bool:
        """A model without a threshold of its own is never given one unasked."""
        return False
