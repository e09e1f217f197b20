"""Time a frame's path, stage by stage and end to end, alone or interleaved with the peer.

    python benchmarks/run_latency.py [--peer] [--profile NAME] [--json]

It exits with 1 if the profile's budget of latency or memory is exceeded.
"""

import json
import platform
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from importlib.util import find_spec
from itertools import groupby, repeat
from pathlib import Path
from typing import Any
from unittest import mock

import click
import numpy as np

import fas_sdk
from fas_sdk import Frame, LivenessCamera, LivenessEngine, Policy
from fas_sdk.captures import CaptureWriter, read_captures
from fas_sdk.vision import front_end, quality
from fas_sdk.vision.crop import crop_face
from fas_sdk.vision.descriptors import compose
from fas_sdk.vision.tracker import Tracker
from latency_process import measure_process

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))
from support.staging import reframed, unregistered  # noqa: E402

STREAM, HD, CHECK, NETWORK = "stream", "stream, 1280x720 unregistered", "engine.check", "network alone"
PEER, LEAN_PEER, PEER_NETWORK = "peer", "peer on one thread", "peer's network alone"
PACED, PACED_PEER = "stream, at 30 fps", "peer, at 30 fps"
DESCRIPTORS, REFERENCE = "GRAY_HOG_PLGF, 128 px", "the same by scikit-image + SciPy"
#: Name: what is measured, what it is divided by, and the most that the ratio may be.
RATIOS = {
    "stream mean / peer mean": ((STREAM, "mean"), (PEER, "mean"), 0.5),
    "stream CPU / peer CPU, on one thread": ((STREAM, "cpu"), (LEAN_PEER, "cpu"), 1),
    "stream p99 / peer mean": ((STREAM, "p99"), (PEER, "mean"), 2),
    "engine.check / peer": ((CHECK, "mean"), (PEER, "mean"), 1),
    "1280x720 / 640x480": ((HD, "mean"), (STREAM, "mean"), 1.3),
    "descriptors / scikit-image + SciPy": ((DESCRIPTORS, "mean"), (REFERENCE, "mean"), 0.01),
}
_NO_LOCKOUT = Policy(tries=1_000_000, spoof_hold_s=0)


class Timings:
    """Wall and CPU time of each step of named runs."""

    def __init__(self) -> None:
        self.wall_ms: dict[str, list[float]] = defaultdict(list)
        self.cpu_ms: dict[str, list[float]] = defaultdict(list)

    def add(self, name: str, wall_s: float, cpu_s: float) -> None:
        self.wall_ms[name].append((time.perf_counter() - wall_s) * 1000)
        self.cpu_ms[name].append((time.process_time() - cpu_s) * 1000)

    def run(
        self, name: str, steps: Iterable[Any], scored: Callable[[Any], bool] = bool, pause_s: float = 0
    ) -> float:
        """Returns the share of steps whose value is `scored`. Pauses between steps are not counted."""
        time.sleep(0.05)  # lets the threads of the run before stop spinning
        flags = []
        cpu_s, wall_s = time.process_time(), time.perf_counter()
        for value in steps:
            self.add(name, wall_s, cpu_s)
            flags.append(scored(value))
            if pause_s:
                time.sleep(pause_s)
            cpu_s, wall_s = time.process_time(), time.perf_counter()
        return float(np.mean(flags))

    def wrap(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            cpu_s, wall_s = time.process_time(), time.perf_counter()
            value = function(*arguments)
            self.add(name, wall_s, cpu_s)
            return value

        return timed

    def summary(self) -> dict[str, dict[str, float]]:
        return {
            name: {"mean": np.mean(ms)}
            | dict(zip(("p50", "p95", "p99"), np.percentile(ms, (50, 95, 99)), strict=True))
            | {"cpu": np.mean(self.cpu_ms[name])}
            for name, ms in self.wall_ms.items()
        }


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--peer", is_flag=True, help="Also time the peer, and the descriptors by scikit-image.")
@click.option("--profile", default="auto", help="A firmware profile's name or TOML file.")
@click.option("--bundle", help="A bundle folder.  [default: the embedded one]")
@click.option("--clips", type=Path, help="A capture folder of registered clips.  [default: rendered now]")
@click.option("--shared", type=Path, default=ROOT.parent / "shared", help="Holds the peer and the meshes.")
@click.option("--seed", default=0, help="Chooses the faces that are rendered.")
@click.option("--rounds", type=click.IntRange(1), default=4, help="How often each clip is played.")
@click.option("--process/--no-process", default=True, help="Measure start-up, memory and idling.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def main(
    peer: bool,
    clips: Path | None,
    shared: Path,
    seed: int,
    rounds: int,
    process: bool,
    as_json: bool,
    **engine_options: Any,
) -> None:
    if peer and not (shared / "models").is_dir():
        raise click.UsageError(f"--peer needs the peer's models in {shared / 'models'}")
    engine = LivenessEngine(**engine_options)
    with tempfile.TemporaryDirectory() as scratch:
        clips = clips or _make_clips(Path(scratch) / "clips", shared, seed)
        report = _time_clips(engine, clips, rounds, shared / "models" if peer else None)
        report["process"] = measure_process(clips, engine_options) if process else {}
    times, budgets = report["end_to_end_ms"], engine.profile.budgets
    report["ratios"] = {
        name: {"value": times[top][statistic] / times[bottom][other], "at_most": limit}
        for name, ((top, statistic), (bottom, other), limit) in RATIOS.items()
        if bottom in times
    }
    report["budgets"] = {"stream p95, ms": {"value": times[STREAM]["p95"], "at_most": budgets.latency_ms}}
    if process:
        report["budgets"]["memory, MB"] = {
            "value": report["process"]["peak_mb"],
            "at_most": budgets.memory_mb,
        }
    click.echo(json.dumps(report) if as_json else "\n".join(_table(report)))
    sys.exit(any(line["value"] > line["at_most"] for line in report["budgets"].values()))


def _make_clips(folder: Path, shared: Path, seed: int) -> Path:
    """Moving faces that no model was trained on; without the simulator, the demo's live clip, enlarged."""
    if (data := shared / "data").is_dir() and find_spec("scipy"):
        command = [sys.executable, "-m", "fas_sdk", "simulate", "--out", str(folder), "--seed", str(seed)]
        command += ["--heads", str(data / "heads"), "--portraits", str(data / "portraits")]
        scenes = "--count 6 --frames 48 --size 640x480 --cooperative --live-share 1 --split test"
        subprocess.run(command + scenes.split(), check=True, stdout=subprocess.DEVNULL)
        return folder
    with CaptureWriter(folder) as writer:
        for capture in read_captures(Path(fas_sdk.__file__).parent / "assets" / "demo" / "live"):
            writer.add(reframed(capture.load(), (640, 480), zoom=2))
    return folder


def _time_clips(engine: LivenessEngine, clips: Path, rounds: int, peer_models: Path | None) -> dict[str, Any]:
    peers = {}
    if peer_models:
        from latency_peer import Peer

        peers = {PEER: Peer(peer_models, engine.profile.threads), LEAN_PEER: Peer(peer_models, 1)}
    timings, stages, scored = Timings(), Timings(), defaultdict(list)
    size, weights = engine.bundle.preprocessing.input_size, engine.learner.active.weights
    inputs = np.zeros((len(engine.bundle.modalities), 3, size, size), np.float32)
    for _, captures in groupby(read_captures(clips), lambda capture: capture.clip):
        frames = [reframed(capture.load(), (640, 480)) for capture in captures]
        # A D435's proportions: its colour lens is the longer one, 15 mm from the depth lens.
        large = [unregistered(frame, (1280, 720), 1.5, 1.07, 0.015) for frame in frames]
        for _ in range(rounds):
            for name, clip in ((STREAM, frames), (HD, large)):
                with LivenessCamera(clip, engine=engine, policy=_NO_LOCKOUT) as camera:
                    scored[name].append(timings.run(name, camera, _has_score))
            for name, rival in peers.items():
                scored[name].append(timings.run(name, (rival.score(frame.bgr) for frame in frames)))
            scored[CHECK].append(timings.run(CHECK, map(engine.check, frames), _has_score))
            timings.run(NETWORK, map(engine.network.score, repeat(inputs, 20), repeat(weights)))
            if peers:
                timings.run(PEER_NETWORK, map(peers[PEER].network, repeat(peers[PEER].network_input, 20)))
        _time_stages(stages, engine, frames)
        if peers:
            # A camera's pauses let the caches go cold.
            with LivenessCamera(frames, engine=engine, policy=_NO_LOCKOUT) as camera:
                timings.run(PACED, camera, pause_s=1 / 30)
            timings.run(PACED_PEER, (peers[PEER].score(frame.bgr) for frame in frames), pause_s=1 / 30)
            _time_descriptors(timings, engine, frames[0])
    return {
        "machine": _processor(),
        "profile": engine.profile.name,
        "frames": len(timings.wall_ms[STREAM]),
        "peer": peers[PEER].runtimes if peers else None,
        "end_to_end_ms": timings.summary(),
        "stages_ms": stages.summary(),
        "share_scored": {name: np.mean(shares) for name, shares in scored.items()},
    }


def _has_score(result: fas_sdk.Result) -> bool:
    return result.score is not None


def _time_stages(stages: Timings, engine: LivenessEngine, frames: list[Frame]) -> None:
    """In a pass of its own, so that the clocks do not add to the end-to-end figures."""
    steps = {
        "find or follow": (Tracker, "update"),
        "crop and register": (front_end, "crop_face"),
        "geometry": (front_end, "measure_geometry"),
        "quality": (quality, "measure_looks"),
        "descriptors": (front_end, "describe"),
        "to tensor": (front_end, "to_input"),
        "network": (engine.network, "score"),
    }
    with LivenessCamera(frames, engine=engine, policy=_NO_LOCKOUT) as camera, ExitStack() as patches:
        for name, (owner, step) in steps.items():
            patches.enter_context(mock.patch.object(owner, step, stages.wrap(name, getattr(owner, step))))
        stages.run("all, with the decision", camera)


def _time_descriptors(timings: Timings, engine: LivenessEngine, frame: Frame) -> None:
    from support.descriptors import reference_hog, reference_plgf

    gray = crop_face(frame, engine.finder.locate(frame), 128).ir
    ours, theirs = compose(gray, "gray_hog_plgf"), np.stack([gray, reference_hog(gray), reference_plgf(gray)])
    assert np.abs(ours.astype(int) - theirs).max() <= 1
    timings.run(DESCRIPTORS, (compose(gray, "gray_hog_plgf").size for _ in range(100)))
    timings.run(REFERENCE, ((reference_hog(gray), reference_plgf(gray)) for _ in range(5)))


def _processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{len(names)} x {names[0]}" if names else platform.machine()


def _table(report: dict[str, Any]) -> Iterator[str]:
    yield f"{report['machine']}; profile {report['profile']}; {report['frames']} frames of 640x480"
    yield from (f"The peer's {part}: {runtime}" for part, runtime in (report["peer"] or {}).items())
    for title, rows in (("End to end, ms", report["end_to_end_ms"]), ("Stages, ms", report["stages_ms"])):
        yield f"\n{title:38}" + "".join(f"{name:>9}" for name in rows[next(iter(rows))])
        for name, row in rows.items():
            share = report["share_scored"].get(name)
            note = "" if share is None else f"   {share:.1%} scored"
            yield f"{name:38}" + "".join(f"{value:9.3f}" for value in row.values()) + note
    yield ""
    yield from (f"{name:38}{value:9.3f}" for name, value in report["process"].items())
    for name, line in (report["ratios"] | report["budgets"]).items():
        verdict = "met" if line["value"] <= line["at_most"] else "MISSED"
        yield f"{name:38}{line['value']:9.3f}   at most {line['at_most']:g}: {verdict}"


if __name__ == "__main__":
    main()
