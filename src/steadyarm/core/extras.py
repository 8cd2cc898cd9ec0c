"""The optional dependencies."""

from importlib.util import find_spec

from steadyarm.core.errors import SteadyarmError


def require_extra(extra: str, feature: str, *packages: str) -> None:
    """Raise unless the `packages` that `feature` needs are installed. None of them is imported."""
    if not all(map(find_spec, packages)):
        raise SteadyarmError(
            f'{feature} needs the "{extra}" extra. In a clone, run: pip install ".[{extra}]"'
        )
