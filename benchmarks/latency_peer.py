"""The peer: YuNet on every frame, then MiniFASNetV2, each on the fastest runtime of this machine."""

import math
import os
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnx

import fas_sdk  # noqa: F401  (switches the runtimes' telemetry off)

Model = Callable[[np.ndarray], list[np.ndarray]]

_DETECTOR_INPUT = (1, 3, 256, 320)
_NETWORK_INPUT = (1, 3, 80, 80)
_STRIDES = (8, 16, 32)


class Peer:
    """`threads` is the most that it may use."""

    def __init__(self, models: Path, threads: int) -> None:
        detectors = [models / "face_detection_yunet_2023mar.onnx", models / "yunet.onnx"]
        detector_name, self._detector = _fastest(detectors, _DETECTOR_INPUT, threads)
        network_name, self.network = _fastest([models / "peer-minifasnet-v2.onnx"], _NETWORK_INPUT, threads)
        self.runtimes = {"detector": detector_name, "network": network_name}
        self.network_input = np.zeros(_NETWORK_INPUT, np.float32)
        self._picture = np.zeros(_DETECTOR_INPUT, np.float32)

    def score(self, bgr: np.ndarray) -> float | None:
        """The probability of live, or `None` without a face."""
        height, width = bgr.shape[:2]
        scale = min(320 / width, 256 / height)
        small = cv2.resize(bgr, None, fx=scale, fy=scale)
        for channel, plane in enumerate(cv2.split(small)):
            self._picture[0, channel, : len(small), : small.shape[1]] = plane
        if (face := _best_face(self._detector(self._picture))) is None:
            return None
        x, y, side = (value / scale for value in face)
        side = int(min(side * 2.7, width, height))
        left, top = (
            int(min(max(x - side / 2, 0), width - side)),
            int(min(max(y - side / 2, 0), height - side)),
        )
        crop = cv2.resize(bgr[top : top + side, left : left + side], (80, 80))
        self.network_input[0] = crop.transpose(2, 0, 1)
        odds = np.exp(self.network(self.network_input)[0][0])
        return float(odds[1] / odds.sum())


def _best_face(outputs: list[np.ndarray]) -> tuple[float, float, float] | None:
    """Its centre and longer side. Taking only the best face spares the peer any suppression."""
    scores = [(outputs[level] * outputs[3 + level]).ravel() for level in range(3)]
    cells = [int(score.argmax()) for score in scores]
    level = max(range(3), key=lambda level: scores[level][cells[level]])
    if scores[level][cells[level]] < 0.25:
        return None
    stride = _STRIDES[level]
    row, column = divmod(cells[level], _DETECTOR_INPUT[3] // stride)
    dx, dy, log_w, log_h = outputs[6 + level][0, cells[level]].tolist()
    return (column + dx) * stride, (row + dy) * stride, math.exp(max(log_w, log_h)) * stride


def _fastest(files: list[Path], shape: tuple[int, ...], threads: int) -> tuple[str, Model]:
    inputs = np.random.default_rng(0).uniform(0, 255, shape).astype(np.float32)

    counts = {1, min(threads, os.cpu_count() or 1)}
    models = dict(each for file in files for n in counts for each in _runtimes(file, shape, n))
    best_s = dict.fromkeys(models, math.inf)
    for _ in range(8):  # in turns, so that a busy moment cannot cost the peer its best runtime
        for name, model in models.items():
            time.sleep(0.05)  # lets the threads of the one before stop spinning
            best_s[name] = min(best_s[name], *timeit.repeat(partial(model, inputs), number=1, repeat=15))
    return min(models.items(), key=lambda candidate: best_s[candidate[0]])


def _runtimes(file: Path, shape: tuple[int, ...], threads: int) -> Iterator[tuple[str, Model]]:
    import onnxruntime
    import openvino

    model = onnx.load(file)
    for dimension, size in zip(model.graph.input[0].type.tensor_type.shape.dim, shape, strict=True):
        dimension.dim_value = size
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    graph, name = model.SerializeToString(), model.graph.input[0].name

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    yield f"{file.name}, ONNX Runtime, threads={threads}", lambda inputs: session.run(None, {name: inputs})

    core = openvino.Core()
    # OpenVINO's own choice is bfloat16 where the CPU has it.
    for precision in {"f32", core.get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()}:
        settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": precision}
        request = core.compile_model(core.read_model(graph), "CPU", settings).create_infer_request()

        def infer(inputs: np.ndarray, request: openvino.InferRequest = request) -> list[np.ndarray]:
            return list(request.infer(inputs, share_inputs=True, share_outputs=True).values())

        yield f"{file.name}, OpenVINO {precision}, threads={threads}", infer
