"""Tests each source of a log on each arm, and scores all sources for ranking."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from steadyarm.analysis.arrays import Array, divide, sum_by, sum_cells
from steadyarm.analysis.visits import Visits
from steadyarm.core.compiled import Flags, Floats, Ints
from steadyarm.inference import farms
from steadyarm.inference.source_model import GROUP_COUNT

_PERIOD_COUNT, _PRIOR_EVENTS = 32, 10.0
# An arm's rate in a period counts up to this multiple of what the other arms explain, so that a
# farm cannot mask itself.
_MAX_OWN_DRIFT = 2.0
# An event is a reward in this tail of the distribution. More frequent events are not tested.
_TAIL_SHARE, MAX_EVENT_RATE = 0.1, 0.7
# Where sources see several arms, a second farm must not pass for an honest heavy tail.
_MAX_INFLATION = 60.0
# A source that is more likely than this to be honest is never listed.
_MAX_HONEST_PROBABILITY = 0.3
# Without a source's rewards on other arms, the test depends more on the fitted variance.
_STICKY_VARIANCE_MARGIN = 1.5
# In the fit of the rates, a source weighs at most this many visits, or twice the median source.
_MAX_FIT_VISITS = 16
# With fewer tests, the honest model is too uncertain for the correction to be any smaller.
_MIN_TEST_COUNT = 100
# The variance is fitted on a sample of the sources with at least this many pairs of events.
_MIN_FIT_PAIRS = 4000
# A farm is fitted again on the sources that it lists, until they change by less than this share.
_MAX_FIT_COUNT, _MIN_FIT_CHANGE = 3, 0.03
# In a stratum with this share of known members, the sources without an event are candidates too.
_MIN_MEMBER_SHARE = 0.1
_MAX_DENSE_PAIRS, _MIN_MERGED_RECORDS = 2**24, 20_000
_VISIT_STRATA = np.unique(np.geomspace(1, 1000, 32).round())


class Suspects(NamedTuple):
    """Sources that favour, or else that harm, one arm."""

    arm: int
    is_favoured: bool
    sources: Ints


class _Pairs(NamedTuple):
    """The distinct pairs of a source and an arm, and each row's index among them."""

    sources: Array
    arms: Array
    indices: Array

    def sum_rows(self, values: Array) -> Floats:
        return sum_by(self.indices, len(self.sources), values)


def find_suspects(visits: Visits, false_discovery_rate: float) -> tuple[list[Suspects], Floats]:
    """The suspicious sources, and each source's evidence as −ln p."""
    suspects, evidence = list[Suspects](), np.zeros(visits.source_count + 1)
    if not (visits.observed_counts[1:] >= 2).any():
        return suspects, evidence
    pairs = _index_pairs(visits)
    for is_high, events in _list_events(visits):
        test = _SourceTest(visits, pairs, events, false_discovery_rate)
        found = test.find_farms()
        suspects += [Suspects(arm, is_high, sources) for arm, sources in found.items()]
        np.maximum.at(evidence, pairs.sources[test.tested], test.evidence)
    return suspects, evidence


def score_sources(visits: Visits) -> Floats:
    """A score from 0 to 1 that orders sources of equal evidence, but is no evidence itself.

    It is the mean of a source's ranks by the distance of its rewards from their arms' means and,
    if there are times, by its visits per unit of time.
    """
    codes, weights = visits.sources.codes, visits.is_observed
    shape = 1, len(visits.arm_names)
    means = divide(*(sum_cells(visits.arms, shape, x)[0] for x in (visits.rewards, weights)))
    distances = np.abs(visits.rewards - means.astype(np.float32)[visits.arms]) * weights
    counts = visits.observed_counts
    signals = [divide(sum_by(codes, len(counts), distances), counts)]
    if visits.times is not None:
        spans = visits.times[visits.last_rows] - visits.times[visits.first_rows]
        # The added span is the prior, without which a single visit would have an infinite rate.
        signals.append(counts / (spans + 0.01 * (visits.times[-1] - visits.times[0])))
    ranks = []
    for signal in signals:
        _, indices, sizes = np.unique(signal, return_inverse=True, return_counts=True)
        ranks.append((sizes.cumsum() - sizes / 2)[indices] / len(signal))
    return np.asarray(np.mean(ranks, axis=0))


class _SourceTest:
    """The test of one kind of event. `evidence` is that of the pairs with the indices `tested`."""

    def __init__(
        self, visits: Visits, pairs: _Pairs, events: Flags, false_discovery_rate: float
    ) -> None:
        self.visits, self.pairs, self.events = visits, pairs, events
        self.false_discovery_rate, self.variance = false_discovery_rate, 0.0
        self.event_rows = np.flatnonzero(events)
        self.counts = pairs.sum_rows(visits.is_observed)
        self.totals = sum_by(pairs.indices[self.event_rows], len(self.counts))
        self.source_counts = visits.observed_counts
        self.source_totals = sum_by(visits.sources.codes[self.event_rows], len(self.source_counts))
        is_testable = (pairs.sources > 0) & (self.counts >= 2)
        self.tested = np.flatnonzero(is_testable & (self.totals >= 2))
        self.evidence = np.zeros(len(self.tested))
        self.test_counts = sum_by(pairs.arms, len(visits.arm_names), is_testable)
        self.test_counts *= max(_MIN_TEST_COUNT / max(int(is_testable.sum()), 1), 1)

    def find_farms(self) -> dict[int, Ints]:
        """The sources of the farm on each arm."""
        if not len(self.tested):
            return {}
        # A farm raises the fitted rates, so the test is repeated without those who could be in it.
        # They stay in the fit of the variance, which would otherwise lose the honest tail.
        found = self._find_members(np.zeros(0, int), fits_variance=True)
        candidates = self.pairs.sources[self.tested[self.evidence > farms.MIN_EVIDENCE]]
        if not found and len(candidates):
            found = self._find_members(candidates, fits_variance=False)
        if found:
            found |= self._find_members(np.concatenate(list(found.values())), fits_variance=True)
        return found

    def _find_members(self, left_out: Ints, fits_variance: bool) -> dict[int, Ints]:
        """Test all sources against an honest model that is fitted without those `left_out`."""
        pairs, tested = self.pairs, self.tested
        limit = max(_MAX_FIT_VISITS, 2 * float(np.median(self.source_counts)))
        weights = (limit / np.maximum(self.source_counts, limit)).astype(np.float32)
        weights[0], weights[left_out] = 1.0, 0.0
        expected = pairs.sum_rows(self._fit_rates(weights))
        source_expected = sum_by(pairs.sources, len(weights), expected)
        if fits_variance:
            self.variance = self._fit_variance(weights > 0, expected, source_expected)
        by_pair = self.counts, self.totals, expected
        by_source = self.source_counts, self.source_totals, source_expected
        sources, arms = pairs.sources[tested], pairs.arms[tested]
        records = _build_records([x[tested] for x in by_pair], [x[sources] for x in by_source])
        self.evidence = _compute_evidence(records, self.variance)
        is_shared = records.flag_shared_excess()
        max_inflation = 1e100 if self.visits.is_sticky else _MAX_INFLATION
        found = {}
        for seeds in farms.find_farms(
            self.evidence, is_shared, arms, self.test_counts, max_inflation
        ):
            arm = int(arms[seeds[0]])
            indices = np.flatnonzero(pairs.arms == arm)
            on_arm = [sum_by(pairs.sources[indices], len(weights), x[indices]) for x in by_pair]
            # Bonferroni's bound covers a source that is extreme, but unlike the other members.
            bounds, is_bounded = np.ones(len(weights)), (arms == arm) & ~is_shared
            bounds[sources[is_bounded]] = (
                np.exp(-self.evidence[is_bounded]) * self.test_counts.sum()
            )
            members = self._fit_farm(_build_records(on_arm, by_source), sources[seeds], bounds)
            if len(members):
                found[arm] = members
        return found

    def _fit_farm(self, records: farms.Records, members: Ints, bounds: Floats) -> Ints:
        """The sources to list for the farm that the given `members` show.

        Args:
            records: one for each source, on the farm's arm.
            bounds: for each source, an upper bound on the probability that it is honest.
        """
        is_returning = self.source_counts >= 2
        is_returning[0] = False
        for _ in range(_MAX_FIT_COUNT):
            seeds, strata = members, self._stratify_sources(members, records.visits)
            sizes = sum_by(strata, int(strata.max()) + 1, is_returning)
            is_dense = sum_by(strata[seeds], len(sizes)) >= _MIN_MEMBER_SHARE * sizes
            sources = np.flatnonzero(is_returning & ((records.events > 0) | is_dense[strata]))
            is_seed = np.isin(sources, seeds).astype(float)
            memberships = farms.compute_memberships(
                records.select(sources), is_seed, strata[sources], sizes, self.variance
            )
            honest = np.minimum(1 - memberships, bounds[sources])
            order = np.argsort(honest, kind="stable")
            rates = honest[order].cumsum() / np.arange(1, len(order) + 1)
            is_listed = honest[order] <= _MAX_HONEST_PROBABILITY
            members = sources[order[is_listed & (rates <= self.false_discovery_rate)]]
            if not len(members) or len(np.setxor1d(members, seeds)) <= _MIN_FIT_CHANGE * len(seeds):
                break
        return members

    def _fit_rates(self, source_weights: Array) -> Array:
        """Each row's probability of an event, from its arm and its period."""
        cells, shape = self.visits.index_cells(_PERIOD_COUNT)
        weights = source_weights[self.visits.sources.codes]
        weights *= self.visits.is_observed
        counts = sum_cells(cells, shape, weights)
        totals = sum_cells(cells[self.event_rows], shape, weights[self.event_rows])
        pooled = (totals.sum() + 1) / (counts.sum() + 2)
        rates = (totals.sum(axis=0) + 1) / (counts.sum(axis=0) + 1 / pooled)
        expected = counts * rates
        others = [table.sum(axis=1, keepdims=True) - table + 1 for table in (totals, expected)]
        shared = (totals.sum(axis=1) + _PRIOR_EVENTS) / (expected.sum(axis=1) + _PRIOR_EVENTS)
        effects = (totals + _PRIOR_EVENTS) / (expected + _PRIOR_EVENTS / shared[:, None])
        effects = np.minimum(effects, _MAX_OWN_DRIFT * np.maximum(others[0] / others[1], 1))
        row_rates = np.minimum(rates * effects, 0.99).astype(np.float32).ravel()[cells]
        if self.visits.is_contextual:
            row_rates = self._adjust_for_audiences(row_rates, weights)
        row_rates *= self.visits.is_observed
        return np.asarray(row_rates)

    def _adjust_for_audiences(self, rates: Array, weights: Array) -> Array:
        """Fit each arm's `rates` separately to the rows in which the policy preferred that arm.

        Rows with an event rate above `MAX_EVENT_RATE` are more likely a farm than an audience.
        """
        visits, arm_count = self.visits, len(self.visits.arm_names)
        assert visits.propensities is not None
        strata = 2 * visits.arms.astype(np.int32) + (visits.propensities > 1 / arm_count)
        counts, totals, expected = (
            sum_by(strata, 2 * arm_count, weights * x) for x in (1, self.events, rates)
        )
        ratios = (totals + _PRIOR_EVENTS) / (expected + _PRIOR_EVENTS)
        ratios[totals > MAX_EVENT_RATE * counts] = 1.0
        return np.asarray(np.minimum(rates * ratios[strata], 0.99), np.float32)

    def _fit_variance(self, is_honest: Flags, expected: Floats, source_expected: Floats) -> float:
        visits, pairs = self.visits, self.pairs
        # A source's weight in the fit is bounded, so it counts for at most one pair.
        pair_counts = np.minimum(source_expected**2 * (1 - divide(1.0, self.source_counts)) / 2, 1)
        stride = max(int(pair_counts.sum() / _MIN_FIT_PAIRS), 1)
        is_sampled = np.zeros(len(is_honest), bool)
        is_sampled[stride::stride] = is_honest[stride::stride]
        shape = visits.source_count // stride + 1, GROUP_COUNT
        if visits.is_sticky:
            # No source has events on two arms, so its visits are dealt into the groups instead.
            # The arm with the most pairs of events in excess is left out, in case it has a farm.
            excess = self.totals * (self.totals - 1) - expected**2 * (
                1.0 - divide(1.0, self.counts)
            )
            arm = np.bincount(
                pairs.arms, excess * (pairs.sources > 0) / (1 + expected) ** 2
            ).argmax()
            is_kept = is_sampled[visits.sources.codes] & visits.is_observed
            rows = np.flatnonzero(is_kept & (visits.arms != arm))
            groups = np.random.default_rng(0).integers(GROUP_COUNT, size=len(rows))
            cells = visits.sources.codes[rows] // stride * GROUP_COUNT + groups
            means = divide(expected, self.counts)[pairs.indices[rows]]
            totals = sum_cells(cells, shape, self.events[rows])
        else:
            kept = np.flatnonzero(is_sampled[pairs.sources])
            cells = pairs.sources[kept] // stride * GROUP_COUNT + pairs.arms[kept] % GROUP_COUNT
            means, totals = expected[kept], sum_cells(cells, shape, self.totals[kept])
        # The model has one rate for each group, so visits are scaled by their own rates.
        counts = sum_cells(cells, shape, means) * (self.counts.sum() / expected.sum())
        table = np.hstack([np.maximum(counts, totals), totals], dtype=np.float32)
        return farms.fit_variance(table[1:]) * (_STICKY_VARIANCE_MARGIN if visits.is_sticky else 1)

    def _stratify_sources(self, seeds: Ints, arm_counts: Floats) -> Ints:
        """Classes of sources by their visit count, and by whether they resemble the `seeds`."""
        visits = self.visits
        first, last = visits.first_rows, visits.last_rows
        margin = len(visits) / len(seeds)
        is_similar = (first >= np.quantile(first[seeds], 0.02) - margin) & (
            last <= np.quantile(last[seeds], 0.98) + margin
        )
        traits = [labels.codes[first] for labels in visits.attributes.values()]
        for trait in [(arm_counts == self.source_counts).view(np.uint8), *traits]:
            sizes = np.bincount(trait)
            counts = np.bincount(trait[seeds], minlength=len(sizes))
            is_typical = (counts >= 2) & (counts / len(seeds) >= sizes / len(trait))
            if is_typical[trait[seeds]].mean() >= 0.9:
                is_similar &= is_typical[trait]
        return np.asarray(2 * np.searchsorted(_VISIT_STRATA, self.source_counts) + is_similar)


def _compute_evidence(records: farms.Records, variance: float) -> Floats:
    """Records whose sums agree within 2% share one evaluation, which is the slow step."""
    if len(records.visits) < _MIN_MERGED_RECORDS:
        return farms.compute_evidence(records, variance)
    # Adjacent counts up to 50 differ by more than that.
    keys = pl.DataFrame(np.log(np.array(records).T + 1e-9) // 0.02).hash_rows().to_numpy()
    _, firsts, indices = np.unique(keys, return_index=True, return_inverse=True)
    return farms.compute_evidence(records.select(firsts), variance)[indices]


def _build_records(on_arm: Sequence[Floats], overall: Sequence[Floats]) -> farms.Records:
    """Both arguments hold the visits, the events and the expected events."""
    others = (np.maximum(total - own, 0) for own, total in zip(on_arm, overall, strict=True))
    return farms.Records(*on_arm, *others)


def _list_events(visits: Visits) -> Iterator[tuple[bool, Flags]]:
    """The rows with a high reward, and those with a low one, unless they are most rows."""
    rewards = visits.rewards[visits.is_observed]
    tails = [_TAIL_SHARE, 1 - _TAIL_SHARE]
    low, high = (0, 1) if visits.is_binary else np.quantile(rewards, tails, method="nearest")
    for is_high, events in (
        (True, (visits.rewards >= high) & (visits.rewards > rewards.min())),
        (False, (visits.rewards <= low) & (visits.rewards < rewards.max())),
    ):
        events &= visits.is_observed
        if 0 < events.sum() <= MAX_EVENT_RATE * len(rewards):
            yield is_high, events


def _index_pairs(visits: Visits) -> _Pairs:
    arm_count = len(visits.arm_names)
    size = (visits.source_count + 1) * arm_count
    keys: Array = visits.sources.codes.astype(np.int32 if size < 2**31 else np.int64)
    keys *= arm_count
    keys += visits.arms
    indices: Array
    if size <= _MAX_DENSE_PAIRS:
        is_present = np.zeros(size, bool)
        is_present[keys] = True
        distinct = np.flatnonzero(is_present).astype(np.int32)
        indices = (is_present.cumsum(dtype=np.int32) - 1)[keys]
    else:
        distinct, indices = np.unique(keys, return_inverse=True)
    return _Pairs(*np.divmod(distinct, arm_count), indices)
