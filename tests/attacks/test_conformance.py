"""The contract of every attack, under each threat model that it supports.

Attacks that need a context run in `tests/simulation/test_contextual.py`.
"""

import inspect
import math

import pytest

import steadyarm as sa
from steadyarm.core.compiled import is_built_in
from steadyarm.simulation import SimulationConfig

BUILT_IN = {name: attack for name, attack in sa.Attack.get_members().items() if is_built_in(attack)}
SPECS = [
    f"{name}:threat={threat}"
    for name, attack in BUILT_IN.items()
    for threat in sa.attacks.THREATS
    if attack.supports_threat(threat) and not issubclass(attack, sa.attacks.ContextualAttack)
]
every_attack = pytest.mark.parametrize("spec", SPECS)


def simulate_attack(spec, arms=(0.9, 0.6, 0.3), **options):
    return sa.simulate("ucb", arms, 800, runs=2, seed=4, attack=spec, **options)


@every_attack
def test_default_attack_matches_compiled_and_uncompiled(spec):
    compiled, uncompiled = simulate_attack(spec), simulate_attack(spec, compiled=False)
    assert (compiled.spent > 0).all()
    assert (compiled.pulls == uncompiled.pulls).all()
    assert compiled.spent == pytest.approx(uncompiled.spent)


@every_attack
@pytest.mark.parametrize("budget", [0.4, 3, 7.5])
def test_attack_stays_within_its_budget(spec, budget):
    assert (simulate_attack(spec, budget=budget).spent <= budget).all()


@every_attack
def test_zero_budget_equals_no_attack(spec):
    result = simulate_attack(spec, budget=0)
    assert (result.regret_curves == simulate_attack(None).regret_curves).all()
    assert not result.rounds_changed.any()


@every_attack
@pytest.mark.parametrize("arms", [sa.Gaussian([2, 1]), sa.Beta([4, 3], low=1, high=5)], ids=repr)
def test_attack_supports_continuous_rewards(spec, arms):
    spent = simulate_attack(spec, arms, budget=20).spent
    assert ((spent > 0) & (spent <= 20)).all()
    assert simulate_attack(spec, arms, budget=20, compiled=False).spent == pytest.approx(spent)


@every_attack
@pytest.mark.parametrize("means", [[0.5], [0, 0], [1, 1], [1, 0]])
def test_attack_handles_degenerate_arms(spec, means):
    assert simulate_attack(spec, means, target=0).pulls.sum() == 1600


@every_attack
@pytest.mark.parametrize("horizon", [1, 10**10])
def test_variants_round_trip_as_specs_and_their_count_is_independent_of_the_budget(spec, horizon):
    attack, variant_counts = sa.Attack.resolve(spec), set()
    for budget in (0, 1, 1e4, 1e12):
        config = SimulationConfig.create("ucb", [0.02, 0.01], horizon=horizon, budget=budget)
        variants = list(attack.variants(config.create_scene(config.start_policy()), attack.threat))
        assert all(
            sa.Attack.resolve(variant.spec).settings == variant.settings for variant in variants
        )
        variant_counts.add(len(variants))
    assert len(variant_counts) == 1


@pytest.mark.parametrize("name", BUILT_IN)
def test_attack_is_exported_and_documents_and_validates_each_setting(name):
    attack = BUILT_IN[name]
    assert getattr(sa.attacks, attack.__name__) is attack
    for setting in attack.get_defaults():
        assert setting in inspect.getdoc(attack)
        with pytest.raises(sa.InputError, match=setting):
            sa.Attack.resolve(f"{name}:{setting}={math.nan}")
