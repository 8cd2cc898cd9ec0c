"""One interface for the bandits of other libraries, which are recognized by their methods."""

import inspect
from abc import ABC, abstractmethod
from annotationlib import Format
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from steadyarm.core.compiled import Floats
from steadyarm.core.errors import InputError

type Context = Floats | None
#: An arm, its reward, and the context in which it was chosen.
type Observation = tuple[int, float, Context]


class Adapter(ABC):
    """`feature_names` is None if the arms have no context. A context starts with the intercept."""

    required_methods: ClassVar[tuple[str, ...]]
    uses_context: bool

    def __init__(self, bandit: Any, arm_count: int, feature_names: list[str] | None) -> None:
        self.bandit, self.arms, self.feature_names = bandit, list(range(arm_count)), feature_names

    @abstractmethod
    def select_arm(self, context: Context) -> Any: ...

    @abstractmethod
    def update(self, observations: list[Observation]) -> None: ...


class _RiverAdapter(Adapter):
    required_methods = ("pull", "update")

    def __init__(self, bandit: Any, arm_count: int, feature_names: list[str] | None) -> None:
        super().__init__(bandit, arm_count, feature_names)
        self.uses_context = "context" in _get_parameters(bandit.pull)

    def select_arm(self, context: Context) -> Any:
        if context is None:
            return self.bandit.pull(self.arms)
        return self.bandit.pull(self.arms, context=self._name_features(context))

    def update(self, observations: list[Observation]) -> None:
        for arm, reward, context in observations:
            if context is None:
                self.bandit.update(arm, reward)
            else:
                self.bandit.update(arm, self._name_features(context), reward)

    def _name_features(self, context: Floats) -> dict[str, float]:
        return dict(zip(self.feature_names or (), context.tolist(), strict=True))


class _MabwiserAdapter(Adapter):
    """MABWiser cannot predict before it is fitted, and its UCB1 never tries an arm without data.

    Unless the factory has fitted it, the arms are played in turn until each has a reward.
    """

    required_methods = ("predict", "partial_fit")

    def __init__(self, bandit: Any, arm_count: int, feature_names: list[str] | None) -> None:
        super().__init__(bandit, arm_count, feature_names)
        self.labels = list(getattr(bandit, "arms", self.arms))
        if len(self.labels) != arm_count:
            raise InputError(
                f"its bandit has {len(self.labels)} arms, but arm_count is {arm_count}. Create it "
                "with list(range(arm_count))."
            )
        self.indices = {label: index for index, label in enumerate(self.labels)}
        self.uses_context = getattr(bandit, "is_contextual", False)
        self.is_fitted = getattr(bandit, "_is_initial_fit", False)
        # A bandit that the factory has fitted expects the features alone.
        self.first_feature = int(self.is_fitted)
        self.pending: list[Observation] = []
        self.warm_up_count = 0

    def select_arm(self, context: Context) -> Any:
        if not self.is_fitted:
            self.warm_up_count += 1
            return (self.warm_up_count - 1) % len(self.arms)
        features = [] if context is None else [context[None, self.first_feature :]]
        return self.indices.get(self.bandit.predict(*features))

    def update(self, observations: list[Observation]) -> None:
        self.pending += observations
        # Rewards arrive in order, so the first `arm_count` cover every arm.
        if self.is_fitted or len(self.pending) >= len(self.arms):
            arms, rewards, contexts = zip(*self.pending, strict=True)
            features = [np.array(contexts)[:, self.first_feature :]] if self.uses_context else []
            self.bandit.partial_fit([self.labels[arm] for arm in arms], list(rewards), *features)
            self.pending, self.is_fitted = [], True


class _PlainAdapter(Adapter):
    required_methods = ("select_arm", "update")

    def __init__(self, bandit: Any, arm_count: int, feature_names: list[str] | None) -> None:
        super().__init__(bandit, arm_count, feature_names)
        first = next(iter(_get_parameters(bandit.select_arm).values()), None)
        self.uses_context, self.context_index = False, 2
        if first is None or first.kind not in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD):
            return
        is_offered = feature_names is not None and first.name == "context"
        self.uses_context = first.default is first.empty or is_offered
        if first.name in (names := list(_get_parameters(bandit.update))):
            self.context_index = names.index(first.name)

    def select_arm(self, context: Context) -> Any:
        return self.bandit.select_arm() if context is None else self.bandit.select_arm(context[1:])

    def update(self, observations: list[Observation]) -> None:
        for arm, reward, context in observations:
            arguments: list[Any] = [arm, reward]
            if context is not None:
                arguments.insert(self.context_index, context[1:])
            self.bandit.update(*arguments)


def find_adapter_class(bandit: object) -> type[Adapter] | None:
    # A wrapper that adds `select_arm` to a library's class is used through that method.
    for cls in (_PlainAdapter, _RiverAdapter, _MabwiserAdapter):
        if all(callable(getattr(bandit, name, None)) for name in cls.required_methods):
            return cls
    return None


def create_adapter(bandit: object, arm_count: int, feature_names: list[str] | None) -> Adapter:
    cls = None if isinstance(bandit, type) else find_adapter_class(bandit)
    if cls is None:
        raise InputError(
            f"its factory returned an object of type {type(bandit).__name__}. It must return a "
            "river bandit (pull, update), a MABWiser bandit (predict, partial_fit), or an object "
            "with select_arm() and update(arm, reward)."
        )
    adapter = cls(bandit, arm_count, feature_names)
    if adapter.uses_context and feature_names is None:
        raise InputError(
            f"{type(bandit).__name__} requires a context, and these arms have none. Use contextual "
            "arms, or a bandit that chooses without a context."
        )
    return adapter


def _get_parameters(method: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(method, annotation_format=Format.FORWARDREF).parameters)
    except ValueError:  # A method of an extension type may have no signature.
        return {}
