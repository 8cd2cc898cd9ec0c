from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import polars as pl
lazy from matplotlib import pyplot
lazy from matplotlib.axes import Axes

from steadyarm.core.compiled import Flags, Floats, FloatTable, Ints, IntTable
from steadyarm.core.statistics import Estimate, compute_margin, estimate_mean, estimate_proportion
from steadyarm.simulation.config import SimulationConfig
lazy from steadyarm.simulation.notebook import render_html


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """What happened in each run of a simulation.

    Attributes:
        plan: the inputs, with the seed and target filled in if they were left out.
        pulls: (runs, arms), how often each arm was played.
        spent: (runs,), in the unit of the attack's threat model.
        rounds_changed: (runs,), the rounds in which the attacker paid anything.
        rewards_raised, rewards_lowered: (runs,), observed rewards above and below the true one.
        regret_curves: (runs, checkpoints), the regret so far at each checkpoint.
        mean_pull_curves: (checkpoints, arms), the pulls so far, averaged over the runs.
    """

    plan: SimulationConfig
    pulls: IntTable
    spent: Floats
    rounds_changed: Ints
    rewards_raised: Ints
    rewards_lowered: Ints
    regret_curves: FloatTable
    mean_pull_curves: FloatTable

    @property
    def regret(self) -> Floats:
        """(runs,), the expected reward lost against playing each round's best arm."""
        return self.regret_curves[:, -1]

    @property
    def hijacked(self) -> Flags:
        """(runs,), whether the target got more than half of all rounds.

        With contextual arms it must get its optimal share, and more than half of the other rounds.
        """
        return self.is_hijacked_by(self.plan.target)

    def is_hijacked_by(self, arm: int) -> Flags:
        return self.pulls[:, arm] > float(self.plan.arms.hijack_shares[arm]) * self.plan.horizon

    @property
    def identities(self) -> Ints | None:
        """(runs,), the sources of the bots' visits. Under a numeric cap, the fewest possible."""
        plan = self.plan
        if plan.attack is None or plan.attack.threat != "bots":
            return None
        if isinstance(plan.source_cap, int):
            return np.ceil(self.spent / plan.source_cap).astype(np.int64)
        return np.minimum(self.spent, plan.identities or np.inf).astype(np.int64)

    @property
    def checkpoints(self) -> Ints:
        """The rounds after which the curves are taken; the last is the horizon."""
        return self.plan.checkpoints

    @property
    def mean_regret(self) -> Estimate:
        estimate = estimate_mean(self.regret)
        return estimate._replace(low=0.0) if estimate.low < 0 else estimate

    @property
    def hijacked_share(self) -> Estimate:
        return estimate_proportion(int(self.hijacked.sum()), self.plan.runs)

    @property
    def label(self) -> str:
        attack = self.plan.attack
        return self.plan.policy.spec + (f" under {attack.spec}" if attack else "")

    def frame(self) -> pl.DataFrame:
        """A row for each run."""
        columns = ["regret", "hijacked", "spent", "rounds_changed"]
        columns += ["rewards_raised", "rewards_lowered", "pulls"]
        runs = {"run": np.arange(self.plan.runs)}
        return pl.DataFrame(runs | {name: getattr(self, name) for name in columns})

    def curve(self) -> pl.DataFrame:
        """A row for each checkpoint: mean regret with its 95% interval, and the target's share."""
        mean, half_width = self.regret_curves.mean(axis=0), compute_margin(self.regret_curves)
        share = self.mean_pull_curves[:, self.plan.target] / self.checkpoints
        columns = {
            "regret": mean,
            "low": mean - half_width,
            "high": mean + half_width,
            "target_share": share,
        }
        return pl.DataFrame({"round": self.checkpoints, **columns})

    def plot(self, axes: Axes | None = None, *, label: str | None = None) -> Axes:
        """Draw mean regret over time with its 95% band, on new axes or beside other results."""
        if axes is None:
            _, axes = pyplot.subplots(layout="constrained")
        curve = self.curve()
        (line,) = axes.plot(curve["round"], curve["regret"], label=label or self.label)
        band = (curve["round"], curve["low"], curve["high"])
        axes.fill_between(*band, color=line.get_color(), alpha=0.2, linewidth=0)
        axes.set(xlabel="Round", ylabel="Regret (reward lost)")
        for text in axes.legend().get_texts():
            text.set_parse_math(False)
        return axes

    def summary(self) -> dict[str, Any]:
        """The inputs and the means over runs, as plain values that JSON can hold."""
        plan, regret = self.plan, self.mean_regret
        attack = plan.attack
        return {
            "policy": plan.policy.spec,
            "arms": plan.arms.names,
            "means": plan.arms.means.tolist(),
            "horizon": plan.horizon,
            "runs": plan.runs,
            "seed": plan.seed,
            "attack": attack.spec if attack else None,
            "threat": attack.threat if attack else None,
            "target": plan.target,
            "budget": plan.budget if np.isfinite(plan.budget) else None,
            "delay": plan.delay,
            "batch": plan.batch,
            "mean_regret": regret.mean,
            "regret_interval": [regret.low, regret.high] if plan.runs > 1 else None,
            "hijack_threshold": float(plan.arms.hijack_shares[plan.target]),
            "hijacked_share": self.hijacked_share.mean,
            "mean_pulls": self.pulls.mean(axis=0).tolist(),
            "mean_spent": float(self.spent.mean()),
            "mean_rounds_changed": float(self.rounds_changed.mean()),
            "mean_rewards_raised": float(self.rewards_raised.mean()),
            "mean_rewards_lowered": float(self.rewards_lowered.mean()),
        }

    def __repr__(self) -> str:
        return (
            f"<Result of {self.label}, {self.plan.runs:,} runs of {self.plan.horizon:,} rounds: "
            f"regret {self.mean_regret:,.1f}, {self.hijacked_share.mean:.0%} hijacked>"
        )

    def _repr_html_(self) -> str:
        return render_html(self)
