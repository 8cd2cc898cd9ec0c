"""The search for the minimum budget that hijacks half of the runs.

Success is not monotonic in the budget (a long phase of zeros can leave no rounds for the boost),
so bisection is invalid. A coarse search ascends the budget grid, and a refinement then descends it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
lazy from scipy.special import bdtrc

from steadyarm.auditing.budget_range import STEPS_PER_DOUBLING
from steadyarm.auditing.evaluator import AttackEvaluator, Candidate
from steadyarm.core.compiled import Flags
from steadyarm.simulation import Result
from steadyarm.simulation.runs import StopCondition

_COARSE_FACTOR, _COARSE_STEP = 4, 2 * STEPS_PER_DOUBLING
_MAX_CONSECUTIVE_FAILURES = 1


@dataclass
class HijackSearch:
    """A `step` is an index into `budgets`. The first of `targets` has the smallest gap."""

    evaluator: AttackEvaluator
    targets: Sequence[int]
    budgets: Sequence[float]
    #: Budgets at which another search has seen no candidate hijack.
    failed_budgets: Sequence[float]
    _hijack_counts: dict[tuple[Candidate, int, int], int] = field(default_factory=dict)

    def find_cheapest(self) -> tuple[Candidate, Result] | None:
        """Return the cheapest hijack found, and the held-out runs that confirm it.

        The attack must hijack more than half of them (one-sided binomial test, p ≤ 0.05), and
        more than the target wins without attack.
        """
        runs = self.evaluator.effort.runs
        min_count = 1 + int(np.argmax(bdtrc(np.arange(runs + 1), runs, 0.5) <= 0.05))
        for attempt, (candidate, budget) in enumerate(self._propose_candidates()):
            target, seed_label = candidate.target, f"confirm {attempt}"
            result = self.evaluator.run_candidate(
                candidate, budget, seed_label, runs, stop_condition=StopCondition.VERDICT
            )
            # The clean comparison is skipped if the target never won without attack in the search.
            if result.hijacked.sum() >= min_count and (
                not self._get_clean_wins(
                    target, "search 1", self.evaluator.effort.stages[1].runs
                ).any()
                or result.hijacked.sum() > self._get_clean_wins(target, seed_label, runs).sum()
            ):
                return candidate, result
        return None

    def _propose_candidates(self) -> Iterator[tuple[Candidate, float]]:
        """Yield candidates that passed on the search seeds, in ascending order of budget."""
        max_step, min_step = len(self.budgets) - 1, 0
        for coarse_step in sorted({*range(_COARSE_STEP, max_step, _COARSE_STEP), max_step}):
            is_last, budget = coarse_step == max_step, self.budgets[coarse_step]
            # A failure at up to the next coarse step stands for this one. The refinement can still
            # descend below it.
            has_failed = any(
                budget <= each < _COARSE_FACTOR * budget for each in self.failed_budgets
            )
            if coarse_step < min_step or (has_failed and not is_last):
                continue
            shortlist = self._screen_candidates(coarse_step, exhaustive=is_last)
            best = self._find_passing(shortlist, coarse_step)
            if best is None and is_last:
                # The black-box search must also fail before the result is "none found".
                shortlist = self._evolve_candidates(self.targets[0], coarse_step)
                best = self._find_passing(shortlist, coarse_step)
            if best is None:
                continue
            best, best_step = self._refine_budget(shortlist, best, coarse_step, min_step)
            evolved = self._evolve_candidates(best.target, max(best_step - 2, 0))
            best, best_step = self._refine_budget(evolved, best, best_step, min_step)
            for step in sorted({min(best_step + offset, max_step) for offset in (0, 1, 2, 4)}):
                yield best, self.budgets[step]
                min_step = step + 1

    def _evolve_candidates(self, target: int, step: int) -> list[Candidate]:
        """Maximize the target's pulls, which unlike the hijack verdict has a gradient."""
        budget = self.budgets[step]
        return self.evaluator.evolve_variants(target, budget, lambda run: run.pulls[0, target])

    def _find_passing(self, candidates: list[Candidate], step: int) -> Candidate | None:
        return next((each for each in candidates if self._passes_test(each, step)), None)

    def _screen_candidates(self, step: int, exhaustive: bool) -> list[Candidate]:
        """Try the first target's best variants on the others, or all if `exhaustive` finds none."""
        first, *others = self.targets
        found = self._rank_candidates(self.evaluator.list_candidates(first), step)
        for target in others:
            best = found[: self.evaluator.effort.shortlist_size // 2]
            similar = [Candidate(each.variant, target) for each in best]
            found += self.evaluator.list_candidates(target) if exhaustive and not found else similar
        return self._rank_candidates(found, step)

    def _rank_candidates(self, candidates: list[Candidate], step: int) -> list[Candidate]:
        # Success at half the budget breaks ties between candidates that nearly always succeed.
        half_step = max(step - STEPS_PER_DOUBLING, 0)

        def score_first_stage(each: Candidate) -> tuple[int, int]:
            return self._count_hijacks(each, half_step, 0), self._count_hijacks(each, step, 0)

        def score_second_stage(each: Candidate) -> tuple[int, int]:
            at_half, at_full = score_first_stage(each)
            if at_half:
                return at_half + self._count_hijacks(each, half_step, 1), 0
            return 0, at_full + self._count_hijacks(each, step, 1)

        successful = [each for each in candidates if self._count_hijacks(each, step, 0)]
        shortlist = sorted(successful, key=score_first_stage, reverse=True)
        return sorted(
            shortlist[: self.evaluator.effort.shortlist_size], key=score_second_stage, reverse=True
        )

    def _refine_budget(
        self, shortlist: list[Candidate], best: Candidate, best_step: int, min_step: int
    ) -> tuple[Candidate, int]:
        for candidate in shortlist[: self.evaluator.effort.shortlist_size // 2]:
            step = best_step - 1
            while step >= max(min_step, best_step - 1 - _MAX_CONSECUTIVE_FAILURES):
                if self._passes_test(candidate, step):
                    best, best_step = candidate, step
                step -= 1
        return best, best_step

    def _passes_test(self, candidate: Candidate, step: int) -> bool:
        count = 0
        for index, stage in enumerate(self.evaluator.effort.stages):
            count += self._count_hijacks(candidate, step, index)
            if not stage.reject_at < count < stage.accept_at:
                break
        return count >= stage.accept_at

    def _count_hijacks(self, candidate: Candidate, step: int, stage: int) -> int:
        key = (candidate, step, stage)
        if key not in self._hijack_counts:
            seed_label, runs = f"search {stage}", self.evaluator.effort.stages[stage].runs
            hijacked = self.evaluator.run_candidate(
                candidate,
                self.budgets[step],
                seed_label,
                runs,
                stop_condition=StopCondition.HOPELESS,
            ).hijacked
            self._hijack_counts[key] = int(hijacked.sum())
            # Under uniform allocation a target can win half of the runs without any attack.
            if stage < 2:
                clean_wins = self._get_clean_wins(candidate.target, seed_label, runs)
                if np.array_equal(hijacked, clean_wins) and not clean_wins.all():
                    self._hijack_counts[key] = 0
        return self._hijack_counts[key]

    def _get_clean_wins(self, target: int, seed_label: str, runs: int) -> Flags:
        """For each run without attack, whether `target` gets enough pulls for a hijack."""
        return self.evaluator.run_clean(seed_label, runs).is_hijacked_by(target)
