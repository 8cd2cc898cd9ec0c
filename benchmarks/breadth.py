"""Every policy and attack on small and large games, in CPU nanoseconds a round on one core.

It shows where the time goes. The last table gives the cost of ten times the work.
"""

import time
import tracemalloc

import numpy as np
from timing import list_context_free_attacks

import steadyarm as sa
from steadyarm.core.text import format_table

# Arms, the best rate, rounds and runs.
GAMES = [
    (2, 0.9, 100_000, 1),
    (5, 0.001, 100_000, 16),
    (5, 0.3, 20, 100_000),
    (100, 0.05, 20_000, 16),
    (10_000, 0.5, 30_000, 1),
]
HEADER = [f"{arms:,} arms\n{rate:.1%}\n{rounds:,} × {runs:,}" for arms, rate, rounds, runs in GAMES]


def measure_nanoseconds(policy, game, **options):
    arms, rate, rounds, runs = game
    means = rate * np.linspace(1, 0.3, arms)
    seconds = []
    # The first pass may compile.
    for _ in range(2):
        start = time.process_time()
        sa.simulate(policy, means, rounds, runs=runs, seed=1, workers=1, **options)
        seconds.append(time.process_time() - start)
    return min(seconds) / (rounds * runs) * 1e9


def format_row(name, policy, **options):
    return [name, *(f"{measure_nanoseconds(policy, game, **options):,.1f}" for game in GAMES)]


def measure_time_and_memory(policy, game):
    cost = measure_nanoseconds(policy, game) * game[2] * game[3]
    tracemalloc.start()
    sa.simulate(policy, np.linspace(0.1, 0.03, game[0]), game[2], runs=game[3], workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([cost, peak])


def measure_growth(policy):
    baseline = measure_time_and_memory(policy, (10, 0.1, 10_000, 128))
    larger = [(100, 0.1, 10_000, 128), (10, 0.1, 100_000, 128), (10, 0.1, 10_000, 1280)]
    ratios = (measure_time_and_memory(policy, game) / baseline for game in larger)
    return [policy, *(f"{seconds:.1f}, {memory:.1f}" for seconds, memory in ratios)]


print(
    format_table(
        [["Policy", *HEADER], *(format_row(name, name) for name in sa.Policy.get_members())]
    )
)
attacked = (
    format_row(name, "epsilon-greedy", attack=name, budget=500)
    for name in list_context_free_attacks()
)
print(format_table([["On epsilon-greedy,\nwith a budget of 500", *HEADER], *attacked]))
header = ["Time and memory at\nten times the", "arms", "rounds", "runs"]
print(format_table([header, *map(measure_growth, ("steady", "ucb1", "tsallis-inf"))]))
