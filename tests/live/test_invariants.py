"""The incremental sums equal those recomputed from the decisions, after any sequence."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live.support import Clock

from steadyarm import Agent, InputError
from steadyarm.inference import sums as column
from steadyarm.live import decisions as field

STEPS = ["choose"] * 5 + ["record"] * 3 + ["replace", "reject", "cancel", "wait", "revoke", "add"]


def apply_step(agent, clock, ids, step, value):
    decision_id, reward = ids[-1 - value % len(ids)], value % 3 / 2
    match step:
        case "choose":
            ids += [agent.choose(value % 5 * (index % 2) or None).id for index in range(value % 9)]
        case "record":
            agent.record(decision_id, reward)
        case "replace":
            agent.replace_reward(decision_id, reward)
        case "reject":
            with pytest.raises(InputError):
                agent.record(decision_id, 2.0)
        case "cancel":
            agent.cancel(decision_id)
        case "wait":
            clock.now += 5 * value
        case "revoke":
            agent.revoke(value % 10, partly=True)
        case "add":
            agent.add_arm(f"arm {len(agent.arms)}")


@pytest.mark.parametrize("policy", ["steady", "thompson:estimator=sliding-window"])
@settings(max_examples=40)
@given(
    steps=st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 50)), min_size=40),
    learning=st.sampled_from(["auto", "auto", "in-order", "at-once"]),
    silence=st.sampled_from(["zero", "ignore"]),
    max_pending=st.sampled_from([20, 1000]),
)
def test_the_sums_match_the_decisions(policy, steps, learning, silence, max_pending):
    clock, options = Clock(), {"learning": learning, "silence": silence, "max_pending": max_pending}
    agent = Agent(policy, ["a", "b"], seed=0, clock=clock, window=300, **options)
    ids = [agent.choose("first").id]
    for step in steps:
        apply_step(agent, clock, ids, *step)
    summary, engine = agent.summary(), agent._state.runtime.sync()
    ring, aggregator = engine.decisions, engine.aggregator
    expected = np.zeros((len(summary.arms), 3))
    for number in range(ring.end):
        word = ring.get_word(slot := ring.get_slot(number))
        if number < aggregator.entered_until or field.read_field(word, field.IS_RELEASED):
            weight = field.get_weight(field.read_field(word, field.LEVEL))
            is_open = field.read_field(word, field.STATUS) == field.OPEN
            terms = np.array([1, ring.get_reward(slot, 0.0), is_open])
            expected[field.read_field(word, field.ARM)] += (
                weight * aggregator.get_sample_size(word) * terms
            )
    actual = aggregator.sums.values[:, [column.COUNT, column.TOTAL, column.UNRESOLVED]]
    assert actual == pytest.approx(expected, abs=1e-9)
    assert aggregator.sums.periods.sum(axis=0)[:, :2] == pytest.approx(expected[:, :2], abs=1e-9)
    assert (aggregator.delay.cohorts.values > -1e-6).all()
    assert summary.rewards == sum(arm.rewards for arm in summary.arms)
    assert sum(arm.probability for arm in summary.arms) == pytest.approx(1, abs=0.01)
    for arm in summary.arms:
        assert arm.mean is None or 0 <= arm.low <= arm.mean + 1e-9 <= arm.high + 2e-9 <= 1 + 2e-9
