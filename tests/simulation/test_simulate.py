import os
import signal
import threading

import numpy as np
import pytest

import steadyarm as sa
from steadyarm.core.random import ARMS_ROLE, POLICY_ROLE

MEANS = [0.3, 0.7, 0.5]


class FollowTheLeader(sa.Policy):
    """A user's own policy, written as they would write it."""

    totals: sa.Floats
    counts: sa.Floats

    def start(self, game):
        self.totals, self.counts = np.ones(game.arms), np.ones(game.arms)

    def choose(self, random):
        return np.argmax(self.totals / self.counts)

    def learn(self, arm, reward, receipt):
        self.totals[arm] += reward
        self.counts[arm] += 1


class OutOfRangePolicy(sa.Policy):
    supports_late_feedback = False

    def choose(self, random):
        return self.arm_count

    def learn(self, arm, reward, receipt):
        pass


class NoOpAttack(sa.CorruptionAttack):
    """Is called in every round, draws random numbers and changes nothing."""

    def corrupt(self, now, rewards, random):
        random.uniform()


def run_reference_loop(spec, horizon, seed, run, delay, batch):
    """Executes every round, and queues feedback in a plain list."""
    policy = sa.Policy.resolve(spec).started(sa.Game(len(MEANS), horizon))
    arms_random, policy_random = sa.Stream(seed, run, ARMS_ROLE), sa.Stream(seed, run, POLICY_ROLE)
    pulls, pending = [0] * len(MEANS), []
    for now in range(1, horizon + 1):
        arm = policy.choose(policy_random)
        pulls[arm] += 1
        reward = float(arms_random.uniform() < MEANS[arm])
        pending.append((now + delay, arm, reward, sa.Receipt(policy.chance, policy.note)))
        while now % batch == 0 and pending and pending[0][0] <= now:
            policy.learn(*pending.pop(0)[1:])
    return pulls


@pytest.mark.parametrize(
    ("delay", "batch"), [(0, 1), (5, 1), (0, 8), (13, 5), (2999, 1), (0, 4000)]
)
@pytest.mark.parametrize("spec", ["samba", "active-elimination:alpha=0.4"])
def test_runs_match_reference_loop(spec, delay, batch):
    result = sa.simulate(spec, MEANS, 3000, runs=2, seed=9, delay=delay, batch=batch)
    assert result.pulls.tolist() == [
        run_reference_loop(spec, 3000, 9, run, delay, batch) for run in (0, 1)
    ]


@pytest.mark.parametrize(
    "spec",
    [
        "thompson",
        "steady",
        "ucb",
        "ucb-wr:budget=9",
        "ucb1",
        "exp3",
        "tsallis-inf",
        "epsilon-greedy",
        "epsilon-greedy:epsilon=1,decay=0.5",
    ],
)
def test_accelerated_policies_match_reference_loop(spec):
    result = sa.simulate(spec, MEANS, 6000, runs=2, seed=9)
    assert result.pulls.tolist() == [run_reference_loop(spec, 6000, 9, run, 0, 1) for run in (0, 1)]


def test_the_numbers_do_not_depend_on_workers_runs_or_checkpoints():
    def run(runs=37, **options):
        return sa.simulate(
            "thompson", MEANS, 5000, runs=runs, seed=2, attack="flood:share=0.01", **options
        )

    one, several = run(workers=1), run(workers=5)
    assert one.frame().equals(several.frame())
    assert one.curve().equals(several.curve())
    assert (run(runs=3, checkpoints=[17]).pulls == one.pulls[:3]).all()


def test_a_fresh_seed_is_drawn_and_kept():
    first, second = (sa.simulate("uniform", MEANS, 500, runs=3) for _ in range(2))
    again = sa.simulate("uniform", MEANS, 500, runs=3, seed=first.plan.seed)
    assert (first.pulls == again.pulls).all()
    assert (first.pulls != second.pulls).any()


def test_regret_comes_from_the_true_means():
    result = sa.simulate("ucb", MEANS, 2000, runs=3, seed=1, attack="fake-clicks", target=0)
    assert result.regret == pytest.approx(result.pulls @ [0.4, 0, 0.2])
    assert result.hijacked.all()
    assert (result.spent == 2000).all()
    assert (result.rewards_raised > 1000).all()


def test_exactly_half_of_the_rounds_is_no_hijack():
    assert not sa.simulate("se-wr", [0.5, 0.5], 10, runs=1, target=1).hijacked[0]
    assert sa.simulate("se-wr", [0.5, 0.5], 11, runs=1, target=0).hijacked[0]


def test_an_attack_that_changes_nothing_leaves_the_run_clean():
    reference = sa.simulate("thompson", MEANS, 2000, runs=3, seed=1, attack=NoOpAttack())
    assert (reference.pulls == sa.simulate("thompson", MEANS, 2000, runs=3, seed=1).pulls).all()
    assert not reference.spent.any()


def test_ratings_reach_the_policy_rescaled_and_are_charged_in_their_own_unit():
    def run(arms):
        return sa.simulate("ucb", arms, 2000, runs=2, seed=1, attack="suppress-best")

    stars, unit = run(sa.Beta([4, 3], low=1, high=5)), run(sa.Beta([0.75, 0.5]))
    assert (stars.pulls == unit.pulls).all()
    assert stars.regret == pytest.approx(4 * unit.regret)
    assert stars.spent == pytest.approx(4 * unit.spent)


def test_a_committed_policy_skips_to_the_end_of_a_very_long_run():
    result = sa.simulate(
        "explore-then-commit:explore_rounds=300", [0.1, 0.9], 10**10, runs=2, seed=1
    )
    assert result.pulls.tolist() == [[150, 10**10 - 150]] * 2


def test_curves_frames_and_plots_agree():
    result = sa.simulate("ucb1", MEANS, 1000, runs=20, seed=1, checkpoints=[10, 500])
    curve = result.curve()
    assert curve["round"].to_list() == [10, 500, 1000]
    assert curve.row(-1)[1:4] == pytest.approx(result.mean_regret)
    assert curve["target_share"][-1] == pytest.approx(result.pulls[:, 2].mean() / 1000)
    assert result.frame()["regret"].to_list() == result.regret.tolist()
    assert result.plot().lines[0].get_ydata() == pytest.approx(curve["regret"].to_list())


def test_a_users_policy_runs_compiled_plain_and_by_name():
    policy = FollowTheLeader()
    compiled = sa.simulate(policy, MEANS, 500, runs=3, seed=1)
    plain = sa.simulate("follow-the-leader", MEANS, 500, runs=3, seed=1, compiled=False)
    assert (compiled.pulls == plain.pulls).all()
    assert not hasattr(policy, "totals")


@pytest.mark.parametrize("compiled", [True, False])
def test_an_arm_that_does_not_exist_is_caught(compiled):
    with pytest.raises(sa.SteadyarmError, match="chose an arm that does not exist"):
        sa.simulate(OutOfRangePolicy(), MEANS, 100_000, compiled=compiled)


def test_an_interrupt_stops_the_workers():
    sa.simulate("ucb1", MEANS, 10)
    threads = set(threading.enumerate())
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        sa.simulate("ucb1", MEANS, 10**10, runs=2)
    timer.join()
    for thread in set(threading.enumerate()) - threads:
        thread.join(timeout=30)
        assert not thread.is_alive()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "horizon must be at least 1"),
        ({"horizon": 10**11}, "at most 10,000,000,000"),
        ({"horizon": 10.5}, "whole number"),
        ({"runs": 0}, "runs must be at least 1"),
        ({"runs": 10**13}, "GiB of memory"),
        ({"horizon": 10**10, "delay": 9 * 10**9}, "GiB of memory"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"target": 3}, "The target 3 is out of range"),
        ({"target": -1}, "The target -1 is out of range"),
        ({"target": "b"}, 'Unknown target "b"'),
        ({"budget": -1}, "budget must be at least 0"),
        ({"budget": float("nan")}, "finite"),
        ({"attack": "flod"}, 'Did you mean "flood"'),
        ({"batch": 0}, "batch must be at least 1"),
        ({"workers": 0}, "workers must be at least 1"),
        ({"checkpoints": [200]}, "checkpoint must be at most 100"),
        ({"policy": OutOfRangePolicy(), "delay": 1}, "needs each reward at once"),
    ],
)
def test_bad_input_is_rejected(options, message):
    with pytest.raises(sa.InputError, match=message):
        sa.simulate(**{"policy": "ucb", "arms": MEANS, "horizon": 100} | options)


def test_bots_get_as_many_visits_past_the_source_cap_as_they_do_live():
    result = sa.simulate(
        "ucb", MEANS, 500, runs=2, attack="fake-clicks", identities=7, source_cap=3
    )
    agent = sa.Agent("uniform", ["a", "b"], source_cap=3, compiled=False)
    outcomes = [agent.record(agent.choose(source=visit % 7).id, 1.0) for visit in range(100)]
    assert result.spent.tolist() == [outcomes.count("counted")] * 2 == [21, 21]
    assert result.identities.tolist() == [7, 7]
    with pytest.raises(sa.InputError, match="bots only"):
        sa.simulate("ucb", MEANS, attack="oracle", identities=7)


class InvertedRewardUcb(sa.policies.Ucb1):
    def learn(self, arm, reward, receipt):
        super().learn(arm, 1.0 - reward, receipt)


def test_acceleration_does_not_bypass_overridden_methods():
    result = sa.simulate(InvertedRewardUcb(), MEANS, 3000, runs=1, seed=9)
    assert result.pulls.tolist() == [run_reference_loop("inverted-reward-ucb", 3000, 9, 0, 0, 1)]
    assert result.pulls.argmax() == 0


class MissingReturnPolicy(FollowTheLeader):
    def choose(self, random):
        random.below(self.arm_count)


class ReturningAttack(sa.CorruptionAttack):
    def corrupt(self, now, rewards, random):
        return rewards * 0


@pytest.mark.parametrize(
    ("policy", "attack", "message"),
    [
        (MissingReturnPolicy(), None, "MissingReturnPolicy.choose must always return int"),
        (
            "ucb",
            ReturningAttack(),
            "ReturningAttack.corrupt returns a value, which would be ignored",
        ),
    ],
)
def test_a_wrong_kind_of_result_is_rejected_by_name(policy, attack, message):
    with pytest.raises(sa.CompileError, match=message) as error:
        sa.simulate(policy, MEANS, 10, attack=attack)
    assert len(str(error.value).splitlines()) == 2


class IntegerArrayPolicy(FollowTheLeader):
    def start(self, game):
        self.totals, self.counts = np.array([1] * game.arms), np.array([1] * game.arms)


def test_plain_python_gives_arrays_their_annotated_type_too():
    def run(policy):
        return sa.simulate(policy, sa.Beta(MEANS), 200, runs=3, seed=1, compiled=False).pulls

    assert (run(IntegerArrayPolicy()) == run(FollowTheLeader())).all()


@pytest.mark.parametrize("spec", ["ucb1", "epsilon-greedy"])
def test_summed_batches_match_reference_loop(spec):
    result = sa.simulate(spec, MEANS, 3000, runs=2, seed=9, batch=70)
    assert result.pulls.tolist() == [
        run_reference_loop(spec, 3000, 9, run, 0, 70) for run in (0, 1)
    ]
