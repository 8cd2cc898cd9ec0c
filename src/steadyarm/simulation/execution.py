"""The result tables of a bandit simulation, and the workers that fill them."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyarm import jit
from steadyarm.core.compiled import Ints, IntTable
from steadyarm.core.memory import check_memory
from steadyarm.simulation.config import SimulationConfig
from steadyarm.simulation.executor import Executor, Worker
from steadyarm.simulation.feedback import BYTES_PER_REWARD, get_queue_capacity
from steadyarm.simulation.jobs import run_jobs
from steadyarm.simulation.live_model import BYTES_PER_VISIT, get_retained_count
from steadyarm.simulation.result import Result
from steadyarm.simulation.state_cache import StateCache
lazy from steadyarm.simulation.external.driver import Driver

_CHUNKS_PER_PROCESS = 8


class Execution(Executor[Result]):
    def __init__(
        self,
        config: SimulationConfig,
        workers: int = 1,
        *,
        compiled: bool = True,
        states: StateCache | None = None,
    ) -> None:
        """With `states`, the only valid way to run is `run_here`."""
        runs, arms, checkpoints = config.runs, len(config.arms), len(config.checkpoints)
        super().__init__(runs, config.horizon, arms, workers, compiled)
        queued = get_queue_capacity(config.horizon, config.delay, config.batch)
        bytes_per_reward = BYTES_PER_REWARD + 8 * (config.feature_count - 1)
        bytes_per_worker = 24 * checkpoints * arms + 3 * bytes_per_reward * queued
        if config.models_sources:
            retained = get_retained_count(config.horizon, config.delay + config.batch)
            bytes_per_worker += (BYTES_PER_VISIT + 4 * config.feature_count) * retained
        check_memory(
            8 * runs * (arms + checkpoints + 12) + min(workers, runs) * bytes_per_worker,
            "Use fewer runs, checkpoints or arms, or a shorter delay or batch.",
        )
        self._config, self._states = config, states
        if compiled:
            self.lane_count = (states or StateCache()).get_lane_count(config, workers)
        self._pulls, self._accounts = np.zeros((runs, arms), dtype=np.int64), np.zeros((runs, 4))
        self._regret_curves = np.zeros((runs, checkpoints))
        self._pull_curves: list[IntTable] = []

    def create_worker(self) -> Worker:
        config = self._config
        self._pull_curves.append(np.zeros((len(config.checkpoints), len(config.arms)), np.int64))
        tables = (self._pulls, self._accounts, self._regret_curves, self._pull_curves[-1])
        if config.is_external:
            return Driver(config, self._compiled, tables).run_many
        if self._compiled:
            state = (self._states or StateCache()).load_state(config, self.lane_count)
            run_many = state.get_method("run_many", release_gil=True)
            memory = (state.memory, state.initial_state)
            return lambda first, last, control: run_many(first, last, *memory, control, *tables)
        runtime = jit.InterpretedObject(config.build_state())

        def run_interpreted(first: int, last: int, control: Ints) -> None:
            no_memory = np.zeros(0, dtype=np.int64)
            for run in range(first, last):
                with runtime.roll_back():
                    runtime.root.run_many(run, run + 1, no_memory, no_memory, control, *tables)

        return run_interpreted

    def run(self, title: str, progress: bool | None) -> Result:
        config = self._config
        if not (config.is_external and self._compiled):
            return super().run(title, progress)
        # This compiles the engine once, for all processes to load.
        self.create_worker()
        # A chunk has at least two runs, which is how a bandit that they share is detected.
        count = min(self._workers * _CHUNKS_PER_PROCESS, config.runs // 2)
        chunks = np.array_split(np.arange(config.runs), count if self._workers > 1 and count else 1)
        if len(chunks) == 1:
            self._workers = 1
            return super().run(title, progress)
        outcomes = run_jobs(
            [partial(_run_chunk, config, int(runs[0]), int(runs[-1]) + 1) for runs in chunks],
            workers=self._workers,
            title=title,
            progress=progress,
            python_jobs=range(len(chunks)),
        )
        *tables, self._pull_curves = map(list, zip(*outcomes, strict=True))
        self._pulls, self._accounts, self._regret_curves = map(np.concatenate, tables)
        return self.collect_result()

    def collect_result(self) -> Result:
        counts = self._accounts[:, 1:].astype(np.int64)
        pull_curves, self._pull_curves = sum(self._pull_curves), []
        return Result(
            plan=self._config,
            pulls=self._pulls,
            spent=self._accounts[:, 0].copy(),
            rounds_changed=counts[:, 0],
            rewards_raised=counts[:, 1],
            rewards_lowered=counts[:, 2],
            regret_curves=self._regret_curves,
            mean_pull_curves=np.divide(pull_curves, self._config.runs),
        )


def _run_chunk(
    config: SimulationConfig, first: int, last: int, control: Ints
) -> tuple[NDArray[Any], ...]:
    """The rows of these runs in each table, and the sum of their pull curves."""
    execution = Execution(config)
    execution.create_worker()(first, last, control)
    tables = (execution._pulls, execution._accounts, execution._regret_curves)
    return *(table[first:last] for table in tables), execution._pull_curves[0]
