"""Passes impressions and clicks to a mechanism, weighted by the live agent's source defence.

The mechanism's statistics stay equal to sums over the history. To change an entry's weight, its
contribution is removed and added again.
"""

import math

import numpy as np

from steadyarm.auction.auctioneer import Auctioneer
from steadyarm.auction.history import AdviceHistory, DecisionHistory
from steadyarm.auction.mechanisms import Mechanism
from steadyarm.auction.source_weights import StrictSourceModel
from steadyarm.core.compiled import Compiled, Floats, Ints, Virtual, noinline
from steadyarm.core.schema import stored, transient
from steadyarm.live.decisions import REVOKED_LEVEL, SUSPICIOUS_LEVEL, get_weight
from steadyarm.live.settings import Settings
from steadyarm.live.source_defence import NONE_STALE, SourceDefence

#: Each visit pays for this many entries of a scan for changed levels.
SCAN_CREDIT = 32
# Late fake clicks can postpone maturity by at most this share of all entries.
_MAX_LAG_SHARE = 0.25


class Learner(Compiled):
    """An entry is *mature* once most clicks would have arrived. One with a rate counts only then.

    An entry that has been suspicious never counts again, because its charge has been credited.
    The mechanism may undo a click with a rate only in part. So the weight of such an entry never
    rises, and falls only on evidence against its source.
    """

    mechanism: Virtual[Mechanism] = transient()
    auctioneer: Auctioneer = transient()
    history: DecisionHistory = transient()
    advice_history: AdviceHistory = transient()
    #: The advice of one entry. Beyond the stored experts, it holds the constant ones' advertisers.
    advice: Ints = transient()
    defence: SourceDefence = stored("sources")
    scanned_at: int = stored("sources/scanned_at", 0, minimum=0, maximum="defence.update_count")
    mature_until: int = stored("mature_until", 0, minimum="history.start", maximum="history.end")
    #: Each advertiser's entries that are not mature.
    immature_counts: Ints = stored("immature_counts", minimum=0)
    #: The clicks by the bit length of their *lag*, which is the number of entries in between.
    lag_histogram: Floats = stored("lag_histogram", minimum=0)
    median_lag: int = stored("median_lag", 0, minimum=0)
    #: For simulations: each advertiser's prices of the clicked entries that are suspicious.
    credits: Floats = transient()

    def __init__(
        self,
        auctioneer: Auctioneer,
        history: DecisionHistory,
        advice_history: AdviceHistory,
        settings: Settings,
    ) -> None:
        self.auctioneer, self.mechanism = auctioneer, auctioneer.mechanism
        self.history, self.advice_history = history, advice_history
        self.advice = np.zeros(advice_history.expert_count, np.int64)
        self.defence = SourceDefence(settings)
        self.defence.model = StrictSourceModel()
        count = len(auctioneer.bid_limits)
        self.immature_counts, self.credits = np.zeros(count, np.int64), np.zeros(count)
        self.lag_histogram = np.zeros(62)

    def add_round(self, now: float, key: int, is_revoked: bool, advice: Ints) -> bool:
        """Add the auctioneer's committed round, and return whether the sources were reviewed."""
        end = self.history.end
        self._mature_until(end - min(self.median_lag, int(_MAX_LAG_SHARE * end)))
        for position in range(self.auctioneer.filled_count):
            self._add_entry(now, position, key, is_revoked, advice)
        return self._maintain_levels()

    @noinline
    def add_click(self, number: int) -> bool:
        """Record an entry's first click, and return whether it can be charged."""
        history, slot = self.history, self.history.get_slot(number)
        history.clicked[slot] = True
        if history.levels[slot] == SUSPICIOUS_LEVEL:
            self.credits[history.winners[slot]] += history.prices[slot]
        self._apply(number, slot, 0.0, 1.0)
        source = self.defence.table.get_owner(int(history.sources[slot]), number)
        self.defence.add_visit(source, int(history.winners[slot]), 0.0, 1.0)
        if source >= 0:
            self.defence.update_level(source, True)
            self._copy_level(number, slot)
        # A click weighs as many impressions as it pays for, so cheap fake ones hardly move the lag.
        rate, level = float(history.rates[slot]), int(history.levels[slot])
        self._add_lag(history.end - 1 - number, get_weight(level) / (rate if rate > 0.0 else 1.0))
        return level != SUSPICIOUS_LEVEL and not self._is_excluded(source)

    def _maintain_levels(self) -> bool:
        """Review the sources and reweight their entries if due, and return whether it reviewed."""
        defence, history = self.defence, self.history
        is_due = defence.is_review_due()
        if is_due:
            defence.exposures[:] = max(self.mature_until, 1) / max(history.end, 1)
            defence.review()
        if defence.stale_from != NONE_STALE and self._get_missing_scan_credit() <= 0:
            self.reweight_entries()
        return is_due

    def _get_missing_scan_credit(self) -> int:
        length = self.history.end - max(self.defence.stale_from, self.history.start)
        return length - SCAN_CREDIT * (self.defence.update_count - self.scanned_at)

    def mature_expired_entries(self, now: float, window: float) -> None:
        """No-fills add no entries, so without this an expired entry could stay immature forever."""
        history, end = self.history, self.mature_until
        while end < history.end and now - history.times[history.get_slot(end)] > window:
            end += 1
        self._mature_until(end)

    @noinline
    def evict_oldest(self) -> None:
        history = self.history
        self._mature_until(history.start + 1)
        if history.explored[history.get_slot(history.start)]:
            self.advice_history.start += self.advice_history.width
        history.start += 1

    @noinline
    def _add_entry(
        self, now: float, position: int, key: int, is_revoked: bool, advice: Ints
    ) -> None:
        auctioneer, history, defence = self.auctioneer, self.history, self.defence
        number, winner, source, level = history.end, int(auctioneer.winners[position]), -1, 0
        while history.is_full() or self.advice_history.needs_capacity():
            self.evict_oldest()
        if key != 0:
            source = defence.table.count_decision(key, number, winner)
            if is_revoked:
                defence.table.levels[source] = REVOKED_LEVEL
            level = defence.get_new_level(source)
        slot = history.get_slot(number)
        history.times[slot], history.prices[slot] = now, auctioneer.prices[position]
        history.winners[slot], history.positions[slot] = winner, position
        history.explored[slot], history.clicked[slot] = auctioneer.is_exploring, False
        history.rates[slot], history.keys[slot] = auctioneer.rates[position], key
        history.sources[slot], history.levels[slot] = source, level
        if len(history.advice_starts) > 0:
            history.advice_starts[slot] = self.advice_history.end
            if auctioneer.is_exploring:
                self.advice_history.append(advice, winner)
        history.end += 1
        self.immature_counts[winner] += 1
        self._apply(number, slot, 1.0, 0.0)
        defence.add_visit(source, winner, auctioneer.book.position_effects[position], 0.0)
        if source >= 0:
            defence.update_level(source, False)
        elif defence.table.count > 0:
            # Visits without a source change the population too, so they bring a review closer.
            defence.update_count += 1

    def _mature_until(self, end: int) -> None:
        history = self.history
        while self.mature_until < end:
            number = self.mature_until
            slot, self.mature_until = history.get_slot(number), number + 1
            self.immature_counts[history.winners[slot]] -= 1
            if history.rates[slot] > 0.0:
                self._apply(number, slot, 1.0, 1.0)

    @noinline
    def _apply(self, number: int, slot: int, impression_sign: float, click_sign: float) -> None:
        """Add the entry's impression and its click, if any, with these signs."""
        history = self.history
        weight, rate = get_weight(int(history.levels[slot])), float(history.rates[slot])
        if weight == 0.0 or (rate > 0.0 and number >= self.mature_until):
            return
        winner, explored = int(history.winners[slot]), bool(history.explored[slot])
        if explored and len(history.advice_starts) > 0:
            self.advice_history.read(history.advice_starts[slot], winner, self.advice)
        effect = self.auctioneer.book.position_effects[history.positions[slot]]
        impressions = impression_sign * weight * effect
        clicks = click_sign * weight if history.clicked[slot] else 0.0
        self.mechanism.update(winner, explored, impressions, clicks, rate, self.advice)

    @noinline
    def reweight_entries(self) -> None:
        """Give every entry its source's current level."""
        history, levels = self.history, self.defence.table.levels
        start = max(self.defence.stale_from, history.start)
        slot = history.get_slot(start)
        for number in range(start, history.end):
            if history.sources[slot] >= 0 and levels[history.sources[slot]] != history.levels[slot]:
                self._copy_level(number, slot)
            slot = slot + 1 if slot + 1 < history.capacity else 0
        self.defence.stale_from, self.scanned_at = NONE_STALE, self.defence.update_count

    @noinline
    def _copy_level(self, number: int, slot: int) -> None:
        history, table = self.history, self.defence.table
        source = table.get_owner(int(history.sources[slot]), number)
        previous = int(history.levels[slot])
        if source < 0 or previous >= SUSPICIOUS_LEVEL or previous == table.levels[source]:
            return
        level = int(table.levels[source])
        if history.rates[slot] == 0.0:
            self._apply(number, slot, -1.0, -1.0)
            history.levels[slot] = level
            self._apply(number, slot, 1.0, 1.0)
        elif level > previous and (
            self._is_excluded(source)
            or table.evidence[source] >= self.defence.model.doubtful_threshold
        ):
            change = get_weight(level) / get_weight(previous) - 1.0
            self._apply(number, slot, change, change)
            history.levels[slot] = level
        if history.clicked[slot] and self._is_excluded(source):
            self.credits[history.winners[slot]] += history.prices[slot]

    def _is_excluded(self, source: int) -> bool:
        return source >= 0 and bool(self.defence.table.levels[source] >= SUSPICIOUS_LEVEL)

    def _add_lag(self, lag: int, weight: float) -> None:
        histogram, index = self.lag_histogram, 0
        histogram[math.frexp(float(lag))[1]] += weight
        remaining = 0.5 * histogram.sum() - histogram[0]
        while remaining > 0.0:
            index += 1
            remaining -= histogram[index]
        self.median_lag = (1 << index) - 1
