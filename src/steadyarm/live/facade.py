"""An operator's calls, which `Agent` and `Experiment` share: queries, and changes of the setup."""

import json
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import compress

from steadyarm.core.checks import check_flag
from steadyarm.features import Context
from steadyarm.inference.verdict import Verdict, VerdictRule
from steadyarm.live.arm_registry import list_names
from steadyarm.live.joiner import RELEASES, SUMS, WINDOWS
from steadyarm.live.lifecycle import Status
from steadyarm.live.request_facade import RequestFacade
from steadyarm.live.results import Revocation, Summary
from steadyarm.live.revocation import erase_sources, revoke_sources
from steadyarm.live.serving import compute_allocation
from steadyarm.live.sources import Source
from steadyarm.live.summary import create_summary
from steadyarm.live.verdict import decide_winner
from steadyarm.storage.event import Event


class Facade[Id: (int, str)](RequestFacade[Id]):
    @property
    def arms(self) -> list[str]:
        """The arms that have not been removed."""
        with self._lock:
            return self._state.arms.list_active()

    @property
    def context_keys(self) -> dict[str, type] | None:
        """The keys that the policy has seen, as `float` or `str`; None if it uses no context."""
        with self._lock:
            return self._state.encoder.key_types if self._state.uses_context else None

    def probabilities(
        self, among: Iterable[str] | None = None, context: Context | None = None
    ) -> dict[str, float]:
        """Each active arm's probability of being chosen next, for a source without an arm."""
        among = None if among is None else list_names("among", among)
        with self._lock:
            self._state.set_query(among, context)
            with self._preview(is_forced=False):
                arms, probabilities = self._state.arms, compute_allocation(self._state, among)
            return dict(compress(zip(arms.names, probabilities, strict=True), arms.active))

    def summary(self) -> Summary:
        """The counts, each arm's statistics, what was not counted and why, and any alarms."""
        with self._lock:
            self._state.set_query(None, None)
            with self._preview(is_forced=True) as now:
                return create_summary(self._state, now)

    def get_verdict(
        self,
        *,
        confidence: float = VerdictRule.confidence,
        margin: float = VerdictRule.margin,
        fake_clicks: float = VerdictRule.fake_clicks,
    ) -> Verdict:
        """The winner among the active arms, their equivalence, or neither yet. Check it any time.

        Args:
            confidence: one minus the probability of ever naming a false winner.
            margin: arms are equivalent if no mean exceeds another by this share of it.
            fake_clicks: the verdict must hold even if this many full rewards are fake.
        """
        rule = VerdictRule.create(confidence, margin, fake_clicks)
        with self._lock, self._preview(is_forced=True) as now:
            return decide_winner(self._state, now, rule)

    def add_arm(self, name: str, floor: float | None = None) -> None:
        """Add an arm, or restore a removed one with its statistics."""
        with self._lock:
            self._state.add_arm(name, floor)
            if self._sink:
                floor = self._state.arms.floors[self._state.arms.get_index(name)]
                self._sink(Event(self._clock(), "add-arm", detail=json.dumps([name, floor])))

    def remove_arm(self, name: str) -> None:
        """Stop choosing an arm. Its pending rewards still count, for that arm."""
        with self._lock:
            self._state.remove_arm(name)
            if self._sink:
                self._sink(Event(self._clock(), "remove-arm", arm=self._state.arms.get_index(name)))

    def pause(self, arm: str | None = None) -> None:
        """Serve `arm`, by default the first active one, to all traffic, and make no decisions."""
        self.reconfigure("paused", arm)

    def resume(self) -> None:
        """Make decisions again. Sticky sources return to their arms."""
        self.reconfigure("running")

    def conclude(self, winner: str | None = None) -> None:
        """Serve `winner`, by default the verdict's, to all traffic, and make no decisions."""
        self.reconfigure("concluded", winner)

    def set_floor(self, floor: float | Mapping[str, float]) -> None:
        """Change the floor of every arm, or with a mapping those of the named arms."""
        self.reconfigure(floor=floor)

    def reconfigure(
        self,
        state: Status | None = None,
        arm: str | None = None,
        floor: float | Mapping[str, float] | None = None,
    ) -> None:
        """Change the life cycle, as the three methods above do, and the floors, all or nothing."""
        with self._lock:
            if state == "concluded" and arm is None:
                arm = self._state.lifecycle.winner or self.get_verdict().winner
            self._state.reconfigure(state, arm, floor)
            if self._sink:
                shares = dict(floor) if isinstance(floor, Mapping) else floor
                detail = json.dumps([state, arm, shares], default=float)
                self._sink(Event(self._clock(), "reconfigure", detail=detail))

    def revoke(
        self,
        source: Source | Iterable[Source] | None = None,
        *,
        fingerprint: str | Iterable[str] | None = None,
        partly: bool = False,
    ) -> Revocation:
        """Undo all decisions of one or many sources, and ignore them from now on.

        They are still served. Many sources take one pass, as one does.

        Args:
            fingerprint: an alternative to `source`, from the summary.
            partly: if not all decisions can be undone, undo the others instead of raising.

        Returns:
            How many recorded rewards no longer count, and how many of the sources are known.
        """
        keys = self._hasher.resolve_keys(source, fingerprint)
        with self._lock:
            now = self._clock()
            result = revoke_sources(self._state, now, keys, check_flag("partly", partly))
            if self._sink:
                self._sink(Event(now, "revoke", detail=json.dumps(keys)))
        return result

    def _erase_sources(
        self, source: object, fingerprint: object
    ) -> tuple[Revocation, dict[int, int]]:
        """Also return the random key that replaces each erased one."""
        keys = self._hasher.resolve_keys(source, fingerprint)
        pseudonyms = {key: secrets.randbits(63) or 1 for key in keys}
        with self._lock:
            result = erase_sources(self._state, now := self._clock(), pseudonyms)
            if self._sink:
                self._sink(Event(now, "revoke", detail=json.dumps(list(pseudonyms.values()))))
        return result, pseudonyms

    @contextmanager
    def _preview(self, is_forced: bool) -> Iterator[float]:
        """Yield the time, with the state that the next choice would see.

        Passing the sums to the policy is undone afterwards, so a query does not move a refresh.
        """
        state = self._state
        now = self._prepare(
            is_forced, WINDOWS if state.engine.joiner.sum_feed.is_enabled else RELEASES
        )
        with state.runtime.preserve_fields():
            state.runtime.prepare(now, False, SUMS)
            yield now

    def _prepare(self, is_forced: bool, scope: int) -> float:
        """Bring the state up to the current time, and return that."""
        # This is an event too, so that every replica does the same work at the same point.
        if self._state.runtime.prepare(now := self._clock(), is_forced, scope) and self._sink:
            self._sink(Event(now, "tick", note=2 * scope + is_forced))
        return now
