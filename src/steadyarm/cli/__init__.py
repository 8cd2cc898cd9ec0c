"""The `steadyarm` command. Each subcommand parses, calls the library and prints.

Command modules import the library lazily, so that `--help` loads no heavy dependency.
"""

import gc
import io
import os
import sys
from typing import Annotated

import typer

import steadyarm
from steadyarm.cli import (
    auction,
    audit,
    evaluate,
    experiment,
    inspect,
    leaderboard,
    listing,
    options,
    serve,
    simulate,
    study,
    sweep,
)
from steadyarm.core.errors import SteadyarmError
from steadyarm.core.text import make_printable

_EXIT_ERROR, _EXIT_INTERRUPTED = 2, 130

app = typer.Typer(
    help=steadyarm.__doc__,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("audit")(audit.run_audit)
app.command("evaluate")(evaluate.run_evaluation)
app.command("inspect")(inspect.run_inspection)
app.command("simulate")(simulate.run_simulation)
app.command("sweep")(sweep.run_sweep)
app.command("auction")(auction.run_auction)
app.command("study")(study.run_named_study)
app.command("serve")(serve.run_server)
app.add_typer(experiment.app, name="experiment")
app.command("export")(experiment.export_experiment)
app.command("backup")(serve.back_up_database)
app.command("leaderboard")(leaderboard.run_leaderboard)
app.command("list")(listing.list_components)


@app.callback(invoke_without_command=True)
def _handle_global_options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        print(steadyarm.__version__)
        raise typer.Exit


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="steadyarm")
    except SteadyarmError as error:
        print("\n".join(map(make_printable, str(error).splitlines())), file=sys.stderr)
        sys.exit(_EXIT_ERROR)
    except Exception as error:
        if (plugin_traceback := options.format_plugin_error(error)) is None:
            raise
        print(plugin_traceback, end="", file=sys.stderr)
        sys.exit(_EXIT_ERROR)
    except SystemExit as exit_request:
        if exit_request.code == _EXIT_INTERRUPTED:
            # A normal exit would join threads that are still compiling or running a policy.
            sys.stdout.flush()
            # This releases the semaphores of a process pool, which would be reported as leaked.
            gc.collect()
            os._exit(_EXIT_INTERRUPTED)
        raise
