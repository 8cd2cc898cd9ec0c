import pytest
from live.support import Clock, get_by_arm, record_reward, run_rounds

from steadyarm import Agent
from steadyarm.live.stored import Store

RATES = {"kept": 0.5, "back": 0.1, **{f"arm {number}": 0.2 for number in range(4)}}
ARGUMENTS = {"policy": "steady", "arms": ["kept", "back"], "seed": 1, "source_cap": None}


def rotate_arms(agent, has_crawler=False):
    record_reward(agent, "kept", 1.0, "visitor")
    agent.remove_arm("back")
    for name in list(RATES)[2:]:
        agent.add_arm(name)
        for step in range(60):
            record_reward(agent, name, step % 5 == 0)
            record_reward(agent, "kept", step % 2)
            if has_crawler:
                record_reward(agent, name, 1.0, "crawler")
        agent.remove_arm(name)
    agent.add_arm("back")
    record_reward(agent, "back", 0.0)


def get_defence_state(state):
    estimator = state.runtime.sync().current.policy.estimator
    return (
        estimator.retired.tolist(),
        estimator.scores.tolist(),
        estimator.forced_probabilities.tolist(),
    )


def test_only_active_arms_get_forced_exploration():
    agent = Agent(**ARGUMENTS)
    rotate_arms(agent)
    retired, _, forced = get_defence_state(agent._state)
    assert retired == [False] * 2 + [True] * 4 == [probability == 0 for probability in forced]
    agent.add_arm("arm 0")
    run_rounds(agent, RATES, 1)
    assert [each > 0 for each in get_defence_state(agent._state)[2]] == [True] * 3 + [False] * 3


@pytest.mark.parametrize("history", [1000, 10**6])
def test_removal_persists_through_saving_and_revoking(tmp_path, history):
    clean, crawled = (Agent(**ARGUMENTS, history=history) for _ in range(2))
    for agent in (clean, crawled):
        for step in range(300):
            record_reward(agent, "kept", step % 2, "early")
            agent.remove_arm("back")
            agent.add_arm("back")
        rotate_arms(agent, agent is crawled)
    crawled.save(tmp_path / "agent")
    loaded = Agent.load(tmp_path / "agent")
    assert loaded.revoke("crawler") == 240
    assert get_defence_state(loaded._state)[0] == get_defence_state(clean._state)[0]
    assert get_by_arm(loaded, "mean") == pytest.approx(get_by_arm(clean, "mean"))


def test_removal_is_replayed_from_the_log(tmp_path):
    agent = Agent(**ARGUMENTS)
    rotate_arms(agent)
    with Store(tmp_path / "db", clock=Clock()) as store:
        experiment = store.create("news", **ARGUMENTS)
        with experiment.batch():
            rotate_arms(experiment)
    with Store(tmp_path / "db", clock=Clock()) as store:
        experiment = store.open("news")
        assert experiment.arms == agent.arms
        assert get_defence_state(experiment._state) == get_defence_state(agent._state)
