"""Measures how often `get_verdict` names a false winner, and how soon it names a true one.

Run `python benchmarks/verdict.py [agents] [logs] [--runs N]`. Only clicks are recorded. An agent's
verdict is checked every 1,000 visits, and so is that of a growing log, without a search for fraud.
"""

import argparse
import heapq
from dataclasses import fields, replace

import numpy as np
import polars as pl
from inspection import record_log
from traffic_models import honest

from steadyarm import Agent
from steadyarm.analysis.loading import load_visits
from steadyarm.analysis.ranking import Ranking
from steadyarm.analysis.visits import Labels
from steadyarm.core.text import format_table
from steadyarm.inference.verdict import VerdictRule
from steadyarm.tables import read_event_log

VISIT_COUNT, MAX_VISIT_COUNT, CHECK_INTERVAL, VISITOR_COUNT = 30_000, 200_000, 1000, 2000
AGENTS = {"thompson, floor 10%": ("thompson", 0.1), "steady": ("steady", 0.0)}
LOG_CASES = (
    "Prompt clicks",
    "One arm's delays average 3 days",
    "One arm's delays are 2 days",
    "Sticky arms",
    "Sticky arms, 300 visitors",
    "Ratings",
)


def find_winner(agent_name, seed, rates, delays=(10, 10), sources=None, fake_clicks=0):
    """Return the first winner and its number of visits, or None and infinity."""
    now, due, (policy, floor) = 0.0, [], AGENTS[agent_name]
    agent = Agent(policy, ["0", "1"], floor=floor, seed=seed, clock=lambda: now)
    random = np.random.default_rng([seed, 1])
    clicks = (random.random((len(rates), 1)) < rates).tolist()
    factors = random.exponential(size=len(rates)).tolist()
    for visit, is_click in enumerate(clicks, 1):
        while due and due[0][0] <= visit:
            now, decision_id = heapq.heappop(due)
            agent.record(decision_id, 1.0)
        now = float(visit)
        decision = agent.choose(sources and sources[visit - 1])
        if is_click[arm := int(decision.arm)]:
            heapq.heappush(due, (now + delays[arm] * factors[visit - 1], decision.id))
        if visit % CHECK_INTERVAL == 0 and (
            winner := agent.get_verdict(fake_clicks=fake_clicks).winner
        ):
            return winner, visit
    return None, np.inf


def create_null_case(name, random):
    rates = np.full((VISIT_COUNT, 2), 0.025)
    match name:
        case "Rising from 1% to 4%":
            rates[:] = np.linspace(0.01, 0.04, VISIT_COUNT)[:, None]
        case "Tenfold spikes":
            rates[np.arange(VISIT_COUNT) % 2000 < 200] *= 10
        case "Delays of 10 and 3,000 visits":
            return {"rates": rates, "delays": (10, 3000)}
        case "2,000 visitors of varied rates":
            sources = random.integers(VISITOR_COUNT, size=VISIT_COUNT)
            factors = random.gamma(1, size=VISITOR_COUNT)[sources, None]
            return {"rates": rates * factors, "sources": (sources + 1).tolist()}
        case "100 fake clicks, allowed for":
            rates[random.choice(VISIT_COUNT // 2, 100, replace=False)] = 0, 1
            return {"rates": rates, "fake_clicks": 100}
    return {"rates": rates}


def measure_agents(run_count):
    seeds, rows = range(run_count), [["False winners on equal arms", *AGENTS]]
    for name in (
        "Constant",
        "Rising from 1% to 4%",
        "Tenfold spikes",
        "Delays of 10 and 3,000 visits",
        "2,000 visitors of varied rates",
        "100 fake clicks, allowed for",
    ):
        cases = [create_null_case(name, np.random.default_rng(seed)) for seed in seeds]
        shares = (
            np.mean([find_winner(agent, seed, **cases[seed])[0] is not None for seed in seeds])
            for agent in AGENTS
        )
        rows.append([name, *(f"{share:.1%}" for share in shares)])
    rates = np.tile([0.02, 0.03], (MAX_VISIT_COUNT, 1))
    medians = (np.median([find_winner(x, seed, rates)[1] for seed in seeds]) for x in AGENTS)
    rows.append(["Median visits to call 2% against 3%", *(f"{each:,.0f}" for each in medians)])
    print(format_table(rows))


def create_null_log(name, random):
    """Two equal arms under Thompson sampling for a week, with visitors of varied rates."""
    traffic = honest.create_traffic(random, 7 * honest.DAY, VISIT_COUNT)
    phases = traffic.times / traffic.times[-1]
    if name.endswith("300 visitors"):
        traffic.sources %= 300
    rates = 0.05 * random.gamma(1, size=traffic.sources.max() + 1)[traffic.sources]
    rates *= np.where(phases % 0.3 < 0.02, 6, 0.4 + 1.2 * phases)
    traffic.rates, traffic.cancels = np.tile(rates[:, None], 2), traffic.cancels[:, :2]
    traffic.delays = traffic.delays[:, :2]
    match name:
        case "One arm's delays average 3 days":
            traffic.delays[:, 1] = random.exponential(3 * honest.DAY, VISIT_COUNT)
        case "One arm's delays are 2 days":
            traffic.delays[:, 1] = 2 * honest.DAY
    log = record_log(traffic, random, True, is_sticky=name.startswith("Sticky"))
    if name == "Ratings":
        stars = random.normal(2.5 + 10 * rates, 0.8).round().clip(1, 5)
        return log.drop("reward_time").with_columns(reward=stars)
    return log


def find_log_winner(log):
    """As `find_winner`. The log is read once, and each check sees what had happened by then."""
    visits = load_visits(read_event_log(log, context=[]), False)
    values = {field.name: getattr(visits, field.name) for field in fields(visits)}
    columns = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    for count in range(CHECK_INTERVAL, len(visits) + 1, CHECK_INTERVAL):
        rows = {name: values[:count] for name, values in columns.items()}
        if "reward_times" in rows:
            has_arrived = rows["reward_times"] <= rows["times"][-1]
            rows["rewards"] = rows["rewards"] * has_arrived
            rows["reward_times"] = np.where(has_arrived, rows["reward_times"], np.nan)
        codes = visits.sources.codes[:count]
        sources = Labels(codes, visits.sources.names[: int(codes.max()) + 1])
        prefix = replace(visits, sources=sources, **rows)
        if winner := Ranking(prefix, prefix.is_observed, VerdictRule()).verdict.winner:
            return winner, count
    return None, np.inf


def measure_logs(run_count):
    rows = [["False winners in a growing log", "Share of runs"]]
    for number, name in enumerate(LOG_CASES):
        randoms = (np.random.default_rng([number, seed]) for seed in range(run_count))
        winners = [find_log_winner(create_null_log(name, random))[0] for random in randoms]
        rows.append([name, f"{np.mean([winner is not None for winner in winners]):.1%}"])
    counts = []
    for random in map(np.random.default_rng, range(run_count)):
        arms = random.integers(2, size=MAX_VISIT_COUNT // 2)
        log = pl.DataFrame({"arm": arms, "click": random.random(len(arms)) < 0.02 + 0.01 * arms})
        counts.append(find_log_winner(log)[1])
    rows.append(["Median visits to call 2% against 3%, equal split", f"{np.median(counts):,.0f}"])
    print(format_table(rows))


if __name__ == "__main__":
    parts = {"agents": measure_agents, "logs": measure_logs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--runs", type=int, default=100)
    arguments = parser.parse_args()
    for part in arguments.parts or parts:
        parts[part](arguments.runs)
