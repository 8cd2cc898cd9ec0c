"""A logistic model of a log, which keeps only the effects of context that the data support.

The log-odds are (shared weights + the arm's weights) · features. The arm's weights have a normal
prior around 0. Each group of features gets the prior precision that maximizes the Laplace
approximation of the marginal likelihood. Without that shrinkage, noise would look like a gain from
choosing by context.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from steadyarm.core.compiled import Floats, FloatTable, Ints

# The precision at which a group's weights are 0, and the alternatives.
_EXCLUDED, _PRECISIONS = 1e12, (1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1)
# A group must raise the log marginal likelihood by this much, a Bayes factor of 20.
_MIN_EVIDENCE = 3.0
# The prior precision of each shared weight and of each arm's intercept.
_WEAK_PRECISION = 0.1
_MAX_PASSES, _MAX_ITERATIONS, _TOLERANCE, _MAX_STEP = 3, 50, 1e-2, 2.0


class Fit(NamedTuple):
    #: (arms, features), with the shared weights included.
    weights: FloatTable
    has_interactions: bool


def fit_logistic(
    features: FloatTable, groups: Ints, arms: Ints, counts: Floats, totals: Floats
) -> Fit:
    """A row has `counts` trials of one arm in one context, whose rewards sum to `totals`.

    The first feature is the intercept, and `arms` is sorted and has every index.
    """
    starts = np.flatnonzero(np.diff(arms)) + 1
    model = _Model(*(np.split(each, starts) for each in (features, counts, totals)))
    rate = (totals.sum() + 0.5) / (counts.sum() + 1)
    model.shared[0] = np.log(rate / (1 - rate))
    prior = np.append(_WEAK_PRECISION, np.full(len(groups) - 1, _EXCLUDED))
    model.maximize(prior)
    for _ in range(_MAX_PASSES):
        previous = prior
        for group in np.unique(groups[1:]):
            priors = [np.where(groups == group, x, prior) for x in (_EXCLUDED, *_PRECISIONS)]
            evidences = [model.solve_step(each).evidence for each in priors]
            evidences[0] += _MIN_EVIDENCE
            prior = priors[np.argmax(evidences)]
        if np.array_equal(prior, previous):
            break
        model.maximize(prior)
    is_included = prior < _EXCLUDED
    return Fit(model.shared + model.own * is_included, bool(is_included[1:].any()))


class _Step(NamedTuple):
    shared: Floats
    own: FloatTable
    #: The log marginal likelihood under the quadratic approximation, up to a constant.
    evidence: float


class _Model:
    def __init__(
        self, features: list[FloatTable], counts: list[Floats], totals: list[Floats]
    ) -> None:
        self.blocks = list(zip(features, counts, totals, strict=True))
        self.own = np.zeros((len(features), features[0].shape[1]))
        self.shared = np.zeros(features[0].shape[1])
        self.shared_prior = np.append(1e-6, np.full(len(self.shared) - 1, _WEAK_PRECISION))

    def maximize(self, prior: Floats) -> None:
        """Run Newton's method from the current weights, with these precisions for `own`."""
        self._differentiate()
        for _ in range(_MAX_ITERATIONS):
            step = self.solve_step(prior)
            change = max(
                np.abs(rows @ (step.shared + own)).max()
                for (rows, _, _), own in zip(self.blocks, step.own, strict=True)
            )
            damping = _MAX_STEP / max(change, _MAX_STEP)
            self.shared += damping * step.shared
            self.own += damping * step.own
            self._differentiate()
            if change < _TOLERANCE:
                break

    def solve_step(self, prior: Floats) -> _Step:
        """The arms are coupled only through the shared weights, which a Schur complement solves."""
        gradients, hessians = self.gradients, self.hessians
        own_hessians = hessians + np.diag(prior)
        own = np.linalg.solve(own_hessians, (gradients - prior * self.own)[..., None])[..., 0]
        couplings = np.linalg.solve(own_hessians, hessians)
        schur = (hessians - hessians @ couplings).sum(axis=0) + np.diag(self.shared_prior)
        residual = (gradients - np.matvec(hessians, own)).sum(axis=0)
        shared = np.linalg.solve(schur, residual - self.shared_prior * self.shared)
        own -= couplings @ shared
        gain = ((gradients - np.matvec(hessians, shared + own) / 2) * (shared + own)).sum()
        penalty = (prior * (self.own + own) ** 2 - np.log(prior)).sum()
        penalty += self.shared_prior @ (self.shared + shared) ** 2
        volume = np.linalg.slogdet(own_hessians)[1].sum() + np.linalg.slogdet(schur)[1]
        return _Step(shared, own, float(gain - (penalty + volume) / 2))

    def _differentiate(self) -> None:
        """Set each arm's gradient and negated Hessian of the log-likelihood."""
        gradients, hessians = [], []
        for (rows, counts, totals), own in zip(self.blocks, self.own, strict=True):
            rates = expit(rows @ (self.shared + own))
            gradients.append((totals - counts * rates) @ rows)
            hessians.append((rows.T * (counts * rates * (1 - rates))) @ rows)
        self.gradients, self.hessians = np.array(gradients), np.array(hessians)
