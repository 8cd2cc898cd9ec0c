import math

import numpy as np
import pytest

from steadyarm.inference import verdict
from steadyarm.inference.verdict import VerdictRule, compute_verdict


def test_false_winners_under_drift_and_continuous_checking_stay_within_the_level():
    run_count, counts = 400, np.linspace([100, 900], [900, 100], 30).round()
    false_count = 0
    for seed in range(run_count):
        rates = np.linspace(0.01, 0.04, 30)[:, None]
        totals = np.random.default_rng(seed).binomial(counts.astype(int), rates).astype(float)
        false_count += any(
            compute_verdict("ab", counts[:end], totals[:end], VerdictRule()).winner
            for end in range(2, 31, 4)
        )
    assert false_count <= 0.05 * run_count + 2 * math.sqrt(0.05 * run_count)


def test_the_pruned_search_finds_the_lowest_evidence():
    for random in map(np.random.default_rng, range(50)):
        events, shares = random.poisson(20, (30, 8)).astype(float), random.random((30, 8))
        wins = random.binomial(events.astype(int), shares).sum(axis=1).astype(float)
        evidence = verdict._compute_evidence(wins, events, shares)
        expected = evidence.min(), evidence.argmin()
        assert verdict._find_min_evidence(wins, events, shares) == pytest.approx(expected)
