"""Contextual `simulate` beside a hand-written Numba loop, on one core, in CPU nanoseconds a round.

Both draw rows of the same logistic environment, after a warm-up that leaves compiling out. The loop
skips the online standardization that `simulate` does. The regrets show that both solve one problem.
"""

import time

import numpy as np
from experts import numba_linear

import steadyarm as sa
from steadyarm.core.text import format_table

HORIZON, RUNS = 20_000, 8
SIZES = [(2, 2), (5, 5), (10, 20), (20, 50)]
POLICIES = {
    "lin-ucb:regularization=1": (1.0, False),
    "lin-thompson:sigma=0.3,regularization=1": (0.3, True),
}


def run_steadyarm(spec, arms, runs, seed):
    return sa.simulate(spec, arms, HORIZON, runs=runs, seed=seed, workers=1).regret


def run_loop(spec, arms, runs, seed):
    return numba_linear.run(arms, HORIZON, runs, seed, *POLICIES[spec])


def measure_cost(run, spec, arms, runs):
    seconds = []
    for seed in range(3):
        start = time.process_time()
        regrets = run(spec, arms, runs, seed)
        seconds.append(time.process_time() - start)
    return min(seconds) / (HORIZON * runs) * 1e9, regrets.mean()


def main():
    rows = [["Policy", "Arms", "Features", "steadyarm", "Numba loop", "Speed-up", "Regrets"]]
    for spec in POLICIES:
        for arm_count, feature_count in SIZES:
            weights = np.random.default_rng(1).normal(size=(arm_count, feature_count))
            arms = sa.Logistic([0.1] * arm_count, weights / feature_count**0.5)
            runs = max(RUNS * 25 // (arm_count * feature_count), 1)
            own, own_regret = measure_cost(run_steadyarm, spec, arms, runs)
            loop, loop_regret = measure_cost(run_loop, spec, arms, runs)
            costs = [f"{own:,.0f}", f"{loop:,.0f}", f"{loop / own:.2f}"]
            regrets = f"{own_regret:,.0f} / {loop_regret:,.0f}"
            rows.append(
                [spec.partition(":")[0], str(arm_count), str(feature_count), *costs, regrets]
            )
    print(format_table(rows))


if __name__ == "__main__":
    main()
