"""The digest of every input that a cell's results depend on, and of nothing else.

It covers the methods, constants and fields of every component before the first round. It therefore
changes with an edited default, a global or a file that `start` reads, but not with comments.
"""

import hashlib
import secrets
from collections.abc import Iterator
from types import FunctionType

import numpy as np

from steadyarm.core.compiled import Compiled, is_built_in
from steadyarm.core.introspection import is_library
from steadyarm.jit.fingerprint import compute_digest, compute_fingerprint
from steadyarm.jit.layout import Layout, get_layout
from steadyarm.jit.state import iterate_components
from steadyarm.simulation.config import SimulationConfig


class CellKeys:
    """It memoizes each class's digest, so an instance is valid for one sweep only."""

    def __init__(self, compiled: bool) -> None:
        self._compiled = compiled
        self._class_digests: dict[type, str] = {}

    def compute_key(self, config: SimulationConfig, state: Compiled) -> str:
        """`state` is the result of `config.build_state()`."""
        if config.is_external:
            # Plain Python can reach anything, so no digest covers it.
            return secrets.token_hex()
        layouts: dict[int, Layout] = {}
        components = iterate_components(state)
        tokens = [list(self._describe(each, get_layout(each, layouts))) for each in components]
        return compute_digest(config.runs, config.horizon, tokens)

    def _describe(self, component: Compiled, layout: Layout) -> Iterator[object]:
        yield from (self._digest_class(type(component)), layout.constants)
        for name, field in layout.fields.items():
            yield from (name, field.kind)
            if field.kind not in ("component", "virtual", "components"):
                array = np.asarray(getattr(component, name))
                yield from (array.dtype.str, array.shape, hashlib.blake2b(array.tobytes()).digest())

    def _digest_class(self, cls: type) -> str:
        if cls not in self._class_digests:
            # Plain Python can reach anything, so no digest can cover a user's class there.
            is_covered = self._compiled or is_built_in(cls)
            # By method, because the digest of a whole class also covers its name and its bases'.
            methods = [
                (name, compute_fingerprint(member))
                for base in cls.__mro__
                if not is_library(base.__module__)
                for name, member in sorted(vars(base).items())
                if isinstance(member, FunctionType) and not name.startswith("__")
            ]
            self._class_digests[cls] = (
                compute_digest(methods) if is_covered else secrets.token_hex()
            )
        return self._class_digests[cls]
