import numpy as np
from live.support import Clock, get_by_arm, run_traffic

from steadyarm import Agent


def run_rates(get_rate, visit_count, seed, policy="steady"):
    clock = Clock()
    agent = Agent(policy, ["a", "b"], seed=seed, clock=clock)
    return agent, run_traffic(agent, clock, visit_count, 5.0, get_rate, lambda _: 10.0, seed=seed)


def test_a_shared_rise_leaves_equal_arms_indistinguishable():
    disjoint_count = 0
    for seed in range(20):
        policy = "thompson" if seed % 2 else "steady"
        agent, _ = run_rates(lambda visit, *_: 0.02 + 0.08 * visit / 20_000, 20_000, seed, policy)
        first, second = (summary := agent.summary()).arms
        disjoint_count += max(first.low, second.low) > min(first.high, second.high)
        assert summary.alarms == []
        assert [each.kind for each in summary.findings] == ["drift"]
    assert disjoint_count <= 1


def test_the_competitor_of_a_degraded_leader_takes_over_and_the_summary_says_why():
    def get_rate(visit, arm, _):
        return 0.02 if arm == "b" else 0.032 if visit < 40_000 else 0.003

    for seed in range(5):
        agent, chosen = run_rates(get_rate, 80_000, seed)
        assert chosen[-10_000:].count("b") > 8000
        assert get_by_arm(agent, "mean")["b"] > 2 * get_by_arm(agent, "mean")["a"]
        assert agent.summary().alarms == ["a"]
        assert agent.summary().findings[0].message.startswith("Its mean reward went from 0.03")


def test_cancellations_are_counted_by_arm_and_raise_an_alarm_if_they_are_uneven():
    for rates, expected in (({"a": 0.02, "b": 0.3}, ["b"]), ({"a": 0.3, "b": 0.3}, [])):
        agent, counts = Agent("steady", ["a", "b"], seed=0), {"a": 0, "b": 0}
        for draw, reward in np.random.default_rng(0).random((3000, 2)).tolist():
            decision = agent.choose()
            if draw < rates[decision.arm]:
                counts[decision.arm] += agent.cancel(decision.id) == "cancelled"
            else:
                agent.record(decision.id, reward < 0.1)
        assert get_by_arm(agent, "cancelled") == counts
        findings = agent.summary().findings
        assert [each.arm for each in findings if each.kind == "sample-ratio"] == expected
