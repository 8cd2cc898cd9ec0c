"""Helpers that the simulation benchmarks share."""

import time

import numpy as np

import steadyarm as sa


def create_ladder(arms):
    return np.array([0.9, *np.linspace(0.8, 0.1, arms - 1)])


def measure_seconds(policy, means, horizon, runs=256, workers=1, **options):
    passes = []
    # The first may compile.
    for _ in range(3):
        start = time.perf_counter()
        sa.simulate(policy, means, horizon, runs=runs, seed=1, workers=workers, **options)
        passes.append(time.perf_counter() - start)
    return min(passes)


def list_context_free_attacks():
    members = sa.Attack.get_members()
    return [name for name, attack in members.items() if ".contextual." not in attack.__module__]
