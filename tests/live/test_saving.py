import inspect
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live.support import Clock, create_plain_agent, list_policies

from steadyarm import Agent, InputError
from steadyarm.live.saving import VERSION
from steadyarm.storage.archive import load_archive


def run_steps(agent, decisions, steps):
    """Every reward arrives five decisions late, so some are always pending."""
    for _ in range(steps):
        decisions.append(list(agent.choose(source=len(decisions) % 150)))
        if len(decisions) > 5:
            decision_id, arm, _ = decisions[-6]
            agent.record(decision_id, float(len(decisions) % (2 if arm == "a" else 3) == 0))
    return decisions


def get_arms(decisions):
    return [arm for _, arm, _ in decisions]


def test_a_run_resumed_in_a_new_process_equals_an_uninterrupted_one(tmp_path):
    uninterrupted, interrupted = (Agent("thompson", ["a", "b"], seed=4) for _ in range(2))
    decisions = run_steps(interrupted, [], 500)
    interrupted.save(tmp_path / "agent")
    script = f"""{inspect.getsource(run_steps)}
import json, sys, steadyarm
print(json.dumps(run_steps(steadyarm.Agent.load(sys.argv[1]), json.load(sys.stdin), 500)))"""
    command = [sys.executable, "-c", script, tmp_path / "agent"]
    resumed = subprocess.check_output(command, input=json.dumps(decisions), text=True)
    assert get_arms(json.loads(resumed)) == get_arms(run_steps(uninterrupted, [], 1000))


@pytest.mark.parametrize("policy", list_policies())
def test_every_policy_resumes_exactly(policy, tmp_path):
    agent = create_plain_agent(policy, ["a", "b"], horizon=400, floor=0.05)
    decisions = run_steps(agent, [], 137)
    agent.save(tmp_path / "agent")
    loaded = Agent.load(tmp_path / "agent", compiled=False)
    resumed = run_steps(loaded, [*decisions], 163)
    assert get_arms(resumed) == get_arms(run_steps(agent, decisions, 163))
    assert loaded.summary() == agent.summary()


STEPS = ["choose", "choose", "among", "click", "miss", "cancel", "wait", "add", "remove", "revoke"]


def apply_step(agent, clock, ids, step, number):
    arm, decision_id = f"arm {number}", ids[-1 - number % len(ids)]
    try:
        match step:
            case "choose" | "among":
                ids.append(agent.choose(number, [arm, "arm 0"] if step == "among" else None).id)
            case "click" | "miss":
                return agent.record(decision_id, step == "click")
            case "cancel":
                return agent.cancel(decision_id)
            case "wait":
                clock.now += number * 20
            case "add":
                agent.add_arm(arm)
            case "remove":
                agent.remove_arm(arm)
            case "revoke":
                return agent.revoke(number)
    except InputError as error:
        return str(error)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 3)), min_size=25), st.integers(0, 24)
)
def test_a_restart_at_any_point_changes_nothing(tmp_path_factory, steps, restart_at):
    path, final_states = tmp_path_factory.mktemp("saved") / "agent", []
    for restarts in (False, True):
        clock = Clock()
        limits = {"window": 60, "max_pending": 4, "history": 3, "max_sources": 3, "source_cap": 3}
        agent = Agent("thompson", ["arm 0", "arm 1"], seed=1, clock=clock, **limits)
        ids, results = [agent.choose().id], []
        for index, step in enumerate(steps):
            if restarts and index == restart_at:
                agent.save(path)
                agent = Agent.load(path, clock=clock)
            results.append(apply_step(agent, clock, ids, *step))
        final_states.append((results, agent.summary()))
    assert final_states[0] == final_states[1]


def test_a_truncated_newer_or_missing_file_is_a_clear_error(tmp_path):
    path = tmp_path / "agent"
    with pytest.raises(InputError, match="cannot be read"):
        Agent.load(path)
    create_plain_agent(arms=["a"]).save(path)
    archive, content = load_archive(path, "agent", VERSION), path.read_bytes()
    for length in (0, len(content) // 2, len(content) - 30):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match="corrupt, truncated"):
            Agent.load(path)
    archive._replace(version=VERSION + 1).save(path)
    with pytest.raises(InputError, match="Upgrade steadyarm"):
        Agent.load(path)
    archive._replace(arrays={}).save(path)
    with pytest.raises(InputError, match="lacks the key"):
        Agent.load(path)


def test_the_id_of_a_decision_lost_in_a_restart_is_rejected(tmp_path):
    path, agent, kept = tmp_path / "agent", create_plain_agent(arms=["a", "b"], max_pending=2), []
    for _ in range(3):
        kept.append(agent.choose(among=["a"]).id)
        agent.save(path)
        lost = agent.choose(among=["a"])
        agent = Agent.load(path, compiled=False)
    agent.choose(among=["b"])
    with pytest.raises(InputError, match="Unknown decision id"):
        agent.record(lost.id, 1.0)
    assert [agent.record(each, 1.0) for each in kept] == ["late", "late", "counted"]
    assert [arm.rewards for arm in agent.summary().arms] == [1, 0]
    assert max(kept) < 2**53


@pytest.mark.parametrize("path", [None, 3, b"agent", "", "a\0b"])
def test_an_invalid_path_is_rejected(path):
    for call in (create_plain_agent(arms=["a"]).save, Agent.load):
        with pytest.raises(InputError, match="path must be the name of a file"):
            call(path)


def test_a_saved_file_contains_no_source_name(tmp_path):
    agent = create_plain_agent(arms=["a"])
    agent.choose(source="someone@example.com")
    agent.save(tmp_path / "agent")
    assert b"someone" not in (tmp_path / "agent").read_bytes()
