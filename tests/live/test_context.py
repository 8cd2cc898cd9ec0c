"""Contexts in a live agent."""

import math

import numpy as np
import pytest
from live.support import Clock, create_plain_agent

import steadyarm as sa
from steadyarm.live.decisions import ARM, LEVEL, get_weight

ARMS = ["a", "b"]
BEST_ARMS = {"ios": "a", "web": "b"}


class Tally(sa.ContextualPolicy):
    """Plays the arm with the highest sum of centred rewards times features."""

    supports_changing_arms = has_stateless_choice = True

    sums: sa.FloatTable

    def start(self, game):
        self.sums = np.zeros((game.arms, game.features))

    def choose(self, random):
        arms = self.offer.arms[: self.offer.count]
        best = self.offer.any(random)
        for arm in arms if random.uniform() < 0.8 else arms[:0]:
            if (self.sums[arm] * self.context).sum() > (self.sums[best] * self.context).sum():
                best = arm
        return best

    def learn(self, arm, reward, receipt):
        for index in range(1, len(self.context)):
            self.sums[arm, index] += (reward - 0.5) * self.context[index]


def draw_context(random):
    return {"device": ("ios", "web")[random.integers(2)], "income": random.normal(5e4, 1e4)}


def run_visits(agent, visit_count, seed=0, **options):
    """The better arm of a device has a rate of 80%, and the other 20%. Return their outcomes."""
    random, decisions = np.random.default_rng(seed), []
    for _ in range(visit_count):
        decision = agent.choose(context=(context := draw_context(random)), **options)
        is_best = decision.arm == BEST_ARMS[context["device"]]
        agent.record(decision.id, random.random() < (0.8 if is_best else 0.2))
        decisions.append((decision.arm, is_best))
    return decisions


def get_best_shares(agent):
    contexts = ({"device": device, "income": 5e4} for device in BEST_ARMS)
    return [agent.probabilities(context=each)[BEST_ARMS[each["device"]]] for each in contexts]


@pytest.mark.parametrize(
    "policy", ["steady-linear", "lin-ucb", "lin-thompson", "square-cb", "cw-oful", Tally]
)
def test_agent_learns_by_context_and_resumes_exactly(policy, tmp_path):
    agent = create_plain_agent(policy, ARMS, clock=Clock())
    assert np.mean([is_best for _, is_best in run_visits(agent, 400)[200:]]) > 0.8
    agent.choose(context={"device": "tv", "age": 3})
    agent.save(tmp_path / "agent.npz")
    loaded = sa.Agent.load(tmp_path / "agent.npz", clock=Clock(), compiled=False)
    assert loaded.context_keys == {"device": str, "income": float, "age": float}
    assert run_visits(loaded, 40, seed=1) == run_visits(agent, 40, seed=1)


def test_compiled_and_plain_agents_agree():
    agents = [sa.Agent("steady-linear", ARMS, seed=1, compiled=flag) for flag in (True, False)]
    compiled, plain = (run_visits(agent, 300, source="u1") for agent in agents)
    assert compiled == plain
    assert get_best_shares(agents[0]) == pytest.approx(get_best_shares(agents[1]), abs=1e-9)


@pytest.mark.parametrize("policy", ["steady-linear", "lin-ucb", "square-cb"])
def test_logged_probability_is_the_one_that_a_query_reports(policy):
    agent, random = create_plain_agent(policy, [*ARMS, "c"], floor=0.05), np.random.default_rng(1)
    for visit in range(60):
        context = draw_context(random) | {"country": f"c{random.integers(visit + 1)}"}
        among = ARMS if visit % 3 else None
        expected = agent.probabilities(among, context)
        decision = agent.choose(among=among, with_probability=True, context=context)
        assert decision.probability == pytest.approx(expected[decision.arm], abs=1e-12)
        agent.record(decision.id, random.random() < 0.3)


@pytest.mark.parametrize("seed", range(3))
def test_model_equals_ridge_regression_on_the_ring_after_any_events(seed):
    random, clock = np.random.default_rng(seed), Clock()
    agent = create_plain_agent("lin-ucb:regularization=2", ARMS, clock=clock, window=40)
    ids = []
    for step in range(300):
        clock.now += 1
        context = draw_context(random) | {f"key{random.integers(1 + step // 60)}": random.random()}
        source = "bot" if step % 3 == 0 else int(random.integers(200))
        ids.append(agent.choose(source, context=context).id)
        target, reward = ids[max(step - int(random.integers(50)), 0)], random.choice([0, 0.4, 1])
        [agent.record, agent.replace_reward, lambda x, _: agent.cancel(x)][step % 5 % 3](
            target, reward
        )
        if step % 100 == 50:
            agent.add_arm(f"arm{step}")
            agent.revoke(list(range(step // 10, step // 10 + 10)))
    engine = agent._state.runtime.sync()
    ring, size = engine.decisions, len(engine.contexts.features)
    grams, totals = np.tile(2 * np.eye(size), (5, 1, 1)), np.zeros((5, size))
    for slot in range(engine.aggregator.entered_until):
        weight = get_weight(ring.get_field(slot, LEVEL))
        weight *= engine.aggregator.get_sample_size(ring.get_word(slot))
        features, arm = engine.contexts.load(slot), ring.get_field(slot, ARM)
        grams[arm] += weight * np.outer(features, features)
        totals[arm] += weight * ring.get_reward(slot, 0.0) * features
    expected = np.linalg.solve(grams, totals[..., None])[..., 0]
    assert engine.current.policy.models.coefficients == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("policy", ["steady-linear", "lin-ucb", Tally])
def test_erasing_a_source_undoes_its_rewards_and_forgets_its_contexts(policy):
    agent = create_plain_agent(policy, ARMS, source_cap=None)
    run_visits(agent, 200)
    for _ in range(300):
        decision = agent.choose("bot", context={"device": "ios", "income": 5e4})
        agent.record(decision.id, decision.arm == "b")
    assert get_best_shares(agent)[0] < 0.5
    assert agent.erase("bot") == 300
    assert min(get_best_shares(agent)) > 0.8
    assert not agent._state.engine.decisions.contexts[200:500].any()


@pytest.mark.parametrize("policy", ["steady-linear", "thompson"])
@pytest.mark.parametrize(
    "options",
    [
        {"context": {"device": "new", "income": math.nan}},
        {"context": {"device": "new", "income": 1e300}, "sticky": True},
        {"context": dict.fromkeys(range(2000), 1)},
        {"context": {"device": "new"}, "among": ["unknown"]},
    ],
)
def test_an_invalid_request_changes_nothing(policy, options):
    agent, twin = (create_plain_agent(policy, ARMS, clock=Clock()) for _ in range(2))
    assert run_visits(agent, 30) == run_visits(twin, 30)
    with pytest.raises(sa.InputError):
        agent.choose("u1", **options)
    assert len(agent._state.encoder) == len(twin._state.encoder)
    assert run_visits(agent, 30, seed=1) == run_visits(twin, 30, seed=1)
    assert agent.summary() == twin.summary()


@pytest.mark.parametrize("visit_count", [0, 1, 200])
def test_an_extreme_context_does_not_ruin_a_numeric_feature(visit_count):
    agent, random = sa.Agent("steady-linear", ARMS, seed=1), np.random.default_rng(1)
    for visit in range(800):
        value = 1e14 if visit == visit_count else random.normal()
        decision = agent.choose(context=[value])
        agent.record(decision.id, (decision.arm == "a") == (-9 < value < 0))
    assert agent.probabilities(context=[-1])["a"] > 0.9 < agent.probabilities(context=[1])["b"]


def test_slow_clicks_without_zeros_do_not_starve_an_arm():
    agent = sa.Agent("steady-linear", ARMS, seed=1, clock=(clock := Clock()))
    random, due, best_count = np.random.default_rng(2), {}, 0
    for visit in range(12_000):
        clock.now += 10
        for decision_id in due.pop(visit, ()):
            assert agent.record(decision_id, 1) == "counted"
        decision = agent.choose(context=(context := draw_context(random)))
        is_best = decision.arm == BEST_ARMS[context["device"]]
        best_count += is_best and visit >= 6000
        if random.random() < (0.15 if is_best else 0.1):
            delay = random.uniform(0, 2000 if decision.arm == "a" else 10)
            due.setdefault(visit + 1 + int(delay), []).append(decision.id)
    assert best_count > 0.8 * 6000


def test_simulated_sources_reach_the_defence_with_their_contexts():
    arms = sa.Contextual({"device": list(BEST_ARMS)}, [[0.1, 0.02], [0.02, 0.1]])
    options = {"attack": "fake-clicks", "target": 1, "budget": 300, "identities": 1, "runs": 1}
    defended, undefended = (
        sa.simulate("square-cb", arms, 1500, seed=1, source_cap=cap, compiled=False, **options)
        for cap in ("auto", None)
    )
    assert defended.regret[0] < 0.7 * undefended.regret[0]


def test_a_sticky_source_keeps_its_arm_and_a_retry_needs_the_same_context():
    agent = create_plain_agent("lin-ucb", ARMS, sticky=True)
    run_visits(agent, 200)
    decision = agent.choose("u1", context={"device": "ios", "income": 5e4})
    assert decision.arm == "a"
    assert agent.choose("u1", context={"device": "web"}) == decision
    first = agent.choose(idempotency_key="k", context={"device": "web", "income": 1})
    assert agent.choose(idempotency_key="k", context={"income": 1, "device": "web"}) == first
    with pytest.raises(sa.InputError, match="other arguments"):
        agent.choose(idempotency_key="k", context={"device": "ios"})


@pytest.mark.parametrize(("floor", "winner"), [(0.0, None), (0.15, "b")])
def test_verdict_is_not_misled_by_the_arms_different_audiences(floor, winner):
    """Arm a wins on ios, where all rates are high, but b has the higher mean over all visitors."""
    rates = {"ios": {"a": 0.6, "b": 0.5}, "web": {"a": 0.02, "b": 0.4}}
    agent = sa.Agent("steady-linear", ARMS, seed=1, floor=floor)
    random = np.random.default_rng(3)
    for _ in range(10_000):
        decision = agent.choose(context=(context := draw_context(random)))
        agent.record(decision.id, random.random() < rates[context["device"]][decision.arm])
    summary = agent.summary()
    assert summary.arms[0].mean > summary.arms[1].mean
    assert [(each.kind, each.arm) for each in summary.findings] == [("context", None)]
    assert summary.arms[0].probability == pytest.approx(0.5, abs=0.1)
    assert agent.get_verdict().winner == agent.get_verdict().leader == winner
