"""Compilation on the other cores. Numba compiles on one thread of a process at a time."""

import multiprocessing
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

from steadyarm.core.compiled import Compiled, is_built_in
from steadyarm.simulation.config import SimulationConfig
from steadyarm.simulation.execution import Execution
lazy from steadyarm.jit.entry import is_cached
lazy from steadyarm.simulation.processes import ProcessPool

# Each process loads its own Numba, and repeats some of the others' work.
_MAX_PROCESSES = 4


@contextmanager
def compile_in_background(
    groups: Iterable[Sequence[SimulationConfig]], workers: int
) -> Iterator[None]:
    """While the block runs, other processes add the code for these configs to the disk cache.

    Nothing waits for them: the block compiles what it does not find, and reports any error itself.
    So list first the groups that it needs last. The configs of a group share most of their code,
    and its first one decides whether the group is compiled.
    """
    # A daemonic process cannot have children.
    is_possible = workers > 1 and not multiprocessing.current_process().daemon
    eligible = (list(filter(_is_built_in, group)) for group in (groups if is_possible else ()))
    missing = [group for group in eligible if group and _needs_compiling(group[0])]
    if not missing:
        yield
        return
    with closing(ProcessPool(min(workers - 1, len(missing), _MAX_PROCESSES))) as pool:
        for group in missing:
            pool.executor.submit(_compile_group, group)
        yield


def _needs_compiling(config: SimulationConfig) -> bool:
    Execution(config)  # This checks that the state fits in memory.
    return not is_cached(config.build_state())


def _is_built_in(config: SimulationConfig) -> bool:
    """A user's code stays in this process, since it may have side effects."""
    parts = (config.policy, *vars(config.policy).values(), config.arms, config.attack)
    classes = (type(part) for part in parts if isinstance(part, Compiled))
    return not config.is_external and all(map(is_built_in, classes))


def _compile_group(group: Sequence[SimulationConfig]) -> None:
    for config in group:
        Execution(config).create_worker()
