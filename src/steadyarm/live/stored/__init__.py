"""Experiments in a database, which any number of processes can share."""

from steadyarm.core.extras import require_extra
from steadyarm.storage.errors import NameTakenError, StorageError, UnknownNameError
lazy from steadyarm.live.stored.experiment import Experiment
lazy from steadyarm.live.stored.store import Store

require_extra("serve", "A stored experiment", "sqlalchemy")

__all__ = ["Experiment", "NameTakenError", "StorageError", "Store", "UnknownNameError"]
