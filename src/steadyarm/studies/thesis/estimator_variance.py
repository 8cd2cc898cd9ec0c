"""§4.2, Lemmas 17 to 19 and Figure 4.1: the importance-weighted estimator's variance."""

from itertools import groupby

import numpy as np
from matplotlib.figure import Figure

from steadyarm.core.compiled import Flags, Floats
from steadyarm.policies import Game, Policy
from steadyarm.report.style import Panel, create_figure
from steadyarm.studies.findings import Claim, Findings, Row, get_regret_columns
from steadyarm.studies.registry import Options, study
from steadyarm.studies.thesis import variance_lemmas
from steadyarm.studies.tracing import get_probabilities, trace_run

MEANS = (0.8, 0.6)
SUBOPTIMAL = 1
WEIGHTED, PLAIN = "importance-weighted-ucb", "ucb"


@study("estimator-variance")
def run_estimator_variance(options: Options) -> Findings:
    """The thesis's Lemmas 17 to 19 and Figure 4.1: the cost of the importance-weighted estimator's
    variance."""
    horizon, runs, traced_runs = options.select_size((20_000, 200, 10), quick=(3_000, 20, 1))
    traces, max_lengths, lead_counts, regret = {}, {}, {}, {}
    rows: list[Row] = []
    for spec in (WEIGHTED, PLAIN):
        traces[spec] = [
            _trace_policy(spec, horizon, options.seed, run) for run in range(traced_runs)
        ]
        # The rounds after the first 5% in which the suboptimal arm is the more probable one.
        masks = [trace[horizon // 20 :] > 0.5 for trace in traces[spec]]
        max_lengths[spec] = float(np.median([_get_max_sequence_length(mask) for mask in masks]))
        lead_counts[spec] = np.median(np.sum(masks, axis=1))
        regret[spec] = options.simulate(spec, MEANS, horizon, runs=runs).mean_regret
        row: Row = {"part": "Figure 4.1", "case": spec, "longest_stretch": max_lengths[spec]}
        rows.append(row | get_regret_columns(regret[spec]))
    claims = [
        Claim(
            "Xu, Figure 4.1",
            "To reduce the suboptimal arm's variance in mid-run, UCB on this estimator needs long "
            "sequences of consecutive pulls (here: ten times as long as plain UCB's).",
            f"After the first 5% of a run, the longest sequence has a median of "
            f"{max_lengths[WEIGHTED]:,.0f} rounds, against {max_lengths[PLAIN]:,.0f}.",
            held=max_lengths[WEIGHTED] >= 10 * max(max_lengths[PLAIN], 1),
            reason="The pulls are not consecutive: the two indices are nearly equal, so the leader "
            f"alternates. In total the suboptimal arm leads in {lead_counts[WEIGHTED]:,.0f} of "
            f"these rounds, against {lead_counts[PLAIN]:,.0f}.",
        ),
        Claim(
            "Xu, §4.3.1",
            "That makes its regret far larger (here: twice plain UCB's).",
            f"{regret[WEIGHTED]:,.0f} against {regret[PLAIN]:,.0f}.",
            held=regret[WEIGHTED].low >= 2 * regret[PLAIN].high,
        ),
    ]
    lemmas = variance_lemmas.measure_lemmas(options)
    return Findings(
        setup=f"{lemmas.setup} The policies run on arms {MEANS[0]} and {MEANS[1]} for {horizon:,} "
        f"rounds, in {runs} runs for the regret and {traced_runs} for the sequences.",
        claims=lemmas.claims + claims,
        rows=lemmas.rows + rows,
        figures=lemmas.figures | {"chances": _plot_probabilities(traces)},
    )


def _trace_policy(spec: str, horizon: int, seed: int, run: int) -> Floats:
    """The suboptimal arm's selection probability after each round."""
    policy = Policy.resolve(spec).started(Game(len(MEANS), horizon))
    rounds = trace_run(policy, MEANS, horizon, seed, run)
    return np.array([get_probabilities(policy)[SUBOPTIMAL] for _ in rounds])


def _get_max_sequence_length(mask: Flags) -> int:
    return max((len([*group]) for value, group in groupby(mask) if value), default=0)


def _plot_probabilities(traces: dict[str, list[Floats]]) -> Figure:
    """Plot the first traced run of each policy."""
    panels = [Panel("Round", "P(suboptimal arm)", spec) for spec in traces]
    figure, subplots = create_figure(*panels, columns=1)
    figure.set_size_inches(9.6, 5)
    for axes, spec in zip(subplots, traces, strict=True):
        axes.plot(traces[spec][0], linewidth=0.6)
    return figure
