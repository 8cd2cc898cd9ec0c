import math

from steadyarm.core.checks import check_number
from steadyarm.core.compiled import Floats, noinline
from steadyarm.core.random import Stream
from steadyarm.core.schema import stored
from steadyarm.policies.base import Game, Policy, Receipt
from steadyarm.policies.components.intervals import Intervals
from steadyarm.policies.components.round_robin import RoundRobin


class MultiLayerElimination(Policy):
    """Elimination in layers that see ever smaller random samples of the rounds.

    From Lykouris, Mirrokni and Paes Leme, "Stochastic Bandits Robust to Adversarial Corruptions".
    Layer ℓ plays and learns with probability 2^(−ℓ), so one of them sees almost none of the
    corruption, and its eliminations override the faster layers. An attacker who sees the arm
    defeats this.

    Args:
        scale: multiplies a = ln(4KT·ln T/δ)/N in the radius √a + a, where δ = 1/T. Below 1 the
            guarantee no longer follows.
    """

    layers: list[RoundRobin] = stored("active_arms")
    intervals: list[Intervals] = stored("intervals")

    def __init__(self, scale: float = 1.0) -> None:
        self.scale = check_number("scale", scale, at_least=0)

    def start(self, game: Game) -> None:
        count = max(math.ceil(math.log2(game.rounds)), 1)
        width = self.scale * math.log(4 * game.arms * game.rounds**2 * game.log_rounds)
        self.note_range = range(-1, count)
        self.layers = [RoundRobin(game.arms) for _ in range(count)]
        self.intervals = [Intervals(game.arms, noise=width, slack=width) for _ in range(count)]

    def choose(self, random: Stream) -> int:
        # Counted from 0, layer j has probability 2^(−j−1), and layer 0 also takes what is left.
        drawn = -math.frexp(random.uniform())[1]
        drawn = drawn if drawn < len(self.layers) else 0
        layer = self._find_nonempty_layer(drawn)
        self.note = drawn if layer == drawn else -1
        if layer == drawn:
            return self.layers[layer].take_next()
        return self.layers[layer].sample_arm(random)

    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        layer = receipt.note
        if layer >= 0:
            active, intervals = self.layers[layer], self.intervals[layer]
            active.add_reward(arm, reward)
            intervals.update_interval(active, arm)
            if intervals.eliminate(active):
                self._drop_from_faster_layers(layer)

    def next_chances(self, probabilities: Floats) -> bool:
        count = len(self.layers)
        for drawn in range(count):
            probability = 0.5 ** (drawn + 1) + (0.5**count if drawn == 0 else 0.0)
            layer = self._find_nonempty_layer(drawn)
            active = self.layers[layer]
            if layer == drawn:
                probabilities[active.peek_next()] += probability
            else:
                active.add_uniform(probabilities, probability)
        return True

    def _find_nonempty_layer(self, layer: int) -> int:
        """The nearest layer, from this one up, that has arms left; the slowest always has."""
        while self.layers[layer].size == 0:
            layer += 1
        return layer

    @noinline
    def _drop_from_faster_layers(self, layer: int) -> None:
        intervals = self.intervals[layer]
        for faster in range(layer):
            self.layers[faster].drop_below(intervals.uppers, intervals.max_lower)
