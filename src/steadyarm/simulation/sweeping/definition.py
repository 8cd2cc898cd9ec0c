"""A sweep's definition in a TOML file. It holds only data, so reading one runs no code."""

import inspect
import os
import tomllib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from steadyarm.arms import (
    Arms,
    Bernoulli,
    Beta,
    Contextual,
    Decaying,
    Empirical,
    Gaussian,
    Linear,
    Logistic,
    Piecewise,
    Seasonal,
)
from steadyarm.core.checks import check_choice, check_list
from steadyarm.core.errors import InputError, make_unknown_error
from steadyarm.simulation.sweeping.grid import build_cells, name_instance
lazy from steadyarm.simulation.contextual.reading import read_contextual_table
lazy from steadyarm.tables import read_arms, read_table

_KINDS: dict[str, Callable[..., Arms]] = {
    "bernoulli": Bernoulli,
    "beta": Beta,
    "contextual": Contextual,
    "decaying": Decaying,
    "empirical": Empirical,
    "gaussian": Gaussian,
    "linear": Linear,
    "logistic": Logistic,
    "piecewise": Piecewise,
    "seasonal": Seasonal,
}
_MAX_BYTES = 20_000_000


def read_definition(
    path: str | os.PathLike[str], report_notes: Callable[[list[str]], None] | None = None
) -> dict[str, Any]:
    """The arguments of `build_cells` that a file gives.

    `report_notes` is called with the notes on each data file that the definition names.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            "The first argument of sweep is a TOML file. Give the rest by name, as in "
            'sweep(policies=["ucb"], instances={"easy": [0.9, 0.8]}).'
        )
    definition = _parse_toml(Path(path))
    _check_keys(definition, inspect.signature(build_cells).parameters)
    instances = definition.get("instances")
    for name, given in instances.items() if isinstance(instances, dict) else ():
        if name in inspect.signature(build_cells).parameters:
            raise InputError(
                f'{path}: "{name}" stands under [instances], where it would be the name of some '
                "arms. Move it above that line."
            )
        with name_instance(name):
            if isinstance(given, dict) and "file" in given:
                definition["instances"][name], notes = _read_arms(Path(path).parent, given)
                if report_notes is not None:
                    report_notes([f'Instance "{name}":', *notes])
            elif isinstance(given, dict):
                definition["instances"][name] = _build_arms(**given)
    return definition


def _parse_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is over {_MAX_BYTES:,} bytes, too long for a sweep.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{path} is not in UTF-8, as TOML must be. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def _read_arms(directory: Path, settings: dict[str, Any]) -> tuple[Arms, list[str]]:
    """Read the data that `file` names, relative to `directory`, with the other keys as options."""
    options = dict(settings)
    files = check_list("file", options.pop("file"))
    if not all(isinstance(file, str) for file in files):
        raise InputError(f"file must be a path or a list of paths, not {settings['file']!r}.")
    _check_keys(options, [*list(inspect.signature(read_arms).parameters)[1:], "context", "label"])
    read = read_contextual_table if options.keys() & {"context", "label"} else read_table
    reading = read([directory / Path(file).expanduser() for file in files], **options)
    return reading.arms, reading.notes


def _build_arms(kind: object = "bernoulli", **settings: Any) -> Arms:
    family = _KINDS[check_choice("kind", kind, _KINDS)]
    _check_keys(settings, [*inspect.signature(family).parameters, "kind"])
    if not isinstance(settings.get("names", []), list):
        raise InputError("names must be a list, with a name for each arm.")
    for name, parameter in inspect.signature(family).parameters.items():
        if parameter.default is parameter.empty and name not in settings:
            raise InputError(f'Arms of kind "{kind}" require the key "{name}".')
    return family(**settings)


def _check_keys(given: dict[str, Any], known: Collection[str]) -> None:
    for key in given:
        if key not in known:
            raise make_unknown_error("setting", key, known)
