"""The data that an audit produces."""

from dataclasses import dataclass

from steadyarm.arms import Arms
from steadyarm.core.statistics import Estimate
from steadyarm.live.settings import SourceCap

#: The key of `best_policies` for the overall recommendation.
ALL_THREATS = "all"


@dataclass(frozen=True)
class AuditRow:
    """One policy under one threat model. Regrets are means over held-out runs, in reward units.

    If the arms have `trials`, a regret is a posterior mean, and its interval is a 90% credible
    interval. Otherwise the interval is a 95% confidence interval for the simulation's noise.
    Attacks are searched, and hijacks confirmed, on the measured means.

    Attributes:
        policy: its spec.
        clean_regret, clean_interval: its regret without attack.
        learns: whether that is significantly, and at least 10%, below that of uniform allocation.
        hijack_cost: the minimum budget found that hijacks half of the runs. It is an upper bound,
            and None means only that none was found up to `searched_up_to`.
        hijack_identities: for bots, the fewest identities found with which that attack gets past
            the source defence, and `hijack_identity_visits` the visits that they send in total.
        attack, target: the hijack. `simulate` replays it with `budget=hijack_cost`.
        hijacked_share, replay_seed: the hijacked share of the confirmation runs, and their seed.
        worst_regret, worst_interval: its regret under the worst attack found at the audit's
            budget.
        worst_attack, worst_target, worst_budget: that attack, or None if no attack added regret.
            Its budget is below the audit's if spending less caused more regret.
        low_budget_regret, high_budget_regret: the worst regret at 0.3 and 3 times the budget.
        mean_worst_regret: the mean of those three, on which the recommendation is based.
        search: the effort of the search: "full", "reduced" or "minimal".
        runs: the number of held-out runs behind each statistic.
        is_external: whether the policy is an `ExternalPolicy`, which has no price in identities.
    """

    policy: str
    threat: str
    clean_regret: float
    clean_interval: tuple[float, float]
    learns: bool
    hijack_cost: float | None
    hijack_identities: int | None
    hijack_identity_visits: float | None
    searched_up_to: float
    attack: str | None
    target: int | None
    hijacked_share: float | None
    replay_seed: int | None
    worst_regret: float
    worst_interval: tuple[float, float]
    worst_attack: str | None
    worst_target: int | None
    worst_budget: float | None
    low_budget_regret: float
    low_budget_interval: tuple[float, float]
    high_budget_regret: float
    high_budget_interval: tuple[float, float]
    mean_worst_regret: float
    mean_worst_interval: tuple[float, float]
    search: str
    runs: int
    is_external: bool

    @property
    def budget_regrets(self) -> list[Estimate]:
        """The worst regret at each of the threat model's `budget_ranges`."""
        return [
            Estimate(self.low_budget_regret, *self.low_budget_interval),
            Estimate(self.worst_regret, *self.worst_interval),
            Estimate(self.high_budget_regret, *self.high_budget_interval),
        ]


@dataclass(frozen=True, repr=False, eq=False)
class AuditResult:
    """The serializable part of an `AuditReport`, which documents the fields."""

    arms: Arms
    horizon: int
    budgets: dict[str, float]
    budget_is_default: bool
    ceiling: float
    budget_ranges: dict[str, list[float]]
    uniform_regret: float
    uniform_interval: tuple[float, float]
    posterior_draws: int
    scored_threats: list[str]
    best_policies: dict[str, list[str]]
    runs: int
    seed: int
    source_cap: SourceCap
    delay: int
    batch: int
    rows: list[AuditRow]
    warnings: list[str]

    @property
    def budget(self) -> float:
        """The maximum of `budgets`. They differ only as defaults, if the reward range is not 1."""
        return max(self.budgets.values())

    @property
    def threats(self) -> list[str]:
        return list(dict.fromkeys(row.threat for row in self.rows))

    @property
    def worst_regrets(self) -> dict[str, float]:
        """Each policy's worst regret over the threat models."""
        worst: dict[str, float] = {}
        for row in self.rows:
            worst[row.policy] = max(worst.get(row.policy, 0.0), row.worst_regret)
        return worst

    @property
    def scores(self) -> dict[str, float]:
        """Each policy's highest `mean_worst_regret` over `scored_threats`, in ascending order."""
        rows = sorted(self.rows, key=lambda row: row.mean_worst_regret)
        highest = {
            row.policy: row.mean_worst_regret for row in rows if row.threat in self.scored_threats
        }
        return dict(sorted(highest.items(), key=lambda item: item[1]))

    @property
    def recommended(self) -> str | None:
        """The policy with the lowest score among those that learn, if any does."""
        return next(iter(self.best_policies[ALL_THREATS]), None)
