"""Which sources' rewards are implausible for an honest visitor, and how much any source may weigh.

An honest source's rate on an arm is the arm's rate times a gamma-distributed multiplier of its own.
A source is tested on each group of arms given its rewards on the others, so one that clicks often
on everything is not suspicious. The spread of the multipliers is fitted from pairs of rewards on
different groups, to which a farm that promotes one arm adds nothing.
"""

import math

import numpy as np

from steadyarm.core.compiled import Compiled, Floats, ShortFloats, ShortFloatTable, noinline
from steadyarm.core.schema import stored, transient

#: Arm k belongs to group k modulo this. A source's row has each group's visits, then its rewards.
GROUP_COUNT = 4
FALSE_DISCOVERY_RATE = 0.05

# A source that is a discovery at this rate is *doubtful*. A test on few visits is so discrete that
# it rarely rejects, so it counts as its expected events plus the minimum, up to one test.
_DOUBTFUL_RATE, _MIN_TEST_WEIGHT = 0.3, 0.05
# The variance of the multipliers: its prior, the expected pairs that this is worth, and its range.
_PRIOR_VARIANCE, _PRIOR_PAIRS = 0.3, 2.0
_MIN_VARIANCE, _MAX_VARIANCE = 0.05, 4.0
# One source adds at most this many pairs. The margin offsets that, and the raised rates.
_MAX_PAIRS, _PAIR_MARGIN = 10.0, 1.3
# A source with a higher multiplier is left out, so that bots that click on every arm cannot widen
# the fit.
_MAX_MULTIPLIER = 8.0
# The variance of a second multiplier for each group, because honest visitors have preferences.
_PREFERENCE_VARIANCE = 0.06
# A source may weigh as much as the visits that earn this many rewards, up to this share of all
# visits. It may always weigh this multiple of the median source's visits.
_ALLOWED_REWARDS, _ALLOWED_SHARE, _ALLOWED_MULTIPLE = 6.0, 0.05, 8.0
# In the fit of the rates, it weighs at most this multiple, so that a farm cannot mask itself.
_FIT_MULTIPLE = 2.0
# The histogram of the evidence, which is −ln p.
_BINS_PER_UNIT, _BIN_COUNT = 8, 256
_MIN_EVIDENCE, _MIN_TEST_COUNT = 3.0, 100


class SourceModel(Compiled):
    """An *event* is the rarer outcome: a reward, or its complement if the mean is above 1/2."""

    #: Each group's rate of events.
    rates: Floats = stored("rates", minimum=0, maximum=1)
    is_flipped: bool = stored("is_flipped", False)
    variance: float = stored("variance", _PRIOR_VARIANCE, minimum=_MIN_VARIANCE)
    #: The minimum evidence of a suspicious source, and that of a doubtful one.
    threshold: float = stored("threshold", math.inf, minimum=0)
    doubtful_threshold: float = stored("doubtful_threshold", math.inf, minimum=0)
    #: A lower bound, within a factor of 2, on the visits of the median source.
    median_visits: float = stored("median_visits", 1.0, minimum=1)
    #: The maximum total weight of one source's visits.
    max_weight: float = stored("max_weight", math.inf, minimum=1)
    histogram: Floats = transient()
    totals: Floats = transient()

    def __init__(self) -> None:
        self.rates, self.histogram = np.full(GROUP_COUNT, 0.5), np.zeros(_BIN_COUNT)
        self.totals = np.zeros(2 * GROUP_COUNT)

    @noinline
    def fit(
        self, rows: ShortFloatTable, evidence: ShortFloats, anonymous: Floats, exposures: Floats
    ) -> None:
        """Fit the honest population, update each source's `evidence`, and set the thresholds.

        Each call is one iteration, which leaves out the sources that were suspicious before it.

        Args:
            anonymous: a row for all visits without a source.
            exposures: for each group, the share of its rewards that have arrived.
        """
        self._fit_rates(rows, evidence, anonymous, exposures)
        self.histogram[:] = 0.0
        pairs, expected_pairs = _PRIOR_PAIRS * (1.0 + _PRIOR_VARIANCE), _PRIOR_PAIRS
        test_count = weighted_count = 0.0
        for source in range(len(rows)):
            if count_visits(rows, source) < 2.0:
                evidence[source] = 0.0
                continue
            test_count += 1.0
            events = expected = own_pairs = own_expected_pairs = 0.0
            for group in range(GROUP_COUNT):
                own = self._get_events(rows, source, group)
                mean = float(rows[source, group]) * self.rates[group]
                own_pairs += own * events
                own_expected_pairs += mean * expected
                events, expected = events + own, expected + mean
            weighted_count += min(expected + _MIN_TEST_WEIGHT, 1.0)
            evidence[source] = value = self.compute_evidence(rows, source) if events >= 2.0 else 0.0
            if value > 0.0:
                self.histogram[min(int(value * _BINS_PER_UNIT), _BIN_COUNT - 1)] += 1.0
            if value < self.threshold and events <= 2.0 + _MAX_MULTIPLIER * expected:
                # The weight and the limit bound one source's influence on the fit.
                weight = 1.0 / ((1.0 + 0.5 * expected) * (1.0 + 0.5 * expected))
                pairs += min(weight * own_pairs, _MAX_PAIRS)
                expected_pairs += weight * own_expected_pairs
        variance = _PAIR_MARGIN * pairs / expected_pairs - 1.0
        self.variance = min(max(variance, _MIN_VARIANCE), _MAX_VARIANCE)
        self.threshold = self._find_threshold(test_count, FALSE_DISCOVERY_RATE)
        self.doubtful_threshold = self._find_threshold(weighted_count, _DOUBTFUL_RATE)

    @noinline
    def compute_evidence(self, rows: ShortFloatTable, source: int) -> float:
        """−ln p of the source's most surprising group, corrected for their number."""
        events = expected = 0.0
        for group in range(GROUP_COUNT):
            events += self._get_events(rows, source, group)
            expected += float(rows[source, group]) * self.rates[group]
        evidence, test_count = 0.0, 0
        for group in range(GROUP_COUNT if events >= 2.0 else 0):
            visits, own = float(rows[source, group]), self._get_events(rows, source, group)
            test_count += visits >= 2.0
            rate = self.rates[group]
            tail = compute_excess_evidence(own, visits, rate, events, expected, self.variance, True)
            evidence = max(evidence, tail)
        return max(evidence - math.log(test_count), 0.0) if evidence > 0.0 else 0.0

    def _get_events(self, rows: ShortFloatTable, source: int, group: int) -> float:
        visits, rewards = float(rows[source, group]), float(rows[source, GROUP_COUNT + group])
        return min(max(visits - rewards if self.is_flipped else rewards, 0.0), visits)

    @noinline
    def _fit_rates(
        self, rows: ShortFloatTable, evidence: ShortFloats, anonymous: Floats, exposures: Floats
    ) -> None:
        totals, limit = self.totals, _FIT_MULTIPLE * self.median_visits
        for index in range(2 * GROUP_COUNT):
            totals[index] = max(anonymous[index], 0.0)
        # A visit without a source counts as a source of its own.
        source_count = all_visits = totals[:GROUP_COUNT].sum()
        self.histogram[:] = 0.0
        for source in range(len(rows)):
            visits = count_visits(rows, source)
            if visits > 0.0 and evidence[source] < self.threshold:
                source_count, all_visits = source_count + 1.0, all_visits + visits
                weight = 1.0 if visits <= limit else limit / visits
                for index in range(2 * GROUP_COUNT):
                    totals[index] += weight * float(rows[source, index])
                if visits >= 2.0:
                    self.histogram[math.frexp(visits)[1] - 1] += 1.0
        self.median_visits, above = 1.0, 0.0
        for exponent in range(63, 0, -1):
            above += self.histogram[exponent]
            if 2.0 * above > source_count:
                self.median_visits = max(self.median_visits, 2.0**exponent)
        for group in range(GROUP_COUNT):
            totals[group] = max(totals[group] * exposures[group], totals[GROUP_COUNT + group])
        visits, rewards = totals[:GROUP_COUNT].sum(), totals[GROUP_COUNT:].sum()
        self.is_flipped = bool(2.0 * rewards > visits) and _are_most_visits_rewarded(
            rows, anonymous, exposures
        )
        rate = (min(rewards, visits - rewards) + 1.0) / (visits + 2.0)
        for group in range(GROUP_COUNT):
            events = totals[GROUP_COUNT + group]
            events = max(totals[group] - events if self.is_flipped else events, 0.0) + 1.0
            # One standard error is added, because a rate that is too low makes everyone suspicious.
            self.rates[group] = min((events + math.sqrt(events)) / (totals[group] + 1 / rate), 1.0)
        allowed = min(_ALLOWED_REWARDS / rate, _ALLOWED_SHARE * all_visits)
        self.max_weight = max(allowed, _ALLOWED_MULTIPLE * self.median_visits)

    def _find_threshold(self, test_count: float, rate: float) -> float:
        """Benjamini and Hochberg's procedure, on the histogram of the evidence."""
        threshold = first_threshold = math.log(max(test_count, _MIN_TEST_COUNT) / rate)
        discoveries = 0.0
        for index in range(_BIN_COUNT - 1, int(_MIN_EVIDENCE * _BINS_PER_UNIT) - 1, -1):
            if self.histogram[index] > 0.0:
                discoveries += self.histogram[index]
                required = max(first_threshold - math.log(discoveries), _MIN_EVIDENCE)
                if index / _BINS_PER_UNIT >= required:
                    threshold = required
        return threshold


def count_visits(rows: ShortFloatTable, source: int) -> float:
    visits = 0.0
    for group in range(GROUP_COUNT):
        visits += float(rows[source, group])
    return visits


def _are_most_visits_rewarded(rows: ShortFloatTable, anonymous: Floats, exposures: Floats) -> bool:
    """Unlike the fit, this counts visits and not sources, and includes suspicious sources.

    Otherwise a burst of fresh identities that all click would make every honest regular suspicious,
    and the fit, which leaves those out, would never recover.
    """
    all_visits, surplus = anonymous[:GROUP_COUNT].sum(), 0.0
    for source in range(len(rows)):
        all_visits += count_visits(rows, source)
    for group in range(GROUP_COUNT):
        surplus += 2.0 * anonymous[GROUP_COUNT + group] - exposures[group] * anonymous[group]
    for source in range(len(rows)):
        weight = min(_ALLOWED_SHARE * all_visits / (count_visits(rows, source) + 1e-9), 1.0)
        for group in range(GROUP_COUNT):
            visits, rewards = float(rows[source, group]), float(rows[source, GROUP_COUNT + group])
            surplus += weight * (2.0 * rewards - exposures[group] * visits)
    return bool(surplus > 0.0)


def compute_excess_evidence(
    own: float,
    visits: float,
    rate: float,
    events: float,
    expected: float,
    variance: float,
    is_conservative: bool,
) -> float:
    """−ln p of `own` events in `visits`, for a source with `events` and `expected` in all.

    Args:
        is_conservative: allow for stronger preferences and a heavier tail. A live agent needs that,
            because it acts on one source's evidence, without a test for a farm as a whole.
    """
    shape = 1.0 / variance + events - own
    multiplier = shape / (1.0 / variance + expected - visits * rate)
    mean = min(multiplier * rate, 0.99)
    # Within two standard deviations of the mean, the evidence is too weak to matter.
    if own < 2.0 or own - mean * visits <= 2.0 * math.sqrt(mean * (1.0 - mean) * visits):
        return 0.0
    shape = 1.0 / (1.0 / shape + _PREFERENCE_VARIANCE * (2.0 if is_conservative else 1.0))
    # A beta tail is thinner than a gamma tail near 1. More trials at a lower rate approach the
    # latter, which matters if the multipliers vary widely.
    scale = max(1.0, 2.0 * variance) if is_conservative else 1.0
    return compute_tail_evidence(
        math.floor(own), scale * visits, shape, shape * scale / mean - shape
    )


def compute_tail_evidence(events: float, trials: float, a: float, b: float) -> float:
    """−ln P(X ≥ events) for a beta-binomial X, with its tail taken as a geometric series."""
    failures = trials - events
    log_mass = (
        _log_beta(events + a, failures + b)
        - _log_beta(a, b)
        - _log_beta(events + 1.0, failures + 1.0)
        - math.log(trials + 1.0)
    )
    term_count = failures + 1.0
    if failures >= 1.0:
        ratio = failures * (events + max(a, 1.0)) / ((events + 1.0) * (failures - 1.0 + b))
        if ratio >= 1.0:
            return 0.0
        term_count = min(term_count, 1.0 / (1.0 - ratio))
    return max(-log_mass - math.log(term_count), 0.0)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
