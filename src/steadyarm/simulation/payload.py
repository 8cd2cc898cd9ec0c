"""Jobs and outcomes as bytes.

Workers have the installed packages, but not the user's script, notebook, plugin or their
sibling modules. Those are therefore serialized with each job, as currently loaded.
"""

import contextlib
import io
import pickle
import sys
import threading
from annotationlib import Format, get_annotations
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from steadyarm.core.compiled import Compiled, is_built_in
from steadyarm.core.errors import InputError
from steadyarm.core.introspection import is_installed, read_annotations, resolve_import
from steadyarm.core.specs import Configurable
from steadyarm.jit.fingerprint import list_names

# Packing changes cloudpickle's registry, and unpacking changes that of the specs.
_registries = threading.Lock()


def pack(job: object) -> tuple[bytes, list[type]]:
    """The job with what it needs of the user's modules, and the user's classes that it holds."""
    while True:
        module_ids = _get_module_ids()
        packed = _pack_modules(job, _list_user_modules(module_ids))
        # Packing resolves lazy imports, and a module that it has loaded must be packed too.
        if _get_module_ids() == module_ids:
            return packed


def _get_module_ids() -> tuple[int, ...]:
    return tuple(map(id, list(sys.modules.values())))


@lru_cache(maxsize=1)
def _list_user_modules(cache_key: object) -> list[ModuleType]:
    """The loaded modules outside site-packages and the standard library, even without a file."""
    return [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and module.__name__ == name
        and ((vars(module).get("__file__") or "").endswith(".py") or not module.__spec__)
        and not is_installed(name)
    ]


def _pack_modules(job: object, user_modules: list[ModuleType]) -> tuple[bytes, list[type]]:
    buffer = io.BytesIO()
    pickler = _JobPickler(buffer, user_modules)
    with _registries, contextlib.ExitStack() as stack:
        for module in user_modules:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            pickler.dump(job)
            pickler.dump(pickler.classes)
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(
                f"Your code cannot be sent to the cluster or to a worker process: {error}. Keep "
                "open files, locks and connections out of policies, attacks and the globals that "
                "they use, or run with workers=1 and no cluster."
            ) from error
    return buffer.getvalue(), pickler.classes


def unpack(packed: bytes) -> tuple[Any, list[type]]:
    """A copy of the job, and of the user's classes in the order that `pack` gave."""
    unpickler = pickle.Unpickler(io.BytesIO(packed))
    with _registries:
        job, classes = unpickler.load(), unpickler.load()
        for cls in classes:
            # Unpickling creates each class without attributes, so it was registered under its
            # default name.
            if issubclass(cls, Configurable):
                cls.__init_subclass__()
    return job, classes


def pack_outcome(outcome: object, classes: list[type]) -> bytes:
    """The user's classes go back as their indices in `classes`, so that no copy replaces them."""
    indices = {id(cls): index for index, cls in enumerate(classes)}

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: object) -> int | None:
            return indices.get(id(value))

    buffer = io.BytesIO()
    Pickler(buffer).dump(outcome)
    return buffer.getvalue()


def unpack_outcome(packed: bytes, classes: list[type]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> type:
            return classes[index]

    return Unpickler(io.BytesIO(packed)).load()


class _JobPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, user_modules: list[ModuleType]) -> None:
        super().__init__(file)
        self.classes: list[type] = []
        self._user_modules = {"__main__", *(module.__name__ for module in user_modules)}

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, type) and issubclass(value, Compiled) and not is_built_in(value):
            self.classes.append(value)
            _freeze_annotations(value)
        elif isinstance(value, FunctionType) and value.__module__ in self._user_modules:
            _freeze_annotations(value)
            for name in value.__globals__.keys() & list_names(value.__code__):
                target = resolve_import(value.__globals__[name])
                if not isinstance(target, ImportError):
                    value.__globals__[name] = target
        return super().reducer_override(value)


def _freeze_annotations(owner: Any) -> None:
    """Evaluate annotations here, where their module exists. Undefined ones become strings."""
    texts = get_annotations(owner, format=Format.STRING)
    owner.__annotations__ = {
        name: texts[name] if "ForwardRef(" in repr(hint) else hint
        for name, hint in read_annotations(owner).items()
    }
