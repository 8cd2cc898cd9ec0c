"""Base class, annotations and decorators for compiled code. This module does not load Numba."""

from abc import ABC
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray


class ArrayKind(NamedTuple):
    """The element type and number of dimensions of an array annotation."""

    dtype: str
    dimensions: int


type Floats = Annotated[NDArray[np.float64], ArrayKind("float64", 1)]
type Ints = Annotated[NDArray[np.int64], ArrayKind("int64", 1)]
type Flags = Annotated[NDArray[np.bool_], ArrayKind("bool", 1)]
type FloatTable = Annotated[NDArray[np.float64], ArrayKind("float64", 2)]
type IntTable = Annotated[NDArray[np.int64], ArrayKind("int64", 2)]
type FloatCube = Annotated[NDArray[np.float64], ArrayKind("float64", 3)]

# Narrow types, for tables with a row for each decision or source.
type ShortFloats = Annotated[NDArray[np.float32], ArrayKind("float32", 1)]
type ShortFloatTable = Annotated[NDArray[np.float32], ArrayKind("float32", 2)]
type ShortInts = Annotated[NDArray[np.int32], ArrayKind("int32", 1)]
type Words = Annotated[NDArray[np.uint32], ArrayKind("uint32", 1)]
type WordTable = Annotated[NDArray[np.uint32], ArrayKind("uint32", 2)]
type Bytes = Annotated[NDArray[np.uint8], ArrayKind("uint8", 1)]

#: An unsigned 64-bit integer.
type Bits = Annotated[int, "bits"]

#: A component whose abstract methods are called through pointers. Its owner is then compiled once
#: instead of once per component class, at a cost of about 2 ns per call.
type Virtual[T] = Annotated[T, "virtual"]


class Compiled:
    """A plain Python class whose methods can also run as machine code.

    Compiled methods see the attributes that the class annotates as `int`, `float`, `bool`, an
    array, another `Compiled` class (a component) or a list of components. They may assign numbers
    and write into arrays, but not replace an array or a component. They may call each other,
    `super()`, plain functions and the subset of `math` and NumPy that Numba supports. Only
    reachable methods are compiled, so `__init__` and `start` may use all of Python.

    A number that the class sets without an annotation is a compile-time constant. An instance may
    override it before compilation, and each value is then compiled separately.
    """

    #: False compiles simulations of a user's class without bounds checks and interrupt checks.
    runtime_checks: ClassVar[bool] = True
    #: Whether its arrays are too large to copy. They then stay outside a compiled object's memory
    #: and outside its fields, so the class itself must reset, save and restore them.
    has_external_arrays: ClassVar[bool] = False
    #: Whether the shapes of its arrays are compiled in, so that short loops are unrolled.
    has_static_shapes = False


def is_built_in(definition: type | Callable[..., Any]) -> bool:
    return (definition.__module__ or "").startswith("steadyarm.")


def behaves_as_built_in(component: object) -> bool:
    """Whether the user-defined classes in the MRO define no methods, special methods aside.

    An optimization that bypasses methods is valid only then.
    """
    return not any(
        callable(member) and not name.startswith("__")
        for cls in (component if isinstance(component, type) else type(component)).__mro__
        if not is_built_in(cls) and cls not in (ABC, object)
        for name, member in vars(cls).items()
    )


def has_capability(component: object, flag: str, *methods: str) -> bool:
    """The value of a class flag that describes `methods`.

    A subclass that overrides one of the methods must declare the flag again, or it is False.
    """
    for members in map(vars, type(component).__mro__):
        if flag in members or members.keys() & methods:
            return bool(members.get(flag))
    return False


def noinline[F: Callable[..., Any]](function: F) -> F:
    """Keep a long code path out of its callers, which then stay small and compile faster."""
    function.__dict__["attributes"] = ("noinline",)
    return function


def cold[F: Callable[..., Any]](function: F) -> F:
    """As `noinline`, for a path so infrequent that callers should not spill registers for it."""
    function.__dict__["attributes"] = ("noinline", "cold")
    return function


def primitive[F: Callable[..., Any]](function: F) -> F:
    """Mark a function for which the compiler has its own implementation."""
    function.__dict__["primitive"] = True
    return function


@primitive
def overwrite(memory: Ints, saved: Ints) -> None:
    """Restore compiled objects from a copy. Unlike other array writes, it may modify fields."""
    memory[:] = saved
