import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import polars as pl
from numpy.typing import ArrayLike
lazy from distributed import Client

from steadyarm.arms import Arms
from steadyarm.attacks import Attack
from steadyarm.core.compiled import Ints
from steadyarm.policies import Policy
from steadyarm.simulation.config import SimulationConfig
from steadyarm.simulation.execution import Execution
from steadyarm.simulation.executor import resolve_worker_count
from steadyarm.simulation.jobs import run_jobs
from steadyarm.simulation.precompilation import compile_in_background
from steadyarm.simulation.sweeping import table
from steadyarm.simulation.sweeping.cell_cache import CellCache, Columns
from steadyarm.simulation.sweeping.cell_keys import CellKeys
from steadyarm.simulation.sweeping.definition import read_definition
from steadyarm.simulation.sweeping.grid import Cell, build_cells, name_instance


class SweepResult(NamedTuple):
    """A sweep's table, and how many of its cells came from the cache."""

    table: pl.DataFrame
    reused: int


def sweep(
    file: str | os.PathLike[str] | None = None,
    *,
    policies: Iterable[Policy | str] | None = None,
    instances: Mapping[str, Arms | ArrayLike] | None = None,
    attacks: Iterable[Attack | str | None] | None = None,
    budgets: Iterable[float | None] | None = None,
    horizon: int | None = None,
    runs: int | None = None,
    seed: int | None = None,
    target: int | str | None = None,
    delay: int | None = None,
    batch: int | None = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    client: "Client | None" = None,  # noqa: UP037 - Dask is optional, and `inspect` evaluates this.
    compiled: bool = True,
    progress: bool | None = None,
) -> pl.DataFrame:
    """Simulate every policy on every instance under every attack and budget: a row for each run.

    A cell holds the same numbers that `simulate` gives for its settings and the sweep's seed.

    >>> rows = sweep(policies=["ucb", "thompson"], instances={"easy": [0.9, 0.8]}, runs=5)
    >>> rows.height, rows["policy"].unique(maintain_order=True).to_list()
    (10, ['ucb', 'thompson'])

    Args:
        file: a TOML file with any of the settings from `policies` to `batch`. Those that are also
            given here override it.
        policies: policies or their specs.
        instances: arms objects or lists of Bernoulli means, by name.
        attacks: attacks or their specs. None or "none" is no attack, which is the default.
        budgets: what each attack may spend. None or infinity is no limit, which is the default.
        horizon, runs, target, delay, batch: as in `simulate`, with its defaults.
        seed: determines the table; by default 0.
        out: a Parquet file for the table. Finished cells are then kept in a directory beside it,
            and are not run again while all that their numbers depend on stays the same.
        workers: threads; by default all cores. The numbers are the same for any count.
        client: a Dask client, to run on its cluster. The numbers are the same there too.
        compiled: False runs everything as plain Python, which is slow, for debugging.
        progress: whether to draw a progress bar; by default only on a terminal.
    """
    given: dict[str, Any] = {
        **{"policies": policies, "instances": instances, "attacks": attacks, "budgets": budgets},
        **{"horizon": horizon, "runs": runs, "seed": seed, "target": target},
        **{"delay": delay, "batch": batch},
    }
    definition = {} if file is None else read_definition(file)
    definition |= {name: value for name, value in given.items() if value is not None}
    cells = build_cells(**definition)
    return run_cells(
        cells, out, workers=workers, client=client, compiled=compiled, progress=progress
    ).table


def run_cells(
    cells: list[Cell],
    out: str | os.PathLike[str] | None,
    *,
    workers: int | None,
    client: Client | None,
    compiled: bool,
    progress: bool | None = None,
) -> SweepResult:
    """Run the cells that are not cached, caching each as it ends, and write the table."""
    workers = resolve_worker_count(workers)
    path = None if out is None else table.check_destination(out)
    keys = _compute_keys(cells, CellKeys(compiled) if path else None)
    configs = {key: cell.config for key, cell in zip(keys, cells, strict=True)}
    cache = CellCache(path)
    finished = {key: columns for key in configs if (columns := cache.get(key))}
    reused = sum(key in finished for key in keys)
    missing = [key for key in configs if key not in finished]
    pending = [configs[key] for key in missing]
    groups = _group_by_policy(pending) if compiled and client is None else []
    with compile_in_background(reversed(groups[1:]), workers):
        computed = run_jobs(
            [partial(_run_cell, config, compiled) for config in pending],
            workers=workers,
            title="Sweeping",
            progress=progress,
            client=client,
            on_outcome=lambda index, columns: cache.put(missing[index], columns),
            python_jobs=[i for i, config in enumerate(pending) if compiled and config.is_external],
        )
    finished.update(zip(missing, computed, strict=True))
    rows = table.join_cells(cells, [finished[key] for key in keys])
    if path:
        table.write_table(rows, path)
    return SweepResult(rows, reused)


def _compute_keys(cells: list[Cell], cell_keys: CellKeys | None) -> list[str]:
    """Without a cache, a key is an index. Building each cell rejects an invalid one at once."""
    keys = []
    for index, (instance, config) in enumerate(cells):
        with name_instance(instance):
            Execution(config)
            state = config.build_state()
            keys.append(cell_keys.compute_key(config, state) if cell_keys else str(index))
    return keys


def _group_by_policy(configs: list[SimulationConfig]) -> list[list[SimulationConfig]]:
    """For each policy, one config for each class of arms and of attack."""
    groups: dict[int, dict[object, SimulationConfig]] = defaultdict(dict)
    for config in configs:
        groups[id(config.policy)].setdefault((type(config.arms), type(config.attack)), config)
    return [list(group.values()) for group in groups.values()]


def _run_cell(config: SimulationConfig, compiled: bool, control: Ints) -> Columns:
    return table.get_columns(Execution(config, compiled=compiled).run_here(control))
