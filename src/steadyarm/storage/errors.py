"""The errors of databases and their logs."""

from steadyarm.core.errors import InputError, SteadyarmError


class StorageError(SteadyarmError):
    """The database failed. The call may or may not have been stored, so retry it."""


class UnreadableLogError(StorageError):
    """One log is corrupt, or needs a class that is not loaded. A retry fails in the same way."""


class NameTakenError(InputError):
    """An experiment or auction with this name exists."""


class UnknownNameError(InputError):
    """No experiment or auction has this name, or it has been deleted."""
