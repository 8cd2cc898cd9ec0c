import warnings
from collections.abc import Sequence

from numpy.typing import ArrayLike

from steadyarm.arms import Arms
from steadyarm.attacks import Attack
from steadyarm.core import defaults
from steadyarm.live.settings import SourceCap
from steadyarm.policies import Policy
from steadyarm.simulation.config import SimulationConfig
from steadyarm.simulation.execution import Execution
from steadyarm.simulation.executor import resolve_worker_count
from steadyarm.simulation.external.policy import describe_identical_runs
from steadyarm.simulation.result import Result


def simulate(
    policy: Policy | str,
    arms: Arms | ArrayLike,
    horizon: int = 10_000,
    *,
    runs: int = 100,
    seed: int | None = None,
    attack: Attack | str | None = None,
    target: int | str | None = None,
    budget: float | None = None,
    identities: int | None = None,
    source_cap: SourceCap = defaults.SOURCE_CAP,
    returning: float | None = None,
    delay: int = 0,
    batch: int = 1,
    checkpoints: int | Sequence[int] = 50,
    workers: int | None = None,
    compiled: bool = True,
    progress: bool | None = None,
) -> Result:
    """Run a policy against arms and an optional attacker, in many independent runs.

    >>> attack = "observation-free:zero_rounds=34,boost_rounds=66"
    >>> result = simulate("ucb", [0.9, 0.8], 50_000, runs=20, seed=1, attack=attack, target=1)
    >>> bool(result.hijacked.all())
    True

    Args:
        policy: a policy or its spec, such as "epsilon-greedy:epsilon=0.05".
        arms: an arms object, or a list of Bernoulli means.
        horizon: the rounds in a run.
        runs: how many independent runs to execute.
        seed: determines the result; by default a random one, which `result.plan` keeps.
        attack: an attack or its spec.
        target: the index or name of the arm that the attacker promotes; by default the second
            best.
        budget: the most that the attacker may spend, in its threat model's unit; None for no limit.
        identities: for bots, how many distinct visitors, accounts or addresses they come from.
        source_cap: the defence against those identities, as in `Agent`.
        returning: the share of honest visits from returning visitors. It is 0.6 if `identities`
            meets the default defence, and otherwise 0.
        delay: how many rounds a reward takes to arrive.
        batch: the policy learns from the rewards that have arrived only after every this many
            rounds.
        checkpoints: how many evenly spaced points the curves have, or the rounds to take them at.
        workers: threads, or processes for an `ExternalPolicy`; by default all cores. The numbers
            are the same for any count.
        compiled: False runs everything as plain Python, with the same numbers, for debugging.
        progress: whether to draw a progress bar; by default only on a terminal.
    """
    config = SimulationConfig.create(
        policy,
        arms,
        horizon=horizon,
        runs=runs,
        seed=seed,
        attack=attack,
        target=target,
        budget=budget,
        identities=identities,
        source_cap=source_cap,
        returning=returning,
        delay=delay,
        batch=batch,
        checkpoints=checkpoints,
    )
    execution = Execution(config, resolve_worker_count(workers), compiled=compiled)
    result = execution.run(config.policy.name, progress)
    if config.is_external and config.runs > 1 and (result.pulls == result.pulls[0]).all():
        warnings.warn(describe_identical_runs(config.policy.name), stacklevel=2)
    return result
