"""Train a narrowed network to do what the wide one does, on the very same augmented inputs."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fas_sdk.errors import InputError
from fas_trainer.batches import Batch
from fas_trainer.datasets import CropSet
from fas_trainer.hardware import Process
from fas_trainer.models import LivenessModel
from fas_trainer.models.vit import AdaptedViT
from fas_trainer.narrowing import layer_inputs, narrow, standardised
from fas_trainer.objective import Classification
from fas_trainer.recipe import Recipe
from fas_trainer.runs import Run
from fas_trainer.scoring import predict_logits, read_inputs
from fas_trainer.thresholds import judged_rows

_EXAMPLES = 128  # faces that the start is fitted on, each as every modality set
_HARD_SHARE, _HARD_REPEATS = 0.2, 3
_RIDGE = 0.01
_MAY_DIFFER = {"width", "adapter_width", "adapter_dropout", "finetune_blocks", "pretrained"}


class Imitation(Classification):
    """Adds to the labels' loss the distance to the teacher's log-odds, and to its tokens at each block.

    With `from_teacher`, `model` first takes the teacher's weights, narrowed.
    """

    def __init__(
        self,
        model: LivenessModel,
        recipe: Recipe,
        crops: CropSet,
        teacher: Run,
        process: Process,
        from_teacher: bool,
    ) -> None:
        super().__init__(model, recipe, crops)
        wide = teacher.model.requires_grad_(False)
        assert isinstance(model, AdaptedViT) and isinstance(wide, AdaptedViT)
        self._networks = wide, model  # in a tuple, so that checkpoints leave the teacher out
        rows = np.random.default_rng(0).permutation(len(crops))[:_EXAMPLES]
        faces = read_inputs(crops, rows, recipe.modalities, recipe.preprocessing.input_size)
        examples = torch.cat([faces * present[:, None, None, None] for present in self.present])
        if from_teacher:
            narrow(wide, model.eval(), examples)
        with torch.no_grad():
            pairs = zip(_tokens(model, examples)[1], _tokens(wide, examples)[1], strict=True)
            self.widenings = nn.ModuleList(_fit_widening(*pair) for pair in pairs)
        with process.autocast(recipe.train.precision):
            hard = _hardest_rows(wide.to(process.device), recipe, crops)
        self.rows = np.concatenate([np.arange(len(crops)), *[hard] * _HARD_REPEATS])

    def forward(self, batch: Batch) -> Tensor:
        wide, thin = self._networks
        shown = self.choose_sets(batch)
        inputs = self.as_sets(batch.inputs, shown)
        with torch.no_grad():
            wanted_logits, wanted_tokens = _tokens(wide, inputs)
        logits, tokens = _tokens(thin, inputs)
        from_teacher = functional.smooth_l1_loss(logits.diff(), wanted_logits.diff()) + sum(
            functional.mse_loss(widen(found), wanted)
            for widen, found, wanted in zip(self.widenings, tokens, wanted_tokens, strict=True)
        )
        share = self.settings.teacher_weight
        return share * from_teacher + (1 - share) * self.losses(batch.rows, shown, logits).mean()


def require_narrowable(teacher: Run, recipe: Recipe) -> None:
    """Raise unless the recipe describes the teacher with smaller widths."""
    wide = teacher.model
    if not isinstance(wide, AdaptedViT):
        raise InputError("model.width narrows a ViT, and the teacher is another kind of network")
    theirs, ours = (_fixed_settings(each) for each in (teacher.recipe, recipe))
    for key, value in ours.items():
        if theirs[key] != value:
            raise InputError(f"to narrow the teacher, {key} must be {theirs[key]} like its own; got {value}")
    for key, most in (("width", wide.encoder.width), ("adapter_width", teacher.recipe.model.adapter_width)):
        if (value := getattr(recipe.model, key)) > most:
            raise InputError(f"model.{key} is {value}, which is more than the teacher's {most}")


def _fixed_settings(recipe: Recipe) -> dict[str, object]:
    return (
        {"modalities": ",".join(recipe.modalities)}
        | {f"preprocessing.{key}": value for key, value in recipe.preprocessing}
        | {f"model.{key}": value for key, value in recipe.model if key not in _MAY_DIFFER}
    )


def _tokens(model: AdaptedViT, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The logits, and the standardised tokens that leave each block."""
    norms = [*(block.norm1 for block in model.encoder.blocks[1:]), model.encoder.norm]
    logits, seen = layer_inputs(model, inputs, norms)
    return logits.float(), [standardised(seen[norm]) for norm in norms]


def _fit_widening(thin: Tensor, wide: Tensor) -> nn.Linear:
    """The linear map that comes nearest to turning the narrow tokens into the wide ones."""
    layer = nn.Linear(thin.shape[1], wide.shape[1], bias=False)
    moments = thin.T @ thin + _RIDGE * len(thin) * torch.eye(thin.shape[1])
    layer.weight.copy_(torch.linalg.solve(moments, thin.T @ wide).T)
    return layer


def _hardest_rows(teacher: LivenessModel, recipe: Recipe, crops: CropSet) -> np.ndarray:
    """The labelled rows that the teacher is least right about, in any modality set."""
    margins, size = np.full(len(crops), np.inf), recipe.preprocessing.input_size
    for name in recipe.modality_sets:
        rows = judged_rows(crops, recipe, name)
        odds = predict_logits(teacher, crops, recipe.modalities, size, recipe.present(name), rows).diff()
        margins[rows] = np.minimum(margins[rows], odds[:, 0].numpy() * (2 * crops.labels[rows] - 1))
    return np.argsort(margins, kind="stable")[: int(_HARD_SHARE * np.isfinite(margins).sum())]
