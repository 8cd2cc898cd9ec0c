"""Ratios within the product, and the command's start-up time. Run it on an idle machine."""

import subprocess
import sys
import time

from timing import create_ladder, measure_seconds

from steadyarm.core.text import format_table

TEN_ARMS = create_ladder(10)
GAMES = {
    "0.9 and 0.8": ([0.9, 0.8], {}),
    "ten arms": (TEN_ARMS, {}),
    "100 arms": (create_ladder(100), {}),
    "click rates": ([0.0153, 0.0121, 0.011, 0.0063], {}),
    "0.9 and 0.1": ([0.9, 0.1], {}),
    "ten arms, batches of 500": (TEN_ARMS, {"batch": 500}),
}
HORIZONS = (10_000, 50_000)


def measure_command(arguments):
    start = time.perf_counter()
    command = [sys.executable, "-m", "steadyarm", *arguments]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def compare_steady_with_thompson(arms, horizon, options):
    own, other = (
        measure_seconds(policy, arms, horizon, **options) for policy in ("steady", "thompson")
    )
    return f"{own / other:.2f}"


rows = [
    [name, *(compare_steady_with_thompson(arms, horizon, options) for horizon in HORIZONS)]
    for name, (arms, options) in GAMES.items()
]
print(
    format_table([["steady against thompson", *(f"{each:,} rounds" for each in HORIZONS)], *rows])
)
one, two = (
    measure_seconds("thompson", TEN_ARMS, 50_000, runs=1000, workers=workers) for workers in (1, 2)
)
print(f"Two threads against one: {one / two:.2f}")
batched = measure_seconds("thompson", TEN_ARMS, 10**9, runs=1, batch=100_000)
print(f"10^9 rounds in batches: {batched:.1f} s")
print(f"--help: {min(measure_command(['--help']) for _ in range(3)):.2f} s")
