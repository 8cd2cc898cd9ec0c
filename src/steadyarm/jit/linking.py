"""Libraries for the functions that only ever run as part of an entry point.

Numba would link each function with its callees, optimize the result and turn it into machine code,
and then repeat all of that in every caller. Here only the entry point does, which is faster.
"""

from typing import Any

from llvmlite.binding import Linkage, parse_bitcode
from numba import types
from numba.core.codegen import JITCodeLibrary, RuntimeLinker
from numba.core.environment import lookup_environment
from numba.core.runtime import rtsys

from steadyarm.jit.aliasing import mark_array_accesses

_MANGLED_PREFIX, _ADDRESS_PREFIX = "_ZN", "numba.dynamic.globals"


class LinkOnlyLibrary(JITCodeLibrary):
    """Makes machine code only if it holds addresses, as Numba's recursive calls do."""

    #: The bitcode of every function that this one reaches, callees first, with the environments
    #: that `print` and exceptions need. It is empty if the library has machine code.
    modules: dict[bytes, list[Any]]

    def __init__(self, state: Any, source: Any) -> None:
        super().__init__(state.targetctx.codegen(), source.__qualname__)
        self._state, self._source, self.modules = state, source, {}

    @property
    def codegen(self) -> Any:
        """Numba asks for this only to call `set_env`, which writes into machine code."""
        return self if self.modules else self._codegen

    def set_env(self, name: str, environment: Any) -> None:
        pass

    def add_ir_module(self, module: Any) -> None:
        # The name ends in the function's digest, which tells it from Numba's own helpers.
        for function in module.functions:
            if function.blocks and self._source.__qualname__[-32:] in function.name:
                function.attributes.update(self._source.attributes)
                mark_array_accesses(function)
        super().add_ir_module(module)

    def finalize(self) -> None:
        callees = [each for each in dict.fromkeys(self._linking_libraries) if each != rtsys.library]
        kinds = map(type, self._state.typemap.values())
        if (
            types.RecursiveCall in kinds
            or any(map(_needs_machine_code, callees))
            or holds_addresses(self)
        ):
            super().finalize()
            return
        module = self._final_module
        defined = {function.name for function in module.functions if not function.is_declaration}
        for callee in callees:
            if isinstance(callee, LinkOnlyLibrary):
                self.modules |= callee.modules
            else:
                module.link_in(callee._get_module_for_linking(), preserve=True)
        for function in module.functions:
            if function.name in defined and function.linkage == Linkage.external:
                function.linkage = Linkage.linkonce_odr
            elif not function.is_declaration and function.name.startswith(_MANGLED_PREFIX):
                # Another process may give the name of one of Numba's helpers to different code.
                function.linkage = Linkage.internal
        environments = (lookup_environment(each.name) for each in module.global_variables)
        own = {module.as_bitcode(): [each for each in environments if each and each.can_cache()]}
        self.set_modules(self.modules | own)

    def set_modules(self, modules: dict[bytes, list[Any]]) -> None:
        self.modules, self._finalized = modules, True

    def _get_module_for_linking(self) -> Any:
        if not self.modules:
            return super()._get_module_for_linking()
        # Callers come first, because the linker drops a function that is not referenced yet.
        linked, *callees = map(parse_bitcode, reversed(self.modules))
        for callee in callees:
            linked.link_in(callee)
        return linked


def _needs_machine_code(library: Any) -> bool:
    if isinstance(library, LinkOnlyLibrary):
        return not library.modules
    return holds_addresses(library)


def holds_addresses(library: Any) -> bool:
    """Whether its code is valid only in this process, as that of recursive functions is."""
    names = (variable.name for variable in library._final_module.global_variables)
    return any(name.startswith((RuntimeLinker.PREFIX, _ADDRESS_PREFIX)) for name in names)


def attach_environments(entry: Any) -> None:
    """Set the environments of the functions that were linked into an entry point."""
    for environment in entry._find_referenced_environments():
        entry.library.codegen.set_env(environment.env_name, environment)
