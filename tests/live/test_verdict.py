import numpy as np
import pytest
from live.support import Clock, run_rounds, run_traffic

from steadyarm import Agent, InputError


@pytest.mark.parametrize("rates", [{"a": 0.05, "b": 0.1}, {"a": 0.85, "b": 0.92}])
def test_a_clear_winner_is_named_unless_fake_clicks_could_explain_it(rates):
    agent = Agent("thompson", ["a", "b"], seed=1, floor=0.3)
    assert agent.get_verdict().status == "undecided"
    run_rounds(agent, rates, 5000)
    verdict = agent.get_verdict(fake_clicks=5)
    assert (verdict.status, verdict.winner, verdict.runner_up) == ("winner", "b", "a")
    assert agent.get_verdict(fake_clicks=300).winner is None
    agent.add_arm("untried")
    assert agent.get_verdict().winner is None


def test_equal_arms_become_equivalent_within_a_wide_margin_only():
    agent = Agent("uniform", ["a", "b"], seed=1)
    run_rounds(agent, {"a": 0.3, "b": 0.3}, 10_000)
    assert [agent.get_verdict(margin=x).status for x in (0.3, 0.01)] == ["equivalent", "undecided"]


def test_availability_that_depends_on_the_visitor_gives_no_winner():
    agent = Agent("steady", ["a", "b"], seed=1)
    for kind, draw in np.random.default_rng(0).random((10_000, 2)).tolist():
        is_engaged = kind < 0.3
        decision = agent.choose(among=["a", "b"] if is_engaged else ["a"])
        agent.record(decision.id, draw < (0.2 if is_engaged else 0.03))
    assert agent.summary().arms[1].low > agent.summary().arms[0].high
    assert agent.get_verdict().winner is None


def test_a_restricted_decision_is_left_out_even_if_the_ring_grows_for_it():
    agent = Agent("steady", ["a", "b"], seed=1)
    for _ in range(300):
        agent.record(agent.choose(among=["a"]).id, 1.0)
    assert agent.get_verdict().leader is None


def test_an_arm_whose_rewards_have_not_arrived_does_not_lose():
    clock = Clock()
    agent = Agent("thompson", ["fast", "slow"], seed=1, floor=0.4, clock=clock)
    run_traffic(agent, clock, 20_000, 0.05, lambda *_: 0.05, {"fast": 5, "slow": 1500}.get)
    assert agent.summary().arms[1].rewards == 0
    assert agent.get_verdict().winner is None


def test_there_is_no_verdict_under_censoring():
    agent = Agent("thompson", ["a", "b"], seed=1, floor=0.4, max_pending=50)
    for step in range(5000):
        if (decision := agent.choose()).arm == "a" and step % 5 == 0:
            agent.record(decision.id, 1.0)
    assert agent.get_verdict().status == "undecided"


@pytest.mark.parametrize("name", ["confidence", "margin", "fake_clicks"])
def test_an_invalid_parameter_is_rejected_by_name(name):
    with pytest.raises(InputError, match=name):
        Agent("thompson", ["a"]).get_verdict(**{name: -1})
