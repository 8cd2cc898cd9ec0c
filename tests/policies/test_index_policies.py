"""Policies that choose the highest index or posterior sample, compared with their formulas."""

import math

import numpy as np
import pytest
from checks import assert_frequencies
from policies.driver import PolicyDriver, make_reward_table
from scipy import integrate, optimize, special, stats

import steadyarm as sa
from steadyarm.policies.components.ranking import sample_tied_arm
from steadyarm.simulation.acceleration.fast_forward import learn_batch

MEANS, T = [0.7, 0.5, 0.4], 400


def compute_kl_index(mean, max_divergence):
    def compute_excess(q):
        return special.rel_entr(mean, q) + special.rel_entr(1 - mean, 1 - q) - max_divergence

    return (
        optimize.brentq(compute_excess, mean, 1 - 1e-15) if compute_excess(1 - 1e-15) > 0 else 1.0
    )


INDICES = {
    "ucb": lambda mean, n, t: mean + math.sqrt(math.log(T) / n),
    "ucb:alpha=0.5": lambda mean, n, t: mean + 0.5 * math.sqrt(math.log(T) / n),
    "ucb1": lambda mean, n, t: mean + math.sqrt(2 * math.log(t) / n),
    "ucb-wr:budget=4": lambda mean, n, t: mean + math.sqrt(1.5 * math.log(t) / n) + 4 / n,
    "kl-ucb": lambda mean, n, t: compute_kl_index(mean, math.log(t) / n),
    "epsilon-greedy:epsilon=0": lambda mean, n, t: mean,
}


@pytest.mark.parametrize("spec", INDICES)
def test_each_arm_is_pulled_once_and_then_the_highest_index_is_chosen(spec):
    driver, table = PolicyDriver(spec, 3, T), make_reward_table(MEANS, T)
    assert sorted(driver.run_round(rewards)[0] for rewards in table[:3]) == [0, 1, 2]
    for t, rewards in enumerate(table[3:], start=4):
        statistics = zip(driver.totals, driver.counts, strict=True)
        indices = [INDICES[spec](total / n, n, t) for total, n in statistics]
        assert driver.run_round(rewards)[0] == np.argmax(indices)


@pytest.mark.parametrize("spec", INDICES)
@pytest.mark.parametrize("delay", [0, 7])
def test_cached_leader_has_the_highest_index(spec, delay):
    policy, random, pending = sa.Policy.resolve(spec).started(sa.Game(4, T)), sa.Stream(1), []
    means, totals, counts = [0.5, 0.6, 0.1, 0.55], np.zeros(4), np.zeros(4)
    for t in range(1, T if spec == "kl-ucb" else 2000):
        arm, statistics = policy.choose(random), zip(totals, counts, strict=True)
        indices = [INDICES[spec](total / n, n, t) if n else math.inf for total, n in statistics]
        assert indices[arm] >= max(indices) - 1e-9
        receipt = sa.Receipt(policy.chance, policy.note)
        pending.append((arm, float(random.uniform() < means[arm]), receipt))
        if len(pending) > delay:
            arm, reward, receipt = pending.pop(0)
            policy.learn(arm, reward, receipt)
            totals[arm] += reward
            counts[arm] += 1


@pytest.mark.parametrize("count", [1e-30, 0.3, 1, 49, 2**24 + 1, 1e12])
def test_width_is_the_inverse_root_of_the_count_to_14_digits(count):
    policy = sa.policies.Ucb1().started(sa.Game(2))
    learn_batch(policy, 0, count, 0.0)
    assert policy.widths[0] == pytest.approx(count**-0.5, rel=2e-14, abs=0)


def test_kl_ucb_detects_ties_late_in_a_run():
    policy, random = sa.policies.KlUcb().started(sa.Game(2)), sa.Stream(1)
    policy.rounds, first_choices = 10**6, []
    for arm in (0, 1):
        learn_batch(policy, arm, 500_000, 5000.0)
    for _ in range(2000):
        first_choices.append(policy.choose(random))
        policy.learn(first_choices[-1], 0.0, sa.Receipt(1.0, 0))
        policy.learn(policy.choose(random), 0.0, sa.Receipt(1.0, 0))
    assert_frequencies(np.bincount(np.diff(first_choices) == 0), [0.5, 0.5])


@pytest.mark.parametrize("size", [2, 9, 200])
def test_ties_are_broken_uniformly(size):
    scores, random = np.zeros(size), sa.Stream(size)
    tied = np.unique(np.linspace(0, size - 1, 5).astype(int))
    scores[tied] = 1.0
    choice_counts = np.bincount(
        [sample_tied_arm(scores, 1.0, True, random) for _ in range(2000)], minlength=size
    )
    assert choice_counts[tied].sum() == 2000
    assert_frequencies(choice_counts[tied], np.full(len(tied), 1 / len(tied)))


def test_ucb_follows_the_trace_in_the_proof_of_the_attack():
    # Zeros make it alternate. After 17 pulls each, arm 0's index is sqrt(ln 50,000/17) = 0.798.
    driver = PolicyDriver("ucb", 2, 50_000)
    for _ in range(17):
        assert sorted(driver.run_rounds([0, 0], 2)) == [0, 1]
    assert driver.run_rounds([0, 1], 66)[1:] == [1] * 65
    assert driver.run_rounds([0.9, 0.8], 2000) == [1] * 2000


@pytest.mark.parametrize(
    ("settings", "rate"),
    [("epsilon=0.3", lambda t: 0.3), ("epsilon=4,decay=1", lambda t: min(4 / t, 1))],
)
def test_epsilon_greedy_mixes_uniform_exploration_with_the_best_mean(settings, rate):
    driver = PolicyDriver(f"epsilon-greedy:{settings}", 3, T)
    for t, rewards in enumerate(make_reward_table(MEANS, T), start=1):
        if driver.counts.all():
            greedy = np.eye(3)[np.argmax(driver.totals / driver.counts)]
            assert driver.probabilities == pytest.approx(rate(t) / 3 + (1 - rate(t)) * greedy)
        driver.run_round(rewards)
    assert driver.counts.all()


@pytest.mark.parametrize("explore_only", [True, False])
def test_explore_only_learns_from_exploration_rounds_only(explore_only):
    # The last round's rewards are so extreme that learning from either changes the greedy arm.
    spec, greedy_arms = f"epsilon-greedy:epsilon=0.3,explore_only={explore_only}", []
    for seed in range(300):
        driver = PolicyDriver(spec, 2, 100, seed=seed, span=None)
        driver.run_rounds([0.6, 0.4], 70)
        assert driver.probabilities.argmax() == 0
        driver.run_round([-1000, 1000])
        greedy_arms.append(driver.probabilities.argmax())
    assert_frequencies(
        np.bincount(greedy_arms, minlength=2), [0.7, 0.3] if explore_only else [0, 1]
    )


def test_explore_then_commit_is_round_robin_and_then_constant():
    driver = PolicyDriver("explore-then-commit:explore_rounds=6", 3, 100)
    assert driver.run_rounds([0.2, 0.6, 0.4], 6) == [0, 1, 2, 0, 1, 2]
    assert driver.run_rounds([1.0, 0.0, 1.0], 94) == [1] * 94


def test_explore_then_commit_explores_for_k_to_the_third_times_t_to_the_two_thirds():
    # K = 2 and T = 2,000 give 200 rounds.
    assert PolicyDriver("explore-then-commit", 2, 2000).run_rounds([1, 0], 300).count(1) == 100


def integrate_argmax_probabilities(posteriors, low, high):
    def compute_density(x, arm):
        return posteriors[arm].pdf(x) * math.prod(
            other.cdf(x) for other in posteriors[:arm] + posteriors[arm + 1 :]
        )

    grid = np.linspace(low, high, 4001)
    return [integrate.simpson(compute_density(grid, arm), x=grid) for arm in range(len(posteriors))]


def make_normal_posterior(budget, sigma=1.0):
    return lambda total, n: stats.norm((total + budget) / (n + 1), sigma / math.sqrt(n + 1))


POSTERIORS = {
    "thompson": (lambda total, n: stats.beta(1 + total, 1 + n - total), 0, 1),
    "gaussian-thompson": (make_normal_posterior(0), -8, 8),
    "gaussian-thompson:sigma=0.5": (make_normal_posterior(0, 0.5), -8, 8),
    "robust-thompson:budget=3": (make_normal_posterior(3), -8, 12),
    "robust-thompson": (make_normal_posterior(math.sqrt(T * math.log(3) / 3)), -8, 20),
}


@pytest.mark.parametrize("spec", POSTERIORS)
def test_thompson_sampling_matches_posterior_argmax_probabilities(spec):
    driver, (make_posterior, low, high) = PolicyDriver(spec, 3, T), POSTERIORS[spec]
    for rewards in make_reward_table(MEANS, 25):
        driver.run_round(rewards)
    expected = integrate_argmax_probabilities(
        [*map(make_posterior, driver.totals, driver.counts, strict=False)], low, high
    )
    assert driver.probabilities == pytest.approx(expected, abs=2e-3)
    choices = [driver.policy.choose(driver.random) for _ in range(3000)]
    assert_frequencies(np.bincount(choices, minlength=3), expected)


@pytest.mark.parametrize("name", ["ucb-wr", "robust-thompson", "se-wr", "se-wr-stop"])
def test_budget_is_in_reward_units(name):
    stars, unit = (
        PolicyDriver(f"{name}:budget=8", 3, T, span=4.0),
        PolicyDriver(f"{name}:budget=2", 3, T),
    )
    assert stars.run_rounds([1.0, 0.1, 0.0], T) == unit.run_rounds([1.0, 0.1, 0.0], T)


@pytest.mark.parametrize(
    ("spec", "epsilon", "optimism"),
    [
        ("importance-weighted-ucb", 0.0, math.sqrt(math.log(T))),
        ("ucb:estimator=importance-weighted", 0.0, math.sqrt(math.log(T))),
        ("epsilon-greedy:epsilon=0.2,estimator=importance-weighted", 0.2, 0.0),
    ],
)
def test_importance_weighting_holds_variances_constant_and_gives_the_rest_to_the_greedy_arm(
    spec, epsilon, optimism
):
    driver, losses, inverses = PolicyDriver(spec, 2, T), np.zeros(2), np.zeros(2)
    for t, rewards in enumerate(make_reward_table(MEANS[:2], T)):
        probabilities = np.full(2, 1 / 2)
        if t > 0:
            # With this probability, Σ(1/p)/t² is the same after the round as before it.
            minimums = 1 / (inverses / t**2 * (t + 1) ** 2 - inverses)
            probabilities = epsilon / 2 + (1 - epsilon) * minimums
            indices = 1 - losses / t + optimism * np.sqrt(inverses) / t
            probabilities[indices.argmax()] += 1 - probabilities.sum()
        assert driver.probabilities == pytest.approx(probabilities)
        arm, reward = driver.run_round(rewards)
        losses[arm] += (1 - reward) / probabilities[arm]
        inverses += 1 / probabilities


def test_weighted_thompson_sampling_allocates_the_remainder_by_its_posterior():
    driver = PolicyDriver("thompson:estimator=importance-weighted", 2, T)
    losses, inverses, t = np.zeros(2), np.zeros(2), 60
    for rewards in make_reward_table(MEANS[:2], t):
        arm, reward = driver.run_round(rewards)
        propensity = driver.policy.chance
        losses[arm] += (1 - reward) / propensity
        inverses += 1 / np.where(np.arange(2) == arm, propensity, 1 - propensity)
    counts, means = t**2 / inverses, (1 - losses / t).clip(0, 1)
    argmax_probabilities = integrate_argmax_probabilities(
        [*map(POSTERIORS["thompson"][0], means * counts, counts, strict=False)], 0, 1
    )
    minimums = counts / (2 * t + 1)
    assert driver.probabilities == pytest.approx(
        minimums + (1 - minimums.sum()) * np.array(argmax_probabilities), abs=2e-3
    )


def test_uniform_ignores_rewards():
    driver = PolicyDriver("uniform", 4, 4000)
    driver.run_rounds([1, 0, 0, 0], 4000)
    assert_frequencies(driver.counts, [0.25] * 4)
