"""Prometheus metrics of the database's experiments."""

import logging
from collections import Counter
from collections.abc import Iterator
from heapq import nlargest

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from steadyarm.live.stored import Experiment, StorageError, Store, UnknownNameError

# Only an experiment's busiest arms get samples, which bounds the label cardinality.
_MAX_ARMS = 100

#: Each metric's description, and its labels besides "experiment".
_METRICS = {
    "decisions_total": ("Decisions made by this process.",),
    "arm_decisions_total": ("Decisions made by this process, by arm.", "arm"),
    "received_rewards_total": ("Rewards recorded by this process, by outcome.", "outcome"),
    "experiment_up": ("Whether the experiment was read.",),
    "stored_decisions": ("Decisions made by all processes.",),
    "rewards": ("Rewards recorded by all processes, by current outcome.", "outcome"),
    "pending": ("Decisions that wait for a reward.",),
    "censored_decisions": ("Decisions that max_pending censored before their window closed.",),
    "suspicious_sources": ("Sources whose decisions have no weight at present.",),
    "alarms": ("Arms that have an alarm.",),
    "arm_stored_decisions": ("Decisions made by all processes, by arm.", "arm"),
    "arm_rewards": ("Rewards that count, by arm.", "arm"),
    "arm_probability": ("The probability that the arm is chosen next.", "arm"),
    "arm_alarm": ("Whether the arm has an alarm.", "arm"),
    "arm_mean": ("The arm's estimated mean reward.", "arm"),
    "arm_mean_low": ("The lower end of the mean's 95% interval.", "arm"),
    "arm_mean_high": ("The upper end of the mean's 95% interval.", "arm"),
}


class ExperimentCollector(Collector):
    """Counters cover this process, so they can be summed. Gauges describe the database."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        families = {
            name: (CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily)(
                f"steadyarm_{name}", description, labels=["experiment", *labels]
            )
            for name, (description, *labels) in _METRICS.items()
        }
        try:
            names, is_up = self._store.names(), True
        except StorageError:
            names, is_up = [], False
        for name in names:
            try:
                samples = [("experiment_up", [], 1), *_list_samples(self._store.open(name))]
            except UnknownNameError:
                continue
            except Exception as error:  # A user's policy can raise anything.
                logging.getLogger(__name__).error("No metrics for %s. %s", name, error)
                samples, is_up = [("experiment_up", [], 0)], False
            for metric, labels, value in samples:
                families[metric].add_metric([name, *labels], value)
        yield GaugeMetricFamily("steadyarm_up", "Whether every experiment was read.", is_up)
        yield from families.values()


def _list_samples(experiment: Experiment) -> Iterator[tuple[str, list[str], float]]:
    """The name, the further labels and the value of each sample."""
    summary, decisions, rewards = experiment.summary(), Counter[int | None](), Counter[str | None]()
    for (kind, index, outcome), count in dict(experiment.commit_counts).items():
        if kind == "decision":
            decisions[index] += count
        elif kind in ("reward", "update"):
            rewards[outcome] += count
    yield "decisions_total", [], decisions.total()
    yield "stored_decisions", [], summary.decisions
    yield "pending", [], summary.pending
    yield "censored_decisions", [], summary.crowded_out
    yield "suspicious_sources", [], summary.suspicious_count
    yield "alarms", [], len(summary.alarms)
    for outcome, count in {"counted": summary.rewards, **summary.not_counted}.items():
        yield "rewards", [outcome], count
        yield "received_rewards_total", [outcome], rewards[outcome]
    alarms = set(summary.alarms)
    for index, arm in nlargest(_MAX_ARMS, enumerate(summary.arms), lambda pair: pair[1].decisions):
        # A label must be valid UTF-8, and a name may hold a lone surrogate.
        labels = [arm.name.encode(errors="backslashreplace").decode()]
        yield "arm_decisions_total", labels, decisions[index]
        yield "arm_stored_decisions", labels, arm.decisions
        yield "arm_rewards", labels, arm.rewards
        yield "arm_probability", labels, arm.probability
        yield "arm_alarm", labels, arm.name in alarms
        for metric, value in (("mean", arm.mean), ("mean_low", arm.low), ("mean_high", arm.high)):
            if value is not None:
                yield f"arm_{metric}", labels, value
