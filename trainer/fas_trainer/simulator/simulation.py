"""A seeded stream of scenes, and the capture folder that holds them."""

import multiprocessing
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from pydantic import Field, field_validator
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from fas_sdk import Frame
from fas_sdk.captures import CaptureWriter
from fas_sdk.errors import InputError
from fas_sdk.sample import ATTACK, LIVE
from fas_sdk.settings import Settings
from fas_trainer.simulator.heads import load_heads
from fas_trainer.simulator.portraits import load_portraits
from fas_trainer.simulator.scenes import ATTACK_TYPES, Scene
from fas_trainer.simulator.sensors import CAMERAS, HELD_OUT_CAMERAS

Row = tuple[Frame, dict[str, Any]]

_FPS = 30
#: A portrait belongs to the split at its position here, counting round.
_SPLITS = ("train",) * 8 + ("dev", "test")
#: Attacks that come nearest a face are drawn more often.
_ATTACK_WEIGHTS = {
    "flat_print": 0.4,
    "crumpled_print": 3,
    "dome_print": 3,
    "nose_on_print": 1.5,
    "glossy_print": 5,
    "paper_mask": 1.5,
    "half_sheet": 5,
    "cut_out": 2,
    "phone": 0.2,
    "tablet": 0.5,
    "rigid_mask": 1.8,
    "dummy_head": 2.5,
}


class Simulation(Settings):
    """What to render.

    Attributes:
        count: scenes. Each is a still, or a clip of `frames` frames.
        split: render only this split. Splits share no portrait, and "test" has cameras of its own.
        frame_size: (width, height). `None` renders a small window about each face, which is far quicker.
        cooperative: only people who face the camera at a kiosk's distance, in good light.
    """

    count: int = Field(default=1000, ge=1, le=10_000_000)
    seed: int = Field(default=0, ge=0)
    live_share: float = Field(default=0.45, ge=0, le=1)
    glasses_share: float = Field(default=0.28, ge=0, le=1)
    attack_types: tuple[str, ...] = Field(default=ATTACK_TYPES, min_length=1)
    split: Literal["train", "dev", "test"] | None = None
    frames: int = Field(default=1, ge=1, le=100_000)
    frame_size: tuple[int, int] | None = None
    cooperative: bool = False
    labelled: bool = True

    @field_validator("attack_types")
    @classmethod
    def _are_known(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := sorted(set(names) - set(ATTACK_TYPES)):
            raise ValueError(f"unknown: {', '.join(unknown)}; choose from {', '.join(ATTACK_TYPES)}")
        return names

    @field_validator("frame_size")
    @classmethod
    def _is_a_camera_size(cls, size: tuple[int, int] | None) -> tuple[int, int] | None:
        if size and not (min(size) >= 96 and max(size) <= 4096):
            raise ValueError("each side must be from 96 to 4096 px")
        return size


class Simulator:
    """Renders from a folder of head meshes and a folder of portraits."""

    def __init__(self, heads: Path, portraits: Path, detector: Path | None = None) -> None:
        self._heads = load_heads(heads)
        self._portraits = load_portraits(portraits, detector)

    def render(self, simulation: Simulation, index: int) -> Iterator[Row]:
        """One scene's frames, each with its manifest columns. Only the settings and `index` decide them."""
        rng = np.random.default_rng([simulation.seed, index])
        portrait = self._choose_portrait(rng, simulation.split)
        split = _SPLITS[portrait % len(_SPLITS)]
        cameras = HELD_OUT_CAMERAS if split == "test" else CAMERAS
        camera = str(rng.choice(list(cameras)))
        attack_type = None
        if rng.random() >= simulation.live_share:
            weights = np.array([_ATTACK_WEIGHTS.get(name, 1.0) for name in simulation.attack_types])
            attack_type = str(rng.choice(simulation.attack_types, p=weights / weights.sum()))
        scene = Scene(
            rng,
            self._heads,
            self._portraits[portrait],
            cameras[camera],
            attack_type,
            simulation.frame_size,
            simulation.cooperative,
            simulation.glasses_share,
        )
        columns: dict[str, Any] = {
            "subject": f"portrait-{portrait:04d}",
            "split": split,
            "clip": f"scene-{simulation.seed}-{index}",
            "simulated": 1,
            "camera": camera,
            "distance_m": round(scene.distance_m, 2),
            "skin_tone": scene.person.skin_tone,
            "glasses": int(scene.person.wears_glasses),
            "yaw_deg": round(scene.angles_deg[0]),
            "pitch_deg": round(scene.angles_deg[1]),
        }
        if simulation.labelled:
            columns |= {"label": ATTACK if attack_type else LIVE, "attack_type": attack_type}
        for number in range(simulation.frames):
            frame, box = scene.render(number / _FPS, rng)
            yield frame, {**columns, "box": box}

    def write(
        self, simulation: Simulation, folder: Path, workers: int = 1, jpeg_quality: int | None = None
    ) -> int:
        """Render into a capture folder, and return the number of frames. `workers` does not change them."""
        total = simulation.count * simulation.frames
        with CaptureWriter(folder, jpeg_quality=jpeg_quality) as writer:
            for frame, columns in tqdm(
                self._rows(simulation, workers), total=total, unit="frame", disable=None
            ):
                writer.add(frame, **columns)
        return writer.count

    def _rows(self, simulation: Simulation, workers: int) -> Iterator[Row]:
        # Starting workers takes seconds, and a worker holds a whole clip in memory.
        if workers == 1 or simulation.count < 500 or simulation.frames > 1:
            for index in range(simulation.count):
                yield from self.render(simulation, index)
            return
        with multiprocessing.get_context("spawn").Pool(workers, _start_worker, (self, simulation)) as pool:
            for rows in pool.imap(_render_in_worker, range(simulation.count), chunksize=16):
                yield from rows

    def _choose_portrait(self, rng: np.random.Generator, split: str | None) -> int:
        if split is None:
            return int(rng.integers(len(self._portraits)))
        choices = np.flatnonzero(np.resize(_SPLITS, len(self._portraits)) == split)
        if not len(choices):
            raise InputError(
                f"the {split} split needs {len(_SPLITS)} portraits; found {len(self._portraits)}"
            )
        return int(rng.choice(choices))


_job: tuple[Simulator, Simulation]


def _start_worker(simulator: Simulator, simulation: Simulation) -> None:
    global _job
    _job = simulator, simulation
    cv2.setNumThreads(1)
    threadpool_limits(1)  # or BLAS's threads spin on the other workers' cores


def _render_in_worker(index: int) -> list[Row]:
    simulator, simulation = _job
    return list(simulator.render(simulation, index))
