"""Successive halving for the attack that maximizes a policy's regret at a fixed budget."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from steadyarm.auditing.effort import Rungs
from steadyarm.auditing.evaluator import AttackEvaluator, Candidate

_RETARGETED_COUNT = 3
# The share of a budget's candidates that the next lower budget gets, and their minimum number.
_KEPT_SHARE, _MIN_KEPT_COUNT = 0.4, 8


class RegretSearch(NamedTuple):
    #: The candidate with the highest regret. Measure it on other seeds.
    worst: Candidate
    #: The initial candidates, in descending order of their regret in the first rung.
    ranking: list[Candidate]
    #: Whether any candidate hijacked more than half of its runs.
    has_hijack: bool


def find_worst_attack(
    evaluator: AttackEvaluator, targets: Sequence[int], budget: float, rungs: Rungs
) -> Candidate:
    """Search all candidates at one budget."""
    candidates = evaluator.list_candidates(targets[0]) + _evolve(evaluator, targets[0], budget)
    return _run_rungs(evaluator, candidates, targets, budget, rungs).worst


def search_budgets(
    evaluator: AttackEvaluator, targets: Sequence[int], budgets: Iterable[float]
) -> dict[float, RegretSearch]:
    """Search the positive budgets in descending order, each with the best of the previous one.

    The highest budget separates the candidates most clearly from the noise of a run.
    """
    searches: dict[float, RegretSearch] = {}
    candidates = evaluator.list_candidates(targets[0])
    fixed_count = len(candidates)
    for budget in sorted(filter(None, set(budgets)), reverse=True):
        # Evolution is repeated only while its variants compete with the fixed ones.
        if not searches or any(x.variant >= fixed_count for x in candidates[:_MIN_KEPT_COUNT]):
            candidates = candidates + _evolve(evaluator, targets[0], budget)
        search = _run_rungs(evaluator, candidates, targets, budget, evaluator.effort.rungs)
        candidates = search.ranking[: max(round(_KEPT_SHARE * len(candidates)), _MIN_KEPT_COUNT)]
        searches[budget] = search
    return searches


def _evolve(evaluator: AttackEvaluator, target: int, budget: float) -> list[Candidate]:
    return evaluator.evolve_variants(target, budget, lambda result: result.regret[0])


def _run_rungs(
    evaluator: AttackEvaluator,
    candidates: list[Candidate],
    targets: Sequence[int],
    budget: float,
    rungs: Rungs,
) -> RegretSearch:
    regrets: dict[Candidate, list[float]] = defaultdict(list)
    hijack_counts: dict[Candidate, int] = defaultdict(int)

    def rank_candidates(candidates: list[Candidate], index: int) -> list[Candidate]:
        for candidate in candidates:
            if len(regrets[candidate]) < sum(runs for runs, _ in rungs[: index + 1]):
                # The label is hashed into the seed.
                seed_label, runs = f"heat {index}", rungs[index][0]
                result = evaluator.run_candidate(candidate, budget, seed_label, runs)
                regrets[candidate] += result.regret.tolist()
                hijack_counts[candidate] += int(result.hijacked.sum())
        return sorted(candidates, key=lambda each: -float(np.mean(regrets[each])))

    ranking = rank_candidates(candidates, 0)
    best = ranking[: rungs[0][1]]
    # A target with a larger gap is harder to promote, but causes more regret once promoted.
    best += [Candidate(x.variant, arm) for x in best[:_RETARGETED_COUNT] for arm in targets[1:]]
    for index, (_, kept_count) in enumerate(rungs):
        best = rank_candidates(best, index)[:kept_count]
    has_hijack = any(2 * hijack_counts[each] > len(regrets[each]) for each in regrets)
    return RegretSearch(best[0], ranking, has_hijack)
