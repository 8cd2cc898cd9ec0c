"""Whether an experiment is running, or serves one arm to all traffic."""

from typing import Literal, NamedTuple, Self, get_args

from steadyarm.core.checks import check_choice
from steadyarm.core.errors import InputError
from steadyarm.core.text import shorten_name
from steadyarm.live.arm_registry import ArmRegistry

Status = Literal["running", "paused", "concluded"]


class Lifecycle(NamedTuple):
    """`arm` is the name of the arm that gets all traffic, or None while running."""

    state: Status = "running"
    arm: str | None = None

    @classmethod
    def create(cls, arms: ArmRegistry, state: object, arm: str | None) -> Self:
        """A paused experiment serves its first active arm by default."""
        status: Status = check_choice("state", state, get_args(Status))
        if arm is None:
            if status == "concluded":
                raise InputError("The verdict has no winner yet. Name the winner to conclude now.")
            return cls(status, arms.list_active()[0] if status == "paused" else None)
        if status == "running":
            raise InputError('An arm gets all traffic only if state is "paused" or "concluded".')
        if not arms.active[arms.get_index(arm)]:
            raise InputError(f'The arm "{shorten_name(arm)}" has been removed. Name an active arm.')
        return cls(status, arm)

    @property
    def winner(self) -> str | None:
        return self.arm if self.state == "concluded" else None
