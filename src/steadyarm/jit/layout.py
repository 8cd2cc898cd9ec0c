"""Which attributes of an object compiled code sees, and in which 8-byte slots."""

import dataclasses
import inspect
import operator
import typing
from annotationlib import ForwardRef
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from steadyarm.core.compiled import ArrayKind, Compiled, behaves_as_built_in
from steadyarm.core.errors import CompileError
from steadyarm.core.introspection import read_annotations
from steadyarm.core.lanes import Vectorizable
from steadyarm.jit.fingerprint import compute_digest, compute_fingerprint

#: The storage type of each kind of number. A bool also fills a whole slot.
NUMBER_TYPES = {"bool": "int64", "int": "int64", "bits": "uint64", "float": "float64"}

#: Lanes are aligned to a cache line.
CACHE_LINE_SLOTS = 8
# A placeholder in class declarations for the lane count, which depends on the instance.
_OWNER_LANES = 0


class Field(NamedTuple):
    """A number fills one slot. An array has its address and shape, a component its address, a list
    of components the address of a table (its length, then their addresses), and a virtual component
    its address and that of each abstract method. With `lanes`, each number is replicated that many
    times, as is the single component in a list."""

    kind: Literal["bool", "int", "bits", "float", "array", "component", "components", "virtual"]
    # An ArrayKind, the Layout of the components, or the Interface of a virtual component.
    detail: Any = None
    slot: int = 0
    lanes: int = 1
    #: An array's shape, if it is compiled in.
    shape: tuple[int, ...] = ()

    @property
    def width(self) -> int:
        if self.kind == "array":
            return 1 + int(self.detail.dimensions)
        if self.kind == "virtual":
            return 1 + len(self.detail.methods)
        return 1 if self.kind == "components" else self.lanes


@dataclasses.dataclass(frozen=True)
class Layout:
    """Two objects with the same `key` can share machine code."""

    key: str
    cls: type = dataclasses.field(repr=False, compare=False)
    fields: dict[str, Field] = dataclasses.field(repr=False, compare=False)
    #: Numbers set on the class and not declared as fields, which are compiled in.
    constants: dict[str, Any] = dataclasses.field(repr=False, compare=False)
    slots: int = dataclasses.field(repr=False, compare=False)
    #: Whether its methods are compiled with bounds checks and interrupt checks.
    checked: bool = False


class Signature(NamedTuple):
    """The types of a method's arguments, without `self`, and of its result."""

    arguments: tuple[Field, ...]
    result: Field | None


class Interface(NamedTuple):
    """The abstract methods of the class that a virtual component is declared as."""

    methods: tuple[tuple[str, Signature], ...]


def get_layout(instance: Compiled, known: dict[int, Layout] | None = None) -> Layout:
    """The current layout of an object. `known` memoizes the layouts of its components."""
    known = {} if known is None else known
    if id(instance) in known:
        return known[id(instance)]
    cls: type = type(instance)
    kinds, lanes = [], get_lane_count(instance)
    for name, (declared, base) in _get_annotated_fields(cls).items():
        value = getattr(instance, name, None)
        if declared is None:
            base = list[type(value[0])] if isinstance(value, list) and value else type(value)  # type: ignore[misc]
            declared = _parse_annotation(
                type(value.item()) if isinstance(value, np.generic) else base
            )
        if value is None or declared is None:
            continue
        if declared.kind == "array" and declared.detail is None:
            array = np.asarray(value)
            declared = Field("array", ArrayKind(array.dtype.name, array.ndim))
        elif declared.kind in ("component", "virtual") and not isinstance(value, base):
            raise CompileError(f"{cls.__name__}.{name} is not a {base.__name__}: {value!r}.")
        elif declared.kind == "component":
            declared = Field("component", get_layout(value, known))
        elif declared.kind == "components":
            layouts = {get_layout(component, known) for component in value}
            if len(layouts) != 1:
                raise CompileError(f"{cls.__name__}.{name} must hold objects of exactly one class.")
            declared = declared._replace(detail=layouts.pop())
        if declared.lanes == _OWNER_LANES:
            declared = declared._replace(lanes=lanes)
        # In lanes, loop overhead dominates at two arms.
        is_pair = lanes > 1 and declared.kind == "array" and np.shape(value) == (2,)
        if is_pair or (declared.kind == "array" and instance.has_static_shapes):
            declared = declared._replace(shape=np.shape(value))
        kinds.append((name, declared))
    # The repr distinguishes 1, 1.0 and True, which compile differently.
    values = [(name, getattr(instance, name)) for name in _get_constant_names(cls)]
    constants = tuple((name, value, repr(value)) for name, value in values)
    known[id(instance)] = _build_layout(cls, compute_fingerprint(cls), tuple(kinds), constants)
    return known[id(instance)]


@cache
def _build_layout(
    cls: type,
    fingerprint: str,
    kinds: tuple[tuple[str, Field], ...],
    constants: tuple[tuple[str, Any, str], ...],
) -> Layout:
    fields, slot = {}, 0
    for name, declared in kinds:
        slot += -slot % CACHE_LINE_SLOTS if declared.lanes > 1 else 0
        fields[name] = declared._replace(slot=slot)
        slot += declared.width
    values = {name: value for name, value, _ in constants}
    return Layout(compute_digest(fingerprint, fields, values), cls, fields, values, slot)


@cache
def needs_checks(layout: Layout) -> bool:
    """Whether it holds a user's class, which can pass invalid indices to built-in code too."""
    nested = (field.detail for field in layout.fields.values() if isinstance(field.detail, Layout))
    is_unchecked = behaves_as_built_in(layout.cls) or not layout.constants["runtime_checks"]
    return not is_unchecked or any(map(needs_checks, nested))


@cache
def add_checks(layout: Layout) -> Layout:
    """The same memory layout, with runtime checks in its methods and those of its components."""
    fields = {name: add_field_checks(field) for name, field in layout.fields.items()}
    key = compute_digest(layout.key, "checked")
    return dataclasses.replace(layout, key=key, fields=fields, checked=True)


def add_field_checks(field: Field) -> Field:
    if field.kind == "virtual":  # Checked code passes checked components to virtual methods.
        methods = tuple(
            (name, Signature(tuple(map(add_field_checks, arguments)), result))
            for name, (arguments, result) in field.detail.methods
        )
        return field._replace(detail=Interface(methods))
    is_nested = isinstance(field.detail, Layout)
    return field._replace(detail=add_checks(field.detail)) if is_nested else field


def get_lane_count(instance: Compiled) -> int:
    return instance.lane_count if isinstance(instance, Vectorizable) else 1


def convert_number(instance: Compiled, name: str, kind: str) -> int | float:
    """The value of a number field. A fraction in an int field raises instead of truncating."""
    value = getattr(instance, name)
    try:
        if kind == "bool":
            return int(bool(value))
        return float(value) if kind == "float" else operator.index(value)
    except TypeError, ValueError:
        owner = type(instance).__name__
        raise CompileError(f"{owner}.{name} is annotated as {kind} but holds {value!r}.") from None


def convert_array(instance: Compiled, name: str, field: Field) -> np.ndarray[Any, Any]:
    """The array in C order and of its annotated type. The conversion must be lossless."""
    array, (dtype, dimensions) = np.asarray(getattr(instance, name)), field.detail
    if (
        array.ndim != dimensions
        or not np.can_cast(array.dtype, dtype)
        or array.dtype.kind not in "biuf"
    ):
        raise CompileError(
            f"{type(instance).__name__}.{name} must be a {dimensions}-dimensional array of "
            f"{dtype}, not a {array.ndim}-dimensional one of {array.dtype}."
        )
    return np.ascontiguousarray(array, dtype=dtype)


@cache
def get_signature(method: Callable[..., Any]) -> Signature:
    """A method's types, from its annotations. A `Compiled` argument is of exactly that class."""
    hints, arguments = read_annotations(method), []
    for name in inspect.getargs(method.__code__).args[1:]:
        declared = _parse_annotation(hints.get(name))
        if declared is None:
            raise CompileError(f'{method.__qualname__} needs a type annotation on "{name}".')
        if declared.kind == "component":
            declared = Field("component", get_layout(hints[name]()))
        arguments.append(declared)
    return Signature(tuple(arguments), _parse_annotation(hints.get("return")))


@cache
def _get_constant_names(cls: type) -> list[str]:
    names = {name for base in cls.__mro__ for name in vars(base) if not name.startswith("__")}
    undeclared = sorted(names - _get_annotated_fields(cls).keys())
    return [name for name in undeclared if type(getattr(cls, name)) in (bool, int, float)]


@cache
def _get_annotated_fields(cls: type) -> dict[str, tuple[Field | None, Any]]:
    """Each attribute that compiled code can hold, with its type.

    The field is None if the annotation names something undefined, such as an import under
    `TYPE_CHECKING`. The attribute's value then determines the type.
    """
    fields = {}
    hints = {
        name: hint for base in cls.__mro__[::-1] for name, hint in read_annotations(base).items()
    }
    for name, hint in hints.items():
        base = _strip_metadata(hint)
        inner = typing.get_args(base)[0] if typing.get_origin(base) is list else base
        if (declared := _parse_annotation(hint)) or isinstance(inner, ForwardRef):
            fields[name] = (declared, base)
    return fields


def _strip_metadata(hint: Any) -> Any:
    return typing.get_args(hint)[0] if typing.get_origin(hint) is typing.Annotated else hint


def _parse_annotation(hint: Any) -> Field | None:
    base, metadata = _strip_metadata(hint), getattr(hint, "__metadata__", ())
    lanes = _OWNER_LANES if "lanewise" in metadata else 1
    if "bits" in metadata:
        return Field("bits", lanes=lanes)
    if base in (bool, int, float):
        return Field(base.__name__, lanes=lanes)
    if np.ndarray in (base, typing.get_origin(base)):
        kind = next((item for item in metadata if isinstance(item, ArrayKind)), None)
        return Field("array", kind, lanes=lanes)
    if typing.get_origin(base) is list:
        holds_components = _parse_annotation(typing.get_args(base)[0]) == Field("component")
        return Field("components", lanes=lanes) if holds_components else None
    if isinstance(base, type) and issubclass(base, Compiled):
        if "virtual" not in metadata:
            return Field("component")
        names = sorted(getattr(base, "__abstractmethods__", ()))
        methods = tuple((name, get_signature(getattr(base, name))) for name in names)
        return Field("virtual", Interface(methods))
    return None
