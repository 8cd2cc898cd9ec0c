"""The context of the next decision, and those of the decisions in the ring."""

import numpy as np

from steadyarm.core.compiled import Compiled, Floats, noinline
from steadyarm.core.schema import transient
from steadyarm.features import FeatureScaler
from steadyarm.live.decisions import DecisionRing

# A nonzero feature is a word: its index, and in these low bits its value in fixed point.
_VALUE_BITS = 16
_ZERO, _STEPS_PER_UNIT = 1 << (_VALUE_BITS - 1), 4096.0


def get_max_word(feature_count: int) -> int:
    return (feature_count << _VALUE_BITS) - 1


class ContextStore(Compiled):
    """A decision keeps its features as scaled at the time, so that it can be removed exactly."""

    decisions: DecisionRing = transient()
    #: It is saved only if `is_enabled`.
    scaler: FeatureScaler = transient()
    is_enabled: bool = transient()
    #: The next decision's raw vector, of which `raw_count` entries are used, and its features.
    raw: Floats = transient()
    raw_count: int = transient(1)
    features: Floats = transient()
    _unpacked: Floats = transient()

    def __init__(self, decisions: DecisionRing, feature_count: int, is_enabled: bool) -> None:
        self.decisions, self.is_enabled = decisions, is_enabled
        self.scaler = FeatureScaler(np.zeros(feature_count, np.bool_))
        self.raw, self.features, self._unpacked = np.zeros((3, feature_count))
        self.raw[0] = self.features[0] = 1.0

    @noinline
    def set_context(self, raw: Floats) -> int:
        """Return how many words a decision with this context needs, or 0 if the ring has them."""
        self.scaler.transform(raw, self.features)
        self.raw_count, word_count = len(raw), -1
        for index in range(len(raw)):
            self.raw[index] = raw[index]
            word_count += self.features[index] != 0.0
        return word_count if word_count > self.decisions.contexts.shape[1] else 0

    @noinline
    def store(self, slot: int, updates_scaler: bool) -> None:
        """Keep `features` as those of the decision in `slot`."""
        words, count = self.decisions.contexts[slot], 0
        for index in range(1, self.raw_count):
            value = int(self.features[index] * _STEPS_PER_UNIT + (_ZERO + 0.5))
            if value != _ZERO:
                words[count] = (index << _VALUE_BITS) + value
                count += 1
        words[count:] = 0
        if updates_scaler:
            self.scaler.update(self.raw[: self.raw_count])

    @noinline
    def load(self, slot: int) -> Floats:
        """The features of the decision in `slot`, until the next call."""
        features = self._unpacked
        features[:] = 0.0
        for packed in self.decisions.contexts[slot]:
            word = np.int64(packed)
            features[word >> _VALUE_BITS] = ((word & (2 * _ZERO - 1)) - _ZERO) / _STEPS_PER_UNIT
        features[0] = 1.0  # An unused word is 0, and has overwritten the intercept.
        return features
