import numpy as np
import pytest
import torch

from fas_sdk import FasError
from fas_trainer.datasets import load_dataset
from fas_trainer.models import build_model
from fas_trainer.narrowing import narrow
from fas_trainer.runs import load_run
from fas_trainer.scoring import predict
from fas_trainer.thresholds import judged_rows
from fas_trainer.training import train
from support.training import SIDE, tiny_recipe

NARROW = ("model.width=32", "model.adapter_width=4", "model.finetune_blocks=2", "train.learning_rate=0.001")


@pytest.mark.parametrize(
    "adapter", ["ama", "multimodal_conv", "multimodal_conv_huge", "conv", "vanilla", "none"]
)
def test_narrowing_to_the_same_widths_changes_no_output(adapter):
    torch.manual_seed(0)
    recipe = tiny_recipe(f"model.adapter={adapter}", "model.blocks=3")
    wide, copy = (build_model(recipe.model, recipe.modalities).eval().requires_grad_(False) for _ in range(2))
    for parameter in wide.parameters():
        parameter += 0.05 * torch.randn_like(parameter)
    examples, others = torch.randn(2, 40, 3, 3, SIDE, SIDE)
    narrow(wide, copy, examples)
    torch.testing.assert_close(copy(others), wide(others), atol=1e-3, rtol=0)


def test_half_the_width_learns_the_teachers_verdicts_without_labels(
    faces, unlabelled_faces, trained, tmp_path
):
    recipe = tiny_recipe(*NARROW, "thresholds.method=fixed", "train.steps=60")
    train(unlabelled_faces, recipe, tmp_path, teacher=trained)
    student, teacher = load_run(tmp_path), load_run(trained)
    sizes = [sum(weights.numel() for weights in run.model.parameters()) for run in (student, teacher)]
    assert sizes[0] < sizes[1] / 2
    crops = load_dataset(faces, student.preprocessing, student.modalities)["test"]
    for name in student.thresholds:
        rows = judged_rows(crops, recipe, name)
        scores = predict(student.model, crops, student.modalities, SIDE, recipe.present(name), rows)
        assert np.array_equal(scores > 0.5, crops.labels[rows] == 1)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.width=128", "more than the teacher's 64"),
        ("model.width=31", "cannot be built with model.width=31"),
        ("model.adapter_width=9", "more than the teacher's 8"),
        ("model.blocks=3", "model.blocks must be 2"),
        ("preprocessing.ir=raw", "preprocessing.ir must be gray_hog_plgf"),
    ],
)
def test_a_shape_that_the_teacher_cannot_be_narrowed_to_is_refused(
    faces, trained, tmp_path, setting, message
):
    with pytest.raises(FasError, match=message):
        train(faces, tiny_recipe(*NARROW, setting), tmp_path, teacher=trained)


def test_imagenet_weights_fit_no_other_width(faces, tmp_path):
    with pytest.raises(FasError, match="--teacher"):
        train(faces, tiny_recipe("model.width=32", "model.pretrained=true"), tmp_path)
