"""Measures `evaluate_policy` on synthetic logs: its CPU time, and the coverage of its intervals.

Run `python benchmarks/evaluation.py [ROWS] [RUNS]`; the defaults are ten million rows for the
timings, and 400 logs for each coverage; 0 skips that part. The baseline is NumPy arithmetic after
a Polars read.
"""

import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import steadyarm as sa

ARM_COUNT, REPEAT_COUNT = 20, 2
ESTIMATORS = ("ips", "snips", "dm", "dr")


def create_frame(arms, rewards, propensities, **columns):
    return pl.DataFrame({"arm": arms, "click": rewards * 1, "propensity": propensities, **columns})


def generate_fixed(random, shares, rates, row_count=10_000):
    """Each generator returns a log, and the value of uniform allocation."""
    shares, rates = np.array(shares) / np.sum(shares), np.array(rates)
    arms = random.choice(len(shares), row_count, p=shares)
    return create_frame(arms, random.random(row_count) < rates[arms], shares[arms]), rates.mean()


def generate_adaptive(random, floor, drift):
    """Thompson sampling in 50 batches of 200, while both rates change by the factor `drift`."""
    counts, clicks, batches = np.ones(2), np.ones(2), []
    rates = np.outer(np.linspace(1, drift, 50), [0.02, 0.03])
    for batch_rates in rates:
        draws = random.beta(clicks, counts, (2000, 2))
        share = np.clip((draws[:, 1] > draws[:, 0]).mean(), floor, 1 - floor)
        arms = (random.random(200) < share) * 1
        rewards = random.random(200) < batch_rates[arms]
        clicks += np.bincount(arms, rewards, 2)
        counts += np.bincount(arms, ~rewards, 2)
        batches.append((arms, rewards, np.where(arms, share, 1 - share)))
    return create_frame(*map(np.concatenate, zip(*batches, strict=True))), rates.mean()


def generate_visitors(random, visitor_count, is_sticky):
    """Visitors differ in activity and in click rate."""
    activity = random.lognormal(0, 1, visitor_count)
    users = random.choice(visitor_count, 10_000, p=activity / activity.sum())
    arms = (random.random(10_000) < 0.2) * 1
    arms = arms[users] if is_sticky else arms
    rates = np.array([0.02, 0.04])[arms] * random.gamma(0.5, 2, visitor_count)[users]
    rewards = random.random(10_000) < rates
    return create_frame(arms, rewards, np.where(arms, 0.2, 0.8), user_id=users), 0.03


ZIPF = 1 / np.arange(1, 31) ** 2
SCENARIOS = {
    "Equal weights": partial(generate_fixed, shares=[1, 1], rates=[0.01, 0.02]),
    "An arm at 1%": partial(generate_fixed, shares=[99, 1], rates=[0.01, 0.02]),
    "An arm at 0.3%, 5 times better": partial(generate_fixed, shares=[997, 3], rates=[0.01, 0.05]),
    "30 arms, Zipf shares": partial(generate_fixed, shares=ZIPF, rates=np.full(30, 0.005)),
    "The rarest of 10, 10 times better": partial(
        generate_fixed, shares=[*[111] * 9, 1], rates=[*[0.01] * 9, 0.1]
    ),
    "Thompson, 1% floor": partial(generate_adaptive, floor=0.01, drift=1),
    "Thompson, 0.05% floor, drift": partial(generate_adaptive, floor=0.0005, drift=3),
    "300 visitors": partial(generate_visitors, visitor_count=300, is_sticky=False),
    "30 visitors, sticky": partial(generate_visitors, visitor_count=30, is_sticky=True),
    "300 visitors, sticky": partial(generate_visitors, visitor_count=300, is_sticky=True),
}


def print_coverage(run_count):
    print("Coverage of 95% intervals by", *ESTIMATORS, "| logs with overlap | median snips width")
    warnings.simplefilter("ignore", sa.OverlapWarning)
    for name, generate in SCENARIOS.items():
        random, covered, widths = np.random.default_rng(1), [], []
        for _ in range(run_count):
            frame, value = generate(random)
            estimates = [sa.evaluate_policy(frame, estimator=each) for each in ESTIMATORS]
            if not estimates[0].overlap_problem:
                covered.append([each.low <= value <= each.high for each in estimates])
                widths.append(estimates[1].high - estimates[1].low)
        shares = " ".join(f"{share:6.1%}" for share in np.mean(covered, axis=0))
        print(f"{name:<36}{shares} | {len(covered) / run_count:4.0%} | {np.median(widths):.4f}")


def evaluate_with_numpy(data, read):
    frame = read(data)
    shares = {f"ad {arm}": 1 / ARM_COUNT for arm in range(ARM_COUNT)}
    weights = frame["arm"].replace_strict(shares).to_numpy() / frame["propensity"].to_numpy()
    rewards, total = frame["click"].to_numpy(), weights.sum()
    value = (weights * rewards).sum() / total
    error = np.sqrt(((weights * (rewards - value)) ** 2).sum()) / total
    return value, error, total**2 / (weights**2).sum()


def measure_cpu_seconds(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def print_timings(row_count):
    shares, rates = np.arange(1, ARM_COUNT + 1), np.linspace(0.01, 0.03, ARM_COUNT)
    frame, _ = generate_fixed(np.random.default_rng(1), shares, rates, row_count)
    frame = frame.with_columns(
        pl.format("ad {}", "arm").alias("arm"), pl.col("propensity").round(6)
    )
    print(f"CPU seconds for {row_count:,} rows, best of {REPEAT_COUNT}: baseline |", *ESTIMATORS)
    with tempfile.TemporaryDirectory() as directory:
        frame.write_parquet(parquet := Path(directory, "log.parquet"))
        frame.write_csv(csv := Path(directory, "log.csv"))
        for name, data, read in (
            ("Frame", frame, pl.DataFrame),
            ("Parquet", parquet, pl.read_parquet),
            ("CSV", csv, pl.read_csv),
        ):
            assert np.isclose(sa.evaluate_policy(data).value, evaluate_with_numpy(data, read)[0])
            functions = [partial(evaluate_with_numpy, data, read)]
            functions += [partial(sa.evaluate_policy, data, estimator=x) for x in ESTIMATORS]
            # Interleaved, so that all meet the same noise.
            passes = [list(map(measure_cpu_seconds, functions)) for _ in range(REPEAT_COUNT)]
            baseline, *others = np.min(passes, axis=0)
            print(f"{name:8}{baseline:.2f} |", *(f"{x:.2f} ({x / baseline:.2f}x)" for x in others))


def main(row_count=10**7, run_count=400):
    if row_count:
        print_timings(row_count)
    if run_count:
        print_coverage(run_count)


if __name__ == "__main__":
    main(*(int(float(argument)) for argument in sys.argv[1:]))
