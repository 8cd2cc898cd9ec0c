"""Compiles `Compiled` objects to machine code. No other package imports Numba.

- `layout` determines which attributes compiled code sees, and their offsets.
- `compiled_object` copies an object into one memory block with that layout, and binds its methods.
  `interpreted_object` has the same interface for plain Python.
- `numba_types` and `lowering` make Numba treat a pointer to such a block as the object, and `simd`
  adds lanes, with which one object represents several runs.
- `functions` and `pipeline` compile methods and the functions that they call, using `super_calls`,
  `pruning`, `builtins`, `arrays`, `runtime_checks`, `aliasing` and `linking`.
- `entry` builds the entry points for Python and for virtual calls.
- `fingerprint` digests every input of the machine code, and `cache` stores the code by that digest.
  `bitcode_cache` stores single functions there too.
- `state` copies, exports and imports an object's fields.
"""

from steadyarm.core.compiled import Compiled
from steadyarm.jit.interpreted_object import InterpretedObject
lazy from steadyarm.jit.compiled_object import CompiledObject
lazy from steadyarm.jit.simd.avx2 import has_only_avx2

__all__ = ["CompiledObject", "InterpretedObject", "Runtime", "create_runtime", "has_only_avx2"]

type Runtime[Root: Compiled] = CompiledObject[Root] | InterpretedObject[Root]


def create_runtime[Root: Compiled](
    root: Root, compiled: bool, *, checked: bool = False
) -> Runtime[Root]:
    """Bind `root` for execution as machine code or as plain Python."""
    return CompiledObject(root, checked=checked) if compiled else InterpretedObject(root)
