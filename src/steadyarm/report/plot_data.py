"""The data of a page's plots. Traffic takes additional simulations, from the audit's seed."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from steadyarm.auditing import AuditReport, AuditRow
from steadyarm.core.errors import SteadyarmError
from steadyarm.core.statistics import Estimate
from steadyarm.simulation import Result, SimulationConfig
from steadyarm.simulation.execution import Execution
from steadyarm.simulation.jobs import run_jobs

_MIN_CURVES = 3
_TRAFFIC_CHECKPOINTS = 50
# The simulated rounds allowed per traffic plot, for up to five arms.
_ROUNDS_PER_TRAFFIC_PLOT = 5_000_000
_MIN_RUNS, _MAX_RUNS = 4, 100


class Curve(NamedTuple):
    """A row's worst regret at budget 0 and at each searched budget."""

    row: AuditRow
    regrets: dict[float, Estimate]


class PlotData(NamedTuple):
    curves: list[Curve]
    #: The row with the lowest hijack cost, if any policy was hijacked.
    cheapest: AuditRow | None
    #: Its policy without and with that attack, then the same for the recommended policy.
    traffic: list[Result]


def simulate_plot_data(
    report: AuditReport, workers: int, compiled: bool, progress: bool | None
) -> PlotData:
    hijacked = [row for row in report.rows if row.hijack_cost is not None]
    cheapest = min(hijacked, key=lambda row: (row.hijack_cost, row.clean_regret), default=None)
    policies = _select_curve_policies(report)
    rows = [row for policy in policies for row in report.rows if row.policy == policy]
    curves = [_build_curve(report, row) for row in rows]
    configs = _create_traffic_configs(report, cheapest) if cheapest else []
    jobs = [Execution(config, compiled=compiled).run_here for config in configs]
    external = [index for index, config in enumerate(configs) if compiled and config.is_external]
    traffic = run_jobs(
        jobs, workers=workers, title="Drawing", progress=progress, python_jobs=external
    )
    return PlotData(curves, cheapest, traffic)


def _build_curve(report: AuditReport, row: AuditRow) -> Curve:
    regrets = [Estimate(row.clean_regret, *row.clean_interval), *row.budget_regrets]
    return Curve(row, dict(zip([0, *report.budget_ranges[row.threat]], regrets, strict=True)))


def _select_curve_policies(report: AuditReport) -> list[str]:
    """The recommended policies and the best without attack, padded with the best learners."""
    rows = sorted(report.rows, key=lambda row: (not row.learns, report.scores[row.policy]))
    best_clean = min(report.rows, key=lambda row: row.clean_regret).policy
    named = [*(best[0] for best in report.best_policies.values() if best), best_clean]
    policies = list(dict.fromkeys([*named, *(row.policy for row in rows)]))
    return policies[: max(len(set(named)), _MIN_CURVES)]


def _create_traffic_configs(report: AuditReport, row: AuditRow) -> list[SimulationConfig]:
    """The seed is that of the confirmation runs, so the plots match the replay command."""
    attacked = _create_config(
        report,
        row.policy,
        runs=_MIN_RUNS if _has_slow_policy(report) else _get_run_count(report),
        seed=row.replay_seed,
        attack=report.snapshot.found_attacks[row.policy, row.threat][0],
        target=row.target,
        budget=row.hijack_cost,
        checkpoints=_TRAFFIC_CHECKPOINTS,
    )
    configs = [replace(attacked, attack=None), attacked]
    if report.recommended and report.recommended != row.policy:
        # An attack that is designed for one policy may reject another.
        with suppress(SteadyarmError):
            attacked = attacked.with_policy(report.snapshot.policies[report.recommended])
            attacked.build_state()
            configs += [replace(attacked, attack=None), attacked]
    return configs


def _create_config(report: AuditReport, spec: str, **options: Any) -> SimulationConfig:
    options |= {"horizon": report.horizon, "delay": report.delay, "batch": report.batch}
    return SimulationConfig.create(report.snapshot.policies[spec], report.arms, **options)


def _has_slow_policy(report: AuditReport) -> bool:
    return any(row.search != "full" for row in report.rows)


def _get_run_count(report: AuditReport) -> int:
    """The number of runs that fit into the round limit. The cost of a round grows with the arms."""
    runs = int(_ROUNDS_PER_TRAFFIC_PLOT / report.horizon / max(len(report.arms) / 5, 1))
    return min(max(runs, _MIN_RUNS), report.runs, _MAX_RUNS)
