import numpy as np
import onnxruntime
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fas_export import graphs
from fas_export.reshapes import remove_reshapes

STEPS = [
    lambda x, _: x.flatten(),
    lambda x, _: x[None],
    lambda x, _: x @ torch.linspace(-1, 1, 3 * x.shape[-1]).reshape(-1, 3) + torch.arange(3.0),
    lambda x, _: torch.nn.functional.layer_norm(x, x.shape[-1:]),
    lambda x, axis: x.transpose(axis, -1),
    lambda x, axis: x.unsqueeze(axis),
    lambda x, axis: x.softmax(axis),
    lambda x, axis: x * x.mean(axis, keepdim=True).sigmoid(),
    lambda x, axis: torch.cat([x, x.sigmoid()], axis),
    lambda x, axis: torch.cat([part * (n + 2) for n, part in enumerate(x.split(1, axis)[::-1])], -1),
]


class Chain(torch.nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.steps = steps

    def forward(self, x):
        for step, axis in self.steps:
            x = STEPS[step](x, int(axis) % x.dim())
        return x


@settings(max_examples=150, deadline=None)
@given(
    st.lists(st.integers(1, 3), min_size=1, max_size=4),
    st.lists(st.tuples(st.integers(0, len(STEPS) - 1), st.integers(0, 5)), min_size=1, max_size=5),
)
def test_any_graph_keeps_its_output(shape, steps):
    x = torch.from_numpy(np.random.default_rng(0).normal(size=shape).astype(np.float32))
    graph = graphs.trace(Chain(steps), {"x": x}, ["y"], 17)
    before, after = (
        onnxruntime.InferenceSession(each.SerializeToString()).run(None, {"x": x.numpy()})[0]
        for each in (graph, graphs.simplify(graph))
    )
    assert after.shape == before.shape
    np.testing.assert_allclose(after, before, atol=1e-3)


def test_a_batch_of_one_is_reshaped_only_on_its_way_in_and_out():
    layers = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Sigmoid(), torch.nn.Linear(8, 2))
    graph = remove_reshapes(graphs.trace(layers, {"x": torch.zeros(1, 5, 4)}, ["y"], 17)).graph
    operators = " ".join(node.op_type for node in graph.node)
    assert operators == "Reshape MatMul Add Sigmoid MatMul Add Reshape Identity"
