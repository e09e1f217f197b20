"""From a torch model to three float32 ONNX graphs with static shapes: trunk, tail and the tail's gradient."""

import io
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx

from fas_export.reshapes import remove_reshapes
from fas_sdk.runtimes.onnx_runtime import session_options
from fas_trainer.models import LivenessModel

aten = torch.ops.aten


class _Function(nn.Module):
    """A function of `model`, in the form that torch's exporter takes."""

    def __init__(self, model: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.function = function

    def forward(self, *arguments: Tensor) -> Any:
        return self.function(*arguments)


def tail_weights(model: LivenessModel) -> Tensor:
    """The weights that learn on the device, as one vector."""
    return torch.cat([model.get_parameter(name).detach().flatten() for name in model.tail_parameter_names()])


def head_parameter_count(model: LivenessModel) -> int:
    names = model.tail_parameter_names()
    head = names[-1].rpartition(".")[0]
    return sum(model.get_parameter(name).numel() for name in names if name.startswith(f"{head}."))


def tail_logits(model: LivenessModel, features: Tensor, weights: Tensor) -> Tensor:
    """`model.tail(features)`, with `weights` in place of its own."""
    shapes = {f"model.{name}": model.get_parameter(name).shape for name in model.tail_parameter_names()}
    pieces = weights.split([shape.numel() for shape in shapes.values()])
    replaced = {name: piece.reshape(shapes[name]) for name, piece in zip(shapes, pieces, strict=True)}
    return torch.func.functional_call(_Function(model, model.tail), replaced, (features,))


def tail_gradient(
    model: LivenessModel, features: Tensor, label: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """The cross-entropy against a one-hot `label`, and its gradient with respect to `weights`."""

    def cross_entropy(weights: Tensor) -> Tensor:
        return -(tail_logits(model, features, weights).log_softmax(1) * label).sum()

    gradient, loss = torch.func.grad_and_value(cross_entropy)(weights)
    return loss, gradient


def export_trunk(model: LivenessModel, inputs: Tensor, opset: int) -> onnx.ModelProto:
    """`inputs` is an example, with a batch of one."""
    return simplify(trace(_Function(model, model.trunk), {"inputs": inputs}, ["features"], opset))


def export_tail(model: LivenessModel, features: Tensor, opset: int) -> onnx.ModelProto:
    examples = {"features": features, "weights": tail_weights(model)}
    module = _flatten(lambda *arguments: tail_logits(model, *arguments), examples)
    return _store_in_half(simplify(trace(module, examples, ["logits"], opset)))


def export_gradient(model: LivenessModel, features: Tensor, opset: int) -> onnx.ModelProto:
    examples = {"features": features, "label": torch.eye(2)[:1], "weights": tail_weights(model)}
    module = _flatten(lambda *arguments: tail_gradient(model, *arguments), examples)
    return _store_in_half(simplify(trace(module, examples, ["loss", "gradient"], opset)))


def simplify(graph: onnx.ModelProto) -> onnx.ModelProto:
    """Fold constants, and drop idle nodes and reshapes."""
    return _fold(remove_reshapes(_fold(graph)))


def _fold(graph: onnx.ModelProto) -> onnx.ModelProto:
    """At this level ONNX Runtime keeps to standard operators."""
    options = session_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "graph.onnx"))
        onnxruntime.InferenceSession(
            graph.SerializeToString(),
            options,
            providers=["CPUExecutionProvider"],
            disabled_optimizers=["MatMulAddFusion"],  # its Gemm nodes hide linear layers from quantizers
        )
        simple = onnx.load(options.optimized_model_filepath)
    del simple.opset_import[:]
    simple.opset_import.extend(graph.opset_import)
    _share_left_factors(simple.graph)
    return simple


def _share_left_factors(graph: onnx.GraphProto) -> None:
    """Keep one copy of a constant that several products start with: each adapter has the same one."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    names: dict[tuple[object, ...], str] = {}
    for node in graph.node:
        if node.op_type == "MatMul" and (tensor := constants.get(node.input[0])) and tensor.raw_data:
            node.input[0] = names.setdefault((*tensor.dims, tensor.raw_data), tensor.name)
    for name in constants.keys() - {name for node in graph.node for name in node.input}:
        graph.initializer.remove(constants[name])


def trace(module: nn.Module, examples: dict[str, Tensor], outputs: list[str], opset: int) -> onnx.ModelProto:
    # The newer exporter starts at opset 18 and cannot lower these graphs to 17, which JetPack 6.0 needs.
    buffer = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            tuple(examples.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(examples),
            output_names=outputs,
            opset_version=opset,
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())


def _flatten(function: Callable[..., Any], examples: dict[str, Tensor]) -> nn.Module:
    """Record `function`, and any backward pass in it, as plain forward operators."""
    decompositions: dict[Any, Callable[..., Any]] = torch.export.default_decompositions().materialize()
    module = make_fx(function, decompositions)(*examples.values())
    for node in module.graph.nodes:
        if node.op == "call_function":
            node.target = _EXPORTABLE.get(node.target, node.target)
    module.graph.eliminate_dead_code()
    module.recompile()
    return module


def _softmax(values: Tensor, axis: int, _half_to_float: bool) -> Tensor:
    return values.softmax(axis)


def _log_softmax(values: Tensor, axis: int, _half_to_float: bool) -> Tensor:
    return values.log_softmax(axis)


def _layer_norm(
    values: Tensor, shape: list[int], scale: Tensor, bias: Tensor, epsilon: float
) -> tuple[Tensor, ...]:
    axes = list(range(-len(shape), 0))
    mean = values.mean(axes, keepdim=True)
    centred = values - mean
    inverse_deviation = ((centred * centred).mean(axes, keepdim=True) + epsilon).rsqrt()
    return nn.functional.layer_norm(values, shape, scale, bias, epsilon), mean, inverse_deviation


def _sum(values: Tensor, axes: list[int], keep_axes: bool = False) -> Tensor:
    return values.sum(axes or list(range(values.dim())), keep_axes)


def _slice_scatter(base: Tensor, part: Tensor, axis: int, start: int, end: int, step: int = 1) -> Tensor:
    if step != 1:
        raise NotImplementedError("the gradient of a strided slice does not export")
    pieces = aten.slice(base, axis, 0, start), part, aten.slice(base, axis, end, None)
    return torch.cat([piece for piece in pieces if piece.numel()], axis)


def _select_scatter(base: Tensor, part: Tensor, axis: int, index: int) -> Tensor:
    return _slice_scatter(base, part.unsqueeze(axis), axis, index, index + 1)


_EXPORTABLE: dict[Any, Callable[..., Any]] = {
    aten._softmax.default: _softmax,
    aten._log_softmax.default: _log_softmax,
    aten.native_layer_norm.default: _layer_norm,
    aten.sum.dim_IntList: _sum,
    aten.slice_scatter.default: _slice_scatter,
    aten.select_scatter.default: _select_scatter,
}


def _store_in_half(graph: onnx.ModelProto) -> onnx.ModelProto:
    """Halve the file: weights that float16 holds exactly are stored so, and widened once, at load."""
    for tensor in graph.graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.size >= 1024 and (values.astype(np.float16) == values).all():
            name, stored_name = tensor.name, f"{tensor.name}.half"
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), stored_name))
            graph.graph.node.insert(
                0, helper.make_node("Cast", [stored_name], [name], to=onnx.TensorProto.FLOAT)
            )
    return graph
