"""`fas train`: from labelled data to a run with thresholds."""

from contextlib import nullcontext
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from fas_sdk import metrics
from fas_sdk.errors import InputError
from fas_sdk.modalities import Modalities, parse_modalities, set_name
from fas_trainer.batches import Batches
from fas_trainer.datasets import CropSet, load_dataset, preprocessing_for
from fas_trainer.distillation import teacher_logits
from fas_trainer.hardware import join_processes
from fas_trainer.imitation import Imitation, require_narrowable
from fas_trainer.initial import InitialWeights
from fas_trainer.job import Figures, Job
from fas_trainer.loop import fit
from fas_trainer.models import LivenessModel, build_model
from fas_trainer.objective import Classification
from fas_trainer.recipe import Recipe
from fas_trainer.runs import CHECKPOINT, Run, claim_folder, load_run, save_run
from fas_trainer.scoring import predict, predict_logits
from fas_trainer.thresholds import fit_threshold, judged_rows

_WATCHED_ROWS = 1000  # dev rows scored after each epoch, unless they choose the epoch to keep


def train(
    data: str | Path,
    recipe: Recipe,
    out: str | Path,
    *,
    init: str | Path | None = None,
    teacher: str | Path | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Run | None:
    """Train into the folder `out`, resuming the unfinished run there if there is one.

    `init` is a run to start from, and `teacher` a run to imitate. Under `torchrun`, every process but
    the first returns `None`.
    """
    data, out = Path(data), Path(out)
    with join_processes(device) as process, claim_folder(out) if process.is_first else nullcontext():
        process.share(recipe.train.batch_size)
        progress = progress and process.is_first
        recipe = fit_to_data(recipe, data)
        initial = InitialWeights.open(Path(init)) if init else None
        teaching = load_run(teacher) if teacher else None
        wide = teaching if recipe.model.width else None
        if wide:
            require_narrowable(wide, recipe)
        torch.manual_seed(recipe.seed)
        has_weights = initial or wide or (out / CHECKPOINT).exists()
        model = build_model(recipe.model, recipe.modalities, not has_weights)
        if initial:
            initial.load_into(model, recipe)

        crops, dev = load_splits(data, recipe, model.target_modalities, progress)
        if not teaching:
            _require_both_classes(crops, recipe, "train")
        if recipe.thresholds.method != "fixed" or recipe.train.keep == "best":
            _require_both_classes(dev, recipe, "dev")
        if wide and len(crops):
            objective: Classification = Imitation(model, recipe, crops, wide, process, not initial)
        elif teaching:
            taught = teacher_logits(teaching, data, recipe, crops, process.device, progress)
            objective = Classification(model, recipe, crops, taught)
        else:
            objective = Classification(model, recipe, crops)
        if not len(objective.rows):
            raise InputError(f"{data} has no faces to train on")
        sources = {"init": _absolute(init), "teacher": _absolute(teacher)}
        identity = recipe.model_dump(exclude={"pretrain", "thresholds"}) | sources | {"data": crops.path.name}
        size, targets = recipe.train.batch_size, model.target_modalities
        batches = Batches(crops, objective.rows, recipe, size, process, target_modalities=targets)
        watch, keep_best = partial(_watch, model, recipe, dev), recipe.train.keep == "best"
        history = fit(Job(objective, batches, recipe.train, out, identity, watch, keep_best, progress))
        if not process.is_first:
            return None

        thresholds, rates = _calibrate(model, recipe, dev)
        provenance: dict[str, Any] = describe_origin(data, recipe, crops) | sources
        provenance["simulated"] &= (
            (dev.simulated or not len(dev))
            and (initial is None or initial.simulated)
            and (teaching is None or bool(teaching.provenance.get("simulated")))
        )
        report = vars(history) | {"dev_rates": rates, "no_face": crops.no_face}
        paths = {"train": str(crops.path), "dev": str(dev.path)}
        run = Run(model.cpu(), recipe, thresholds, provenance, paths, report)
        save_run(out, run)
        return run


def fit_to_data(recipe: Recipe, data: Path) -> Recipe:
    """Public sets come cropped and with 8-bit depth, which decides part of the preprocessing."""
    return recipe.model_copy(
        update={"preprocessing": preprocessing_for(data, recipe.preprocessing, recipe.protocol)}
    )


def load_splits(data: Path, recipe: Recipe, extra: Modalities, progress: bool) -> tuple[CropSet, CropSet]:
    """The train and dev crops. The test split is never read."""
    splits = load_dataset(
        data,
        recipe.preprocessing,
        parse_modalities(recipe.modalities + extra),
        protocol=recipe.protocol,
        seed=recipe.seed,
        splits=("train", "dev"),
        progress=progress,
    )
    return splits["train"], splits["dev"]


def describe_origin(data: Path, recipe: Recipe, crops: CropSet) -> dict[str, Any]:
    return {
        "data": _absolute(data),
        "protocol": recipe.protocol,
        "seed": recipe.seed,
        "simulated": crops.simulated,
        "training_faces": len(crops),
        "versions": {name: version(name) for name in ("fas-sdk", "torch", "timm")},
    }


def _absolute(path: str | Path | None) -> str | None:
    return str(Path(path).resolve()) if path else None


def _require_both_classes(crops: CropSet, recipe: Recipe, split: str) -> None:
    for name in recipe.modality_sets:
        labels = crops.labels[judged_rows(crops, recipe, name)]
        if 1 not in labels or 0 not in crops.labels:
            raise InputError(
                f"the {split} split needs live faces and attacks; it has {np.sum(crops.labels == 1)} and "
                f"{np.sum(crops.labels == 0)}. Frames without a face: {sum(crops.no_face.values())}"
            )
        if 0 not in labels:
            raise InputError(
                f"every attack in the {split} split has a face's shape, which depth alone cannot see. "
                "Add other attacks, or other modalities with --set modality_dropout.depth=0"
            )


def _watch(model: LivenessModel, recipe: Recipe, dev: CropSet) -> Figures:
    rows = judged_rows(dev, recipe, set_name(recipe.modalities))
    if recipe.train.keep != "best":
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:_WATCHED_ROWS])
    labels = dev.labels[rows]
    if len(set(labels)) < 2:
        return {}
    logits = predict_logits(model, dev, recipe.modalities, recipe.preprocessing.input_size, rows=rows)
    return {
        "eer": metrics.eer(logits.softmax(1)[:, 1].numpy(), labels).rate,
        "loss": functional.cross_entropy(logits, torch.from_numpy(labels).long()).item(),
    }


def _calibrate(model: LivenessModel, recipe: Recipe, dev: CropSet) -> tuple[dict[str, float], dict[str, Any]]:
    """Each set's threshold, and its dev error rates there, in float32 as on the device."""
    thresholds, rates = {}, {}
    for name in recipe.modality_sets:
        rows = judged_rows(dev, recipe, name)
        size, is_live = recipe.preprocessing.input_size, dev.labels[rows] == 1
        scores = predict(model, dev, recipe.modalities, size, recipe.present(name), rows)
        thresholds[name] = fit_threshold(scores, is_live, recipe, name)
        rates[name] = metrics.error_rates(scores, is_live, thresholds[name], dev.attack_types[rows]).to_dict()
    return thresholds, rates
