"""Exact sampling of the argmax of Beta scores that draws only the scores that could matter.

Once one arm leads, nearly every sample has the same argmax. So a threshold is set slightly below
the leader's score, and for an arm far from it only one event is sampled: does its score cross?

With n rewards of mean p, the density is f(p)·exp(−n·KL(p, x)). The exponent is convex in x, so
beyond the threshold the density lies under an exponential envelope of small area q. Proposing a
crossing with probability q, drawing from the envelope and accepting with probability
density/envelope gives the exact distribution of the crossing and its score. An arm that did not
cross is drawn on its own side of the threshold, and only if that could change the argmax. A single
Exp(1) clock, which each arm decrements by −ln(1 − q) per sample, generates all proposals, so a
sample without any costs one subtraction.

Among many arms, the best scores can lie far above any one arm's typical score. The threshold is
then set where about ln K scores of a trial sample exceed it, so that a sample rarely has none.
"""

import math

import numpy as np

from steadyarm.core.compiled import Floats, Ints, noinline
from steadyarm.core.lanes import where
from steadyarm.core.random import Stream
from steadyarm.core.schema import stored, transient
from steadyarm.policies.components.beta_scores import BetaScores
from steadyarm.policies.components.divergence import compute_bernoulli_kl
from steadyarm.policies.offer import Offer

# In standard deviations of the leader's score: how far its mode may fall before the envelopes are
# rebuilt, and how far below that the threshold lies.
_MODE_SLACK = 0.5
_CLEARANCE = 2.75
# The threshold drops further by this share of a competitor's deviation, up to this many of the
# leader's. This share of that drop is added to the clearance, and the rest to the slack.
_EXTRA_SHARE, _MAX_EXTRA, _EXTRA_CLEARANCE = 0.2, 10.0, 0.7
# Resolving a proposal costs about a dozen direct draws, so a likelier arm is always drawn directly.
_MAX_ENVELOPE_AREA = 0.06
_DRAWS_PER_PROPOSAL = 12
# Among many arms, most proposals are below the best score and need no acceptance test.
_MAX_TANGENT_AREA = 0.25
# A sample in which no score reaches a raised threshold counts as this many draws of every arm,
# so that a threshold that is too high is soon replaced.
_FALLBACK_PENALTY = 16
# The exponent beyond which an arm's envelope is bounded instead of computed.
_MAX_EXPONENT = 20.0
_MIN_DENSITY_RATIO = math.exp(-_MAX_EXPONENT)
# From this many arms on, a trial sample can raise the threshold, and hazards are summed in blocks.
_MANY_ARMS, _BLOCK_SIZE = 32, 32


class BetaSampler(BetaScores):
    leader: int = stored("leader", 0, below="successes")
    threshold: float = stored("threshold", 0.0, minimum=0, maximum=1)
    # The leader's envelope is valid while its mode and its count stay within these limits.
    min_mode: float = stored("min_mode", 0.0)
    min_count: float = stored("min_count", 0.0)
    max_count: float = stored("max_count", 0.0)
    # Each envelope's decay rate and −ln(1 − q). An arm without an envelope has a hazard of 0, and
    # is among the first `direct_count` of `direct_arms`.
    decays: Floats = stored("decays")
    hazards: Floats = stored("hazards", minimum=0)
    total_hazard: float = stored("total_hazard", 0.0)
    # The sum of the hazards in each block of arms, or −1 if it must be recomputed.
    block_hazards: Floats = transient()
    direct_arms: Ints = stored("direct_arms", below="successes")
    direct_count: int = stored("direct_count", 0, minimum=0, maximum="direct_arms")
    clock: float = stored("clock", 0.0)
    # The draws that remain until the envelopes are rebuilt; 0 once they are invalid.
    draw_budget: int = stored("draw_budget", 0)
    # The clock decrement per sample if only a proposal can displace the leader, else infinity.
    skip_cost: float = stored("skip_cost", math.inf)

    def __init__(self, arm_count: int) -> None:
        super().__init__(arm_count)
        self.decays, self.hazards = np.zeros(arm_count), np.zeros(arm_count)
        self.block_hazards = np.full(arm_count // _BLOCK_SIZE + 1, -1.0)
        self.direct_arms = np.zeros(arm_count, dtype=np.int64)

    def set_counts(self, arm: int, successes: float, failures: float) -> None:
        super().set_counts(arm, successes, failures)
        count = successes + failures
        # When scores are close the arm is unpredictable, so it is the last condition tested.
        is_invalid = (
            (count < self.min_count)
            | (count > self.max_count)
            | (successes < self.min_mode * count)
        )
        if where(is_invalid, arm, -1) == self.leader:
            self.invalidate_envelopes()
        elif self.hazards[arm] > 0.0 and arm != self.leader and self.draw_budget > 0:
            self._rebuild_envelope(arm)

    def invalidate_envelopes(self) -> None:
        # Without a threshold there are no envelopes.
        if self.threshold > 0.0:
            self.draw_budget, self.skip_cost = 0, math.inf

    def reset_envelopes(self) -> None:
        self.draw_budget = 0
        self.invalidate_envelopes()

    def sample_argmax(self, offer: Offer, random: Stream) -> int:
        if self.can_skip() and offer.is_complete:
            self.skip_sample()
            return self.leader
        return self._sample_with_envelopes(offer, random)

    def can_skip(self) -> bool:
        """Whether the leader wins the next sample without any draw."""
        return self.clock > self.skip_cost

    def skip_sample(self) -> None:
        self.clock -= self.skip_cost

    @noinline
    def _sample_with_envelopes(self, offer: Offer, random: Stream) -> int:
        if not offer.is_complete:
            return self._sample_directly(offer, random)
        if self.draw_budget <= 0:
            self._build_envelopes(random)
        self.draw_budget -= self.direct_count
        best, best_score = self.leader, -1.0
        for index in range(self.direct_count):
            arm = max(self.direct_arms[index], 0)  # This omits the code for negative indices.
            score = self.sample_score(arm, random)
            best, best_score = where(score > best_score, arm, best), max(best_score, score)
        # If any arm is drawn directly, so is the leader.
        if self.clock > self.total_hazard and best_score > self.threshold:
            self.clock -= self.total_hazard
            return int(best)
        best = self._resolve_proposals(best, best_score, random)
        # Invalidating only when the clock expires would discard that proposal.
        if self.draw_budget <= 0:
            self.invalidate_envelopes()
        return best

    @noinline
    def _sample_directly(self, offer: Offer, random: Stream) -> int:
        return super().sample_argmax(offer, random)

    @noinline
    def _resolve_proposals(self, best: int, best_score: float, random: Stream) -> int:
        """Finish a sample in which the directly drawn arms gave `best_score`."""
        leader_is_above = self.hazards[self.leader] > 0.0
        arm = self._find_proposal(0)
        while arm < len(self.hazards):
            self.clock = random.exponential()
            score = self._sample_crossing(arm, best_score, random)
            leader_is_above = leader_is_above and not (arm == self.leader and score > 0.0)
            if score > best_score:
                best, best_score = arm, score
            arm = self._find_proposal(arm + 1)
        if leader_is_above:
            if (
                best_score < self.threshold
                or self._sample_without_crossing(self.leader, random) > best_score
            ):
                return self.leader
        elif best_score < self.threshold:
            if self.min_mode == 0.0:  # The threshold is raised.
                self.draw_budget -= _FALLBACK_PENALTY * len(self.hazards)
            for arm in range(len(self.hazards)):
                if self.hazards[arm] > 0.0 and arm != self.leader:
                    score = self._sample_without_crossing(arm, random)
                    if score > best_score:
                        best, best_score = arm, score
        return best

    def _find_proposal(self, start: int) -> int:
        """The first arm from `start` on at which the clock expires, or the number of arms."""
        hazards, clock, start = self.hazards, self.clock, max(start, 0)
        if len(hazards) >= _MANY_ARMS:
            # The search restarts at the beginning of the block.
            first = start // _BLOCK_SIZE
            for earlier in range(first * _BLOCK_SIZE, start):
                clock += hazards[earlier]
            start = len(hazards)
            for block in range(first, len(self.block_hazards)):
                hazard = self._get_block_hazard(block)
                if clock < hazard:
                    start = block * _BLOCK_SIZE
                    break
                clock -= hazard
        for arm in range(start, len(hazards)):
            if clock < hazards[arm]:
                return arm
            clock -= hazards[arm]
        self.clock = clock
        return len(hazards)

    def _get_block_hazard(self, block: int) -> float:
        if self.block_hazards[block] < 0.0:
            total, first = 0.0, block * _BLOCK_SIZE
            for arm in range(first, min(first + _BLOCK_SIZE, len(self.hazards))):
                total += self.hazards[arm]
            self.block_hazards[block] = total
        return float(self.block_hazards[block])

    def _sample_crossing(self, arm: int, best_score: float, random: Stream) -> float:
        """The score of a proposed crossing, or −1 if it is rejected or cannot matter."""
        self.draw_budget -= _DRAWS_PER_PROPOSAL
        exponent = random.exponential()
        score = self.threshold + (-exponent if arm == self.leader else exponent) / self.decays[arm]
        if not 0.0 < score < 1.0:
            return -1.0
        point = 1.0 - random.uniform()
        if score <= best_score and arm != self.leader:
            return -1.0
        log_density = self.get_log_normalizer(arm) + self.get_log_kernel(arm, score)
        height = -math.expm1(-self.hazards[arm]) * self.decays[arm]
        return float(score) if math.log(point * height) - exponent < log_density else -1.0

    @noinline
    def _sample_without_crossing(self, arm: int, random: Stream) -> float:
        """A score of an arm that is known not to cross the threshold."""
        while True:
            self.draw_budget -= 1
            score = self.sample_score(arm, random)
            if (score > self.threshold) == (arm == self.leader):
                return score

    @noinline
    def _build_envelopes(self, random: Stream) -> None:
        arm_count = len(self.successes)
        self.threshold, all_counts = 0.0, 0.0
        for arm in range(arm_count):
            count = self.successes[arm] + self.failures[arm]
            all_counts += count
            if self.successes[arm] > self.threshold * count:
                threshold = self.successes[arm] / count - (
                    _MODE_SLACK + _CLEARANCE
                ) * self.get_deviation(arm)
                if threshold > self.threshold:
                    self.leader, self.threshold = arm, threshold
        if self.threshold > 0.0:
            count = self.successes[self.leader] + self.failures[self.leader]
            # A leader whose score is far narrower than its competitors' gets more slack at no cost.
            extra = min(_EXTRA_SHARE * math.sqrt(count / (all_counts - count + 1.0)), _MAX_EXTRA)
            deviation = self.get_deviation(self.leader)
            extra = min(extra * deviation, self.threshold / 2.0)
            self.threshold -= extra
            self.min_mode = self.threshold + _CLEARANCE * deviation + _EXTRA_CLEARANCE * extra
            self.min_count, self.max_count = count * 0.999, count * 1.5
        is_raised = arm_count >= _MANY_ARMS and self._raise_threshold(random)

        self.direct_count, self.total_hazard = 0, 0.0
        for arm in range(arm_count):
            self._clear_envelope(arm)
            if arm != self.leader:
                self._build_competitor_envelope(arm)
        if self.direct_count == 0 and self.threshold > 0.0 and not is_raised:
            self._build_envelope(self.leader, self.min_mode, self.min_count, self.max_count)
        else:
            self._add_direct_arm(self.leader)
        self.skip_cost = self.total_hazard if self.direct_count == 0 else math.inf
        # A rebuild costs about 40 draws plus 6 per arm. If a few close arms remain without
        # envelopes, the next rebuild is unlikely to improve on that.
        is_stable = is_raised or 0 < self.direct_count < 8
        self.draw_budget = (64 + 16 * arm_count) * (6 if is_stable else 1)
        self.clock = random.exponential()

    @noinline
    def _raise_threshold(self, random: Stream) -> bool:
        """Return whether a trial sample gave a higher threshold than the leader's."""
        scores, rank = self.decays, int(math.log(len(self.decays))) + 1
        for arm in range(len(scores)):
            scores[arm] = self.sample_score(arm, random)
        for _ in range(rank):
            top = int(np.argmax(scores))
            threshold, scores[top] = scores[top], 0.0
        if is_raised := self.threshold < threshold < 1.0:
            # The leader is drawn directly, so no change of its counts invalidates anything.
            self.threshold, self.min_mode = threshold, 0.0
            self.min_count, self.max_count = 0.0, 1e300
        return bool(is_raised)

    @noinline
    def _rebuild_envelope(self, arm: int) -> None:
        self.total_hazard -= self.hazards[arm]
        self._clear_envelope(arm)
        self._build_competitor_envelope(arm)
        self.draw_budget -= 4
        if self.direct_count == 0 and self.draw_budget > 0:
            self.skip_cost = self.total_hazard
        elif self.hazards[self.leader] > 0.0:
            self.invalidate_envelopes()

    def _build_competitor_envelope(self, arm: int) -> None:
        count = self.successes[arm] + self.failures[arm]
        if len(self.hazards) >= _MANY_ARMS and self.threshold > 0.0:
            self._build_tangent_envelope(arm)
        elif self.successes[arm] < self.threshold * count:
            self._build_envelope(arm, self.successes[arm] / count, count, count)
        else:
            self._add_direct_arm(arm)

    @noinline
    def _build_tangent_envelope(self, arm: int) -> None:
        """The density is log-concave, so it lies under its tangent, whatever its mode.

        This is slower than `_build_envelope`, but tight for an arm with few rewards.
        """
        width = 1.0 - self.threshold
        slope = self.failures[arm] / width - self.successes[arm] / self.threshold
        # A decay above the slope needs a higher start, to stay above the tangent up to 1.
        decay = max(slope, 1.0 / width)
        log_height = self.get_log_normalizer(arm) + self.get_log_kernel(arm, self.threshold)
        log_height += (decay - slope) * width
        self._set_envelope(arm, math.exp(min(log_height - math.log(decay), 0.0)), decay)

    @noinline
    def _build_envelope(self, arm: int, mode: float, min_count: float, max_count: float) -> None:
        """Give an arm an envelope, or else draw it directly.

        The leader's is valid for any higher mode, as more successes reduce the density below it.
        """
        threshold = self.threshold
        # Stirling's formula bounds the density at its mode.
        height = (max_count + 1.0) / math.sqrt(
            max(2.0 * math.pi * min_count * mode * (1.0 - mode), 1.0)
        )
        decay = min_count * abs(threshold - mode) / (threshold * (1.0 - threshold))
        # Pinsker's inequality avoids the logarithms for an arm far from the threshold.
        is_far = 2.0 * min_count * (threshold - mode) ** 2 > _MAX_EXPONENT
        density_ratio = (
            _MIN_DENSITY_RATIO
            if is_far
            else math.exp(-min_count * compute_bernoulli_kl(mode, threshold))
        )
        self._set_envelope(arm, height * density_ratio / decay, decay)

    def _clear_envelope(self, arm: int) -> None:
        self.hazards[arm], self.block_hazards[arm // _BLOCK_SIZE] = 0.0, -1.0

    def _set_envelope(self, arm: int, area: float, decay: float) -> None:
        if area < (_MAX_TANGENT_AREA if len(self.hazards) >= _MANY_ARMS else _MAX_ENVELOPE_AREA):
            # Raising an envelope does no harm, and a hazard of 0 would mean a direct arm.
            hazard = max(area / (1.0 - area), 1e-12)
            self.decays[arm], self.hazards[arm] = decay, hazard
            self.total_hazard += hazard
        else:
            self._add_direct_arm(arm)

    def _add_direct_arm(self, arm: int) -> None:
        self.direct_arms[self.direct_count] = arm
        self.direct_count += 1
