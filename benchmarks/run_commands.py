"""Time whole commands, start-up included, at a usual size and at ten times that.

    python benchmarks/run_commands.py DATA

DATA holds the folders heads and portraits. It needs the export extra.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import click
import numpy as np

_FRAMES_A_LESSON, _SCORES_A_FRAME = 25, 10


def commands(data: Path, work: Path, frames: int) -> Iterator[tuple[str, int, list[object]]]:
    """Name, size and arguments. Each may use what those before it wrote."""
    simulate = ["simulate", "--heads", data / "heads", "--portraits", data / "portraits", "--out"]
    stills, lesson, scores = work / "stills", work / "lesson", work / "scores.csv"
    report = ["--report", work / "report.html"]
    yield "simulate", frames, [*simulate, stills, "--count", frames]
    yield "check", frames, ["check", stills]
    yield "check --detect", frames, ["check", stills, "--detect"]
    yield "evaluate", frames, ["evaluate", stills, "--split", "all", *report]
    write_score_file(scores, frames * _SCORES_A_FRAME)
    yield "evaluate a score file", frames * _SCORES_A_FRAME, ["evaluate", scores, "--threshold", 0.5, *report]
    yield "train", frames, ["train", stills, "--out", work / "run"]
    yield "export", frames, ["export", work / "run", "--profile", "cpu", "--out", work / "bundle"]
    measure([*simulate, lesson, "--count", frames // _FRAMES_A_LESSON, "--seed", 1])
    yield "learn", frames // _FRAMES_A_LESSON, ["learn", lesson, "--state-dir", work / "state"]


def write_score_file(path: Path, count: int) -> None:
    scores = np.random.default_rng(0).random(count)
    kinds = cycle(("live,", "attack,print", "attack,replay"))
    path.write_text("score,label,attack_type\n" + "".join(f"{score},{next(kinds)}\n" for score in scores))


def measure(arguments: list[object]) -> dict[str, float]:
    command = [sys.executable, "-m", "fas_sdk", *map(str, arguments)]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    # A batch that the gate refuses has cost as much as one that it takes.
    if os.waitstatus_to_exitcode(status) not in ((0, 1) if arguments[0] == "learn" else (0,)):
        raise click.ClickException(f"{command} failed")
    cpu_s = usage.ru_utime + usage.ru_stime
    return {"wall_s": time.perf_counter() - started, "cpu_s": cpu_s, "peak_mb": usage.ru_maxrss / 1024}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--frames", type=click.IntRange(500), default=1000, show_default=True, help="The usual size.")
@click.option("--json", "as_json", is_flag=True)
def main(data: Path, frames: int, as_json: bool) -> None:
    results = []
    for count in (frames, 10 * frames):
        with tempfile.TemporaryDirectory() as work:
            os.environ["FAS_CACHE_DIR"] = work
            for name, rows, arguments in commands(data, Path(work), count):
                results.append({"command": name, "rows": rows, **measure(arguments)})
    line = "{command:<22}{rows:>9,} rows {wall_s:>7.1f} s {cpu_s:>7.1f} s of CPU {peak_mb:>6.0f} MB"
    click.echo(json.dumps(results) if as_json else "\n".join(line.format(**row) for row in results))


if __name__ == "__main__":
    main()
