"""A database of experiments, by name."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from typing import Any, Self, Unpack, cast

import sqlalchemy as sql

from steadyarm.core import defaults
from steadyarm.core.errors import InputError
from steadyarm.core.text import shorten_name
from steadyarm.live import saving
from steadyarm.live.settings import Options, Settings
from steadyarm.live.stored.experiment import Experiment
from steadyarm.policies import Policy
from steadyarm.storage.backends import create_database
from steadyarm.storage.errors import NameTakenError, UnknownNameError
from steadyarm.storage.logs import check_retention, create_log, delete_log, read_log
from steadyarm.storage.migrations import replace_old_defaults
from steadyarm.storage.replica import Replica
from steadyarm.storage.schema import logs

MAX_NAME_LENGTH = 100


class Store:
    """Opens a database, and creates or upgrades its tables if necessary.

    Args:
        url: the path of an SQLite file, `sqlite:///PATH` or `postgresql://USER@HOST/NAME`.
        clock: returns the time in seconds.
    """

    def __init__(
        self, url: str | os.PathLike[str], *, clock: Callable[[], float] = time.time
    ) -> None:
        self.database, self._clock = create_database(url), clock
        self._replicas: dict[tuple[str, str], Replica[Any]] = {}
        self._lock = threading.Lock()
        try:
            self.database.upgrade()
        except BaseException:
            self.close()
            raise

    def create(
        self,
        name: str,
        policy: Policy | str = defaults.POLICY,
        arms: Iterable[str] = (),
        *,
        floor: float | Mapping[str, float] = 0.0,
        seed: int | None = None,
        retention: float | None = None,
        exist_ok: bool = False,
        **options: Unpack[Options],
    ) -> Experiment:
        """A new experiment, with the arguments of `Agent`.

        Args:
            retention: events are deleted after this many seconds. See `Experiment.set_retention`.
            exist_ok: open an experiment that was created with the same arguments instead.
        """
        _check_name(name)
        # Every process builds the policy from its spec, so validate the spec and not the object.
        spec = Policy.resolve(policy).spec
        config = saving.to_config(
            saving.create_state(spec, arms, floor, seed, options, compiled=True)
        )
        # The column can change later, so the config keeps the initial value for `exist_ok`.
        config["retention"] = retention = check_retention(retention)
        try:
            return self.add(Experiment, name, config, retention)
        except NameTakenError:
            if not exist_ok:
                raise
        stored = read_log(self.database, Experiment.kind, name).config
        config = replace_old_defaults(config) if stored.get("has_old_defaults") else config
        # A setting that an earlier release did not have is at its default.
        stored["settings"] = asdict(Settings()) | stored["settings"]
        stored = json.loads(json.dumps(stored))
        for key, value in json.loads(json.dumps(config)).items():
            if value != stored.get(key) and (key != "seed" or seed is not None):
                raise NameTakenError(f'"{name}" exists with other settings. Choose a new name.')
        return self.open(name)

    def open(self, name: str) -> Experiment:
        return self.find(Experiment, name)

    def names(self, kind: str = Experiment.kind) -> list[str]:
        cached_keys = list(self._replicas)
        with self.database.connect() as connection:
            names = set(connection.scalars(sql.select(logs.c.name).filter_by(kind=kind)))
        # Free the state of the logs that other processes have deleted.
        for key in cached_keys:
            if key[0] == kind and key[1] not in names:
                self._replicas.pop(key, None)
        return sorted(names)

    def delete(self, name: str, kind: str = Experiment.kind) -> None:
        """Delete an experiment, or with `kind="auction"` an auction, with all of its events.

        Its handles in every process then raise `UnknownNameError`, even if the name is reused.
        """
        _check_name(name, UnknownNameError)
        delete_log(self.database, kind, name)
        self._replicas.pop((kind, name), None)

    def add[R: Replica[Any]](
        self, cls: type[R], name: str, config: dict[str, Any], retention: float | None = None
    ) -> R:
        """Create a log of any kind."""
        _check_name(name)
        create_log(self.database, cls.kind, name, config, retention, self._clock())
        return self.find(cls, name)

    def find[R: Replica[Any]](self, cls: type[R], name: str, *, trust_cache: bool = False) -> R:
        """This store's single replica of a log of any kind.

        Args:
            trust_cache: skip the query if there is a replica. Its log may have been deleted.
        """
        key = (cls.kind, name)
        if trust_cache and (replica := self._replicas.get(key)):
            return cast(R, replica)
        _check_name(name, UnknownNameError)
        try:
            log = read_log(self.database, *key)
        except UnknownNameError:
            self._replicas.pop(key, None)
            raise
        with self._lock:
            if not (replica := self._replicas.get(key)) or replica._log.secret != log.secret:
                replica = self._replicas[key] = cls(self.database, log, self._clock)
        return cast(R, replica)

    def close(self) -> None:
        for replica in list(self._replicas.values()):
            if replica.commit_counts:
                replica._write_closing_snapshot()
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _check_name(name: object, error_type: type[InputError] = InputError) -> None:
    """A name must be one segment of a URL's path."""
    is_valid_string = isinstance(name, str) and name.isprintable() and len(name) <= MAX_NAME_LENGTH
    if not is_valid_string or "/" in str(name) or not str(name).strip(". "):
        raise error_type(
            f"name must be 1 to {MAX_NAME_LENGTH} printable characters without a slash, "
            f"not {shorten_name(repr(name))}."
        )
