import re
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from steadyarm.cli import options
from steadyarm.cli.arms import ArmsOptions, expand_arms_options, parse_numbers, print_notes
from steadyarm.core.errors import InputError
lazy from steadyarm.analysis.evaluation import OverlapWarning, evaluate_policy

_OMITTED_OPTIONS = (
    "mean", "user", "totals", "repeats", "unit", "periods", "means", "sigma", "concentration"
)  # fmt: skip


def _make_option(help_text: str, metavar: str = "COLUMN") -> Any:
    return Option(metavar=metavar, help=help_text)


@partial(expand_arms_options, omitted=_OMITTED_OPTIONS)
def run_evaluation(
    file: Annotated[Path, Argument(help="A log with an arm, a reward and a propensity per row.")],
    *,
    allocation: Annotated[
        list[str] | None,
        _make_option("A fixed allocation, as in a=0.2,b=0.8. [default: uniform]", "ARM=SHARE,…"),
    ] = None,
    agent: Annotated[Path | None, _make_option("A saved agent.", "FILE")] = None,
    function: Annotated[
        str | None, _make_option("A function of a row's context, from a --plugin file.", "NAME")
    ] = None,
    estimator: Annotated[str, _make_option("The estimator.", "ips|snips|dm|dr")] = "snips",
    confidence: Annotated[float, Option(help="The level of the interval.")] = 0.95,
    propensity: Annotated[str | None, _make_option("The column of propensities.")] = None,
    source: Annotated[
        str | None, Option("--source", "--user", metavar="COLUMN", help="The column of user ids.")
    ] = None,
    context: Annotated[
        list[str] | None, _make_option("A column that was known before the choice; repeatable.")
    ] = None,
    reading: ArmsOptions,
    plugin: options.Plugins = None,
    as_json: options.AsJson = False,
) -> None:
    """Estimate what another policy would have earned on a log."""
    if sum(map(bool, (allocation, agent, function))) > 1:
        raise InputError("Specify only one of --allocation, --agent and --function.")
    options.load_plugins(plugin)
    policy = _find_function(function, plugin or []) if function else agent or "uniform"
    with warnings.catch_warnings(action="ignore", category=OverlapWarning):
        estimate = evaluate_policy(
            file,
            _parse_allocation(allocation) if allocation else policy,
            estimator=estimator,
            confidence=confidence,
            context=context or None,
            propensity=propensity,
            source=source,
            **reading.build_keywords(),
        )
    print_notes(estimate.notes)
    if as_json:
        options.print_json(estimate.summary())
    else:
        print(estimate)
    if estimate.overlap_problem:
        sys.stdout.flush()
        raise InputError(estimate.overlap_problem)


def _parse_allocation(items: list[str]) -> dict[str, float]:
    """An entry ends at a comma after its share, so a name may contain commas and equals signs."""
    shares: dict[str, float] = {}
    for item in items:
        *parts, rest = re.split(r"=\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?%?)\s*(?:,\s*|$)", item)
        if rest or not parts:
            raise InputError(f'--allocation takes ARM=SHARE, as in a=0.2,b=0.8, not "{item}".')
        for name, share in zip(parts[::2], parts[1::2], strict=True):
            if name in shares:
                raise InputError(f'--allocation gives two shares for arm "{name}".')
            [shares[name]] = parse_numbers("allocation", share)
    return shares


def _find_function(name: str, plugins: list[Path]) -> Any:
    for path in plugins:
        if callable(function := getattr(options.get_plugin(path), name, None)):
            return function
    raise InputError(f'No --plugin file defines the function "{name}".')
