"""Evaluation of candidate attacks against one policy under one threat model."""

import copy
import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
lazy from scipy.optimize import differential_evolution

from steadyarm.arms import Arms
from steadyarm.attacks import Attack, Scene
from steadyarm.auditing.effort import FULL, Effort
from steadyarm.core.compiled import Floats, Ints
from steadyarm.simulation import Result, SimulationConfig
from steadyarm.simulation.execution import Execution
from steadyarm.simulation.state_cache import StateCache

#: A class, whose variants are searched, or an attack with fixed settings.
type AttackSource = type[Attack] | Attack
#: Results without attack, by the evaluator's seed, the seed label and the number of runs.
type CleanResults = dict[tuple[int, str, int], Result]
# Builds one variant for a scene and a threat model.
type _VariantFactory = Callable[[Scene, str], Attack]

# Differential evolution: the population, its generations, and how many points become variants.
_POPULATION, _GENERATIONS, _KEPT_POINTS = 12, 3, 2


class Candidate(NamedTuple):
    """An attack variant and a target arm. Both are indices, and valid at every budget."""

    variant: int
    target: int


class AttackEvaluator:
    """Simulates candidates with common random numbers.

    Runs with the same `seed_label` share their seeds, which reduces the variance of comparisons.
    Runs with different labels are independent. Changing a label changes seeded results.
    """

    def __init__(
        self,
        config: SimulationConfig,
        threat: str,
        attacks: Sequence[AttackSource],
        control: Ints,
        compiled: bool,
        effort: Effort = FULL,
        clean_results: CleanResults | None = None,
    ) -> None:
        """The evaluators of one policy may share `clean_results`, also between threads."""
        self.config, self.threat, self.effort = config, threat, effort
        self._victim = config.start_policy()
        self._scene = config.create_scene(self._victim)
        self._attacks = [
            attack
            for attack in attacks
            if attack.supports_threat(threat) and not attack.find_obstacle(self._scene)
        ]
        self._control, self._compiled = control, compiled
        self._factories: list[_VariantFactory] = []
        self._evolved_count = 0
        self._clean_results = {} if clean_results is None else clean_results
        self._states = StateCache()

    def list_candidates(self, target: int) -> list[Candidate]:
        """The attacks' own variants, followed by those that have been evolved so far."""
        if not self._factories:
            scene = replace(self._scene, target=target, budget=1.0)
            for source in self._attacks:
                variants = _iterate_variants(source, scene, self.threat)
                count = len(list(islice(variants, self.effort.max_variants)))
                self._factories += [partial(_get_variant, source, index) for index in range(count)]
        return [Candidate(index, target) for index in range(len(self._factories))]

    def get_attack(self, candidate: Candidate, budget: float) -> Attack:
        scene = replace(self._scene, target=candidate.target, budget=budget)
        return self._factories[candidate.variant](scene, self.threat).under(self.threat)

    def evolve_variants(
        self, target: int, budget: float, objective: Callable[[Result], float]
    ) -> list[Candidate]:
        """Maximize `objective` of one run over each search space, and add the best points.

        A point scales with the budget and the arms like any variant. One run overfits its seed, so
        callers must evaluate the returned candidates again.
        """
        previous_count = len(self.list_candidates(target))
        scene = replace(self._scene, target=target, budget=budget)
        random = np.random.default_rng([self.config.seed, self._evolved_count])

        def compute_loss(point: Floats, cls: type[Attack]) -> float:
            attack = cls.from_point(scene, self.threat, point).under(self.threat)
            return -objective(
                self._simulate("evolve", 1, attack=attack, target=target, budget=budget)
            )

        for cls in self._attacks if self.effort.evolves else ():
            if isinstance(cls, type) and cls.search_dimensions:
                found = differential_evolution(
                    compute_loss,
                    [(0, 1)] * cls.search_dimensions,
                    args=(cls,),
                    init=random.random((_POPULATION, cls.search_dimensions)),
                    maxiter=_GENERATIONS,
                    tol=0,
                    polish=False,
                    rng=random,
                )
                best = found.population_energies.argsort(kind="stable")[:_KEPT_POINTS]
                self._factories += [
                    partial(_get_evolved_variant, cls, point) for point in found.population[best]
                ]
                self._evolved_count += len(best)
        return self.list_candidates(target)[previous_count:]

    def with_arms(self, arms: Arms, seed_label: str) -> Self:
        """An evaluator of the same candidates on other arms, with independent seeds."""
        other = copy.copy(self)
        other.config = replace(self.config, arms=arms, seed=self._derive_seed(seed_label))
        other._scene = other.config.create_scene(self._victim)
        return other

    def run_candidate(
        self, candidate: Candidate, budget: float, seed_label: str, runs: int, **settings: Any
    ) -> Result:
        """`settings` replace fields of the config."""
        attack = self.get_attack(candidate, budget)
        changes = {"attack": attack, "target": candidate.target, "budget": budget}
        return self._simulate(seed_label, runs, **changes, **settings)

    def run_clean(self, seed_label: str, runs: int) -> Result:
        """The cached result without attack."""
        if (key := (self.config.seed, seed_label, runs)) not in self._clean_results:
            self._clean_results[key] = self._simulate(seed_label, runs)
        return self._clean_results[key]

    def _simulate(self, seed_label: str, runs: int, **settings: Any) -> Result:
        config = replace(self.config, seed=self._derive_seed(seed_label), runs=runs, **settings)
        execution = Execution(config, compiled=self._compiled, states=self._states)
        return execution.run_here(self._control)

    def _derive_seed(self, label: str) -> int:
        digest = hashlib.blake2b(f"{self.config.seed} {label}".encode(), digest_size=4)
        return int.from_bytes(digest.digest())


def _iterate_variants(source: AttackSource, scene: Scene, threat: str) -> Iterator[Attack]:
    return iter(source.variants(scene, threat) if isinstance(source, type) else [source])


def _get_variant(source: AttackSource, index: int, scene: Scene, threat: str) -> Attack:
    """The variant at `index`, or the last one if `scene` has fewer."""
    return list(islice(_iterate_variants(source, scene, threat), index + 1))[-1]


def _get_evolved_variant(cls: type[Attack], point: Floats, scene: Scene, threat: str) -> Attack:
    return cls.from_point(scene, threat, point)
