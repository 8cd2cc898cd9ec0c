import math
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from live.support import Clock, create_agent, get_by_arm, record_reward, run_rounds

from steadyarm import Agent, InputError


@pytest.mark.parametrize("reward", [math.nan, math.inf, 1e6, -1, "0.9", None, 10**400, [1]])
def test_an_invalid_reward_is_rejected_by_name_and_changes_nothing(reward):
    agent = Agent("steady", ["a", "b"])
    decision = agent.choose()
    before = agent.summary()
    with pytest.raises(InputError, match="reward must be"):
        agent.record(decision.id, reward)
    assert agent.summary() == before
    assert agent.record(decision.id, 1.0) == "counted"


@pytest.mark.parametrize(
    "reward", [1, True, np.True_, np.float32(1), np.int8(1), Decimal(1), Fraction(1)]
)
def test_any_kind_of_number_is_a_reward(reward):
    agent = Agent("thompson", ["a"])
    record_reward(agent, "a", reward)
    assert get_by_arm(agent, "mean") == {"a": 1.0}


def test_a_reward_sent_100_times_counts_once():
    agent = create_agent(arms=["a", "b"])
    decision = agent.choose()
    outcomes = Counter(agent.record(decision.id, 1.0) for _ in range(100))
    summary = agent.summary()
    assert outcomes == {"counted": 1, "duplicate": 99}
    assert (summary.rewards, summary.not_counted["duplicate"]) == (1, 99)


def test_a_reward_for_an_unknown_decision_is_rejected():
    agent, other = Agent("steady", ["a"]), Agent("steady", ["a"])
    decision, before = agent.choose(), agent.summary()
    numbers = decision.id + 1, decision.id - 1, other.choose().id, 0, -(2**63), 2**64
    for unknown in (*numbers, "x", None, 1.5, [1]):
        with pytest.raises(InputError, match="Unknown decision id"):
            agent.record(unknown, 1.0)
    assert agent.summary() == before
    assert agent.record(str(decision.id), 1.0) == "counted"


def test_a_window_counts_prompt_rewards_reports_late_ones_and_imputes_zeros():
    clock = Clock()
    agent = create_agent(arms=["prompt", "late", "never", "unseen"], window=60, clock=clock)
    prompt, late, _, unseen = (agent.choose(among=[arm]) for arm in agent.arms)
    assert agent.cancel(unseen.id) == agent.cancel(unseen.id) == "cancelled"
    clock.now += 59
    assert agent.record(prompt.id, 1.0) == "counted"
    assert agent.summary().pending == 2
    clock.now += 2
    assert agent.record(late.id, 1.0) == "late"
    assert agent.record(unseen.id, 1.0) == "cancelled"
    assert get_by_arm(agent, "mean") == {"prompt": 1.0, "late": 0.0, "never": 0.0, "unseen": None}
    assert get_by_arm(agent, "silent") == {"prompt": 0, "late": 1, "never": 1, "unseen": 0}
    assert agent.summary().not_counted["late"] == 1


def test_a_rewarded_or_expired_decision_cannot_be_cancelled():
    clock = Clock()
    agent = create_agent(arms=["a"], window=60, clock=clock)
    rewarded, expired = agent.choose(), agent.choose()
    agent.record(rewarded.id, 1.0)
    clock.now += 61
    assert (agent.cancel(rewarded.id), agent.cancel(expired.id)) == ("duplicate", "late")
    assert get_by_arm(agent, "mean") == {"a": 0.5}


@given(st.lists(st.tuples(st.integers(0, 11), st.sampled_from([0.0, 0.5, 1.0]))), st.booleans())
def test_the_first_reward_of_each_decision_counts_in_any_order(rewards, in_order):
    clock = Clock()
    agent = Agent("thompson", ["a"], clock=clock, learning="in-order" if in_order else "auto")
    ids, first = [agent.choose().id for _ in range(12)], {}
    for index, reward in rewards:
        assert agent.record(ids[index], reward) == ("duplicate" if index in first else "counted")
        first.setdefault(index, reward)
    clock.now += 1e6
    summary = agent.summary()
    assert (summary.rewards, summary.silent, summary.pending) == (len(first), 12 - len(first), 0)
    assert summary.arms[0].mean == pytest.approx(sum(first.values()) / 12)


def test_a_pending_decision_does_not_block_a_caller_that_reports_failures():
    agent = create_agent("thompson", ["a", "b"])
    agent.choose(among=["b"])
    record_reward(agent, "a", 1.0)
    record_reward(agent, "b", 0.0)
    # The pending decision is older than every delay, so this is Beta(2, 1) against Beta(1, 3).
    assert agent.probabilities()["a"] == pytest.approx(0.9, abs=0.002)


def run_clicks_only(agent, rates, rounds, lag):
    clicks = {}
    for now, draw in enumerate(np.random.default_rng(0).random(rounds).tolist()):
        decision = agent.choose()
        if draw < rates[decision.arm]:
            clicks[now + lag] = decision.id
        if now in clicks:
            assert agent.record(clicks[now], 1.0) == "counted"


@pytest.mark.parametrize("lag", [0, 500])
def test_clicks_alone_give_unbiased_rates_before_any_window_closes(lag):
    agent = Agent("thompson", ["a", "b"], seed=1, clock=Clock())
    run_clicks_only(agent, {"a": 0.02, "b": 0.06}, 30_000, lag)
    best = agent.summary().arms[1]
    assert best.probability > 0.95
    assert best.mean == pytest.approx(0.06, abs=4 * math.sqrt(0.06 / 20_000))


def test_in_order_learning_waits_for_the_windows():
    clock = Clock()
    agent = Agent("thompson", ["a", "b"], seed=1, clock=clock, learning="in-order", window=1800)
    run_clicks_only(agent, {"a": 0.02, "b": 0.2}, 2000, 0)
    assert agent.probabilities()["a"] == pytest.approx(0.5, abs=0.002)
    clock.now += 1801
    assert agent.probabilities()["a"] < 0.001


def test_a_click_still_counts_long_after_the_usual_delay():
    agent = Agent("thompson", ["slow", "other"], clock=Clock())
    slow = agent.choose(among=["slow"])
    for _ in range(150):
        record_reward(agent, "other", 1.0)
        agent.choose(among=["other"])
    assert get_by_arm(agent, "mean")["slow"] == 0.0
    assert agent.record(slow.id, 1.0) == "counted"
    arm = agent.summary().arms[0]
    assert (arm.rewards, arm.silent, arm.mean) == (1, 0, 1.0)


def test_ratings_use_their_own_range_and_missing_ones_can_be_ignored():
    clock = Clock()
    agent = create_agent("thompson", ["a", "b"], reward_range=(1, 5), silence="ignore", clock=clock)
    unrated = agent.choose(among=["a"])
    record_reward(agent, "a", 5)
    record_reward(agent, "b", 1)
    with pytest.raises(InputError, match="at least 1 and at most 5"):
        agent.record(unrated.id, 0)
    clock.now += 1e6
    assert get_by_arm(agent, "mean") == {"a": 5.0, "b": 1.0}
    assert agent.probabilities()["a"] == pytest.approx(5 / 6, abs=0.002)


def test_pending_buffer_memory_is_bounded(tmp_path):
    agent, sizes = Agent("thompson", ["a", "b"], max_pending=1000, learning="in-order"), []
    first = agent.choose()
    for _ in range(2):
        for _ in range(10_000):
            agent.choose()
        agent.save(tmp_path / "agent")
        sizes.append((tmp_path / "agent").stat().st_size)
    summary = agent.summary()
    assert sizes[0] == sizes[1]
    assert (summary.pending, summary.crowded_out, summary.silent) == (1000, 19_001, 19_001)
    assert agent.record(first.id, 1.0) == "late"


def test_two_threads_with_500_rewards_each_count_1000():
    agent, interval = Agent("thompson", ["a", "b"]), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda seed: run_rounds(agent, {"a": 0.5, "b": 0.5}, 500, seed), [1, 2]))
    finally:
        sys.setswitchinterval(interval)
    assert agent.summary().rewards == sum(get_by_arm(agent, "rewards").values()) == 1000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"windw": 5}, 'Did you mean "window"'),
        ({"window": 0}, "window must be above 0"),
        ({"reward_range": (1, 2, 3)}, "two numbers"),
        ({"source_cap": 0}, "source_cap must be at least 1"),
        ({"max_pending": 10**12}, "max_pending must be at most"),
        ({"silence": "none"}, "silence"),
        ({"seed": -1}, "seed"),
    ],
)
def test_an_invalid_setting_is_rejected_by_name(options, message):
    with pytest.raises(InputError, match=message):
        create_agent(arms=["a"], **options)


def test_clicks_alone_raise_no_alarm_but_a_flood_of_them_does():
    agent = Agent("steady", ["a", "b"], seed=1, clock=Clock())
    run_clicks_only(agent, {"a": 0.05, "b": 0.05}, 8000, 100)
    assert agent.summary().alarms == []
    run_clicks_only(agent, {"a": 0.05, "b": 1.0}, 2000, 100)
    assert agent.summary().alarms == ["b"]
