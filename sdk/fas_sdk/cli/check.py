"""`fas check`: judge stored frames, each on its own."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from fas_sdk.captures import Capture, read_captures
from fas_sdk.cli.options import json_option, print_json, with_engine_options
from fas_sdk.engine import LivenessEngine
from fas_sdk.errors import InputError
from fas_sdk.frame import parse_box
from fas_sdk.modalities import MODALITIES
from fas_sdk.parallel import map_in_threads
from fas_sdk.result import Result, Verdict

_file = click.Path(path_type=Path, dir_okay=False)


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path))
@click.option("--rgb", type=_file, help="The colour image of one frame.")
@click.option("--ir", type=_file, help="Its IR image.")
@click.option("--depth", type=_file, help="Its depth image.")
@click.option("--depth-unit-m", type=float, help="Metres for one step of --depth, such as 0.001.")
@click.option("--fx", type=float, help="Its focal length in pixels.")
@click.option("--box", metavar="X,Y,W,H", help="Its face, if the detector is not to find it.")
@click.option("--detect", is_flag=True, help="Find each face, and ignore the manifest's boxes.")
@with_engine_options
@json_option
def check(
    paths: tuple[Path, ...],
    depth_unit_m: float | None,
    fx: float | None,
    box: str | None,
    detect: bool,
    engine_options: dict[str, Any],
    as_json: bool,
    **images: Path | None,
) -> None:
    """Judge capture folders or photos (PATHS), or the images of one frame.

    One frame gives one verdict, and the exit code is 0 only if it is live. Several frames give a
    report, and the exit code says only that it is complete.
    """
    files = {name: path for name in MODALITIES if (path := images[name])}
    if bool(paths) == bool(files):
        raise click.UsageError("give a capture folder or photos, or one frame's --rgb, --ir and --depth")
    if paths and (depth_unit_m, fx, box) != (None, None, None):
        raise click.UsageError("--depth-unit-m, --fx and --box go with --rgb, --ir and --depth")
    captures = [capture for path in paths for capture in read_captures(path)]
    if files:
        face = None if box is None else parse_box(box.split(","))
        captures = [
            Capture(str(next(iter(files.values()))), files, box=face, depth_unit_m=depth_unit_m, fx=fx)
        ]

    rows, counts = [], Counter(dict.fromkeys(Verdict, 0))
    results = _judge_all(LivenessEngine(**engine_options), captures, detect)
    for capture, result in zip(captures, results, strict=True):
        counts[result.verdict] += 1
        if as_json:
            rows.append({"name": capture.name, "label": capture.label, **result.to_dict()})
        else:
            score = "  -  " if result.score is None else f"{result.score:.3f}"
            click.echo(f"{result.verdict.name:5}  {score}  {result.reason.value:16}  {capture.name}")
    if as_json:
        only = rows[0] if len(rows) == 1 else {}
        print_json({**only, "counts": {verdict.value: n for verdict, n in counts.items()}, "results": rows})
    elif len(captures) > 1:
        shares = (f"{n} {verdict} ({n / len(captures):.1%})" for verdict, n in counts.items())
        click.echo(f"{len(captures)} frames: {', '.join(shares)}")
    if len(captures) == 1 and not counts[Verdict.LIVE]:
        raise click.exceptions.Exit(1)


def _judge_all(engine: LivenessEngine, captures: list[Capture], detect: bool) -> Iterator[Result]:
    def judge(capture: Capture) -> Result:
        frame = capture.load()
        try:
            result = engine.check(frame, None if detect and frame.modalities != ("depth",) else capture.box)
        except InputError as error:
            hint = "" if set(engine.modalities) <= set(frame.modalities) else "; see --modalities"
            raise InputError(f"{capture.name}: {error}{hint}") from None
        return replace(result, face=None, from_replay=True)

    return map_in_threads(judge, captures)
