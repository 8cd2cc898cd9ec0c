"""The study registry, and the options passed to each study."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from steadyarm.policies import Policy
from steadyarm.studies.findings import Findings
lazy from steadyarm.auditing import AuditReport, audit
lazy from steadyarm.simulation import Result, simulate


@dataclass(frozen=True)
class Options:
    """The validated arguments of `run_study`. `policies` is empty if the user passed none."""

    quick: bool = False
    policies: tuple[Policy, ...] = ()
    seed: int = 0
    workers: int | None = None

    def select_size[T](self, full: T, *, quick: T) -> T:
        return quick if self.quick else full

    def simulate(self, *arguments: Any, **keywords: Any) -> Result:
        """`steadyarm.simulate`, with this `seed` and `workers`."""
        return simulate(*arguments, seed=self.seed, workers=self.workers, **keywords)

    def audit(self, *arguments: Any, **keywords: Any) -> AuditReport:
        """`steadyarm.audit`, with this `seed` and `workers`."""
        return audit(*arguments, seed=self.seed, workers=self.workers, **keywords)


type Experiment = Callable[[Options], Findings]


@dataclass(frozen=True)
class Study:
    """A registered experiment. If `takes_policy` is true, users may choose its policies."""

    name: str
    summary: str
    experiment: Experiment
    takes_policy: bool


_STUDIES: dict[str, Study] = {}


def study(name: str, *, takes_policy: bool = False) -> Callable[[Experiment], Experiment]:
    """Register an experiment. The first paragraph of its docstring is its summary."""

    def register(experiment: Experiment) -> Experiment:
        summary = (inspect.getdoc(experiment) or "").partition("\n\n")[0].replace("\n", " ")
        _STUDIES[name] = Study(name, summary, experiment, takes_policy)
        return experiment

    return register


def all_studies() -> dict[str, Study]:
    """Import every module of this package, and return the registered studies by name."""
    package = importlib.import_module("steadyarm.studies")
    for module in pkgutil.walk_packages(package.__path__, "steadyarm.studies."):
        importlib.import_module(module.name)
    return dict(sorted(_STUDIES.items()))
