from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live.support import Clock, create_agent, get_by_arm

from steadyarm import Agent, InputError
from steadyarm.live import idempotency

DAY = 86_400


create_sticky_agent = partial(create_agent, "steady", sticky=True)


def test_a_source_keeps_its_decision_while_the_allocation_moves_and_after_loading(tmp_path):
    agent = create_sticky_agent()
    first = [agent.choose(source, with_probability=True) for source in range(30)]
    for source in range(30, 330):
        decision = agent.choose(source)
        agent.record(decision.id, decision.arm == "a")
    assert agent.probabilities()["a"] > 0.8
    assert {decision.arm for decision in first} == set("abc")
    agent.save(tmp_path / "agent.npz")
    loaded = Agent.load(tmp_path / "agent.npz")
    for each in (agent, loaded):
        assert [each.choose(source, with_probability=True) for source in range(30)] == first
        assert each.summary().decisions == 330
        assert each.record(first[0].id, 1) == "counted"


def test_a_source_is_one_sample_with_its_first_nonzero_reward():
    agent = create_sticky_agent(["a"])
    outcomes = [agent.record(agent.choose("u").id, reward) for reward in (0, 0, 1, 1, 0, 0.5)]
    assert outcomes == ["counted", "duplicate", "counted", *["duplicate"] * 3]
    summary = agent.summary()
    assert (summary.decisions, summary.rewards, summary.arms[0].mean) == (1, 1, 1.0)


def test_the_first_rating_counts_if_missing_rewards_are_ignored():
    agent = create_sticky_agent(["a"], silence="ignore", reward_range=(1, 5))
    assert [agent.record(agent.choose("u").id, x) for x in (1, 5)] == ["counted", "duplicate"]


def test_each_visit_restarts_the_window():
    agent = create_sticky_agent(["a"], clock=(clock := Clock()))
    returning, absent = agent.choose("returning"), agent.choose("absent")
    clock.now += 3 * DAY
    assert agent.summary().silent == 2
    assert agent.choose("returning") == returning
    clock.now += 0.99 * DAY
    assert [agent.record(each.id, 1) for each in (returning, absent)] == ["counted", "late"]
    assert get_by_arm(agent, "mean") == {"a": pytest.approx(0.5)}
    assert agent.record(agent.choose("absent").id, 1) == "counted"


@pytest.mark.parametrize("sticky", [True, False])
def test_rewards_by_source(sticky):
    agent = create_sticky_agent(sticky=sticky, reward_range=(0, 100))
    arm = [agent.choose("u") for _ in range(5)][-1].arm
    assert agent.record(source="u", reward=10) == "counted"
    assert agent.add_reward(source="u", amount=5, key="order") == "counted"
    assert agent.replace_reward(source="u", reward=15) == "duplicate"
    assert get_by_arm(agent, "rewards")[arm] == agent.summary().rewards == 1
    assert agent.record(source="unknown", reward=1) == "untracked"
    with pytest.raises(InputError, match="not both"):
        agent.record(agent.choose("v").id, 1, source="u")


def test_a_removed_arm_gives_a_new_permanent_assignment():
    agent = create_sticky_agent()
    first = agent.choose("u")
    agent.remove_arm(first.arm)
    second = agent.choose("u")
    agent.add_arm(first.arm)
    assert second.arm != first.arm
    assert agent.choose("u") == second
    assert agent.record(first.id, 1) == agent.record(source="u", reward=1) == "counted"


def test_an_unavailable_arm_has_a_stable_substitute_that_counts_for_it():
    agent = create_sticky_agent()
    first = agent.choose("u")
    others = sorted(set("abc") - {first.arm})
    (substitute,) = {agent.choose("u", among=others) for _ in range(20)}
    assert substitute.arm in others
    assert agent.record(substitute.id, 1) == "counted"
    assert get_by_arm(agent, "rewards")[first.arm] == 1
    assert agent.choose("u") == first
    assert agent.summary().decisions == 1


def test_only_an_assignment_that_was_never_repeated_can_be_cancelled():
    agent = create_sticky_agent()
    assert agent.cancel((first := agent.choose("u")).id) == "cancelled"
    assert (second := agent.choose("u")).id != first.id
    assert agent.choose("u") == second
    assert agent.cancel(second.id) == "duplicate"


def test_one_request_can_override_the_setting():
    agent = create_sticky_agent(sticky=False)
    assert agent.choose("u", sticky=True) == agent.choose("u", sticky=True) != agent.choose("u")
    assert create_sticky_agent().choose().id != agent.choose(sticky=True).id != agent.choose().id


def test_eviction_spares_a_returning_source_and_is_reported():
    agent = create_sticky_agent(max_sources=16, clock=(clock := Clock()))
    regular = agent.choose("regular")
    for source in range(200):
        clock.now += DAY / 10
        assert agent.choose(source).id == regular.id + source + 1
        assert agent.choose("regular") == regular
    assert [finding.kind for finding in agent.summary().findings] == ["eviction"]


def test_a_retry_returns_the_same_decision_even_while_paused():
    agent = create_sticky_agent(sticky=False)
    first = agent.choose("u", idempotency_key="k")
    assert agent.choose("u", idempotency_key="other").id != first.id
    agent.pause()
    assert agent.choose("u", idempotency_key="k") == first
    for arguments in (["v"], ["u", ["a"]]):
        with pytest.raises(InputError, match="other arguments"):
            agent.choose(*arguments, idempotency_key="k")


@settings(max_examples=10)
@given(count=st.integers(0, 14))
def test_the_latest_idempotency_keys_survive_saving(count, tmp_path_factory):
    path = tmp_path_factory.mktemp("keys") / "agent.npz"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(idempotency, "MIN_RETAINED_KEYS", 4)
        agent = create_sticky_agent()
        decisions = {key: agent.choose(idempotency_key=key) for key in range(count)}
        agent.save(path)
        loaded = Agent.load(path)
        for key in list(decisions)[-4:]:
            assert loaded.choose(idempotency_key=key) == decisions[key]
        if count >= 8:
            assert loaded.choose(idempotency_key=0) != decisions[0]


def test_returning_visitors_lead_to_the_better_arm():
    generator, clock = np.random.default_rng(1), Clock()
    agent, arms = Agent("steady", ["a", "b"], sticky=True, seed=1, clock=clock), {}
    for visit in range(40_000):
        clock.now += 15
        decision = agent.choose(source := int(generator.integers(visit // 4 + 1)))
        assert arms.setdefault(source, decision.arm) == decision.arm
        if generator.random() < {"a": 0.02, "b": 0.04}[decision.arm]:
            agent.record(source=source, reward=1)
    assert agent.summary().not_counted["late"] == 0
    assert agent.probabilities()["b"] > 0.8


@pytest.mark.parametrize("records_zeros", [False, True])
def test_an_equal_arm_that_is_added_late_is_not_under_sampled(records_zeros):
    """Earlier visitors have had more visits, and so more conversions."""
    shares = []
    for seed in range(6):
        generator, clock, late_arms = np.random.default_rng(seed), Clock(0.0), []
        agent = Agent("steady", ["a", "b"], sticky=True, seed=seed, clock=clock)
        arrivals = np.sort(generator.uniform(0, 28 * DAY, 4000))
        conversions = arrivals + generator.exponential(20 * DAY, len(arrivals))
        times = np.concatenate([arrivals, conversions])
        for index in np.argsort(times)[: (times < 28 * DAY).sum()].tolist():
            if clock.now < 14 * DAY <= times[index]:
                agent.add_arm("c")
            clock.now, (is_conversion, source) = times[index], divmod(index, len(arrivals))
            decision = agent.choose(source)
            if is_conversion or records_zeros:
                agent.record(decision.id, is_conversion)
            if not is_conversion and clock.now > 14 * DAY:
                late_arms.append(decision.arm)
        shares.append(late_arms.count("c") / len(late_arms))
    assert np.mean(shares) > 1 / 3 - 3 * np.std(shares, ddof=1) / len(shares) ** 0.5 > 0.05
