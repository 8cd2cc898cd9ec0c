"""Times one decision and its reward in `Agent`, beside other libraries' ε-greedy.

Run `python benchmarks/agent.py [PEER_PYTHON]`. Vowpal Wabbit and pymab have no build for Python
3.15, so they run in the given interpreter, and are omitted without one. Only gittins also matches
rewards to decisions by id. Every time includes the loop that generates the rewards.
A second table times the other calls on large agents.
"""

import subprocess
import sys
import tempfile
import timeit
from functools import cache
from itertools import count, cycle

import numpy as np
import peers

from steadyarm import Agent
from steadyarm.core.defaults import POLICY
from steadyarm.core.text import format_table

ARM_COUNTS = (2, 10, 100)
REPEATS = 15
POLICIES = ("epsilon-greedy", "thompson", POLICY, f"{POLICY} with a source")
VISITOR_COUNT = 50_000
LOCAL_PEERS = ("gittins", "river")
#: The numbers of arms, pending decisions and sources.
LARGE_AGENTS = (2, 1_000_000, 500_000), (5000, 200_000, 100_000)


@cache
def get_agent_runner(policy: str, arm_count: int) -> peers.Runner:
    rates = {str(arm): rate for arm, rate in enumerate(peers.create_rates(arm_count))}
    agent = Agent(policy.split()[0], list(rates), seed=1)
    visitors = np.random.default_rng(0).integers(VISITOR_COUNT, size=10 * VISITOR_COUNT)
    sources = cycle([f"visitor-{each}" for each in visitors])

    def run_with_sources(draws: list[float]) -> None:
        for draw, source in zip(draws, sources, strict=False):
            decision = agent.choose(source)
            agent.record(decision.id, 1.0 if draw < rates[decision.arm] else 0.0)

    def run(draws: list[float]) -> None:
        for draw in draws:
            decision = agent.choose()
            agent.record(decision.id, 1.0 if draw < rates[decision.arm] else 0.0)

    return run_with_sources if policy.endswith("source") else run


def measure_calls(arm_count: int, decision_count: int, source_count: int) -> dict[str, float]:
    """The lowest milliseconds of three. Each change takes sources or an arm of its own."""
    names, numbers = [str(arm) for arm in range(arm_count)], count()
    agent = Agent(POLICY, names, seed=1)
    for visit in range(decision_count):
        decision = agent.choose(visit % source_count)
        if visit % 25 == 0:
            agent.record(decision.id, 1.0)
    with tempfile.TemporaryDirectory() as directory:
        calls = {
            "get_verdict": agent.get_verdict,
            "summary": agent.summary,
            "probabilities": agent.probabilities,
            "1,000 choices among 2 arms": lambda: [
                agent.choose(among=names[:2]) for _ in range(1000)
            ],
            "1,000 new sticky sources": lambda: [
                agent.choose(f"new-{next(numbers)}", sticky=True) for _ in range(1000)
            ],
            "save": lambda: agent.save(f"{directory}/agent"),
            "load": lambda: Agent.load(f"{directory}/agent"),
            "revoke 1 source": lambda: agent.revoke(next(numbers)),
            "revoke 10,000": lambda: agent.revoke([next(numbers) for _ in range(10_000)]),
            "erase 1 source": lambda: agent.erase(next(numbers)),
            "add_arm": lambda: agent.add_arm(f"new-{next(numbers)}"),
            "remove_arm": lambda: agent.remove_arm(agent.arms[-1]),
        }
        return {name: 1e3 * min(timeit.repeat(f, number=1, repeat=3)) for name, f in calls.items()}


def main(peer_python: str | None = None) -> None:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([peer_python or sys.executable, peers.__file__], **pipes) as process:

        def measure(name: str, arm_count: int, seed: int) -> float:
            if name in POLICIES or name in LOCAL_PEERS:
                get_runner = get_agent_runner if name in POLICIES else peers.get_runner
                return peers.measure_microseconds(get_runner(name, arm_count), seed)
            print(name, arm_count, seed, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        names = [*POLICIES, *(peers.PEERS if peer_python else LOCAL_PEERS)]
        # Interleaved, so that every contender meets the same noise.
        samples = [
            [[measure(name, size, seed) for size in ARM_COUNTS] for name in names]
            for seed in range(REPEATS)
        ]
    best = zip(names, np.min(samples, axis=0), strict=True)
    rows = [[name, *(f"{each:.2f}" for each in times)] for name, times in best]
    print(format_table([["µs per round", *(f"{size} arms" for size in ARM_COUNTS)], *rows]))
    columns = [measure_calls(*sizes) for sizes in LARGE_AGENTS]
    header = ["{:,} arms\n{:,} decisions\n{:,} sources".format(*sizes) for sizes in LARGE_AGENTS]
    rows = [[name, *(f"{column[name]:.2f}" for column in columns)] for name in columns[0]]
    print(format_table([["ms", *header], *rows]))


if __name__ == "__main__":
    main(*sys.argv[1:])
