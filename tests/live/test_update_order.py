"""A reward's arrival time may depend on its value, but the estimates must not."""

import math
from collections import defaultdict

import numpy as np
import pytest
from live.support import Clock, get_by_arm, record_reward, run_rounds

from steadyarm import Agent


def create_steady_agent(seed=0):
    return Agent("steady", ["a", "b"], seed=seed, clock=Clock())


def assert_true_means(agent, rates):
    for arm in agent.summary().arms:
        rate = rates[arm.name]
        assert arm.mean == pytest.approx(rate, abs=4 * math.sqrt(rate / arm.decisions))


def run_with_lags(agent, rate, rounds, click_lag, zero_lag, seed):
    due = defaultdict(list)
    for now, clicked in enumerate((np.random.default_rng(seed).random(rounds) < rate).tolist()):
        due[now + (click_lag if clicked else zero_lag)].append((agent.choose().id, clicked))
        for reward in due.pop(now, ()):
            assert agent.record(*reward) == "counted"


@pytest.mark.parametrize("zero_rates", [{"a": 0.1, "b": 0.01}, {"a": 0.85, "b": 0.5}])
def test_zeros_that_are_recorded_only_sometimes_do_not_bias_the_rates(zero_rates):
    agent, rates = create_steady_agent(), {"a": 0.05, "b": 0.03}
    for draw in np.random.default_rng(0).random(20_000).tolist():
        decision = agent.choose()
        if draw < rates[decision.arm] + zero_rates[decision.arm]:
            agent.record(decision.id, draw < rates[decision.arm])
    assert get_by_arm(agent, "decisions")["a"] > 14_000
    assert_true_means(agent, rates)


@pytest.mark.parametrize("lags", [(0, 2000), (2000, 0)])
@pytest.mark.parametrize("rate", [0.01, 0.05])
def test_a_lag_between_clicks_and_zeros_raises_no_alarm(lags, rate):
    for seed in range(5):
        agent = create_steady_agent(seed)
        run_with_lags(agent, rate, 20_000, *lags, seed)
        assert agent.summary().alarms == []
        assert_true_means(agent, {"a": rate, "b": rate})


def test_a_synchronous_loop_updates_immediately_after_each_period_without_rewards():
    agent, clicks = create_steady_agent(), []
    for rounds in (2, 300, 300):
        for _ in range(50):
            agent.choose(among=["b"])
        for step in range(rounds):
            record_reward(agent, "a", step % 3 == 0)
            clicks.append(step % 3 == 0)
            if step >= min(rounds - 1, 8):
                assert get_by_arm(agent, "mean")["a"] == pytest.approx(np.mean(clicks))


@pytest.mark.parametrize("unrewarded_count", [0, 100])
def test_late_shuffled_rewards_are_all_applied_and_none_is_imputed(unrewarded_count):
    agent, random = create_steady_agent(), np.random.default_rng(0)
    run_rounds(agent, {"a": 1.0, "b": 1.0}, 50)
    initial_count = get_by_arm(agent, "rewards")["a"]
    for _ in range(unrewarded_count):
        agent.choose(among=["b"])
    ids = [agent.choose(among=["a"]).id for _ in range(3000)]
    assert agent.summary().silent == 0
    for index in random.permutation(3000).tolist():
        agent.record(ids[index], index % 3 == 0)
    assert get_by_arm(agent, "mean")["a"] == pytest.approx(
        (initial_count + 1000) / (initial_count + 3000)
    )


def test_the_estimate_falls_when_clicks_stop():
    agent = Agent("steady", ["a"], seed=0, clock=Clock())
    run_with_lags(agent, 0.05, 2000, 0, math.inf, seed=0)
    before = get_by_arm(agent, "mean")["a"]
    for _ in range(2000):
        agent.choose()
    assert get_by_arm(agent, "mean")["a"] == pytest.approx(before / 2, rel=0.01)


@pytest.mark.parametrize("silence", ["zero", "ignore"])
@pytest.mark.parametrize("policy", ["steady", "thompson", "ucb1"])
def test_the_order_of_the_rewards_does_not_change_the_probabilities(policy, silence):
    results = []
    for step in (1, -1):
        agent, random = Agent(policy, ["a", "b"], seed=1, silence=silence), np.random.default_rng(0)
        decisions = [agent.choose() for _ in range(2000)]
        # Each arm is better in one half, so forgetting by arrival would reverse the ranking.
        rates = [
            0.7 if (each.arm == "a") == (n < 1000) else 0.3 for n, each in enumerate(decisions)
        ]
        pairs = list(zip(decisions, random.random(2000) < rates, strict=True))
        for decision, reward in pairs[::step]:
            agent.record(decision.id, reward)
        results.append(agent.probabilities())
    assert results[0] == pytest.approx(results[1], abs=1e-9)
    assert policy != "steady" or results[0]["b"] > 0.8


@pytest.mark.parametrize(("compiled", "step_count"), [(True, 1500), (False, 400)])
def test_probabilities_are_those_of_the_next_choice(compiled, step_count):
    def run_agent(queries):
        agent = Agent("steady", ["a", "b"], seed=1, clock=Clock(), compiled=compiled)
        random, decisions = np.random.default_rng(0), []
        for step in range(step_count):
            if step >= 30 and random.random() < 0.05:
                agent.record(decisions[step - 30].id, 1.0)
            probabilities = agent.probabilities() if queries else None
            decisions.append(agent.choose(with_probability=True))
            if probabilities:
                _, arm, probability = decisions[-1]
                assert probabilities[arm] == pytest.approx(probability), step
        return [decision[1:] for decision in decisions]

    assert run_agent(queries=True) == run_agent(queries=False)


def test_no_decision_is_evicted_while_the_ring_can_grow():
    agent = create_steady_agent()
    first, *_ = [agent.choose(with_probability=True) for _ in range(600)]
    assert agent.summary().crowded_out == 0
    assert agent.record(first.id, 1.0) == "counted"
