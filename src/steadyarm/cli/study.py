import textwrap
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from steadyarm.cli import options
from steadyarm.core.text import WIDTH, make_printable
lazy from steadyarm.studies import all_studies, run_study


def run_named_study(
    name: Annotated[str | None, Argument(help="The study. Omit it to list all.")] = None,
    quick: Annotated[bool, Option("--quick", help="Run a reduced version, in seconds.")] = False,
    out: Annotated[
        Path, Option(metavar="DIR", help="Output directory for the table and figures.")
    ] = Path("studies"),
    policy: Annotated[
        list[str] | None,
        Option(metavar="SPEC", help="Study this policy, not the paper's; repeat for more."),
    ] = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    plugin: options.Plugins = None,
    as_json: options.AsJson = False,
) -> None:
    """Run an experiment of the papers, and report which of its claims held."""
    options.load_plugins(plugin)
    if name is None:
        _list_studies(as_json)
        return
    report = run_study(name, quick=quick, out=out, policy=policy, seed=seed, workers=workers)
    files = [str(path) for path in report.get_paths(out)]
    if as_json:
        options.print_json(report.summary() | {"files": files})
    else:
        print(report, "", *(f"Wrote {make_printable(file)}" for file in files), sep="\n")


def _list_studies(as_json: bool) -> None:
    studies = all_studies().values()
    if as_json:
        fields = ("name", "summary", "takes_policy")
        rows = [{field: getattr(study, field) for field in fields} for study in studies]
        options.print_json({"studies": rows})
        return
    for study in studies:
        print(study.name + (" [--policy SPEC]" if study.takes_policy else ""))
        print(textwrap.indent(textwrap.fill(study.summary, WIDTH - 4), " " * 4))
