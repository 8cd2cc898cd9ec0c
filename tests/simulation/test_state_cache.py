"""Reused state and background compilation, which must change no number."""

import time
from dataclasses import replace

import pytest

import steadyarm as sa
from steadyarm.core.compiled import is_built_in
from steadyarm.core.interrupts import create_control_block
from steadyarm.jit import entry
from steadyarm.jit.entry import is_cached
from steadyarm.simulation import SimulationConfig, precompilation
from steadyarm.simulation.execution import Execution
from steadyarm.simulation.state_cache import StateCache

BERNOULLI = [sa.Bernoulli([0.6, 0.5, 0.3]), sa.Bernoulli([0.3, 0.2, 0.1])]
LOGISTIC = [sa.Logistic([0.4, 0.3, 0.2], [[weight], [-1.0], [0.0]]) for weight in (1.0, 2.0)]
ATTACKS = [name for name, attack in sa.Attack.get_members().items() if is_built_in(attack)]


@pytest.mark.parametrize(
    ("policy", "instances", "attacks", "runs"),
    [
        ("thompson", BERNOULLI, ATTACKS, 2),
        ("tsallis-inf", BERNOULLI, ["fake-clicks", "jun", "shadow"], 16),
        ("lin-ucb", LOGISTIC, ["contextual-ace", "dilation"], 2),
    ],
)
def test_reused_state_gives_the_numbers_of_fresh_state(policy, instances, attacks, runs):
    states, control = StateCache(), create_control_block()
    base = SimulationConfig.create(policy, instances[0], horizon=300, runs=runs, seed=0)
    scene = replace(base.create_scene(base.start_policy()), budget=20.0)
    for cls in map(sa.Attack.get_members().get, attacks):
        variants = [] if cls.find_obstacle(scene) else list(cls.variants(scene, cls.own_threat))
        for index, attack in enumerate(3 * variants):
            changes = {"seed": index, "budget": 5.0 + index, "target": 1 + index // 2 % 2}
            config = replace(base, attack=attack, arms=instances[index % 2], **changes)
            reused = Execution(config, states=states).run_here(control)
            assert reused.frame().equals(Execution(config).run_here(control).frame())
            assert states.load_state(config, 1) is states.load_state(config, 1)


def test_background_process_fills_the_disk_cache_only_if_code_is_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("STEADYARM_CACHE", str(tmp_path))
    monkeypatch.setattr(entry, "_entries", {})
    config = SimulationConfig.create("uniform", [0.6, 0.5], horizon=10)
    assert not is_cached(config.build_state())
    with precompilation.compile_in_background([[config]], workers=2):
        deadline = time.monotonic() + 120
        while not is_cached(config.build_state()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
    assert not entry._entries
    monkeypatch.setattr(precompilation, "ProcessPool", lambda size: pytest.fail("Started a pool."))
    with precompilation.compile_in_background([[config]], workers=2):
        pass
