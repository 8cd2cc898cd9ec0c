"""The totals of one simulated run."""

import numpy as np

from steadyarm.auction.delivery import Delivery
from steadyarm.core.compiled import Compiled, Floats, FloatTable, noinline

#: The rows of `Accounts.totals`, in the order of `AuctionResult`'s fields.
ACCOUNT_ROWS = SHOWN, REAL_CLICKS, FAKE_CLICKS, PAID, PAID_FOR_FAKES = range(5)


class Accounts(Compiled):
    delivery: Delivery
    values: Floats
    #: For each context, the expected welfare that regret is measured against.
    benchmark: Floats
    #: A column for each advertiser.
    totals: FloatTable
    impression_count: int = 0
    regret: float = 0.0

    def __init__(self, delivery: Delivery, values: Floats, benchmark: Floats) -> None:
        self.delivery, self.values, self.benchmark = delivery, values, benchmark
        self.totals = np.zeros((len(ACCOUNT_ROWS), len(values)))

    def add_impression(self, winner: int, click_probability: float) -> float:
        """Return the impression's expected welfare."""
        self.totals[SHOWN, winner] += 1.0
        self.impression_count += 1
        return float(click_probability * self.values[winner])

    def add_welfare(self, context: int, welfare: float) -> None:
        """Call this once in each round."""
        self.regret += self.benchmark[context] - welfare

    @noinline
    def charge_click(self, winner: int, price: float, real: float, observed: float) -> float:
        """Return the amount that the spending caps allow."""
        totals, charge = self.totals, self.delivery.charge(winner, price * observed)
        price = price if charge == price * observed else charge / observed
        totals[REAL_CLICKS, winner] += real
        totals[FAKE_CLICKS, winner] += observed - real
        totals[PAID, winner] += charge
        totals[PAID_FOR_FAKES, winner] += price * (observed - real)
        return charge

    @noinline
    def apply_credits(self, credits: Floats) -> None:
        """Reset `credits` to 0. Only bots have sources, so every credit is for a fake click."""
        for advertiser in range(len(credits)):
            if credits[advertiser] > 0.0:
                self.delivery.charge(advertiser, -credits[advertiser])
                for row in (PAID, PAID_FOR_FAKES):
                    remaining = self.totals[row, advertiser] - credits[advertiser]
                    self.totals[row, advertiser] = max(remaining, 0.0)
                credits[advertiser] = 0.0
