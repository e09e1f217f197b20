"""The supervised loss, with modality dropout and an optional teacher."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fas_trainer.batches import Batch
from fas_trainer.datasets import CropSet
from fas_trainer.models import LivenessModel
from fas_trainer.recipe import Recipe
from fas_trainer.thresholds import is_in_scope


class Classification(nn.Module):
    """Shows each sample as one modality set. Rows with neither a label nor a teacher's verdict are unused."""

    labels: Tensor
    label_weights: Tensor
    teacher_weights: Tensor
    teacher_targets: Tensor
    set_bounds: Tensor
    present: Tensor
    in_scope: Tensor

    def __init__(
        self, model: LivenessModel, recipe: Recipe, crops: CropSet, teacher_logits: Tensor | None = None
    ) -> None:
        super().__init__()
        self.model, self.settings = model, recipe.train
        labels = torch.from_numpy(crops.labels.astype(np.int64))
        if teacher_logits is None:
            teacher_logits = torch.full((len(crops), 2), torch.nan)
        is_labelled, is_taught = labels >= 0, teacher_logits.isfinite().all(1)
        teacher_share = is_taught * torch.where(is_labelled, self.settings.teacher_weight, 1.0)
        weights = _class_weights(labels) if self.settings.balance_classes else torch.ones(len(crops))
        self.rows = np.flatnonzero(is_labelled | is_taught)

        sets = recipe.modality_sets
        tables = {
            "labels": labels,
            "label_weights": weights * is_labelled * (1 - teacher_share),
            "teacher_weights": weights * teacher_share,
            "teacher_targets": (teacher_logits.nan_to_num() / self.settings.teacher_temperature).softmax(1),
            "set_bounds": torch.tensor(list(sets.values())).cumsum(0)[:-1],
            "present": torch.tensor([recipe.present(name) for name in sets]).float(),
            "in_scope": torch.from_numpy(np.stack([is_in_scope(crops, recipe, name) for name in sets])),
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        shown, labels = self.choose_sets(batch), self.labels[batch.rows].clamp(min=0)
        logits, extra = self.model.forward_training(self.as_sets(batch.inputs, shown), batch.targets, labels)
        return self.losses(batch.rows, shown, logits.float(), extra).mean()

    def choose_sets(self, batch: Batch) -> Tensor:
        """The index of the modality set that each sample is shown as."""
        return torch.bucketize(batch.chances[:, 0].contiguous(), self.set_bounds)

    def as_sets(self, inputs: Tensor, shown: Tensor) -> Tensor:
        return inputs * self.present[shown][:, :, None, None, None] if len(self.present) > 1 else inputs

    def losses(self, rows: Tensor, shown: Tensor, logits: Tensor, extra: Tensor | float = 0) -> Tensor:
        """Each sample's weighted loss. `extra` is added to its cross-entropy."""
        labels, temperature = self.labels[rows].clamp(min=0), self.settings.teacher_temperature
        from_labels = extra + functional.cross_entropy(
            logits, labels, reduction="none", label_smoothing=self.settings.label_smoothing
        )
        from_teacher = temperature**2 * functional.kl_div(
            (logits / temperature).log_softmax(1), self.teacher_targets[rows], reduction="none"
        ).sum(1)
        losses = self.label_weights[rows] * from_labels + self.teacher_weights[rows] * from_teacher
        return losses * self.in_scope[shown, rows]


def _class_weights(labels: Tensor) -> Tensor:
    """Live faces and attacks weigh the same in total. An unlabelled row weighs 1."""
    counts = torch.bincount(labels[labels >= 0], minlength=2)
    return torch.where(labels >= 0, (counts.sum() / 2 / counts.clamp(min=1))[labels.clamp(min=0)], 1.0)
