"""The result tables of an auction simulation, and the workers that fill them."""

from itertools import pairwise

import numpy as np

from steadyarm import jit
from steadyarm.auction.accounts import ACCOUNT_ROWS, PAID, REAL_CLICKS
from steadyarm.auction.config import AuctionConfig
from steadyarm.auction.loop import Loop
from steadyarm.auction.result import AuctionResult
from steadyarm.core.compiled import Ints
from steadyarm.core.interrupts import ROUNDS_DONE, STOP
from steadyarm.core.memory import check_memory
from steadyarm.simulation.executor import Executor, Worker


class AuctionExecution(Executor[AuctionResult]):
    def __init__(self, config: AuctionConfig, workers: int, *, compiled: bool = True) -> None:
        runs, checkpoints = config.runs, len(config.checkpoints)
        contexts, advertisers = config.market.click_rates.shape
        table_size = max(len(config.experts), advertisers) * advertisers
        # A round may compute every best response, which must not block Ctrl-C on the main thread.
        max_work_per_round = contexts * advertisers * table_size
        super().__init__(runs, config.horizon, max_work_per_round, workers, compiled)
        bytes_per_run = 8 * (checkpoints + len(ACCOUNT_ROWS)) * (2 * advertisers + 3)
        check_memory(
            runs * bytes_per_run + min(workers, runs) * 16 * table_size,
            "Use fewer runs, checkpoints or workers.",
        )
        self._config, self._spent = config, np.zeros(runs)
        self._accounts = np.zeros((len(ACCOUNT_ROWS), runs, advertisers))
        self._regrets, self._revenues, self._errors = np.zeros((3, runs, checkpoints))
        self._utilities, self._gains = np.zeros((2, runs, checkpoints, advertisers))
        # One round's gain would understate a misreport's gain if bids affect later rounds.
        self._measured_count = advertisers if config.mechanism.exploration_separated else 0
        self._gains[:, :, self._measured_count :] = np.nan

    def create_worker(self) -> Worker:
        config = self._config
        intervals = list(pairwise([0, *config.checkpoints.tolist()]))
        runtime = jit.create_runtime(config.build_state(), self._compiled)
        start_run = runtime.get_method("start_run", release_gil=True)
        run_rounds = runtime.get_method("run_rounds", release_gil=True)

        def execute_runs(first: int, last: int, control: Ints) -> None:
            for run in range(first, last):
                with runtime.roll_back():
                    start_run(config.seed, run)
                    for index, (start, stop) in enumerate(intervals):
                        gains = self._gains[run, index, : self._measured_count]
                        run_rounds(start, stop, gains, control)
                        if control[STOP]:
                            return
                        control[ROUNDS_DONE] += stop - start
                        self._record_checkpoint(loop := runtime.sync(), run, index)
                    self._accounts[:, run] = loop.accounts.totals
                    self._spent[run] = loop.attack.ledger.spent + loop.botnet.visit_count

        return execute_runs

    def collect_result(self) -> AuctionResult:
        curves = self._regrets, self._revenues, self._utilities, self._gains, self._errors
        return AuctionResult(self._config, self._spent, *curves, *self._accounts)

    def _record_checkpoint(self, loop: Loop, run: int, index: int) -> None:
        config, accounts = self._config, loop.accounts.totals
        expected = config.click_table if config.mechanism.uses_experts else loop.visitors.means
        self._errors[run, index] = np.abs(loop.mechanism.get_estimates() - expected).max()
        self._regrets[run, index] = loop.accounts.regret
        self._revenues[run, index] = accounts[PAID].sum()
        self._utilities[run, index] = config.market.values * accounts[REAL_CLICKS] - accounts[PAID]


def run_config(config: AuctionConfig, workers: int) -> AuctionResult:
    """Run a modified copy of a result's config, compiled and without a progress bar."""
    return AuctionExecution(config, workers).run(config.mechanism.name, progress=False)
