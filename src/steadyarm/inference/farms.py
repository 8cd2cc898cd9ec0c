"""Finds click farms in a whole log, with any number of arms.

The test of one source is that of `source_model`. A whole log adds a heavier tail for the honest
population, a test of whether an arm has a farm at all, and a fit of that farm's behaviour.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, betaln, expit, log_softmax, logit, pdtrc, softmax

from steadyarm.core.compiled import Flags, Floats, Ints, ShortFloatTable
from steadyarm.inference.source_model import GROUP_COUNT, SourceModel, compute_excess_evidence
from steadyarm.jit import create_runtime

# Below this many sources, plain Python is faster than loading the compiler.
_MIN_COMPILED_SOURCES = 5000
# The quadrature over a source's standard normal effect on the log odds.
_NODES = np.linspace(-4.0, 7.0, 45, dtype=np.float32)
_LOG_WEIGHTS = log_softmax(-0.5 * _NODES**2)
#: A record with less evidence never shows a farm.
MIN_EVIDENCE = 3.0
# An arm has a farm if its extreme records exceed a bound on their expected number at this level.
_FARM_LEVEL = 1e-3
# The bound is this multiple of what control records suggest, and they may have this much less
# evidence, because records with few visits have few possible values.
_CONTROL_FACTOR, _CONTROL_SLACK = 1.5, 0.5
# Without controls, the bound is this multiple of the model's. It is worth this many controls.
_PRIOR_INFLATION, _PRIOR_CONTROLS = 4.0, 2.0
# An excess is shared if the other arms have at least this part of it.
_MIN_SHARED_EXCESS = 0.5
# The share of honest sources whose rates on different arms are unrelated.
_UNRELATED_SHARE = 0.05
# The concentration of the beta distribution of the rates within a farm.
_CONCENTRATION = 10.0
# The share of farm members in a stratum is shrunk to the overall one by this many sources.
_PRIOR_SOURCES, _ITERATIONS = 20.0, 15


class Records(NamedTuple):
    """For each record, a source's sums on one arm, and its sums on all other arms."""

    visits: Floats
    events: Floats
    expected: Floats
    other_visits: Floats
    other_events: Floats
    other_expected: Floats

    def select(self, indices: Ints) -> Records:
        return Records(*(column[indices] for column in self))

    def flag_shared_excess(self) -> Flags:
        """The records of sources whose rate on the other arms is about as high as on this one."""
        proportional = self.other_expected * self.events / np.maximum(self.expected, 1e-9)
        return np.asarray(self.other_events > _MIN_SHARED_EXCESS * proportional)


def fit_variance(rows: ShortFloatTable) -> float:
    """The variance of honest sources' rate multipliers, from the rows of a `SourceModel`."""
    runtime = create_runtime(SourceModel(), len(rows) >= _MIN_COMPILED_SOURCES)
    fit, evidence = runtime.get_method("fit"), np.zeros(len(rows), np.float32)
    for _ in range(3):
        fit(rows, evidence, np.zeros(2 * GROUP_COUNT), np.ones(GROUP_COUNT))
    return float(runtime.sync().variance)


def compute_evidence(records: Records, variance: float) -> Floats:
    """−ln p of each record, the lower of those for gamma and for logit-normal honest rates."""
    evidence = np.zeros(len(records.visits))
    indices = np.flatnonzero((records.events >= 2) & (records.events > records.expected))
    columns = (column.tolist() for column in records.select(indices))
    evidence[indices] = [
        compute_excess_evidence(
            own, visits, mean / visits, own + events, mean + others, variance, False
        )
        for visits, own, mean, _, events, others in zip(*columns, strict=True)
    ]
    indices = np.flatnonzero(evidence > 0)
    records = records.select(indices)
    others = _compute_log_likelihoods(*records[3:], variance)
    posterior = softmax((_LOG_WEIGHTS + others).astype(float), axis=1)
    rates = expit(_compute_log_odds(records.visits, records.expected, variance).astype(float))
    tails = bdtrc(records.events[:, None] - 1, records.visits[:, None].astype(int), rates)
    p_values = np.maximum((posterior * tails).sum(axis=1), 1e-300)
    evidence[indices] = np.minimum(evidence[indices], -np.log(p_values))
    return evidence


def find_farms(
    evidence: Floats, is_shared: Flags, arms: Ints, test_counts: Floats, max_inflation: float
) -> list[Ints]:
    """For each arm with too many extreme records, the indices of those that show it best.

    Two kinds of extreme records are controls, which show that the honest model is too narrow:
    those on the other arms, and those with `is_shared`.

    Args:
        test_counts: each arm's number of records with two or more visits.
        max_inflation: the other arms raise the expected number by up to this factor.
    """
    order = np.flatnonzero(evidence > MIN_EVIDENCE)
    order = order[np.argsort(-evidence[order], kind="stable")]
    farms, total = [], test_counts.sum()
    for arm in np.unique(arms[order]):
        is_own = arms[order] == arm
        indices = order[is_own & ~is_shared[order]]
        p_values, counts = np.exp(-evidence[indices]), np.arange(1, len(indices) + 1)
        others, shared = (
            np.searchsorted(-evidence[order[is_control]], _CONTROL_SLACK - evidence[indices])
            for is_control in (~is_own, is_own & is_shared[order])
        )
        modelled = max(total - test_counts[arm], 1) * p_values
        # A model that is too narrow at some evidence is taken to be so at any higher evidence.
        inflations = np.maximum.accumulate(((others + np.sqrt(others)) / modelled)[::-1])[::-1]
        # The model's p-values are conservative, so the controls may lower its bound by up to half,
        # in proportion to their share of the tests.
        minimum = (1 + test_counts[arm] / total) / 2 * modelled
        prior = (minimum + _PRIOR_INFLATION * _PRIOR_CONTROLS) / (modelled + _PRIOR_CONTROLS)
        inflations = np.clip(_CONTROL_FACTOR * inflations, prior, max_inflation)
        bounds = test_counts[arm] * p_values * inflations + _CONTROL_FACTOR * shared
        levels = pdtrc(counts - 1, bounds) * total / max(test_counts[arm], 1e-9)
        if (is_significant := levels < _FARM_LEVEL).any():
            # A false discovery costs several times what a member is worth.
            gains = np.where(is_significant, counts - 2.5 * bounds, -np.inf)
            farms.append(indices[: gains.argmax() + 1])
    return farms


def compute_memberships(
    records: Records, seeds: Floats, strata: Ints, sizes: Floats, variance: float
) -> Floats:
    """Each record's probability of belonging to the farm, by expectation maximization.

    Args:
        seeds: 1 for the known members, and 0 for the others.
        strata: each record's class of similar sources, which has its own share of members.
        sizes: the number of sources in each stratum, including those without a record.
    """
    parts = records[:3], records[3:]
    own, other = (_compute_log_likelihoods(*part, variance) for part in parts)
    honest = np.logaddexp(
        _integrate_nodes(own + other) + math.log1p(-_UNRELATED_SHARE),
        _integrate_nodes(own) + _integrate_nodes(other) + math.log(_UNRELATED_SHARE),
    )
    log_ratios, memberships = -honest, seeds
    for visits, events, _ in parts:
        # The rates come from the seeds alone, so that the fit cannot drift to honest sources.
        weights = seeds / np.maximum(visits, _CONCENTRATION)
        mean = (weights @ events + 0.05) / (weights @ visits + 0.1)
        a, b = _CONCENTRATION * mean, _CONCENTRATION * (1 - mean)
        log_ratios += betaln(events + a, visits - events + b) - betaln(a, b)
    for _ in range(_ITERATIONS):
        # A record is left out of its own prior.
        members = np.bincount(strata, memberships, len(sizes))[strata] - memberships
        prior = _PRIOR_SOURCES * memberships.sum() / (sizes.sum() + 1)
        shares = (members + prior) / (sizes[strata] + _PRIOR_SOURCES)
        memberships = expit(logit(shares) + log_ratios)
    return memberships


def _compute_log_odds(visits: Floats, expected: Floats, variance: float) -> ShortFloatTable:
    """A record's log odds at each node. At low rates, its multiplier has mean 1 and `variance`."""
    rates = np.clip(expected / np.maximum(visits, 1), 1e-9, 0.999)[:, None].astype(np.float32)
    spread = np.log1p(variance / np.maximum(1 - rates, 0.5) ** 2)
    return np.asarray(np.sqrt(spread) * _NODES + (logit(rates) - spread * (0.5 - rates)))


def _compute_log_likelihoods(
    visits: Floats, events: Floats, expected: Floats, variance: float
) -> ShortFloatTable:
    log_odds = _compute_log_odds(visits, expected, variance)
    counts, totals = (column[:, None].astype(np.float32) for column in (visits, events))
    return np.asarray(totals * log_odds - counts * np.log1p(np.exp(log_odds)))


def _integrate_nodes(log_likelihoods: ShortFloatTable) -> Floats:
    """Each record's marginal log-likelihood. SciPy's `logsumexp` takes several times as long."""
    terms = log_likelihoods + _LOG_WEIGHTS
    maxima = terms.max(axis=1)
    terms -= maxima[:, None]
    return np.asarray(maxima + np.log(np.exp(terms, out=terms).sum(axis=1)), float)
