import math

import numpy as np
import pytest
from live.support import Clock, get_by_arm, run_traffic

from steadyarm import Agent

RATES = {"best": 0.05, "target": 0.035}


def run_sources(sources, get_rate, policy="steady", seed=0, **settings):
    """`get_rate` takes the arm and the source. A negative source is a bot."""
    clock = Clock()
    agent = Agent(policy, list(RATES), seed=seed, clock=clock, **settings)
    chosen = run_traffic(
        agent, clock, len(sources), 5.0, lambda _, arm, source: get_rate(arm, source),
        lambda _: 10.0, sources.tolist().__getitem__, seed,
    )  # fmt: skip
    return agent, np.array(chosen)


def get_farm_rate(arm, source):
    return RATES[arm] if source >= 0 else float(arm == "target")


def create_sources(seed, visit_count=30_000, bot_count=0, bot_share=0.03):
    random = np.random.default_rng([seed, 1])
    sources = (8000 * random.random(visit_count) ** 3).astype(int)
    is_bot = random.random(visit_count) < bot_share * (bot_count > 0)
    return np.where(is_bot, -1 - random.integers(max(bot_count, 1), size=visit_count), sources)


@pytest.mark.parametrize("bot_count", [1, 40])
@pytest.mark.parametrize("policy", ["steady", "thompson", "ucb1:alpha=0.1"])
def test_a_farm_that_hijacks_an_undefended_agent_fails(policy, bot_count):
    def measure_share(seed, **settings):
        sources = create_sources(seed, bot_count=bot_count)
        return (run_sources(sources, get_farm_rate, policy, seed, **settings)[1] == "target").mean()

    assert measure_share(0, source_cap=None) > 0.7
    assert np.mean([measure_share(seed) for seed in range(3)]) < 0.3


def test_the_summary_lists_the_farm_and_estimates_with_and_without_it():
    agent, chosen = run_sources(
        sources := create_sources(0, bot_count=10), get_farm_rate, floor=0.4
    )
    summary, target = agent.summary(), agent.summary().arms[1]
    assert summary.suspicious_count == len(summary.suspicious_sources) <= 11
    for source in summary.suspicious_sources[:10]:
        assert source.arm == "target"
        assert source.reward_sum > 3 * source.expected_reward_sum
        assert source.p_value < 1e-6
    error = 4 * math.sqrt(0.065 / target.decisions)
    assert target.mean == pytest.approx(RATES["target"], abs=error)
    bot_share = (sources[chosen == "target"] < 0).mean()
    assert target.mean_with_suspicious == pytest.approx(0.035 + 0.965 * bot_share, abs=error)
    # The bots' earlier clicks have no influence left that revoking could remove.
    assert agent.revoke(range(-10, 0)) > 300
    assert get_by_arm(agent, "mean")["target"] == pytest.approx(target.mean, rel=1e-3)


@pytest.mark.parametrize("population", [300, 8000])
def test_honest_visitors_of_very_different_click_rates_are_not_harmed(population):
    flagged_shares, ratios = [], []
    for seed in range(4):
        random = np.random.default_rng([seed, 1])
        factors = random.gamma(1, size=population)
        sources = random.integers(population, size=30_000)

        def get_rate(arm, source, factors=factors):
            return RATES[arm] * factors[source]

        agent, _ = run_sources(sources, get_rate, seed=seed)
        flagged_shares.append(agent.summary().suspicious_count / population)
        ratios.append(get_by_arm(agent, "mean")["best"] / (0.05 * factors[sources].mean()))
    assert np.mean(flagged_shares) < 0.003
    assert np.mean(ratios) == pytest.approx(1, abs=4 * math.sqrt(1 / (4 * 1200)))


def test_no_source_dominates_by_volume():
    agent = Agent("thompson", list(RATES), seed=0, clock=Clock())
    for step in range(40_000):
        if step % 10:
            agent.record(agent.choose("flood", ["best"]).id, 0.0)
        else:
            agent.record(agent.choose(step, ["best"]).id, step % 200 == 0)
    # The flood has nine times as many visits, which would lower the mean to 0.005.
    assert get_by_arm(agent, "mean")["best"] == pytest.approx(0.05, rel=0.06)


def test_a_closed_population_keeps_learning():
    agent, _ = run_sources(np.arange(30_000) % 20, lambda arm, _: RATES[arm])
    agent.add_arm("new")
    rates = RATES | {"new": 0.1}
    chosen = run_traffic(
        agent, agent._clock, 10_000, 5.0, lambda _, arm, __: rates[arm], lambda _: 10.0,
        lambda visit: visit % 20,
    )  # fmt: skip
    assert chosen.count("new") > 7000


def test_a_suspicious_source_counts_again_once_it_behaves_honestly():
    agent, _ = run_sources(create_sources(0, 10_000, 1, 0.002), get_farm_rate, floor=0.5)
    assert agent.summary().suspicious_count == 1
    run_traffic(
        agent, agent._clock, 10_000, 5.0, lambda _, arm, __: RATES[arm], lambda _: 10.0,
        lambda visit: -1 if visit % 5 == 0 else visit,
    )  # fmt: skip
    assert agent.summary().suspicious_count == 0


def test_the_ratings_of_regular_accounts_all_count():
    agent = Agent("steady", ["a", "b"], seed=0, reward_range=(1, 5), silence="ignore")
    random, totals = np.random.default_rng(0), {"a": [], "b": []}
    for source in random.integers(300, size=2000).tolist():
        decision = agent.choose(source)
        totals[decision.arm].append(int(random.integers(2 if decision.arm == "a" else 1, 6)))
        assert agent.record(decision.id, totals[decision.arm][-1]) == "counted"
    expected = {arm: np.mean(ratings) for arm, ratings in totals.items()}
    assert get_by_arm(agent, "mean") == pytest.approx(expected, abs=0.01)
    assert agent.summary().suspicious_count == 0


def test_a_policy_that_learns_from_single_rewards_gets_no_more_from_a_suspicious_source():
    sources = create_sources(0, bot_count=1, bot_share=0.1)
    shares = [
        (run_sources(sources, get_farm_rate, "tsallis-inf", source_cap=cap)[1] == "target").mean()
        for cap in (None, "auto")
    ]
    assert shares[0] > 0.7 > 0.4 > shares[1]


def test_a_burst_of_new_clicking_sources_does_not_make_returning_ones_suspicious():
    generator, agent = np.random.default_rng(0), Agent("steady", ["a", "b"], seed=0)
    for visit in range(20_000):
        is_bot = 5000 <= visit < 5400
        decision = agent.choose(f"bot-{visit}" if is_bot else int(generator.integers(100)))
        agent.record(decision.id, is_bot or generator.random() < 0.03)
    assert agent.summary().suspicious_count <= 2
