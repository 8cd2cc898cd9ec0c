"""Runs of an external policy: a Python loop that calls the compiled engine once per round."""

import operator
import traceback
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from steadyarm import jit
from steadyarm.arms import Contextual
from steadyarm.core.compiled import Floats, Ints
from steadyarm.core.errors import InputError, ProtocolError, SteadyarmError
from steadyarm.core.interrupts import ROUNDS_DONE, STOP
from steadyarm.simulation.config import SimulationConfig
from steadyarm.simulation.external.adapters import Adapter, Observation, create_adapter
from steadyarm.simulation.external.isolation import BanditFactory
from steadyarm.simulation.external.policy import ExternalPolicy


class Driver:
    """One worker's state. `tables` are the result tables of `Runs.run_many`."""

    def __init__(self, config: SimulationConfig, compiled: bool, tables: tuple[Any, ...]) -> None:
        assert isinstance(config.policy, ExternalPolicy)
        self._config, self._tables = config, tables
        self._factory = BanditFactory(config.policy.factory, len(config.arms))
        self._runtime = jit.create_runtime(config.build_state(), compiled)
        self._start_run, self._pull_arm, self._end_stride = map(
            self._runtime.get_method, ("start_run", "pull_arm", "end_stride")
        )
        self._feature_names = None
        if isinstance(config.arms, Contextual):
            contexts = config.arms.contexts
            self._feature_names = contexts.names
            self._feature_means = np.nanmean(contexts.features, axis=0)
            self._read_context = self._runtime.get_method("read_context")

    def run_many(self, first: int, last: int, control: Ints) -> None:
        for run in range(first, last):
            for round_count in self.iterate_strides(run):
                control[ROUNDS_DONE] += round_count
                if control[STOP]:
                    return

    def iterate_strides(self, run: int) -> Generator[int]:
        """Execute a run, and yield the number of rounds after each stride."""
        config, pending = self._config, deque[Observation]()
        with (
            self._runtime.roll_back(),
            _name_errors(config.policy.name),
            self._factory.open_run(self._start_run(run)) as bandit,
        ):
            adapter, now = create_adapter(bandit, len(config.arms), self._feature_names), 0
            while (stop := self._end_stride(*self._tables)) > now:
                self._run_rounds(adapter, pending, now, stop)
                yield stop - now
                now = stop

    def _run_rounds(
        self, adapter: Adapter, pending: deque[Observation], start: int, stop: int
    ) -> None:
        """Rewards are delivered as by `FeedbackQueue`."""
        delay, batch, arm_count = self._config.delay, self._config.batch, len(adapter.arms)
        select_arm, update, pull_arm = adapter.select_arm, adapter.update, self._pull_arm
        for now in range(start, stop):
            context = self._get_context() if adapter.uses_context else None
            arm = select_arm(context)
            if type(arm) is not int or not 0 <= arm < arm_count:
                arm = _check_arm(self._config.policy.name, arm, arm_count)
            observation = (arm, pull_arm(arm), context)
            if delay + batch == 1:
                update([observation])
                continue
            pending.append(observation)
            if (now + 1) % batch == 0 and len(pending) > delay:
                update([pending.popleft() for _ in range(len(pending) - delay)])

    def _get_context(self) -> Floats:
        """A missing number becomes its feature's mean, since few libraries accept NaN."""
        context = np.empty(len(self._feature_means))
        self._read_context(context)
        np.copyto(context, self._feature_means, where=np.isnan(context))
        return context


def _check_arm(name: str, arm: Any, arm_count: int) -> int:
    if not (hasattr(arm, "__index__") and 0 <= operator.index(arm) < arm_count):
        raise ProtocolError(
            f"{name} chose arm={arm!r}, but an arm is an integer from 0 to {arm_count - 1}."
        )
    return int(arm)


@contextmanager
def _name_errors(name: str) -> Iterator[None]:
    """The message has the location, because a traceback does not leave a worker process."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except SteadyarmError:
        raise
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise ProtocolError(
            f"{name} raised {type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"
        ) from error
