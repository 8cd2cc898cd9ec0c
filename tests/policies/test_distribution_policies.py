"""Policies with an explicit distribution, compared with their papers' updates in every round."""

import math

import numpy as np
import pytest
from checks import assert_frequencies
from hypothesis import given
from hypothesis import strategies as st
from policies.driver import PolicyDriver, make_reward_table
from scipy.optimize import brentq
from scipy.special import softmax

import steadyarm as sa
from steadyarm.policies.components.exponential import approximate_exp, approximate_expm1

K, T = 3, 600

# Each reference is a generator: it yields probabilities, and is sent the arm and its reward.


def run_exp3(gamma):
    gains = np.zeros(K)
    while True:
        probabilities = (1 - gamma) * softmax(gamma / K * gains) + gamma / K
        arm, reward = yield probabilities
        gains[arm] += reward / probabilities[arm]


def run_exp3p():
    beta = math.sqrt(math.log(K) / (K * T))
    eta, gamma, gains = 0.95 * beta, 1.05 * math.sqrt(K * math.log(K) / T), np.zeros(K)
    while True:
        probabilities = (1 - gamma) * softmax(eta * gains) + gamma / K
        arm, reward = yield probabilities
        gains += (reward * np.eye(K)[arm] + beta) / probabilities


def solve_tsallis_probabilities(losses, eta):
    def compute_weights(x):
        return 4 / (eta * (losses - x)) ** 2

    return compute_weights(
        brentq(lambda x: compute_weights(x).sum() - 1, -1e6, losses.min() - 1 / eta)
    )


def run_tsallis(reduced_variance):
    losses = np.zeros(K)
    for t in range(1, T + 2):
        eta = (4 if reduced_variance else 2) / math.sqrt(t)
        probabilities = solve_tsallis_probabilities(losses, eta)
        arm, reward = yield probabilities
        baseline = np.where(probabilities >= eta**2, 0.5 * reduced_variance, 0.0)
        losses += baseline
        losses[arm] += (1 - reward - baseline[arm]) / probabilities[arm]


def run_samba(alpha):
    probabilities = np.full(K, 1 / K)
    arm, reward = yield probabilities
    # All are tied at first, and the chosen arm counts as the leader.
    leader = arm
    while True:
        indicator = np.eye(K)[arm]
        probabilities = probabilities + alpha * probabilities**2 * reward * (
            indicator / probabilities - indicator[leader] / probabilities[leader]
        )
        probabilities[leader] += 1 - probabilities.sum()
        leader = probabilities.argmax()
        arm, reward = yield probabilities


def take_log_barrier_step(weights, rates, losses):
    def shift_weights(shift):
        return 1 / (1 / weights + rates * (losses - shift))

    pole = (1 / (weights * rates) + losses).min()
    return shift_weights(brentq(lambda shift: shift_weights(shift).sum() - 1, -1e-6, pole - 1e-9))


def run_corral(arms, horizon):
    weights = probabilities = np.full(arms, 1 / arms)
    rates, floors = np.full(arms, math.sqrt(arms / horizon)), weights / 2
    while True:
        arm, reward = yield probabilities
        weights = take_log_barrier_step(
            weights, rates, np.eye(arms)[arm] * (1 - reward) / probabilities[arm]
        )
        probabilities = (1 - 1 / horizon) * weights + 1 / (horizon * arms)
        is_below_floor = probabilities < floors
        floors = np.where(is_below_floor, probabilities / 2, floors)
        rates = np.where(is_below_floor, rates * math.exp(1 / math.log(horizon)), rates)


def run_barbar(scale):
    gaps, base_pulls = np.ones(K), scale * 1024 * math.log(8 * K * math.log2(T) * T)
    for epoch in range(1, T):
        planned, totals = base_pulls / gaps**2, np.zeros(K)
        for _ in range(math.ceil(planned.sum())):
            arm, reward = yield planned / planned.sum()
            totals[arm] += reward
        estimates = totals / planned
        gaps = np.maximum(2.0**-epoch, (estimates - gaps / 16).max() - estimates)


REFERENCES = {
    "exp3": lambda: run_exp3(math.sqrt(K * math.log(K) / ((math.e - 1) * T))),
    "exp3:gamma=0.3": lambda: run_exp3(0.3),
    "exp3p": run_exp3p,
    "tsallis-inf": lambda: run_tsallis(reduced_variance=True),
    "tsallis-inf:estimator=iw": lambda: run_tsallis(reduced_variance=False),
    "samba": lambda: run_samba(0.1),
    "samba:alpha=0.5": lambda: run_samba(0.5),
    "corral": lambda: run_corral(K, T),
    "barbar:scale=0.0005": lambda: run_barbar(0.0005),
}


@pytest.mark.parametrize("spec", REFERENCES)
def test_probabilities_follow_the_papers_update(spec):
    driver, reference = PolicyDriver(spec, K, T), REFERENCES[spec]()
    expected = next(reference)
    for rewards in make_reward_table([0.3, 0.8, 0.5], T):
        assert driver.probabilities == pytest.approx(expected, rel=1e-4)
        expected = reference.send(driver.run_round(rewards))
    assert expected.argmax() == 1


def test_default_first_epoch_of_barbar_exceeds_a_typical_horizon():
    driver = PolicyDriver("barbar", 2, 5000)
    driver.run_rounds([1, 0], 5000)
    assert driver.probabilities == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("estimator", ["rv", "iw"])
def test_tsallis_probabilities_solve_their_equation_in_every_round(estimator):
    # The first rounds have the largest steps, so they get more seeds.
    for seed, rounds in enumerate([T, *[25] * 150]):
        driver = PolicyDriver(f"tsallis-inf:estimator={estimator}", K, T, seed=seed)
        policy, rate = driver.policy, 4 if estimator == "rv" else 2
        table = np.random.default_rng(seed).random((rounds, K)) < [0.7, 0.5, 0.1]
        for t, clicks in enumerate(table):
            expected = solve_tsallis_probabilities(policy.losses, rate / math.sqrt(t + 1))
            assert abs(policy.probabilities / expected - 1).max() < 1e-5
            driver.run_round(clicks)


def test_tsallis_handles_very_large_losses():
    policy = sa.policies.TsallisInf("iw").started(sa.Game(3))
    policy.learn(1, 0.0, sa.Receipt(1e-6, 0))
    policy.learn(2, 0.0, sa.Receipt(1e-12, 0))
    assert policy.probabilities.sum() == pytest.approx(1)
    assert policy.probabilities[0] > policy.probabilities[1] > policy.probabilities[2] > 0


def test_exp3_matches_its_formula_through_weight_underflow_and_recovery():
    policy, log_weights = sa.policies.Exp3(gamma=0.9).started(sa.Game(2)), np.zeros(2)
    probabilities = np.zeros(2)
    for arm, reward in [(0, 1.0)] * 1500 + [(1, 0.7)] * 2500:
        expected = 0.1 * softmax(log_weights) + 0.45
        policy.next_chances(probabilities)
        assert probabilities == pytest.approx(expected, rel=1e-9)
        policy.learn(arm, reward, sa.Receipt(expected[arm], 0))
        log_weights[arm] += 0.45 * reward / expected[arm]
    assert log_weights[0] > 1000
    assert log_weights[1] > log_weights[0] + 100


@given(st.floats(-1, 1), st.floats(-64, 0))
def test_exponential_approximations_are_accurate(small, negative):
    assert approximate_expm1(small) == pytest.approx(math.expm1(small), rel=1e-15, abs=1e-300)
    assert approximate_exp(negative) == pytest.approx(math.exp(negative), rel=1e-13, abs=0)


def test_exp3_does_not_overflow_in_ten_million_rounds():
    result = sa.simulate("exp3:gamma=0.5", [1.0, 0.0], 10_000_000, runs=1, seed=1)
    assert_frequencies(result.pulls[0], [0.75, 0.25])
