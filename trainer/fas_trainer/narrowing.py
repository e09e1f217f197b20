"""Start a narrow network from a wide one, by keeping the directions and units that it uses most."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from fas_trainer.models.vit import AdaptedViT


@torch.no_grad()
def narrow(wide: AdaptedViT, thin: AdaptedViT, examples: Tensor) -> None:
    """Set the weights of `thin`. Only its widths differ from `wide`'s. `examples` are typical inputs."""
    layers = [layer for layer in wide.modules() if isinstance(layer, nn.Linear | nn.LayerNorm)]
    _, seen = layer_inputs(wide, examples, layers)
    norms = [module for module in seen if isinstance(module, nn.LayerNorm)]
    basis = _principal_basis([standardised(seen[norm]) for norm in norms], thin.encoder.width)
    copier = _Copier(seen, basis)

    source, target = wide.encoder, thin.encoder
    copier.write(source.patch_embed.proj, target.patch_embed.proj)
    target.cls_token.copy_(source.cls_token @ basis)
    target.pos_embed.copy_(source.pos_embed @ basis)
    for index, (old, new) in enumerate(zip(source.blocks, target.blocks, strict=True)):
        copier.attention(old.norm1, old.attn, new.attn)
        units = copier.busiest(old.mlp.fc2, new.mlp.fc2.in_features)
        copier.read(old.norm2, old.mlp.fc1, new.mlp.fc1, units)
        copier.write(old.mlp.fc2, new.mlp.fc2, units)
        for name, norm in ((f"attention{index}", old.norm1), (f"mlp{index}", old.norm2)):
            if name in thin.adapters:
                copier.adapter(norm, wide.adapters[name], thin.adapters[name])
    copier.read(source.norm, wide.head, thin.head, torch.arange(2))


class _Copier:
    """The narrow token is the wide one times `basis`. Its norms keep their initial scale and shift."""

    def __init__(self, seen: dict[nn.Module, Tensor], basis: Tensor) -> None:
        self._seen, self._basis = seen, basis

    def read(self, norm: Any, old: Any, new: Any, units: Tensor) -> None:
        """Copy some outputs of a layer that reads the token through `norm`."""
        kept = (standardised(self._seen[norm]) @ self._basis).square().mean().sqrt()
        new.weight.copy_((old.weight * norm.weight)[units] @ self._basis * kept)
        new.bias.copy_((old.bias + old.weight @ norm.bias)[units])

    def write(self, old: Any, new: Any, units: Tensor | None = None) -> None:
        """Copy a layer that adds to the token. The inputs that are left out add their mean."""
        weight, bias = old.weight.flatten(1), old.bias
        if units is not None:
            bias = bias + weight @ self._seen[old].mean(0).index_fill(0, units, 0)
        new.weight.copy_(
            (self._basis.T @ (weight if units is None else weight[:, units])).view_as(new.weight)
        )
        new.bias.copy_(bias @ self._basis)

    def busiest(self, layer: Any, count: int, groups: int = 1) -> Tensor:
        """The inputs of `layer` that move its output most."""
        return _largest(self._seen[layer].std(0) * layer.weight.norm(dim=0), count, groups)

    def attention(self, norm: Any, old: Any, new: Any) -> None:
        wide, thin, heads = old.proj.in_features, new.proj.in_features, old.num_heads
        queries, keys, _ = old.qkv(norm(self._seen[norm])).chunk(3, dim=1)
        matched = _largest(queries.square().mean(0) * keys.var(0), thin, heads)
        values = self.busiest(old.proj, thin, heads)
        self.read(norm, old.qkv, new.qkv, torch.cat([matched, wide + matched, 2 * wide + values]))
        for part in (new.qkv.weight, new.qkv.bias):
            part[:thin] *= old.scale / new.scale
        self.write(old.proj, new.proj, values)

    def adapter(self, norm: Any, old: Any, new: Any) -> None:
        wide, thin = old.down.out_features, new.down.out_features
        before = _largest(old.down(norm(self._seen[norm])).relu().std(0), thin)
        after = self.busiest(old.up, thin) if old.conv is not None else before
        self.read(norm, old.down, new.down, before)
        self.write(old.up, new.up, after)
        if old.conv is not None and new.conv is not None:
            kernel = old.conv.weight.unflatten(1, (-1, wide))[..., before].flatten(1)
            new.conv.weight.copy_(kernel.unflatten(0, (-1, wide))[:, after].flatten(0, 1))
        if old.gate is not None and new.gate is not None:
            new.gate.weight.copy_(old.gate.weight.unflatten(1, (-1, wide))[..., before].flatten(1))


def layer_inputs(
    model: nn.Module, inputs: Tensor, layers: list[Any]
) -> tuple[Tensor, dict[nn.Module, Tensor]]:
    """The model's output, and what each of `layers` is given on the way, one token a row."""
    seen: dict[nn.Module, Tensor] = {}

    def keep(layer: nn.Module, given: tuple[Tensor, ...]) -> None:
        seen[layer] = given[0].flatten(0, -2)

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(keep))
        return model(inputs), seen


def _principal_basis(token_sets: list[Tensor], width: int) -> Tensor:
    """(wide, width): the main directions of the tokens, turned so that narrow tokens have a mean of 0."""
    moments = torch.stack([tokens.T @ tokens / len(tokens) for tokens in token_sets]).sum(0)
    directions = torch.linalg.eigh(moments).eigenvectors[:, 1 - width :]
    turn = torch.linalg.qr(torch.cat([torch.ones(width, 1), torch.randn(width, width - 1)], dim=1)).Q
    return directions @ turn[:, 1:].T


def standardised(tokens: Tensor) -> Tensor:
    return functional.layer_norm(tokens, tokens.shape[-1:], eps=1e-6)


def _largest(values: Tensor, count: int, groups: int = 1) -> Tensor:
    """The indices of `count` values: the largest of each of `groups` equal runs."""
    runs = values.reshape(groups, -1)
    return (runs.topk(count // groups).indices + runs.shape[1] * torch.arange(groups)[:, None]).flatten()
