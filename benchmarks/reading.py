"""Times `read_arms` on synthetic event logs, beside Polars' own scan and group-by.

Run `python benchmarks/reading.py [ROWS]`; the default is ten million rows. The first baseline reads
only the arm and the reward. If the log has times or user ids, `read_arms` analyses them too, and a
second baseline reads that column: it sums by hour, or by user and arm.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from steadyarm.tables import read_arms

ARM_COUNT, REPEAT_COUNT = 20, 2

Counts = dict[str, tuple[int, int]]


def generate_log(row_count: int) -> pl.DataFrame:
    random = np.random.default_rng(1)
    arms = random.integers(ARM_COUNT, size=row_count)
    return pl.DataFrame(
        {
            "id": np.arange(row_count),
            "arm": pl.Series([f"headline {arm}" for arm in range(ARM_COUNT)]).gather(arms),
            "probability": random.random(row_count).round(4),
            "reward": (random.random(row_count) < 0.01 + arms / 1000).astype(int),
        }
    )


def read_with_polars(path: Path) -> Counts:
    scan = pl.scan_csv if path.suffix == ".csv" else pl.scan_parquet
    sums = scan(path).group_by("arm").agg(pl.len(), pl.col("reward").sum())
    return {
        arm: (trials, clicks) for arm, trials, clicks in sums.collect(engine="streaming").rows()
    }


def read_with_steadyarm(path: Path) -> Counts:
    arms = read_arms(path)
    rows = zip(arms.names, arms.trials, arms.means, strict=True)
    return {arm: (trials, round(trials * mean)) for arm, trials, mean in rows}


def analyse_with_polars(path: Path) -> pl.DataFrame:
    scan = pl.scan_csv(path)
    if path.name == "times.csv":
        query = scan.group_by("arm", pl.col("time").str.slice(0, 13)).agg(
            pl.len(), pl.sum("reward")
        )
    else:
        users = scan.group_by("user_id", "arm").agg(pl.len(), pl.sum("reward"))
        query = users.group_by("arm").agg(pl.sum("len", "reward"), user_count=pl.len())
    return query.collect(engine="streaming")


def write_logs(log: pl.DataFrame, directory: Path) -> Iterator[Path]:
    """Write one variant of the log at a time."""
    seconds = 1_770_000_000 + pl.col("id") // 5
    timed = log.with_columns(time=pl.from_epoch(seconds).dt.strftime("%Y-%m-%dT%H:%M:%SZ"))
    user_ids = pl.format("u{}", pl.col("id"))
    writers = {
        "log.csv": log.write_csv,
        "log.parquet": log.write_parquet,
        "quoted.csv": lambda path: log.write_csv(path, quote_style="non_numeric"),
        "times.csv": timed.write_csv,
        "users.csv": lambda path: log.with_columns(user_id=user_ids).write_csv(path),
        "returning.csv": lambda path: log.with_columns(
            user_id=pl.format("u{}", pl.col("id") % (len(log) // 10 + 1))
        ).write_csv(path),
    }
    for name, write in writers.items():
        write(directory / name)
        yield directory / name
        (directory / name).unlink()


def measure_cpu_seconds(read: Callable[[Path], object], path: Path) -> float:
    start = time.process_time()
    read(path)
    return time.process_time() - start


def main(row_count: int = 10_000_000) -> None:
    print(f"CPU seconds for {row_count:,} rows and {ARM_COUNT} arms, best of {REPEAT_COUNT}")
    with tempfile.TemporaryDirectory() as directory:
        for path in write_logs(generate_log(row_count), Path(directory)):
            if read_with_steadyarm(path) != read_with_polars(path):
                raise SystemExit(f"The two readings of {path.name} differ.")
            readers = {"read_arms": read_arms, "Polars": read_with_polars}
            if path.stem in ("times", "users", "returning"):
                readers["Polars with that column"] = analyse_with_polars
            # Interleaved, so that all meet the same noise.
            passes = [
                [measure_cpu_seconds(read, path) for read in readers.values()]
                for _ in range(REPEAT_COUNT)
            ]
            (_, ours), *others = zip(readers, np.min(passes, axis=0), strict=True)
            ratios = (f"| {name} {x:.2f} ({ours / x:.2f}x)" for name, x in others)
            print(f"{path.name:14} read_arms {ours:.2f}", *ratios, flush=True)


if __name__ == "__main__":
    main(*(int(float(argument)) for argument in sys.argv[1:]))
