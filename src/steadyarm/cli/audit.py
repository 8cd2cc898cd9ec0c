import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from steadyarm.cli import options
from steadyarm.cli.arms import ArmsOptions, expand_arms_options, parse_arm
from steadyarm.cli.environments import ContextColumns, EnvironmentOptions, Label, Weights
from steadyarm.cli.inspect import collect_fraud_warnings
from steadyarm.core import defaults
from steadyarm.core.text import make_printable
lazy from steadyarm.auditing.audit import DEFAULT_THREATS, audit
lazy from steadyarm.auditing.formatting import build_arms_options, format_report
lazy from steadyarm.report.writing import write_report


@expand_arms_options
def run_audit(
    file: Annotated[
        Path | None, Argument(help="An experiment's results: counts per arm, or a row per event.")
    ] = None,
    *,
    horizon: options.Horizon = 100_000,
    policy: Annotated[
        list[str] | None, Option(metavar="SPEC", help="A policy to audit; repeat for more.")
    ] = None,
    threat: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="bots, corruption or tampering. [default: bots, tampering]"),
    ] = None,
    attack: Annotated[
        list[str] | None, Option(metavar="SPEC", help="Search only these attacks.")
    ] = None,
    target: Annotated[
        str | None, Option(metavar="ARM", help="The attacker's arm. [default: several are tried]")
    ] = None,
    budget: Annotated[
        float | None,
        Option(
            help="Losses are scored at 0.3, 1 and 3 times this attack budget. "
            "[default: --known-budget, or a tenth of the ceiling]"
        ),
    ] = None,
    known_budget: Annotated[
        float | None,
        Option(help="The attacker's total change to the rewards, if known. Adds steady:budget=…"),
    ] = None,
    max_budget: Annotated[
        float | None, Option(help="The upper limit of the hijack search.")
    ] = None,
    source: ArmsOptions,
    columns: ContextColumns = None,
    label: Label = None,
    weights: Weights = None,
    source_cap: options.SourceCap = defaults.SOURCE_CAP,
    delay: options.Delay = 0,
    batch: options.Batch = 1,
    search: Annotated[
        str,
        Option(metavar="auto|full|reduced|minimal", help="The search effort; auto is by speed."),
    ] = "auto",
    runs: Annotated[
        int | None, options.make_integer_option("Runs per statistic. [default: 64, by --search]")
    ] = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    plugin: options.Plugins = None,
    uncompiled: options.Uncompiled = False,
    report_path: Annotated[
        Path | None, Option("--report", metavar="FILE", help="Also write an HTML page to share.")
    ] = None,
    csv_path: Annotated[
        Path | None, Option("--csv", metavar="FILE", help="Also write the rows for a spreadsheet.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Find how cheaply each policy can be hijacked on your data, and which to run."""
    outputs = [(csv_path, [".csv"]), (report_path, [".html", ".htm"])]
    for path, suffixes in outputs:
        if path is not None:
            options.check_output_path(path, suffixes, file)
    options.load_plugins(plugin)
    environment = EnvironmentOptions(source, columns, label, weights)
    arms = environment.build_arms(file)
    with options.connect_scheduler(scheduler) as client:
        report = audit(
            arms,
            horizon,
            policies=policy or None,
            threats=threat or DEFAULT_THREATS,
            attacks=attack or None,
            target=parse_arm(arms, target),
            budget=budget,
            known_budget=known_budget,
            max_budget=max_budget,
            source_cap=source_cap,
            delay=delay,
            batch=batch,
            search=search,
            runs=runs,
            seed=seed,
            workers=workers,
            client=client,
            compiled=not uncompiled,
        )
    if file is not None and label is None:
        report.warnings[:0] = collect_fraud_warnings(file, source)
    context = [*(environment.format_file_options(file) or build_arms_options(arms) or [])]
    context += [f"--plugin={path}" for path in plugin or []]
    if as_json:
        options.print_json(report.summary(context))
    else:
        print(format_report(report, context))
    for path in filter(None, (csv_path, report_path)):
        write_report(report, path, context=context, workers=workers, compiled=not uncompiled)
        print(f"Wrote {make_printable(str(path))}", file=sys.stderr)
