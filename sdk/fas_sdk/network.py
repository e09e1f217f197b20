"""A bundle's network, compiled and self-tested: a frozen trunk, then a tail whose weights are inputs."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from fas_sdk.bundle import GRADIENT, SELF_TEST, TAIL, TRUNK, Bundle
from fas_sdk.errors import BundleError, InputError
from fas_sdk.profiles import Profile
from fas_sdk.runtimes import CompiledGraph, Graph, compile_graph

GRADIENT_STRIDE = 16  # the self-test keeps every 16th element of its gradient

# Below this much work for each thread, waking another costs more than it saves.
_PARAMETERS_PER_THREAD = 2_000_000
# The largest error of a sound runtime, relative to the size of the expected output.
_TOLERANCE = {"float32": 2e-3, "float16": 5e-2, "int8": 2e-1}
_LABELS = np.array([[1, 0]], np.float32), np.array([[0, 1]], np.float32)  # one-hot: attack, live


class Network:
    """Runs the trunk on the profile's runtime, and the tail in float32 on the CPU. Thread-safe.

    `inputs` is float32 (K, 3, S, S), from `to_input`. `weights` is laid out like `bundle.tail_weights`.
    """

    def __init__(self, bundle: Bundle, profile: Profile, *, cache: bool = True) -> None:
        if not profile.accepts(bundle.profile):
            raise BundleError(
                f"this bundle's INT8 was made for {bundle.profile.runtime}. "
                f"Make one for this device: fas export {bundle.path} --profile {profile.name} --out BUNDLE"
            )
        self.bundle = bundle
        self.profile = profile
        size = bundle.preprocessing.input_size
        self._input_shape = (len(bundle.modalities), 3, size, size)
        self.threads = threads_for(bundle.manifest.parameters, profile)
        digest = bundle.manifest.files[TRUNK] if cache else None
        trunk = Graph(bundle.file(TRUNK), bundle.profile.precision, digest)
        self._trunk = compile_graph(trunk, profile.runtime, profile.device, self.threads)
        self._tail = self._compile_on_cpu(TAIL)
        self._gradient: CompiledGraph | None = None
        self._loading_gradient = threading.Lock()
        self._test_scoring()

    def score(self, inputs: np.ndarray, weights: np.ndarray) -> float:
        """The probability that the face is live."""
        return self.probability(self.features(inputs), weights)

    def features(self, inputs: np.ndarray) -> np.ndarray:
        """The trunk's output, which learning never changes."""
        if inputs.shape != self._input_shape:
            raise InputError(f"the network takes inputs of shape {self._input_shape}; got {inputs.shape}")
        return self._trunk(_as_float32(inputs)[None])[0][0]

    def probability(self, features: np.ndarray, weights: np.ndarray) -> float:
        """The probability that the face with these trunk outputs is live."""
        log_odds = self.log_odds(features, weights)
        if not math.isfinite(log_odds):
            raise BundleError("the network's output is not a number: its input, weights or runtime is faulty")
        return to_score(log_odds)

    def log_odds(self, features: np.ndarray, weights: np.ndarray) -> float:
        """The live logit less the attack logit, which does not saturate as the probability does."""
        attack, live = self._tail(_as_float32(features)[None], _as_float32(weights))[0][0].tolist()
        return live - attack

    def gradient(self, features: np.ndarray, is_live: bool, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """One sample's cross-entropy, and its gradient with respect to `weights`."""
        graph = self._gradient or self._load_gradient()
        loss, gradient = graph(_as_float32(features)[None], _LABELS[bool(is_live)], _as_float32(weights))
        return float(loss), gradient

    def _compile_on_cpu(self, name: str) -> CompiledGraph:
        return compile_graph(Graph(self.bundle.file(name)), "onnxruntime", threads=self.threads)

    def _load_gradient(self) -> CompiledGraph:
        with self._loading_gradient:
            if self._gradient is None:
                graph = self._compile_on_cpu(GRADIENT)
                features, label, known = self.bundle.tensors(SELF_TEST, "features", "label", "gradient")
                with self._self_test():
                    _, gradient = graph(features[:1], label, self.bundle.tail_weights)
                    _expect("gradient", gradient[::GRADIENT_STRIDE], known, _TOLERANCE["float32"])
                self._gradient = graph
            return self._gradient

    def _test_scoring(self) -> None:
        tolerance = _TOLERANCE[self.bundle.profile.precision]
        if self.profile.device != "cpu":  # accelerators round float32 products to 16 or 19 bits
            tolerance = max(tolerance, _TOLERANCE["float16"])
        weights = self.bundle.tail_weights
        cases = self.bundle.tensors(SELF_TEST, "inputs", "features", "log_odds")
        with self._self_test():
            for inputs, known_features, known_odds in zip(*cases, strict=True):
                features = self.features(inputs)
                _expect("trunk", features, known_features, tolerance)
                _expect("tail", self.log_odds(known_features, weights), known_odds, _TOLERANCE["float32"], 5)
                _expect("score", self.log_odds(features, weights), known_odds, tolerance, 5)

    @contextmanager
    def _self_test(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # includes the runtimes' own, which share no narrower base
            raise BundleError(
                f"{self.bundle.path} failed its self-test under the {self.profile.name} profile: {error}. "
                "Try another profile, precision or version of the runtime."
            ) from error


def to_score(log_odds: float) -> float:
    return 1 / (1 + math.exp(min(-log_odds, 700)))


def threads_for(parameters: int, profile: Profile) -> int:
    """As many threads as a network of this size gains from, within the profile's limit."""
    return max(1, min(parameters // _PARAMETERS_PER_THREAD, profile.threads, os.cpu_count() or 1))


def _as_float32(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.float32)


def _expect(
    part: str, found: np.ndarray | float, known: np.ndarray, tolerance: float, floor: float = 1e-6
) -> None:
    """`floor` is the smallest size that the error is measured against."""
    error = math.sqrt(np.square(found - known).sum()) / max(math.sqrt(np.square(known).sum()), floor)
    if not error <= tolerance:
        raise BundleError(f"the {part} is off by {error:.1%}, where {tolerance:.1%} is allowed")
