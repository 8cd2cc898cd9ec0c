"""`core.lanes` and `core.vectors` as LLVM vectors. Importing this registers them with Numba."""

from steadyarm.jit.simd import arithmetic, arrays, primitives, vectors

__all__ = ["arithmetic", "arrays", "primitives", "vectors"]
