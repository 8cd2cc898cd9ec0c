"""LinUCB and linear Thompson sampling as a Numba loop, on the tables of contextual arms."""

import math

import numpy as np
from numba import njit

from experts.numba_loop import uniform


@njit(fastmath=True, error_model="numpy")
def run_once(features, means, horizon, deviation, is_sampled, state, random):
    """Keeps each arm's inverse Gram matrix by Sherman and Morrison. Returns the regret."""
    arm_count, size = means.shape[1], features.shape[1]
    inverses, coefficients = np.zeros((arm_count, size, size)), np.zeros((arm_count, size))
    for index in range(size):
        inverses[:, index, index] = 1.0
    directions, regret = np.zeros((arm_count, size)), 0.0
    for _ in range(horizon):
        state, point = uniform(state)
        row = int(point * len(features))
        context, top, chosen, chosen_mean, chosen_leverage = features[row], -1e300, 0, 0.0, 0.0
        best = -1e300
        for arm in range(arm_count):
            mean = leverage = 0.0
            for i in range(size):
                total = 0.0
                for j in range(size):
                    total += inverses[arm, i, j] * context[j]
                directions[arm, i] = total
                leverage += total * context[i]
                mean += coefficients[arm, i] * context[i]
            noise = random.standard_normal() if is_sampled else 1.0
            score = mean + deviation * noise * math.sqrt(leverage)
            if score > top:
                top, chosen, chosen_mean, chosen_leverage = score, arm, mean, leverage
            best = max(best, means[row, arm])
        state, point = uniform(state)
        gain = 1.0 / (1.0 + chosen_leverage)
        step = gain * ((point < means[row, chosen]) - chosen_mean)
        for i in range(size):
            coefficients[chosen, i] += step * directions[chosen, i]
            factor = gain * directions[chosen, i]
            for j in range(size):
                inverses[chosen, i, j] -= factor * directions[chosen, j]
        regret += best - means[row, chosen]
    return regret


def run(arms, horizon, runs, seed, deviation, is_sampled):
    random = np.random.default_rng(seed)
    tables = arms.contexts.features, arms.context_means
    states = random.integers(1, 2**63, runs, dtype=np.uint64)
    return np.array([run_once(*tables, horizon, deviation, is_sampled, x, random) for x in states])
