"""Contextual policies with default settings, measured through `Agent`.

Usage: python benchmarks/contextual.py PEER_PYTHON [classification|clicks|bots|useless|speed ...]

PEER_PYTHON runs Vowpal Wabbit. No constant of a policy was chosen on these seeds.
"""

import json
import math
import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from contextual_peers import PEERS, run_task
from traffic_models.contextual import FARMS, KINDS, create_traffic

import steadyarm as sa

POLICIES = ["steady-linear", "lin-ucb", "lin-thompson", "square-cb", "cw-oful"]
SEEDS = range(100, 104)


def create_agent(policy, arm_count, _):
    agent = sa.Agent(policy, list(map(str, range(arm_count))), seed=100)

    def run_round(context, rewards):
        decision = agent.choose(context=context)
        agent.record(decision.id, rewards[arm := int(decision.arm)])
        return arm

    return run_round


def run_tasks(name, tasks):
    if name not in PEERS:
        return np.array([run_task(partial(create_agent, name), *task) for task in tasks])
    python = sys.argv[1] if name.startswith("VW") else sys.executable
    command = [python, Path(__file__).with_name("contextual_peers.py")]
    result = subprocess.run(
        command, input=pickle.dumps((name, tasks)), stdout=subprocess.PIPE, check=True
    )
    return np.array(json.loads(result.stdout))


def to_dictionaries(features):
    return [{f"x{index}": x for index, x in enumerate(row)} for row in features.tolist()]


def print_row(*cells):
    print(
        "|", " | ".join(f"{x:.3g}" if isinstance(x, float) else x for x in cells), "|", flush=True
    )


def load_datasets():
    from river.datasets import ImageSegments, Phishing
    from sklearn.datasets import load_digits

    yield load_digits(return_X_y=True)
    for dataset in (ImageSegments(), Phishing()):
        rows, labels = zip(*dataset, strict=True)
        features = np.array([list(row.values()) for row in rows], float)
        yield features, np.unique(labels, return_inverse=True)[1]


def measure_classification():
    """The mean reward of one shuffled pass. Only the peers get features that were scaled."""
    print_row("Policy", "Features", "digits", "segment", "phishing")
    tasks = {"raw": [], "raw, as arrays": [], "standardized/√d": []}
    for features, labels in load_datasets():
        scaled = (features - features.mean(axis=0)) / np.maximum(features.std(axis=0), 1e-9)
        scaled = np.c_[np.ones(len(labels)), scaled] / features.shape[1] ** 0.5
        for seed in SEEDS[:3]:
            order = np.random.default_rng(seed).permutation(len(labels))
            rewards = np.eye(labels.max() + 1)[labels[order]].tolist()
            tasks["raw"].append((to_dictionaries(features[order]), rewards, math.inf))
            tasks["raw, as arrays"].append((list(features[order]), rewards, math.inf))
            tasks["standardized/√d"].append((to_dictionaries(scaled[order]), rewards, math.inf))
    rows = [(name, "raw") for name in POLICIES] + [(POLICIES[0], "raw, as arrays")]
    rows += [(name, "standardized/√d") for name in PEERS]
    for name, form in rows:
        print_row(name, form, *run_tasks(name, tasks[form])[:, 0].reshape(3, -1).mean(axis=1))


def run_traffic(policy, traffic, farm=None, **options):
    """The honest visits' regret, that of uniform allocation, and the target's share of them."""
    rates = traffic.rates
    agent = sa.Agent(policy, list(map(str, range(rates.shape[1]))), seed=traffic.seed, **options)
    bots = farm(traffic) if farm else {}
    clicks, arms = (traffic.draws[:, None] < rates).tolist(), []
    for visit, (source, context) in enumerate(zip(traffic.sources, traffic.contexts, strict=True)):
        if visit in bots:
            bots[visit](agent)
        decision = agent.choose(source, context=context)
        arms.append(arm := int(decision.arm))
        agent.record(decision.id, clicks[visit][arm])
    best, earned = rates.max(axis=1).sum(), rates[np.arange(len(arms)), arms].sum()
    return best - earned, best - rates.mean(axis=1).sum(), arms.count(traffic.target) / len(arms)


def measure_lift(policy, instances, farm=None, **options):
    results = np.array([run_traffic(policy, each, farm, **options) for each in instances])
    return (1 - results[:, 0] / results[:, 1]).mean(), results[:, 2].mean()


def measure_clicks():
    """The share of the lift that the optimal policy has over uniform allocation."""
    print_row("Traffic", "Mean rate", *POLICIES[:2])
    for kind, rate in [*((kind, 0.01) for kind in KINDS), *(("logistic", x) for x in (0.005, 0.9))]:
        instances = [create_traffic(kind, rate, seed) for seed in SEEDS]
        print_row(kind, rate, *(measure_lift(policy, instances)[0] for policy in POLICIES[:2]))


def measure_bots():
    """The same for `steady-linear` at 1% click rates, with 2% more visits by bots."""
    print_row("Bots", "Lift", "Target's share", "Lift without defence", "Target's share")
    instances = [create_traffic("logistic", 0.01, seed) for seed in SEEDS]
    for name, farm in FARMS.items():
        undefended = measure_lift(POLICIES[0], instances, farm, source_cap=None)
        print_row(name, *measure_lift(POLICIES[0], instances, farm), *undefended)


def measure_useless():
    """The regret of `steady-linear` over that of `steady`, if the context has no effect."""
    print_row("Best rate", "Visits", "Regret", "Of steady", "Ratio")
    for rate, visit_count in ((0.02, 60_000), (0.1, 20_000), (0.5, 10_000), (0.9, 10_000)):
        regrets = np.zeros(2)
        for seed in range(100, 112):
            traffic = create_traffic("useless", rate, seed, visit_count)
            regrets[0] += run_traffic(POLICIES[0], traffic)[0] / 12
            regrets[1] += (
                run_traffic("steady", traffic._replace(contexts=[None] * visit_count))[0] / 12
            )
        print_row(rate, f"{visit_count:,}", *regrets, regrets[0] / regrets[1])


def measure_speed():
    """The CPU µs of a choice and its reward, in the first 5,000 rounds or one second."""
    sizes, random = [(5, 10), (5, 100), (20, 30), (100, 10), (100, 100)], np.random.default_rng(1)
    print_row("Policy", *(f"{arms} × {features}" for arms, features in sizes))
    tasks = []
    for arm_count, feature_count in sizes:
        features = random.normal(size=(5000, feature_count))
        scores = features @ random.normal(size=(feature_count, arm_count)) / feature_count**0.5
        rewards = (scores + random.logistic(size=scores.shape) > 1).astype(float)
        tasks.append((to_dictionaries(features), rewards.tolist(), 1.0))
    costs = {}
    for name in [*POLICIES, *PEERS]:
        if name in POLICIES:
            run_tasks(name, tasks[:1])  # This may compile.
        costs[name] = run_tasks(name, tasks)[:, 1]
        print_row(name, *(f"{x:,.1f}" for x in costs[name]))
    for name in POLICIES:
        ratios = np.min([costs[peer] for peer in PEERS], axis=0) / costs[name]
        mean = np.exp(np.log(ratios).mean())
        print(f"{name} against the fastest peer: {mean:.1f}×, and at least {ratios.min():.1f}×")


if __name__ == "__main__":
    for section in sys.argv[2:] or ["classification", "clicks", "bots", "useless", "speed"]:
        print(f"\n{(measure := globals()[f'measure_{section}']).__doc__}")
        measure()
