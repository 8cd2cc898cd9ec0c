"""Synthetic traffic for the tests of live use."""

import heapq

import numpy as np

import steadyarm as sa
from steadyarm.core.compiled import is_built_in


class Clock:
    def __init__(self, now=1_800_000_000.0):
        self.now = now

    def __call__(self):
        return self.now


class CountingPolicy(sa.Policy):
    """Thompson sampling as a user would write it."""

    totals: sa.Floats
    counts: sa.Floats

    def start(self, game):
        self.totals, self.counts = np.zeros(game.arms), np.zeros(game.arms)

    def choose(self, random):
        first = random.beta(1 + self.totals[0], 1 + self.counts[0] - self.totals[0])
        return int(random.beta(1 + self.totals[1], 1 + self.counts[1] - self.totals[1]) > first)

    def learn(self, arm, reward, receipt):
        self.totals[arm] += reward
        self.counts[arm] += 1


def create_plain_agent(*arguments, **options):
    """An agent that runs the same code as a compiled one, without the compile time."""
    return sa.Agent(*arguments, compiled=False, **({"seed": 1} | options))


def create_agent(policy="steady", arms="abc", **options):
    """An agent that is compiled if other tests compile its policy anyway."""
    compiled = policy in ("steady", "thompson", "ucb1")
    return sa.Agent(policy, list(arms), compiled=compiled, **({"seed": 1} | options))


def list_policies():
    return [name for name, policy in sa.Policy.get_members().items() if is_built_in(policy)]


def run_rounds(agent, rates, round_count, seed=0):
    """Record a Bernoulli reward for each decision, and return the chosen arms."""
    chosen = []
    for draw in np.random.default_rng(seed).random(round_count).tolist():
        decision = agent.choose()
        agent.record(decision.id, float(draw < rates[decision.arm]))
        chosen.append(decision.arm)
    return chosen


def record_reward(agent, arm, reward, source=None):
    decision = agent.choose(source=source, among=[arm])
    return agent.record(decision.id, reward)


def get_by_arm(agent, field):
    return {arm.name: getattr(arm, field) for arm in agent.summary().arms}


def run_traffic(agent, clock, visit_count, interval, get_rate, get_delay, get_source=None, seed=0):
    """Record only clicks, each after its delay, and return the chosen arms.

    `get_rate` takes the visit's number, its arm and its source, and `get_delay` the arm.
    """
    due, chosen = [], []
    for visit, draw in enumerate(np.random.default_rng(seed).random(visit_count).tolist()):
        time = clock.now + interval
        while due and due[0][0] <= time:
            clock.now, decision_id = heapq.heappop(due)
            assert agent.record(decision_id, 1.0) == "counted"
        clock.now, source = time, get_source and get_source(visit)
        decision = agent.choose(source)
        chosen.append(decision.arm)
        if draw < get_rate(visit, decision.arm, source):
            heapq.heappush(due, (time + get_delay(decision.arm), decision.id))
    return chosen
