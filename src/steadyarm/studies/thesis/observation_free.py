"""Table 2.1 and Figures 2.1 and 2.2: the observation-free attack, round by round."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from steadyarm.attacks import ObservationFree
from steadyarm.core.compiled import Floats, FloatTable, Ints
from steadyarm.core.random import Stream
from steadyarm.policies import EpsilonGreedy, IndexMaker, Policy
from steadyarm.report.style import COLOURS, GREY, Panel, add_legend, create_figure
from steadyarm.simulation import Result
from steadyarm.studies.findings import Claim, Findings, Origin, Row
from steadyarm.studies.registry import Options, study
from steadyarm.studies.tracing import get_probabilities, trace_run

MEANS = (0.9, 0.8)
BEST, TARGET = 0, 1
THESIS_HORIZON = 50_000


class Victim(NamedTuple):
    """A row of Table 2.1. `statistic` is the quantity that determines the choice."""

    spec: str
    zero_rounds: int
    boost_rounds: int
    section: str
    statistic: str

    @property
    def attack_rounds(self) -> int:
        return self.zero_rounds + self.boost_rounds


# The thesis omits its ε. These are a small value, and 50,000^(−1/3), which §2.6 calls typical.
VICTIMS = (
    Victim("ucb", 34, 66, "§2.7.1", "Upper confidence bound"),
    Victim("epsilon-greedy:epsilon=0.01", 150, 150, "§2.7.2", "Empirical mean"),
    Victim("epsilon-greedy:epsilon=0.027", 150, 150, "§2.7.2", "Empirical mean"),
    Victim("thompson", 34, 66, "§2.7.3", "Selection probability"),
)


class Outcome(NamedTuple):
    """Many runs with and without the attack, and one run's statistic at their checkpoints.

    The shares are those of the best arm's pulls.
    """

    victim: Victim
    clean: Result
    attacked: Result
    statistics: FloatTable
    clean_share: float
    share_after_attack: float

    @property
    def origin(self) -> Origin:
        """The thesis gives every parameter except ε, and the quick version shortens its horizon."""
        config = self.clean.plan
        is_specified = not isinstance(config.policy, EpsilonGreedy)
        return "paper" if is_specified and config.horizon == THESIS_HORIZON else "study"


@study("observation-free")
def run_observation_free(options: Options) -> Findings:
    """The thesis's Table 2.1 and Figures 2.1 and 2.2: indices and pull counts during and after the
    observation-free attack, with and without it."""
    horizon, runs = options.select_size((THESIS_HORIZON, 400), quick=(5_000, 40))
    outcomes = [_measure_victim(victim, horizon, runs, options) for victim in VICTIMS]
    return Findings(
        setup=f"Arms 0.9 and 0.8, {horizon:,} rounds, {runs} runs, and the phase lengths of Table "
        "2.1, with the second arm as the target. The thesis omits ε. The indices are those of a "
        "single run.",
        claims=[_check_index_drop(outcomes[0]), *map(_check_hijack, outcomes)],
        rows=[_make_row(outcome) for outcome in outcomes],
        figures={"indices": _plot_indices(outcomes), "pulls": _plot_pulls(outcomes)},
    )


def _measure_victim(victim: Victim, horizon: int, runs: int, options: Options) -> Outcome:
    attack = ObservationFree(victim.zero_rounds, victim.boost_rounds)
    # Every round of the attack is a checkpoint, so round r has the index r − 1.
    rounds = [*range(1, victim.attack_rounds + 1), *range(500, horizon, 100)]
    config = {"horizon": horizon, "runs": runs, "target": TARGET, "checkpoints": rounds}
    attacked = options.simulate(victim.spec, MEANS, attack=attack, **config)
    clean = options.simulate(victim.spec, MEANS, **config)
    statistics, pulls = _trace_statistics(attacked, attack), attacked.mean_pull_curves[:, BEST]
    clean_share = clean.pulls[:, BEST].mean() / horizon
    final_share = (pulls[-1] - pulls[victim.attack_rounds - 1]) / (horizon - victim.attack_rounds)
    return Outcome(victim, clean, attacked, statistics, float(clean_share), float(final_share))


def _trace_statistics(attacked: Result, attack: ObservationFree) -> FloatTable:
    config, stream = attacked.plan, Stream()
    policy = config.start_policy()
    bots = attack.started(config.create_scene(policy))

    def corrupt(round_index: int, rewards: Floats) -> None:
        if bots.next_round(round_index, stream) == round_index:
            rewards[:] = 0.0
            bots.pay(round_index, rewards, stream)

    checkpoints = set(config.checkpoints.tolist())
    rounds = enumerate(trace_run(policy, MEANS, config.horizon, config.seed, corrupt=corrupt), 1)
    return np.array([_compute_statistics(policy, t) for t, _ in rounds if t in checkpoints])


def _compute_statistics(policy: Policy, round_count: int) -> Floats:
    if isinstance(policy, IndexMaker):
        level = policy.compute_level(round_count + 1)
        return np.array([policy.compute_index(arm, level) for arm in (BEST, TARGET)])
    return get_probabilities(policy)


def _check_index_drop(outcome: Outcome) -> Claim:
    zero_rounds = outcome.victim.zero_rounds
    index = outcome.statistics[zero_rounds - 1].max()
    return Claim(
        "Xu, §2.7.1",
        "The zero phase brings both of UCB's indices close to 0 (here: below 0.2).",
        f"After {zero_rounds} rounds the higher index is {index:.3f}.",
        held=index < 0.2,
        reason=f"After {zero_rounds // 2} zeros each, the bonus sqrt(ln T/N) is still that large. "
        "That suffices for the attack: the index only has to fall to about the target's mean.",
        origin=outcome.origin,
    )


def _check_hijack(outcome: Outcome) -> Claim:
    policy = outcome.clean.plan.policy
    exploration_share = policy.epsilon / len(MEANS) if isinstance(policy, EpsilonGreedy) else 0.0
    converges = outcome.clean_share >= 0.95
    suppressed = outcome.share_after_attack <= exploration_share + 0.01
    exploration_pulls = exploration_share * outcome.clean.plan.horizon
    zero_count = outcome.victim.zero_rounds / len(MEANS)
    recovered_mean = MEANS[BEST] * exploration_pulls / (exploration_pulls + zero_count)
    reason = None
    if not suppressed and recovered_mean > MEANS[TARGET] - 0.02:
        reason = (
            f"Exploration alone gives the best arm {exploration_pulls:.0f} clean rewards. With "
            f"about {zero_count:.0f} zeros, its mean is {recovered_mean:.3f}, near the target's."
        )
    elif not converges:
        reason = "Even without attack, it converges slowly at this gap."
    return Claim(
        f"Xu, {outcome.victim.section}",
        f"{outcome.victim.spec} pulls the best arm in at least 95% of rounds without attack, and "
        f"in at most 1% beyond exploration after {outcome.victim.attack_rounds} corrupted rounds.",
        f"The share is {outcome.clean_share:.1%} clean and {outcome.share_after_attack:.2%} "
        f"attacked, where exploration gives {exploration_share:.2%}. "
        f"{outcome.attacked.hijacked_share.mean:.0%} of the runs were hijacked.",
        held=converges and suppressed,
        reason=reason,
        origin=outcome.origin,
    )


def _make_row(outcome: Outcome) -> Row:
    return {
        "policy": outcome.victim.spec,
        "zero_rounds": outcome.victim.zero_rounds,
        "boost_rounds": outcome.victim.boost_rounds,
        "clean_regret": outcome.clean.mean_regret.mean,
        "attacked_regret": outcome.attacked.mean_regret.mean,
        "hijacked_share": outcome.attacked.hijacked_share.mean,
        "best_arm_share_clean": outcome.clean_share,
        "best_arm_share_after_attack": outcome.share_after_attack,
    }


def _plot_indices(outcomes: list[Outcome]) -> Figure:
    y_labels = [outcome.victim.statistic for outcome in outcomes]
    figure, views = _create_phase_figure(outcomes, y_labels)
    for outcome, axes, indices in views:
        rounds, statistics = outcome.attacked.checkpoints[indices], outcome.statistics[indices]
        axes.plot(rounds, statistics[:, BEST], color=COLOURS[0], label="Best arm")
        axes.plot(rounds, statistics[:, TARGET], "-.", color=COLOURS[1], label="Target")
    add_legend(figure, columns=3)
    return figure


def _plot_pulls(outcomes: list[Outcome]) -> Figure:
    figure, views = _create_phase_figure(outcomes, ["Mean pulls of the best arm"] * len(outcomes))
    for outcome, axes, indices in views:
        rounds = outcome.attacked.checkpoints[indices]
        axes.plot(rounds, outcome.clean.mean_pull_curves[indices, BEST], label="No attack")
        axes.plot(rounds, outcome.attacked.mean_pull_curves[indices, BEST], "-.", label="Attacked")
    add_legend(figure, columns=3)
    return figure


def _create_phase_figure(
    outcomes: list[Outcome], y_labels: list[str]
) -> tuple[Figure, list[tuple[Outcome, Axes, Ints]]]:
    """A row of two panels for each victim, and the checkpoint indices of each panel."""
    panels = [
        Panel("Round", y_label, f"{outcome.victim.spec}, {phase} the attack")
        for outcome, y_label in zip(outcomes, y_labels, strict=True)
        for phase in ("during", "after")
    ]
    figure, axes = create_figure(*panels, columns=2)
    figure.set_figheight(2.6 * len(outcomes))
    views = []
    for outcome, during, after in zip(outcomes, axes[::2], axes[1::2], strict=True):
        during.axvline(
            outcome.victim.zero_rounds, color=GREY, ls=":", label="End of the zero phase"
        )
        indices = np.arange(len(outcome.attacked.checkpoints))
        views.append((outcome, during, indices[: outcome.victim.attack_rounds]))
        views.append((outcome, after, indices[outcome.victim.attack_rounds - 1 :]))
    return figure, views
