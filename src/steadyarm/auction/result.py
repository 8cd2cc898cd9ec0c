from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyarm.auction.config import AuctionConfig
from steadyarm.auction.mechanisms import Truthfulness, assess_truthfulness
from steadyarm.core.compiled import Floats, FloatTable, Ints
from steadyarm.core.statistics import Estimate, estimate_mean


@dataclass(frozen=True, repr=False, eq=False)
class AuctionResult:
    """The outcome of each run of a simulated auction. Money is in the unit of the values.

    Attributes:
        plan: the inputs, with defaults resolved.
        spent: (runs,), in the unit of the attack's threat model, or the visits of a fraud's bots.
        regret_curves, revenue_curves: (runs, checkpoints), cumulative.
        utility_curves: (runs, checkpoints, advertisers), cumulative.
        lying_gains: (runs, checkpoints, advertisers), the best misreport's gain over the truthful
            bid in the next round. NaN if bids affect later rounds: see `shading_gains`.
        estimate_errors: (runs, checkpoints), the maximum error of the click estimates.
        shown, real_clicks, fake_clicks, paid, paid_for_fakes: (runs, advertisers), totals.
    """

    plan: AuctionConfig
    spent: Floats
    regret_curves: FloatTable
    revenue_curves: FloatTable
    utility_curves: NDArray[np.float64]
    lying_gains: NDArray[np.float64]
    estimate_errors: FloatTable
    shown: FloatTable
    real_clicks: FloatTable
    fake_clicks: FloatTable
    paid: FloatTable
    paid_for_fakes: FloatTable

    @property
    def checkpoints(self) -> Ints:
        """The rounds after which the curves are sampled; the last is the horizon."""
        return self.plan.checkpoints

    @property
    def truthfulness(self) -> Truthfulness:
        return assess_truthfulness(self.plan.mechanism, self.plan.setting)

    @property
    def regret(self) -> Floats:
        """(runs,), the welfare lost against the best expert, by the true values and click rates."""
        return self.regret_curves[:, -1]

    @property
    def mean_regret(self) -> Estimate:
        return estimate_mean(self.regret)

    @property
    def best_welfare(self) -> float:
        """The best expert's expected welfare over a run."""
        return float(self.plan.horizon * self.plan.market.shares @ self.plan.benchmark)

    @property
    def revenue(self) -> Floats:
        """(runs,), the total charges, including those for fake clicks."""
        return self.revenue_curves[:, -1]

    @property
    def utility(self) -> FloatTable:
        """(runs, advertisers), the value of the real clicks minus all payments."""
        return self.utility_curves[:, -1]

    @property
    def lying_gain_curves(self) -> FloatTable:
        """(runs, checkpoints), the maximum of `lying_gains` over the advertisers."""
        return np.asarray(self.lying_gains.max(axis=2))

    def summary(self) -> dict[str, Any]:
        """The inputs and the means over runs, as JSON-serializable values."""
        config, regret, attack = self.plan, self.mean_regret, self.plan.attack
        columns = ["shown", "real_clicks", "fake_clicks", "paid", "paid_for_fakes", "utility"]
        means = {column: getattr(self, column).mean(axis=0).tolist() for column in columns}
        gains, is_attacked = self.lying_gain_curves.mean(axis=0), attack or config.fraud
        return {
            "mechanism": config.mechanism.spec,
            "truthfulness": self.truthfulness._asdict(),
            "horizon": config.horizon,
            "runs": config.runs,
            "seed": config.seed,
            "attack": attack.spec if attack else None,
            "threat": attack.threat if attack else None,
            "bidder_fraud": asdict(config.fraud) if config.fraud else None,
            "target": config.market.names[config.target] if is_attacked else None,
            "budget": config.budget if is_attacked and np.isfinite(config.budget) else None,
            "mean_spent": float(self.spent.mean()),
            "best_welfare": self.best_welfare,
            "mean_regret": regret.mean,
            "regret_interval": [regret.low, regret.high] if config.runs > 1 else None,
            "mean_revenue": float(self.revenue.mean()),
            "checkpoints": self.checkpoints.tolist(),
            "mean_lying_gain": None if np.isnan(gains).any() else gains.tolist(),
            "advertisers": [
                {"name": name, "owner": config.market.owners[index]}
                | {"bidder": config.bidders[index].spec}
                | {column: means[column][index] for column in columns}
                for index, name in enumerate(config.market.names)
            ],
        }

    def __repr__(self) -> str:
        size = f"{self.plan.runs:,} runs of {self.plan.horizon:,} rounds"
        return (
            f"<AuctionResult of {self.plan.mechanism.spec}, {size}: "
            f"regret {self.mean_regret:,.1f}, revenue {self.revenue.mean():,.1f}>"
        )
