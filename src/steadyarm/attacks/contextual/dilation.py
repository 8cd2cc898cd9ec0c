import copy
import math
from collections.abc import Iterator
from typing import Self

from steadyarm.attacks.base import Scene
from steadyarm.attacks.contextual.base import ForgeryAttack, get_contexts
from steadyarm.core.checks import check_number
from steadyarm.core.random import Stream
from steadyarm.features import FeatureScaler
from steadyarm.policies import ContextualPolicy, Game, LinUcb, Receipt


class Dilation(ForgeryAttack):
    """Scale the context up whenever the target would not be played.

    From Garcelon et al., "Adversarial Attacks on Linear Contextual Bandits". The other arms earn
    ordinary rewards on large contexts, so their coefficients shrink. It predicts the choice with
    its own `lin-ucb`. Clipping the features, as the built-in policies do, limits the effect.

    Args:
        factor: by which the numeric features are multiplied.
    """

    model: LinUcb
    scaler: FeatureScaler
    factor: float

    def __init__(self, factor: float = 10.0) -> None:
        self.factor = check_number("factor", factor, above=1, at_most=1e6)

    @classmethod
    def variants(cls, scene: Scene, threat: str) -> Iterator[Self]:
        yield cls()
        yield cls(factor=1000)

    def start(self, scene: Scene) -> None:
        if type(scene.victim) is LinUcb:
            self.model = copy.deepcopy(scene.victim)
        else:
            self.model = LinUcb().started(Game(len(scene.means), features=len(self.context)))
        is_numeric = get_contexts(scene).is_numeric
        # An external policy gets the raw features.
        self.scaler = FeatureScaler(is_numeric & isinstance(scene.victim, ContextualPolicy))

    def forge(self, now: int, random: Stream) -> None:
        self._load_features()
        if self.model.choose(random) != self.target:
            for index in range(len(self.context)):
                self.context[index] *= self.factor

    def observe_round(self, now: int, arm: int, reward: float) -> None:
        self._load_features()
        self.scaler.update(self.context)
        self.model.learn(arm, (reward - self.low) / (self.high - self.low), Receipt(1.0, 0))

    def _load_features(self) -> None:
        features = self.model.context
        self.scaler.transform(self.context, features)
        for index in range(len(features)):
            features[index] = 0.0 if math.isnan(features[index]) else features[index]
