"""`fas train`."""

import shlex
from pathlib import Path

import click

from fas_sdk.cli.options import json_option, print_json
from fas_trainer import training
from fas_trainer.cli.recipe_options import describe_effort, device_option, out_option, path_type, with_recipe
from fas_trainer.recipe import Recipe
from fas_trainer.runs import Run


@click.command()
@click.argument("data", type=path_type)
@out_option
@with_recipe
@click.option("--init", type=path_type, help="Start from this `fas pretrain` or `fas train` run.")
@click.option("--teacher", type=path_type, help="Distil this run's model; with model.width, narrow it.")
@device_option
@json_option
def train(
    data: Path, out: Path, recipe: Recipe, init: Path | None, teacher: Path | None, device: str, as_json: bool
) -> None:
    """Train a model on DATA, and fit its thresholds on the dev split.

    DATA is a capture folder, a folder of live and attack photos or videos, or a public data set.
    """
    run = training.train(data, recipe, out, init=init, teacher=teacher, device=device, progress=True)
    if run is None:
        return
    if as_json:
        print_json({"run": out, "thresholds": run.thresholds, "provenance": run.provenance, **run.report})
    else:
        _print_report(run)
        click.echo(f"Next: fas export {shlex.quote(str(out))} --profile cpu --out BUNDLE")


def _print_report(run: Run) -> None:
    report = run.report
    click.echo(describe_effort(report))
    if report["kept_step"] != report["steps"]:
        click.echo(f"Kept step {report['kept_step']}, the best on the dev split.")
    if skipped := sum(report["no_face"].values()):
        click.echo(f"Left out {skipped} training frames that show no face.")
    click.echo(f"Thresholds: {run.threshold_method}.")
    if run.provenance["simulated"]:
        click.echo("The data is simulated, so these rates say nothing about real cameras.")
    click.echo(f"{'dev split':<14}{'threshold':>10}{'attacks accepted':>20}{'live rejected':>20}")
    for name, rates in report["dev_rates"].items():
        attacks, live = (
            "{errors} of {total}".format(**rates[key]) for key in ("attacks_accepted", "live_rejected")
        )
        click.echo(f"{name:<14}{rates['threshold']:>10.4f}{attacks:>20}{live:>20}")
