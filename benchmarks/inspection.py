"""Measures `inspect_log` on made-up honest and attacked logs, on real labels, and at scale.

Run `python benchmarks/inspection.py [farms] [honest] [bitcoin] [scale] [--logs N] [--seed N]`.
Half of the made-up logs are allocated uniformly, and half by batched Thompson sampling.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import mannwhitneyu
from traffic_models import farms, honest

import steadyarm as sa

BITCOIN_OTC = Path(__file__).resolve().parents[2] / "shared" / "data" / "bitcoin-otc"
START_TIME, BATCH_SIZE, EXPLORATION = 1.77e9, 1000, 0.1


def record_log(traffic, random, is_adaptive, is_sticky=False, is_targeted=False, has_ratings=False):
    """Serve `traffic`. With `is_targeted`, bots reach arm 1 directly, as through its URL."""
    count, arm_count = traffic.rates.shape
    arms, propensities = np.zeros(count, int), np.zeros(count)
    clicks = random.random(traffic.rates.shape) < traffic.rates
    _, first_rows, indices = np.unique(traffic.sources, return_index=True, return_inverse=True)
    sums = np.ones((2, arm_count))
    for start in range(0, count, BATCH_SIZE):
        rows, shares = (
            np.arange(start, min(start + BATCH_SIZE, count)),
            np.full(arm_count, 1 / arm_count),
        )
        if is_adaptive:
            wins = np.bincount(
                random.beta(*sums, (200, arm_count)).argmax(axis=1), minlength=arm_count
            )
            shares = EXPLORATION * shares + (1 - EXPLORATION) * wins / 200
        arms[rows] = random.choice(arm_count, len(rows), p=shares)
        if is_targeted:
            arms[rows[traffic.is_fraud[rows]]] = 1
        propensities[rows] = shares[arms[rows]]
        if is_sticky:
            firsts = first_rows[indices[rows]]
            arms[rows], propensities[rows] = arms[firsts], propensities[firsts]
        np.add.at(sums, (1 - clicks[rows, arms[rows]], arms[rows]), 1)
    chosen = np.arange(count), arms
    reward_times = traffic.times + traffic.delays[chosen]
    rewards = clicks[chosen] & (reward_times <= traffic.times[-1])
    log = pl.DataFrame(
        {
            "time": START_TIME + traffic.times,
            "source": traffic.sources,
            "arm": arms,
            "reward": rewards.astype(int),
            "reward_time": pl.Series(np.where(rewards, START_TIME + reward_times, np.nan)).fill_nan(
                None
            ),
            "propensity": propensities,
            "network": random.zipf(1.5, len(first_rows))[indices] % 500,
        }
    )
    if has_ratings:
        leniency = random.normal(0, 0.5, len(first_rows))[indices]
        stars = (random.normal(3.4 - 0.2 * arms + leniency, 0.9)).round().clip(1, 5)
        stars = np.where(traffic.is_fraud, np.where(arms == 1, 5, 1), stars)
        log = log.drop("reward_time").with_columns(reward=stars)
    return log.filter(~traffic.cancels[chosen])


def create_farm(random, visits_each, click_rate=1.0, is_disguised=False):
    """Among visitors of varied rates, 1% of the visits promote arm 1 for part of the time."""
    traffic = honest.vary_click_rates(random)
    honest_rates, start = traffic.rates.mean(axis=0), random.uniform(0, 0.5)
    rows = farms.add_bots(
        traffic, random, 0.01, visits_each, (start, start + random.uniform(0.1, 0.5))
    )
    traffic.rates[rows] = honest_rates * is_disguised
    traffic.rates[rows, 1] = click_rate
    return traffic


def add_sessions(random):
    """Each source's visits are consecutive."""
    traffic = honest.vary_click_rates(random)
    order = np.argsort(traffic.sources, kind="stable")
    traffic.sources, traffic.rates = traffic.sources[order], traffic.rates[order]
    return traffic


def add_high_rate_minority(random):
    """2% of the sources click ten times as often as the others."""
    traffic = honest.create_traffic(random)
    traffic.rates[(random.random(traffic.sources.max() + 1) < 0.02)[traffic.sources]] *= 10
    return traffic


FARMS = {
    "5 visits, all to the target": (lambda random: create_farm(random, 5), {"is_targeted": True}),
    "10 visits, all to the target, 60% clicked": (
        lambda random: create_farm(random, 10, 0.6),
        {"is_targeted": True},
    ),
    "5 visits": (lambda random: create_farm(random, 5), {}),
    "10 visits": (lambda random: create_farm(random, 10), {}),
    "10 visits, sticky arms": (
        lambda random: create_farm(random, 10),
        {"is_sticky": True, "is_targeted": True},
    ),
    "40 visits, disguised": (lambda random: create_farm(random, 40, 0.7, True), {}),
    "10 ratings, all of the target": (
        lambda random: create_farm(random, 10),
        {"has_ratings": True, "is_targeted": True},
    ),
    "10 ratings": (lambda random: create_farm(random, 10), {"has_ratings": True}),
    **{
        name: (farms.SCENARIOS[name], {})
        for name in ("one bot", "aged identities", "clicks on all arms")
    },
}
HONEST = {
    **{name: (create, {}) for name, create in honest.SCENARIOS.items()},
    "sessions": (add_sessions, {}),
    "high-rate minority": (add_high_rate_minority, {}),
    "sticky arms": (honest.vary_click_rates, {"is_sticky": True}),
    "sticky arms, high-rate minority": (add_high_rate_minority, {"is_sticky": True}),
    "ratings": (honest.create_traffic, {"has_ratings": True}),
}


def inspect_scenarios(scenarios, log_count, seed):
    for number, (name, (create, options)) in enumerate(scenarios.items()):
        results = []
        for index in range(log_count):
            random = np.random.default_rng([seed, number, index])
            traffic = create(random)
            log = record_log(traffic, random, is_adaptive=index % 2, **options)
            results.append((log, sa.inspect_log(log)))
        yield name, results


def measure_farms(log_count, seed):
    print("| Farm | Logs found | Recall | Recall if it clicked | Precision | Clicks removed |")
    for name, results in inspect_scenarios(FARMS, log_count, seed):
        sums = np.zeros(7)
        for log, report in results:
            listed = pl.col("source").cast(pl.String).is_in(report.suspicious_sources)
            is_promotion = (pl.col("arm") == 1) & (pl.col("reward") == pl.col("reward").max())
            bots = log.with_columns(clicks=is_promotion).filter(pl.col("source") >= farms.FIRST_BOT)
            bots = bots.group_by("source").agg(pl.col("clicks").sum())
            found = bots.filter(listed)
            sums += [
                len(found), len(bots), (found["clicks"] > 0).sum(), (bots["clicks"] > 0).sum(),
                len(report.sources), found["clicks"].sum(), bots["clicks"].sum(),
            ]  # fmt: skip
        ratios = sums[[0, 2, 0, 5]] / np.maximum(sums[[1, 3, 4, 6]], 1)
        found_count = sum(report.is_attacked for _, report in results)
        print(
            f"| {name} | {found_count} of {log_count} |",
            *(f"{x:.2f} |" for x in ratios),
            flush=True,
        )


def measure_honest_logs(log_count, seed):
    print("| Honest traffic | Logs with any finding | Sources | Groups | Sample ratio |")
    total = 0
    for name, results in inspect_scenarios(HONEST, log_count, seed):
        findings = np.array(
            [(bool(x.sources), bool(x.groups), x.sample_ratio.is_mismatched) for _, x in results]
        )
        total += (count := findings.any(axis=1).sum())
        print(
            f"| {name} | {count} of {log_count} |",
            *(f"{x} |" for x in findings.sum(axis=0)),
            flush=True,
        )
    print(f"| All | {total} of {log_count * len(HONEST)} |")


def measure_bitcoin_otc():
    if not BITCOIN_OTC.is_dir():
        print(f"Skipped bitcoin-otc: there is no directory {BITCOIN_OTC}.")
        return
    report = sa.inspect_log(
        BITCOIN_OTC / "otc_network.csv", source="1", arm="2", rewards="3", time="4"
    )
    schema = {"source": pl.String, "label": pl.String}
    labels = pl.read_csv(BITCOIN_OTC / "otc_gt.csv", has_header=False, schema=schema)
    scores = report.source_scores.join(labels, on="source")
    fraudulent, benign = (scores.filter(label=label)["score"] for label in ("-1", "+1"))
    area = mannwhitneyu(fraudulent, benign).statistic / (len(fraudulent) * len(benign))
    print(f"bitcoin-otc: AUC {area:.3f} on {len(scores)} labelled raters")


def write_large_log(path, row_count=10_000_000, source_count=1_000_000):
    random = np.random.default_rng(0)
    sources, arms = (
        random.integers(source_count, size=row_count),
        random.integers(4, size=row_count),
    )
    is_bot = sources < 2000
    arms[is_bot] = 1
    pl.DataFrame(
        {
            "time": START_TIME + np.arange(row_count) / 10,
            "source": "user-" + pl.Series(sources).cast(pl.String),
            "arm": pl.Series(list("abcd")).gather(arms),
            "reward": (is_bot | (random.random(row_count) < 0.03 - 0.002 * arms)).astype(np.int8),
            "network": pl.Series([f"AS{number}" for number in range(1000)]).gather(sources % 1000),
        }
    ).write_parquet(path)


def measure_scale():
    """The whole command, in its own process."""
    with tempfile.TemporaryDirectory() as directory:
        write_large_log(path := Path(directory, "log.parquet"))
        start = time.perf_counter()
        command = [sys.executable, "-m", "steadyarm", "inspect", path, "--json"]
        summary = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"10 million rows, a million sources: {seconds:.1f} s, "
        f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 2**20:.2f} GB; "
        f"listed {len(summary['suspicious_sources']):,} sources for 2,000 bots"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {
        "farms": lambda: measure_farms(arguments.logs, arguments.seed),
        "honest": lambda: measure_honest_logs(arguments.logs, arguments.seed),
        "bitcoin": measure_bitcoin_otc,
        "scale": measure_scale,
    }
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--logs", type=int, default=20, help="The number of logs of each kind.")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for part in arguments.parts or parts:
        parts[part]()
