"""Options that several commands share."""

import json
import os
import re
import sys
import traceback
from contextlib import AbstractContextManager, nullcontext
from decimal import Decimal, InvalidOperation
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from typer import BadParameter, Option
lazy from distributed import Client

from steadyarm.core.errors import InputError
lazy from steadyarm.simulation.cluster import connect
lazy from steadyarm.simulation.external.policy import ExternalPolicy

DEFAULT_DATABASE = "steadyarm.db"

_PLUGIN_PREFIX = "plugin_"


def parse_integer(text: str) -> int:
    """Also accepts 1e6, 1_000_000 and 1,000,000."""
    text = str(text)  # Typer passes defaults through the parser too.
    digits = text.replace(",", "") if re.fullmatch(r"\d{1,3}(,\d{3})+", text) else text
    try:
        number = Decimal(digits)
        if number.is_finite() and number.adjusted() < 30 and number == int(number):
            return int(number)
    except InvalidOperation:
        pass
    raise BadParameter(f'"{text}" is not an integer.')


def make_integer_option(help_text: str, **extra: Any) -> Any:
    return Option(parser=parse_integer, metavar="N", help=help_text, **extra)


Horizon = Annotated[int, make_integer_option("Rounds, or visits, in a run.")]
Runs = Annotated[int, make_integer_option("The number of independent runs.")]
Seed = Annotated[int, make_integer_option("The random seed.")]
Delay = Annotated[int, make_integer_option("The reward delay, in rounds.")]
Batch = Annotated[int, make_integer_option("The rounds between policy updates.")]
SourceCap = Annotated[
    Any,
    Option(
        parser=lambda text: (
            {"auto": "auto", "none": None}[text]
            if text in ("auto", "none")
            else parse_integer(text)
        ),
        metavar="auto|N|none",
        help="The source defence: adaptive weights, or the visits learned from per identity.",
    ),
]
Workers = Annotated[int | None, make_integer_option("Threads or processes. [default: all cores]")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
]
Uncompiled = Annotated[bool, Option("--uncompiled", help="Run as plain Python, for debugging.")]
AsJson = Annotated[bool, Option("--json", help="Print only one JSON object.")]
Database = Annotated[
    str,
    Option(
        "--db",
        metavar="URL",
        envvar="STEADYARM_DB",
        help="An SQLite file, sqlite:///PATH or postgresql://USER@HOST/NAME.",
    ),
]
Plugins = Annotated[
    list[Path] | None,
    Option(
        "--plugin",
        exists=True,
        dir_okay=False,
        help="A Python file whose policies and attacks become available by name.",
    ),
]


def load_plugins(paths: list[Path] | None) -> None:
    for path in paths or []:
        spec = spec_from_file_location(_PLUGIN_PREFIX + path.stem, path)
        if spec is None or spec.loader is None:
            raise InputError(f"{path} is not a Python file.")
        # Like a script, the plugin can import modules from its own directory.
        sys.path.append(str(path.resolve().parent))
        module = sys.modules[spec.name] = module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except SyntaxError as error:
            raise InputError(f"{path}, line {error.lineno}: {error.msg}.") from None
        for name, value in vars(module).items():
            if isinstance(value, ExternalPolicy):
                value.set_default_name(name)


def get_plugin(path: Path) -> ModuleType:
    """The module that `load_plugins` has loaded from `path`."""
    return sys.modules[_PLUGIN_PREFIX + path.stem]


def format_plugin_error(error: Exception) -> str | None:
    """The traceback of `error` with plugin frames only, or None if it has no such frames."""
    frames = [
        frame
        for frame in traceback.walk_tb(error.__traceback__)
        if frame[0].f_globals.get("__name__", "").startswith(_PLUGIN_PREFIX)
    ]
    lines = traceback.StackSummary.extract(iter(frames)).format()
    return "".join([*lines, *traceback.format_exception_only(error)]) if frames else None


def connect_scheduler(scheduler: str | None) -> AbstractContextManager[Client | None]:
    return nullcontext() if scheduler is None else connect(scheduler)


def print_json(content: dict[str, Any]) -> None:
    print(json.dumps(content, indent=2, allow_nan=False))


def check_output_path(path: Path, suffixes: list[str], input_file: Path | None = None) -> None:
    """Reject an unwritable output path before the computation starts."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in {' or '.join(suffixes)}.")
    if not path.parent.is_dir():
        raise InputError(f"{path} cannot be written: there is no directory {path.parent}.")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"{path} cannot be written.")
    if input_file and input_file.exists() and path.exists() and path.samefile(input_file):
        raise InputError(
            f"Output path {path} is the input file, which is being audited or inspected. "
            "Choose another path."
        )
