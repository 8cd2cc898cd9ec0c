"""Commands that manage stored experiments in their database. Running servers follow at once."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from steadyarm.cli import options
from steadyarm.core import defaults
from steadyarm.core.errors import InputError
from steadyarm.core.text import make_printable
lazy from steadyarm.live import Revocation
lazy from steadyarm.live.formatting import format_summary
lazy from steadyarm.live.stored import Experiment, Store

app = typer.Typer(help="Manage stored experiments.", no_args_is_help=True, rich_markup_mode=None)

Name = Annotated[str, Argument(help="The experiment.")]
Sources = Annotated[list[str] | None, Argument(help="Sources, as the application sends them.")]
Fingerprints = Annotated[
    list[str] | None, Option("--fingerprint", help="A source's fingerprint, from the summary.")
]
SourceFile = Annotated[
    Path | None,
    Option("--file", exists=True, dir_okay=False, help="The .json file of inspect --suspects."),
]
IsConfirmed = Annotated[bool, Option("--yes", help="Do not ask for confirmation.")]


@app.command("create")
def create_experiment(
    name: Name,
    arms: Annotated[list[str], Argument(help="The names of the arms.")],
    policy: Annotated[str, Option(help="A spec string.")] = defaults.POLICY,
    sticky: Annotated[bool, Option("--sticky", help="A source keeps its arm.")] = False,
    floor: Annotated[float, Option(help="The share of traffic that every arm keeps.")] = 0.0,
    db: options.Database = options.DEFAULT_DATABASE,
    plugin: options.Plugins = None,
) -> None:
    """Create an experiment with rewards from 0 to 1."""
    options.load_plugins(plugin)
    with Store(db) as store:
        _print_summary(store.create(name, policy, arms, floor=floor, sticky=sticky))


@app.command("list")
def list_experiments(db: options.Database = options.DEFAULT_DATABASE) -> None:
    """Print the names of the experiments."""
    with _open_store(db, None) as store:
        for name in store.names():
            print(make_printable(name))


@app.command("show")
def show_experiment(
    name: Name,
    as_json: options.AsJson = False,
    db: options.Database = options.DEFAULT_DATABASE,
    plugin: options.Plugins = None,
) -> None:
    """Print the state, the verdict and each arm's estimate."""
    with _open_store(db, plugin) as store:
        experiment = store.open(name)
        if as_json:
            verdict = asdict(experiment.get_verdict())
            options.print_json(asdict(experiment.summary()) | {"verdict": verdict})
        else:
            _print_summary(experiment)


@app.command("pause")
def pause_experiment(
    name: Name,
    arm: Annotated[str | None, Option(help="The arm to serve. [default: the first]")] = None,
    db: options.Database = options.DEFAULT_DATABASE,
    plugin: options.Plugins = None,
) -> None:
    """Serve one arm to everyone, and make no decisions."""
    with _change_experiment(name, db, plugin) as experiment:
        experiment.pause(arm)


@app.command("resume")
def resume_experiment(
    name: Name, db: options.Database = options.DEFAULT_DATABASE, plugin: options.Plugins = None
) -> None:
    """Make decisions again."""
    with _change_experiment(name, db, plugin) as experiment:
        experiment.resume()


@app.command("conclude")
def conclude_experiment(
    name: Name,
    winner: Annotated[str | None, Option(help="[default: the verdict's winner]")] = None,
    db: options.Database = options.DEFAULT_DATABASE,
    plugin: options.Plugins = None,
) -> None:
    """Give all traffic to the winner."""
    with _change_experiment(name, db, plugin) as experiment:
        experiment.conclude(winner)


@app.command("floor")
def set_floor(
    name: Name,
    share: Annotated[float, Argument(help="The share of traffic to keep, from 0 to 1.")],
    arm: Annotated[list[str] | None, Option(help="An arm to change. [default: all]")] = None,
    db: options.Database = options.DEFAULT_DATABASE,
    plugin: options.Plugins = None,
) -> None:
    """Change the minimum share of traffic of some or all arms."""
    with _change_experiment(name, db, plugin) as experiment:
        experiment.set_floor(dict.fromkeys(arm, share) if arm else share)


@app.command("revoke")
def revoke_sources(
    name: Name,
    sources: Sources = None,
    fingerprint: Fingerprints = None,
    file: SourceFile = None,
    partly: Annotated[bool, Option("--partly", help="Undo what can be undone.")] = False,
    yes: IsConfirmed = False,
    db: options.Database = options.DEFAULT_DATABASE,
    plugin: options.Plugins = None,
) -> None:
    """Undo the decisions of sources, and ignore them from now on."""
    arguments = _read_sources(sources, fingerprint, file)
    with _open_store(db, plugin) as store:
        experiment = store.open(name)
        _confirm(f'Revoke these sources in "{name}"?', yes)
        _print_revocation(experiment.revoke(**arguments, partly=partly))


@app.command("erase")
def erase_sources(
    name: Name,
    sources: Sources = None,
    fingerprint: Fingerprints = None,
    file: SourceFile = None,
    yes: IsConfirmed = False,
    db: options.Database = options.DEFAULT_DATABASE,
    plugin: options.Plugins = None,
) -> None:
    """Undo the decisions of sources, and remove their keys from the database."""
    arguments = _read_sources(sources, fingerprint, file)
    with _open_store(db, plugin) as store:
        experiment = store.open(name)
        _confirm(f'Erase these sources from "{name}"?', yes)
        _print_revocation(experiment.erase(**arguments))


@app.command("retention")
def set_retention(
    name: Name,
    days: Annotated[float | None, Option(help="The age at which events are deleted.")] = None,
    keep_all: Annotated[bool, Option("--keep-all", help="Delete no more events.")] = False,
    yes: IsConfirmed = False,
    db: options.Database = options.DEFAULT_DATABASE,
    plugin: options.Plugins = None,
) -> None:
    """Show or change after how many days events are deleted."""
    if keep_all and days is not None:
        raise InputError("Give only one of --days and --keep-all.")
    with _open_store(db, plugin) as store:
        experiment = store.open(name)
        if keep_all:
            experiment.set_retention(None)
        elif days is not None:
            _confirm(f'Delete the events of "{name}" after {days:g} days?', yes)
            experiment.set_retention(days * 86_400)
            experiment.compact()
        seconds = experiment.retention
    print(f"Events are kept for {seconds / 86_400:g} days." if seconds else "All events are kept.")


@app.command("delete")
def delete_experiment(
    name: Name, yes: IsConfirmed = False, db: options.Database = options.DEFAULT_DATABASE
) -> None:
    """Delete an experiment with all of its events."""
    with _open_store(db, None) as store:
        _confirm(f'Delete "{name}" with all of its events?', yes)
        store.delete(name)


def export_experiment(
    name: Name,
    file: Annotated[Path, Argument(help="A .parquet or .csv file, which audit reads.")],
    db: options.Database = options.DEFAULT_DATABASE,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing file.")] = False,
    plugin: options.Plugins = None,
) -> None:
    """Write a stored experiment's decisions and rewards to a file."""
    options.check_output_path(file, [".parquet", ".csv"])
    if file.exists() and not overwrite:
        raise InputError(f"{file} exists already. Give another name, or add --overwrite.")
    with _open_store(db, plugin) as store:
        omitted_count = store.open(name).export(file)
    if omitted_count:
        message = f"The first {omitted_count:,} decisions are missing: retention has deleted them."
        print(message, file=sys.stderr)


def _open_store(db: str, plugins: list[Path] | None) -> Store:
    options.load_plugins(plugins)
    if "://" not in db and not Path(db).exists():
        raise InputError(f"There is no database {db}. Pass an existing one with --db.")
    return Store(db)


@contextmanager
def _change_experiment(name: str, db: str, plugins: list[Path] | None) -> Iterator[Experiment]:
    with _open_store(db, plugins) as store:
        yield (experiment := store.open(name))
        _print_summary(experiment)


def _print_summary(experiment: Experiment) -> None:
    print(format_summary(experiment.name, experiment.summary(), experiment.get_verdict()))


def _print_revocation(result: Revocation) -> None:
    print(f"Rewards undone: {result:,}")
    if unknown_count := result.unknown_count:
        message = (
            f"Unknown to this experiment: {unknown_count:,} of {result.source_count:,} sources."
        )
        print(message, file=sys.stderr)


def _confirm(question: str, is_confirmed: bool) -> None:
    if is_confirmed:
        return
    if not sys.stdin.isatty():
        raise InputError("This cannot be undone. Add --yes to confirm it.")
    typer.confirm(f"{make_printable(question)} This cannot be undone.", abort=True)


def _read_sources(
    sources: list[str] | None, fingerprints: list[str] | None, file: Path | None
) -> dict[str, Any]:
    """The arguments of `revoke` and `erase`."""
    if sum(map(bool, (sources, fingerprints, file))) != 1:
        raise InputError("Give exactly one of sources, --fingerprint and --file.")
    if file is None:
        return {"source": sources or None, "fingerprint": fingerprints or None}
    try:
        content = json.loads(file.read_bytes())
        if {"source", "fingerprint"} & content.keys():
            return {key: content.get(key) for key in ("source", "fingerprint")}
    except (AttributeError, OSError, ValueError) as error:
        raise InputError(
            f"{file} cannot be read as a JSON object: {error}. "
            "steadyarm inspect writes one with --suspects FILE.json."
        ) from None
    raise InputError(f'{file} must have a list named "source" or "fingerprint".')
