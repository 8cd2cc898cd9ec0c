from decimal import Decimal
from enum import Enum
from ipaddress import ip_address, ip_network
from uuid import UUID

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from live.support import Clock, create_agent, get_by_arm, list_policies, record_reward

from steadyarm import Agent, InputError, Policy
from steadyarm.live.policy_handle import supports_replay

ARMS = ["a", "b", "c"]
SOURCE_CAP = 5


def test_a_source_is_always_served_but_its_updates_are_capped():
    agent = create_agent(arms=ARMS, source_cap=SOURCE_CAP)
    outcomes = [agent.record(agent.choose(source="frequent").id, 1.0) for _ in range(100)]
    summary = agent.summary()
    assert outcomes == ["counted"] * SOURCE_CAP + ["capped"] * (100 - SOURCE_CAP)
    assert (summary.decisions, summary.rewards) == (100, SOURCE_CAP)
    assert summary.busiest_sources[0].decisions == 100


def test_the_cap_is_applied_before_the_reward_is_known():
    clock = Clock()
    agent = create_agent(arms=["a"], source_cap=2, clock=clock)
    decisions = [agent.choose(source=17) for _ in range(3)] + [agent.choose(source="17")]
    assert agent.record(decisions[-1].id, 1.0) == "capped"
    clock.now += 1e6
    assert (agent.summary().silent, get_by_arm(agent, "mean")) == (2, {"a": 0.0})


def test_cancelled_decisions_count_towards_the_cap():
    agent = create_agent(arms=["other", "target"], source_cap=SOURCE_CAP)
    for _ in range(SOURCE_CAP):
        assert agent.cancel(agent.choose("selective", ["other"]).id) == "cancelled"
    assert record_reward(agent, "target", 1.0, "selective") == "capped"


def generate_events():
    """1,000 events, every fifth from a crawler that clicks on one arm only."""
    random = np.random.default_rng(1)
    for number in range(1000):
        arm = ARMS[random.integers(3)]
        if number % 5 == 4:
            yield arm, float(arm == "c"), "crawler"
        else:
            yield arm, random.random(), f"visitor-{number}" if number > 2 else None


@pytest.mark.parametrize(
    "policy", [name for name in list_policies() if Policy.resolve(name).supports_changing_arms]
)
def test_revoking_a_crawler_leaves_the_estimates_of_the_other_800_events(policy):
    crawled, clean = (create_agent(policy, ARMS, source_cap=None, horizon=2000) for _ in range(2))
    for arm, reward, source in generate_events():
        record_reward(crawled, arm, reward, source)
        if source != "crawler":
            record_reward(clean, arm, reward, source)
    assert get_by_arm(crawled, "mean") != get_by_arm(clean, "mean")
    assert crawled.revoke("crawler") == 200
    assert get_by_arm(crawled, "mean") == pytest.approx(get_by_arm(clean, "mean"), rel=1e-12)
    # Discounting still counts the revoked decisions as elapsed time.
    tolerance = 0.05 if policy in ("steady", "steady-linear") else 1e-9
    assert crawled.probabilities() == pytest.approx(clean.probabilities(), abs=tolerance)
    assert crawled.summary().rewards == 800
    assert crawled.revoke("crawler") == 0


@pytest.mark.parametrize("policy", list_policies())
def test_revoking_is_exact_or_raises(policy):
    agent = create_agent(policy, ARMS, source_cap=None, horizon=2000)
    initial = agent.probabilities()
    for _ in range(50):
        decision = agent.choose(source="crawler")
        agent.record(decision.id, float(decision.arm == "c"))
    if supports_replay(Policy.resolve(policy)):
        assert agent.revoke("crawler") == 50
        assert agent.probabilities() == initial
    else:
        with pytest.raises(InputError, match="cannot revoke a source exactly"):
            agent.revoke("crawler")
        assert agent.revoke("crawler", partly=True) == 50
    assert agent.record(agent.choose(source="crawler").id, 1.0) == "revoked"


def test_revoking_covers_imputed_rewards_held_rewards_and_pending_decisions():
    clock = Clock()
    agent = create_agent(arms=["a"], clock=clock, window=60)
    agent.choose(source="crawler")
    clock.now += 61
    pending, held = agent.choose(source="crawler"), agent.choose(source="crawler")
    agent.record(held.id, 1.0)
    assert agent.revoke(fingerprint=agent.summary().busiest_sources[0].fingerprint) == 1
    assert agent.record(pending.id, 1.0) == "revoked"
    clock.now += 61
    summary = agent.summary()
    assert (summary.rewards, summary.silent, summary.not_counted["revoked"]) == (0, 0, 2)
    assert summary.busiest_sources[0].revoked


@pytest.mark.parametrize("policy", ["thompson", "thompson:estimator=sliding-window"])
def test_revoking_is_exact_within_history_and_raises_beyond(policy):
    limits = {"source_cap": None, "history": 700, "max_pending": 10}
    crawled, clean = (Agent(policy, ARMS, **limits) for _ in range(2))
    for agent in (crawled, clean):
        for _ in range(1000):
            record_reward(agent, "a", 0.5, "old")
    for arm, reward, source in list(generate_events())[:600]:
        record_reward(crawled, arm, reward, source)
        if source != "crawler":
            record_reward(clean, arm, reward, source)
    for agent in (crawled, clean):
        agent.add_arm("d")
        record_reward(agent, "d", 0.5)
    with pytest.raises(InputError, match="more than 700 decisions ago"):
        crawled.revoke("old")
    assert crawled.revoke("crawler") == 120
    assert get_by_arm(crawled, "mean") == pytest.approx(get_by_arm(clean, "mean"), rel=1e-12)
    assert crawled.probabilities() == pytest.approx(clean.probabilities(), abs=1e-9)
    assert crawled.revoke("old", partly=True) == 99


def test_many_sources_are_revoked_in_one_call():
    agent = create_agent("thompson", ARMS)
    for source in range(30):
        record_reward(agent, "a", 1.0, source)
    fingerprints = [each.fingerprint for each in agent.summary().busiest_sources]
    with pytest.raises(InputError, match="source must be"):
        agent.revoke([0, 1.5])
    assert agent.revoke(fingerprint=fingerprints) == 10
    assert agent.revoke([]) == 0
    result = agent.revoke(source for source in [*range(25), "unseen", 20])
    assert (result, result.source_count, result.matched_count) == (15, 26, 25)
    assert agent.summary().rewards == 5
    assert record_reward(agent, "a", 1.0, "unseen") == "revoked"


def test_revoking_an_evicted_source_raises_even_after_it_has_returned():
    agent = Agent("thompson", ARMS, max_sources=100)
    for source in ["bot", "returning bot", *range(300), "returning bot"]:
        record_reward(agent, "a", 1.0, source)
    for source in ("bot", "returning bot"):
        with pytest.raises(InputError, match="evicted by max_sources=100"):
            agent.revoke(source)
    assert agent.revoke([299, "unseen"]) == 1
    assert agent.revoke(["bot", "returning bot"], partly=True) == 1


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (UUID(int=7), "00000000-0000-0000-0000-000000000007"),
        (ip_address("192.0.2.1"), "192.0.2.1"),
        (ip_network("2001:db8::/32"), "2001:db8::/32"),
        ("é".encode(), "é"),
        (Decimal("17"), "17"),
        (np.uint64(17), "17"),
        (np.str_("x"), "x"),
        (Enum("Partner", {"FIRST": "first"}).FIRST, "first"),
    ],
)
def test_an_identifier_is_the_same_source_as_its_text(source, text):
    agent = create_agent(arms=ARMS)
    record_reward(agent, "a", 1.0, text)
    assert agent.revoke(source) == 1


@pytest.fixture(scope="module")
def compiled_agent():
    return Agent("steady", ARMS, seed=1)


@given(st.binary(min_size=1, max_size=140) | st.text(min_size=1) | st.integers())
@example("x" * 127)
@example("x" * 128)
@example("x" * 129)
@example("\ud800")
def test_the_compiled_hash_equals_that_of_hashlib(compiled_agent, source):
    key = compiled_agent._hasher.compute_key(source)
    decision = compiled_agent.choose(source)
    assert compiled_agent._state.find_decision(key) == decision.id - compiled_agent._ids.offset


def test_a_revoked_source_stays_revoked_before_its_first_decision_and_after_add_arm():
    agent = Agent("steady", ARMS)
    assert agent.revoke(range(0, 40, 2)).matched_count == 0
    agent.add_arm("d")
    outcomes = [agent.record(agent.choose(source).id, 1.0) for source in [*range(40), None]]
    assert outcomes == ["revoked", "counted"] * 20 + ["counted"]


def test_only_the_least_recently_seen_sources_are_evicted():
    agent = Agent("thompson", ["a"], source_cap=1, max_sources=100)
    agent.revoke("blocked")
    record_reward(agent, "a", 0.0, "gone")
    record_reward(agent, "a", 0.0, "regular")
    for visitor in range(500):
        record_reward(agent, "a", 0.0, visitor)
        assert record_reward(agent, "a", 0.0, "regular") == "capped"
    assert record_reward(agent, "a", 0.0, "gone") == "counted"
    assert record_reward(agent, "a", 0.0, "blocked") == "revoked"
    assert agent.summary().busiest_sources[0].decisions == 501


@pytest.mark.parametrize("source", ["", True, 1.5, ["x"]])
def test_an_invalid_source_is_rejected(compiled_agent, source):
    with pytest.raises(InputError, match="source must be"):
        compiled_agent.choose(source=source)
