import numpy as np
import pytest
from live.support import create_agent, get_by_arm, run_rounds

from steadyarm import Agent, InputError


def test_a_pause_serves_one_arm_and_still_counts_earlier_rewards():
    agent = create_agent(sticky=True)
    before = [agent.choose(source) for source in range(20)]
    agent.pause()
    (paused,) = {agent.choose(source) for source in range(40)}
    assert paused.arm == "a"
    assert agent.probabilities() == get_by_arm(agent, "probability") == {"a": 1, "b": 0, "c": 0}
    assert agent.record(paused.id, 1) == agent.record(str(paused.id), 1) == "untracked"
    assert agent.record(before[0].id, 1) == "counted"
    assert (agent.summary().state, agent.summary().decisions) == ("paused", 20)
    agent.resume()
    assert [agent.choose(source) for source in range(20)] == before


@pytest.mark.parametrize("sticky", [True, False])
def test_a_reward_by_source_does_not_count_after_the_source_saw_a_fixed_arm(sticky, tmp_path):
    agent = create_agent(sticky=sticky)
    for source in ("absent", "returning"):
        agent.choose(source)
    agent.conclude("b")
    agent.choose("returning")
    agent.save(tmp_path / "agent.npz")
    agent = Agent.load(tmp_path / "agent.npz", compiled=False)
    assert agent.record(source="absent", reward=1) == "counted"
    assert agent.record(source="returning", reward=1) == "untracked"
    agent.resume()
    assert agent.record(source="returning", reward=1) == "untracked"
    agent.choose("returning")
    assert agent.record(source="returning", reward=1) == "counted"


@pytest.mark.parametrize("policy", ["steady", "exp3"])
def test_a_winner_gets_all_traffic_despite_floors_and_after_loading(policy, tmp_path):
    agent = create_agent(policy, floor=0.2, horizon=100)
    agent.conclude("b")
    agent.save(tmp_path / "agent.npz")
    loaded = Agent.load(tmp_path / "agent.npz", compiled=False)
    assert {loaded.choose(source).arm for source in range(30)} == {"b"}
    assert (loaded.summary().state, loaded.summary().winner) == ("concluded", "b")
    assert loaded.choose(among=["c"]).arm == "c"


def test_concluding_takes_the_verdict_by_default():
    agent = create_agent(floor=0.2)
    with pytest.raises(InputError, match="no winner yet"):
        agent.conclude()
    run_rounds(agent, {"a": 0.1, "b": 0.1, "c": 0.9}, 300)
    agent.conclude()
    assert agent.summary().winner == "c"
    with pytest.raises(InputError, match="gets all traffic"):
        agent.remove_arm("c")


@pytest.mark.parametrize(
    "arguments",
    [
        {"state": "stopped"},
        {"state": "running", "arm": "a"},
        {"arm": "a"},
        {"state": "concluded", "arm": "c", "floor": 0.2},
        {"state": "paused", "floor": 0.6},
        {"floor": {"a": 0.3, "unknown": 0.1}},
        {"floor": float("nan")},
    ],
)
def test_a_rejected_change_changes_nothing(arguments):
    agent = create_agent(floor=0.1)
    agent.remove_arm("c")
    before = agent.summary()
    with pytest.raises(InputError):
        agent.reconfigure(**arguments)
    assert agent.summary() == before


def test_changed_floors_apply_to_the_next_choices():
    agent = create_agent()
    run_rounds(agent, {"a": 1, "b": 0, "c": 0}, 200)
    agent.set_floor(0.1)
    agent.set_floor({"b": 0.5})
    assert get_by_arm(agent, "floor") == {"a": 0.1, "b": 0.5, "c": 0.1}
    chosen = run_rounds(agent, {"a": 1, "b": 0, "c": 0}, 400)
    assert chosen.count("b") / 400 == pytest.approx(0.5, abs=4 * 0.025)


def test_an_erased_source_leaves_no_key_and_returns_as_new(tmp_path):
    agent = create_agent(sticky=True)
    kept, erased = (agent.choose(x, idempotency_key=x) for x in ("kept", "erased"))
    agent.record(erased.id, 1)
    key = int(agent.summary().busiest_sources[1].fingerprint, 16)
    agent.revoke("blocked")
    result = agent.erase(["erased", "blocked", "unknown"])
    assert (result, result.source_count, result.matched_count) == (1, 3, 2)
    assert agent.erase("erased").matched_count == 0
    agent.save(tmp_path / "agent.npz")
    assert np.int64(key).tobytes() not in (tmp_path / "agent.npz").read_bytes()
    assert agent.summary().rewards == 0
    assert agent.record(source="erased", reward=1) == "untracked"
    assert agent.choose("kept", sticky=False, idempotency_key="kept") == kept
    assert agent.choose("erased", idempotency_key="erased") != erased
    for source in ("erased", "blocked"):
        assert agent.record(agent.choose(source).id, 1) == "counted"
