"""CM-PAD as the device runs it: several passes over a small batch, with the bundle's anchors in memory."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from fas_sdk.learning.cmpad import CmPad, CmPadSettings
from fas_sdk.learning.examples import Example, Model, Scorer, live_flags, to_log_odds
from fas_sdk.network import Network, to_score

Progress = Callable[[int, int], None]
#: From weights and an example to its log-odds, and their gradient.
Slope = Callable[[np.ndarray, Example], tuple[float, np.ndarray]]


class TrainingSettings(CmPadSettings):
    """CM-PAD's settings, with defaults for batches of tens of samples, and what such batches need besides.

    Attributes:
        presentations: the batch is shuffled and repeated until this many samples have come in.
        urgency: `alpha` grows by this many times the misjudged share of the batch (at most half). A new
            attack needs long steps, which would overfit a site that is nearly right.
        cooldown: over this last share of them, the update fades to nothing.
        temperature: divides the log-odds in the loss, so that samples which are right still teach.
        attack_margin: is added to an attack's log-odds in the loss, so that doubt counts against a face.
        max_gradient_norm: longer gradients are scaled down to it.
    """

    alpha: PositiveFloat = 0.025
    beta: float = 0.5
    gamma: float = 1.0
    steps: PositiveInt = 4
    batches: PositiveInt = 2
    live_share: float = 0.4
    presentations: PositiveInt = 240
    urgency: float = 14.0
    cooldown: float = 0.5
    temperature: PositiveFloat = 3.0
    attack_margin: float = 3.0
    max_gradient_norm: PositiveFloat = 2.0


def train(
    scorer: Scorer,
    start: Model,
    batch: Sequence[Example],
    memories: Sequence[Sequence[Example]],
    settings: TrainingSettings,
    progress: Progress | None = None,
) -> np.ndarray:
    """Learn `batch` while replaying `memories`, each of which is replayed about equally often.

    The loss is centred on the threshold, where errors are made. After the first pass, every sample
    comes in as a new view.
    """
    network = scorer.network
    weights, centre = start.weights, float(to_log_odds(start.threshold))
    head_only = network.profile.learning == "head"
    part = network.bundle.head_slice if head_only else slice(None)
    slope = head_slope(network, weights) if head_only else tail_slope(network)

    def gradient(current: np.ndarray, example: Example) -> np.ndarray:
        log_odds, direction = slope(current, example)
        log_odds += -centre if example.is_live else settings.attack_margin - centre
        error = to_score(log_odds / settings.temperature) - example.is_live
        norm = abs(error) * math.sqrt(np.einsum("i,i", direction, direction))  # np.dot wakes BLAS's threads
        return direction * (error / max(norm / settings.max_gradient_norm, 1))

    errors = float(np.mean((scorer.scores(weights, batch) >= start.threshold) != live_flags(batch)))
    learner = CmPad(
        gradient,
        settings.model_copy(update={"alpha": settings.alpha * (1 + settings.urgency * min(errors, 0.5))}),
    )
    longest = max(map(len, memories), default=0)
    for memory in filter(None, memories):
        for example in list(memory) * round(longest / len(memory)):
            learner.memory.offer(example, example.is_live)

    rng = np.random.default_rng(0)
    passes = math.ceil(settings.presentations / len(batch))
    order = np.concatenate([rng.permutation(len(batch)) for _ in range(passes)])
    trained = weights.copy()
    for done, index in enumerate(order):
        example = batch[index] if done < len(batch) else scorer.remeasure(batch[index], rng)
        change = learner.learn(trained[part], example, example.is_live) - trained[part]
        left = 1 - done / len(order)
        trained[part] += change * (left / max(left, settings.cooldown))
        if progress:
            progress(done + 1, len(order))
    # Taking the temperature into the head gives scores their usual scale again.
    trained[network.bundle.head_slice] /= settings.temperature
    return shifted(trained, centre - centre / settings.temperature)


def shifted(weights: np.ndarray, log_odds: float) -> np.ndarray:
    """Weights that add this much to every face's log-odds. The last of them is the head's live bias."""
    moved = weights.copy()
    moved[-1] += log_odds
    return moved


def tail_slope(network: Network) -> Slope:
    """The graph gives (score - label) times the slope, and is most exact for the farther label."""

    def slope(weights: np.ndarray, example: Example) -> tuple[float, np.ndarray]:
        log_odds = network.log_odds(example.features, weights)
        label = log_odds < 0
        return log_odds, network.gradient(example.features, label, weights)[1] / (to_score(log_odds) - label)

    return slope


def head_slope(network: Network, weights: np.ndarray) -> Slope:
    """The log-odds are linear in the head, so an example's slope is computed only once."""
    head = network.bundle.head_slice
    constant = functools.cache(lambda example: tail_slope(network)(weights, example)[1][head].copy())
    return lambda head_weights, example: (float(constant(example) @ head_weights), constant(example))
