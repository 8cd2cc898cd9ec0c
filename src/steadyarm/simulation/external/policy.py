import copy
import itertools
import re
from collections.abc import Callable, Iterable
from typing import Any, Self

from steadyarm.core.errors import InputError
from steadyarm.core.random import Stream
from steadyarm.core.specs import Configurable
from steadyarm.policies import Game, Policy, Receipt

_VALID_NAME = re.compile(r"\w[\w.-]*")


class ExternalPolicy(Policy):
    """A bandit from another library, or your own, for `simulate`, `audit` and `sweep`.

    >>> class Stubborn:
    ...     def select_arm(self): return 1
    ...     def update(self, arm, reward): pass
    >>> ExternalPolicy(lambda arm_count, seed: Stubborn(), name="stubborn").spec
    'stubborn'

    Args:
        factory: called once per run as `factory(arm_count, seed)`. It returns a new river or
            MABWiser bandit, or any object with `select_arm()` and `update(arm, reward)`.
        name: its name in reports and specs. The default is the factory's name or, in a plugin,
            that of the variable which holds the policy.
    """

    def __init__(self, factory: Callable[[int, int], Any], name: str | None = None) -> None:
        if not callable(factory):
            raise InputError(
                f"factory must be a function of (arm_count, seed) that returns a new bandit, got "
                f"an object of type {type(factory).__name__}. Each run needs its own bandit."
            )
        if name is not None and not (isinstance(name, str) and _VALID_NAME.fullmatch(name)):
            raise InputError(f"name must consist of letters, digits, _, . and -, got {name!r}.")
        self.factory, self._is_named = factory, name is not None
        self._register(name or _derive_unused_name(factory))

    @property
    def settings(self) -> dict[str, Any]:
        return {}

    def set_default_name(self, name: str) -> None:
        """Rename the policy, unless it was given a name."""
        if not self._is_named:
            self._members.pop(self.name, None)
            self._register(name)
            self._is_named = True

    def started(self, game: Game) -> Self:
        raise InputError(
            f"{self.name} is an ExternalPolicy, which can be simulated and audited but cannot run "
            "behind a live agent or its source defence. Subclass Policy for that."
        )

    def choose(self, random: Stream) -> int:
        raise TypeError("An ExternalPolicy chooses through the bandit that its factory returns.")

    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        raise TypeError("An ExternalPolicy learns through the bandit that its factory returns.")

    def _register(self, name: str) -> None:
        """Specs name classes, so the registry gets one that resolves to this object."""
        members = {
            "name": name,
            "factory": staticmethod(self.factory),
            "from_settings": staticmethod(self._resolve_settings),
            "__init__": Configurable.__init__,
            "__doc__": "An external policy.",
            "__module__": "__main__",
        }
        entry: Any = type("ExternalPolicy", (ExternalPolicy,), members)
        vars(self)["name"] = entry.name

    def _resolve_settings(self, settings: dict[str, Any]) -> Self:
        if settings:
            raise InputError(f"{self.name} has no settings, got {settings}. Edit its factory.")
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # The factory may hold resources that cannot be copied.
        return copy.copy(self)

    def __repr__(self) -> str:
        return f"ExternalPolicy({self.factory!r}, name={self.name!r})"


# A spec cannot supply a factory.
del Policy._members[ExternalPolicy.name]


def check_distinct_names(policies: Iterable[Policy]) -> None:
    """Results identify a policy by its name, so two factories may not share one."""
    factories: dict[str, object] = {}
    for policy in policies:
        factory = policy.factory if isinstance(policy, ExternalPolicy) else None
        if factories.setdefault(policy.spec, factory) is not factory:
            raise InputError(f'Two different policies are both named "{policy.spec}". Rename one.')


def describe_identical_runs(name: str) -> str:
    return (
        f"All runs of {name} gave the same counts of pulls, so its interval has no width. If the "
        "policy is random, make its factory pass the seed to its generator."
    )


def _derive_unused_name(factory: object) -> str:
    stem = getattr(factory, "__name__", "")
    stem = stem if _VALID_NAME.fullmatch(stem) else "external"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    taken = {
        name
        for name, cls in Policy._members.items()
        if getattr(cls, "factory", None) is not factory
    }
    return next(name for name in names if name not in taken)
