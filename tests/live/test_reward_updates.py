"""Rejected, clipped, added and replaced rewards, in an agent and in a stored experiment."""

import os

import pytest
from live.support import Clock, CountingPolicy, get_by_arm

from steadyarm import Agent, InputError
from steadyarm.live.stored import Store


@pytest.fixture(params=["agent", "stored"])
def create_experiment(request, tmp_path):
    """Its result has a function that returns the same experiment after a restart, and a clock."""
    clock, stores = Clock(), []

    def create(**settings):
        arguments = {"policy": "thompson", "arms": ["a"], "window": 60, **settings}
        agents = [Agent(**arguments, clock=clock)]

        def restart():
            if request.param == "stored":
                stores.append(Store(tmp_path / "db", clock=clock))
                return stores[-1].create("orders", **arguments, exist_ok=True)
            agents[-1].save(tmp_path / "agent")
            agents.append(Agent.load(tmp_path / "agent", clock=clock))
            return agents[-1]

        return restart, clock

    yield create
    for store in stores:
        store.close()


def test_a_rejected_reward_never_becomes_a_zero(create_experiment):
    restart, clock = create_experiment(reward_range=(0, 200))
    agent = restart()
    rejected, corrected = agent.choose(), agent.choose()
    for decision in (rejected, corrected):
        with pytest.raises(InputError, match='out_of_range="clip"'):
            agent.record(decision.id, 950)
    assert restart().record(corrected.id, 100) == "counted"
    clock.now += 61
    summary = restart().summary()
    assert summary.arms[0].mean == 100
    assert (summary.silent, summary.pending, summary.alarms) == (0, 0, [])


def test_a_reward_can_be_clipped(create_experiment):
    restart, _ = create_experiment(reward_range=(0, 200), out_of_range="clip")
    agent = restart()
    assert agent.record(agent.choose().id, 950) == "counted"
    with pytest.raises(InputError, match="finite"):
        agent.record(agent.choose().id, float("inf"))
    assert get_by_arm(restart(), "mean") == {"a": 200}


def test_added_rewards_sum_and_are_safe_to_retry(create_experiment):
    restart, clock = create_experiment(reward_range=(0, 200))
    first, second = (restart().choose().id for _ in range(2))
    calls = [(first, 30, "order-1"), (first, 50, "order-2"), (second, 20, "order-1")]
    assert [restart().add_reward(*call) for call in calls] == ["counted"] * 3
    assert [restart().add_reward(*call) for call in calls] == ["duplicate"] * 3
    with pytest.raises(InputError, match="at most 200"):
        restart().add_reward(first, 150, "order-3")
    clock.now += 61
    assert restart().add_reward(first, 10, "order-4") == "late"
    summary = restart().summary()
    assert (summary.rewards, summary.arms[0].mean) == (2, pytest.approx(50))


def test_a_replaced_reward_is_not_restored_by_a_retry(create_experiment):
    restart, _ = create_experiment(silence="ignore")
    decision = restart().choose()
    calls = [(1, "up"), (0, "down"), (1, "up"), (0, None)]
    outcomes = [restart().replace_reward(decision.id, *call) for call in calls]
    assert outcomes == ["counted", "counted", "duplicate", "duplicate"]
    assert (restart().summary().rewards, get_by_arm(restart(), "mean")) == (1, {"a": 0})


def test_a_user_policy_gets_a_replacement_through_later_rewards():
    agent = Agent(CountingPolicy(), ["a", "b"], seed=0, silence="ignore")
    agent.record((first := agent.choose()).id, 1.0)
    agent.replace_reward(first.id, 0.25)
    for _ in range(40):
        agent.record(agent.choose().id, 0.5)
    policy = agent._state.engine.current.policy
    assert (policy.counts.sum(), policy.totals.sum()) == (41, 20.25)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_issues_other_ids():
    agent = Agent("thompson", ["a", "b"])
    earlier, (reader, writer) = agent.choose(), os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.write(writer, f"{agent.choose().id} {agent.record(earlier.id, 1.0)}".encode())
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(pid, 0)
    child_id, outcome = os.read(reader, 100).decode().split()
    os.close(reader)
    assert (outcome, agent.choose().id == int(child_id)) == ("counted", False)
    with pytest.raises(InputError, match="stored experiment"):
        agent.record(int(child_id), 1.0)
