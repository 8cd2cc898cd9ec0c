"""ε-greedy, with each estimate corrected by the clicks of the rounds that its advertiser wins.

A click costs s / rate, where s is the score that the winner had to beat. If the rate is right, an
impression therefore costs s on average. An advertiser's *deficit* is the sum of 1 − clicks / rate
over the rounds that it won: the number of impressions that it has not paid for. Fraud pays only by
running a deficit, so the exploration estimate is multiplied by the factor k that solves

    deficit = (1 − k) · prior clicks / rate + min(1 − k, _MAX_DISCOUNT) · growth,

with rate = k · estimate. However high the estimate is, that bounds the deficit. The prior clicks
and the growth are proportional to the advertiser's observations, so a new name gains no allowance.
A fake click in a round that was won lowers the deficit by exactly what it costs.
"""

import math
from typing import Self

import numpy as np

from steadyarm.auction.mechanisms.base import Setting, Truthfulness, add_nonnegative
from steadyarm.auction.mechanisms.epsilon_greedy import (
    EpsilonGreedyMechanism,
    compute_default_epsilon,
)
from steadyarm.auction.ranking import SecondPrice
from steadyarm.core.compiled import Floats, Ints, noinline
from steadyarm.core.schema import stored, transient

# An *initial* advertiser is one that precedes the first round. Its estimate has at least this many
# clicks. Otherwise it would be ignored until its first exploration click, and a single fake one
# would be worth many rounds. Later advertisers have no minimum, since a new name would renew it.
_OPTIMISTIC_CLICKS = 3.0
# The exploration estimate weighs as much as some *prior clicks* in rounds that were won: a number
# for each exploration click, plus a share of a total for the initial advertisers, up to a maximum.
_PRIOR_PER_CLICK, _INITIAL_PRIOR_TOTAL, _MAX_PRIOR_CLICKS = 4.0, 48.0, 20.0
# Bots that never click can give a competitor a deficit. The *growth* limits the effect. It is these
# shares of its wins and of its exploration impressions divided by ε. The latter lets it recover
# without winning, and its sum over all advertisers does not depend on their number.
_WIN_SHARE, _EXPLORATION_SHARE = 0.05, 0.8
# The deficit is allowed at most this share of the growth, however far the estimate is inflated.
_MAX_DISCOUNT = 0.25
# Between exploration rounds, the ranking is recomputed only if a factor changes by this fraction.
_FACTOR_TOLERANCE = 0.002


class Calibrated(EpsilonGreedyMechanism):
    """The context-free mechanism, with estimates that fake exploration clicks cannot keep high.

    Args:
        epsilon: the fraction of rounds that explore, as for the context-free mechanism.
    """

    exploration_separated = False

    #: The clicks of exploration rounds.
    clicks: Floats = stored("clicks", minimum=0)
    wins: Floats = stored("wins", minimum=0)
    deficits: Floats = stored("deficits", minimum=-1e100, maximum=1e100)
    #: The prior clicks of each initial advertiser, and 0 for the others.
    initial_priors: Floats = stored("initial_priors", minimum=0)
    #: The minimum denominator of each estimate.
    min_impressions: Floats = stored("min_impressions", minimum=1)
    #: The factors that are in the ranking's weights.
    factors: Floats = stored("factors", minimum=0, maximum=1e100)
    #: The horizon of the default exploration rate, or 0 if `epsilon` is given.
    default_horizon: int = transient(0)

    def start(self, setting: Setting) -> None:
        self.ranking = SecondPrice(setting.create_book(), 1.0)
        self._start_calibration(setting)

    def _start_calibration(self, setting: Setting) -> None:
        self._start_exploration(setting)
        count = setting.advertiser_count
        self.clicks, self.wins, self.deficits = np.zeros((3, count))
        self.initial_priors = np.full(count, _INITIAL_PRIOR_TOTAL / count)
        self.min_impressions, self.factors = np.full(count, _OPTIMISTIC_CLICKS), np.ones(count)
        self.default_horizon = setting.horizon if self._epsilon is None else 0

    def inherit_state(self, previous: Self) -> None:
        if previous.ranking.book.round_count == 0:
            return
        super().inherit_state(previous)
        # One early click gives a later advertiser at most the mean click rate of exploration.
        impressions_per_click = (self.impressions.sum() + 1.0) / (self.clicks.sum() + 1.0)
        for advertiser in range(len(previous.clicks), len(self.clicks)):
            self.initial_priors[advertiser] = 0.0
            self.min_impressions[advertiser] = max(impressions_per_click, 1.0)
            self._write_weights(advertiser)

    def get_exploration_probability(self) -> float:
        """The default counts only eligible advertisers, so that removed ones cannot raise it."""
        count = max(self.ranking.book.eligible_count, 1)
        if count == len(self.clicks) or self.default_horizon == 0:
            return self.exploration_rate
        return compute_default_epsilon(count, self.default_horizon)

    def record_choice(self, advertiser: int, choice: int, explored: bool) -> float:
        return 0.0 if explored else self._predict_rate(advertiser, choice)

    def _add_exploration(
        self, advertiser: int, impressions: float, clicks: float, advice: Ints
    ) -> None:
        self.impressions[advertiser] = add_nonnegative(self.impressions[advertiser], impressions)
        self.clicks[advertiser] = add_nonnegative(self.clicks[advertiser], clicks)
        self.factors[advertiser] = self._compute_factor(advertiser)
        self._write_weights(advertiser)

    def _add_win(self, advertiser: int, impressions: float, clicks: float, rate: float) -> None:
        if rate > 0.0:
            self.wins[advertiser] = add_nonnegative(self.wins[advertiser], impressions)
            # An undone click leaves no positive deficit. The rate that it raised has discounted
            # real impressions since, and bots could use that deficit to suppress a competitor.
            deficit = float(self.deficits[advertiser])
            limit = max(deficit, 0.0) if clicks < 0.0 else math.inf
            self.deficits[advertiser] = min(deficit + impressions - clicks / rate, limit)
        factor, previous = self._compute_factor(advertiser), self.factors[advertiser]
        if abs(factor - previous) > _FACTOR_TOLERANCE * previous:
            self.factors[advertiser] = factor
            self._write_weights(advertiser)

    def get_base_truthfulness(self) -> Truthfulness:
        return Truthfulness(
            "approximate",
            "The rounds that an advertiser wins correct its estimate, so a misreport can gain in "
            "later rounds, by an amount that vanishes with the estimates' error.",
        )

    def _get_optimistic_clicks(self, advertiser: int) -> float:
        """The clicks that the estimate adds to the observed ones."""
        minimum = _OPTIMISTIC_CLICKS if self.initial_priors[advertiser] > 0.0 else 0.0
        return float(max(minimum - self.clicks[advertiser], 0.0))

    def _get_denominator(self, advertiser: int) -> float:
        return float(max(self.impressions[advertiser], self.min_impressions[advertiser]))

    def _get_estimate(self, advertiser: int) -> float:
        clicks = self.clicks[advertiser] + self._get_optimistic_clicks(advertiser)
        return float(clicks / self._get_denominator(advertiser))

    def _compute_factor(self, advertiser: int) -> float:
        """The solution of the module's equation, limited to a rate of 1."""
        estimate, deficit = self._get_estimate(advertiser), self.deficits[advertiser]
        if estimate == 0.0:
            return 1.0
        prior_clicks = self.initial_priors[advertiser] + _PRIOR_PER_CLICK * self.clicks[advertiser]
        prior = min(prior_clicks, _MAX_PRIOR_CLICKS) / estimate
        rounds = self.impressions[advertiser] / self.get_exploration_probability()
        growth = 1.0 + _WIN_SHARE * self.wins[advertiser] + _EXPLORATION_SHARE * rounds
        # The positive root of growth·k² + linear·k − prior.
        linear = deficit + prior - growth
        total = math.sqrt(linear * linear + 4.0 * growth * prior) + abs(linear)
        factor = 2.0 * prior / total if linear >= 0.0 else total / (2.0 * growth)
        if factor < 1.0 - _MAX_DISCOUNT:
            factor = prior / (deficit + prior - _MAX_DISCOUNT * growth)
        return float(min(factor, 1.0 / estimate))

    def _predict_rate(self, advertiser: int, choice: int) -> float:
        return float(self.ranking.weights[advertiser, 0])

    @noinline
    def _write_weights(self, advertiser: int) -> None:
        rate = self.factors[advertiser] * self._get_estimate(advertiser)
        self.ranking.set_rate(advertiser, rate)  # type: ignore[attr-defined]
