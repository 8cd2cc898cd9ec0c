"""An agent that commits every call to a database before it returns."""

import json
import os
from collections.abc import Callable, Iterable
from functools import partial

from steadyarm.features import Context
from steadyarm.live import saving
from steadyarm.live.decisions import REJECTED, WITHDRAWN
from steadyarm.live.facade import Facade
from steadyarm.live.ids import SignedIds
from steadyarm.live.joiner import RELEASES
from steadyarm.live.results import COUNTED, OUTCOMES, Decision, Outcome, Revocation
from steadyarm.live.revocation import revoke_sources
from steadyarm.live.serving import replay_decision
from steadyarm.live.sources import ANONYMOUS, Source, format_fingerprint
from steadyarm.live.state import ExperimentState
from steadyarm.live.stored.erasure import pseudonymize_event, scan_sources
from steadyarm.live.stored.traffic import Slice, read_traffic_slices
from steadyarm.storage.archive import convert_load_errors, parse_archive
from steadyarm.storage.deadlocks import hold_lock
from steadyarm.storage.event import Event
from steadyarm.storage.history import Rewrite, Scan
from steadyarm.storage.replica import Replica, transactional
lazy from steadyarm.live.stored.export import ExportContext, export_decisions

_OUTCOME_INDICES = {outcome.value: index for index, outcome in enumerate(OUTCOMES)}
_INVALID_EVENT = "Its kind is unknown, or a field is missing or out of range."


class Experiment(Replica[ExperimentState], Facade[str]):
    """An `Agent` for any number of threads and processes, with no need to save. See `Store`.

    A decision always has its probability, and an id that cannot be guessed.
    """

    kind = "experiment"
    # The export replays the changes of arms. None of these events concerns a source.
    permanent_kinds = ("add-arm", "remove-arm", "reconfigure")

    record = transactional(Facade.record)
    add_reward = transactional(Facade.add_reward)
    replace_reward = transactional(Facade.replace_reward)
    cancel = transactional(Facade.cancel)
    probabilities = transactional(Facade.probabilities)
    summary = transactional(Facade.summary)
    get_verdict = transactional(Facade.get_verdict)
    add_arm = transactional(Facade.add_arm)
    remove_arm = transactional(Facade.remove_arm)
    reconfigure = transactional(Facade.reconfigure)
    revoke = transactional(Facade.revoke)

    @property
    @transactional
    def arms(self) -> list[str]:
        return super().arms

    @property
    @transactional
    def context_keys(self) -> dict[str, type] | None:
        return super().context_keys

    @transactional
    def choose(
        self,
        source: Source | None = None,
        among: Iterable[str] | None = None,
        with_probability: bool = True,
        sticky: bool | None = None,
        idempotency_key: Source | None = None,
        context: Context | None = None,
    ) -> Decision[str]:
        return super().choose(source, among, True, sticky, idempotency_key, context)

    def erase(
        self,
        source: Source | Iterable[Source] | None = None,
        *,
        fingerprint: str | Iterable[str] | None = None,
    ) -> Revocation:
        """Undo the decisions of one or many sources, and remove their keys from the database.

        This scans the log, and rewrites an SQLite file. Many sources take as long as one.
        """
        self.load()
        keys = self._hasher.resolve_keys(source, fingerprint)
        with self._database.connect() as connection:
            scan = scan_sources(connection, self._log, keys)
        return self._erase_keys(keys, scan)

    def export(self, path: str | os.PathLike[str]) -> int:
        """Write a row for each decision to a .parquet or .csv file, which `read_arms` reads.

        Returns:
            How many of the earliest decisions are missing, because of `retention`.
        """
        with hold_lock(self._lock):
            with self.batch():
                self._prepare(is_forced=True, scope=RELEASES)
                context = ExportContext.from_state(self._state, self._log.config["arms"]["names"])
            end, generation = self._position, self._status.generation
        return export_decisions(self._database, self._log, generation, end, context, path)

    def traffic(self) -> list[Slice]:
        """The allocation of the decisions to the arms over time, from a sample of the log."""
        return read_traffic_slices(self._database, self._log)

    @transactional
    def _erase_keys(self, keys: list[int], scan: Scan) -> Revocation:
        result, pseudonyms = self._erase_sources(None, map(format_fingerprint, keys))
        if pseudonyms:
            self._rewrite_events(Rewrite(scan, partial(pseudonymize_event, pseudonyms)))
        return result

    def _load(self) -> None:
        super()._load()
        secret = self._log.secret
        self._configure(self._state.settings, SignedIds(secret), secret, self._uncommitted.append)

    def _create_state(self) -> ExperimentState:
        with convert_load_errors(f'The experiment "{self.name}"'):
            return saving.from_config(self._log.config, None, compiled=True)

    def _to_bytes(self, state: ExperimentState) -> bytes:
        return saving.to_archive(state).to_bytes()

    def _capture_state(self, state: ExperimentState) -> Callable[[], bytes]:
        archive = saving.to_archive(state)
        copies = {key: array.copy() for key, array in archive.arrays.items()}
        return archive._replace(arrays=copies).to_bytes

    def _from_bytes(self, content: bytes) -> ExperimentState:
        archive = parse_archive(content, saving.KIND, saving.VERSION, "Its snapshot")
        with convert_load_errors("Its snapshot"):
            return saving.from_archive(archive, None, compiled=True)

    def _apply_event(self, state: ExperimentState, event: Event) -> None:
        """The log is authoritative, since another processor or release may decide differently."""
        # Class patterns take longer than applying an event, so the frequent kinds come first.
        if event.kind == "decision":
            return _apply_decision(state, event)
        number = event.decision if type(event.decision) is int else -1
        if (is_known := 0 <= number < state.count) and event.kind in ("reward", "update"):
            return _apply_reward(state, event, number)
        detail = json.loads(event.detail) if event.detail else None
        match event:
            case Event(now, "cancel" | "reject" as kind) if is_known:
                if kind == "reject" or event.outcome == Outcome.CANCELLED:
                    state.runtime.withdraw(now, number, REJECTED if kind == "reject" else WITHDRAWN)
            case Event(now, "tick"):
                scope, is_forced = divmod(event.note or 0, 2)
                state.runtime.prepare(now, bool(is_forced), scope)
            case Event(now, "visit", source=int(key)) if assignment := state.find_assignment(key):
                state.repeat_assignment(assignment, now)
            case Event(kind="supersede") if is_known:
                state.assignments.superseded.add(number)
            case Event(kind="reconfigure"):
                state.reconfigure(*detail or ())
            case Event(kind="add-arm"):
                state.add_arm(*detail or ())
            case Event(kind="remove-arm", arm=int(arm)) if 0 <= arm < len(state.arms.names):
                state.remove_arm(state.arms.names[arm])
            case Event(now, "revoke"):
                # Before schema 3, an event revoked one source.
                keys = [event.source or ANONYMOUS] if detail is None else detail
                if not all(type(key) is int and ANONYMOUS < key < 2**63 for key in keys):
                    raise ValueError("A source's key is out of range.")
                revoke_sources(state, now, keys, partly=True)
            case _:
                raise ValueError(_INVALID_EVENT)
        return None


def _apply_decision(state: ExperimentState, event: Event) -> None:
    _, _, number, arm, source, _, _, _, _, note, _ = event
    if not (
        type(number) is int
        and type(arm) is int
        and type(note) is int
        and number == state.count
        and 0 <= arm < len(state.arms.names)
        and (source is None or (type(source) is int and source >= 0))
        and (not note or not (notes := state.engine.current.policy.note_range) or note in notes)
    ):
        raise ValueError(_INVALID_EVENT)
    replay_decision(state, event, number, arm, note)


def _apply_reward(state: ExperimentState, event: Event, number: int) -> None:
    settings, outcome = state.settings, _OUTCOME_INDICES[event.outcome or ""]
    if outcome != COUNTED:
        state.runtime.skip_reward(number, outcome)
    elif (
        event.reward is None
        or not settings.reward_range[0] <= event.reward <= settings.reward_range[1]
    ):
        raise ValueError(f"reward must be within {settings.reward_range}.")
    elif event.kind == "reward":
        state.record(event.time, number, settings.rescale(event.reward))
    else:
        state.update_reward(event.time, number, settings.rescale(event.reward), event.note)
