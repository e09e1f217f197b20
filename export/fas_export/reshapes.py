"""Take needless reshapes out of a graph with static shapes. In a small network they are half of the nodes."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

Shape = tuple[int, ...]

_VIEWS = {"Reshape", "Squeeze", "Unsqueeze", "Flatten"}
# Operators that count axes from the end, so that leading axes of length 1 make no difference to them.
_BROADCASTING = {"Add", "Sub", "Mul", "Div", "Erf", "Sigmoid", "MatMul"}
_ALONG_AN_AXIS = {"Concat": 0, "Split": 0, "Softmax": -1, "LayerNormalization": -1}  # and its default


def remove_reshapes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Drop the batch axis, and reshape a tensor only where an operator needs another shape."""
    graph = model.graph
    rewriter = _Rewriter(onnx.shape_inference.infer_shapes(model, data_prop=True).graph)
    for node in graph.node:
        rewriter.add(node)
    for output in graph.output:
        rewriter.name_output(output.name)
    used = {name for node in rewriter.nodes for name in node.input}
    constants = [tensor for tensor in (*graph.initializer, *rewriter.constants) if tensor.name in used]
    lean = helper.make_graph(rewriter.nodes, graph.name, graph.input, graph.output, constants)
    return helper.make_model(lean, ir_version=model.ir_version, opset_imports=model.opset_import)


class _Rewriter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._outputs = {value.name for value in graph.output}
        self._shapes: dict[str, Shape] = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
        for value in (*graph.input, *graph.value_info, *graph.output):
            self._shapes[value.name] = tuple(size.dim_value for size in value.type.tensor_type.shape.dim)
        # For each tensor, those that hold its elements in the same order, by their shape.
        self._forms: dict[str, dict[Shape, str]] = {}

    def add(self, old: onnx.NodeProto) -> None:
        if self._is_view(old):
            self._forms[old.output[0]] = self._forms_of(old.input[0])
            return
        node = onnx.NodeProto()
        node.CopyFrom(old)
        shapes = [self._shapes[name] if name else () for name in (*old.input, *old.output)]
        if _drop_leading_axes(node, shapes[0], shapes[len(old.input) :]):
            shapes = [_trimmed(shape) for shape in shapes]
        for index, name in enumerate(old.input):
            node.input[index] = name and self._in_shape(name, shapes[index])
        for index, name in enumerate(old.output):
            node.output[index] = f"{name}.made" if name in self._outputs else name
            self._forms[name] = {shapes[len(old.input) + index]: node.output[index]}
        self.nodes.append(node)

    def name_output(self, name: str) -> None:
        self.nodes.append(helper.make_node("Identity", [self._in_shape(name, self._shapes[name])], [name]))

    def _is_view(self, node: onnx.NodeProto) -> bool:
        if node.op_type == "Transpose":
            moved = [axis for axis in node.attribute[0].ints if self._shapes[node.input[0]][axis] > 1]
            return moved == sorted(moved)
        return node.op_type in _VIEWS

    def _forms_of(self, name: str) -> dict[Shape, str]:
        return self._forms.setdefault(name, {self._shapes[name]: name})

    def _in_shape(self, name: str, shape: Shape) -> str:
        forms = self._forms_of(name)
        if shape not in forms:
            source, new = next(iter(forms.values())), f"view{len(self.constants)}"
            self.constants.append(numpy_helper.from_array(np.array(shape, np.int64), f"{new}.shape"))
            self.nodes.append(helper.make_node("Reshape", [source, f"{new}.shape"], [new], new))
            forms[shape] = new
        return forms[shape]


def _drop_leading_axes(node: onnx.NodeProto, first: Shape, outputs: list[Shape]) -> bool:
    """Make `node` fit for `_trimmed` inputs, if it can be."""
    dropped = len(first) - len(_trimmed(first))
    if node.op_type == "Transpose":
        order = list(node.attribute[0].ints)
        if order[:dropped] != list(range(dropped)) or len(_trimmed(outputs[0])) != len(first) - dropped:
            return False
        node.attribute[0].ints[:] = [axis - dropped for axis in order[dropped:]]
    elif node.op_type in _ALONG_AN_AXIS:
        stated = next((each for each in node.attribute if each.name == "axis"), None)
        axis = (stated.i if stated else _ALONG_AN_AXIS[node.op_type]) % len(first)
        # The axis must outlast the trimming of every part that is joined or split.
        if len(first) - axis > 2 and (node.op_type == "Concat" or any(out[axis] == 1 for out in outputs)):
            return False
        if stated is None:
            stated = node.attribute.add(name="axis", type=onnx.AttributeProto.INT)
        stated.i = axis - len(first)
    else:
        return node.op_type in _BROADCASTING
    return True


def _trimmed(shape: Shape) -> Shape:
    while len(shape) > 2 and shape[0] == 1:
        shape = shape[1:]
    return shape
