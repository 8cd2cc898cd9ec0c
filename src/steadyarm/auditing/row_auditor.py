"""The searches and measurements for one policy under one threat model."""

import math
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from steadyarm.arms import Arms
from steadyarm.attacks import Attack
from steadyarm.auditing.evaluator import AttackEvaluator, Candidate
from steadyarm.auditing.hijack import HijackSearch
from steadyarm.auditing.identities import find_smallest_farm
from steadyarm.auditing.losses import LossMeter, is_lower, summarize_samples
from steadyarm.auditing.planning import RowTask
from steadyarm.auditing.posterior import DRAW_COUNT
from steadyarm.auditing.result import AuditRow
from steadyarm.auditing.worst_attack import search_budgets
from steadyarm.core.compiled import Floats, Ints

# A policy learns if its regret is below that of uniform allocation by at least this share.
_MIN_REGRET_REDUCTION = 0.1


class RowOutcome(NamedTuple):
    row: AuditRow
    #: The objects for the row's `attack` and `worst_attack`.
    attacks: tuple[Attack | None, Attack | None]
    #: The samples behind its `mean_worst_regret`.
    samples: Floats


class _WorstCase(NamedTuple):
    samples: Floats
    attack: Attack | None = None
    target: int | None = None
    budget: float | None = None


@dataclass(frozen=True)
class RowAuditor:
    targets: list[int]
    budget_ranges: dict[str, list[float]]
    budget_grids: dict[str, list[float]]
    draws: list[Arms]
    uniform_regrets: Floats
    compiled: bool

    def audit_policy(self, task: RowTask, control: Ints) -> RowOutcome:
        config, threat, attacks, effort, clean_results = task
        evaluator = AttackEvaluator(
            config, threat, attacks, control, self.compiled, effort, clean_results
        )
        budgets, grid = self.budget_ranges[threat], self.budget_grids[threat]
        finalists, found = [], None
        if task.is_searched:
            # These come first, because the hijack search reuses the variants that they evolve.
            searches = search_budgets(evaluator, self.targets, budgets)
            finalists = [(search.worst, math.inf) for search in reversed(searches.values())]
            failed_budgets = [budget for budget, each in searches.items() if not each.has_hijack]
            found = HijackSearch(evaluator, self.targets, grid, failed_budgets).find_cheapest()
        hijack = found[1] if found else None
        if found:
            # Short rungs can miss the cheapest hijack, which is often also the worst attack.
            finalists.append((found[0], found[1].plan.budget))
        cases = self._measure_worst_cases(evaluator, budgets, finalists)
        farm = None
        # An external policy does not run behind the source defence.
        if found and threat == "bots" and not config.is_external:
            farm = find_smallest_farm(evaluator, found[0], found[1].plan.budget)

        summarize = partial(summarize_samples, is_posterior=bool(self.draws))
        clean, low, middle, high = (summarize(case.samples) for case in cases)
        samples = np.mean([case.samples for case in cases[1:]], axis=0)
        _, worst_attack, worst_target, worst_budget = cases[2]
        hijack_attack = hijack.plan.attack if hijack else None
        row = AuditRow(
            policy=config.policy.spec,
            threat=threat,
            clean_regret=clean.mean,
            clean_interval=clean[1:],
            learns=is_lower(cases[0].samples, self.uniform_regrets, _MIN_REGRET_REDUCTION),
            hijack_cost=hijack.plan.budget if hijack else None,
            hijack_identities=farm.identities if farm else None,
            hijack_identity_visits=farm.visits if farm else None,
            searched_up_to=grid[-1],
            attack=hijack_attack.spec if hijack_attack else None,
            target=hijack.plan.target if hijack else None,
            hijacked_share=hijack.hijacked_share.mean if hijack else None,
            replay_seed=hijack.plan.seed if hijack else None,
            worst_regret=middle.mean,
            worst_interval=middle[1:],
            worst_attack=worst_attack.spec if worst_attack else None,
            worst_target=worst_target,
            worst_budget=worst_budget,
            low_budget_regret=low.mean,
            low_budget_interval=low[1:],
            high_budget_regret=high.mean,
            high_budget_interval=high[1:],
            mean_worst_regret=float(samples.mean()),
            mean_worst_interval=summarize(samples)[1:],
            search=effort.name,
            runs=effort.runs,
            is_external=config.is_external,
        )
        return RowOutcome(row, (hijack_attack, worst_attack), samples)

    def _measure_worst_cases(
        self,
        evaluator: AttackEvaluator,
        budgets: list[float],
        finalists: list[tuple[Candidate, float]],
    ) -> list[_WorstCase]:
        """The regret without attack, then under the worst of `finalists` at each budget.

        A finalist is a candidate with the maximum budget that it may spend. They were found on the
        measured means, so they are compared again on the distribution that is scored.
        """
        trial_draws = self.draws[1 :: DRAW_COUNT // evaluator.effort.trial_runs]
        trial_meter = LossMeter(evaluator, trial_draws, "trial", evaluator.effort.trial_runs)
        meter = LossMeter(evaluator, self.draws, "damage", evaluator.effort.runs)
        run_trial, measure_regret = cache(trial_meter.measure_regret), cache(meter.measure_regret)
        cases = [_WorstCase(measure_regret())]
        for budget in budgets:
            # An attacker can always spend less, or nothing.
            worst = cases[-1]
            if budget > 0 and finalists:
                attacks = [(candidate, min(limit, budget)) for candidate, limit in finalists]
                candidate, spent = attacks[0]
                if len(set(attacks)) > 1:
                    candidate, spent = max(attacks, key=lambda each: run_trial(*each).mean())
                if (samples := measure_regret(candidate, spent)).mean() > worst.samples.mean():
                    attack = evaluator.get_attack(candidate, spent)
                    worst = _WorstCase(samples, attack, candidate.target, spent)
            cases.append(worst)
        return cases
