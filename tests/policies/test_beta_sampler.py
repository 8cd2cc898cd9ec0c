"""The argmax of Beta scores, against numerical integration."""

import copy
import math

import numpy as np
import pytest
from checks import assert_frequencies
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import steadyarm as sa
from steadyarm.core.compiled import Compiled, FloatTable, Ints
from steadyarm.jit import CompiledObject
from steadyarm.jit.state import export_state, import_state
from steadyarm.policies.components.beta_sampler import BetaSampler
from steadyarm.policies.offer import Offer


def integrate_argmax_probabilities(statistics):
    posteriors = [stats.beta(1 + successes, 1 + failures) for successes, failures in statistics]

    def integrate_arm(arm):
        def compute_conditional_probability(quantile):
            score = posteriors[arm].ppf(quantile)
            return math.prod(
                posterior.cdf(score) for posterior in posteriors if posterior is not posteriors[arm]
            )

        # The nodes are concentrated in the tails, which determine small probabilities.
        steps = np.linspace(-16, 16, 4001)
        quantiles = 1 / (1 + np.exp(-steps))
        return integrate.trapezoid(
            compute_conditional_probability(quantiles) * quantiles * (1 - quantiles), steps
        )

    return np.array([integrate_arm(arm) for arm in range(len(posteriors))])


class SamplerLoop(Compiled):
    """Samples the argmax while the statistics alternate between two sets."""

    runtime_checks = False

    sampler: BetaSampler
    offer: Offer
    random: sa.Stream

    def __init__(self, arms):
        self.sampler, self.offer, self.random = BetaSampler(arms), Offer(arms), sa.Stream(5)

    def run(
        self, statistics: FloatTable, switch_count: int, sample_count: int, argmax_counts: Ints
    ) -> None:
        for switch in range(switch_count):
            for arm in range(len(argmax_counts)):
                row = arm + switch % 2 * len(argmax_counts)
                if switch == 0 or statistics[row, 0] != self.sampler.successes[arm]:
                    self.sampler.set_counts(arm, statistics[row, 0], statistics[row, 1])
            for _ in range(sample_count):
                argmax_counts[self.sampler.sample_argmax(self.offer, self.random)] += 1


STATISTICS = {
    "a clear leader": [(9000, 1000), (80, 20), (3, 5), (0, 3)],
    "a competitor's tail overlaps the leader": [(180, 20), (2200, 800), (30, 15)],
    "two close arms and a poor one": [(270, 9730), (125, 4875), (20, 1980)],
    "a narrow competitor just under the threshold": [(90, 10), (70000, 30000), (76000, 24000)],
    "a leader far narrower than its competitors": [(90000, 10000), (160, 30), (40, 12)],
    "click rates, small counts": [(4, 96), (1, 80), (0, 30), (20, 120)],
    "a leader without failures": [(400, 0), (30, 2), (0, 0)],
    "almost no data": [(0, 0), (0, 0), (0.5, 0.25)],
}


@pytest.mark.parametrize("statistics", STATISTICS.values(), ids=STATISTICS)
@pytest.mark.parametrize("updated_arm", [0, 1])
def test_beta_sampler_matches_exact_argmax_probabilities(statistics, updated_arm):
    updated = [
        (successes + (arm == updated_arm), failures)
        for arm, (successes, failures) in enumerate(statistics)
    ]
    argmax_counts = np.zeros(len(statistics), dtype=np.int64)
    table = np.array(statistics + updated, dtype=float)
    CompiledObject(SamplerLoop(len(statistics))).get_method("run")(
        table, 100_000, 40, argmax_counts
    )
    assert_frequencies(
        argmax_counts,
        (integrate_argmax_probabilities(statistics) + integrate_argmax_probabilities(updated)) / 2,
    )


#: The number of arms with each pair of successes and failures.
MANY_ARMS = {
    "few rewards": {(0, 0): 70, (1, 0): 20, (3, 0): 2, (0, 1): 90, (2, 2): 25, (0.5, 0.25): 9},
    "click rates": {(0, 30): 150, (2, 60): 40, (30, 400): 3, (1, 12): 1},
    "a clear leader": {(9000, 1000): 1, (3, 5): 100, (0, 3): 40, (80, 20): 2},
    "two blocks": {(0, 0): 10, (8, 2): 3, (1, 4): 20, (40, 12): 1, (0, 1): 6},
}


@pytest.mark.parametrize("sizes", MANY_ARMS.values(), ids=MANY_ARMS)
def test_beta_sampler_is_exact_for_many_arms(sizes):
    statistics, counts = np.array([*sizes], float), np.array([*sizes.values()])
    updated = statistics + np.outer(np.arange(len(sizes)) == 1, [1, 0])
    groups = np.random.default_rng(1).permutation(np.repeat(range(len(sizes)), counts))
    argmax_counts, scores = np.zeros(len(groups), np.int64), np.linspace(1e-9, 1 - 1e-9, 20_001)
    run = CompiledObject(SamplerLoop(len(groups))).get_method("run")
    run(np.concatenate([statistics[groups], updated[groups]]), 3000, 100, argmax_counts)
    expected = np.zeros(len(sizes))
    for posteriors in (stats.beta(*(1 + table.T)) for table in (statistics, updated)):
        below = np.maximum(posteriors.cdf(scores[:, None]), 1e-300)
        all_below = np.exp(np.log(below) @ counts)[:, None]
        densities = counts * posteriors.pdf(scores[:, None]) / below * all_below
        expected += integrate.trapezoid(densities, scores, axis=0) / 2
    assert_frequencies(np.bincount(groups, argmax_counts), expected)


@pytest.mark.parametrize("successes", [181, 190, 200])
def test_leader_envelope_holds_for_any_higher_mode(successes):
    sampler = BetaSampler(2)
    sampler.set_counts(0, 180, 20)
    sampler.set_counts(1, 100, 100)
    sampler.sample_argmax(Offer(2), sa.Stream(1))
    sampler.set_counts(0, successes, 200 - successes)
    assert sampler.skip_cost < math.inf
    scores, decay = np.linspace(0.01, sampler.threshold, 200), sampler.decays[0]
    envelope = (
        -math.expm1(-sampler.hazards[0]) * decay * np.exp(-decay * (sampler.threshold - scores))
    )
    assert (stats.beta(1 + successes, 201 - successes).pdf(scores) <= envelope).all()


counts = st.sampled_from([0, 1, 3, 50, 4000, 1e6])


@given(st.lists(st.tuples(counts, counts), min_size=1, max_size=4))
def test_integrated_probabilities_are_within_a_thousandth(statistics):
    sampler, probabilities = BetaSampler(len(statistics)), np.zeros(len(statistics))
    sampler.successes[:], sampler.failures[:] = np.array(statistics).T
    sampler.add_argmax_probabilities(Offer(len(statistics)), probabilities, 1.0)
    assert probabilities == pytest.approx(integrate_argmax_probabilities(statistics), abs=1e-3)


def test_sampler_with_many_arms_resumes_exactly_without_its_block_sums():
    def run_rounds(sampler, random):
        choices = []
        for _ in range(300):
            choices.append(arm := sampler.sample_argmax(Offer(100), random))
            click = random.uniform() < arm / 200
            sampler.set_counts(
                arm, sampler.successes[arm] + click, sampler.failures[arm] + 1 - click
            )
        return choices

    original, restored, random = BetaSampler(100), BetaSampler(100), sa.Stream(1)
    run_rounds(original, random)
    import_state(restored, export_state(original))
    assert run_rounds(restored, copy.copy(random)) == run_rounds(original, random)
