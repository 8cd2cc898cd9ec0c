"""§4.2 and Lemmas 17 to 19, measured on the estimator alone, with fixed propensities."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from steadyarm.core.compiled import Floats
from steadyarm.core.statistics import Estimate, estimate_mean
from steadyarm.policies import Game, ImportanceWeighted, Receipt
from steadyarm.report.style import Panel, add_legend, create_figure, draw_bound, get_series_style
from steadyarm.studies.findings import Claim, Findings, Row
from steadyarm.studies.registry import Options

MEAN = 0.6
#: m, the inverse of the variance that Lemmas 17 and 18 start from.
SAMPLE_SIZE = 50
#: Lemma 19 allocates m pulls over this many rounds.
ROUNDS = 250
CORRUPTED_ROUNDS = 25
TOLERANCE = 0.05


class PullCosts(NamedTuple):
    """The pulls needed from round t on to keep the variance at 1/m, and to lower it.

    The fields are the table's columns. Each `_lemma` field holds the formula's value.
    """

    start: int
    keeping: float
    keeping_lemma: float
    lowering: int
    lowering_lemma: float


class Allocation(NamedTuple):
    """The estimate's variance for one allocation of m pulls: by the formula, and measured."""

    case: str
    formula: float
    variance: Estimate


def _create_estimator() -> ImportanceWeighted:
    """An estimator of two arms, of which only arm 0 is measured."""
    estimator = ImportanceWeighted()
    estimator.start(Game(2))
    return estimator


def _record_round(
    estimator: ImportanceWeighted, probability: float, pulled: bool = True, reward: float = 1.0
) -> None:
    estimator.record_probabilities(np.array([probability, 1.0]))
    estimator.update(0 if pulled else 1, reward, Receipt(probability, 0))


def measure_lemmas(options: Options) -> Findings:
    """The lemmas' part of the study `estimator-variance`."""
    starts = options.select_size([1_000, 3_000, 10_000, 30_000], quick=[1_000, 3_000])
    horizon, runs = options.select_size((100_000, 2_000), quick=(6_000, 100))
    random = np.random.default_rng(options.seed)
    costs = [_measure_pull_costs(start, horizon) for start in starts]
    shapes = {
        "even": np.ones(ROUNDS),
        "rising": np.linspace(0.2, 1.8, ROUNDS),
        "early": np.where(np.arange(ROUNDS) < ROUNDS / 5, 4.0, 0.25),
    }
    schedules = {name: shape * SAMPLE_SIZE / shape.sum() for name, shape in shapes.items()}
    allocations = [_measure_allocation(name, schedules[name], runs, random) for name in shapes]
    corrupted = _sample_estimates(schedules["early"], runs, random, CORRUPTED_ROUNDS)
    bias = estimate_mean(MEAN - corrupted)
    rows: list[Row] = [{"part": "Lemmas 17 and 18", **cost._asdict()} for cost in costs]
    for case, formula, variance in allocations:
        rows.append(
            {"part": "Lemma 19", "case": case, "formula": formula, "variance": variance.mean}
        )
    return Findings(
        setup=f"The estimator tracks an arm of mean {MEAN}, with an effective sample size of m = "
        f"{SAMPLE_SIZE}, up to round {horizon:,}. Its bias and variance are from {runs:,} runs of "
        f"{ROUNDS} rounds.",
        claims=[
            _check_bias(bias),
            _check_variance_formula(allocations[0]),
            *_check_pull_costs(costs, horizon),
            _check_uniform_allocation(allocations),
        ],
        rows=[*rows, {"part": "§4.2", "case": "early", "bias": bias.mean}],
        figures={"lemmas": _plot_lemmas(costs, allocations)},
    )


def _measure_pull_costs(start: int, horizon: int) -> PullCosts:
    constant, decreasing = _create_estimator(), _create_estimator()
    for _ in range(start):
        _record_round(constant, SAMPLE_SIZE / start)
        _record_round(decreasing, SAMPLE_SIZE / start)
    expected_pulls, consecutive_pulls = 0.0, 0
    for _ in range(start, horizon):
        probability = constant.get_min_probability(0)
        _record_round(constant, probability)
        expected_pulls += probability
    while decreasing.count(0) < SAMPLE_SIZE + 1:
        _record_round(decreasing, 1.0)
        consecutive_pulls += 1
    formula = SAMPLE_SIZE * math.log(horizon / start) / 2
    return PullCosts(start, expected_pulls, formula, consecutive_pulls, start / SAMPLE_SIZE / 2)


def _sample_estimates(
    probabilities: Floats, runs: int, random: np.random.Generator, zero_rounds: int = 0
) -> Floats:
    """The final estimate of each run, where the first `zero_rounds` rounds are corrupted to 0."""
    estimates = np.zeros(runs)
    for run in range(runs):
        estimator, rewards = _create_estimator(), (random.random(ROUNDS) < MEAN).astype(float)
        rewards[:zero_rounds] = 0.0
        for step in zip(probabilities, random.random(ROUNDS) < probabilities, rewards, strict=True):
            _record_round(estimator, *step)
        estimates[run] = estimator.total(0) / estimator.count(0)
    return estimates


def _measure_allocation(
    name: str, probabilities: Floats, runs: int, random: np.random.Generator
) -> Allocation:
    squared_errors = (_sample_estimates(probabilities, runs, random) - MEAN) ** 2
    formula = float((1 / probabilities).sum()) / ROUNDS**2
    return Allocation(name, formula, estimate_mean(squared_errors))


def _check_bias(bias: Estimate) -> Claim:
    limit = CORRUPTED_ROUNDS / ROUNDS
    return Claim(
        "Xu, §4.2",
        "C corrupted rounds bias the estimate by at most C/t, even where the arm is pulled most.",
        f"The bias is {bias:.3f}, and C/t is {limit:.3f}.",
        held=bias.mean <= limit,
        origin="paper",
    )


def _check_variance_formula(uniform: Allocation) -> Claim:
    exact = (1 - MEAN) * uniform.formula - (1 - MEAN) ** 2 / ROUNDS
    return Claim(
        "Xu, §4.2",
        "The estimate's variance is Σ(1/p)/t².",
        f"With constant p it is {uniform.variance:.4f}, and the formula {uniform.formula:.4f}.",
        held=uniform.variance.low <= uniform.formula <= uniform.variance.high,
        reason="The formula is an upper bound, which assumes that every loss is 1. With the mean "
        f"loss ℓ, the variance on clicks is Σ(ℓ/p − ℓ²)/t², here {exact:.4f}. The lemmas are about "
        "the formula.",
        origin="paper",
    )


def _check_pull_costs(costs: list[PullCosts], horizon: int) -> list[Claim]:
    max_relative_error = max(abs(cost.keeping / cost.keeping_lemma - 1) for cost in costs)
    errors = [(abs(cost.lowering - cost.lowering_lemma), cost.lowering_lemma) for cost in costs]
    first, last = costs[0], costs[-1]
    claimed_minimum = first.start * math.log(horizon / first.start) / 2
    return [
        Claim(
            "Xu, Lemma 17",
            f"Keeping the variance at σ² from round t on takes ln(T/t)/(2σ²) pulls (here: within "
            f"{TOLERANCE:.0%}).",
            f"From round {first.start:,} it takes {first.keeping:.1f}. The formula's error is "
            f"at most {max_relative_error:.3%}.",
            held=max_relative_error <= TOLERANCE,
            origin="paper",
        ),
        Claim(
            "Xu, Lemma 17",
            "Since σ² ≥ 1/t, that is at least t·ln(T/t)/2 pulls.",
            f"From round {first.start:,} it is {first.keeping:.1f}, not {claimed_minimum:,.0f}.",
            held=first.keeping >= claimed_minimum,
            reason='σ² ≥ 1/t gives 1/σ² ≤ t, so "at least" should read "at most".',
            origin="paper",
        ),
        Claim(
            "Xu, Lemma 18",
            f"Lowering the variance from 1/m to 1/(m + 1) in round t takes about t/(2m) "
            f"consecutive pulls (here: within {TOLERANCE:.0%}, after rounding up to a whole pull).",
            f"In round {last.start:,} it takes {last.lowering}, where a sample mean takes 1. The "
            f"formula's error is at most {max(errors)[0]:.0f}.",
            held=all(error <= TOLERANCE * formula + 1 for error, formula in errors),
            origin="paper",
        ),
    ]


def _check_uniform_allocation(allocations: list[Allocation]) -> Claim:
    uniform, *nonuniform = allocations
    return Claim(
        "Xu, Lemma 19",
        "Of all allocations of m pulls, constant p minimises the variance, at 1/m by the formula.",
        "; ".join(
            f"{allocation.case}: {allocation.formula * SAMPLE_SIZE:.2f}/m by the formula, "
            f"{allocation.variance.mean * SAMPLE_SIZE:.2f}/m measured"
            for allocation in allocations
        )
        + ".",
        held=math.isclose(uniform.formula * SAMPLE_SIZE, 1)
        and all(
            formula > uniform.formula and variance.mean > uniform.variance.mean
            for _, formula, variance in nonuniform
        ),
        origin="paper",
    )


def _plot_lemmas(costs: list[PullCosts], allocations: list[Allocation]) -> Figure:
    figure, (constant_axes, decrease_axes, allocation_axes) = create_figure(
        Panel("From round t", "Pulls", "Lemma 17: keeping the variance", log_x=True),
        Panel("In round t", "Consecutive pulls", "Lemma 18: lowering it", log_x=True, log_y=True),
        Panel("Allocation of the pulls", "Variance × m", "Lemma 19: allocating m pulls"),
    )
    figure.set_figwidth(11)
    starts = [cost.start for cost in costs]
    style = get_series_style(0)
    style.update(linestyle="", label="Measured")
    for axes, field in ((constant_axes, "keeping"), (decrease_axes, "lowering")):
        axes.plot(starts, [getattr(cost, field) for cost in costs], **style)
        draw_bound(axes, starts, [getattr(cost, f"{field}_lemma") for cost in costs], "Formula")
        axes.set_xticks(starts)
    cases, formulas, variances = zip(*allocations, strict=True)
    x = range(len(cases))
    allocation_axes.plot(x, [variance.mean * SAMPLE_SIZE for variance in variances], **style)
    draw_bound(allocation_axes, x, [formula * SAMPLE_SIZE for formula in formulas], "Formula")
    allocation_axes.set(xticks=x, xticklabels=cases, ylim=(0, None))
    add_legend(figure, columns=2)
    return figure
