import math
from collections import Counter

import numpy as np
import pytest
from live.support import (
    create_agent,
    create_plain_agent,
    get_by_arm,
    list_policies,
    record_reward,
    run_rounds,
)

import steadyarm as sa
from steadyarm import Agent, InputError
from steadyarm.core.defaults import POLICY
from steadyarm.core.random import ARMS_ROLE
from steadyarm.live.joiner import RELEASES


@pytest.mark.parametrize("policy", list_policies())
def test_agent_and_simulator_make_the_same_choices(policy):
    arms, rounds = sa.Bernoulli([0.3, 0.6, 0.5]), 300
    simulated = sa.simulate(policy, arms, horizon=rounds, runs=1, seed=5, compiled=False)
    agent = create_plain_agent(policy, ["0", "1", "2"], horizon=rounds, seed=5)
    random, pulls = sa.Stream(5, 0, ARMS_ROLE), [0, 0, 0]
    for _ in range(rounds):
        decision = agent.choose()
        pulls[int(decision.arm)] += 1
        agent.record(decision.id, arms.draw(int(decision.arm), random))
    assert pulls == simulated.pulls[0].tolist()
    assert sum(agent.probabilities().values()) == pytest.approx(1.0, abs=0.005)


def test_compiled_and_interpreted_agents_make_the_same_choices():
    agents = [Agent("thompson", ["a", "b"], seed=3, floor=0.1, compiled=c) for c in (True, False)]
    compiled, interpreted = (run_rounds(agent, {"a": 0.3, "b": 0.4}, 600) for agent in agents)
    assert compiled == interpreted


@pytest.mark.parametrize("policy", list_policies())
def test_new_arms_share_the_traffic_before_any_feedback(policy):
    agent = create_agent(policy, ["a", "b"], horizon=100_000)
    assert 430 <= sum(agent.choose().arm == "a" for _ in range(1000)) <= 570


def test_decision_probability_matches_the_posterior():
    agent = Agent("thompson", ["a", "b"], seed=1)
    record_reward(agent, "a", 1.0)
    record_reward(agent, "b", 0.0)
    decisions = [agent.choose(with_probability=True) for _ in range(100)]
    assert {d.arm: d.probability for d in decisions} == pytest.approx(
        {"a": 5 / 6, "b": 1 / 6}, abs=0.002
    )
    assert agent.choose(among=iter(["b"]), with_probability=True).probability == pytest.approx(1)


class AlternatingPolicy(sa.Policy):
    """Does not compute its probabilities, and changes them with each choice."""

    probability: float = 0.3

    def choose(self, random: sa.Stream) -> int:
        self.probability = 1.0 - self.probability
        return int(random.uniform() < self.probability)

    def learn(self, arm: int, reward: float, receipt: sa.Receipt) -> None:
        pass

    def get_alarms(self) -> list[int]:
        return [1] if self.probability > 0.5 else []


class FirstArmPolicy(sa.policies.PolicyMaker):
    def favourite(self, random):
        return 0

    def exploration(self, round_number):
        return 0.4


def test_sampled_probabilities_do_not_depend_on_when_the_next_exploration_is_due():
    agent = sa.Agent(FirstArmPolicy(), ["a", "b"], seed=2)
    for _ in range(5):
        agent.record(agent.choose().id, 1.0)
        assert agent.probabilities()["b"] == pytest.approx(0.2, abs=0.005)


def test_the_probabilities_of_a_user_policy_are_sampled_without_changing_its_choices():
    queried, unqueried = (Agent(AlternatingPolicy(), ["a", "b"], seed=1) for _ in range(2))
    assert queried.probabilities()["b"] == pytest.approx(0.7, abs=0.005)
    assert [queried.choose().arm for _ in range(31)] == [unqueried.choose().arm for _ in range(31)]
    assert queried.probabilities()["b"] == pytest.approx(0.3, abs=0.005)
    assert queried.summary().alarms == ["b"]


def test_an_unavailable_arm_is_never_chosen():
    agent = create_agent(arms=["A", "B", "C"], floor=0.05)
    run_rounds(agent, {"A": 0.1, "B": 0.1, "C": 0.9}, 500)
    assert {agent.choose(among=["A", "B"]).arm for _ in range(500)} == {"A", "B"}
    assert agent.probabilities(among=["A", "B"])["C"] == 0.0
    assert agent.probabilities()["C"] > 0.5


@pytest.mark.parametrize("among", [[], "a", ["a", "z"], [1], [["a"]], 5])
def test_invalid_among_is_rejected_and_changes_nothing(among):
    agent = create_plain_agent(arms=["a", "b"])
    before = agent.summary()
    with pytest.raises(InputError, match="among"):
        agent.choose(source="visitor", among=among)
    assert agent.summary() == before


@pytest.mark.parametrize("arms", [[], "ab", ["a", "a"], [1, 2], [""], ["\ud800"], ["a" * 1001]])
def test_invalid_arms_are_rejected(arms):
    with pytest.raises(InputError, match="arms"):
        create_plain_agent(arms=arms)


@pytest.mark.parametrize("policy", sorted({POLICY, "thompson", "ucb1", "epsilon-greedy"}))
def test_a_better_arm_added_after_10000_rounds_is_tried_and_wins(policy):
    agent, rates = create_agent(policy, ["a", "b"]), {"a": 0.3, "b": 0.2, "c": 0.6}
    run_rounds(agent, rates, 10_000)
    agent.add_arm("c")
    assert Counter(run_rounds(agent, rates, 2000, seed=1))["c"] > 1400


def test_the_pending_reward_of_a_removed_arm_counts_for_that_arm_only():
    agent = create_plain_agent(arms=["a", "b", "c"])
    decision = agent.choose(among=["a"])
    agent.remove_arm("a")
    agent.add_arm("d")
    assert agent.record(decision.id, 1.0) == "counted"
    assert get_by_arm(agent, "rewards") == {"a": 1, "b": 0, "c": 0, "d": 0}
    assert {agent.choose().arm for _ in range(100)} == {"b", "c", "d"} == {*agent.probabilities()}
    assert agent.choose(among=["a", "b"]).arm == "b"
    agent.add_arm("a")
    assert agent.arms == ["a", "b", "c", "d"]
    assert get_by_arm(agent, "mean")["a"] == 1.0


def test_the_last_arm_cannot_be_removed_and_names_are_unique():
    agent = create_plain_agent(arms=["a", "b"])
    agent.remove_arm("b")
    with pytest.raises(InputError, match="last arm"):
        agent.remove_arm("a")
    with pytest.raises(InputError, match="already an arm"):
        agent.add_arm("a")
    with pytest.raises(InputError, match="has been removed"):
        agent.choose(among=["b"])


@pytest.mark.parametrize("policy", list_policies())
def test_a_policy_supports_changing_arms_or_raises(policy):
    agent = create_plain_agent(policy, ["a", "b"], horizon=1000)
    changes = (lambda: agent.add_arm("c"), lambda: agent.remove_arm("a"))
    if sa.Policy.resolve(policy).supports_changing_arms:
        run_rounds(agent, {"a": 0.9, "b": 0.1}, 100)
        for change in changes:
            change()
        assert {*run_rounds(agent, {"b": 0.1, "c": 0.9}, 100)} - {"b"} == {"c"}
        return
    for change in (*changes, lambda: agent.choose(among=["a"])):
        with pytest.raises(InputError, match="fixed set of arms"):
            change()
    assert agent.arms == ["a", "b"]


@pytest.mark.parametrize("policy", sorted({POLICY, "thompson", "exp3", "active-elimination"}))
def test_a_floor_holds_under_attack(policy):
    agent, rounds = create_agent(policy, ["a", "b", "c"], floor=0.1, horizon=4000), 4000
    shares = Counter(run_rounds(agent, {"a": 1.0, "b": 0.0, "c": 0.0}, rounds)[rounds // 2 :])
    assert min(shares["b"], shares["c"]) > 200 - 4 * math.sqrt(2000 * 0.1 * 0.9)
    assert min(agent.probabilities().values()) >= 0.1


def test_reported_probabilities_match_the_choices_under_uneven_floors():
    agent = Agent("thompson", ["a", "b", "c"], floor={"b": 0.3, "c": 0.2}, seed=1, silence="ignore")
    record_reward(agent, "a", 1.0)
    reported = agent.probabilities(among=["a", "b"])
    share = np.mean([agent.choose(among=["a", "b"]).arm == "b" for _ in range(10_000)])
    assert reported["b"] == pytest.approx(0.3 + 0.7 / 3, abs=0.002)
    assert share == pytest.approx(reported["b"], abs=4 * 0.005)


def test_floors_that_sum_above_one_are_rejected():
    with pytest.raises(InputError, match="add up to 120% of"):
        create_plain_agent(arms=["a", "b", "c"], floor=0.4)
    agent = create_plain_agent(arms=["a", "b"], floor=0.4)
    with pytest.raises(InputError, match="add up to 120"):
        agent.add_arm("c")
    agent.add_arm("c", floor=0.2)
    assert agent.probabilities() == pytest.approx({"a": 0.4, "b": 0.4, "c": 0.2})


def test_probabilities_stay_accurate_while_pending_choices_shift_the_estimates():
    agent = create_plain_agent("steady", ["a", "b"], silence="ignore")
    for rounds in (40, 2000):
        run_rounds(agent, {"a": 0.3, "b": 0.3}, rounds)
        for _ in range(40):
            agent._prepare(False, RELEASES)
            agent._state.engine.current.policy.next_chances(fresh := np.zeros(2))
            decision = agent.choose(with_probability=True)
            assert decision.probability == pytest.approx(fresh["ab".index(decision.arm)], abs=0.003)


class FixedArmPolicy(sa.Policy):
    supports_changing_arms = True
    arm: int

    def __init__(self, arm=0):
        self.arm = arm

    def choose(self, random):
        return self.arm

    def learn(self, arm, reward, receipt):
        pass


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("arm", [2, 3, -1])
def test_a_policy_that_returns_an_unavailable_arm_raises(arm, compiled):
    agent = Agent(FixedArmPolicy(arm), ["a", "b", "c"], compiled=compiled)
    message = rf"returned arm={arm}, which is not in the available arms \[0, 1\]"
    with pytest.raises(sa.ProtocolError, match=message):
        agent.choose(among=["a", "b"])
    assert agent._state.count == 0
