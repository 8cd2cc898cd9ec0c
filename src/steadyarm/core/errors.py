"""The package's exception types."""

import difflib
import reprlib
from collections.abc import Iterable
from typing import Self

_MAX_CHOICES_LISTED = 30


class SteadyarmError(Exception):
    """The base of all errors. Its message names the value, the rule and the remedy."""


class InputError(SteadyarmError, ValueError):
    """An argument, setting or file that cannot be used as given."""


class UnknownDecisionError(InputError):
    """A decision id that this agent, experiment or auction did not issue."""

    @classmethod
    def create(cls, decision_id: object) -> Self:
        shown = reprlib.Repr(maxstring=80).repr(decision_id)
        return cls(
            f"Unknown decision id {shown}. Pass the id that came with the decision to the agent, "
            "stored experiment or auction that made it. Processes do not share an in-memory agent."
        )


class CompileError(SteadyarmError):
    """A class whose methods Numba cannot compile."""


class BoundsError(SteadyarmError, IndexError):
    """An out-of-bounds index in compiled code."""


class ProtocolError(SteadyarmError):
    """A policy or attack that violates its protocol."""


def make_unknown_error(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, with the closest match."""
    known = list(choices)
    by_lower_case = {choice.lower(): choice for choice in known}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    message = f'Unknown {kind} "{name}".'
    if nearest:
        message += f' Did you mean "{by_lower_case[nearest[0]]}"?'
    if not known:
        return InputError(f"{message} There are none to choose from.")
    listed = ", ".join(known[:_MAX_CHOICES_LISTED])
    more = ", …" if len(known) > _MAX_CHOICES_LISTED else "."
    return InputError(f"{message} Choose from: {listed}{more}")
