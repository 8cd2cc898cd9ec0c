"""The number of identities with which a hijack by bots gets past the live source defence."""

import math
from typing import NamedTuple

from steadyarm.auditing.evaluator import AttackEvaluator, Candidate
from steadyarm.simulation.runs import StopCondition

# The defence discards part of a farm's visits, so it may send these multiples of the plain cost.
_BUDGET_MULTIPLES = (1.25, 4.0)
# The bisection ends when its bounds are within this factor.
_RESOLUTION = 1.45
# A farm passes if it hijacks this many runs before it fails in that many.
_REQUIRED_WINS, _ALLOWED_LOSSES = 5, 3


class Farm(NamedTuple):
    identities: int
    #: The total of all identities.
    visits: float


def find_smallest_farm(evaluator: AttackEvaluator, candidate: Candidate, cost: float) -> Farm:
    """`cost` is the budget with which `candidate` hijacks the policy without a source defence."""
    cap = evaluator.config.source_cap
    if cap != "auto":
        return Farm(1 if cap is None else math.ceil(cost / cap), cost)
    # With one visit each, bots cannot be told from honest visitors.
    best, failed = Farm(math.ceil(cost), cost), 0
    while evaluator.config.arms.bounded and best.identities > max(_RESOLUTION * failed, failed + 1):
        # A defended policy usually needs more than a tenth as many, so the search starts high.
        count = math.sqrt(failed * best.identities) if failed else best.identities / 4
        count = max(round(count), failed + 1)
        farms = (Farm(count, math.ceil(multiple * cost)) for multiple in _BUDGET_MULTIPLES)
        if found := next((farm for farm in farms if _hijacks(evaluator, candidate, farm)), None):
            best = found
        else:
            failed = count
    return best


def _hijacks(evaluator: AttackEvaluator, candidate: Candidate, farm: Farm) -> bool:
    settings = {"identities": farm.identities, "stop_condition": StopCondition.HOPELESS}
    wins = losses = 0
    while wins < _REQUIRED_WINS and losses < _ALLOWED_LOSSES:
        runs = min(_REQUIRED_WINS - wins, _ALLOWED_LOSSES - losses)
        hijacked = evaluator.run_candidate(
            candidate, farm.visits, f"farm {wins + losses}", runs, **settings
        ).hijacked
        wins, losses = wins + int(hijacked.sum()), losses + int((~hijacked).sum())
    return wins >= _REQUIRED_WINS
