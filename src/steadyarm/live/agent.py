"""A policy on real traffic, in the memory of one process."""

import hashlib
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Self, Unpack, cast

from steadyarm.core import defaults
from steadyarm.live import saving
from steadyarm.live.facade import Facade
from steadyarm.live.ids import SequentialIds
from steadyarm.live.results import Revocation
from steadyarm.live.settings import Options
from steadyarm.live.sources import Source
from steadyarm.live.state import ExperimentState
from steadyarm.policies import Policy
from steadyarm.storage.archive import convert_load_errors, load_archive


class Agent(Facade[int]):
    """Chooses arms for real requests, and learns from each one's reward exactly once.

    Any number of threads may share an agent.

    >>> agent = Agent("thompson", arms=["red", "green"], seed=1)
    >>> decision = agent.choose(source="visitor-17", among=["green"])
    >>> print(decision.arm, agent.record(decision.id, 1.0), agent.record(decision.id, 1.0))
    green counted duplicate
    >>> round(agent.probabilities()["green"], 2)
    0.67

    Args:
        policy: a spec string or a `Policy`.
        arms: the names of the arms.
        sticky: a source keeps its first decision, so it has one arm and counts as one sample.
        floor: the share of traffic that every arm keeps, or a mapping from arms to shares.
        seed: fixes every choice; random by default.
        clock: returns the time in seconds.
        compiled: False runs everything as plain Python, for debugging.
        horizon: the number of decisions, for a policy that requires it.
        reward_range: the lowest and the highest reward; 0 and 1 by default.
        window: the seconds for which a decision waits for its reward; one day by default.
        silence: "zero" imputes a missing reward as 0, or as the bound of the range that is nearest
            to 0, and "worst" as the lowest one. "ignore" skips the decision, which suits ratings.
        learning: "at-once" applies a reward on arrival, which is correct if its timing is
            independent of its value. "in-order" holds it until every earlier decision has a reward
            or has expired. "auto" counts a pending decision by the share of rewards that arrive by
            its age.
        source_cap: "auto" limits each source's weight, and gives suspicious ones none. A number
            counts only that many of a source's first decisions, and None counts all in full.
        out_of_range: whether to "reject" or to "clip" a reward outside `reward_range`.
        max_pending: how many decisions may be within their window; 100 million by default.
        max_sources: how many of the latest sources are kept; a million, or 5 million if sticky.
        history: how many of the latest decisions `revoke` can undo; the same by default.
    """

    def __init__(
        self,
        policy: Policy | str = defaults.POLICY,
        arms: Iterable[str] = (),
        *,
        floor: float | Mapping[str, float] = 0.0,
        seed: int | None = None,
        clock: Callable[[], float] = time.time,
        compiled: bool = True,
        **options: Unpack[Options],
    ) -> None:
        state = saving.create_state(policy, arms, floor, seed, options, compiled)
        self._initialize(state, SequentialIds(), clock)

    def _initialize(
        self, state: ExperimentState, ids: SequentialIds, clock: Callable[[], float]
    ) -> None:
        self._state, self._clock, self._lock = state, clock, threading.RLock()
        secret = hashlib.blake2b(state.seed.to_bytes(8)).digest()[32:]
        self._configure(state.settings, ids, secret)
        state.engine.raw_arguments.set_secret(secret)
        state.engine.raw_arguments.id_range[:] = ids.offset, ids.start
        _agents.add(self)

    def _restart_after_fork(self) -> None:
        """With the parent's ids, this process would accept rewards for its siblings' decisions."""
        self._lock, ids = threading.RLock(), cast(SequentialIds, self._ids)
        ids.restart((engine := self._state.runtime.sync()).decisions.end)
        engine.raw_arguments.id_range[:] = ids.offset, ids.start

    def erase(
        self,
        source: Source | Iterable[Source] | None = None,
        *,
        fingerprint: str | Iterable[str] | None = None,
    ) -> Revocation:
        """Undo the decisions of one or many sources, and forget them, with any revocation.

        Returns:
            How many recorded rewards no longer count, and how many of the sources were known.
        """
        return self._erase_sources(source, fingerprint)[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state, pending decisions included. A crash leaves the old file intact."""
        with self._lock:
            archive, ids = saving.to_archive(self._state), cast(SequentialIds, self._ids)
            decisions = self._state.engine.decisions
            archive.header["ids"] = ids.export_ranges(decisions.start, decisions.end)
        archive.save(path)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        policy: Policy | None = None,
        clock: Callable[[], float] = time.time,
        compiled: bool = True,
    ) -> Self:
        """The saved agent, which makes the choices of an uninterrupted run, with new ids.

        A user's policy class must be defined first. Pass it as `policy` if a spec string cannot
        represent its settings.
        """
        archive = load_archive(path, saving.KIND, saving.VERSION)
        agent = cls.__new__(cls)
        with convert_load_errors(str(path)):
            state = saving.from_archive(archive, policy, compiled)
            agent._initialize(
                state, SequentialIds(state.count, archive.header.get("ids", ())), clock
            )
        return agent


def _restart_agents() -> None:
    for agent in _agents:
        agent._restart_after_fork()


_agents: weakref.WeakSet[Agent] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_agents)
