"""Slow rewards, long windows, limits and wrong clocks."""

import math
import tracemalloc

import numpy as np
import pytest
from live.support import (
    Clock,
    CountingPolicy,
    create_plain_agent,
    get_by_arm,
    record_reward,
    run_traffic,
)

from steadyarm import Agent

MINUTE, DAY = 60.0, 86_400.0


def run_two_arms(policy, rates, delays, visit_count, interval, seed=0, **settings):
    clock = Clock()
    agent = Agent(policy, list(rates), seed=seed, clock=clock, **settings)
    chosen = run_traffic(
        agent, clock, visit_count, interval, lambda _, arm, __: rates[arm], delays.get, seed=seed
    )
    return agent, chosen


@pytest.mark.parametrize("policy", ["steady", "thompson", CountingPolicy()])
def test_the_better_arm_wins_although_its_clicks_are_slower(policy):
    rates, delays = {"a": 0.02, "b": 0.026}, {"a": MINUTE, "b": 25 * MINUTE}
    shares = []
    for seed in range(4):
        agent, chosen = run_two_arms(policy, rates, delays, 60_000, 0.5, seed)
        shares.append(chosen[30_000:].count("b") / 30_000)
        assert agent.summary().alarms == []
    assert np.median(shares) > 0.8


def test_a_user_policy_receives_the_true_rates_before_any_window_closes():
    rates, delays = {"a": 0.2, "b": 0.2}, {"a": 1.0, "b": 25 * MINUTE}
    agent, _ = run_two_arms(CountingPolicy(), rates, delays, 40_000, 0.3, floor=0.0)
    policy = agent._state.engine.current.policy
    assert policy.counts.sum() > 25_000
    errors = (policy.totals / policy.counts - 0.2) / np.sqrt(0.2 * 0.8 / policy.counts)
    assert np.abs(errors).max() < 4


def test_late_rewards_leave_a_user_policy_with_exact_sums():
    clock = Clock()
    agent = create_plain_agent(CountingPolicy(), ["a", "b"], clock=clock)
    decisions = [agent.choose() for _ in range(400)]
    for _ in range(200):
        agent.record((decision := agent.choose()).id, 1.0)
        decisions += [decision, *(agent.choose() for _ in range(4))]
    policy = agent._state.engine.current.policy
    assert policy.counts.sum() > 400
    assert {agent.record(each.id, 1.0) for each in decisions[:3]} == {"counted"}
    assert agent.cancel(decisions[3].id) == "cancelled"
    decisions += [agent.choose() for _ in range(100)]
    clock.now += 2 * DAY
    agent.choose()
    assert policy.totals.sum() == 203
    skipped = agent._state.engine.joiner.stream_feed.skip_counts.sum()
    assert policy.counts.sum() - skipped == len(decisions) - 1


def test_estimates_are_unbiased_while_most_rewards_are_outstanding():
    errors = []
    for seed in range(12):
        random, clock = np.random.default_rng(seed), Clock()
        agent = Agent("uniform", ["a", "b"], seed=seed, clock=clock)
        limits = {"a": 30.0, "b": 5000.0}
        run_traffic(
            agent, clock, 8000, 1.0, lambda *_: 0.2,
            lambda arm, random=random, limits=limits: random.uniform(0, limits[arm]), seed=seed,
        )  # fmt: skip
        errors.append([mean - 0.2 for mean in get_by_arm(agent, "mean").values()])
    standard_errors = np.std(errors, axis=0, ddof=1) / math.sqrt(12)
    assert (np.abs(np.mean(errors, axis=0)) < 4 * standard_errors).all()


def test_different_constant_delays_raise_no_alarm():
    rates, delays = {"a": 0.05, "b": 0.05}, {"a": 2.0, "b": 2 * MINUTE}
    for seed in range(8):
        agent, _ = run_two_arms("steady", rates, delays, 20_000, 0.02, seed)
        assert agent.summary().alarms == []


def test_conversions_on_the_third_day_all_count():
    rates, delays = {"a": 0.03, "b": 0.05}, {"a": 3 * DAY, "b": 3 * DAY}
    agent, _ = run_two_arms("steady", rates, delays, 200_000, DAY / 50_000, window=7 * DAY)
    summary = agent.summary()
    assert (summary.crowded_out, summary.not_counted["late"], summary.alarms) == (0, 0, [])
    for arm in summary.arms:
        assert arm.mean == pytest.approx(rates[arm.name], abs=4 * math.sqrt(0.05 / 25_000))


@pytest.mark.parametrize("interval", [0.02, 5.0])
@pytest.mark.parametrize("policy", ["steady", "thompson"])
def test_a_poor_new_arm_takes_at_most_a_quarter_of_the_next_visits(policy, interval):
    rates, shares = {"a": 0.03, "b": 0.02}, []
    for seed in range(5):
        agent, _ = run_two_arms(policy, rates, dict.fromkeys(rates, 20.0), 20_000, interval, seed)
        agent.add_arm("c")
        chosen = run_traffic(
            agent, agent._clock, 3000, interval, lambda _, arm, __: rates.get(arm, 0.005),
            lambda _: 20.0, seed=seed + 100,
        )  # fmt: skip
        shares.append(chosen.count("c") / 3000)
    assert 0.01 < np.mean(shares) <= 0.25


def test_eviction_censors_and_raises_an_alarm():
    rates, delays, clock = {"a": 0.1}, {"a": 500.0}, Clock()
    agent = Agent("thompson", ["a"], seed=0, clock=clock, max_pending=1000)
    run_traffic(agent, clock, 5000, 1.0, lambda *_: rates["a"], delays.get)
    clock.now += 2 * DAY
    before = get_by_arm(agent, "mean")["a"]
    burst = [agent.choose() for _ in range(6000)]
    assert agent.record(burst[0].id, 1.0) == "late"
    summary = agent.summary()
    assert summary.alarms == ["a"]
    assert [each.kind for each in summary.findings if each.arm] == ["censoring"]
    # As zeros, the 5,000 evicted decisions of the burst would halve the mean.
    assert summary.arms[0].mean == pytest.approx(before, rel=0.05)


def test_a_pending_decision_takes_at_most_24_bytes():
    agent = Agent("steady", ["a", "b"], seed=0, clock=Clock())
    agent.record(agent.choose("visitor").id, 1.0)
    tracemalloc.start()
    try:
        for count in range(50_000, 300_001, 50_000):
            for _ in range(50_000):
                agent.choose()
            ring = agent._state.engine.decisions
            assert sum(getattr(ring, name).nbytes for name in ring.columns) <= 24 * count
        assert tracemalloc.get_traced_memory()[0] < 24 * count + 2_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("error", [365 * DAY, -365 * DAY])
def test_one_wrong_clock_reading_neither_blocks_windows_nor_loses_rewards(error):
    clock = Clock()
    agent = create_plain_agent("thompson", ["a"], clock=clock, window=60)
    earlier = agent.choose()
    clock.now += error
    agent.choose()
    clock.now -= error
    later = agent.choose()
    assert agent.record(earlier.id, 1.0) == "counted"
    clock.now += 61
    assert (agent.summary().pending, agent.summary().silent) == (0, 2)
    assert agent.record(later.id, 1.0) == "late"


def test_a_missing_reward_can_count_as_the_worst_value():
    clock = Clock()
    settings = {"reward_range": (-1000, 0), "silence": "worst", "window": 5, "clock": clock}
    agent = Agent("steady", ["slow", "times out"], seed=0, **settings)
    for _ in range(2000):
        clock.now += 1
        if (decision := agent.choose()).arm == "slow":
            agent.record(decision.id, -300)
    assert agent.probabilities()["slow"] > 0.9
    assert get_by_arm(agent, "mean") == pytest.approx({"slow": -300, "times out": -1000})


def test_a_gap_in_the_rewards_of_a_caller_that_sends_zeros_is_an_outage():
    agent = Agent("thompson", ["a", "b"], seed=0, clock=Clock())
    for step in range(200):
        record_reward(agent, "ab"[step % 2], step % 3 == 0)
    before = agent.probabilities(), get_by_arm(agent, "mean")
    for _ in range(1000):
        agent.choose()
    assert (agent.probabilities(), get_by_arm(agent, "mean")) == before


@pytest.mark.parametrize("interval", [0.0, 5.0])
def test_clicks_that_are_uploaded_in_batches_give_the_plain_rates(interval):
    clock, random = Clock(), np.random.default_rng(0)
    agent, totals = Agent("steady", ["a", "b"], seed=0, clock=clock), np.zeros((2, 2))
    for _ in range(3):
        clicks = []
        for is_click in (random.random(6000) < 0.04).tolist():
            clock.now += interval
            decision = agent.choose()
            totals["ab".index(decision.arm)] += is_click, 1
            clicks += [decision.id] * is_click
        for decision_id in clicks:
            agent.record(decision_id, 1.0)
        means = list(get_by_arm(agent, "mean").values())
        assert means == pytest.approx(totals[:, 0] / totals[:, 1])
        assert agent.summary().findings == []


@pytest.mark.parametrize("policy", ["steady", "thompson", "ucb1"])
def test_queries_do_not_change_later_choices(policy):
    def run_agent(has_queries):
        clock = Clock()
        agent = Agent(policy, ["a", "b"], seed=1, clock=clock)

        def get_rate(visit, *_):
            if has_queries and visit % 7 == 0:
                (agent.summary if visit % 20 == 0 else agent.probabilities)()
            return 0.2

        return run_traffic(agent, clock, 3000, 5.0, get_rate, lambda _: 100.0)

    assert run_agent(has_queries=True) == run_agent(has_queries=False)
