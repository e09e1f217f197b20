"""The shape of a network."""

from typing import Literal

from pydantic import Field, model_validator

from fas_sdk.settings import Settings
from fas_trainer.models.cmpad import CmpadConfig

AdapterKind = Literal["ama", "multimodal_conv", "multimodal_conv_huge", "conv", "vanilla", "none"]


class ModelConfig(Settings):
    """The defaults are a ViT-Tiny cut to three blocks, with narrow adaptive multimodal adapters."""

    backbone: str = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"  # a timm name
    pretrained: bool = True  # false starts the backbone from random weights, and downloads nothing
    input_size: int = Field(default=64, ge=8, le=512)
    patch_size: int = Field(default=16, ge=2)  # another size than the backbone's resamples its projection
    blocks: int = Field(default=3, ge=2)  # how many of the backbone's first blocks are kept
    width: int | None = Field(default=None, ge=4, le=4096)  # of a token, in place of the backbone's
    adapter: AdapterKind = "ama"
    adapter_width: int = Field(default=32, ge=1, le=1024)
    adapter_position: Literal["both", "attention", "mlp"] = "both"
    adapter_dropout: float = Field(default=0.1, ge=0, lt=1)
    finetune_blocks: int = Field(
        default=0, ge=0
    )  # how many last blocks train; all of them is the whole encoder
    cmpad: CmpadConfig | None = None  # CM-PAD's convolutional backbone, in place of the ViT

    @property
    def grid(self) -> int:
        """Patches along one side of an input."""
        return self.input_size // self.patch_size

    @model_validator(mode="after")
    def _check_sizes(self) -> "ModelConfig":
        if self.input_size % self.patch_size:
            raise ValueError(f"input_size {self.input_size} is no multiple of patch_size {self.patch_size}")
        if self.grid > 32:
            raise ValueError(f"input_size / patch_size may be at most 32; got {self.grid}")
        if self.finetune_blocks > self.blocks:
            raise ValueError(f"finetune_blocks is {self.finetune_blocks}, but there are {self.blocks} blocks")
        return self
