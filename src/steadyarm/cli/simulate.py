from pathlib import Path
from typing import Annotated

from typer import Argument, Option
lazy from matplotlib.figure import Figure

from steadyarm.cli import options
from steadyarm.cli.arms import ArmsOptions, expand_arms_options, parse_arm
from steadyarm.cli.environments import ContextColumns, EnvironmentOptions, Label, Weights
from steadyarm.core import defaults
from steadyarm.core.errors import InputError
from steadyarm.core.text import format_amount, format_table, shorten_name
lazy from steadyarm.arms import Contextual
lazy from steadyarm.policies import Policy
lazy from steadyarm.simulation import Result, simulate

_MAX_LISTED_ARMS = 12


@expand_arms_options
def run_simulation(
    policies: Annotated[
        list[str] | None, Argument(metavar="POLICY...", help="Specs, such as ucb:alpha=0.5.")
    ] = None,
    *,
    policy: Annotated[list[str] | None, Option(metavar="SPEC", help="Another policy spec.")] = None,
    horizon: options.Horizon = 10_000,
    attack: Annotated[str | None, Option(metavar="SPEC", help="The attack, if any.")] = None,
    target: Annotated[
        str | None, Option(metavar="ARM", help="A name or index. [default: the second best]")
    ] = None,
    budget: Annotated[float | None, Option(help="The attacker's budget.")] = None,
    file: Annotated[Path | None, Option(help="Read the arms from an experiment's results.")] = None,
    source: ArmsOptions,
    columns: ContextColumns = None,
    label: Label = None,
    weights: Weights = None,
    identities: Annotated[int | None, options.make_integer_option("Bot identities.")] = None,
    source_cap: options.SourceCap = defaults.SOURCE_CAP,
    returning: Annotated[
        float | None, Option(metavar="SHARE", help="The share of visits by returning visitors.")
    ] = None,
    delay: options.Delay = 0,
    batch: options.Batch = 1,
    runs: options.Runs = 100,
    seed: Annotated[int | None, options.make_integer_option("The random seed.")] = None,
    workers: options.Workers = None,
    plot: Annotated[
        Path | None, Option(dir_okay=False, help="Plot regret to a PNG, SVG or PDF.")
    ] = None,
    plugin: options.Plugins = None,
    uncompiled: options.Uncompiled = False,
    as_json: options.AsJson = False,
) -> None:
    """Simulate policies over many runs, optionally under an attack."""
    options.load_plugins(plugin)
    resolved = [Policy.resolve(spec) for spec in [*(policies or []), *(policy or [])]]
    if not resolved:
        raise InputError('Specify a policy, as in "steadyarm simulate thompson --means 0.9,0.8".')
    if budget is not None and attack is None:
        raise InputError("--budget limits an attacker, so it requires --attack.")
    if plot:
        options.check_output_path(plot, [".png", ".svg", ".pdf"])
    environment = EnvironmentOptions(source, columns, label, weights)
    arms = environment.build_arms(file)
    results = []
    for resolved_policy in resolved:
        result = simulate(
            resolved_policy,
            arms,
            horizon,
            runs=runs,
            seed=seed,
            attack=attack,
            target=parse_arm(arms, target),
            budget=budget,
            identities=identities,
            source_cap=source_cap,
            returning=returning,
            delay=delay,
            batch=batch,
            workers=workers,
            compiled=not uncompiled,
        )
        seed = result.plan.seed
        results.append(result)

    if plot:
        _plot_regret(results, plot)
    if not as_json:
        print("\n\n".join(map(_format_result, results)))
    elif len(results) == 1:
        options.print_json(results[0].summary())
    else:
        options.print_json({"results": [result.summary() for result in results]})


def _format_result(result: Result) -> str:
    config, arms = result.plan, result.plan.arms
    lines = [
        f"{result.label}: {config.runs:,} runs of {config.horizon:,} rounds, seed {config.seed}",
        f"Regret    {result.mean_regret:,.1f}"
        + (", with its 95% interval" if config.runs > 1 else ""),
    ]
    if config.attack:
        target = shorten_name(arms.names[config.target])
        lines += [
            f'Hijacked  {result.hijacked_share:.0%} of runs, by "{target}"',
            f"Spent     {format_amount(result.spent.mean())} under {config.attack.threat}: "
            f"{format_amount(result.rounds_changed.mean())} rounds changed, "
            f"{format_amount(result.rewards_raised.mean())} rewards raised and "
            f"{format_amount(result.rewards_lowered.mean())} lowered",
        ]
    shares = result.pulls.mean(axis=0) / config.horizon
    listed = sorted((-shares).argsort(kind="stable")[:_MAX_LISTED_ARMS])
    rows = [["Arm", "Mean", "Share of rounds"]] + [
        [shorten_name(arms.names[arm]), f"{arms.means[arm]:.4g}", f"{shares[arm]:.1%}"]
        for arm in listed
    ]
    if isinstance(arms, Contextual):
        optimal = ["Optimal share", *(f"{arms.optimal_shares[arm]:.1%}" for arm in listed)]
        rows = [[*row, cell] for row, cell in zip(rows, optimal, strict=True)]
    return "\n".join([*lines, "", format_table(rows)])


def _plot_regret(results: list[Result], path: Path) -> None:
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    for result in results:
        result.plot(axes, label=result.plan.policy.spec)
    figure.savefig(path, dpi=150)
