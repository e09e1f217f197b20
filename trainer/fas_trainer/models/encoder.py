"""The first blocks of a timm Vision Transformer, over the patches of any number of modalities."""

from typing import Any

import timm
import torch
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from fas_sdk.errors import InputError
from fas_trainer.models.config import ModelConfig

_SHORT_SEQUENCE = 256


def to_patches(images: Tensor, patch_size: int) -> Tensor:
    """(B, K, 3, S, S) to (B, K, patches, 3 * patch_size²), row by row."""
    batch, count, channels, size, _ = images.shape
    grid = size // patch_size
    tiles = images.reshape(batch * count, channels, grid, patch_size, grid, patch_size)
    return tiles.permute(0, 2, 4, 1, 3, 5).reshape(batch, count, grid * grid, -1)


def from_patches(patches: Tensor, patch_size: int) -> Tensor:
    """The inverse of `to_patches`."""
    batch, count, area, _ = patches.shape
    grid = round(area**0.5)
    tiles = patches.reshape(batch * count, grid, grid, 3, patch_size, patch_size)
    return tiles.permute(0, 3, 1, 4, 2, 5).reshape(batch, count, 3, grid * patch_size, grid * patch_size)


def attend(attention: Any, tokens: Tensor) -> Tensor:
    """timm's `attention(tokens)`. Over few tokens on a CPU, plain products outrun its fused kernel."""
    batch, length, width = tokens.shape
    if length > _SHORT_SEQUENCE or tokens.device.type != "cpu":
        return attention(tokens)
    projected = attention.qkv(tokens).reshape(batch, length, 3 * attention.num_heads, -1)
    query, key, value = projected.transpose(1, 2).split(attention.num_heads, dim=1)
    shares = torch.softmax((query * attention.scale) @ key.transpose(2, 3), dim=-1)
    return attention.proj((shares @ value).transpose(1, 2).reshape(batch, length, width))


def run_blocks(blocks: Any, tokens: Tensor) -> Tensor:
    """Pass tokens (B, N, width) through timm blocks."""
    for block in blocks:
        tokens = tokens + attend(block.attn, block.norm1(tokens))
        tokens = tokens + block.mlp(block.norm2(tokens))
    return tokens


class Encoder(nn.Module):
    """Modalities share one patch projection and one position table. Weights keep their timm names."""

    def __init__(self, config: ModelConfig, pretrained: bool) -> None:
        super().__init__()
        vit = _create_backbone(config, pretrained and config.pretrained)
        self.width: int = vit.embed_dim
        self.patch_size = config.patch_size
        self.patch_embed = vit.patch_embed
        self.cls_token: nn.Parameter = vit.cls_token
        self.pos_embed: nn.Parameter = vit.pos_embed
        self.blocks = vit.blocks[: config.blocks]
        self.norm = vit.norm

    def embed(self, patches: Tensor, places: Tensor | None = None) -> Tensor:
        """Patches (B, K, P, pixels) to tokens (B, K, P, width). `places` (B, K, P) indexes a partial grid."""
        projection = self.patch_embed.proj
        tokens = functional.linear(patches, projection.weight.flatten(1), projection.bias)
        positions = (
            self.pos_embed[0, 1:] if places is None else functional.embedding(places, self.pos_embed[0, 1:])
        )
        return tokens + positions.to(tokens.dtype)

    def prepend_class_token(self, tokens: Tensor) -> Tensor:
        class_token = (self.cls_token + self.pos_embed[:, :1]).to(tokens.dtype)
        return torch.cat([class_token.expand(tokens.shape[0], -1, -1), tokens], dim=1)

    def forward(self, tokens: Tensor) -> Tensor:
        """Encode tokens (B, N, width) without adapters. The class token comes first in the result."""
        return self.norm(run_blocks(self.blocks, self.prepend_class_token(tokens)))


def _create_backbone(config: ModelConfig, pretrained: bool) -> Any:
    name = config.backbone
    unusable = InputError(
        f"model.backbone must name a plain timm ViT, such as {ModelConfig().backbone}; got {name}"
    )
    if not timm.is_model(name) or timm.models.model_entrypoint(name).__module__ != Block.__module__:
        raise unusable
    if config.width and pretrained:
        raise InputError(
            f"the weights of {name} do not fit model.width={config.width}. "
            "Narrow a trained run with --teacher, or set model.pretrained=false"
        )
    shape: dict[str, Any] = {"img_size": config.input_size, "patch_size": config.patch_size}
    try:
        vit: Any = timm.create_model(name, pretrained, num_classes=0, embed_dim=config.width, **shape)
    except AssertionError as error:
        raise InputError(f"{name} cannot be built with model.width={config.width}: {error}") from error
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"cannot load the weights of {name}, which download from Hugging Face on first use: {error}"
        ) from error
    if not _is_plain(vit, config.grid):
        raise unusable
    if config.blocks > len(vit.blocks):
        raise InputError(f"model.blocks is {config.blocks}, but {name} has {len(vit.blocks)}")
    return vit


def _is_plain(vit: Any, grid: int) -> bool:
    """Whether `vit` has none of the additions that `Encoder` and the one-query attention would skip."""
    if (type(vit), type(block := vit.blocks[0])) != (VisionTransformer, Block):
        return False
    additions = (vit.norm_pre, vit.fc_norm, block.ls1, block.attn.q_norm, getattr(block.attn, "norm", None))
    return (
        all(module is None or isinstance(module, nn.Identity) for module in additions)
        and vit.cls_token is not None
        and vit.pos_embed.shape[1] == 1 + grid * grid
        and block.attn.qkv.bias is not None
    )
