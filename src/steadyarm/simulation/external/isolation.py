"""Independent, reproducible runs of a bandit whose factory may ignore its seed or share state."""

import gc
import pickle
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from steadyarm.core.errors import InputError
from steadyarm.core.introspection import is_installed
from steadyarm.jit.fingerprint import list_names
from steadyarm.simulation.external.adapters import find_adapter_class

# Bounds the search of a bandit that refers to a large data set.
_MAX_VISITED_OBJECTS = 20_000
_GENERATORS = (random.Random, np.random.RandomState, np.random.BitGenerator)

# The global generators serve one run at a time. Plain Python holds the GIL anyway.
_global_generators = threading.RLock()


class BanditFactory:
    """Creates the bandits of consecutive runs."""

    def __init__(self, factory: Callable[[int, int], Any], arm_count: int) -> None:
        self._factory, self._arm_count = factory, arm_count
        self._previous_bandits: dict[int, object] = {}

    @contextmanager
    def open_run(self, seed: int) -> Iterator[Any]:
        """A new bandit. In the block, every generator that it can reach depends on `seed`."""
        with _seed_global_generators(seed):
            bandit = self._factory(self._arm_count, seed)
            reachable = _list_reachable(bandit)
            bandits = {id(each): each for each in reachable if find_adapter_class(type(each))}
            if shared := bandits.keys() & self._previous_bandits.keys():
                raise InputError(
                    f"two runs share one {type(bandits[shared.pop()]).__name__} object, so one "
                    "would continue the other. Create it inside the factory."
                )
            self._previous_bandits = bandits
            _seed_generators(reachable, seed)
            yield bandit


@contextmanager
def _seed_global_generators(seed: int) -> Iterator[None]:
    legacy: Any = np.random  # A bandit may use NumPy's legacy global generator.
    with _global_generators:
        states = random.getstate(), legacy.get_state()
        random.seed(_derive_seed(seed, 0))
        legacy.seed(_derive_seed(seed, 1))
        try:
            yield
        finally:
            random.setstate(states[0])
            legacy.set_state(states[1])


def _seed_generators(objects: list[object], seed: int) -> None:
    """A generator that the factory has seeded with `seed` keeps its state."""
    generators = [
        each
        for each in objects
        if isinstance(each, _GENERATORS) and not isinstance(each, random.SystemRandom)
    ]
    for index, generator in enumerate(generators, 2):
        state = pickle.dumps(generator)
        _seed_generator(generator, seed)
        if pickle.dumps(generator) != state:
            _seed_generator(generator, _derive_seed(seed, index))


def _seed_generator(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.BitGenerator):
        generator.state = type(generator)(seed).state
    else:
        generator.seed(seed)


def _derive_seed(seed: int, index: int) -> int:
    return int(np.random.SeedSequence([seed, index + 1]).generate_state(1)[0])


def _list_reachable(root: object) -> list[object]:
    """Breadth first, through attributes and through the globals that the user's code names."""
    found, visited = [root], {id(root)}
    for value in found:
        for referent in _list_referents(value):
            if len(found) == _MAX_VISITED_OBJECTS:
                return found
            if id(referent) not in visited:
                visited.add(id(referent))
                found.append(referent)
    return found


def _list_referents(value: object) -> list[Any]:
    if isinstance(value, (ModuleType, *_GENERATORS)):
        return []
    if not isinstance(value, type | FunctionType):
        return gc.get_referents(value)
    if is_installed(value.__module__):
        return []
    if isinstance(value, type):
        return [*value.__bases__, *(member for _, member in sorted(vars(value).items()))]
    named = map(value.__globals__.get, list_names(value.__code__))
    return [*named, value.__closure__, value.__defaults__]
