"""The contract of every contextual policy, and each one's defining rule."""

import numpy as np
import pytest

import steadyarm as sa
from steadyarm.core.compiled import is_built_in
from steadyarm.jit.state import get_fields, set_fields
from steadyarm.policies.contextual.ridge import RidgeModels
from steadyarm.policies.contextual.slopes import SlopeModels

BUILT_IN = [name for name, cls in sa.ContextualPolicy.get_members().items() if is_built_in(cls)]


def start_policy(spec, feature_count=3, arm_count=3):
    return sa.Policy.resolve(spec).started(sa.Game(arm_count, features=feature_count))


def run_rounds(policy, round_count, seed=1):
    """Arm 0 is best if the first number is positive, and else arm 1. Return each round's data."""
    stream, random, rounds = sa.Stream(seed), np.random.default_rng(seed), []
    for _ in range(round_count):
        policy.context[1:3] = random.normal(size=2)
        arm, context = int(policy.choose(stream)), policy.context.copy()
        is_best = arm == (context[1] < 0)
        reward = float(random.random() < (0.8 if is_best else 0.2))
        policy.learn(arm, reward, sa.Receipt(policy.chance, policy.note))
        rounds.append((context, arm, reward, is_best))
    return tuple(map(np.array, zip(*rounds, strict=True)))


def get_probabilities(policy):
    probabilities = np.zeros(policy.arm_count)
    assert policy.next_chances(probabilities)
    return probabilities


@pytest.mark.parametrize("spec", BUILT_IN)
def test_policy_learns_by_context_and_reports_its_probabilities(spec):
    *_, is_best = run_rounds(policy := start_policy(spec), 500)
    assert is_best[300:].mean() > 0.8
    policy.context[1:], stream = (0.05, 1.0), sa.Stream(2)
    expected = get_probabilities(policy)
    shares = np.bincount([policy.choose(stream) for _ in range(500)], minlength=3) / 500
    assert (abs(shares - expected) <= 4 * np.sqrt(expected * (1 - expected) / 500) + 0.002).all()


@pytest.mark.parametrize("name", BUILT_IN)
def test_extending_the_arrays_equals_starting_with_unused_features(name):
    spec = name if name == "steady-linear" else f"{name}:regularization=2"
    narrow, wide, extended = (start_policy(spec, count) for count in (3, 6, 6))
    for policy in (narrow, wide):
        run_rounds(policy, 20)
    set_fields(extended, get_fields(narrow))
    for policy in (wide, extended):
        policy.context[4] = 1.0
        run_rounds(policy, 60, seed=2)
    assert get_probabilities(extended) == pytest.approx(get_probabilities(wide), abs=0.01)


def solve_ridge(contexts, rewards, regularization):
    inverse = np.linalg.inv(regularization * np.eye(contexts.shape[1]) + contexts.T @ contexts)
    return inverse @ contexts.T @ rewards, inverse


@pytest.mark.parametrize("density", [1.0, 0.1])
def test_ridge_models_match_linear_algebra(density):
    random, models = np.random.default_rng(1), RidgeModels(1, 30, 2.0)
    contexts = random.normal(size=(80, 30)) * (random.random((80, 30)) < density)
    for context, reward in zip(contexts, rewards := random.random(80), strict=True):
        models.add_sample(0, context, 1.0, reward)
    coefficients, inverse = solve_ridge(contexts, rewards, 2.0)
    for context in contexts:
        models.set_query(context)
        assert models.predict_mean(0, context) == pytest.approx(coefficients @ context)
        assert models.compute_leverage(0) == pytest.approx(context @ inverse @ context)


def test_the_bound_exceeds_the_leverage_after_additions_and_removals():
    random, models, samples = np.random.default_rng(1), RidgeModels(1, 6, 0.5), []
    for step in range(300):
        if step % 100 < 55:
            samples.append(random.normal(size=6))
            models.add_sample(0, samples[-1], 1.0, 0.0)
        else:
            models.add_sample(0, samples.pop(), -1.0, 0.0)
        models.set_query(query := random.normal(size=6))
        assert models.compute_leverage(0) <= models.bound_leverage(0)
        assert step != 250 or models.bound_leverage(0) < 0.1 * query @ query


def test_lin_ucb_and_square_cb_follow_their_formulas():
    for spec in ("lin-ucb", "square-cb"):
        contexts, arms, rewards, _ = run_rounds(policy := start_policy(spec), 100)
        models = [solve_ridge(contexts[arms == arm], rewards[arms == arm], 3) for arm in range(3)]
        for policy.context[:] in contexts:
            x = policy.context
            means, leverages = np.array([(each @ x, x @ inverse @ x) for each, inverse in models]).T
            expected = np.eye(3)[(means + np.sqrt(leverages)).argmax()]
            if spec == "square-cb":
                expected = 1 / (3 + 10 * np.sqrt(100) * (means.max() - means))
                expected[means.argmax()] += 1 - expected.sum()
            assert get_probabilities(policy) == pytest.approx(expected)


def test_cw_oful_weights_a_reward_by_the_cap_over_the_width():
    policy = start_policy("cw-oful:cap=0.5,regularization=1", arm_count=1)
    policy.context[1:] = 2.0, 2.0
    policy.learn(policy.choose(sa.Stream()), 1.0, sa.Receipt(policy.chance, policy.note))
    assert policy.counts[0] == pytest.approx(0.5 / 3, abs=1e-3)


@pytest.mark.parametrize("noise", [0.3, 0.01])
@pytest.mark.parametrize("effect", [0.0, 0.3])
def test_slopes_vanish_unless_the_rewards_support_them(effect, noise):
    random, models = np.random.default_rng(1), SlopeModels(2, 5)
    contexts = np.c_[np.ones(3000), random.normal(1.0, 1.0, (3000, 4))]
    rewards = 0.5 + noise * (effect * contexts[:, 1] + random.normal(size=3000))
    # The second arm has too few samples to tell by itself.
    for index, (context, reward) in enumerate(zip(contexts, rewards, strict=True)):
        models.add_sample(int(index < 30), context, 1.0, reward, 1.0)
    models.fit(np.array([2970.0, 30.0]), 0.25)
    slopes = models.coefficients[:, 1:] / noise
    assert slopes[0] == pytest.approx([effect, 0, 0, 0], abs=4 / np.sqrt(2970))
    assert effect > 0 or abs(slopes[1]).max() < 0.1 / np.sqrt(30)
