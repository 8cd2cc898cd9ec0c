"""The validated options that say how an experiment's rows are interpreted."""

from dataclasses import dataclass

from steadyarm.arms.base import check_range
from steadyarm.core.checks import check_choice, check_numbers
from steadyarm.core.errors import InputError

_CHOICES = {
    "better": ("higher", "lower"),
    "totals": ("keep", "drop"),
    "repeats": ("add", "largest"),
    "unit": ("user", "visit"),
    "periods": ("adjust", "pool"),
    "date_order": ("dmy", "mdy"),
}


@dataclass
class Options:
    """As in `read_arms`. None selects the default, which may depend on the table."""

    reward_range: tuple[float, float] | None = None
    better: str | None = None
    totals: str | None = None
    repeats: str | None = None
    unit: str | None = None
    periods: str | None = None
    date_order: str | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) is not None:
                check_choice(name, value, choices)
        if (given := self.reward_range) is not None:
            if len(bounds := check_numbers("reward_range", given)) != 2:
                raise InputError(f"reward_range must be two numbers, low and high, not {given!r}.")
            self.reward_range = check_range(*bounds)
