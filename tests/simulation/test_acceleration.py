"""Each optimization against scalar runs that execute every round."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import steadyarm as sa
from steadyarm.jit import has_only_avx2
from steadyarm.simulation import execution, state_cache
from steadyarm.simulation.acceleration import fast_forward, summed_feedback
from steadyarm.simulation.config import SimulationConfig
from steadyarm.simulation.runs import StopCondition

MEANS = [0.3, 0.7, 0.5]
TABLES = ["pulls", "spent", "rounds_changed", "rewards_lowered", "rewards_raised", "regret_curves"]


@pytest.fixture
def compare_lanes_with_scalar(monkeypatch):
    def execute(config, lanes):
        monkeypatch.setattr(state_cache, "choose_lane_count", lambda *_: lanes)
        return execution.Execution(config, workers=2).run("", progress=False)

    def check(policy, arms=MEANS, stop_condition=StopCondition.HORIZON, lanes=16, **options):
        config = SimulationConfig.create(
            policy, arms, horizon=6000, runs=37, seed=4, checkpoints=5, **options
        )
        scalar, vectorized = (
            execute(replace(config, stop_condition=stop_condition), count) for count in (1, lanes)
        )
        for table in [*TABLES, "mean_pull_curves"]:
            assert (getattr(scalar, table) == getattr(vectorized, table)).all(), table
        return scalar

    return check


@pytest.mark.parametrize("arms", [MEANS, np.linspace(0.01, 0.05, 150)], ids=["few", "many"])
@pytest.mark.parametrize(
    "policy",
    [
        "ucb1",
        "ucb-wr:budget=9",
        "epsilon-greedy",
        "epsilon-greedy:epsilon=3,decay=0.5",
        "exp3",
        "exp3:gamma=1",
        "exp3p",
        "corral",
        "samba",
        "tsallis-inf",
        "tsallis-inf:estimator=iw",
        "uniform",
    ],
)
def test_lanes_match_scalar_runs_for_each_policy(compare_lanes_with_scalar, policy, arms):
    assert len(np.unique(compare_lanes_with_scalar(policy, arms).pulls, axis=0)) > 20


def test_32_lanes_match_scalar_runs_on_two_arms(compare_lanes_with_scalar):
    compare_lanes_with_scalar("ucb1", [0.5, 0.52], lanes=32)


@pytest.mark.parametrize(
    "attack", ["oracle", "jun", "suppress-best:share=0.5", "swap", "fake-clicks:share=0.1", "flood"]
)
def test_lanes_match_scalar_runs_under_attack(compare_lanes_with_scalar, attack):
    assert compare_lanes_with_scalar("ucb1", attack=attack, budget=150).spent.all()


@pytest.mark.parametrize("options", [{"delay": 30, "batch": 4}, {"batch": 50}], ids=str)
def test_lanes_match_scalar_runs_with_late_feedback(compare_lanes_with_scalar, options):
    compare_lanes_with_scalar("epsilon-greedy", **options)


def test_lanes_match_scalar_runs_with_rounding_ties(compare_lanes_with_scalar):
    compare_lanes_with_scalar("ucb1", sa.Gaussian([1e13, 1e13 + 1, 1e13], 1))
    compare_lanes_with_scalar("ucb1:alpha=1e-12", [1, 1, 1])


class StatefulAttack(sa.TamperingAttack):
    lowered: sa.Floats

    def start(self, scene):
        self.lowered = np.zeros(len(scene.means))

    def tamper(self, now, arm, reward, random):
        self.lowered[arm] += reward
        return 0.0 if self.lowered[arm] < 40 * random.uniform() else reward


def test_each_lane_has_its_own_copy_of_a_users_attack(compare_lanes_with_scalar):
    assert len(np.unique(compare_lanes_with_scalar("ucb1", attack=StatefulAttack()).spent)) > 5


class VictimReadingAttack(sa.TamperingAttack):
    victim: sa.policies.Ucb1

    def start(self, scene):
        self.victim = scene.victim

    def tamper(self, now, arm, reward, random):
        return 0.0 if self.victim.estimator.count(arm) > 0 else reward


def test_attack_cannot_read_victim_state(compare_lanes_with_scalar):
    assert not compare_lanes_with_scalar("ucb1", attack=VictimReadingAttack()).spent.any()


def test_lanes_match_scalar_runs_with_gaussian_rewards(compare_lanes_with_scalar):
    compare_lanes_with_scalar("ucb1", sa.Gaussian(MEANS, 0.5), attack="oracle")


@pytest.mark.parametrize("stop_condition", [StopCondition.VERDICT, StopCondition.HOPELESS])
def test_stop_condition_applies_per_lane(compare_lanes_with_scalar, stop_condition):
    result = compare_lanes_with_scalar(
        "exp3", stop_condition=stop_condition, attack="suppress-best", budget=500
    )
    assert len(np.unique(result.pulls.sum(axis=1))) > 1


class FixedLevelUcb(sa.policies.Ucb1):
    def compute_level(self, round_number):
        return 0.1


class StatefulArms(sa.Bernoulli):
    draws: int = 0

    def draw(self, arm, random):
        self.draws += 1
        return 1.0 if random.uniform() < self.means[arm] and self.draws < 100 else 0.0


@pytest.mark.parametrize(
    ("policy", "arms", "runs", "lanes"),
    [
        ("tsallis-inf", MEANS, 200, 16 if has_only_avx2() else 32),
        ("ucb1", MEANS, 20, 16),
        ("ucb1", MEANS, 1, 1),
        ("kl-ucb", MEANS, 200, 1),
        ("ucb1:estimator=steady", MEANS, 200, 1),
        ("epsilon-greedy:explore_only=true", MEANS, 200, 1),
        (FixedLevelUcb(), MEANS, 200, 1),
        ("ucb1", StatefulArms(MEANS), 200, 1),
    ],
)
def test_lanes_are_chosen_only_if_valid_and_faster(policy, arms, runs, lanes):
    config = SimulationConfig.create(policy, arms, horizon=2000, runs=runs)
    assert state_cache.choose_lane_count(config, workers=1) == lanes


@cache
def disable_acceleration(built_in):
    """A user's subclass with any method of its own is called in every round."""
    return type("Plain", (built_in,), {"anything": lambda self: None, "runtime_checks": False})


@pytest.mark.parametrize("policy", ["thompson", "exp3"])
@pytest.mark.parametrize("name", ["Oracle", "Jun", "Ace", "LowerBound", "SuppressBest"])
def test_attack_skipping_preserves_results(name, policy):
    attack = getattr(sa.attacks, name)
    skipping, reference = (
        sa.simulate(policy, MEANS, 4000, runs=20, seed=1, attack=kind(), budget=200)
        for kind in (attack, disable_acceleration(attack))
    )
    assert skipping.spent.all()
    for table in TABLES:
        assert (getattr(skipping, table) == getattr(reference, table)).all(), table


@pytest.mark.parametrize("name", ["Jun", "Ace"])
def test_attack_skipping_preserves_results_with_nonzero_low(name):
    stars = sa.Empirical([[1, 1, 5], [1, 5, 5], [1, 3, 5]], low=1, high=5)
    attack = getattr(sa.attacks, name)
    skipping, reference = (
        sa.simulate("ucb1", stars, 2000, runs=20, seed=1, attack=kind())
        for kind in (attack, disable_acceleration(attack))
    )
    assert skipping.spent.all()
    assert skipping.spent == pytest.approx(reference.spent)


@pytest.mark.parametrize(
    "options",
    [{}, {"attack": "whiplash", "budget": 400}, {"attack": "oracle", "budget": 900.5}],
    ids=str,
)
@pytest.mark.parametrize("name", ["Thompson", "Steady", "Ucb1", "EpsilonGreedy"])
def test_fast_forward_preserves_long_runs(name, options):
    policy = getattr(sa.policies, name)
    accelerated, reference = (
        sa.simulate(kind(), [0.8, 0.9, 0.3], 200_000, runs=2, seed=3, workers=2, **options)
        for kind in (policy, disable_acceleration(policy))
    )
    assert (accelerated.pulls == reference.pulls).all()


@pytest.mark.parametrize("spec", ["thompson:estimator=steady", "ucb1:estimator=sliding-window"])
def test_fast_forward_requires_the_sample_mean(spec):
    assert fast_forward.create_fast_forward(sa.Policy.resolve(spec).started(sa.Game(3))) is None


@pytest.mark.parametrize("policy", ["thompson", "ucb1"])
def test_fast_forward_preserves_batched_runs(policy, monkeypatch):
    options = {"arms": [0.8, 0.9, 0.3], "horizon": 30_000, "runs": 1, "seed": 3, "batch": 300}
    accelerated = sa.simulate(policy, **options)
    monkeypatch.setattr(summed_feedback._BatchSums, "accepts_sums", False)
    assert (accelerated.pulls == sa.simulate(policy, compiled=False, **options).pulls).all()


@pytest.mark.parametrize("batch", [2, 37, 500, 10_000])
def test_summed_feedback_preserves_batched_steady_runs(batch):
    options = {"runs": 1, "seed": 3, "batch": batch, "attack": "whiplash", "budget": 200}
    accelerated, reference = (
        sa.simulate(cls(), MEANS, 8000, compiled=cls is sa.policies.Steady, **options)
        for cls in (sa.policies.Steady, disable_acceleration(sa.policies.Steady))
    )
    assert (accelerated.mean_pull_curves == reference.mean_pull_curves).all()


@pytest.mark.parametrize(
    "means", [[1.0, 1.0, 0.9], np.linspace(0.01, 0.05, 70)], ids=["sure", "rare"]
)
def test_kl_ucb_chooses_as_if_it_solved_for_every_arm(means):
    accelerated, reference = (
        sa.simulate(kind(), means, 5000, runs=3, seed=3, delay=3)
        for kind in (sa.policies.KlUcb, disable_acceleration(sa.policies.KlUcb))
    )
    assert (accelerated.pulls == reference.pulls).all()


@pytest.mark.parametrize("budget", [None, 700.5])
@pytest.mark.parametrize("policy", ["thompson", "exp3", "explore-then-commit"])
@pytest.mark.parametrize(
    ("attack", "settings"),
    [
        (sa.attacks.FakeClicks, {"start": 40, "burst": 130, "period": 500}),
        (sa.attacks.FakeClicks, {"share": 0.3}),
        (sa.attacks.FakeClicks, {"share": 0.4, "burst": 30, "period": 50}),
        (sa.attacks.Flood, {"clicks": True, "start": 1500}),
        (sa.attacks.ObservationFree, {"zero_rounds": 200, "boost_rounds": 2000}),
    ],
)
def test_prepaid_visits_preserve_results(attack, settings, policy, budget):
    prepaid, each = (
        sa.simulate(
            policy, MEANS, 4100, runs=20, seed=1, attack=kind(**settings), budget=budget, target=0
        )
        for kind in (attack, disable_acceleration(attack))
    )
    assert prepaid.rewards_raised.all()
    for table in TABLES:
        assert (getattr(prepaid, table) == getattr(each, table)).all(), table


def test_restricted_corrupter_draws_preserve_distribution():
    few, every = (
        sa.simulate(
            "uniform", [0.3, 0.7, 0.5, 0.6], 500, runs=2000, seed=1, attack=kind(), target=2
        )
        for kind in (sa.attacks.Swap, disable_acceleration(sa.attacks.Swap))
    )
    assert few.spent.mean() == pytest.approx(
        500 * 0.5 * (1 - 0.3 * 0.4), abs=4 * few.spent.std() / 2000**0.5
    )
    for table in ("spent", "rewards_raised", "rewards_lowered"):
        difference = getattr(few, table) - getattr(every, table)
        assert abs(difference.mean()) < 4 * difference.std() / 2000**0.5, table


@pytest.mark.parametrize("attack", ["flood:threat=corruption", "observation-free-adaptive"])
def test_zeros_cost_a_corrupter_the_highest_reward_of_any_arm(attack):
    means = np.array([0.3, 0.01, 0.2, 0.1])
    spent = sa.simulate("ucb1", means, 300, runs=2000, seed=1, attack=attack, target=1).spent
    expected = 300 * (1 - np.prod(1 - means))
    assert spent.mean() == pytest.approx(expected, abs=4 * spent.std() / 2000**0.5)


def test_random_schedule_acts_in_its_share_of_rounds():
    attack = "suppress-best:share=0.2,start=1000,burst=100,period=200"
    spent = sa.simulate("uniform", MEANS, 5000, runs=400, seed=1, attack=attack).spent
    assert spent.mean() == pytest.approx(2000 * 0.2 * 0.7 / 3, abs=4 * spent.std() / 20)
